"""The columns that a log's customers keep as attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.arrays import Ints
from valuekm.data.reader.tables import Table


def encode_labels(table: Table, names: Sequence[Any]) -> tuple[Ints, pd.DataFrame]:
    """Return a code for each row's combination of the columns `names`, and a row for each code.

    Codes follow the sorted order of the values, with missing values last.
    """
    codes, labels = np.zeros(len(table), np.int32), pd.DataFrame(index=pd.RangeIndex(1))
    for name in names:
        column_codes, values = pd.factorize(table.values(name), sort=True)
        width = len(values) + 1
        column_codes[column_codes < 0] = width - 1
        if len(labels) > 1:
            column_codes, present = pd.factorize(column_codes + np.int64(width) * codes, sort=True)
        else:
            present = np.arange(column_codes.max(initial=0) + 1)
        codes, (earlier, index) = column_codes.astype(np.int32), np.divmod(present, width)
        labels = labels.take(earlier).reset_index(drop=True)
        labels[name] = take_values(values, np.where(index == width - 1, -1, index))
    return codes, labels


def read_earliest_values(
    table: Table, names: Sequence[str], customer_index: Ints, rows: Ints, customer_count: int
) -> dict[str, Any]:
    """Read columns from customers' earliest `rows`. A tie takes the first value in sorted order."""
    pairs = np.sort(rows.astype(np.int64) << 31 | customer_index)  # reading in order is faster
    table, customer_index = table.take(pairs >> 31), pairs & (2**31 - 1)
    columns = {}
    for name in names:
        codes, values = pd.factorize(table.values(name), sort=True)
        chosen = np.full(customer_count, len(values))
        np.minimum.at(chosen, customer_index, np.where(codes < 0, len(values), codes))
        columns[name] = take_values(values, np.where(chosen == len(values), -1, chosen))
    return columns


def take_values(values: "pd.Index[Any] | pd.Series[Any]", index: Ints) -> Any:
    """Take `values` at `index`, where −1 gives a missing value and does not make labels floats."""
    column = values.array
    if (index < 0).any() and isinstance(values.dtype, np.dtype) and values.dtype.kind in "iub":
        column = pd.array(values.to_numpy())
    return column.take(index, allow_fill=True)
