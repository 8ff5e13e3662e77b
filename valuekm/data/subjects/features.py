"""Features as a matrix of numbers, read the same way from the trial and from new rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted, spelling
from valuekm.core.keywords import keyword
from valuekm.data.reader.tables import Table

#: A category with more levels than this keeps only those that several subjects share.
_FEW_LEVELS, _FEWEST_SHARING = 10, 5
#: All categories together keep this many levels, the commonest, which bounds memory.
_MOST_LEVELS = 200
#: A timed feature has more distinct values than this, and more chances to exceed a subject's time.
_FEW = 10
#: A column echoes an outcome if so many have it, and so many lack it. Most fail in the first rows.
_ECHOED, _GLANCE = 20, 1000
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Feature:
    """How one column is read."""

    name: Any
    kind: Literal["number", "date", "duration", "category"]
    #: A category's levels. Any other value is read as one more level, "something else".
    levels: tuple[Any, ...] = ()
    #: Whether a number is always whole, and its two values if it has no others.
    whole: bool = False
    pair: tuple[float, ...] = ()

    @property
    def codes(self) -> int:
        """How many codes a category has; 0 for any other kind."""
        return len(self.levels) + 1 if self.kind == "category" else 0

    def read(self, table: Table) -> Floats:
        """Numbers, days, or codes of levels. NaN is missing."""
        values = table.values(self.name)
        if values.isna().all():
            return np.full(len(values), np.nan)
        if self.kind == "date":
            return np.asarray((table.dates(self.name) - np.datetime64(0, "D")) / _DAY)
        if self.kind == "duration":
            if values.dtype.kind != "m":
                raise DataError(
                    f'Column "{self.name}" must hold timedeltas, as it did in the trial.'
                )
            return np.asarray(values.to_numpy() / _DAY)
        if self.kind == "number":
            if _is_flag(values):
                return np.asarray(values.astype("boolean").to_numpy(float, na_value=np.nan), float)
            return table.numbers(self.name)
        found, labels = pd.factorize(values)
        exact = {level: code for code, level in enumerate(self.levels)}
        # New rows may hold only the levels that look like numbers, and so be read as numbers.
        alike = {spelling(level): code for level, code in exact.items()}
        codes = [exact.get(v, alike.get(spelling(v), len(self.levels))) for v in labels]
        return np.array([*codes, np.nan])[found]


def read_features(
    table: Table, names: Sequence[Hashable]
) -> tuple[tuple[Feature, ...], Floats, Audit]:
    """Decide how each feature is read, and read it."""
    kinds = {table.find(name): kind_of(table, name) for name in names}
    counts = {name: _common(table, name) for name, kind in kinds.items() if kind == "category"}
    ranked = sorted((n for common in counts.values() for n in common), reverse=True)
    least = ranked[_MOST_LEVELS] if len(ranked) > _MOST_LEVELS else 0
    features, columns, lines, idle = [], [], [], []
    for name, kind in kinds.items():
        levels = tuple(counts[name].index[counts[name] > least]) if name in counts else ()
        column = Feature(name, kind, levels).read(table)
        missing = np.isnan(column)
        known = column[~missing] if missing.any() else column
        ends = {float(known.min()), float(known.max())} if len(known) else set()
        pair = tuple(sorted(ends)) if len(ends) == 2 and np.isin(known, list(ends)).all() else ()
        features.append(Feature(name, kind, levels, bool((np.floor(known) == known).all()), pair))
        columns.append(column)
        if len(ends) + missing.any() < 2:
            idle.append(name)
            continue
        if missing.any():
            detail = "They are used, and the models are told that it is missing."
            lines.append(AuditLine(f'rows with no "{name}"', int(missing.sum()), detail))
        if name in counts and (rare := int((column == len(levels)).sum())):
            detail = "Levels that few subjects share are taken as one."
            lines.append(AuditLine(f'rows with a rare "{name}"', rare, detail))
    why = "is empty, the same for everyone, or different for nearly everyone, like an id"
    if len(idle) == len(kinds):
        raise DataError(f"Each of {quoted(idle)} {why}. Give features that tell subjects apart.")
    if idle:
        detail = f"Each of {quoted(idle, most=12)} {why}."
        lines.append(AuditLine("features of no use", len(idle), detail, notable=True))
    return tuple(features), np.column_stack(columns), tuple(lines)


def is_timed(values: Floats, times: Floats) -> bool:
    """Whether a number reads as the time of something during follow-up, such as a relapse.

    It never exceeds the subject's own time, though it often would if the two were unrelated.
    """
    if (values > times).any():
        return False
    known = ~np.isnan(values)
    values, times = values[known], times[known]
    if not np.any(values > times.min(initial=np.inf)) or len(np.unique(values)) <= _FEW:
        return False
    return bool(np.searchsorted(np.sort(times), values).sum() / len(times) > _FEW)


def refuse_echoes(
    columns: Iterable[tuple[Any, Floats]], outcome: NDArray[Any], option: str
) -> None:
    """Refuse a column that says exactly who had the outcome, as revenue says who converted."""
    for name, values in columns:
        if not (
            _echoes(values[:_GLANCE], outcome[:_GLANCE], 0) and _echoes(values, outcome, _ECHOED)
        ):
            continue
        # A yes or no that merely repeats another shows itself, as separation or an effect of 0.
        if np.isnan(values).any() or max(len(np.unique(x)) for x in (values, outcome)) > 2:
            raise DataError(
                f'"{name}" tells exactly who had the outcome and who did not, so it looks like a '
                f"result of it, and would hide every effect. Remove it from {keyword(option)}.",
                {option: ()},
            )


def _echoes(values: Floats, outcome: NDArray[Any], least: int) -> bool:
    """Whether all without the outcome share one value, or a gap, that nobody with it has."""
    without = outcome == 0
    if min(without.sum(), (~without).sum()) < least:
        return False
    blank = values[without.argmax()]
    same = np.isnan(values) if np.isnan(blank) else values == blank
    return bool(not without.any() or (same == without).all())


def _is_flag(values: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(values) == "boolean"


def kind_of(table: Table, name: Hashable) -> Literal["number", "date", "duration", "category"]:
    values = table.values(name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if values.dtype.kind == "m":
        return "duration"
    if is_numeric_dtype(values) or _is_flag(values):
        return "number"
    if values.dtype.kind == "M" or pd.api.types.infer_dtype(values) in ("date", "datetime"):
        return "date"
    labels = pd.Series(values.dropna().unique()).astype(str)
    if len(labels) > _FEW_LEVELS:
        if labels.str.match(r"\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}\b").all():
            return "date"
        # Amounts with one stray word would else be hundreds of levels, and silently useless.
        # A leading zero marks a code.
        if labels.str.fullmatch(r"\s*[-+$€£]?(?!0\d)\d[\d.,]*%?\s*").mean() > 0.8:
            return "number"
    return "category"


def _common(table: Table, name: Hashable) -> "pd.Series[int]":
    """How many rows have each level that is common enough to learn from, in a fixed order."""
    counts = table.values(name).value_counts()
    counts = counts[counts > 0]
    if len(counts) > _FEW_LEVELS:
        counts = counts[counts >= _FEWEST_SHARING]
    return counts.iloc[np.argsort([str(level) for level in counts.index], kind="stable")]
