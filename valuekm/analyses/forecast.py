"""`forecast`: what customers will be worth."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from valuekm.analyses.bridge import dated
from valuekm.analyses.forecast_inputs import (
    ForecastInputs,
    check_renewals_seen,
    read_forecast_inputs,
)
from valuekm.analyses.value import customer_value
from valuekm.core.arrays import Floats, summed
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, check_level, find_label
from valuekm.core.keywords import keyword
from valuekm.core.options import listed
from valuekm.core.periods import NEVER, Period, day_text, whole_periods
from valuekm.core.rows import Rows
from valuekm.estimators.forecast.backtests import longest_horizon
from valuekm.estimators.forecast.projection import Projection, project
from valuekm.estimators.forecast.subscriptions import AssumedRenewals
from valuekm.estimators.lifetime import LifetimeCurve
from valuekm.estimators.value import ValueCurve
from valuekm.results import forecast_text, landmarks
from valuekm.results.forecast import Forecast
from valuekm.results.kinds import MONEY
from valuekm.results.lifetime import Lifetime
from valuekm.results.panel import Names, Panel

#: A caution is given where renewals not yet seen could take this share off a total.
_MIN_NOTABLE_DOWNSIDE = 0.1


def forecast(
    panel: Panel,
    horizon: int = 12,
    by: Names = None,
    cac: float | Mapping[Any, float] | None = None,
    margin: float = 1.0,
    level: float = 0.95,
    *,
    renewal_rate: float | None = None,
    includes_cancelled: bool = False,
    validate: bool = True,
) -> Forecast:
    """What today's customers will bring, who is still active, and what a new one is worth.

    Args:
        panel: Orders or subscriptions.
        horizon: How many periods after `as_of` to forecast. Lifetime value goes as much further.
        by: An attribute to group by, or several.
        cac: What it costs to gain a customer, or that for each group, for `payback`.
        margin: The share of value that goes to repay that cost.
        level: The confidence level of the limits.
        renewal_rate: The share expected to renew a contract whose term has never yet ended in the
            log. A forecast that rests on such renewals is refused without it.
        includes_cancelled: Say that no cancelled subscription is missing, where none has ended.
        validate: False shows a forecast that failed its backtests, or whose optimiser did not
            converge. Its finding then says so.

    >>> from valuekm.datasets import ecommerce
    >>> columns = {"customer": "customer", "date": "date", "value": "amount"}
    >>> panel = Panel.from_transactions(ecommerce(), **columns)
    >>> len(forecast(panel, horizon=6).to_frame())
    6
    """
    clock, horizon = dated(panel, "forecast"), whole_periods("horizon", horizon)
    check_level(level)
    if not isinstance(margin, Real) or not 0 < margin <= 1:
        raise DataError(
            f"{keyword('margin')} is a share of value: for 30%, give 0.3.", {"margin": ()}
        )
    if renewal_rate is not None and not (isinstance(renewal_rate, Real) and 0 <= renewal_rate <= 1):
        raise DataError(
            f"{keyword('renewal_rate', renewal_rate)} must be a share from 0 to 1, such as 0.7.",
            {"renewal_rate": ()},
        )
    if panel.caveat and not includes_cancelled:
        raise DataError(
            f"There is no forecast, because {panel.caveat}. Export the cancelled subscriptions "
            f"too. If there are none, give {keyword('includes_cancelled', True)}.",
            {"includes_cancelled": [True]},
        )
    inputs = read_forecast_inputs(panel, listed(by), clock.as_of)
    rows, assumed = inputs.rows, None
    _check_history(rows, panel, horizon)
    if renewal_rate is None:
        check_renewals_seen(inputs, clock, horizon)
    elif (inputs.unseen_term_end != NEVER).any():
        assumed = AssumedRenewals(inputs.unseen_term_end, inputs.term_days, float(renewal_rate))
    sizes = dict(zip(inputs.labels, np.bincount(inputs.group).tolist(), strict=True))
    costs = _costs(cac, (*panel.grouping(listed(by)).labels, *inputs.labels))

    stop, period = clock.as_of + 1, clock.period
    first = int(rows.day.min())
    begun = -int(period.elapsed(stop, first))
    projection = project(
        *(rows, inputs.group, clock.as_of, period, horizon, begun + horizon, level),
        trials=inputs.trials,
        assumed=assumed,
    )
    if validate:
        _check_evidence(projection)
    lines = tuple(line for line in panel.calendar_lines if line.kind != "absent")
    lines += _build_audit(inputs, projection, renewal_rate)
    partial = int(period.boundary(stop, -begun) < first)  # the one in which the log begins
    totals = _sum_past_periods(rows, period, stop, begun)[partial:]
    return Forecast(
        lines,
        tuple(listed(by)),
        sizes,
        panel.measure("Forecast", share=False),
        projection,
        inputs.ids,
        first,
        clock.as_of,
        period,
        totals,
        _build_lifetime(panel, by, level, inputs, projection),
        costs,
        float(margin),
        f"paid {period.name}s" if panel.counting and panel.recurring else panel.counting,
        trial_count=len(inputs.ids) - rows.customers,
        renewal_rate=assumed and assumed.rate,
    )


def _sum_past_periods(rows: Rows, period: Period, stop: int, count: int) -> Floats:
    """Return the value in each of the `count` periods before `stop`; a rate is its last day's."""
    totals = summed(period.elapsed(stop, rows.day) + count, rows.value, count + 1)
    if rows.end is not None:
        totals -= summed(period.elapsed(stop, rows.end) + count, rows.value, count + 1)
    return (totals if rows.end is None else totals.cumsum())[:count]


