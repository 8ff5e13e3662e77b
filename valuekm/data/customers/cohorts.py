"""Customers by when they started: the triangle, and a first cohort that is not new at all."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from valuekm.core.arrays import Ints
from valuekm.core.audit import AuditLine
from valuekm.core.keywords import keyword
from valuekm.core.periods import Period, day_text
from valuekm.core.sums import N, Y
from valuekm.data.customers.store import Grouping, Store
from valuekm.data.customers.strays import first_sound_day
from valuekm.data.customers.sums import group_sums

#: The first cohort is outsized at this multiple of the median of the next three.
_OUTSIZED = 1.5
#: The triangle takes some 200 bytes for each cohort × period. Past this many, cohorts are pooled.
_MOST_CELLS, _POOLED_COHORTS = 1 << 21, 72


class FirstCohort(NamedTuple):
    """A first cohort so large that it must hold customers from before the log began."""

    #: The first day after it.
    until: int
    line: AuditLine


def outsized_first_cohort(days: Ints, counts: Ints, period: Period) -> FirstCohort | None:
    """Look for one, given the days on which clocks start and how many start on each.

    Existing customers take weeks to turn up, so months are tried before any shorter unit.
    """
    own = period.calendar
    days, counts = _after_early_birds(days, counts, period)
    for unit in (own,) if own.in_months else (Period("month"), own):
        starts, cohort = np.unique(unit.floor(days), return_inverse=True)
        sizes = np.bincount(cohort, counts)
        if len(sizes) >= 4 and sizes[0] >= _OUTSIZED * (usual := np.median(sizes[1:4])):
            until = int(unit.boundary(starts[0], 1))
            detail = (
                f"That cohort is {sizes[0] / usual:.1f} times the size of a typical one in the "
                "next three "
                f"{unit.name}s, so many were probably customers before the data begin. "
                f"{keyword('new_since', day_text(until))} leaves them out."
            )
            item = f"customers in the outsized first cohort ({unit.label(starts[0])})"
            return FirstCohort(
                until, AuditLine(item, sizes[0], detail, notable=True, of_own_periods=True)
            )
    return None


def second_cohort_day(days: Ints, counts: Ints, period: Period) -> int | None:
    """The earliest start outside the first cohort."""
    days, _ = _after_early_birds(days, counts, period)
    cohorts = period.calendar.floor(days)
    later = days[cohorts > cohorts[0]]
    return int(later[0]) if later.size else None


def _after_early_birds(days: Ints, counts: Ints, period: Period) -> tuple[Ints, Ints]:
    """A test order placed long before the launch does not make a cohort."""
    sound = days >= first_sound_day(days, counts, period)
    return days[sound], counts[sound]


def _pooled(grouping: Grouping, size: int) -> Grouping:
    """Runs of neighbouring cohorts, each named by its first and last."""
    runs = (grouping.labels[at : at + size] for at in range(0, len(grouping.labels), size))
    labels = tuple(f"{run[0]} to {run[-1]}" for run in runs)
    return Grouping(labels, lambda cells: grouping.codes(cells) // size)


def cohort_table(store: Store, grouping: Grouping, origin: bool) -> pd.DataFrame:
    periods = 1 + store.reduce(lambda cells: int(cells.last.max(initial=0)), max)
    if len(grouping.labels) > max(_MOST_CELLS / periods, _POOLED_COHORTS):
        grouping = _pooled(grouping, math.ceil(len(grouping.labels) / _POOLED_COHORTS))
    sums, _ = group_sums(store, grouping, "all", errors=False)
    n, value = (np.array([s.tables[table].sum(axis=1) for s in sums]) for table in (N, Y))
    active = np.array([s.active for s in sums])
    if origin:  # the money of those who came after it was not retained
        sums, _ = group_sums(store, grouping, "net", errors=False)
    kept, baseline = np.array([s.y.sum(axis=1) for s in sums]), np.array([s.baseline for s in sums])
    seen = cohort, period = np.nonzero(n)
    return pd.DataFrame(
        {
            "cohort": pd.Series(grouping.labels).array.take(cohort),
            "period": period,
            "customers": n[seen].astype(np.int64),
            "active": active[seen].astype(np.int64),
            "value": value[seen],
            "retention": kept[seen] / np.where(baseline[seen] > 0, baseline[seen], np.nan),
            "complete": n[seen] == n[cohort, 0],
        }
    )
