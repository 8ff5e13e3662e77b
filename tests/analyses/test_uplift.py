import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import valuekm as vk
from benchmarks.uplift import spending
from tests.targeting.trials import money, shop, two_kinds, uplift
from valuekm.targeting.learners import MODELS, Learner

KINDS = pd.DataFrame({"kind": ["gains", "loses"], "age": 50}, index=["x", "y"])
SURVIVAL = np.exp([-0.2, -3]) - np.exp(-1)


@pytest.mark.parametrize("model", [*MODELS, Ridge()])
def test_every_model_finds_a_plain_truth(model):
    trial = two_kinds(3000)
    found = uplift(trial, model=model)
    means = found.predict(trial).groupby(trial["kind"]).mean()
    assert means.tolist() == pytest.approx(SURVIVAL, abs=0.06)
    assert found.recommend(KINDS).to_dict() == {"x": "B", "y": "A"}


def test_time_as_the_outcome_gives_the_gain_in_restricted_mean():
    mean = (1 - np.exp(-10 * np.array([0.02, 0.3, 0.1]))) / [0.02, 0.3, 0.1]
    found = uplift(two_kinds(3000), outcome="time")
    assert found.predict(KINDS).tolist() == pytest.approx(mean[:2] - mean[2], abs=0.35)
    assert found.summary()["estimate"][0] == pytest.approx(mean[[0, 2]].mean(), abs=0.2)


def test_a_desirable_event_turns_everything_round():
    found = uplift(two_kinds(), desirable=True, model="tree")
    assert found.scores.tolist() == pytest.approx(-uplift(two_kinds(), model="tree").scores)
    assert found.recommend(KINDS).tolist() == ["A", "B"]
    summary = found.summary()
    assert summary["estimate"].tolist() == pytest.approx(1 - found.policy.at([10])["estimate"])
    assert summary["estimate"].idxmax() == 0
    assert (summary["lower"] < summary["upper"]).all()


@pytest.mark.parametrize(
    ("rates", "cost", "decision", "words"),
    [
        (((0.1, 0.02), (0.1, 0.3)), 0, "target", "The effect varies"),
        (((0.1, 0.04), (0.1, 0.04)), 0, "treat all", "arm B does better than arm A"),
        (((0.1, 0.2), (0.1, 0.2)), 0, "treat none", "arm B does worse"),
        (((0.1, 0.1), (0.1, 0.1)), 0, "unclear", "cannot tell whether the effect varies"),
        (((0.1, 0.04), (0.1, 0.04)), 0.5, "treat none", "after a cost of 50.0"),
        (((0.1, 0.02), (0.1, 0.1)), 0, "treat all", "The effect varies"),
        (((0.1, 0.02), (0.1, 0.1)), 0.22, "target", "net of cost"),
    ],
)
def test_the_decision_follows_the_truth_and_the_cost(rates, cost, decision, words):
    found = uplift(two_kinds(rates=rates), cost=cost)
    assert found.decision == decision
    assert words in found.verdict


def test_where_the_arms_are_identical_every_score_is_zero_and_nobody_is_treated():
    i = np.arange(4000)
    x, arm = i % 2, np.where(i % 4 < 2, "A", "B")
    trial = pd.DataFrame({"x": x, "arm": arm, "time": 5 + 15 * x, "event": 1 - x})
    for rows in (trial, trial.sort_values(["x", "arm"])):
        found = uplift(rows, model="knn", censoring="ignore")
        assert (found.scores == 0).all()
        assert (found.recommend(rows) == "A").all()
        assert found.policy.at([10])["estimate"].tolist() == pytest.approx([0.5] * 3)
        assert found.p_value == 1
        assert found.decision == "unclear"


def test_knn_is_the_difference_of_the_two_arms_nearest_means():
    # Controls die at odd x, and the treated at x below 10.
    x = np.tile(np.arange(30), 2)
    dies = np.append(x[:30] % 2 == 1, x[30:] < 10)
    trial = pd.DataFrame(
        {"x": x, "arm": ["A"] * 30 + ["B"] * 30, "time": 20 - 15 * dies, "event": dies}
    )
    found = uplift(trial, model="knn", k=3).predict({"x": [4, 10, 21]})
    assert found.tolist() == pytest.approx([0 - 1 / 3, 2 / 3 - 1 / 3, 1 - 2 / 3])


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_row_order_and_the_kind_of_table_change_nothing(model):
    trial = two_kinds(400)
    scores = uplift(trial, model=model).scores
    assert uplift(trial.sort_values("time"), model=model).scores.sort_index().equals(scores)
    how = {"time": "time", "event": "event", "arm": "arm", "control": "A", "horizon": 10}
    polars = vk.uplift(pl.from_pandas(trial), **how, model=model, features=["kind", "age"])
    assert polars.scores.equals(scores)
    assert not uplift(trial, model=model, seed=1).scores.equals(scores)


