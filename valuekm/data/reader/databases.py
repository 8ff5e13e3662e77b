"""Databases: SQLite and DuckDB files, a PostgreSQL URL, and any open connection."""

import os
import re
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.errors import DataError, quoted
from valuekm.core.keywords import keyword
from valuekm.core.options import is_connection, is_url
from valuekm.core.progress import progress
from valuekm.data.reader import sql
from valuekm.data.reader.sql import quote_identifier

_SQLITE, _DUCKDB = rb"SQLite format 3", rb"(?s).{8}DUCK..\x00\x00"
_POSTGRESQL = re.compile(r"^postgres(ql)?(\+\w+)?://")
_LISTINGS = {
    _SQLITE: "select name from sqlite_master where type in ('table', 'view') "
    "and name not like 'sqlite_%'",
    _DUCKDB: "select table_name as name from information_schema.tables",
}
#: What a server may say when it turns a client away, and our words for it. Its own words can
#: hold any part of a mistyped URL.
_REFUSALS = {
    "password|authenticat": "refused the user name or the password",
    "does not exist": "has no such database or user",
    "percent-encoded|invalid|URI": "has a URL that cannot be read. Write @, / and % in a password "
    "as %40, %2F and %25",
    "": "cannot be reached. Check the host and the port in its URL",
}
_BATCH_ROWS = 50_000
_BEFORE_HISTORY = -10_000_000  # in days from 1970


def is_database(data: object) -> bool:
    return is_connection(data) or is_url(data) or _signature(data) is not None


def fetch(database: Any, query: str | None) -> Any:
    """The result of a query, as a table or a dict of columns. A file of one table needs none."""
    if is_url(database) and not _POSTGRESQL.match(str(database)):
        raise DataError(
            "The data is a URL or the like, and only postgresql://user:password@host/name is "
            "opened. Download a file first; for "
            "another database, open a connection with its own driver and pass that."
        )
    query = sql.statement(_whole_table(database) if query is None else query)
    with _connected(database) as connection:
        try:
            return _result(connection, query)
        except DataError:
            raise
        except Exception as error:  # each driver has errors of its own
            raise sql.failure(error, query) from None


def sealed_duckdb(path: str = ":memory:") -> Any:
    """A DuckDB that reaches no other file, nor the network, nor our variables."""
    import duckdb

    config: dict[str, Any] = {"enable_external_access": False, "python_enable_replacements": False}
    connection = duckdb.connect(path, read_only=path != ":memory:", config=config)
    connection.execute("set TimeZone = 'UTC'")  # and not this machine's
    return connection


def _signature(data: object) -> bytes | None:
    if isinstance(data, str | os.PathLike):
        with (
            suppress(OSError, ValueError, RuntimeError),
            Path(data).expanduser().open("rb") as file,
        ):
            start = file.read(16)
            return next((known for known in _LISTINGS if re.match(known, start)), None)
    return None


def _whole_table(database: Any) -> str:
    signature = _signature(database)
    names = pa.table(fetch(database, _LISTINGS[signature]))["name"].to_pylist() if signature else []
    queries = [f"select * from {quote_identifier(name)}" for name in names]
    if len(queries) == 1:
        return queries[0]
    tables = f" Its tables are {quoted(names, 12)}." if names else ""
    example = keyword("query", queries[0] if names else "select * from orders")
    raise DataError(f"A database needs a query, such as {example}.{tables}", {"query": queries})


@contextmanager
def _connected(database: Any) -> Iterator[Any]:
    """A read-only session; or the user's own, which is left open and is not committed."""
    if is_connection(database):
        yield database
        return
    with closing(_postgresql(database) if is_url(database) else _file(database)) as connection:
        yield connection


def _file(name: Any) -> Any:
    path = Path(name).expanduser().resolve()
    try:
        if _signature(path) == _SQLITE:
            return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
        return sealed_duckdb(str(path))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f'"{name}" cannot be opened ({cause}). If it is open for writing, close it there, or '
            "pass that connection in place of the path."
        ) from None


def _postgresql(url: str) -> Any:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise DataError(
            "PostgreSQL needs a driver. Install it with: pip install adbc-driver-postgresql"
        ) from None
    try:
        connection = dbapi.connect(_POSTGRESQL.sub("postgresql://", url))
    except dbapi.Error as error:
        cause = next(ours for said, ours in _REFUSALS.items() if re.search(said, str(error)))
        raise DataError(f"The PostgreSQL server {cause}.") from None
    with connection.cursor() as cursor:
        cursor.execute("set transaction read only")
    return connection


def _result(connection: Any, query: str) -> Any:
    with progress("Fetching", None, " rows") as advance:
        if hasattr(connection, "from_arrow"):  # a DuckDB cursor would not see temporary tables
            return pa.table(connection.sql(query))
        with closing(connection.cursor()) as cursor:
            cursor.execute(query)
            # ADBC's way to Arrow, and Snowflake's.
            for method in ("fetch_record_batch", "fetch_arrow_batches"):
                if hasattr(cursor, method):
                    return _from_arrow(getattr(cursor, method)(), advance)
            return _from_rows(cursor, advance)


def _from_arrow(batches: Any, advance: Any) -> pa.Table:
    parts = []
    for batch in batches:
        parts.append(pa.table(batch))
        advance(batch.num_rows)
    table = pa.concat_tables(parts, promote_options="permissive") if parts else pa.table({})
    return pa.table(list(map(_native, table.schema, table.columns)), table.column_names)


def _native(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of one of the PostgreSQL types that its driver leaves in a misleading form."""
    kind = (field.metadata or {}).get(b"POSTGRESQL:type")
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if kind == b"numeric" and pc.any(pc.match_substring(column, ".")).as_py():
        return column.cast(pa.float64())  # as text, 1.250 could be a thousand and more
    if kind == b"money":  # it comes as a count of coins, whose size the server does not say
        raise DataError(
            f'Column "{field.name}" is of type money. Cast it to numeric.', {"query": ()}
        )
    if kind in (b"date", b"timestamp", b"timestamptz"):  # "infinity" overflows to the far past
        endless = pc.less(column.cast(pa.date32(), safe=False).cast(pa.int32()), _BEFORE_HISTORY)
        return pc.if_else(endless, None, column)
    if kind == b"uuid":
        coded = column.combine_chunks().dictionary_encode()
        text = pa.array(
            [str(uuid.UUID(bytes=each)) for each in coded.dictionary.to_pylist()], "string"
        )
        return pa.chunked_array([text.take(coded.indices)])
    return column


def _from_rows(cursor: Any, advance: Any) -> dict[str, Any]:
    """Python's values as they come: a column of SQLite's may hold both numbers and text."""
    names = [column[0] for column in cursor.description]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise DataError(f"The query gives {quoted(repeated)} twice. Rename one.", {"query": ()})
    columns: list[list[Any]] = [[] for _ in names]
    while rows := cursor.fetchmany(_BATCH_ROWS):
        rows = [row.values() for row in rows] if isinstance(rows[0], dict) else rows
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
            column += cells
        advance(len(rows))
    return dict(zip(names, columns, strict=True))
