import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import valuekm as vk
from tests.by_hand import orders, panel_of, random_matrix

NAN = np.nan


def grouped(values, groups, function=vk.customer_value):
    return function(vk.Panel.from_matrix(values, {"g": groups}), by="g")


def test_tables_have_the_documented_columns():
    curves = grouped(random_matrix(0), [1, 2] * 30)
    points = ["group", "time", "estimate", "std_error", "lower", "upper", "n"]
    assert list(curves.to_frame()) == [*points, "observed", "thin"]
    assert list(curves.at([1, 2])) == points
    assert list(curves.area(2)) == ["group", "horizon", *points[2:6]]
    assert list(curves.quantile(0.5)) == ["group", "q", "estimate", "lower", "upper"]
    assert curves.at(1)["group"].tolist() == [1, 2]


def test_changing_a_table_does_not_change_the_result():
    curves = grouped(random_matrix(0), [1] * 60)
    before, frame = curves.to_frame(), curves.to_frame()
    frame.loc[:, "estimate"] = 0.0
    pd.testing.assert_frame_equal(curves.to_frame(), before)
    with pytest.raises(dataclasses.FrozenInstanceError):
        curves.level = 0.5


def test_a_group_that_ends_early_gives_nan_and_an_audit_line():
    values = [[4, 2, 1], [4, 2, 3], [6, 1, 1], [2, 1, 1], [5, 5, NAN], [3, 1, NAN]]
    curves = grouped(values, list("aabbcc"))
    assert_allclose(curves.at(2)["estimate"], [2, 1, NAN])
    assert_allclose(curves.area(3)["estimate"], [8, 6, NAN])
    comparison = curves.compare("a", 3)
    assert comparison.to_frame()["difference"][[0, 2]].tolist() == pytest.approx(
        [-2, NAN], nan_ok=True
    )
    assert comparison.decision["c"] == "unclear"
    for result in (curves, comparison):
        assert '"c"' in result.audit.set_index("item")["detail"]["groups that end early"]
    with pytest.raises(vk.DataError, match="largest usable horizon is 3"):
        curves.area(4)
    with pytest.raises(vk.DataError, match="largest usable horizon is 2"):
        curves.compare("c", 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.at([-1]), "from 0 up"),
        (lambda c: c.at("soon"), "from 0 up"),
        (lambda c: c.at([1, [2, 3]]), "from 0 up"),
        (lambda c: c.quantile([]), "between 0 and 1"),
        (lambda c: c.area(1.5), "whole periods"),
        (lambda c: c.area(0), "above 0"),
        (lambda c: c.quantile(50), "between 0 and 1"),
        (lambda c: c.compare(), "one group"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(vk.DataError, match=message):
        call(grouped(random_matrix(0), [1] * 60))


def test_small_groups_are_pooled_by_fitting_them_as_one():
    groups = np.repeat(np.arange(12), np.arange(20, 8, -1))
    values = random_matrix(0, len(groups))
    pooled = grouped(values, groups).largest().to_frame()
    assert pooled["group"].unique().tolist() == [*range(8), "(other)"]
    expected = vk.customer_value(vk.Panel.from_matrix(values[groups >= 8])).to_frame()
    columns = ["estimate", "std_error", "n"]
    assert_allclose(pooled[pooled["group"] == "(other)"][columns], expected[columns])
    assert 11 in grouped(values, groups).largest(keep=11).groups


def test_a_headline_rests_neither_on_a_few_nor_on_one_cohort():
    values = np.ones((40, 13))
    values[19:, 5:] = NAN
    assert "After 3 periods" in vk.revenue_retention(vk.Panel.from_matrix(values)).headline
    values[19:, 1:] = NAN
    assert "too few" in vk.revenue_retention(vk.Panel.from_matrix(values)).headline
    rows = [(i, f"{m:02d}-01", 1) for i in range(60) for m in range(1 + i % 2, 8)]
    assert (
        "After 3 months"
        in vk.revenue_retention(panel_of(orders(*rows), as_of="2025-07-31")).headline
    )


def test_restricted_means_are_compared_as_independent_normals():
    rng = np.random.default_rng(0)
    arm = np.arange(300) % 3 == 0
    curves = vk.kaplan_meier(time=rng.exponential(1 + arm), event=rng.random(300) < 0.8, by=arm)
    (base, other), errors = curves.area(2)["estimate"], curves.area(2)["std_error"]
    comparison = curves.compare(False, 2)
    found, error = comparison.to_frame().iloc[0], np.hypot(*errors)
    assert_allclose([found["difference"], found["std_error"]], [other - base, error])
    assert found["p_value"] == pytest.approx(2 * stats.norm.sf((other - base) / error))
    # Fieller's limits are the ratios at which the test of "other = ratio × base" just rejects.
    for ratio in 1 + found[["relative_lower", "relative_upper"]].to_numpy(float):
        z = (other - ratio * base) / np.hypot(errors[1], ratio * errors[0])
        assert abs(z) == pytest.approx(stats.norm.ppf(0.975))
    assert comparison.decision == {True: "better"}
    assert "is clearly longer" in comparison.verdict
    assert "cause" not in comparison.verdict


def test_the_band_for_independent_periods_is_sidaks():
    values = np.random.default_rng(0).normal(10, 1, (4000, 5))
    comparison = grouped(values, [0, 1] * 2000).compare(0, 4)
    band, errors = (
        comparison.over_time(),
        np.sqrt((values[::2].var(0) + values[1::2].var(0)) / 2000),
    )
    assert_allclose(
        (band["upper"] - band["difference"]) / errors,
        stats.norm.isf((1 - 0.95**0.2) / 2),
        rtol=0.02,
    )
    assert comparison.chart().to_dict()["layer"]


def test_equal_groups_and_lone_customers_give_no_verdict():
    assert grouped([[0.1, 0.3]] * 7, [0] * 3 + [1] * 4).compare(0, 2).to_frame()["p_value"][0] == 1
    assert grouped([[1, 1], [1, 1], [9, 9]], [0, 0, 1]).compare(0, 2).decision == {1: "unclear"}


def test_a_small_group_with_no_events_is_not_called_better():
    # One in ten has the event, so a group of 25 has none by chance one time in 14.
    event = (np.arange(1025) % 10 == 0) & (np.arange(1025) < 1000)
    curves = vk.kaplan_meier(time=np.where(event, 1, 5), event=event, by=np.arange(1025) >= 1000)
    comparison = curves.compare(False, 5)
    assert comparison.to_frame()["p_value"][0] < 0.001
    assert comparison.decision == {True: "unclear"}
    assert "too few events" in comparison.verdict
    assert "Log-rank" in str(comparison)
    assert "not estimable" in str(comparison)


def test_headlines_cope_with_late_entry_and_with_no_events():
    ages = vk.kaplan_meier(time=[70, 80, 85, 90.5], entry=[60, 65, 70, 66], event=[1, 1, 0, 1])
    assert ages.headline.startswith("At time 80, ")
    assert "no event yet among the 1 subject." in vk.kaplan_meier(time=[3], event=[0]).headline


def test_money_is_quoted_as_a_total():
    panel = vk.Panel.from_matrix([[10, 5, 2, 1]] * 20, period="month")
    assert vk.customer_value(panel).headline.startswith(
        "Over 3 months, the value per customer is 17"
    )


def test_a_headline_says_when_only_one_cohort_stands_behind_it():
    rows = [(i, f"{month:02d}-01", 1) for i in range(30) for month in range(1, 8)]
    log = orders(*rows, *((i, "07-01", 1) for i in range(30, 60)))
    assert "Only one cohort" in vk.revenue_retention(panel_of(log, as_of="2025-07-31")).headline


def test_refunds_that_cancel_across_customers_leave_exactly_nothing():
    curves = grouped([[0.1], [0.2], [-0.3], [1], [2], [3]], list("aaabbb"))
    assert curves.at(0)["estimate"][0] == 0
    assert np.isnan(curves.compare("a", 1).to_frame()["relative"][0])


def test_groups_with_no_spread_differ_only_if_they_are_large():
    for size, decision in ((2, "unclear"), (20, "better")):
        curves = grouped([[0]] * size + [[5]] * size, [0] * size + [1] * size)
        assert curves.compare(0, 1).decision == {1: decision}


def test_counts_of_rows_are_never_called_revenue():
    log = orders(*((i, day, 9) for i in range(30) for day in ("01-01", "02-28")))
    panel = vk.Panel.from_transactions(log, customer="id", date="date")
    assert "cohort order retention is 100.0%" in vk.revenue_retention(panel).headline
    assert "orders per customer" in vk.customer_value(panel).headline


def sized(**sizes):
    labels = [label for label, size in sizes.items() for _ in range(size)]
    data = {"g": labels, "t": range(1, len(labels) + 1), "e": [1] * len(labels)}
    return pd.DataFrame(data)


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ({"a": 9, "b": 5}, {"a": 9, "b": 5}),
        ({"a": 9, "b": 2, "c": 6, "d": 3}, {"a": 9, "c": 6, "(other)": 5}),
        ({"a": 9, "b": 2, "c": 6}, {"a": 9, "c": 6}),
        ({"a": 1, "b": 2}, {"(other)": 3}),
    ],
)
def test_groups_below_a_least_size_are_pooled_or_left_out(sizes, shown):
    curves = vk.kaplan_meier(sized(**sizes), time="t", event="e", by="g").largest(least=5)
    assert dict(zip(curves.groups, curves.summary()["n"], strict=True)) == shown


