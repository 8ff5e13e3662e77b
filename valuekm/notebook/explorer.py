"""`vk.explore`: choose columns and options by hand, and leave with the result and its code."""

import gc
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import ipywidgets as w
from IPython.core.getipython import get_ipython
from IPython.display import display

from valuekm.core.errors import DataError, quoted
from valuekm.core.options import FILE, OPTIONS, Options, Typed, check_names, listed
from valuekm.frontend import calls
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.declared import ANALYSES
from valuekm.frontend.sources import LOGS
from valuekm.notebook import answer, choosing, fields, names, script
from valuekm.notebook.controls import Field, Form
from valuekm.notebook.names import Given, Scopes
from valuekm.notebook.screen import Screen
from valuekm.notebook.session import Attempt, Session, Unanswered
from valuekm.notebook.tabs import OnScreen, Tabs
from valuekm.results.panel import Panel

_WIDGET = "application/vnd.jupyter.widget-view+json"
#: After a fit of over so many seconds, the next waits until the user's changes pause.
_SLOW = 0.5


def explore(data: Any, *, where: Mapping[str, Any] | None = None, **options: Any) -> "Explorer":
    """Fit curves with pickers and sliders, in a notebook.

    Args:
        data: A table, a path or a Panel.
        where: A filter on one column, such as {"country": ["France", "Spain"]}.
        **options: The controls' first values, named as in the functions that it calls. `arm`
            asks for an experiment, and `features` for uplift. Columns not given are guessed.

    >>> from valuekm.datasets import colon
    >>> explorer = explore(colon(), by="rx")  # as the last line of a cell, it shows the widget
    >>> explorer.result.summary()["n"].tolist()
    [315, 310, 304]
    """
    frame = sys._getframe(1)
    check_names(options, list(OPTIONS), "the explorer")
    scopes, typed = names.scopes_of(frame), names.written(frame, explore)
    sources = {
        name: names.given(value, typed.get(name), scopes)
        for name, value in {"data": data, **options}.items()
    }
    return Explorer(sources, Options(options), scopes, ANALYSES.values(), where)


