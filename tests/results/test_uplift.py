import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import valuekm as vk
from tests.charts.scene import render
from tests.targeting.trials import money, offered, offers, shop, two_kinds, uplift
from valuekm.core import progress

NUMBERS = np.arange(400) // 2
DAYS = pd.Timestamp("2025-01-01") + pd.to_timedelta(NUMBERS, unit="D")


@pytest.fixture(scope="module")
def found():
    return uplift(two_kinds(), unit="day")


def decided_by(values, gains):
    """The rules for a trial in which treatment saves those who gain, and kills the rest."""
    arm = np.arange(len(values)) % 2
    dies = np.asarray(gains) != arm
    trial = pd.DataFrame({"x": values, "arm": arm, "time": 20 - 15 * dies, "event": dies})
    return uplift(trial, control=0, model="tree").rules


@pytest.mark.parametrize(
    ("values", "gains", "expected"),
    [
        (NUMBERS, NUMBERS > 120, ["x > 120", "x ≤ 120"]),
        (NUMBERS % 2, NUMBERS % 2, ["x = 1", "x = 0"]),
        (np.array(["no", "yes"])[NUMBERS % 2], NUMBERS % 2, ["x is yes", "x is no"]),
        (DAYS, NUMBERS > 58, ["x > 2025-02-28", "x ≤ 2025-02-28"]),
        (np.array(list("abcd"))[NUMBERS % 4], NUMBERS % 4 == 2, ["x is c", "x is not c"]),
        (
            np.where(NUMBERS % 3, NUMBERS, np.nan),
            NUMBERS % 3 == 0,
            ["x is missing", "x is not missing"],
        ),
        (
            np.where(NUMBERS < 20, np.nan, NUMBERS),
            NUMBERS > 150,
            ["x > 150", "x ≤ 150 (or missing)"],
        ),
    ],
)
def test_a_tree_prints_as_rules_in_the_features_own_terms(values, gains, expected):
    rules = decided_by(values, gains)
    assert rules["rule"].tolist() == expected
    assert rules["subjects"].tolist() == [np.sum(gains), 400 - np.sum(gains)]
    assert rules["uplift"].tolist() == pytest.approx([1, -1], abs=0.05)
    assert rules["recommend"].tolist() == [1, 0]


def test_the_last_level_of_a_category_is_named():
    users = offers(3000)
    rules = offered(users, features="kind", model="tree").rules
    assert set(rules["rule"]) == {"kind is reads", "kind is talks", "kind is neither"}


def test_a_band_is_one_condition():
    assert decided_by(NUMBERS, (NUMBERS > 50) & (NUMBERS <= 150))["rule"][0] == "50 < x ≤ 150"


def test_a_cut_in_an_id_like_number_is_nobodys_id():
    assert decided_by(70_000_013 + 997 * NUMBERS, NUMBERS > 120)["rule"][0] == "x > 70120000"


def test_printing_gives_the_verdict_the_policies_and_the_rules(found):
    text = str(found)
    assert text.startswith("Target: giving arm B only where")
    assert all(words in text for words in ("after 10 days", "treat none", "kind is"))


def test_a_verdict_to_target_says_whom_and_what_that_gains(found):
    assert found.headline.endswith("That is mainly where kind is gains.")
    truth = (np.exp(-1) - np.exp(-3)) / 2  # sparing the half who lose
    assert 0 < found.advantage.lower < truth
    assert found.advantage.estimate == pytest.approx(truth, abs=0.04)
    assert f"gains {found.gain_text(found.advantage.estimate)} over treating every" in found.verdict


def test_a_rules_interval_holds_its_true_uplift_and_is_shown_net_of_cost():
    costly = uplift(two_kinds(), cost=0.1)
    rules, truth = costly.rules, np.exp([-0.2, -3]) - np.exp(-1)
    assert (rules["lower"] < truth).all()
    assert (truth < rules["upper"]).all()
    assert (rules["upper"] - rules["lower"] < 0.3).all()
    shown = costly.rules_grid().frame["Uplift net of cost (percentage points)"]
    assert float(shown[0]) == pytest.approx(100 * rules["uplift"][0] - 10, abs=0.06)