def test_a_group_too_small_to_show_is_counted_and_takes_no_part_in_tests():
    data = sized(a=9, b=2, c=6).sample(frac=1, random_state=0).assign(t=range(1, 18))
    shown = vk.kaplan_meier(data, time="t", event="e", by="g").largest(least=5)
    without = vk.kaplan_meier(data[data["g"] != "b"], time="t", event="e", by="g")
    assert shown.audit.set_index("item")["count"]["subjects in groups too small to show"] == 2
    ours, theirs = (curves.compare(horizon=5) for curves in (shown, without))
    pd.testing.assert_frame_equal(ours.tests, theirs.tests)
    pd.testing.assert_frame_equal(ours.hazard_ratios, theirs.hazard_ratios)


def test_the_money_of_too_few_cannot_be_had_by_subtraction():
    roster = sized(a=9, b=1, c=5)[["g"]]
    values = roster["g"].map({"a": 10.0, "b": 70.0, "c": 4.0}).to_frame(0)
    shown = vk.customer_value(vk.Panel.from_matrix(values, roster), by="g").largest(least=3)
    assert shown.at(0).set_index("group")["estimate"].to_dict() == {"a": 10, "(other)": 15}
    assert 'They and "c" are shown as "(other)"' in str(shown)


def flat_groups(**groups):
    """Customers who go from 1 to a level and stay there, each group as (size, level, periods)."""
    rows = [
        (name, [1.0, *[level * (1 + (-1) ** i / 10)] * (periods - 1)])
        for name, (size, level, periods) in groups.items()
        for i in range(size)
    ]
    return vk.Panel.from_matrix([row for _, row in rows], {"g": [name for name, _ in rows]})


