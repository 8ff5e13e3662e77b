"""Customers and their non-zero cells: what a panel stores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints, run_starts
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.core.threads import on_threads
from valuekm.data.customers import ledger, past
from valuekm.data.customers.ordering import sorted_pairs
from valuekm.data.customers.partition import hashes, slabs

COHORT = "cohort"
#: A cell this small beside the amounts that made it is rounding error: a refund in full.
_NEGLIGIBLE = 1e-12
#: With more rows to a cell, adding up each cell is quicker than adding each further row to its own.
_MANY_ROWS = 4
#: Work on so many cells stays in the cache, and reuses its memory. No customer has as many.
_PIECE = 1 << 16
_ARRAYS = ("start", "last", "baseline", "seen_before", "first_paid", "habit", "contracts")


class Block(NamedTuple):
    """The cells of `size` consecutive customers, in order of customer and then of period."""

    size: int
    #: Counted from the block's first customer.
    customer: Ints
    period: Ints
    value: Floats

    def only(self, wanted: Bools) -> "Block":
        if wanted.all():
            return self
        cells = np.flatnonzero(wanted.take(self.customer))
        renumbered = (wanted.cumsum(dtype=np.int32) - 1).take(self.customer.take(cells))
        return Block(int(wanted.sum()), renumbered, self.period.take(cells), self.value.take(cells))

    def pieces(self) -> Iterator["Block"]:
        """Runs of its customers, with about `_PIECE` cells each."""
        firsts = self.customer[_PIECE::_PIECE]
        customers = pairwise([0, *firsts.tolist(), self.size])
        cells = pairwise([0, *self.customer.searchsorted(firsts), None])
        for (first, stop), ends in zip(customers, cells, strict=True):
            own = slice(*ends)
            yield Block(stop - first, self.customer[own] - first, self.period[own], self.value[own])

    def totals(self, first: int = 0, last: float = np.inf) -> Floats:
        """Each customer's value over a run of periods."""
        inside = np.flatnonzero((self.period >= first) & (self.period <= last))
        totals = np.bincount(self.customer.take(inside), self.value.take(inside), self.size)
        return totals.astype(float, copy=False)  # NumPy gives integers when there is nothing to add

    @property
    def follows(self) -> Bools:
        """For each cell but the first: is the one before it the same customer's last period?"""
        return np.asarray((self.customer[1:] == self.customer[:-1]) & (np.diff(self.period) == 1))


def net_cells(size: int, customer: Ints, period: Ints, value: Floats) -> Block:
    """Add up rows by customer and period. It is quickest if they come in that order."""
    customer, period = customer.astype(np.int32, copy=False), period.astype(np.int32, copy=False)
    opens = run_starts(customer)
    if (customer[1:] < customer[:-1]).any() or ((period[1:] < period[:-1]) > opens[1:]).any():
        order, customer, period = sorted_pairs(customer, period)
        return net_cells(size, customer, period, value.take(order))
    opens |= run_starts(period)
    cells = np.flatnonzero(opens)

    def added(amounts: Floats) -> Floats:
        if _MANY_ROWS * len(cells) < len(amounts):
            return np.add.reduceat(amounts, cells)
        totals, further = amounts.take(cells), np.flatnonzero(~opens)
        np.add.at(totals, further - np.arange(1, len(further) + 1), amounts.take(further))
        return totals

    net = added(value)
    if (least := value.min(initial=1)) <= 0:
        real = np.flatnonzero(np.abs(net) > (_NEGLIGIBLE * added(np.abs(value)) if least else 0))
        cells, net = cells.take(real), net.take(real)
    return Block(size, customer.take(cells), period.take(cells), net)


