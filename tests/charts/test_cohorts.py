import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.charts.samples import MONEY, VALUE, triangle
from tests.charts.scene import render
from valuekm.charts.cohorts import cohorts_spec, customers_spec, movements_spec
from valuekm.charts.theme import BLUE, ORANGE


def test_a_small_triangle_shows_its_figures_and_outlines_partial_cells():
    scene = render(cohorts_spec(triangle(3), VALUE))
    assert scene.texts("mark") == ["100%", "50%", "33%", "100%", "50%", "100%"]
    outlined = [cell for cell in scene.marks("rect") if cell["stroke"] == ORANGE]
    assert [scene.time(cell) + 0.5 for cell in outlined] == pytest.approx([2, 1, 0], abs=1e-6)


def test_a_triangle_with_no_baseline_shows_value_per_customer():
    scene = render(cohorts_spec(triangle(2).assign(retention=np.nan), VALUE))
    assert scene.texts("mark") == ["10", "5", "10"]


def test_the_legend_names_the_value_at_which_the_shades_end():
    money = triangle(2).assign(retention=np.nan, value=2600)
    assert render(cohorts_spec(money, VALUE)).texts("legend-label") == ["0", "260 or more"]
    shares = triangle(2).assign(retention=0.026)
    assert render(cohorts_spec(shares, VALUE)).texts("legend-label") == ["0%", "2.6% or more"]


def test_a_large_triangle_pools_cells_by_their_customers():
    frame = triangle(300)
    even = frame["period"] % 2 == 0
    frame = frame.assign(customers=np.where(even, 30, 10), retention=np.where(even, 0.1, 0.5))
    cells = cohorts_spec(frame, VALUE)["layer"][0]["layer"][0]["data"]["values"]
    assert len(cells) < 3000
    assert [(cell["period"], cell["stop"]) for cell in cells[:2]] == [(0, 0), (1, 5)]
    assert cells[1]["figure"] == pytest.approx((3 * 10 * 0.5 + 2 * 30 * 0.1) / 90, abs=1e-6)


def test_the_names_of_sixty_cohorts_do_not_overlap():
    scene = render(cohorts_spec(triangle(60), VALUE))
    labels = (item for role, _, item in scene.items if role == "axis-label" and item["opacity"])
    assert np.diff([item["y"] for item in labels if "2022" in item["text"]]).min() >= 12
    assert scene.marks("text") == []


def test_gains_stack_upwards_and_losses_downwards_with_their_net():
    frame = pd.DataFrame({"period": [1], "grown": 5, "returned": 2, "shrunk": -1, "lost": -9})
    scene = render(movements_spec(frame, MONEY))
    bars = [[scene.value(bar), scene.value(bar, "y2")] for bar in scene.marks("rect")]
    assert np.sort(bars) == pytest.approx(np.array([[0, 5], [5, 7], [-1, 0], [-10, -1]]), abs=1e-6)
    assert [scene.value(net) for net in scene.marks("symbol")] == pytest.approx([-3])


def test_a_panel_of_one_period_has_no_movements_to_draw():
    frame = pd.DataFrame(columns=["period", "grown", "returned", "shrunk", "lost"], dtype=float)
    assert render(movements_spec(frame, MONEY)).marks("rect") == []


def test_value_that_comes_after_the_rule_has_given_up_is_set_apart():
    frame = pd.DataFrame(
        {"customer": 7, "period": range(4), "value": [10.0, 0, 0, 5], "alive": [True, *[False] * 3]}
    )
    scene = render(customers_spec(frame, MONEY, after=2))
    first, _, _, last, shade = scene.marks("rect")
    assert (first["fill"], last["fill"]) == (BLUE, ORANGE)
    assert first["height"] == pytest.approx(2 * last["height"], rel=1e-4)
    assert scene.time(shade) == pytest.approx(0.5)
    assert scene.texts("mark") == ["7 (peak 10)", "10", "0", "0", "5"]


def test_a_small_amount_in_a_cell_is_not_given_a_prefix():
    frame = triangle(2).assign(retention=float("nan"), value=[5, 25_000, 120])
    assert render(cohorts_spec(frame, VALUE)).texts("mark") == ["0.5", "2.5k", "12"]


def test_rows_give_their_size_and_period_zero_stands_outside_the_shades():
    scene = render(cohorts_spec(triangle(27), VALUE))
    assert "2022-01-01 (10)" in scene.texts("axis-label")
    assert len(scene.texts("mark")) == 27 * 28 / 2
    first, second = (cell["fill"] for cell in scene.marks("rect")[:2])
    assert first == "#6b6b6b" != second


def test_years_of_daily_cohorts_are_pooled_before_the_triangle_is_built():
    # One customer joins each day, pays 10, and pays 4 the day after. 3,600 days make 72 runs of 50.
    days = pd.date_range("2010-01-01", periods=3600)
    first = pd.DataFrame({"who": range(3600), "day": days, "paid": 10})
    log = pd.concat([first, first[:-1].assign(day=days[1:], paid=4)])
    panel = vk.Panel.from_transactions(log, customer="who", date="day", value="paid", period="day")
    table = panel.cohorts()
    assert table["cohort"].nunique() == 72
    assert table.iloc[1].tolist() == ["2010-01-01 to 2010-02-19", 1, 50, 50, 200, 0.4, True]
    assert table["value"].sum() == 3600 * 10 + 3599 * 4
    labels = render(panel.cohorts_figure().make_spec()).texts("axis-label")
    assert "2010-01-01 to 2010-02-19 (50)" in labels
