"""Who is at risk when: one sort of the subjects, tabulated for each estimator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.estimators.records import (
    CENSORED,
    COMPETING,
    ENTRY,
    EVENT,
    Records,
    Subjects,
    Ties,
    in_order,
    remove_noise,
)

# The cells of a groups-by-times table that are built at once: few enough to stay in the cache.
_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Records in order of time, with times that differ only by float noise made equal."""

    records: Records
    n_groups: int
    #: Times no further apart than this are the same time.
    tolerance: float
    #: The same subjects row by row, where there are groups to compare within strata.
    subjects: Subjects | None = None

    @classmethod
    def of(
        cls,
        time: Floats,
        event: Bools,
        *,
        group: Ints | None = None,
        stratum: Ints | None = None,
        entry: Floats | None = None,
        weight: Floats | None = None,
        competing: Bools | None = None,
    ) -> Self:
        """Sort subjects, who are at risk after `entry` and up to and including `time`.

        Times are not negative, codes run from 0, and weights are whole and positive.
        """
        codes = [None if column is None else _narrow(column) for column in (group, stratum)]
        kind = event.view(np.uint8)
        if competing is not None:
            kind = kind + COMPETING * competing.view(np.uint8)
        records = Records(np.asarray(time, float), kind, codes[0], codes[1], weight)
        subjects = None
        if records.group is not None and records.stratum is not None:
            subjects = Subjects(
                *(records.time.copy(), kind, records.group, records.stratum),
                np.zeros(len(time)) if entry is None else entry,
                np.ones(len(time)) if weight is None else weight,
            )
        if entry is not None:
            late = np.flatnonzero(entry)
            records = records.take(np.concatenate([np.arange(len(time)), late]))
            records.time[len(time) :], records.kind[len(time) :] = entry[late], ENTRY
        records = in_order(records)
        n_groups = 1 if records.group is None else int(records.group.max()) + 1
        return cls(records, n_groups, remove_noise(records.time), subjects)

    @classmethod
    def pooling(cls, subjects: Subjects) -> Self:
        """Some subjects as one group, without their strata."""
        time, kind, _, _, entry, size = subjects
        return cls.of(time, kind == EVENT, entry=entry, weight=size, competing=kind == COMPETING)

    def regrouped(self, mapping: Sequence[int]) -> Self:
        """The subjects with each group g moved to group `mapping[g]`, or left out if that is -1."""
        moved = np.asarray(mapping)
        records = self.records._replace(group=_narrow(moved.clip(0))[self.records.group])
        if moved.min() < 0:
            records = records.take(np.flatnonzero(moved[self.records.group] >= 0))
        if subjects := self.subjects:
            group = moved[subjects.group]
            subjects = subjects._replace(group=group).take(np.flatnonzero(group >= 0))
        return replace(self, records=records, n_groups=max(mapping) + 1, subjects=subjects)

    def by_group(self) -> list[Subjects]:
        """Each group's `subjects`, if those are kept."""
        return list(map(self.subjects.take, _split(self.subjects.group))) if self.subjects else []

    def of_competing(self) -> Self:
        """The same subjects, with events and competing events in each other's place."""
        kinds = np.array([CENSORED, COMPETING, ENTRY, EVENT], np.uint8)
        records = self.records._replace(kind=kinds[self.records.kind])
        return replace(self, records=records, subjects=None)

    def strata(self) -> Iterator[Records]:
        """Each stratum's records, in order of time."""
        stratum = self.records.stratum
        return iter([self.records]) if stratum is None else map(self.records.take, _split(stratum))

    def tally(self, group: int) -> tuple[Floats, Ints]:
        """Zero and a group's own times, and for each kind of record a row of counts at them."""
        records = self.records._replace(group=None, stratum=None)
        if self.n_groups > 1:
            records = records.take(self._members(group))
        time, kind, _, _, weight = records
        is_new, lead = np.empty(len(time), bool), int(time[0] > 0)
        is_new[0], is_new[1:] = True, time[1:] != time[:-1]
        times = np.concatenate([np.zeros(lead), time[is_new]])
        shape = (max(int(kind.max()), EVENT) + 1, len(times))
        if weight is not None:
            cell = kind.astype(np.intp) * len(times) + (is_new.cumsum() + (lead - 1))
            return times, np.bincount(cell, weight, math.prod(shape)).astype(np.int64).reshape(
                shape
            )
        # Single records seldom tie. A tie's column is its place, less the ties up to and with it.
        later = np.flatnonzero(~is_new)
        column = later - np.arange(1, len(later) + 1) + lead
        counts = np.zeros(shape, np.min_scalar_type(-2 - len(later)))  # signed, and holds any tie
        for code, row in enumerate(counts):
            amount = kind == code
            row[lead:] = amount[is_new]
            np.add.at(row, column, amount[later].astype(row.dtype))
        return times, counts

    def among(self, groups: Sequence[int]) -> "EventTable":
        """The risk sets of two or more groups, which are numbered anew in the order given."""
        records = self.records
        if list(groups) != list(range(self.n_groups)):
            records = records.take(np.sort(np.concatenate([self._members(g) for g in groups])))
            renumbered = np.zeros(self.n_groups, np.intp)
            renumbered[list(groups)] = np.arange(len(groups))
            records = records._replace(group=renumbered[records.group])
        return EventTable(_end_to_end(records, len(groups)), len(groups))

    def _members(self, group: int) -> Ints:
        """A group's records, in order of time. A scan for each is quickest while they are few."""
        if self.n_groups <= 8:
            return np.flatnonzero(self.records.group == group)
        return self._all_members[group]

    @cached_property
    def _all_members(self) -> list[Ints]:
        group = self.records.group
        assert group is not None
        return _split(group)


