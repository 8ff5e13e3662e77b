from pathlib import Path

import pytest

import valuekm as vk
from benchmarks.uplift.designs import features, simulate
from tests.browser import assert_charts_drawn
from tests.targeting.trials import COST, offers, shop, two_kinds

TRIAL = {"time": "time", "event": "event", "arm": "arm", "horizon": 10, "splits": 2}
MARKUP = '<img src=x onerror="alert(1)">'


def test_the_uplift_report_says_whom_to_treat_and_names_nobody(make, visit):
    trial = two_kinds(800).replace("gains", MARKUP).replace("loses", MARKUP + "!")
    trial["name"] = [f"PAT-{number:05}" for number in range(800)]
    made = make("uplift", trial, control="A", features=["kind", "age", "name"], **TRIAL)
    assert made.summary["decision"] == "target"
    assert f"kind is {MARKUP}" in made.text
    assert "PAT-" not in made.path.read_text(encoding="utf-8")
    seen = visit(made.path, viewport={"width": 375, "height": 700})
    assert len(assert_charts_drawn(seen.page, at_least=3)) == 3
    assert seen.errors == seen.requests == []


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_a_stored_template_still_asks_which_of_several_arms(make, stored):
    template = Path(__file__).parent / stored / "released" / "uplift.ipynb"
    trial = {"time": "time", "event": "status", "arm": "rx", "control": "Obs", "horizon": 1826}
    with pytest.raises(vk.DataError, match=r'one of "Lev", "Lev.5FU"'):
        make(template, vk.datasets.colon(), features=["age"], **trial)


def test_an_invalid_threshold_analysis_shows_its_cause_and_no_policy(make):
    trial = simulate("dropout", 2000, 0)
    how = {"features": features(trial), "censoring": "ignore", "model": "tree"}
    made = make("uplift", trial, control=0, **how, **TRIAL)
    assert made.summary["decision"] == "invalid"
    assert made.headings == ["Is censoring alike in every arm?", "Audit", "Method", "To reproduce"]


def test_the_uplift_report_takes_a_panel(make):
    how = {"features": ["device", "baseline"], "horizon": 4, "cost": 3, "model": "tree"}
    made = make("uplift", shop(400), arm="arm", control="A", splits=2, **how)
    assert "value per customer over 4 months" in made.text
    assert made.summary["figures"]["share_treated"] == pytest.approx(0.5, abs=0.07)


def test_the_uplift_report_takes_a_plain_outcome_and_several_arms(make, visit):
    users = offers(3000, effects={"a": (8, -4), "b": (-4, 8)}).replace("mail", MARKUP)
    how = {"value": "bought", "features": ["kind", "age"], "model": "tree", "splits": 2}
    cost = {MARKUP: COST["mail"] / 25, "call": COST["call"] / 25}
    made = make("uplift", users, arm="arm", control="none", cost=cost, **how)
    assert f"giving everyone {MARKUP}, call or none" in made.summary["finding"]
    assert {"Gain by budget", "Helped, or fine anyway?"} < set(made.headings)
    assert "Is censoring alike in every arm?" not in made.headings
    assert [row["arm"] for row in made.summary["figures"]["averages"]] == [MARKUP, "call"]
    seen = visit(made.path)
    assert_charts_drawn(seen.page, at_least=4)
    assert seen.errors == seen.requests == []


def test_the_colon_example_says_whom_to_treat_and_then_what_reproduced(make):
    made = make("colon", splits=3)
    assert made.summary["finding"].startswith("Treat all: on average Lev+5FU does better than Obs")
    assert made.text.index("Treat all") < made.text.index("did not reproduce")
    assert made.headings.index("Whom to treat") < made.headings.index("The published protocol")
    assert made.summary["decision"] == {"Lev": "unclear", "Lev+5FU": "treat all"}
    assert all(words in made.text for words in ("4 of the 4 published thresholds", "22.514"))
