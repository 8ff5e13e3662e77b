"""Netting: all the rows of some customers in, their cells out.

It sees nothing of the other customers, so parts can run on threads or on a cluster.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.periods import NEVER
from valuekm.data.customers import subscription_cells
from valuekm.data.customers.cells import Block, Cells, net_cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.ledger import Ledger
from valuekm.data.customers.ordering import sort_rows
from valuekm.data.customers.partition import Columns, Part
from valuekm.data.customers.subscription_profiles import (
    TimelineCounts,
    count_timeline_events,
    select_labels,
    summarize_contracts,
)
from valuekm.data.customers.timeline import (
    Segments,
    Timeline,
    TimelineRules,
    build_timeline,
    find_first_paid,
)
from valuekm.data.customers.versions import find_overlapping_rows

_NO_ATTRIBUTES = pd.DataFrame()


class Fate(IntEnum):
    """What became of a row or a customer."""

    USED = 0
    NO_CUSTOMER = 1
    NO_DATE = 2
    NO_VALUE = 3
    AFTER_AS_OF = 4
    NOT_IN_ROSTER = 5
    NO_ORIGIN = 6
    NOT_NEW = 7
    NEVER_PAID = 8
    NO_FINISHED_PERIOD = 9
    TOO_EARLY = 10
    UNFINISHED = 11
    NEVER_JUDGED = 12
    AFTER_FOLLOW_UP = 13


#: The three rows of a tally, which has a column per fate. Tallies of different customers add.
ROWS, MONEY, CUSTOMERS = range(3)


def tally(row_fates: Ints, values: Floats, customer_fates: Ints | None = None) -> Floats:
    counts = np.zeros((3, len(Fate)))
    counts[ROWS] = np.bincount(row_fates, minlength=len(Fate))
    counts[MONEY] = np.bincount(row_fates, values, len(Fate))
    if customer_fates is not None:
        counts[CUSTOMERS] = np.bincount(customer_fates, minlength=len(Fate))
    return counts


class Netted(NamedTuple):
    """One part's customers, their cells, and the account of its rows."""

    #: Without attributes or rows. They include the customers who never paid.
    cells: Cells
    tally: Floats
    #: Each customer's row in the roster, if there is one.
    roster_rows: Ints
    #: Each customer's earliest orders in the log, if attributes are kept: (customer, row).
    earliest: tuple[Ints, Ints]
    #: Ids in both the log and the roster, in the log only, and in the roster only.
    overlap: tuple[pa.Array, pa.Array, pa.Array]
    #: Every id in the log or the roster, whether or not its customer is kept.
    seen: pa.Array
    #: For each of those: their number of rows, and whether they are kept.
    counts: Ints
    kept: Bools
    subscriptions: "NettedSubscriptions | None"


class NettedSubscriptions(NamedTuple):
    #: The holdings of the timeline, without `label_values`.
    ledger: Ledger
    #: Each kept customer's label, if attributes are kept.
    labels: Ints | None
    #: The rows to check for versions, if the log has the column `row`.
    overlapping_rows: pd.DataFrame | None
    counts: TimelineCounts


