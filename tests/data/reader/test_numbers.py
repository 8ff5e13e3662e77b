from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from valuekm import DataError, read
from valuekm.data.reader.tables import open_table

NAN = float("nan")
MARKS = [("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), (" ", ","), ("\xa0", ",")]


def numbers(cells, **options):
    data = {"x": cells}
    return open_table(read(data, **options) if options else data).numbers("x")


def written(units, places, marks, currency="{}", negative="-{}"):
    digits = f"{Decimal(abs(units)).scaleb(-places):,f}"
    amount = currency.format(digits.translate(dict(zip(b",.", marks, strict=True))))
    return negative.format(amount) if units < 0 else amount


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from(MARKS),
    st.sampled_from(["{}", "${}", "{} €", "EUR {}", "R$ {}", "kr. {}", "Rs.{}"]),
    st.sampled_from(["-{}", "({})", "{}-", "−{}"]),
)
def test_money_in_any_convention_reads_exactly(cents, marks, currency, negative):
    cells = [written(cent, 2, marks, currency, negative) for cent in cents]
    assert numbers(cells).tolist() == [cent / 100 for cent in cents]


@given(
    st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=3),
    st.sampled_from([0, 3]),
    st.sampled_from(MARKS),
)
def test_three_digits_after_a_mark_are_read_rightly_or_refused(units, places, marks):
    cells = [written(unit, places, marks) for unit in units]
    truth = [unit / 10**places for unit in units]
    assert numbers(cells, decimal=marks[1]).tolist() == truth
    try:
        outcome = numbers(cells).tolist()
    except DataError as error:
        outcome = truth if "decimal=" in str(error) else error
    assert outcome == truth


@given(st.lists(st.text("0123456789.,-()$eE '", max_size=7), min_size=1, max_size=3))
def test_any_jumble_gives_numbers_or_a_data_error(cells):
    table = open_table({"x": cells})
    assert len(table.values("x")) == len(cells)
    try:
        assert not np.isinf(table.numbers("x")).any()
    except DataError:
        return


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.250", "0.5"], [1.25, 0.5]),
        (["1.250"] * 300 + ["0.125"], [1.25] * 300 + [0.125]),
        (["1.250", "1.250.000"], [1250, 1_250_000]),
        (["$1,250", "$980"], [1250, 980]),
        (["₹12,34,567.50"], [1_234_567.5]),
        ([" $-   ", "$ (5.00)", "$-5"], [0, -5, -5]),
        (["1", "", " ", "NA", "n/a", "NULL", ".", "-", None], [1] + [NAN] * 8),
        (["TRUE", "false", "NA"], [1, 0, NAN]),
        ([None, None], [NAN, NAN]),
        ([1.234, "n/a", "2,5", Decimal("19.99")], [1.234, NAN, 2.5, 19.99]),
        ([Decimal("19.99"), None, Decimal("NaN")], [19.99, NAN, NAN]),
        (pa.array([Decimal("19.99"), Decimal("0.35")]), [19.99, 0.35]),
        (np.array([1.5], ">f8"), [1.5]),
        (np.array([1.5], np.longdouble), [1.5]),
        (np.float32([19.99, NAN]), [19.99, NAN]),
        (np.ma.array([1, 2], mask=[False, True]), [1, NAN]),
        (pd.Series([1, None], dtype="Int8"), [1, NAN]),
        (pd.Series([19.99, None], dtype="Float32"), [19.99, NAN]),
        (pd.Series([True, None], dtype="boolean"), [1, NAN]),
        (pd.Series([1.5, None], dtype="float64[pyarrow]"), [1.5, NAN]),
        (pd.Series([1.5, NAN], dtype="Sparse[float]"), [1.5, NAN]),
        (pd.Series([30, None, 10], dtype="category"), [30, NAN, 10]),
        (pd.Series(["1,5", None], dtype="string[python]"), [1.5, NAN]),
        (pd.to_timedelta([36, None], unit="h").as_unit("s"), [1.5, NAN]),
        (np.array([36], "timedelta64[h]"), [1.5]),
        ([np.timedelta64(36, "h"), None, pd.NA, NAN], [1.5, NAN, NAN, NAN]),
        (pl.Series([7], dtype=pl.Int128), [7]),
    ],
)
def test_cells_read_as_the_numbers_they_stand_for(cells, expected):
    np.testing.assert_array_equal(numbers(cells), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.250", "980"], "decimals or thousands"),
        (["1.250", "NA", " 980 "], "decimals or thousands"),
        (["$1.250"], "decimals or thousands"),
        (["1.5", "2,5"], "mixes decimal points and decimal commas"),
        (["$5", "6", "€7"], r'mixes currencies \("\$", "€"\): row 0 .*, row 2'),
        (["A$5", "US$5"], "mixes currencies"),
        (["$5", "CAD 7"], "mixes currencies"),
        (["1", "inf"], "infinite"),
        ([1.0, -np.inf], "infinite"),
        ([1.5, 10**400], "infinite values: row 1"),
        (["1,5", 10**400], "infinite values: row 1"),
        (pd.to_datetime(["2024-01-01"]), "holds dates"),
        *[
            (["1", cell], "not a number: row 1")
            for cell in ["12%", "5 kg", "1,23,4", "(5", "(-5)", "1 2", "0x1F", "#REF!", "$", "1$2"]
        ],
        (["1", "1€250"], "not a number"),
        ([1, [2]], "not a number"),
        (["\udc80"], "not a number"),
        (pa.array([[b"1"]], pa.list_(pa.binary_view())), "not a number"),
    ],
)
def test_what_is_not_surely_a_number_is_refused(cells, message):
    with pytest.raises(DataError, match=message):
        numbers(cells)


def test_a_given_decimal_mark_is_held_to():
    with pytest.raises(DataError, match='do not fit decimal=","'):
        numbers(["19.99"], decimal=",")


@pytest.mark.parametrize("cells", [["$5", "USD 7"], ["5 €", "7 EUR"], ["kr 5", "kr. 7"]])
def test_a_sign_and_its_code_are_one_currency(cells):
    assert numbers(cells).tolist() == [5, 7]


@pytest.mark.parametrize("gap", ["[Not Available]", "[Unknown]", "'--", "not reported", ".a"])
def test_a_clinical_export_has_its_own_words_for_missing(gap):
    assert np.array_equal(numbers([gap, "5"]), [np.nan, 5], equal_nan=True)
    assert np.isnat(open_table({"x": [gap, "2024-01-31"]}).dates("x")).tolist() == [True, False]
