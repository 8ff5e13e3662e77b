import numpy as np
import pandas as pd
import pytest

from tests.charts.samples import MONEY, SURVIVAL
from tests.charts.scene import render
from valuekm.charts.differences import difference_spec
from valuekm.charts.theme import PALETTE


def differences(**columns):
    return pd.DataFrame({"group": "B", "time": [0, 1, 2], "difference": [0, 2, 3]} | columns)


def test_the_difference_its_band_and_zero_are_all_in_view():
    frame = differences(lower=[0, -3, -2], upper=[0, 7, 8])
    scene = render(difference_spec(frame, MONEY, control="A", level=0.95))
    assert [scene.value(vertex) for vertex in scene.lines()[0]] == pytest.approx(
        [0, 2, 3], abs=1e-6
    )
    assert [scene.value(rule) for rule in scene.marks("rule")] == pytest.approx([0], abs=1e-6)
    low, high = scene.domain("y")
    assert low < -3
    assert high > 8
    assert scene.texts("title-text") == ["Value per customer: B minus A"]
    assert "Difference in each month" in scene.texts("axis-title")


def test_a_difference_with_no_band_says_so():
    frame = differences(lower=np.nan, upper=np.nan)
    scene = render(difference_spec(frame, SURVIVAL, control="A", level=0.95, time_unit="week"))
    assert (len(scene.lines()), scene.lines("area")) == (1, [])
    assert scene.time(scene.lines()[0][-1]) == pytest.approx(2 / 7, abs=1e-5)
    assert scene.texts("title-subtitle") == ["Too few for a band."]


def test_a_group_has_the_colour_of_its_place_among_the_curves():
    frame = differences(lower=np.nan, upper=np.nan)
    scene = render(difference_spec(frame, MONEY, control="A", level=0.95, order=["A", "B"]))
    assert scene.lines()[0][0]["stroke"] == PALETTE[1]


def test_a_point_without_limits_is_faint():
    frame = differences(lower=[0, 1, np.nan], upper=[0, 3, np.nan])
    scene = render(difference_spec(frame, MONEY, control="A", level=0.95))
    assert [point["opacity"] == 1 for point in scene.marks("symbol")] == [True, True, False]
    assert "Faint" in scene.texts("title-subtitle")[0]
