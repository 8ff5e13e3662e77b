"""Experiments on a row per subject."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import valuekm as vk
from tests.by_hand import simulated_users
from tests.charts.scene import render
from valuekm.estimators.contrasts import holm
from valuekm.estimators.curve import ChiSquare


def run(users, value="spend", **options):
    return vk.experiment(users, arm="arm", value=value, **options)


def effect(result):
    return result.to_frame().iloc[0]


def test_a_mean_is_welchs_across_several_runs_of_rows_and_from_polars():
    users = simulated_users(n=150_000, gain=0.02).assign(spend=lambda u: u["spend"] + 1e7)
    new, control = (users["spend"][users["arm"] == arm] for arm in ("new", "control"))
    welch = stats.ttest_ind(new, control, equal_var=False)
    for table in (users, pl.from_pandas(users)):
        found = effect(run(table))
        assert found["difference"] == pytest.approx(new.mean() - control.mean())
        assert found["difference"] / found["std_error"] == pytest.approx(welch.statistic)
        assert_allclose([found["lower"], found["upper"]], welch.confidence_interval(), rtol=1e-4)


def test_a_ratio_by_hand():
    """A: 12/4 = 3, with residuals −1, 2 and −1. B: 20/4 = 5, with residuals 1, 0 and −1."""
    users = {"arm": list("AAABBB"), "revenue": [2, 8, 2, 6, 10, 4], "orders": [1, 2, 1, 1, 2, 1]}
    found = effect(run(users, "revenue / orders", control="A"))
    assert (found["control_estimate"], found["estimate"]) == pytest.approx((3, 5))
    assert found["std_error"] ** 2 == pytest.approx((6 + 2) / 2 / 3 / (4 / 3) ** 2)


def test_a_columns_own_slash_is_no_ratio():
    users = simulated_users().rename(columns={"spend": "EUR/day"})
    assert run(users, "EUR/day").metric.quantity == "EUR/day per user"
    assert run(users, "EUR/day / orders").metric.quantity == "the ratio of EUR/day to orders"


@pytest.mark.parametrize("spelling", [{}, {True: "Yes", False: "no"}, {True: 1.0, False: 0.0}])
def test_a_rate_is_in_points_and_more_churn_is_never_shipped(spelling):
    churned = pd.Series([True] * 100 + [False] * 900 + [True] * 150 + [False] * 850)
    users = pd.DataFrame({"arm": np.repeat(["A", "B"], 1000), "churned": churned})
    users["churned"] = churned.map(spelling) if spelling else churned
    result = run(users, "churned", control="A")
    assert result.headline == "Do not ship B: it raises the share who churned compared with A."
    assert "is +5.00 points (+50.0%)" in result.verdict
    assert "per customer" not in repr(result)
    assert 'Less of "churned" counts as better' in repr(result)
    assert run(users, "churned", control="B", better="lower").decision == {"A": "better"}
    assert run(users, "churned", control="A", better="higher").decision == {"B": "better"}


def test_a_cost_counts_against_an_arm_whichever_way_is_better():
    users = simulated_users(gain=-0.3)
    for better, sign in (("higher", -1), ("lower", 1)):
        plain, priced = (effect(run(users, better=better, cost=cost)) for cost in (0, 2))
        assert priced["difference"] - plain["difference"] == pytest.approx(2 * sign)


def test_adjustment_is_least_squares_with_levels_gaps_and_a_column_given_twice():
    users = simulated_users(n=600)
    users.loc[::7, "history"] = np.nan
    users["twice"] = 2 * users["history"]
    new, history = users["arm"] == "new", users["history"]
    terms = [history.fillna(history.mean()), history.isna(), pd.get_dummies(users["device"])]
    design = np.column_stack([new, *terms]).astype(float)
    fit = np.linalg.lstsq(design, users["spend"], rcond=None)[0]
    residual = users["spend"] - design @ fit
    result = run(users, adjust=["history", "device", "twice"])
    assert effect(result)["difference"] == pytest.approx(fit[0])
    error = np.sqrt(residual.groupby(new).var().sum() / 300) * 598 / 594
    assert effect(result)["std_error"] == pytest.approx(error)
    pd.testing.assert_frame_equal(result.unadjusted.to_frame(), run(users).to_frame())


def test_a_harmed_guardrail_stops_a_winner_and_another_arm_is_shipped():
    gentle = simulated_users(harm=0, gain=0.3).query("arm == 'new'").assign(arm="gentle")
    users = pd.concat([simulated_users(gain=0.6), gentle]).drop(columns="user")
    result = run(users, guardrails={"unsubscribed": "lower"}, tolerance=0.5)
    assert result.decision == {"gentle": "better", "new": "blocked"}
    assert result.headline.startswith("Ship gentle: ")
    assert result.headline.endswith("but clearly raises the share who unsubscribed.")
    assert result.scorecard["status"].tolist() == ["better", "better", "clear", "harmed"]
    assert [line.partition(":")[0] for line in result.findings[1:3]] == ["new", "gentle"]
    assert max(map(len, result.findings)) < 120
    assert pickle.loads(pickle.dumps(result)).verdict == result.verdict


@pytest.mark.parametrize("unsubscribed", [np.arange(4000) % 20 < 2, 0])
def test_a_guardrail_that_is_too_noisy_says_so(unsubscribed):
    users = simulated_users(harm=0).assign(unsubscribed=unsubscribed)
    result = run(users, guardrails="unsubscribed")
    assert result.decision == {"new": "better"}
    assert result.headline.endswith("too noisy to rule out harm to the share who unsubscribed.")
    assert "is too noisy to clear" in result.explanation


def test_harm_is_named_though_the_main_metric_is_unclear():
    result = run(simulated_users(gain=0), guardrails="unsubscribed")
    assert result.decision == {"new": "unclear"}
    assert "But new clearly raises the share who unsubscribed." in result.headline


def test_each_column_of_subgroups_has_its_own_test_adjusted_for_their_number():
    users = simulated_users(n=12_000)
    users.loc[(users["device"] == "tablet") & (users["arm"] == "new"), "spend"] *= 0.55
    result = run(users, subgroups=["device", "history"])
    table = result.subgroups.set_index("column")
    means = users.pivot_table("spend", "device", "arm")
    assert_allclose(table.loc["device", "difference"], means["new"] - means["control"])
    assert_allclose(table.loc["history", "n"], 4000, rtol=0.03)
    assert table.loc["history", "level"].str.match("up to|over").all()
    effects, weights = table.loc["device", "difference"], table.loc["device", "std_error"] ** -2
    q = weights @ (effects - np.average(effects, weights=weights)) ** 2
    assert_allclose(table.loc["device", "p_interaction"], 2 * stats.chi2.sf(q, 2))
    assert result.headline.endswith("But new clearly loses where device is tablet.")


def test_dates_written_as_text_are_cut_into_thirds():
    joined = pd.date_range("2024-01-01", periods=300).repeat(2).astype(str)
    levels = run(simulated_users(n=600).assign(joined=joined), subgroups="joined").subgroups[
        "level"
    ]
    assert levels.tolist() == [
        "up to 2024-04-09",
        "over 2024-04-09 to 2024-07-18",
        "over 2024-07-18",
    ]


def test_holm_by_hand():
    tests = [ChiSquare(0, df, p) for df, p in [(1, 0.04), (0, np.nan), (1, 0.01), (1, 0.03)]]
    assert_allclose([test.p_value for test in holm(tests)], [0.06, np.nan, 0.03, 0.06])


@pytest.mark.parametrize("option", ["adjust", "subgroups"])
def test_a_column_that_the_treatment_moved_makes_it_invalid(option):
    result = run(simulated_users(), **{option: "unsubscribed"})
    assert result.decision == {"new": "invalid"}
    assert 'The arms differ in "unsubscribed"' in result.verdict
    assert "Effect" not in repr(result)


def test_arms_chosen_by_their_past_or_of_the_wrong_size_are_invalid():
    users = simulated_users()
    chosen = (users["history"] + np.random.default_rng(0).normal(0, 100, 4000)).rank() > 2000
    assert run(users.assign(arm=chosen), control=False, adjust="history").assignment.failed
    assert "sample ratio mismatch" in run(users.drop(index=range(1, 800, 2))).verdict


def test_two_subjects_with_a_rare_trait_in_a_small_arm_are_no_imbalance():
    users = simulated_users(n=200).assign(arm=["new"] * 20 + ["control"] * 180, rare=0)
    users.loc[:1, "rare"] = 1
    assert not run(users, split={"control": 9, "new": 1}, adjust="rare").assignment.failed


def test_rows_without_an_arm_are_left_out_and_counted():
    users = simulated_users()
    result = run(users.assign(arm=users["arm"].mask(users["user"] < 10)), subgroups="device")
    assert effect(result).equals(effect(run(users.iloc[10:])))
    assert "Rows left out: no arm: 10." in repr(result)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"spend": lambda u: u["spend"].mask(u["spend"] == 0)}, {}, "no outcome.*fill in 0"),
        ({"spend": np.inf}, {}, "infinite"),
        ({"user": lambda u: u["user"] // 2}, {}, "repeats a subject"),
        ({"who": 7}, {"id": "who"}, "repeats a subject"),
        ({"Email": lambda u: (u["user"] // 2).map("{}@x.org".format)}, {}, '"Email" repeats'),
        ({"id": range(200), "user": lambda u: u["user"] // 2}, {}, '"user" repeats.*a Panel'),
        ({}, {"value": "unsubscribed", "cost": 5}, "is a probability"),
        ({"orders": 0}, {"value": "spend/orders"}, "adds up to nothing"),
        ({"arm": lambda u: u["device"]}, {}, "`control` is missing"),
        ({}, {"value": ["spend", "orders"]}, "one column, or a ratio"),
        ({}, {"value": "spend / order"}, 'Did you mean "orders"'),
        ({}, {"value": "device"}, 'Column "device"'),
        ({}, {"value": None}, "Name the outcome"),
        ({}, {"adjust": "spend"}, "is an outcome"),
        ({}, {"subgroups": "ARM"}, "is the arm"),
        ({}, {"guardrails": ["orders"]}, "better higher or lower"),
        ({}, {"guardrails": {"orders": "up"}}, "No direction"),
        ({}, {"tolerance": 5}, "give 0.05"),
        ({}, {"horizon": 3}, "does not apply"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(vk.DataError, match=message):
        run(simulated_users(n=200).assign(**change), **options)


def test_a_label_named_like_a_buyer_is_no_id():
    users = simulated_users()
    assert effect(run(users.assign(email=users["arm"], client=users["device"]))).equals(
        effect(run(users))
    )


def test_the_charts_draw_and_name_no_tiny_subgroup():
    users = simulated_users()
    users.loc[:1, "device"] = "Secret"
    result = run(users, guardrails={"unsubscribed": "lower"}, subgroups=["device", "history"])
    assert "Secret" not in str(result.segments_figure().make_spec())
    assert "new: harmed" in render(result.scorecard_figure().make_spec()).texts("mark")
    assert "Everyone" in render(result.segments_figure().make_spec()).texts("mark")


def test_a_trials_finding_says_when_its_curves_cross_in_the_users_words():
    """The drug's Weibull shape is 0.5 and the placebo's 2, so they cross at their scale of 10."""
    rng, drug = np.random.default_rng(0), np.arange(2000) % 2
    months = 10 * rng.weibull(np.where(drug, 0.5, 2))
    trial = {"arm": drug, "months": months.clip(max=24), "died": months < 24}
    words = {"names": {0: "Placebo", 1: "Drug"}, "event_name": "death"}
    result = vk.experiment(trial, arm="arm", time="months", event="died", horizon=8, **words)
    assert result.decision == {"Drug": "worse"}
    assert "mean time alive" in result.headline
    assert re.search(r"cross at about (9\.\d|10|11) months", result.headline)


def test_a_trials_subgroup_is_its_own_comparison():
    colon, outcome = vk.datasets.colon(), {"time": "time", "event": "status"}
    result = vk.experiment(colon, arm="rx", **outcome, horizon=1826, subgroups="sex")
    men = vk.kaplan_meier(colon[colon["sex"] == 1], **outcome, by="rx").compare("Obs", 1826)
    found = result.subgroups.query("level == 1")[["difference", "lower", "upper"]]
    assert_allclose(found, men.to_frame().query("measure == 'area'")[found.columns])


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_column_that_tells_who_had_the_outcome_is_refused_by_every_analysis(blank):
    users = simulated_users(gain=0)
    users["bought"], users["days"] = users["spend"] > 0, 1 + users["user"] % 50
    users["receipt"] = users["spend"].where(users["bought"], blank)
    timed = {"time": "days", "event": "bought"}
    for call in (
        lambda: run(users, "bought", adjust=["history", "receipt"]),
        lambda: run(users, "spend", adjust=["orders"]),
        lambda: vk.plan(users, value="bought", effect=0.1, adjust="receipt"),
        lambda: vk.uplift(users, arm="arm", value="bought", features=["receipt"]),
        lambda: vk.uplift(users, arm="arm", **timed, horizon=20, features=["receipt"]),
        lambda: vk.kaplan_meier(users, **timed, by="arm", adjust="receipt"),
        lambda: vk.cox(users, **timed, features=["history", "receipt"]),
    ):
        with pytest.raises(vk.DataError, match="tells exactly who had the outcome"):
            call()


def test_a_subgroup_in_which_next_to_nothing_happens_has_no_interval():
    users = simulated_users().assign(days=lambda users: 1 + users["user"] % 50)
    tablets = users.index[users["device"] == "tablet"]
    users.loc[tablets, "unsubscribed"] = False
    plain = run(users, "unsubscribed", subgroups="device")
    users.loc[tablets[:2], "unsubscribed"] = True
    timed = run(users, None, time="days", event="unsubscribed", horizon=40, subgroups="device")
    for result in (plain, timed):
        assert result.subgroups["lower"].isna().tolist() == [False, False, True]


def test_a_trials_audit_counts_the_rows_without_an_arm_as_read():
    colon = vk.datasets.colon()
    colon["rx"] = colon["rx"].where(colon.index >= 29)
    audit = vk.experiment(colon, arm="rx", time="time", event="status", horizon=1826).audit
    counts = audit[audit["item"].str.startswith("rows")][["item", "count"]].to_numpy().tolist()
    assert counts == [["rows read", 929], ["rows left out: no arm", 29], ["rows used", 900]]
