"""Which column, if any, gives the currency of a column of amounts."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from valuekm.data.label_rules import CURRENCY
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import normalize_name, words

#: How many values tell a column of currencies from one of amounts.
SAMPLE_SIZE = 1000
_CODES = "usd|eur|gbp|cad|aud|nzd|jpy|chf|inr|brl|mxn|sek|dkk|pln|cny|hkd|sgd|krw|zar"
#: In the name of some amounts, this says that they are all in one currency.
_CONVERTED = (
    rf"\b({_CODES}|dollars?|euros?|converted"
    r"|(reporting|base|home|host|settlement|functional)(?= (currency|ccy)))\b"
)
_AMOUNT_NAME = r".*\b(in|price|amount|total|revenue|value|mrr|arr|net|gross|fee|tax)\b.*"
#: ISO 4217's numbers for the currencies of `_CODES`.
_NUMERIC_CODES = frozenset(
    {840, 978, 826, 124, 36, 554, 392, 756, 356, 986, 484, 752, 208, 985, 156, 344, 702, 410, 710}
)


def find_currency_column(
    names: Iterable[Any], value: Hashable | None, read_values: Callable[[Any], "pd.Series[Any]"]
) -> Any:
    """Return the column of currencies whose name is nearest to `value`; None if there is none.

    `read_values` returns a sample of a column's values.
    """
    if value is None:
        return None
    value_name = normalize_name(value)
    candidates = [
        name for name in CURRENCY.list_columns(names) if normalize_name(name) != value_name
    ]
    if markers := {match[0] for match in re.finditer(_CONVERTED, value_name)}:
        candidates = [name for name in candidates if markers.intersection(words(name))]
    candidates.sort(key=lambda name: (-len({*words(value)} & {*words(name)}), len(words(name))))
    return next((name for name in candidates if not _holds_amounts(name, read_values(name))), None)


def sample_values(table: Table, name: Any) -> "pd.Series[Any]":
    """Return values from all over the column `name`, at least `SAMPLE_SIZE` if it has as many."""
    return table.take(np.arange(0, len(table), max(len(table) // SAMPLE_SIZE, 1))).values(name)


def detect_currency(table: Table, value: Hashable | None) -> str:
    """Return the one currency that the name `value`, its currency column or its cells give."""
    if value is None:
        return ""
    labels = [word for word in words(table.find(value)) if re.fullmatch(_CODES, word)]
    name = find_currency_column(table.names, value, partial(sample_values, table))
    if not labels and name is not None:
        labels = list(table.values(name).dropna().unique())
    codes = {str(label).strip().upper() for label in labels or table.signs(value)}
    return codes.pop() if len(codes) == 1 and not any(map(str.isdigit, *codes)) else ""


def _holds_amounts(name: Any, values: "pd.Series[Any]") -> bool:
    """Tell amounts, as in "price_in_purchased_currency", from currencies' labels or numbers."""
    distinct = pd.Series(values.dropna().unique())
    numbers = pd.to_numeric(distinct.astype(str), errors="coerce").dropna()
    if 2 * len(numbers) <= len(distinct) or numbers.isin(_NUMERIC_CODES).all():
        return False
    if re.search(" (code|iso|id)$", normalize_name(name)):
        return False
    return bool((numbers % 1 != 0).any() or re.fullmatch(_AMOUNT_NAME, normalize_name(name)))
