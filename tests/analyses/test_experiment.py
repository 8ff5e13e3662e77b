import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import valuekm as vk
from tests.by_hand import panel_of, random_log

START = pd.Timestamp("2025-01-06")


def trial(n=600, shares=(0.5, 0.5), gain=0.0, seed=0, entry_weeks=1):
    """Weekly values, from the baseline to week 3, and a roster."""
    rng = np.random.default_rng(seed)
    arm = np.searchsorted(np.cumsum(shares), (rng.permutation(n) + 0.5) / n)
    values = rng.lognormal(2, 0.7, (n, 1)) * rng.gamma(2, 0.5, (n, 4))
    values[:, 1:] *= 1 + (gain * (arm == 1))[:, None]
    values[rng.random(n) < 0.1] = 0
    assigned = START + pd.to_timedelta(7 * rng.integers(entry_weeks, size=n), unit="D")
    return values, pd.DataFrame(
        {"id": range(n), "arm": np.array(list("ABC"))[arm], "assigned": assigned}
    )


def log_of(values, roster):
    who, period = np.nonzero(values)
    date = roster["assigned"].to_numpy()[who] + pd.to_timedelta(7 * (period - 1), unit="D")
    return pd.DataFrame({"id": who, "date": date, "amount": values[who, period]})


def run(values, roster, weeks=20, baseline=1, **options):
    as_of = START + pd.Timedelta(days=7 * weeks - 1)
    clock = {"period": "week", "as_of": as_of, "origin": "assigned", "baseline": baseline}
    panel = panel_of(log_of(values, roster), roster=roster, **clock)
    return vk.experiment(panel, **{"arm": "arm", "control": "A", "horizon": 3} | options)


def area(result):
    return result.to_frame().set_index("measure").loc["area"]


@pytest.mark.parametrize(
    ("shares", "gain"), [((0.5, 0.5), 0.2), ((0.9, 0.1), 1), ((0.9, 0.1), -0.5)]
)
def test_the_effect_is_analysis_of_covariance_with_the_larger_variance(shares, gain):
    values, roster = trial(shares=shares, gain=gain)
    treated, total = (roster["arm"] == "B").to_numpy(), values[:, 1:].sum(axis=1)
    # With one earlier order on one day, a past is whether there was one, and its size.
    past = np.column_stack([values[:, 0], values[:, 0] > 0])
    design = np.column_stack([np.ones(len(total)), treated, past - past.mean(axis=0)])
    fit = np.linalg.lstsq(design, total, rcond=None)[0]
    residual = total - design @ fit
    unpooled = sum(residual[arm].var() / arm.sum() for arm in (treated, ~treated))
    pooled = residual.var() * (1 / treated.sum() + 1 / (~treated).sum())
    error = np.sqrt(max(pooled, unpooled)) * 598 / 596

    found = area(run(values, roster, split=dict(zip("AB", shares, strict=True)), cost=1.5))
    assert_allclose([found["control_estimate"], found["difference"]], [fit[0], fit[1] - 1.5])
    assert found["std_error"] == pytest.approx(error)
    assert found["p_value"] == pytest.approx(2 * stats.t.sf(abs(fit[1] - 1.5) / error, 598))
    assert found["upper"] == pytest.approx(fit[1] - 1.5 + stats.t.ppf(0.975, 598) * error)
    assert found["relative"] == pytest.approx((fit[1] - 1.5) / fit[0])


def test_new_users_have_no_baseline_and_those_who_never_buy_count_as_zeros():
    values, roster = trial(gain=0.3)
    means = pd.Series(values[:, 1:].sum(axis=1)).groupby(roster["arm"]).mean()
    assert area(run(values, roster, baseline=0))["difference"] == pytest.approx(
        means["B"] - means["A"]
    )
    assert area(run(values, roster).unadjusted)["difference"] == pytest.approx(
        means["B"] - means["A"]
    )


def test_one_price_for_all_leaves_nothing_to_adjust():
    values, roster = trial()
    values[:, 0] = 9.99
    assert run(values, roster).variance_removed == {"B": pytest.approx(0)}


@pytest.mark.parametrize(
    ("gain", "cost", "decision", "words"),
    [
        (0.5, 0, "better", "Ship B"),
        (-0.4, 0, "worse", "Do not ship B"),
        (0.5, 40, "worse", "net of cost"),
        (0, 0, "unclear", "remains possible"),
    ],
)
def test_the_verdict(gain, cost, decision, words):
    result = run(*trial(gain=gain), cost=cost)
    assert result.decision == {"B": decision}
    assert words in result.verdict
    assert "no effect" not in result.verdict
    assert pickle.loads(pickle.dumps(result)).verdict == result.verdict


