"""No page shows the figures of one or two people, or the totals of people on other pages."""

import re
from pathlib import Path

import pandas as pd
import pytest

import valuekm as vk
from tests.reporting.conftest import LOG, Made, shop, trial
from valuekm.core.options import Options
from valuekm.reporting import each

TRIAL = {"time": "days", "event": "died", "by": "arm"}


def with_loners(*countries, first="2024-01-05"):
    """The shop, and a customer in each country who spends 77,777 and then 55,555."""
    rows = [
        (f"LONE-{number}", pd.Timestamp(first) + pd.Timedelta(days=days), amount, country)
        for number, country in enumerate(countries)
        for days, amount in ((0, 77_777), (40, 55_555))
    ]
    return pd.concat([shop(), pd.DataFrame(rows, columns=shop().columns)], ignore_index=True)


def written(made):
    return made.soup.main.decode() + made.path.with_suffix(".json").read_text(encoding="utf-8")


def sizes(made, table):
    return {row["group"]: row["n"] for row in made.summary["figures"][table]}


@pytest.mark.parametrize(
    "template", ["retention", Path(__file__).parent / "format_1" / "released" / "retention.ipynb"]
)
def test_tiny_segments_are_pooled_and_the_customers_add_up(make, template):
    made = make(template, with_loners("Malta", "Malta", "Tonga"), **LOG, by="country")
    assert sizes(made, "segments") == {"France": 120, "Spain": 120, "(other)": 3}
    assert not [name for name in ("Malta", "Tonga") if name in written(made)]


def test_a_lone_customer_cannot_be_had_by_subtraction(make):
    made = make("retention", with_loners("Malta"), **LOG, by="country", control="Spain")
    assert sizes(made, "segments") == {"Spain": 120, "(other)": 121}
    assert "Malta" not in written(made)


def test_the_default_control_is_a_named_segment_even_if_the_largest_was_pooled(make):
    made = make("retention", with_loners("Malta"), **LOG, by="country", horizon=3)
    assert [row["group"] for row in made.summary["figures"]["differences"]] == ["(other)"] * 2


def test_a_stray_subject_is_counted_but_does_not_swallow_an_arm_of_three(make):
    data = trial(subjects=7).assign(arm=[*"AAABBB", "Stray"])
    made = make("survival", data, **TRIAL)
    assert sizes(made, "groups") == {"A": 3, "B": 3}
    assert made.summary["decision"].keys() == {"B"}
    assert "too small to show: 1" in made.text
    assert "Stray" not in written(made)
    exec(made.code.partition("# This page:")[0], variables := {"data": data})
    assert variables["comparison"].decision == made.summary["decision"]


@pytest.mark.parametrize(
    ("arms", "shown"), [("AABB", {"(other)": 4}), ("AABBBCCC", {"B": 3, "C": 3})]
)
def test_a_tiny_control_gives_a_report_with_no_comparison(make, arms, shown):
    made = make("survival", trial(subjects=len(arms)).assign(arm=list(arms)), **TRIAL, control="A")
    assert (sizes(made, "groups"), made.summary["decision"]) == (shown, None)
    assert "Groups of fewer than 3" in made.text


def test_a_cohort_of_one_is_not_in_the_triangle(make):
    made = make("retention", with_loners("France", first="2024-10-05"), **LOG)
    (triangle,) = (str(f) for f in made.soup.select("figure") if "2024-08" in str(f))
    assert "2024-10" not in triangle
    assert "fewer than 3 customers are not shown" in made.text


def test_no_chart_goes_on_with_the_one_customer_who_is_followed_longest(make):
    # The shop's customers start in 2024, so finish period 11 at most. The loner reaches 14.
    made = make("retention", with_loners("France", first="2023-10-01"), **LOG, by="country")
    specs = "".join(figure.script.string for figure in made.soup.select("figure"))
    periods = re.findall(r'"(?:time|period)": (\d+)', specs)
    assert 9 <= max(map(int, periods)) <= 11


def test_a_lone_newcomer_does_not_become_the_finding_of_a_page(make):
    orders = shop(existing=200)
    french = orders["customer"].ge("CUST-00420") | orders["customer"].eq("CUST-00100")
    orders["country"] = french.map({True: "France", False: "Spain"})
    index = make("retention", orders, **LOG, each="country")
    france = Made(index.path.with_name("France.html"))
    assert france.summary["figures"]["customers"] == 21
    assert "outsized first cohort" in france.text


def test_an_experiment_shows_no_amounts_for_a_tiny_arm(make):
    roster = pd.DataFrame({"customer": shop(5)["customer"].unique(), "arm": list("AAABB")})
    plan = {"origin": "2024-08-01", "arm": "arm", "control": "A", "horizon": 2}
    made = make("experiment", shop(5), **LOG, roster=roster, **plan)
    assert made.headings[0] == "Was the split as planned?"
    assert not made.soup.select("figure")
    assert not {"effect", "effects", "control_value"} & made.summary["figures"].keys()


def test_each_page_counts_only_its_own_and_the_index_counts_all(make):
    orders = with_loners("Malta", "Malta", "Tonga")
    orders.loc[len(orders)] = (None, pd.Timestamp("2024-03-01"), 9, "France")
    index = make("retention", orders, **LOG, each="country")
    pages = {r["label"]: Made(index.path.with_name(r["file"])) for r in index.summary["reports"]}
    customers = {label: page.summary["figures"]["customers"] for label, page in pages.items()}
    assert customers == {"France": 120, "Spain": 120, "(other)": 3}

    totals = (f"{len(orders):,}", f"{orders['amount'].sum():,.2f}", "243")
    assert all(total in index.text for total in totals)
    assert {"item": "customers used", "count": 243, "detail": ""} in index.summary["audit"]
    for page in pages.values():
        cells = {cell.text for cell in page.soup.select("td")}
        assert not cells & {*totals, "Rows read", "Read"}
        assert totals[1] not in page.text
        assert "Periods" in cells
        assert "warns of rows left out: no customer" in page.text
    assert not [made for made in (index, *pages.values()) if "Malta" in written(made)]


def test_values_that_are_too_few_even_together_get_no_page():
    pages, lines = each.split(trial(subjects=8).assign(arm=list("AAABBBCD")), Options(each="arm"))
    assert {page.label: len(page.data()) for page in pages} == {"A": 3, "B": 3}
    counts = {line.item: line.count for line in lines}
    assert counts == {"rows on a page for their own group": 6, "rows on no page": 2}
    with pytest.raises(vk.DataError, match="2 rows in all"):
        each.split(trial(subjects=2), Options(each="arm"))


def test_a_weighted_row_counts_as_its_subjects():
    pages, _ = each.split(trial(subjects=2).assign(n=[40, 1]), Options(each="arm", weights="n"))
    assert [page.label for page in pages] == ["A"]


def test_a_page_of_a_query_s_rows_does_not_count_the_whole():
    pages, lines = each.split(vk.read(trial(), query="from data"), Options(each="arm"))
    own = vk.kaplan_meier(pages[0].data(), time="days", event="died").audit
    assert (own["count"].max(), lines[0].count) == (60, 120)
