"""Our templates and examples: what they hold, and the data that they must cope with."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.browser import assert_charts_drawn
from tests.reporting.conftest import LOG, shop, trial

END = ["Audit", "Method", "To reproduce"]
TRIAL = {"time": "days", "event": "died"}
MARKUP = '</script><img src=x onerror="alert(1)">{{7*7}}**$x$**'
#: What on a page scrolls sideways, or sticks out.
TOO_WIDE = """[...document.querySelectorAll('html, .vk-grid, pre')]
    .filter(part => part.scrollWidth > part.clientWidth)
    .map(part => part.textContent.slice(0, 60))"""


def reproduced(made, **variables):
    """The variables after running the report's own code, up to the call that makes the page."""
    exec(made.code.partition("# This page:")[0], variables)
    return variables


@pytest.fixture(scope="module")
def examples(make):
    return {name: make(name) for name in ("mouse", "ecommerce", "ecommerce-experiment")}


@pytest.mark.parametrize(
    ("name", "charts"), [("mouse", 1), ("ecommerce", 7), ("ecommerce-experiment", 5)]
)
def test_an_example_draws_its_charts_offline_on_a_phone(examples, visit, name, charts):
    seen = visit(examples[name].path, viewport={"width": 375, "height": 700})
    assert len(assert_charts_drawn(seen.page, at_least=charts)) == charts
    assert seen.errors == seen.requests == []
    assert seen.page.evaluate(TOO_WIDE) == []
    assert examples[name].path.stat().st_size < 1.2e6


def test_charts_are_printed_at_the_width_of_paper_from_a_phone(examples, visit):
    page = visit(examples["mouse"].path, viewport={"width": 375, "height": 700}).page
    assert_charts_drawn(page)
    charts = page.locator("figure svg:visible")
    page.wait_for_selector(".vk-paper", state="attached")
    assert int(charts.get_attribute("width")) < 375
    page.emulate_media(media="print")
    assert int(charts.get_attribute("width")) > 700


def test_on_a_phone_a_wide_table_s_figures_stand_beside_their_headings(make, visit):
    arms = ("Levamisole with fluorouracil", "Observation_and_nothing_else_at_all")
    made = make("survival", trial(arms), **TRIAL, by="arm")
    page = visit(made.path, viewport={"width": 375, "height": 700}).page
    assert page.evaluate(TOO_WIDE) == []
    assert visit(made.path, viewport={"width": 720, "height": 700}).page.evaluate(TOO_WIDE) == []
    cell, label = page.locator("td").filter(has_text="longer"), "getComputedStyle(cell, ':before')"
    assert cell.evaluate(f"cell => {label}.content") == '"Decision"'


def test_the_finding_comes_first_and_the_template_code_is_hidden(examples):
    for made in examples.values():
        assert made.soup.select_one("header + *")["class"][0] == "vk-finding"
        assert made.headings[-3:] == END
        assert "globals()" not in made.soup.main.decode()


def test_the_mice_fall_to_two_thirds_and_then_one_third(examples):
    mouse = examples["mouse"]
    assert "Month 4 66.7%" in mouse.text
    assert "Month 6 33.3%" in mouse.text
    assert mouse.summary["figures"]["follow_up"] == 7
    assert "How the groups compare" not in mouse.headings


def test_the_examples_say_where_their_data_come_from(examples):
    assert "Fader and Hardie" in examples["ecommerce"].text
    assert "Simulated data" in examples["ecommerce-experiment"].text


def test_the_experiment_gives_the_verdict_that_its_code_reproduces(examples):
    made = examples["ecommerce-experiment"]
    result = reproduced(made)["comparison"]
    assert made.summary["decision"] == result.decision == {"free delivery": "better"}
    assert made.summary["figures"]["effect"] == result.to_frame()["difference"][0]
    assert "Value Kaplan-Meier" in made.soup.select("figure")[2].decode()


def test_groups_are_compared_as_the_code_at_the_end_does(make):
    data = trial(arms=("A", "B", "C"))
    made = make("survival", data, **TRIAL, by="arm", control="B", horizon=365)
    comparison = reproduced(made, data=data)["comparison"]
    assert (comparison.control, comparison.horizon) == ("B", 365)
    assert made.summary["decision"] == comparison.decision
    assert made.summary["figures"]["hazard_ratios"] == comparison.hazard_ratios.to_dict("records")
    assert "Log-rank" in made.text


