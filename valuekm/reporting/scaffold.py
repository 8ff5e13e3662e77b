"""The template of an analysis that ships with none."""

from pkgutil import resolve_name
from typing import Any

from valuekm.core.keywords import python
from valuekm.core.options import FILE
from valuekm.frontend.analysis import Analysis
from valuekm.reporting.formats import FIRST_OPTIONS, TEMPLATE_FORMAT


def page_class(analysis: Analysis) -> Any:
    return resolve_name(analysis.page) if isinstance(analysis.page, str) else analysis.page


def scaffold(analysis: Analysis, key: str) -> str:
    """A notebook with the analysis's options as parameters, and a cell for each section."""
    from nbformat import v4, writes

    defaults = {"data": None, "title": analysis.label}
    for name, option in analysis.options.items():
        if name not in FILE or name in ("rows", "query"):
            defaults.setdefault(name, option.default)
    parameters = "\n".join(f"{name} = {python(default)}" for name, default in defaults.items())
    handed = "".join(f", {n}={n}" for n in defaults if n not in {*FIRST_OPTIONS, "data"})
    opening = (
        f"from valuekm.reporting.template import Report\n\nreport = Report(globals(){handed})\n"
        f"page = report.page({python(analysis.name)})\nreport.show(*page.finding())"
    )
    cells = [
        v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        v4.new_code_cell(opening),
    ]
    for name, heading in page_class(analysis).sections().items():
        cells += [v4.new_markdown_cell(f"## {heading}")] if heading else []
        cells.append(v4.new_code_cell(f"report.show(*page.{name}())"))
    cells += [v4.new_markdown_cell("## To reproduce"), v4.new_code_cell("report.code()")]
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        key: {"format": TEMPLATE_FORMAT, "analysis": analysis.name},
    }
    return f"{writes(v4.new_notebook(cells=cells, metadata=metadata))}\n"
