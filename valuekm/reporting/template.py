"""What a template notebook imports. Users' copies rely on every public name here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display

from valuekm.core.audit import AuditLine
from valuekm.core.errors import DataError, one_of, quoted
from valuekm.core.keywords import keyword
from valuekm.core.measures import number, p_text, percent
from valuekm.core.options import FILE, PANEL, Options, listed, require
from valuekm.frontend import sources
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.calls import Script
from valuekm.frontend.declared import ANALYSES
from valuekm.frontend.signatures import changed
from valuekm.reporting import formats, reproduction
from valuekm.reporting.catalog import KEY
from valuekm.reporting.request import Request
from valuekm.reporting.scaffold import page_class
from valuekm.results import privacy
from valuekm.results.comparison import Comparison
from valuekm.results.curves import Curves
from valuekm.results.display import Grid, Text, as_block, html, show
from valuekm.results.pages import parts, tables
from valuekm.results.pages.page import Finding, ForIndex, Record, Tiles
from valuekm.results.pages.quoting import Quoting
from valuekm.results.panel import Panel
from valuekm.results.privacy import FEWEST
from valuekm.results.result import Result

__all__ = ["FEWEST", "Report", "number", "p_text", "percent"]

#: The variable under which a running report leaves its request.
RUN = "_valuekm_run"
_TONES = {"better": "good", "target": "good", "treat all": "good", "worse": "bad", "invalid": "bad"}


class Report:
    """Shows a report's parts. All text given to it stays text.

    Make it after the parameters cell, with `Report(globals())` and any options that are newer than
    the format. `strict` only marks a template of format 2.
    """

    def __init__(
        self, variables: Mapping[str, Any], *, strict: bool = False, **options: Any
    ) -> None:
        self._strict = strict
        self._run: Request | None = variables.get(RUN)
        self._data = variables.get("data")
        if self._run:  # a template is free to use an option's name after its parameters cell
            template = self._run.template
            declared = {name: variables.get(name) for name in template.defaults}
            self._options = Options(
                template.options({**self._run.values, **declared}), **Options(options)
            )
            if self._run.reading:  # the data have been read with these
                self._options = self._options.without(FILE.keys() - template.reads_itself)
        else:
            found = Options(variables).given(formats.migrated(2 if strict else 1))
            self._options = Options(found, **Options(options))
        #: Whether this is one of the pages of `each`.
        self.each = self._run is not None and "each" in self._run.values
        self._script, self._noted = Script(self._data), set[str]()
        # A template that fits for itself has only its comparison on record.
        self._later = Script(None)
        self._quoting = Quoting(self._options, self._later.call, self.each, self._options.horizon)

    # From the parameters to results.

    def page(self, analysis: str) -> Any:
        """The sections of an analysis of the parameters. `code` prints the calls that they make."""
        chosen, script = _analysis(analysis), self._script
        options = self._relevant(chosen)
        preparing = chosen.preparing(self._data, options)
        script.run(*preparing)
        subject = sources.subject(preparing)
        remaining = chosen.remaining(self._data, options)
        data = self._checked(script.variables[subject.name])

        def fit() -> Any:
            return script.run(chosen.fit(subject, remaining))

        return page_class(chosen)(data, self._options, fit, script.call, self.each)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the named parameters that have a value, to pass on as keywords."""
        return dict(self._options.given(names))

    def require(self, *names: str) -> None:
        """Refuse to go on unless the named options were given."""
        require(self._options, names)

    def panel(self) -> Panel:
        """The panel that the parameters describe: orders, or subscriptions if `start` is given."""
        panel: Panel = self._checked(sources.panel_of(self._data, self._unspent))
        return panel if panel.parts_safely else replace(panel, first_cohort=None)

    def result(self, job: str) -> Any:
        """The result of an analysis, such as "uplift", of the parameters."""
        analysis = _analysis(job)
        result = Script(self._data).run(*analysis.plan(self._data, self._relevant(analysis)))
        # Stored templates count on one treated arm, unless they are told of more.
        if "treated" in analysis.options and self._options.treated is None and result.arms[2:]:
            raise DataError(
                f"There are several treated arms. Give {keyword('treated')}: one of "
                f"{quoted(result.arms[1:], 8)}. To compare them all, use the {job} template.",
                {"treated": result.arms[1:]},
            )
        return result

    def largest(self, curves: Curves) -> Curves:
        """The groups that a report shows: the largest and the control, and none that is tiny."""
        return self._quoting.largest(self._quoting.permitted(curves))

    def quoted(self, curves: Curves) -> Curves:
        """As `largest`, with the headline and tables at `horizon` if that is given."""
        return self._quoting.largest(self._quoting.quoted(curves))

    def compare(
        self, curves: Curves, control: Any = None, horizon: float | None = None
    ) -> Comparison[Curves] | None:
        """The groups compared, by the `control` and `horizon` parameters or else by these.

        The result is false if the groups are too small to show, or if there is nothing to compare
        and the parameters did not ask for a comparison.
        """
        self._later.calls, self._later.variables = [], {"curves": curves}
        shown = self._quoting.permitted(curves, "curves")
        comparison = self._quoting.compare(curves, shown, control, horizon)
        # Format 2 promised None there, where format 1 promised something to show.
        return (comparison or None) if self._strict else comparison

    @property
    def _unspent(self) -> Options:
        """The options, without those that `each` has used to build this page's panel."""
        built = self.each and isinstance(self._data, Panel)
        return self._options.without([*PANEL, *FILE]) if built else self._options

    def _relevant(self, analysis: Analysis) -> Options:
        return changed(self._unspent, analysis.options)

    def _checked(self, data: Any) -> Any:
        if isinstance(data, Panel) and (by := listed(self._options.by)):
            groups = len(data.grouping(by).labels)
            privacy.check_not_ids("by", by, groups, data.size, self._options)
        return data

    # Showing.

    def show(self, *shown: Any) -> None:
        """Paragraphs, tables, blocks such as `curves.figure()`, and the parts of a section."""
        for part in shown:
            match part:
                case Finding(sentence, more, decision, badge):
                    self.finding(sentence, *more, decision=decision, badge=badge)
                case Tiles():
                    self.figures(**part)
                case Record():
                    self.record(**part)
                case ForIndex(landmark, findings):
                    offer = {"landmark": landmark, "findings": list(findings.items())}
                    _display("", "", {"for_index": offer})
                case AuditLine(kind="season"):  # each curve measures it anew, and a page has one
                    if part.kind not in self._noted:
                        self.note(str(part))
                    self._noted.add(part.kind)
                case AuditLine():
                    self.note(str(part))
                case Text(text, "note"):
                    self.note(text)
                case _:
                    block = as_block(part)
                    if block != Text("") and not (isinstance(block, Grid) and block.frame.empty):
                        show(block)

    def finding(self, sentence: str, *more: str, decision: Any = None, badge: str = "") -> None:
        """The answer in a sentence, with any further sentences and a word or two above it."""
        decisions = set(decision.values()) if isinstance(decision, Mapping) else {decision}
        tone = ""
        if badge and decision is not None and len(decisions) == 1:
            tone = _TONES.get(decisions.pop(), "open")
        cautions = []
        if self._options.customer is not None and not self._options.given(["value", "until"]):
            cautions = ["These figures count rows, not money: no column of amounts was given."]
        blocks = [Text(sentence, "headline"), *(Text(text) for text in (*cautions, *more) if text)]
        label = f'<p class="vk-badge">{escape(badge)}</p>' if badge else ""
        _display(
            f'<div class="vk-finding {tone}">{label}{"".join(map(html, blocks))}</div>',
            "\n".join(block.text for block in blocks),
            {"finding": sentence, "decision": decision, "cautions": cautions},
        )

    def figures(self, **figures: tuple[Any, ...]) -> None:
        """Headline figures as tiles. Each is `(label, value)` or `(label, value, formatter)`."""
        tiles = []
        for label, value, *formatter in figures.values():
            if isinstance(value, str) or math.isfinite(value):
                tiles.append((label, formatter[0](value) if formatter else _plain_number(value)))
        items = "".join(f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in tiles)
        _display(
            f'<dl class="vk-figures">{items}</dl>',
            "\n".join(f"{label}: {text}" for label, text in tiles),
            {"figures": {name: figure[1] for name, figure in figures.items()}},
        )

    def record(self, **figures: Any) -> None:
        """More figures for --json: numbers, text, dates or small tables. They are not shown."""
        _display("", "", {"figures": figures})

    def note(self, text: str) -> None:
        """A caution. One that has been shown is not repeated."""
        if text and text not in self._noted:
            self._noted.add(text)
            _display(html(Text(text, "note")), text, {"cautions": [text]})

    def code(self, job: str | None = None, **changes: Any) -> None:
        """The calls that the page has made, and the call that makes this report. No file is named.

        A template that fits for itself can name its `job`, and the `changes` that it made to the
        options, to have the calls that would give its main result.
        """
        calls = self._script.calls
        # No call takes the new customers of a finished panel.
        if job and not (isinstance(self._data, Panel) and "new_since" in changes):
            analysis = _analysis(job)
            options = changed(Options(self._unspent, **changes), analysis.options)
            calls = analysis.preparing(self._data, options)
            calls.append(
                analysis.fit(sources.subject(calls), analysis.remaining(self._data, options))
            )
            calls += [] if analysis.reads_log(self._data, options) else self._later.calls
        text = reproduction.script(self._run, self._data, "roster" in self._options, calls)
        _display(f"<pre><code>{escape(text)}</code></pre>", text)

    # Parts of our pages, for a template's own results.

    def notes(self, result: Result) -> None:
        """The lines of a result's audit that change how it should be read."""
        self.show(*result.cautions, Text(self._quoting.uncompared, "note"))

    def for_index(self, curves: Curves) -> None:
        """Offer the index of `each` this page's headline at several times, for it to choose one."""
        if self.each and self._options.horizon is None:
            self.show(*parts.for_index(curves))

    def note_units(self, curves: Curves) -> None:
        """A caution if the horizon may have been meant in `time_unit`."""
        self.show(*parts.unit_caution(curves, self._options))

    def estimates(
        self,
        frame: pd.DataFrame,
        heading: str,
        formatter: Callable[[float], str] = number,
        caption: str = "",
    ) -> None:
        """A table with `group`, `estimate`, `lower` and `upper`, such as `curves.area(6)`."""
        self.show(tables.estimates(frame, heading, formatter, self._options.level or 0.95, caption))

    def together(self, named: Mapping[str, Curves], **options: Any) -> None:
        """Ungrouped curves of one kind on one chart, under the given names, with their table."""
        self.show(*parts.together(named, **options))

    def landmarks(self, curves: Curves) -> None:
        """The curves at a few round times."""
        self.show(tables.landmarks(curves, self._options.time_unit))

    def money(self, panel: Panel) -> None:
        """The rows of the log that were used and left out, with their money."""
        self.show(tables.money(panel.lines))

    def cohorts(self, panel: Panel) -> None:
        """The cohort triangle, without the cells that too few customers stand behind."""
        self.show(*parts.cohorts(panel))

    def movements(self, panel: Panel) -> None:
        """Value lost and come back, in the periods that enough customers have finished."""
        self.show(*parts.movements(panel))

    def audit(self, *results: Result) -> None:
        """What was read, used and left out."""
        self.show(tables.audit(result.audit for result in results))


def _analysis(name: str) -> Analysis:
    return ANALYSES[one_of("analysis", name, list(ANALYSES))]


def _plain_number(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value % 1 == 0 else number(value)


def _display(markup: str, text: str, record: dict[str, Any] | None = None) -> None:
    metadata = {} if record is None else {KEY: _as_json(record)}
    display({"text/html": markup, "text/plain": text}, metadata=metadata, raw=True)


def _as_json(value: Any) -> Any:
    """A value as strict JSON holds it: no NaN, and only text for keys."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Series):
        return [_as_json(item) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