def test_an_outsized_first_cohort_is_shown_apart_and_kept_out_of_the_headline(make):
    orders = shop(existing=200)
    made = make("retention", orders, **LOG, by="country", horizon=3)
    new = vk.Panel.from_transactions(orders, **LOG, new_since="2024-02-01")
    figures, curves = made.summary["figures"], vk.revenue_retention(new)
    assert made.summary["finding"] == replace(curves, quote_at=3).headline
    assert reproduced(made, data=orders)["curves"].headline == made.summary["finding"]
    assert figures["customers"] == new.size
    assert figures["customer_value"] == pytest.approx(vk.customer_value(new).area(3).estimate[0])
    assert "New against existing customers" in made.headings


def test_the_horizon_sets_every_figure(make):
    made = make("retention", shop(), **LOG, by="country", horizon=4)
    top = " ".join(part.get_text(" ") for part in made.soup.select(".vk-finding, .vk-figures"))
    assert set(re.findall(r"\d+ months?", top)) == {"4 months"}
    assert "Month 4" in made.text
    with pytest.raises(vk.DataError, match="largest usable horizon"):
        make("retention", shop(), **LOG, horizon=40)

    made = make("survival", trial(), **TRIAL, by="arm", unit="day", horizon=200)
    assert made.summary["finding"].startswith("After 200 days")
    assert "Day 200" in made.text
    assert "Difference at 200 days" in made.text


def test_a_horizon_that_may_have_been_meant_in_years_is_queried(make):
    years = {**TRIAL, "unit": "day", "time_unit": "year"}
    assert "give horizon=730" in make("survival", trial(), **years, horizon=2).text
    made = make("survival", trial(), **years, horizon=730)
    assert "data's unit" not in made.text
    assert [cell.text for cell in made.soup.select("td")].count("Year 2") == 1


def test_a_wanted_event_is_better_sooner_and_can_be_named(make):
    options = {"by": "arm", "control": "B", "desirable": True, "y_label": "Not yet cured"}
    made = make("survival", trial(), **TRIAL, **options)
    assert made.summary["decision"] == {"A": "better"}
    assert reproduced(made, data=trial())["comparison"].decision == {"A": "better"}
    assert "Not yet cured" in made.soup.figure.decode()


def test_under_an_origin_every_figure_is_about_those_who_were_customers_then(make):
    # Thirty pay 10 and then 5. Thirty more join after the origin, and thirty left before it.
    spans = [("2024-01-01", "2024-07-01", 10), ("2024-07-01", None, 5)]
    rows = [(f"a{n}", *span) for n in range(30) for span in spans]
    rows += [(f"b{n}", "2024-08-01", None, 99) for n in range(30)]
    rows += [(f"c{n}", "2024-01-01", "2024-03-01", 99) for n in range(30)]
    columns = {"customer": "id", "start": "from", "end": "to", "value": "mrr"}
    data = pd.DataFrame(rows, columns=list(columns.values()))
    made = make("retention", data, **columns, origin="2024-07-01", as_of="2024-12-31", horizon=3)
    figures = made.summary["figures"]
    assert (figures["customers"], figures["customer_value"]) == (30, pytest.approx(15))
    assert figures["revenue_retention"] == pytest.approx(0.5)
    # They bring 900 of 15,750, so the whole business leads the page.
    opening = "At the end of December 2024, recurring revenue stood at 3,120"
    assert made.summary["finding"].startswith(opening)
    assert "The customers at 2024-07-01 bring only 6% of" in made.text


def test_a_steady_intake_has_no_section_on_existing_customers(make):
    panel = vk.Panel.from_transactions(shop(), **LOG)
    made = make("retention", panel)
    assert made.summary["figures"]["customers"] == panel.size
    assert not {"New against existing customers", "Segments"} & set(made.headings)


def test_a_finding_on_counts_says_that_it_is_not_money(make, examples):
    made = make("retention", shop(), customer="customer", date="date")
    assert "count rows, not money" in made.soup.select_one(".vk-finding").get_text()
    assert "not money" not in examples["ecommerce"].text


