"""Reading which rows are events, without ever guessing a coding."""

import re
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from valuekm.core.arrays import Bools
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted, unknown
from valuekm.core.keywords import keyword
from valuekm.core.options import listed
from valuekm.data.reader.tables import Table
from valuekm.data.reader.text import MISSING_WORDS

_YES = frozenset({1.0, "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si"})
_NO = frozenset({0.0, "no", "n", "falsch", "nein", "faux", "non", "falso"})
# "None" is how many tables say that nothing happened.
_UNKNOWN = MISSING_WORDS - {"none"}
_CENSORING = re.compile(r"\w*cnsr|cens|(is|right)?censor\w*")
# A name with one of these words says that 1 may mean "no event".
_NO_EVENT = re.compile(rf"{_CENSORING.pattern}|(is)?(alive|active)|survived|retained")
_ROLES = {
    "event_value": ("event values", "An event"),
    "competing": ("competing values", "A competing event"),
}


class Events(NamedTuple):
    """An event column. A missing value did not happen."""

    happened: Bools
    missing: Bools
    lines: Audit = ()
    #: The rows that ended in something that rules the event out; None if no value was named so.
    competing: Bools | None = None


def read_events(
    table: Table, name: Hashable, event_value: object = None, competing: object = None
) -> Events:
    """Read a 0/1 column in any spelling, or any column once `event_value` names its events.

    Where several other values remain, `competing` must say which are not censoring, if any.
    """
    column, title = table.values(name), words(table.find(name))
    rivals = [value for value in listed(competing) if value != ""]
    if event_value is None:
        if any(_NO_EVENT.fullmatch(word) for word in title):
            raise DataError(
                f'The name of column "{name}" suggests that 1 means no event. Say which value is '
                f"an event: {keyword('event_value', 0)} if 1 means censored, and "
                f"{keyword('event_value', 1)} if it does not.",
                {"event_value": (0, 1)},
            )
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf" and not rivals:
            flags = column.to_numpy()
            ones = flags == 1
            if np.count_nonzero(ones) + np.count_nonzero(flags == 0) == len(flags):
                return Events(ones, np.zeros(len(flags), bool))

    codes, uniques = pd.factorize(column)
    named = set(map(_spelling, [*listed(event_value), *rivals]))
    if blanks := [v for v in uniques if _spelling(v) in _UNKNOWN - named]:
        codes, uniques = pd.factorize(column.mask(column.isin(blanks)))
    values = uniques.tolist()
    is_rival, lines = _named("competing", name, rivals, values)
    if event_value is None:
        meanings = yes_or_no(values)
        is_event = [meaning is True for meaning in meanings]
        odd = [c for c, meaning in enumerate(meanings) if meaning is None and not is_rival[c]]
        if odd:
            raise table.refuse(
                name,
                np.flatnonzero(np.isin(codes, odd)),
                "is not coded 0/1 or yes/no",
                f"Say with {keyword('event_value')} which of its values ({quoted(values, 8)}) "
                "are events.",
                event_value=values[:8],
            )
    elif not listed(event_value):
        raise DataError(
            f"{keyword('event_value')} is empty. Give the values that mark an event.",
            {"event_value": ()},
        )
    else:
        is_event, own = _named("event_value", name, listed(event_value), values)
        lines = own + lines

    roles = list(zip(values, is_event, is_rival, strict=True))
    if both := [value for value, event, rival in roles if event and rival]:
        raise DataError(
            f'{quoted(both)} in column "{name}" cannot be both the event and a competing one. '
            f"Keep in {keyword('competing')} only what rules the event out, such as a death.",
            {"competing": ()},
        )
    rest = [value for value, event, rival in roles if not (event or rival)]
    # In CDISC's CNSR the event is 0, and every other code is a reason for censoring.
    reasons = named == {0} and any(_CENSORING.fullmatch(word) for word in title)
    if competing is None and _several(rest) and not reasons:
        raise _unexplained(name, rest)
    if rest and (rivals or _several(rest)):
        detail = f'Censored are {quoted(rest, 8)} in "{name}".'
        lines += (AuditLine("censoring values", len(rest), detail),)
    happened, competed = (np.array([*marks, False]) for marks in (is_event, is_rival))
    return Events(happened.take(codes), codes < 0, lines, competed.take(codes) if rivals else None)


