"""Monthly rates from amounts that each pay for their own start to end."""

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, run_starts, summed
from valuekm.core.periods import NEVER, Period

_MONTH = Period("month")
#: Days by which a prorated amount may be off. Systems prorate by the second, where rows have only
#: days; and some divide a longer term by its months, and some by its days.
_MONTHLY_TOLERANCE_DAYS, _LONG_TERM_TOLERANCE_DAYS = 1.0, 3.0
#: The most by which a charge is taken to be off: the lengths of months differ by this share.
_MONTH_LENGTH_TOLERANCE = 31 / 28 - 1
#: The relative error that is left once a charge has been calibrated by its credit.
_ROUNDING_TOLERANCE = 0.01
#: A charge for one day is a fee at this multiple of its customer's other rates, unless over this
#: share of their rows last a day.
_MAX_RATE_RATIO, _MAX_FEE_SHARE = 3, 0.5


def compute_monthly_rates(customer_index: Ints, start: Ints, end: Ints, amount: Floats) -> Floats:
    """Divide each amount by the months from `start` to `end`. Rows are sorted by customer.

    A row with no length is a one-off charge, and gets a rate of 0.
    """
    end = np.where(amount != 0, end, start)  # a free row may have no end
    is_whole = _is_same_day_of_month(start, end) & (end - start >= 28)
    months = np.rint((end - start) / _MONTH.days)
    rate = divide(amount, months)
    # Four weeks may be a February, and whole months may be the rest of a longer term.
    is_irregular = (start < end) & (~is_whole | (end - start == 28) | (amount < 0))
    rows = np.flatnonzero(
        (summed(customer_index, is_irregular) > 0)[customer_index] & (start < end)
    )
    if rows.size:
        rows = rows[np.lexsort((end[rows], start[rows], customer_index[rows]))]
        rate[rows] = _compute_prorated_rates(
            customer_index[rows], start[rows], end[rows], amount[rows], months[rows], is_whole[rows]
        )
    return rate


def _is_same_day_of_month(first: Ints, second: Ints) -> Bools:
    """Whether two days can be the same billing date, where a short month ends before it."""
    (day, clamped), (other, other_clamped) = (
        [_MONTH.position(days, clamp=clamp) % _MONTH.width for clamp in (False, True)]
        for days in (first, second)
    )
    return np.asarray(np.maximum(day, other) <= np.minimum(clamped, other_clamped))


def _compute_prorated_rates(
    customer: Ints, start: Ints, end: Ints, amount: Floats, months: Floats, is_whole: Bools
) -> Floats:
    """Return the rates of rows that are sorted by customer, start and end, and have a length."""
    days = end - start
    span = (run_starts(customer) | run_starts(start) | run_starts(end)).cumsum() - 1
    term_start, term_end = _find_billing_terms(customer, start, end)
    has_term = term_start < term_end
    has_credit = (summed(span, amount < 0) > 0)[span]
    is_whole = is_whole & ~(has_credit & has_term & (term_start < start))

    is_fixed = _find_fixed_terms(customer, start, end, amount, is_whole, has_term)
    is_months = (days % 30 == 0) | (days % 365 == 0)
    term_days = term_end - term_start
    term_months = np.rint(term_days / _MONTH.days) * has_term
    months = np.select(
        [is_fixed & is_months, is_fixed, is_whole, has_term],
        [
            np.rint(days / _MONTH.days),
            days / _MONTH.days,
            months,
            days * divide(term_months, term_days),
        ],
        _count_months_back(start, end),
    )
    is_long = np.maximum(term_months, months) > 1.5
    tolerance = np.where(is_long, _LONG_TERM_TOLERANCE_DAYS, _MONTHLY_TOLERANCE_DAYS) / days
    tolerance[~has_term & ~is_long] += _MONTH_LENGTH_TOLERANCE
    rate = amount / months
    # A fee that is dated for one day would have a rate far beyond any that its customer pays.
    highest = np.zeros(customer.max() + 1)
    np.maximum.at(highest, customer, rate * (days > 1))
    is_daily = (summed(customer, days == 1) > _MAX_FEE_SHARE * np.bincount(customer) + 1)[customer]
    is_fee = (days == 1) & ~has_credit & ~is_daily & (rate > _MAX_RATE_RATIO * highest[customer])
    return np.where(is_fee, 0, _match_rates(customer, rate, span, is_whole | is_fixed, tolerance))