@dataclass(frozen=True, eq=False)
class Cells:
    """Some customers. Every array, and `attributes`, has an entry for each."""

    ids: pa.Array
    #: The day on which the clock starts; for a matrix, periods after the earliest start.
    start: Ints
    #: The last finished period; −1 for a customer who has none yet.
    last: Ints
    baseline: Floats
    #: Whether the columns kept from the log were known before the origin.
    seen_before: Bools
    #: The day of the first row with a positive value.
    first_paid: Ints
    #: With a baseline, two columns: how often they paid again in it, and the periods that took.
    habit: Ints
    #: The columns of `Contracts`; none unless `Clock.has_contracts`.
    contracts: Ints
    attributes: pd.DataFrame
    blocks: tuple[Block, ...]
    #: The calendar unit that names cohorts; None for a matrix.
    cohort_period: Period | None
    #: The attributes that come from the log, and not from the roster.
    kept: tuple[Any, ...] = ()
    #: None for a matrix.
    log: ledger.Ledger | None = None
    #: The rest of the ledger, which has no cells: customers with no positive row, such as those on
    #: trial; and the rows with no customer id, with an entry for each combination of attributes.
    unpaid: "Cells | None" = None
    anonymous: "Cells | None" = None

    def __getstate__(self) -> dict[str, Any]:
        """What is stored or sent has its own customers' rows, and not those of a larger log."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"log": self.log and ledger.join_ledgers([self.log])}

    @cached_property
    def rows(self) -> Rows:
        assert self.log is not None
        return self.log.rows()

    @cached_property
    def past(self) -> list[Floats]:
        """Columns that foretell each one's value, from before an origin."""
        return [self.baseline, *past.features(self.rows, self.start)]

    @cached_property
    def hashes(self) -> NDArray[np.uint16]:
        """The last bits of each id's hash."""
        runs = slabs(len(self.ids))
        return np.concatenate(on_threads(lambda run: hashes(self.ids[run]).astype(np.uint16), runs))

    @cached_property
    def order(self) -> Ints:
        """The customers in order of id, or a matrix's in its own."""
        if self.cohort_period is None:
            return np.arange(len(self.last))
        return np.asarray(pc.sort_indices(self.ids)).astype(np.intp)

    def placed(self) -> Iterator[tuple[slice, Block]]:
        """The cells in small blocks, each with the place of its customers among all."""
        start = 0
        for block in chain.from_iterable(map(Block.pieces, self.blocks)):
            yield slice(start, start + block.size), block
            start += block.size

    def only(self, wanted: Bools) -> "Cells":
        return replace(
            self,
            unpaid=None,
            anonymous=None,
            ids=self.ids.filter(wanted),
            **{name: getattr(self, name)[wanted] for name in _ARRAYS},
            attributes=self.attributes[wanted].reset_index(drop=True),
            blocks=tuple(block.only(wanted[at]) for at, block in self.placed()),
            log=self.log and self.log.only(wanted),
        )

    def columns(self, names: Sequence[Any]) -> pd.DataFrame:
        """The named attributes. `cohort` is always one, unless the user brought their own."""
        known = self.attributes
        return pd.DataFrame(
            {
                name: known[name] if name != COHORT or name in known else self._cohorts
                for name in names
            },
            index=known.index,
            copy=False,
        )

    @cached_property
    def _cohorts(self) -> Any:
        if self.cohort_period is None:
            return self.start
        codes, days = pd.factorize(self.cohort_period.floor(self.start), sort=True)
        labels: Any = pd.Index([self.cohort_period.label(day) for day in days.tolist()])
        return pd.Categorical.from_codes(codes, labels, ordered=True)


def concatenate_ids(ids: Sequence[pa.Array]) -> pa.Array:
    """Concatenate arrays of ids, as text if their types differ."""
    if len({each.type for each in ids}) > 1:
        ids = [each.cast(pa.large_string()) for each in ids]
    return pa.concat_arrays(ids)


def together(parts: Sequence[Cells]) -> Cells:
    """Several sets of customers as one."""
    unpaid = [part.unpaid for part in parts if part.unpaid]
    anonymous = [part.anonymous for part in parts if part.anonymous]
    # An empty set's columns have no telling type.
    parts = [part for part in parts if len(part.last)] or parts[:1]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
    }
    attributes = pd.DataFrame(index=pd.RangeIndex(len(arrays["last"])))
    if len(parts[0].attributes.columns):
        attributes = pd.concat([part.attributes for part in parts], ignore_index=True)
    return replace(
        parts[0],
        ids=concatenate_ids([part.ids for part in parts]),
        attributes=attributes,
        blocks=tuple(block for part in parts for block in part.blocks),
        log=parts[0].log and ledger.join_ledgers([part.log for part in parts if part.log]),
        unpaid=together(unpaid) if unpaid else None,
        anonymous=together(anonymous) if anonymous else None,
        **arrays,
    )
