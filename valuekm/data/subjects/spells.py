"""Subjects with several rows: which rows belong together, and whether they can."""

from collections.abc import Hashable

import numpy as np

from valuekm.core.arrays import Ints
from valuekm.core.keywords import keyword
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.durations import Durations


def read_spells(table: Table, id: Hashable, found: Durations, stratum: Ints | None) -> Ints:
    """Each used row's subject. Within a stratum, no subject may be at risk twice at once."""
    subject = table.id_codes(id)[found.rows]
    nameless = subject < 0
    subject = np.where(nameless, subject.max() + np.cumsum(nameless), subject)
    key = subject if stratum is None else subject * (int(stratum.max()) + 1) + stratum
    order = np.lexsort((found.time, key))
    twice = key[order][1:] == key[order][:-1]
    if found.entry is not None:
        twice &= found.entry[order][1:] < found.time[order][:-1]
    if twice.any():
        fix = (
            f"Give each row's start as {keyword('entry')}, no earlier than the end of the "
            f"subject's row before. For rows that run side by side, such as two eyes, give "
            f"{keyword('cluster', id)} in place of {keyword('id')}."
        )
        rows = np.sort(found.positions[order[1:][twice]])
        problem = "has a subject at risk in two rows at once"
        raise table.refuse(id, rows, problem, fix, entry=(), cluster=[id])
    return subject
