"""Hold forecasts to what customers went on to spend, in simulated shops and in real logs.

python -m benchmarks.forecast shops unseen hard subscriptions speed large
python -m benchmarks.forecast cuts grid --retail online_retail_ii.csv.gz --cache peers.json
"""

import argparse
import json
import resource
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.calibration.populations import cdnow_log, grocery_log
from benchmarks.seasons import daily_shops, shops, unseen_shops
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.data.customers.timeline import sum_holdings
from valuekm.estimators.forecast.backtests import longest_horizon
from valuekm.estimators.forecast.projection import project

MONTH = Period("month")
CUTS = {
    "CDNOW": {"1997-07-01": 12, "1997-10-01": 9, "1998-01-01": 6},
    "Online Retail II": {
        "2010-06-01": 12,
        "2010-12-01": 12,
        "2011-03-01": 6,
        "2011-06-01": 6,
        "2011-09-01": 3,
    },
    "grocery": {"2017-05-01": 6, "2017-07-01": 6},
}


def days(dates):
    return np.asarray(dates, "M8[D]").astype(np.int64)


def split(log, start, horizon, period=MONTH):
    """The rows before a day, and each known customer's value in each period from then on."""
    day, amount = days(log["date"]), log["amount"].to_numpy(float)
    known = pd.Index(np.unique(log["customer"][(day < start) & (amount > 0)]))
    who, bounds = known.get_indexer(log["customer"]), period.boundary(start, np.arange(horizon + 1))
    past, later = (who >= 0) & (day < start), (who >= 0) & (day >= start)
    end = days(log["end"]) if "end" in log else None
    actual = [
        np.bincount(who[rows], amount[rows], len(known))
        for k in range(horizon)
        for rows in [
            later & (day >= bounds[k]) & (day < bounds[k + 1])
            if end is None
            else (who >= 0) & (day <= bounds[k]) & (end > bounds[k])
        ]
    ]
    rows = Rows(len(known), who[past], day[past], amount[past], None if end is None else end[past])
    if end is not None:
        order = np.lexsort((rows.day, rows.who))
        rows = sum_holdings(rows.take(order))
    return rows, np.column_stack(actual)


def score(log, start, horizon, period=MONTH, groups=1):
    """How one forecast fared, even if its backtests would refuse it; None if the log is too short.

    Groups are dealt in turn.
    """
    rows, actual = split(log, start, horizon, period)
    if longest_horizon(rows, start - 1, period) < horizon:
        return None
    group = np.arange(rows.customers) % groups
    fit = project(rows, group, start - 1, period, horizon, 1, 0.95)
    truth, each = np.append(actual.sum(axis=0), actual.sum()), actual.sum(axis=1)
    estimate, lower, upper = fit.overall
    held, totals = (lower <= truth) & (truth <= upper), np.bincount(group, each)
    return {
        "error": 100 * (estimate[-1] / truth[-1] - 1),
        "half-width": 50 * (upper[-1] - lower[-1]) / estimate[-1],
        "held": 100.0 * held[-1],
        "periods held": 100 * held[:-1].mean(),
        "groups held": 100 * np.mean((fit.total.lower <= totals) & (totals <= fit.total.upper)),
        "corrected": 100.0 * (fit.verdict.status == "corrected"),
        "refused": 100.0 * (fit.verdict.status == "failed" or not fit.converged),
        "rmse": np.sqrt(np.mean((fit.expected - each) ** 2)),
    }


def summary(scores):
    table = pd.DataFrame([each for each in scores if each])
    if table.empty:
        return {"runs": 0}
    return {
        "runs": len(table),
        "bias": table["error"].mean(),
        "size of error": table["error"].abs().mean(),
        "half-width": table["half-width"].median(),
        **table.filter(regex="held|corrected|refused").mean(),
    }


def show(rows):
    print(pd.DataFrame(rows).T.round(2).to_string(), end="\n\n", flush=True)


def simulated(module, runs):
    """Each shop is cut a quarter of its length before its end."""
    table = {}
    for name, world in module.WORLDS.items():
        period, scores = Period(getattr(world, "period", "month")), []
        for seed in range(runs):
            log, last = module.simulate(world, 4000, seed)
            horizon = round((days(last) - days(log["date"]).min()) / period.days / 4)
            start = int(period.boundary(days(last) + 1, -horizon))
            scores.append(score(log, start, horizon, period))
        table[name] = summary(scores)
    show(table)


