"""Text files, as columns of text. Nothing here guesses a cell's type."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.data.reader.days import readings
from valuekm.data.reader.json_rows import is_json, load_json
from valuekm.data.reader.layout import HEAD, find_header, frame, named_header
from valuekm.data.reader.reading import ambiguous
from valuekm.data.reader.sources import Source
from valuekm.data.reader.text import blank, flags, trimmed

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_BATCH = 2_000
_PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


def load_text(raw: pa.Buffer, columns: Collection[object], encoding: str | None) -> Source:
    """The table in a text file's bytes."""
    data, decoding = _as_utf8(raw, encoding)
    # The limit is the whole process's, so put it back.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        source = load_json(data) if is_json(data) else _load_delimited(data, columns)
    finally:
        csv.field_size_limit(limit)
    return replace(source, audit=decoding + source.audit)


def _load_delimited(data: pa.Buffer, columns: Collection[object]) -> Source:
    lines = data[:_HEAD_BYTES].to_pybytes().splitlines(keepends=True)[:HEAD]
    texts = [line.decode("utf-8-sig", errors="ignore") for line in lines]
    if not any(text.strip() for text in texts):
        raise DataError("The file is empty. Check the export that made it.")
    if "\0" in texts[0]:
        raise _not_text()
    separator = _separator(texts, columns)
    head, ends = _head(texts, separator)
    above_names = _above_row_names(head, [texts[end] for end in ends[:-1]], separator)
    if above_names is not None:
        head[above_names].insert(0, "row name")
    header = find_header(head, columns)
    body = data[sum(map(len, lines[: ends[header]])) :]
    width, first_row = _width(head, header), header + 2

    text = None
    ragged: dict[int, int] = {}
    # Arrow takes a quote after a space for part of the cell, and a run of spaces for empty cells.
    if separator != " " and not any(f'{separator} "' in line for line in texts):
        names, *rows = texts[ends[header] - 1 :]
        text = _read_regular(body, separator, width, bare_na=_quotes_words(names, rows))
    if text is None:
        text, ragged = _read_irregular(body, separator, width, first_row)
    short = {row for row, cells in ragged.items() if cells < width}
    source = frame(head, header, text, short=short)
    if header == above_names:
        detail = "The header is one name short, so each row's first cell is read as its name."
        line = AuditLine("row names", source.length, detail, notable=True)
        source = replace(source, audit=(*source.audit, line))

    for column in text[len(head[header]) :]:
        ragged |= dict.fromkeys(np.flatnonzero(flags(trimmed(column).is_valid())).tolist(), width)
    assert source.rows is not None
    wrong = {first_row + row: n for row, n in ragged.items() if first_row + row in source.rows}
    if not wrong:
        return source
    unfinished = None if body[-1] in b"\r\n" else first_row + len(text[0]) - 1
    empty = first_row + np.flatnonzero(flags(text[-1].is_null()))
    blank_ends = source.rows.intersection(empty.tolist())
    # Between spaces an empty cell leaves no trace, so it need not be the last.
    if separator != " " and _omit_empty_ends(wrong, width, blank_ends, unfinished):
        first = ", ".join(map(str, sorted(wrong)[:3]))
        detail = f"The cells missing from their ends are read as empty. See row {first}."
        line = AuditLine("short rows", len(wrong), detail, notable=True)
        return replace(source, audit=(*source.audit, line))
    shown = ", ".join(f"row {row} has {n}" for row, n in sorted(wrong.items())[:3])
    gaps = "write NA in empty cells" if separator == " " else "write it for empty cells too"
    raise DataError(
        f"The header has {len(head[header])} cells, but {shown}. Put quotes around cells that hold "
        f"the separator {separator!r}, {gaps}, and check that the file is complete.",
        rows=sorted(wrong),
    )


