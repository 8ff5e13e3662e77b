"""Competing risks: the question that an event column raises, and what a user is then told."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import valuekm as vk

FIVE = pd.DataFrame(
    {"days": [1, 2, 3, 4, 5], "end": ["relapse", "death", "alive", "relapse", "alive"]}
)


def fit(data=FIVE, **options):
    options = {"event_value": "relapse", "competing": "death"} | options
    return vk.kaplan_meier(data, time="days", event="end", **options)


def trial(relapse, death, size=2000):
    """Simulated. Both arms' rates are 0.1, and the drug's are multiplied by these."""
    rng, drug = np.random.default_rng(0), np.arange(size) % 2
    rates = 0.1 * np.array([np.full(size, 0.3), relapse**drug, death**drug])
    times = rng.exponential(1 / rates)
    ends = np.array(["alive", "relapse", "death"])[times.argmin(axis=0)]
    arm = np.where(drug, "Drug", "Placebo")
    return pd.DataFrame({"days": times.min(axis=0), "end": ends, "arm": arm})


def test_five_subjects_by_hand():
    curves = fit()
    # The second relapse is of one in two, and 3/5 were free of both before it.
    assert_allclose(curves.at([0, 1, 3, 4, 5, 6]).estimate, [0, 0.2, 0.2, 0.5, 0.5, np.nan])
    assert curves.at(1).std_error[0] == pytest.approx((0.2 * 0.8 / 5) ** 0.5)
    assert curves.area(5).estimate[0] == pytest.approx(3 * 0.2 + 0.5)
    assert curves.quantile([0.1, 0.4, 0.6]).estimate.tolist()[:2] == [1, 4]
    assert curves.summary()[["n", "events", "competing", "censored"]].sum().tolist() == [5, 2, 1, 2]
    counts = curves.audit.set_index("item")["count"]
    assert counts[["events", "competing events", "censored"]].tolist() == [2, 1, 2]
    assert pickle.loads(pickle.dumps(curves)).to_frame().equals(curves.to_frame())


def test_several_other_values_raise_the_question():
    with pytest.raises(vk.DataError, match=r'"alive", "death".*competing=\[\]') as raised:
        fit(competing=None)
    assert raised.value.options == {"competing": ["alive", "death"]}


@pytest.mark.parametrize("nothing", [[], "", [""]])
def test_an_empty_answer_censors_them_all(nothing):
    curves = fit(competing=nothing)
    assert curves.at(4).estimate[0] == pytest.approx(4 / 5 * 1 / 2)
    assert 'Censored are "death", "alive" in "end".' in curves.audit.detail.tolist()


def test_one_other_value_in_several_spellings_raises_none():
    data = FIVE.assign(end=["relapse", "Alive", "alive ", "relapse", "Unknown"])
    assert fit(data, competing=None).summary().censored[0] == 2


def test_a_censoring_column_is_exempt_only_if_its_event_is_0():
    data = {"days": [1, 2, 3], "cens": [0, 1, 2]}
    assert (
        vk.kaplan_meier(data, time="days", event="cens", event_value=0).summary().censored[0] == 2
    )
    with pytest.raises(vk.DataError, match="competing"):
        vk.kaplan_meier(data, time="days", event="cens", event_value=1)


def test_0_and_1_need_no_event_value_beside_a_competing_code():
    curves = fit(FIVE.assign(end=[1, 2, 0, 1, 0]), event_value=None, competing="2")
    assert curves.to_frame().equals(fit().to_frame())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"competing": "daeth"}, 'Did you mean "death"'),
        ({"competing": ["death", "relapse"]}, "cannot be both"),
        ({"competing": 2}, "`competing` matches no row"),
    ],
)
def test_a_mistaken_competing_value_is_refused(options, message):
    with pytest.raises(vk.DataError, match=message):
        fit(**options)


def test_with_dates_a_competing_event_after_as_of_is_censored():
    data = FIVE.assign(start="2024-01-01", left=[f"2024-01-0{day}" for day in (2, 9, 4, 5, 3)])
    how = {"start": "start", "end": "left", "event": "end", "event_value": "relapse"}
    for as_of, deaths in (("2024-01-08", 0), ("2024-01-09", 1)):
        curves = vk.kaplan_meier(data, **how, competing="death", as_of=as_of)
        assert curves.summary().competing[0] == deaths


SUBJECTS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), min_size=1, max_size=12)


@given(SUBJECTS)
def test_the_two_incidences_and_survival_add_up_to_one(subjects):
    time, end = np.array([*subjects, (1, 0), (2, 1), (3, 2)]).T
    first, second = (
        vk.kaplan_meier(time=time, event=end, event_value=a, competing=b)
        for a, b in ((1, 2), (2, 1))
    )
    frames = [c.to_frame() for c in (first, second, vk.kaplan_meier(time=time, event=end > 0))]
    assert_allclose(sum(frame.estimate for frame in frames), 1)
    assert frames[0].eval("0 <= lower <= estimate <= upper <= 1").all()


@given(SUBJECTS)
def test_until_something_competes_it_is_one_less_kaplan_meier(subjects):
    time, end = np.array(subjects).T
    how = {"time": time + 3, "event": end % 2, "entry": end}
    ours, plain = vk.kaplan_meier(**how, competing=2).to_frame(), vk.kaplan_meier(**how).to_frame()
    assert_allclose(ours.estimate, 1 - plain.estimate, atol=1e-12)
    assert_allclose(ours.std_error, plain.std_error.fillna(0), atol=1e-7)


def test_less_time_lost_is_better_unless_the_event_is_wanted():
    curves = fit(trial(relapse=0.5, death=1), by="arm")
    comparison = curves.compare(horizon=10)
    assert comparison.decision == {"Drug": "better"}
    assert curves.compare(horizon=10, desirable=True).decision == {"Drug": "worse"}
    assert "time lost to relapse in the first 10 days is clearly smaller" in comparison.headline
    assert "the cumulative incidence of relapse is" in curves.headline


def test_fewer_relapses_through_more_deaths_are_told_apart():
    comparison = fit(trial(relapse=1, death=3), by="arm").compare(horizon=10)
    tests = comparison.tests.set_index("test").p_value
    assert tests["gray"] < 0.001 < 0.05 < tests["logrank"]
    assert comparison.hazard_ratios.eval("lower < 1 < upper").all()
    assert comparison.competing_hazard_ratios.eval("2 < lower < 3 < upper").all()
    assert "Competing events come at a higher rate for Drug (hazard ratio" in str(comparison)
    assert "Competing events come" not in str(fit(trial(0.5, 1), by="arm").compare())


def test_a_rare_event_is_quoted_and_pooled_groups_keep_their_competing_events():
    data = trial(relapse=1, death=1).assign(site=np.arange(2000) % 10)
    data.loc[data.index[40:], "end"] = data.end.replace("relapse", "death")
    curves = fit(data, by="site")
    assert "leaves out" not in curves.headline
    assert curves.largest().summary().competing.sum() == (data.end == "death").sum()
