"""The explorer's additions to a plan of calls: its filter, and the user's own names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import pandas as pd

from valuekm.core.groups import MISSING
from valuekm.frontend import calls
from valuekm.frontend.calls import Call, Variable, literal
from valuekm.notebook.names import Named, unused
from valuekm.results.panel import Panel


@dataclass(frozen=True, eq=False)
class RowFilter(Call):
    """Plain pandas, as a step among the calls. Its arguments are a table, a column and values."""

    #: Whether the cells are compared as text, as those that code cannot write must be.
    as_text: bool = False

    @property
    def code(self) -> str:
        table, column, values = self.arguments
        cells = f"{table.name}[{literal(column)}]"
        test = f"{cells}{'.astype(str)' if self.as_text else ''}.isin({literal(values)})"
        if MISSING in values:
            test += f" | {cells}.isna()"
        return f"{self.result} = {table.name}[{test}]"

    def bind(self, variables: Mapping[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
        table, column, values = self.arguments
        return _rows, [variables[table.name], column, values, self.as_text], {}


@dataclass(frozen=True, eq=False)
class NewCustomers(Call):
    """A finished panel without its existing customers. A log has `new_since` for that."""

    @property
    def code(self) -> str:
        return f"{self.result} = {self.arguments[0].name}.existing_and_new()[1]"

    def bind(self, variables: Mapping[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
        return _new, [variables[self.arguments[0].name]], {}


def _new(panel: Panel) -> Panel:
    return panel.existing_and_new()[1]


def _rows(table: pd.DataFrame, column: Any, values: list[Any], as_text: bool) -> pd.DataFrame:
    cells = table[column]
    chosen = (cells.astype(str) if as_text else cells).isin(values)
    rows: pd.DataFrame = table[chosen | (cells.isna() & (MISSING in values))]
    return rows


def writable(label: Any) -> Any:
    """A label as code can write it. The analyses find one such as an interval by its text."""
    return label if isinstance(label, str | Real) else str(label)


def code(script: Sequence[Call], data: Named, others: Mapping[str, Named]) -> str:
    """The calls in the user's names, none of which they overwrite.

    `others` are the values of keywords that cannot be written out, such as a roster or a model.
    """
    sources = [data, *others.values()]
    theirs = {name for source in sources for name in (source.name, *source.reads)}
    names = {call.result: unused(call.result, theirs) for call in script} | {"data": data.name}
    names |= {keyword: source.name for keyword, source in others.items()}
    lines: Iterable[Call] = (_with_variables(call, others).renamed(names) for call in script)
    return calls.code([*(source.definition for source in sources if source.definition), *lines])


def _with_variables(call: Call, others: Mapping[str, Named]) -> Call:
    if call.result == "roster_table":
        return replace(call, arguments=(Variable("roster"),))
    objects = [k for k, v in call.keywords.items() if k in others and not isinstance(v, Variable)]
    return replace(call, keywords={**call.keywords, **{name: Variable(name) for name in objects}})
