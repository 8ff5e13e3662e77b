"""Timing contenders side by side, each in a fresh process, and checking that they agree."""

import gc
import multiprocessing
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

#: A contender repeats until it has used this many seconds, and its best time counts.
BUDGET = 2.0


@dataclass(frozen=True)
class Case:
    """Some work. A contender takes the data, and returns figures that all must agree on."""

    name: str
    #: Given a scratch folder, makes the data.
    data: Callable[[Path], Any]
    ours: Callable[[Any], Any]
    peers: "Mapping[str, Callable[[Any], Any] | InR]"
    #: How many times faster than the fastest peer we aim to be.
    target: float | None = None
    #: Turns the data into what a peer takes, before the clock starts.
    for_peers: Callable[[Any], Any] | None = None
    tolerance: float = 1e-7


class Timing(NamedTuple):
    seconds: float
    #: Peak resident memory beyond the input, in MB.
    memory: float
    answer: Any


class InR(NamedTuple):
    """A peer in R. It times itself, which leaves out R's start and the reading of the table."""

    package: str
    #: R code that gives the figures from the data frame `d`.
    code: str

    def timed(self, path: Path) -> Timing:
        with path.open("rb") as file:
            pickle.load(file).to_csv(table := path.with_suffix(".csv"), index=False)
        script = f"""
            suppressMessages(library({self.package}))
            d <- read.csv(commandArgs(TRUE)[1], colClasses = "numeric")
            work <- function() {{ {self.code} }}
            seconds <- c()
            while (sum(seconds) < {BUDGET})
              seconds <- c(seconds, system.time(answer <- work())[["elapsed"]])
            cat(format(c(min(seconds), answer), digits = 17))
        """
        path.with_suffix(".R").write_text(script)
        command = ["Rscript", path.with_suffix(".R"), table]
        seconds, *answer = map(float, subprocess.check_output(command).split())
        return Timing(seconds, 0, np.squeeze(answer))


def run(case: Case, folder: Path) -> str:
    """One row of the table."""
    stored = folder / "data.pickle"
    _in_fresh_process(_store, case.data, folder, stored)
    ours = _in_fresh_process(_time, case.ours, None, stored)
    peers = {
        name: peer.timed(stored)
        if isinstance(peer, InR)
        else _in_fresh_process(_time, peer, case.for_peers, stored)
        for name, peer in case.peers.items()
    }
    for name, peer in peers.items():
        print(f"{case.name}: {name} took {_shown(peer)}", file=sys.stderr)
        np.testing.assert_allclose(ours.answer, peer.answer, rtol=case.tolerance, err_msg=name)
    cells = [case.name, _shown(ours), "", "", "", ""]
    if peers:
        name = min(peers, key=lambda name: peers[name].seconds)
        speedup = peers[name].seconds / ours.seconds
        target = (
            f"{case.target:g}×{', **missed**' * (speedup < case.target)}" if case.target else ""
        )
        cells[2:] = name, _shown(peers[name]), f"{speedup:.1f}×", target
    return f"| {' | '.join(cells)} |"


def _shown(timing: Timing) -> str:
    seconds = timing.seconds
    text = f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
    return f"{text}, {timing.memory:,.0f} MB" if timing.memory >= 1 else text


def _in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _store(make: Callable[[Path], Any], folder: Path, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(make(folder), file, protocol=5)


def _time(contender: Callable[[Any], Any], prepare: Any, path: Path) -> Timing:
    with path.open("rb") as file:
        data = pickle.load(file)
    data = prepare(data) if prepare else data
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Linux: start the peak afresh
    before, seconds = resident("VmRSS"), []
    while len(seconds) < 2 or sum(seconds[1:]) < BUDGET:
        start = time.perf_counter()
        answer = contender(data)
        seconds.append(time.perf_counter() - start)
        if len(seconds) == 1:
            memory = resident("VmHWM") - before
            if seconds[0] > 5 * BUDGET:  # imports and cold caches no longer matter
                break
    return Timing(min(seconds), memory, np.asarray(answer, float))


def resident(field: str, process: int | str = "self") -> float:
    """A process's resident memory in MB: now ("VmRSS") or at its peak ("VmHWM")."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000
