"""Numbers, however they are written. One convention holds for a whole column."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from valuekm.core.arrays import Floats
from valuekm.core.errors import quoted
from valuekm.core.keywords import keyword
from valuekm.data.reader.columns import Column, as_arrow, as_numpy, number_cells
from valuekm.data.reader.reading import Ambiguous, Misread
from valuekm.data.reader.text import (
    by_distinct,
    cast,
    distinct,
    filled,
    first_rows,
    flags,
    is_text,
    matches,
    sample,
    strictly,
)

_CODES = (
    "USD EUR GBP JPY CNY RMB INR CAD AUD NZD CHF SEK NOK DKK PLN CZK HUF RON BRL MXN ARS CLP COP "
    "ZAR SGD HKD TWD KRW TRY RUB UAH ILS AED SAR THB IDR MYR PHP VND NGN KES EGP zł Kč Ft lei 円 元"
)
#: A currency's sign or code, as a regular expression for Arrow.
CURRENCY = (
    rf"(?:US|CA?|AU?|NZ|HK|MX|NT|R|S)?\$|\p{{Sc}}|{_CODES.replace(' ', '|')}|(?:kr|Rs|Rp|Fr)\.?"
)
#: How many of a column's first cells are searched for one.
SIGNED_CELLS = 100
# Signs and the code that they pass for. Beside "CAD", a bare "$" may well be another dollar.
_SIGN_CODES = (
    "$=USD US$=USD €=EUR £=GBP ¥=JPY 円=JPY ₹=INR Rs=INR C$=CAD CA$=CAD A$=AUD AU$=AUD NZ$=NZD "
    "HK$=HKD MX$=MXN NT$=TWD R$=BRL S$=SGD RMB=CNY 元=CNY ₩=KRW ₺=TRY ₽=RUB ₴=UAH ₪=ILS ฿=THB "
    "₱=PHP ₫=VND ₦=NGN zł=PLN Kč=CZK Ft=HUF lei=RON Rp=IDR Fr=CHF"
)
_CODE_OF = dict(pair.split("=") for pair in _SIGN_CODES.split())
_PARTS = r"^(?P<before>[-+(\s]*)(?P<digits>[.,]?\d(?:.*[\d.,])?)?(?P<after>[-)\s]*)$"
# What is left around the digits once the currency is gone. Accounts write zero as "$ -".
_SIGNS = {"#": 1.0, "+#": 1.0, "-#": -1.0, "#-": -1.0, "(#)": -1.0, "-": 0.0}
_THOUSANDS = {".": ", '", ",": ". '"}
_EITHER_WAY = r"[-+]?(?:\d+|[1-9]\d{0,2}\.\d{3})|(?i:nan)"
_TRUTH = {"false": 0.0, "true": 1.0}


def currency_signs(cells: Column) -> list[str]:
    """The different signs and codes of currencies in some cells."""
    if not is_text(text := as_arrow(cells)):
        return []
    found = pc.extract_regex(text, f"(?P<sign>{CURRENCY})").drop_null()
    return sorted({cell["sign"] for cell in found.to_pylist()})


def read_numbers(column: Column, decimal: str | None = None) -> Floats:
    """The column as float64, with NaN where it is missing. Lengths of time are in days."""
    array = as_numpy(column)
    if array is not None and array.dtype.kind in "biu":
        return array.astype(np.float64)
    if array is None or array.dtype != np.float64:
        array = _convert(column, array, decimal)
    infinite = np.isinf(array)
    if infinite.any():
        raise Misread(infinite, "has infinite values", "Correct them, or leave those cells empty.")
    return array


def _convert(column: Column, cells: NDArray[Any] | None, decimal: str | None) -> Floats:
    values = as_arrow(column)
    if is_text(values):
        if isinstance(column, pa.ChunkedArray) and pa.types.is_interval(column.type):
            raise Misread(
                [bool(cell and cell.months) for cell in column.to_pylist()],
                "has intervals in months, which have no fixed length",
                "Subtract one date from the other, or give the number of months.",
            )
        if cells is None or cells.dtype != object:
            return parse_numbers(values, decimal)
        # A cell that is a number already says nothing about how its neighbours' text is written.
        typed = number_cells(cells)
        numbers = np.array(parse_numbers(pc.if_else(typed, None, values), decimal))
        numbers[typed] = values.filter(typed).cast(pa.float64()).to_numpy()
        return numbers
    if pa.types.is_duration(values.type):
        return np.asarray(values.to_numpy() / np.timedelta64(1, "D"))
    if pa.types.is_temporal(values.type):
        raise Misread(
            flags(values.is_valid()), "holds dates, not numbers", "Choose a column of numbers."
        )
    if pa.types.is_float32(values.type):  # widening 19.99 directly gives 19.9899997711
        values = cast(cast(values, pa.string()), pa.float64())
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy())


def parse_numbers(text: pa.ChunkedArray, decimal: str | None) -> Floats:
    """Text as float64, under the one decimal mark that fits every cell."""
    with suppress(pa.ArrowInvalid):
        numbers = strictly(text, lambda cells: cast(cells, pa.float64()))
        if decimal == "." or _points_are_decimal(text, decimal):
            return np.asarray(numbers.to_numpy())
    return by_distinct(text, lambda values: _parse(values, decimal), np.nan)


def _points_are_decimal(text: pa.ChunkedArray, decimal: str | None) -> bool:
    if decimal is None and not matches(filled(sample(text)).drop_null(), _EITHER_WAY).all():
        return True
    return not pc.any(pc.match_substring(text, ".")).as_py()


def _parse(text: pa.ChunkedArray, decimal: str | None) -> Floats:
    if matches(text, "(?i:true|false)").all():
        return np.array([_TRUTH[word.lower()] for word in text.to_pylist()])
    for odd, plain in ((r"\p{Zs}", " "), ("[−–]", "-"), ("’", "'")):
        text = pc.replace_substring_regex(text, odd, plain)
    bare = pc.replace_substring_regex(text, CURRENCY, "\t", max_replacements=1)
    signs, digits = _split_sign(bare)
    fits = {mark: matches(digits, _pattern(mark)) & ~np.isnan(signs) for mark in _THOUSANDS}
    if not (readable := fits["."] | fits[","]).all():
        raise Misread(
            ~readable, "has text that is not a number", "Correct those cells, or leave them empty."
        )
    currencies = _currencies(text)
    marks = [mark for mark in _THOUSANDS if decimal in (None, mark) and fits[mark].all()]
    if not marks:
        raise _unfit(fits, decimal)
    first, *others = (signs * _value(digits, mark) for mark in marks)
    # Nobody writes these currencies with three digits after a decimal comma.
    if currencies & set("$£¥₹") and not matches(digits, r".*\..*").any():
        return first
    if others and (differ := first != others[0]).any():
        raise Ambiguous(
            differ,
            "has numbers whose point or comma could mark either decimals or thousands",
            "Say which is the decimal mark.",
            decimal=(".", ","),
        )
    return first


def _split_sign(text: pa.ChunkedArray) -> tuple[Floats, pa.ChunkedArray]:
    """Each cell's sign, NaN if it has no sensible one, and its digits."""
    parts = pc.extract_regex(text.cast(pa.string()), _PARTS)
    before, digits, after = parts.flatten()
    empty = pc.equal(digits, "")
    shapes = pc.binary_join_element_wise(before, pc.if_else(empty, "", "#"), after, "")
    codes, seen = distinct(shapes)
    signs = [_SIGNS.get("".join(shape.split()), np.nan) for shape in seen.to_pylist()]
    return np.array([*signs, np.nan])[codes], pc.if_else(empty, "0", digits)


