import uuid
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from valuekm import DataError, read
from valuekm.core.groups import ALL, MISSING
from valuekm.data.reader.tables import open_table

LONG = 2**53 + 1
UUID = uuid.UUID(int=1)


def column(cells):
    return open_table({"x": cells})


def labelled(table, *names):
    codes, labels = table.groups(names or ["x"])
    return [labels[code] for code in codes], labels


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([17850.0, np.nan], [17850, None]),
        (["17850.0", " 17850 ", "17850,00", "1e+05", "NA", ""], [17850] * 3 + [100000, None, None]),
        (["17,850", "12"], [17850, 12]),
        (["0", "-3"], [0, -3]),
        (["007", "7", "NULL"], ["007", "7", None]),
        (["0x1F", "31"], ["0x1F", "31"]),
        (["12E45", "12.000", "12"], ["12E45", "12.000", "12"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["17850.0", "A1", "a1"], ["17850", "A1", "a1"]),
        ([17850.0, "A1", 7, None], ["17850", "A1", "7", None]),
        (["NA", "None", "AB"], ["NA", "None", "AB"]),
        (["NULL", "a", "NULL", "b", "NULL"], [None, "a", None, "b", None]),
        ([str(LONG), ""], [LONG, None]),
        ([LONG, np.nan], [LONG, None]),
        ([10**20, 1], [str(10**20), "1"]),
        (np.array([2**63], np.uint64), [str(2**63)]),
        (pa.array([Decimal(10**20 + 1)]), [str(10**20 + 1)]),
        (pd.Series([LONG, None], dtype="Int64"), [LONG, None]),
        (pd.Series(["7", None], dtype="category"), [7, None]),
        ([UUID], [str(UUID)]),
        (pl.Series([10**20, None], dtype=pl.Int128), [str(10**20), None]),
    ],
)
def test_ids_keep_what_tells_them_apart_and_nothing_else(cells, expected):
    for data in ({"x": cells}, read({"x": cells})):
        ids = open_table(data).ids("x")
        assert ids.to_pylist() == expected
        assert ids.type in (pa.int64(), pa.large_string())


@pytest.mark.parametrize(
    "cells",
    [
        ["1.23E+11", "5"],
        ["1,23457E+15", "A"],
        [float(LONG), 5.0],
        [4111111111111110.0],
        np.float32([2**24 + 1]),
    ],
)
def test_ids_that_have_lost_digits_are_refused(cells):
    with pytest.raises(DataError, match="rounded numbers"):
        column(cells).ids("x")


@pytest.mark.parametrize(
    ("cells", "expected", "kind"),
    [
        (["1", "NA", ""], [1, None, None], "i"),
        (["1,5", "2"], [1.5, 2], "f"),
        (["$1,200.50", "(3.00)"], [1200.5, -3], "f"),
        (["TRUE", "False", ""], [True, False, None], "b"),
        ([1.234, "n/a"], [1.234, None], "f"),
        ([Decimal("19.99")], [19.99], "f"),
        (pd.Series([1, None], dtype="Int8"), [1, None], "i"),
        (["007", "8"], ["007", "8"], "O"),
        (["+4412", "+4413"], ["+4412", "+4413"], "O"),
        (["1.1", "1.10"], ["1.1", "1.10"], "O"),
        (["$0", "$10"], ["$0", "$10"], "O"),
        (["1.250"], ["1.250"], "O"),
        (["NA", " EU", " "], ["NA", "EU", None], "O"),
        (["NA", "NA"], ["NA", "NA"], "O"),
        ([[1], {"a": 2}, None], ["[1]", "{'a': 2}", None], "O"),
    ],
)
def test_values_take_the_best_type_that_loses_nothing(cells, expected, kind):
    values = column(cells).values("x")
    assert [None if pd.isna(value) else value for value in values] == expected
    assert values.dtype.kind == kind


@pytest.mark.parametrize(
    ("cells", "rows", "order"),
    [
        (["b", None, "NA", "b", " "], ["b", MISSING, "NA", "b", MISSING], ("NA", "b", MISSING)),
        (["10", "9", "NA"], [10, 9, MISSING], (9, 10, MISSING)),
        (["a ", "a", "\xa0a", "b"], ["a", "a", "a", "b"], ("a", "b")),
        ([" a", " b"], ["a", "b"], ("a", "b")),
        ([MISSING, None, "a"], [MISSING, MISSING, "a"], ("a", MISSING)),
        (np.int8([100, -100]), [100, -100], (-100, 100)),
        ([10**12, 3], [10**12, 3], (3, 10**12)),
        ([True, False], [True, False], (False, True)),
        ([2, None, 1], [2, MISSING, 1], (1, 2, MISSING)),
        ([0.5, np.nan], [0.5, MISSING], (0.5, MISSING)),
        ([None], [MISSING], (MISSING,)),
        (
            pd.Categorical(["A", "a", None], ["z", "a", "A"]),
            ["A", "a", MISSING],
            ("a", "A", MISSING),
        ),
        (pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "hi"])), ["hi", "lo"], ("lo", "hi")),
    ],
)
def test_labels_keep_their_values_and_order_also_by_way_of_values(cells, rows, order):
    for table in (column(cells), column(column(cells).values("x"))):
        assert labelled(table) == (rows, order)
        assert list(map(type, labelled(table)[1])) == list(map(type, order))


def test_periods_and_intervals_sort_as_themselves():
    for cells in (pd.interval_range(8, 12)[::-1], pd.period_range("2024-01", periods=2)[::-1]):
        assert labelled(column(cells))[1] == tuple(cells[::-1])


