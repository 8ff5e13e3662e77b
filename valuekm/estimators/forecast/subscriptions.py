"""The forecast for subscriptions: value that churns, grows, is repriced and comes back."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.core.periods import NEVER, Period
from valuekm.core.rows import Rows
from valuekm.estimators.forecast import flows
from valuekm.estimators.forecast import subscription_prices as prices
from valuekm.estimators.forecast.exposure import find_distinct
from valuekm.estimators.forecast.fitting import Outlook, Path, with_total
from valuekm.estimators.forecast.spells import Spells, StepGrid, build_spells
from valuekm.estimators.forecast.subscription_model import SubscriptionModel, fit_subscription_model

#: However calm a log has been, this share of its value is at stake each year.
_MIN_ANNUAL_STAKE = 0.05


class AssumedRenewals(NamedTuple):
    """The user's renewal rate, for terms whose renewal the log has not seen."""

    #: Each customer's end of such a term, or NEVER; and its length in days.
    term_end: Ints
    term_days: Ints
    rate: float


class _States(NamedTuple):
    """Spells in states, within which they have the same future in proportion to their rates."""

    #: For each spell: its index among all spells, its rate and its state.
    spell: Ints
    rate: Floats
    state: Ints
    #: For each state.
    group: Ints
    start: Ints

    def sum_by_group(self, per_unit: Floats, group_count: int) -> Floats:
        """Add up a table of shape (states, steps), which is per unit of rate."""
        totals = summed(self.state, self.rate, len(self.group))
        return flows.sum_rows(per_unit * totals[:, None], self.group, group_count)


def forecast_subscriptions(
    rows: Rows,
    group: Ints,
    group_count: int,
    as_of: int,
    period: Period,
    horizon: int,
    ages: int,
    assumed: AssumedRenewals | None = None,
) -> Outlook:
    """Forecast the rate on the first day of each period, from a timeline's paid segments."""
    spells, changes = build_spells(rows, as_of)
    grid = StepGrid.from_span(int(spells.start.min()), as_of)
    days = period.boundary(as_of + 1, np.arange(horizon))
    age_steps = np.arange(ages) * period.days / grid.unit.days + 1e-9
    step_count = int(grid.unit.elapsed(as_of + 1, days[-1])) + 2
    spell_group = group.take(spells.customer)
    model = fit_subscription_model(
        spells, changes, spell_group, group_count, grid, max(step_count, int(age_steps[-1]) + 1)
    )
    running, survival, growth = _project_running(
        model, spells, spell_group, grid, step_count, assumed
    )
    staying, lost = survival * growth, -np.diff(survival, prepend=1) * growth
    lapsed, won = _project_lapsed(model, spells, spell_group, grid, step_count)
    state_rates = summed(running.state, running.rate, len(running.start))
    sampling = flows.build_sampling_matrix(grid, days, running.start, state_rates, step_count)

    lost_by_group = running.sum_by_group(lost, group_count)
    returned = flows.convolve_rows(lost_by_group, model.after_loss)
    returned += flows.convolve_rows(lapsed.sum_by_group(won, group_count), model.after_return)
    returned = (returned @ sampling).clip(0)  # rounding can leave it just below
    coming = running.sum_by_group(staying, group_count) @ sampling + returned

    weights, expected = sampling.sum(axis=1), np.zeros(rows.customers)
    for states, direct, flow, response in (
        (running, staying @ weights, lost, model.after_loss),
        (lapsed, 0, won, model.after_return),
    ):
        worth = direct + (flow * flows.weigh_response(response, weights)[states.group]).sum(axis=1)
        expected[spells.customer[states.spell]] = states.rate * worth[states.state]

    # Chance: whole accounts leave and return, and what has happened stays in every later period.
    gone = lost_by_group.cumsum(axis=1) @ sampling
    grown = running.sum_by_group(survival * np.abs(growth - 1), group_count) @ sampling
    held = spells.closing_rate * (spells.is_running + 0.01)
    jump = divide(summed(spell_group, held**2, group_count), summed(spell_group, held, group_count))
    noise = jump[:, None] * (gone * divide(coming, coming + gone) + returned + grown)
    noise = np.column_stack([noise, noise @ (2 * np.arange(horizon, 0, -1) - 1)])
    stake = gone + returned + grown + _MIN_ANNUAL_STAKE * coming * (days - as_of) / 365
    age_now, coming_ages = _list_ages(running.start, grid, step_count)
    unseen = model.unseen_loss[running.group]
    unseen = np.take_along_axis(unseen, coming_ages, 1) - np.take_along_axis(unseen, age_now, 1)
    downside = running.sum_by_group(staying * unseen, group_count) @ sampling

    # No customer pays more than any has; and where no rate has risen, none pays more than now.
    price_changes = model.calendar.price_changes
    rises = [change.ratio.max() for change in price_changes if change.pending.any()]
    highest = float(rows.value.max()) * max([1, *rises])
    ceiling = summed(running.group, state_rates, group_count)
    if (changes.after > changes.before).any() or spells.is_return.any():
        ceiling = highest * np.bincount(group, minlength=group_count)
    by_age = _project_new_customer(model, grid, age_steps)
    if assumed is not None:
        renewed = _assume_new_renewals(
            spells, spell_group, group_count, assumed, age_steps * grid.unit.days
        )
        by_age = Path(*(each * renewed for each in by_age))
    change_days = [change.day for change in price_changes] + [model.entry.shift_day]
    return Outlook(
        coming=Path(with_total(coming), with_total(stake), with_total(downside)),
        noise=noise,
        unsure=1 / (model.churn.event_counts + 10),
        expected=expected,
        active=summed(spells.customer, spells.is_running, rows.customers),
        tilt=np.zeros(rows.customers),
        by_age=by_age,
        age_noise=by_age.mean**2 * model.entry.relative_variance[:, None],
        method=_describe_method(model.churn.terms, grid.unit),
        converged=model.converged,
        price_change_day=max((day for day in change_days if day is not None), default=None),
        ceiling=ceiling,
        age_ceiling=highest,
    )