def test_a_range_is_over_all_groups_however_they_are_shown():
    panel = flat_groups(**{f"g{i}": (60 - 2 * i, 0.05 * (i + 1), 2) for i in range(12)})
    curves = vk.revenue_retention(panel, by="g")
    for shown in (curves, curves.largest(), curves.largest("g9", least=3)):
        assert shown.headline.endswith("runs from 5.0% for g0 to 60.0% for g11.")


def test_groups_left_out_are_named_or_counted_with_the_true_reason():
    young = {f"young {i}": (30, 0.5, 1) for i in range(4)}
    panel = flat_groups(a=(40, 0.5, 2), b=(30, 0.25, 2), whale=(30, 0.1, 2), **young)
    values = panel.to_frame().pivot(index="customer", columns="period", values="value")
    values.iloc[70, 1] = 60
    panel = vk.Panel.from_matrix(values, panel.customers()[["g"]])
    curves = vk.revenue_retention(panel, by="g")
    assert curves.headline.endswith(
        "is 50.0% for a and 25.0% for b. That leaves out whale (too wide an interval), "
        "and 4 groups (fewer than 20 customers followed that long)."
    )
    assert curves.summary().set_index("group")["thin"]["whale"]
    assert curves.compare().decision["whale"] == "unclear"


def test_a_large_group_is_quoted_though_a_small_share_of_it_is_left():
    time = np.r_[np.linspace(0.1, 59, 2900), [70] * 100, [70] * 1000]
    curves = vk.kaplan_meier(time=time, event=time < 60, by=["monthly"] * 3000 + ["yearly"] * 1000)
    assert curves.headline.endswith(
        "100.0% of yearly subjects have not had the event, against 3.3% of monthly subjects."
    )


