"""Subscriptions as billing systems export them. Expected values are worked by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import valuekm as vk
from tests.by_hand import seeds
from valuekm.data.customers.positions import to_positions

COLUMNS = {"customer": "customer", "start": "start", "end": "end", "value": "amount"}


def build_table(*rows, extra=()):
    return pd.DataFrame(rows, columns=["customer", "start", "end", "amount", *extra])


def build_panel(table, as_of="2024-06-30", **options):
    return vk.Panel.from_subscriptions(table, **COLUMNS | options, as_of=as_of)


def compute_mrr(table, **options):
    return vk.bridge(build_panel(table, **options)).to_frame()["end"].tolist()


def build_invoices(customer, amount, first="2024-01-01", count=6, frequency="MS"):
    days = pd.date_range(first, periods=count + 1, freq=frequency).strftime("%Y-%m-%d")
    return [(customer, days[index], days[index + 1], amount) for index in range(count)]


def get_refusal(table, **options):
    with pytest.raises(vk.DataError) as caught:
        build_panel(table, **options)
    return caught.value


@pytest.mark.parametrize("name", ["amount", "x", "mrr"])
def test_an_annual_invoice_among_monthly_ones_is_caught_whatever_the_column_is_called(name):
    rows = [row for customer in "abc" for row in build_invoices(customer, 100)]
    table = build_table(*rows, ("d", "2024-02-01", "2025-02-01", 1200))
    table = table.rename(columns={"amount": name})
    error = get_refusal(table, value=name)
    assert "mixed terms" in str(error)
    assert compute_mrr(table, value=name, per=error.options["per"][0]) == [300, *[400] * 5]


@pytest.mark.parametrize(
    ("frequency", "amount", "mrr"),
    [("YS", 1200, 100), ("QS", 300, 100), ("7D", 7, 30.4375), ("28D", 28, 30.4375)],
)
def test_invoices_of_one_term_are_divided_by_its_length(frequency, amount, mrr):
    table = build_table(*build_invoices("a", amount, "2023-01-01", 30, frequency))
    assert_allclose(compute_mrr(table, per="service_period", as_of="2023-06-30"), [mrr] * 6)
    if frequency != "28D":
        assert "service_period" in get_refusal(table, as_of="2023-06-30").options["per"]


def test_passes_of_30_days_are_months():
    table = build_table(*build_invoices("a", 100, "2024-01-02", 12, "30D"))
    assert compute_mrr(table, per="service_period") == [100] * 6


def test_spells_whose_amounts_do_not_grow_with_their_lengths_are_read_as_mrr():
    rng = np.random.default_rng(0)
    start = np.datetime64("2020-01") + rng.integers(24, size=2000)
    table = {"customer": range(2000), "start": start.astype("M8[D]")}
    table |= {"end": (start + rng.geometric(0.1, 2000)).astype("M8[D]")}
    table["amount"] = rng.lognormal(3, 0.7, 2000)
    assert build_panel(table).customers()["baseline"].tolist() == list(table["amount"])


@pytest.mark.parametrize("dates", [("start", "end"), ("current_period_start", "Period End (UTC)")])
def test_a_current_period_longer_than_its_interval_is_refused_with_a_fix(dates):
    table = build_table(("a", "2023-07-01", None, 600), ("b", "2023-07-01", None, 100))
    table = table.assign(interval="month")
    table[dates[0]], table[dates[1]] = "2024-06-01", ["2024-12-01", "2024-07-01"]
    error = get_refusal(table, per="interval")
    ((option, (value, *_)),) = error.options.items()
    assert compute_mrr(table, **{"per": "interval", option: value})[-1] == 200


@pytest.mark.parametrize(
    ("day", "credit", "charge"),
    [("04-16", -50, 100), ("04-11", -66.67, 133.33), ("04-16", -48.33, 96.67)],
    ids=["exact", "rounded to cents", "prorated from noon"],
)
@pytest.mark.parametrize("as_of", ["2024-04-30", "2024-05-31"])
def test_prorated_lines_give_the_new_rate(day, credit, charge, as_of):
    table = build_table(
        *build_invoices("a", 100, count=4),
        ("a", f"2024-{day}", "2024-05-01", credit),
        ("a", f"2024-{day}", "2024-05-01", charge),
        ("a", "2024-05-01", "2024-06-01", 200),
    )
    mrr = compute_mrr(table, per="service_period", as_of=as_of)
    assert mrr[2:4] == pytest.approx([100, 200], abs=0.05)  # two lines are rounded to cents
    assert "service_period" in get_refusal(table, as_of=as_of).options["per"]


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "2024-03-01", "2024-04-01", 100), ("a", "2024-03-11", "2024-04-01", -67.74)],
        [("a", "2024-01-01", "2025-01-01", 1200), ("a", "2024-03-11", "2025-01-01", -970.49)],
        [
            ("a", "2024-03-01", "2024-04-01", 100),
            ("a", "2024-03-11", "2024-04-01", -67.74),
            ("a", "2024-03-11", "2024-04-01", 135.48),
            ("a", "2024-03-21", "2024-04-01", -70.97),
        ],
    ],
    ids=["monthly", "annual", "after an upgrade"],
)
def test_a_credit_for_unused_time_leaves_nothing_running(rows):
    assert compute_mrr(build_table(*rows), per="service_period", as_of="2024-03-31")[-1] == 0


def test_a_first_part_of_a_month_has_the_whole_month_s_rate():
    table = build_table(("a", "2024-01-18", "2024-02-01", 45.16))  # 14 days of 31
    mrr = compute_mrr(table, per="service_period", as_of="2024-02-29")
    assert mrr == pytest.approx([100, 0], abs=0.01)


def test_a_term_that_ends_on_its_last_day_is_whole():
    table = build_table(("a", "2024-01-01", "2024-12-31", 1200))
    assert compute_mrr(table, per="service_period", as_of="2025-01-31") == [*[100] * 12, 0]


def test_a_one_off_charge_is_not_recurring_and_an_open_amount_has_no_service_period():
    rows = [("a", "2024-01-01", "2024-01-31", 100), ("a", "2024-02-01", "2024-02-29", 100)]
    table = build_table(*rows, ("a", "2024-01-31", "2024-01-31", 500))
    assert compute_mrr(table, per="service_period", as_of="2024-02-29") == [100, 100]
    table.loc[2, "end"] = None
    error = get_refusal(table, per="service_period")
    assert error.rows == [2]
    options = {"per": "service_period", "query": error.options["query"][0]}
    assert compute_mrr(table, as_of="2024-02-29", **options) == [100, 100]


TRIALS = build_table(
    ("a", "2024-01-01", None, 100, None),
    ("b", "2024-01-20", None, 50, "2024-02-03"),
    ("c", "2024-01-20", "2024-02-03", 50, "2024-02-03"),
    extra=["Trial End (UTC)"],
)


@pytest.mark.parametrize("ends", [None, "inclusive"])
def test_a_trial_brings_no_revenue_and_its_end_is_no_churn(ends):
    name, none = get_refusal(TRIALS).options["trial_end"]
    frame = vk.bridge(build_panel(TRIALS, "2024-03-31", trial_end=name, ends=ends)).to_frame()
    assert (frame["end"].tolist(), frame["churn"].sum()) == ([100, 150, 150], 0)
    assert compute_mrr(TRIALS, as_of="2024-03-31", trial_end=none) == [200, 150, 150]
    assert build_panel(TRIALS, trial_end=name, ends=ends).size == 2


def test_a_trial_s_inclusive_end_does_not_change_how_paid_rows_are_read():
    paid = build_table(*((customer, "2024-01-15", "2024-03-31", 10) for customer in "abc"))
    trials = paid.assign(start="2024-01-01", end="2024-01-14", amount=0)
    assert compute_mrr(pd.concat([paid, trials])) == compute_mrr(paid) == [30, 30, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("2024-01-01", None, 99), ("2024-01-01", None, 99)], [99] * 4),
        ([("2024-01-01", None, 99), ("2024-01-01", "2024-03-01", 99)], [99, 99, 0, 0]),
        ([("2024-01-01", None, 99), ("2024-02-10", "2024-04-10", 150)], [99, 150, 150, 0]),
    ],
    ids=["duplicate", "cancelled later", "changed later"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_versions_of_a_subscription_replace_each_other(rows, expected, order):
    rows = [("a", *row, "s1") for row in rows[::order]] + [("a", "2024-01-01", None, 1, "s2")]
    table = build_table(*rows, extra=["id"])
    name, none = get_refusal(table).options["subscription_id"]
    assert compute_mrr(table, as_of="2024-04-30", subscription_id=name) == [x + 1 for x in expected]
    assert compute_mrr(table, subscription_id=none)[1] == table["amount"].sum()


def test_versions_in_unknown_order_are_refused_and_items_can_be_told_apart():
    rows = [("a", "2024-01-01", None, 99, "s", "base"), ("a", "2024-01-01", None, 10, "s", "seat")]
    table = build_table(*rows, extra=["id", "item"])
    assert get_refusal(table, subscription_id="id").rows == [0, 1]
    assert compute_mrr(table, subscription_id=["id", "item"])[-1] == 109


@pytest.mark.parametrize("subscription_id", [None, "subscription_id"])
def test_prorated_lines_of_one_subscription_add_up(subscription_id):
    lines = [("a", "2024-04-16", "2024-05-01", amount) for amount in (-50, 100)]
    table = build_table(*build_invoices("a", 100, count=4), *lines).assign(subscription_id="s")
    options = {"per": "service_period", "subscription_id": subscription_id}
    assert compute_mrr(table, as_of="2024-04-30", **options) == [100, 100, 100, 200]


@pytest.mark.parametrize(
    ("grace_period", "january"), [(None, 0), ("9 days", 0), ("10 days", 10), (14, 10)]
)
def test_a_gap_within_the_grace_period_is_not_churn(grace_period, january):
    table = build_table(("a", "2023-12-01", "2024-01-25", 10), ("a", "2024-02-04", None, 20))
    assert compute_mrr(table, grace_period=grace_period)[:3] == [10, january, 20]


@pytest.mark.parametrize(("resumes", "expected"), [(True, 10), (False, 0)])
def test_a_gap_that_is_still_open_is_read_as_most_earlier_ones_turned_out(resumes, expected):
    rows = [(customer, "2024-01-01", "2024-02-01", 1) for customer in range(3)]
    rows += [(customer, "2024-02-09", None, 1) for customer in range(3) if resumes]
    table = build_table(*rows, (9, "2024-01-01", "2024-06-25", 10))
    assert compute_mrr(table, grace_period="2 weeks")[-1] == expected + 3 * resumes


def test_a_grace_period_must_be_a_length_of_time():
    assert "grace_period" in get_refusal(TRIALS, grace_period="soon").options


def test_iso_durations_are_intervals():
    rows = [("a", "2024-01-01", None, 10, "P1M"), ("b", "2024-01-01", None, 120, "P1Y")]
    assert compute_mrr(build_table(*rows, extra=["duration"]), per="duration")[-1] == 20


@pytest.mark.parametrize(("period", "count", "total"), [("week", 6, 41.4), ("quarter", 2, 180)])
def test_mrr_is_monthly_in_any_period_and_an_unnamed_amount_is_refused(period, count, total):
    table = build_table(("a", "2024-01-01", None, 30))
    panel = build_panel(table.rename(columns={"amount": "mrr"}), value="mrr", period=period)
    assert vk.customer_value(panel).area(count)["estimate"][0] == pytest.approx(total, abs=0.01)
    assert get_refusal(table, period=period).options["per"] == ("month", period)


def test_an_amount_named_as_yearly_is_not_read_as_monthly():
    table = build_table(("a", "2024-01-01", None, 1200)).rename(columns={"amount": "ARR"})
    assert compute_mrr(
        table, value="ARR", per=get_refusal(table, value="ARR").options["per"][0]
    ) == (pytest.approx([100] * 6))


def test_a_quarter_adds_up_its_months_and_its_retention_compares_rates():
    table = build_table(("a", "2024-01-01", "2024-02-01", 30), ("b", "2024-01-01", None, 10))
    panel = build_panel(table, per="month", period="quarter")
    assert panel.customers()["value"].tolist() == pytest.approx([30, 60])
    assert panel.cohorts()["retention"].tolist() == pytest.approx([1, 0.25])


@pytest.mark.parametrize(("end", "is_flagged"), [(None, True), ("2024-05-01", False)])
def test_an_export_in_which_nothing_has_ended_is_flagged(end, is_flagged):
    table = build_table(*((customer, "2022-01-01", None, 10) for customer in range(40)))
    table.loc[0, "end"] = end
    assert bool(build_panel(table).caveat) == is_flagged
    assert not build_panel(table.assign(end="2025-01-01"), per="month").caveat


def test_attributes_are_those_of_the_plan_that_prorated_lines_leave_at_the_origin():
    lines = [("a", "2024-04-16", "2024-05-01", amount) for amount in (-50, 100)]
    table = build_table(*build_invoices("a", 100, count=4), *lines)
    table["plan"] = [*["basic"] * 5, "pro"]
    panel = build_panel(table, per="service_period", origin="2024-05-01", keep="plan")
    assert panel.customers()["plan"].tolist() == ["pro"]


@given(seeds)
def test_positions_hold_the_whole_ledger_by_the_plan_of_each_day(seed):
    rng, count = np.random.default_rng(seed), 60
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(150, size=count), "D")
    table = pd.DataFrame({"customer": rng.choice([*range(1, 12), None], count), "start": start})
    table["end"] = start + pd.to_timedelta(rng.integers(1, 90, count), "D")
    table["amount"] = rng.choice([0, 0.1, 19.99, 1e6, -5], count)
    table["plan"] = rng.choice(["basic", "pro", "team"], count)
    options = {"per": "month", "ends": "exclusive", "keep": "plan", "closed": True}
    panel = pickle.loads(pickle.dumps(build_panel(table, **options)))
    positions = to_positions(panel.store.cells("test"))
    rows = positions.rows
    plans = positions.columns(["plan"])["plan"].to_numpy()[rows.who]
    for day in pd.date_range("2024-01-31", "2024-06-30", freq="ME"):
        number = (day - pd.Timestamp(0)).days
        for plan, plan_rows in table.groupby("plan"):
            is_active = (plans == plan) & (rows.day <= number) & (number < rows.end)
            expected = plan_rows["amount"][
                (plan_rows["start"] <= day) & (day < plan_rows["end"])
            ].sum()
            assert rows.value[is_active].sum() == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("2025-03-25", "2025-03-27", 3.23), ("2025-03-27", "2025-04-25", 112.26)], [50, 0]),
        ([("2025-03-25", "2025-04-09", 24.66), ("2025-04-09", "2026-03-25", 690.41)], [50, 60]),
        (
            [
                ("2024-03-07", "2025-03-07", 600),
                ("2024-07-08", "2025-03-07", -397.81),  # 242 days of 365
                ("2024-07-08", "2025-03-07", 954.74),
            ],
            [*[50] * 5, *[120] * 7, 0],
        ),
        (
            [
                ("2024-03-07", "2025-03-07", 600),
                ("2024-09-07", "2025-03-07", -297.53),  # six months, but 181 days of 365
                ("2024-09-07", "2025-03-07", 714.08),
            ],
            [*[50] * 6, *[120] * 6, 0],
        ),
    ],
    ids=["split month", "split year", "lines in a year", "lines on an anniversary"],
)
def test_a_part_of_a_term_is_prorated_by_the_days_of_that_term(rows, expected):
    table = build_table(*(("a", *row) for row in rows))
    values = build_panel(table, "2025-05-31", per="service_period").to_frame()["value"]
    assert values[: len(expected)].tolist() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("length", [16, 10], ids=["timestamps", "days"])
def test_versions_that_start_on_one_day_follow_each_other(length):
    times = [text[:length] for text in ("2024-01-01 09:00", "2024-03-01 09:00", "2024-03-01 15:00")]
    rows = zip("aaa", times, [*times[1:], None], [100, 150, 200], "sss", strict=True)
    mrr = compute_mrr(build_table(*rows, extra=["id"]), subscription_id="id")
    assert mrr == [100, 100, 200, 200, 200, 200]


@pytest.mark.parametrize(("end", "count"), [("2024-06-30 23:59:59", 1), ("2024-06-30", 3)])
def test_a_contract_runs_on_its_last_day(end, count):
    table = build_table(*((customer, "2024-01-01", end, 100) for customer in range(count)))
    assert compute_mrr(table, per="month", as_of="2024-07-31")[-2:] == [100 * count, 0]


@pytest.mark.parametrize(
    ("line", "subscription_id", "expected"),
    [
        (("2024-04-01", "2025-01-01", 90), "id", [100] * 3 + [110] * 3),
        (("2024-04-01", "2025-04-01", 2400), "id", [100] * 3 + [200] * 3),
        (("2024-01-31", "2024-02-01", 500), [], [100] * 6),
        (("2024-03-01", "2024-04-01", -1200), [], [100, 100, 0, 100, 100, 100]),
    ],
    ids=["added seat", "new term", "one-day fee", "refund beyond the rate"],
)
@pytest.mark.parametrize("keep", [None, "plan"])
def test_a_line_within_an_annual_invoice(line, subscription_id, expected, keep):
    table = build_table(("a", "2024-01-01", "2025-01-01", 1200), ("a", *line))
    table = table.assign(id="s", plan=["base", "other"])
    options = {"per": "service_period", "subscription_id": subscription_id, "keep": keep}
    assert compute_mrr(table, **options) == pytest.approx(expected)


def test_overlapping_invoices_of_one_subscription_are_refused():
    rows = [("a", "2024-01-01", "2025-01-01", 1200), ("a", "2024-04-01", "2025-04-01", 2400)]
    error = get_refusal(build_table(*rows).assign(id="s"), per="service_period")
    assert "subscription_id" in error.options


def test_a_term_of_30_days_stays_a_month_after_a_proration():
    lines = [("a", "2024-06-25", "2024-07-22", amount) for amount in (-89.1, 224.1)]
    terms = [("a", "2024-06-22", "2024-07-22", 99), ("a", "2024-07-22", "2024-08-21", 249)]
    mrr = compute_mrr(build_table(*terms, *lines), per="service_period", as_of="2024-07-31")
    assert mrr == pytest.approx([249, 249])


def test_a_grace_period_fills_a_gap_in_one_of_two_subscriptions():
    rows = [("2024-01-01", None, 100), ("2024-02-28", "2024-03-28", 50), ("2024-04-03", None, 50)]
    table = build_table(*(("a", *row) for row in rows))
    assert compute_mrr(table, grace_period="14 days")[:4] == [100, 150, 150, 150]
