"""`vk.report`: run a template, and write its page."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.options import Location, is_connection
from valuekm.reporting import targets
from valuekm.reporting.catalog import EXAMPLES
from valuekm.reporting.errors import ReportError
from valuekm.reporting.kernel import Kernel
from valuekm.reporting.outputs import packed, write
from valuekm.reporting.request import Request, resolve
from valuekm.reporting.signals import unwinding_on_termination

# The modules that import papermill and nbconvert are loaded only once the kernel is starting,
# so that the two waits overlap.

#: A run's files. None is written until all are made, so a run that is stopped changes nothing.
_Contents = dict[Path, str | bytes]


def report(
    template: Location,
    data: Any = None,
    *,
    output: Location | None = None,
    params: Location | None = None,
    each: str | None = None,
    notebook: bool | Location | None = None,
    json: bool | Location | None = None,
    figure: bool | Location | None = None,
    timeout: float | None = None,
    **options: Any,
) -> Path:
    """Write an analysis up as one HTML file, and return its path.

    Args:
        template: "retention", "bridge", "forecast", "experiment", "plan", "uplift", "survival" or
            "cox"; an example such as "mouse"; your own .ipynb; or a .yaml parameter file that
            names a template.
        data: A path, a table or a Panel.
        output: The file to write; by default the template's name. With `each`, a folder.
        params: A YAML file of options, which keywords override.
        each: Write a report for each value of this column, and return the path of their index.
        notebook: Keep the executed notebook: True for beside the report, or a path.
        json: Write the finding, decision and figures: True for beside the report, or a path.
        figure: Save the first chart: True for an SVG beside the report, or an SVG, PNG or PDF path.
        timeout: Give up on a report after this many seconds.
        **options: The template's parameters, named as in the functions that it calls.

    Raises:
        DataError: Something is wrong with the input. An earlier report is left as it was.
        RuntimeError: The template failed, the kernel died, time ran out or the disk is full.

    >>> trial = {"days": [3, 5, 7, 9], "died": [1, 0, 1, 1]}
    >>> report("survival", trial, time="days", event="died", output="trial.html").name
    'trial.html'
    """
    delivery = {"output": output, "params": params, "each": each, "timeout": timeout}
    delivery |= {"notebook": notebook, "json": json, "figure": figure}
    request = resolve(template, data, options | delivery)
    with unwinding_on_termination(), Kernel() as kernel:
        return run(request, kernel)


def demo(output: Location = "valuekm-demo") -> Path:
    """Write every example and an index into a folder, and return the index's path."""
    index = targets.folder(output) / "index.html"
    targets.check_ours([index, *map(index.with_stem, EXAMPLES)])
    contents: _Contents = {}

    def example(request: Request) -> dict[str, Any]:
        _open(kernel, request)
        return _make_report(kernel, request, targets.files_of(request), contents)

    requests = [resolve(name, None, {"output": index.with_stem(name)}) for name in EXAMPLES]
    parts = [_Part(r.title, f"{r.name}.html", partial(example, r)) for r in requests]
    with unwinding_on_termination(), Kernel() as kernel:
        entries, failures = _attempt_all(parts)
        from valuekm.reporting import render

        note = "Each of these can be made again with the call at its end."
        write(contents | {index: render.page([], "Example reports", note, entries=entries)})
    _raise_for(failures, len(parts))
    return index


def run(request: Request, kernel: Kernel) -> Path:
    """Write what a request asks for. Returns the page, or with `each` the index."""
    files, request = targets.files_of(request), _fetched(request)
    opening = _open(kernel, request)
    if request.options.each is None:
        contents: _Contents = {}
        _make_report(kernel, request, files, contents)
        write(contents)
    else:
        _write_each(kernel, request, files, opening)
    return files["page"]


def _fetched(request: Request) -> Request:
    """A connection lives in this process, so its query is run here."""
    if not is_connection(request.data):
        return request
    values = dict(request.values)
    how = request.options.given(["query", "decimal", "date_format"])
    values.pop("query", None)
    return replace(request, data=vk.read(request.data, **how), values=values)


class _Part(NamedTuple):
    """One of several reports."""

    label: str
    file: str
    write: Callable[[], dict[str, Any]]


def _open(kernel: Kernel, request: Request) -> Any:
    """Give the kernel the request. Returns the cell that took it in, with what it showed."""
    kernel.hand(request)
    from valuekm.reporting import notebooks, render

    render.warm_up()
    opening = notebooks.opening(request)
    kernel.execute(opening, request.options.timeout)
    return opening.cells[-1]


