"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from valuekm.core.audit import AuditLine
from valuekm.core.errors import DataError, find_label, quoted
from valuekm.data.reader.columns import Column, cell_text
from valuekm.data.reader.layout import HEAD, find_header, frame, named_header
from valuekm.data.reader.reading import ambiguous
from valuekm.data.reader.sources import Source


def load_workbook(raw: pa.Buffer, columns: Collection[object], sheet: str | int | None) -> Source:
    """The table on the chosen sheet, or on the only one that it could be on."""
    try:
        with CalamineWorkbook.from_filelike(pa.BufferReader(raw)) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = shown if sheet is None else [_named(book.sheet_names, sheet)]
            sheets = {name: _sheet(book, name) for name in names}
    except CalamineError as error:
        raise DataError(
            f"The file cannot be opened as a workbook ({error}). If it is a zip archive of "
            "several files, unpack it; if it has a password or is damaged, save it again without."
        ) from None
    name = _choose({n: _text(_rows(s, HEAD)) for n, s in sheets.items()}, columns)
    rows = _rows(sheets[name], None)
    head = _text(rows[:HEAD])
    header = find_header(head, columns)
    top, left = sheets[name].start or (0, 0)
    spread = 0
    for (first, column), (last, _) in _merged(sheets[name]):
        if first - top > header:
            spread += _spread(rows[first - top : last - top + 1], column - left)
    cells = [[_cell(row[i]) for row in rows[header + 1 :]] for i in range(len(rows[0]))]

    def typed(position: int) -> Column:
        return np.fromiter(cells[position], object)

    text = [pa.chunked_array([list(map(cell_text, column))], pa.string()) for column in cells]
    source = frame(head, header, text, cells=typed, first_row=top + 1)
    lines = (
        AuditLine("other sheets", len(set(shown) - {name}), "Not read."),
        AuditLine(
            "merged cells",
            spread,
            "Each is given the label or date of the merged cell that spans it.",
        ),
    )
    return replace(source, audit=(*(line for line in lines if line.count), *source.audit))


def _spread(rows: list[list[Any]], column: int) -> int:
    """Copy a merged label or date to the rows it spans. An amount must count only once."""
    cell = rows[0][column] if rows and 0 <= column < len(rows[0]) else None
    if not (isinstance(cell, date) or (isinstance(cell, str) and any(map(str.isalpha, cell)))):
        return 0
    for row in rows[1:]:
        row[column] = cell
    return len(rows) - 1


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []


def _named(names: list[str], sheet: str | int) -> str:
    """A sheet by its name, or else by its number from 1."""
    if str(sheet) not in names and str(sheet).isdecimal():
        if not 1 <= int(sheet) <= len(names):
            raise DataError(
                f"No sheet {sheet}: they are numbered from 1. Choose from {quoted(names, most=12)}."
            )
        return names[int(sheet) - 1]
    return names[find_label("sheet", str(sheet), names)]


def _choose(heads: dict[str, list[list[str]]], columns: Collection[object]) -> str:
    used = [name for name, head in heads.items() if any(map(any, head))]
    if not used:
        raise DataError("The sheet is empty. Check the export that made it.")
    named = [name for name in used if named_header(heads[name], columns) is not None]
    tables = [name for name in used if min(len(heads[name]), len(heads[name][0])) > 1]
    first, *others = named or tables or used
    if others:
        raise ambiguous(
            f"The workbook has several sheets that could hold the data: "
            f"{quoted([first, *others], most=12)}.",
            sheet=[first],
        )
    return first


def _rows(sheet: CalamineSheet, most: int | None) -> list[list[Any]]:
    # By default an error such as #REF! would come back as an empty cell.
    return list(sheet.to_python(nrows=most, preserve_errors=True))


def _text(rows: list[list[Any]]) -> list[list[str]]:
    return [[cell_text(_cell(cell)) or "" for cell in row] for row in rows]


def _cell(cell: object) -> object:
    if isinstance(cell, float):  # a workbook has no integers
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    if isinstance(cell, str):
        return cell if cell.strip() else None
    return cell.value if isinstance(cell, CellError) else cell
