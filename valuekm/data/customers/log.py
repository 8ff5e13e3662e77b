"""A table of transactions or subscriptions as arrays, and the clock that its dates set."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted, unknown
from valuekm.core.keywords import keyword
from valuekm.core.options import SERVICE_PERIOD, listed
from valuekm.core.periods import NEVER, Period, check_not_future, day_text
from valuekm.data.customers import billing, ends, holes, partition, placeholders, relative
from valuekm.data.customers.clock import Clock, Extent, Layout, named_days, set_clock, uncovered
from valuekm.data.customers.day_counts import convert_to_days, count_days
from valuekm.data.customers.roster import Enrolment
from valuekm.data.customers.strays import first_sound_day, last_sound_day, long_silence
from valuekm.data.customers.subscription_columns import (
    SubscriptionEvidence,
    read_subscription_columns,
)
from valuekm.data.customers.terms import check_terms
from valuekm.data.reader.tables import Table, open_table

#: A slow start is common; a row this long before all others is a placeholder such as 1970-01-01.
_PLACEHOLDER_DAYS = 3653
#: A gap between the days that have rows is ordinary up to this quantile.
_ORDINARY_GAP_QUANTILE = 0.9


class Log(NamedTuple):
    """A log's columns as arrays. A missing day is NEVER."""

    table: Table
    #: "ids", "day" and "value"; those of `build_timeline` for subscriptions; "time" if attributes
    #: are kept and some rows have a time of day. Dealing takes them away, to free their memory.
    columns: partition.Columns
    #: The subscriptions whose ends are inclusive, as their own customer's rows show.
    handed_over: Bools | None
    dates: "Dates"


class Dates(NamedTuple):
    """The rows on each day, whether any has a time of day, and notes."""

    rows: Counter[int]
    timed: bool
    #: How the columns were read.
    notes: Audit = ()
    #: The orders worth other than 0 on each day, or the subscriptions that begin to be paid for.
    paid_rows: Counter[int] = Counter()  # noqa: RUF012
    subscriptions: SubscriptionEvidence = SubscriptionEvidence()

    def merged(self, other: "Dates") -> "Dates":
        notes = {line.item: line for line in self.notes}
        for line in other.notes:
            # Lines about the clock count columns, which are the same in every part.
            if (ours := notes.get(line.item)) and line.kind != "clock":
                notes[line.item] = replace(ours, count=ours.count + line.count)
            else:
                notes[line.item] = line
        return Dates(
            self.rows + other.rows,
            self.timed or other.timed,
            tuple(notes.values()),
            self.paid_rows + other.paid_rows,
            self.subscriptions.merge(other.subscriptions),
        )


@dataclass
class StrayDates(Exception):
    """Rows outside `first` to `last` cannot be right. Whoever holds the rows names them."""

    first: int
    last: int
    problem: str
    fix: str
    option: str

    def refusal(self, log: Log, layout: Layout) -> DataError | None:
        day = log.columns["day"]
        rows = np.flatnonzero(((day < self.first) | (day > self.last)) & (day != NEVER))
        if not rows.size:
            return None
        return log.table.refuse(layout.date, rows, self.problem, self.fix, **{self.option: ()})


def open_roster(data: object, layout: Layout) -> Table:
    """Open a roster with all its columns, each of which is an attribute."""
    try:
        table = open_table(data)
        for name in (layout.customer, *listed(layout.until)):
            table.find(name)
    except DataError as error:
        raise DataError(f"In the roster: {error}") from None
    return table


def kept_columns(layout: Layout, roster: Table | None) -> Audit:
    """Audit lines that say where the columns to keep were taken from."""
    both = [name for name in layout.keep if roster is not None and name in roster]
    own = [name for name in layout.keep if name not in both]
    row, later = "earliest row", ""
    if layout.end is not None:
        row = "first paid subscription" if layout.origin is None else "subscription at the origin"
        later = " The revenue bridge follows their changes."
    lines = (
        AuditLine("columns kept", len(own), f"{quoted(own)}, as on each customer's {row}.{later}"),
        AuditLine("columns taken from the roster", len(both), f"The log has {quoted(both)} too."),
    )
    return tuple(line for line in lines if line.count)


