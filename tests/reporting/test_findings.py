"""A report's finding is Python's, at one horizon, and its cautions reach the JSON."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from benchmarks.seasons import shops
from tests.reporting.conftest import LOG, shop, trial
from valuekm.reporting.catalog import load_template

RELEASED = Path(__file__).parent / "format_1" / "released"


def test_twelve_groups_get_the_range_and_the_test_that_python_gives(make):
    group = np.repeat(np.arange(12), 100)
    died = np.tile(np.arange(100), 12) < 10 + 7 * group
    data = pd.DataFrame({"g": [f"g{g:02}" for g in group], "e": died, "t": np.where(died, 5, 10)})
    made = make("survival", data, time="t", event="e", by="g")
    assert made.summary["finding"].endswith(
        "90.0% of g00 subjects have not had the event, against 13.0% of g11 subjects. Between "
        "them lie 10 other groups."
    )
    assert made.summary["figures"]["tests"][0]["df"] == 11
    assert "small" not in made.text


def test_a_page_has_one_horizon_though_its_segments_are_younger_than_the_whole(make):
    orders = shop(720)
    first = orders.groupby("customer")["date"].transform("min")
    orders["country"] = orders["country"].where(first > "2024-07-10", "Italy")
    text = make("retention", orders, **LOG, by="country").text
    assert set(
        re.findall(r"(?:fter|[Oo]ver|the first) (\d+) months(?! idle| without| at most)", text)
    ) == {"3"}


def test_the_horizon_that_a_refusal_advises_gives_a_usable_report(make):
    orders = shop(1200, countries=("France", "Spain", "Italy"))
    with pytest.raises(vk.DataError, match="largest usable horizon is 12"):
        make("retention", orders, **LOG, by="country", horizon=24)
    made = make("retention", orders, **LOG, by="country", horizon=12)
    assert re.match(r"After 1[01] months, cohort revenue retention is \d", made.summary["finding"])
    assert "remain" not in made.text


def test_the_cautions_on_a_page_are_in_its_json_and_a_season_has_its_chart(make):
    orders, as_of = shops.simulate(shops.WORLDS["december"], 3000, 0)
    made = make(
        "retention",
        orders.astype({"customer": "Int64"}).mask(
            (np.arange(len(orders))[:, None] < 5) & (orders.columns == "customer")
        ),
        **LOG,
        as_of=as_of,
    )
    cautions = made.summary["cautions"]
    assert cautions == [note.get_text() for note in made.soup.select(".vk-note")]
    assert any("no customer: 5" in caution for caution in cautions)
    assert any("has a season" in caution for caution in cautions)
    assert "The season" in made.headings


@pytest.mark.parametrize("template", ["retention", RELEASED / "retention.ipynb"])
def test_a_template_takes_the_option_that_settles_a_hole_without_declaring_it(make, template):
    orders = shop(720)
    orders = orders[orders["date"].dt.month != 9]
    with pytest.raises(vk.DataError, match="no rows from 2024-09-01 to 2024-09-30"):
        make(template, orders, **LOG)
    assert 'closed="2024-09-01"' in make(template, orders, **LOG, closed="2024-09-01").code


def test_the_whole_page_is_in_the_unit_asked_for_and_its_figures_stay_the_same(make):
    how = {"time": "time", "event": "status", "unit": "day", "by": "sex"}
    days, years = (
        make("survival", vk.datasets.colon(), **how, time_unit=u) for u in (None, "year")
    )
    assert years.summary["finding"].startswith("After 5 years, ")
    assert years.summary["figures"] == days.summary["figures"]
    for script in (page := years.soup.main).select("script, pre"):
        script.decompose()
    text = page.get_text(" ")
    assert "9.11 years" in text  # 3,329 days
    assert "days" not in text.partition("Audit")[0]


def test_the_index_quotes_every_page_on_all_of_its_customers(make):
    orders = shop(existing=200)
    late = orders.groupby("customer")["date"].transform("min") >= "2024-02-01"
    orders = orders[late | (orders["country"] == "France")]
    index = make("retention", orders, **LOG, each="country")
    whole = vk.Panel.from_transactions(orders, **LOG, keep="country")
    for line, country in zip(index.soup.select(".index p"), ("France", "Spain"), strict=True):
        assert f"from {whole.select({'country': country}).size} customers" in line.text


def test_the_printed_code_is_what_the_sections_ran(make, tmp_path):
    notebook = nbformat.reads(load_template("retention").text, 4)
    notebook.cells = [cell for cell in notebook.cells if "own_value" not in cell.source]
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    ours, mine = (
        make(t, shop(), **LOG, by="country") for t in ("retention", tmp_path / "mine.ipynb")
    )
    assert "panel.lapses(" in ours.code
    assert "panel.lapses(" not in mine.code
    exec(mine.code.partition("# This page")[0], variables := {"data": shop()})
    assert variables["curves"].headline == mine.summary["finding"]
    assert variables["comparison"].headline in mine.text


def test_a_page_prints_the_rows_that_were_chosen_unless_they_are_ids(make):
    how = {"time": "days", "event": "died"}
    made = make("survival", trial(), **how, rows={"arm": "B"})
    exec(made.code.partition("# This page")[0], variables := {"data": trial()})
    assert variables["curves"].sizes == {"all": 60}
    some = trial()["patient"][:30].tolist()
    assert "PAT-" not in make("survival", trial(), **how, rows={"patient": some}).path.read_text()
