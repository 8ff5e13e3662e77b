"""What depends on the whole log, fixed before any customer is looked at."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, one_of
from valuekm.core.keywords import keyword
from valuekm.core.periods import (
    MOST_PERIODS,
    Period,
    Rhythm,
    day_text,
    whole_periods,
)
from valuekm.data.customers import relative
from valuekm.data.customers.billing import get_interval_column

MOST_BASELINE = {False: 12, True: 1}  # by default, for transactions and for subscriptions

Align = Literal["customer", "calendar"]


@dataclass(frozen=True)
class Layout:
    """The user's description of a log: its columns, and how to put it on customers' clocks."""

    customer: str
    #: The day of a transaction, or the day on which a subscription starts.
    date: str
    #: The day on which a subscription ends; None for transactions.
    end: str | None
    value: str | None
    period: str
    as_of: Any
    keep: tuple[str, ...]
    new_since: Any
    origin: Any
    baseline: int | None
    align: str
    #: What a subscription's amount pays for: a length of time, or a column of them.
    per: str | None = None
    #: Whether a subscription's end is "inclusive" or "exclusive"; None to go by the data.
    ends: str | None = None
    #: Days on which the shop was shut, or True for every long silence.
    closed: Any = None
    #: The roster's column of each customer's last day of follow-up.
    until: str | None = None
    #: For each of these two, None asks for a check that none is needed, and () says that none is.
    trial_end: tuple[str, ...] | None = None
    subscription_id: tuple[str, ...] | None = None
    grace_days: int = 0

    @property
    def columns(self) -> list[str]:
        """The log's columns that are needed."""
        billing: tuple[str | None, ...] = (self.trial_end or ()) + (self.subscription_id or ())
        billing += (get_interval_column(self.per),)
        names = (self.customer, self.date, self.end, self.value, *billing, *self.keep)
        return list(dict.fromkeys(name for name in names if name is not None))


@dataclass(frozen=True)
class Clock:
    """How days become periods."""

    period: Period
    calendar: bool
    #: The last day that the data cover fully.
    as_of: int
    #: How many periods before the origin make the baseline; None without an origin.
    baseline: int | None
    new_since: int | None
    #: The day on which every clock starts, if they share one.
    origin: int | None
    #: Whether every subscription still runs on the day of its end.
    inclusive: bool = False
    #: The earliest day that the log can be taken to cover: an ordinary gap before its first row.
    covered_from: int = 0
    #: A subscription that ended up to this many days before the day after `as_of` still runs.
    open_gap_days: int = 0
    #: Whether any subscription has a trial or an end after `as_of`, so that `Contracts` are kept.
    has_contracts: bool = False

    @property
    def first(self) -> int:
        """The number of the period in which a clock starts."""
        return int(self.baseline is not None)

    def anchor(self, start: ArrayLike) -> Ints:
        """The day from which periods are counted, for clocks that start on the given days."""
        return self.period.floor(start) if self.calendar else np.asarray(start)

    def last(self, start: ArrayLike, until: Ints | None = None) -> Ints:
        """The last finished period of clocks that start on the given days; −1 if there is none."""
        seen = self.as_of if until is None else np.minimum(until, self.as_of)
        finished = self.period.elapsed(self.anchor(start), seen + 1)
        return np.maximum(finished + self.first - 1, -1)

    def rhythm(self, starts: Ints, counts: Ints) -> Rhythm:
        """How periods lie on the calendar, given how many clocks start on each of some days."""
        anchor, days = self.anchor(starts), self.period.days
        ends = self.period.boundary(anchor, self.period.elapsed(anchor, self.as_of + 1))
        end = float(np.average(ends, weights=counts))
        scatter = float(np.average(np.abs(ends - end), weights=counts)) / days
        return Rhythm(days, end - (days + 1) / 2, min(2 * scatter, 0.5))


class Extent(NamedTuple):
    """The days that a log covers, and those of its origins."""

    first: int
    last: int
    first_origin: int | None
    #: Days without a row that would be out of the ordinary for this log.
    long_silence: float


class Days(NamedTuple):
    """The days that the options name."""

    as_of: int
    origin: int | None
    new_since: int | None
    #: How they were arrived at, for the audit.
    account: str


