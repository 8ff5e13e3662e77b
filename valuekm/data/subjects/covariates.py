"""Columns known before assignment: as the terms of a regression, as subgroups, and as bands."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.audit import Audit
from valuekm.core.errors import DataError
from valuekm.core.groups import GROUPS_SHOWN, MISSING, OTHER
from valuekm.core.keywords import keyword
from valuekm.core.periods import day_text
from valuekm.data.reader.groups import Groups
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.features import Feature, is_timed, kind_of, read_features, refuse_echoes

#: Keeps rounding error around the origin of bands from falling on both sides of it.
_BAND_OFFSET = 1e-11
#: A fit's memory grows with its terms, and its work with their square.
_MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Covariate:
    """One column: numbers, or the codes of its `levels`. NaN is missing."""

    name: Any
    values: Floats
    levels: tuple[Any, ...] = ()
    #: What a number counts, if its type says.
    unit: str = ""

    @cached_property
    def missing(self) -> Bools:
        return np.asarray(np.isnan(self.values))

    @cached_property
    def gaps(self) -> bool:
        return bool(self.missing.any())

    def terms(self, rows: slice = slice(None), reference: int = 0) -> Iterator[NDArray[Any]]:
        """A term for a number, or for each level but the reference; and one for being missing."""
        values = self.values[rows]
        if self.levels:
            yield from (values == code for code in range(len(self.levels)) if code != reference)
        else:
            yield np.nan_to_num(values) if self.gaps else values
        if self.gaps:
            yield self.missing[rows]

    def take(self, rows: Ints | slice) -> Self:
        """Some rows, with only the levels that they have."""
        values = self.values[rows]
        if not self.levels or len(values) == len(self.values):
            return replace(self, values=values)
        used = np.unique(values[~np.isnan(values)]).astype(int)
        codes = np.where(np.isnan(values), np.nan, np.searchsorted(used, values))
        return replace(self, values=codes, levels=tuple(self.levels[code] for code in used))


class Covariates(NamedTuple):
    features: tuple[Covariate, ...] = ()
    lines: Audit = ()

    def terms(self, rows: slice) -> Iterator[NDArray[Any]]:
        return (term for feature in self.features for term in feature.terms(rows))

    @property
    def width(self) -> int:
        """How many terms there are."""
        return sum(1 for _ in self.terms(slice(0)))

    def refuse_echoes(self, outcome: NDArray[Any]) -> None:
        refuse_echoes(((each.name, each.values) for each in self.features), outcome, "adjust")

    def bands(self) -> Iterator[tuple[Any, Ints, bool]]:
        """Each column's name, each subject's narrow band of it, and whether bands have an order."""
        for feature in self.features:
            if feature.levels:
                yield feature.name, np.nan_to_num(feature.values + 1).astype(np.intp), False
            else:
                yield feature.name, _compute_bands(feature.values), True


def read_covariates(table: Table, names: Sequence[Hashable]) -> Covariates:
    """Columns to adjust for, in which rare levels are taken as one."""
    if not names:
        return Covariates()
    features, x, lines = read_features(table, names)
    each = (
        Covariate(feature.name, column, (*feature.levels, OTHER) if feature.codes else ())
        for feature, column in zip(features, x.T, strict=True)
    )
    return Covariates(tuple(each), lines)


def read_as_given(
    table: Table, names: Sequence[Hashable], categories: Collection[Any] = ()
) -> list[Covariate]:
    """Columns whose every level keeps its name. `categories` are that, whatever they hold."""
    own = dict.fromkeys(map(table.find, names))
    return [_as_given(table, name, name in categories) for name in own]


def refuse_timed(
    covariates: Iterable[Covariate], times: Floats, option: str, advice: str = ""
) -> None:
    """Refuse a number that only those who lasted long enough could have: immortal time bias."""
    for each in covariates:
        if not each.levels and is_timed(each.values, times):
            raise DataError(
                f'"{each.name}" looks like a time from during follow-up, such as the day of '
                "relapse: it is never later than the subject's own time, and so would seem to "
                f"protect. Remove it from {keyword(option)}. If it was known at the start, "
                f"give it in a smaller unit, such as months for years.{advice}",
                {option: ()},
            )


def _as_given(table: Table, name: Any, is_category: bool) -> Covariate:
    kind = "category" if is_category else kind_of(table, name)
    if kind != "category":
        unit = "" if kind == "number" else "day"
        return Covariate(name, Feature(name, kind).read(table), unit=unit)
    codes, labels = table.groups([name])
    levels = tuple(label for label in labels if label != MISSING)
    if len(levels) > _MOST_LEVELS:
        raise DataError(
            f'Column "{name}" has {len(levels):,} different labels, and a Cox model takes up '
            f"to {_MOST_LEVELS}. Merge the rare ones, or move it to {keyword('strata')}.",
            {"features": ()},
        )
    return Covariate(name, np.where(codes < len(levels), codes, np.nan), levels)


def _compute_bands(numbers: Floats) -> Ints:
    """Assign narrow bands around the median, which depend on neither row order nor the unit."""
    known = numbers[~missing] if (missing := np.isnan(numbers)).any() else numbers
    if not known.size:
        return np.zeros(len(numbers), np.intp)
    median = np.partition(known, len(known) // 2)[len(known) // 2]
    return assign_bands(numbers, median, float(np.ptp(known)))


def assign_bands(numbers: Floats, origin: float, extent: float) -> Ints:
    """Assign 16 ascending bands to each doubling of the distance from `origin`.

    Distances are relative to `extent`, such as the range. A band is the first bits of a float32,
    so numbers that differ only by rounding error share one. NaN has a band of its own.
    """
    distances = numbers - (origin - _BAND_OFFSET * extent)
    distances /= extent or 1
    bits = distances.astype(np.float32).view(np.int32) >> 19
    return np.asarray((bits ^ (bits >> 31 & 0xFFF)) + 0x1000)


def subgroups_of(table: Table, name: Hashable) -> Groups:
    """A column's labels; or its thirds, if it holds many numbers or dates."""
    kind = kind_of(table, name)
    if kind == "category" or table.values(name).nunique() <= GROUPS_SHOWN:
        return table.groups([name])
    x, dated = Feature(name, kind).read(table), kind == "date"
    x = x // 1 if dated else x
    tertiles = np.nanquantile(x, [1 / 3, 2 / 3], method="inverted_cdf")
    cuts = sorted({float(cut) if dated else _round_cut(x, cut) for cut in tertiles})
    first, *last = (day_text(int(cut)) if dated else f"{cut:,.12g}" for cut in cuts)
    middle = [f"over {first} to {cut}" for cut in last]
    labels = (f"up to {first}", *middle, f"over {[first, *last][-1]}", MISSING)
    codes = np.searchsorted([_add_tolerance(cut) for cut in cuts], x)
    return np.where(np.isnan(x), len(labels) - 1, codes), labels


def _round_cut(values: Floats, cut: float) -> float:
    """Round `cut` up to the fewest digits, three or more, that move it past none of `values`."""
    next_value = values.min(initial=np.inf, where=values > _add_tolerance(cut))
    exact = Decimal(f"{cut:.12g}")
    rounded = (float(Context(digits, ROUND_CEILING).plus(exact)) for digits in range(3, 12))
    return next((number for number in rounded if _add_tolerance(number) < next_value), float(exact))


def _add_tolerance(cut: float) -> float:
    """Raise `cut` above the values that equal it to the 12 digits that its label can have."""
    return cut + 1e-11 * abs(cut)
