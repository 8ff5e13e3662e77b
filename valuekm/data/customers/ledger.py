"""The rows behind a panel's cells, kept for the analyses that work in calendar time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.rows import Rows
from valuekm.data.customers.timeline import sum_holdings


class Ledger(NamedTuple):
    """Orders in order of customer and day, or the holdings of a subscription timeline.

    The columns are those of `Rows`. Some customers, and rows without a value, are not the panel's.
    """

    #: For each customer in the log: their number of rows, and whether they are in the panel.
    counts: Ints | pa.ChunkedArray
    kept: Bools
    #: A timeline's columns stay in the chunks in which they were made, which saves a copy.
    day: Ints | pa.ChunkedArray
    value: Floats | pa.ChunkedArray
    end: Ints | pa.ChunkedArray | None
    amounts: Mapping[str, Floats]
    #: Each holding's row in `label_values`; None for orders, and if no attributes are kept.
    labels: Ints | None = None
    label_values: pd.DataFrame = pd.DataFrame()

    def only(self, wanted: Bools) -> "Ledger":
        kept = self.kept.copy()
        kept[self.kept] = wanted
        return self._replace(kept=kept)

    def rows(self) -> Rows:
        """The panel's orders or timeline, with its customers numbered from 0."""
        rows, labels = self.to_holdings()
        return rows if labels is None else sum_holdings(rows)

    def to_holdings(self) -> tuple[Rows, Ints | None]:
        """Return the panel's rows as they are stored, and their labels."""
        who = (self.kept.cumsum(dtype=np.int32) - 1).repeat(self.counts)
        day, value = np.asarray(self.day), np.asarray(self.value)
        end = None if self.end is None else np.asarray(self.end)
        rows = Rows(int(self.kept.sum()), who, day, value, end, self.amounts)
        # A row worth 0 counts only for its kept `amounts`.
        keep_mask = value != 0
        for amount in self.amounts.values():
            keep_mask |= np.abs(amount) > 0
        keep_mask &= ~np.isnan(value)
        if not self.kept.all():
            keep_mask &= self.kept.repeat(self.counts)
        if keep_mask.all():
            return rows, self.labels
        return rows.take(keep_mask), None if self.labels is None else self.labels[keep_mask]


def join_ledgers(ledgers: Sequence[Ledger]) -> Ledger:
    """Concatenate the rows and labels of the ledgers' own customers, and no others."""
    parts, labels = zip(*(ledger.to_holdings() for ledger in ledgers), strict=True)
    counts = np.concatenate([np.bincount(part.who, minlength=part.customers) for part in parts])
    day, value = np.concatenate([p.day for p in parts]), np.concatenate([p.value for p in parts])
    ends = [part.end for part in parts if part.end is not None]
    names = set(parts[0].amounts).intersection(*(part.amounts for part in parts))
    amounts = {name: np.concatenate([part.amounts[name] for part in parts]) for name in names}
    end = np.concatenate(ends) if ends else None
    joined = Ledger(counts, np.ones(len(counts), bool), day, value, end, amounts)
    if labels[0] is None:
        return joined
    codes, frames, offset = [], [], 0
    for ledger, ledger_labels in zip(ledgers, labels, strict=True):
        used, index = np.unique(ledger_labels, return_inverse=True)
        codes.append(index + offset)
        frames.append(ledger.label_values.take(used))
        offset += len(used)
    label_values = pd.concat([f for f in frames if len(f)] or frames[:1], ignore_index=True)
    return joined._replace(labels=np.concatenate(codes), label_values=label_values)