@pytest.mark.parametrize("model", ["auto", "knn", "tree"])
def test_a_rows_score_does_not_depend_on_its_own_outcome(model):
    trial = two_kinds(400)
    changed = trial.copy()
    changed.loc[7, ["time", "event"]] = (0.1, True) if trial["time"][7] > 10 else (30, False)
    before, after = (uplift(rows, model=model).scores for rows in (trial, changed))
    assert before[7] == after[7]
    assert not before.equals(after)


def test_scores_keep_the_inputs_index_and_the_audit_counts_what_has_none():
    trial = two_kinds(400).set_axis([f"s{i}" for i in range(400)])
    trial.loc[["s1", "s2"], "arm"] = "C"
    trial.loc["s3", "arm"] = None
    trial.loc["s4", "time"] = np.nan
    found = uplift(trial, treated="B")
    assert found.scores.index.equals(trial.index)
    assert found.scores.index[found.scores.isna()].tolist() == ["s1", "s2", "s3", "s4"]
    counts = found.audit.set_index("item")["count"]
    assert counts[["rows in other arms", "rows with no arm", "rows used"]].tolist() == [2, 1, 396]


@pytest.mark.parametrize("model", MODELS)
def test_new_rows_may_have_gaps_and_unseen_levels(model):
    new = pd.DataFrame({"kind": ["new", None, "gains"], "age": [1e9, 30, np.nan]})
    with pytest.warns(UserWarning, match="unlike the trial's"):
        found = uplift(two_kinds(), model=model).predict(new)
    assert found.between(-0.7, 0.7).all()
    assert found[2] > 0


def test_being_missing_can_itself_be_the_signal():
    trial = two_kinds()
    trial = trial.assign(age=trial["age"].where(trial["kind"] == "loses")).drop(columns="kind")
    assert uplift(trial).recommend({"age": [None, 50]}).tolist() == ["B", "A"]


def test_nothing_is_fitted_until_it_is_asked_for_and_nothing_twice(monkeypatch):
    sizes, real = [], Learner.fit
    monkeypatch.setattr(Learner, "fit", lambda s, t, g: sizes.append(len(t)) or real(s, t, g))
    found = uplift(two_kinds(500), model="knn")
    assert sizes == []
    found.predict(KINDS), found.recommend(KINDS)
    assert sizes == [500]
    found.scores.mean(), found.summary(), found.gain()
    assert sizes == [500] + [400] * 5


def test_a_result_pickles_and_cannot_be_changed():
    trial = two_kinds(400)
    found = uplift(trial)
    unfitted, scores, predicted = pickle.dumps(found), found.scores.copy(), found.predict(KINDS)
    trial.loc[:, "age"] = 0.0
    taken = found.scores
    taken.iloc[:] = 0
    for copy in (found, pickle.loads(unfitted), pickle.loads(pickle.dumps(found))):
        assert copy.scores.equals(scores)
        assert copy.predict(KINDS).equals(predicted)
    with pytest.raises(AttributeError):
        found.control = "B"


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_the_users_settings_for_scikit_learn_change_nothing(output):
    trial = two_kinds(300).assign(gap=[np.nan, 1, 2] * 100)
    with sklearn.config_context(transform_output=output):
        theirs = uplift(trial).predict(trial)
    assert theirs.tolist() == pytest.approx(uplift(trial).predict(trial).tolist(), abs=1e-6)


def test_a_users_regressor_is_seeded_and_left_unfitted():
    mine = make_pipeline(ExtraTreesRegressor(3))
    first, second = (uplift(two_kinds(200), model=mine).predict(KINDS) for _ in range(2))
    assert first.equals(second)
    assert not hasattr(mine[0], "estimators_")


@pytest.mark.parametrize("model", ["auto", "knn", "tree"])
def test_the_smallest_trial_allowed_gives_an_honest_answer(model):
    trial = two_kinds(20).assign(arm=["A", "B"] * 10, time=np.arange(1, 21), event=True)
    assert str(uplift(trial, model=model)).startswith("Unclear")