def _pattern(mark: str) -> str:
    grouped = [rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in _THOUSANDS[mark]]
    if mark == ".":
        grouped.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # India's lakhs and crores
    return rf"(?:{'|'.join(grouped)})(?:[{mark}]\d*)?|\d*(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"


def _value(digits: pa.ChunkedArray, mark: str) -> Floats:
    plain = pc.replace_substring_regex(digits, f"[{_THOUSANDS[mark]}]", "")
    return np.asarray(pc.replace_substring(plain, mark, ".").cast(pa.float64()).to_numpy())


def _currencies(text: pa.ChunkedArray) -> set[str]:
    codes, found = distinct(pc.extract_regex(text, f"(?P<sign>{CURRENCY})").flatten()[0])
    signs = [sign.rstrip(".") for sign in found.to_pylist()]
    if len({_CODE_OF.get(sign, sign) for sign in signs}) > 1:
        raise Misread(
            first_rows(codes, range(len(found))),
            f"mixes currencies ({quoted(found.to_pylist())})",
            "Convert the amounts to one currency.",
        )
    return set(signs)


def _unfit(fits: dict[str, Any], decimal: str | None) -> Misread:
    if decimal:
        return Misread(
            ~fits[decimal],
            f"has numbers that do not fit {keyword('decimal', decimal)}",
            "Correct those cells, or give the other mark.",
            decimal=(),
        )
    return Misread(
        sorted(int(np.argmin(fit)) for fit in fits.values()),
        "mixes decimal points and decimal commas",
        "Write the whole column one way.",
    )