def zone_lines(table: Table, name: str, of: str) -> Audit:
    """The line that names a column's time zone, if it has one: that decides each row's day."""
    zone = table.zone(name)
    if zone is None:
        return ()
    detail = f'Days in "{table.find(name)}" begin at midnight in {zone}.'
    return (AuditLine(f"time zones of the {of}", 1, detail, kind="clock"),)


def read_log(table: Table, layout: Layout, *, whole: bool = True) -> Log:
    """Read a log. Only in the `whole` of it can placeholder ids be told from customers."""
    ids, times = table.ids(layout.customer), table.dates(layout.date)
    # Whole days have no zone, which spares a file's column being loaded again.
    notes = () if times.dtype == "datetime64[D]" else zone_lines(table, layout.date, "log")
    day, has_time_of_day = convert_to_days(times)
    dates = Dates(count_days(day), has_time_of_day)
    columns: partition.Columns = {}
    if layout.keep and dates.timed:
        columns["time"] = times.view(np.int64)
    del times
    if whole:
        ids, nobody = placeholders.without(ids)
        notes += nobody
    value = np.ones(len(table)) if layout.value is None else table.numbers(layout.value)
    columns |= {"ids": ids, "day": day, "value": value}
    if ids.null_count:  # a date on its own, as in an export's footer, covers nothing
        alone = day[ids.is_null().to_numpy() & np.isnan(value)]
        dates = dates._replace(rows=dates.rows - Counter(alone.tolist()))
    handed_over = None
    if layout.end is not None:
        first_paid_day, is_inclusive, evidence, audit = read_subscription_columns(
            table, layout, columns
        )
        paid_rows = dates.rows if first_paid_day is day else count_days(first_paid_day)
        dates, notes = dates._replace(paid_rows=paid_rows, subscriptions=evidence), notes + audit
        handed_over = is_inclusive if layout.ends is None else None
    else:
        free_rows = Counter() if value.all() else count_days(day[value == 0])
        dates = dates._replace(paid_rows=dates.rows - free_rows)
    return Log(table, columns, handed_over, dates._replace(notes=notes))


def origin_column(layout: Layout, roster: Table | None) -> str | None:
    """The roster's column of origins, unless the origin is one day for everybody."""
    origin = layout.origin
    if not isinstance(origin, str):
        return None
    if roster is not None and origin in roster:
        return origin
    if any(letter.isdigit() for letter in origin):
        return None
    if roster is not None:
        raise unknown("roster column", origin, roster.names)
    raise DataError(
        f'The origin "{origin}" is not a date. To take it from a column, give a '
        f"{keyword('roster')}: a table with a row for each customer, those who never "
        "bought included."
    )


