"""`vk.cox`: against R, and where a Cox model cannot be taken at its word."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk
from tests.charts.scene import render
from tests.estimators.test_cox import STUDIES

FIGURES = ["estimate", "lower", "upper", "p_value"]


def of_study(name, **changes):
    study = STUDIES[name]
    return vk.cox(pd.DataFrame(study["data"]), **study["call"] | changes)


def simulated(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "plan": rng.choice(["a", "b", "c"], n)})
    death = rng.exponential(np.exp(-0.5 * data["x"] - 0.7 * (data["plan"] == "b")))
    return data.assign(time=death.clip(max=1), event=death < 1, noise=rng.normal(size=n))


def fit(data, features=("x", "plan"), **options):
    return vk.cox(data, time="time", event="event", features=list(features), **options)


def cautions(found):
    return {line.item: line.detail for line in found.cautions}


@pytest.mark.parametrize("name", STUDIES)
def test_ratios_and_tests_agree_with_r(name):
    study, found = STUDIES[name], of_study(name)
    assert found.robust == study["robust"]
    assert_allclose(found.to_frame()[FIGURES], study["ratios"], 1e-6)
    tests = found.tests.set_index(["test", "feature"]).sort_index()
    order = [*study["call"]["features"], "all"]
    assert_allclose(tests.loc["proportional_hazards"].loc[order], study["proportional"], 1e-6)
    for test in ["wald"] if study["robust"] else ["wald", "likelihood_ratio"]:
        assert tests.loc[(test, "all"), "statistic"] == pytest.approx(study[test], rel=1e-6)


def test_repeated_infections_get_the_robust_interval():
    found = of_study("cgd")
    assert found.to_frame().loc[0, ["lower", "upper"]].tolist() == pytest.approx(
        [0.1815, 0.6164], abs=5e-5
    )
    assert (found.subjects, found.events) == (128, 76)
    assert "0.33 for rIFN-g against placebo (95% interval 0.18 to 0.62)" in found.headline


def test_repeated_events_without_the_id_are_pointed_out():
    assert 'id="id"' in cautions(of_study("cgd", id=None))["ids with several events"]


def test_few_clusters_are_pointed_out_and_one_is_refused():
    assert "too narrow" in cautions(of_study("cgd_centres"))["clusters"]
    with pytest.raises(vk.DataError, match="has one value"):
        fit(simulated().assign(site=1), cluster="site")


def test_cutting_follow_up_in_two_changes_nothing():
    data = simulated().rename_axis("who").reset_index()
    cut = data["time"] / 2
    pieces = pd.concat([data.assign(at=0, time=cut, event=False), data.assign(at=cut)])
    found = fit(pieces, entry="at", id="who")
    assert_allclose(found.to_frame()[FIGURES], fit(data).to_frame()[FIGURES], 1e-9)
    assert found.subjects == len(data)


@pytest.mark.parametrize("entry", [None, "at"])
def test_a_subject_cannot_be_at_risk_twice_at_once(entry):
    data = simulated().assign(who=[0, *range(599)], at=0)
    with pytest.raises(vk.DataError, match="two rows at once") as error:
        fit(data, id="who", entry=entry)
    assert error.value.options["cluster"] == ["who"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e7, 0), (1, 1e6)])
def test_the_unit_and_origin_of_a_number_do_not_matter(scale, shift):
    data = simulated()
    plain, moved = fit(data), fit(data.assign(x=data["x"] * scale + shift))
    assert_allclose(moved.to_frame()["p_value"], plain.to_frame()["p_value"], 1e-6)
    assert moved.grid().frame["Hazard ratio"].equals(plain.grid().frame["Hazard ratio"])


def test_a_large_number_is_quoted_per_a_round_step():
    found = of_study("gbsg")
    row = found.grid().frame.set_index("Feature").loc["pgr"]
    assert row["Comparison"] == "per 100 units"
    assert found.grid().frame["Comparison"][0] == "1 against 0"
    assert float(row["Hazard ratio"]) == round(STUDIES["gbsg"]["ratios"][4][0] ** 100, 2)


def test_terms_follow_the_features_and_a_control_is_the_reference():
    data = simulated().replace({"plan": {"c": "Placebo", "b": "B", "a": "A"}})
    found = fit(data, ["noise", "plan", "x"])
    assert found.to_frame()["term"].tolist() == ["noise", "plan = A", "plan = B", "x"]
    assert list(found.to_frame()) == ["term", *FIGURES]
    assert found.references == {"plan": "Placebo"}


def test_a_reference_makes_a_number_a_category():
    data = simulated()
    coded = fit(
        data.assign(plan=data["plan"].map({"a": 1, "b": 2, "c": 3})), reference={"plan": "2"}
    )
    assert coded.to_frame()["term"].tolist() == ["x", "plan = 1", "plan = 3"]
    assert coded.to_frame()["estimate"][1] == pytest.approx(1 / fit(data).to_frame()["estimate"][1])


def test_dates_give_what_their_days_give():
    data = simulated().assign(time=lambda d: np.ceil(d["time"] * 100))
    data["joined"] = pd.Timestamp("2024-06-01") - pd.to_timedelta(100, "D")
    data["left"] = (data["joined"] + pd.to_timedelta(data["time"], "D")).where(data["event"])
    dated = vk.cox(data, start="joined", end="left", as_of="2024-06-01", features=["x", "plan"])
    pd.testing.assert_frame_equal(dated.to_frame(), fit(data).to_frame())


def test_arrays_need_no_table():
    data = simulated()
    loose = vk.cox(time=data["time"], event=data["event"], features=data[["x", "plan"]])
    pd.testing.assert_frame_equal(loose.to_frame(), fit(data).to_frame())
    matrix = vk.cox(
        time=data["time"], event=data["event"], features=data[["x", "noise"]].to_numpy()
    )
    rest = data.columns.drop(["time", "event", "plan"])
    named = vk.cox(data, time="time", event="event", features=rest)
    assert_allclose(matrix.to_frame()[FIGURES], named.to_frame()[FIGURES])


def test_one_wild_value_is_pointed_out():
    data = simulated()
    data.loc[5, "noise"] = 9999
    assert '"noise"' in cautions(fit(data, ["x", "noise"]))["features with an outlier"]


def test_a_panel_is_sent_to_its_lapses():
    with pytest.raises(vk.DataError, match=r"panel\.lapses"):
        vk.cox(vk.Panel.from_matrix([[1, 2], [3, 0]]), features=["plan"])


def test_several_kinds_of_ending_ask_for_competing():
    with pytest.raises(vk.DataError) as error:
        of_study("pbc", competing=None)
    assert "competing" in error.value.options
    assert "cause-specific hazard" in of_study("pbc").headline
    assert "cause-specific" not in of_study("pbc", competing=[]).headline


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_with_no_events_has_no_ratio_and_the_rest_are_at_their_limits(level):
    data = simulated()
    data["event"] &= data["plan"] != level
    found = fit(data)
    table = found.to_frame().set_index("term")
    assert table.loc[f"plan = {level}"].isna().all()
    assert_allclose(table.dropna(), fit(data[data["plan"] != level]).to_frame()[FIGURES], 1e-5)
    assert f"plan = {level}" in cautions(found)["levels with no events"]
    assert f"no finite ratio for plan = {level}" in found.headline


@pytest.mark.parametrize("entry", [None, "at"])
def test_a_copy_of_the_event_is_named_as_separation(entry):
    data = simulated().assign(cancelled=lambda d: d["event"], at=lambda d: d["time"] * 0.3)
    found = fit(data, ["noise", "cancelled"], entry=entry)
    assert found.to_frame()["estimate"].isna().tolist() == [False, True]
    assert "cancelled" in cautions(found)["terms with no finite ratio"]
    assert "no finite ratio for cancelled" in found.headline


@pytest.mark.parametrize("n", [12, 600])
def test_a_number_that_orders_the_events_is_refused_as_separation(n):
    data = simulated(n).query("event").assign(tenure=lambda d: 3 * d["time"])
    with pytest.raises(vk.DataError, match=r'"tenure".*separation'):
        fit(data, ["tenure"])


def test_collinear_and_constant_terms_are_named_and_leave_the_rest_as_they_were():
    data = simulated().assign(twice=lambda d: 2 * d["x"] + 1, same=0.1, word="w")
    data = data.assign(is_b=data["plan"] == "b", site=np.arange(600) % 7 / 10)
    data["size"] = data["site"] * 3
    features = ["x", "twice", "same", "plan", "is_b", "word", "size"]
    found = fit(data, features, strata="site")
    expected = fit(data, strata="site").to_frame()
    assert_allclose(found.to_frame().dropna()[FIGURES], expected[FIGURES], 1e-9)
    assert '"twice", "same", "is_b", "word", "size"' in cautions(found)["collinear terms"]


def test_too_few_events_are_refused_and_few_are_pointed_out():
    data = simulated()
    for events in (0, 3):
        with pytest.raises(vk.DataError, match="too few events"):
            fit(data.assign(event=data.index < events))
    assert "events per hazard ratio" in cautions(fit(data.assign(event=data.index < 20)))
    assert not cautions(fit(data))


def test_a_ratio_that_changes_is_called_an_average():
    found = of_study("veteran")
    assert "karno" in cautions(found)["hazards not proportional"]
    assert "on average over time" in found.headline


def test_among_many_idle_features_the_luckiest_is_not_a_finding():
    data = simulated().join(pd.DataFrame(np.random.default_rng(1).normal(size=(600, 40))))
    found = fit(data, range(40))
    assert found.to_frame()["p_value"].min() < 0.05
    assert found.headline.startswith("We cannot tell")
    assert "most clearly linked to x" in fit(data, [*range(40), "plan", "x"]).headline


def test_an_idle_category_with_many_rare_levels_is_seldom_a_finding():
    shares = np.arange(1, 31) ** -1.5
    findings = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        time, town = rng.exponential(3, 600), rng.choice(30, 600, p=shares / shares.sum())
        found = vk.cox(time=time.clip(max=1), event=time < 1, features=pd.Categorical(town))
        findings += not found.headline.startswith("We cannot tell")
    assert findings <= 6


def test_a_sparse_category_is_tested_by_the_fall_in_likelihood_without_it():
    data = simulated()
    data.loc[:9, "plan"] = "rare"
    whole, rest = (
        fit(data, features)
        .tests.set_index(["test", "feature"])
        .loc["likelihood_ratio", "statistic"]
        for features in (["x", "plan"], ["x"])
    )
    assert whole["plan"] == pytest.approx(whole["all"] - rest["all"])


def test_rows_that_lack_a_feature_are_counted():
    found = of_study("lung")
    counts = found.audit.set_index("item")["count"]
    assert counts[['rows with no "ph.ecog"', 'rows with no "wt.loss"']].tolist() == [1, 14]
    assert counts["rows used"] == found.subjects == 213


def test_a_row_that_lacks_two_features_is_counted_once_and_both_lines_own_up_to_it():
    data = simulated()
    data.loc[:9, "x"], data.loc[7:11, "plan"] = np.nan, None
    audit = vk.cox(data, time="time", event="event", features=["x", "plan"]).audit
    first, second = audit[audit["item"].str.startswith("rows with no")].itertuples(index=False)
    assert (first[1], second[1]) == (10, 2)
    assert "also missing" not in first.detail
    assert "also missing in 3 that had already been left out" in second.detail


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": []}, "is empty"),
        ({"features": ["x", "time"]}, "is `time` too"),
        ({"features": ["name"]}, "600 different labels"),
        ({"features": ["plna"]}, 'Did you mean "plan"'),
        ({"reference": {"plan": "z"}}, 'No "plan" level "z"'),
        ({"reference": {"noise": 1}}, 'No feature "noise"'),
        ({"reference": "a"}, "gives a feature and its level"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(options, message):
    with pytest.raises(vk.DataError, match=message):
        fit(simulated().assign(name=[f"n{i}" for i in range(600)]), **options)


def test_a_level_of_two_subjects_can_be_withheld():
    data = simulated().sort_values("time").reset_index(drop=True)
    data.loc[[50, 90], "plan"] = "Andorra"
    found = fit(data)
    assert "Andorra" in repr(found)
    shown = found.withheld()
    assert "Andorra" not in f"{shown!r} {shown.chart().to_json()} {shown.audit} {shown.to_frame()}"
    assert len(shown.to_frame()) == 3


def test_the_forest_plot_has_each_term_under_its_feature():
    found = pickle.loads(pickle.dumps(fit(simulated())))
    scene = render(found.chart())
    assert {"x, per unit", "plan, against a", "b", "c"} <= set(scene.texts("mark"))
    places = [point["x"] for point in scene.marks("symbol")]
    assert np.corrcoef(places, np.log(found.to_frame()["estimate"]))[0, 1] == pytest.approx(1)


def test_features_that_share_a_clear_effect_are_not_said_to_show_none():
    data = simulated()
    data["twin"] = data["x"] + 0.02 * data["noise"]
    found = fit(data, ["x", "twin"])
    assert found.to_frame()["p_value"].min() > 0.05
    assert found.headline.startswith("Taken together, x and twin are linked")


def test_a_time_from_during_follow_up_is_refused_as_a_feature_and_as_an_adjustment():
    data = simulated()
    relapse = np.random.default_rng(1).exponential(0.3, len(data))
    data["relapse"] = np.where(relapse < data["time"], relapse, np.nan)
    outcome = {"time": "time", "event": "event", "adjust": ["relapse"]}
    for call in (
        lambda: fit(data, ["x", "relapse"]),
        lambda: vk.kaplan_meier(data, by="plan", **outcome),
        lambda: vk.experiment(data, arm="plan", control="a", horizon=1, **outcome),
    ):
        with pytest.raises(vk.DataError, match='"relapse" looks like a time from during'):
            call()
    assert fit(data.assign(relapse=relapse), ["relapse"]).subjects == 600


def test_an_age_at_entry_is_pointed_to_late_entry_and_each_advice_works():
    data = simulated()
    data["age"] = np.random.default_rng(1).uniform(0, 2, len(data))
    data["time"] += data["age"]
    with pytest.raises(vk.DataError, match=r"smaller unit.*give it as `entry`"):
        fit(data, ["x", "age"])
    assert fit(data, ["x"], entry="age").subjects == 600
    assert fit(data.assign(age=data["age"] * 12), ["x", "age"]).subjects == 600


def test_repeated_ids_are_pointed_to_the_options_that_allow_for_them():
    with pytest.raises(vk.DataError, match=r"repeats a subject.*`cluster`.*`entry` and `id`"):
        fit(simulated().assign(id=np.arange(600) // 2))


def test_lapses_bring_their_own_time_event_and_words():
    log = {"customer": "customer", "date": "date", "value": "amount", "keep": "cds"}
    lapses = vk.Panel.from_transactions(vk.datasets.ecommerce(), **log).lapses(after=3)
    found = vk.cox(lapses, features=["cds"])
    assert found.to_frame().equals(fit(lapses, ["cds"]).to_frame())
    assert found.members == "customers"
