"""A column of unknown purpose, in the best type that loses nothing."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.arrays import Floats
from valuekm.data.reader.columns import Column, as_arrow, as_numpy, number_cells
from valuekm.data.reader.ids import ROUNDED, whole_numbers
from valuekm.data.reader.numbers import CURRENCY, parse_numbers, read_numbers
from valuekm.data.reader.reading import Misread
from valuekm.data.reader.text import (
    LABEL_WORDS,
    MISSING_WORDS,
    blank,
    cast,
    filled,
    flags,
    in_parallel,
    is_text,
    matches,
    plain_dictionary,
    sample,
    trimmed,
)

# Codes, phone numbers and long ids, whose spelling a number would lose.
_CODE = rf"-?0\d.*|\+[\d ]+|-?\d{{16,}}|\d+[eE]\d+|{ROUNDED}"
_PRICE_POINTS = 12


def read_values(column: Column, decimal: str | None = None) -> "pd.Series[Any]":
    """The column as a Series. Text that is all numbers, or all true and false, is converted."""
    if isinstance(column, pa.ChunkedArray) and pa.types.is_dictionary(column.type):
        column = pd.Series(plain_dictionary(column).to_pandas())
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.CategoricalDtype):
        empty = [label for label in column.cat.categories if not str(label).strip()]
        return (column.cat.remove_categories(empty) if empty else column).reset_index(drop=True)
    array = as_numpy(column)
    if array is not None and array.dtype.kind in "biufmM":
        return pd.Series(array, copy=False)
    if isinstance(column, pd.Series) and array is None and keeps_dtype(column.dtype):
        return column.reset_index(drop=True)
    values = as_arrow(column)
    if not is_text(values):
        return _series(values)
    if array is not None and (mixed := _numbers_among_text(array, values, decimal)) is not None:
        return _series(mixed)
    typed = typed_text(values, decimal)
    if typed is not None:
        return _series(typed)
    text = _series(trimmed(values))
    named = isinstance(column, pd.Series) and array is None and column.dtype.type is str
    return text.astype(column.dtype) if named else text


def typed_text(text: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | None:
    """Text as numbers or booleans, if every cell is one and nothing is lost."""
    # Most text shows what it is in its first cells, which spares a pass over the rest.
    if any(_is_word(cell) for cell in text.slice(0, 3).to_pylist() if cell):
        return None
    if (whole := whole_numbers(text)) is not None:
        return whole
    for mark in decimal or ".,":
        with suppress(Misread):
            parse_numbers(sample(text), mark)
            present = filled(text)
            gaps = text.filter(present.is_null()).drop_null()
            labelled = len(gaps) and matches(gaps, rf"\s*(?i:{LABEL_WORDS})\s*").any()
            return None if labelled else _typed(present, decimal)
    return None


def _is_word(cell: str) -> bool:
    word = cell.strip().lower()
    return word.isalpha() and word not in MISSING_WORDS | {"true", "false"}


def _typed(text: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | None:
    if text.null_count == len(text):  # "NA" alone is as likely Namibia
        return None
    if (whole := whole_numbers(text)) is not None:
        return whole
    with suppress(pa.ArrowInvalid):
        cast(sample(text), pa.float64())
        # Plain decimals, with no zero to lose at either end, need no closer look.
        if not matches(text, rf"{_CODE}|.*\..+0|.*[^\d.e+-].*").any():
            return _finite(parse_numbers(text, decimal))
    spellings = pa.chunked_array([text.unique().drop_null()])
    if matches(spellings, "(?i:true|false)").all():
        return pc.equal(pc.ascii_lower(text), "true")
    # "$0" and "$10" name the arms of a test more often than they are amounts.
    priced = matches(spellings, rf"[^.,]*(?:{CURRENCY})[^.,]*").any()
    if matches(spellings, _CODE).any() or (priced and len(spellings) <= _PRICE_POINTS):
        return None
    numbers = parse_numbers(spellings, decimal)
    fractions = numbers[matches(spellings, r"\d+\.\d*[1-9]0*")]
    if np.unique(fractions).size < fractions.size:  # versions 1.1, 1.10
        return None
    places = in_parallel(lambda part: pc.index_in(part, spellings.chunk(0)), text)
    return _finite(pa.chunked_array([numbers]).take(places).to_numpy())


def _finite(numbers: Floats) -> pa.ChunkedArray | None:
    if np.isinf(numbers).any():
        return None
    return pa.chunked_array([pa.array(numbers, from_pandas=True)])


def _numbers_among_text(
    cells: Any, text: pa.ChunkedArray, decimal: str | None
) -> pa.ChunkedArray | None:
    """A spreadsheet's column of real numbers, with some cells typed as text."""
    if cells.dtype != object or pd.api.types.infer_dtype(cells, skipna=True) == "string":
        return None
    typed = number_cells(cells)
    rest = filled(blank(text, typed))
    if matches(text.filter(typed), r".*\..*").any() and not matches(rest, _CODE).any():
        with suppress(Misread):
            return pa.chunked_array([pa.array(read_numbers(cells, decimal), from_pandas=True)])
    return None


def keeps_dtype(dtype: Any) -> bool:
    """Whether a pandas type says all there is to say about its values."""
    return dtype.kind in "biufmM" or isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype)


def _series(values: pa.ChunkedArray) -> "pd.Series[Any]":
    if values.null_count and pa.types.is_boolean(values.type):
        return pd.Series(values.to_pandas(), dtype="boolean")
    if values.null_count and pa.types.is_integer(values.type):
        gaps = flags(values.is_null())
        return pd.Series(pd.arrays.IntegerArray(np.array(values.fill_null(0)), gaps))
    return pd.Series(values.to_pandas(date_as_object=False)).rename(None)
