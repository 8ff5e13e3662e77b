from datetime import date, timedelta

import pandas as pd
import pytest

import valuekm as vk

PLANS = pd.DataFrame(
    [
        ("a", "2025-01-01", None, 10, "Monthly", "basic"),
        ("b", "2024-12-18", "2025-01-01", 0, None, "trial"),
        ("b", "2025-01-01", None, 360, "year", "pro"),
        ("c", "2025-01-01", "2025-04-01", 60, "3 months", "basic"),
    ],
    columns=["id", "start", "end", "amount", "interval", "plan"],
)

MONTHLY = PLANS.drop(columns="interval")


def panel_of(plans=PLANS, **options):
    columns = {"customer": "id", "start": "start", "end": "end", "value": "amount"}
    return vk.Panel.from_subscriptions(plans, **columns | {"as_of": "2025-06-30"} | options)


def test_each_amount_is_spread_over_the_time_that_it_pays_for(tmp_path):
    PLANS.to_csv(tmp_path / "plans.csv", index=False)
    panel = panel_of(tmp_path / "plans.csv", per="interval")
    assert panel.customers()["baseline"].tolist() == pytest.approx([10, 30, 20])
    assert vk.revenue_retention(panel).at(3)["estimate"][0] == pytest.approx(40 / 60)


def test_monthly_amounts_add_up_to_the_same_money_by_quarter():
    by_quarter = panel_of(per="month", period="quarter")
    assert by_quarter.customers()["value"].tolist() == pytest.approx([60, 2160, 180])
    assert "worth per quarter" not in str(by_quarter)
    assert "worth per quarter" in str(panel_of(MONTHLY, period="quarter"))


@pytest.mark.parametrize("word", ["lifetime", None])
def test_an_amount_with_no_known_interval_is_refused(word):
    plans = PLANS.assign(interval=[word, None, "year", "month"])
    with pytest.raises(vk.DataError, match="does not say how long an amount pays for"):
        panel_of(plans, per="interval")


def test_attributes_come_from_the_first_paid_subscription_and_not_from_a_free_trial():
    assert panel_of(MONTHLY, keep="plan").customers()["plan"].tolist() == ["basic", "pro", "basic"]


def test_an_export_cannot_cover_the_future_unless_its_own_dates_lie_there():
    later = date.today() + timedelta(days=400)
    with pytest.raises(vk.DataError, match="in the future"):
        panel_of(MONTHLY, as_of=later)
    simulated = PLANS[:1].assign(start=later - timedelta(days=70))
    assert panel_of(simulated, as_of=later).periods == 2


def test_days_past_the_end_of_a_busy_export_are_pointed_out():
    days = pd.date_range("2025-01-01", "2025-04-30")
    plans = pd.DataFrame({"id": range(len(days)), "start": days, "end": None, "amount": 1})
    log = {"customer": "id", "date": "start", "value": "amount"}
    for as_of, noted in (("2025-05-03", False), ("2025-05-10", True)):
        for panel in (
            panel_of(plans, as_of=as_of),
            vk.Panel.from_transactions(plans, **log, as_of=as_of),
        ):
            assert ("after the log's last row: 10" in str(panel)) == noted
            assert ("after the log's last row" in str(panel)) == noted


def test_cancellations_show_that_an_export_goes_on_after_its_last_start():
    days = pd.date_range("2025-01-01", "2025-04-30")
    terms = pd.DataFrame({"id": range(120), "start": days, "end": days + pd.Timedelta(days=61)})
    terms["amount"] = 1
    plans = terms.assign(end=terms["end"].where(terms["id"] % 2 == 1))  # the last is 30 June
    assert "after the log's last row" not in str(panel_of(plans, as_of="2025-06-30"))
    assert "after the log's last row: 31" in str(panel_of(plans, as_of="2025-07-31"))
    assert "after the log's last row: 61" in str(panel_of(terms, as_of="2025-06-30"))


def test_under_an_origin_later_customers_are_not_retained_revenue():
    newcomer = pd.DataFrame([("d", "2025-03-10", None, 500, "month", "pro")], columns=PLANS.columns)
    panel = panel_of(pd.concat([PLANS, newcomer]), per="interval", origin="2025-02-01")
    assert panel.cohorts()["retention"].tolist() == pytest.approx([1, 1, 1, 2 / 3, 2 / 3, 2 / 3])
    assert panel.active_at_start().customers()["customer"].tolist() == ["a", "b", "c"]
    assert panel.active_at_start().movements()["returned"].sum() == 0
    with pytest.raises(vk.DataError, match="nothing to retain"):
        panel_of(MONTHLY, origin="2024-12-20").active_at_start()


