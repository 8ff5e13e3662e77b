"""From a matrix, with a row per customer and a column per period, to cells."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted
from valuekm.core.periods import MOST_PERIODS
from valuekm.data.customers.cells import Block, Cells
from valuekm.data.reader.tables import Table, open_table

_SHAPE = "The matrix needs a row for each customer, such as [[10, 5], [8, 0]]."


def load_matrix(values: Any, roster: object) -> tuple[Cells, Audit]:
    table = _open(values)
    index, periods = _customers_and_periods(table)
    matrix = np.column_stack([table.numbers(name) for name in periods])
    unseen = np.isnan(matrix)
    holes = unseen[:, :-1] & ~unseen[:, 1:]
    if holes.any():
        column = int(holes.any(axis=0).argmax())
        raise table.refuse(
            periods[column],
            np.flatnonzero(holes[:, column]),
            "is empty where a later period is not",
            "Empty means not yet observed. Write 0 for a period without value.",
        )
    last = (~unseen).sum(axis=1) - 1
    if last.max() < 0:
        raise DataError("The matrix has no values, so nobody has a finished period.")
    who, period = np.nonzero(~unseen & (matrix != 0))
    block = Block(len(last), who, period, matrix[who, period])
    if index.dtype.kind in "iu":
        ids = pa.array(index.to_numpy(np.int64))
    else:
        ids = pa.array(list(map(str, index)), pa.large_string())
    lines = [
        AuditLine("rows read", len(last), money=float(block.value.sum()), kind="rows"),
        AuditLine("customers used", (last >= 0).sum()),
        AuditLine("customers left out: no finished period", (last < 0).sum()),
    ]
    attributes = pd.DataFrame(index=pd.RangeIndex(len(last)))
    if roster is not None:
        attributes, how = _attributes(open_table(roster), index)
        lines.append(AuditLine("roster rows used", len(last), f"Matched by {how}."))
    start, seen_before = last.max() - last, np.zeros(len(last), bool)
    before = seen_before, start, np.zeros((len(last), 2), int), np.zeros((len(last), 0), int)
    cells = Cells(ids, start, last, block.totals(0, 0), *before, attributes, (block,), None)
    return cells, table.audit + tuple(line for line in lines if line.count)


def _open(values: Any) -> Table:
    if isinstance(values, np.ndarray):
        if values.ndim != 2:
            raise DataError(_SHAPE)
        values = pd.DataFrame(values)
    elif isinstance(values, list | tuple):
        if not all(isinstance(row, list | tuple | np.ndarray) for row in values):
            raise DataError(_SHAPE)
        values = pd.DataFrame([dict(enumerate(row)) for row in values])  # short rows end early
    return open_table(values)


def _customers_and_periods(table: Table) -> tuple["pd.Index[Any]", list[Any]]:
    """The ids, from a column before period 0 or else the index, and the periods' columns."""
    index, names = table.index, table.names
    numbers = [re.fullmatch(r"\D*(\d+)(?:\.0)?", str(name)) for name in names]
    counted = [int(number[1]) for number in numbers if number]
    if counted[:1] == [0] and not numbers[0] and len(counted) == len(names) - 1:
        index = pd.Index(table.ids(names[0]).to_pandas(), name=names[0])
        names = names[1:]
    if not 0 < len(names) <= MOST_PERIODS:
        raise DataError(f"{_SHAPE} It can have from 1 to {MOST_PERIODS:,} columns.")
    if counted and (len(counted) < len(names) or (np.diff(counted) != 1).any()):
        raise DataError(
            f"The matrix's columns are {quoted(names, most=8)}. They must be the periods since "
            "each customer's start, in order and with none missing: 0, 1, 2 and so on. Put ids in "
            "the index, and other columns in the roster."
        )
    if not index.is_unique:
        raise DataError("The matrix repeats a customer. Give each customer one row.")
    return index, names


def _attributes(roster: Table, ids: "pd.Index[Any]") -> tuple[pd.DataFrame, str]:
    """The roster's rows in the matrix's order, and what they were matched by."""
    frame = pd.DataFrame({name: roster.values(name) for name in roster.names})
    unnumbered = ids.equals(pd.RangeIndex(len(ids))) and ids.name is None
    if unnumbered and len(roster) != len(ids):
        raise DataError(
            f"The roster has {len(roster):,} rows and the matrix {len(ids):,}. "
            "Give one roster row for each row of the matrix, in the same order."
        )
    # Against bare row numbers, a column of ranks could pass for ids.
    columns = [name for name in frame if not unnumbered or name in ("customer", "id")]
    columns.sort(key=lambda name: name != ids.name)
    for name in (*columns, None):
        keys = roster.index if name is None else pd.Index(frame[name])
        if keys.is_unique and (places := keys.get_indexer(ids)).min() >= 0:
            frame = frame.drop(columns=[] if name is None else [name])
            return frame.take(places).reset_index(
                drop=True
            ), "index" if name is None else f'"{name}"'
    in_step = ids.name not in frame and roster.index.equals(pd.RangeIndex(len(ids)))
    if not (unnumbered or in_step):
        raise DataError(
            "The roster does not list each of the matrix's customers once. Index both by customer."
        )
    return frame, "position"
