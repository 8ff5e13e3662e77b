"""`Analysis`: all that a front end knows of one."""

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from valuekm.core.errors import one_of
from valuekm.core.keywords import keyword
from valuekm.core.options import FILE, PANEL, Option, Options, check_names, require
from valuekm.frontend import sources
from valuekm.frontend.calls import Call, Function, Variable, found
from valuekm.frontend.signatures import options_of, required
from valuekm.frontend.sources import BUILDERS, LOGS, TABLES

LAPSES = "In Python, panel.lapses() gives each customer's time until they go idle."


@dataclass(frozen=True)
class Analysis:
    """A function that takes a table or a panel and then keywords, and gives a `Result`."""

    name: str
    #: Ours are named, as in "vk.uplift", so that declaring them imports nothing.
    function: str | Function
    #: What a row of its data can be: some of `TABLES` and `LOGS`.
    takes: tuple[str, ...]
    #: The options that the explorer always shows. The rest are under "More options".
    controls: tuple[str, ...] = ()
    #: Whether a log must have an origin.
    from_origin: bool = False
    #: Whether it must have a horizon, unless each row has its whole outcome in `value`.
    to_horizon: bool = False
    #: The horizon that the explorer tries first on a table of times.
    first_horizon: str = ""
    #: Options that have an effect only while another has one of some values.
    only_with: Mapping[str, tuple[str, tuple[Any, ...]]] = field(default_factory=dict)
    #: The `Page` class of its report, or where to import that from.
    page: Any = "valuekm.results.pages.page:Page"
    #: What printed code calls its result.
    result: str = "fit"
    #: Its question in the explorer, its magic and its template. By default, all are its name.
    label: str = ""
    magic: str = ""
    template: str = ""
    #: Another analysis's magic that runs this one when its flags call for it.
    also_magic: str = ""
    #: For the magic's help: what it does, by default as its function says, and a line of flags.
    purpose: str = ""
    example: str = "DATA"

    def __post_init__(self) -> None:
        defaults = {"label": self.name.capitalize(), "magic": self.name, "template": self.name}
        for name, default in defaults.items():
            object.__setattr__(self, name, getattr(self, name) or default)

    def __getstate__(self) -> dict[str, Any]:
        """A report's kernel is sent the declaration, and reads the signatures for itself."""
        return {name: value for name, value in vars(self).items() if name != "options"}

    @cached_property
    def options(self) -> dict[str, Option]:
        """Every option that it takes, from reading the file on."""
        builders = [
            builder for shape, builder in zip(LOGS, BUILDERS, strict=True) if shape in self.takes
        ]
        return options_of(*builders) | self.own_options() | options_of("vk.read")

    def own_options(self) -> dict[str, Option]:
        """The options of the calls that follow the table or the panel."""
        return options_of(self.function)

    def required(self, *, timed: bool) -> list[str]:
        """The options that must be given, for an outcome that unfolds in time or a plain one."""
        return required(self.function) + (["horizon"] if timed and self.to_horizon else [])

    @property
    def summary(self) -> str:
        return self.purpose or (inspect.getdoc(found(self.function)) or "").partition("\n")[0]

    def idle(self, options: Options) -> set[str]:
        """The options that would have no effect beside these."""
        return {n for n, (other, on) in self.only_with.items() if options.get(other) not in on}

    def plan(self, data: Any, options: Options) -> list[Call]:
        """The public calls that do it. An option that would have no effect is refused."""
        calls = self.preparing(data, options)
        return calls + self.calls(sources.subject(calls), self.remaining(data, options))

    def preparing(self, data: Any, options: Options) -> list[Call]:
        """The calls that give its table or panel."""
        check_names(options, list(self.options), f"{self.name} analysis")
        for name, value in options.items():
            if isinstance(value, str) and self.options[name].choices:
                one_of(name, value, self.options[name].choices)
        if self.reads_log(data, options):
            origin = ["origin"] if self.from_origin and options.customer is not None else []
            require(options, [*self.required(timed=True), *origin])
            return sources.paneling(data, options)
        taker = f"{self.name} without {keyword('customer')}"
        check_names(options.given(PANEL), list(self.own_options()), taker)
        require(options, self.required(timed="time" in options))
        return sources.reading(options)

    def reads_log(self, data: Any, options: Options) -> bool:
        subjects, logs = (not set(kind).isdisjoint(self.takes) for kind in (TABLES, LOGS))
        return logs and (not subjects or sources.is_log(data, options))

    def remaining(self, data: Any, options: Options) -> Options:
        """The options that are left once the panel, if any, has had its own."""
        return options.without(PANEL) if self.reads_log(data, options) else options

    def fit(self, subject: Variable, options: Options) -> Call:
        """The call of its function."""
        return Call(
            self.result,
            self.function,
            (subject,),
            options.given(options_of(self.function)).without(FILE),
        )

    def calls(self, subject: Variable, options: Options) -> list[Call]:
        """That call, with any that go with it. The last one answers the question."""
        return [self.fit(subject, options)]

    # For the magics and the explorer.

    def suggested(self, options: Options) -> dict[str, Any]:
        """The explorer's values for controls that the user has not touched."""
        return {}

    def showing(self, options: Options) -> Sequence[str]:
        """Those of the `controls` that there is a use for."""
        return self.controls

    def shown(self, variables: Mapping[str, Any], options: Options) -> Any:
        """The result of the calls, as a cell should show it."""
        return variables[self.result]

    def charts(self, variables: Mapping[str, Any], options: Options) -> dict[str, Call]:
        """The call that draws each chart on offer, the usual one first."""
        return charts_of(self.result, variables, options)


def charts_of(name: str, variables: Mapping[str, Any], options: Options) -> dict[str, Call]:
    """The calls that draw the `views` of a result."""
    views = variables[name].views.items() if name in variables else ()
    return {
        title: Call(
            "", f"{name}.{view.method}", (), {**view.keywords, **options.given(view.options)}
        )
        for title, view in views
    }


def closest(analyses: Iterable[Analysis], names: Iterable[str]) -> Analysis:
    """The analysis that takes most of the named options; among equals, the first."""
    names = set(names)
    return max(analyses, key=lambda analysis: len(names & analysis.options.keys()))


def leaving_out(names: Collection[str], accepted: Collection[str]) -> str:
    """What to do about options that are not accepted."""
    if "customer" in names and "customer" not in accepted and "time" in accepted:
        return f"That takes a row per subject, and not a log. {LAPSES}"
    return "Leave it out."
