"""A log's customers as if a test had begun some periods before its end."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from valuekm.core.arrays import Bools
from valuekm.data.customers import netting
from valuekm.data.customers.baselines import from_first_orders
from valuekm.data.customers.cells import Cells
from valuekm.data.customers.clock import MOST_BASELINE, Clock
from valuekm.data.customers.partition import Part
from valuekm.data.customers.store import MemoryStore
from valuekm.data.customers.timeline import TimelineRules


def at_hand(cells: Cells, day: int) -> Bools:
    """Who could be assigned on a day: those who have bought, or whose subscription runs."""
    rows = cells.rows
    running = True if rows.end is None else rows.end >= day
    return np.asarray(rows.added((rows.value > 0) & (rows.day < day) & running) > 0)


def rewound(cells: Cells, clock: Clock, origin: int) -> tuple[Cells, Clock]:
    """Some customers, with their clocks started again on a day."""
    rows, everyone = cells.rows, np.arange(len(cells.last))
    covered = -int(clock.period.elapsed(origin, rows.day.min() - 1)) - 1
    baseline = min(max(covered, 1), MOST_BASELINE[rows.end is not None])
    clock = replace(clock, calendar=False, origin=origin, baseline=baseline, new_since=None)
    columns = {"day": rows.day, "value": rows.value, "end": rows.end}
    # Netting sorts in place, and these are the panel's own.
    columns = {name: column.copy() for name, column in columns.items() if column is not None}
    log = Part(pa.array(rows.who.astype(np.int64)), columns)
    cells = replace(
        netting.run(log, Part(pa.array(everyone), {"row": everyone}), clock, TimelineRules()).cells,
        ids=cells.ids,
        seen_before=np.ones(len(everyone), bool),
        first_paid=cells.first_paid,
        attributes=cells.attributes,
        contracts=cells.contracts,
        kept=cells.kept,
        log=cells.log,
    )
    store, _ = from_first_orders(MemoryStore(cells), clock, orders=rows.end is None)
    return store.cells("plan"), clock