def hard_log(name, seed):
    """Three years of the plain shop, with one assumption broken."""
    rng = np.random.default_rng(seed)
    if name == "monthly payers":
        return daily_shops.simulate(daily_shops.World(regular=True), 4000, seed)[0]
    season = ((12, 3.0),) if "December" in name else ()
    customers = {"60 customers": 60, "300 customers": 300}.get(name, 4000)
    log = shops.simulate(shops.World(months=36, season=season), customers, seed)[0]
    if name == "whales":
        return log.assign(amount=log["amount"] * (1 + rng.pareto(1.2, customers))[log["customer"]])
    if name == "refunds":
        back = log.sample(frac=0.2, random_state=seed)
        late = pd.to_timedelta(rng.integers(1, 45, len(back)), "D")
        return pd.concat([log, back.assign(amount=-back["amount"], date=back["date"] + late)])
    if name == "no repeat buyers":
        return log.drop_duplicates("customer")
    since = {"mid-business": "2023-07-01", "December unseen": "2024-01-01"}
    return log[log["date"] >= since.get(name, "2000-01-01")]


def hard(runs):
    names = ["whales", "refunds", "December", "December unseen", "mid-business", "monthly payers"]
    names += ["no repeat buyers", "300 customers", "60 customers", "40 groups"]
    start = int(days("2024-07-01"))
    show(
        {
            name: summary(
                score(hard_log(name, seed), start, 6, groups=40 if "groups" in name else 1)
                for seed in range(runs)
            )
            for name in names
        }
    )


def subscribers(customers, seed, upgrades=0.0, returns=0.0, spike=1.0, january=1.0, drift=0.0):
    """Monthly invoices from 2021 to 2024, for customers who join in the first three years."""
    rng = np.random.default_rng(seed)
    joined, offset = rng.integers(36, size=customers), rng.integers(28, size=customers)
    churn, price = rng.beta(1.2, 20, customers), rng.lognormal(3.5, 0.7, customers)
    paying, tenure, frames = np.zeros(customers, bool), np.zeros(customers), []
    for month in range(48):
        risk = churn * np.where(tenure % 12 == 0, spike, 1) * np.exp(drift * (month - 24))
        stays = rng.random(customers) > risk * (january if month % 12 == 0 else 1)
        starts = (joined == month) | ((joined < month) & (rng.random(customers) < returns))
        paying, tenure = np.where(paying, stays, starts), np.where(paying, tenure, 0) + 1
        price = price * np.where(paying & (tenure > 1) & (rng.random(customers) < upgrades), 1.5, 1)
        date, end = (
            (np.datetime64("2021-01") + month + k).astype("M8[D]") + offset for k in (0, 1)
        )
        columns = {"customer": np.arange(customers), "date": date, "end": end, "amount": price}
        frames.append(pd.DataFrame(columns)[paying])
    return pd.concat(frames)


def subscriptions(runs):
    everything = {"upgrades": 0.02, "returns": 0.02, "spike": 4}
    worlds = {"plain": {}, **{name: {name: size} for name, size in everything.items()}}
    worlds |= {"all three": everything, "January": {"january": 3}, "drift": {"drift": 0.02}}
    start = int(days("2024-01-01"))
    table = {
        name: summary(score(subscribers(4000, s, **world), start, 12) for s in range(runs))
        for name, world in worlds.items()
    }
    for name, (size, groups) in {"100 customers": (100, 1), "40 groups": (4000, 40)}.items():
        logs = (subscribers(size, seed, **everything) for seed in range(runs))
        table[name] = summary(score(log, start, 12, groups=groups) for log in logs)
    show(table)


def peer_summary(rows, start):
    from lifetimes.utils import summary_data_from_transaction_data

    log = pd.DataFrame({"id": rows.who, "date": rows.day.astype("M8[D]"), "value": rows.value})
    last = str(np.datetime64(start - 1, "D"))
    table = summary_data_from_transaction_data(
        log, "id", "date", "value", observation_period_end=last
    )
    return table["frequency"], table["recency"] / 7, table["T"] / 7, table["monetary_value"]


def peers(log, start, horizon):
    """The error of the total and the RMSE of lifetimes' three models, with Gamma-Gamma spend."""
    import lifetimes

    rows, actual = split(log, start, horizon)
    *history, money = peer_summary(rows, start)
    x, actual, results = history[0], actual.sum(axis=1), {}
    gamma = lifetimes.GammaGammaFitter().fit(x[money > 0], money[money > 0])
    spend = gamma.conditional_expected_average_profit(x, money)
    weeks = (MONTH.boundary(start, horizon) - start) / 7
    for name in ("BetaGeoFitter", "ModifiedBetaGeoFitter", "ParetoNBDFitter"):
        for penalty in (0, 0.001, 0.01):
            np.random.seed(0)  # noqa: NPY002 (lifetimes draws its starting values from it)
            try:
                model = getattr(lifetimes, name)(penalty).fit(*history)
            except lifetimes.utils.ConvergenceError:
                continue
            each = (
                model.conditional_expected_number_of_purchases_up_to_time(weeks, *history) * spend
            )
            error = each.fillna(0).to_numpy() - actual
            results[name] = 100 * error.sum() / actual.sum(), np.sqrt(np.mean(error**2))
            break
    return results