def test_an_experiment_on_a_log_asks_for_its_origin(make):
    with pytest.raises(vk.DataError, match="`origin` is missing"):
        make("experiment", shop(), **LOG, arm="country", control="Spain", horizon=2)


def test_a_broken_split_shows_no_effect(make):
    orders, roster = vk.datasets.ecommerce_experiment()
    plan = {"origin": "assigned", "arm": "arm", "control": "control", "horizon": 6}
    split = {"control": 0.9, "free delivery": 0.1}
    made = make("experiment", orders, **LOG, roster=roster, **plan, split=split)
    assert made.summary["decision"] == {"free delivery": "invalid"}
    assert made.headings == ["Was the split as planned?", *END]
    assert "effect" not in made.summary["figures"]


def test_each_arm_has_its_own_call_and_cost(make):
    roster = pd.DataFrame({"customer": shop()["customer"].unique(), "arm": ["A", "B", "C"] * 80})
    plan = {"origin": "2024-06-01", "arm": "arm", "control": "A", "horizon": 2}
    made = make("experiment", shop(), **LOG, roster=roster, **plan, cost={"B": 0, "C": 500})
    assert made.soup.select_one(".vk-badge").get_text() == "B: Cannot tell · C: Do not ship"


def test_subscriptions_get_net_and_gross_retention_and_their_segments_up_front(make):
    # All pay 10 at first; from the second month half pay 30 and half pay 5.
    first = pd.DataFrame({"customer": range(60), "from": "2024-01-01", "to": "2024-02-01"})
    first = first.assign(mrr=10, plan=["up", "down"] * 30)
    later = first.assign(**{"from": "2024-02-01", "to": None, "mrr": [30, 5] * 30})
    columns = {"customer": "customer", "start": "from", "end": "to", "value": "mrr"}
    made = make("retention", pd.concat([first, later]), **columns, as_of="2024-08-31", by="plan")
    figures = made.summary["figures"]
    assert figures["revenue_retention"] == pytest.approx(1.75)
    assert figures["gross_revenue_retention"] == pytest.approx(0.75)
    assert "300.0% for up" in made.soup.select_one(".vk-finding").get_text()


def subscriptions():
    start = np.datetime64("2024-01-01") + np.arange(90, dtype="m8[D]") * 2
    end = pd.Series(start + (40 + np.arange(90) * 3).astype("m8[D]")).where(np.arange(90) % 3 > 0)
    return pd.DataFrame({"customer": range(90), "from": start, "to": end, "mrr": 20})


def newcomers():
    orders = shop(60).query("date >= '2024-06-01'")
    arms = {"customer": [f"CUST-{n:05}" for n in range(60)], "arm": ["A", "B"] * 30}
    return orders, {**LOG, "roster": pd.DataFrame(arms), "origin": "2024-06-01", "baseline": 0}


def ends_early():
    data = trial(arms=("A", "B", "C"))
    return data.assign(days=data["days"].where(data["arm"] != "C", 5), died=data["arm"] != "C")


