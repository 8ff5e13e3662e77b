from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import valuekm as vk
from benchmarks.seasons import shops
from benchmarks.subscriptions.exports import export_invoice_lines
from benchmarks.subscriptions.scenarios import AS_OF, SCENARIOS
from benchmarks.subscriptions.simulator import simulate_business
from tests.by_hand import COLUMNS, panel_of, random_log
from tests.data.customers.test_subscriptions import invoices
from tests.reporting.conftest import LOG, kernel, make, shop  # noqa: F401
from tests.spark import ZONE


def on(spark, frame, partitions=3):
    """The frame on Spark, where times without a zone stay without."""
    from pyspark.sql.pandas.types import from_arrow_schema

    table = pa.table(frame)
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    return spark.createDataFrame(table, schema).repartition(partitions)


def messy_log(customers, rows):
    log, rng = random_log(0, customers, rows), np.random.default_rng(1)
    late = pd.to_timedelta(rng.integers(18 * 60, 24 * 60, rows), unit="min")  # tomorrow, in UTC
    log["date"] = (log["date"] + late).dt.as_unit("us")
    log["shop.code"] = pd.array(rng.integers(3, size=rows), dtype="Int64")
    return log.astype({"id": "Int64"}).mask(rng.random(log.shape) < 0.02)


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame(), rtol=1e-9, atol=1e-12)
    pd.testing.assert_frame_equal(ours.audit, theirs.audit)


def test_curves_equal_the_in_memory_ones_when_customers_are_hashed(spark, monkeypatch):
    monkeypatch.setattr("valuekm.data.customers.spark.PARTITION_ROWS", 100_000)
    log = messy_log(60_000, 200_000)
    ours, theirs = (panel_of(rows, keep="shop.code") for rows in (on(spark, log, 7), log))
    for function in (vk.value_kaplan_meier, vk.revenue_retention):
        assert_same(function(ours), function(theirs))
    assert_same(vk.customer_value(ours, by="shop.code"), vk.customer_value(theirs, by="shop.code"))
    pd.testing.assert_frame_equal(ours.movements(), theirs.movements())
    for function in (vk.bridge, vk.customer_retention):
        assert_same(function(ours, by="shop.code"), function(theirs, by="shop.code"))
    with pytest.raises(vk.DataError, match="`lapses` needs a row for every customer"):
        ours.lapses()


def test_plan_transfers_and_annual_retention_equal_the_in_memory_ones(spark, monkeypatch):
    monkeypatch.setattr("valuekm.data.customers.spark.PARTITION_ROWS", 200)
    rng, size = np.random.default_rng(0), 600
    start = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=size), "D")
    log = pd.DataFrame({"id": rng.integers(150, size=size).astype(str), "start": start})
    log["end"] = start + pd.to_timedelta(rng.integers(20, 400, size), "D")
    log = log.assign(mrr=rng.uniform(5, 50, size), plan=rng.choice(list("xyz"), size))
    log.loc[:9, "id"] = None
    columns = {"customer": "id", "start": "start", "end": "end", "value": "mrr", "keep": "plan"}
    clock = {"as_of": "2024-11-30", "origin": "-12 months", "period": "quarter"}
    distributed, local = (
        vk.Panel.from_subscriptions(rows, **columns, **clock, ends="exclusive")
        for rows in (on(spark, log, 3), log)
    )
    assert_same(vk.bridge(distributed, by="plan"), vk.bridge(local, by="plan"))
    assert vk.bridge(distributed).explanation == vk.bridge(local).explanation
    assert vk.revenue_retention(distributed).headline == vk.revenue_retention(local).headline


def test_an_experiment_equals_the_in_memory_one_with_ids_of_two_types(spark):
    log, rng = messy_log(300, 3000), np.random.default_rng(2)
    roster = pd.DataFrame(
        {
            "id": [*map(str, range(20, 320)), "never bought", None],
            "assigned": pd.Timestamp("2024-04-01")
            + pd.to_timedelta(rng.integers(200, size=302), "D"),
            "arm": rng.choice(["A", "B"], 302),
            "device": rng.choice(["phone", "desktop", None], 302),
        }
    )
    ours, theirs = (
        vk.experiment(
            panel_of(rows, roster=listed, origin="assigned"),
            arm="arm",
            control="A",
            horizon=4,
            by="device",
            guardrails={"buyers": None, "refunds": None, "value / orders": "higher"},
        )
        for rows, listed in ((on(spark, log, 1), on(spark, roster, 4)), (log, roster))
    )
    assert_same(ours, theirs)
    pd.testing.assert_frame_equal(ours.tests, theirs.tests, rtol=1e-9)
    assert ours.verdict == theirs.verdict