def real_logs(retail):
    logs = {"CDNOW": cdnow_log(), "grocery": grocery_log()}
    if retail:
        logs["Online Retail II"] = pd.read_csv(retail, parse_dates=["date"])
    for name, log in logs.items():
        log = log.assign(date=log["date"].dt.normalize())
        yield name, log.groupby(["customer", "date"], as_index=False)["amount"].sum()


def cuts(retail, cache):
    saved, table = json.loads(cache.read_text()) if cache and cache.exists() else {}, {}
    for name, log in real_logs(retail):
        for date, horizon in CUTS[name].items():
            key, start = f"{name} {date} {horizon}", int(days(date))
            saved[key] = saved.get(key) or peers(log, start, horizon)
            table[key] = row = score(log, start, horizon)
            row["BG/NBD error"] = saved[key]["BetaGeoFitter"][0]
            row["rmse / best"] = row["rmse"] / min(rmse for _, rmse in saved[key].values())
    if cache:
        cache.write_text(json.dumps(saved))
    show(table)
    show({"all": summary(table.values())})
    print(pd.DataFrame(table).T[["BG/NBD error", "rmse / best"]].abs().mean().round(3).to_string())


def grid(retail):
    """Every month's start from the fourth on, at each horizon that the log allows."""
    table = {}
    for name, log in real_logs(retail):
        starts = days(
            pd.date_range(log["date"].min(), log["date"].max() + pd.Timedelta(days=1), freq="MS")
        )
        for horizon in (3, 6, 12):
            scores = (score(log, int(start), horizon) for start in starts[4:-horizon])
            table[f"{name}, {horizon} months"] = summary(scores)
    show(table)


def timed(rows, as_of):
    """Seconds from a table to `vk.forecast` of a year."""
    log = {"customer": rows.who, "date": rows.day.view("M8[D]"), "value": rows.value}
    shared = {"customer": "customer", "value": "value", "as_of": str(np.datetime64(as_of, "D"))}
    if rows.end is None:
        panel = partial(vk.Panel.from_transactions, log, date="date")
    else:
        log["end"] = rows.end.view("M8[D]")
        panel = partial(vk.Panel.from_subscriptions, log, start="date", end="end")
    began = time.perf_counter()
    vk.forecast(panel(**shared), horizon=12)
    return time.perf_counter() - began


def speed():
    from lifetimes import ParetoNBDFitter

    start = int(days("1998-07-01"))
    rows = split(cdnow_log(), start, 1)[0]
    began = time.perf_counter()
    ParetoNBDFitter().fit(*peer_summary(rows, start)[:3])
    print(
        f"CDNOW: lifetimes {time.perf_counter() - began:.1f} s, ours {timed(rows, start - 1):.1f} s"
    )


def large(subscribed, customers=1_000_000, size=10_000_000):
    """Three years of orders, or of 30-day passes, in no order."""
    rng = np.random.default_rng(0)
    born = rng.integers(1095, size=customers)
    life = np.minimum(rng.pareto(1, customers) * 300, 1095 - born)
    pace = rng.gamma(1, 1, customers) * life
    who = np.repeat(np.arange(customers), rng.multinomial(size - customers, pace / pace.sum()))
    day = np.append(born, born[who] + (rng.random(len(who)) * life[who]).astype(int)) + 19_000
    order = rng.permutation(size)
    who, day = np.append(np.arange(customers), who)[order], day[order]
    del order
    end = day + 30 if subscribed else None
    seconds = timed(Rows(customers, who, day, rng.lognormal(3, 1, size), end), 19_000 + 1094)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{customers:,} customers, {size:,} rows: {seconds:.1f} s, {peak:.2f} GB with the log")


def main():
    studies = {
        "shops": lambda: [simulated(module, options.runs) for module in (shops, daily_shops)],
        "unseen": lambda: simulated(unseen_shops, options.runs),
        "hard": lambda: hard(options.runs),
        "subscriptions": lambda: subscriptions(options.runs),
        "cuts": lambda: cuts(options.retail, options.cache),
        "grid": lambda: grid(options.retail),
        "speed": speed,
        "large": lambda: large(False),
        "large-subscriptions": lambda: large(True),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--retail", type=Path, help="Online Retail II: customer, date, amount")
    parser.add_argument("--cache", type=Path, help="a file in which to keep lifetimes' results")
    options = parser.parse_args()
    for name in options.studies:
        studies[name]()


if __name__ == "__main__":
    main()
