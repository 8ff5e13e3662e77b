"""Panels on Spark: executors hold the cells, and only sums and counts reach the driver."""

import pickle
import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.types import IntegralType, TimestampType

from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.data.customers import placeholders
from valuekm.data.customers.account import Account
from valuekm.data.customers.assembly import drop_anonymous, make_cells
from valuekm.data.customers.cells import Cells, together
from valuekm.data.customers.clock import Clock, Layout
from valuekm.data.customers.log import (
    Dates,
    Log,
    StrayDates,
    kept_columns,
    open_roster,
    origin_column,
    plan,
    read_log,
    zone_lines,
)
from valuekm.data.customers.roster import Enrolment, Roster, read_roster
from valuekm.data.customers.store import EVERYONE, Grouping, MemoryStore, attribute_groups
from valuekm.data.customers.subscription_columns import list_checked_columns
from valuekm.data.customers.sums import check_group_count
from valuekm.data.reader.sources import on_spark
from valuekm.data.reader.tables import Table, open_table

T = TypeVar("T")
#: A pyspark.sql.DataFrame, classic or Connect.
Frame = Any

PARTITION_ROWS = 1_000_000
#: Results are merged in at most this many tasks, and then in one.
_MERGING_TASKS = 256
_PICKLES = "pickled binary"
_UTC = ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")


@dataclass(frozen=True, eq=False)
class SparkStore:
    """Cells cached on the executors. It implements `Store`."""

    #: A row per partition, holding its pickled cells and account.
    held: Frame
    #: The attributes' types, as one partition has them.
    dtypes: dict[Any, Any]
    changes: tuple[Callable[[Cells], Cells], ...] = ()

    def reduce(self, work: Callable[[Cells], T], merge: Callable[[T, T], T]) -> T:
        changes = self.changes  # so that the closure does not carry the DataFrame
        return _gather(self.held, lambda batches: map(work, _changed(batches, changes)), merge)

    def collected(self) -> MemoryStore:
        changes = self.changes
        parts = self.held.mapInArrow(lambda batches: _pickled(_changed(batches, changes)), _PICKLES)
        # A partition at a time, since Spark limits the size of one result.
        return MemoryStore(together([_raise(pickle.loads(r[0])) for r in parts.toLocalIterator()]))

    def grouping(self, by: Sequence[Any]) -> Grouping:
        if not by:
            return EVERYONE

        def merge(ours: set[Any], theirs: set[Any]) -> set[Any]:
            check_group_count(len(both := ours | theirs))
            return both

        keys = list(self.reduce(lambda cells: merge(set(_distinct(cells, by)[1]), set()), merge))
        frame = pd.DataFrame(keys, columns=list(by), dtype=object)
        for name in by:  # categories have an order of their own
            if isinstance(dtype := self.dtypes.get(name), pd.CategoricalDtype):
                frame[name] = frame[name].astype(dtype)
        places, labels = attribute_groups(frame)
        place = dict(zip(keys, places.tolist(), strict=True))

        def codes(cells: Cells) -> Ints:
            local, found = _distinct(cells, by)
            return np.array([place[key] for key in found], np.intp).take(local)

        return Grouping(labels, codes)

    def changed(self, change: Callable[[Cells], Cells]) -> "SparkStore":
        return replace(self, changes=(*self.changes, change))

    def cells(self, purpose: str) -> Cells:
        raise DataError(
            f"`{purpose}` needs a row for every customer on the driver, and this panel lives on "
            "Spark. The value curves, `experiment`, `cohorts` and `movements` work there. For the "
            "rest, call `.collect()` on the panel, if its customers fit in memory."
        )


