"""The calendar part of a written date: every way to read it, and the one that fits a column.

No library lists a text's readings. dateutil picks one, and takes "Mar-24" for the 24th of March;
pandas guesses no format with a two-digit year; Arrow's strptime can roll 31 February into March.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from valuekm.core.keywords import keyword
from valuekm.data.reader.reading import COUNTED, Ambiguous, Misread

# In English, German, French and Spanish. Any start of three letters or more will do.
_MONTHS = (
    "january januar jänner janvier enero",
    "february februar février fevrier febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août aout agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre decembre diciembre",
)
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(st|nd|rd|th)\b|\b(of|de)\b")
_NUMERIC = re.compile(r"(\d+)([-/. ]) ?(\d\d?)\2 ?(\d+)\.?", re.ASCII)
_YEAR_FIRST = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)|(\d{4})年(\d\d?)月(\d\d?)日", re.ASCII)
_MONTH_ONLY = re.compile(r"\d{4}[-/]\d\d|\d\d?[-/]\d{4}", re.ASCII)
_CODES = {"d": "%d", "m": "%m", "y": "%Y"}
_MIXED = "Write the whole column one way, such as 2025-01-31."

#: The dates that a text can mean, by layout: "iso", "named", "month", or an order such as "dmy".
Readings = dict[str, datetime]


def readings(text: str) -> Readings:
    """Every date that a text can mean.

    >>> {order: str(day.date()) for order, day in readings("01/02/2024").items()}
    {'dmy': '2024-02-01', 'mdy': '2024-01-02'}
    """
    found = {}
    for layout, (year, month, day) in _fields(_FILLER.sub("", text.lower()).strip()).items():
        if len(year) in (2, 4) and max(len(month), len(day)) <= 2:
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as strptime does
            with suppress(ValueError):
                found[layout] = datetime(century + int(year), int(month), int(day))
    return found


def _fields(text: str) -> dict[str, tuple[str, ...]]:
    """The year, month and day under each layout that the text could have."""
    if match := _NUMERIC.fullmatch(text):
        a, _, b, c = match.groups()
        if len(a) == 4:
            return {"iso": (a, b, c)}
        return {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    if match := _YEAR_FIRST.fullmatch(text):
        return {"iso": tuple(filter(None, match.groups()))}
    numbers = re.findall("[0-9]+", text)
    if _MONTH_ONLY.fullmatch(text):
        return {"month": (*sorted(numbers, key=len, reverse=True), "1")}
    word = re.sub(r"^[-/., 0-9]+|[-/., 0-9]+$", "", text)
    months = [str(n) for n, names in enumerate(_MONTHS, 1) if f" {word}" in f" {names}"]
    if len(word) < 3 or len(months) != 1 or not numbers:
        return {}
    if len(numbers) == 2:
        year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
        return {"named": (year, months[0], day)}
    return {"month": (numbers[0], months[0], "1")} if list(map(len, numbers)) == [4] else {}


def order_of(date_format: str | None) -> str:
    """The order of a format's day, month and year, such as "dmy"."""
    return "".join(re.findall("%([dmyY])", date_format or "")).lower()


def parse_days(texts: list[str], date_format: str | None) -> list[datetime]:
    """The dates under the format, or else under the only layout that fits them all."""
    if date_format and date_format not in COUNTED:
        return _as_told(texts, date_format)
    options = []
    for position, text in enumerate(texts):
        options.append(readings(text))
        if not options[-1]:
            raise _not_a_date(position, text)
    layouts = [layout for layout in options[0] if all(layout in found for found in options)]
    if not layouts:
        raise _mixed(options)
    columns = {layout: [found[layout] for found in options] for layout in layouts}
    # Two-digit years seldom come first: rule that out if it alone runs far into the future.
    soon = datetime.now() + timedelta(days=366)
    if [layout for layout in layouts if max(columns[layout]) > soon] == ["ymd"] != layouts:
        del columns["ymd"]
    first, *others = columns.values()
    differ = [i for i, day in enumerate(first) if any(other[i] != day for other in others)]
    if differ:
        formats = [_format(texts[differ[0]], layout) for layout in columns]
        meanings = " or ".join(f"{days[differ[0]]:%d %B %Y}" for days in columns.values())
        raise Ambiguous(
            differ,
            "has dates whose order of day, month and year is ambiguous",
            f"The first could be {meanings}.",
            date_format=list(formats),
        )
    return first


def _format(text: str, order: str) -> str:
    match = _NUMERIC.search(text)
    assert match  # only dates in digits have more than one reading
    written = match[2].join(_CODES[field] for field in order)
    return written if len(match[4]) == 4 else written.replace("%Y", "%y")


def _not_a_date(position: int, text: str) -> Misread:
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        return Misread(
            [position],
            "has numbers where dates should be",
            "Say if they are a spreadsheet's serial days, or Unix times.",
            date_format=COUNTED,
        )
    return Misread(
        [position],
        "has text that is not a date",
        "Correct it, or give the column's format.",
        date_format=["%d/%m/%Y"],
    )


def _mixed(options: list[Readings]) -> Misread:
    # Show cells that have the fewest readings, since those are the ones that contradict.
    sure = min(range(len(options)), key=lambda i: len(options[i]))
    layout = next(iter(options[sure]))
    other = next(i for i, found in enumerate(options) if layout not in found)
    return Misread(sorted([sure, other]), "mixes ways of writing dates", _MIXED)


def _as_told(texts: list[str], date_format: str) -> list[datetime]:
    order = order_of(date_format)
    days = []
    told: list[int] = []
    iso: list[int] = []
    for position, text in enumerate(texts):
        day = _strptime(text, date_format)
        found = {order: day} if day else readings(text)
        # One format serves a whole file, whose other columns may need none.
        layouts = [order] if order == "ydm" else [order, "iso", "named", "month"]
        layout = next((layout for layout in layouts if layout in found), None)
        if layout is None:
            raise Misread(
                [position],
                f"has text that does not fit {keyword('date_format', date_format)}",
                "Correct it, or give the format that the column has.",
                date_format=(),
            )
        days.append(found[layout])
        (iso if layout == "iso" else told).append(position)
    if order in ("dmy", "mdy") and iso and told:
        early = [day.day <= 12 for day in days]
        if all(early[i] for i in iso) and not any(early[i] for i in told):
            raise Misread(
                sorted([iso[0], told[0]]),
                "mixes real dates and text, as when a spreadsheet has swapped days and months",
                "Export it again from its source.",
            )
    return days


def _strptime(text: str, date_format: str) -> datetime | None:
    if text.isdigit() and re.fullmatch("(%[dmyY])+", date_format):
        # A spreadsheet drops the leading zero of 01022024.
        text = text.zfill(len(datetime(2000, 1, 1).strftime(date_format)))
    for form in dict.fromkeys([date_format, re.sub(r"[ T,:_]*%[HI].*", "", date_format)]):
        if "%y" in form.lower():
            with suppress(ValueError):
                return datetime.strptime(text, form).replace(tzinfo=None)
    return None
