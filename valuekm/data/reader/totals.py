"""Telling a table's totals and footnotes from its data."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from valuekm.core.arrays import Bools, Ints
from valuekm.data.reader.days import readings
from valuekm.data.reader.numbers import parse_numbers
from valuekm.data.reader.reading import Misread
from valuekm.data.reader.text import MISSING_WORDS, filled, matches

# The rows of data that a doubtful row is compared with.
_NEARBY = 100
# The last rows, among which totals and footnotes are looked for.
_FOOT = 12
_TOTAL = re.compile(
    r"\W*(grand |sub-? ?|overall )?"
    r"(totals?|totale|totaal|sum|summe|gesamt\w*|insgesamt|somme|suma|razem|итого|合计|合計"
    r"|average|mean|median|count)\b.*",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"\D{0,5}[\d.,'’\s]*\d(?:e[-+]?\d+)?\D{0,5}")
_DATED = re.compile(r"\d+([-/.])\w+\1\d")


def totals_and_notes(
    text: Sequence[pa.ChunkedArray], empty: Bools, short: Collection[int]
) -> tuple[list[int], list[int]]:
    """The totals rows and the footnotes at the end of the table, and a totals row at its top."""
    rows = np.flatnonzero(~empty)
    if len(text) < 2 or rows.size < 2:
        return [], []
    last = {row: _cells(text, row) for row in rows[1:][-_FOOT:].tolist()}
    # Only rows from here on could be either, and the sums are of the rows before them.
    doubtful: list[int] = []
    for row, cells in reversed(last.items()):
        if not (_is_note(cells) or (_only_figures(cells) and (not doubtful or _labelled(cells)))):
            break
        doubtful.append(row)
    totals: list[int] = []
    notes: list[int] = []
    for row in reversed(doubtful):
        body = rows[: np.searchsorted(rows, min([row, *totals, *notes]))]
        if _is_total(last[row], text, body):
            totals.append(row)
        elif _is_note(last[row]) and (row in short or empty[row - 1] or totals or notes):
            notes.append(row)
        else:
            totals, notes = [], []
    top, body = _cells(text, rows[0]), rows[1 : rows.size - len(totals + notes)]
    if _labelled(top) and body.size and _is_total(top, text, body):
        totals.append(int(rows[0]))
    return totals, notes


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a numbered id, however it is written."""
    return bool(_FIGURE.fullmatch(cell) or _DATED.match(cell) or readings(cell[:40]))


def _cells(text: Sequence[pa.ChunkedArray], row: int) -> list[str]:
    cells = [(column[row].as_py() or "").strip() for column in text]
    return ["" if cell.lower() in MISSING_WORDS else cell for cell in cells]


def _is_note(cells: list[str]) -> bool:
    first, *rest = cells
    return not any(rest) and bool(re.search(r"[^\W\d]\S* \S|\S \S*[^\W\d]|^\W{3,}$", first))


def _labelled(cells: list[str]) -> bool:
    return any(_TOTAL.fullmatch(cell) for cell in cells)


def _only_figures(cells: list[str]) -> bool:
    return all(
        not cell or _TOTAL.fullmatch(cell) or (_FIGURE.fullmatch(cell) and not readings(cell))
        for cell in cells
    )


def _is_total(cells: list[str], text: Sequence[pa.ChunkedArray], body: Ints) -> bool:
    """Whether a row sums up the body. A label is not enough: Total is also a company."""
    if not _only_figures(cells):
        return False
    nearby = [filled(column.take(body[-_NEARBY:])) for column in text]
    pairs = list(zip(cells, nearby, strict=True))
    # A gap in a column that has none, or a label among its numbers, sets the row apart.
    odd = [
        not near.null_count and (not cell or (_labelled([cell]) and matches(near, r"\PL+").all()))
        for cell, near in pairs
    ]
    sums = (_is_sum(cell, column, body) for cell, column in zip(cells, text, strict=True) if cell)
    if _labelled(cells):
        # "Total" may be one of a column's usual values, as for a kind of surgery.
        unusual = _labelled([cell for cell, near in pairs if cell not in near.to_pylist()])
        return any(odd) or (unusual and any(sums))
    return any(sums) if odd[0] else body.size > 2 and any(cells) and all(sums)


def _is_sum(cell: str, column: pa.ChunkedArray, body: Ints) -> bool:
    for mark in ".,":
        with suppress(Misread):
            total = parse_numbers(pa.chunked_array([[cell]]), mark)[0]
            head = parse_numbers(column.take(body[:_NEARBY]), mark)
            if np.isnan(total) or (head.size == _NEARBY and 0 <= total < np.nansum(head) / 2):
                continue  # far too small, which spares a pass over an ordinary long column
            parts = parse_numbers(column.take(body), mark)
            parts = parts[np.isfinite(parts) & (parts != 0)]
            # Cells are shown rounded, and their total is of the unrounded values.
            slack = (0.5 if total.is_integer() and (parts % 1).any() else 0.005) * parts.size**0.5
            if parts.size > 1 and abs(parts.sum() - total) <= min(slack, 0.5 + abs(total) * 1e-4):
                return True
    return False
