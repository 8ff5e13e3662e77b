"""Dates and times, typed or written, as the clock on the wall showed them."""

import re
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.arrays import Floats, Ints, Times
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.data.reader.columns import Column, as_arrow, as_numpy, cell_text
from valuekm.data.reader.days import order_of, parse_days, readings
from valuekm.data.reader.numbers import read_numbers
from valuekm.data.reader.reading import COUNTED, Ambiguous, Misread
from valuekm.data.reader.text import (
    blank,
    by_distinct,
    cast,
    filled,
    flags,
    in_parallel,
    is_text,
    matches,
    sample,
    strictly,
    trimmed,
)

_NAT = np.datetime64("NaT", "us")
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
_ZONE = rf"Z|(?:UTC|GMT)?{_OFFSET}|UTC|[A-Z]{{1,4}}T|MES?Z|MSK|[A-Z][a-z]+/[\w/]+"
_ISO_ZONE = re.compile(rf"\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*( ?(?:{_ZONE}))")
_DAY_AND_CLOCK = (
    r"^(?P<day>.*?)(?:[ T,_:]+(?:at |- )?"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"[\pZ]*(?:(?P<half>[AaPp])\.? ?[Mm]\.?)?"
    rf"(?: ?(?:{_ZONE})){{0,2}}(?: ?\([\w ]+\)|\[[\w/]+\])?)?$"
)
_EXCEL_1970 = 25_569
# In seconds since 1970.
_YEAR_1971, _YEAR_1980, _YEAR_2100 = 31_536_000, 315_532_800, 4_102_444_800
_YEAR_10000 = 253_402_300_800
_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")


def read_dates(column: Column, date_format: str | None = None) -> Times:
    """The column as datetime64, with NaT where it is missing. Zones are dropped, not applied."""
    if (times := _as_times(column)) is not None:
        return times
    values = as_arrow(column)
    if pa.types.is_timestamp(values.type) and values.type.tz not in (None, "UTC"):
        # Arrow's own local_timestamp needs a zone database, which not every system has.
        return np.asarray(values.to_pandas().dt.tz_localize(None))
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return np.asarray(values.to_numpy())
    if pa.types.is_duration(values.type) or pa.types.is_boolean(values.type):
        raise Misread(flags(values.is_valid()), "holds no dates", "Choose a column of dates.")
    if date_format in COUNTED and (counts := _counts(column)) is not None:
        return _from_counts(counts, date_format)
    if date_format is None and _unix_unit(values) and (counts := _counts(column)) is not None:
        seconds = counts / 1000 ** _thousands(counts)
        # Digits such as 2025013112, or SAS's seconds since 1960, would all lie years from now.
        soon = min(time.time() + 366 * 86_400, _YEAR_2100)
        if _YEAR_1980 <= np.nanmin(seconds) < soon and np.nanmax(seconds) < _YEAR_2100:
            return _from_counts(counts, "unix")
    if is_text(values):
        return parse_dates(values, date_format)
    return by_distinct(_digits(values), lambda text: _days(text, date_format), _NAT)


def _as_times(column: Column) -> Times | None:
    array = as_numpy(column)
    return array if array is not None and array.dtype.kind == "M" else None


def unix_audit(name: object, column: Column) -> Audit:
    """The line that says so, if `read_dates` took a column for Unix times without being told."""
    if _as_times(column) is not None or (unit := _unix_unit(as_arrow(column))) is None:
        return ()
    detail = f'"{name}" is read as {unit} since 1970, in UTC. No other unit gives likely dates.'
    return (AuditLine("columns of Unix times", 1, detail),)


def parse_dates(text: pa.ChunkedArray, date_format: str | None) -> Times:
    """Text as datetime64, under the one layout that fits every cell."""
    if order_of(date_format) != "ydm":
        with suppress(pa.ArrowInvalid):
            return strictly(text, _iso)
    if pc.any(pc.match_substring(text, ":")).as_py():
        return by_distinct(text, lambda values: _days_and_clocks(values, date_format), _NAT)
    return by_distinct(text, lambda values: _days(values, date_format), _NAT)


def parse_day(option: str, value: object) -> int:
    """An option that names a day, as days since 1970.

    >>> parse_day("as_of", "2 January 1970")
    1
    """
    text = cell_text(value) or ""
    try:
        day = parse_dates(pa.chunked_array([[text]]), None)[0]
    except Misread as misread:
        problem = "ambiguous" if isinstance(misread, Ambiguous) else "not a date"
    else:
        if not np.isnat(day) and "month" not in readings(text):
            return int(day.astype("datetime64[D]").astype(np.int64))
        problem = "not a day"
    raise DataError(
        f'{keyword(option)} is "{value}", which is {problem}. Write it like 2025-01-31.'
    )


