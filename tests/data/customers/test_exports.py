"""What real exports hold: placeholders, billing columns, exposure logs and time zones."""

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.by_hand import histories, orders, panel_of


def line(panel, item):
    return next((each for each in panel.lines if each.item == item), None)


def with_busy(name, kind=int):
    """20 customers of whom 2 return, and 60 orders under one more id."""
    rows = [(kind(who), "01-01", 10) for who in range(1, 21)]
    rows += [(kind(who), "02-01", 10) for who in (1, 2)]
    return orders(*rows, *[(name, day, 10) for day in ("01-01", "02-01")] * 30)


@pytest.mark.parametrize(
    "name", [0, -1, 99999, "0", "Guest", "anonymous", "walk-in", "(not set)", "guest@shop.org"]
)
def test_a_placeholder_that_towers_over_the_rest_is_no_customer(name):
    panel = panel_of(with_busy(name, type(name)), as_of="2025-02-28")
    assert vk.revenue_retention(panel).at(1)["estimate"][0] == pytest.approx(0.1)
    found = line(panel, "rows with a placeholder id")
    assert (found.count, found.notable) == (60, True)


def test_a_whale_stays_and_hides_no_placeholder():
    log = pd.concat([with_busy(0), orders(*[(777, "01-01", 10)] * 80)])
    assert set(histories(panel_of(log))) == {*range(1, 21), 777}


def test_an_ordinary_customer_0_stays():
    assert panel_of(orders(*[(who, "01-01", 1) for who in range(9)] * 20), period="day").size == 9


def test_a_placeholder_is_found_in_a_sample_and_counted_in_full(monkeypatch):
    monkeypatch.setattr("valuekm.data.customers.placeholders.SAMPLE", 50)
    assert line(panel_of(with_busy(0)), "rows with a placeholder id").count == 60


def plans(value="price", per=None, **columns):
    """One subscriber stays, and one leaves after a month."""
    table = {"id": [1, 2], "start": ["2025-01-01"] * 2, "end": [None, "2025-02-01"]} | columns
    return vk.Panel.from_subscriptions(
        table, customer="id", start="start", end="end", value=value, per=per, as_of="2025-02-28"
    )


HALF = {1: [30, 30], 2: [30, 0]}


@pytest.mark.parametrize(
    ("unit", "count"),
    [
        ("interval", "interval_count"),
        ("Plan Interval", "Plan Interval Count"),
        ("billing_period_unit", "billing_period"),
        ("plan_interval_unit", "plan_interval_length"),
        ("billing_period", "billing_interval"),
    ],
)
def test_a_count_beside_the_interval_multiplies_it(unit, count):
    columns = {"price": [30, 90], unit: ["month", "month"], count: [None, 3]}
    assert histories(plans(per=unit, **columns)) == HALF
    assert histories(plans(per=unit, **columns | {unit: ["month", "3 months"]})) == HALF
    with pytest.raises(vk.DataError) as refusal:
        plans(**columns)
    assert unit in refusal.value.options["per"]
    with pytest.raises(vk.DataError, match="does not count intervals"):
        plans(per=unit, **columns | {count: [1, 0]})


@pytest.mark.parametrize("name", ["mrr_amount", "MRR (CAD)", "total_mrr_cents", "MonthlyCharges"])
def test_amounts_named_as_monthly_stand_beside_any_billing_frequency(name):
    columns = {name: [30, 30], "billing_frequency": ["annual", "monthly"]}
    assert histories(plans(name, **columns)) == HALF


@pytest.mark.parametrize(
    "end",
    [
        ["0", "2025-02-01"],
        [0, 20250201],
        [-1.0, 20250201.0],
        [0, pd.Timestamp("2025-02-01")],
        *([day, "2025-02-01"] for day in ("1970-01-01", "1899-12-30", "0001-01-01", "1816-03-29")),
    ],
)
def test_an_end_on_some_systems_day_zero_still_runs(end):
    panel = plans(price=[30, 30], end=end)
    assert histories(panel) == HALF
    assert line(panel, "ends taken as empty").count == 1


def test_every_end_may_be_0_but_no_other_cell_is_excused():
    assert histories(plans(price=[30, 30], end=[0, 0])) == {1: [30, 30], 2: [30, 30]}
    with pytest.raises(vk.DataError, match="soon"):
        plans(price=[30, 30], end=["0", "soon"])


LOG = orders(("a", "01-01", 5), ("a", "02-02", 7), ("a", "03-31", 9))
SEEN = {"id": ["a"] * 3, "at": ["2025-03-01 08:00", "2025-02-01 17:30", "2025-02-01 09:00"]}


@pytest.mark.parametrize("origin", ["at", "2025-02-01"])
def test_the_first_exposure_counts(origin):
    roster = SEEN | {"variant": ["B"] * 3, "device": ["phone", "phone", "desktop"]}
    panel = panel_of(LOG, roster=roster, origin=origin)
    assert histories(panel) == {"a": [5, 7, 9]}
    assert panel.customers()["device"].tolist() == ["desktop"]
    assert line(panel, "roster rows left out: later exposures").count == 2


@pytest.mark.parametrize("arm", ["arm", "checkout"])
def test_exposures_to_two_arms_are_refused_whatever_the_column_is_called(arm):
    assert panel_of(LOG, roster=SEEN | {arm: ["B"] * 3}, origin="at").size == 1
    with pytest.raises(vk.DataError, match=f'with a different "{arm}"'):
        panel_of(LOG, roster=SEEN | {arm: ["A", "B", "B"]}, origin="at")


def trial_in_a_shop(buyers, others, form="{}", other_form="{}"):
    """A roster of the ids 0 to 49,999, against a log of some of them and of other people."""
    ids = [*map(form.format, buyers), *map(other_form.format, others)]
    log = pd.DataFrame({"id": ids, "date": "2025-01-15", "amount": 100})
    roster = {"id": list(map(form.format, range(50_000)))}
    return panel_of(log, roster=roster, origin="2025-01-01", as_of="2025-01-31")


@pytest.mark.parametrize("form", ["{}", "user-{}"])
def test_a_test_in_which_few_buy_runs_against_the_whole_shops_log(form):
    buyers = np.random.default_rng(0).choice(50_000, 500, replace=False)
    panel = trial_in_a_shop(buyers, range(50_000, 120_000), form, form)
    assert vk.customer_value(panel).at(1)["estimate"][0] == pytest.approx(1)
    assert line(panel, "roster customers with no rows in the log").notable


def test_ids_that_match_by_accident_or_only_in_part_are_refused():
    with pytest.raises(vk.DataError, match="Only 500 of the roster's 50,000"):
        trial_in_a_shop(range(49_500, 50_000), range(50_000, 120_000))
    with pytest.raises(vk.DataError, match="Only 500 of the roster's 50,000"):
        trial_in_a_shop(range(0, 50_000, 100), range(40_000), other_form="C{}")


def test_the_audit_names_the_zone_of_zoned_timestamps():
    assert not line(panel_of(LOG), "time zones of the log")
    zoned = LOG.assign(date=LOG["date"].dt.tz_localize("Europe/Berlin"))
    assert "Europe/Berlin" in line(panel_of(zoned), "time zones of the log").detail
