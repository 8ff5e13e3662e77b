"""The Python at the end of a report. It names no file: even a file's name can say too much."""

from collections.abc import Iterable
from typing import Any

from valuekm.core.options import DELIVERY
from valuekm.frontend import calls
from valuekm.frontend.calls import Call, Variable
from valuekm.reporting.request import Request
from valuekm.results.panel import Panel


def script(request: Request | None, data: Any, roster: bool, made: Iterable[Call]) -> str:
    """The calls that were made, and then the one that makes the page, unless it is run by hand."""
    made = list(map(calls.without_paths, made))
    if request is None:
        return calls.code([*_sources(data, None, roster), *made])
    if request.options.each is not None:  # no call takes one part of a table
        made = []
    if made and request.reading:
        names = {"data": "table", "roster": "roster_table" if request.reading[1:] else "roster"}
        made = [*map(calls.without_paths, request.reading), *(c.renamed(names) for c in made)]
    steps = [*_sources(request.data, request.dataset, roster), *made]
    steps += [""] if steps else []
    left_out = {*request.options.given(DELIVERY), "title", "note"} - {"each"}
    keywords = {name: value for name, value in request.values.items() if name not in left_out}
    source = [] if request.data is None and request.dataset is None else [Variable("data")]
    page = Call("", "vk.report", (request.template.name, *source), keywords)
    return calls.code([*steps, "# This page:", calls.without_paths(page)])


def _sources(data: Any, dataset: str | None, roster: bool) -> list[Call | str]:
    if dataset:
        return [Call("data, roster" if roster else "data", f"vk.datasets.{dataset}")]
    if isinstance(data, Panel):
        return ["# data: the Panel."]
    about = f"# data{' and roster' if roster else ''}: a table, or the path of a file."
    return [about] if data is not None else []