def test_no_group_is_singled_out_where_the_effect_is_not_shown_to_vary():
    idle = uplift(two_kinds(rates=((0.1, 0.1),) * 2))
    assert not idle.varies
    assert "Model favours" not in str(idle)


def test_a_model_that_is_all_but_constant_has_one_rule():
    found = uplift(two_kinds(rates=((0.1, 0.05),) * 2), model=Ridge(alpha=1e6))
    assert found.rules["rule"].tolist() == ["everyone"]
    assert 'treats everyone, so its curve lies on that of "treat all"' in found.grid().caption


def test_the_tests_table_has_the_deciding_tests_and_the_published_ones(found):
    tests = found.tests.set_index(["test", "group"]).sort_index()
    assert found.p_value == tests.loc["beats", "p_value"].max()
    model, _, none = found.policy.at([10]).itertuples()
    naive = (model.estimate - none.estimate) ** 2 / (model.std_error**2 + none.std_error**2)
    assert tests.loc[("naive", "treat none"), "statistic"] == pytest.approx(naive)
    assert {"varies", "censoring", "log"} < set(found.tests["test"])


@pytest.mark.parametrize(
    ("more", "low", "high", "words"),
    [(0, 0.05, 1, "do not show"), (22, 0.01, 0.05, "some sign"), (60, 0, 0.005, "differs between")],
)
def test_the_words_on_censoring_agree_with_the_tests_under_them(more, low, high, words):
    # The arms are copies of each other, except that some more of the treated are lost.
    arm = two_kinds(300).query("time > 0.1").sort_values("age", ignore_index=True)
    lost = arm.index.isin(np.linspace(0, len(arm) - 1, more).astype(int))
    other = arm.assign(time=arm["time"].mask(lost, 0.1), event=arm["event"] & ~lost)
    fit = uplift(pd.concat([arm.assign(arm="A"), other.assign(arm="B")]))
    assert low < min(test.p_value for test in fit.study.censoring_tests[1:]) <= high
    assert words in fit.censoring_grid().caption


def test_the_first_split_is_the_results_own_and_the_others_differ():
    noisy = uplift(two_kinds(400), model="knn", k=1)
    splits = noisy.splits(3)
    assert splits["estimate"][0] == noisy.summary()["estimate"][0]
    assert splits["estimate"].nunique() == 3


def test_the_gain_peaks_where_those_who_gain_run_out_and_ends_at_the_average(found):
    gain = found.gain().set_index("share")["gain"]
    assert gain.idxmax() == pytest.approx(0.5, abs=0.06)
    assert gain.iloc[[0, -1]].tolist() == pytest.approx([0, found.average.estimate])


def test_the_policy_chart_marks_the_horizon_and_draws_the_model_dashed(found):
    assert found.figure().make_spec().options.items() >= {
        ("horizon", 10),
        ("dashed", "follow the model"),
    }
    assert "horizon" in render(found.chart()).texts("mark")


def test_the_charts_draw_their_lines_and_points(found):
    assert len(render(found.chart()).lines()) == 3
    assert len(render(found.chart("gain")).lines()) == 2
    assert len(render(found.chart("who")).marks("symbol")) == len(found.rules)
    assert len(render(money(shop(200), model="knn").chart()).lines()) == 3
    with pytest.raises(vk.DataError, match='Did you mean "gain"'):
        found.chart("gains")


@pytest.mark.parametrize(
    ("terminal", "content", "shown"),
    [
        (True, None, True),
        (False, None, False),
        (False, {"allow_stdin": True}, True),
        (True, {"allow_stdin": False}, False),
    ],
)
def test_a_progress_bar_is_shown_only_to_someone_watching(
    monkeypatch, capsys, terminal, content, shown
):
    import_module("tqdm.auto")  # it must meet the real IPython
    kernel = content and SimpleNamespace(get_parent=lambda: {"content": content})
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=kernel))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "DELAY", 0)
    assert len(uplift(two_kinds(200), model="knn").scores) == 200
    assert ("Scoring out of fold" in capsys.readouterr().err) == shown
