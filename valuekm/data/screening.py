"""A log on its way to a panel: its rows chosen, and checked for what they mean."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, find_label
from valuekm.core.keywords import keyword
from valuekm.data import log_checks
from valuekm.data.currencies import (
    SAMPLE_SIZE,
    detect_currency,
    find_currency_column,
    sample_values,
)
from valuekm.data.customers.clock import Layout
from valuekm.data.reader.read import selected
from valuekm.data.reader.rows import check_rows, wanted_labels
from valuekm.data.reader.sources import on_spark
from valuekm.data.reader.tables import check_single, open_table

#: No more distinct values of a column than this come to Spark's driver.
_MOST_LABELS = 100_000
_ROW_COUNT = "valuekm row count"


def screened(
    data: Any, layout: Layout, rows: Mapping[Any, Any] | None, query: str | None
) -> tuple[Any, Audit, str]:
    """The log to read, any lines for the audit that it does not carry, and its currency."""
    check_single([layout.customer, layout.date, layout.end, layout.value, layout.per, *layout.keep])
    if not on_spark(data):
        table = open_table(selected(data, rows, query), layout.columns)
        currency_column = find_currency_column(
            table.names, layout.value, partial(sample_values, table)
        )
        stopped = log_checks.check_log(table, layout, currency_column, table.unsettled)
        return (
            table,
            log_checks.describe_stopped_rows(stopped),
            detect_currency(table, layout.value),
        )
    if query is not None:
        raise DataError(f"{keyword('query')} does not run on Spark. Use spark.sql() first.")
    frame = data.to_spark() if hasattr(type(data), "to_spark") else data
    settled, lines = [], []
    for typed, wanted in check_rows(rows or {}).items():
        name = frame.columns[find_label("column", typed, frame.columns)]
        counts = _aggregate_groups(frame, [name], [], {"count": "count(1)"})
        kept, _ = wanted_labels(name, counts.column(0).to_pylist(), wanted)
        column, values = frame[_escaped(name)], counts.column(0).filter(kept).to_pylist()
        frame = frame.filter(column.isin(values) | (column.isNull() & (None in values)))
        others = sum(
            n for n, keep in zip(counts.column(1).to_pylist(), kept, strict=True) if not keep
        )
        lines.append(AuditLine(f"rows not chosen by {name}", others))
        settled.append(name)
    cautions, currency = _check_spark_log(frame, layout, settled)
    return frame, (*lines, *cautions), currency


def _check_spark_log(frame: Any, layout: Layout, settled: list[str]) -> tuple[Audit, str]:
    """Run the in-memory checks on a summary of `frame`, and return its cautions and currency."""
    currency_column = find_currency_column(
        frame.columns, layout.value, partial(_sample_spark_values, frame)
    )
    labels = log_checks.list_label_columns(frame.columns, layout)
    names = labels + ([] if currency_column is None else [currency_column])
    if not names:
        return (), ""

    def find_column(name: Any) -> str:
        return str(frame.columns[find_label("column", name, frame.columns)])

    # The checks depend on a row's labels, the sign of its amount, and whether its dates are
    # placeholders, which their years show. One row for each combination stands for all of them.
    keys, aggregates = [], {_ROW_COUNT: "count(1)"}
    if layout.value is not None:
        value = find_column(layout.value)
        # Text such as "$5" is no number to Spark, and has the sign that it shows.
        text = f"trim(cast({_escaped(value)} as string))"
        text_sign = f"if({text} rlike '[1-9]', if({text} rlike '[-−(]', -1, 1), 0)"
        keys.append(f"coalesce(sign(try_cast({text} as double)), {text_sign})")
        aggregates[value] = f"max({keys[0]})"
    for name in map(
        find_column, log_checks.list_date_columns(frame.columns, layout) if labels else ()
    ):
        text = f"cast({_escaped(name)} as string)"
        keys.append(
            f"coalesce(nullif(regexp_extract({text}, '[0-9]{{4}}', 0), ''), left({text}, 8))"
        )
        aggregates[name] = f"max({_escaped(name)})"
    summary = open_table(_aggregate_groups(frame, names, keys, aggregates))
    unsettled = [name for name in names if name not in settled]
    stopped = log_checks.check_log(summary, layout, currency_column, unsettled)
    cautions = log_checks.describe_stopped_rows(stopped, summary.numbers(_ROW_COUNT))
    return cautions, detect_currency(summary, layout.value)


def _sample_spark_values(frame: Any, name: str) -> "pd.Series[Any]":
    distinct = frame.select(_escaped(name)).distinct().limit(SAMPLE_SIZE).collect()
    return pd.Series([row[0] for row in distinct], dtype=object)


def _aggregate_groups(
    frame: Any, names: list[str], keys: list[str], aggregates: Mapping[str, str]
) -> pa.Table:
    """Group by the columns `names` and the SQL expressions `keys`, which are not returned."""
    from pyspark.sql.functions import expr

    grouped = frame.groupBy(*map(_escaped, names), *map(expr, keys))
    groups = grouped.agg(*map(expr, aggregates.values())).limit(_MOST_LABELS + 1).toArrow()
    if groups.num_rows > _MOST_LABELS:
        raise DataError(
            f'"{names[0]}" has over {_MOST_LABELS:,} values. Filter it with Spark first.'
        )
    columns = groups.columns[: len(names)] + groups.columns[len(names) + len(keys) :]
    return pa.table(columns, [*names, *aggregates])


def _escaped(name: str) -> str:
    return f"`{name.replace('`', '``')}`"
