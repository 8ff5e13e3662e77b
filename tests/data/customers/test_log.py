from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import valuekm as vk
from tests.by_hand import boundary, histories, history, orders, panel_of, random_log, seeds
from valuekm.data.customers import partition

AS_OF = pd.Timestamp("2024-11-29")
clocks = st.sampled_from(
    [
        ("month", 1, False),
        ("month", 1, True),
        ("month", 2, False),
        ("week", 1, True),
        ("day", 28, False),
        ("quarter", 1, False),
        ("quarter", 1, True),
    ]
)


def options(unit, count, calendar):
    align = "calendar" if calendar else "customer"
    return {"period": f"{count} {unit}s", "align": align, "as_of": AS_OF}


def assert_same(panel, expected):
    found = histories(panel)
    expected = {who: values for who, values in expected.items() if values}
    assert found.keys() == expected.keys()
    for who, values in expected.items():
        assert_allclose(found[who], values, atol=1e-9)


def spent(rows):
    rows = list(zip(rows["date"], rows["amount"], strict=True))
    return lambda first, stop: sum(amount for day, amount in rows if first <= day < stop)


def random_roster(seed):
    days = np.random.default_rng(seed).choice([0, 1, 2, 3, 31, 32, 33, 100, 183, 200], 20)
    assigned = pd.Timestamp("2024-05-29") + pd.to_timedelta(days, unit="D")
    return pd.DataFrame({"id": np.arange(8, 28), "assigned": assigned})


def counts(result):
    return result.audit.set_index("item")["count"]


@given(seeds, clocks)
def test_a_clock_starts_with_the_first_positive_row(seed, clock):
    log = random_log(seed, customers=12, rows=60)
    expected = {
        who: history(spent(rows), rows["date"][rows["amount"] > 0].min(), AS_OF, *clock)
        for who, rows in log.groupby("id")
        if (rows["amount"] > 0).any()
    }
    assert_same(panel_of(log, **options(*clock)), expected)


@given(seeds, clocks, st.integers(0, 2))
def test_with_an_origin_the_roster_says_who_is_in(seed, clock, baseline):
    log, roster = random_log(seed), random_roster(seed)
    log.loc[:10, "date"] = pd.Timestamp("2023-09-01")
    first_paid = log[log["amount"] > 0].groupby("id")["date"].min()
    expected = {
        who: history(
            spent(log[log["id"] == who]),
            start,
            AS_OF,
            *clock,
            baseline,
            first_paid.get(who, pd.NaT),
        )
        for who, start in roster.itertuples(index=False)
    }
    panel = panel_of(log, roster=roster, origin="assigned", baseline=baseline, **options(*clock))
    assert_same(panel, expected)


@given(seeds, clocks, st.sampled_from([None, 0, 2]))
def test_subscriptions_are_judged_on_one_day_of_each_period(seed, clock, baseline):
    log = random_log(seed, customers=10, rows=30).rename(columns={"date": "start"})
    log.loc[0, "start"] = pd.Timestamp("2023-06-01")
    length = np.random.default_rng(seed).choice([0, 1, 28, 29, 30, 31, 61, 200, np.nan], len(log))
    log["end"] = log["start"] + pd.to_timedelta(length, unit="D")
    origin = None if baseline is None else pd.Timestamp("2024-05-31")
    on_last_day = clock[2] or origin is not None

    expected = {}
    for who, rows in log[log["start"] <= AS_OF].groupby("id"):

        def worth(first, stop, rows=rows):
            day = stop - pd.Timedelta(days=1) if on_last_day else first
            return sum(r.amount for r in rows.itertuples() if r.start <= day and not r.end <= day)

        changes = pd.concat([rows["start"], rows["end"][rows["end"] <= AS_OF]])
        first_paid = changes[[worth(d, d + pd.Timedelta(days=1)) > 0 for d in changes]].min()
        start = origin or first_paid
        if not pd.isna(start):
            expected[who] = values = history(
                worth, start, AS_OF, *clock, baseline, first_paid, sampled=True
            )
            # After the baseline, a quarter is the mean of its months.
            month_count = {"month": 1, "quarter": 3}.get(clock[0], 0) * clock[1]
            anchor = start.to_period(clock[0][0].upper()).start_time if clock[2] else start
            first = int(baseline is not None)
            for index in range(len(values) - first) if month_count > 1 else ():
                months = range(index * month_count, (index + 1) * month_count + 1)
                days = [boundary(anchor, month, "month") for month in months]
                values[first + index] = np.mean([worth(*pair) for pair in pairwise(days)])
    columns = {"customer": "id", "start": "start", "end": "end", "value": "amount"}
    columns["per"] = f"{clock[1]} {clock[0]}s"
    panel = vk.Panel.from_subscriptions(
        log, **columns, origin=origin, baseline=baseline, ends="exclusive", **options(*clock)
    )
    assert_same(panel, expected)


