"""Reading and checking the columns that only a table of subscriptions has."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Ints, Times
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.options import SERVICE_PERIOD
from valuekm.core.periods import LATEST_END, NEVER
from valuekm.data.customers import billing, ends, versions
from valuekm.data.customers.clock import Layout
from valuekm.data.customers.day_counts import convert_to_days, count_days
from valuekm.data.customers.partition import Columns
from valuekm.data.customers.terms import TermEvidence, collect_term_evidence
from valuekm.data.reader.sql import quote_identifier
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import normalize_name

_TRIAL_END_NAME = "(.* )?(trial (period )?(end|expir|until|to\\b).*|end of trial)"


class SubscriptionEvidence(NamedTuple):
    """What the rows show about the whole table. That of different customers adds."""

    handovers: ends.Handovers = ends.Handovers()
    terms: TermEvidence = TermEvidence()
    #: The paid rows that end on each day.
    ended: Counter[int] = Counter()  # noqa: RUF012

    def merge(self, other: "SubscriptionEvidence") -> "SubscriptionEvidence":
        handovers = self.handovers.merged(other.handovers)
        return SubscriptionEvidence(
            handovers, self.terms.merge(other.terms), self.ended + other.ended
        )


class SubscriptionColumns(NamedTuple):
    #: The day on which each row begins to be paid for; NEVER if it never is.
    first_paid_day: Ints
    #: The rows whose ends are inclusive, as their own customer's rows show.
    is_inclusive: Bools
    evidence: SubscriptionEvidence
    audit: Audit


def list_checked_columns(names: Sequence[Any], layout: Layout) -> list[Any]:
    """List the columns that the options do not name, and that are read to check them."""
    checked = billing.list_interval_columns(names, layout.per) + list_id_columns(names, layout)
    return checked + (list_trial_columns(names) if layout.trial_end is None else [])


def list_id_columns(names: Sequence[Any], layout: Layout) -> list[Any]:
    """List the columns in which to look for versions, unless `subscription_id` is given."""
    if layout.subscription_id is not None:
        return []
    customer = normalize_name(layout.customer)
    return versions.list_id_columns([n for n in names if normalize_name(n) != customer])


def read_subscription_columns(
    table: Table, layout: Layout, columns: Columns
) -> SubscriptionColumns:
    """Add `end`, `paid_from` and `subscription` to `columns`, and convert `value` to a rate."""
    assert layout.end is not None
    start, amount = columns["day"], columns["value"]
    end, audit = _read_end_days(table, layout, start)
    columns["end"], is_charged = end, np.abs(amount) > 0
    if layout.trial_end:
        columns["paid_from"] = _read_paid_from(table, layout.trial_end[0], start, end)
        audit += _describe_trials(table, layout.trial_end[0], columns)
    elif layout.trial_end is None and layout.value is not None:
        _check_no_trials(table, start, end, is_charged)
    paid_from = columns["paid_from"] if layout.trial_end else start
    is_charged &= paid_from != NEVER
    is_invoiced = layout.per == SERVICE_PERIOD
    if is_invoiced:
        audit += _check_service_periods(table, layout, start, end, is_charged)
    # A row with no length is a one-off charge, unless such rows are daily ones with inclusive ends.
    if is_invoiced or 2 * (start == end).sum() < len(end):
        is_charged &= start < end

    rates = billing.convert_to_rates(table, amount, layout.value, layout.per, layout.period)
    columns["value"] = rates.values
    if rates.interval_days is not None:
        billing.check_current_periods(
            table, layout.per, rates.interval_days, paid_from, layout.date
        )
    if layout.subscription_id:
        if (times := table.dates(layout.date)).dtype != "datetime64[D]":
            columns["time"] = times.view(np.int64)
        columns["subscription"] = versions.read_subscription_codes(
            table, layout.subscription_id, columns
        )
    is_inclusive, handovers = ends.find_handovers(
        columns["ids"], paid_from, end, is_charged, layout.grace_days
    )
    term_evidence = collect_term_evidence(columns["ids"], paid_from, end, rates, layout)
    if not is_charged.all():
        paid_from, end = np.where(is_charged, paid_from, NEVER), end[is_charged]
    evidence = SubscriptionEvidence(handovers, term_evidence, count_days(end))
    return SubscriptionColumns(paid_from, is_inclusive, evidence, audit + rates.audit)


def _read_end_days(table: Table, layout: Layout, start: Ints) -> tuple[Ints, Audit]:
    assert layout.end is not None
    times, audit = ends.read_ends(table, layout.end), Audit()
    end = convert_to_days(times).values if layout.ends else _convert_to_stop_days(times)
    # Every system's day zero is 1970 or earlier, and so is 9999 once it has overflowed.
    if (is_unset := (end <= 0) & (end < start)).any():
        end[is_unset] = NEVER
        detail = "They are 0, or a placeholder from 1970 or before, so these still run."
        audit = (AuditLine("ends taken as empty", is_unset.sum(), detail, kind="count"),)
    if (is_backwards := (end < start) & (start != NEVER)).any():
        problem = f'has ends that come before "{layout.date}"'
        fix = "Correct them, and leave the end empty for a subscription that still runs."
        raise table.refuse(layout.end, is_backwards, problem, fix)
    return end, audit


def _convert_to_stop_days(times: Times) -> Ints:
    """Return the days of `times`, where a day's last minute, as in 23:59:59, is the next day."""
    days = convert_to_days(times)
    if not days.has_time_of_day:
        return days.values
    return convert_to_days(times.astype("datetime64[m]") + np.timedelta64(1, "m")).values


