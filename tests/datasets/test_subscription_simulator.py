"""The simulator follows its scenario, and its four exports hold the same revenue."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.subscriptions import exports
from benchmarks.subscriptions.scenarios import AS_OF, SCENARIOS
from valuekm.datasets.subscription_simulator import Scenario, add_months, simulate_business

COHORT = Scenario(first_signup="2025-01-31", last_signup="2025-01-31", plan_shares=(0, 1, 0))


@pytest.fixture(scope="module")
def business():
    return simulate_business(replace(SCENARIOS["all together"], customer_count=500))


def test_add_months_clips_to_the_last_day_of_a_short_month():
    dates = add_months(np.array(["2024-01-31"], "M8[D]"), np.array([1, 2, 13]))
    assert dates.astype(str).tolist() == ["2024-02-29", "2024-03-31", "2025-02-28"]


def test_mrr_decays_by_the_monthly_churn():
    mrr = simulate_business(COHORT).compute_mrr(["2025-01-30", "2025-02-27", "2026-01-31"])
    assert mrr[:2].tolist() == [0, 4000 * 50]
    assert mrr[2] == pytest.approx(4000 * 50 * 0.97**12, rel=0.03)


def test_customers_on_trial_count_only_with_include_trials():
    business = simulate_business(replace(COHORT, trial_days=14))
    dates, as_of = ["2025-02-13", "2025-02-14"], "2025-02-01"
    assert business.compute_mrr(dates, as_of=as_of) == pytest.approx([0, 120_000], rel=0.04)
    assert not business.compute_mrr(dates, as_of=as_of, include_trials=False).any()


@pytest.mark.parametrize(
    ("timing", "expected"), [("immediate", [50, 60, 60]), ("renewal", [50, 50, 60])]
)
def test_price_rise_applies_by_its_timing(timing, expected):
    scenario = replace(
        COHORT, term_shares={12: 1}, term_churn=0, price_rise=0.2, price_rise_timing=timing
    )
    mrr = simulate_business(scenario).compute_mrr(["2025-12-09", "2025-12-10", "2026-01-31"])
    assert (mrr / 4000).tolist() == expected


def test_segments_of_a_customer_are_contiguous(business):
    rows = business.segments
    next_start = rows.groupby("customer")["start"].shift(-1)
    assert (rows["start"] < rows["end"]).all()
    assert (next_start.isna() | (next_start == rows["end"])).all()


@pytest.mark.parametrize("export", [exports.export_spells, exports.export_trial_rows])
def test_spells_hold_the_true_mrr_and_no_future_date(business, export):
    rows, dates = export(business, AS_OF), pd.date_range("2022-01-01", AS_OF, freq="10D")
    mrr = [rows["amount"][(rows["start"] <= day) & ~(rows["end"] <= day)].sum() for day in dates]
    assert mrr == pytest.approx(business.compute_mrr(dates))
    assert max(rows["start"].max(), rows["end"].max()) <= pd.Timestamp(AS_OF)


def test_invoice_lines_net_to_the_invoices_of_each_plan(business):
    invoices, lines = (
        export(business, AS_OF).groupby(["customer", "plan"])["amount"].sum()
        for export in (exports.export_invoices, exports.export_invoice_lines)
    )
    pd.testing.assert_series_equal(lines, invoices, rtol=0, atol=0.05)