def test_a_column_named_like_a_length_of_time_is_not_taken_for_one():
    with pytest.raises(vk.DataError, match='"months" does not say how long'):
        panel_of(PLANS.assign(months=[1, 1, 12, 3]), per="months")


def test_one_scheduled_start_does_not_open_the_future():
    later = date.today() + timedelta(days=400)
    scheduled = PLANS[:1].assign(id="z", start=str(later - timedelta(days=300)))
    with pytest.raises(vk.DataError, match="in the future"):
        panel_of(pd.concat([PLANS, scheduled]), per="interval", as_of=later)


def test_prices_beside_a_column_of_intervals_do_not_pass_for_monthly_amounts():
    with pytest.raises(vk.DataError, match=r'"year", "3 months".*per="interval".*per="month"'):
        panel_of()
    named = PLANS.rename(columns={"amount": "MRR (USD)"})
    assert panel_of(named, value="MRR (USD)").customers()["baseline"].tolist() == [10, 360, 60]


@pytest.mark.parametrize(("origin", "plan"), [("2025-04-01", "basic"), ("2025-04-02", "pro")])
def test_under_an_origin_attributes_are_those_of_the_plan_held_just_before_it(origin, plan):
    upgrade = MONTHLY[3:].assign(start="2025-04-01", end=None, plan="pro")
    newcomer = MONTHLY[:1].assign(id="d", start="2025-05-01", plan="new")
    panel = panel_of(pd.concat([MONTHLY, upgrade, newcomer]), origin=origin, keep="plan")
    assert panel.customers()["plan"].tolist() == ["basic", "pro", plan, "new"]


def invoices(inclusive, customers=3):
    """Monthly invoices of 100, from December 2023 to December 2024."""
    starts = pd.date_range("2023-12-01", periods=14, freq="MS")
    spans = zip(starts[:-1], starts[1:] - pd.Timedelta(days=inclusive), strict=True)
    rows = [(who, *span, 100) for span in spans for who in range(customers)]
    return pd.DataFrame(rows, columns=["id", "start", "end", "amount"])


@pytest.mark.parametrize("inclusive", [0, 1])
@pytest.mark.parametrize("clock", [{"origin": "2024-01-01"}, {"align": "calendar"}, {}])
def test_ends_that_a_start_follows_on_the_next_day_are_inclusive(inclusive, clock):
    panel = panel_of(invoices(inclusive), as_of="2025-01-31", **clock)
    assert vk.customer_value(panel).area(12)["estimate"][0] == 1200
    assert vk.customer_value(panel).at(13)["estimate"][0] == 0
    assert ("ends followed by a start a day later" in set(panel.audit["item"])) == inclusive


def test_a_few_inclusive_ends_among_exclusive_ones_are_bridged_and_change_no_others():
    late = pd.DataFrame([(9, "2023-12-01", "2024-06-30", 100)], columns=invoices(0).columns)
    late = late.astype(invoices(0).dtypes)
    plans = pd.concat([invoices(0), invoices(1, 1).assign(id=8), late])
    values = panel_of(plans, as_of="2024-12-31", origin="2024-01-01").customers(12)
    assert values["value"].tolist() == [1200, 1200, 1200, 1200, 500]


def test_ends_can_be_declared():
    one = invoices(1)[3:4]  # 1 to 31 January
    clock = {"as_of": "2024-01-31", "origin": "2024-01-01"}
    worth = [panel_of(one, **clock, ends=e).customers(1)["value"][0] for e in (None, "inclusive")]
    assert worth == [0, 100]
    assert panel_of(invoices(1), **clock, ends="exclusive").customers(1)["value"].sum() == 0


def test_missing_invoices_are_a_hole():
    billed = invoices(1, customers=40)
    with pytest.raises(vk.DataError, match=r'no rows from 2024-12-02 .*as_of="2024-12-31"'):
        panel_of(billed, as_of="2025-02-16")
    with pytest.raises(vk.DataError, match="no rows from 2024-05-02 to 2024-06-30"):
        panel_of(billed[billed["start"] != "2024-06-01"], as_of="2024-12-31")
