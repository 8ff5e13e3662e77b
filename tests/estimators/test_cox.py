"""The Cox fitter, on rows and on counts by group."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from valuekm.estimators import cox
from valuekm.estimators.cox_rows import Rows
from valuekm.estimators.hazard import GroupHazards
from valuekm.estimators.risk_sets import RiskSets

FIXTURE = Path(__file__).parents[1] / "fixtures" / "cox.json.gz"
STUDIES = json.loads(gzip.decompress(FIXTURE.read_bytes()))["studies"]
OF_GROUPS = [n for n, s in STUDIES.items() if s["call"]["features"] in (["kind"], ["celltype"])]


@pytest.mark.parametrize("name", OF_GROUPS)
def test_groups_have_the_ratios_and_the_test_of_proportion_that_r_gives(name):
    study = STUDIES[name]
    data, call = pd.DataFrame(study["data"]), study["call"]

    def column(option, kind):
        return data[call[option]].to_numpy(kind) if option in call else None

    risk_sets = RiskSets.of(
        column("time", float),
        column("event", bool),
        group=pd.factorize(data[call["features"][0]], sort=True)[0],
        stratum=column("strata", int),
        entry=column("entry", float),
        weight=column("weights", float),
    )
    hazards = GroupHazards(risk_sets, 0)
    assert_allclose(np.transpose(hazards.ratios(0.95)), np.array(study["ratios"])[:, :3], 1e-6)
    assert_allclose(hazards.proportionality.overall, study["proportional"][-1], 1e-6)


def test_only_the_group_whose_hazard_crosses_fails_the_test_of_proportion():
    rng = np.random.default_rng(0)
    group = np.arange(3000) % 4
    time = rng.weibull(np.array([1, 1, 2, 1])[group]) * np.array([2, 1, 1, 1])[group]
    hazards = GroupHazards(RiskSets.of(time, group < 3, group=group), 1)
    steady, crossing, no_events = (test.p_value for test in hazards.proportionality.each)
    assert steady > 0.01
    assert crossing < 1e-10
    assert np.isnan(no_events)


def test_events_at_a_single_time_say_nothing_of_proportion():
    time, group = np.array([1.0, 1, 1, 2, 2, 2]), np.array([0, 1, 1, 0, 0, 1])
    hazards = GroupHazards(RiskSets.of(time, time == 1, group=group), 0)
    assert np.isnan(hazards.proportionality.overall.p_value)


def test_a_penalty_and_breslow_ties_by_hand():
    # Two of three fail at once, one of them the only one with x = 1: the score is 1 − 2r / (2 + r).
    rows = Rows.of(np.array([1, 1, 2]), np.array([1, 1, 0], bool), np.eye(3, 1), efron=False)
    found = cox.fit(rows, penalty=1 / rows.scale**2).coefficients / rows.scale
    assert found[0] == pytest.approx(brentq(lambda b: 1 - 2 / (2 * np.exp(-b) + 1) - b, 0, 1))