def run(log: Part, roster: Part | None, clock: Clock, rules: TimelineRules) -> Netted:
    """Put rows on their customers' clocks, and net them into cells.

    The log has columns `day` and `value`, and for subscriptions those of `build_timeline`. Orders
    have `row` if attributes are kept, and any log then has `time` if days do not tell it. They are
    left in order of customer and day. The roster has `row`, and `origin` and `until` if those
    differ by customer.
    """
    listed = 0 if roster is None else len(roster.ids)
    ids, who, edges = sort_rows(log, None if roster is None else roster.ids)
    day, value, rows_each = log.columns["day"], log.columns["value"], np.diff(edges)

    def first_of(days: Ints) -> Ints:
        """Each customer's least; for days, NEVER if they have no row."""
        first = np.full(len(ids), np.iinfo(days.dtype).max, days.dtype)
        if days is day:  # they are in order
            first[rows_each > 0] = day.take(edges[:-1][rows_each > 0])
        else:
            np.minimum.at(first, who, days)
        return first

    timeline = None
    if "end" in log.columns:
        timeline = build_timeline(log.columns, who, clock.as_of, rules)
        first_paid = find_first_paid(timeline.totals, len(ids))
    else:
        first_paid = first_of(day if (paid := value > 0).all() else np.where(paid, day, NEVER))
    fate = np.zeros(len(ids), np.intp)
    if roster is not None and "origin" in roster.columns:
        start = np.full(len(ids), NEVER, np.int32)
        start[:listed] = roster.columns["origin"]
        fate[start == NEVER] = Fate.NO_ORIGIN
    elif clock.origin is not None:
        start = np.full(len(ids), clock.origin, np.int32)
    else:
        start = first_paid.copy()
        fate[start == NEVER] = Fate.NEVER_PAID
    if clock.new_since is not None:
        # Without an origin this is the clock's start, so that whole cohorts are left out.
        first_seen = first_of(day) if clock.first and timeline is None else first_paid
        fate[first_seen < clock.new_since] = Fate.NOT_NEW
    overlap = (ids[:0], ids[:0], ids[:0])
    if roster is not None:
        fate[listed:] = Fate.NOT_IN_ROSTER
        silent = rows_each == 0
        overlap = (
            roster.ids.filter(~silent[:listed]),
            ids[listed:],
            roster.ids.filter(silent[:listed]),
        )

    is_used = fate == Fate.USED
    kept = is_used | ((fate == Fate.NEVER_PAID) & (rows_each > 0))
    start[~is_used] = clock.as_of
    until = None
    if roster is not None and "until" in roster.columns:
        until = np.full(len(ids), NEVER, np.int32)
        until[:listed] = roster.columns["until"]
    last = np.where(is_used, clock.last(start, until), -1).astype(np.int32)
    fate[is_used & (last < 0)] = Fate.NO_FINISHED_PERIOD

    block, habit, counts = _net(log.columns, timeline, who, start, until, last, fate, clock)
    block = block.only(kept)

    earliest: tuple[Ints, Ints] = (np.empty(0, int), np.empty(0, int))
    seen_before = np.zeros(len(ids), bool)
    if clock.first and ("label" if timeline else "row") in log.columns:
        # A row worth nothing on the day itself is a record of the assignment.
        seen_before = first_of(day - (value == 0)) < start
    contracts, subscriptions = np.zeros((len(ids), 0), np.int32), None
    if timeline is not None:
        contracts = summarize_contracts(timeline, log.columns, who, first_paid, clock.as_of)
        holdings, labels = timeline.holdings, None
        if timeline.labels is not None:
            held_on = clock.anchor(start) - 1 if clock.first else start
            # What they first paid for after the origin may be a treatment's doing.
            is_known_earlier = seen_before & (first_paid >= start)
            labels = select_labels(
                timeline, log.columns, who, held_on, first_paid, is_known_earlier
            )
        ledger = Ledger(
            np.bincount(holdings.key, minlength=len(ids)).astype(np.int32),
            *(kept, holdings.start, holdings.rate, holdings.end, {}, timeline.labels),
        )
        subscriptions = NettedSubscriptions(
            ledger,
            None if labels is None else labels[kept],
            find_overlapping_rows(who, log.columns) if "row" in log.columns else None,
            count_timeline_events(timeline, first_paid, contracts, clock.as_of),
        )
    elif "row" in log.columns:
        time = log.columns["time" if "time" in log.columns else "day"]
        rows = np.flatnonzero(time == first_of(time).take(who))
        rows = rows[kept.take(who.take(rows))]
        earliest = (kept.cumsum() - 1).take(who.take(rows)), log.columns["row"].take(rows)
    cells = Cells(
        ids if kept.all() else ids.filter(kept),
        start[kept],
        last[kept],
        block.totals(0, 0),
        seen_before[kept],
        first_paid[kept],
        habit.compress(kept, axis=0),
        contracts[:, : None if clock.has_contracts else 0].compress(kept, axis=0),
        _NO_ATTRIBUTES,
        (block,),
        clock.period.calendar,
    )
    roster_rows = np.empty(0, int) if roster is None else roster.columns["row"][kept[:listed]]
    row_counts = rows_each.astype(np.int32)
    return Netted(
        cells, counts, roster_rows, earliest, overlap, ids, row_counts, kept, subscriptions
    )


