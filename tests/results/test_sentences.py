"""Findings speak in the table's own words, and in two short sentences at most."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.analyses.test_trials import changing
from valuekm.results.uplift_rules import merged
from valuekm.targeting.encoding import NUMBER
from valuekm.targeting.rules import Condition, Rule

LOG = {"customer": "customer", "date": "date", "value": "amount"}


def lengths(text):
    """The number of words in each sentence."""
    return [len(each.split()) for each in re.split(r"(?<=[.?!]) ", text)]


def plans(**columns):
    """Of 100 on each plan, 10 yearly and 60 monthly have the event at 5. The rest last to 10."""
    yes = np.tile(np.arange(100), 2) < np.repeat([10, 60], 100)
    table = {"plan": np.repeat(["yearly", "monthly"], 100), "t": np.where(yes, 5, 10), "e": yes}
    return pd.DataFrame(table).rename(columns=columns)


def troubled(arms):
    """A test whose arms win, lose, harm a guardrail, lose on phones, or do nothing, in turn."""
    rng = np.random.default_rng(0)
    arm, phone = np.arange(3000 * arms) % arms, rng.random(3000 * arms) < 0.3
    role = np.where(arm == 0, 4, (arm - 1) % 5)
    gain = np.select(
        [role == 0, role == 1, role == 2, role == 3], [1 - 2 * phone, -1, 1, phone - 0.3]
    )
    return pd.DataFrame(
        {
            "arm": [f"v{each}" for each in arm],
            "device": np.where(phone, "phone", "desktop"),
            "spend": 10 + gain + rng.normal(size=len(arm)),
            "crashed": rng.random(len(arm)) < np.where(role == 2, 0.2, 0.02),
        }
    )


def run(table):
    how = {"value": "spend", "guardrails": ["crashed"], "subgroups": ["device"]}
    return vk.experiment(table, arm="arm", control="v0", **how)


def every_result():
    for arms in (2, 3, 4, 6, 12, 30):
        yield run(troubled(arms))
    trial = changing(2, 0.2).rename(columns={"end": "died"})
    thin = trial.head(9).assign(arm="Few")
    for table in (
        trial,
        pd.concat([trial, trial.head(30).assign(arm=None)]),
        pd.concat([trial, thin]),
    ):
        how = {"time": "months", "event": "died"}
        curves = vk.kaplan_meier(table, by="arm", **how)
        yield from (curves, curves.compare(), vk.cox(table, features=["arm"], **how))
        yield vk.experiment(table, arm="arm", horizon=12, **how)
    yield vk.kaplan_meier(trial, **how).quoted_at(trial["months"].nlargest(3).min())
    colon = vk.datasets.colon("death")
    how = {"time": "time", "event": "status"}
    nodes = vk.kaplan_meier(colon, by="nodes", **how)
    yield from (nodes, nodes.compare(), vk.cox(colon, features=["rx", "nodes", "extent"], **how))
    how |= {"unit": "day", "by": "node4"}
    for more in ({}, {"strata": "sex"}, {"adjust": ["age"]}, {"by": "sex"}, {"by": "extent"}):
        curves = vk.kaplan_meier(colon, **how | more)
        yield from (curves, curves.compare())
    for arms in (2, 4, 10):
        table = troubled(arms).replace({"arm": {"v1": "a voucher by post"}})
        for value, cost in (("spend", 0), ("spend", 5), ("crashed", 0)):
            how = {"arm": "arm", "control": "v0", "features": ["device"], "model": "tree"}
            yield vk.uplift(table.head(800 * arms), value=value, cost=cost, **how)
    yield vk.uplift(table, value="spend", **how | {"features": ["crashed"]})
    orders = vk.datasets.ecommerce().assign(band=lambda log: log["customer"] % 12)
    orders["several"] = orders["cds"] > 1
    how = {"keep": ["band", "cds", "several"], "as_of": "1997-09-30", "currency": "USD"}
    panel = vk.Panel.from_transactions(orders, **LOG, **how)
    gross = partial(vk.revenue_retention, gross=True)
    for fit in (vk.value_kaplan_meier, gross, vk.customer_value, vk.customer_retention):
        yield from (fit(panel), fit(panel).quoted_at(8))
        for by in ("band", "cds", "several"):
            yield from (fit(panel, by=by), fit(panel, by=by).compare())
    forecast = vk.forecast(panel, horizon=3)
    yield from (panel, vk.bridge(panel, by="band"), forecast, forecast.lifetime)
    yield vk.plan(panel, effect=0.2, horizon=2)


def test_every_finding_can_be_read_aloud():
    found = {result.headline: lengths(result.headline) for result in every_result()}
    assert len(found) > 70
    assert [text for text, n in found.items() if n[2:] or max(n) > 25 or sum(n) > 40] == []


def test_what_changes_the_decision_is_said_or_counted_and_given_in_full_below():
    result = run(troubled(6))
    assert list(result.decision.values()) == ["better", "worse", "blocked", "unclear", "unclear"]
    assert result.headline == (
        "Ship v1: it raises spend per subject compared with v0. But v1 clearly loses where device "
        "is phone; harm to the share who crashed is not ruled out; 4 more points are listed below."
    )
    assert {
        "But v4 clearly loses where device is desktop, and gains where device is phone.",
        "Do not ship v3: it wins on the main metric, but clearly raises the share who crashed.",
        "Do not ship v2: it lowers spend per subject compared with v0.",
        "We cannot tell whether v4 or v5 does better than v0.",
    } <= set(result.findings)


def test_names_too_long_for_any_wording_still_leave_a_whole_finding():
    name = "the " + "very " * 30 + "long arm"
    headline = run(troubled(2).replace({"arm": {"v1": name}})).headline
    assert headline.startswith(f"Ship {name}: it beats v0. But {name} loses in some subgroups;")


def test_a_control_that_is_too_small_is_blamed_with_the_fix():
    table = pd.concat([plans(), plans().head(4).assign(plan="trial")])
    comparison = vk.kaplan_meier(table, time="t", event="e", by="plan").compare("trial", 5)
    assert comparison.headline.endswith("so choose another control or an earlier horizon.")


def test_value_kaplan_meier_is_said_to_be_a_mean_of_each_customers_own_share():
    panel = vk.Panel.from_matrix([[10, 30], [90, 45]] * 20)
    assert vk.value_kaplan_meier(panel).headline.startswith(
        "After 1 period, customers bring on average 175.0% of their own starting value ("
    )
    assert ", cohort revenue retention is 75.0% (" in vk.revenue_retention(panel).headline


def test_no_time_is_lost_to_an_event_that_is_wanted():
    table = plans().assign(e=lambda t: np.where(t["e"], "recovered", "ill"))
    table.loc[[99, 199], "e"] = "died"
    how = {"time": "t", "event": "e", "event_value": "recovered", "competing": ["died"]}
    curves = vk.kaplan_meier(table, by="plan", **how)
    assert "time lost to recovery" in curves.compare("yearly", 10).headline
    assert curves.compare("yearly", 10, desirable=True).headline.startswith(
        "The mean time after recovery up to time 10 is clearly longer for monthly than for yearly. "
        "The difference is +2.50 "
    )
    trial = vk.experiment(table, arm="plan", control="yearly", horizon=10, better="lower", **how)
    assert "raises the mean time after recovery" in trial.headline


@pytest.mark.parametrize("how", [{"value": "e"}, {"time": "t", "event": "e", "horizon": 7}])
def test_uplift_calls_the_members_what_the_table_does_but_its_audit_items_stay(how):
    table = plans().assign(patient_id=range(200), age=np.arange(200) % 7)
    fit = vk.uplift(table, arm="plan", control="yearly", features=["age"], model="tree", **how)
    assert "On patients it never saw" in fit.explanation
    assert "subjects treated" in list(fit.audit["item"])


def test_a_crossing_and_a_group_without_a_verdict_share_the_second_sentence():
    trial = changing(2, 0.2).rename(columns={"end": "died"})
    table = pd.concat([trial, trial.head(9).assign(arm="Few")])
    headline = vk.kaplan_meier(table, time="months", event="died", by="arm").compare().headline
    assert re.search(
        r"\. The curve of Placebo is crossed by .*; there is no verdict on Few", headline
    )


def test_a_finding_uses_the_tables_words_for_the_time_the_event_and_the_members():
    table = plans(t="tenure", e="Churn")
    curves = vk.kaplan_meier(table, time="tenure", event="Churn", by="plan")
    assert curves.headline == (
        "At a tenure of 10, 90.0% of yearly customers have not churned, against 40.0% of monthly "
        "customers."
    )
    assert "mean time without churn up to a tenure of 10" in curves.compare().headline
    table["user_id"] = range(200)
    assert "the 200 users" in vk.kaplan_meier(table, time="tenure", event="Churn").headline
    assert (
        "spend per user"
        in vk.experiment(
            table.assign(spend=table["tenure"]), arm="plan", control="yearly", value="spend"
        ).headline
    )


@pytest.mark.parametrize(
    ("column", "values", "how", "words"),
    [
        ("has_died", (1, 0), {}, "have not died"),
        ("status", ("Dead", "Alive"), {"event_value": "Dead"}, "have not died"),
        ("died", (1, 0), {"event_name": "stroke"}, "are free of stroke"),
        # None of these says that the event is the one in the column's name.
        ("churn", (0, 1), {"event_value": 0}, "have not had the event"),
        ("death", (2, 1), {"event_value": 2}, "have not had the event"),
        ("not_churned", (1, 0), {}, "have not had the event"),
    ],
)
def test_an_event_is_named_only_where_the_table_plainly_names_it(column, values, how, words):
    table = plans()
    table[column] = np.where(table["e"], *values)
    headline = vk.kaplan_meier(table, time="t", event=column, **how).headline
    assert headline.startswith(f"At time 10, an estimated 65.0% of the 200 subjects {words} (")


def test_a_total_that_enough_have_reached_is_not_said_to_lack_them():
    values = np.ones((60, 5))
    values[5:, 4] = np.nan
    curves = vk.customer_value(vk.Panel.from_matrix(values))
    assert "fewer than 20" not in curves.quoted_at(4).headline  # periods 0 to 3
    assert not curves.quoted_at(4).summary()["thin"].item()
    assert "fewer than 20 customers followed that long" in curves.quoted_at(5).headline


def test_a_quoted_group_that_has_no_row_is_said_to_be_among_the_others():
    group = np.repeat(np.arange(10), 100 - np.arange(10))
    died = np.arange(len(group)) % 20 < group
    curves = vk.kaplan_meier(time=np.where(died, 5, 10), event=died, by=[f"g{g}" for g in group])
    assert "of g9 subjects" in curves.headline
    assert curves.grid().footnote == '"(other)" includes g8 and g9.'


def test_rules_whose_ranges_meet_are_worded_as_one():
    def rule(low, high):
        return Rule((Condition(0, NUMBER, low, high, False, 10),), None, (), 1)

    def ranges(*rules):
        return [each.conditions[0][2:4] for each in merged(rules)]

    assert ranges(rule(59, np.inf), rule(49, 59)) == [(49, np.inf)]
    assert ranges(rule(59, np.inf), rule(30, 49)) == [(59, np.inf), (30, 49)]


def test_odd_periods_are_counted_in_their_own_unit_and_whole_labels_have_no_decimals():
    panel = vk.Panel.from_transactions(vk.datasets.ecommerce(), **LOG, period="14 days")
    assert vk.customer_value(panel).quoted_at(1).headline.startswith("Over 14 days, ")
    table = plans().assign(dose=np.repeat([1.0, 0.0], 100))
    curves = vk.kaplan_meier(table, time="t", event="e", by="dose", unit="2 weeks")
    assert curves.headline.startswith("After 20 weeks, 90.0% of subjects with dose = 1 have")
    assert "for dose 1 against 0" in vk.cox(table, time="t", event="e", features=["dose"]).headline


def test_groups_that_do_not_overlap_are_not_told_to_try_an_earlier_horizon():
    rng = np.random.default_rng(0)
    age = rng.normal(size=900)
    arm = np.where(age + 0.2 * rng.normal(size=900) > 0, "drug", "control")
    table = pd.DataFrame({"age": age, "arm": arm, "t": rng.exponential(10, 900), "e": True})
    curves = vk.kaplan_meier(table, time="t", event="e", by="arm", adjust=["age"])
    assert curves.compare(horizon=5).headline.endswith(
        "The groups overlap too little in the columns adjusted for."
    )


def test_a_tiny_loss_is_not_shown_with_a_plus():
    spend = np.tile([900.0, 1100.0], 100) - np.repeat([0, 0.1], 100)
    table = pd.DataFrame({"arm": np.repeat(["control", "new"], 100), "spend": spend})
    assert "is -0.10 (0.0%);" in vk.experiment(table, arm="arm", value="spend").findings[0]
