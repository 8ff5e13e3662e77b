"""`each`: the data split into a part for each value of a column."""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import valuekm as vk
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.groups import OTHER
from valuekm.core.options import Options
from valuekm.data.reader.sources import ATTRS
from valuekm.data.reader.tables import open_table
from valuekm.frontend import sources
from valuekm.results import privacy

MOST_REPORTS = 500


class Portion(NamedTuple):
    """The part of the data that one report is about."""

    label: str
    data: Callable[[], Any]


class _Groups(NamedTuple):
    labels: Sequence[Any]
    sizes: Any
    #: What is counted, in the plural.
    members: str
    #: The data of the groups at some places.
    select: Callable[[list[int]], Any]
    lines: Audit


def split(data: Any, options: Options) -> tuple[list[Portion], Audit]:
    """The pages, and the account of the whole for their index.

    Values with too few members share a page, or have none if they are too few even together.
    """
    column = str(options.each)
    groups = (_customers if sources.is_log(data, options) else _rows)(data, column, options)
    labels, sizes, members, select, lines = groups
    privacy.check_not_ids("each", [column], len(labels), sizes.sum(), options)
    if len(labels) > MOST_REPORTS:
        raise DataError(
            f'"{column}" has {len(labels):,} values, and the limit is {MOST_REPORTS} reports. '
            "Choose a column with fewer."
        )
    privacy.check_size(
        sizes.sum(), f"There are {sizes.sum():g} {members} in all", "Give a larger table."
    )

    def page(label: Any, places: list[int]) -> Portion:
        return Portion(str(label), lambda: select(places))

    small = [i for i, label in enumerate(labels) if privacy.tiny(sizes[i]) or label == OTHER]
    pages = [page(label, [i]) for i, label in enumerate(labels) if i not in small]
    few = sizes[small].sum()
    lines += (AuditLine(f"{members} on a page for their own group", sizes.sum() - few),)
    why = f"Their groups have fewer than {privacy.FEWEST} {members} each"
    if not privacy.tiny(few):
        pages.append(page(OTHER, small))
        lines += (AuditLine(f'{members} on the page "{OTHER}"', few, f"{why}.", notable=True),)
    elif few:
        lines += (AuditLine(f"{members} on no page", few, f"{why}, and in all.", notable=True),)
    return pages, lines


def _customers(data: Any, column: str, options: Options) -> _Groups:
    """A log is split by customer, after clocks and `as_of` have been set from the whole of it."""
    panel = sources.panel_of(data, options)
    labels, codes = panel.grouping([column])
    sizes = panel.store.reduce(lambda c: np.bincount(codes(c), c.last >= 0, len(labels)), add)

    def select(places: list[int]) -> vk.Panel:
        return panel.select({column: [labels[place] for place in places]}).alone()

    return _Groups(labels, sizes, "customers", select, panel.lines)


def _rows(data: Any, column: str, options: Options) -> _Groups:
    frame = data if isinstance(data, pd.DataFrame) else vk.read(data)
    table = open_table(frame)
    codes, labels = table.groups([column])
    weights = None if options.weights is None else np.nan_to_num(table.numbers(options.weights))
    sizes = np.bincount(codes, weights, len(labels))

    def select(places: list[int]) -> pd.DataFrame:
        part = frame.iloc[np.isin(codes, places)].copy()
        if ATTRS in part.attrs:  # its audit counts the whole
            part.attrs[ATTRS] = {**part.attrs[ATTRS], "audit": []}
        return part

    return _Groups(labels, sizes, "rows" if weights is None else "subjects", select, table.audit)
