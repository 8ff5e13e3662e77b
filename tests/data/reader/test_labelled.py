"""The files of SAS, Stata and SPSS."""

import datetime as dt
import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import valuekm as vk
from valuekm.data.reader.tables import open_table

DAYS = [dt.date(2024, 1, 31), None, dt.date(1959, 12, 31)]
TRIAL = pd.DataFrame(
    {"day": DAYS, "days": [5.5, np.nan, 999], "cnsr": [0.0, 1, 0], "site": ["Köln", "", "Bonn"]}
)
WRITERS = {
    "xport 5": lambda table, path: pyreadstat.write_xport(table, path, file_format_version=5),
    "xport 8": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "Stata": pyreadstat.write_dta,
    "SPSS": pyreadstat.write_sav,
    "compressed SPSS": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trial.dat"


@pytest.mark.parametrize("kind", WRITERS)
def test_dates_zeros_and_gaps_survive(kind, path):
    WRITERS[kind](TRIAL, path)
    packed = path.with_suffix(".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    for table in map(open_table, (path, packed, vk.read(path))):
        assert table.dates("day").astype("datetime64[D]").tolist() == DAYS
        np.testing.assert_equal(table.numbers("days"), [5.5, np.nan, 999])
        assert list(map(str, table.groups(["cnsr"])[1])) == ["0", "1"]
        assert table.groups(["site"])[1] == ("Bonn", "Köln", "(missing)")


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_labels_name_the_groups_and_leave_measurements_as_numbers(write, path):
    labels = {"cnsr": {0: "Died", 1: "Censored"}, "days": {999: "Unknown"}}
    write(TRIAL, path, variable_value_labels=labels)
    table = open_table(path)
    assert table.groups(["cnsr"])[1] == ("Died", "Censored")
    np.testing.assert_equal(table.numbers("days"), [5.5, np.nan, np.nan])
    assert [line.item for line in table.audit] == ["labelled columns"]


def test_a_code_that_spss_declares_missing_is_missing(path):
    pyreadstat.write_sav(TRIAL, path, missing_ranges={"days": [999]})
    np.testing.assert_equal(open_table(path).numbers("days"), [5.5, np.nan, np.nan])


def test_a_stata_date_is_a_date_however_it_is_shown(path):
    days = pd.DataFrame({"day": [366.0]})
    pyreadstat.write_dta(days, path, variable_format={"day": "%tdDD/NN/CCYY"})
    assert open_table(path).dates("day").tolist() == [dt.date(1961, 1, 1)]


def test_an_old_stata_file_keeps_the_digits_of_its_short_floats(path):
    pd.DataFrame({"x": np.float32([19.99])}).to_stata(path, version=114)
    assert open_table(path).numbers("x").tolist() == [19.99]


def test_text_in_another_encoding_is_settled_by_the_keyword(path):
    pyreadstat.write_xport(TRIAL, path)
    path.write_bytes(path.read_bytes().replace("Köln".encode(), "Köln ".encode("cp1252")))
    with pytest.raises(vk.DataError, match='encoding="cp1252"'):
        vk.read(path)
    assert vk.read(path, encoding="cp1252")["site"][0] == "Köln"


def test_a_file_that_was_cut_off_is_refused(path):
    pyreadstat.write_dta(TRIAL, path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(vk.DataError, match="Check that it is complete"):
        open_table(path)