def _net(
    columns: Columns,
    timeline: Timeline | None,
    who: Ints,
    start: Ints,
    until: Ints | None,
    last: Ints,
    fate: Ints,
    clock: Clock,
) -> tuple[Block, Ints, Floats]:
    """The cells that the rows make, each customer's habit, and the tally of where each row went."""
    row_count = len(who)
    columns = {"day": columns["day"], "value": columns["value"]}
    if timeline is not None:
        columns |= {"start": timeline.row_start, "end": timeline.row_end}
    # A row with no amount shows that its customer was there, but has no place in a cell.
    if (unknown := np.isnan(columns["value"])).any():
        columns, who = {name: column[~unknown] for name, column in columns.items()}, who[~unknown]
    value = columns["value"]
    if timeline is None:
        rows, period, lost, why = _place_transactions(columns, who, start, last, clock)
        owner, amounts = who[rows], value[rows]
        used_money = amounts.sum()
    else:
        first, stop = (np.minimum(columns[name], clock.as_of + 1) for name in ("start", "end"))
        row_segments = Segments(who, first, stop, value)
        is_measured = subscription_cells.find_measured(row_segments, start, last, clock)
        lost, used_money = np.flatnonzero(~is_measured), value[is_measured].sum()
        is_early = (stop.take(lost) <= start.take(who.take(lost))) & bool(clock.first)
        why = np.where(is_early, Fate.TOO_EARLY, Fate.NEVER_JUDGED)
        owner, period, amounts = subscription_cells.expand_segments(
            timeline.totals, start, last, clock, subscription_cells.count_months(clock)
        )
    if until is not None:
        why[columns["day"].take(lost) > until.take(who.take(lost))] = Fate.AFTER_FOLLOW_UP
    owner_fates = fate.take(who.take(lost))  # where a customer is left out, that is the reason
    counts = tally(np.where(owner_fates == Fate.USED, why, owner_fates), value.take(lost), fate)
    counts[ROWS, Fate.NO_VALUE] = row_count - len(value)
    counts[ROWS, Fate.USED] = len(value) - len(lost)
    counts[MONEY, Fate.USED] = used_money
    who, habit = owner, np.zeros((len(fate), 0), np.int32)
    if clock.baseline:
        before = np.flatnonzero(period <= 0)
        habit = _habit(len(fate), who.take(before), period.take(before), clock.baseline)
        amounts = amounts.copy()
        amounts[before] /= clock.baseline
        period = period.clip(0)
    return net_cells(len(fate), who, period, amounts), habit, counts


def _habit(size: int, who: Ints, period: Ints, periods: int) -> Ints:
    """How often each customer paid again in the baseline, and the periods that this took."""
    paid = np.zeros((periods, size), bool)
    paid.ravel()[(period + periods - 1) * np.intp(size) + who] = True
    steps = np.arange(periods, dtype=np.int32)[:, None]
    span = (paid * steps).max(axis=0) + (paid * steps[::-1]).max(axis=0) - (periods - 1)
    return np.column_stack([paid.sum(axis=0, dtype=np.int32) - 1, span]).clip(0)


def _place_transactions(
    columns: Columns, who: Ints, start: Ints, last: Ints, clock: Clock
) -> tuple[Ints | slice, Ints, Ints, Ints]:
    """The rows used and their periods, the baseline's being 0 and below; the rest, and why."""
    day = columns["day"]
    period = _periods(day, who, start, clock)
    early = period < clock.first - (clock.baseline or 0)
    if clock.calendar:  # a calendar period can begin before the clock does
        early |= (period == clock.first) & (day < start.take(who))
    # A customer with no finished period has no baseline either.
    outside = early | (period > np.where(last < 0, -NEVER, last).take(who))
    lost = np.flatnonzero(outside)
    rows = np.flatnonzero(~outside) if lost.size else slice(None)
    why = np.where(early.take(lost), Fate.TOO_EARLY, Fate.UNFINISHED)
    return rows, period[rows], lost, why


def _periods(day: Ints, who: Ints, start: Ints, clock: Clock) -> Ints:
    period = clock.period
    zero = period.position(clock.anchor(start), clamp=False) - clock.first * period.width
    elapsed = period.position(day, clamp=True).astype(np.int32)
    elapsed -= zero.astype(np.int32).take(who)
    elapsed //= period.width
    return elapsed
