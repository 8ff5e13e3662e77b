"""The one error users see, and the phrases its messages share."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from valuekm.core.keywords import keyword

T = TypeVar("T")
Settling = Mapping[str, Sequence[Any]]


class DataError(ValueError):
    """Something is wrong with the input. The message says what, and then what to do.

    Attributes:
        options: The options that would settle it, each with the values that it suggests, if any.
        rows: The rows at fault, as the message numbers them, but all of them.

    >>> import valuekm as vk
    >>> try:
    ...     vk.kaplan_meier(time=[3, 5], event=["dead", "alive"])
    ... except vk.DataError as error:
    ...     list(error.options)
    ['event_value']
    """

    def __init__(
        self, message: str, options: Settling | None = None, rows: Iterable[Any] = ()
    ) -> None:
        super().__init__(message)
        self.options, self.rows = dict(options or {}), list(rows)


def quoted(values: Iterable[object], most: int = 3) -> str:
    """List a few values for a message.

    >>> quoted(["a", "b", "c", "d", "e"])
    '"a", "b", "c" and 2 more'
    """
    names = [f'"{value}"' for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(kind: str, name: object, choices: Iterable[object]) -> DataError:
    """The error for a name that is not among the choices, with the nearest one if any is near.

    >>> print(unknown("column", "ammount", ["id", "amount"]))
    No column "ammount". Did you mean "amount"?
    """
    spelled = {str(choice).casefold(): choice for choice in choices}
    near = get_close_matches(str(name).casefold(), spelled, n=1, cutoff=0.7)
    if near:
        return DataError(f'No {kind} "{name}". Did you mean "{spelled[near[0]]}"?')
    return DataError(f'No {kind} "{name}". Choose from {quoted(spelled.values(), most=12)}.')


def one_of(option: str, value: T, choices: Sequence[T]) -> T:
    """Return an option's value, if it is one of the choices."""
    if value not in choices:
        raise unknown(option, value, choices)
    return value


def find_label(kind: str, wanted: object, labels: Sequence[object]) -> int:
    """The position of a label. A command line gives text, so "1" finds the label 1."""
    for same in (
        lambda label: label == wanted,
        lambda label: spelling(label) == spelling(wanted),
    ):
        matches = [position for position, label in enumerate(labels) if same(label)]
        if len(matches) == 1:
            return matches[0]
    raise unknown(kind, wanted, labels)


def spelling(label: object) -> str:
    """A label as text, without the differences that typing it out can make."""
    return str(label).strip().casefold().removesuffix(".0").removesuffix(" 00:00:00")


def check_level(level: float) -> float:
    """Return a confidence level, if it is one."""
    if not 0 < level < 1:
        raise DataError(
            f"{keyword('level')} is {level}, and must lie between 0 and 1. For 95%, give 0.95."
        )
    return level