def _omit_empty_ends(
    ragged: dict[int, int], width: int, blank_ends: Collection[int], unfinished: int | None
) -> bool:
    """Whether rows are short by their writer's habit, and not by damage.

    `blank_ends` are the rows with nothing in the last column, and `unfinished` is the last row if
    no line end follows it.
    """
    if not all(1 < cells < width for cells in ragged.values()):
        return False
    # Whoever wrote out one empty last cell would have written the others.
    if len(blank_ends) > len(ragged):
        return False
    # A file that was cut off ends in a row like no other.
    return unfinished not in ragged or Counter(ragged.values())[ragged[unfinished]] > 1


def _as_utf8(raw: pa.Buffer, encoding: str | None) -> tuple[pa.Buffer, Audit]:
    if encoding is not None:
        try:
            return pa.py_buffer(str(memoryview(raw), encoding).encode()), ()
        except UnicodeError:
            raise DataError(
                f'The file is not in the encoding "{encoding}". Give the one it was saved in.'
            ) from None
    if _is_utf8(raw):
        return raw, ()
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(raw.to_pybytes(), user_encodings=["cp1252"])
    text, found = decoded.unicode_markup or "", decoded.original_encoding or ""
    # Past a byte-order mark and the encoding it was given, UnicodeDammit guesses.
    if not found.startswith(("utf", "cp1252")) or decoded.contains_replacement_characters:
        raise _not_text()
    count = len(text) - len(text.encode("ascii", "ignore"))
    detail = "The file is not UTF-8. If labels look wrong, give its encoding."
    line = AuditLine("characters read as Windows-1252", count, detail)
    return pa.py_buffer(text.encode()), (line,) if found == "cp1252" else ()


def _is_utf8(raw: pa.Buffer) -> bool:
    """Arrow's check, in place. Decoding a large file for nothing would copy it three times."""
    ends = pa.py_buffer(np.array([0, raw.size], np.int64))
    with suppress(pa.ArrowInvalid):
        pa.Array.from_buffers(pa.large_string(), 1, [None, ends, raw]).validate(full=True)
        return True
    return False


def _not_text() -> DataError:
    return ambiguous(
        "The file is not text in UTF-8, UTF-16 or Windows-1252, nor in another known format. "
        "If it is compressed, unpack it; if it is text, name its encoding.",
        encoding=("shift_jis", "utf-16-le"),
    )


def _separator(lines: list[str], columns: Collection[object]) -> str:
    if told := re.fullmatch(rf"(?i)sep=([{_SEPARATORS}:~^])\s*", lines[0]):
        return told[1]
    text = "".join(lines).replace("\0", "")
    present = [separator for separator in _SEPARATORS if separator in text] or [","]
    for separator in present:
        if named_header(_head(lines, separator)[0], columns) is not None:
            return separator
    if _is_spaced(_head(lines, " ")[0], columns):
        return " "
    if len(present) == 1:
        return present[0]
    # Last, since loading it takes longer than reading most files. `csv.Sniffer` fails on titles.
    from clevercsv import Detector

    dialect = Detector().detect(text[:20_000], delimiters=present)
    return str(dialect.delimiter if dialect and dialect.delimiter else present[0])


def _is_spaced(head: list[list[str]], columns: Collection[object]) -> bool:
    """Whether spaces part the cells, and are not just those of names, dates or amounts."""
    if named_header(head, columns) is not None:
        return True
    rows = [row for row in head if row]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    full = [position for position, row in enumerate(rows) if len(row) == width]
    if width < 2 or 2 * len(full) <= len(rows):
        return False
    # Over row names, the header is the row before the first full one.
    first = full[0] - 1 if full[0] and any(map(_PLAIN_NUMBER.fullmatch, rows[full[0]])) else full[0]
    if set(_SEPARATORS) & set("".join(rows[first])) or len(rows[first]) < 2:
        return False
    body = [rows[position] for position in full if position > first]
    numbers = any(_PLAIN_NUMBER.fullmatch(cell) for row in body for cell in row)
    return numbers and not all(readings(" ".join(row)) for row in body)


