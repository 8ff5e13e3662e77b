from dataclasses import replace

import numpy as np
import pytest

from tests.charts.samples import MONEY, SURVIVAL, VALUE, curve, numbers, stacked
from tests.charts.scene import render
from valuekm.charts.curves import CurveLayer, curves_spec
from valuekm.charts.theme import GREY
from valuekm.core.errors import DataError

MICE = curve([1, 2 / 3, 1 / 3, 1 / 3], [0, 4, 6, 7], censored=[0, 0, 0, 1])
ARMS = stacked(
    curve([1, 0.8, 0.5], [0, 400, 800], "Obs"), curve([1, 0.9, 0.7], [0, 300, 900], "Lev")
)


def draw(frame, measure=SURVIVAL, at_risk=None, **options):
    return render(curves_spec([CurveLayer(frame, measure, at_risk)], **options))


def path(scene, line):
    return np.array([(scene.time(vertex), scene.value(vertex)) for vertex in line])


def test_steps_hold_each_estimate_until_the_next_time_and_mark_the_censored():
    scene = draw(MICE)
    (line,) = scene.lines()
    assert path(scene, line) == pytest.approx(MICE[["time", "estimate"]].to_numpy(), abs=1e-5)
    assert line[0]["interpolate"] == "step-after"
    assert path(scene, scene.marks("symbol")) == pytest.approx(np.array([[7, 1 / 3]]), abs=1e-5)
    assert scene.texts("legend-label") == []
    assert draw(MICE, censor_marks=False, band=False).marks("symbol") == []


def test_groups_are_named_in_a_legend_and_the_control_is_grey():
    scene = draw(ARMS, control="Obs", labels={"Obs": "Observation"})
    assert scene.texts("legend-label") == ["Observation", "Lev"]
    assert [line[0]["stroke"] == GREY for line in scene.lines()] == [True, False]


def test_nine_groups_on_one_plot_get_nine_colours_and_no_bands():
    scene = draw(stacked(*(curve([1, i / 10], group=i) for i in range(9))), panels=False)
    assert len({line[0]["stroke"] for line in scene.lines()}) == 9
    assert scene.lines("area") == []


def test_labels_that_read_alike_stay_separate_curves():
    scene = draw(stacked(curve([1, 0.5], group=1), curve([1, 0.2], group="1")))
    assert [len(line) for line in scene.lines()] == [2, 2]


def test_numbers_at_risk_stand_under_their_ticks_in_the_unit_shown():
    times = [0, 365.25, 730.5]
    at_risk = stacked(numbers("Obs", times, [1200, 900, 40]), numbers("Lev", times, [30, 20, 10]))
    scene = draw(ARMS, at_risk=at_risk, time_unit="year")
    words = {item["text"]: item for item in scene.marks("text")}
    for name, row in {"Obs": ["1,200", "900", "40"], "Lev": ["30", "20", "10"]}.items():
        assert [scene.time(words[n]) for n in row] == pytest.approx([0, 1, 2])
        assert {words[n]["dy"] for n in row} == {words[name]["dy"]}
    assert scene.texts("axis-label")[:3] == ["0", "1", "2"]
    assert "Years since treatment" in scene.texts("axis-title")
    assert scene.time(scene.lines()[1][-1]) == pytest.approx(900 / 365.25, abs=1e-4)


def test_a_narrow_chart_drops_columns_of_numbers_and_does_not_overlap_them():
    at_risk = numbers("all", np.arange(8), 1_000_000)
    shown = [i for i in draw(MICE, at_risk=at_risk, width=240).marks("text") if "1," in i["text"]]
    assert len(shown) >= 3
    assert np.diff([item["x"] for item in shown]).min() > 50


def test_only_the_column_that_has_no_room_gives_way():
    at_risk = numbers("all", [0, 0.1, 2, 4, 6], [500, 499, 300, 200, 100])
    shown = [item["text"] for item in draw(MICE, at_risk=at_risk).marks("text")]
    assert shown == ["Number at risk", "500", "300", "200", "100"]


