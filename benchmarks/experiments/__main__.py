"""Measure experiments and plans, and print the figures of docs/experiment-methods.md.

    pip install -e ".[benchmark]"
    python -m benchmarks.experiments HILLSTROM.csv ONLINE_RETAIL_II.csv [STUDY ...]

The studies are peer, variance, power, tables and panels. All five take about half an hour.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.experiments.logs import HORIZON, Log, logs

TEST = {"arm": "arm", "control": 0, "horizon": HORIZON}
#: Effects that take a few thousand customers to show.
EFFECTS = {"CDNOW": 0.3, "grocery": 0.06, "Online Retail II": 0.25}
Rows = Iterator[dict[str, object]]


def peer(hillstrom: str) -> Rows:
    import tea_tasting as tt

    users = pd.read_csv(hillstrom)
    metrics = {
        "visit": tt.Mean("visit"),
        "spend": tt.Mean("spend"),
        "spend / conversion": tt.RatioOfMeans("spend", "conversion"),
        "conversion / visit": tt.RatioOfMeans("conversion", "visit"),
    }
    for arm in ("Mens E-Mail", "Womens E-Mail"):
        pair = users[users["segment"].isin([arm, "No E-Mail"])]
        theirs = tt.Experiment(metrics, variant="segment").analyze(pair, control="No E-Mail")
        for name, found in theirs.items():
            ours = vk.experiment(pair, arm="segment", control="No E-Mail", value=name).effects[arm]
            yield {
                "Arm": arm,
                "Metric": name,
                "Effect": f"{ours.difference:.6g}",
                "tea-tasting's": f"{found.effect_size:.6g}",
                "Standard error": f"{ours.std_error:.6g}",
                "tea-tasting's ": f"{found.effect_size / found.statistic:.6g}",
            }


def cuped(panel: vk.Panel) -> tuple[float, float]:
    """The effect and its variance with the baseline as the only covariate, by plain regression."""
    table = panel.customers(HORIZON)
    design = np.column_stack([np.ones(len(table)), table["arm"], table["baseline"]])
    fit = np.linalg.lstsq(design, table["value"], rcond=None)[0]
    residual = (table["value"] - design @ fit).groupby(table["arm"])
    return fit[1], (residual.var(ddof=0) / residual.size()).sum()


def variance(every: dict[str, Log]) -> Rows:
    """Against CUPED: as reported on whole logs, and as it turns out when an arm gains 10%."""
    rng, ratios = np.random.default_rng(0), []
    for name, log in every.items():
        reported = []
        for months in (0, -2, -4, -6):
            panel = log.moved(months).test(None, 0.5, 0, rng)
            reported.append(
                vk.experiment(panel, **TEST).effects[1].std_error ** 2 / cuped(panel)[1]
            )
        truth = 0.1 * log.test(None, 0.5, 0, rng).customers(HORIZON)["value"].mean()
        errors, covered = [], []
        for _ in range(400):
            panel = log.test(1000, 0.5, 0.1, rng)
            ours = vk.experiment(panel, **TEST).effects[1]
            errors.append((ours.difference - truth, cuped(panel)[0] - truth))
            covered.append(ours.lower <= truth <= ours.upper)
        ratios.append([np.exp(np.log(reported).mean()), np.divide(*np.square(errors).mean(axis=0))])
        yield {
            "Log": name,
            "Variance": f"{ratios[-1][0]:.2f}",
            "At the worst origin": f"{max(reported):.2f}",
            "Squared error": f"{ratios[-1][1]:.2f}",
            "Coverage": f"{np.mean(covered):.1%}",
        }
    means = np.exp(np.log(ratios).mean(axis=0))
    yield {
        "Log": "Geometric mean",
        "Variance": f"{means[0]:.2f}",
        "Squared error": f"{means[1]:.2f}",
    }


def power(every: dict[str, Log]) -> Rows:
    """Plans from the whole log, and from the log as it stood before the test."""
    rng = np.random.default_rng(1)
    for name, log in every.items():
        effect = EFFECTS.get(name, 0.04)
        row: dict[str, object] = {"Log": name, "Effect": f"{effect:.0%}"}
        for heading, known, runs in (
            ("", log, 600),
            (", planned 3 months earlier", log.moved(-3), 200),
        ):
            plan = vk.plan(known.panel(), effect=effect, horizon=HORIZON)
            tests = (log.test(plan.customers, 0.5, effect, rng) for _ in range(runs))
            wins = [vk.experiment(panel, **TEST).decision[1] == "better" for panel in tests]
            row |= {
                f"Customers{heading}": f"{plan.customers:,}",
                f"Power{heading}": f"{np.mean(wins):.1%}",
            }
        yield row


def false_rates(make: Callable[[], object], runs: int) -> dict[str, object]:
    found = []
    for result in (make() for _ in range(runs)):
        harmed = any(guard.status == "harmed" for guard in result.guards)
        valid = not result.assignment.failed
        found.append((result.decision[1] != "unclear", valid and harmed, bool(result.differing)))
    names = ("Verdict", "Harm", "Interaction")
    return {name: f"{rate:.1%}" for name, rate in zip(names, np.mean(found, axis=0), strict=True)}


def tables(hillstrom: str) -> Rows:
    """A/A tests on simulated users with long tails, and on Hillstrom's customers."""
    rng, size = np.random.default_rng(2), 200_000
    history = rng.lognormal(3, 1.2, size)
    orders = rng.poisson(history**0.7 / 15)
    users = {
        "history": history,
        "channel": rng.choice(list("abcdef"), size, p=[0.4, 0.3, 0.15, 0.1, 0.04, 0.01]),
        "newbie": rng.random(size) < 0.3,
        "visit": orders > 0,
        "orders": orders,
        "spend": rng.gamma(orders, 1) * rng.lognormal(3, 1, size),
        "conversion": rng.random(size) < 0.01,
    }
    cases = {
        "Long-tailed spend": (pd.DataFrame(users), "spend"),
        "Spend per order": (pd.DataFrame(users), "spend / orders"),
        "1% conversion": (pd.DataFrame(users), "conversion"),
        "Hillstrom's spend": (pd.read_csv(hillstrom), "spend"),
    }
    known = ["history", "channel", "newbie"]
    for name, (table, value) in cases.items():
        guardrails = dict.fromkeys(sorted({"visit", "spend", "conversion"} - {value}), "higher")
        for n in (200, 2000, 20_000):
            for share in (0.5, 0.1):
                options = {"value": value, "guardrails": guardrails, "split": [1 - share, share]}

                def make(table=table, n=n, share=share, options=options):
                    drawn = table.take(rng.integers(len(table), size=n))
                    drawn = drawn.assign(arm=(np.arange(n) < n * share).astype(int))
                    return vk.experiment(
                        drawn, arm="arm", control=0, adjust=known, subgroups=known, **options
                    )

                yield {"Outcome": name, "n": n, "Treated": f"{share:.0%}"} | false_rates(make, 1000)


def panels(every: dict[str, Log]) -> Rows:
    rng = np.random.default_rng(3)
    for name, log in every.items():
        options = {"guardrails": ["subscribers"] if log.recurring else ["buyers", "orders"]}
        options |= {"adjust": ["age", "device"], "subgroups": ["device", "baseline"]}
        for n, share in ((200, 0.5), (200, 0.1), (2000, 0.1)):

            def make(log=log, n=n, share=share, options=options):
                panel = log.test(n, share, 0, rng)
                return vk.experiment(panel, **TEST, split=[1 - share, share], **options)

            yield {"Outcome": name, "n": n, "Treated": f"{share:.0%}"} | false_rates(make, 500)


if __name__ == "__main__":
    hillstrom, retail, *chosen = sys.argv[1:]
    studies = {peer: hillstrom, variance: (every := logs(retail)), power: every}
    for study, given in (studies | {tables: hillstrom, panels: every}).items():
        if study.__name__ in chosen or not chosen:
            headings: list[str] = []
            for row in study(given):
                if not headings:
                    headings = list(row)
                    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(row)}|")
                print(f"| {' | '.join(str(row.get(name, '')) for name in headings)} |", flush=True)
