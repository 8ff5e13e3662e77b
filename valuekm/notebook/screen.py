"""The finding and the chart, live; and a copy of them that a saved notebook keeps."""

import json
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import DisplayHandle

from valuekm.charts.output import embed_options, mimebundle, needs_picture
from valuekm.notebook.answer import Answer
from valuekm.reporting.bundle import vega_bundle
from valuekm.results.display import Grid, Text, html, plain


def markup(blocks: Iterable[Text | Grid]) -> str:
    """Blocks as escaped HTML."""
    return "".join(map(html, blocks))


class _Canvas(anywidget.AnyWidget):
    """Runs the script that draws a `Screen`."""

    _esm = (files("valuekm.notebook") / "screen.js").read_text(encoding="utf-8")
    _css = (files("valuekm.notebook") / "explorer.css").read_text(encoding="utf-8")

    screen = traitlets.Unicode().tag(sync=True)


class Screen(ipywidgets.Label):  # type: ignore[misc]
    """What `canvas` draws. The page asks for Vega once: it is in no update and no saved state.

    This is a stock widget that is never shown. An anywidget whose script takes over 2 s to load,
    as on a busy page, drops every later message, and would keep an old chart under new controls.
    """

    #: `finding` (HTML) and `spec` (JSON), which change together. ipywidgets would search a dict
    #: for binary buffers, row by row.
    shown: Any = traitlets.Dict().tag(sync=True)
    #: What stands in the way of a newer answer, as text.
    problem = traitlets.Unicode().tag(sync=True)
    busy = traitlets.Bool().tag(sync=True)
    #: How many changes await a fit. The page sends the count back once it has stopped rising.
    waiting = traitlets.Int().tag(sync=True)
    embed_options: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, on_rest: Callable[[], None]) -> None:
        super().__init__(embed_options=embed_options())
        self.canvas = _Canvas(screen=self.model_id)
        self._answer: Answer | None = None
        self._copied: Answer | None = None
        self._copies: list[DisplayHandle] = []
        self._picture, self._on_rest = False, on_rest
        self.on_msg(self._asked)

    def draw(self, answer: Answer) -> None:
        """Show an answer in place of the last."""
        self._answer = answer
        self.shown = {"finding": markup(answer.finding), "spec": json.dumps(answer.spec)}

    def display_copy(self) -> None:
        """Display the answer as ordinary outputs, which the live screen hides."""
        self._picture = needs_picture()  # only the running of a cell says which front end this is
        self._copies = self._copies or [DisplayHandle(), DisplayHandle()]
        for handle, (data, metadata) in zip(self._copies, self._outputs(), strict=True):
            handle.display(data, metadata=metadata, raw=True)
        self._copied = self._answer

    def update_copy(self) -> None:
        """Bring those outputs up to date. The page asks for this once the controls are at rest."""
        if self._copied is not self._answer:
            for handle, (data, metadata) in zip(self._copies, self._outputs(), strict=False):
                handle.update(data, metadata=metadata, raw=True)
            self._copied = self._answer

    def _outputs(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        finding = self._answer.finding if self._answer else [Text(self.problem)]
        text = {"text/html": markup(finding), "text/plain": "\n".join(map(plain, finding))}
        spec = self._answer and self._answer.spec
        chart = mimebundle(spec, picture=self._picture) if spec else ({"text/plain": ""}, {})
        return [(text, {}), chart]

    def _asked(self, _widget: object, request: Any, _buffers: object) -> None:
        if request == "vega":
            self.send("vega", [vega_bundle().encode()])
        elif request == "copy":
            self.update_copy()
        elif request == {"rested": self.waiting}:
            self._on_rest()