def test_a_long_curve_is_thinned_within_a_pixel_and_keeps_its_median():
    time = np.arange(20_001)
    scene = draw(curve(1 - time / 20_000, time))
    drawn = path(scene, *scene.lines())
    assert len(drawn) < 700
    assert np.diff(drawn[:, 0]).max() < 20_000 / 500
    assert drawn[-1] == pytest.approx([20_000, 0], abs=1e-6)
    assert drawn[drawn[:, 1] <= 0.5 + 1e-9][:2, 0] == pytest.approx([10_000, 10_001])


def test_thinning_does_not_move_a_step_across_a_quiet_stretch():
    time = np.r_[np.linspace(0, 1, 5000), 50, 100]
    scene = draw(curve(np.r_[np.linspace(1, 0.8, 5000), 0.1, 0.1], time))
    ending = np.array([[1, 0.8], [50, 0.1], [100, 0.1]])
    assert path(scene, *scene.lines())[-3:] == pytest.approx(ending)


def test_thinning_a_value_curve_keeps_its_peaks_and_troughs():
    estimate = np.full(5000, 0.5)
    estimate[[1234, 3456]] = 0.9, 0.1
    scene = draw(curve(estimate), VALUE)
    values = path(scene, *scene.lines())[:, 1]
    assert len(values) < 700
    assert (values.min(), values.max()) == pytest.approx((0.1, 0.9))


def test_unknown_limits_leave_a_gap_in_the_band_and_none_in_the_line():
    scene = draw(curve([1, 0.5, 0.5, 0.4, 0.3], upper=[1, 0.6, np.nan, 0.5, 0.4]), VALUE)
    spans = [[scene.time(area[0]), scene.time(area[-1])] for area in scene.lines("area")]
    assert np.array(spans) == pytest.approx(np.array([[0, 1], [3, 4]]))
    assert [len(line) for line in scene.lines()] == [5]


def test_the_band_of_the_last_step_reaches_the_time_when_the_curve_falls_to_zero():
    scene = draw(curve([1, 0.5, 0], [0, 2, 9], lower=[1, 0.2, np.nan], upper=[1, 0.8, np.nan]))
    end = scene.lines("area")[0][-1]
    assert (scene.time(end), scene.value(end), scene.value(end, "y2")) == pytest.approx(
        (9, 0.2, 0.8)
    )


def test_a_wild_thin_tail_is_faint_and_cannot_flatten_the_curve():
    frame = curve([1, 0.4, 0.3, 0.5, 900], thin=[0, 0, 0, 1, 1], upper=[1, 1e15, 1, 1, 1e15])
    scene = draw(frame, VALUE)
    assert scene.domain("y")[1] < 1.6
    assert [point["opacity"] == 1 for point in scene.marks("symbol")] == [1, 1, 1, 0, 0]
    assert scene.marks("symbol")[-1]["shape"] == "triangle-up"
    assert "off the scale" in scene.texts("title-subtitle")[0]


def test_nothing_is_faint_when_every_point_is_thin():
    scene = draw(curve([1, 0.4, 3], thin=True), VALUE)
    assert [point["opacity"] for point in scene.marks("symbol")] == [1, 1, 1]
    assert "few customers" in scene.texts("title-subtitle")[0]


def test_thin_points_are_on_the_scale_when_only_a_baseline_of_zero_is_not_thin():
    assert draw(curve([0, 30, 40], thin=[0, 1, 1]), MONEY).domain("y")[1] > 40


def test_period_zero_does_not_flatten_a_daily_curve():
    scene = draw(curve(np.r_[1, np.full(99, 0.02)]), VALUE)
    assert scene.domain("y")[1] < 0.05
    assert [point["shape"] for point in scene.marks("symbol")] == ["triangle-up"]


