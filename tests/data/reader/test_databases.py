"""Databases give what the same rows give as a file, are never changed, and keep their secrets."""

import ast
import json
import os
import sqlite3
import sys
import traceback

import duckdb
import pandas as pd
import psycopg
import pytest
from adbc_driver_postgresql import dbapi

import valuekm as vk
from tests import postgres
from tests.reporting.conftest import LOG, shop
from valuekm.cli import main
from valuekm.notebook.names import given

ORDERS = shop()
QUERY = "select * from orders where country <> 'hush-hush'"
WRITES = [
    "delete from orders",
    "/* select */ DROP TABLE orders",
    "select 1; delete from orders",
    "with gone as (delete from orders returning *) select * from gone",
    "select * into copy from orders",
    "select $$it's$$ a; drop table orders; select 'x'",
    r"select E'it\'s' a; drop table orders; select 'x'",
]


@pytest.fixture(scope="module")
def url():
    if postgres.programs() is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    with postgres.server() as url:
        with psycopg.connect(url) as connection:
            connection.execute(
                "create table orders (customer text, date date, amount numeric, country text);"
                "create function wipe() returns int language sql "
                "as 'delete from orders returning 1'"
            )
            with connection.cursor().copy("copy orders from stdin csv") as copy:
                copy.write(ORDERS.to_csv(index=False, header=False))
        yield url


@pytest.fixture(params=["sqlite", "duckdb", "url", "sqlite3", "duckdb open", "psycopg", "adbc"])
def database(request, tmp_path):
    kind, path = request.param, tmp_path / "shop 100%?.db"
    if kind.startswith("sqlite"):
        connection = sqlite3.connect(path)
        ORDERS.to_sql("orders", connection, index=False)
    elif kind.startswith("duckdb"):
        connection = duckdb.connect(path := tmp_path / "shop 100%.db")
        connection.from_df(ORDERS).create("orders")
    else:
        path = request.getfixturevalue("url")
        connection = (dbapi if kind == "adbc" else psycopg).connect(path)
    if kind in ("sqlite", "duckdb", "url"):
        connection.close()
        yield path
    else:
        yield connection
        connection.close()


def refusal(data, query):
    """All that the user would see of it."""
    with pytest.raises(vk.DataError) as caught:
        vk.read(data, query=query)
    return "".join(traceback.format_exception(caught.value))


def test_a_database_gives_the_panel_of_the_same_rows(database):
    found = vk.Panel.from_transactions(database, **LOG, query=f"{QUERY}; -- the end")
    pd.testing.assert_frame_equal(
        found.to_frame(), vk.Panel.from_transactions(ORDERS, **LOG).to_frame()
    )


def test_a_query_that_writes_is_refused_and_changes_nothing(database):
    for query in WRITES:
        assert "must not write" in refusal(database, query)
    assert len(vk.read(database, query="select 'delete; into' as \"update\" from orders")) == len(
        ORDERS
    )


def test_no_rows_and_a_mistake_are_named_without_the_query(database):
    assert "gave no rows" in refusal(database, f"{QUERY} and amount < 0")
    said = refusal(database, f"{QUERY} and amout < 0")
    assert "amout" in said
    assert "hush-hush" not in said


def test_a_file_of_one_table_needs_no_query_and_one_of_two_names_them(tmp_path):
    path = tmp_path / "shop.sqlite"
    with sqlite3.connect(path) as connection:
        connection.execute('create table "my orders" (customer, date, amount)')
        rows = [("007", "2024-01-01", 1.5), ("7", "2024-01-01", "2")]  # a column may mix types
        connection.executemany('insert into "my orders" values (?, ?, ?)', rows)
    panel = vk.Panel.from_transactions(path, **LOG, as_of="2024-01-31")
    assert panel.customers().set_index("customer")["value"].to_dict() == {"007": 1.5, "7": 2}
    connection.execute("create table refunds (amount)")
    connection.close()
    assert '"my orders", "refunds"' in refusal(path, None)


