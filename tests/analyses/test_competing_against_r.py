"""Competing risks, against R's survival and cmprsk packages. See tests/fixtures/competing.R."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import valuekm as vk

FIXTURE = Path(__file__).parents[1] / "fixtures" / "competing.json.gz"
TRIALS = json.loads(gzip.decompress(FIXTURE.read_bytes()))["trials"]
FROM_THE_START = [name for name, trial in TRIALS.items() if "entry" not in trial["data"]]


def fit(name, **options):
    data = pd.DataFrame(TRIALS[name]["data"])
    optional = {"by": "group", "entry": "entry", "weights": "weight", "strata": "stratum"}
    options = {option: column for option, column in optional.items() if column in data} | options
    return vk.kaplan_meier(data, time="time", event="status", event_value=1, competing=2, **options)


def agree(ours, theirs):
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), 1e-8, 1e-10)


def points(name, **options):
    """Each group's rows at R's times, beside R's answers."""
    groups = fit(name, **options).to_frame().groupby("group")
    for (_, rows), r in zip(groups, TRIALS[name]["curves"], strict=True):
        yield rows.iloc[rows.time.searchsorted(np.array(r["points"]["time"]) - 1e-9)], r


def test_a_tenth_of_mgus2_progress_in_20_years():
    point = fit("mgus2", by=None).at(240).iloc[0]
    assert (round(100 * point.estimate, 3), round(100 * point.std_error, 3)) == (9.981, 0.978)


@pytest.mark.parametrize("name", TRIALS)
def test_estimates_and_counts_agree(name):
    for rows, r in points(name):
        for column in ("estimate", "n", "events", "competing"):
            agree(rows[column], r["points"][column])
    areas = fit(name).area(TRIALS[name]["horizon"])
    agree(areas.estimate, [r["area"][0] for r in TRIALS[name]["curves"]])


@pytest.mark.parametrize("interval", ["log-log", "log", "plain"])
@pytest.mark.parametrize("name", FROM_THE_START)
def test_errors_and_limits_agree(name, interval):
    for rows, r in points(name, interval=interval):
        agree(rows.std_error, r["points"]["std_error"])
        risen = rows.estimate.to_numpy() > 0  # R has no limits at 0
        for column, expected in r["limits"][interval].items():
            agree(rows[column][risen], np.array(expected, float)[risen])


@pytest.mark.parametrize("name", FROM_THE_START)
def test_covariances_and_the_error_of_time_lost_agree(name):
    for curve, r in zip(fit(name).curves.values(), TRIALS[name]["curves"], strict=True):
        times = np.array(r["points"]["time"], float)
        agree(curve.at(times).estimate, r["points"]["estimate"])
        agree(curve.moments(times[[2, 5, 8]]).covariance, r["covariance"])
        agree(curve.area(TRIALS[name]["horizon"]).std_error, r["area"][1])


def test_with_late_entry_errors_are_close_to_those_of_the_jackknife():
    for rows, r in points("mgus2 by age"):
        np.testing.assert_allclose(rows.std_error, r["points"]["std_error"], 0.03)


@pytest.mark.parametrize("name", FROM_THE_START)
def test_grays_test_agrees(name):
    tests = fit(name).compare(horizon=TRIALS[name]["horizon"]).tests.set_index(["test", "group"])
    agree(tests.loc["gray", "all"], TRIALS[name]["gray"])


@pytest.mark.parametrize("name", TRIALS)
def test_cause_specific_hazard_ratios_agree(name):
    comparison = fit(name).compare(horizon=TRIALS[name]["horizon"])
    for table in ("hazard_ratios", "competing_hazard_ratios"):
        agree(getattr(comparison, table)[["estimate", "lower", "upper"]], TRIALS[name][table])