def test_an_interim_look_waits_unless_the_evidence_is_overwhelming():
    values, roster = trial(gain=0.22, entry_weeks=4)
    early = run(values, roster, weeks=5)
    assert 0.001 < area(early)["p_value"] < 0.05
    assert early.decision == {"B": "wait"}
    assert "2025-02-16" in early.verdict  # three weeks from 27 January, the last assignment
    assert run(values, roster, weeks=5, final=True).decision == {"B": "better"}
    assert not run(values, roster, weeks=6).interim
    assert run(*trial(gain=1, entry_weeks=4), weeks=5).decision == {"B": "better"}


def test_before_anyone_reaches_the_horizon_the_whole_cost_does_not_condemn_an_arm():
    values, roster = trial(n=4000, gain=0.5)
    early = run(values, roster, weeks=1, cost=9)
    assert (early.horizon, early.decision) == (1, {"B": "wait"})
    assert area(early)["upper"] < 0
    assert run(values, roster, cost=9).decision == {"B": "better"}


def test_a_split_that_is_off_is_invalid():
    values, roster = trial(shares=(0.6, 0.4), gain=1)
    result = run(values, roster)
    assert result.tests.set_index("test")["statistic"]["split"] == pytest.approx(2 * 60**2 / 300)
    assert result.decision == {"B": "invalid"}
    assert "planned split" in result.verdict
    assert run(values, roster, split={"A": 60, "B": 40}).decision == {"B": "better"}
    assert run(values, roster, split=pd.Series({"B": 40, "A": 60})).decision == {"B": "better"}


def test_a_ramp_is_invalid_though_the_totals_fit():
    values, roster = trial()
    late = np.random.default_rng(1).random(600) < np.where(roster["arm"] == "B", 0.7, 0.3)
    roster.loc[late, "assigned"] += pd.Timedelta(days=2)
    result = run(values, roster)
    expected = stats.chi2_contingency(pd.crosstab(late, roster["arm"]), correction=False)
    assert result.tests.set_index("test")["statistic"]["ramp"] == pytest.approx(expected.statistic)
    assert result.decision == {"B": "invalid"}
    assert "ramp" in result.verdict


def test_several_arms_are_adjusted_for_their_number():
    values, roster = trial(shares=(1 / 3,) * 3, gain=0.2)
    found = area(run(values, roster)).iloc[0]
    alone = 2 * stats.t.sf(abs(found["difference"]) / found["std_error"], 398)
    assert found["p_value"] == pytest.approx(1 - (1 - alone) ** 2)
    costs = area(run(values, roster, cost={"B": 1, "C": 2}))["difference"].to_numpy()
    assert_allclose(area(run(values, roster))["difference"] - costs, [1, 2])


def test_segments_are_experiments_of_their_own_with_one_test_between_them():
    new = np.arange(2000) % 2 == 0
    values, roster = trial(n=2000, gain=0.6 * new)
    result = run(values, roster.assign(new=new), by="new")
    alone = [area(run(values[rows], roster[rows].assign(id=range(1000)))) for rows in (~new, new)]
    assert_allclose(
        result.segments["difference"], [part["difference"] for part in alone], rtol=0.01
    )
    q = (alone[0]["difference"] - alone[1]["difference"]) ** 2 / sum(
        p["std_error"] ** 2 for p in alone
    )
    assert result.tests.set_index("test")["statistic"]["segments"] == pytest.approx(q, rel=0.02)
    assert "differs between segments" in result.verdict
    values, roster = trial(gain=0.3)
    assert "none should be singled out" in run(values, roster.assign(x=new[:600]), by="x").verdict


def test_an_arm_known_only_from_a_later_order_is_not_trusted():
    values, roster = trial()
    values[:100, 0] = 0
    log = log_of(values, roster).merge(roster[["id", "arm"]])
    clock = {"period": "week", "origin": START, "as_of": "2025-01-26", "keep": "arm"}
    result = vk.experiment(panel_of(log, **clock), arm="arm", control="A", horizon=3)
    assert sum(result.assignment.counts.values()) == (values[:, 0] > 0).sum()
    with pytest.raises(vk.DataError, match="only those who bought"):
        vk.experiment(
            panel_of(log[log["date"] >= START], **clock), arm="arm", control="A", horizon=3
        )