class Explorer:
    """Controls over a chart. `result` and `code` give back what is on screen."""

    def __init__(
        self,
        sources: Mapping[str, Given],
        options: Options,
        scopes: Scopes,
        analyses: Iterable[Analysis],
        where: Mapping[str, Any] | None = None,
    ) -> None:
        self._sources, self._scopes, source = sources, scopes, sources["data"]
        self._given = {**options, **_filter(where)}
        if isinstance(source.value, Panel):
            self._given["shape"] = "panel"
        analyses = list(analyses)
        fitting = [each for each in analyses if options.keys() <= each.options.keys()]
        self._session = Session(source.value, fitting or analyses)
        self._still_guessed: list[str] = []
        self._fields: dict[str, Field] = {}
        self._now: OnScreen | None = None
        self._form, self._screen, self._tabs = Form(self._changed), Screen(self._catch_up), Tabs()
        self._box = w.VBox([self._form.box, self._screen.canvas, self._tabs.box])
        self._box.add_class("vk-explorer")
        self._refresh()
        self._took = 0.0  # most of that went on imports and reading, which are done once

        choices = self._latest.choices
        if "shape" in choices:
            check_names(options, choosing.applicable(choices), "this data and these options")
        elif not self._asked.keys() & FILE.keys():
            raise DataError(self.problem)  # no control can mend it
        if shell := get_ipython():
            shell.events.register("post_run_cell", lambda _: self._follow_variables())

    @property
    def result(self) -> Any:
        """The result on screen."""
        return self._on_screen.attempt.result

    @property
    def code(self) -> str:
        """Python that gives `result` as `curves`, `comparison` or `fit`, and draws the chart."""
        return self._code(self._on_screen.attempt)

    @property
    def problem(self) -> str:
        """The error or question that stands between the controls and a new result, if any."""
        self._catch_up()
        return self._screen.problem

    @property
    def controls(self) -> dict[str, Any]:
        """The ipywidgets on show, by option name."""
        self._catch_up()
        self._follow_variables()
        return dict(self._form.widgets)

    def __repr__(self) -> str:
        return f"Explorer: {self.problem or self.result.headline}"

    def _ipython_display_(self) -> None:
        view = self._box._repr_mimebundle_()[_WIDGET]
        display({_WIDGET: view, "text/plain": "[Explorer]"}, raw=True)
        self._screen.display_copy()
        # So many imports leave a full collection due, which would stall a slider for 0.1 s.
        gc.collect()

    @property
    def _on_screen(self) -> OnScreen:
        self._catch_up()
        if self._now is None:
            raise DataError(f"The explorer has no result yet. {self.problem}")
        return self._now

    def _changed(self, name: str, value: Any) -> None:
        choices, panel = self._latest.choices, self._latest.panel
        field = self._fields[name]
        if name.endswith(fields.SLIDER):
            name = name.removesuffix(fields.SLIDER)
        elif name in OPTIONS and field.kind == "text":
            value = Typed(value.strip()) if value.strip() else None
        elif name == "only_new" and choices["shape"] in LOGS:
            name, value = "new_since", panel.existing_until if value and panel else None
        elif name == "event_value" and len(listed(value)) == 1:
            value = value[0]
        self._choose(name, value)
        # Several of a list are chosen one click at a time. Some changes bring other controls.
        slow = field.kind == "many" or self._took > _SLOW
        waits = slow and self._form.clicked and name not in ("shape", "question", "more")
        with self._screen.hold_sync():
            self._screen.busy, self._screen.problem = True, ""
            self._screen.waiting += 1 if waits else 0
        if not waits:
            self._refresh()

    def _choose(self, name: str, value: Any) -> None:
        latest, given = self._latest, self._given
        # An answer about one column must change neither what a row is, nor the question.
        given |= Options(latest.choices).given(["shape", "question"])
        if "shape" in latest.guessed and "shape" not in self._still_guessed:
            self._still_guessed.append("shape")
        if name == "question" and not self._screen.waiting:
            carried = latest.carried(value)
            self._still_guessed += [n for n in carried if n not in given and n in latest.guessed]
            given |= carried
            given = {n: v for n, v in given.items() if v is not None or n not in carried}
        elif name in ("shape", "roster"):  # guesses about other data are made afresh
            given = {n: v for n, v in given.items() if n not in self._still_guessed or n == "shape"}
        self._given = choosing.changed(given, name, value)
        self._still_guessed = [n for n in self._still_guessed if n != name and n in self._given]

    def _catch_up(self) -> None:
        if self._screen.waiting:
            self._refresh()

    def _refresh(self) -> None:
        self._screen.waiting, start = 0, time.perf_counter()
        self._latest = attempt = Attempt(dict(self._given), list(self._still_guessed))
        asked: dict[str, Any] = {}
        message = ""
        try:
            self._session.carry_out(attempt)
            self._now = OnScreen(attempt, answer.answer(attempt), self._code(attempt))
        except Unanswered as unanswered:
            asked = dict.fromkeys(unanswered.args, ())
            message = fields.advice(attempt, asked)
        except DataError as error:
            message, asked = str(error), error.options
        except KeyboardInterrupt:
            message = "Interrupted."
        except Exception as error:  # a widget's callback would hide it, and leave a stale chart
            message = f"{type(error).__name__}: {error}"

        self._asked, self._took = asked, time.perf_counter() - start
        with self._screen.hold_sync():
            self._screen.busy = False
            self._screen.problem = _problem(message, asked, stale=self._now is not None)
            if self._now and not self.problem:
                self._screen.draw(self._now.answer)
        self._show_controls(self._tables())
        if self._now and not self.problem:
            self._tabs.show(self._now)
        else:
            self._tabs.hold()

    def _tables(self) -> dict[str, Any]:
        tables = names.tables_in(self._scopes).items()
        return {name: each for name, each in tables if each is not self._sources["data"].value}

    def _show_controls(self, tables: dict[str, Any]) -> None:
        self._offered, is_file = _identities(tables), self._sources["data"].is_file
        rows = fields.Fields(self._latest, self._asked, tables, is_file, self._fields).rows()
        self._fields = {field.name: field for row in rows for field in row}
        self._form.show(rows)

    def _follow_variables(self) -> None:
        """A cell may have made a roster, or given a name in the code to something else."""
        if self._screen.busy:
            return
        if _identities(tables := self._tables()) != self._offered:
            self._show_controls(tables)
        if self._now and (code := self._code(self._now.attempt)) != self._now.code:
            self._now = self._now._replace(code=code)
            if not self.problem:
                self._tabs.show(self._now)

    def _code(self, attempt: Attempt) -> str:
        def named(role: str, value: Any) -> names.Named:
            first = self._sources.get(role)
            source = first if first and first.value is value else Given(value)
            return names.named_in(source, self._scopes, role)

        objects = [name for name, value in attempt.options.items() if not calls.is_literal(value)]
        others = {name: named(name, attempt.choices[name]) for name in objects}
        return script.code(
            answer.calls(attempt), named("data", self._sources["data"].value), others
        )


def _identities(tables: Mapping[str, Any]) -> dict[str, int]:
    return {name: id(table) for name, table in tables.items()}


def _filter(where: Mapping[str, Any] | None) -> dict[str, Any]:
    if where is None:
        return {}
    if not isinstance(where, Mapping) or len(where) != 1:
        raise DataError('`where` takes one column and its values, such as {"country": ["France"]}.')
    ((column, values),) = where.items()
    return {"where": column, "among": listed(values)}


def _problem(message: str, asked: Collection[str], *, stale: bool) -> str:
    """An error, and which of the controls above would settle it."""
    if not message and not asked:
        return ""
    sentences = [f"Choose {quoted(map(fields.label, asked), most=9)} above."] if asked else []
    if stale:
        sentences.append("What follows is the last result that worked.")
    return f"{message}\n{' '.join(sentences)}".strip()
