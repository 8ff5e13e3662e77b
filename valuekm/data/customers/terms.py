"""Checks of what subscriptions' amounts pay for, made on the rows' lengths and amounts."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.arrays import Floats, Ints
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.options import SERVICE_PERIOD
from valuekm.core.periods import LATEST_END, Period
from valuekm.core.threads import on_threads
from valuekm.data.customers import billing
from valuekm.data.customers.clock import Layout
from valuekm.data.customers.partition import slabs

_MONTH = Period("month")
#: The usual billing terms, each with its shortest and longest length in days, either end inclusive.
_TERMS = {
    "a week": (6, 7),
    "a month": (27, 31),
    "3 months": (88, 92),
    "6 months": (179, 184),
    "a year": (359, 366),
    "2 years": (729, 731),
    "3 years": (1094, 1096),
}
_TERM_NAMES = list(_TERMS)
_TERM_MONTHS = (7 / _MONTH.days, 1, 3, 6, 12, 24, 36)
_MONTHLY, _OTHER = 1, len(_TERMS)
#: Amounts are counted in bins of this many to a doubling, which add across Spark partitions.
_BINS_PER_DOUBLING, _BIN_COUNT = 16, 2048
#: A table is one of invoices if this share of its rows last a usual term.
_MIN_INVOICE_SHARE = 0.9
#: In any other table, a term's median amount needs this many rows, and this z-score.
_MIN_TERM_ROWS, _MIN_SCORE = 10, 4
#: A longer term costs at least this share of the same time on a shorter one; seldom over the next.
_MIN_PRICE_RATIO, _MAX_PRICE_RATIO = 0.6, 1.25
#: A table is billed by the panel's period if this share of its ended rows last exactly one.
_MIN_SINGLE_PERIOD_SHARE = 0.1


class TermEvidence(NamedTuple):
    """Counts of paid rows. Those of different customers add."""

    #: By term (an index of `_TERMS`, or `_OTHER`) and bin of the rate as it was read.
    histogram: Counter[tuple[int, int]] = Counter()  # noqa: RUF012
    #: "prorated credits", and for a period other than a month: "ended", "whole", "single".
    counts: Counter[str] = Counter()  # noqa: RUF012
    #: The distinct lengths in days that a column of intervals names.
    intervals: frozenset[float] = frozenset()

    def merge(self, other: "TermEvidence") -> "TermEvidence":
        histogram, counts = self.histogram + other.histogram, self.counts + other.counts
        return TermEvidence(histogram, counts, self.intervals | other.intervals)


def collect_term_evidence(
    ids: pa.ChunkedArray, start: Ints, end: Ints, rates: billing.Rates, layout: Layout
) -> TermEvidence:
    """Count rows by length and rate, unless `layout.per` leaves nothing to check."""
    if layout.value is None or layout.per == SERVICE_PERIOD or billing.fixed(layout.per):
        return TermEvidence()
    rate = rates.values
    term_by_days = np.full(_TERMS["3 years"][1] + 2, _OTHER * _BIN_COUNT, np.int32)
    for index, (shortest, longest) in enumerate(_TERMS.values()):
        term_by_days[shortest : longest + 1] = index * _BIN_COUNT

    def count_rows(rows: slice) -> Ints:
        is_paid = rate[rows] > 0
        bins = np.log2(rate[rows][is_paid]) * _BINS_PER_DOUBLING + _BIN_COUNT // 2
        terms = term_by_days.take((end[rows] - start[rows])[is_paid], mode="clip")
        keys = terms + bins.clip(0, _BIN_COUNT - 1).astype(np.int32)
        return np.bincount(keys, minlength=(_OTHER + 1) * _BIN_COUNT)

    totals = np.sum(on_threads(count_rows, slabs(len(rate))), axis=0)
    keys = np.flatnonzero(totals).tolist()
    histogram = Counter({divmod(key, _BIN_COUNT): int(totals[key]) for key in keys})

    counts = Counter({"prorated credits": _count_prorated_credits(ids, start, end, rate)})
    if layout.per is None and (period := Period.parse(layout.period)).days != _MONTH.days:
        ended = np.flatnonzero((rate > 0) & (end < LATEST_END))
        periods = _count_periods(start[ended], end[ended], period)
        counts.update(ended=len(ended), whole=int((periods > 0).sum()))
        counts.update(single=int((periods == 1).sum()))
    if rates.interval_days is None:
        return TermEvidence(histogram, counts)
    return TermEvidence(histogram, counts, frozenset(pd.unique(rates.interval_days[rate > 0])))


def check_terms(evidence: TermEvidence, layout: Layout) -> None:
    """Refuse amounts whose rows show that they pay for another time than they were read for."""
    if not evidence.histogram:
        return
    period, counts = Period.parse(layout.period), evidence.counts
    is_named_monthly = billing.is_named_monthly(layout.value)
    rows = np.zeros((_OTHER + 1, _BIN_COUNT), np.int64)
    for key, count in evidence.histogram.items():
        rows[key] = count
    row_counts = rows.sum(axis=1)
    is_invoiced = row_counts[:_OTHER].sum() >= _MIN_INVOICE_SHARE * row_counts.sum()

    if problem := _describe_mixed_terms(rows, is_invoiced, is_named_monthly):
        raise _build_terms_error(layout, problem)
    if counts["prorated credits"] and not is_named_monthly:
        problem = f"has credits for part of a term ({counts['prorated credits']:,} rows)"
        raise _build_terms_error(layout, f"{problem}, as prorated invoice lines do")
    if layout.per is None and is_named_monthly:
        return
    if layout.per is None and period.days != _MONTH.days:
        if billing.is_named_for(layout.value, period):
            return
        is_whole = counts["whole"] >= _MIN_INVOICE_SHARE * counts["ended"] > 0
        if is_whole and counts["single"] >= _MIN_SINGLE_PERIOD_SHARE * counts["ended"]:
            return
        raise DataError(
            f'Nothing shows what time the amounts in "{layout.value}" pay for. If they are '
            f"monthly, give {keyword('per', 'month')}; if they are per {period.name}, "
            f"{keyword('per', layout.period)}.",
            {"per": ("month", layout.period)},
        )
    # Where a column names several intervals, the amounts have been compared after dividing by them.
    if is_invoiced and len(evidence.intervals) <= 1:
        stated_months = next(iter(evidence.intervals), _MONTH.days) / _MONTH.days
        other_terms = np.flatnonzero(~np.isclose(_TERM_MONTHS, stated_months, rtol=0.1))
        term = other_terms[row_counts[other_terms].argmax()]
        is_short_spell = _TERM_MONTHS[term] < 12 and row_counts[term] < 3
        if row_counts[term] and not is_short_spell:
            problem = f"has amounts for rows that last {_TERM_NAMES[term]} ({row_counts[term]:,})"
            raise _build_terms_error(layout, f"{problem}, as invoices for that term do")


def _count_prorated_credits(ids: pa.ChunkedArray, start: Ints, end: Ints, rate: Floats) -> int:
    """Count the negative rows that begin within a paid row of their customer, and end with it."""
    credits = np.flatnonzero((rate < 0) & (start < end) & (end < LATEST_END))
    if not credits.size:
        return 0
    rows = np.flatnonzero(pc.is_in(ids, ids.take(credits)).to_numpy() & (start < end))
    frame = pd.DataFrame({"id": ids.take(rows).to_pandas(), "end": end[rows], "start": start[rows]})
    frame["paid_from"] = frame["start"].where(rate[rows] > 0)
    term_start = frame.groupby(["id", "end"])["paid_from"].transform("min")
    return int(((rate[rows] < 0) & (term_start < frame["start"])).sum())


def _count_periods(start: Ints, end: Ints, period: Period) -> Ints:
    """Return each row's length in periods if that is whole, with either kind of end; else 0."""
    periods = period.elapsed(start, end + (period.days > 1))
    return np.asarray(periods * (period.boundary(start, periods) >= end))