def test_several_columns_give_the_combinations_that_occur():
    table = open_table({"a": ["y", "x", "y"], "b": [2, None, 1]})
    assert labelled(table, "a", "b") == (
        ["y / 2", "x / (missing)", "y / 1"],
        ("x / (missing)", "y / 1", "y / 2"),
    )
    codes, labels = table.groups([])
    assert (codes.tolist(), labels) == ([0, 0, 0], (ALL,))
    with pytest.raises(DataError, match="same name"):
        open_table({"a": ["x / y", "x"], "b": ["z", "y / z"]}).groups(["a", "b"])


@pytest.mark.parametrize("other", ["new york", "New\xa0York", "New  York", "\uff2eew York"])
def test_labels_that_nearly_match_need_a_choice_that_survives_values(other):
    data = {"x": [other, "New York", "New York", None]}

    def by_way_of_values(data):
        return labelled(column(open_table(data).values("x")))[1]

    with pytest.raises(DataError, match=r"differ only in case or spaces: row 0 .*, row 1"):
        by_way_of_values(data)
    assert by_way_of_values(read(data, labels="merge")) == ("New York", MISSING)
    assert set(by_way_of_values(read(data, labels="keep"))) == {other, "New York", MISSING}


def test_merging_labels_leaves_ids_apart():
    assert open_table(read({"x": ["a", "A"]}, labels="merge")).ids("x").to_pylist() == ["a", "A"]


SMALL = pa.table({"Id": ["007", "8"], "n": [1.5, None], "day": ["2024-01-31"] * 2, "l": [[1], [2]]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: SMALL,
        SMALL.to_reader,
        SMALL.to_pandas,
        SMALL.to_pydict,
        lambda: SMALL.to_pandas(types_mapper=pd.ArrowDtype),
        lambda: pl.from_arrow(SMALL),
        lambda: pl.from_arrow(SMALL).cast({"Id": pl.Categorical}),
        lambda: duckdb.from_arrow(SMALL),
    ],
)
def test_every_kind_of_table_gives_the_same_columns(make):
    table = open_table(make(), ["id ", "n", None])
    assert (table.find(" ID"), "N" in table, "m" in table, len(table)) == ("Id", True, False, 2)
    assert table.ids("id").to_pylist() == ["007", "8"]
    assert table.values("id").tolist() == ["007", "8"]
    np.testing.assert_array_equal(table.numbers("n"), [1.5, np.nan])
    assert str(table.dates("day")[0]).startswith("2024-01-31")
    assert table.take([False, True]).ids("id").to_pylist() == [8]
    assert len(table.values("l")) == 2


def test_a_column_with_a_missing_name_does_not_hide_the_others():
    frame = pd.DataFrame([[1, 2]], columns=pd.Index([pd.NA, "x"], dtype=object))
    assert open_table(frame, ["x"]).numbers("x").tolist() == [2]


def test_a_stream_that_was_read_before_says_so():
    stream = SMALL.to_reader()
    open_table(stream)
    with pytest.raises(DataError, match="only once"):
        open_table(stream)


def test_typed_columns_are_not_copied_and_cannot_be_changed():
    frame = pd.DataFrame({"n": [1.5], "day": pd.to_datetime(["2024-01-31"])})
    table = open_table(frame)
    for name, array in (("n", table.numbers("n")), ("day", table.dates("day"))):
        assert np.shares_memory(array, frame[name].to_numpy())
        assert not array.flags.writeable


def test_a_refusal_shows_three_rows_by_the_users_index():
    table = open_table(pd.DataFrame({"Days": [-1, None, -3, -4.5]}, index=list("abcd")))
    assert str(table.refuse("days", np.ones(4, bool), "is odd", "Mend it.")) == (
        'Column "Days" is odd: row a ("-1"), row b (empty), row c ("-3") and 1 more. Mend it.'
    )
    assert table.take([3, 0]).index.tolist() == ["d", "a"]


def test_rows_left_behind_still_settle_how_a_part_is_written():
    part = open_table({"day": ["01/02/2024", "13/02/2024"], "n": ["1.250", "2,5"]}).take([0])
    assert (part.dates("day")[0], part.numbers("n")[0]) == (np.datetime64("2024-02-01"), 1250)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([1, 2], "list, not a table"),
        (pd.Series([1]), "Series, not a table"),
        (pl.LazyFrame({"x": [1]}), "collect"),
        (SimpleNamespace(toArrow=None, collect=None), "toArrow"),
        ({}, "no rows"),
        ({"x": 5}, "not a column"),
        ({"x": np.ones((2, 2))}, "not a column"),
        ({"x": [1], "y": [1, 2]}, "differ in length"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 0])}, "different indexes"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 2])}, "different indexes"),
        (pl.DataFrame({"x": pl.Series([1], dtype=pl.Int128)}), "cast any column"),
        (pd.DataFrame({"x": [1], "y": [2]}).set_index("x"), "reset_index"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns answer"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        open_table(data, ["x"])


@pytest.mark.parametrize("copies", [1, 60_000])
def test_labels_from_polars_are_read_across_chunks_with_their_gaps(copies):
    long = "a label too long for a view"
    chunks = [["b", None, long] * copies, [" ", "a", "b"] * copies]
    table = open_table(pa.table({"g": pa.chunked_array(chunks, pa.string_view())}))
    codes, labels = table.groups(["g"])
    assert labels == ("a", long, "b", "(missing)")
    assert codes.tolist() == [2, 3, 1] * copies + [3, 0, 2] * copies
