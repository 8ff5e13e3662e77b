"""Dates that move with the data, such as "-12 months", so that one setting serves every month."""

import re

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.periods import Period, today
from valuekm.data.reader.dates import parse_day

_UNIT = "(?:day|week|month|quarter|year)"
_SPAN = rf"([1-9]\d{{0,3}} ?{_UNIT})s?"
_BEFORE_AS_OF = re.compile(rf"[-−] ?{_SPAN}|{_SPAN} before as[-_ ]of")
_AS_OF = re.compile(
    rf"(?:{_SPAN}|last ({_UNIT}) end) (?:before (today)|before the last row|in the log)"
)


def is_relative(value: object) -> bool:
    """Whether a date is meant as a relative one, though it may be miswritten."""
    return bool(re.search(rf"(?<![a-z])({_UNIT}s?|today|yesterday)\b", _plain(value)))


def follows_log(as_of: object) -> bool:
    """Whether `as_of` is taken from the log's last date."""
    match = _AS_OF.fullmatch(_plain(as_of))
    return as_of is None or bool(match and not match[3])


def as_of_day(value: object, last: int, covered: int) -> int:
    """`as_of` as a day, for a log with rows up to `last` that is complete up to `covered`."""
    if not is_relative(value):
        return parse_day("as_of", value)
    # "-1 month" does not say from when, so it is not taken here.
    if not (match := _AS_OF.fullmatch(_plain(value))):
        ways = ("last month end in the log", "last month end before today")
        raise _miswritten("as_of", value, *ways, "7 days before the last row", "1 day before today")
    span, unit, from_today = match.groups()
    if unit:
        return int(Period(unit).floor(today() if from_today else covered + 1)) - 1
    # Counting from the day after takes the end of one month to the end of another.
    return int(Period.parse(span).boundary((today() if from_today else last) + 1, -1)) - 1


def start_day(option: str, value: object, as_of: int, calendar: Period | None) -> int:
    """`origin` or `new_since` as a day. With a `calendar`, a relative one begins such a period."""
    if not is_relative(value):
        return parse_day(option, value)
    if not (match := _BEFORE_AS_OF.fullmatch(_plain(value))):
        raise _miswritten(option, value, "12 months before as_of", "-12 months")
    # The data run to the end of as_of, so 12 months before 31 December is 1 January.
    day = Period.parse(match[1] or match[2]).boundary(as_of + 1, -1)
    return int(calendar.floor(day) if calendar else day)


def _plain(value: object) -> str:
    return " ".join(str(value).lower().split())


def _miswritten(option: str, value: object, *ways: str) -> DataError:
    examples = " or ".join(keyword(option, way) for way in ways)
    return DataError(
        f'{keyword(option)} is "{value}", which does not name one day. '
        f"Write it like 2025-01-31, or like {examples}.",
        {option: ways},
    )
