import numpy as np
import pandas as pd
import pytest

from tests.charts.scene import render
from valuekm.charts.forest import effects_spec


def test_a_forest_plot_keeps_its_order_and_writes_out_what_it_cannot_draw():
    frame = pd.DataFrame(
        {
            "label": ["UK", "France", "Malta"],
            "estimate": [3, -1, np.nan],
            "lower": [1, -900, np.nan],
            "upper": [5, 900, np.nan],
        }
    )
    scene = render(effects_spec(frame, title="Effect"))
    uk, france = scene.marks("symbol")
    assert (scene.time(uk), scene.time(france)) == pytest.approx((3, -1))
    assert uk["y"] < france["y"]
    assert scene.domain("x")[1] < 20
    written = ["+3.00 (+1.00 to +5.00)", "-1.0 (-900.0 to +900.0)", "too few to say"]
    assert scene.texts("mark") == ["UK", "France", "Malta", *written]


def test_a_change_in_a_share_is_given_in_percentage_points():
    frame = pd.DataFrame({"label": ["a"], "estimate": 0.05, "lower": 0.01, "upper": 0.09})
    scene = render(effects_spec(frame, title="", share=True))
    assert "+5.0 pp (+1.0 to +9.0)" in scene.texts("mark")
    assert "+4 pp" in scene.texts("axis-label")


@pytest.mark.parametrize("spread", [1.004, 1.3, 2, 40, 1e6])
def test_ratios_lie_on_a_log_scale_about_one(spread):
    estimate = np.array([1 / spread, 1, spread])
    frame = pd.DataFrame({"label": list("abc"), "estimate": estimate})
    frame = frame.assign(lower=estimate / spread, upper=estimate * spread)
    scene = render(effects_spec(frame, title="", ratio=True))
    low, one, high = (point["x"] for point in scene.marks("symbol"))
    assert one - low == pytest.approx(high - one, rel=0.01)
    assert [tick["x"] for tick in scene.marks("rect")] == pytest.approx([one] * 3, abs=1)
    assert "1" in scene.texts("axis-label")
    assert 3 <= len(scene.texts("axis-label")) <= 9


def test_a_heading_stands_once_over_its_rows():
    frame = pd.DataFrame(
        {
            "heading": ["", "smoker", "smoker", "diabetic", "diabetic"],
            "label": ["All", "no", "yes", "no", "yes"],
            "text": ["", "reference", "", "", ""],
            "estimate": [1.5, 1, 2, 1, 3],
            "lower": [1.2, np.nan, 1, 0.5, 2],
            "upper": [1.9, np.nan, 4, 2, 4.5],
        }
    )
    scene = render(effects_spec(frame, title="", ratio=True))
    left = sorted((item["y"], item["text"]) for item in scene.marks("text") if item["x"] == 0)
    assert [text for _, text in left] == ["All", "smoker", "no", "yes", "diabetic", "no", "yes"]
    assert {"reference", "1.50 (1.20 to 1.90)"} <= set(scene.texts("mark"))