@given(seeds, st.booleans(), st.booleans())
def test_rows_and_money_add_up(seed, listed, with_origin):
    log = random_log(seed).astype({"id": float})
    for column in log:
        log[column] = log[column].mask(
            np.random.default_rng([seed, len(column)]).random(200) < 0.05
        )
    extra = {"roster": random_roster(seed)} if listed else {}
    if with_origin:
        extra |= {"origin": "assigned" if listed else "2024-06-15", "baseline": 1}
    panel = panel_of(log, as_of=AS_OF, new_since="2023-12-10", **extra)
    parts = [line for line in panel.lines if line.item.startswith(("rows used", "rows left"))]
    assert sum(line.count for line in parts) == counts(panel)["rows read"] == len(log)
    assert sum(line.money or 0 for line in parts) == pytest.approx(log["amount"].sum())
    assert parts[0].money == pytest.approx(panel.to_frame()["value"].sum())


@pytest.mark.parametrize("form", ["{}", "C{:05d}", "{}@example.com", "é{}", "9{:017d}"])
def test_dealing_rows_into_parts_changes_nothing(form, monkeypatch):
    log, roster = random_log(3, rows=600), random_roster(3)
    log["shop"] = np.random.default_rng(0).choice(["x", "y", None], len(log))
    log["id"], roster["id"] = log["id"].map(form.format), roster["id"].map(form.format)
    log.loc[::50, "id"] = None

    def results():
        panel = panel_of(log, keep="shop", roster=roster, as_of=AS_OF)
        curves = vk.revenue_retention(panel, by="shop")
        return panel.to_frame(), panel.lapses(), panel.movements(), curves.to_frame(), curves.audit

    whole = results()
    monkeypatch.setattr(partition, "_PART_ROWS", 20)
    monkeypatch.setattr(partition, "_SLAB_ROWS", 70)
    for found, expected in zip(results(), whole, strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_months_run_from_anniversary_to_anniversary_clamped():
    days = ["01-31", "02-27", "02-28", "03-30", "03-31", "04-29", "04-30"]
    panel = panel_of(orders(*(("a", day, 10**i) for i, day in enumerate(days))), as_of="2025-05-30")
    assert histories(panel) == {"a": [11, 1100, 110_000, 1_000_000]}


def test_a_last_day_with_times_of_day_may_be_partial():
    log = orders(("a", "01-01", 1), ("a", "02-28", 1))
    assert str(panel_of(log).as_of) == "2025-02-28"
    log.loc[0, "date"] += pd.Timedelta(hours=9)
    assert str(panel_of(log).as_of) == "2025-02-27"


def test_timestamps_are_read_in_their_own_zone():
    times = pd.to_datetime(["2025-01-01 00:30", "2025-01-31 23:30", "2025-02-01 00:30"])
    for zone in ("Pacific/Auckland", "America/Los_Angeles"):
        log = pd.DataFrame({"id": "a", "date": times.tz_localize(zone), "amount": [1, 2, 4]})
        assert histories(panel_of(log, as_of="2025-02-28")) == {"a": [3, 4]}


def test_without_a_value_each_row_counts_one():
    log = orders(("a", "01-01", 7), ("a", "01-09", 7), ("a", "02-28", 7))
    assert histories(vk.Panel.from_transactions(log, customer="id", date="date")) == {"a": [2, 1]}


def test_the_baseline_is_every_whole_period_that_the_log_covers():
    log = orders(("a", "01-15", 1000), ("a", "02-01", 30), ("a", "03-31", 10), ("a", "04-30", 7))
    assert histories(panel_of(log, origin="2025-04-01")) == {"a": [20, 7]}
    with pytest.raises(vk.DataError, match=r"covers 2\. Use baseline=2"):
        panel_of(log, origin="2025-04-01", baseline=3)


def test_one_early_row_does_not_stretch_the_baseline():
    log = random_log(0)
    log.loc[0, "date"] = pd.Timestamp("2020-01-01")
    assert counts(panel_of(log, origin="2024-03-15"))["baseline periods"] == 3


def test_attributes_come_from_the_earliest_row_whatever_the_order():
    log = orders(("a", "02-01", 1), ("a", "01-01", 1), ("a", "01-01", 1), ("b", "01-01", 1))
    log["plan"] = pd.array([1, 3, 2, None], dtype="Int64")
    for rows in (log, log[::-1]):
        curves = vk.customer_value(panel_of(rows, keep=["plan"]), by="plan")
        assert curves.groups == (2, "(missing)")


def test_new_since_leaves_out_whole_cohorts():
    log = orders(("a", "01-31", 5), ("a", "02-10", 5), ("b", "02-01", 3))
    panel = panel_of(log, new_since="2025-02-01", as_of="2025-02-28")
    assert histories(panel) == {"b": [3]}
    assert counts(panel)["rows left out: first seen before new_since"] == 2


def test_an_outsized_first_cohort_is_said_first():
    sizes = {"01-05": 30, "02-05": 20, "03-05": 10, "04-05": 25}
    log = orders(*((f"{day}/{i}", day, 1) for day, size in sizes.items() for i in range(size)))
    panel = panel_of(log, as_of="2025-06-30")
    assert panel.existing_until == "2025-02-01"
    assert str(vk.revenue_retention(panel)).startswith("Customers in the outsized first cohort")
    assert panel.select({"cohort": ["2025-02", "2025-03"]}).existing_until is None
    assert panel_of(log[1:], as_of="2025-06-30").existing_until is None


@pytest.mark.parametrize("strays", [["2052-01-01"], ["2025-03-01"], ["2026-01-01", "2099-12-31"]])
def test_a_stray_future_date_is_refused_by_name_unless_as_of_is_given(strays):
    log = random_log(0, rows=2000, days=360)
    clean = log[len(strays) :]
    log.loc[: len(strays) - 1, "date"] = pd.to_datetime(strays)
    with pytest.raises(vk.DataError, match=f"{strays[0]}.*as_of"):
        panel_of(log)
    assert histories(panel_of(log, as_of=AS_OF)) == histories(panel_of(clean, as_of=AS_OF))


def test_a_stray_date_in_a_tiny_log_is_refused_and_a_quiet_stretch_is_not():
    log = orders(("a", "01-01", 1), ("b", "01-02", 1), ("a", "09-05", 1))
    assert panel_of(log).size == 2
    for stray in ("2052-09-05", "1970-01-01"):
        log.loc[2, "date"] = pd.Timestamp(stray)
        with pytest.raises(vk.DataError, match=stray):
            panel_of(log)


LOG = orders(("a", "01-01", 5), ("b", "01-02", 5), ("a", "03-01", 5))
TWO_ARMS = pd.DataFrame({"id": ["u1", "a", "u1"], "arm": ["A", "A", "B"]})


@pytest.mark.parametrize(
    ("log", "given", "message"),
    [
        (LOG.rename(columns={"amount": "ammount"}), {}, 'Did you mean "ammount"'),
        (LOG[:0], {}, "no rows"),
        (LOG.assign(amount=["5", "five", "5"]), {}, "five"),
        (LOG[:2], {}, "Nobody has a finished period"),
        (LOG, {"as_of": "2024-01-01"}, "Nobody has a finished period"),
        (LOG.assign(amount=-5), {}, "change their sign"),
        (LOG.assign(id=None), {}, "No row has a customer"),
        (LOG.assign(date=pd.NaT), {}, "is empty"),
        (LOG, {"new_since": "2025-02-01"}, "Move `new_since`"),
        (LOG, {"period": "fortnight"}, "28 days"),
        (LOG, {"period": "28 days", "align": "calendar"}, "calendar has no"),
        (LOG, {"period": "day", "origin": "1925-01-01"}, "limit is 20,000"),
        (LOG, {"as_of": "2205-01-01"}, "in the future"),
        (LOG, {"align": "calender"}, 'Did you mean "calendar"'),
        (LOG, {"baseline": 1}, "Give `origin` too"),
        (LOG, {"origin": "2025-02-01", "baseline": 0.5}, "whole number"),
        (LOG, {"origin": "assigned"}, "give a `roster`"),
        (LOG, {"origin": "am", "roster": TWO_ARMS}, 'Did you mean "arm"'),
        (LOG, {"roster": TWO_ARMS}, "twice.*u1"),
        (LOG, {"roster": pd.DataFrame({"who": ["a"]})}, 'In the roster: No column "id"'),
        (LOG, {"roster": pd.DataFrame({"id": [1, 2]})}, "Only 0 of the roster's 2"),
        (LOG.assign(id=["07", "12", "07"]), {"roster": pd.DataFrame({"id": [7, 12]})}, "zeros"),
    ],
)
def test_bad_input_says_what_to_do(log, given, message):
    with pytest.raises(vk.DataError, match=message):
        panel_of(log, **given)


def test_identical_roster_rows_count_once_and_ids_match_across_types():
    log = LOG.assign(id=[17850.0, 2.0, 17850.0])
    roster = pd.DataFrame({"id": ["17850", "17850", "x", None], "arm": ["A", "A", "B", "B"]})
    panel = panel_of(log, roster=roster, origin="2025-01-01")
    assert histories(panel) == {"17850": [0, 5, 0], "x": [0, 0, 0]}
    assert counts(panel)["roster rows left out: exact repeats"] == 1
    assert counts(panel)["rows left out: not in the roster"] == 1


def test_subscriptions_need_as_of_and_ends_after_starts():
    log = pd.DataFrame({"id": ["a"], "start": ["2025-03-01"], "end": ["2025-02-01"]})
    columns = {"customer": "id", "start": "start", "end": "end"}
    with pytest.raises(vk.DataError, match="need `as_of`"):
        vk.Panel.from_subscriptions(log, **columns)
    with pytest.raises(vk.DataError, match="ends that come before"):
        vk.Panel.from_subscriptions(log, **columns, as_of="2025-06-30")
    for end in (None, "9999-12-31"):
        panel = vk.Panel.from_subscriptions(log.assign(end=end), **columns, as_of="2025-04-30")
        assert histories(panel) == {"a": [1, 1]}


def monthly_buyers(*more):
    rows = [(i, f"2025-{month:02d}-01", 10) for i in range(100) for month in range(1, 7)]
    return pd.DataFrame([*rows, *more], columns=["id", "date", "amount"])


def test_strays_cannot_hide_behind_each_other():
    with pytest.raises(vk.DataError, match="2026-06-15"):
        panel_of(monthly_buyers((1, "2026-06-15", 10), (999, "2024-01-15", 10)))
    with pytest.raises(vk.DataError, match="2099-01-01"):
        panel_of(monthly_buyers(*[(i, "2099-01-01", 10) for i in range(50)]))


def test_a_date_with_no_customer_and_no_amount_does_not_extend_the_log():
    log = orders(("a", "01-01", 10), ("a", "02-01", 10), (None, "06-30", None))
    assert str(panel_of(log).as_of) == "2025-02-01"


def test_one_early_customer_does_not_hide_an_outsized_first_cohort():
    later = [
        (1000 * month + i, f"2025-{month:02d}-05", 1) for month in (2, 3, 4) for i in range(20)
    ]
    panel = panel_of(monthly_buyers(*later, (999, "2024-06-15", 1)))
    assert panel.existing_until == "2025-02-01"
    assert counts(panel.existing_and_new()[1])["customers selected"] == 60


def test_long_histories_that_are_asked_for_are_used():
    log = monthly_buyers((1, "2024-06-01", 12))
    assert counts(panel_of(log, origin="2025-04-01", baseline=10))["baseline periods"] == 10
    plans = {
        "id": [1, 2, 3],
        "start": ["2010-01-01", "2025-01-01", "2025-01-05"],
        "end": [None] * 3,
    }
    columns = {"customer": "id", "start": "start", "end": "end"}
    assert vk.Panel.from_subscriptions(plans, **columns, as_of="2025-06-30").size == 3


def test_a_row_with_no_amount_still_says_who_was_there_and_what_they_were():
    log = orders(("a", "01-05", None), ("a", "03-02", 9), ("b", "03-01", None), ("c", "03-03", 6))
    log["source"] = ["advert", "direct", "friend", "direct"]
    clock = {"as_of": "2025-03-31", "origin": "2025-03-01", "baseline": 0}
    panel = panel_of(log, keep="source", **clock)
    assert panel.customers()["source"].tolist() == ["advert", "friend", "direct"]
    assert vk.customer_value(panel).at(1)["estimate"][0] == 5
    assert counts(panel)[["rows used", "rows left out: no value"]].tolist() == [2, 2]
    assert list(histories(panel_of(log, new_since="2025-02-01", **clock))) == ["b", "c"]
    lifecycle = panel_of(log, as_of="2025-04-30")
    assert counts(lifecycle)["customers left out: no positive value"] == 1


def test_a_column_in_both_the_log_and_the_roster_is_the_rosters_and_the_audit_says_so():
    log = orders(("a", "01-05", 5), ("a", "03-02", 9)).assign(plan="old")
    panel = panel_of(log, keep="plan", roster={"id": ["a"], "plan": ["new"]})
    assert panel.customers()["plan"].tolist() == ["new"]
    assert counts(panel)["columns taken from the roster"] == 1


@pytest.mark.parametrize("existing", [0, 300])
@pytest.mark.parametrize("period", ["month", "quarter", "year"])
def test_months_before_a_first_order_are_no_part_of_a_baseline(period, existing):
    months = pd.date_range("2024-01-01", "2025-12-01", freq="MS")
    joined = np.append(np.arange(360) // 30, np.zeros(existing, int))
    rows = [(who, day, 100) for who, first in enumerate(joined) for day in months[first:]]
    log = pd.DataFrame(rows, columns=["id", "date", "amount"])
    panel = panel_of(log, origin="2025-01-01", as_of="2025-12-31", period=period)
    assert_allclose(vk.revenue_retention(panel).to_frame()["estimate"], 1)


def test_an_occasional_buyers_first_row_in_an_old_shop_is_not_taken_for_a_first_order():
    months = pd.date_range("2024-01-01", periods=24, freq="MS")
    buys = np.random.default_rng(0).random((5000, 24)) < 0.25
    who, month = np.nonzero(buys)
    log = pd.DataFrame({"id": who, "date": months[month], "amount": 100})
    curves = vk.revenue_retention(panel_of(log, origin="2025-01-01", as_of="2025-12-31"))
    last_year = buys[buys[:, :12].any(axis=1)]
    year_on_year = last_year[:, 12:].sum() / last_year[:, :12].sum()
    assert curves.area(12)["estimate"][0] / 12 == pytest.approx(year_on_year)
