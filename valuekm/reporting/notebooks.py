"""A template made ready to run, and what is taken from it afterwards."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.options import FILE, is_url
from valuekm.frontend.calls import (
    Call,
    Variable,
    is_literal,
    is_private,
    literal,
    names_file,
    without_paths,
)
from valuekm.reporting.catalog import KEY
from valuekm.reporting.formats import FORMAT
from valuekm.reporting.request import Request

_INJECTED, _HIDDEN = "injected-parameters", "valuekm-hidden"
_INSIDE = "__import__('valuekm.reporting.inside').reporting.inside"


def opening(request: Request) -> NotebookNode:
    """The notebook that makes the kernel take in a request's data.

    How `each` splits the data may depend on the template's defaults, so then those are run first.
    """
    cells = [] if request.options.each is None else _halves(_read(request))[0]
    receive = _cell(f"{_INSIDE}.receive()")
    notebook: NotebookNode = new_notebook(cells=[_cell(f"{_INSIDE}.clear()"), *cells, receive])
    return notebook


def prepared(request: Request, part: int | None) -> NotebookNode:
    """The template, with a cell that sets its parameters where papermill would put one."""
    notebook = _read(request)
    before, after = _halves(notebook)
    clear, inject = _cell(f"{_INSIDE}.clear()", _HIDDEN), _cell(f"{_INSIDE}.inject({part})")
    notebook.cells = [clear, *before, inject, *after]
    return notebook


def tidy(notebook: NotebookNode, request: Request) -> None:
    """Leave an executed notebook with its results, and nothing of the machine that ran it."""
    notebook.cells = [cell for cell in notebook.cells if not _tagged(cell, _HIDDEN)]
    notebook.metadata.pop("papermill")
    notebook.metadata[KEY] = {
        **notebook.metadata.get(KEY, {}),
        "format": request.template.format,
        "executed": True,
    }
    count = 0
    for cell in notebook.cells:
        cell.metadata.pop("papermill")
        if _tagged(cell, _INJECTED):
            cell.source = _parameters(request)
        if cell.cell_type == "code":
            without_warnings(cell)
            cell.execution_count = count = count + 1


def without_warnings(cell: NotebookNode) -> NotebookNode:
    """Take a code cell's warnings and tracebacks out: they name files."""
    cell.outputs = [o for o in cell.outputs if o.get("name") != "stderr" and "traceback" not in o]
    return cell


def recorded(cells: Iterable[NotebookNode]) -> list[dict[str, Any]]:
    """What the kernel attached to its outputs for the caller."""
    outputs = (output for cell in cells for output in cell.get("outputs", ()))
    return [o.metadata[KEY] for o in outputs if KEY in o.get("metadata", ())]


def summary(notebook: NotebookNode, request: Request) -> dict[str, Any]:
    """What a scheduler needs to know."""
    found: dict[str, Any] = {"finding": None, "decision": None, "cautions": [], "figures": {}}
    for record in recorded(notebook.cells):
        cautions = found["cautions"] + record.get("cautions", [])
        figures = found["figures"] | record.get("figures", {})
        found |= record | {"cautions": cautions, "figures": figures}
    return preamble(request) | found


def preamble(request: Request) -> dict[str, Any]:
    """The first entries of every JSON file."""
    about = {"template": request.template.name, "title": request.title}
    return {"format": FORMAT, "valuekm": vk.__version__, **about}


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def as_ipynb(notebook: NotebookNode) -> str:
    return f"{nbformat.writes(notebook)}\n"


def _read(request: Request) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.v4.upgrade(nbformat.reads(request.template.text, 4))
        nbformat.validate(notebook, relax_add_props=True)
    except (ValueError, nbformat.ValidationError) as error:
        problem = str(error).partition("\n")[0]
        raise DataError(f'"{request.template.path}" is not a valid notebook: {problem}') from None
    return notebook


def _halves(notebook: NotebookNode) -> tuple[list[NotebookNode], list[NotebookNode]]:
    """The cells up to the end of the parameters, and the rest."""
    cells = [cell for cell in notebook.cells if not _tagged(cell, _INJECTED)]
    place = next((i + 1 for i, cell in enumerate(cells) if _tagged(cell, "parameters")), 0)
    return cells[:place], cells[place:]


def _parameters(request: Request) -> str:
    """The parameters as Python, with files named but not their folders."""
    lines = ["# Parameters"]
    for name, value in {"data": request.data, **request.values}.items():
        if value is None or name not in (*request.template.defaults, "query"):
            continue
        if names_file(value):
            value = Path(value).name
        if is_url(value) or is_private(name, value):
            lines.append(f"# {name} is not kept, as it may hold a secret: set it here.")
        elif is_literal(value) and not (name in ("data", "roster") and not isinstance(value, str)):
            lines.append(f"{name} = {literal(value)}")
        else:
            lines.append(f"# {name} was given as a {type(value).__name__}: set it here.")
    if how := request.options.given(FILE).without(request.template.defaults):
        call = Call("data", "vk.read", (Variable("data"),), how)
        lines += ["import valuekm as vk", without_paths(call).code]
    if request.options.each is not None:
        lines.append(f"# This run had only one value of {literal(request.options.each)}.")
    return "\n".join(lines)


def _cell(source: str, *tags: str) -> NotebookNode:
    cell: NotebookNode = new_code_cell(source, metadata={"tags": [_INJECTED, *tags]})
    return cell


def _tagged(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", ())