def test_a_starred_group_gets_no_verdict_and_the_largest_is_the_control():
    panel = flat_groups(a=(30, 0.8, 3), b=(90, 0.5, 3), c=(16, 0.9, 3))
    curves = vk.revenue_retention(panel, by="g")
    comparison = curves.compare()
    assert curves.summary()["thin"].tolist() == [False, False, True]
    assert (comparison.control, comparison.horizon) == ("b", curves.landmark)
    assert comparison.areas["c"].p_value < 0.001
    assert comparison.decision == {"a": "better", "c": "unclear"}
    assert "no verdict on c (fewer than 20 customers followed that long)" in comparison.headline


@pytest.mark.parametrize("by", ["g", ["g", "site"]])
def test_those_without_a_label_are_shown_and_not_tested(by):
    data = sized(a=30, b=30, c=30).sample(frac=1, random_state=0).assign(t=range(1, 91), site="x")
    known = vk.kaplan_meier(data[data["g"] != "c"], time="t", event="e", by=by).compare(horizon=40)
    data["g"] = data["g"].mask(data["g"] == "c")
    curves = vk.kaplan_meier(data, time="t", event="e", by=by)
    assert len(curves.groups) == 3
    assert "leaves out those without a label" in curves.headline
    for table in ("tests", "hazard_ratios"):
        ours = getattr(curves.compare(horizon=40), table)
        pd.testing.assert_frame_equal(ours, getattr(known, table))


def test_those_without_a_label_can_be_chosen_as_the_control():
    data = sized(a=30, c=30).replace({"g": {"c": None}})
    curves = vk.kaplan_meier(data, time="t", event="e", by="g")
    with pytest.raises(vk.DataError, match=r'control="\(missing\)"'):
        curves.compare()
    assert curves.compare("(missing)", 30).decision == {"a": "worse"}


def test_a_few_accounts_followed_from_an_origin_get_their_exact_retention():
    plans = {"id": range(12), "start": "2024-03-01", "end": ["2025-06-01"] * 3 + [None] * 9}
    panel = vk.Panel.from_subscriptions(
        pd.DataFrame(plans).assign(mrr=100, tier=["large"] * 4 + ["small"] * 8),
        customer="id",
        start="start",
        end="end",
        value="mrr",
        origin="2025-01-01",
        as_of="2025-12-31",
        keep="tier",
    )
    by_tier = vk.revenue_retention(panel, by="tier")
    assert by_tier.headline.endswith("is 100.0% for small and 25.0% for large.")
    assert vk.revenue_retention(panel).headline == (
        "After 12 months, net revenue retention is 75.0%, counting all 12 customers."
    )


def test_a_finding_gives_the_observed_figure_too_where_it_lies_outside_the_interval():
    # The young fell to 10% at once, and the old, who alone have reached period 2, kept it all.
    values = [[1, 1, 1]] * 100 + [[1, 0.1, NAN]] * 100
    headline = vk.revenue_retention(vk.Panel.from_matrix(values)).headline
    assert "is 55.0%" in headline
    assert headline.endswith("Among those followed that long it is 100.0%.")


def test_a_customer_who_moves_a_figure_by_a_tenth_is_pointed_out():
    values = np.ones((200, 4))
    assert "One customer" not in str(vk.customer_value(vk.Panel.from_matrix(values)))
    values[0, 2] = 30
    assert "by more than a tenth, most of all in period 2" in str(
        vk.customer_value(vk.Panel.from_matrix(values))
    )


def test_a_handful_is_not_quoted_as_the_best_beside_larger_groups():
    data = sized(a=30, b=30, c=3).assign(t=[*range(1, 31)] * 2 + [99] * 3)
    assert " of c " not in vk.kaplan_meier(data, time="t", event="e", by="g").headline


def test_a_headline_says_how_many_got_that_far_and_its_time_can_be_fixed():
    curves = vk.revenue_retention(flat_groups(old=(30, 0.5, 6), new=(70, 0.5, 3)))
    assert "After 5 periods" in curves.headline
    assert "from 100 customers, of whom 30 were followed that long" in curves.headline
    assert dataclasses.replace(curves, quote_at=2).headline.endswith("from 100 customers.")
    assert dataclasses.replace(curves, quote_at=9).headline.endswith("ends at 5 periods.")


def test_a_comparison_names_the_groups_that_differ():
    panel = flat_groups(a=(40, 0.5, 7), b=(40, 0.8, 7), c=(40, 0.2, 4), d=(4, 0.5, 2))
    comparison = vk.revenue_retention(panel, by="g").compare(horizon=3)
    assert "is clearly higher for b, and lower for c." in comparison.headline
    # b averages (1 + 0.8 + 0.8) / 3 and a (1 + 0.5 + 0.5) / 3.
    assert "is +20.0 points (+30.0%)" in comparison.verdict
    assert "no verdict on d (fewer than 20" in comparison.grid().footnote


