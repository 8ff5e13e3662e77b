"""Folders of Parquet files, and the types that databases write."""

import datetime as dt

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import valuekm as vk
from valuekm.data.reader.tables import open_table

DAY = dt.date(2024, 1, 31)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_its_old_versions_is_refused(log, tmp_path):
    table = tmp_path / "orders"
    write(table / "data" / "old.parquet", x=[1])
    write(table / "data" / "new.parquet", x=[1])
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    for folder in (tmp_path, table, table / "data"):
        with pytest.raises(vk.DataError, match="replaced or deleted"):
            open_table(folder)


def test_a_file_keeps_its_own_column_whatever_its_folder_is_called(tmp_path):
    file = write(tmp_path / "date=2024-07-01" / "orders.parquet", date=[DAY])
    for path in (file, file.parent, tmp_path):
        assert open_table(path).dates("date").tolist() == [DAY]


def test_folders_give_the_columns_that_files_lack(tmp_path):
    for shop in ("007", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"):
        write(tmp_path / f"shop={shop}" / "part.parquet", x=[1])
    (tmp_path / "_SUCCESS").touch()
    assert open_table(tmp_path).ids("shop").to_pylist() == ["007", None, "a/b"]


def test_files_may_differ_in_their_types_and_columns(tmp_path):
    noon = dt.datetime(2024, 2, 1, 12)
    write(tmp_path / "a.parquet", id=[1], day=[DAY], amount=[20], fee=[None], tax=[1.234])
    write(tmp_path / "b.parquet", id=["x"], day=[noon], amount=[19.99], fee=[2], tax=["3"], new=[4])
    table = open_table(tmp_path)
    assert table.ids("id").to_pylist() == ["1", "x"]
    assert table.dates("day").tolist() == [dt.datetime(2024, 1, 31), noon]
    numbers = [table.numbers(name) for name in ("amount", "fee", "tax", "new")]
    np.testing.assert_equal(numbers, [[20, 19.99], [np.nan, 2], [1.234, 3], [np.nan, 4]])


def test_a_stray_file_in_a_folder_is_named(tmp_path):
    write(tmp_path / "a.parquet", x=[1])
    (tmp_path / "notes.txt").write_text("Exported on Monday")
    with pytest.raises(vk.DataError, match=r"notes\.txt"):
        open_table(tmp_path)


def test_sparks_last_day_stays_in_the_year_9999(tmp_path):
    end = dt.datetime(9999, 12, 31)
    pq.write_table(pa.table({"x": [end]}), tmp_path / "a", use_deprecated_int96_timestamps=True)
    assert open_table(tmp_path / "a").dates("x").tolist() == [end]


def test_an_interval_is_a_length_of_time_unless_it_counts_months(tmp_path):
    query = """
        select b - a as stay, age(b, a) as age from (values
        (timestamp '2024-01-01', null), (timestamp '2024-01-01', timestamp '2024-02-10 12:00')
        ) as stays(a, b)
    """
    duckdb.sql(query).write_parquet(str(tmp_path / "a"))
    for table in (open_table(duckdb.sql(query)), open_table(tmp_path / "a")):
        np.testing.assert_equal(table.numbers("stay"), [np.nan, 40.5])
        assert table.values("stay").dtype.kind == "m"
        with pytest.raises(vk.DataError, match=r"intervals in months.*row 1"):
            table.numbers("age")


@pytest.mark.parametrize("kind", [pa.int8(), pa.float32(), pa.int64(), pa.timestamp("ms", "UTC")])
def test_numbers_read_in_batches_keep_their_places_and_their_gaps(kind, tmp_path):
    cells = [None if row > 20 and row % 7 == 0 else row for row in range(100)]
    column = pa.chunked_array([cells], kind)
    pq.write_table(pa.table({"x": column}), tmp_path / "log.parquet", row_group_size=9)
    assert open_table(tmp_path / "log.parquet").columns()[0].equals(column)


def test_a_currency_sign_and_a_zone_are_read_from_the_first_rows_of_a_folder(tmp_path):
    times = pa.array([0], pa.timestamp("ms", "Asia/Tokyo"))
    write(tmp_path / "a.parquet", amount=["5"], at=times)
    write(tmp_path / "b.parquet", amount=["€7"], at=times)
    table = open_table(tmp_path)
    assert (table.signs("amount"), table.zone("at")) == (["€"], "Asia/Tokyo")
    assert table.take([0]).signs("amount") == []
