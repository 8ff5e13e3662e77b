import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from valuekm import DataError
from valuekm.data.reader.dates import parse_day, unix_audit
from valuekm.data.reader.read import read
from valuekm.data.reader.tables import open_table

MOMENTS = st.lists(
    st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2025, 12, 31)), min_size=1, max_size=5
).map(lambda moments: [moment.replace(microsecond=0) for moment in moments])
CLOCKS = st.sampled_from([" %H:%M:%S", "T%H:%M:%S.000", " %I:%M:%S %p", ", %H:%M:%S"])
LATE = dt.datetime(2024, 1, 31, 23, 30)


def dates(cells, **options):
    data = {"x": cells}
    table = open_table(read(data, **options) if options else data)
    return table.dates("x").astype("datetime64[us]").tolist()


@given(
    MOMENTS,
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%A, %B %d, %Y", "%d-%b-%y"]),
    CLOCKS,
    st.lists(st.sampled_from(["", "Z", "+05:30", " -0800", " UTC", " CEST", "+01"]), min_size=5),
)
def test_a_moment_keeps_its_wall_clock_in_any_zone(moments, day, clock, zones):
    cells = [m.strftime(day + clock) + zone for m, zone in zip(moments, zones, strict=False)]
    assert dates(cells) == moments


@given(
    MOMENTS,
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d"]),
    CLOCKS,
)
def test_dates_in_digits_are_read_rightly_or_refused(moments, day, clock):
    cells = [moment.strftime(day + clock) for moment in moments]
    assert dates(cells, date_format=day) == moments
    assert dates(cells, date_format=day + clock) == moments
    try:
        outcome = dates(cells)
    except DataError as error:
        outcome = moments if f'"{day}"' in str(error) else error
    assert outcome == moments


@given(st.lists(st.text("0123/-.: TZM", max_size=14), min_size=1, max_size=3))
def test_any_jumble_gives_dates_or_a_data_error(cells):
    try:
        assert len(dates(cells)) == len(cells)
    except DataError:
        return


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31 23:30", "", "NA", "0000-00-00 00:00:00", None],
        ["31. Januar 2024 23:30"],
        ["31 de enero de 2024 23:30"],
        ["Jan 31st, 2024 at 11:30\u202fp.m."],
        ["Wed Jan 31 2024 23:30:00 GMT+0100 (Central European Time)"],
        ["2024年1月31日 23:30"],
        [LATE, None, pd.NaT, float("nan")],
        [LATE.replace(tzinfo=ZoneInfo("America/New_York")), None],
        pd.Series([LATE, None]).dt.tz_localize("America/New_York"),
        pd.Series([LATE, None]).dt.tz_localize("UTC"),
        pd.Series([LATE, None]).dt.tz_localize(dt.timezone(dt.timedelta(hours=-5))),
        pd.Series([LATE, None]).dt.tz_localize("Asia/Tokyo").astype("category"),
        pd.Series([LATE, None], dtype="timestamp[ms][pyarrow]"),
        pd.Series([LATE, None], dtype="period[min]"),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_one_moment_in_many_forms_followed_by_gaps(cells):
    assert dates(cells) == [LATE] + [None] * (len(cells) - 1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([20240131, 20240201], ["2024-01-31", "2024-02-01"]),
        ([20240131.0, np.nan], ["2024-01-31", "NaT"]),
        (["2024-01", "Feb 2024"], ["2024-01-01", "2024-02-01"]),
        (["01/01/2024", "02/02/2024"], ["2024-01-01", "2024-02-02"]),
        (["1/2/2024 12:05 AM", "1/13/2024 12:05 PM"], ["2024-01-02T00:05", "2024-01-13T12:05"]),
        (["9999-12-31"], ["9999-12-31"]),
        (["31/12/9999", "0000-00-00"], ["9999-12-31", "NaT"]),
        (["31/12/99"], ["1999-12-31"]),
        ([np.nan, np.nan], ["NaT", "NaT"]),
        ([LATE.date(), LATE], ["2024-01-31", LATE]),
        ([LATE.replace(tzinfo=ZoneInfo(zone)) for zone in ("UTC", "Asia/Tokyo")], [LATE, LATE]),
        (pa.array([LATE.date(), None]), ["2024-01-31", "NaT"]),
    ],
)
def test_cells_read_as_the_dates_they_stand_for(cells, expected):
    assert dates(cells) == np.array(expected, "datetime64[us]").tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 1 .* 01 February 2024 or 02 January 2024"),
        (["15.01.24"], '"%d.%m.%y"\\) or date_format="%y.%m.%d"'),
        (["01/02/2024", "13/01/2024", "01/13/2024"], "mixes ways .*: row 1 .*, row 2"),
        (["2024-01-05", "13/01/2024"], "mixes ways"),
        (["2024-01-05", "2024-02-30"], "not a date: row 1"),
        (["2024-01-05", "soon"], "not a date: row 1"),
        (["2024-01-05 25:00"], "do not exist"),
        (["10:30"], "not a date"),
        ([2024], "numbers where dates"),
        ([True], "holds no dates"),
    ],
)
def test_what_is_not_surely_a_date_is_refused(cells, message):
    with pytest.raises(DataError, match=message):
        dates(cells)


