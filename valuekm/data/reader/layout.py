"""Where the table stands in a sheet or text file: its header, and the rows that hold no data."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.arrays import Bools, Ints
from valuekm.core.audit import AuditLine
from valuekm.data.reader.columns import Column, take
from valuekm.data.reader.groups import folded
from valuekm.data.reader.sources import Source
from valuekm.data.reader.text import MISSING_WORDS, flags
from valuekm.data.reader.totals import is_figure, totals_and_notes

#: The header is looked for in this many rows.
HEAD = 100
_MORE_HEADERS = 4

Row = Sequence[str]


def named_header(head: Sequence[Row], columns: Collection[object]) -> int | None:
    """The first row that names all the columns."""
    wanted = set(map(folded, columns))
    head = _without_comments(head)
    rows = (position for position, row in enumerate(head) if wanted <= set(map(folded, row)))
    return next(rows, None) if wanted else None


def find_header(head: Sequence[Row], columns: Collection[object]) -> int:
    """The first row that names all the columns, or else the first that is as full as the data."""
    if (named := named_header(head, columns)) is not None:
        return named
    head = _without_comments(head)
    cells = [[i for i, cell in enumerate(row) if cell.strip()] for row in head]
    # "Exported by:" beside a name is part of the title, however narrow the table.
    sizes = [
        0 if not at or row[at[0]].strip().endswith(":") else len(at)
        for row, at in zip(head, cells, strict=True)
    ]
    repeated = [size for size, rows in Counter(sizes).items() if rows > 1 and size > 1]
    full = max(repeated or sizes)
    first = next(position for position, size in enumerate(sizes) if size >= full)
    # A header may leave columns unnamed, as pandas does its index. Then the full row is data.
    above = cells[first - 1] if first else []
    nearly = above and 2 * len(above) >= full and above[-1] >= cells[first][-1]
    return (
        first - 1 if nearly and any(cell.strip()[:1].isdigit() for cell in head[first]) else first
    )


def frame(
    head: Sequence[Row],
    header: int,
    text: Sequence[pa.ChunkedArray],
    *,
    cells: Callable[[int], Column] | None = None,
    first_row: int = 1,
    short: Collection[int] = (),
) -> Source:
    """The table under a header, without further headers, empty rows, totals and footnotes.

    `text` has the columns below the header, with null for an empty cell, and `cells` gives them
    typed if the file has types. `short` lists the rows that have too few separators.
    """
    empty = _empty_rows(text)
    under = _more_headers(head[header], head[header + 1 :])
    kept = ~empty
    kept[:under] = False
    repeats = [_repeats(row, text) for row in head[header : header + under + 1]]
    repeated = np.unique(np.concatenate(repeats))
    repeated = repeated[kept[repeated]]
    kept[repeated] = False
    totals, notes = totals_and_notes(text, ~kept, short)
    kept[totals + notes] = False
    count = int(kept.sum())
    # Rows that go from the end alone need no copy of the rest.
    rows = None if kept[:count].all() else np.flatnonzero(kept)
    start = first_row + header + 1
    written = [cell.strip() for cell in head[header]] + [""] * len(text)
    used = [i for i, column in enumerate(text) if written[i] or column.null_count < len(column)]

    def fetch(position: int) -> Column:
        column = (cells or text.__getitem__)(used[position])
        return column[:count] if rows is None else take(column, rows)

    titles = sum(any(cell.strip() for cell in row) for row in head[:header])
    lines = (
        AuditLine("title rows", titles, "Skipped: they stand above the header."),
        AuditLine("extra header rows", under, "Skipped: they describe the columns.", notable=True),
        AuditLine("repeated header rows", repeated.size, "Skipped, as where files were joined."),
        AuditLine("empty rows", int(empty.sum()), "Skipped."),
        AuditLine("totals rows", len(totals), "Skipped: they sum up the rest.", notable=True),
        AuditLine("footnote rows", len(notes), "Skipped: they stand below the table."),
    )
    return Source(
        [written[i] or f"column {i + 1}" for i in used],
        fetch,
        count,
        rows=pd.RangeIndex(start, start + count) if rows is None else pd.Index(start + rows),
        audit=tuple(line for line in lines if line.count),
    )


def _without_comments(head: Sequence[Row]) -> Sequence[Row]:
    """The rows, with a block of "#" rows above the names emptied. One alone may be the header."""
    count = next((i for i, row in enumerate(head) if not (row and row[0].startswith("#"))), 0)
    if count < 2 or not any(head[count]) or any(cell[:1].isdigit() for cell in head[count]):
        return head
    return [*[()] * count, *head[count:]]


def _more_headers(names: Row, rows: Sequence[Row]) -> int:
    """How many rows under the names describe the columns: other names, units, questions, codes."""
    if not rows or any(cell.strip().isdecimal() for cell in rows[0]):  # spares most files the rest
        return 0
    for count in range(_MORE_HEADERS, 0, -1):
        below = [_values(column) for column in zip_longest(*rows[count:], fillvalue="")]
        if all(_describes(row, names, below) for row in rows[:count]):
            return count
    return 0


def _values(cells: Row) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell and cell.lower() not in MISSING_WORDS]


def _describes(row: Row, names: Row, columns: Sequence[Row]) -> bool:
    """Whether no cell is like those below it. One odd cell is a typing error, so it takes two."""
    # A row of units leaves the first column, of ids, empty.
    over_figures, other_signs = 0, int(not any(row[:1]))
    for cell, name, values in zip(map(str.strip, row), names, columns, strict=False):
        if cell in values or cell.lower() in MISSING_WORDS:
            return False
        if cell and values and all(map(is_figure, values)):
            if is_figure(cell) and folded(cell) != folded(name):
                return False
            over_figures += 1
        elif cell:
            other_signs += len(set(values)) < len(values) or folded(cell) == folded(name)
    return over_figures > 0 and over_figures + other_signs > 1


def _repeats(row: Row, text: Sequence[pa.ChunkedArray]) -> Ints:
    """Where a header row stands again. Each joined file may bring its own byte-order mark."""
    pairs = [(cell, column) for cell, column in zip(row, text, strict=False) if cell.strip()]
    if not pairs:
        return np.empty(0, np.intp)
    rows = np.flatnonzero(flags(pc.ends_with(pairs[-1][1], pairs[-1][0])))
    for cell, column in pairs:
        if rows.size:
            cells = pc.utf8_trim(column.take(rows), ' "\ufeff')
            rows = rows[flags(pc.equal(cells, cell.strip(' "')))]
    return rows


def _empty_rows(text: Sequence[pa.ChunkedArray]) -> Bools:
    empty = np.full(len(text[0]), all(column.null_count for column in text))
    for column in text:
        if empty.any():
            empty &= flags(column.is_null())
    return empty