def plan(layout: Layout, dates: Dates, enrolment: Enrolment) -> tuple[Clock, Audit]:
    """Settle what depends on the whole log and the whole roster.

    Raises StrayDates for the caller to name.
    """
    origin = enrolment.origin
    if not dates.rows:
        raise DataError(f'Column "{layout.date}" is empty. Name the column that holds the dates.')
    if origin == NEVER:
        raise DataError(
            f'No roster row has a customer and a date in "{layout.origin}". Fill them in.'
        )
    # Free rows, such as trials, say nothing of the time for which a log has the payments.
    counts = dates.paid_rows or dates.rows
    if layout.end is None:  # but once there are orders, they show that the export goes on
        first_paid_day = min(counts)
        counts = Counter({day: n for day, n in dates.rows.items() if day >= first_paid_day})
    days, rows = np.array(sorted(counts.items())).T
    handovers, term_evidence, ended = dates.subscriptions
    check_terms(term_evidence, layout)
    period = Period.parse(layout.period)
    first, last = first_sound_day(days, rows, period), last_sound_day(days, rows, period)
    named = named_days(
        layout, int(days[-1]), dates.timed, enrolment.last_seen, listed=origin is not None
    )
    origin = named.origin if origin is None else origin
    if relative.follows_log(layout.as_of) and max(last, enrolment.last_seen or last) < days[-1]:
        raise StrayDates(
            days[0],
            last,
            f"has dates long after the rest of the log, which stops on {day_text(last)}",
            "The time between would count as no sales. Correct or remove those rows, or give "
            f"{keyword('as_of')}, the last day that the export covers.",
            "as_of",
        )
    # One subscriber may well be far older than the rest, but not date from 1970.
    placeholder = first - days[0] > _PLACEHOLDER_DAYS and (layout.end is None or days[0] <= 0)
    if placeholder and layout.new_since is None and origin is None:
        raise StrayDates(
            first,
            days[-1],
            f"has dates more than ten years before the rest, which begin on {day_text(first)}",
            f"Correct or remove those rows, or give {keyword('new_since')}.",
            "new_since",
        )
    # A few early rows do not show that the log covers the time between, which a baseline needs.
    guessing = origin is not None and layout.end is None and layout.baseline is None
    covers_from = first if guessing else int(days[0])
    if named.new_since is not None and origin is None:
        covers_from = max(covers_from, named.new_since)
    if not relative.follows_log(layout.as_of):
        # The last tenth of the rows may be scheduled, or mistyped.
        most_by = int(days[np.searchsorted(rows.cumsum(), 0.9 * rows.sum() // 1)])
        check_not_future(named.as_of, most_by)
    dated = days
    # A cancellation shows that the export goes on. Where all have an end, it was set in advance.
    if 0 < ended.total() < rows.sum():
        dated = np.union1d(days, np.array([d for d in ended if d <= named.as_of], int))
    extent = Extent(covers_from, int(dated[-1]), origin, long_silence(dated))
    clock, lines = set_clock(layout, extent, named)
    clock = replace(clock, covered_from=first - _measure_ordinary_gap(days[days >= first]))
    shut: Audit = ()
    busy = replace(clock, as_of=min(clock.as_of, enrolment.half_gone))
    # Subscriptions run on through a silence, unless their rows are recurring invoices.
    if layout.end is None or 2 * handovers.renewed > rows.sum():
        start = covers_from
        if origin is not None:
            start = int(period.boundary(clock.anchor(origin), -(clock.baseline or 0)))
            start = start if layout.end is None else max(start, days[0])
        shut = holes.settle(
            holes.find_holes(days, rows, start, busy.as_of), layout.closed, clock.as_of
        )
    lines += shut or uncovered(layout, busy, extent)
    if layout.end is not None:
        inclusive, reading = ends.reading(
            layout.ends, handovers, is_invoiced=layout.per == SERVICE_PERIOD
        )
        open_gap_days = handovers.count_open_gap_days(layout.grace_days, clock.as_of)
        has_contracts = dates.paid_rows != dates.rows or max(ended, default=0) > clock.as_of
        clock = replace(
            clock, inclusive=inclusive, open_gap_days=open_gap_days, has_contracts=has_contracts
        )
        lines += reading + _describe_grace_period(layout.grace_days, open_gap_days)
    if layout.end is not None and layout.value is not None:
        lines += (billing.describe_amounts(rows.sum(), layout.value, layout.per, period),)
    if first > days[0] and layout.end is None and layout.new_since is None:
        detail = f"They come well before the others, which begin on {day_text(first)}."
        detail += " The default baseline does not reach back to them." if guessing else ""
        lines += (AuditLine("early rows", rows[days < first].sum(), detail),)
    return clock, lines + tuple(sorted(dates.notes, key=lambda line: line.item))


def _measure_ordinary_gap(days: Ints) -> int:
    """Return how many days without a row are ordinary among the distinct, sorted `days`."""
    if len(days) < 2:
        return 0
    return int(np.quantile(np.diff(days), _ORDINARY_GAP_QUANTILE, method="higher")) - 1


def _describe_grace_period(grace_days: int, open_gap_days: int) -> Audit:
    if not grace_days:
        return ()
    detail = f"A gap of up to this long is not churn. One still open on {keyword('as_of')} is"
    if open_gap_days:
        detail += f" not either, up to {open_gap_days} days: most gaps of that age have closed."
    else:
        detail += ", because most gaps in this log have not closed in time."
    return (AuditLine("days of grace", grace_days, detail, kind="clock"),)
