"""How long each subject was followed, and whether that ended in the event."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.periods import Period, check_not_future, day_text, latest_today
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import Events, read_events, words

#: Counts above this are no longer exact as floats.
_MOST_SUBJECTS = 2.0**53
#: This share of the events, or of the censored, may lack a time.
_NEGLIGIBLE = 0.05
_TIME_WORDS = frozenset({"time", "days", "weeks", "months", "years", "followup", "follow", "death"})


@dataclass(frozen=True, eq=False)
class Durations:
    """The rows that can be used, and the account of those that cannot."""

    time: Floats
    event: Bools
    rows_read: int
    #: One step of time in the singular; empty if the data do not say.
    unit: str = ""
    entry: Floats | None = None
    weight: Floats | None = None
    #: The rows used: `column[rows]` lines any column of the table up with `time`.
    rows: Ints | slice = field(default_factory=lambda: slice(None))
    left_out: Audit = ()
    notes: Audit = ()
    #: The rows that ended in a competing event, if any value was named as one. `event` is false.
    competing: Bools | None = None

    @property
    def positions(self) -> Ints:
        """The position in the table of each row used."""
        return np.arange(self.rows_read)[self.rows]

    @property
    def lines(self) -> Audit:
        """Rows read are those left out plus those used, which end in one way each."""
        counted = [AuditLine("rows used", len(self.time))]
        ends = {"events": self.event, "competing events": self.competing}
        counts = {
            item: int(np.count_nonzero(rows) if self.weight is None else self.weight[rows].sum())
            for item, rows in ends.items()
            if rows is not None
        }
        subjects = len(self.time)
        if self.weight is not None:
            subjects = int(self.weight.sum())
            counted.append(AuditLine("subjects", subjects, "Each row stands for its weight."))
        counts["censored"] = subjects - sum(counts.values())
        counted += [AuditLine(item, count) for item, count in counts.items()]
        read = AuditLine("rows read", self.rows_read, kind="rows")
        return (read, *self.left_out, *counted, *self.notes)

    def without(self, unusable: Bools, item: str, detail: str) -> Self:
        """Leave out some of the rows still in use, and count them."""
        if not unusable.any():
            return self
        line = AuditLine(item, int(unusable.sum()), f"Left out: {detail}.", notable=True)
        left_out = (*self.left_out, line)
        if unusable.all():
            reasons = " ".join(map(str, left_out))
            raise DataError(f"No row can be used. {reasons} Check the columns and dates given.")
        keep = ~unusable
        return replace(
            self,
            time=self.time[keep],
            event=self.event[keep],
            entry=None if self.entry is None else self.entry[keep],
            weight=None if self.weight is None else self.weight[keep],
            competing=None if self.competing is None else self.competing[keep],
            rows=self.positions[keep],
            left_out=left_out,
        )

    def noting(self, concerned: Bools, item: str, detail: str, *, notable: bool = False) -> Self:
        """Count the rows in use that something is true of, given a mask over the whole table."""
        count = int(np.count_nonzero(concerned[self.rows]))
        line = AuditLine(item, count, detail, notable=notable)
        return replace(self, notes=(*self.notes, line)) if count else self


def read_durations(
    table: Table,
    *,
    time: Hashable,
    event: Hashable | None,
    event_value: object = None,
    competing: object = None,
    id: Hashable | None = None,
    entry: Hashable | None = None,
    weights: Hashable | None = None,
    unit: str | None = None,
) -> Durations:
    """Read and check a column of times and a column of events."""
    if event is None:
        raise DataError(
            f"{keyword('time')} needs {keyword('event')}, to tell events from subjects who were "
            "only followed that long. Give the column that says which is which; if nobody is "
            "censored, a column of 1s."
        )
    times, in_days = _lengths(table, time)
    events = read_events(table, event, event_value, competing)
    unit = _unit(table.find(time), unit, in_days)
    entries = None
    if entry is not None:
        entries, entry_in_days = _lengths(table, entry)
        if entry_in_days != in_days:
            raise DataError(
                f'Only one of "{time}" and "{entry}" holds timedeltas. Give both in the same form.'
            )
    timeless = np.isnan(times)
    _require_times(table, time, timeless, events)
    found = Durations(times, events.happened, len(table), unit, entries, notes=events.lines)
    found = replace(found, competing=events.competing)
    found = found.without(timeless, "rows with no time", f'"{time}" is empty')
    found = found.without(events.missing[found.rows], "rows with no event", f'"{event}" is empty')
    return _completed(found, table, id, entry, weights)


def read_spans(
    table: Table,
    *,
    start: Hashable,
    end: Hashable,
    as_of: int | None,
    period: Period,
    event: Hashable | None = None,
    event_value: object = None,
    competing: object = None,
    id: Hashable | None = None,
    entry: Hashable | None = None,
    weights: Hashable | None = None,
) -> Durations:
    """Read start and end dates. An end is an event unless `event` says otherwise."""
    stamps = [table.dates(name) for name in (start, end, entry) if name is not None]
    first, last, *entered = (_days(column) for column in stamps)
    no_end = np.isnan(last)
    if (last < first).any():
        fix = "Correct those dates, or remove the rows."
        raise table.refuse(end, np.flatnonzero(last < first), f'is before "{start}"', fix)
    _require_past(table, end, first, last, as_of)
    cutoff = np.inf if as_of is None else as_of
    going_on = no_end | (last > cutoff)

    events = Events(~no_end, np.zeros(len(table), bool))
    if event is not None:
        events = read_events(table, event, event_value, competing)
    happened, unknown, notes, competed = events
    entries = None
    if entered:  # one who was enrolled before the start is followed from the start
        entries = _elapsed(period, first, np.maximum(entered[0], first))
    times = _elapsed(period, first, np.fmin(last, cutoff))
    found = Durations(times, happened & ~going_on, len(table), period.name, entries, notes=notes)
    if competed is not None:
        found, happened = replace(found, competing=competed & ~going_on), happened | competed

    cutoff_text = "" if as_of is None else day_text(as_of)
    unusable = [
        (np.isnan(first), "rows with no start", f'"{start}" is empty'),
        (first > cutoff, "rows that start later", f'"{start}" is after {cutoff_text}'),
        *(
            (e > cutoff, "rows that enter later", f'"{entry}" is after {cutoff_text}')
            for e in entered
        ),
        (happened & no_end, "events with no date", f'"{end}" is empty, though there was an event'),
        (unknown & ~going_on, "rows with no event", f'"{event}" is empty'),
    ]
    for rows, item, detail in unusable:
        found = found.without(rows[found.rows], item, detail)
    timed = np.any([column > column.astype("datetime64[D]") for column in stamps], axis=0)
    return (
        _completed(found, table, id, entry, weights)
        .noting(no_end, "rows with no end", f"Still going, so censored on {cutoff_text}.")
        .noting(last > cutoff, "rows that end later", f"Censored on {cutoff_text}.")
        .noting(timed, "rows with a time of day", "Only the date is used.")
    )


def read_subjects(table: Table, id: Hashable | None) -> Durations:
    """Subjects who are not followed at all, as their outcome is known at once."""
    everyone = Durations(np.zeros(len(table)), np.zeros(len(table), bool), len(table))
    return _completed(everyone, table, id, None, None)


def _completed(
    found: Durations,
    table: Table,
    id: Hashable | None,
    entry: Hashable | None,
    weights: Hashable | None,
) -> Durations:
    """Apply the columns that durations and dates have in common."""
    if found.entry is not None:
        found = found.without(np.isnan(found.entry), "rows with no entry", f'"{entry}" is empty')
    if weights is not None:
        weight = _weights(table, weights)
        found = replace(found, weight=weight[found.rows])
        found = found.without(
            ~(weight[found.rows] > 0), "rows with no weight", f'"{weights}" is 0 or empty'
        )
    if id is not None:
        ids = pd.Series(table.id_codes(id))
        nameless = ids.to_numpy() < 0
        repeated = np.flatnonzero(ids.duplicated().to_numpy() & ~nameless)
        if len(repeated):
            fix = "Keep one row for each subject: if there is a row per endpoint, choose one."
            raise table.refuse(id, repeated, "repeats a subject", fix)
        found = found.noting(nameless, "rows with no id", "Used, but not checked for repeats.")
    return found


def _require_times(table: Table, time: Hashable, timeless: Bools, events: Events) -> None:
    """Refuse to leave out rows with no time, if that would take mostly events, or mostly not."""
    if not timeless.any():
        return
    kinds = {"events": events.happened, "censored": ~(events.happened | events.missing)}
    if events.competing is not None and events.competing.any():
        kinds["censored"] &= ~events.competing
        kinds["competing events"] = events.competing
    lost = {kind: (timeless & rows).sum() / max(rows.sum(), 1) for kind, rows in kinds.items()}
    fewer, *_, more = sorted(lost, key=lambda kind: lost[kind])
    rows = np.flatnonzero(timeless & kinds[more])
    if len(rows) < 2 or lost[more] <= max(_NEGLIGIBLE, 2 * lost[fewer]):
        return
    name = table.find(time)
    others = [n for n in table.names if n != name and _TIME_WORDS.intersection(words(n))]
    filled = {other: table.values(other).iloc[rows].notna().sum() for other in others}
    other = max(
        filled,
        key=lambda n: (filled[n], len(_TIME_WORDS.intersection(words(n)))),
        default="another column",
    )
    joined = f'select * replace (coalesce("{name}", "{other}") as "{name}") from data'
    fix = (
        "Leaving them out would bias the curve. If their time is in another column, join the two: "
        f"{keyword('query', joined)}."
    )
    problem = f"is empty for {lost[more]:.0%} of the {more}, and {lost[fewer]:.0%} of the {fewer}"
    raise table.refuse(time, rows, problem, fix, query=[joined])


def _lengths(table: Table, name: Hashable) -> tuple[Floats, bool]:
    """A column of lengths of time, and whether they were timedeltas, which become days."""
    kind = table.values(name).dtype.kind
    if kind == "M":
        raise DataError(
            f'Column "{name}" holds dates, not lengths of time. '
            f"For dates, use {keyword('start')} and {keyword('end')}."
        )
    lengths = table.numbers(name)
    if (lengths < 0).any():
        fix = "Correct them, or leave them empty if they are unknown."
        raise table.refuse(name, np.flatnonzero(lengths < 0), "has negative times", fix)
    return lengths, kind == "m"


def _unit(name: Hashable, given: str | None, in_days: bool) -> str:
    """One step of time: what the user or the type says, or else the last word of the name."""
    if given is not None:
        given = given.strip()
        given = given[:-1] if given.endswith("s") and len(given) > 3 else given
        if in_days and given.lower() != "day":
            raise DataError(
                f'Column "{name}" holds timedeltas, which are days. Leave out {keyword("unit")}.'
            )
        return re.sub(r"^(\d+) ([a-z]+)$", r"\1-\2 period", given)
    last = "days" if in_days else "".join(words(name)[-1:])
    return last[:-1] if last in ("hours", "days", "weeks", "months", "years") else ""


def _weights(table: Table, name: Hashable) -> Floats:
    weight = table.numbers(name)
    whole = np.rint(weight)
    wrong = np.flatnonzero((whole < 0) | (np.abs(weight - whole) > 1e-9))
    if len(wrong):
        raise table.refuse(
            name,
            wrong,
            "has weights that are not counts",
            "Give the number of subjects that each row stands for. "
            "Sampling or propensity weights would make the intervals and tests wrong.",
        )
    if np.nansum(whole) >= _MOST_SUBJECTS:
        raise DataError(f'The weights in "{name}" add up to over 9e15. Give counts of subjects.')
    return whole


def _require_past(
    table: Table, end: Hashable, first: Floats, last: Floats, as_of: int | None
) -> None:
    """Nobody has been followed into the future, and only `as_of` says how far they have been."""
    tomorrow = latest_today()
    if as_of is not None:
        seen = np.append(first, last[last <= tomorrow])  # a later end is a planned one
        check_not_future(as_of, int(np.nanmax(seen, initial=0)))
        return
    for rows, problem in ((np.isnan(last), "is empty"), (last > tomorrow, "lies in the future")):
        if rows.any():
            fix = (
                f"Give {keyword('as_of')}, the last day of follow-up: "
                "those still going are censored then."
            )
            raise table.refuse(end, np.flatnonzero(rows), problem, fix, as_of=())


def _days(stamps: NDArray[Any]) -> Floats:
    """Dates as days since 1970, NaN where missing."""
    return np.where(np.isnat(stamps), np.nan, stamps.astype("datetime64[D]").astype(np.int64))


def _elapsed(period: Period, first: Floats, last: Floats) -> Floats:
    """Periods between two days, with the fraction of the last one.

    Rounding to whole periods would bias the curve: one who is censored 5.9 months in has not
    survived the sixth month, and one who dies then was at risk for most of it.
    """
    if not period.in_months:
        return (last - first) / period.length
    known = ~np.isnan(last - first)
    start, day = first[known].astype(np.int64), last[known].astype(np.int64)
    whole = period.elapsed(start, day)
    before, after = period.boundary(start, whole), period.boundary(start, whole + 1)
    elapsed = np.full(len(first), np.nan)
    elapsed[known] = whole + (day - before) / (after - before)
    return elapsed
