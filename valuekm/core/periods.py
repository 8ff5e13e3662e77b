"""Periods, and counting them on each customer's own clock.

Days are integers, counted from 1 January 1970.
"""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valuekm.core.arrays import Ints
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword

MOST_PERIODS = 20_000
#: Stands for a missing day, and for the end of a subscription that still runs.
NEVER = int(np.iinfo(np.int32).max)
#: Later ends are placeholders, or lie beyond any log: this is the year 2252.
LATEST_END = 103_000
# unit: (its length, whether that length is in months and not in days)
_UNITS = {
    "day": (1, False),
    "week": (7, False),
    "month": (1, True),
    "quarter": (3, True),
    "year": (12, True),
}
_A_MONDAY = 4
# Months are given 32 slots each, so that whole months between two days is one floor division.
_SLOTS = 32
#: Look-up tables cover whole runs of this many days.
_RUN = 2048


@dataclass(frozen=True)
class Period:
    """A length of time. Months run from anniversary to anniversary, clamped to a month's end."""

    unit: str
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Period":
        """Read "month", "2 weeks" or "28 days"."""
        match = re.fullmatch(
            rf"([1-9]\d{{0,3}})?\s*({'|'.join(_UNITS)})s?", str(text).lower().strip()
        )
        if not match:
            raise DataError(
                f'No period "{text}". Use day, week, month, quarter or year, '
                'or a count of them such as "28 days".'
            )
        return cls(match[2], int(match[1] or 1))

    @property
    def name(self) -> str:
        """The singular noun: "month", or "28-day period"."""
        return self.unit if self.count == 1 else f"{self.count}-{self.unit} period"

    @property
    def in_months(self) -> bool:
        return _UNITS[self.unit][1]

    @property
    def length(self) -> int:
        """The length in months if `in_months`, and else in days."""
        return _UNITS[self.unit][0] * self.count

    @property
    def days(self) -> float:
        """The mean length in days."""
        return self.length * (365.25 / 12 if self.in_months else 1)

    @property
    def width(self) -> int:
        """The length on the scale of `position`."""
        return self.length * (_SLOTS if self.in_months else 1)

    def position(self, days: ArrayLike, *, clamp: bool) -> Ints:
        """Days on a scale where every period is equally wide.

        With `clamp`, a month's last day counts as its 31st: it is the anniversary of any later day.
        """
        if not self.in_months:
            return np.asarray(days, dtype=np.int64)
        return _by_day(_slots, days, clamp)

    def elapsed(self, start: ArrayLike, day: ArrayLike) -> Ints:
        """Whole periods from `start` to `day`; negative before the start."""
        apart = self.position(day, clamp=True) - self.position(start, clamp=False)
        return np.asarray(apart // self.width)

    def boundary(self, start: ArrayLike, periods: ArrayLike) -> Ints:
        """The day that lies a number of periods after `start`."""
        start = np.asarray(start, dtype=np.int64)
        steps = np.asarray(periods, dtype=np.int64) * self.length
        if not self.in_months:
            return np.asarray(start + steps)
        month = _month(start)
        anniversary = _first_day(month + steps) + start - _first_day(month)
        return np.asarray(np.minimum(anniversary, _first_day(month + steps + 1) - 1))

    def floor(self, days: ArrayLike) -> Ints:
        """The first day of the calendar period that holds each day. Weeks begin on Monday."""
        return _by_day(_floors, days, self)

    @property
    def on_calendar(self) -> bool:
        """Whether the calendar has such periods, as it has quarters and has no fortnights."""
        return self.count == 1 or (self.in_months and 12 % self.length == 0)

    @property
    def calendar(self) -> "Period":
        """The calendar unit that names cohorts: the longest one that is no longer than this."""
        fitting = [unit for unit in _UNITS if Period(unit).days <= self.days * 1.1]
        return Period(fitting[-1])

    def label(self, day: int) -> str:
        """The name of the calendar period that begins on a day: "2025-03" or "2025-Q1"."""
        text = day_text(day)
        if self.unit == "quarter":
            return f"{text[:4]}-Q{(int(text[5:7]) + 2) // 3}"
        return text[: {"year": 4, "month": 7}.get(self.unit, 10)]


class Rhythm(NamedTuple):
    """How a panel's periods lie on the calendar."""

    #: The mean length of a period.
    days: float
    #: The day in the middle of customers' last finished periods.
    latest: float
    #: The share of a cohort's period that falls in the calendar period before: half, where
    #: customers join all through the month and each counts from their own day.
    straddle: float


def whole_periods(option: str, count: Any, least: int = 1) -> int:
    """Return an option that counts periods, if it does."""
    if not isinstance(count, Real) or not least <= float(count) <= MOST_PERIODS or float(count) % 1:
        raise DataError(
            f"{keyword(option)} must be a whole number of periods from {least} to "
            f"{MOST_PERIODS:,}, not {count!r}."
        )
    return int(float(count))


def parse_day_count(option: str, length: str | int | timedelta) -> int:
    """Return the days in an option such as "14 days", "2 weeks" or 14. A month counts as 31."""
    text = f"{length.days}" if isinstance(length, timedelta) else str(length).strip().lower()
    match = re.fullmatch(r"(\d{1,4})\s*(?:(day|week|month)s?)?", text)
    if not match:
        raise DataError(
            f"{keyword(option, length)} is not a length of time. Give days, weeks or months, as in "
            f"{keyword(option, '14 days')}.",
            {option: ["14 days"]},
        )
    return int(match[1]) * {"week": 7, "month": 31}.get(match[2], 1)


def today() -> int:
    """The day that it is on this machine."""
    return (date.today() - date(1970, 1, 1)).days


def latest_today() -> int:
    """The latest day that it can be now, in any time zone."""
    return today() + 1


def check_not_future(as_of: int, last: int) -> None:
    """Refuse an `as_of` that has yet to come, unless the data's own `last` day has too."""
    if last <= latest_today() < as_of:
        raise DataError(
            f"{keyword('as_of')} is {day_text(as_of)}, which is in the future: nobody has been "
            f"followed that far. Give the date of the export: most rows are from {day_text(last)} "
            "or earlier.",
            {"as_of": ()},
        )


def day_date(day: int) -> date:
    """A day as a date; a later one than Python has becomes its last."""
    return date.fromordinal(min(date(1970, 1, 1).toordinal() + int(day), date.max.toordinal()))


def day_text(day: int) -> str:
    """A day as an ISO date."""
    return str(np.datetime64(int(day), "D"))


def _by_day(work: Callable[[Ints, Any], Ints], days: ArrayLike, option: Hashable) -> Ints:
    """Calendar arithmetic is slow, so it is done once for a run of years and then looked up."""
    days = np.asarray(days)
    if not days.size or (last := int(days.max()) // _RUN) - (first := int(days.min()) // _RUN) > 20:
        return work(days.astype(np.int64), option)
    place: Ints = np.subtract(days, first * _RUN, dtype=np.intp)
    return _table(work, first, last, option).take(place)


@lru_cache(maxsize=64)
def _table(work: Callable[[Ints, Any], Ints], first: int, last: int, option: Hashable) -> Ints:
    return work(np.arange(first * _RUN, (last + 1) * _RUN), option)


def _slots(days: Ints, clamp: bool) -> Ints:
    month = _month(days)
    slot = days - _first_day(month) + 1
    if clamp:
        slot = np.where(_first_day(month + 1) == days + 1, _SLOTS - 1, slot)
    return np.asarray(month * _SLOTS + slot)


def _floors(days: Ints, period: Period) -> Ints:
    anchor = 0 if period.in_months else _A_MONDAY
    return period.boundary(anchor, period.elapsed(anchor, days))


def _month(days: NDArray[Any]) -> Ints:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def _first_day(months: NDArray[Any]) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
