"""A whole ledger by customer and by the attributes held at each time, for the revenue bridge."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.arrays import Ints, run_starts
from valuekm.core.rows import Rows
from valuekm.data.customers.attributes import take_values
from valuekm.data.customers.cells import COHORT, Cells


@dataclass(frozen=True, eq=False, kw_only=True)
class Positions(Cells):
    """An entry for each customer and combination of kept attributes that they have held.

    Only `rows`, `columns`, `last` and `customer_index` describe the positions.
    """

    #: Each position's customer, non-decreasing from 0; −1, first, for rows with no customer id.
    customer_index: Ints
    position_rows: Rows

    @cached_property
    def rows(self) -> Rows:
        return self.position_rows


def to_positions(cells: Cells) -> Positions:
    """Split the customers into positions, and add the rows that belong to no panel customer."""
    sources = [each for each in (cells.anonymous, cells, cells.unpaid) if each is not None]
    names = list(dict.fromkeys([*cells.attributes.columns, COHORT]))
    rows, owners, frames = [], [], []
    position_count = customer_count = 0
    for source in sources:
        source_rows, owner, frame = _split_customers(source, names)
        if source is not cells and COHORT not in source.attributes:  # they never began to pay
            frame[COHORT] = take_values(cells.columns([COHORT])[COHORT], np.full(len(frame), -1))
        if position_count:
            source_rows = source_rows._replace(who=source_rows.who + position_count)
        rows.append(source_rows)
        frames.append(frame)
        position_count += len(owner)
        if source is cells.anonymous:
            owners.append(np.full(len(owner), -1))
        else:
            owners.append(owner + customer_count)
            customer_count += len(source.last)

    def join(name: str) -> Any:
        parts = [getattr(each, name) for each in rows]
        return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)

    frames = [frame for frame in frames if len(frame)] or frames[:1]
    emptied = replace(cells, blocks=(), log=None, unpaid=None, anonymous=None)
    state = {each.name: getattr(emptied, each.name) for each in fields(Cells)}
    state.update(attributes=pd.concat(frames, ignore_index=True), last=np.full(position_count, -1))
    return Positions(
        **state,
        customer_index=np.concatenate(owners),
        position_rows=Rows(position_count, *map(join, ("who", "day", "value", "end"))),
    )


def _split_customers(cells: Cells, names: list[Any]) -> tuple[Rows, Ints, pd.DataFrame]:
    """Return the rows by position, each position's customer, and its attributes `names`."""
    assert cells.log is not None
    customers = cells.columns(
        [name for name in names if name in cells.attributes or name == COHORT]
    )
    if cells.log.labels is None:
        return cells.rows, np.arange(len(cells.last)), customers.copy(deep=False)
    rows, labels = cells.log.to_holdings()
    assert labels is not None
    is_first = run_starts(rows.who) | run_starts(labels)
    owner = rows.who[is_first]
    attributes = customers.take(owner).reset_index(drop=True)
    for name, values in cells.log.label_values.items():
        attributes[name] = take_values(values, labels[is_first])
    position = is_first.cumsum(dtype=np.int32) - 1
    return rows._replace(customers=len(owner), who=position), owner, attributes
