"""The tabs under the chart. Only the open one is worked out."""

import os
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as w

from valuekm.core.errors import DataError
from valuekm.notebook import answer, export
from valuekm.notebook.answer import Answer
from valuekm.notebook.controls import Field, Form
from valuekm.notebook.screen import markup
from valuekm.notebook.session import Attempt
from valuekm.reporting.errors import ReportError
from valuekm.results.display import Grid, Text


class OnScreen(NamedTuple):
    """The last attempt that worked, and what is shown of it."""

    attempt: Attempt
    answer: Answer
    code: str


class Tabs:
    """The summary, the customers behind a period, the audit, the code and the report."""

    def __init__(self) -> None:
        self._now: OnScreen | None = None
        self._values: dict[str, Any] = {"at": 1, "contents": "screen", "file": "report.html"}
        #: The file that holds this very report, which a second click need not write.
        self._written: Path | None = None
        self.period_form, self.report_form = Form(self._changed), Form(self._changed)
        self.button = w.Button(description="Write report")
        self.button.on_click(lambda _: self._write(replacing=False))
        # A button of its own, so that the second half of a double click cannot land on it.
        self.replace = w.Button(description="Replace it", button_style="warning")
        self.replace.on_click(lambda _: self._write(replacing=True))
        self.texts = {
            name: w.HTML() for name in ("Summary", "Customers", "Audit", "Code", "Report")
        }
        report = w.Box([self.report_form.box, self.button, self.replace]).add_class("vk-row")
        self._pages = self.texts | {
            "Customers": w.VBox([self.period_form.box, self.texts["Customers"]]),
            "Report": w.VBox([report, self.texts["Report"]]),
        }
        self.box = w.Tab(layout={"display": "none"}).add_class("vk-tabs")
        self.box.observe(lambda _: self._fill(), "selected_index")
        self._tell("")

    def show(self, now: OnScreen) -> None:
        """Follow a new result."""
        self._now = now
        titles = tuple(name for name in self._pages if name != "Customers" or now.attempt.is_log)
        if titles != self.box.titles:
            self.box.children, self.box.titles = [self._pages[name] for name in titles], titles
        self.box.layout.display, self.button.disabled = None, False
        self._tell("")
        self._fill()

    def hold(self) -> None:
        """Write no report until there is a new result, as the controls have moved on."""
        self.button.disabled = True
        self._tell("")

    def _changed(self, name: str, value: Any) -> None:
        self._values[name] = value
        self._tell("")
        self._fill()

    def _fill(self) -> None:
        if self._now is None or not self.box.titles:
            return
        attempt, shown, code = self._now
        title = self.box.titles[self.box.selected_index or 0]
        if title == "Report":
            full = f"The full {attempt.analysis.template} report"
            contents = [("What is on screen", "screen"), (full, "full")]
            row = [
                Field("contents", "Contents", "one", self._values["contents"], contents),
                Field("file", "File", "text", self._values["file"]),
            ]
            self.report_form.show([row])
            return
        makers: dict[str, Callable[[], str]] = {
            "Summary": lambda: markup(shown.details),
            "Customers": lambda: self._customers(attempt),
            "Audit": lambda: markup([Grid(shown.audit.rename(columns=str.capitalize))]),
            "Code": lambda: f"<pre>{escape(code)}</pre>",  # MathJax leaves <pre> alone
        }
        self.texts[title].value = makers[title]()

    def _customers(self, attempt: Attempt) -> str:
        panel = attempt.variables[attempt.subject]
        at = min(self._values["at"], panel.periods - 1)
        periods = [(str(period), period) for period in range(panel.periods)]
        self.period_form.show([[Field("at", panel.period.capitalize(), "slider", at, periods)]])
        try:
            return markup(answer.customers(attempt, at))
        except DataError as error:  # a panel on a cluster does not list its customers
            return markup([Text(str(error))])

    def _write(self, *, replacing: bool) -> None:
        assert self._now is not None
        if replacing and self.replace.disabled:  # a second click, sent before the button went
            return
        path = Path(os.path.expanduser(self._values["file"].strip()))  # noqa: PTH111
        # Given a folder, `report` would choose a name itself, and nobody would be asked about it.
        if path.suffix.lower() not in (".html", ".htm") or os.path.isdir(path):  # noqa: PTH112
            self._tell("Give the name of a file that ends in .html.")
            return
        if os.path.lexists(path) and not replacing:
            if path != self._written:
                self._tell(f'"{path}" exists. Choose another name, or replace it.', exists=True)
            return
        self._tell("Writing…")
        self.button.disabled = True
        try:
            if self._values["contents"] == "full":
                written = export.write_full(self._now.attempt, path)
            else:
                written = export.write_screen(self._now.attempt, self._now.answer, path)
            self._tell(f"Wrote {written}.")
            self._written = path
        except (DataError, ReportError) as error:
            self._tell(f"No report was written. {error}")
        finally:
            self.button.disabled = False

    def _tell(self, message: str, *, exists: bool = False) -> None:
        self._written = None
        self.replace.disabled, self.replace.layout.display = not exists, None if exists else "none"
        self.texts["Report"].value = markup([Text(message)] if message else [])
