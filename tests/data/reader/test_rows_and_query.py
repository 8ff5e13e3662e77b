import shlex

import pandas as pd
import pytest

import valuekm as vk
from valuekm.core.keywords import as_flags, keyword
from valuekm.frontend.arguments import parse

TABLE = {
    "Status": ["Paid", "paid ", "Failed", None, "Paid", "Paid"],
    "shop": [1, 2, 1, 1, 2, 1],
    "n": range(6),
}


def csv(tmp_path, text, name="f.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ({"status": "PAID"}, [0, 1, 4, 5]),
        ({"Status": ["Paid", "Refunded"], "shop": "1"}, [0, 5]),
        ({"Status": [None, "Failed"]}, [2, 3]),
        ({"Status": None}, [3]),
    ],
)
def test_rows_are_kept_by_value_and_the_rest_are_counted(rows, kept):
    table = vk.read(TABLE, rows=rows)
    assert table["n"].tolist() == kept
    audit = vk.kaplan_meier(table.assign(e=1), time="n", event="e").audit
    assert audit[audit["item"].str.startswith("rows not chosen")]["count"].sum() == 6 - len(kept)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"Status": ["Paid", "Faild"]}, 'Did you mean "Failed"'),
        ({"Status": "Settled"}, 'No value "Settled"'),
        ({"Stauts": "Paid"}, 'Did you mean "Status"'),
        ({"Status": "Failed", "shop": 2}, "No row has"),
        ("Status=Paid", "Name each column"),
    ],
)
def test_rows_that_cannot_be_meant_are_refused(rows, message):
    with pytest.raises(vk.DataError, match=message):
        vk.read(TABLE, rows=rows)


def test_rows_as_flags():
    wanted = {"Order status": ["Paid", "a=b", "x, y"], "shop": ["1"]}
    with as_flags():
        advised = keyword("rows", wanted)
    typed = """--rows 'Order status=Paid,Order status=a=b,"x, y"' --rows shop=1"""
    for line in (advised, typed):
        assert parse(shlex.split(line)).options(["rows"], "").rows == wanted


def test_the_audit_of_a_choice_of_ids_holds_none():
    table = vk.read(
        {"who": list("abcd"), "t": [1, 2, 3, 4], "e": [1] * 4}, rows={"who": list("ab")}
    )
    assert '"a"' not in "".join(vk.kaplan_meier(table, time="t", event="e").audit["detail"])


def test_a_query_sees_numbers_dates_and_ids_as_we_read_them(tmp_path):
    path = csv(
        tmp_path,
        "id;day;gross;refund;fee;blank\n"
        "#007;05.01.24;1.234,50;0,50;$5;\n"
        "007;25.02.24;19,99;0;$5;\n"
        "7;03.03.24;20;0;$10;\n",
    )
    query = "select id, gross - refund - fee - coalesce(blank, 0) as net from data"
    query += " where day < '2024-03-01'"
    found = vk.read(path, query=query, date_format="%d.%m.%y")
    assert found.to_dict("list") == {"id": ["#007", "007"], "net": [1229, pytest.approx(14.99)]}


@pytest.mark.parametrize(
    ("cells", "query", "settling"),
    [
        ("01/02/2024\n03/04/2024", "where x > '2024-03-01'", "date_format"),
        ("1.250\n2.500", "where cast(x as double) > 2", "decimal"),
    ],
)
def test_a_query_cannot_guess_what_we_would_not(tmp_path, cells, query, settling):
    path = csv(tmp_path, "x,y\n" + "".join(f"{cell},1\n" for cell in cells.split()))
    with pytest.raises(vk.DataError) as caught:
        vk.read(path, query=f"select * from data {query}")
    assert list(caught.value.options) == [settling]


def test_a_query_joins_another_file_by_the_same_rules_and_reaches_nothing_else(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    csv(tmp_path, "id;back\n007;1,5\n", "refunds.csv")
    orders = {"id": ["007", "7"], "paid": [10, 20]}
    query = "select paid - coalesce(back, 0) as net from data left join 'refunds.csv' using (id)"
    assert vk.read(orders, query=f"{query} order by net")["net"].tolist() == [8.5, 20]
    for other in ("read_csv('refunds.csv')", "orders"):
        with pytest.raises(vk.DataError, match="The query failed"):
            vk.read(orders, query=f"select * from {other}")


def test_a_query_keeps_wall_clocks_and_the_order_of_categories():
    late = pd.Timestamp("2024-02-01 00:30", tz="Asia/Tokyo")
    table = pd.DataFrame({"at": late, "dose": pd.Categorical(["low", "high"], ["low", "high"])})
    found = vk.read(table, query="select * from data")
    assert found["at"].dt.day.tolist() == [1, 1]
    assert found["dose"].cat.categories.tolist() == ["low", "high"]


def test_a_column_that_a_query_gives_twice_is_never_chosen_silently():
    orders = {"c": [1], "d": ["2024-01-01"], "amount": [10]}
    with pytest.raises(vk.DataError, match="amount"):
        vk.Panel.from_transactions(
            orders,
            customer="c",
            date="d",
            value="amount",
            as_of="2024-03-01",
            query="select *, amount - 1 as amount from data",
        )


def test_an_error_carries_its_rows_and_the_options_that_would_settle_it(tmp_path):
    path = csv(tmp_path, "t,e\n" + "1,1\n" + "2,2\n" * 5)
    with pytest.raises(vk.DataError) as caught:
        vk.kaplan_meier(path, time="t", event="e")
    assert (caught.value.rows, caught.value.options) == ([3, 4, 5, 6, 7], {"event_value": [1, 2]})


@pytest.mark.parametrize(
    ("cells", "condition", "kept"),
    [
        (["Dec 31, 2024", "Mar 23, 2025", "Apr 25, 2024"], "x >= '2025-01-01'", [1]),
        (["$100", "$25", "$9"], "x > (select min(x) from data)", [0, 1]),
        (["$0", "$5", "$10"], "x = '$5'", [1]),
        (["a", "n.a", "b"], "x is distinct from 'n.a' -- from 'old.csv'", [0, 2]),
    ],
)
def test_a_condition_compares_what_the_cells_mean(cells, condition, kept):
    found = vk.read({"x": cells, "n": range(3)}, query=f"select n from data where {condition}")
    assert found["n"].tolist() == kept


def test_a_column_that_is_only_passed_on_is_left_to_the_analysis():
    plans = {"c": [1, 2, 3], "s": ["2025-01-01"] * 3, "e": ["0", "2025-06-01", "2025-06-01"]}
    how = {"customer": "c", "start": "s", "end": "e", "as_of": "2025-09-30"}
    panel = vk.Panel.from_subscriptions(plans, **how, query="select c, s, e from data")
    assert vk.customer_retention(panel).at(7).estimate[0] == pytest.approx(1 / 3)


def test_an_absent_value_is_not_taken_for_its_opposite():
    assert len(vk.read({"s": ["paid", "unfulfilled"]}, rows={"s": ["paid", "fulfilled"]})) == 1
