"""Recurrent events: a log of them, and a roster that ends each subject's follow-up."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk
from tests.charts.scene import render

FIXTURE = Path(__file__).parents[1] / "fixtures" / "recurrent.json.gz"
TRIALS = json.loads(gzip.decompress(FIXTURE.read_bytes()))
COLUMNS = {"customer": "id", "date": "date", "origin": "entered", "until": "left"}


def tables(name="cgd"):
    """R's start-stop rows as a log of events and a roster."""
    rows = pd.DataFrame(TRIALS[name]["data"]).astype({"entered": "datetime64[s]"})
    rows["date"] = rows.entered + pd.to_timedelta(rows.stop, "D")
    roster = rows.groupby(["id", "arm", "entered"], as_index=False).agg(left=("date", "max"))
    return rows.loc[rows.event == 1, ["id", "date"]], roster


def panel(log, roster, **options):
    return vk.Panel.from_transactions(log, roster=roster, **COLUMNS | {"period": "day"} | options)


@pytest.mark.parametrize("name", TRIALS)
def test_the_area_is_rs_mean_cumulative_count(name):
    curves = vk.customer_value(panel(*tables(name)), by="arm")
    for place, time in enumerate(TRIALS[name]["times"]):
        for row in curves.area(time + 1).itertuples():  # the first of the days is R's time 0
            r = TRIALS[name]["curves"][str(row.group)]
            expected = [r[column][place] for column in ("estimate", "std_error")]
            assert_allclose([row.estimate, row.std_error], expected, 1e-9)


def test_spark_follows_the_same_ends(spark):
    log, roster = tables()
    there = panel(
        spark.createDataFrame(log.astype({"date": str}).to_numpy().tolist(), ["id", "date"]), roster
    )
    assert there.as_of == panel(log, roster).as_of
    pd.testing.assert_frame_equal(
        *(vk.customer_value(p).area(301) for p in (there, panel(log, roster)))
    )


def test_the_finding_and_the_chart_are_of_events_so_far():
    curves = vk.customer_value(panel(*tables()), by="arm")
    comparison = curves.compare(horizon=301)
    assert "number of events per subject over the first 301 days is" in comparison.headline
    assert not comparison.cautions
    assert comparison.decision == {"rIFN-g": "better"}
    assert curves.compare(horizon=301, desirable=True).decision == {"rIFN-g": "worse"}
    scene = render(curves.chart())
    assert "Events per subject so far" in scene.texts("axis-title")
    heights = [max(scene.value(p) for p in line if scene.time(p) < 301.5) for line in scene.lines()]
    assert heights == pytest.approx(
        [r["estimate"][2] for r in TRIALS["cgd"]["curves"].values()], 1e-4
    )


LOG = {"id": [1, 1, 2, 2], "date": ["2024-01-10", "2024-02-10", "2024-01-20", "2024-02-20"]}
ROSTER = {
    "id": [1, 2, 3],
    "entered": ["2024-01-01"] * 3,
    "left": ["2024-03-31", "2024-02-14", None],
}


def test_by_hand_only_finished_periods_of_follow_up_count():
    months = panel(LOG, ROSTER, period="month")
    assert months.customers().last_period.tolist() == [3, 1, 3]
    assert vk.customer_value(months).area(3).estimate[0] == pytest.approx(2 / 3 + 1 / 2 + 0)
    assert months.audit.set_index("item")["count"]["rows left out: after the end of follow-up"] == 1


def test_as_of_still_ends_everyones_follow_up():
    assert panel(LOG, ROSTER, period="month", as_of="2024-03-05").periods == 3
    planned = ROSTER | {"left": ["2200-01-01", "2024-02-14", None]}
    assert str(panel(LOG, planned).as_of) == "2024-02-20"


def test_a_log_that_thins_out_as_people_leave_has_no_hole_but_a_gap_is_one():
    rng, start = np.random.default_rng(0), np.datetime64("2023-01-01")
    roster = pd.DataFrame({"id": range(500), "entered": start, "left": start + 200})
    roster.loc[0, "left"] = start + 400
    days = rng.integers(200, size=5000)
    log = pd.DataFrame({"id": rng.integers(500, size=5000), "date": start + days})
    assert not panel(log, roster).cautions
    with pytest.raises(vk.DataError, match="longer than its usual gaps"):
        panel(log[(days < 100) | (days > 150)], roster)


def test_subscriptions_are_censored_and_not_churned():
    plans = {"id": [1, 2, 3], "from": ["2024-01-01"] * 3, "to": ["2024-02-15", None, None]}
    found = vk.Panel.from_subscriptions(
        plans,
        customer="id",
        start="from",
        end="to",
        as_of="2024-06-30",
        roster=ROSTER,
        until="left",
    )
    assert vk.customer_retention(found).at([2, 5]).estimate.tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: panel(LOG, None, origin=None), "`until` is a column of the `roster`"),
        (lambda: panel(LOG, ROSTER, until="lefft"), 'In the roster.*Did you mean "left"'),
        (lambda: panel(LOG, ROSTER | {"left": ["2023-12-31"] * 3}), 'is before "entered"'),
        (lambda: vk.bridge(panel(LOG, ROSTER)), "for churn"),
        (lambda: vk.forecast(panel(LOG, ROSTER)), "for churn"),
        (lambda: vk.customer_value(panel(LOG, ROSTER), method="seasonal"), "same date"),
    ],
)
def test_what_cannot_be_right_is_refused(call, message):
    with pytest.raises(vk.DataError, match=message):
        call()
