"""Fitting the rates at which subscriptions churn, grow and come back."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.estimators.forecast import subscription_prices as prices
from valuekm.estimators.forecast.exposure import EARLIER, RETURNED, Exposure
from valuekm.estimators.forecast.flows import StepProcess, solve_renewal_equation
from valuekm.estimators.forecast.renewals import TERM_MONTHS, Hazards, fit_hazards
from valuekm.estimators.forecast.spells import RateChanges, Spells, StepGrid

#: The lower limit allows for this share leaving at an anniversary that too few have reached.
_UNSEEN_RENEWAL_LOSS = 0.5
#: An anniversary is as good as unseen with so many spells at risk. A group with ten times as many
#: spells must have reached it itself.
_MIN_RENEWAL_COUNT = 10


class SubscriptionModel(NamedTuple):
    #: Each spell's label: see `Exposure`.
    label: Ints
    churn: Hazards
    #: By label.
    leaving: StepProcess
    growing: StepProcess
    #: By group, in the steps since leaving.
    returning: StepProcess
    #: The rate on return over the rate on leaving.
    return_ratio: float
    calendar: prices.CalendarChanges
    entry: prices.EntryRates
    #: Shape (groups, steps), for a unit that opens a first spell: its value in that spell, and the
    #: value that it loses in each step.
    first_curve: Floats
    first_loss: Floats
    #: Shape (groups, steps): the value that follows from a unit that returns, or that leaves.
    after_return: Floats
    after_loss: Floats
    #: Shape (groups, width): the share that may have left at an unseen anniversary by each step.
    unseen_loss: Floats
    converged: bool


def fit_subscription_model(
    spells: Spells, changes: RateChanges, group: Ints, group_count: int, grid: StepGrid, steps: int
) -> SubscriptionModel:
    """Fit a model that looks `steps` ahead. `group` is each spell's."""
    year = grid.steps_per_year
    label = RETURNED * group_count * spells.is_return + group
    exposure = Exposure.from_spells(spells, changes, label, grid)
    calendar = prices.find_calendar_changes(spells, changes, group, group_count, exposure, grid)
    entry = prices.estimate_entry_rates(spells, group, group_count, calendar)
    if entry.shift_day is not None:  # an offer that began or ended then changes their growth too
        label += EARLIER * group_count * (~spells.is_return & (spells.start < entry.shift_day))
        exposure = Exposure.from_spells(spells, changes, label, grid)
    width = int(exposure.finished.max()) + steps + 2
    churn = fit_hazards(exposure, group_count, width, year)
    ended = np.flatnonzero(~spells.is_running)
    weight: Floats = spells.closing_rate[ended] * spells.weight[ended]
    timing = grid.estimate_timing(spells.start[ended], spells.stop[ended], weight)
    leaving = StepProcess(churn.by_step.reshape(-1, width), timing, churn.calendar)

    price_changes = calendar.price_changes
    growth = prices.fit_growth(exposure, group_count, width, year, calendar.lags)
    weight = np.abs(np.log(changes.after / changes.before))
    weight[np.isin(changes.day, [change.day for change in price_changes])] = 0
    timing = grid.estimate_timing(spells.start.take(changes.spell), changes.day, weight)
    growing = StepProcess(growth.reshape(-1, width), timing, np.ones(width))

    resumed = np.flatnonzero(spells.is_resumed)
    stop, next_start, weight = (
        spells.stop[resumed],
        spells.start[resumed + 1],
        spells.weight[resumed],
    )
    timing = grid.estimate_timing(stop, next_start, weight)
    returning = StepProcess(np.zeros((group_count, width)), timing, np.ones(width))
    return_ratio, converged = 1.0, churn.converged
    if resumed.size:
        lapses = Exposure.from_lapses(spells, group, grid)
        returns = fit_hazards(lapses, group_count, width, year, terms=[12])
        returning = returning._replace(by_step=returns.by_step[0])
        before = prices.restate_rates(
            spells.closing_rate[resumed], stop - 1, group[resumed], price_changes
        )
        after = prices.restate_rates(
            spells.opening_rate[resumed + 1], next_start, group[resumed], price_changes
        )
        return_ratio = float((weight @ after) / (weight @ before))
        converged &= returns.converged

    curves = _accumulate_from_one(growing.by_step[:, :steps] - leaving.by_step[:, :steps])
    losses = np.roll(curves, 1, axis=1) * -np.expm1(-leaving.by_step[:, :steps])
    losses[:, 0] = 0
    return_share = -np.diff(_accumulate_from_one(-returning.by_step[:, :steps]), prepend=1)
    returned = slice(RETURNED * group_count, (RETURNED + 1) * group_count)
    return SubscriptionModel(
        *(label, churn, leaving, growing, returning, return_ratio, calendar, entry),
        *(curves[:group_count], losses[:group_count]),
        *solve_renewal_equation(curves[returned], losses[returned], return_ratio * return_share),
        _measure_unseen_renewals(exposure, group_count, width, year),
        converged,
    )


def _accumulate_from_one(log_factors: Floats) -> Floats:
    """Return the product of the factors of steps 1 to t, for each t from 0."""
    return np.asarray(np.exp(log_factors.cumsum(axis=1) - log_factors[:, :1]))


def _measure_unseen_renewals(exposure: Exposure, group_count: int, width: int, year: int) -> Floats:
    """Return `SubscriptionModel.unseen_loss`. A contract looks immortal until its first renewal."""
    group = exposure.label % group_count
    at_risk = exposure.count_at_risk(group, group_count, width)
    is_large = np.bincount(group, exposure.spell_count, group_count) >= 10 * _MIN_RENEWAL_COUNT
    at_risk = np.where(is_large[:, None], at_risk, at_risk.sum(axis=0))
    is_term = np.isin(np.arange(width), [m // 12 * year for m in TERM_MONTHS if m >= 12])
    unseen_share = is_term / (1 + at_risk / _MIN_RENEWAL_COUNT) ** 2
    return np.asarray(_UNSEEN_RENEWAL_LOSS * np.maximum.accumulate(unseen_share, axis=1))