def test_subscriptions_in_a_partition_that_holds_only_roster_rows(spark):
    log = pd.DataFrame({"id": ["a", "a"], "start": ["2025-01-01", "2025-03-05"], "mrr": [5, 7]})
    log["end"] = ["2025-02-10", None]
    options = {"customer": "id", "start": "start", "end": "end", "value": "mrr"}
    options |= {"as_of": "2025-05-31", "origin": "2025-02-01", "roster": {"id": list("abcdefg")}}
    ours = vk.customer_value(vk.Panel.from_subscriptions(on(spark, log), **options))
    assert ours.to_frame()["estimate"].tolist() == pytest.approx([5 / 7, 0, 1, 1, 1])
    assert_same(ours, vk.customer_value(vk.Panel.from_subscriptions(log, **options)))


def test_bad_input_on_an_executor_is_a_data_error(spark):
    log = random_log(0)
    with pytest.raises(vk.DataError, match='Did you mean "amount"'):
        vk.Panel.from_transactions(on(spark, log), **COLUMNS | {"value": "ammount"})
    log.loc[0, "date"] = pd.Timestamp("2052-01-01")
    with pytest.raises(vk.DataError, match="2052-01-01"):
        panel_of(on(spark, log))


def test_a_rewritten_file_is_read_afresh_while_an_earlier_panel_lives(spark, tmp_path):
    path, panels = tmp_path / "orders.parquet", []
    for amount in (5.0, 8.0):
        pd.DataFrame({"id": [1], "date": "2025-01-01", "amount": amount}).to_parquet(path)
        panels.append(panel_of(spark.read.parquet(str(path)), as_of="2025-01-31"))
    assert [vk.customer_value(panel).at(0)["estimate"][0] for panel in panels] == [5, 8]


def test_ids_that_differ_in_case_are_treated_as_in_memory(spark):
    log = random_log(0)
    log["id"] = np.resize(["c", "C"], len(log)) + log["id"].astype(str)
    with pytest.raises(vk.DataError, match=r"only in case.*On Spark, apply lower"):
        panel_of(on(spark, log))
    log["id"] += "@shop.org"
    assert_same(*(vk.customer_value(panel_of(rows)) for rows in (on(spark, log), log)))


def test_a_season_and_inclusive_ends_are_found_as_in_memory(spark):
    log, as_of = shops.simulate(shops.WORLDS["december"], 3000, 0)
    log = log.rename(columns={"customer": "id"})
    ours, theirs = (panel_of(rows, as_of=as_of) for rows in (on(spark, log), log))
    assert vk.value_kaplan_meier(ours).season is not None
    assert_same(vk.value_kaplan_meier(ours), vk.value_kaplan_meier(theirs))
    columns = {"customer": "id", "start": "start", "end": "end", "value": "amount"}
    clock = {"origin": "2024-01-01", "as_of": "2024-12-31"}
    billed = vk.Panel.from_subscriptions(on(spark, invoices(1, 20)), **columns, **clock)
    assert vk.customer_value(billed).area(12)["estimate"][0] == 1200


def test_timestamps_fall_on_the_same_days_as_in_the_frames_arrow_table(spark):
    log = messy_log(30, 300)
    frame = on(spark, log.assign(date=log["date"].dt.tz_localize(ZONE)))
    ours, theirs = panel_of(frame), panel_of(frame.toArrow())
    pd.testing.assert_frame_equal(ours.cohorts(), theirs.cohorts())
    for panel in (ours, theirs):
        assert 'Days in "date" begin at midnight in UTC.' in set(panel.audit["detail"])
    assert any(ZONE in line.detail for line in ours.lines if line.notable)
    local = panel_of(frame.withColumn("date", frame["date"].cast("timestamp_ntz")))
    pd.testing.assert_frame_equal(local.cohorts(), panel_of(log).cohorts())


def test_without_a_cache_a_local_roster_keeps_its_types_and_their_order(spark, monkeypatch):
    def forbidden(*_):
        raise RuntimeError("PERSIST TABLE is not supported on serverless compute")

    log = random_log(0)
    frame = on(spark, log)
    for name in ("persist", "cache", "unpersist"):
        monkeypatch.setattr(type(frame), name, forbidden)
    roster = pd.DataFrame({"id": np.arange(25, dtype=np.uint8), "flag": np.uint8(200)})
    roster["band"] = pd.cut(roster["id"], [-1, 5, 12, 30])
    roster["size"] = pd.cut(roster["id"], 3, labels=["small", "medium", "large"])
    ours, theirs = (panel_of(rows, roster=roster, origin="-6 months") for rows in (frame, log))
    assert ours.grouping(["size"]).labels == ("small", "medium", "large")
    assert_same(*(vk.customer_value(panel, by=["band", "flag"]) for panel in (ours, theirs)))


