"""The reports of the business review."""

import pandas as pd
import pytest

import valuekm as vk
from tests.analyses.test_annual_retention import compute_expected, make_seasonal_orders
from tests.charts.scene import render
from tests.reporting.conftest import LOG, shop


def tiles(made):
    return {tile.dt.text: tile.dd.text for tile in made.soup.select(".vk-figures div")}


def test_the_retention_report_has_the_last_month_one_retention_figure_and_the_currency(make):
    orders = shop().assign(currency="eur")
    made = make("retention", orders, **LOG)
    november, december = orders.groupby(orders["date"].dt.month)["amount"].sum()[[11, 12]]
    shown = tiles(made)
    label = f"Revenue, December 2024 ({december / november - 1:+.1%} on the month before)"
    assert shown[label] == f"{december:,.0f} EUR"
    assert sum(text.endswith("%") for text in shown.values()) == 1
    assert "Net revenue retention" not in made.text
    assert made.headings[0] == "The last period"
    assert made.headings[-4:] == ["What was counted", "Audit", "Method", "To reproduce"]


def test_new_customers_who_bring_a_sliver_do_not_lead(make):
    orders = shop(existing=200)
    orders.loc[orders["customer"] < "CUST-00240", "amount"] /= 10
    made = make("retention", orders, **LOG)
    assert made.summary["figures"]["customers"] == 440
    assert "new customers" not in made.soup.select_one(".vk-badge").text


@pytest.mark.parametrize("name", ["bridge", "forecast"])
def test_a_page_names_no_tiny_group_and_its_code_gives_its_finding(make, name):
    orders = shop(countries=("France", "Spain", "Italy"))
    orders.loc[orders["customer"] == "CUST-00239", "country"] = "Monaco"
    made = make(name, orders, **LOG, by="country")
    assert "France" in made.text
    for secret in ("Monaco", "CUST-"):
        assert secret not in made.path.read_text() + str(made.summary)
    exec(made.code.partition("# This page")[0], variables := {"data": orders})
    assert variables.get("fit", variables.get("bridge")).headline == made.summary["finding"]


@pytest.mark.parametrize(
    ("cells", "more", "currency"),
    [(["$5", "$7.50"], {}, "$"), ([5, 7], {"Currency": "gbp"}, "GBP"), ([5, 7], {}, "")],
)
def test_the_currency_is_what_the_log_says(cells, more, currency):
    log = pd.DataFrame(
        {"customer": 1, "date": ["2024-01-01", "2024-02-01"], "amount": cells, **more}
    )
    assert vk.Panel.from_transactions(log, **LOG).currency == currency


@pytest.mark.parametrize("kind", ["waterfall", "history", "retention"])
def test_a_bridge_chart_without_a_comparison_draws_and_says_why(kind):
    spec = vk.bridge(vk.Panel.from_transactions(shop(), **LOG), lag=12).figure(kind).make_spec()
    render(spec)
    assert any(reason in str(spec) for reason in ("no comparison", "no two periods", "24 months"))


def test_every_chart_of_the_review_draws():
    panel = vk.Panel.from_transactions(shop(), **LOG, keep="country", currency="$")
    for result in (vk.bridge(panel, window=3), vk.forecast(panel, 3, by="country")):
        for kind in result.views:
            titles = render(result.figure(kind).make_spec()).texts("axis-title")
            assert any("($)" in title or "Share" in title for title in titles)


@pytest.mark.parametrize("period", ["month", "week"])
def test_both_reports_give_one_net_revenue_retention(make, period):
    log = make_seasonal_orders()
    net, gross = compute_expected(log, "2024-11-30")
    options = {**LOG, "origin": "-12 months", "as_of": "2024-11-30", "period": period, "by": "tier"}
    for name in ("bridge", "retention"):
        made = make(name, log, **options)
        figures = made.summary["figures"]
        assert (figures["nrr"], figures["grr"]) == pytest.approx((net, gross))
        (value,) = (v for k, v in tiles(made).items() if k.startswith("Net revenue retention"))
        assert value == f"{net:.1%}"
        assert "% on a year before, " in next(iter(tiles(made)))
    assert figures["revenue_retention"] == pytest.approx(net)
    assert f"net revenue retention is {net:.1%}" in made.summary["finding"]