def test_a_format_leaves_iso_columns_alone_but_is_held_to_otherwise():
    assert dates(["2024-01-31 23:30"], date_format="%d/%m/%Y") == [LATE]
    assert dates(["2024-01-31 23:30"], date_format="excel") == [LATE]
    assert dates(["2024-02-01"], date_format="%Y-%d-%m") == [dt.datetime(2024, 1, 2)]
    with pytest.raises(DataError, match="does not fit"):
        dates(["01/31/2024"], date_format="%d/%m/%Y")


def test_serial_days_keep_their_time_of_day():
    assert dates([45322 + 23.5 / 24], date_format="excel") == [LATE]


def test_the_last_millisecond_of_a_day_stays_in_that_day():
    last = dt.datetime(2024, 1, 31, 23, 59, 59, 999_000)
    assert dates([1_706_745_599_999], date_format="unix") == [last]


@pytest.mark.parametrize(
    "cells", [[1_706_659_200_000, 1_706_659_200], [45322], [20240131], [1_706_659_200, 0]]
)
def test_numbers_of_another_kind_do_not_become_days_in_1970(cells):
    with pytest.raises(DataError, match=f'no dates under date_format="unix".*"{cells[-1]}"'):
        dates(cells, date_format="unix")


def test_dates_that_a_spreadsheet_half_converted_are_refused_even_with_a_format():
    with pytest.raises(DataError, match="swapped days and months"):
        dates([dt.date(2024, 5, 1), "13/01/2024"], date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    "value",
    [
        "1970-01-31",
        "31 Jan 1970",
        "31/01/1970",
        19700131,
        dt.date(1970, 1, 31),
        np.datetime64("1970-01-31T10:00:00.000000001"),
        pd.Timestamp("1970-01-31 23:30", tz="America/New_York"),
    ],
)
def test_an_option_names_a_day_in_any_clear_form(value):
    assert parse_day("as_of", value) == 30


@pytest.mark.parametrize("value", ["01/02/2024", "2024-03", "soon", "", 2024, pd.NaT])
def test_an_option_that_names_no_one_day_is_refused(value):
    with pytest.raises(DataError, match=r"`as_of` is .* Write it like 2025-01-31"):
        parse_day("as_of", value)


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize(
    ("unit", "scale"),
    [("seconds", 1), ("milliseconds", 10**3), ("microseconds", 10**6), ("nanoseconds", 10**9)],
)
def test_unix_times_need_no_keyword_in_any_unit(unit, scale, kind):
    cells = [None] * 300 + [kind(1_706_743_800 * scale)]
    assert dates(cells) == dates(cells, date_format="unix") == [None] * 300 + [LATE]
    assert f"as {unit} since 1970" in unix_audit("x", np.array(cells, object))[0].detail


@pytest.mark.parametrize(
    "cells", [[45322], [2099013112], [202401312330], [20240131233000], [1_706_659_200, 45322]]
)
def test_other_numbers_are_not_taken_for_unix_times(cells):
    with pytest.raises(DataError, match="numbers where dates"):
        dates(cells)


@pytest.mark.parametrize("cells", [[20240131], ["2024-01-31"], [LATE]])
def test_other_dates_get_no_line_on_unix_times(cells):
    assert unix_audit("x", np.array(cells)) == ()


def test_the_audit_names_the_unit_of_unix_times():
    table = open_table({"x": [1_706_743_800_000]})
    table.take([0]).dates("x")
    assert '"x" is read as milliseconds' in table.audit[0].detail
