"""`vk.read`: any source as a pandas table that remembers how it was read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from valuekm.core.audit import AuditLine
from valuekm.core.errors import DataError
from valuekm.data.reader import databases, sql
from valuekm.data.reader.columns import Column, as_arrow
from valuekm.data.reader.dates import parse_dates
from valuekm.data.reader.files import load
from valuekm.data.reader.numbers import SIGNED_CELLS, currency_signs
from valuekm.data.reader.querying import queried
from valuekm.data.reader.reading import Decimal, Misread, Reading, Twinning
from valuekm.data.reader.rows import check_rows, chosen
from valuekm.data.reader.sources import ATTRS, Source, from_memory
from valuekm.data.reader.tables import Table, open_table
from valuekm.data.reader.text import filled, is_text, matches, sample
from valuekm.data.reader.values import read_values

_FULL_DATE = r"\d{4}\D+\d+\D+\d.*|\D*\d\d?(?:\D+\d\d?\D+|\D*\pL\D*)\d{4}.*|\d\d?\W?\pL{3}\W?\d\d.*"


def read(
    path: Any,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: Decimal | None = None,
    date_format: str | None = None,
    labels: Twinning | None = None,
    id_case: Twinning | None = None,
    rows: Mapping[Any, Any] | None = None,
    query: str | None = None,
) -> pd.DataFrame:
    """Read a file or a database, to choose its rows, to settle how it is written, or to look at it.

    Every analysis takes a path directly, and reads it the same way. Columns that can only be
    numbers or dates are converted, and the rest stay text. The table remembers these keywords and
    the rows that were skipped, so pass it on in place of the path.

    Args:
        path: A file, a table in memory, a PostgreSQL URL, or an open database connection.
        sheet: A workbook's sheet, by name or by number from 1.
        encoding: A text file's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, "." or ",".
        date_format: A strptime format such as "%d/%m/%Y"; "excel" for serial days; or "unix" for
            seconds to nanoseconds since 1970.
        labels: "merge" if labels that differ only in case or spaces are one group, else "keep".
        id_case: "merge" if ids that differ only in case are one id, else "keep". E-mail addresses
            are merged unless this is "keep".
        rows: The values to keep in some columns, such as {"Status": ["Paid"]}. It follows `query`.
        query: One SELECT. A database runs it itself. A file or table is `data` in DuckDB's SQL.

    >>> orders = {"status": ["paid", "failed", "paid"], "gross": [10, 20, 30], "refund": [0, 0, 5]}
    >>> net = "select status, gross - refund as net from data"
    >>> read(orders, query=net, rows={"status": "paid"})["net"].tolist()
    [10, 25]
    """
    given = Reading(sheet, encoding, decimal, date_format, labels, id_case)
    rows = {} if rows is None else check_rows(rows)
    if databases.is_database(path):
        table = _framed(from_memory(databases.fetch(path, query)), given)
    else:
        table = _framed(load(path, [] if query else list(rows), given), given)
        if query is not None:
            table = _after_query(table, query, given)
    record = table.attrs[ATTRS]
    if query is not None:
        if table.empty:
            raise DataError("The query gave no rows. Check its conditions.", {"query": ()})
        record["first_row"] = None
        record["audit"].append(asdict(AuditLine("rows from the query", len(table))))
        record["settled"] += [str(name) for name in table if sql.uses(query, name)]
    if rows:
        opened = open_table(table, rows)
        kept, lines = chosen(opened, rows)
        record["audit"] += map(asdict, lines)
        record["settled"] += [str(opened.find(name)) for name in rows]
        table = table[kept]
        table.attrs[ATTRS] = record
    return table


def selected(data: object, rows: Mapping[Any, Any] | None, query: str | None) -> object:
    """What an analysis reads: the data as they are, unless `rows` or `query` is given."""
    return data if rows is None and query is None else unseen(read(data, rows=rows, query=query))


def unseen(table: pd.DataFrame) -> pd.DataFrame:
    """Mark what `read` gave as a table that the user never sees: messages cite the file's rows."""
    table.attrs[ATTRS]["unseen"] = True
    return table


def _framed(source: Source, given: Reading) -> pd.DataFrame:
    asked = {option: value for option, value in asdict(given).items() if value is not None}
    reading = replace(source.reading, **asked)
    columns = {i: _converted(source.fetch(i), reading) for i in range(len(source.names))}
    table = pd.DataFrame(columns).set_axis(source.names, axis="columns")
    if source.index is not None:
        table.index = source.index
    signs = dict(source.signs)
    for place, name in enumerate(source.names):
        if columns[place].dtype.kind in "if" and (
            found := currency_signs(source.head(place, SIGNED_CELLS))
        ):
            signs[str(name)] = found
    # Plain dicts, since pandas writes attrs to Parquet as JSON.
    audit = list(map(asdict, source.audit))
    table.attrs[ATTRS] = {
        "reading": asdict(reading),
        "audit": audit,
        "settled": list(source.settled),
        "signs": signs,
        "first_row": source.rows.start if isinstance(source.rows, pd.RangeIndex) else None,
    }
    return table


def _after_query(table: pd.DataFrame, query: str, given: Reading) -> pd.DataFrame:
    def open_file(path: str) -> Table:
        return open_table(read(path, **asdict(given) | {"sheet": None}))

    result = _framed(from_memory(queried(open_table(table), query, open_file)), given)
    for name in set(result) & set(table):  # DuckDB gives categories back as text
        kind = table[name].dtype
        if (
            isinstance(kind, pd.CategoricalDtype)
            and result[name].dropna().isin(kind.categories).all()
        ):
            result[name] = result[name].astype(kind)
    result.attrs = table.attrs
    return result


def _converted(column: Column, reading: Reading) -> "pd.Series[Any]":
    values = read_values(column, reading.decimal)
    if pd.api.types.is_string_dtype(values.dtype) and is_text(text := as_arrow(values)):
        head = filled(sample(text)).drop_null()
        # Without a format, "1.2.10" and "2025-03" are as likely labels as dates.
        if len(head) and (reading.date_format or matches(head, _FULL_DATE).all()):
            with suppress(Misread):
                if not matches(head, r"\d{4}\D\d\d").all():
                    return pd.Series(parse_dates(text, reading.date_format))
    return values
