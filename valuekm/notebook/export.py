"""The explorer's report: what is on screen, or the full report on the same choices."""

from dataclasses import dataclass
from pathlib import Path

import valuekm as vk
from valuekm.core.options import PANEL, listed
from valuekm.frontend import calls
from valuekm.notebook import answer
from valuekm.notebook.answer import Answer
from valuekm.notebook.session import Attempt
from valuekm.reporting.catalog import load_template, shipped
from valuekm.results import privacy


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What the template `screen.ipynb` is given as its data."""

    answer: Answer
    code: str


def write_screen(attempt: Attempt, shown: Answer, path: Path) -> Path:
    """Write the finding, chart, tables, audit and code. Like any report, it names no file or id."""
    _check_filter(attempt)
    # It cannot pool small groups, as the full report does, and stay what is on screen.
    attempt.analysis.shown(attempt.variables, attempt.options).check_shareable(attempt.options)
    script = [calls.without_paths(call) for call in answer.calls(attempt)]
    code = calls.code(["# data: the table, panel or file.", *script])
    template = str(shipped("screen.ipynb"))
    title = attempt.options.title or attempt.analysis.template.capitalize()
    return vk.report(template, Snapshot(shown, code), output=path, title=title)


def write_full(attempt: Attempt, path: Path) -> Path:
    """Write the job's own report, on the rows or customers that the filter leaves."""
    _check_filter(attempt)
    template, options = attempt.analysis.template, attempt.options
    data = attempt.variables[attempt.subject]
    if attempt.subject == "panel":  # from the log, so that the report's call starts there too
        data = attempt.variables.get("table", attempt.variables["data"])
    elif attempt.is_log:
        options = options.without(PANEL)
    taken = options.given(load_template(template).defaults)
    return vk.report(template, data, output=path, note=answer.selected(attempt) or None, **taken)


def _check_filter(attempt: Attempt) -> None:
    """A report states its filter, so a filter on ids would print them."""
    if not attempt.filtered:
        return
    kept, where = attempt.variables[attempt.subject], [attempt.choices["where"]]
    if attempt.panel:
        groups, members, left = len(attempt.filter_values), attempt.panel.size, kept.size
    else:
        groups, members, left = len(listed(attempt.choices["among"])), len(kept), len(kept)
    privacy.check_not_ids("where", where, groups, members, attempt.options)
    privacy.check_size(left, f"The filter keeps only {left}", "Keep more.")
