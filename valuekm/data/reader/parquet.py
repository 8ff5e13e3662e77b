"""A Parquet file, or a folder of them. A column is loaded when asked for, and not kept."""

import os
import struct
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from valuekm.core.errors import DataError
from valuekm.core.threads import on_threads
from valuekm.data.reader.columns import Column
from valuekm.data.reader.reading import unreadable
from valuekm.data.reader.sources import Source

# Such tables keep the files of their earlier versions, and only their log says which are current.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
# In nanoseconds, Spark's 9999-12-31 would wrap around to 1816.
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp, pa.types.is_date)


def load_parquet(path: Path) -> Source:
    """The files' columns, and those that folders such as `year=2024` stand for."""
    root = path.resolve()
    if root.is_dir():
        _refuse_versions(root)
    try:
        files = list(ds.dataset(root, pa.schema([]), format=_FORMAT).get_fragments())
        names = [name for file in files for name in file.physical_schema.names]
    except pa.ArrowInvalid as error:
        if not root.is_dir():
            raise
        raise DataError(
            f'"{path}" is a folder, and not all of its files are Parquet ({error}). '
            "Name a file in it, or move the others out."
        ) from None
    if not files:
        raise DataError(f'"{path}" is a folder with no files to read. Name a file.')
    keys = [_folder_keys(Path(file.path).relative_to(root)) for file in files]
    names = list(dict.fromkeys(chain(names, *keys)))

    def fetch(position: int, most: int | None = None) -> Column:
        name = names[position]
        try:
            parts = on_threads(
                lambda i: _column(files[i], name, keys[i].get(name), most), range(len(files))
            )
        except (OSError, pa.ArrowException) as error:
            raise unreadable(path, error) from None
        return _joined(parts)

    return Source(names, fetch, sum(file.metadata.num_rows for file in files), peek=fetch)


def _refuse_versions(root: Path) -> None:
    for folder in (*root.parents, *(Path(inner) for inner, _, _ in os.walk(root))):
        for log, kind in _LOGS.items():
            if any(folder.glob(log)):
                raise DataError(
                    f'"{folder}" is a table in the {kind} format, whose files may hold rows that '
                    "were since replaced or deleted. Load it with Spark, DuckDB or Polars, and "
                    "pass the dataframe."
                )


def _folder_keys(file: Path) -> dict[str, str | None]:
    """As text, since Arrow's own partitioning reads 007 as 7 and overrides a file's own column."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in file.parts[:-1] if "=" in folder)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _column(file: Any, name: str, otherwise: str | None, most: int | None) -> pa.ChunkedArray:
    rows = min(file.metadata.num_rows, most or file.metadata.num_rows)
    if name not in file.physical_schema.names:
        return pa.chunked_array([pa.repeat(otherwise, rows)])
    scan = partial(file.scanner, columns={"cells": ds.field(name)})
    kind = scan().projected_schema.field(0).type
    if most is not None:
        column = scan(batch_readahead=0).head(rows).column(0)
    elif any(is_kind(kind) for is_kind in _NUMBERS):
        batches = scan(batch_size=1 << 18, batch_readahead=2).to_batches()
        column = _in_one_piece((batch.column(0) for batch in batches if len(batch)), kind, rows)
    else:
        column = scan(batch_size=1 << 20).to_table().column(0)
    if column.type == pa.binary(12) and any(
        (stored.path, stored.converted_type) == (name, "INTERVAL")
        for stored in file.metadata.schema
    ):
        # Arrow leaves an interval as its bytes: months, days and milliseconds.
        parts = (cell and struct.unpack("<iii", cell) for cell in column.to_pylist())
        intervals = [part and (*part[:2], part[2] * 1_000_000) for part in parts]
        return pa.chunked_array([intervals], pa.month_day_nano_interval())
    return column


def _in_one_piece(batches: Iterable[pa.Array], kind: pa.DataType, rows: int) -> pa.ChunkedArray:
    """Numbers or dates, gathered as they are read into memory that is NumPy's.

    Arrow's pieces would have to be copied to become an array, and it keeps what they leave free.
    """
    cells, known, done = np.empty(rows, f"u{kind.byte_width}"), None, 0
    for batch in batches:
        own, done = slice(done, done + len(batch)), done + len(batch)
        cells[own] = np.frombuffer(
            batch.buffers()[1], cells.dtype, len(batch), batch.offset * kind.byte_width
        )
        if batch.null_count:
            known = np.ones(rows, bool) if known is None else known
            known[own] = batch.is_valid()
    valid = None if known is None else pa.array(known).buffers()[1]
    return pa.chunked_array([pa.Array.from_buffers(kind, done, [valid, pa.py_buffer(cells)])])


def _joined(parts: list[pa.ChunkedArray]) -> Column:
    """One column from every file's. Where no type holds them all, each cell keeps its own."""
    try:
        tables = [pa.table({"cells": part}) for part in parts]
        return pa.concat_tables(tables, promote_options="permissive").column(0)
    except pa.ArrowException:
        return np.fromiter(chain.from_iterable(part.to_pylist() for part in parts), object)
