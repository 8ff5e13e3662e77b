"""Dates that move with the data."""

from datetime import date

import pandas as pd
import pytest

import valuekm as vk
from tests.by_hand import panel_of
from valuekm.core.periods import day_text


def daily(until="2025-12-31"):
    """An order a day, from three customers in turn."""
    days = pd.date_range("2023-01-01", until)
    return pd.DataFrame({"id": [1 + i % 3 for i in range(len(days))], "date": days, "amount": 1})


@pytest.mark.parametrize(
    ("as_of", "given", "options", "origin", "finished"),
    [
        ("2025-12-31", "-12 months", {}, "2025-01-01", 12),
        ("2025-12-31", "12 months before as_of", {}, "2025-01-01", 12),
        ("2025-12-31", "1 Year before as-of", {"period": "quarter"}, "2025-01-01", 4),
        ("2025-02-28", "-12 months", {}, "2024-03-01", 12),
        ("2024-02-28", "-12 months", {}, "2023-02-28", 12),
        ("2025-03-30", "-1 month", {}, "2025-02-28", 1),
        ("2025-06-15", "-12 months", {}, "2024-06-16", 12),
        ("2025-06-15", "-12 months", {"align": "calendar"}, "2024-06-01", 12),
        ("2025-06-15", "-2 weeks", {"period": "week"}, "2025-06-02", 2),
    ],
)
def test_a_relative_origin_leaves_that_many_finished_periods(
    as_of, given, options, origin, finished
):
    panel = panel_of(daily(as_of), origin=given, **options)
    assert panel.periods - 1 == finished
    assert f"`origin` is {origin}" in " ".join(panel.audit["detail"])
    assert panel.to_frame().equals(panel_of(daily(as_of), origin=origin, **options).to_frame())


def test_new_since_counts_back_from_as_of():
    late = pd.DataFrame({"id": [8, 9], "date": pd.to_datetime(["2025-06-30", "2025-07-01"])})
    panel = panel_of(pd.concat([daily(), late.assign(amount=1)]), new_since="-6 months")
    assert panel.customers()["customer"].tolist() == [9]


def test_a_roster_column_of_that_name_wins():
    roster = {"id": [1], "-12 months": ["2025-10-01"]}
    assert panel_of(daily(), roster=roster, origin="-12 months").periods - 1 == 3


@pytest.mark.parametrize(
    ("until", "given", "as_of"),
    [
        ("2025-12-10", "last month end in the log", "2025-11-30"),
        ("2025-12-31", "last month end in the log", "2025-12-31"),
        ("2025-12-10", "7 days before the last row", "2025-12-03"),
        ("2025-11-30", "1 month before the last row", "2025-10-31"),
        ("2025-12-31", "last quarter end before today", "2025-09-30"),
        ("2025-12-31", "1 day before today", "2025-12-30"),
    ],
)
def test_as_of_counts_from_the_log_or_from_today(until, given, as_of, monkeypatch):
    today = (date(2025, 12, 31) - date(1970, 1, 1)).days
    monkeypatch.setattr("valuekm.data.customers.relative.today", lambda: today)
    assert day_text(panel_of(daily(until), as_of=given).clock.as_of) == as_of


def test_a_relative_as_of_hides_neither_a_stray_date_nor_a_stale_export():
    stray = pd.DataFrame({"id": [1], "date": [pd.Timestamp("2052-01-01")], "amount": 1})
    with pytest.raises(vk.DataError, match="2052-01-01"):
        panel_of(pd.concat([daily(), stray]), as_of="last month end in the log")
    with pytest.raises(vk.DataError, match="no rows from 2025-01-01"):
        panel_of(daily("2024-12-31"), as_of="1 day before today")


@pytest.mark.parametrize(
    "given", [{"as_of": "-1 month"}, {"origin": "12 months ago"}, {"new_since": "6 months"}]
)
def test_a_date_that_does_not_say_from_when_is_refused_with_ways_that_work(given):
    with pytest.raises(vk.DataError) as refusal:
        panel_of(daily(), **given)
    ((option, ways),) = refusal.value.options.items()
    assert option in given
    late = pd.DataFrame({"id": [9], "date": [pd.Timestamp("2025-07-01")], "amount": 1})
    assert panel_of(pd.concat([daily(), late]), **{option: ways[0]}).size
