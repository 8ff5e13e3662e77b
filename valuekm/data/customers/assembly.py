"""From a log to cells: dealing its rows into parts to be netted, and joining what comes back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.audit import Audit
from valuekm.core.errors import DataError
from valuekm.core.options import SERVICE_PERIOD
from valuekm.core.periods import LATEST_END, NEVER
from valuekm.core.threads import on_threads
from valuekm.data.customers import netting, partition
from valuekm.data.customers.account import Account
from valuekm.data.customers.attributes import encode_labels, read_earliest_values, take_values
from valuekm.data.customers.cells import Cells, together
from valuekm.data.customers.clock import Clock, Layout
from valuekm.data.customers.ledger import Ledger
from valuekm.data.customers.log import (
    Log,
    StrayDates,
    kept_columns,
    open_roster,
    origin_column,
    plan,
    read_log,
    zone_lines,
)
from valuekm.data.customers.netting import Fate, Netted, NettedSubscriptions
from valuekm.data.customers.partition import Columns, Part
from valuekm.data.customers.roster import Enrolment, Listing, Roster, check_spelling, read_roster
from valuekm.data.customers.subscription_columns import list_id_columns
from valuekm.data.customers.subscription_profiles import TimelineCounts
from valuekm.data.customers.timeline import TimelineRules
from valuekm.data.customers.versions import check_no_versions
from valuekm.data.reader.tables import Table, open_table

#: Subscriptions take a cell for every period in which they are active.
MOST_CELLS = 300_000_000


def load(data: object, roster_data: object, layout: Layout) -> tuple[Cells, Clock, Audit]:
    """Read a log that fits in memory."""
    log = read_log(open_table(data, layout.columns), layout)
    table = None if roster_data is None else open_roster(roster_data, layout)
    column = origin_column(layout, table)
    roster = None if table is None else read_roster(table, layout, column)
    try:
        clock, lines = plan(layout, log.dates, Enrolment.of(roster))
    except StrayDates as strays:
        raise strays.refusal(log, layout) or strays from None
    cells, account = make_cells(log, roster, layout, clock)
    if not account.has_all_customers:
        cells = drop_anonymous(cells)
    if table is not None and column is not None:
        lines += zone_lines(table, column, "roster")
    notes = log.table.audit + (() if table is None else table.audit)
    return cells, clock, notes + account.lines(layout, clock) + lines + kept_columns(layout, table)


def make_cells(
    log: Log, roster: Roster | None, layout: Layout, clock: Clock
) -> tuple[Cells, Account]:
    """Net all the rows of some customers, a part at a time."""
    wanted, counts = _usable_rows(log.columns, clock)
    table, columns, work = log.table, log.columns, len(log.table)
    kept = [n for n in map(table.find, layout.keep) if roster is None or n not in roster.attributes]
    service_period_unit = clock.period if layout.per == SERVICE_PERIOD else None
    rules = TimelineRules(service_period_unit, layout.grace_days, clock.open_gap_days)
    label_values, id_columns = pd.DataFrame(), []
    if "end" in columns:
        _make_ends_exclusive(columns, clock.inclusive or log.handed_over, rules)
        work += _subscription_cells(columns["day"], columns["end"], clock)
        id_columns = list_id_columns(table.names, layout)
        if kept:
            columns["label"], label_values = encode_labels(table, kept)
    anonymous = _net_anonymous(table, columns, kept, clock, rules)
    if id_columns or (layout.keep and "end" not in columns):
        columns["row"] = np.arange(len(table), dtype=np.uint32)

    count = partition.part_count(work)
    netted, columns = _netted(columns, wanted, roster, count, clock, rules)
    # Only now are the distinct ids known at no cost, and most logs have no twins.
    seen = pa.chunked_array([part.seen for part in netted])
    if twins := table.twins(layout.customer, seen):
        if roster is not None:
            column = origin_column(layout, roster.table)
            roster = read_roster(roster.table, layout, column, twins)
        owners = np.arange(len(seen)).repeat(np.concatenate([part.counts for part in netted]))
        columns["ids"] = twins.merged(seen).take(owners)
        netted, columns = _netted(columns, None, roster, count, clock, rules)

    if "end" in columns:
        columns.clear()  # the timeline takes their place

    def gathered(field: str) -> Any:
        return np.concatenate([getattr(part, field) for part in netted])

    cells = together([part.cells for part in netted])
    netted = [part._replace(cells=cells) for part in netted]  # which frees the parts' own arrays
    attributes = cells.attributes
    tally = counts + sum(part.tally for part in netted)
    account = Account(tally, twins=len(twins.written) if twins else 0)
    if roster is not None:
        attributes = roster.attributes.take(gathered("roster_rows")).reset_index(drop=True)
        overlap = zip(*(part.overlap for part in netted), strict=True)
        both, strangers, silent = map(pa.concat_arrays, overlap)
        check_spelling(layout.customer, len(both), strangers, silent)
        account = replace(account, roster=Listing.of(roster, both, strangers, silent))
    if parts := [part.subscriptions for part in netted if part.subscriptions]:
        if id_columns:
            rows = pd.concat([part.overlapping_rows for part in parts], ignore_index=True)
            check_no_versions(table, id_columns, rows, is_invoiced=layout.per == SERVICE_PERIOD)
        if kept:
            labels = np.concatenate([part.labels for part in parts if part.labels is not None])
            for name, values in label_values.items():
                attributes[name] = take_values(values, labels)
        ledger = _concatenate_timelines(parts, label_values)
        timeline = map(sum, zip(*(part.counts for part in parts), strict=True))
        account = replace(account, timeline=TimelineCounts._make(timeline))
    else:
        for name, column in _read_first_orders(table, kept, netted).items():
            attributes[name] = column
        # An experiment can add these up as guardrails.
        amounts = {
            str(name): values.to_numpy(float, na_value=np.nan).take(columns["row"])
            for name in kept
            if clock.first and is_numeric_dtype(attributes[name])
            if is_numeric_dtype(values := table.values(name))
        }
        order_columns = columns["day"], columns["value"], None
        ledger = Ledger(gathered("counts"), gathered("kept"), *order_columns, amounts)
    netted.clear()
    cells = replace(cells, attributes=attributes, kept=tuple(kept), log=ledger)
    if not clock.first and (is_unpaid := cells.first_paid == NEVER).any():
        cells = replace(cells.only(~is_unpaid), unpaid=cells.only(is_unpaid))
    return replace(cells, anonymous=anonymous), account


def drop_anonymous(cells: Cells) -> Cells:
    """Drop the rows with no customer id, which cannot be told to belong to a part of a log."""
    return replace(cells, anonymous=None)


def _make_ends_exclusive(columns: Columns, is_inclusive: Any, rules: TimelineRules) -> None:
    # Contracts "until 9999" are common.
    columns["end"] = end = np.minimum(columns["end"], LATEST_END)
    if is_inclusive is not None:
        # A charge with no length stays a one-off.
        end += is_inclusive & (end > columns["day"] if rules.service_period_unit else True)


def _net_anonymous(
    table: Table, columns: Columns, kept: list[Any], clock: Clock, rules: TimelineRules
) -> Cells | None:
    """Net the rows with no customer id, with a stand-in for each combination of `kept` columns."""
    if not columns["ids"].null_count:
        return None
    is_usable = (columns["day"] <= clock.as_of) & ~np.isnan(columns["value"])
    rows = np.flatnonzero(columns["ids"].is_null().to_numpy() & is_usable)
    if not rows.size:
        return None
    codes, label_values = encode_labels(table.take(rows), kept)
    if "end" in columns:  # one's rows must not prorate or replace another's
        codes, label_values = np.arange(len(rows)), label_values.take(codes)
    unused = ("ids", "time", "label")
    anonymous_columns = {
        name: column.take(rows) for name, column in columns.items() if name not in unused
    }
    # With an origin still to come, every stand-in is kept and has no cells.
    clock = replace(clock, origin=clock.as_of + 2, calendar=False, baseline=0, new_since=None)
    rules = rules._replace(grace_days=0)
    part = netting.run(
        Part(pa.array(codes.astype(np.int64)), anonymous_columns), None, clock, rules
    )
    ledger = Ledger(
        part.counts, part.kept, anonymous_columns["day"], anonymous_columns["value"], None, {}
    )
    attributes = label_values.take(part.cells.ids.to_numpy()).reset_index(drop=True)
    ledger = part.subscriptions.ledger if part.subscriptions else ledger
    return replace(part.cells, attributes=attributes, log=ledger)


def _concatenate_timelines(parts: list[NettedSubscriptions], label_values: pd.DataFrame) -> Ledger:
    counts, kept, day, value, end, _, labels, _ = zip(*(part.ledger for part in parts), strict=True)
    counts, day, value, end = map(pa.chunked_array, (counts, day, value, end))
    codes = None if labels[0] is None else np.concatenate(labels)
    return Ledger(counts, np.concatenate(kept), day, value, end, {}, codes, label_values)


def _netted(
    columns: Columns,
    wanted: Bools | None,
    roster: Roster | None,
    count: int,
    clock: Clock,
    rules: TimelineRules,
) -> tuple[list[Netted], Columns]:
    """Each of `count` parts netted, and the wanted rows in the order of those parts' customers."""
    listed = None
    if roster is not None:
        known = {"ids": roster.ids, "row": np.arange(len(roster.ids))}
        known |= {"origin": roster.origin, "until": roster.until}
        if roster.ids.type != columns["ids"].type:
            for side in (known, columns):
                side["ids"] = side["ids"].cast(pa.large_string())
        known = {name: column for name, column in known.items() if column is not None}
        listed = partition.deal(known, count, roster.wanted)
    dealt = partition.deal(columns, count, wanted)
    # A part with one huge customer must not be left until the other threads have finished.
    turns = np.argsort(-np.diff(dealt.edges), kind="stable").tolist()
    done = on_threads(
        lambda i: netting.run(dealt.part(i), listed and listed.part(i), clock, rules), turns
    )
    return [done[turn] for turn in np.argsort(turns)], dealt.columns