def _find_fixed_terms(
    customer: Ints, start: Ints, end: Ints, amount: Floats, is_whole: Bools, has_term: Bools
) -> Bools:
    """Find the rows that are terms of whole weeks, or of 30 or 365 days, and not calendar terms.

    Such a term shows by repeating, or by having no other reading.
    """
    days = end - start
    is_day_first = run_starts(customer) | run_starts(start)
    covered_until = _find_covered_until(customer, end)[is_day_first][is_day_first.cumsum() - 1]
    has_length = (days % 7 == 0) | (days % 30 == 0) | (days % 365 == 0)
    repeats = np.zeros(len(days), bool)
    repeats[1:] = ~run_starts(customer)[1:] & (start[1:] >= end[:-1]) & (days[1:] == days[:-1])
    repeats[1:] &= amount[1:] == amount[:-1]
    repeats |= np.roll(repeats, -1)
    is_calendar = (summed(customer, is_whole & (days != 28) & (days != 30)) > 0)[customer]
    is_calendar |= has_term | (_MONTH.floor(end) == end)
    is_fixed = has_length & ~is_whole & (repeats | (~is_calendar & (start >= covered_until)))
    # Among terms of four weeks, one may happen to be a February.
    has_four_weeks = (summed(customer, is_fixed & (days == 28)) > 0)[customer]
    return np.asarray(is_fixed | (has_four_weeks & (days == 28)))


def _find_covered_until(customer: Ints, end: Ints) -> Ints:
    """Return the latest end among each row's predecessors of the same customer; else a far past."""
    offset = customer.astype(np.int64) << 32
    return np.asarray(np.append(-NEVER, np.maximum.accumulate(offset + end)[:-1]) - offset)


def _find_billing_terms(customer: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Return the billing dates around each row; or two zeros, if the rows do not show both.

    In an unbroken run of rows, billing dates are on the day of the month on which the run ends.
    """
    covered_until = _find_covered_until(customer, end)
    is_first = start > covered_until
    run = is_first.cumsum() - 1
    anchor = np.maximum.reduceat(end, np.flatnonzero(is_first))[run]
    offset = run << 32
    opens_term = (start >= covered_until) & _is_same_day_of_month(start, anchor)
    term_start = np.maximum.accumulate(offset + np.where(opens_term, start, -NEVER)) - offset
    closes_term = _is_same_day_of_month(end, anchor)
    ends = offset + np.where(closes_term, end, NEVER)
    term_end = np.where(closes_term, end, np.minimum.accumulate(ends[::-1])[::-1] - offset)
    is_known = (term_start > -NEVER) & (end <= term_end) & (term_end < NEVER)
    return term_start * is_known, term_end * is_known


def _count_months_back(start: Ints, end: Ints) -> Floats:
    """Count months back from `end`, which for a first, partial term is the first billing date."""
    whole = -_MONTH.elapsed(end, start) - 1
    later, earlier = _MONTH.boundary(end, -whole), _MONTH.boundary(end, -whole - 1)
    return np.asarray(whole + (later - start) / (later - earlier))


def _match_rates(
    customer: Ints, rate: Floats, span: Ints, is_exact: Bools, tolerance: Floats
) -> Floats:
    """Replace each prorated rate by the customer's full-term rate within `tolerance` of it.

    Otherwise a credit would leave some cents of a cancelled subscription running. A charge whose
    next invoice is still to come is corrected by the same factor as the credit of its `span`.
    """

    def match(is_reference: Bools, is_open: Bools, tolerance: Floats) -> tuple[Floats, Bools]:
        reference = np.copysign(_find_nearest_rate(customer, np.abs(rate), is_reference), rate)
        is_matched = is_open & (np.abs(rate / reference - 1) <= tolerance + 1e-9)
        return np.where(is_matched, reference, rate), is_matched

    is_full_term, is_credit = is_exact & (rate > 0), ~is_exact & (rate < 0)
    matched_rate, is_settled = match(is_full_term, is_credit, tolerance)
    billed, credited = (summed(span, -each * is_settled) for each in (rate, matched_rate))
    is_charge = ~is_exact & (rate > 0)
    rate = np.where(is_charge, rate * divide(credited, billed, 1.0)[span], matched_rate)
    limit = np.where((billed > 0)[span], _ROUNDING_TOLERANCE, _MONTH_LENGTH_TOLERANCE)
    rate, _ = match(is_full_term, is_charge, np.minimum(tolerance, limit))
    # A second change within one term credits a prorated charge.
    return match(rate > 0, is_credit & ~is_settled, tolerance)[0]


def _find_nearest_rate(customer: Ints, rate: Floats, is_reference: Bools) -> Floats:
    """Return the nearest positive `rate` among each row's customer's references; else NaN."""
    references = np.flatnonzero(is_reference)
    if not references.size:
        return np.full(len(rate), np.nan)
    # The logarithm of a float lies within ±1,100, so customers' ranges are far apart.
    keys = 8192.0 * customer + np.log2(rate)
    references = references[np.argsort(keys[references], kind="stable")]
    above = keys[references].searchsorted(keys).clip(max=len(references) - 1)
    below, above = references[(above - 1).clip(0)], references[above]
    nearest = np.where(np.abs(keys[below] - keys) < np.abs(keys[above] - keys), below, above)
    return np.where(customer[nearest] == customer, rate[nearest], np.nan)