def test_a_feature_so_rare_that_some_folds_never_see_it_vary_leaves_the_model_constant():
    trial = two_kinds(100).assign(rare=[1] + [0] * 99)
    assert np.isfinite(uplift(trial, features="rare").scores).all()


def test_subjects_whose_like_never_reach_the_horizon_are_pointed_out():
    trial = two_kinds()
    cut = np.where(trial["kind"] == "loses", 4, np.inf)
    trial = trial.assign(
        time=trial["time"].clip(upper=cut), event=trial["event"] & (trial["time"] < cut)
    )
    (line,) = (line for line in uplift(trial).lines if line.notable)
    assert (line.item, line.count) == ("subjects far from the horizon", (cut == 4).sum())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"arm": list("ABCDEFGHIJKL") * 25}, {}, "holds 12 arms.*list them as `treated`"),
        ({"arm": "A"}, {}, "only the control arm"),
        ({"arm": ["A"] * 295 + ["B"] * 5}, {}, 'Arm "B" has 5 usable'),
        ({"who": [1, *range(1, 300)]}, {"id": "who", "features": "age"}, "repeats a subject"),
        ({"who": range(300)}, {"id": "who"}, '"who" is the id'),
        ({}, {"features": ["age", "time"]}, '"time" is the time'),
        ({}, {"features": ["Event"]}, '"event" is the event'),
        ({}, {"features": ["arm"]}, '"arm" is the arm'),
        ({}, {"features": []}, "`features` is empty"),
        ({}, {"features": ["agee"]}, 'Did you mean "age"'),
        ({}, {"control": "Z"}, 'No arm "Z"'),
        ({}, {"treated": "A"}, "are both"),
        ({}, {"horizon": 0.05}, "too few events"),
        ({}, {"horizon": 500}, "largest usable horizon"),
        ({}, {"horizon": "mean"}, '"median" or "q3"'),
        ({}, {"horizon": -1}, "above 0"),
        ({}, {"censoring": "ignore", "cost": 0.01}, "cannot go with a cost"),
        ({}, {"censoring": "ignore", "outcome": "time"}, "cannot go with time"),
        ({}, {"cost": 5}, "is a probability"),
        ({}, {"cost": np.nan}, "must be a number"),
        ({}, {"model": "forrest"}, 'Did you mean "forest"'),
        ({}, {"model": LogisticRegression()}, "scikit-learn regressor"),
        ({}, {"model": Ridge}, "scikit-learn regressor"),
        ({}, {"k": 3}, 'needs model="knn"'),
        ({}, {"model": "knn", "k": 500}, "too few for k=500"),
        ({}, {"folds": 1}, "from 2 up"),
        ({}, {"folds": 299}, "too few for 299 folds"),
        ({}, {"split": {"A": 1}}, "a share above 0 for each arm"),
        ({}, {"cost": {"A": 0}}, 'cost of "B" must be a number'),
        ({}, {"final": True}, "only to money"),
        ({}, {"time": None}, "Give `time` and `event`"),
        ({"event": [1, 2] * 150}, {}, "event_value"),
    ],
)
def test_bad_input_is_refused_with_its_fix(change, options, message):
    with pytest.raises(vk.DataError, match=message):
        uplift(two_kinds(300).assign(**change), **options)


@pytest.mark.parametrize("seed", range(3))
def test_the_horizon_that_a_refusal_names_is_usable(seed):
    trial = two_kinds(300, seed)
    with pytest.raises(vk.DataError) as refusal:
        uplift(trial, horizon=500)
    usable = float(str(refusal.value).split()[-1].rstrip("."))
    assert np.isfinite(uplift(trial, horizon=usable).summary()["estimate"]).all()


def test_a_panel_that_lost_customers_from_an_arm_is_invalid_unless_that_was_the_plan():
    panel = shop(900, thinned=True)
    found = money(panel, model="tree")
    assert found.decision == "invalid"
    assert "do not fit the planned split" in found.verdict
    assert "treat all" not in str(found)
    assert found.headline in str(found.policy)
    assert money(panel, model="tree", split={"A": 2, "B": 1}).decision == "target"


