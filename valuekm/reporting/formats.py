"""Which names in a template's parameters are options. The answer never changes for a stored one.

A name is an option if format 1 had it, or if the template hands it to `Report`. Any other is the
template's own for good, so a new option needs no new format.
"""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress

#: The latest versions of the contracts for parameter files and JSON, and for templates.
FORMAT, TEMPLATE_FORMAT = 1, 2

FIRST_OPTIONS = frozenset((
    "output", "params", "each", "notebook", "json", "timeout", "time", "event", "event_value",
    "unit", "entry", "weights", "strata", "id", "interval", "customer", "date", "value", "keep",
    "roster", "new_since", "origin", "baseline", "align", "start", "end", "as_of", "period", "by",
    "curve", "method", "gross", "after", "level", "arm", "control", "horizon", "split", "cost",
    "final", "desirable", "features", "treated", "outcome", "model", "k", "censoring", "folds",
    "seed", "title", "note", "time_unit", "at_risk", "sheet", "encoding", "decimal", "date_format",
    "labels",
))  # fmt: skip


def migrated(version: int) -> frozenset[str]:
    """The names that are options without being handed over. Format 2 had four more."""
    return (
        FIRST_OPTIONS | {"per", "id_case", "x_label", "y_label"} if version == 2 else FIRST_OPTIONS
    )


def handed_over(cells: Iterable[str]) -> Iterator[str]:
    """The names that some code passes on, as in `Report(globals(), closed=closed)`."""
    for cell in cells:
        with suppress(SyntaxError):  # a cell with a magic is not Python
            for node in ast.walk(ast.parse(cell)):
                if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Report"):
                    yield from (k.arg for k in node.keywords if k.arg == ast.unparse(k.value))