def test_placeholders_and_interval_counts_are_read_as_in_memory(spark):
    log = pd.DataFrame(
        {"id": ["guest"] * 12 + ["1", "2"], "start": "2025-01-01", "interval": "month"}
    )
    log = log.assign(end=["0"] * 13 + ["2025-02-01"], price=[30] * 13 + [90])
    log["interval_count"] = [1] * 13 + [3]
    options = {"customer": "id", "start": "start", "end": "end", "value": "price"}
    options |= {"per": "interval", "as_of": "2025-03-31"}
    ours, theirs = (vk.Panel.from_subscriptions(t, **options) for t in (on(spark, log), log))
    assert vk.revenue_retention(ours).at(1)["estimate"][0] == 0.5
    assert set(ours.lines) == set(theirs.lines)


def test_only_a_log_may_be_on_spark(spark):
    frame = on(spark, pd.DataFrame({"t": [1, 2], "e": [1, 0], "arm": ["a", "b"], "x": [1, 2]}))
    for call in (
        lambda: vk.read(frame),
        lambda: vk.kaplan_meier(frame, time="t", event="e"),
        lambda: vk.uplift(
            frame, time="t", event="e", arm="arm", control="a", features=["x"], horizon=1
        ),
        lambda: vk.report("survival", frame, time="t", event="e"),
    ):
        with pytest.raises(vk.DataError, match=r"on Spark.*toArrow"):
            call()


def test_reports_of_a_spark_log_equal_the_in_memory_ones(spark, make, monkeypatch):  # noqa: F811
    orders = shop()
    roster = pd.DataFrame({"customer": orders["customer"].unique()})
    roster["arm"] = np.resize(["A", "A", "B", "B"], len(roster))
    frame = on(spark, orders)
    for name in ("toArrow", "toPandas", "collect"):
        monkeypatch.setattr(frame, name, None)
    monkeypatch.setattr(type(frame), "__arrow_c_stream__", None, raising=False)
    ours, theirs = (make("retention", rows, **LOG, by="country") for rows in (frame, orders))
    assert ours.text == theirs.text
    french = make("retention", frame, **LOG, rows={"country": "France"}, each="country")
    assert [page["label"] for page in french.summary["reports"]] == ["France"]
    chosen = vk.Panel.from_transactions(frame, **LOG, keep="country").select({"country": "Spain"})
    assert make("retention", chosen).summary["figures"]["customers"] == 120
    test = LOG | {"origin": "-4 months", "arm": "arm", "control": "A", "horizon": 3}
    ours, theirs = (
        make("experiment", rows, roster=listed, **test)
        for rows, listed in ((frame, on(spark, roster)), (orders, roster))
    )
    assert ours.text == theirs.text


def test_a_subscription_timeline_equals_the_in_memory_one(spark, monkeypatch):
    monkeypatch.setattr("valuekm.data.customers.spark.PARTITION_ROWS", 1000)
    scenario = replace(SCENARIOS["all together"], customer_count=300)
    lines = export_invoice_lines(simulate_business(scenario), AS_OF)
    lines = lines.assign(trial_end=lines.groupby("customer")["start"].transform("min"))
    lines["trial_end"] = lines["trial_end"].mask(
        lines["customer"] % 9 == 0, pd.Timestamp("2026-02")
    )
    lines["subscription"] = lines["customer"] * 7
    lines["customer"] = lines["customer"].astype("Int64").mask(lines["customer"] == 5)
    columns = {"customer": "customer", "start": "start", "end": "end", "value": "amount"}
    options = columns | {"as_of": AS_OF, "keep": "plan"}
    with pytest.raises(vk.DataError, match="trial_end"):
        vk.Panel.from_subscriptions(on(spark, lines), **options, per="service_period")
    options |= {"trial_end": "trial_end", "subscription_id": "subscription"}
    with pytest.raises(vk.DataError, match="mixed terms"):
        vk.Panel.from_subscriptions(on(spark, lines), **options)
    options |= {"per": "service_period", "grace_period": "1 month"}
    ours, theirs = (vk.Panel.from_subscriptions(t, **options) for t in (on(spark, lines), lines))
    for function in (vk.bridge, vk.revenue_retention):
        assert_same(function(ours, by="plan"), function(theirs, by="plan"))
    assert_same(vk.bridge(ours.collect(), by="plan"), vk.bridge(theirs, by="plan"))
    assert_same(vk.forecast(ours.collect()), vk.forecast(theirs))
