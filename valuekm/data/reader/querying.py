"""A query on a file or a table. DuckDB runs it, on columns that our own rules have read."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.errors import quoted
from valuekm.data.reader import sql
from valuekm.data.reader.columns import as_arrow
from valuekm.data.reader.databases import sealed_duckdb
from valuekm.data.reader.numbers import CURRENCY
from valuekm.data.reader.tables import Table
from valuekm.data.reader.text import filled, is_text, matches, sample

_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|\pL{3,9})[-/. ]\d\d(?:\d\d)?)(?:[ T].*)?"
_NAMED_DATE = r"(?:\pL+,? )?\pL{3,9}\.? \d\d?\pL*,? \d{4}(?:[ ,].*)?"
_AMBIGUOUS = r"-?[1-9]\d{0,2}[.,]\d{3}"
_AMOUNT = rf"[-(]?(?:{CURRENCY})? ?-?(?:0|[1-9]\d{{0,8}})(?:[.,]\d+)* ?(?:{CURRENCY})?\)?"


def queried(table: Table, query: str, open_file: Callable[[str], Table]) -> pa.Table:
    """The result of a query in which the table is `data`, and a path in quotes is that file."""
    import duckdb

    query = sql.statement(query)
    tables = {"data": table} | {path: open_file(path) for path in sql.files_in(query)}
    with closing(sealed_duckdb()) as connection:
        # "$5" and "$10" may be an experiment's arms, so they are text if amounts will not do.
        for prices in (True, False):
            typed = {name: _typed(each, query, prices=prices) for name, each in tables.items()}
            try:
                for name, each in typed.items():
                    connection.register(name, each)
                result = connection.sql(query)
                return pa.table(result).rename_columns(result.columns)
            except (duckdb.BinderException, duckdb.ConversionException) as error:
                failure = sql.failure(error, query, _columns(typed["data"]))
            except duckdb.Error as error:
                fix = (
                    "The table is called data."
                    if isinstance(error, duckdb.CatalogException)
                    else ""
                )
                raise sql.failure(error, query, fix) from None
    raise failure


def _typed(table: Table, query: str, *, prices: bool) -> pa.Table:
    columns = []
    for name, column in zip(table.names, table.columns(), strict=True):
        column = as_arrow(column)
        if column.null_count == len(column):
            column = pa.nulls(len(column))
        elif is_text(column) and sql.uses(query, name):
            column = _strictly(table, name, column, prices=prices)
        elif pa.types.is_timestamp(column.type) and column.type.tz:
            column = pc.local_timestamp(column)
        columns.append(column)
    return pa.table(columns, list(map(str, table.names)))


def _strictly(table: Table, name: Any, text: pa.ChunkedArray, *, prices: bool) -> Any:
    """Text that is mostly dates or amounts, as those or refused: SQL would compare its letters."""
    cells = filled(sample(text)).drop_null()

    def mostly(pattern: str) -> bool:
        return bool(2 * matches(cells, pattern).sum() > len(cells))

    if mostly(f"{_DATE}|{_NAMED_DATE}"):
        return pa.array(table.dates(name))
    if mostly(_AMBIGUOUS) or (
        prices and mostly(_AMOUNT) and matches(cells, f".*(?:{CURRENCY}).*").any()
    ):
        return pa.array(table.numbers(name), from_pandas=True)
    return text


def _columns(table: pa.Table) -> str:
    text = [
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if is_text(column)
    ]
    names = f"The columns are {quoted(table.column_names, 30)}"
    return f"{names}; of these {quoted(text, 30)} hold text." if text else f"{names}."
