"""The options of functions, read off their signatures."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from valuekm.core.options import OPTIONS, Option, Options, number, truth, whole
from valuekm.frontend.calls import Function, found, is_default

_READERS = {bool: truth, int: whole, float: number}


def options_of(*functions: str | Function) -> dict[str, Option]:
    """Each parameter after the data, with its default and choices, and its help if it has any."""
    options: dict[str, Option] = {}
    for parameter in (each for function in functions for each in _parameters(function)):
        kinds = _kinds(parameter.annotation)
        reader = next((_READERS[kind] for kind in kinds if kind in _READERS), str)
        option = replace(
            OPTIONS.get(parameter.name) or Option("", reader),
            default=None if parameter.default is parameter.empty else parameter.default,
            choices=tuple(c for k in kinds if get_origin(k) is Literal for c in get_args(k)),
        )
        options.setdefault(parameter.name, option)
    return options


def changed(options: Options, known: Mapping[str, Option]) -> Options:
    """Only the options that are known, and not at their defaults."""
    given = options.given(known).items()
    return Options({k: v for k, v in given if not is_default(v, known[k].default)})


def required(function: str | Function) -> list[str]:
    """The options that have no default."""
    return [each.name for each in _parameters(function) if each.default is each.empty]


def _parameters(function: str | Function) -> list[inspect.Parameter]:
    return list(inspect.signature(found(function)).parameters.values())[1:]


def _kinds(annotation: Any) -> list[Any]:
    union = get_origin(annotation) in (Union, UnionType)
    return [
        kind for kind in (get_args(annotation) if union else [annotation]) if kind is not NoneType
    ]
