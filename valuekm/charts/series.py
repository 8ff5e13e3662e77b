"""One line on a chart, and the part of it that a screen can show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints

Columns = dict[str, NDArray[Any]]

SOLID = (1, 0)


@dataclass(frozen=True, eq=False)
class Series:
    """A named line. `columns` has `time`, `estimate`, `lower`, `upper` and `faint`, at least."""

    name: str
    colour: str
    steps: bool
    columns: Columns
    dash: tuple[int, ...] = SOLID
    #: The time to mark as its median, if any.
    median: float = np.nan

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def take(self, rows: Ints | Bools | slice) -> "Series":
        return replace(self, columns={name: column[rows] for name, column in self.columns.items()})


def by_group(frame: pd.DataFrame, key: str = "group") -> dict[Any, Columns]:
    """Each group's other columns as floats, in the order that the groups appear."""
    codes, labels = pd.factorize(frame[key], use_na_sentinel=False)
    columns = {str(name): values.to_numpy(float) for name, values in frame.items() if name != key}
    if (codes[1:] < codes[:-1]).any():
        order = np.argsort(codes, kind="stable")
        codes, columns = codes[order], {name: column[order] for name, column in columns.items()}
    starts = np.searchsorted(codes, np.arange(len(labels) + 1))
    return {
        label: {name: column[start:stop] for name, column in columns.items()}
        for label, (start, stop) in zip(labels, pairwise(starts), strict=True)
    }


def until(series: Series, end: float) -> Series:
    """The points up to a time. A step that runs past it is cut there."""
    count = int(np.searchsorted(series["time"], end, side="right"))
    if count == len(series["time"]):
        return series
    if not series.steps or count == 0:
        return series.take(slice(count))
    cut = series.take(np.append(np.arange(count), count - 1))
    for name, value in (("time", end), ("n", np.nan), ("censored", 0)):
        if name in cut.columns:
            cut[name][-1] = value
    return cut


def thinned(series: Series, end: float, pixels: int) -> Series:
    """The points that can be told apart on an axis from 0 to `end`. None moves by over a pixel."""
    time, estimate = series["time"], series["estimate"]
    if len(time) <= pixels:
        return series
    edges = np.searchsorted(time, np.linspace(0, end, pixels if series.steps else pixels // 2))
    if series.steps:
        # The steps onto and off one half stay exact, so that the drawn median is the reported one.
        half = np.array([np.argmax(estimate <= 0.5 + 1e-9), np.argmax(estimate < 0.5 - 1e-9)])
        kept = [edges - 1, half]
    else:
        column = np.searchsorted(edges, np.arange(len(time)), side="right")
        order = np.lexsort((estimate, column))
        kept = [order[edges.clip(max=len(time) - 1)], order[edges - 1]]
    return series.take(np.unique(np.concatenate([[0, len(time) - 1], *kept]).clip(min=0)))


def corners(series: Series) -> Series:
    """A step line without the times at which nothing moves, such as those of censoring."""
    if not series.steps:
        return series
    moves = np.zeros(len(series["time"]), dtype=bool)
    moves[:1] = moves[-1:] = True
    for name in ("estimate", "lower", "upper"):
        now, before = series[name][1:], series[name][:-1]
        moves[1:] |= (now != before) & ~(np.isnan(now) & np.isnan(before))
    return series.take(moves)


def spaced(time: Floats, end: float, count: int) -> Ints:
    """The first of the ascending times in each of `count` equal parts of the axis."""
    edges = np.arange(time[-1:].max(initial=0) / end * count + 1) * end / count
    firsts = np.unique(np.searchsorted(time, edges))
    return firsts[firsts < len(time)]


def runs(mask: Bools) -> Iterator[tuple[int, int]]:
    """The start and stop of each unbroken stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def value_range(
    firm: Sequence[Floats], loose: Sequence[Floats], reach: float = 0.5
) -> tuple[float, float]:
    """An axis that holds every firm value, and loose ones up to `reach` times as far again."""
    low, high = _extent(firm)
    least, most = _extent([np.array([low, high]), *loose])
    room = reach * (high - low) or most - least
    low, high = max(least, low - room), min(most, high + room)
    if low == high:
        return low, low + 1
    margin = 0.03 * (high - low)
    return low - margin * (low != 0), high + margin


def _extent(arrays: Sequence[Floats]) -> tuple[float, float]:
    """The least and greatest finite value, counting 0."""
    low = high = 0.0
    for values in arrays:
        finite = np.isfinite(values)
        known = values if finite.all() else values[finite]
        low, high = known.min(initial=low), known.max(initial=high)
    return float(low), float(high)
