"""The magics: parse, call, and return the result."""

import ast
import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import IPython
from cyclopts import App, CycloptsError
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import needs_local_scope, no_var_expand

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.keywords import as_flags, flag
from valuekm.core.options import CHART, FIGURE, OPTIONS, Option, Options, check_names, truth
from valuekm.frontend import arguments, scoring
from valuekm.frontend.analysis import LAPSES, Analysis, closest, leaving_out
from valuekm.frontend.calls import Script
from valuekm.frontend.declared import ANALYSES, every_option
from valuekm.notebook import names, words
from valuekm.notebook.choosing import PERIODS, analyses_for
from valuekm.notebook.names import Namespace, look_up
from valuekm.reporting.errors import ReportError
from valuekm.results.display import Figure

_FORMS = """DATA is a variable or a path. As a cell magic, leave DATA out: the cell is run, and its
last expression is the data. Put quotes around a name with spaces, and commas between several
names. Nothing on the line is expanded, so $, braces and backslashes are themselves."""


@dataclass(frozen=True)
class Magic:
    """One magic, in its line and cell forms."""

    name: str
    purpose: str
    example: str
    #: The analyses that it chooses among, by its flags; none for the report, which takes them all.
    analyses: tuple[Analysis, ...] = ()

    @property
    def options(self) -> dict[str, Option]:
        if not self.analyses:
            return every_option()
        return {n: o for analysis in self.analyses for n, o in analysis.options.items()}

    def given(self, flags: Iterable[str]) -> "Magic":
        """Without the analyses of other magics that these flags do not call for."""
        kept = (
            each
            for each in self.analyses
            if each.magic == self.name or set(each.required(timed=False)) <= set(flags)
        )
        return replace(self, analyses=tuple(kept))

    @property
    def switches(self) -> tuple[str, ...]:
        """Its flags that are not options."""
        return ("explore",) if self.analyses else ()

    @property
    def help(self) -> str:
        described = {flag(name): arguments.describe(o) for name, o in self.options.items()}
        if self.analyses:
            described["--explore"] = "Open the explorer, with these options set."
        lines = [
            textwrap.fill(f"  {flag:<14} {text}", 96, subsequent_indent=" " * 17)
            for flag, text in described.items()
        ]
        usage = f"%{self.name} {'' if self.analyses else 'TEMPLATE '}DATA [OPTIONS]"
        return "\n\n".join(
            [self.purpose, f"  {usage}\n  %{self.name} {self.example}", _FORMS, "\n".join(lines)]
        )


def magics() -> list[Magic]:
    """A magic for each name that the analyses declare, and one for reports."""
    found = []
    for name in dict.fromkeys(analysis.magic for analysis in ANALYSES.values()):
        own = tuple(each for each in ANALYSES.values() if name in (each.magic, each.also_magic))
        found.append(Magic(name, "\n".join(each.summary for each in own), own[0].example, own))
    example = "retention orders --customer id --date date --value amount -o r.html"
    return [
        *found,
        Magic("vkm_report", "Write a report as one HTML file, and return its path.", example),
    ]


def register(shell: InteractiveShell) -> None:
    """Add the magics and their tab completion to a shell."""
    for magic in magics():
        shell.register_magic_function(_function(magic, shell), "line_cell", magic.name)
    shell.register_magic_function(_scoring(shell), "line", "vkm_score")
    if IPython.version_info >= (8, 6):  # Colab's is older, and has no matchers
        from valuekm.notebook import completion

        switch = Option("", truth)
        completion.register(
            shell, {m.name: m.options | dict.fromkeys(m.switches, switch) for m in magics()}
        )


def _function(magic: Magic, shell: InteractiveShell) -> Callable[..., Any]:
    def function(line: str, cell: str | None = None, local_ns: Namespace | None = None) -> Any:
        try:
            with as_flags():
                return _run(magic, shell, words.split(line), cell, local_ns or {})
        except (DataError, ReportError) as error:
            raise UsageError(str(error)) from None

    function.__doc__ = magic.help
    marked: Callable[..., Any] = no_var_expand(needs_local_scope(function))
    return marked


def _scoring(shell: InteractiveShell) -> Callable[..., Any]:
    def function(line: str, local_ns: Namespace | None = None) -> Any:
        """%vkm_score MODEL NEW [--budget N] [--price N] [--no-check] [-o FILE]

        The rows of NEW, with the recommended arm and the uplift. MODEL is a fit or a model file,
        and NEW a variable or a path.
        """
        if {"--help", "-h"} & set(tokens := words.split(line)):
            print(inspect.getdoc(function))
            return None
        app = App(default_command=scoring.score, help_flags=(), version_flags=())
        scopes = ChainMap(dict(local_ns or {}), shell.user_ns)
        try:
            with as_flags():
                bound = app.parse_args(tokens, exit_on_error=False, print_error=False)[1]
                model, new = bound.args
                model = scopes[model] if hasattr(scopes.get(model), "recommend") else model
                return scoring.score(model, look_up(new, scopes), **bound.kwargs)
        except (DataError, CycloptsError) as error:
            raise UsageError(str(error)) from None

    marked: Callable[..., Any] = no_var_expand(needs_local_scope(function))
    return marked


