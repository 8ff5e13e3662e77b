"""Stretches with next to no orders in a log that is otherwise busy."""

from typing import Any, NamedTuple

import numpy as np

from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.options import listed
from valuekm.core.periods import day_text
from valuekm.data.reader.dates import parse_day

#: A shop may shut for this many days without a word.
_HOLIDAY = 14
#: A log has a rhythm from this many dates on, and is busy with this many rows in a stretch.
_FEWEST_DAYS, _FEWEST_ROWS = 10, 30
#: Rows are strays if the fortnight around them has under this share of the usual.
_STRAY = 0.04


class Hole(NamedTuple):
    """The first and the last day of a silence."""

    first: int
    last: int
    #: The stray rows in it.
    rows: int
    #: What to do if the export lacks it.
    fix: str

    def __str__(self) -> str:
        return f"from {day_text(self.first)} to {day_text(self.last)}"


def find_holes(days: Ints, rows: Ints, start: int, as_of: int) -> list[Hole]:
    """The holes from `start` to `as_of`, given the log's distinct days and their row counts.

    A hole is longer than a holiday and far longer than the log's other gaps, and the log is busy
    for its length, both on average and just before it.
    """
    if len(days) < _FEWEST_DAYS:
        return []
    every, so_far = days, np.append(0, rows.cumsum())

    def between(first: Any, last: Any) -> Any:
        return so_far[every.searchsorted(last, "right")] - so_far[every.searchsorted(first)]

    fortnight = between(days - 7, days + 7)
    usual = np.minimum(np.median(fortnight), between(days - 90, days) / 6)
    days = days[fortnight >= _STRAY * usual]
    edges = np.concatenate([[min(start, days[0]) - 1], days, [max(as_of, days[-1]) + 1]])
    gaps, holes = np.diff(edges), []
    for place in np.flatnonzero(gaps - 1 > _HOLIDAY).tolist():
        (before, after), length = edges[place : place + 2], gaps[place]
        first, last = max(before + 1, start), min(after - 1, as_of)
        others = np.delete(gaps, [0, place, len(gaps) - 1])
        if last - first < _HOLIDAY or not len(others):
            continue
        # Tukey's outer fence, over the gaps in which the log's days lie.
        low, high = np.quantile(others, [0.25, 0.75], weights=others, method="inverted_cdf")
        unusual = length > max(high + 3 * (high - low), 1.25 * high)
        nearby = between(before - length, before) if place else between(after, after + length)
        if unusual and min(nearby, length * so_far[-1] / others.sum()) >= _FEWEST_ROWS:
            fix = "export those days too"
            if place == len(days):  # a log that is billed monthly covers its last month
                fix = f"give {keyword('as_of', day_text(before + high - 1))}"
            elif not place:
                fix += f", or move the {keyword('origin')}"
            holes.append(Hole(first, last, between(first, last), fix))
    return holes


def settle(holes: list[Hole], closed: Any, as_of: int) -> Audit:
    """Audit lines for the holes in which the shop was `closed`. Any other hole is refused."""
    if isinstance(closed, bool | np.bool_):
        shut = [hole.first for hole in holes if closed]
    else:
        shut = [parse_day("closed", day) for day in listed(closed)]
    for hole in holes:
        if any(hole.first <= day <= hole.last for day in shut):
            continue
        every = [day_text(each.first) for each in holes]
        rows = {0: "no rows", 1: "only 1 row"}.get(hole.rows, f"only {hole.rows:,} rows")
        raise DataError(
            f"The log has {rows} {hole}, "
            f"{hole.last - hole.first + 1:,} days, which is far longer than its usual gaps. They "
            f"would count as days without sales. If the export lacks them, {hole.fix}. "
            f"If the shop was shut, give {keyword('closed', every if every[1:] else every[0])}.",
            {"as_of": (), "closed": every} if hole.last == as_of else {"closed": every},
        )
    detail = "The shop was shut {}. They count as days without sales."
    return tuple(
        AuditLine(
            "days shut", hole.last - hole.first + 1, detail.format(hole), notable=True, kind="clock"
        )
        for hole in holes
    )
