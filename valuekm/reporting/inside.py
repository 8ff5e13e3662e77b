"""The kernel's side of a report: take in the data once, and set each notebook's parameters."""

import pickle
from dataclasses import dataclass, field, replace
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

import valuekm as vk
from valuekm.core.audit import audit_frame
from valuekm.core.errors import one_of
from valuekm.core.keywords import use_flags
from valuekm.core.options import FILE
from valuekm.frontend.calls import Script
from valuekm.frontend.declared import register
from valuekm.reporting import each
from valuekm.reporting.catalog import KEY
from valuekm.reporting.request import Request
from valuekm.reporting.template import RUN
from valuekm.results.display import html
from valuekm.results.pages import tables

_DATASETS = ("mice", "ecommerce", "ecommerce_experiment", "colon")


@dataclass
class _Held:
    """What the kernel keeps from one notebook to the next, out of reach of their variables."""

    flags: bool = False
    variables: dict[str, Any] = field(default_factory=dict)
    pages: list[each.Portion] = field(default_factory=list)


def prepare(shell: Any) -> None:
    """Fit a new kernel's shell for reports."""
    shell.valuekm = _Held()
    # A cell need not run in the context that the one before it left.
    shell.events.register("pre_run_cell", lambda cell: use_flags(shell.valuekm.flags))


def receive() -> None:
    """Load the caller's request. With `each`, split the data and show the index's audit."""
    shell: Any = get_ipython()
    held = shell.valuekm = _Held()
    with open(0, "rb", closefd=False) as inbox:
        inbox.seek(0)
        request: Request = pickle.load(inbox)
    held.flags = request.flags
    use_flags(request.flags)
    if analysis := request.template.analysis:  # the caller may have declared it
        register(analysis)
    declared = request.template.defaults
    defaults = {name: shell.user_ns[name] for name in declared if name in shell.user_ns}
    data = defaults.get("data") if request.data is None else request.data
    if request.dataset:
        data = getattr(vk.datasets, one_of("dataset", request.dataset, _DATASETS))()
        if isinstance(data, tuple):
            data, roster = data
            request = replace(request, values={**request.values, "roster": roster})

    values, script = dict(request.values), Script(data)
    script.run(*request.reading)
    read = script.variables
    data = read.get("table", data)
    if "roster_table" in read:
        values["roster"] = read["roster_table"]
    held.variables = {name: values[name] for name in declared if name in values} | {RUN: request}
    if data is not None:
        held.variables["data"] = data

    if "each" in values:
        held.pages, lines = each.split(
            data, request.template.options(defaults | values).without(FILE)
        )
        audit = audit_frame(lines)
        labels = [page.label for page in held.pages]
        display(
            {"text/html": f"<h2>Audit of the whole</h2>{html(tables.audit([audit]))}"},
            metadata={KEY: {"labels": labels, "audit": audit.to_dict("records")}},
            raw=True,
        )


def clear() -> None:
    """Forget the last notebook's variables."""
    shell: Any = get_ipython()
    for name in shell.user_ns.keys() - shell.user_ns_hidden.keys():
        if not name.startswith("_") or name == RUN:
            del shell.user_ns[name]


def inject(page: int | None) -> None:
    """Set the template's parameters, for the whole of the data or for one page of `each`."""
    shell: Any = get_ipython()
    held: _Held = shell.valuekm
    shell.user_ns.update(held.variables)
    if page is not None:
        shell.user_ns["data"] = held.pages[page].data()
