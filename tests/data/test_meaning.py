"""Rows that cannot simply be counted together are refused, with the way to settle it."""

import numpy as np
import pandas as pd
import pytest

import valuekm as vk

LOG = {"customer": "customer", "date": "date", "value": "amount", "as_of": "2024-02-29"}
DAYS = ["2024-01-01", "2024-02-01", "2024-02-02", "2024-02-03"]


def log(amounts=(10, 10, 10, 10), **columns):
    return pd.DataFrame({"customer": 1, "date": DAYS, "amount": amounts, **columns})


def kept(orders, **options):
    return (
        vk.revenue_retention(vk.Panel.from_transactions(orders, **LOG | options)).at(1).estimate[0]
    )


def refusal(function, *data, **options):
    with pytest.raises(vk.DataError) as caught:
        function(*data, **options)
    return caught.value


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Currency", "usd", "mxn"),
        ("order_currency_code", "EUR", "GBP"),
        ("CurrencyIsoCode", "EUR", "GBP"),
        ("Status", "Paid", "Failed"),
        ("Financial Status", "paid", "partially_refunded"),
        ("post_status", "wc-completed", "wc-on-hold"),
        ("Type", "charge", "refund"),
    ],
)
def test_a_mixed_column_is_refused_until_the_user_has_had_a_word(column, good, bad):
    orders = log(**{column: [good, bad, bad, good]})
    error = refusal(kept, orders)
    assert (error.options, error.rows) == ({"rows": [{column: [good]}]}, [1, 2])
    assert kept(orders, rows={column: good}) == 1
    assert kept(orders, query=f"""select * from data where "{column}" = '{good}'""") == 1
    assert kept(vk.read(orders, rows={column: [good, bad]})) == 3
    assert (
        refusal(
            kept, orders, query=f'select customer, date, "{column}", amount from data -- {column}'
        ).options
        == error.options
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"Currency": ["usd", "USD", None, "usd"]},
        {"Status": ["shipped", "delivered", "processing", "shipped"]},
        {"Fulfillment Status": ["pending", "fulfilled"] * 2},
        {"customer_status": ["active", "cancelled"] * 2},
        {"Status": ["new", "Returning", "Not returned", "Non-refundable"]},
        {"currency_rate": [1, 1.1, 1.2, 1]},
        {"State": ["Texas", "Ohio"] * 2},
    ],
)
def test_a_harmless_column_is_no_question(columns):
    assert kept(log(**columns)) == 3


def test_a_refund_that_is_negative_is_right_as_it_is():
    assert kept(log([10, 10, -5, 0], Status=["paid", "paid", "refunded", "failed"])) == 0.5


@pytest.mark.parametrize("value", ["Converted Amount", "amount_usd"])
def test_amounts_that_have_been_converted_add(value):
    orders = log(Currency=["usd", "mxn"] * 2).rename(columns={"amount": value})
    assert kept(orders.assign(**{"Converted Currency": "usd"}), value=value) == 3


def test_a_cancelled_subscription_is_no_question_and_one_never_paid_for_is():
    plans = {"id": [1, 2], "start": ["2024-01-01"] * 2, "end": [None, "2024-02-01"]}
    how = {"customer": "id", "start": "start", "end": "end", "as_of": "2024-03-31"}
    assert vk.Panel.from_subscriptions(plans | {"status": ["active", "canceled"]}, **how).size == 2
    error = refusal(
        vk.Panel.from_subscriptions, plans | {"status": ["active", "incomplete"]}, **how
    )
    assert error.options == {"rows": [{"status": ["active"]}]}


ADTTE = {"USUBJID": list("aabbcc"), "PARAMCD": ["OS", "PFS"] * 3, "AVAL": range(1, 7), "e": [1] * 6}


def test_an_endpoint_must_be_chosen_unless_it_makes_the_groups():
    how = {"time": "AVAL", "event": "e"}
    assert refusal(vk.kaplan_meier, ADTTE, **how).options == {"rows": [{"PARAMCD": ["OS"]}]}
    assert vk.kaplan_meier(ADTTE, **how, rows={"PARAMCD": "PFS"}).quantile().estimate[0] == 4
    assert vk.kaplan_meier(ADTTE, **how, by="PARAMCD").summary()["n"].tolist() == [3, 3]
    both = refusal(vk.kaplan_meier, ADTTE, **how, rows={"PARAMCD": ["OS", "PFS"]})
    assert "repeats a subject" in str(both)


