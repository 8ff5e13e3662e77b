"""From a simulated order log to a value curve, or to an experiment's verdict.

The peers use calendar months, which are the quick thing to write, so we do too. They give no
intervals, and do not check or account for their rows.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import valuekm as vk
from benchmarks.speed.harness import Case

COLUMNS = {"customer": "customer", "date": "date", "value": "amount"}
OPENING, DAYS, HORIZON = np.datetime64("2022-01-01", "us"), 1096, 6
DAY = np.timedelta64(1, "D")


def orders(
    _folder=None, rows=10**7, ids="integer", whale=0.0, groups=0, ordered=False, arrow=False, seed=0
):
    """Ten orders a customer on average, over 36 months, in random order."""
    rng, n = np.random.default_rng(seed), rows // 10
    joined = rng.integers(DAYS, size=n)
    who = rng.integers(n, size=rows)
    who[: int(whale * rows)] = joined.argmin()
    day = joined[who] + ((DAYS - joined[who]) * rng.random(rows) ** 2).astype(int)
    customer = who + seed * n
    if ids == "string":
        customer = pa.array([f"C{i:08d}" for i in range(n)]).take(who).to_pandas()
    elif ids == "email":
        customer = (
            pa.array([f"{i * 2654435761 % 2**32:x}@example.com" for i in range(n)])
            .take(who)
            .to_pandas()
        )
    amount = rng.lognormal(3, 0.8, rows).round(2) + 0.01
    log = pd.DataFrame({"customer": customer, "date": OPENING + day * DAY, "amount": amount})
    if arrow:  # as pandas 3 and Polars hold text
        log["customer"] = log["customer"].astype("string[pyarrow]")
    if groups:
        log["group"] = rng.integers(groups, size=n)[who]
    return log.sort_values("date", ignore_index=True) if ordered else log


def our_curve(log, period="month"):
    panel = vk.Panel.from_transactions(log, **COLUMNS, period=period, align="calendar")
    return vk.value_kaplan_meier(panel, method="ratio").to_frame()["estimate"]  # as the peer does


def pivot(log):
    month = log["date"].to_numpy().astype("datetime64[M]").astype(np.int64)
    return log.groupby(["customer", month])["amount"].sum().unstack(fill_value=0.0)


def published_loop(wide):
    first = (wide > 0).argmax(axis=1)
    start, curve = wide[np.arange(len(wide)), first], [1.0]
    for t in range(1, wide.shape[1]):
        seen = np.flatnonzero(first + t < wide.shape[1])
        now, before = (wide[seen, first[seen] + s] / start[seen] for s in (t, t - 1))
        curve.append(curve[-1] * now.sum() / before.sum())
    return curve


def pandas_curve(log):
    return published_loop(pivot(log).to_numpy())


def our_total(log):
    """A curve on customers' own months, and the money that it accounts for."""
    panel = vk.Panel.from_transactions(log, **COLUMNS)
    vk.value_kaplan_meier(panel).to_frame()
    return next(line.money for line in panel.lines if line.item == "rows read")


def pivot_total(log):
    return (
        pivot(log if isinstance(log, pd.DataFrame) else pd.read_csv(log, parse_dates=["date"]))
        .to_numpy()
        .sum()
    )


def our_means(log, period="month"):
    by = "group" if "group" in log else None
    panel = vk.Panel.from_transactions(log, **COLUMNS, period=period, align="calendar", keep=by)
    frame = vk.customer_value(panel, by=by).to_frame()
    return frame["observed"][frame["time"] < 12]


def to_polars(log):
    import polars as pl

    return pl.from_pandas(log)


def polars_means(log, period="month"):
    import polars as pl

    date, by = pl.col("date"), ["group"] * ("group" in log.columns)
    index = date.dt.year() * 12 + date.dt.month() if period == "month" else date.dt.epoch("d")
    rows = log.lazy().select("customer", "amount", *by, at=index)
    starts = rows.group_by("customer").agg(
        *(pl.col(b).first() for b in by), first=pl.col("at").min()
    )
    ages = (
        rows.drop(by).join(starts, on="customer").group_by(*by, age=pl.col("at") - pl.col("first"))
    )
    sizes = starts.group_by(*by, "first").len()
    totals, sizes, end = pl.collect_all(
        [ages.agg(pl.col("amount").sum()), sizes, rows.select(pl.col("at").max())]
    )
    seen = totals.filter(pl.col("age") < 12).join(sizes, **({"on": by} if by else {"how": "cross"}))
    seen = seen.filter(pl.col("first") + pl.col("age") <= end.item()).group_by(*by, "age")
    return seen.agg(pl.col("amount").first() / pl.col("len").sum()).sort(*by, "age")["amount"]