def load_spark(
    data: Frame, roster: Any, layout: Layout
) -> tuple[SparkStore, Clock, Audit, list[Any]]:
    """Deal a log by customer, and net each partition."""
    # pandas-on-Spark tables wrap a DataFrame.
    data, roster = (t.to_spark() if hasattr(type(t), "to_spark") else t for t in (data, roster))
    header = _header(data)
    names = [header.find(name) for name in layout.columns]
    if layout.end is not None:
        names += list_checked_columns(header.names, layout)
    listed = local = None
    if roster is not None:
        listed = open_roster(_header(roster) if on_spark(roster) else roster, layout)
    column = origin_column(layout, listed)
    rows = data.count()
    if not rows:
        raise DataError("The table has no rows. Check the filter that made it.")
    data, notes = _without_placeholders(data, header.find(layout.customer), rows)
    sides = {"log": (data, list(dict.fromkeys(names)))}
    timed = [(data, header.find(layout.date))]
    if listed is not None:
        if not on_spark(roster):
            local, roster = _local_roster(data.sparkSession, listed, layout.customer, column)
        elif column is not None:
            timed.append((roster, listed.find(column)))
        if column is not None:
            zoned = listed if local is not None else _in_arrow(roster, listed.find(column))
            notes += zone_lines(zoned, column, "roster")
        sides["roster"] = (roster, roster.columns)
    notes += _session_lines(timed)
    dealt = _cached(_by_customer(sides, layout, 2 + rows // PARTITION_ROWS))

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Log, Roster | None]]:
        if batches := [batch for batch in batches if batch.num_rows]:
            both = pa.Table.from_batches(batches)
            log = read_log(_side(both, "log"), layout, whole=False)
            if "roster" not in both.column_names:
                yield log, None
                return
            table = _side(both, "roster")
            if local is not None:
                table = open_table(local).take(table.numbers(table.names[1]))
            yield log, read_roster(table, layout, column)

    def merge_extents(ours: tuple[Dates, Any], theirs: tuple[Dates, Any]) -> tuple[Dates, Any]:
        return ours[0].merged(theirs[0]), ours[1].merged(theirs[1])

    def build(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Cells, Account]]:
        return (make_cells(log, listed, layout, clock) for log, listed in read(batches))

    try:
        dates, enrolment = _gather(
            dealt,
            lambda batches: ((log.dates, Enrolment.of(r)) for log, r in read(batches)),
            merge_extents,
            whole_partitions=True,
        )
        try:
            clock, lines = plan(layout, dates, enrolment)
        except StrayDates as error:
            strays = error
            raise _gather(
                dealt,
                lambda batches: (_raise(strays.refusal(log, layout)) for log, _ in read(batches)),
                lambda ours, theirs: ours,
                whole_partitions=True,
            ) from None
        held = dealt.mapInArrow(lambda batches: _pickled(build(batches)), _PICKLES)
        # The cache lasts as long as any panel that uses it. `alias` is the same cached plan.
        weakref.finalize(held, _release, held.alias("cells")).atexit = False
        account = _gather(_cached(held), lambda b: (pair[1] for pair in _unpickled(b)), add)
    finally:
        _release(dealt)
    dtypes = SparkStore(held, {}).reduce(lambda c: dict(c.attributes.dtypes), lambda ours, _: ours)
    lines = account.lines(layout, clock) + lines + notes + kept_columns(layout, listed)
    changes = () if account.has_all_customers else (drop_anonymous,)
    return SparkStore(held, dtypes, changes), clock, lines, list(dtypes)


def _without_placeholders(data: Frame, customer: str, rows: int) -> tuple[Frame, Audit]:
    """Make placeholder ids missing before the rows are dealt, or they would swamp a partition."""
    ids = _column(customer)
    sample = data.select(ids.alias("id")).dropna().sample(min(placeholders.SAMPLE / rows, 1.0), 0)
    busiest = sample.groupBy("id").count().orderBy(sql.desc("count")).limit(placeholders.BUSIEST)
    # Blank text is missing already.
    counts = {cell: n for cell, n in busiest.collect() if str(cell).strip()}
    if not (found := placeholders.among(counts)):
        return data, ()
    lines = placeholders.lines(found, data.filter(ids.isin(found)).count())
    return data.withColumn(customer, sql.when(~ids.isin(found), ids)), lines


def _local_roster(
    session: Any, table: Table, customer: str, origin: str | None
) -> tuple[dict[Any, Any], Frame]:
    """A local roster's columns, and a frame of its ids and row numbers.

    Spark lacks many of pandas' types, so it deals only the numbers, and executors look rows up.
    """
    columns: dict[Any, Any] = {name: table.values(name) for name in table.names}
    ids = columns[table.find(customer)] = table.ids(customer)
    if origin is not None:  # only the whole column can settle how its dates are written
        columns[table.find(origin)] = table.dates(origin)
    numbers = pa.table({customer: ids, f"{customer} row": np.arange(len(table))})
    return columns, session.createDataFrame(numbers)


def _in_arrow(frame: Frame, name: str) -> Table:
    """A table with a column that has the time zone, if any, in which the frame's is read."""
    zoned = isinstance(frame.schema[name].dataType, TimestampType)
    return open_table({name: pa.nulls(1, pa.timestamp("us", "UTC" if zoned else None))})


def _session_lines(timed: Iterable[tuple[Frame, str]]) -> Audit:
    """A caution if Spark shows some dates' timestamps in another zone than they are read in."""
    for frame, name in timed:
        if isinstance(frame.schema[name].dataType, TimestampType):
            zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
            if zone not in _UTC:
                detail = (
                    f'Spark shows "{name}" in {zone}, but it is read in UTC, as from Parquet or '
                    f"Arrow. For days in {zone}, cast it to timestamp_ntz."
                )
                item = "session time zones not used"
                return (AuditLine(item, 1, detail, notable=True, kind="clock"),)
    return ()


def _cached(frame: Frame) -> Frame:
    # Serverless clusters forbid caching, each with its own error. Every pass then reads afresh.
    with suppress(Exception):
        frame.persist()
    return frame