def _check_evidence(projection: Projection) -> None:
    """Refuse a forecast whose optimiser did not converge, or whose backtests failed."""
    if not projection.converged:
        problem = "The forecast's optimiser did not converge, so its figures cannot be relied on."
    elif projection.verdict.status == "failed":
        problem = (
            f"{forecast_text.describe_errors(projection.backtests)} They share no bias that could "
            "be corrected, so the model does not fit this log."
        )
    else:
        return
    raise DataError(
        f"{problem} Look for a season, a gap or a few very large customers in the revenue bridge. "
        f"{keyword('validate', False)} shows the forecast anyway.",
        {"validate": [False]},
    )


def _build_audit(inputs: ForecastInputs, projection: Projection, renewal_rate: Any) -> Audit:
    """Return the lines about the customers forecast, the fit, and what its backtests showed."""
    paid_count, test_count = inputs.rows.customers, len(projection.backtests)
    lines = [AuditLine("customers forecast", len(inputs.ids), projection.method)]
    if trial_count := len(inputs.ids) - paid_count:
        share = projection.active[paid_count:].mean()
        detail = f"By the log's earlier trials, {share:.0%} of them are expected to convert."
        lines.append(AuditLine("customers on trial", trial_count, detail))
    elif inputs.trials is not None and (count := (inputs.trials.first_paid == NEVER).sum()):
        detail = "They have never paid, and are not forecast."
        lines.append(AuditLine("trials left out", count, detail))
    if inputs.never_paid_count:
        detail = "They have no history to forecast from."
        lines.append(
            AuditLine("customers who never paid", inputs.never_paid_count, detail, notable=True)
        )
    if renewal_rate is not None:
        count = int((inputs.unseen_term_end != NEVER).sum())
        detail = f"{keyword('renewal_rate')} applies to these alone."
        item = "contracts whose renewal has never been seen"
        lines.append(AuditLine(item, count, detail, notable=not count))
    elif (share := projection.downside_share.max()) > _MIN_NOTABLE_DOWNSIDE:
        detail = (
            "Part of the forecast lies beyond a yearly anniversary that few customers have "
            f"reached. If contracts end there, a total could be {share:.0%} lower, as its lower "
            "limit allows."
        )
        lines.append(AuditLine("renewals not yet seen", 1, detail, notable=True, kind="model"))
    if projection.price_change_day is not None:
        day = day_text(projection.price_change_day)
        detail = f"A new customer's value is at the prices and plans since {day}."
        lines.append(AuditLine("changes of price", 1, detail))
    detail = (
        "The optimiser converged." if projection.converged else "The optimiser did not converge."
    )
    is_fault = not projection.converged
    lines.append(AuditLine("fits that converged", 1 - is_fault, detail, None, is_fault, "model"))
    if detail := forecast_text.describe_verdict(projection):
        lines.append(AuditLine("backtests", test_count, detail, notable=True, kind="model"))
    return tuple(lines)


