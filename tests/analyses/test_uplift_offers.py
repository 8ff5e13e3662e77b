"""Plain outcomes, several treated arms, competing events, and the user's own model in each arm."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import valuekm as vk
from tests.charts.scene import render
from tests.targeting.trials import COST, OFFERS, money, offered, offers, shop, two_kinds, uplift
from valuekm.targeting.learners import MODELS, Learner

KINDS = pd.DataFrame({"kind": list(OFFERS), "age": 50})
TRUTH = np.array(list(OFFERS.values()))
TWO = pd.DataFrame({"kind": ["gains", "loses"], "age": 50})


@pytest.fixture(scope="module")
def found():
    return offered(offers(), cost=COST)


@pytest.mark.parametrize("model", [*MODELS, Ridge()])
def test_every_model_finds_each_arms_effect_and_outcome(model):
    users = offers(3000)
    fit = offered(users, cost=COST, model=model)
    uplift, outcomes = fit.predict(users), fit.outcomes(users)
    assert (list(uplift), list(outcomes)) == (["mail", "call"], ["none", "mail", "call"])
    by_kind = uplift.groupby(users["kind"]).mean().loc[list(OFFERS)]
    np.testing.assert_allclose(by_kind, TRUTH, atol=0.8)
    assert (outcomes["none"] - 10 - users["age"] / 10).abs().mean() < 0.6
    np.testing.assert_allclose(
        outcomes.iloc[:, 1:].sub(outcomes["none"], axis=0), uplift, atol=1e-9
    )
    assert fit.recommend(KINDS).tolist() == ["mail", "call", "none"]


def test_a_verdict_names_the_arms_and_what_choosing_gains(found):
    assert found.headline.startswith(
        "Target: choosing who gets which beats giving everyone mail, call or none (p < 0.001)."
    )
    assert "mail where kind is reads" in found.headline
    assert "call where kind is talks" in found.headline
    # Choosing gains (2.5 + 3 + 0) / 3, and mail for all (2.5 − 0.5 − 1.5) / 3.
    assert found.advantage.lower < 5 / 3
    assert found.advantage.estimate == pytest.approx(5 / 3, abs=0.3)
    assert found.allocation.tolist() == pytest.approx([1 / 3] * 3, abs=0.04)
    tests = found.tests.query("test == 'beats'")
    assert tests["group"].tolist() == [f"everyone gets {arm}" for arm in ("mail", "call", "none")]
    assert found.p_value == tests["p_value"].max()


def test_a_single_arms_outcome_is_its_plain_mean_less_its_cost(found):
    by_arm = offers().groupby("arm")["spend"].agg(["mean", "sem"]).loc[["mail", "call", "none"]]
    summary = found.summary()[1:]
    assert summary["estimate"].tolist() == pytest.approx(by_arm["mean"].tolist())
    assert summary["std_error"].tolist() == pytest.approx(by_arm["sem"].tolist(), rel=0.002)
    assert (summary["estimate"] - summary["net"]).tolist() == pytest.approx([0.5, 2, 0])
    averages = found.averages
    reach = (averages["upper"] - averages["estimate"]) / averages["std_error"]
    assert reach.tolist() == pytest.approx([NormalDist().inv_cdf(1 - 0.05 / 4)] * 2)


@pytest.mark.parametrize(
    ("effects", "decision", "best", "words"),
    [
        ([(1, 3), (1, 3)], "treat all", "call", "call does better than none and mail. The"),
        ([(2, 2), (2, 2)], "treat all", None, "better than none. It is not clearly better than"),
        ([(-1, -2), (-1, -2)], "treat none", "none", "mail and call each do worse than none"),
        ([(0, -2), (0, -2)], "unclear", None, "whether mail does better than none"),
        # Mail is worth targeting against none, but a call is better for everyone.
        ([(2, 4), (-2, 4)], "treat all", "call", "The effect varies"),
    ],
)
def test_choosing_must_beat_the_best_single_arm(effects, decision, best, words):
    fit = offered(offers(900, effects=dict(zip("ab", effects, strict=True))), model="tree")
    assert fit.decision == decision
    assert best in (None, fit.best)
    assert words in fit.verdict


def test_one_treated_arm_keeps_the_shapes_of_two_arms_and_none_means_all():
    users = offers(600)
    for treated in ("mail", ["mail"]):
        fit = offered(users, treated=treated, cost=COST, model="tree")
        assert (fit.treated, fit.predict(KINDS).name, fit.scores.name) == ("mail", *["uplift"] * 2)
        assert fit.summary()["policy"].tolist() == ["follow the model", "treat all", "treat none"]
        assert "arm" not in fit.rules
    assert offered(users, treated=None).treated == ["call", "mail"]


def test_a_flag_split_at_a_comma_still_names_one_arm():
    users = offers(300).replace("mail", "10% off, free post")
    assert offered(users, treated=["10% off", "free post"]).treated == "10% off, free post"


def test_a_yes_or_no_is_a_rate_with_wilsons_limits():
    arm = np.repeat(["none", "mail"], 100)
    bought = np.concatenate([np.arange(100) < 0, np.arange(100) < 20])
    users = {"arm": arm, "bought": np.where(bought, "Yes", "No"), "age": np.arange(200) * 7 % 10}
    fit = offered(users, value="bought", treated=None, features="age", model="tree")
    # In R: prop.test(20, 100, correct = FALSE), and the same for 0.
    limits = fit.summary()[["lower", "upper"]][1:]
    np.testing.assert_allclose(limits, [[0.1333669, 0.2888292], [0, 0.0369935]], atol=1e-6)
    assert "changes the share who bought by +20.0 percentage points" in fit.verdict


def test_where_lower_is_better_the_outcomes_stay_in_the_values_own_unit():
    users = offers(3000)
    fit = offered(users, better="lower", cost=0.5, model="tree", treated="mail")
    assert fit.recommend(KINDS).tolist() == ["none", "none", "mail"]
    outcomes = fit.outcomes(KINDS)
    assert outcomes["none"].tolist() == pytest.approx([15] * 3, abs=0.6)
    assert (outcomes["none"] - outcomes["mail"]).tolist() == pytest.approx(fit.predict(KINDS))
    everyone = fit.summary().iloc[1]
    assert everyone["net"] == pytest.approx(users.query("arm == 'mail'")["spend"].mean() + 0.5)
    assert "lowers mean spend by -1." in fit.verdict


def test_a_loss_and_a_control_are_known_by_their_names_as_in_an_experiment():
    users = offers(900).rename(columns={"bought": "churned"}).replace("none", "holdout")
    how = {"value": "churned", "control": None, "model": "tree"}
    assumed, told = offered(users, **how), offered(users, better="higher", **how)
    assert assumed.control == "holdout"
    assert assumed.averages["estimate"].tolist() == pytest.approx(-told.averages["estimate"])
    assert ['Less of "churned"' in str(fit) for fit in (assumed, told)] == [True, False]


def three_arms(n=3000):
    """Arm B saves the kind "gains", and arm C the kind "loses"."""
    trial = two_kinds(n)
    other = two_kinds(n, seed=1, rates=((0.1, 0.3), (0.1, 0.02))).query("arm == 'B'")
    return pd.concat([trial, other.assign(arm="C")], ignore_index=True)


@pytest.mark.parametrize("options", [{}, {"outcome": "time"}, {"censoring": "ignore"}])
def test_several_arms_with_a_time_to_an_event(options):
    fit = uplift(three_arms(900), model="tree", **options)
    assert (fit.decision, fit.recommend(TWO).tolist()) == ("target", ["B", "C"])
    assert fit.policy.at([10])["estimate"][0] == pytest.approx(np.exp(-0.2), abs=0.05)
    assert len(render(fit.chart()).lines()) == 4
    assert fit.tests.set_index("test")["df"]["censoring by arm"] == 2


@pytest.mark.parametrize("desirable", [False, True])
def test_outcomes_under_censoring_are_the_true_chances(desirable):
    truth = np.exp(-10 * np.array([[0.1, 0.02, 0.3], [0.1, 0.3, 0.02]]))
    outcomes = uplift(three_arms(), desirable=desirable).outcomes(TWO)
    np.testing.assert_allclose(outcomes, 1 - truth if desirable else truth, atol=0.06)


def test_several_arms_in_a_panel():
    fit = money(shop(900, third=True), cost={"B": 3, "C": 1}, model="tree")
    new = {"device": ["phone", "desk"], "baseline": [10, 10]}
    assert (fit.decision, fit.recommend(new).tolist()) == ("target", ["B", "C"])
    np.testing.assert_allclose(fit.outcomes(new), [[40, 56, 32], [40, 32, 56]], atol=2.5)


def test_customers_whose_follow_up_has_ended_are_stood_in_for_and_not_waited_for():
    fit = money(shop(900, leaving=True), horizon=3, model="tree")
    new = {"device": ["phone", "desk"], "baseline": [10, 10]}
    assert fit.predict(new).tolist() == pytest.approx([12, -6], abs=1.5)
    assert fit.audit.set_index("item")["count"]["censored before the horizon"] > 100
    assert "interim" not in fit.verdict


def test_a_third_arm_that_differs_in_a_feature_or_in_size_is_invalid():
    users = offers()
    older = offered(users.assign(age=users["age"] + 15 * (users["arm"] == "call")))
    assert older.decision == "invalid"
    thinned = users[(users["arm"] != "call") | (users.index % 2 == 0)]
    assert "call has 2" in offered(thinned, split=[1, 1, 1]).headline


def test_data_that_are_not_randomised_are_called_so_and_recommend_nothing(tmp_path):
    trial = two_kinds().assign(weight=np.random.RandomState(1).normal(size=1200))
    trial["arm"] = np.where(trial["age"] / 20 + trial["weight"] > 2.5, "B", "A")
    fit = uplift(trial)
    assert all(words in fit.headline for words in ("randomised", '"age"', '"weight"', "`adjust`"))
    assert "leave it out" not in fit.verdict.lower()
    for act in (lambda: fit.recommend(trial), lambda: fit.save(tmp_path / "model")):
        with pytest.raises(vk.DataError, match="do not look randomised"):
            act()
    assert not list(tmp_path.iterdir())


def test_recommending_after_the_verdict_fits_nothing(monkeypatch):
    fit = offered(offers(300, effects={"a": (0, 0)}), cost=COST, model="tree", features="age")
    assert fit.verdict.startswith(("Unclear", "Treat none"))
    monkeypatch.setattr(Learner, "fit", None)
    assert len(fit.recommend(KINDS, budget=1)) == 3


def competing(n=6000, lost=0.05):
    """Relapse at a rate of 0.1, or 0.05 in arm B; death at 0.15; and censoring."""
    rng = np.random.RandomState(0)
    arm = rng.choice(["A", "B"], n)
    times = rng.exponential(size=(3, n)) / [np.where(arm == "A", 0.1, 0.05), [0.15] * n, [lost] * n]
    end = np.array(["relapse", "death", "alive"])[times.argmin(axis=0)]
    return pd.DataFrame({"age": rng.rand(n), "arm": arm, "time": times.min(axis=0), "event": end})


def test_one_who_has_a_competing_event_never_has_the_event():
    trial, how = competing(), {"event_value": "relapse", "model": "tree"}
    with pytest.raises(vk.DataError, match="competing"):
        uplift(trial, **how)
    fit = uplift(trial, competing="death", **how)
    rates = np.array([0.1, 0.05])
    free = 1 - rates / (rates + 0.15) * (1 - np.exp(-10 * (rates + 0.15)))
    assert fit.outcomes({"age": [0.5]}).iloc[0].tolist() == pytest.approx(free, abs=0.03)
    assert fit.average.lower < free[1] - free[0] < fit.average.upper
    assert "an arm that causes them looks better" in str(fit)
    censored = uplift(trial, competing=[], **how).summary()["estimate"][2]
    assert censored == pytest.approx(np.exp(-1), abs=0.04)


def test_with_competing_events_a_single_arms_curve_is_one_less_its_incidence():
    trial, how = competing(600), {"event_value": "relapse", "competing": "death"}
    curves = vk.kaplan_meier(trial, time="time", event="event", by="arm", **how).at([10])[::-1]
    ours = uplift(trial, model="tree", **how).summary()[1:]
    assert ours["estimate"].tolist() == pytest.approx((1 - curves["estimate"]).tolist())
    assert ours["std_error"].tolist() == pytest.approx(curves["std_error"].tolist(), rel=0.06)


def test_with_competing_events_and_no_censoring_time_without_the_event_is_a_plain_mean():
    trial, how = competing(600, lost=1e-9), {"event_value": "relapse", "competing": "death"}
    free = trial["time"].where(trial["event"] == "relapse", 10).clip(upper=10).groupby(trial["arm"])
    ours = uplift(trial, model="tree", outcome="time", **how).summary()[:0:-1]
    assert ours["estimate"].tolist() == pytest.approx(free.mean().tolist())
    assert ours["std_error"].tolist() == pytest.approx(free.sem().tolist(), rel=0.01)


def test_two_model_fits_the_users_own_regressor_or_classifier_in_each_arm():
    users = offers(900).assign(yes=lambda table: 1 * (table["bought"] == "yes"))
    how = {"model": "two-model", "features": "age"}
    lines = offered(users, estimator=LinearRegression(), **how).outcomes(users)
    chances = offered(users, value="bought", estimator=LogisticRegression(C=1e9, tol=1e-9), **how)
    for arm, rows in users.groupby("arm"):
        line = np.polyval(np.polyfit(rows["age"], rows["spend"], 1), users["age"])
        assert lines[arm].tolist() == pytest.approx(line)
        own = LogisticRegression(C=1e9, tol=1e-9).fit(rows[["age"]], rows["yes"])
        expected = own.predict_proba(users[["age"]])[:, 1]
        assert chances.outcomes(users)[arm].tolist() == pytest.approx(expected, abs=1e-4)
    lower = offered(users, estimator=PoissonRegressor(alpha=0), better="lower", **how)
    assert lower.outcomes(KINDS)["none"][0] == pytest.approx(15, abs=0.4)


@pytest.mark.parametrize("estimator", ["linear", KNeighborsClassifier(600)])
def test_a_classifier_is_corrected_for_censoring(estimator):
    trial = two_kinds(6000)
    lost = np.random.RandomState(1).exponential(12, 6000)
    trial = trial.assign(
        time=trial["time"].clip(upper=lost), event=trial.eval("event & time < @lost")
    )
    outcomes = uplift(trial, model="two-model", estimator=estimator).outcomes(TWO)
    np.testing.assert_allclose(outcomes, np.exp([[-1, -0.2], [-1, -3]]), atol=0.07)


def test_a_classifier_copes_with_blocks_in_which_nobody_bought():
    users = offers(300).assign(bought=np.arange(300) < 12)
    fit = offered(users, value="bought", model="two-model", estimator="linear")
    assert fit.decision == "unclear"


def test_the_rules_give_each_arms_measured_effect_with_its_own_interval(found):
    rules = found.rules
    assert rules["uplift"].tolist() == pytest.approx((rules["lower"] + rules["upper"]) / 2)
    talks = rules[rules["rule"] == "kind is talks"]
    assert talks[["arm", "recommend"]].to_numpy().tolist() == [["mail", "call"], ["call", "call"]]
    assert ((talks["lower"] < [0, 5]) & (talks["upper"] > [0, 5])).all()
    shown = found.rules_grid().frame.set_index("Who").loc["kind is talks", "With call"]
    assert float(shown.split()[0]) == pytest.approx(talks["uplift"].iloc[1] - 2, abs=0.006)


def test_everyone_is_no_table_of_rules():
    fit = offered(offers(600, effects={"a": (1, 2)}), model="tree", features="age")
    assert set(fit.rules["rule"]) == {"everyone"}
    assert not fit.singles_out
    assert fit.rules_grid().frame.empty
    assert "who" not in fit.views
    assert "Model favours" not in str(fit)


def test_gain_by_budget_buys_mail_first_and_calls_next(found):
    # A third gain 2.5 from mail at 0.5, and then a third 3 from a call at 2.
    gain = found.gain("budget")
    truth = np.interp(gain["budget"], [0, 1 / 6, 5 / 6], [0, 2.5 / 3, 5.5 / 3])
    assert (np.abs(gain["gain"] - truth) <= 3 * gain["std_error"]).all()
    assert gain["budget"].iloc[-1] > 5 / 6
    assert len(render(found.chart("budget")).lines()) == 3
    assert len(render(found.chart()).marks("symbol")) == 3
    assert len(render(found.chart("who")).marks("symbol")) == len(found.rules)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"time": "age", "event": "bought"}, "`time` does not apply"),
        ({}, {"horizon": 5}, "`horizon` does not apply"),
        ({}, {"desirable": True}, "`desirable` does not apply"),
        ({}, {"value": None, "time": "age", "event": "bought"}, "`horizon` is missing"),
        ({}, {"better": "less"}, "No direction"),
        ({}, {"features": ["spend"]}, '"spend" is the outcome'),
        ({"spend": [np.nan, 1, 2] * 100}, {}, "no outcome"),
        ({"spend": [5] * 3 + [0] * 297}, {}, '"spend" is 0 for all but 3'),
        ({"who": [1, *range(1, 300)]}, {"id": "who"}, "repeats a subject"),
        ({"customer": [1, 2, 3] * 100}, {}, "repeats a subject"),
        ({"arm": ["a", "b", "c"] * 100}, {"control": None}, "`control` is missing"),
        ({}, {"treated": ["mail", "text"]}, 'No arm "text"'),
        ({}, {"treated": ["mail", "none"]}, "are both"),
        ({"arm": ["none", "mail"] * 148 + ["call"] * 4}, {}, "Leave it out of `treated`"),
        ({}, {"cost": {"mail": 1}}, 'cost of "call" must be a number'),
        ({}, {"value": "bought", "cost": COST}, "is a probability"),
        ({}, {"estimator": Ridge()}, 'needs model="two-model"'),
        ({}, {"model": "two-model", "estimator": Ridge}, "classifier or regressor"),
        ({}, {"model": "two-model", "estimator": LogisticRegression()}, "Give a regressor"),
        ({}, {"model": "two-model", "estimator": LinearSVC(), "value": "bought"}, "probabilities"),
    ],
)
def test_bad_input_is_refused_with_its_fix(change, options, message):
    with pytest.raises(vk.DataError, match=message):
        offered(offers(300).assign(**change), **options)


def test_money_is_labelled_as_the_table_writes_it():
    users = offers(300)
    assert "$" in offered(users.assign(spend=users["spend"].map("${:.2f}".format))).verdict
