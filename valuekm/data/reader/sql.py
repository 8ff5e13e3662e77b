"""What all queries have in common: they only read, and their text is never repeated."""

import os
import re
from typing import Any

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword

_COMMENT = r"--[^\n]*|/\*.*?\*/"
_NAME = r"""\w+|"[^"]*"|`[^`]*`|\[[\w ]+\]"""
_DOLLARS = r"\$(?P<tag>\w*)\$.*?\$(?P=tag)\$"
#: Text in quotes, as dialects read it without and with backslashes as escapes.
_TEXTS = (r"'[^']*'", r"'(?:[^'\\]|\\.)*'")
_READS = re.compile(r"[\s(]*(select|with|from|values|table|pivot|unpivot)\b", re.IGNORECASE)
_WRITES = re.compile(
    r";\s*[^\s;]|(?<![.\w])(?<!as )(insert|update|delete|merge|into)\b", re.IGNORECASE
)
_COLUMN = rf"(?:\w+\.)?(?:{_NAME})"
#: Columns that are only passed on, or grouped by.
_LISTED = re.compile(
    rf"(?:\bselect|\bdistinct|,)\s*{_COLUMN}\s*(?=,|from\b)"
    rf"|\bgroup by\s+{_COLUMN}(?:\s*,\s*{_COLUMN})*",
    re.IGNORECASE,
)


def _blanked(query: str, *kinds: str, quoted_text: str = _TEXTS[0]) -> str:
    """The query with spaces in place of its "comment", "text" or quoted "name" parts."""
    parts = (
        rf"(?P<comment>{_COMMENT})|(?P<text>{quoted_text}|{_DOLLARS})|(?P<name>(?!\w)(?:{_NAME}))"
    )

    def blank(found: re.Match[str]) -> str:
        return " " * len(found[0]) if any(found[kind] for kind in kinds) else found[0]

    return re.sub(parts, blank, query, flags=re.DOTALL)


def uses(query: str, name: object) -> bool:
    """Whether a query does more with a column than pass it on.

    >>> [uses("select a, b - c as d from data where e > 0 -- f", name) for name in "abcef"]
    [False, True, True, True, False]
    """
    code = _LISTED.sub(" ", _blanked(query, "comment", "text"))
    return bool(re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", code, re.IGNORECASE))


def files_in(query: str) -> list[str]:
    """The paths in quotes that stand where tables do."""
    found = re.findall(r"(?i)(?<!distinct )\b(?:from|join)\s+'([^']+)'", _blanked(query, "comment"))
    return [path for path in found if os.path.exists(path)]  # noqa: PTH110 (it never raises)


def statement(query: Any) -> str:
    """One SELECT, without its semicolon. A connection that the user opened may allow writing."""
    text = query if isinstance(query, str) else ""
    bare, other = (_blanked(text, "comment", "text", "name", quoted_text=each) for each in _TEXTS)
    if not _READS.match(bare) or _WRITES.search(bare) or _WRITES.search(other):
        raise DataError(
            f"{keyword('query')} must be one SELECT statement, as text, and must not write. "
            "Nothing was run.",
            {"query": ()},
        )
    # A driver may put it in brackets, which a comment at its end would swallow.
    return text[: len(bare.partition(";")[0])] + "\n"


def failure(error: Exception, query: str, fix: str = "") -> DataError:
    """A database's complaint. Its later lines quote the query, as its first may."""
    cause = str(error).replace(query.strip(), "…").strip().partition("\n")[0].rstrip(".:! ")
    message = f"The query failed, and nothing was read: {cause or type(error).__name__}. {fix}"
    return DataError(message.strip(), {"query": ()})


def quote_identifier(name: object) -> str:
    """Quote a column's name for a query."""
    return '"' + str(name).replace('"', '""') + '"'