@pytest.mark.parametrize("name", ["USUBJID", "patient_id", "ID", "CustomerID"])
def test_an_id_that_repeats_is_refused_though_nobody_named_it(name):
    table = {name: [5, 5, 6, 6], "t": [1, 2, 3, 4], "e": [1] * 4}
    error = refusal(vk.kaplan_meier, table, time="t", event="e")
    assert error.rows == [1, 3]
    assert vk.kaplan_meier(table, time="t", event="e", query=error.options["query"][0]).sizes == {
        "all": 4
    }


@pytest.mark.parametrize(("sure", "other"), [("USUBJID", "SUBJID"), ("id", "case.id")])
def test_the_id_of_a_site_or_a_matched_case_may_repeat_beside_one_that_does_not(sure, other):
    table = {sure: list("abcd"), other: [1, 2, 3, 1], "t": [1, 2, 3, 4], "e": [1] * 4}
    assert vk.kaplan_meier(table, time="t", event="e").sizes == {"all": 4}


@pytest.mark.parametrize("time", ["days_to_death", "days_to_last_follow_up"])
def test_times_in_two_columns_are_refused_with_the_query_that_joins_them(time):
    table = {
        "days_to_death": [1, 2, None, None],
        "days_to_last_follow_up": [None, None, 3, 4],
        "vital_status": ["Dead", "Dead", "Alive", "Alive"],
    }
    how = {"time": time, "event": "vital_status", "event_value": "Dead"}
    (query,) = refusal(vk.kaplan_meier, table, **how).options["query"]
    assert vk.kaplan_meier(table, **how, query=query).at(3).estimate[0] == 0.5


def test_times_that_are_missing_whatever_happened_are_only_left_out():
    table = {"t": np.where(np.arange(100) < 10, np.nan, 5), "e": np.arange(100) % 5 > 0}
    assert vk.kaplan_meier(table, time="t", event="e").sizes == {"all": 90}


@pytest.mark.parametrize(
    ("word", "subjects"), [("[Not Available]", 2), ("Unknown", 2), ("None", 3)]
)
def test_an_unknown_status_is_missing_and_not_censored(word, subjects):
    table = {"t": [1, 2, 3], "status": ["Dead", "Alive", word]}
    assert vk.kaplan_meier(
        table, time="t", event="status", event_value="Dead", competing=[]
    ).sizes == {"all": subjects}


@pytest.mark.parametrize("option", ["value", "customer", "date"])
def test_several_columns_where_one_is_needed_are_a_data_error(option):
    assert "One column" in str(refusal(kept, log(), **{option: ["amount", "customer"]}))


def test_one_answer_settles_every_column_and_keeps_the_blanks():
    orders = log(Status=[None, None, "Cancelled", None], Currency=["usd", "usd", "usd", "mxn"])
    (rows,) = refusal(kept, orders).options["rows"]
    assert kept(orders, rows=rows) == 1


def test_an_event_column_may_be_called_endpoint_and_ids_may_be_missing():
    table = {"id": ["a", "NA", "NA", "b"], "t": [1, 2, 3, 4], "endpoint": ["death", "censored"] * 2}
    curves = vk.kaplan_meier(table, time="t", event="endpoint", event_value="death")
    assert curves.at(3).estimate[0] == 3 / 4 * 1 / 2


@pytest.mark.parametrize("how", [{}, {"rows": {"shop": "a"}}, {"query": "select * from data"}])
def test_amounts_keep_their_sign_when_the_file_is_read_first(tmp_path, how):
    path = tmp_path / "orders.csv"
    path.write_text("id,day,paid,shop\n1,2025-01-05,$10.50,a\n2,2025-03-09,$7.25,a\n")
    for table in (vk.read(path, **how), vk.read(vk.read(path), **how)):
        assert table["paid"].tolist() == [10.5, 7.25]
        panel = vk.Panel.from_transactions(table, customer="id", date="day", value="paid")
        assert panel.currency == "$"
