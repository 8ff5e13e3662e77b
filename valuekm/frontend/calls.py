"""Public calls as data: to be run, and printed as the Python that does the same.

Every front end goes through here, so the code that it shows is the code that ran.
"""

import datetime
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any

import valuekm as vk
from valuekm.core.keywords import python

Function = Callable[..., Any]

_LINE = 88
_PERSON = re.compile(
    r"(?i:(^|[\W_]|subj)id|customer|mail|user|patient|subject|barcode|name)$|[a-z]I[dD]$"
)


@dataclass(frozen=True)
class Variable:
    """An argument that is the result of an earlier call, or the data."""

    name: str


@dataclass(frozen=True, eq=False)
class Call:
    """`result = function(*arguments, **keywords)`."""

    result: str
    #: A dotted name that begins with `vk` or with a variable, or a function from elsewhere.
    function: str | Function
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """The call as Python. A value with no literal form appears as its keyword's name."""
        parts = [literal(value, "data") for value in self.arguments]
        parts += [f"{name}={literal(value, name)}" for name, value in self.keywords.items()]
        name = self.function if isinstance(self.function, str) else self.function.__name__
        head = f"{self.result} = {name}(" if self.result else f"{name}("
        if len(head + ", ".join(parts)) < _LINE:
            return f"{head}{', '.join(parts)})"
        return "\n".join([head, *(f"    {part}," for part in parts), ")"])

    def bind(self, variables: Mapping[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
        """The function, the arguments and the keywords."""

        def value(given: Any) -> Any:
            return variables[given.name] if isinstance(given, Variable) else given

        keywords = {name: value(given) for name, given in self.keywords.items()}
        arguments = [value(given) for given in self.arguments]
        return found(self.function, variables), arguments, keywords

    def renamed(self, names: Mapping[str, str]) -> "Call":
        """The call, with other names for some of the variables that it reads or sets."""

        def swap(value: Any) -> Any:
            if isinstance(value, Variable):
                return Variable(names.get(value.name, value.name))
            return value

        function = self.function
        if isinstance(function, str):
            root, dot, rest = function.partition(".")
            function = names.get(root, root) + dot + rest
        return replace(
            self,
            result=names.get(self.result, self.result),
            function=function,
            arguments=tuple(map(swap, self.arguments)),
            keywords={name: swap(value) for name, value in self.keywords.items()},
        )


def found(function: str | Function, variables: Mapping[str, Any] | None = None) -> Any:
    """What a dotted name stands for."""
    if not isinstance(function, str):
        return function
    root, *path = function.split(".")
    return reduce(getattr, path, {"vk": vk, **(variables or {})}[root])


class Script:
    """The calls that have been made, and their results by name.

    A call that a script with the same `memory` made on the very same objects is not made again.
    """

    def __init__(self, data: Any, memory: dict[str, Any] | None = None) -> None:
        self.calls: list[Call] = []
        self.variables = {"data": data}
        self._memory = {} if memory is None else memory

    def run(self, *calls: Call) -> Any:
        """Make the calls, and give the last one's result."""
        result = None
        for call in calls:
            function, arguments, keywords = call.bind(self.variables)
            given = [getattr(function, "__self__", None), *arguments, *keywords.values()]
            key = [call.code, *(literal(v) if is_literal(v) else id(v) for v in given)]
            if self._memory.get(call.result, [None])[0] != key:
                # Holding what was given keeps its ids from being used again.
                made = function(*arguments, **keywords)
                if call.function == "vk.read":
                    from valuekm.data.reader.read import unseen

                    made = unseen(made)
                self._memory[call.result] = key, given, made
            result, names = self._memory[call.result][2], call.result.split(", ")
            self.variables.update(zip(names, result if names[1:] else [result], strict=True))
            self.calls.append(call)
        return result

    def call(self, result: str, function: Any, *arguments: Any, **keywords: Any) -> Any:
        """Make a call, given as a name in `vk` or as a method, on earlier results."""
        names = {id(value): name for name, value in self.variables.items()}
        defaults = inspect.signature(found(function)).parameters
        if not isinstance(function, str):
            function = f"{names[id(function.__self__)]}.{function.__name__}"
        given = tuple(v if is_literal(v) else Variable(names[id(v)]) for v in arguments)
        chosen = {k: v for k, v in keywords.items() if not is_default(v, defaults[k].default)}
        return self.run(Call(result, function, given, chosen))


def code(calls: Iterable[Call | str]) -> str:
    """The calls, and any lines between them, as a script."""
    calls = list(calls)
    others = (c.function for c in calls if isinstance(c, Call) and callable(c.function))
    imports = dict.fromkeys(f"from {each.__module__} import {each.__name__}" for each in others)
    lines = (call if isinstance(call, str) else call.code for call in calls)
    return "\n".join(["import valuekm as vk", *imports, "", *lines])


def without_paths(call: Call) -> Call:
    """The call with a variable in place of any file, query or ids, for a page to pass on."""
    if call.result == "roster_table":
        return replace(call, arguments=(Variable("roster"),))

    def hidden(name: str, value: Any) -> Any:
        private = is_private(name, value) or name == "roster" or names_file(value)
        return Variable(name) if private and not isinstance(value, Variable) else value

    return replace(call, keywords={k: hidden(k, v) for k, v in call.keywords.items()})


def is_private(name: str, value: Any) -> bool:
    """Whether an option is a query, or a choice of rows by ids."""
    columns = value if name == "rows" and isinstance(value, Mapping) else ()
    return name == "query" or any(_PERSON.search(str(column)) for column in columns)


def names_file(value: Any) -> bool:
    """Whether a value is a path object, or text that leads to something through a folder."""
    if isinstance(value, str):
        return bool(os.path.dirname(value)) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111, PTH120
    return isinstance(value, os.PathLike)


def is_default(value: Any, default: Any) -> bool:
    return value is None or (isinstance(value, str | Real) and value == default)


def is_literal(value: Any) -> bool:
    """Whether `literal` can write the value out."""
    if isinstance(value, list | tuple | dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return all(map(is_literal, items))
    return value is None or isinstance(value, str | Real | datetime.date | os.PathLike)


def literal(value: Any, otherwise: str = "...") -> str:
    """A value as Python source, or `otherwise` for an object that cannot be written out."""
    if isinstance(value, Variable):
        return value.name
    return python(value) if is_literal(value) else otherwise