@pytest.mark.parametrize(
    ("measure", "estimate", "reference"), [(VALUE, [1, 1.8], 1), (MONEY, [35, -10], 0)]
)
def test_curves_over_100_percent_or_under_zero_are_in_view_with_a_line_to_read_them_by(
    measure, estimate, reference
):
    scene = draw(curve(estimate), measure)
    assert [scene.value(point) for point in scene.marks("symbol")] == pytest.approx(estimate)
    assert [scene.value(rule) for rule in scene.marks("rule")] == pytest.approx(
        [reference], abs=1e-6
    )


@pytest.mark.parametrize("measure", [SURVIVAL, VALUE])
def test_a_curve_of_one_point_is_drawn(measure):
    scene = draw(curve([1]), measure, numbers("all", [0], 5))
    assert path(scene, scene.marks("symbol")) == pytest.approx(np.array([[0, 1]]), abs=1e-6)


def test_titles_state_the_quantity_its_unit_and_the_grouping_column():
    frame = stacked(curve([9, 5], group=0), curve([9, 4], group=1))
    scene = render(curves_spec([CurveLayer(frame, MONEY, by="ph.ecog", level=0.9)]))
    title = "Value per customer per month, by ph.ecog"
    assert scene.texts("title-text") == [title]
    assert scene.texts("title-subtitle") == ["Shaded: 90% interval."]
    assert len(scene.lines()) == 2


def test_the_legend_and_not_the_title_names_two_measures():
    layers = [CurveLayer(curve([1, 0.5]), VALUE, name=name) for name in ("One", "Another")]
    scene = render(curves_spec(layers))
    assert scene.texts("title-text") == ["What remains over time"]
    assert scene.texts("legend-label") == ["One", "Another"]


@pytest.mark.parametrize(("given", "shown"), [(None, ["rx"]), ("Arm", ["Arm"]), ("", [])])
def test_a_figure_for_a_paper_can_rename_or_drop_its_legend_title(given, shown):
    frame = stacked(curve([9, 5], group=0), curve([9, 4], group=1))
    spec = curves_spec([CurveLayer(frame, MONEY, by="rx")], title="", legend_title=given)
    assert render(spec).texts("legend-title") == shown


def test_an_empty_title_leaves_a_bare_figure_for_a_paper():
    scene = draw(MICE, title="")
    assert scene.texts("title-text") == scene.texts("title-subtitle") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"titel": "x"}, 'Did you mean "title"'),
        ({"labels": {"Ob": "x"}}, 'Did you mean "Obs"'),
        ({"labels": ["x", "y"]}, "new name"),
        ({"y_range": (1, 0)}, "low and a high"),
        ({"width": "wide"}, "pixels"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(DataError, match=message):
        curves_spec([CurveLayer(ARMS, SURVIVAL)], **options)


def test_times_without_a_unit_cannot_be_converted():
    with pytest.raises(DataError, match='unit="day"'):
        curves_spec([CurveLayer(MICE, replace(SURVIVAL, unit=""))], time_unit="year")


def test_choosing_a_control_changes_no_other_groups_colour():
    before, after = (draw(ARMS, control=control).lines()[1][0] for control in (None, "Obs"))
    assert before["stroke"] == after["stroke"]


def test_period_zero_gives_way_sooner_to_groups_than_to_one_curve():
    groups = [curve(np.r_[1, np.full(24, later)], group=later) for later in (0.25, 0.1)]
    assert draw(groups[0], VALUE).domain("y")[1] > 1
    assert draw(stacked(*groups), VALUE).domain("y")[1] < 0.4


def test_a_step_line_has_vertices_only_where_it_moves_and_at_its_end():
    scene = draw(curve([1, 1, 0.5, 0.5, 0.5, 0.5], censored=[0, 1, 0, 1, 1, 1]))
    assert path(scene, scene.lines()[0])[:, 0] == pytest.approx([0, 2, 5], abs=1e-5)
    assert len(scene.marks("symbol")) == 4