def test_customers_without_an_arm_are_left_out_and_counted():
    values, roster = trial()
    roster.loc[:9, "arm"] = None
    result = run(values, roster)
    assert list(result.decision) == ["B"]
    assert result.audit.set_index("item")["count"]["customers left out: no arm"] == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "Z"}, 'No arm "Z"'),
        ({"arm": "cohort"}, "from 2 to 50 arms"),
        ({"horizon": 0}, "whole number"),
        ({"split": {"A": 1}}, "a share above 0 for each arm"),
        ({"cost": "a lot"}, "must be a number, and `cost` is"),
        ({"cost": [1, 2]}, "must be a number, and `cost` is"),
        ({"split": [np.inf, 1]}, "a share above 0 for each arm"),
        ({"horizon": 10**6}, "whole number"),
        ({"weeks": 0}, "reached the horizon on 2025-01-26"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(vk.DataError, match=message):
        run(*trial(), **options)


def test_a_panel_without_an_origin_is_refused():
    with pytest.raises(vk.DataError, match="needs a panel with an `origin`"):
        vk.experiment(panel_of(random_log(0)), arm="cohort", control="2024-01", horizon=2)


def test_the_simulated_example_finds_the_gain_that_was_built_in():
    orders, roster = vk.datasets.ecommerce_experiment()
    columns = {"customer": "customer", "date": "date", "value": "amount"}
    panel = vk.Panel.from_transactions(orders, **columns, roster=roster, origin="assigned")
    found = area(vk.experiment(panel, arm="arm", control="control", horizon=6))
    months_active = [(1 - np.exp(-6 * rate)) / rate for rate in (0.04, 0.06)]
    truth = 1.05 * months_active[0] / months_active[1] - 1
    assert 0 < found["relative_lower"] < truth < found["relative_upper"]


def test_an_interim_look_does_not_rest_on_the_first_few_to_finish():
    values, roster = trial()
    first = roster.groupby("arm").head(2).index
    roster.loc[~roster.index.isin(first), "assigned"] += pd.Timedelta(weeks=2)
    values[first, 1:] = np.where(roster.loc[first, ["arm"]] == "B", 500, 1)
    assert run(values, roster, weeks=2).decision == {"B": "wait"}
    assert run(values, roster, weeks=4).horizon == 2
    assert run(values, roster, weeks=4, final=True).decision == {"B": "wait"}


def test_the_running_effect_starts_at_the_cost_and_ends_at_the_verdict():
    values, roster = trial(shares=(1 / 3,) * 3, gain=0.5)
    result = run(values, roster, baseline=0, cost={"B": 4, "C": 1})
    so_far = pd.DataFrame(values[:, 1:].cumsum(axis=1)).groupby(roster["arm"]).mean()
    running = result.running_effect().set_index(["group", "time"])
    for arm, cost in (("B", 4), ("C", 1)):
        expected = np.append(0, so_far.loc[arm] - so_far.loc["A"]) - cost
        assert_allclose(running.loc[arm, "difference"], expected)
    assert_allclose(running.xs(3, level="time"), area(result)[["difference", "lower", "upper"]])
    assert "so far, net of cost" in result.chart(cumulative=True).to_json()


@pytest.mark.parametrize(("each", "given"), [(2, False), (3, True)])
def test_a_segment_of_one_or_two_in_an_arm_has_no_effect_to_show(each, given):
    values, roster = trial()
    few = roster.index.isin(roster.groupby("arm").head(each).index)
    result = run(values, roster.assign(shop=np.where(few, "tiny", "large")), by="shop")
    assert result.segments["difference"].notna().tolist() == [True, given]


def test_a_row_with_no_amount_shows_the_arm_only_if_it_comes_before_the_origin():
    values, roster = trial(gain=0.3)
    bought = log_of(values, roster).merge(roster[["id", "arm"]])
    clock = {"period": "week", "origin": START, "as_of": "2025-01-26", "keep": "arm"}
    visits = roster.assign(date=START - pd.Timedelta(days=1), amount=np.nan)
    panel = panel_of(pd.concat([visits, bought]), **clock)
    found = vk.experiment(panel, arm="arm", control="A", horizon=3)
    pd.testing.assert_frame_equal(found.to_frame(), run(values, roster).to_frame())
    later = bought[bought["date"] >= START]
    with_further_lines = panel_of(pd.concat([later, later.assign(amount=np.nan)]), **clock)
    with pytest.raises(vk.DataError, match="only those who bought"):
        vk.experiment(with_further_lines, arm="arm", control="A", horizon=3)


@pytest.mark.parametrize(
    ("gain_of_c", "headline"),
    [
        (0.5, "each brings in more than A, and we cannot tell which is best."),
        (1.2, "Ship C: it brings in more than A and B."),
    ],
)
def test_two_winning_arms_are_compared_with_each_other(gain_of_c, headline):
    values, roster = trial(n=3000, shares=(1 / 3,) * 3, gain=0.5)
    values[roster["arm"] == "C", 1:] *= 1 + gain_of_c
    result = run(values, roster)
    assert result.decision == {"B": "better", "C": "better"}
    assert result.headline.endswith(headline)


def test_any_arm_can_be_the_control_with_the_same_costs():
    values, roster = trial(shares=(1 / 3,) * 3, gain=0.2)
    costs = {"B": 1, "C": 4}
    b, c = area(run(values, roster, cost=costs))["difference"]
    against_b = run(values, roster, cost=costs, control="B")
    assert_allclose(area(against_b)["difference"], [-b, c - b])
    assert "is 1.00 in B, 4.00 in C." in against_b.verdict
    for forgetful in ({"B": 1}, {"B": 1, "A": 0}):
        with pytest.raises(vk.DataError, match='cost of "C" must'):
            run(values, roster, cost=forgetful)


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize(("sign", "verdict"), [(1, "worse"), (-1, "better")])
def test_only_the_effect_at_the_horizon_decides(final, sign, verdict):
    values, roster = trial(n=6000)
    values[roster["arm"] == "B", 1:] *= 1 + sign * np.array([0.4, -0.5, -0.5])
    early = run(values, roster, weeks=1, final=final)
    assert sign * area(early)["difference"] > 0
    assert area(early)["p_value"] < 0.001
    assert early.decision == {"B": "wait"}
    assert "only the effect so far" in early.verdict
    assert run(values, roster, weeks=3, final=final).decision == {"B": verdict}


@pytest.mark.parametrize("share", [0.5, 0.3])
def test_arms_that_differed_before_the_test_are_invalid_whatever_their_sizes(share):
    values, roster = trial(n=2000)
    chosen = values[:, 0] * np.random.default_rng(1).lognormal(0, 1, 2000)
    roster["arm"] = np.where(chosen > np.quantile(chosen, 1 - share), "B", "A")
    values[(roster["arm"] == "A").idxmax()] = 1e6  # one whale must not hide it
    result = run(values, roster)
    assert result.decision == {"B": "invalid"}
    assert "differed before the test" in result.verdict
    assert "split" not in result.verdict


def test_the_baseline_check_is_savages_rank_test():
    values, roster = trial(n=3000)
    values[:, 0] = np.random.default_rng(0).exponential(1 + 0.1 * (roster["arm"] == "B"))
    scores = np.cumsum(1 / np.arange(3000, 0, -1))[stats.rankdata(values[:, 0]).astype(int) - 1]
    z = (scores - 1)[roster["arm"] == "B"].sum() / np.sqrt(750 * scores.var(ddof=1))
    found = run(values, roster).tests.set_index("test")["statistic"]["baseline"]
    assert np.sqrt(found) == pytest.approx(abs(z), rel=0.01)


def test_the_finding_names_the_segments_that_a_winner_harms():
    device = np.resize(["mobile"] * 6 + ["desktop", "tablet", "tv"], 18_000)
    gains = pd.Series(device).map({"mobile": 0.6, "desktop": -0.3, "tablet": -0.4, "tv": 0})
    values, roster = trial(n=18_000, gain=gains.to_numpy())
    result = run(values, roster.assign(device=device), by="device")
    assert result.headline == (
        "Ship B: it brings in more than A. But B clearly loses in desktop and tablet."
    )


def test_a_harmed_segment_is_named_and_drawn_though_it_is_not_among_the_largest():
    shop = np.r_[np.arange(22_000) % 11, [11] * 1500]
    values, roster = trial(n=len(shop), gain=np.where(shop == 11, -0.6, 0.3))
    result = run(values, roster.assign(shop=[f"s{number}" for number in shop]), by="shop")
    assert result.headline.endswith("But B clearly loses in s11.")
    assert "s11" in str(result.segments_figure().make_spec())