def named_days(layout: Layout, last: int, timed: bool, seen: int | None, *, listed: bool) -> Days:
    """Read them, for a log whose rows stop on `last`. Origins may be `listed` in the roster.

    `seen` is the last day on which the roster says that anyone was followed, if it does.
    """
    if layout.end is not None and relative.follows_log(layout.as_of):
        way = "last month end before today"
        raise DataError(
            "The date of the export cannot be told from subscriptions' own dates. "
            f"Give it, or {keyword('as_of', way)}.",
            {"as_of": (way,)},
        )
    if layout.as_of is not None:
        as_of = relative.as_of_day(layout.as_of, last, last - timed)
        why = layout.as_of if relative.is_relative(layout.as_of) else "as given"
    elif seen is not None and seen >= last:
        as_of, why = seen, "the last day of anyone's follow-up"
    elif timed:
        as_of, why = last - 1, "the day before the log stops, since its last may be partial"
    else:
        as_of, why = last, "the log's last date"
    account, days = f"up to {day_text(as_of)} ({why}).", {}
    calendar = Period.parse(layout.period) if layout.align == "calendar" else None
    options = {"origin": None if listed else layout.origin, "new_since": layout.new_since}
    for option, value in options.items():
        if value is not None:
            days[option] = relative.start_day(option, value, as_of, calendar)
            if relative.is_relative(value):
                account += f" {keyword(option)} is {day_text(days[option])} ({value})."
    return Days(as_of, days.get("origin"), days.get("new_since"), account)


def set_clock(layout: Layout, extent: Extent, named: Days) -> tuple[Clock, Audit]:
    """Check the options against the log, fill in their defaults, and say what was assumed."""
    period = Period.parse(layout.period)
    calendar = one_of("align", layout.align, get_args(Align)) == "calendar"
    if calendar and not period.on_calendar:
        raise DataError(
            f"The calendar has no {period.name}s. Use {keyword('align', 'customer')} with them."
        )

    as_of = named.as_of
    start = extent.first if extent.first_origin is None else extent.first_origin
    periods = max(int(period.elapsed(period.floor(start) if calendar else start, as_of + 1)), 0)
    if periods > MOST_PERIODS:
        raise DataError(
            f"{day_text(start)} to {day_text(as_of)} is {periods:,} {period.name}s, and the limit "
            f"is {MOST_PERIODS:,}. Check those dates, or use a longer period."
        )
    kind = "calendar" if calendar else "each customer's own"
    detail = f"Finished {period.name}s on {kind} time, {named.account}"
    lines = [AuditLine("periods", periods, detail, kind="clock")]

    baseline = _baseline(layout, period, calendar, extent)
    if baseline is not None:
        detail = f"Period 0 is the mean per {period.name} over these, just before the origin."
        lines.append(
            AuditLine("baseline periods", baseline, detail, kind="clock", of_own_periods=True)
        )
    return Clock(period, calendar, as_of, baseline, named.new_since, named.origin), tuple(lines)


def uncovered(layout: Layout, clock: Clock, extent: Extent) -> Audit:
    """Lines for the time on the clocks that lies beyond either end of the log."""
    period, as_of = clock.period, clock.as_of
    start = extent.first if extent.first_origin is None else extent.first_origin
    if layout.end is None and layout.until is not None:
        meaning, least = "They count as days on which nothing happened.", extent.long_silence
    elif layout.end is None:
        meaning, least = "They count as days without sales.", min(period.days, extent.long_silence)
    else:
        meaning = "No subscription starts in them, and running ones count as lasting through them."
        least = extent.long_silence
    stretches = [("days after the log's last row", as_of - extent.last, keyword("as_of"))]
    if layout.end is None:
        stretches.append(("days before the log's first row", extent.first - start, "the origin"))
    detail = meaning + " If the export lacks them, move {}."
    return tuple(
        AuditLine(item, days, detail.format(side), notable=True, kind="clock")
        for item, days, side in stretches
        if days >= max(least, 7)
    )


def _baseline(layout: Layout, period: Period, calendar: bool, extent: Extent) -> int | None:
    asked, origin = layout.baseline, extent.first_origin
    if origin is None:
        if asked is not None:
            raise DataError(
                f"{keyword('baseline')} counts periods before the origin. "
                f"Give {keyword('origin')} too."
            )
        return None
    anchor = period.floor(origin) if calendar else origin
    subscriptions = layout.end is not None
    if subscriptions:  # a period is judged on its last day, so that is all it needs
        covered = max(-int(period.elapsed(anchor, extent.first)), 0)
    else:
        covered = max(-int(period.elapsed(anchor, extent.first - 1)) - 1, 0)
    if asked is None:
        return min(covered, MOST_BASELINE[subscriptions])
    asked = whole_periods("baseline", asked, least=0)
    if asked > covered:
        raise DataError(
            f"The baseline asks for {asked} {period.name}s before {day_text(origin)}, but the log "
            f"begins on {day_text(extent.first)} and covers {covered}. "
            f"Use {keyword('baseline', covered)}, or export more history."
        )
    return asked
