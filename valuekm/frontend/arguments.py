"""Read a list of arguments as options. The command line and the magics share this parser."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Group, MissingArgumentError, Parameter

from valuekm.core.errors import DataError
from valuekm.core.options import (
    GROUPS,
    OPTIONS,
    Option,
    Options,
    Typed,
    check_names,
    number,
    truth,
    whole,
)


@dataclass(frozen=True)
class Arguments:
    """What was typed."""

    #: The arguments that belong to no flag, such as a template's name and a file.
    words: tuple[str, ...]
    #: Each flag's `Typed` text, or its truth if it takes none.
    flags: dict[str, Any]

    def options(self, accepted: Sequence[str], taker: str) -> Options:
        """The flags' values, if every flag is among the accepted names."""
        check_names(self.flags, accepted, taker)
        return Options(
            {
                name: OPTIONS[name].parse(name, typed) if isinstance(typed, Typed) else typed
                for name, typed in self.flags.items()
            }
        )


def parse(tokens: Sequence[str], switches: Iterable[str] = ()) -> Arguments:
    """Parse arguments, raising `DataError` and never exiting.

    `switches` names further flags that take no value, which are no options.

    >>> parse(["orders.csv", "--by", "country,cohort", "--final"]).flags
    {'by': 'country,cohort', 'final': True}
    """
    # Declaring an option costs more than parsing it, so only those that were typed are declared.
    typed = {_name(token) for token in tokens if token.startswith("-")}
    names = {name: OPTIONS[name] for name in OPTIONS if name in typed or f"no_{name}" in typed}
    app = App(default_command=command(names, switches), help_flags=(), version_flags=())
    try:
        bound = app.parse_args(list(tokens), exit_on_error=False, print_error=False)[1]
    except CycloptsError as error:
        if isinstance(error, MissingArgumentError):  # a misspelt switch seems to lack its value
            check_names(sorted(typed - set(names) & _bare(tokens)), [*OPTIONS, *switches], "")
        raise DataError(str(error)) from None
    return _collect(*bound.args, **bound.kwargs)


def command(options: Mapping[str, Option], switches: Iterable[str] = ()) -> Callable[..., None]:
    """The signature `(*words, NAMES, SWITCHES, **flags)`, which cyclopts binds and describes."""
    kinds = inspect.Parameter
    hidden = Annotated[str, Parameter(show=False)]
    parameters = [kinds("words", kinds.VAR_POSITIONAL, annotation=hidden)]
    groups = [Group(title, sort_key=place) for place, title in enumerate(GROUPS)]
    homes = {name: group for group in groups for name in GROUPS[group.name]}
    other = Group("Other options", sort_key=len(groups))
    for name, option in options.items():
        annotation = _annotation(name, option, homes.get(name, other))
        parameters.append(kinds(name, kinds.KEYWORD_ONLY, default=None, annotation=annotation))
    parameters += [kinds(s, kinds.KEYWORD_ONLY, default=False, annotation=bool) for s in switches]
    parameters.append(kinds("flags", kinds.VAR_KEYWORD, annotation=hidden))

    def unused() -> None: ...

    unused.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    unused.__annotations__ = {each.name: each.annotation for each in parameters}
    return unused


def describe(option: Option) -> str:
    """An option's help, with its choices and default."""
    text = option.help
    if option.choices:
        text += f" [{' | '.join(option.choices)}]"
    if option.default is not None and option.read is not truth:
        text += f" (default: {option.default})"
    return text.strip()


def _annotation(name: str, option: Option, group: Group) -> Any:
    """cyclopts finds each option's text. `Option.parse` reads it, as it does a parameter file's."""
    kinds = {"column": "COLUMN", "file": "PATH", "companion": "[PATH]"}
    metavar = kinds.get(option.kind, "N" if option.read in (number, whole) else "VALUE")
    shared = Parameter(help=describe(option), group=group, alias="-o" if name == "output" else None)
    if option.read is truth:
        return Annotated[bool | None, shared]
    if name == "rows":  # it may be given once for each column
        return Annotated[
            list[str] | None,
            shared,
            Parameter(negative=(), json_list=False, metavar="COLUMN=VALUE"),
        ]
    if option.kind == "companion":
        optional = Parameter(consume_multiple=True, negative=(), json_list=False, metavar=metavar)
        return Annotated[list[str] | None, shared, optional]
    return Annotated[str | None, shared, Parameter(metavar=metavar)]


def _collect(*words: str, **flags: Any) -> Arguments:
    def typed(value: Any) -> Any:
        if isinstance(value, list):  # a flag that may stand alone, or be given again
            value = ",".join(value) if value else True
        return Typed(value) if isinstance(value, str) else value

    return Arguments(words, {name.replace("-", "_"): typed(value) for name, value in flags.items()})


def _name(token: str) -> str:
    name = token.partition("=")[0].lstrip("-").replace("-", "_")
    return "output" if name == "o" else name


def _bare(tokens: Sequence[str]) -> set[str]:
    """The flags that no value follows."""
    following = [*tokens[1:], "--"]
    return {_name(t) for t, after in zip(tokens, following, strict=True) if after.startswith("--")}
