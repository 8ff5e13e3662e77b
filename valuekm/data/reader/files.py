"""A path as a table: finding the file's format, and loading it."""

import os
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.data.reader.delimited import load_text
from valuekm.data.reader.labelled import labelled_format, load_labelled
from valuekm.data.reader.reading import Reading, unreadable
from valuekm.data.reader.sources import Source, from_memory

_GZIP, _ZIP, _OLD_EXCEL, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def load(data: object, columns: Collection[object], reading: Reading) -> Source:
    """A path or a table in memory. The columns show where a file's header is."""
    if not isinstance(data, str | os.PathLike):
        return from_memory(data)
    name = os.fspath(data)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser fails on "~$book.xlsx")
    try:
        return _load_path(path, columns, reading)
    except FileNotFoundError:
        raise DataError(f'No file "{name}". Check its name, and the folder you are in.') from None
    except (OSError, pa.ArrowException) as error:
        raise unreadable(path, error) from None


def _load_path(path: Path, columns: Collection[object], reading: Reading) -> Source:
    start = _PARQUET
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(4)
    raw = None if start == _PARQUET else _unpacked(path, start)
    if raw is not None and raw[:4].to_pybytes() in (_ZIP, _OLD_EXCEL):
        from valuekm.data.reader.workbooks import load_workbook

        return load_workbook(raw, columns, reading.sheet)
    if reading.sheet is not None:
        raise DataError(
            f'"{path.name}" is not a workbook, so it has no sheets. Leave out {keyword("sheet")}.',
            {"sheet": ()},
        )
    if raw is None:
        from valuekm.data.reader.parquet import load_parquet

        return load_parquet(path)
    if kind := labelled_format(raw):
        return load_labelled(raw, kind, reading.encoding)
    return load_text(raw, columns, reading.encoding)


def _unpacked(path: Path, start: bytes) -> pa.Buffer:
    """A file's bytes, or those of the one file packed in it. A workbook is a zip of several."""
    if start == _ZIP and zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                # Not folders, nor the hidden files that a Mac packs beside each real one.
                names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", n)]
                if len(names) == 1:
                    return pa.py_buffer(archive.read(names[0]))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise DataError(
                f'"{path}" cannot be unpacked: it has a password, is damaged, or is compressed in '
                "an unusual way. Unpack it first."
            ) from None
    with pa.input_stream(path, compression="gzip" if start.startswith(_GZIP) else None) as stream:
        return stream.read_buffer()