def _iso(text: pa.ChunkedArray) -> Times:
    first = next(iter(sample(text).to_pylist()), "")
    if match := _ISO_ZONE.fullmatch(first):
        cut = -len(match[1])
        zones = in_parallel(lambda part: pc.utf8_slice_codeunits(part, cut), text).unique()
        if matches(zones.drop_null(), f" ?(?:{_ZONE})").all():
            text = in_parallel(lambda part: pc.utf8_slice_codeunits(part, 0, cut), text)
    if len(first) == len("2025-01-31"):
        with suppress(pa.ArrowInvalid):
            return np.asarray(cast(text, pa.date32()).to_numpy())
    return np.asarray(cast(text, pa.timestamp("us")).to_numpy())


def _digits(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(numbers.type):
        numbers = blank(numbers, pc.is_nan(numbers))
        with suppress(pa.ArrowInvalid):
            numbers = numbers.cast(pa.int64())
    return cast(numbers, pa.string())


def _days(text: pa.ChunkedArray, date_format: str | None) -> Times:
    texts = [day.removesuffix(".0") for day in text.to_pylist()]
    return np.array(parse_days(texts, date_format), _NAT.dtype)


def _days_and_clocks(text: pa.ChunkedArray, date_format: str | None) -> Times:
    if date_format and re.search("%[HI].*%[Yy]", date_format):  # the time stands inside the date
        return _days(text, date_format)
    parts = in_parallel(lambda part: pc.extract_regex(part, f"(?s){_DAY_AND_CLOCK}"), text)
    day, *clock = parts.flatten()
    if not (written := flags(trimmed(day).is_valid())).all():
        raise Misread(~written, "has times without a date", "Correct those cells.")
    days = by_distinct(day, lambda values: _days(values, date_format), _NAT)
    return np.asarray(days + _time_of_day(*clock))


def _time_of_day(hours: Any, minutes: Any, seconds: Any, fraction: Any, half: Any) -> Any:
    """In arrays, since a log has millions of distinct times. Arrow's strptime has no fractions."""

    def number(digits: pa.ChunkedArray) -> Ints:
        return np.asarray(pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).to_numpy())

    hour, minute, second = number(hours), number(minutes), number(seconds)
    twelve_hour = flags(pc.not_equal(half, "")) & (hour <= 12)
    afternoon = flags(pc.equal(pc.ascii_lower(half), "p"))
    hour = np.where(twelve_hour, hour % 12 + 12 * afternoon, hour)
    total = (hour * 60 + minute) * 60 + second.clip(max=59)
    if (wrong := (minute > 59) | (second > 60) | (total > 24 * 3600)).any():
        raise Misread(wrong, "has times of day that do not exist", "Correct those cells.")
    micro = number(pc.utf8_slice_codeunits(pc.ascii_rpad(fraction, 6, "0"), 0, 6))
    return (total * 1_000_000 + micro).astype("timedelta64[us]")


def _counts(column: Column) -> Floats | None:
    """The column as numbers, unless it is one of the file's columns of written dates."""
    with suppress(Misread):
        return read_numbers(column)
    return None


def _unix_unit(values: pa.ChunkedArray) -> str | None:
    """The unit of the first cells, if they are numbers too large for 20250131 or serial days."""
    if pa.types.is_temporal(values.type):
        return None
    if pa.types.is_floating(values.type):
        values = blank(values, pc.is_nan(values))
    counts = _counts(sample(values))
    if counts is not None and np.isnan(counts).all() and is_text(values):  # only "NA" so far
        counts = _counts(sample(filled(values)))
    if counts is None or not (counts >= _YEAR_1980).any():
        return None
    return _UNITS[_thousands(counts)]


def _thousands(counts: Floats) -> int:
    """The place of Unix times' unit in `_UNITS`. In a coarser one they would pass the year 5000."""
    known = counts[~np.isnan(counts)]
    return int(np.searchsorted([1e11, 1e14, 1e17], np.median(known))) if known.size else 0


def _from_counts(counts: Floats, date_format: str | None) -> Times:
    if date_format == "excel":
        seconds = np.round((counts - _EXCEL_1970) * 86_400, 3)
        too_small = counts <= 0  # a 0 is what an empty cell turns into
    else:
        seconds = counts / 1000 ** _thousands(counts)
        # 0, serial days, 20250131 and seconds among milliseconds all land in 1970.
        too_small = seconds < _YEAR_1971
    if (wrong := too_small | (seconds >= _YEAR_10000)).any():
        raise Misread(
            wrong,
            f"has numbers that are no dates under {keyword('date_format', date_format)}",
            "Check that the whole column counts that way, and leave unknown dates empty.",
            date_format=(),
        )
    return np.round(seconds * 1e6).astype("datetime64[us]")
