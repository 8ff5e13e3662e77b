"""The Kaplan-Meier curve: cases worked by hand, and identities."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from valuekm import DataError
from valuekm import kaplan_meier as km

NAN = np.nan
subjects = st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=1, max_size=30).map(
    lambda rows: pd.DataFrame(rows, columns=["time", "event"])
)


def fit(data, **options):
    return km(data, time="time", event="event", **options)


def test_three_mice():
    frame = km(time=[6, 7, 4], event=[1, 0, 1]).to_frame()
    assert frame.time.tolist() == [0, 4, 6, 7]
    assert_allclose(frame.estimate, [1, 2 / 3, 1 / 3, 1 / 3])
    assert_allclose(frame.std_error**2, [0, 2 / 27, 2 / 27, 2 / 27])
    assert frame[["n", "events", "censored"]].to_numpy().T.tolist() == [
        [3, 3, 2, 1],
        [0, 1, 1, 0],
        [0, 0, 0, 1],
    ]


@pytest.mark.parametrize(("event", "median"), [([1, 1, 1, 1], 6), ([1, 1, 0, 0], 7)])
def test_a_median_on_a_flat_stretch_is_its_middle(event, median):
    curves = km(time=[2, 4, 8, 10], event=event)
    assert_allclose(curves.quantile(0.5)[["estimate", "lower", "upper"]], [[median, 2, NAN]])
    assert_allclose(curves.summary()[["median", "lower", "upper"]], [[median, 2, NAN]])


def test_those_censored_at_an_event_time_are_at_risk_of_it():
    points = km(time=[2, 5, 5, 7, 10, 12], event=[1, 1, 0, 1, 0, 1]).at([0, 3, 5, 6, 10, 11])
    assert points.n.tolist() == [6, 5, 5, 3, 2, 1]
    assert_allclose(points.estimate, [1, 5 / 6, 2 / 3, 2 / 3, 4 / 9, 4 / 9])


@pytest.mark.parametrize("interval", ["log-log", "log", "plain"])
def test_limits_are_1_where_the_curve_is_1_and_unknown_where_it_is_0(interval):
    points = km(time=[1, 2, 3], event=[0, 1, 1], interval=interval).at([1, 3])
    columns = ["estimate", "std_error", "lower", "upper"]
    assert_allclose(points[columns], [[1, 0, 1, 1], [0, NAN, NAN, NAN]])


def test_restricted_mean():
    curves = km(time=[2, 3, 5, 7, 8, 11], event=[1, 0, 1, 1, 0, 0])
    assert_allclose(curves.area(9)[["estimate", "std_error"]], [[6.583333333, 1.085201381]], 1e-9)
    assert_allclose(curves.area(1)[["estimate", "std_error"]], [[1, 0]])


def test_events_at_time_0_share_its_one_row():
    curves = km(time=[0, -0.0, 2, 4, 6], event=[1, 0, 1, 0, 1])
    assert curves.to_frame().time.tolist() == [0, 2, 4, 6]
    assert_allclose(curves.at([0, 2, 6])[["estimate", "n"]], [[0.8, 5], [8 / 15, 3], [0, 1]])
    assert_allclose(curves.area(5)[["estimate", "std_error"]], [[3.2, 0.968848113]], 1e-9)


def test_nothing_is_extrapolated():
    curves = km(time=[4, 6, 7], event=[1, 1, 0])
    assert_allclose(curves.at([7, 7.1])[["estimate", "n"]], [[1 / 3, 1], [NAN, 0]])
    with pytest.raises(DataError, match="largest usable horizon is 7"):
        curves.area(8)


def test_an_end_with_float_noise_is_usable_as_it_prints():
    assert km(time=[0.1, 0.7 - 0.4], event=[1, 0]).area(0.3).estimate[0] == pytest.approx(0.2)


def test_a_curve_that_has_reached_0_stays_there():
    curves = km(time=[4, 6], event=[1, 1])
    assert curves.at([100]).estimate.tolist() == [0]
    assert_allclose(curves.area(100)[["estimate", "std_error"]], [[5, 0.5**0.5]])


def test_a_group_that_ends_early_has_no_area():
    curves = km(time=[1, 2, 5, 9], event=[1, 0, 1, 0], by=list("aabb"))
    assert_allclose(curves.area(6).estimate, [NAN, 5.5])


def test_twenty_thousand_events():
    curves = km(time=np.arange(1, 20_001), event=np.ones(20_000))
    frame = curves.to_frame()
    assert_allclose(frame.estimate, np.linspace(1, 0, 20_001), atol=1e-12)
    assert_allclose(frame.std_error[:-1] ** 2, (frame.estimate * (1 - frame.estimate))[:-1] / 20e3)
    assert_allclose(curves.quantile(0.5)[["estimate", "lower", "upper"]], [[10000.5, 9861, 10139]])


@pytest.mark.parametrize("size", [127, 128, 32_767, 32_768])
def test_a_tie_of_any_size_is_counted_in_full(size):
    assert km(time=np.full(size, 0.5), event=np.ones(size)).to_frame().events.tolist() == [0, size]


def test_times_that_differ_by_float_noise_tie():
    curves = km(time=[0.1 + 0.2, 0.3, 1, 0.1 + 0.2 - 0.3], event=[1, 0, 1, 0])
    assert curves.to_frame().time.tolist() == [0, 0.3, 1]
    assert_allclose(curves.at([0.7 - 0.4, 0.1 + 0.2])[["estimate", "n"]], [[2 / 3, 3]] * 2)


@pytest.mark.parametrize(
    "time", [[1e-9, 2e-9, 3e-9, 4e-9], [1.5, 2.5, 3.5, 1e12], 1.7e9 + np.arange(4), [1, 2, 3, 1e17]]
)
def test_times_that_plainly_differ_do_not_tie(time):
    assert km(time=time, event=[1, 1, 1, 1]).to_frame().time.tolist() == [0, *time]


def test_an_entry_at_an_event_time_is_not_at_risk_of_it():
    curves = km(time=[2, 4, 5, 6], event=[1, 1, 0, 1], entry=[0, 0, 2, 3])
    assert curves.to_frame().time.tolist() == [0, 2, 4, 5, 6]
    points = curves.at([0, 2, 2.5, 3, 4, 6])
    assert points.n.tolist() == [2, 2, 2, 2, 3, 1]
    assert_allclose(points.estimate, [1, 1 / 2, 1 / 2, 1 / 2, 1 / 3, 0])


def test_covariance_without_censoring_is_the_multinomial_one():
    (curve,) = km(time=[1, 2, 3, 4], event=[1, 1, 1, 1]).curves.values()
    assert_allclose(curve.covariance(np.array([3.0, 1.0])), np.array([[3, 1], [1, 3]]) / 64)


def test_a_result_is_safe_from_changes_to_its_input_and_its_tables():
    time = np.array([1.5, 2.5, 3.5])
    curves = km(time=time, event=[1, 0, 1])
    frame = curves.to_frame()
    before = frame.copy()
    time[:] = 9
    frame.iloc[:, 1:] = 0
    assert_frame_equal(curves.to_frame(), before)
    assert_frame_equal(pickle.loads(pickle.dumps(curves)).to_frame(), before)


@given(subjects)
def test_the_curve_is_the_product_typed_as_a_loop(data):
    survival, expected = 1.0, []
    for t in range(data.time.max() + 1):
        survival *= 1 - data.event[data.time == t].sum() / (data.time >= t).sum()
        expected.append(survival)
    assert_allclose(fit(data).at(range(len(expected))).estimate, expected, atol=1e-15)


@given(subjects, st.sampled_from([1 / 365.25, 1e-7, 86_400e9]))
def test_row_order_and_the_unit_of_time_change_nothing(data, unit):
    scaled = fit(data[::-1].assign(time=lambda d: d.time * unit)).to_frame()
    assert_frame_equal(scaled.assign(time=scaled.time / unit), fit(data).to_frame())


@given(subjects, st.sampled_from([1, 0.3]))
def test_a_weight_is_the_row_repeated(data, unit):
    data = data.assign(time=data.time * unit, weight=data.index % 3 + 1)
    repeated = data.loc[data.index.repeat(data.weight)]
    assert_frame_equal(fit(data, weights="weight").to_frame(), fit(repeated).to_frame())


@given(subjects)
def test_without_censoring_the_area_is_the_mean(data):
    area = fit(data.assign(event=1)).area(10).iloc[0]
    assert area.estimate == pytest.approx(data.time.mean())
    assert area.std_error**2 == pytest.approx(data.time.var(ddof=0) / len(data))


@given(subjects)
def test_cutting_follow_up_in_two_changes_no_estimate(data):
    data = data.assign(time=data.time + 1, entry=0)
    halves = [data.assign(time=data.time / 2, event=False), data.assign(entry=data.time / 2)]
    times = range(11)
    assert_frame_equal(fit(pd.concat(halves), entry="entry").at(times), fit(data).at(times))


@pytest.mark.parametrize("groups", [12, 300])
@pytest.mark.parametrize("entry", [None, "entry"])
def test_pooled_groups_are_one_group(groups, entry):
    rng = np.random.default_rng(groups)
    data = pd.DataFrame({"time": rng.exponential(9, 900) + 1, "event": rng.random(900) < 0.8})
    data = data.assign(group=np.arange(900) % groups, entry=rng.random(900))
    pooled = fit(data, by="group", entry=entry).largest()
    data["group"] = data.group.clip(upper=8)
    direct = fit(data, by="group", entry=entry)
    assert_frame_equal(pooled.to_frame().iloc[:, 1:], direct.to_frame().iloc[:, 1:])
    tests = (curves.compare(0, horizon=3).tests for curves in (pooled, direct))
    assert_allclose(*(each.statistic for each in tests))


def test_a_quantiles_limit_is_the_first_crossing_of_a_limit_that_rises_again():
    curves = km(entry=[0, 0, 5, 5, 5, 5], time=[1, 2, 6, 7, 8, 9], event=[1, 0, 1, 0, 1, 0])
    assert curves.quantile(0.5).loc[0, ["estimate", "lower"]].tolist() == [3.5, 1]
