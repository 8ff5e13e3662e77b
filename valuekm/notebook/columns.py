"""What each column of a table could be used for, judged from a sample of its rows."""

from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import pandas as pd

from valuekm.core.errors import DataError
from valuekm.core.groups import MISSING
from valuekm.data.reader.tables import open_table

Kind = Literal["date", "number", "text"]

#: A column with more values than this is not offered for groups or filters.
MOST_LABELS = 200
_SAMPLE = 2000
# Loose on purpose: a date that is ambiguous must be offered, so that its reader can ask about it.
_MONTH = r"[^\W\d]{3,9}\.?"
_DATE = (
    rf"\s*(\d{{1,4}}([-/.])\w{{1,9}}\2\d{{2,4}}|\d\d?\.? ?{_MONTH},? ?\d{{4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})"
)


class Distinct(NamedTuple):
    values: list[Any]
    as_text: bool


class Columns:
    """A table's columns. It serves the pickers and the first guess, and no result rests on it."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.table = frame, open_table(frame)
        self.names: list[Hashable] = list(dict.fromkeys(self.table.names))
        self._values: dict[Hashable, list[Any]] = {}
        self._cells: dict[Hashable, Distinct] = {}
        self._repeats: dict[Hashable, bool] = {}

    def of(self, *kinds: Kind) -> list[Hashable]:
        """The columns of some kinds."""
        return [name for name, (kind, _) in self._profile.items() if kind in kinds]

    @property
    def few(self) -> list[Hashable]:
        """The columns with few enough values to be groups."""
        return [name for name, (kind, few) in self._profile.items() if few and kind != "date"]

    def values(self, name: Hashable) -> list[Any]:
        """A column's distinct values as the analyses read them, up to MOST_LABELS."""
        if name not in self._values:
            self._values[name] = distinct(self.table.values(name))[:MOST_LABELS]
        return self._values[name]

    def cells(self, name: Hashable) -> Distinct:
        """A column's distinct values as pandas holds them, for a filter written in pandas."""
        if name not in self._cells:
            column = self.frame[name]
            values = distinct(column)
            as_text = not all(isinstance(value, str | Real) for value in values)
            values = distinct(column.dropna().astype(str)) if as_text else values
            self._cells[name] = Distinct(
                values + ([MISSING] if column.isna().any() else []), as_text
            )
        return self._cells[name]

    def repeats(self, name: Hashable) -> bool:
        """Whether any value occurs twice."""
        if name not in self._repeats:
            self._repeats[name] = not self.table.values(name).dropna().is_unique
        return self._repeats[name]

    def rows_each(self, name: Hashable, *, without: Hashable) -> float:
        """How often a value occurs, on average, among the rows where another column is empty."""
        values = self.table.values(name)[self.table.values(without).isna().to_numpy()].dropna()
        return len(values) / max(values.nunique(), 1)

    def has_gaps(self, name: Hashable) -> bool:
        """Whether any cell is empty."""
        return bool(self.table.values(name).isna().any())

    @cached_property
    def _profile(self) -> dict[Hashable, tuple[Kind, bool]]:
        rows = self.frame
        sample = open_table(rows if len(rows) <= _SAMPLE else rows.sample(_SAMPLE, random_state=0))
        profile = {}
        for name in self.names:
            with suppress(DataError, TypeError):  # a name used twice, or cells that hold lists
                values = sample.values(name).dropna()
                count = values.nunique()
                profile[name] = _kind(values), count <= min(MOST_LABELS, max(len(values) / 2, 8))
        return profile


def distinct(column: "pd.Series[Any]") -> list[Any]:
    """A column's values, as plain Python values in order."""
    counts = column.value_counts()
    values = counts[counts > 0].index.tolist()
    return sorted(
        values, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, str(v))
    )


def _kind(values: "pd.Series[Any]") -> Kind:
    if values.dtype.kind in "iufm":
        return "number"
    if values.dtype.kind == "M":
        return "date"
    dated = values.head(50).astype(str).astype(object).str.match(_DATE)
    return "date" if 2 * dated.sum() > len(dated) else "text"
