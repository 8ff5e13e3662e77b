"""The user's tables, and the Python that refers to them."""

import ast
import inspect
import linecache
import os
import re
import secrets
import traceback
from collections import ChainMap
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from valuekm.core.errors import DataError, unknown
from valuekm.core.options import is_url
from valuekm.frontend.calls import found, literal

Namespace = Mapping[str, Any]
#: The variables that a call could see. The last of its maps is that of a new cell, and stays live.
Scopes = ChainMap[str, Any]

#: An expression with one of these in it may give another table when it is run again.
_UNREPEATABLE = re.compile(r"\b(sample|shuffle|random|\w*rng|next|pop|now|today|read_clipboard)\b")
_HELD: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Given:
    """An argument, with the expression that gave it, if known, and the variables it read."""

    value: Any
    expression: str = ""
    reads: Namespace = field(default_factory=dict)

    @property
    def is_file(self) -> bool:
        return isinstance(self.value, str | os.PathLike) and not is_url(self.value)


@dataclass(frozen=True)
class Named:
    """What stands for a value in code."""

    #: A variable, or a path in quotes.
    name: str
    #: The lines that must come first, where no variable holds it, and the variables that they read.
    definition: str = ""
    reads: tuple[str, ...] = ()


def scopes_of(frame: FrameType) -> Scopes:
    """A frame's variables, and then those of the notebook, if a cell led to it."""
    local = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    callers = (caller.f_globals for caller, _ in traceback.walk_stack(frame))
    notebook = getattr(get_ipython(), "user_ns", None)
    cell = next((each for each in callers if each is notebook), frame.f_globals)
    return ChainMap(local, frame.f_globals, cell)


def written(frame: FrameType, function: object) -> dict[str, ast.expr]:
    """The arguments of a frame's call of a function, as they were typed; the first is "data"."""
    at = inspect.getframeinfo(frame, context=0).positions
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    with suppress(SyntaxError, LookupError, AttributeError):
        for call in ast.walk(ast.parse(source)):
            if (
                isinstance(call, ast.Call)
                and at is not None
                and (call.end_lineno, call.end_col_offset) == (at.end_lineno, at.end_col_offset)
                and found(ast.unparse(call.func), scopes_of(frame)) is function
            ):
                first = [("data", a) for a in call.args[:1] if not isinstance(a, ast.Starred)]
                return dict(first + [(each.arg, each.value) for each in call.keywords if each.arg])
    return {}


def given(value: Any, expression: ast.expr | None, namespace: Namespace) -> Given:
    """A value, with its expression if that should give it again."""
    text = ast.unparse(expression) if expression else ""
    if (
        expression is None
        or is_url(text)
        or (_UNREPEATABLE.search(text) and "random_state=" not in text)
    ):
        return Given(value)
    names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
    return Given(value, text, {name: namespace[name] for name in names if name in namespace})


def named_in(source: Given, scopes: Scopes, role: str) -> Named:
    """How a new cell can get a value: by its variable, by its expression, or else from `held`."""
    value, cell = source.value, scopes.maps[-1]
    if source.is_file:
        return Named(literal(value))
    names = [name for name, each in _variables(scopes).items() if each is value]
    if visible := [name for name in names if cell.get(name) is value]:
        return Named(source.expression if source.expression in visible else visible[0])
    # Code that took the name of another table would overwrite it.
    name = unused(names[0], cell) if names else unused(role, scopes)
    same = all(n in cell and cell[n] is each and n[0] != "_" for n, each in source.reads.items())
    if source.expression and same:
        return Named(name, f"{name} = {source.expression}", tuple(source.reads))
    # At random, so that code from an earlier kernel fails and does not find another table.
    key = next((key for key, each in _HELD.items() if each is value), secrets.token_hex(4))
    _HELD[key] = value
    line = f'{name} = held("{key}")  # as given to the explorer, until the kernel restarts'
    return Named(name, f"from {__name__} import held\n{line}")


def held(key: str) -> Any:
    """What an explorer was given, for code that has no other way to it."""
    if key not in _HELD:
        raise DataError("The kernel that held this has gone. Put your own table in its place.")
    return _HELD[key]


def is_expression(word: str, namespace: Namespace) -> bool:
    """Whether a word in a magic is Python that starts from a variable, and no file's name."""
    parts = re.match(r"\(*(\w+)(?:\.(\w+))?([\[(]?)", word)
    if parts is None or parts[1] not in namespace or os.path.exists(word):  # noqa: PTH110
        return False
    return bool(parts[3]) or parts[2] in dir(namespace[parts[1]])


def look_up(word: str, namespace: Namespace) -> Any:
    """What a word in a magic stands for: a variable's value, or else a path."""
    if word in namespace:
        return namespace[word]
    if is_expression(word, namespace):
        raise DataError(f'"{word}" is an expression. Assign it to a variable, and give that.')
    if word.isidentifier() and not os.path.exists(word):  # noqa: PTH110 (it never raises)
        if tables := tables_in(namespace):
            raise unknown("variable or file", word, tables)
        raise DataError(f'No variable or file "{word}". Run the cell that makes it.')
    return word


def tables_in(namespace: Namespace) -> dict[str, Any]:
    """The variables that hold tables."""
    return {
        name: value
        for name, value in _variables(namespace).items()
        if isinstance(value, pd.DataFrame) or hasattr(type(value), "__arrow_c_stream__")
        if not isinstance(value, pd.Series)
    }


def unused(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores after it as make it free."""
    return unused(f"{name}_", taken) if name in taken else name


def _variables(namespace: Namespace) -> dict[str, Any]:
    """IPython keeps earlier outputs under names such as `_3`, which no script can rely on."""
    return {name: value for name, value in dict(namespace).items() if not name.startswith("_")}