def _release(cached: Frame) -> None:
    with suppress(Exception):  # each kind of stopped session raises its own, and has no cache left
        cached.unpersist()


def _header(frame: Frame) -> Table:
    """A frame's column names as a table, so that they are looked up as any table's are."""
    return open_table({name: [None] for name in frame.columns})


def _column(name: str) -> Any:
    return sql.col("`" + name.replace("`", "``") + "`")


def _by_customer(sides: dict[str, tuple[Frame, list[str]]], layout: Layout, count: int) -> Frame:
    """The log's and the roster's rows together, with each customer's in one partition."""
    ids = {side: _header(frame).find(layout.customer) for side, (frame, _) in sides.items()}
    whole = all(
        isinstance(f.schema[ids[side]].dataType, IntegralType) for side, (f, _) in sides.items()
    )
    frames = []
    for side, (frame, names) in sides.items():
        columns = {name: _column(name) for name in names}
        row = sql.struct(*(column.alias(name) for name, column in columns.items()))
        key = columns[ids[side]]
        if not whole:  # every spelling that could be read as one id must go to one place
            text = sql.lower(sql.regexp_replace(key.cast("string"), r"(?U)^\s+|\s+$", ""))
            key = sql.coalesce(text.try_cast("double").cast("string"), text)
        # Anonymous rows belong nowhere, and would swamp a partition if they all went to one.
        kind = "long" if whole else "string"
        key = sql.coalesce(key.cast(kind), sql.xxhash64(row).cast(kind))
        frames.append(frame.select(key.alias("key"), row.alias(side)))
    both = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    # Spark looks its cache up by plan, so the same query on a rewritten file would get an earlier
    # panel's cells. A number of its own makes each plan new.
    return both.repartition(count, "key").withColumn("key", sql.lit(secrets.randbits(63)))


def _side(both: pa.Table, side: str) -> Table:
    """One side's rows, of which a partition may have none."""
    rows = both[side]
    columns = dict(zip((field.name for field in rows.type), rows.flatten(), strict=True))
    for name, cells in columns.items():
        # A timestamp is an instant, which every export from Spark gives in UTC.
        if pa.types.is_timestamp(cells.type) and cells.type.tz:
            columns[name] = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    table = open_table(pa.table(columns))
    return table.take(np.flatnonzero(rows.is_valid().to_numpy())) if rows.null_count else table


def _distinct(cells: Cells, by: Sequence[Any]) -> tuple[Ints, list[tuple[Any, ...]]]:
    """Each customer's place among the combinations of some attributes, and those combinations."""
    frame = cells.columns(by)
    places = frame.groupby(list(by), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    _, first, places = np.unique(places, return_index=True, return_inverse=True)
    found = frame.take(first).astype(object)
    return places, list(found.where(found.notna(), None).itertuples(index=False, name=None))


def _gather(
    frame: Frame,
    work: Callable[[Iterable[pa.RecordBatch]], Iterable[T]],
    merge: Callable[[T, T], T],
    *,
    whole_partitions: bool = False,
) -> T:
    """Merge what the work yields on every partition. One merged result reaches the driver."""

    def merged(results: Iterable[T]) -> Iterator[T]:
        results = iter(results)
        for first in results:
            yield reduce(merge, results, first)

    frame = frame if whole_partitions else frame.coalesce(_MERGING_TASKS)
    frame = frame.mapInArrow(lambda batches: _pickled(merged(work(batches))), _PICKLES)
    frame = frame.repartition(1).mapInArrow(lambda b: _pickled(merged(_unpickled(b))), _PICKLES)
    result: T = pickle.loads(frame.collect()[0][0])
    if isinstance(result, DataError):
        message = str(result)
        if "id_case" in result.options:
            message += (
                " (On Spark, apply lower() to the column to merge them, or hex() to keep them.)"
            )
        elif result.rows:
            message += " (On Spark, rows are counted within a partition.)"
        raise DataError(message, result.options, result.rows)
    return result


def _pickled(results: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    """Results as rows. A DataError travels as one too, or Spark would retry it and bury it."""
    try:
        for result in results:
            yield pa.record_batch({"pickled": [pickle.dumps(result)]})
    except DataError as error:
        yield pa.record_batch({"pickled": [pickle.dumps(error)]})


def _unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        for row in batch["pickled"]:
            yield _raise(pickle.loads(row.as_buffer()))


def _changed(
    batches: Iterable[pa.RecordBatch], changes: Sequence[Callable[[Cells], Cells]]
) -> Iterator[Cells]:
    for stored, _ in _unpickled(batches):
        yield reduce(lambda cells, change: change(cells), changes, stored)


def _raise(result: Any) -> Any:
    if isinstance(result, DataError):
        raise result
    return result
