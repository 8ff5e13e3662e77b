"""An executed notebook as one HTML page that needs no network."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from nbconvert.exporters import HTMLExporter
from nbformat import NotebookNode
from nbformat.v4 import new_notebook

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.reporting.bundle import vega_bundle
from valuekm.reporting.catalog import shipped
from valuekm.reporting.markup import from_markdown, with_images

_CHART = re.compile(r"application/vnd\.vegalite\.v\d+[+.]json")


def page(
    cells: Iterable[NotebookNode],
    title: str,
    note: str = "",
    part: str = "",
    entries: Sequence[dict[str, Any]] = (),
    folder: Path = Path(),
) -> str:
    """The page of a report, or of an index.

    `part` says which value of `each` a report is about. Each of an index's `entries` has a `label`,
    a `file` (None if it failed) and a `finding`. `folder` is the template's, for its images.
    """
    cells = [cell for section in _sections(cells) if _shows(section) for cell in section]
    outputs = (output for cell in cells for output in cell.get("outputs", ()))
    charts = any(_chart(output.get("data", {})) for output in outputs)
    scripts = [vega_bundle(), _asset("page.js")] if charts else []
    facts = {
        "title": title,
        "note": note,
        "part": part,
        "entries": entries,
        # Where to look for images: Markdown is written in one folder, and code runs in another.
        "written_in": (folder, Path()),
        "run_in": (Path(), folder),
        "version": vk.__version__,
        "style": _asset("page.css"),
        "scripts": scripts,
        "policy": _policy(scripts),
    }
    shown = NotebookNode(new_notebook() | {"cells": cells})
    return _exporter().from_notebook_node(shown, {"page": facts})[0]


def picture(cells: Iterable[NotebookNode], suffix: str) -> str | bytes:
    """The first chart of a page, as the contents of a file: ".svg", ".png" for print, or ".pdf"."""
    import vl_convert

    shown = (cell for section in _sections(cells) for cell in section)
    charts = (_chart(out.get("data", {})) for cell in shown for out in cell.get("outputs", ()))
    if (spec := next(filter(None, charts), None)) is None:
        raise DataError(f"This report has no chart to save. Leave out {keyword('figure')}.")
    draw = getattr(vl_convert, f"vegalite_to_{suffix[1:]}")
    drawn: str | bytes = draw(spec, allowed_base_urls=[], **{".png": {"ppi": 300}}.get(suffix, {}))
    return drawn


def warm_up() -> None:
    """Do now what the first page would have to wait for."""
    _exporter().template  # noqa: B018
    vega_bundle()


@cache
def _exporter() -> HTMLExporter:
    return HTMLExporter(
        template_name="base",
        raw_template=_asset("page.html.j2"),
        filters={"chart": _chart, "from_markdown": from_markdown, "with_images": with_images},
        default_preprocessors=[],
    )


def _asset(name: str) -> str:
    return shipped(name).read_text(encoding="utf-8")


def _chart(data: dict[str, Any]) -> Any:
    return next((spec for kind, spec in data.items() if _CHART.fullmatch(kind)), None)


def _sections(cells: Iterable[NotebookNode]) -> list[list[NotebookNode]]:
    sections: list[list[NotebookNode]] = [[]]
    for cell in cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            sections.append([])
        if "remove-cell" not in cell.metadata.get("tags", ()):
            sections[-1].append(cell)
    return sections


def _shows(section: list[NotebookNode]) -> bool:
    """A heading over code that has nothing to show does not apply to these data."""
    match section:
        case [heading, *rest] if rest and re.fullmatch(r"## .*\s*", heading.source):
            return any(cell.cell_type != "code" or cell.outputs for cell in rest)
    return True


def _policy(scripts: Iterable[str]) -> str:
    """Only our own scripts may run, and nothing may be fetched."""
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
