"""Turning what a subscription is billed into its worth per period."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from valuekm.core.arrays import Floats, Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted
from valuekm.core.keywords import keyword
from valuekm.core.options import SERVICE_PERIOD
from valuekm.core.periods import NEVER, Period
from valuekm.data.customers.day_counts import convert_to_days
from valuekm.data.reader.sql import quote_identifier
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import normalize_name, words

#: Names, as lower-case words, of a column of monthly amounts and of one of billing intervals.
MONTHLY_NAME = (
    "(.* )?(mrr( amount| value)?|monthly (recurring )?(revenue|amount|price|fee|value))"
    "( usd| eur| gbp)?"
)
INTERVAL_NAME = "((billing|plan|recurring) )?interval|billing( period| cycle| frequency)?|billed"
#: Found anywhere in the name of the amounts, this says that they are monthly already.
_SAYS_MONTHLY = r"\bc?mrr|\bmonthly\b|\bper month\b"
_CURRENT_PERIOD_NAME = "(current )?(period|term) {}(s|ed)?( at| date| on)?( utc)?"
_ISO_UNITS = {"d": "days", "w": "weeks", "m": "months", "y": "years"}
_MONTH, _YEAR = Period("month"), Period("year")
_ADJECTIVES = {
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "quarterly": "quarter",
    "yearly": "year",
    "annual": "year",
    "annually": "year",
}


class Rates(NamedTuple):
    """Amounts per period of the panel. Under SERVICE_PERIOD they are still to be divided."""

    values: Floats
    #: The days that each amount pays for, if a column of intervals says.
    interval_days: Floats | None = None
    audit: Audit = ()


def interval(text: object) -> Period | None:
    """The length of time that a word such as "year", "Monthly", "6 months" or "P1Y" names."""
    word = str(text).strip().lower()
    if iso := re.fullmatch(r"p(\d+)([dwmy])", word):
        word = f"{iso[1]} {_ISO_UNITS[iso[2]]}"
    try:
        return Period.parse(_ADJECTIVES.get(word, word))
    except DataError:
        return None


def fixed(per: str | None) -> Period | None:
    """The time that `per` gives for all rows; None if it names a column, as "months" does."""
    return None if str(per).isalpha() and str(per).lower().endswith("s") else interval(per)


def get_interval_column(per: str | None) -> str | None:
    """Return `per` if it names a column."""
    return None if per == SERVICE_PERIOD or fixed(per) else per


def is_named_monthly(value: object) -> bool:
    return bool(re.search(_SAYS_MONTHLY, normalize_name(value)))


def is_named_for(value: object, period: Period) -> bool:
    """Whether a word of a column's name, such as "weekly" or "arr", names `period`."""
    return any(interval("year" if word == "arr" else word) == period for word in words(value))


def list_interval_columns(names: Sequence[Any], per: str | None) -> list[Any]:
    """List the columns that may say how long an amount pays for, besides the one `per` names."""
    if per is not None and get_interval_column(per) is None:
        return []
    units = _interval_names(names) if per is None else [per]
    counts = [name for unit in units for name in _count_names(names, unit)]
    return counts + (units if per is None else _list_current_period_columns(names))


def convert_to_rates(
    table: Table, amounts: Floats, value: str | None, per: str | None, period_name: str
) -> Rates:
    """Convert the `amounts` of column `value`, which pay for the time that `per` gives."""
    period = Period.parse(period_name)
    if value is None or per == SERVICE_PERIOD:
        return Rates(amounts)
    if per is None and not is_named_monthly(value):
        _check_not_prices(table, value, period)
        return Rates(amounts)
    if billed := _MONTH if per is None else fixed(per):
        return Rates(amounts if billed == period else amounts * period.days / billed.days)
    assert per is not None
    days, count = _days_paid_for(table, per)
    if (unread := np.isnan(days) & (np.abs(amounts) > 0)).any():
        fix = 'Write month, year, week or quarter there, or a count such as "6 months" or "P6M".'
        raise table.refuse(per, unread, "does not say how long an amount pays for", fix)
    if (unread := (days <= 0) & (np.abs(amounts) > 0)).any():
        raise table.refuse(count, unread, "does not count intervals", "Write 1 or more there.")
    rates = Rates(amounts / np.where(days > 0, days / period.days, np.inf), days)
    if count is None:
        return rates
    detail = f'Each amount pays for "{count}" times its "{table.find(per)}".'
    return rates._replace(
        audit=(AuditLine("columns that count intervals", 1, detail, kind="clock"),)
    )


