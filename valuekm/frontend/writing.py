"""A table as a CSV or Parquet file."""

from pathlib import Path
from typing import Any

import pandas as pd

from valuekm.core.errors import DataError
from valuekm.core.files import replacing

#: Text that a spreadsheet would run as a formula. A plain number with a sign is none.
_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"[+-]?\d+([.,]\d+)?"


def checked(path: Path) -> Path:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise DataError(f'"{path}" must end in .csv or .parquet, which says how to write it.')
    return path


def write(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".csv":
            file.write(csv_text(table).encode(errors="replace"))
        else:
            plain = _whole(table).rename(columns=str)
            plain.attrs = {}
            mixed = [name for name, kind in plain.dtypes.items() if kind == "object"]
            plain.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)


def csv_text(table: pd.DataFrame) -> str:
    """Text that would be a formula has an apostrophe before it, and so stays text."""
    safe = _whole(table).apply(_inert).set_axis(_inert(pd.Series(table.columns)), axis="columns")
    # With this line ending, a carriage return in a cell is quoted too, and cannot start a row.
    return safe.to_csv(index=False, lineterminator="\r\n")


def _whole(table: pd.DataFrame) -> pd.DataFrame:
    """A gap in a column must not turn the id 7 into 7.0."""
    gappy = [n for n, c in table.items() if c.dtype.kind == "f" and c.hasnans]
    whole = [
        n for n in gappy if (table[n].fillna(0) % 1 == 0).all() and table[n].abs().max() < 2**53
    ]
    return table.astype(dict.fromkeys(whole, "Int64"))


def _inert(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if column.dtype.kind != "O":
        return column
    text = column.astype("string")
    formula = text.str.match(_FORMULA, na=False) & ~text.str.fullmatch(_NUMBER, na=False)
    return text.mask(formula, "'" + text)