def test_postgresql_s_own_types_keep_their_meaning(url):
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    query = f"select 1.250::numeric a, 12345678901234567890::numeric b, '{key}'::uuid c"
    assert vk.read(url, query=query).iloc[0].tolist() == [1.25, "12345678901234567890", key]
    ends = "select e::date a, e::timestamp b from unnest(array['infinity', '2024-05-06']) e"
    assert vk.read(url, query=ends).isna().to_numpy().tolist() == [[True, True], [False, False]]
    assert "Cast it to numeric" in refusal(url, "select 5::money")


def test_our_session_is_read_only_even_for_a_function(url):
    assert "read-only" in refusal(url, "select wipe()")
    assert len(vk.read(url, query=QUERY)) == len(ORDERS)


@pytest.mark.parametrize(
    ("password", "cause"),
    [("wrong-Pw", "refused the user name or the password"), ("wrong-Pw%", "%25")],
)
def test_a_failure_to_connect_repeats_no_part_of_the_url(url, password, cause):
    said = refusal(url.replace(postgres.PASSWORD, password), QUERY)
    assert cause in said
    assert "wrong-Pw" not in said
    assert "127.0.0.1" not in said


def test_a_connection_that_drops_midway_gives_no_partial_table(url):
    query = (
        "select i, case when i = 900000 then pg_terminate_backend(pg_backend_pid()) end as gone "
        "from generate_series(1, 2000000) i"
    )
    assert "nothing was read" in refusal(url, query)


def test_a_missing_driver_and_another_kind_of_url_say_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    urls = [f"{scheme}://me:{postgres.PASSWORD}@127.0.0.1/shop" for scheme in ("postgres", "mysql")]
    driver, other = (refusal(url, QUERY) for url in urls)
    assert "pip install adbc-driver-postgresql" in driver
    assert "open a connection" in other
    assert postgres.PASSWORD not in driver + other


def test_a_scheduled_report_equals_that_of_a_csv_file_and_keeps_no_secret(
    url, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    ORDERS.to_csv("orders.csv", index=False)
    flags = "--customer customer --date date --value amount --by country -o csv.html --json"
    assert main(["report", "retention", "orders.csv", *flags.split()]) == 0
    lines = {"template": "retention", "data": "${SHOP_URL}", "query": QUERY, "by": "country", **LOG}
    (tmp_path / "monthly.yaml").write_text("".join(f"{k}: {v}\n" for k, v in lines.items()))
    command = ["report", "monthly.yaml", "-o", "out/r.html", "--json", "--notebook"]
    assert main(command) == 2
    assert "environment variable SHOP_URL" in capsys.readouterr().err

    monkeypatch.setenv("SHOP_URL", url)
    assert main(command) == 0
    written = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert json.loads(written["r.json"]) == json.loads((tmp_path / "csv.json").read_text())
    assert len(written) == 3
    for secret in (postgres.PASSWORD, "127.0.0.1", "postgresql:", "hush-hush", "from orders"):
        assert secret not in "".join([*written.values(), *capsys.readouterr()])

    monkeypatch.setenv("SHOP_URL", url.replace(postgres.PASSWORD, "wrong"))
    assert main(command) == 2
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == written


def test_a_report_takes_an_open_connection(tmp_path):
    connection = sqlite3.connect(":memory:")
    ORDERS.to_sql("orders", connection, index=False)
    page = vk.report("retention", connection, **LOG, query=QUERY, output=tmp_path / "r.html")
    connection.close()
    assert "240 customers" in page.read_text()
    assert "hush-hush" not in page.read_text()


@pytest.mark.parametrize(
    "typed",
    [
        " postgresql://a:hush@h/d",
        "jdbc:postgresql://a:hush@h/d",
        "postgresql:/a:hush@h/d",
        "user=a password=hush",
    ],
)
def test_a_mistyped_url_is_not_repeated(typed, capsys):
    assert "hush" not in refusal(typed, "select 1")
    assert main(["report", typed]) == 2
    assert "hush" not in capsys.readouterr().err


def test_the_explorer_s_code_holds_no_url(url):
    assert given(url, ast.Constant(url), {}).expression == ""
    assert postgres.PASSWORD not in vk.explore(url, query=QUERY).code