def check_current_periods(
    table: Table, per: str | None, interval_days: Floats, paid_from: Ints, start: str
) -> None:
    """Refuse paid billing periods that last several of the intervals which column `per` states."""
    names = _list_current_period_columns(table.names)
    counts = np.ones(len(paid_from))
    with suppress(DataError, ValueError):  # there are not two such columns of dates
        first, stop = (convert_to_days(table.dates(name)).values for name in names)
        is_paid = (paid_from <= first) & (stop != NEVER)
        counts[is_paid] = ((stop - first) / interval_days)[is_paid]
    if not (is_longer := (counts > 1.5) & (np.abs(counts - counts.round()) < 0.1)).any():
        return
    assert per is not None
    problem = f'is shorter than the time from "{names[0]}" to "{names[1]}"'
    if table.find(start) == names[0]:
        fix = f"If each amount pays for that time, give {keyword('per', SERVICE_PERIOD)}."
        raise table.refuse(per, is_longer, problem, fix, per=[SERVICE_PERIOD])
    unit, first_name, stop_name = map(quote_identifier, (per, *names))
    query = (
        f"select *, case when {unit} ilike 'month%' then greatest(1, round(date_diff('day', "
        f"{first_name}, {stop_name}) / 30.4)) else 1 end as interval_count from data"
    )
    fix = (
        "The export lacks the count of intervals that an amount pays for. Export it too, or "
        f"compute it with {keyword('query', query)}."
    )
    raise table.refuse(per, is_longer, problem, fix, query=[query])


def _list_current_period_columns(names: Sequence[Any]) -> list[Any]:
    patterns = (_CURRENT_PERIOD_NAME.format(side) for side in ("start", "end"))
    return [name for form in patterns for name in names if re.fullmatch(form, normalize_name(name))]


def _check_not_prices(table: Table, value: str, period: Period) -> None:
    """Refuse to take amounts as they stand if the table says that some pay for another time."""
    for name in _interval_names(table.names):
        days, count = _days_paid_for(table, name)
        if (others := (days > 0) & (days != period.days)).any():
            times = f' (times "{count}")' if count else ""
            raise DataError(
                f'Column "{name}" holds {quoted(table.values(name)[others].unique())}{times}, so '
                f'"{value}" may be a price and not the worth per {period.name}. If it is a price, '
                f"give {keyword('per', name)}; if it is monthly already, "
                f"{keyword('per', 'month')}.",
                {"per": (name, "month")},
            )
    if is_named_for(value, _YEAR) and period != _YEAR:
        raise DataError(
            f'"{value}" is named as a yearly amount, and would be read as the worth per '
            f"{period.name}. Give {keyword('per', 'year')}, or {keyword('per', 'month')} if it is "
            "monthly.",
            {"per": ("year", "month")},
        )


def _days_paid_for(table: Table, unit: str) -> tuple[Floats, Any]:
    """Each row's interval in days, NaN if it names none; and the column that multiplied it."""
    codes, written = pd.factorize(table.values(unit))
    lengths = [billed.days if (billed := interval(word)) else np.nan for word in written]
    days = np.array([*lengths, np.nan]).take(codes)
    for name in _count_names(table.names, unit):
        if table.values(name).dtype.kind in "iuf":
            # "3 months" has had its count joined to it already.
            joined = np.array([*(str(word).strip()[:1].isdigit() for word in written), True])
            counts = np.where(joined.take(codes), 1, np.nan_to_num(table.numbers(name), nan=1))
            return days * counts, name
    return days, None


def _interval_names(names: Sequence[Any]) -> list[Any]:
    return [
        name for name in names if re.fullmatch(f"({INTERVAL_NAME})( unit)?", normalize_name(name))
    ]


def _count_names(names: Sequence[Any], unit: str) -> list[Any]:
    """The columns named as the number of some `unit`, the likeliest first."""
    stem = normalize_name(unit).removesuffix(" unit")
    # A count of cycles is more often how many have been billed.
    count = "" if stem.endswith("cycle") else "| count"
    patterns = (
        f"{stem}(| length| frequency{count})",
        "(.* )?interval (count|length)|billing (interval|frequency)",
    )
    others = [name for name in names if normalize_name(name) != normalize_name(unit)]
    return [
        name for form in patterns for name in others if re.fullmatch(form, normalize_name(name))
    ]


def describe_amounts(row_count: int, value: str, per: str | None, period: Period) -> AuditLine:
    """Return the audit line that says what time the amounts were taken to pay for."""
    item = f"amounts as worth per {period.name}"
    if per == SERVICE_PERIOD:
        detail = "Each is divided by the time from its start to its end. Money here is as billed."
        return AuditLine(item, row_count, detail)
    is_notable = per is None and period != _MONTH
    if per is None and not (is_notable and is_named_monthly(value)):
        detail = (
            f"They are taken as they stand. If they pay for another time, give {keyword('per')}."
        )
        return AuditLine(item, row_count, detail, notable=is_notable)
    if per is None:
        source = f'monthly amounts, which the name "{value}" says that they are'
    else:
        billed = fixed(per)
        source = f"amounts per {billed.name}" if billed else f'the intervals in "{per}"'
    detail = f"Converted from {source}, as is all money in this audit."
    return AuditLine(item, row_count, detail, notable=is_notable)