def _check_history(rows: Rows, panel: Panel, horizon: int) -> None:
    assert panel.clock is not None
    as_of, period, longest = panel.clock.as_of, panel.clock.period, 0
    if rows.customers:
        longest = longest_horizon(rows, as_of, period)
        if not longest and period.in_months:  # a quarter or a year is forecast by its months
            longest = longest_horizon(rows, as_of, Period("month")) // period.length
    if not longest:
        raise DataError(
            f"There is too little history to forecast from: it takes two {panel.period}s, and ten "
            "customers who have subscribed or have ordered again."
        )
    if horizon > longest:
        raise DataError(
            f"There is too little history to forecast {panel.measure().span(horizon)}. The longest "
            f"that it supports is {keyword('horizon', longest)}.",
            {"horizon": [longest]},
        )


def _costs(cac: Any, groups: tuple[Any, ...]) -> dict[Any, float]:
    if cac is None:
        return {}
    groups = tuple(dict.fromkeys(groups))
    given = cac.items() if hasattr(cac, "items") else ((group, cac) for group in groups)
    costs = {groups[find_label("group", group, groups)]: cost for group, cost in given}
    if not all(isinstance(cost, Real) and 0 < float(cost) < math.inf for cost in costs.values()):
        raise DataError(
            f"{keyword('cac')} is an amount above 0, or one for each group.", {"cac": ()}
        )
    return costs


def _build_lifetime(
    panel: Panel, by: Names, level: float, inputs: ForecastInputs, projection: Projection
) -> Lifetime:
    """Return the value of a customer who joins today.

    The ages that enough customers have reached since joining at today's prices are as observed.
    """
    existing, comparable = panel.existing_and_new()
    if (day := projection.price_change_day) is not None:
        comparable = comparable.only(lambda cells: cells.start >= day, "Those at today's prices")
    # From an origin, a panel's periods are no ages.
    has_ages = comparable.size and not panel.origin
    observed = customer_value(comparable, by=by, level=level).curves if has_ages else {}
    curves, forecasts = {}, np.array(projection.by_age)
    paid_counts = np.bincount(inputs.group[: inputs.rows.customers])
    for index in np.flatnonzero(paid_counts):
        group, size = inputs.labels[index], int(paid_counts[index])
        curve, ages = observed.get(group), 0
        assert curve is None or isinstance(curve, ValueCurve)
        if curve is not None:
            min_count = landmarks.needed(curve.size if day is None else size)
            ages = int((curve.observed[: int(curve.end) + 1] >= min_count).sum())
            # The model learnt from the existing customers too, who are often larger.
            modelled = forecasts[0, index, 1:ages].sum()
            if existing is not None and modelled > 0:
                forecasts[:, index] *= max(curve.fit.estimate[1:ages].sum(), 0) / modelled
        curves[group] = LifetimeCurve.joined(curve, ages, forecasts[:, index], size)
    measure = panel.measure("Lifetime value", "{value} per customer", share=False)
    measure = replace(measure, clock=f"{panel.period.capitalize()}s since joining")
    horizon = forecasts.shape[2]
    return Lifetime(
        MONEY, measure, curves, panel.lines, level, tuple(listed(by)), quote_at=horizon - 1
    )
