"""What each feature was like in the trial, and the check that new rows are the same thing."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc

from valuekm.core.arrays import Bools, Floats
from valuekm.core.errors import DataError, quoted, spelling
from valuekm.core.keywords import keyword
from valuekm.core.periods import day_text
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.features import Feature

#: The share of new rows that may be unlike any in the trial, and the p-value that shows more.
_RARE, _CLEAR = 0.1, 0.001
#: The quantile below which a number counts as small.
_SMALL = 0.02


class Range(NamedTuple):
    """A feature's values in the trial. The limits are rounded outward, and so are nobody's own."""

    #: The share of rows with no value, and that of the rest whose level was pooled as rare.
    missing: float
    pooled: float = 0.0
    low: float = 0.0
    high: float = 0.0
    #: Few values other than 0 were below this.
    small: float = 0.0

    @classmethod
    def of(cls, feature: Feature, column: Floats) -> Self:
        known = column[~np.isnan(column)]
        missing = 1 - len(known) / len(column)
        if feature.kind == "category":
            return cls(missing, float((known == len(feature.levels)).sum() / max(len(known), 1)))
        if not len(known) or not (span := np.ptp(known)):
            return cls(missing)

        def rounded(value: float, outward: Callable[[float], int]) -> float:
            decimals = 1 - math.floor(math.log10(np.clip(abs(value), span / 1e6, span)))
            return float(round(outward(value * 10.0**decimals) / 10.0**decimals, decimals))

        low, high = rounded(known.min(), math.floor), rounded(known.max(), math.ceil)
        small = rounded(np.quantile(known[known != 0], _SMALL), math.floor)
        return cls(missing, 0.0, low, high, small)

    def text(self, feature: Feature) -> str:
        """Such as "18 to 85"."""
        if feature.kind == "category":
            return quoted(feature.levels, most=8)
        if feature.pair and feature.kind == "number":
            return "{:.15g} or {:.15g}".format(*feature.pair)
        if feature.kind == "date":
            return f"{day_text(math.floor(self.low))} to {day_text(math.ceil(self.high))}"
        unit = " days" if feature.kind == "duration" else ""
        return f"{self.low:,.15g} to {self.high:,.15g}{unit}"


def check_new(table: Table, feature: Feature, seen: Range, column: Floats) -> None:
    """Refuse a column that is plainly not what the model learned from, and warn of a few odd rows.

    `column` is what the feature read from the table.
    """
    levels = feature.kind == "category"
    if not (feature.levels if levels else seen.low < seen.high):
        return  # no model has a use for it

    def refusal(rows: Bools, problem: str, fix: str) -> DataError:
        fix += f" If the rows are right as they are, give {keyword('check', False)}."
        return table.refuse(feature.name, rows, problem, fix, check=[False])

    known = ~np.isnan(column)
    if _clearly_over(~known, (1 + seen.missing) / 2):
        problem = f"is empty in {(~known).mean():.0%} of rows, and was in {seen.missing:.0%}"
        raise refusal(~known, f"{problem} in the trial", "Check the export or join that made it.")

    fix = "Give it in the trial's own coding and unit."
    if levels:
        odd = column == len(feature.levels)
    elif feature.pair and feature.kind == "number":
        odd = known & ~np.isin(column, feature.pair)
    else:
        span = seen.high - seen.low
        odd = (column > seen.high + span) | (column < (seen.low - span))
        if seen.low > 0 and feature.kind != "date":
            odd |= column < seen.low / 4
    problem = f"has values unlike the trial's, which were {seen.text(feature)}"
    if feature.kind != "date":  # new customers are bound to have later dates
        mostly = not seen.pooled and 2 * odd.sum() > known.sum()
        if mostly or _clearly_over(odd[known], _RARE + 2 * seen.pooled):
            raise refusal(odd, problem, fix)
        if levels and (respelled := _respelled(table, feature, column, seen)).any():
            raise refusal(respelled, problem, fix)
        # In too large a unit, amounts stay within their range, and crowd at the foot of it.
        nonzero = known & (column != 0)
        outside = nonzero & ((column < seen.small) | (column > seen.high))
        if not levels and _clearly_over(outside[nonzero], 0.5):
            problem = f"lies mostly outside the trial's usual values, {seen.small:,.15g} to"
            raise refusal(outside, f"{problem} {seen.high:,.15g}", fix)
    if odd.any() and not seen.pooled:
        fix = "They are scored, but the model knows nothing of such values."
        warnings.warn(str(table.refuse(feature.name, odd, problem, fix)), stacklevel=4)


def _clearly_over(rows: Bools, share: float) -> bool:
    """Whether the rows that are true are more than a share of all, beyond chance."""
    return bool(rows.any() and bdtrc(rows.sum() - 1, len(rows), min(share, 1)) < _CLEAR)


def _respelled(table: Table, feature: Feature, column: Floats, seen: Range) -> Bools:
    """The rows whose label seems to stand in for a level that no row has: "female" for "f"."""
    odd = column == len(feature.levels)
    if seen.pooled or not odd.any():
        return np.zeros(len(odd), bool)
    present = set(np.unique(column).tolist())
    absent = [spelling(level) for code, level in enumerate(feature.levels) if code not in present]
    words = [word for word in absent if word[:1].isalpha()]
    labels = table.values(feature.name)
    alike = [
        label
        for label in labels[odd].unique()
        if any(
            word.startswith(spelling(label)) or spelling(label).startswith(word) for word in words
        )
    ]
    return np.asarray(labels.isin(alike))
