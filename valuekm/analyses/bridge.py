"""`bridge`: what moved revenue."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from valuekm.analyses.value import checked
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.options import listed
from valuekm.core.periods import Period, day_text, whole_periods
from valuekm.data.customers.bridge_sums import BridgeSpec, BridgeSums, sum_bridge
from valuekm.data.customers.bridging import YEAR, count_periods_per_year, find_coverage, is_year
from valuekm.data.customers.cells import Cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.netting import Fate
from valuekm.data.customers.positions import Positions, to_positions
from valuekm.data.customers.retention_sums import RetentionSums
from valuekm.results.bridge import Bridge
from valuekm.results.panel import Names, Panel

#: Groups × periods.
_MAX_TABLE_ROWS = 2_000_000
#: Rows are processed in batches of about this size, which bounds the memory used.
_RUN_ROWS = 1 << 15


def bridge(panel: Panel, by: Names = None, window: int | None = None, lag: int = 1) -> Bridge:
    """What moved revenue in each calendar period: new, returning, growing, shrinking and lost.

    Args:
        panel: Orders or subscriptions. A subscription counts with its worth on a period's last day.
        by: An attribute to group by, or several. A subscription counts in the group that it is in
            at the time, and a move between groups is a transfer.
        window: Net and gross retention look back this many periods. By default a year.
        lag: Compare each period with the one this many before, such as 12 for months.

    >>> log = {"id": [1, 2, 1], "on": ["2025-01-01", "2025-01-09", "2025-02-28"], "x": [10, 20, 15]}
    >>> frame = bridge(Panel.from_transactions(log, customer="id", date="on", value="x")).to_frame()
    >>> frame[["start", "expansion", "churn", "end"]].iloc[-1].tolist()
    [30.0, 5.0, -20.0, 15.0]
    """
    clock, lag = dated(panel, "bridge"), whole_periods("lag", lag)
    period, columns = clock.period, tuple(listed(by))
    is_annual = window is None or is_year(period, whole_periods("window", window))
    window = count_periods_per_year(period) if window is None else int(window)
    store = panel.store.changed(to_positions)
    grouping = store.grouping([panel.attribute(name) for name in columns])
    group_count = len(grouping.labels)
    # Periods that the calendar does not have, such as 28 days, are counted back from `as_of`.
    stop = int(period.floor(clock.as_of + 1)) if period.on_calendar else clock.as_of + 1
    coverage = find_coverage(store, clock)
    period_count = -int(period.elapsed(stop, coverage.first_day))
    if period_count < 1:
        raise DataError(
            f"No calendar {period.name} has finished by {day_text(clock.as_of)}. Use a shorter "
            f"{keyword('period')}.",
            {"period": ()},
        )
    if group_count * period_count > _MAX_TABLE_ROWS:
        raise DataError(
            f"{group_count:,} groups over {period_count:,} periods is too many. Use fewer of "
            "either."
        )

    retention_stop = _find_year_stop(clock) if is_annual else stop
    is_last_row = not is_annual or (
        retention_stop == stop and period.in_months and is_year(period, window)
    )
    year_stop = None if is_last_row else retention_stop
    spec = BridgeSpec(period, stop, period_count, lag, window, panel.recurring, year_stop)

    def sum_partition(cells: Cells) -> BridgeSums:
        customer_index, group = cast(Positions, cells).customer_index, grouping.codes(cells)
        summed_groups = group_count if columns else 0
        return sum_bridge(cells.rows, customer_index, group, summed_groups, spec, _RUN_ROWS)

    sums = store.reduce(sum_partition, BridgeSums.merge)
    annual = None
    if year_stop is not None:
        base_year = YEAR.boundary(year_stop, [-2, -1])
        has_base = panel.recurring or coverage.includes(*base_year)
        annual = RetentionSums._make(sums.annual.tolist()) if has_base else RetentionSums()
    return Bridge(
        _make_audit(panel, spec, sums),
        columns,
        dict(zip(grouping.labels, sums.customer_counts[:group_count].tolist(), strict=True)),
        panel.measure("{revenue} retention", share=False),
        sums.table,
        spec,
        coverage,
        panel.counting or ("recurring revenue" if panel.recurring else "revenue"),
        customer_count=int(sums.customer_counts[-1]),
        is_count=bool(panel.counting),
        annual=annual,
        caveat=panel.caveat,
    )


def _find_year_stop(clock: Clock) -> int:
    """Return the first day after the year whose retention the finding gives, whatever the period.

    That year ends with the last finished month, or with the year from an origin a year ago.
    """
    stop = clock.as_of + 1
    if clock.origin is not None and (origin := clock.anchor(clock.origin)) == YEAR.boundary(
        stop, -1
    ):
        return int(YEAR.boundary(origin, 1))
    return int(Period("month").floor(stop))


def _restate_exclusions(panel: Panel) -> Iterator[AuditLine]:
    """Yield the panel's audit, without calling "left out" the rows that the bridge counts."""
    has_anonymous, has_unpaid = panel.store.reduce(
        lambda cells: np.array([cells.anonymous is not None, cells.unpaid is not None]),
        operator.or_,
    )
    for line in panel.calendar_lines:
        if has_anonymous and line.fate == Fate.NO_CUSTOMER.name:
            detail = "They count in the total, but not in retention."
            yield replace(line, item="rows with no customer id", detail=detail, notable=False)
        elif not (has_unpaid and line.fate == Fate.NEVER_PAID.name):
            yield line


def _make_audit(panel: Panel, spec: BridgeSpec, sums: BridgeSums) -> Audit:
    name, last_day = spec.period.name, day_text(spec.stop - 1)
    detail = f"Calendar {name}s up to {last_day}, whatever the customers' own clocks."
    lines = [
        *_restate_exclusions(panel),
        AuditLine("periods in the bridge", spec.period_count, detail, kind="clock"),
        AuditLine("customers in the bridge", sums.customer_counts[-1]),
    ]
    row_count, value = sums.later_rows
    if row_count:
        detail, money = (
            f"Their calendar {name} has not finished.",
            None if panel.counting else value,
        )
        lines.append(AuditLine("rows after the bridge", row_count, detail, money))
    return tuple(lines)


def dated(panel: Panel, analysis: str) -> Clock:
    """The clock of a panel that follows everyone to the same date."""
    clock = checked(panel).clock
    if clock is None:
        raise DataError(
            f"A matrix has no dates, and a {analysis} needs them. Build the panel from the log."
        )
    if panel.own_ends:
        raise DataError(
            f"A {analysis} would take the end of a customer's follow-up for churn. Build the "
            f"panel without {keyword('until')}, from those who are followed throughout."
        )
    return clock
