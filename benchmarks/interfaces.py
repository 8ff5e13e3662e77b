"""Time each analysis through each interface, and print the table of docs/speed.md.

    python -m benchmarks.interfaces [ROWS ...]

A time is the seconds until everything that a user sees is ready. The report reads a CSV file.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell

import valuekm as vk
from valuekm.core.keywords import flag, typed
from valuekm.core.options import Options
from valuekm.frontend.calls import Script
from valuekm.frontend.declared import ANALYSES

LOG = {"customer": "customer", "date": "date", "value": "amount"}
TIMES = {"time": "days", "event": "died"}
TEST = {"arm": "arm", "control": "A", "value": "spend"}
JOBS = {
    "Kaplan-Meier, compared": ("survival", TIMES | {"by": "arm", "control": "A"}),
    "Competing risks": (
        "survival",
        {"time": "days", "event": "fate", "event_value": "a", "competing": ["b"], "by": "arm"},
    ),
    "Adjusted curves": ("survival", TIMES | {"by": "arm", "adjust": ["age", "region"]}),
    "Cox regression": ("cox", TIMES | {"features": ["arm", "age", "region"]}),
    "Experiment on a table": (
        "experiment",
        TEST | {"adjust": ["age"], "guardrails": {"died": "lower"}, "subgroups": ["region"]},
    ),
    "Uplift": ("uplift", TEST | {"features": ["age", "region"]}),
    "Value curves": ("value", LOG),
    "Revenue bridge": ("bridge", LOG),
    "Forecast": ("forecast", LOG),
    "Plan": ("plan", LOG | {"effect": 0.05, "horizon": 3}),
}


def tables(n: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulated subjects, and a simulated log, of n rows each."""
    rng = np.random.default_rng(n)
    age, fate = rng.normal(55, 12, n).round(), rng.choice(["a", "b", "none"], n)
    subjects = {
        "arm": rng.choice(["A", "B"], n),
        "age": age,
        "region": rng.choice(["north", "south", "east", "west"], n),
        "days": np.ceil(rng.weibull(1.3, n) * 30_000 / age.clip(18)),
        "fate": fate,
        "died": (fate != "none").astype(int),
        "spend": (rng.lognormal(3, 1, n) * (rng.random(n) < 0.3)).round(2),
    }
    who = rng.integers(n // 6, size=n)
    day = rng.integers(900, size=n // 6)[who] + rng.exponential(150, n).astype(int)
    log = {"customer": who + 1, "date": np.datetime64("2022-01-01") + day % 900}
    return pd.DataFrame(subjects), pd.DataFrame(log).assign(amount=rng.gamma(2, 30, n).round(2))


def drawn(result: object) -> None:
    for block in result.blocks():
        getattr(block, "make_spec", str)()


def interfaces(name: str, options: dict, data: pd.DataFrame, folder: Path) -> dict:
    analysis, shell = ANALYSES[name], InteractiveShell.instance()
    flags = [part for option, value in options.items() for part in (flag(option), typed(value))]
    shell.user_ns["data"] = data
    data.to_csv(folder / "data.csv", index=False)
    command = [sys.executable, "-m", "valuekm", "report", analysis.template, "data.csv", *flags]

    def magic(*more: str) -> object:
        return shell.run_line_magic(analysis.magic, " ".join(["data", *flags, *more]))

    def explorer() -> None:
        assert not magic("--explore").problem

    return {
        "Function": lambda: drawn(Script(data).run(*analysis.plan(data, Options(options)))),
        "Magic": lambda: drawn(magic()),
        "Explorer": explorer,
        "Report": lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True),
    }


def seconds(work) -> str:
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.2f}"


if __name__ == "__main__":
    vk.load_ipython_extension(InteractiveShell.instance())
    sizes = [int(rows) for rows in sys.argv[1:]] or [3000, 300_000]
    data = [tables(n) for n in sizes]
    print(f"| {' / '.join(f'{n:,}' for n in sizes)} rows | Function | Magic | Explorer | Report |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for job, (name, options) in JOBS.items():
            times = []
            for pair in data:
                ways = interfaces(name, options, pair["customer" in options], Path(folder))
                if not times:  # the first call loads its modules
                    ways["Explorer"]()
                times.append([seconds(work) for work in ways.values()])
            cells = (" / ".join(each) for each in zip(*times, strict=True))
            print(f"| {job} | {' | '.join(cells)} |", flush=True)