def _above_row_names(head: list[list[str]], next_lines: list[str], separator: str) -> int | None:
    """The header, if it leaves out a first column of row names, as R's `write.table` does."""
    rows = [position for position, row in enumerate(head) if row]
    width = len(head[rows[-1]]) if rows else 0
    header = max((position for position in rows if len(head[position]) != width), default=None)
    if header is None or len(head[header]) != width - 1 or not all(head[header]):
        return None
    body = [head[position] for position in rows if position > header]
    if len({row[0] for row in body}) < len(body) or not any(row[-1].strip() for row in body):
        return None
    # Between commas, every row also has a cell too many if each holds a decimal comma.
    marked = separator != "," or next_lines[header].startswith('"')
    # A title, too, can be one cell short of the header under it.
    return header if marked and any(cell[:1].isdigit() for cell in body[0][1:]) else None


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    reader = _rows(lines, separator)
    rows, ends = [], []
    with suppress(csv.Error):  # the full read names the row
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    if not rows:
        raise DataError("The file does not start with a table. Save it as CSV.")
    return rows, ends


def _width(head: list[list[str]], header: int) -> int:
    """The cells in a row. The header alone, or the rows alone, may end in a separator."""
    names = head[header]
    named = max((i + 1 for i, name in enumerate(names) if name.strip()), default=1)
    widths = Counter(len(row) for row in head[header + 1 :] if len(row) >= named)
    return max(widths, key=lambda width: (widths[width], width == len(names)), default=len(names))


def _quotes_words(names: str, lines: list[str]) -> bool:
    """Whether every word stands in quotes, as R writes them. An NA without is then no label."""
    text = "".join(lines[:-1] or lines)  # the last may have been cut off
    bare = set(re.findall(r"\b[^\W\d]\w*", re.sub(r'"[^"]*"', "", names + text)))
    return '"' in text and bare <= {"NA", "NaN", "Inf", "TRUE", "FALSE"}


def _read_regular(
    body: pa.Buffer, separator: str, width: int, *, bare_na: bool
) -> list[pa.ChunkedArray] | None:
    """The columns, if every line is one whole row. Arrow's reader is fast, but lax on quotes."""
    last_line = body[-_HEAD_BYTES:].to_pybytes().rpartition(b"\n")[2]
    if last_line.count(b'"') % 2:  # Arrow would close a cell that was cut off
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", "NA"] if bare_na else [""],
                quoted_strings_can_be_null=not bare_na,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a stray quote swallow the lines after it.
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        cells = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
        if cells.min(initial=255) <= ord("\r") and np.isin(cells, list(b"\r\n")).any():
            return None
    if bare_na:  # which has kept "" as text too
        return [blank(column, flags(pc.equal(column, ""))) for column in table.columns]
    return list(table.columns)


def _read_irregular(
    body: pa.Buffer, separator: str, width: int, first_row: int
) -> tuple[list[pa.ChunkedArray], dict[int, int]]:
    """The columns, and the number of cells in each row that has too many or too few.

    Arrow can only skip such rows, and pandas pads short ones unseen: hence the `csv` module.
    """
    ragged: dict[int, int] = {}

    def squared(lines: Iterable[str]) -> Iterator[list[str]]:
        position = -1
        reader = _rows(lines, separator, strict=True)
        try:
            for position, row in enumerate(reader):
                if len(row) != width and "".join(row).strip(" \t\x1a"):
                    ragged[position] = len(row)
                    # Keep the row from looking empty when only its extra cells are filled.
                    row = [row[0] or " ", *row[1:], *[""] * width][:width]
                yield row if len(row) == width else [""] * width
        except csv.Error:
            raise DataError(
                f"A quote in row {first_row + position + 1} is not closed where its cell ends. "
                'Close it, and write a quote inside a cell as "".',
                rows=[first_row + position + 1],
            ) from None

    rows = squared(io.TextIOWrapper(pa.BufferReader(body), encoding="utf-8", newline=""))
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while batch := list(islice(rows, _BATCH)):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array([cell or None for cell in cells], pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks], ragged