def words(name: object) -> list[str]:
    """The words of a column's name.

    >>> words("os.days"), words("FollowUpMonths"), words("Time (YEARS)")
    (['os', 'days'], ['follow', 'up', 'months'], ['time', 'years'])
    """
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def normalize_name(name: object) -> str:
    """Return a column's name, or a label, as lower-case words with a space between them."""
    return " ".join(words(name))


def _named(
    option: str, name: Hashable, given: list[Any], values: list[Any]
) -> tuple[list[bool], Audit]:
    """Which of a column's values an option names, and the audit lines that say so."""
    if not given:
        return [False] * len(values), ()
    spellings, wanted = ([_spelling(value) for value in each] for each in (values, given))
    meanings, meant = yes_or_no(values), yes_or_no(given)
    if None not in meanings + meant:  # so that 0 finds "no"
        spellings, wanted = [_spelling(m) for m in meanings], [_spelling(m) for m in meant]
    is_named = [spelling in wanted for spelling in spellings]

    absent = {s: value for value, s in zip(given, wanted, strict=True) if s not in spellings}
    others = [spelling for spelling in spellings if spelling not in wanted]
    for spelling, value in absent.items():
        if _is_mistake(spelling, others, any(is_named), spare=1 + (option == "competing")):
            raise DataError(
                f'{keyword(option)} matches no row of column "{name}". '
                f"{unknown('value', value, values)}",
                {option: values[:8]},
            )
    item, what = _ROLES[option]
    lines = [AuditLine(item, len(given), f'{what} is {quoted(given, 8)} in "{name}".')]
    if absent:
        detail = f'No row has {quoted(absent.values())} in "{name}".'
        lines.append(AuditLine(f"{item} not found", len(absent), detail, notable=True))
    return is_named, tuple(lines)


def _several(values: list[Any]) -> bool:
    """Whether some values mean more than one thing."""
    spellings = [_spelling(value) for value in values]
    return len({0.0 if spelling in _NO else spelling for spelling in spellings}) > 1


def _unexplained(name: Hashable, rest: list[Any]) -> DataError:
    rest = sorted(rest, key=str)
    return DataError(
        f'Beside the event, column "{name}" holds {quoted(rest, 8)}. Censoring one that rules the '
        f"event out, such as a death, would overstate the risk. Name any such values in "
        f"{keyword('competing')}, or give {keyword('competing', [])} if all are censoring.",
        {"competing": rest[:8]},
    )


def yes_or_no(values: Iterable[object]) -> list[bool | None]:
    """Yes, no or neither. Beside anything else, "F" is as likely to be a failure as false."""
    spellings = [_spelling(value) for value in values]
    if set(spellings) <= {"t", "f"}:
        return [spelling == "t" for spelling in spellings]
    return [True if s in _YES else False if s in _NO else None for s in spellings]


def _is_mistake(absent: float | str, others: list[float | str], found: bool, spare: int) -> bool:
    """Whether a value that no row has is a slip, and not an event yet to happen.

    `spare` other values are to be expected: one for censoring, and one for the event if this
    is not it.
    """
    if isinstance(absent, str) and get_close_matches(absent, map(str, others[:1000]), cutoff=0.75):
        return True
    return not found and (len(others) > spare or any(type(o) is not type(absent) for o in others))


def _spelling(value: object) -> float | str:
    """One form for 2, 2.0 and "2", for True and "TRUE", and for "Dead" and "dead "."""
    text = str(value).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
