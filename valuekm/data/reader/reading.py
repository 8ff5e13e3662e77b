"""The choices that settle an ambiguous file, and what a parser raises when it cannot go on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from numpy.typing import ArrayLike

from valuekm.core.errors import DataError, Settling, one_of
from valuekm.core.keywords import in_flags, keyword

#: The values of `date_format` for dates that are stored as a count.
COUNTED = ("excel", "unix")


Decimal = Literal[".", ","]
Twinning = Literal["merge", "keep"]


@dataclass(frozen=True)
class Reading:
    """The keywords of `read`, checked. None leaves the choice to the data."""

    sheet: str | int | None = None
    encoding: str | None = None
    decimal: Decimal | None = None
    date_format: str | None = None
    labels: Twinning | None = None
    id_case: Twinning | None = None

    def __post_init__(self) -> None:
        for option, kind in {"decimal": Decimal, "labels": Twinning, "id_case": Twinning}.items():
            if (value := getattr(self, option)) is not None:
                one_of(option, value, get_args(kind))
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError):
                raise DataError(
                    f'No encoding "{self.encoding}". Use a name such as "utf-8" or "cp1251".',
                    {"encoding": ()},
                ) from None
        if self.date_format not in (None, *COUNTED) and not _is_format(str(self.date_format)):
            raise DataError(
                f"{keyword('date_format', self.date_format)} does not place a year and a month. "
                'Use strptime codes such as "%d/%m/%Y", or "excel" or "unix" for numbers.',
                {"date_format": ()},
            )


def _is_format(form: str) -> bool:
    """Whether a year and a month survive being written and read back."""
    month = datetime(2001, 2, 1, tzinfo=UTC)
    try:
        return datetime.strptime(month.strftime(form), form).date() == month.date()
    except (ValueError, re.error):  # the latter for a code that stands twice
        return False


class Misread(Exception):
    """Cells that cannot be read. The table adds the column's name and the rows' numbers."""

    def __init__(self, rows: ArrayLike, problem: str, fix: str, **options: Sequence[str]) -> None:
        super().__init__(rows, problem, fix)
        self.rows, self.problem, self.fix, self.options = rows, problem, fix, options


class Ambiguous(Misread):
    """Cells that can be read in several ways."""


def with_advice(message: str, options: Settling) -> str:
    """A message, and then how to give the keywords of `read` that would settle it.

    >>> with_advice("Say which.", {"decimal": (".", ",")})
    'Say which. Pass vk.read(data, decimal=".") or decimal=",".'
    """
    ways = [keyword(option, value) for option, values in options.items() for value in values]
    if not ways:
        return message
    if not in_flags():
        ways[0] = f"vk.read(data, {ways[0]})"
    return f"{message} Pass {' or '.join(ways)}."


def ambiguous(message: str, **options: Sequence[str]) -> DataError:
    """The error for a file that one of `read`'s keywords would settle."""
    return DataError(with_advice(message, options), options)


def unreadable(path: object, error: Exception) -> DataError:
    """The error for a file that the system or Arrow cannot open."""
    cause = getattr(error, "strerror", None) or error
    return DataError(f'"{path}" cannot be read ({cause}). Check that it is complete and yours.')