@dataclass(frozen=True, eq=False)
class EventTable:
    """Numbers at risk and events, by group and event time. It can be too large to hold whole."""

    records: Records
    n_groups: int

    @cached_property
    def _opens(self) -> Bools:
        """Whether each record is the first at a time that has an event."""
        time = self.records.time
        opens: Bools = self.records.kind == EVENT
        ties = Ties.of(time[1:] == time[:-1])
        opens[ties.first[opens[ties.later]]] = True
        opens[ties.later] = False
        return opens

    @property
    def n_times(self) -> int:
        return int(np.count_nonzero(self._opens))

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        """Pairs of at-risk and event counts, groups by times, from the last time to the first."""
        _, kind, group, _, weight = self.records
        assert group is not None
        k, kinds = self.n_groups, int(kind.max()) + 1
        bounds = [*np.flatnonzero(self._opens)[:: max(_BLOCK // k, 256)], len(kind)]
        later = np.zeros(k)
        for stop, start in pairwise(reversed(bounds)):
            rows = slice(start, stop)
            # Each record counts at the latest event time that is not after it.
            number = np.cumsum(self._opens[rows].astype(np.intp))
            width = number[-1]
            cell = (kind[rows].astype(np.intp) * k + group[rows] + 1) * width - number
            counts = np.bincount(cell, None if weight is None else weight[rows], kinds * k * width)
            counts = counts.reshape(kinds, k, width)
            running = net_exits(counts).cumsum().reshape(k, width)  # on through all the groups
            at_risk = running + (later - np.append(0, running[:-1, -1]))[:, None]
            later = at_risk[:, -1].copy()
            yield at_risk, counts[EVENT].astype(float)


def net_exits(counts: NDArray[Any]) -> Ints:
    """Exits less entries. Summed over a time and all later ones, they are the number at risk."""
    exits: Ints = np.add(counts[CENSORED], counts[EVENT], dtype=np.int64, casting="unsafe")
    if len(counts) > ENTRY:
        exits -= counts[ENTRY].astype(np.int64)
    if len(counts) > COMPETING:
        exits += counts[COMPETING].astype(np.int64)
    return exits


def _split(codes: NDArray[Any]) -> list[Ints]:
    """The places that hold each code, in order."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _narrow(codes: NDArray[Any]) -> NDArray[Any]:
    """Codes in the smallest type, which NumPy moves faster and sorts by radix."""
    return codes.astype(np.min_scalar_type(codes.max()))


def _end_to_end(records: Records, n_groups: int) -> Records:
    """Lay the strata one after another on one clock, so that no two share a risk set.

    Those who are at risk from time 0 become late entries, just before their stratum begins.
    """
    time, kind, group, stratum, weight = records
    if stratum is None:
        return records
    assert group is not None
    weight = np.ones(len(time)) if weight is None else weight
    cells, cell = np.unique(stratum.astype(np.int64) * n_groups + group, return_inverse=True)
    rank = np.cumsum(np.append(True, time[1:] != time[:-1]))
    strata = np.append((cells // n_groups).astype(stratum.dtype), stratum)
    return Records(
        strata * (rank[-1] + 1) + np.append(np.zeros_like(cells), rank),
        np.append(np.full(len(cells), ENTRY, kind.dtype), kind),
        np.append(cells % n_groups, group),
        weight=np.append(np.bincount(cell, np.where(kind == ENTRY, -weight, weight)), weight),
    ).take(np.argsort(strata, kind="stable"))