def _describe_mixed_terms(rows: Ints, is_invoiced: bool, is_named_monthly: bool) -> str:
    """Describe two terms whose median amounts are in the ratio of their lengths, if any are."""
    row_counts = rows.sum(axis=1)
    median_bins = (2 * rows.cumsum(axis=1) >= row_counts[:, None]).argmax(axis=1)
    terms = np.flatnonzero(row_counts[:_OTHER] >= (1 if is_invoiced else _MIN_TERM_ROWS)).tolist()
    if not terms:
        return ""
    base = _MONTHLY if _MONTHLY in terms else terms[0]
    for term in reversed(terms):
        short, long = sorted((base, term))
        amount_ratio = 2 ** ((median_bins[long] - median_bins[short]) / _BINS_PER_DOUBLING)
        price_ratio = amount_ratio * _TERM_MONTHS[short] / _TERM_MONTHS[long]
        # Customers on long contracts may well have the larger MRR, if that is what the name says.
        is_too_large = is_named_monthly and price_ratio > _MAX_PRICE_RATIO
        # The standard error of a median is about 1.25 times that of a mean.
        error = 1.25 * np.sqrt(
            sum(_measure_spread(rows[t]) ** 2 / row_counts[t] for t in (short, long))
        )
        is_clear = is_invoiced or median_bins[long] - median_bins[short] > _MIN_SCORE * error
        if term != base and price_ratio >= _MIN_PRICE_RATIO and is_clear and not is_too_large:
            return (
                f"is typically {amount_ratio:.2g} times as large in rows that last "
                f"{_TERM_NAMES[long]} ({row_counts[long]:,}) as in rows that last "
                f"{_TERM_NAMES[short]} ({row_counts[short]:,}), as with mixed terms"
            )
    return ""


def _measure_spread(counts: Ints) -> float:
    """Return the standard deviation of a histogram, in bins."""
    bins = np.arange(len(counts))
    return float(
        np.sqrt(np.average((bins - np.average(bins, weights=counts)) ** 2, weights=counts))
    )


def _build_terms_error(layout: Layout, problem: str) -> DataError:
    return DataError(
        f'Column "{layout.value}" {problem}. If each amount pays for the time from "{layout.date}" '
        f'to "{layout.end}", give {keyword("per", SERVICE_PERIOD)}. If all are monthly amounts, '
        f"give {keyword('per', 'month')}.",
        {"per": (SERVICE_PERIOD, "month")},
    )