def _read_paid_from(table: Table, name: str, start: Ints, end: Ints) -> Ints:
    """Return the later of each row's start and trial end; NEVER if the row ends by then."""
    trial_end = _convert_to_stop_days(ends.read_ends(table, name))
    has_trial = (start < trial_end) & (trial_end != NEVER)
    return np.where(has_trial, np.where(end <= trial_end, NEVER, trial_end), start).astype(np.int32)


def _describe_trials(table: Table, name: str, columns: Columns) -> Audit:
    count = int((columns["paid_from"] > columns["day"]).sum())
    detail = f'They bring no revenue before "{table.find(name)}".'
    return (AuditLine("rows that start with a trial", count, detail),)


def list_trial_columns(names: Sequence[Any]) -> list[Any]:
    return [name for name in names if re.fullmatch(_TRIAL_END_NAME, normalize_name(name))]


def _check_no_trials(table: Table, start: Ints, end: Ints, is_charged: Bools) -> None:
    """Refuse amounts that run before the date in a column of trial ends."""
    for name in list_trial_columns(table.names):
        is_in_trial = np.zeros(len(start), bool)
        with suppress(DataError):  # such a name may also hold a setting, such as "cancel"
            is_in_trial = is_charged & (_read_paid_from(table, name, start, end) > start)
        if is_in_trial.any():
            fix = (
                f"Their trials would count as revenue. Give {keyword('trial_end', name)}; or, if "
                f"those amounts are paid from the start, {keyword('trial_end', [])}."
            )
            problem = "is after the start of rows that have an amount"
            raise table.refuse(name, is_in_trial, problem, fix, trial_end=[name, []])


def _check_service_periods(
    table: Table, layout: Layout, start: Ints, end: Ints, is_charged: Bools
) -> Audit:
    """Refuse amounts with no end, and count those with no length."""
    if (is_open := is_charged & (end >= LATEST_END) & (start != NEVER)).any():
        first, last = (quote_identifier(table.find(name)) for name in (layout.date, layout.end))
        query = f"select * replace (coalesce({last}, {first}) as {last}) from data"
        fix = (
            f"With {keyword('per', SERVICE_PERIOD)}, each amount is divided by the time to its "
            f"end. If these are one-off charges, {keyword('query', query)} leaves them out. "
            "If they still run, name the column of the service period's end."
        )
        problem = "has no date for an amount"
        raise table.refuse(layout.end, is_open, problem, fix, query=[query], end=())
    count = int((is_charged & (start == end)).sum())
    detail = "They end on the day that they start, so they are not recurring revenue."
    return (AuditLine("one-off charges", count, detail),) if count else ()
