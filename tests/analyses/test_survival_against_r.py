"""Every figure of a trial, against R's survival package. See tests/fixtures/survival.R."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import valuekm as vk

FIXTURE = Path(__file__).parents[1] / "fixtures" / "survival.json.gz"
TRIALS = json.loads(gzip.decompress(FIXTURE.read_bytes()))["trials"]


@pytest.fixture(params=TRIALS)
def trial(request):
    return TRIALS[request.param]


def fit(trial, interval="log-log"):
    data = pd.DataFrame(trial["data"])
    optional = {"entry": "entry", "weights": "weight", "strata": "stratum"}
    return vk.kaplan_meier(
        data,
        time="time",
        event="event",
        by="group",
        level=trial["level"],
        interval=interval,
        **{option: name for option, name in optional.items() if name in data},
    )


def agree(ours, theirs):
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), 1e-9, 1e-12)


def by_group(frame, trial):
    return zip((rows for _, rows in frame.groupby("group")), trial["curves"], strict=True)


@pytest.mark.parametrize("interval", ["log-log", "log", "plain"])
def test_curves_and_quantiles_agree(trial, interval):
    curves = fit(trial, interval)
    for rows, r in by_group(curves.to_frame(), trial):
        assert len(rows) == r["steps"]
        rows = rows.iloc[rows.time.searchsorted(np.array(r["points"]["time"]) - 1e-9)]
        for column, expected in (r["points"] | r["limits"][interval]).items():
            agree(rows[column], expected)
    points = curves.to_frame()
    for rows, r in by_group(curves.quantile(trial["shares"]), trial):
        for column, expected in r["quantiles"][interval].items():
            limit = points[column][points["group"] == rows["group"].iloc[0]].dropna()
            if limit.is_monotonic_decreasing:
                agree(rows[column], expected)
            else:  # R may then take a later crossing than the first
                assert not (rows[column] > np.array(expected, float) + 1e-9).any()


def test_points_looked_up_by_time_agree(trial):
    curves = fit(trial)
    for label, r in zip(curves.groups, trial["curves"], strict=True):
        points = curves.at(r["points"]["time"])
        for column in ("estimate", "std_error", "n"):
            agree(points[column][points.group == label], r["points"][column])


def test_restricted_means_agree(trial):
    areas = fit(trial).area(trial["horizon"])
    agree(areas[["estimate", "std_error"]], [r["area"] for r in trial["curves"]])


def test_logrank_and_hazard_ratios_agree(trial):
    comparison = fit(trial).compare(horizon=trial["horizon"])
    tests = comparison.tests.set_index(["test", "group"])
    agree(tests.loc["logrank", "all"], trial["logrank"])
    agree(comparison.hazard_ratios[["estimate", "lower", "upper"]], trial["hazard_ratios"])