AWKWARD = {
    "no events": ("survival", trial().assign(died=0), {**TRIAL, "by": "arm"}),
    "all at time 0": ("survival", trial().assign(days=0), {**TRIAL, "by": "arm"}),
    "one subject": ("survival", trial()[:1], TRIAL),
    "a group that ends early": ("survival", ends_early(), {**TRIAL, "by": "arm", "horizon": 300}),
    "twelve arms, in years": (
        "survival",
        trial(arms=range(12), subjects=240),
        {**TRIAL, "by": "arm", "control": "11", "time_unit": "year", "unit": "day"},
    ),
    "one period": ("retention", shop(), {**LOG, "as_of": "2024-02-05", "by": "country"}),
    "three customers": ("retention", shop(3), {**LOG, "by": "country"}),
    "38 countries": ("retention", shop(countries=range(38)), {**LOG, "by": "country"}),
    "no amounts, by week": (
        "retention",
        shop(existing=200),
        {"customer": "customer", "date": "date", "period": "week", "by": "cohort"},
    ),
    "subscriptions": (
        "retention",
        subscriptions(),
        {"customer": "customer", "start": "from", "end": "to", "value": "mrr"}
        | {"as_of": "2024-12-31", "gross": True},
    ),
    "an origin": ("retention", shop(), {**LOG, "origin": "2024-06-01", "by": "country"}),
    "no baseline": ("retention", newcomers()[0], newcomers()[1] | {"by": "arm"}),
    "a matrix": ("retention", vk.Panel.from_matrix([[4, 2, 0], [1, 3, np.nan]]), {}),
    "new users, too early": (
        "experiment",
        newcomers()[0],
        newcomers()[1] | {"arm": "arm", "control": "A", "horizon": 12},
    ),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_give_a_whole_report(make, case):
    template, data, options = AWKWARD[case]
    made = make(template, data, **options)
    assert made.summary["finding"] in made.text
    assert made.headings[-3:] == END
    assert not {"nan", "nan%", "inf", "None"} & set(made.text.replace(",", " ").split())


@pytest.mark.parametrize(
    "case", ["no events", "one period", "38 countries", "new users, too early"]
)
def test_awkward_data_give_no_empty_chart(make, visit, case):
    template, data, options = AWKWARD[case]
    made = make(template, data, **options)
    seen = visit(made.path)
    assert_charts_drawn(seen.page, at_least=len(made.soup.select("figure")))
    assert seen.errors == seen.requests == []


@pytest.mark.parametrize("template", ["survival", "retention", "experiment"])
def test_markup_in_labels_columns_and_titles_stays_text(make, visit, template):
    labels = (f"a{MARKUP}", f"b{MARKUP}")
    orders = shop(countries=labels).rename(columns={"country": MARKUP})
    roster = orders[["customer", MARKUP]].drop_duplicates()
    data, options = {
        "survival": (trial(labels).rename(columns={"arm": MARKUP}), {**TRIAL, "by": MARKUP}),
        "retention": (orders, {**LOG, "by": MARKUP}),
        "experiment": (
            orders,
            {**LOG, "roster": roster, "origin": "2024-06-01", "arm": MARKUP, "horizon": 3},
        ),
    }[template]
    made = make(template, data, **options, control=labels[0], title=MARKUP, note=MARKUP)
    seen = visit(made.path)
    assert_charts_drawn(seen.page, at_least=2)
    assert seen.errors == seen.requests == []
    assert seen.page.locator("img").count() == 0
    assert seen.page.title() == seen.page.locator("h1").inner_text() == MARKUP
    assert labels[1] in seen.page.locator("td").all_inner_texts()
    assert reproduced(made, data=data, roster=roster).keys() & {"curves", "comparison"}


def test_nothing_written_holds_an_id_or_a_path(make, tmp_path):
    folder = tmp_path / "client-secret"
    folder.mkdir()
    orders = shop()
    orders.to_csv(folder / "orders-q3.csv", index=False)
    orders[["customer", "country"]].drop_duplicates().to_csv(folder / "who.csv", index=False)
    trial().to_csv(folder / "orders-q4.csv", index=False)
    log = {**LOG, "roster": folder / "who.csv", "notebook": True}
    arms = {"origin": "2024-06-01", "arm": "country", "control": "Spain", "horizon": 3}
    reports = [
        make("retention", folder / "orders-q3.csv", **log, by="country"),
        make("experiment", str(folder / "orders-q3.csv"), **log, **arms, decimal="."),
        make("survival", folder / "orders-q4.csv", **TRIAL, id="patient", notebook=True),
    ]
    places = (str(tmp_path.parent), "client-secret", "site-packages", vk.__path__[0])
    for made in reports:
        for path in made.path.parent.iterdir():
            text = path.read_text(encoding="utf-8")
            names = () if path.suffix == ".ipynb" else ("orders-q", "who.csv")
            assert not [s for s in ("CUST-", "PAT-", *places, *names) if s in text], path.name


@pytest.mark.parametrize(
    ("template", "data", "options"),
    [
        ("survival", trial(), {**TRIAL, "by": "patient"}),
        ("survival", trial()[:3], {**TRIAL, "by": "patient", "id": "patient"}),
        ("retention", shop().eval("email = customer"), {**LOG, "by": "email"}),
    ],
)
def test_grouping_by_ids_is_refused(make, template, data, options):
    with pytest.raises(vk.DataError, match="a report holds no ids"):
        make(template, data, **options)
