"""Where a panel's cells are kept: in memory here, or on a cluster in `spark`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from valuekm.core.arrays import Ints
from valuekm.core.errors import spelling
from valuekm.core.groups import ALL
from valuekm.data.customers.cells import Cells
from valuekm.data.reader.tables import open_table

T = TypeVar("T")


class Grouping(NamedTuple):
    """The groups' labels, and a function that gives each customer's place among them."""

    labels: tuple[Any, ...]
    codes: Callable[[Cells], Ints]


EVERYONE = Grouping((ALL,), lambda cells: np.zeros(len(cells.last), np.intp))


class Store(Protocol):
    def reduce(self, work: Callable[[Cells], T], merge: Callable[[T, T], T]) -> T:
        """Do some work on every set of customers, and merge the results."""

    def grouping(self, by: Sequence[Any]) -> Grouping:
        """Group customers by some of their attributes."""

    def changed(self, change: Callable[[Cells], Cells]) -> "Store":
        """The store after a change to every set of customers, such as keeping only some."""

    def cells(self, purpose: str) -> Cells:
        """Every customer, for a purpose that needs them all in one place."""

    def collected(self) -> "MemoryStore":
        """The same customers, in this process's memory."""


@dataclass(frozen=True, eq=False)
class MemoryStore:
    held: Cells
    _groupings: dict[tuple[Any, ...], tuple[Ints, tuple[Any, ...]]] = field(default_factory=dict)

    def reduce(self, work: Callable[[Cells], T], merge: Callable[[T, T], T]) -> T:
        return work(self.held)

    def grouping(self, by: Sequence[Any]) -> Grouping:
        if not by:
            return EVERYONE
        if (key := tuple(by)) not in self._groupings:
            self._groupings[key] = attribute_groups(self.held.columns(by))
        codes, labels = self._groupings[key]
        return Grouping(labels, lambda cells: codes)

    def changed(self, change: Callable[[Cells], Cells]) -> "MemoryStore":
        return MemoryStore(change(self.held))

    def cells(self, purpose: str) -> Cells:
        return self.held

    def collected(self) -> "MemoryStore":
        return self


def attribute_groups(attributes: pd.DataFrame) -> tuple[Ints, tuple[Any, ...]]:
    """Each row's place among the labels of some attributes, and those labels."""
    table = replace(open_table(attributes), numbered=False)  # these rows are customers
    return table.groups(list(attributes.columns))


def select_by_label(grouping: Grouping, indices: Sequence[int], name: Any, cells: Cells) -> Cells:
    """Keep the groups `indices` of attribute `name`, and other rows with the same labels."""
    labels = {spelling(grouping.labels[index]) for index in indices}

    def select(others: Cells | None) -> Cells | None:
        if others is None or name not in others.attributes or not len(others.last):
            return None
        codes, other_labels = attribute_groups(others.attributes[[name]])
        return others.only(np.array([spelling(label) in labels for label in other_labels])[codes])

    selected = cells.only(np.isin(grouping.codes(cells), indices))
    return replace(selected, unpaid=select(cells.unpaid), anonymous=select(cells.anonymous))


def entries(store: Store, grouping: Grouping = EVERYONE) -> tuple[Ints, Ints]:
    """The days on which clocks start, and how many start on each, with a column per group."""
    return counted(store, grouping, lambda cells: cells.start)


def counted(store: Store, grouping: Grouping, key: Callable[[Cells], Ints]) -> tuple[Ints, Ints]:
    """The customers' distinct keys in order, and how many in each group have each."""
    groups = len(grouping.labels)

    def count(cells: Cells) -> Counter[int]:
        keys = key(cells).astype(np.int64) * groups + grouping.codes(cells)
        distinct, counts = np.unique(keys, return_counts=True)
        return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))

    found = store.reduce(count, lambda ours, theirs: ours + theirs)
    keys, group = np.divmod(np.fromiter(found, np.int64), groups)
    keys, place = np.unique(keys, return_inverse=True)
    table = np.zeros((len(keys), groups), np.int64)
    table[place, group] = list(found.values())
    return keys, table