def _make_report(
    kernel: Kernel,
    request: Request,
    files: targets.Files,
    contents: _Contents,
    place: int | None = None,
    label: str | None = None,
) -> dict[str, Any]:
    """Run the template on the data that the kernel has. Adds its files; returns its summary."""
    from valuekm.reporting import notebooks, render

    options, notebook = request.options, notebooks.prepared(request, place)
    kernel.execute(notebook, options.timeout)
    notebooks.tidy(notebook, request)
    summary: dict[str, Any] = notebooks.summary(notebook, request)
    summary |= {} if label is None else {"label": label}
    offer = summary.pop("for_index", None)
    part = "" if label is None else f"{options.each}: {label}"
    folder = request.template.path.parent
    makers: dict[str, Callable[[], str | bytes]] = {
        "json": lambda: notebooks.as_json(summary),
        "notebook": lambda: notebooks.as_ipynb(notebook),
        "figure": lambda: render.picture(notebook.cells, files["figure"].suffix.lower()),
        "page": lambda: render.page(
            notebook.cells, request.title, options.note or "", part, folder=folder
        ),
    }
    contents.update({files[kind]: packed(make()) for kind, make in makers.items() if kind in files})
    return summary | {"for_index": offer}


def _write_each(kernel: Kernel, request: Request, index: targets.Files, opening: Any) -> None:
    from valuekm.reporting import notebooks, render

    (split,) = notebooks.recorded([opening])
    options, labels = request.options, split["labels"]
    offers: list[Any] = [None] * len(labels)
    contents: _Contents = {}

    def write_part(place: int, files: targets.Files) -> dict[str, Any]:
        if not kernel.running:
            _open(kernel, request)
        summary = _make_report(kernel, request, files, contents, place, labels[place])
        offers[place] = summary["for_index"]
        return summary

    parts = [
        _Part(
            labels[place],
            f"{stem}.html",
            partial(write_part, place, targets.files_of(request, stem)),
        )
        for place, stem in enumerate(targets.file_stems(labels))
    ]
    entries, failures = _attempt_all(parts)
    title = f"{request.title or 'Reports'}, for each {options.each}"
    audit = [notebooks.without_warnings(opening)]
    listed = _at_one_time(entries, offers)
    contents[index["page"]] = render.page(audit, title, options.note or "", entries=listed)
    if "json" in index:
        listing = {"each": options.each, "reports": entries, "audit": split["audit"]}
        contents[index["json"]] = notebooks.as_json(notebooks.preamble(request) | listing)
    write(contents, targets.stale(request, contents, kept=failures))
    _raise_for(failures, len(parts))


def _at_one_time(entries: Sequence[dict[str, Any]], offers: Sequence[Any]) -> list[dict[str, Any]]:
    """Findings in a list get compared, so quote all at the latest time that most pages would."""
    time = median_low([offer["landmark"] for offer in offers if offer] or [0])
    early = "Too few are followed as long as the others. Its page has an earlier figure."
    return [
        entry | {"finding": dict(offer["findings"]).get(time, early)} if offer else entry
        for entry, offer in zip(entries, offers, strict=True)
    ]


def _attempt_all(parts: Sequence[_Part]) -> tuple[list[dict[str, Any]], dict[str, Exception]]:
    """Make each report. Errors can quote rows, so they go to the terminal and not to the index."""
    entries: list[dict[str, Any]] = []
    failures: dict[str, Exception] = {}
    for count, part in enumerate(parts, 1):
        entry: dict[str, Any] = {"label": part.label, "file": None}
        entry |= {"finding": None, "decision": None, "cautions": []}
        try:
            summary = part.write()
            entry |= {name: summary[name] for name in ("finding", "decision", "cautions")}
            entry["file"] = part.file
            outcome = ""
        except (DataError, ReportError) as error:
            failures[part.file] = error
            outcome = f" failed: {error}"
        print(f"[{count}/{len(parts)}] {part.file}{outcome}", file=sys.stderr, flush=True)
        entries.append(entry)
    return entries, failures


def _raise_for(failures: dict[str, Exception], total: int) -> None:
    if failures:
        kind = (
            DataError if all(isinstance(e, DataError) for e in failures.values()) else ReportError
        )
        name, first = next(iter(failures.items()))
        raise kind(
            f"{len(failures)} of {total} reports failed; the index lists the rest. "
            f"The first failure was {name}: {first}"
        )