def trial(_folder):
    log, rng = orders(), np.random.default_rng(1)
    assigned = (np.datetime64("2024-01") + rng.integers(10, size=10**6)).astype(OPENING.dtype)
    arm = rng.integers(2, size=10**6)
    return log, pd.DataFrame({"customer": np.arange(10**6), "assigned": assigned, "arm": arm})


def our_verdict(data):
    log, roster = data
    panel = vk.Panel.from_transactions(log, **COLUMNS, roster=roster, origin="assigned")
    result = vk.experiment(panel, arm="arm", control=0, horizon=HORIZON)
    assert result.verdict
    control = result.curves.to_frame().query("group == 0 and 1 <= time <= @HORIZON")
    return control["observed"].sum()  # the plain means, which are what the peer estimates


def bootstrap_verdict(data):
    log, roster = data
    wide = pivot(log).reindex(roster["customer"], fill_value=0.0)
    month = roster["assigned"].to_numpy().astype("datetime64[M]").astype(int) - wide.columns[0]
    padded = np.pad(wide.to_numpy(), [(0, 0), (0, HORIZON)], constant_values=np.nan)
    after = np.take_along_axis(padded, month[:, None] + np.arange(HORIZON), axis=1)
    arms, rng = [after[roster["arm"] == arm] for arm in (0, 1)], np.random.default_rng(0)
    draws = [
        [np.nanmean(arm[rng.integers(len(arm), size=len(arm))], axis=0).sum() for arm in arms]
        for _ in range(200)
    ]
    np.quantile(np.diff(draws), [0.025, 0.975])
    return np.nanmean(arms[0], axis=0).sum()


def csv_file(ids, folder):
    table = pa.table(orders(ids=ids))
    table = table.set_column(1, "date", table["date"].cast(pa.date32()))
    unquoted = pa.csv.WriteOptions(quoting_style="none")
    pa.csv.write_csv(table, folder / "orders.csv", unquoted)
    return folder / "orders.csv"


def parquet_file(folder):
    path = folder / "orders.parquet"
    with pa.parquet.ParquetWriter(path, pa.table(orders(rows=10)).schema) as writer:
        for seed in range(10):
            writer.write_table(pa.table(orders(seed=seed)))
    return path


def against_polars(name, target=1, period="month", **shape):
    ours, theirs = partial(our_means, period=period), partial(polars_means, period=period)
    return Case(
        name, partial(orders, **shape), ours, {"Polars, means only": theirs}, target, to_polars
    )


LOOP, PIVOT = {"pandas pivot and loop": pandas_curve}, {"pandas pivot alone": pivot_total}
READ = {"`read_csv` and pivot": pivot_total}
CASES = [
    Case("10M-row log to a value curve", orders, our_total, PIVOT, 3),
    Case("The same, integer ids", orders, our_curve, LOOP, 5),
    Case("The same, string ids", partial(orders, ids="string"), our_curve, LOOP, 2.5),
    against_polars("The same, integer ids"),
    against_polars("The same, string ids", ids="string", arrow=True),
    against_polars("The same, e-mail ids, sorted by date", ids="email", ordered=True, arrow=True),
    against_polars("The same, 1,096 daily periods", period="day"),
    against_polars("The same, 200 groups", groups=200),
    against_polars("The same, one customer with half the rows", whale=0.5),
    Case("100,000-row log to a value curve", partial(orders, rows=10**5), our_curve, LOOP),
    Case(
        "10M-row log to an experiment's verdict",
        trial,
        our_verdict,
        {"pivot and 200 bootstraps": bootstrap_verdict},
        20,
    ),
    Case("10M-row CSV to a curve, integer ids", partial(csv_file, "integer"), our_total, READ, 3),
    Case("10M-row CSV to a curve, string ids", partial(csv_file, "string"), our_total, READ, 3),
    Case("100M-row Parquet file to a curve", parquet_file, our_total, {}),
]
