"""How a message names an option: as the reader would type it, in Python or as a flag.

The choice is made while the message is being written, so no finished text is ever rewritten.
"""

import math
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, Token
from numbers import Integral, Real

_FLAGS = ContextVar("flags", default=False)


def keyword(name: str, value: object = None) -> str:
    """An option, with a value if one is given, for an error or a note.

    >>> print(keyword("as_of"), keyword("period", "28 days"), keyword("keep", ["a", "b"]))
    `as_of` period="28 days" keep=["a", "b"]
    >>> with as_flags():
    ...     print(keyword("as_of"), keyword("period", "28 days"), keyword("keep", ["a", "b"]))
    --as-of --period '28 days' --keep a,b
    """
    if not in_flags():
        return f"`{name}`" if value is None else f"{name}={python(value)}"
    if value is None or isinstance(value, bool):
        return flag(f"no_{name}" if value is False else name)
    text = typed(value)
    return f"{flag(name)}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def flag(name: str) -> str:
    """An option's name on the command line."""
    return "--" + name.replace("_", "-")


def in_flags() -> bool:
    """Whether the reader types flags, for advice that differs by more than an option's spelling."""
    return _FLAGS.get()


def use_flags(wanted: bool) -> Token[bool]:
    """Choose for the rest of the current thread or task."""
    return _FLAGS.set(wanted)


@contextmanager
def as_flags(wanted: bool = True) -> Iterator[None]:
    """Have the messages that are written inside the block name flags."""
    token = use_flags(wanted)
    try:
        yield
    finally:
        _FLAGS.reset(token)


def python(value: object) -> str:
    """A value as Python source, in which text can only ever be text. So are dates and paths.

    >>> print(python({"A": 0.5, 'say "B"': [True, None]}))
    {"A": 0.5, 'say "B"': [True, None]}
    """
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{python(k)}: {python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(python, value)) + "]"
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, Real):
        plain = int(value) if isinstance(value, Integral) else float(value)
        return repr(plain) if math.isfinite(plain) else f'float("{plain}")'
    text = str(value)
    written = str.__repr__(text)
    return written if '"' in text else f'"{written[1:-1]}"'


def typed(value: object) -> str:
    """A value as it is typed after a flag, or into a box."""
    if isinstance(value, Mapping):
        lists = {key: each if isinstance(each, list) else [each] for key, each in value.items()}
        value = [
            key if item is None else f"{key}={item}"
            for key, items in lists.items()
            for item in items
        ]
    if not isinstance(value, list | tuple):
        return str(value)
    # `Option.parse` reads a list as a line of CSV.
    items = map(str, value)
    return ",".join('"' + i.replace('"', '""') + '"' if {",", '"'} & set(i) else i for i in items)
