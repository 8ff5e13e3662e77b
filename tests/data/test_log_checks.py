"""A log's labels are checked alike in memory and on Spark, and every suggested fix works."""

import pandas as pd
import pytest

import valuekm as vk

AS_OF = "2024-03-31"


@pytest.fixture(params=["memory", "spark"])
def load(request):
    """Return a function that puts a pandas table where the test's parameter says."""
    if request.param == "memory":
        return lambda table: table
    import pyarrow as pa

    session = request.getfixturevalue("spark")
    return lambda table: session.createDataFrame(pa.table(table)).coalesce(1)


def make_orders(amounts, **columns):
    dates = pd.date_range("2024-02-01", AS_OF, periods=len(amounts)).floor("D")
    return pd.DataFrame({"customer": 1, "date": dates, "amount": amounts, **columns})


def read_orders(orders, value="amount", **options):
    columns = {"customer": "customer", "date": "date", "value": value}
    return vk.Panel.from_transactions(orders, **columns, as_of=AS_OF, **options)


def compute_revenue(orders, **options):
    return vk.bridge(read_orders(orders, **options)).to_frame()["end"].sum()


def make_subscriptions(statuses, name="status", **columns):
    """Return a running subscription of 10 for each status, and one that ended in February."""
    rows = pd.DataFrame({"start": "2024-01-01", "end": None, "mrr": 10, name: statuses} | columns)
    ended = {"start": "2024-01-01", "end": "2024-02-01", "mrr": 10, name: statuses[0]}
    rows = pd.concat([rows, pd.DataFrame([ended])], ignore_index=True)
    return rows.assign(customer=rows.index + 1)


def read_subscriptions(rows, /, **options):
    columns = {"customer": "customer", "start": "start", "end": "end", "value": "mrr"}
    return vk.Panel.from_subscriptions(rows, **columns, as_of=AS_OF, **options)


def compute_mrr(rows, /, **options):
    return vk.bridge(read_subscriptions(rows, **options)).to_frame()["end"].tolist()


def catch_error(function, *arguments, **options):
    with pytest.raises(vk.DataError) as caught:
        function(*arguments, **options)
    return caught.value


def test_amounts_named_after_a_currency_are_no_currency_column(load):
    orders = make_orders(
        [10.0, 11.0, 12.0],
        price_in_purchased_currency=[10, 1500, 9],
        purchased_currency=["USD", "JPY", "GBP"],
    ).rename(columns={"amount": "price_in_usd"})
    assert compute_revenue(load(orders), value="price_in_usd") == 33
    error = catch_error(compute_revenue, load(orders), value="price_in_purchased_currency")
    assert list(error.options["rows"][0]) == ["purchased_currency"]


@pytest.mark.parametrize(
    "columns",
    [{"local_currency": [9.5, 8.25]}, {"amount_in_local_currency": [9, 1500]}],
    ids=["fractions", "whole amounts"],
)
def test_numeric_amounts_do_not_hide_the_currency_column(columns):
    assert read_orders(make_orders([10, 10], currency="EUR", **columns)).currency == "EUR"
    assert compute_revenue(make_orders([10, 10], **columns)) == 20


@pytest.mark.parametrize(
    "columns", [{"currency_id": [1, 2]}, {"currency": [1, 2]}, {"amount_currency": [840, 978]}]
)
def test_numbered_currencies_are_refused(columns):
    orders = make_orders([10, 20], **columns)
    (rows,) = catch_error(compute_revenue, orders).options["rows"]
    assert compute_revenue(orders, rows=rows) == 10


@pytest.mark.parametrize("value", ["price_usd", "converted_price", "price_in_host_currency"])
@pytest.mark.parametrize("name", ["currency", "price_currency"])
def test_converted_amounts_add_across_currencies(value, name):
    orders = make_orders([10, 20], **{name: ["USD", "MXN"]}).rename(columns={"amount": value})
    assert compute_revenue(orders, value=value) == 30


def test_converted_amounts_are_checked_against_their_own_currency_column():
    orders = make_orders([10, 20], host_currency=["USD", "EUR"], currency="USD")
    orders = orders.rename(columns={"amount": "amount_in_host_currency"})
    error = catch_error(compute_revenue, orders, value="amount_in_host_currency")
    assert error.options == {"rows": [{"host_currency": ["USD"]}]}


@pytest.mark.parametrize("sign", [-1, 1])
def test_expenses_are_refused_whatever_their_sign(load, sign):
    ledger = make_orders(
        [100, 50, sign * 70, sign * 5],
        type=["CREDIT", "CREDIT", "DEBIT", "DEBIT"],
        kind=["CONTRIBUTION", "CONTRIBUTION", "EXPENSE", "HOST_FEE"],
    )
    error = catch_error(compute_revenue, load(ledger))
    assert '"kind"' in str(error)
    assert compute_revenue(load(ledger), rows=error.options["rows"][0]) == 150