def _run(
    magic: Magic, shell: InteractiveShell, tokens: list[str], cell: str | None, local: Namespace
) -> Any:
    if {"--help", "-h"} & set(tokens):
        print(magic.help)
        return None
    scopes = ChainMap({} if local is shell.user_ns else dict(local), shell.user_ns)
    # Before the flags are read, as the rest of an expression with spaces would pass for some.
    plain = (word for before, word in pairwise(["", *tokens]) if not before.startswith("-"))
    if any(names.is_expression(word, scopes) for word in plain):
        raise DataError(
            f"%{magic.name} takes a variable or a path. For an expression, start a cell with "
            f"%%{magic.name} and the flags, and put the expression on the next line."
        )
    given = arguments.parse(tokens, magic.switches)
    if magic.analyses:
        explore, template, named = given.flags.pop("explore", False), given.words[:0], given.words
        magic = magic if explore else magic.given(given.flags)
        if not given.flags.keys() <= magic.options.keys():
            fix = _instead(given.flags) or leaving_out(given.flags, magic.options)
            check_names(given.flags, list(magic.options), f"%{magic.name}", fix)
        options = given.options(list(magic.options), f"%{magic.name}")
    else:
        template, named, options = given.words[:1], given.words[1:], Options(given.flags)
    for word in named[cell is None :]:
        if word.removesuffix("s") in PERIODS and "horizon" in options:  # as in --horizon 5 years
            OPTIONS["horizon"].parse("horizon", f"{options.horizon} {word}")
    if cell is not None and named:
        raise DataError(f'%%{magic.name} takes its data from the cell. Leave out "{named[0]}".')
    if len(named) > 1 or not (template or (magic.analyses and (named or cell is not None))):
        raise DataError(
            f"Write it as in: %{magic.name} {magic.example}. Put quotes around a name with spaces, "
            "and commas between several names."
        )

    with as_flags(False):  # the cell is Python
        data, expression = (None, None) if cell is None else _last_value(shell, cell)
    if named:
        data = look_up(named[0], scopes)
    if options.roster is not None:
        options["roster"] = look_up(options.roster, scopes)
    if not magic.analyses:
        return vk.report(template[0], data, **options)
    of_panels = [analysis.magic for analysis in analyses_for("panel")]
    if isinstance(data, vk.Panel) and magic.name not in of_panels:
        raise DataError(
            f"%{magic.name} takes a row per subject. For a Panel, use %{of_panels[0]}. {LAPSES}"
        )
    if explore:
        from valuekm.notebook.explorer import Explorer

        with as_flags(False):  # as its later messages will be
            sources = {"data": names.given(data, expression, scopes)}
            return Explorer(sources, options, scopes, magic.analyses)
    return _result(closest(magic.analyses, options), data, options)


def _instead(flags: Collection[str]) -> str:
    """The advice to use another magic, if these flags would run one."""
    for each in ANALYSES.values():
        if set(each.required(timed=False)) <= set(flags) <= each.options.keys():
            return f"Use %{each.magic}, which takes these flags, or leave it out."
    # The report takes every option, but only those that no analysis has call for one.
    own = {name for each in ANALYSES.values() for name in each.options}
    if set(flags) - own and set(flags) <= OPTIONS.keys():
        return "Use %vkm_report, which takes these flags, or leave it out."
    return ""


def _result(analysis: Analysis, data: Any, options: Options) -> Any:
    script = Script(data)
    script.run(*analysis.plan(data, options))
    shown = analysis.shown(script.variables, options)
    if options.given([*CHART, *FIGURE, *analysis.idle(options)]):
        # A mistake in these flags would otherwise be a traceback on display.
        for block in shown.blocks():
            if isinstance(block, Figure):
                block.make_spec()
    return shown


def _last_value(shell: InteractiveShell, cell: str) -> tuple[Any, ast.expr]:
    """Run a cell. Returns the value of its last expression, and that expression."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source)
    module = ast.parse(source, name)
    last = module.body.pop() if module.body else None
    if not isinstance(last, ast.Expr):
        raise DataError("The cell does not end in an expression. Put the table on its last line.")
    scopes = shell.user_global_ns, shell.user_ns
    exec(compile(module, name, "exec"), *scopes)
    value = eval(compile(ast.Expression(last.value), name, "eval"), *scopes)
    if value is None:
        raise DataError("The cell's last expression gives None. Put the table on its last line.")
    return value, last.value