def test_a_tables_arms_may_be_any_size_unless_a_split_is_given():
    trial = two_kinds(600).assign(arm=["A", "A", "A", "B", "C", "C"] * 100)
    faults = [
        uplift(trial, treated="B", split=split).study.fault
        for split in (None, {"A": 3, "B": 1, "C": 9}, {"A": 1, "B": 1, "C": 1})
    ]
    assert faults == [None, None, "split"]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("age", lambda t: t["age"] + 12 * (t["arm"] == "B")),
        ("dose", lambda t: t["age"].where(t["arm"] == "B")),
        ("site", lambda t: t["arm"].where(t["age"] > 70, "other")),
    ],
)
def test_a_feature_that_gives_the_arm_away_makes_the_analysis_invalid(name, column):
    found = uplift(two_kinds().assign(**{name: column}))
    assert found.decision == "invalid"
    assert f'the arms differ in "{name}"' in found.headline


def test_the_time_of_something_during_follow_up_is_no_feature():
    trial = two_kinds(400)
    relapse = (trial["time"] * trial["age"] / 80).where(trial["event"] & (trial["age"] > 40))
    found = uplift(trial.assign(relapse=relapse))
    assert found.decision == "invalid"
    assert '"relapse" looks like a date from during follow-up' in found.headline
    assert uplift(trial.assign(small=trial["age"] / 1e6)).sound


def test_a_cost_for_each_arm_counts_what_the_treated_one_costs_more():
    trial = two_kinds(300).assign(arm=["A", "B", "C"] * 100)
    costs = [{"B": 0.1, "C": 0.3}, {"A": 0.02, "B": 0.1}]
    found = [uplift(trial, treated="B", cost=cost).study.goal.costs[1] for cost in costs]
    assert found == pytest.approx([0.1, 0.08])


def test_big_spenders_luck_does_not_drown_an_effect_among_the_rest():
    errors = []
    for seed in range(10):
        found, truth = spending.fit(8000, seed)
        errors.append(np.mean((found.study.model.uplift(found.study.trial.x)[:, 0] - truth) ** 2))
    assert np.mean(errors) < 0.25 * truth.var()


def test_until_everyone_reaches_the_horizon_only_a_very_clear_effect_decides():
    panel = shop(300)
    effect = money(panel).average
    how = {
        "features": "baseline",
        "model": "tree",
        "cost": effect.estimate - 2.7 * effect.std_error,
    }
    interim, final = money(panel, **how), money(panel, final=True, **how)
    assert 0.001 < interim.study.average[1].p_value < 0.05
    assert (interim.decision, final.decision) == ("unclear", "treat all")
    assert "interim look" in interim.verdict
    assert "interim look" not in final.verdict + money(panel, horizon=3, model="tree").verdict


def test_a_panel_gives_money_though_half_have_not_reached_the_horizon():
    panel = shop()
    found, device = money(panel, cost=3), panel.customers().set_index("customer")["device"]
    assert found.scores.groupby(device).mean().tolist() == pytest.approx([-8, 16], abs=1.2)
    assert (found.recommend(panel) == np.where(device == "phone", "B", "A")).all()
    assert found.summary()["net"].tolist() == pytest.approx([46.5, 41, 40], abs=1)
    assert found.decision == "target"
    assert "naive" not in set(found.tests["test"])


def test_with_everyone_at_the_horizon_a_blanket_policy_is_the_arms_customer_value():
    panel = shop(300)
    ours, theirs = (
        money(panel, horizon=3).policy.area(3),
        vk.customer_value(panel, by="arm").area(3),
    )
    columns = ["estimate", "std_error", "lower", "upper"]
    np.testing.assert_allclose(ours[columns][:0:-1], theirs[columns])


def test_a_feature_that_only_a_later_order_revealed_is_missing():
    found = money(shop(300, keep="channel"), features="channel")
    assert found.audit.set_index("item")["count"]['rows with no "channel"'] == 100


@pytest.mark.parametrize(
    ("panel", "options", "message"),
    [
        ({"origin": None}, {}, "needs a panel with an `origin`"),
        ({"ramp": True}, {}, "shares changed during entry"),
        ({}, {"horizon": 9}, "largest usable horizon is 5"),
        ({}, {"horizon": "median"}, "whole number of periods"),
        ({}, {"features": ["value"]}, '"value" is the outcome'),
        ({}, {"features": ["arm"]}, '"arm" is the arm'),
        ({}, {"censoring": "ignore"}, "cannot go with money"),
        ({}, {"time": "days"}, "`time` does not apply"),
        ({}, {"desirable": True}, "`desirable` does not apply"),
    ],
)
def test_what_a_panel_cannot_answer_is_refused(panel, options, message):
    with pytest.raises(vk.DataError, match=message):
        money(shop(200, **panel), **options)
