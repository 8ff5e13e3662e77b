"""CPU seconds beside grf's, or beside an earlier commit's. They add up all threads' time.

    python -m benchmarks.uplift.speed                         # a small survival trial
    python -m benchmarks.uplift.speed hillstrom FILE [TREES]  # Hillstrom's e-mail test
    python -m benchmarks.uplift.speed large [COMMIT]          # 200,000 rows

The first two need Rscript with grf. No time includes starting up or loading libraries.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.uplift import designs
from benchmarks.uplift.fitting import fit
from benchmarks.uplift.peers import TREES, run_grf
from benchmarks.uplift.worlds import letters

ROOT = Path(__file__).parents[2]


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    """The median CPU seconds."""
    spans = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        spans.append(time.process_time() - start)
    return float(np.median(spans))


def beside_grf(train: pd.DataFrame, test: pd.DataFrame, repeats: int, trees: int = TREES) -> None:
    """With fewer trees than its default, grf's time is scaled up to that."""
    found = []
    rows = {
        "one fit, and predict": timed(lambda: fit(train).predict(test), repeats),
        "verdict, scores, curves and rules": timed(
            lambda: found.append(whole := fit(train)) or str(whole), repeats
        ),
        "`recommend` after the verdict": timed(lambda: found[-1].recommend(test)),
    }
    grf = run_grf(train, test, trees)["cpu_seconds"] * TREES / trees
    print(f"| {len(train):,} rows | CPU seconds | Times faster than grf |\n|---|---:|---:|")
    print(f"| grf: one fit, and predict | {grf:.1f} | |")
    for name, seconds in rows.items():
        print(f"| valuekm: {name} | {seconds:.2f} | {grf / seconds:,.1f} |")


def small() -> None:
    beside_grf(*designs.train_and_test("linear", 0), repeats=3)


def hillstrom(path: str, trees: str = "200") -> None:
    """Visits in its three arms, from its eight features."""
    users = pd.read_csv(path)
    arm = users["segment"].map({"No E-Mail": 0, "Mens E-Mail": 1, "Womens E-Mail": 2})
    trial = users.loc[:, :"channel"].assign(arm=arm, value=users["visit"])
    beside_grf(trial, trial[:2000], repeats=1, trees=int(trees))


def one_large(levels: str) -> None:
    """Survival with 20 features, of which 14 are idle: numbers, or categories of some levels."""
    rng, shape = np.random.default_rng(0), (200_000, 14)
    idle = letters(rng.integers(int(levels), size=shape)) if int(levels) else rng.normal(size=shape)
    trial = pd.DataFrame(idle).add_prefix("z").join(designs.simulate("curved", len(idle), 0))
    found = []
    seconds = timed(lambda: found.append(fit(trial).predict(trial)))
    error = np.mean((found[0] - trial["true_uplift"]) ** 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else KB
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{seconds:.1f} | {megabytes:,.0f} | {error:.5f} |", end="")


def large(*commits: str) -> None:
    print("| Idle features | Code | Fit and predict, CPU seconds | Peak MB | Squared error |")
    print("|---|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        roots = {"now": ROOT} | {commit: Path(folder, commit) for commit in commits}
        for commit in commits:
            shutil.copytree(ROOT / "benchmarks", roots[commit] / "benchmarks")
            archive = Path(folder, "code.zip")
            subprocess.run(["git", "archive", "-o", archive, commit, "valuekm"], check=True)
            shutil.unpack_archive(archive, roots[commit])
        for kind, levels in {"numbers": "0", "categories of 15 levels": "15"}.items():
            for name, root in roots.items():
                command = [sys.executable, "-m", "benchmarks.uplift.speed", "one", levels]
                row = subprocess.check_output(command, cwd=root, text=True)
                print(f"| {kind} | {name} | {row}", flush=True)


if __name__ == "__main__":
    first = designs.simulate("linear", 5000, 0)
    fit(first).predict(first)  # loads the libraries, whose threads can only then be limited
    which, *arguments = sys.argv[1:] or ["small"]
    with threadpool_limits(1):
        {"small": small, "hillstrom": hillstrom, "large": large, "one": one_large}[which](
            *arguments
        )
