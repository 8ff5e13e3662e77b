"""What is kept of each subscriber besides the timeline: their label, trial and contract."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, run_starts
from valuekm.core.periods import LATEST_END, NEVER
from valuekm.core.rows import Contracts
from valuekm.data.customers.partition import Columns
from valuekm.data.customers.timeline import Timeline


class TimelineCounts(NamedTuple):
    """Counts for the audit. Those of different customers add."""

    #: The times that a customer stopped paying, or ended a trial without paying.
    cancellations: int = 0
    #: The days paid for by customers who could have cancelled, being past any first term.
    days_at_risk: int = 0
    #: See `Timeline`.
    replaced_count: int = 0
    overcredited_count: int = 0


def count_timeline_events(
    timeline: Timeline, first_paid: Ints, contracts: Ints, as_of: int
) -> TimelineCounts:
    _, trial_end, term_end, _, finished_days = contracts.T
    paid = timeline.totals.take(timeline.totals.rate > 0)
    is_continued = (np.roll(paid.start, -1) == paid.end) & (np.roll(paid.key, -1) == paid.key)
    cancellations = ((paid.end <= as_of) & ~is_continued).sum()
    cancellations += ((trial_end <= as_of) & (first_paid == NEVER)).sum()
    could_cancel = (term_end == NEVER) | (finished_days > 0)
    days = (as_of + 1 - first_paid[could_cancel & (first_paid != NEVER)]).sum(dtype=np.int64)
    return TimelineCounts(
        int(cancellations), int(days), timeline.replaced_count, timeline.overcredited_count
    )


def select_labels(
    timeline: Timeline,
    columns: Columns,
    customer_index: Ints,
    reference_day: Ints,
    first_paid: Ints,
    use_earliest_row: Bools,
) -> Ints:
    """Return each customer's label: that of their largest holding on `reference_day`.

    Failing that it is the one on `first_paid`, and for those in `use_earliest_row`, that of their
    earliest row. A tie goes to the lowest label. It is −1 for a customer with no row.
    """
    assert timeline.labels is not None
    labels = np.full(len(first_paid), -1, np.int32)

    def assign(owners: Ints, candidates: Ints, priority: Ints | Floats) -> None:
        if not run_starts(owners).all():
            order = np.lexsort((candidates, priority, owners))
            order = order[run_starts(owners[order])]
            owners, candidates = owners[order], candidates[order]
        labels[owners] = candidates

    holdings = timeline.holdings
    for days in (first_paid, reference_day):
        day = days.take(holdings.key)
        held = np.flatnonzero((holdings.start <= day) & (day < holdings.end) & (holdings.rate > 0))
        # Rates that differ only by the rounding of a conversion must tie.
        assign(holdings.key[held], timeline.labels[held], -holdings.rate[held].astype(np.float32))
    rows = np.flatnonzero((use_earliest_row | (labels < 0)).take(customer_index))
    time = columns["time" if "time" in columns else "day"]
    assign(customer_index[rows], columns["label"][rows], time[rows])
    return labels


def summarize_contracts(
    timeline: Timeline, columns: Columns, customer_index: Ints, first_paid: Ints, as_of: int
) -> Ints:
    """Return the columns of `Contracts`, shape (customers, 5)."""
    contracts = Contracts(*np.zeros((len(Contracts._fields), len(first_paid)), np.int32))
    trial_start, trial_end, term_end, term_days, finished_days = contracts
    day, is_free = columns["day"], columns["value"] == 0
    free_until = np.where(is_free, timeline.row_end, timeline.row_start)
    trials = np.flatnonzero((day < free_until) & (day < first_paid.take(customer_index)))
    owners = customer_index.take(trials)
    trial_start[:] = NEVER
    np.minimum.at(trial_start, owners, day.take(trials))
    np.maximum.at(trial_end, owners, free_until.take(trials))

    trial_end[trial_start == NEVER] = NEVER

    is_running = timeline.row_end > as_of
    length = (timeline.row_end - timeline.row_start) * (columns["value"] > 0)
    running = np.flatnonzero(is_running & (length > 0) & (timeline.row_start <= as_of))
    np.maximum.at(term_end, customer_index.take(running), timeline.row_end.take(running))
    np.maximum.at(term_days, customer_index.take(running), length.take(running))
    term_end[(term_end <= as_of) | (term_end >= LATEST_END)] = NEVER
    term_days[term_end == NEVER] = 0
    firsts = np.flatnonzero(run_starts(customer_index))
    finished_days[customer_index[firsts]] = np.maximum.reduceat(length * ~is_running, firsts)
    return np.column_stack(contracts)