def _usable_rows(columns: Columns, clock: Clock) -> tuple[Bools | None, Floats]:
    """Which rows are netted (None for all of them), and the tally of the others."""
    ids, day = columns["ids"], columns["day"]
    unwanted = day > clock.as_of
    anonymous = ids.is_null().to_numpy() if ids.null_count else None
    if anonymous is not None:
        unwanted |= anonymous
    rows = np.flatnonzero(unwanted)
    fates = np.where(day[rows] == NEVER, Fate.NO_DATE, Fate.AFTER_AS_OF)
    if anonymous is not None:
        fates[anonymous[rows]] = Fate.NO_CUSTOMER
    wanted = ~unwanted if rows.size else None
    return wanted, netting.tally(fates, np.nan_to_num(columns["value"][rows]))


def _subscription_cells(start: Ints, end: Ints, clock: Clock) -> int:
    days = (np.minimum(end, clock.as_of + 1) - start).clip(0).sum(dtype=np.int64)
    cells = int(days / clock.period.days)
    if cells > MOST_CELLS:
        raise DataError(
            f"These subscriptions are active in about {cells:,} {clock.period.name}s in all, and "
            f"the limit is {MOST_CELLS:,}. Use a longer period."
        )
    return cells


def _read_first_orders(table: Table, names: list[Any], netted: list[Netted]) -> dict[str, Any]:
    if not names:
        return {}
    offsets = np.cumsum([0, *(part.kept.sum() for part in netted)])
    owners = [part.earliest[0] + offset for part, offset in zip(netted, offsets, strict=False)]
    rows = np.concatenate([part.earliest[1] for part in netted])
    return read_earliest_values(table, names, np.concatenate(owners), rows, offsets[-1])