def _project_running(
    model: SubscriptionModel,
    spells: Spells,
    group: Ints,
    grid: StepGrid,
    step_count: int,
    assumed: AssumedRenewals | None,
) -> tuple[_States, Floats, Floats]:
    """Return the running spells' states, and their survival and growth, shape (states, steps)."""
    running, group_count = np.flatnonzero(spells.is_running), len(model.after_loss)
    rate, start = spells.closing_rate[running], spells.start[running]
    label = model.label[running]
    pending = np.zeros((2, len(running)))
    for change in model.calendar.price_changes:
        pending += change.pending[:, running]
    term_end = term_days = np.full(len(running), NEVER)
    if assumed is not None:
        term_end, term_days = (each.take(spells.customer[running]) for each in assumed[:2])
    # An introductory price ends once, even if that was early in the first step.
    has_left_trial = (grid.count_finished(start) == 0) & (rate != spells.opening_rate[running])
    first, state = find_distinct(label, start, term_end, has_left_trial, *(pending != 0))
    label, start, term_end, pending = label[first], start[first], term_end[first], pending[:, first]

    hazard = model.leaving.list_coming(label, start, grid, step_count)
    if assumed is not None:
        _assume_renewals(hazard, start, term_end, term_days[first], assumed.rate, grid)
    log_growth = model.growing.list_coming(label, start, grid, step_count)
    log_growth[has_left_trial[first], 0] = 0
    days = grid.unit.boundary(grid.as_of + 1, np.arange(step_count))
    season = model.calendar.get_seasonal_level(days, grid.as_of)
    (age_now, ages), year = _list_ages(start, grid, step_count), grid.steps_per_year
    repricing = 1 + pending[0, :, None] * (ages > age_now)
    repricing += pending[1, :, None] * (ages // year > age_now // year)
    return (
        _States(running, rate, state, label % group_count, start),
        np.exp(-model.leaving.accumulate(hazard, start, grid)),
        np.exp(model.growing.accumulate(log_growth, start, grid) + season) * repricing,
    )


def _project_lapsed(
    model: SubscriptionModel, spells: Spells, group: Ints, grid: StepGrid, step_count: int
) -> tuple[_States, Floats]:
    """Return the lapsed customers' states, and the share of their rate that returns by step."""
    lapsed = np.flatnonzero(~spells.is_running & ~spells.is_resumed)
    stop, group = spells.stop[lapsed], group[lapsed]
    rate = prices.restate_rates(
        spells.closing_rate[lapsed], stop - 1, group, model.calendar.price_changes
    )
    first, state = find_distinct(group, stop)
    hazard = model.returning.list_coming(group[first], stop[first], grid, step_count)
    returned = -np.expm1(-model.returning.accumulate(hazard, stop[first], grid))
    won = model.return_ratio * np.diff(returned, prepend=0)
    return _States(lapsed, rate, state, group[first], stop[first]), won


def _project_new_customer(model: SubscriptionModel, grid: StepGrid, age_steps: Floats) -> Path:
    """Return the value by age of a customer who joins today."""
    entry_rate, index = model.entry.rate, age_steps.astype(int)
    returned = flows.convolve_rows(model.first_loss, model.after_loss)
    gone = model.first_loss.cumsum(axis=1)
    moved = gone + returned + np.abs(model.first_curve + gone - 1)
    curve = entry_rate[:, None] * (model.first_curve + returned)[:, index]
    # A survival curve's error is in proportion to S · −log S.
    relative_stake = np.log1p(divide(entry_rate[:, None] * moved[:, index], curve))
    relative_stake += _MIN_ANNUAL_STAKE * age_steps / grid.steps_per_year
    return Path(curve, curve * relative_stake, curve * model.unseen_loss[:, index])


def _list_ages(start: Ints, grid: StepGrid, step_count: int) -> tuple[Ints, Ints]:
    """Return the renewals passed by `as_of`, shape (states, 1), and by each coming step."""
    age_now, next_day = (grid.unit.elapsed(start, day) for day in (grid.as_of, grid.as_of + 1))
    return age_now[:, None], next_day[:, None] + np.arange(step_count)


def _assume_renewals(
    hazard: Floats, start: Ints, term_end: Ints, term_days: Ints, rate: float, grid: StepGrid
) -> None:
    """Replace the hazard of the states with a `term_end`, in place, by renewals at `rate`."""
    states = np.flatnonzero(term_end != NEVER)
    offset = grid.find_step(start[states], term_end[states]) - grid.count_finished(start[states])
    distance = np.arange(1, hazard.shape[1] + 1) - offset[:, None]
    term_steps = np.rint(term_days[states, None] / grid.unit.days)
    hazard[states] = -np.log(max(rate, 1e-6)) * ((distance >= 0) & (distance % term_steps == 0))


def _assume_new_renewals(
    spells: Spells, group: Ints, group_count: int, assumed: AssumedRenewals, age_days: Floats
) -> Floats:
    """Return the factor by group and age on a new customer's value, from today's mix of terms."""
    rate = spells.closing_rate * spells.is_running
    term_end, term_days = (each.take(spells.customer) for each in assumed[:2])
    months = np.rint(term_days / Period("month").days) * (term_end != NEVER)
    factor = np.ones((group_count, len(age_days)))
    for term in np.unique(months[months > 0]):
        share = divide(
            summed(group, rate * (months == term), group_count), summed(group, rate, group_count)
        )
        renewals = age_days / Period("month").days // term
        factor -= share[:, None] * (1 - assumed.rate**renewals)
    return factor


def _describe_method(terms: tuple[int, ...], unit: Period) -> str:
    renewals = f"at each {unit.name}'s renewal"
    if longer_terms := ", ".join(map(str, sorted(terms)[1:])):
        renewals += f" and at terms of {longer_terms} months"
    return f"Shifted beta-geometric model of churn {renewals}, with expansion and reactivation."
