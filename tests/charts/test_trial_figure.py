"""What a trial paper's figure adds to the curves."""

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.charts.scene import render

TRIAL = pd.DataFrame(
    {"days": [1, 3, 5, 9, 2, 6, 8, 10], "died": [1, 1, 1, 0, 1, 0, 1, 0], "arm": list("aaaabbbb")}
)


def draw(data=TRIAL, **options):
    return render(vk.kaplan_meier(data, time="days", event="died", by="arm").chart(**options))


def test_cumulative_draws_one_less_the_curve_and_its_band():
    plain, turned = draw(y_range=(0, 1)), draw(cumulative=True, y_range=(0, 1))
    for kind, edge in (("line", "y"), ("area", "y2")):
        ours = [turned.value(point, edge) for point in turned.lines(kind)[0]]
        assert ours == pytest.approx([1 - plain.value(p) for p in plain.lines(kind)[0]], abs=1e-5)
    assert "Share who have died" in turned.texts("axis-title")


def test_a_rare_event_gets_an_axis_of_its_size():
    data = pd.DataFrame({"days": np.arange(400), "died": np.arange(400) < 8, "arm": "a"})
    assert draw(data, cumulative=True).domain("y")[1] < 0.05


def test_events_are_counted_under_the_numbers_at_risk():
    texts = draw(event_counts=True, at_risk=[0, 3, 8]).texts("mark")
    assert texts[:2] == ["Number at risk", "Cumulative events"]
    assert "".join(texts[2:14]) == "431" + "432" + "023" + "012"


def test_medians_are_marked_where_they_are_reached():
    scene = draw(medians=True)
    down = [rule for rule in scene.marks("rule") if rule["y"] != rule.get("y2", rule["y"])]
    assert [scene.time(rule) for rule in down] == pytest.approx([4, 8])
    assert "No median is reached" in draw(medians=True, x_range=(0, 3)).spec["title"]["subtitle"]


def test_the_hazard_ratio_is_that_of_rs_coxph():
    colon = vk.datasets.colon(endpoint="death").query("rx != 'Lev'")
    curves = vk.kaplan_meier(colon, time="time", event="status", by="rx")
    texts = render(curves.chart(hazard_ratio=True, note="Mine", labels={"obs": "None"})).texts(
        "mark"
    )
    assert texts[:4] == [
        "Hazard ratio (95% interval) against None",
        "Lev+5FU: 0.689 (0.546 to 0.869), p = 0.002",
        "Log-rank test: p = 0.002",
        "Mine",
    ]


@pytest.mark.parametrize(("cumulative", "left"), [(False, True), (True, False)])
def test_text_goes_where_the_curves_are_not(cumulative, left):
    (note,) = [
        t for t in draw(note="Mine", cumulative=cumulative).marks("text") if t["text"] == "Mine"
    ]
    assert (note["x"] == 0) == left


def test_a_large_trial_keeps_its_censor_marks():
    data = pd.DataFrame({"days": np.arange(5000), "died": np.arange(5000) % 2, "arm": "a"})
    assert 100 < len(draw(data).marks("symbol")) < 300


def test_a_value_curve_refuses_them():
    with pytest.raises(vk.DataError, match="`medians` is for curves of events"):
        vk.customer_value(vk.Panel.from_matrix([[1, 2], [3, 4]])).chart(medians=True)