def test_refunded_contributions_stay_when_expenses_are_left_out():
    ledger = make_orders(
        [100, -20, -70, 70],
        type=["CREDIT", "DEBIT", "DEBIT", "CREDIT"],
        kind=["CONTRIBUTION", "CONTRIBUTION", "EXPENSE", "EXPENSE"],
    )
    (rows,) = catch_error(compute_revenue, ledger).options["rows"]
    assert compute_revenue(ledger, rows=rows) == 80


@pytest.mark.parametrize(
    ("labels", "amount"),
    [
        (["Credit", "Debit"], -70),
        (["Credit", "Debit"], 70),
        (["Debit", "Credit"], -70),
        (["charge", "payout"], -70),
        (["Income", "Expense"], 70),
        (["sale", "Bank fee"], -70),
    ],
)
def test_outgoing_rows_are_refused_from_one_column(labels, amount):
    ledger = make_orders([100, amount], Type=labels)
    error = catch_error(compute_revenue, ledger)
    assert error.rows == [1]
    assert compute_revenue(ledger, rows=error.options["rows"][0]) == 100


@pytest.mark.parametrize(
    "labels",
    [
        ["charge", "charge", "credit"],
        ["sale", "setup fee", "setup fee"],
        ["sale", "sale", "refund"],
    ],
)
def test_negative_refunds_are_no_expenses(labels):
    assert compute_revenue(make_orders([100, 20, -20], type=labels)) == 100


@pytest.mark.parametrize("status", ["unpaid", "Paused", "canceled", "EXPIRED", "wc-on-hold"])
def test_stopped_subscription_with_no_end_is_refused_with_a_query_that_dates_it(status):
    rows = make_subscriptions(["active", status], current_period_start="2024-03-01")
    error = catch_error(compute_mrr, rows)
    assert error.rows == [1]
    assert compute_mrr(rows, query=error.options["query"][0]) == [30, 20, 10]


@pytest.mark.parametrize("end", [None, "", "0", "1900-01-01", "9999-12-31"])
def test_stopped_subscriptions_that_are_listed_count_with_a_caution(load, end):
    statuses = ["active", "paused", "paused", "paused"]
    rows = load(make_subscriptions(statuses, end=[None, end, end, "2024-03-01"]))
    (listed,) = catch_error(compute_mrr, rows).options["rows"]
    panel = read_subscriptions(rows, rows=listed)
    assert panel.audit.set_index("item")["count"]["stopped subscriptions with no end"] == 2
    assert any("no end" in str(caution) for caution in vk.bridge(panel).cautions)


def test_fixes_for_stopped_subscriptions_also_leave_out_those_never_paid():
    statuses = ["active", "canceled", "paused", "incomplete", None]
    dates = {
        "canceled_at": [None, "2024-02-10", None, None, None],
        "pause_date": [None, None, "2024-03-10", None, None],
    }
    rows = make_subscriptions(statuses, **dates)
    options = catch_error(compute_mrr, rows).options
    assert compute_mrr(rows, query=options["query"][0]) == [50, 30, 20]
    assert compute_mrr(rows, rows=options["rows"][0]) == [50, 40, 40]


def test_stopped_subscriptions_with_an_end_or_no_amount_are_accepted(load):
    statuses = ["past_due", "canceled", "paused"]
    rows = make_subscriptions(statuses, end=[None, "2024-06-01", None], mrr=[10, 10, 0])
    assert compute_mrr(load(rows)) == [30, 20, 20]


@pytest.mark.parametrize("name", ["status", "Invoice Status"])
@pytest.mark.parametrize("status", ["void", "draft", "uncollectible"])
def test_invoices_that_were_never_paid_are_refused(name, status):
    rows = make_subscriptions(["paid", "open", status], name, end="2024-05-01")
    error = catch_error(compute_mrr, rows)
    assert error.rows == [2]
    assert compute_mrr(rows, rows=error.options["rows"][0]) == [30, 20, 20]


def test_trialing_is_accepted_once_trial_end_dates_it(load):
    rows = make_subscriptions(["active", "trialing"], trial_end=[None, "2024-04-10"])
    assert catch_error(compute_mrr, load(rows)).options["trial_end"][0] == "trial_end"
    assert compute_mrr(load(rows), trial_end="trial_end") == [20, 10, 10]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({}, {}),
        ({"trial_end_behavior": "cancel"}, {}),
        ({"trial_end": ["2024-01-01", None]}, {"trial_end": "trial_end"}),
        ({"trial_end": [None, "2024-04-10"]}, {"trial_end": []}),
    ],
)
def test_trialing_with_no_trial_end_is_refused(columns, options):
    rows = make_subscriptions(["active", "trialing"], **columns)
    (listed,) = catch_error(compute_mrr, rows, **options).options["rows"]
    assert compute_mrr(rows, rows=listed, **options) == [20, 10, 10]