def test_sooner_is_better_for_a_wanted_event_and_the_table_presumes_neither():
    data = sized(a=40, b=40).assign(g=[0] * 40 + [1] * 40, t=[*range(21, 61), *range(1, 41)])
    curves = vk.kaplan_meier(data, time="t", event="e", by="g")
    feared, wanted = (curves.compare(0, 40, desirable=wish) for wish in (False, True))
    assert (feared.decision, wanted.decision) == ({1: "worse"}, {1: "better"})
    assert feared.grid().frame["Decision"].tolist() == ["shorter"]
    assert "is clearly shorter for g = 1 than for g = 0." in feared.verdict


def test_a_least_size_also_cuts_the_tail_that_one_or_two_customers_make():
    curves = vk.customer_value(flat_groups(old=(2, 0.5, 6), new=(4, 0.5, 3)))
    assert curves.largest(least=3).to_frame().equals(curves.to_frame()[:3])
    assert "curves cut short" in curves.largest(least=3).audit["item"].tolist()


def test_a_large_group_that_has_barely_begun_does_not_shorten_the_comparison():
    panel = flat_groups(a=(40, 0.5, 7), b=(40, 0.8, 7), c=(40, 0.2, 1))
    assert vk.revenue_retention(panel, by="g").compare().horizon == 5


def test_a_group_in_which_all_have_had_the_event_is_quoted_and_so_is_a_large_pool():
    data = sized(a=30, b=30, c=90).assign(t=[*range(1, 31)] * 2 + [1] * 90)
    assert (
        "against 0.0% of c subjects" in vk.kaplan_meier(data, time="t", event="e", by="g").headline
    )
    panel = flat_groups(a=(60, 0.5, 2), b=(40, 0.25, 2), c=(2, 0.25, 2))
    pooled = vk.revenue_retention(panel, by="g").largest(least=3)
    assert pooled.headline.endswith("is 50.0% for a and 25.0% for (other).")


def test_a_date_finds_its_group():
    data = sized(a=3, b=3).assign(g=pd.to_datetime(["2024-01-01"] * 3 + ["2024-02-01"] * 3))
    curves = vk.kaplan_meier(data, time="t", event="e", by="g")
    assert curves.compare("2024-02-01", 2).control == pd.Timestamp("2024-02-01")


def test_a_curve_that_ends_because_those_followed_longer_stopped_paying_says_so():
    values = np.ones((120, 4))
    values[40:70, 1:], values[70:80, 2:] = 0, np.nan
    panel = vk.Panel.from_matrix(values, {"g": np.repeat(list("abc"), 40)})
    assert "had stopped paying" in vk.customer_value(panel, by="g").compare("a", 4).verdict


def test_the_horizon_is_one_that_most_members_reach():
    panel = flat_groups(a=(500, 0.5, 4), b=(40, 0.8, 13), c=(40, 0.2, 13))
    curves = vk.revenue_retention(panel, by="g")
    assert curves.landmark == curves.compare().horizon == 3


def test_a_handful_is_not_kaplan_meiers_control():
    curves = vk.kaplan_meier(sized(a=5, b=100, c=100), time="t", event="e", by="g")
    assert curves.compare(horizon=100).control == "b"


def test_a_total_of_money_is_judged_by_its_own_interval():
    values = np.zeros((80, 4))
    values[:, 0], values[[0, 40], 3] = 100, 3000
    curves = grouped(values, ["a"] * 40 + ["b"] * 40)
    assert curves.to_frame()["thin"].tolist() == [False, False, False, True] * 2
    assert (
        curves.headline == "Over 3 periods, the value per customer is 100.0 for b and 100.0 for a."
    )


def test_groups_too_small_to_name_are_counted_alike_and_never_take_in_the_unlabelled():
    tiny = {f"t{i}": (2, 0.5, 2) for i in range(5)}
    curves = vk.revenue_retention(flat_groups(a=(40, 0.5, 2), b=(30, 0.2, 2), **tiny), by="g")
    assert curves.withheld(3).compare().headline == curves.compare().headline
    panel = flat_groups(a=(40, 0.5, 2), b=(30, 0.2, 2), t=(1, 1, 2), **{"(missing)": (25, 1, 2)})
    assert "(missing)" in vk.revenue_retention(panel, by="g").withheld(3).groups
