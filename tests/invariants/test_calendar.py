"""Neither the length of a period nor the season of `as_of` changes the answer."""

import re
from functools import cache

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tests.invariants.cases import parametrize_cases
from tests.invariants.figures import RELATIVE_TOLERANCE
from tests.invariants.inputs import ID_COLUMN, Input, add_months, build_subjects


def _sum_bridge_year(bridge, period_count, shape):
    """A row of subscriptions is the rate at a period's end, and a row of orders is its sum."""
    ends = bridge.whole["end"].to_numpy()
    return ends[-1] * period_count if shape == "subscriptions" else ends[-period_count:].sum()


#: For each analysis of logs, a function from its result, the periods in a year and the shape, to
#: its money over that year. An analysis that is not listed fails.
_YEARLY_MONEY = {
    "value": lambda curves, period_count, _: curves.area(period_count)[["estimate", "std_error"]],
    "experiment": lambda result, *_: result.scorecard.loc[
        result.scorecard["metric"] == "value", ["estimate", "control_estimate", "lower", "upper"]
    ],
    "uplift": lambda result, *_: result.summary()[["estimate", "lower", "upper"]],
    "plan": lambda result, *_: result.usual,
    "forecast": lambda result, *_: result.total["estimate"],
    "bridge": _sum_bridge_year,
}


def compute_yearly_money(case, data, period_count=12):
    if "horizon" in data.options or case.analysis.name == "forecast":
        data = data.with_options(horizon=period_count)
    result = case.run(data)[-1]
    return np.array(_YEARLY_MONEY[case.analysis.name](result, period_count, case.shape), float)


def is_money(case):
    return case.is_log and case.options.get("curve", "customer_value") == "customer_value"


@parametrize_cases(is_money)
def test_months_and_quarters_give_the_same_money_over_a_year(case):
    def compute_money(period, period_count):
        data = case.input.with_options(period=period)
        if case.shape == "orders" and "origin" in data.options:  # the default is 12 of any period
            data = data.with_options(baseline=period_count // 2)
        return compute_yearly_money(case, data, period_count)

    assert_allclose(compute_money("quarter", 4), compute_money("month", 12), RELATIVE_TOLERANCE)


#: From January on. The peak month is four times the quietest.
_SEASON = np.array([2, 2, 3, 3, 3, 3, 2, 3, 4, 5, 8, 6])
#: The trough, a usual month, and the peak.
_MONTH_ENDS = pd.to_datetime(["2024-02-29", "2024-06-30", "2024-11-30"])
_LIFETIME_MONTHS, _YEARLY_GROWTH = np.arange(6, 55, 6), 1.1
#: The true retention moves by up to 5.3 points, since the season weights customers' ages.
_MAX_SWING_POINTS = 6
#: A mean of customers' own ratios moves further, since one who joined during the baseline has only
#: that part of the season as their start. A single month's figure would move by 72 points.
_MAX_MEAN_RATIO_SWING_POINTS = 12


@cache
def build_steady_log(shape):
    """Return a log in which each year repeats the one before, at prices 10% higher.

    An order's amount follows the season. So does the number of new subscriptions.
    """
    first_days = pd.date_range("2018-01-01", "2024-12-01", freq="MS")
    copies = _SEASON[first_days.month - 1] if shape == "subscriptions" else 2
    start = first_days.repeat(len(_LIFETIME_MONTHS) * copies)
    customer = np.arange(len(start))
    months = np.resize(_LIFETIME_MONTHS, len(start))
    table = pd.DataFrame({ID_COLUMN: customer, "tier": np.where(months % 12, "basic", "pro")})
    price = 10 * _YEARLY_GROWTH ** (start.year - 2018)
    if shape == "subscriptions":
        return table.assign(start_date=start, end_date=add_months(start, months), mrr=price)
    orders = table.assign(start=start, price=price).loc[np.repeat(customer, months)]
    dates = pd.DatetimeIndex(add_months(orders.pop("start"), orders.groupby(level=0).cumcount()))
    amount = orders.pop("price") * _SEASON[dates.month - 1]
    return orders.assign(order_date=dates, amount=amount).reset_index(drop=True)


def export_steady_log(case, as_of):
    """Return the log of those who joined in the five years up to `as_of`, as known on that day."""
    table, options = build_steady_log(case.shape), case.input.options | {"as_of": as_of}
    if "origin" in options:
        options["origin"] = "-12 months"
    dates = table[options.get("date") or options["start"]]
    signup = dates.groupby(table[ID_COLUMN]).transform("min")
    table = table[(signup > as_of - pd.DateOffset(years=5)) & (dates <= as_of)]
    if case.shape == "subscriptions":
        table = table.assign(end_date=table["end_date"].where(table["end_date"] <= as_of))
    return Input(table, options)


def has_retention_or_growth(case):
    """Return whether the headline is a share. Those of the other analyses of logs are money."""
    is_amount = case.analysis.name == "forecast" or case.options.get("curve") == "customer_value"
    return case.is_log and not (is_amount or case.analysis.to_horizon)


@parametrize_cases(has_retention_or_growth)
def test_the_headline_percentage_stays_steady_through_a_seasonal_year(case):
    headlines = [case.run(export_steady_log(case, day))[-1].headline for day in _MONTH_ENDS]
    percentages = [float(re.search(r"([\d.]+)%", headline)[1]) for headline in headlines]
    is_mean_ratio = "orders-value_kaplan_meier-origin" in str(case)
    assert np.ptp(percentages) < (
        _MAX_MEAN_RATIO_SWING_POINTS if is_mean_ratio else _MAX_SWING_POINTS
    )


@parametrize_cases(lambda case: case.is_log and case.analysis.to_horizon)
def test_moving_as_of_after_the_horizon_changes_no_money(case):
    data = case.input.with_options(roster=build_subjects(), origin="2023-01-01")
    trough, peak = (data.with_options(as_of=day) for day in _MONTH_ENDS[[0, -1]])
    actual, expected = compute_yearly_money(case, trough), compute_yearly_money(case, peak)
    assert_allclose(actual, expected, RELATIVE_TOLERANCE)
