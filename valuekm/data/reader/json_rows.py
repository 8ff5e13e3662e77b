"""JSON with an object for each row: one on each line, or all in one array.

Arrow's reader would move times with an offset to UTC, and refuses a column of 5 and "5.00".
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from valuekm.core.errors import DataError
from valuekm.data.reader.sources import Source, from_memory

_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')


def is_json(data: pa.Buffer) -> bool:
    return bool(_START.match(data[:1000].to_pybytes()))


def load_json(data: pa.Buffer) -> Source:
    """The objects' fields as columns. A nested one is named like "customer.id"."""
    text = data.to_pybytes()
    rows: dict[int, Any] = {}
    number = 1
    try:
        if text.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
            rows = dict(enumerate(json.loads(text), 1))
        else:
            for number, line in enumerate(text.splitlines(), 1):
                if line.strip():
                    rows[number] = json.loads(line)
    except json.JSONDecodeError as error:
        number += error.lineno - 1
        raise DataError(
            f"Line {number} is not valid JSON ({error.msg}). Write one whole object on each line, "
            "or one array of objects, and check that the file is complete.",
            rows=[number],
        ) from None
    if odd := [number for number, row in rows.items() if not isinstance(row, dict)]:
        raise DataError(f"Row {odd[0]} is not a JSON object. Correct or remove it.", rows=odd)
    flat = [dict(_fields(row)) for row in rows.values()]
    names = dict.fromkeys(name for row in flat for name in row)
    source = from_memory({name: [row.get(name) for row in flat] for name in names})
    return replace(source, rows=pd.Index(list(rows)))


def _fields(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, cell in row.items():
        if isinstance(cell, dict):
            yield from _fields(cell, f"{prefix}{name}.")
        else:
            yield prefix + name, cell
