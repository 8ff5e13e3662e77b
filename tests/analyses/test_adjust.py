"""`kaplan_meier(adjust=...)`: what the user gets, where it can be trusted and where it cannot."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import valuekm as vk
from tests.charts.scene import render

FIGURES = ["difference", "std_error"]


def patients(n=2000, seed=0, choice=1.2):
    """The drug multiplies the hazard by 0.7, and goes to the sicker."""
    rng = np.random.default_rng(seed)
    severity, site = rng.uniform(-1.5, 1.5, n), rng.choice(["north", "south", "west"], n)
    treated = rng.random(n) < expit(choice * severity)
    death = rng.exponential(np.exp(-severity - 0.4 * (site == "west")) / np.where(treated, 0.7, 1))
    seen = rng.uniform(0.5, 3, n)
    return pd.DataFrame(
        {
            "time": np.minimum(death, seen),
            "died": (death < seen) * 1,
            "arm": np.where(treated, "drug", "placebo"),
            "severity": severity,
            "site": site,
        }
    )


def fit(data, adjust=("severity", "site"), **options):
    options = {"time": "time", "event": "died", "by": "arm"} | options
    return vk.kaplan_meier(data, adjust=list(adjust), **options)


def notes(result):
    return " ".join(note.text for note in result.notes())


def test_a_drug_that_goes_to_the_sicker_looks_harmful_until_adjusted():
    data = patients()
    assert fit(data, ()).compare(horizon=1).decision == {"drug": "worse"}
    comparison = fit(data).compare(horizon=1)
    assert comparison.decision == {"drug": "better"}
    rate = np.exp(data["severity"] + 0.4 * (data["site"] == "west"))
    area = [np.mean(-np.expm1(-k * rate) / (k * rate)) for k in (0.7, 1)]
    alive = [np.mean(np.exp(-k * rate)) for k in (0.7, 1)]
    frame = comparison.to_frame()
    truth = [area[0] - area[1], alive[0] - alive[1]]
    assert ((frame["lower"] < truth) & (truth < frame["upper"])).all()
    (_, _, lower, upper), *_ = comparison.hazard_ratios.itertuples(index=False)
    assert lower < 0.7 < upper < 1
    assert comparison.tests["test"].tolist() == ["wald", "naive", "log"]
    assert "The adjusted mean time" in comparison.headline
    assert "unmeasured confounding" in notes(comparison)
    assert "Overlap" not in notes(comparison)


def test_in_a_trial_it_adds_precision_and_an_experiment_assumes_nothing_more():
    data = patients(choice=0)
    plain, adjusted = (fit(data, each).compare(horizon=1) for each in ((), ["severity"]))
    assert (adjusted.to_frame()["std_error"] < 0.9 * plain.to_frame()["std_error"]).all()
    trial = vk.experiment(
        data, time="time", event="died", arm="arm", control="placebo", horizon=1, adjust="severity"
    )
    assert_allclose(trial.to_frame()[FIGURES], adjusted.to_frame()[FIGURES])
    assert "confounding" not in repr(trial)


def test_the_hazard_ratio_is_that_of_a_cox_model_with_the_same_terms():
    data = patients().assign(ill=lambda d: d["severity"] > 0)
    ours = fit(data, ["ill"], strata="site").compare().hazard_ratios.iloc[0, 1:]
    cox = vk.cox(data, time="time", event="died", features=["arm", "ill"], strata="site")
    assert_allclose(ours.astype(float), cox.to_frame().iloc[0, 1:4].astype(float), 1e-7)


def test_strata_are_adjusted_for():
    data = patients()
    within, listed = fit(data, ["severity"], strata="site"), fit(data)
    assert_allclose(*(each.compare(horizon=1).to_frame()[FIGURES] for each in (within, listed)))


def test_a_weight_of_two_is_the_row_twice():
    data = patients(300).assign(count=np.arange(300) % 3)
    twice = data.loc[data.index.repeat(data["count"])]
    pd.testing.assert_frame_equal(fit(data, weights="count").to_frame(), fit(twice).to_frame())


def test_neither_the_order_of_rows_nor_a_unit_matters():
    data = patients(500)
    moved = data.sample(frac=1, random_state=0).assign(severity=lambda d: 1e6 * d["severity"] + 3)
    assert_allclose(*(fit(each).compare(horizon=1).to_frame()[FIGURES] for each in (data, moved)))


@pytest.mark.parametrize("distribution", ["normal", "exponential"])
def test_a_skewed_confounder_invents_no_effect(distribution):
    rng, n = np.random.default_rng(0), 20_000
    log_spend = getattr(rng, distribution)(size=n)
    log_spend -= log_spend.mean()
    treated = rng.random(n) < expit(0.8 * log_spend)
    death, seen = rng.exponential(np.exp(-0.7 * log_spend)), rng.uniform(0.5, 3, n)
    columns = {"time": np.minimum(death, seen), "died": death < seen, "arm": 1 * treated}
    data = pd.DataFrame(columns).assign(spend=100 * np.exp(1.5 * log_spend))
    area = fit(data, ["spend"]).compare(0, horizon=1).to_frame().iloc[0]
    assert abs(area["difference"]) < 2.5 * area["std_error"]


def test_competing_events_are_not_taken_for_censoring():
    data = patients()
    data["end"] = data["died"] * np.random.default_rng(1).integers(1, 3, len(data))
    each = [fit(data, event="end", event_value=k, competing=3 - k) for k in (1, 2)]
    incidences = sum(curves.at(1)["estimate"] for curves in each)
    assert_allclose(incidences, 1 - fit(data).at(1)["estimate"], atol=0.003)
    comparison = each[0].compare(horizon=1)
    assert "adjusted cumulative incidence" in each[0].headline
    assert comparison.decision == {"drug": "better"}
    assert_allclose(
        *(
            t.iloc[0, 1]
            for t in (comparison.competing_hazard_ratios, each[1].compare().hazard_ratios)
        )
    )


def test_several_groups_are_each_standardised_to_everyone():
    data = patients(3000)
    data.loc[(data["arm"] == "placebo") & (data["severity"] + np.sin(data.index) > 0), "arm"] = "x"
    data.loc[data.index % 4 == 0, "arm"] = data["arm"].replace({"placebo": "x", "x": "placebo"})
    frame = fit(data).compare(horizon=1).to_frame().set_index("group")
    assert ((frame.loc["x", "lower"] < 0) & (frame.loc["x", "upper"] > 0)).all()
    assert fit(data, ()).compare(horizon=1).decision["x"] == "worse"


def test_where_one_kind_of_subject_is_never_treated_there_is_no_verdict():
    data = patients()
    data.loc[data["severity"] < -0.4, "arm"] = "placebo"
    comparison = fit(data).compare(horizon=1)
    assert comparison.decision == {"drug": "unclear"}
    assert "too little overlap" in comparison.headline
    assert 'hardly anyone like them in it, by their "severity"' in notes(comparison)
    assert fit(data[data["severity"] > -0.4]).compare(horizon=1).decision == {"drug": "better"}


@pytest.mark.parametrize("n", [30, 2000])
def test_a_copy_of_the_group_is_refused(n):
    data = patients(n).assign(dose=lambda d: (d["arm"] == "drug") * (5 + d["severity"]))
    with pytest.raises(vk.DataError, match=r'do not overlap.*"dose"'):
        fit(data, ["dose"])


def test_small_trials_are_seldom_told_of_poor_overlap():
    warned = ["Overlap" in notes(fit(patients(60, seed, choice=0))) for seed in range(40)]
    assert sum(warned) <= 2


def test_those_who_lack_a_covariate_stay_and_those_who_lack_a_group_do_not():
    data = patients()
    data.loc[:99, "severity"], data.loc[50:149, "site"], data.loc[1990:, "arm"] = np.nan, None, None
    curves = fit(data)
    counts = curves.audit.set_index("item")["count"]
    assert counts[['rows with no "severity"', "rows with no group"]].tolist() == [100, 10]
    assert curves.summary()["n"].sum() == 1990


def test_a_group_with_no_events_stays_at_one():
    data = patients(300).assign(died=lambda d: d["died"] * (d["arm"] == "placebo"))
    curves = fit(data)
    assert (curves.to_frame().query("group == 'drug'")["estimate"] == 1).all()
    assert "not estimable" in repr(curves.compare(horizon=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "there are none"),
        ({"entry": "half"}, "does not go with `entry`"),
        ({"adjust": ["arm"]}, "is `by` too"),
        ({"adjust": ["died"]}, "is `event` too"),
        ({"by": "ward"}, "2 to 8 groups"),
        ({"by": "rare"}, 'Too few subjects are in "True"'),
        ({"weights": "many"}, "add up to at most"),
    ],
)
def test_what_cannot_be_adjusted_is_refused(options, message):
    data = patients(300).assign(half=lambda d: d["time"] / 2, many=10**6)
    with pytest.raises(vk.DataError, match=message):
        fit(data.assign(ward=data.index % 9, rare=data.index < 12), **options)


def test_charts_and_tables_say_that_they_are_adjusted():
    curves = pickle.loads(pickle.dumps(fit(patients(400))))
    scene = render(curves.chart(cumulative=True, hazard_ratio=True, medians=True))
    assert "Adjusted share who have died" in scene.texts("axis-title")
    assert "Adjusted hazard ratio" in str(scene.spec)
    band = curves.compare(horizon=1).over_time().dropna()
    assert ((band["lower"] < band["difference"]) & (band["difference"] < band["upper"])).all()
    assert curves.median_follow_up == fit(patients(400), ()).median_follow_up
