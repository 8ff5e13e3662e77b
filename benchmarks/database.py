"""From 10M simulated rows in PostgreSQL to a value curve, beside `pandas.read_sql` and a pivot.

    python -m benchmarks.database

It starts a server of its own on loopback, and takes about two minutes.
"""

import io
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.csv
import sqlalchemy

import valuekm as vk
from benchmarks.speed import harness, value
from tests import postgres

QUERY = "select customer, date, amount from orders"


def filled(url, _folder):
    text = io.BytesIO()
    pa.csv.write_csv(pa.table(value.orders()), text)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("create table orders (customer int, date date, amount numeric(9, 2))")
        with connection.cursor().copy("copy orders from stdin csv header") as copy:
            copy.write(text.getbuffer())
        connection.execute("vacuum analyze orders")
    return url


def ours(url):
    return value.our_total(vk.read(url, query=QUERY))


def theirs(url):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    return value.pivot_total(pd.read_sql(QUERY, engine, parse_dates=["date"]))


if __name__ == "__main__":
    with postgres.server() as url, tempfile.TemporaryDirectory() as folder:
        peers = {"`read_sql` and pivot": theirs}
        case = harness.Case(
            "10M rows from PostgreSQL to a curve", partial(filled, url), ours, peers, 3
        )
        print(harness.run(case, Path(folder)))
