"""Fit the Pareto/NBD model to an order log, and predict how many orders its customers place."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.estimators.forecast.fitting import posterior_mode
from valuekm.estimators.forecast.order_history import OrderHistory
from valuekm.estimators.forecast.pareto import NODES, Pareto

#: The parameters are fitted to about this many customers at most.
_MAX_SAMPLE_SIZE = 40_000
#: Prior standard deviations of the logs of the mean order rate and churn rate, of r and of s, and
#: of the two rates' slopes on the cohort covariate. A short log says little about s, on which the
#: far future depends, so it is held near 1.
_PRIOR_SD = np.array([2, 2, 1.5, 0.5, 0.5, 0.5])
#: The same for a group's first four parameters, about the whole log's.
_GROUP_PRIOR_SD = np.array([0.4, 0.6, 0.2, 0.2])
#: Posteriors are computed for this many summaries at a time, so that temporaries stay in cache.
_CHUNK_SIZE = 8192


class _Summaries(NamedTuple):
    """The sufficient statistics of customers' histories."""

    group: Ints
    first_day: Ints
    last_day: Ints
    repeat_count: Ints

    def select(self, index: Ints | slice) -> "_Summaries":
        return _Summaries(*(each[index] for each in self))


class CustomerPosterior(NamedTuple):
    """What the model infers from each customer's history. Every field has shape (customers,)."""

    active_probability: Floats
    #: The probability of at least one order within the horizon.
    purchase_probability: Floats
    #: Orders per unit of exposure, given that the customer is active.
    active_rate: Floats
    #: Orders per unit of exposure while the customer was active, whether or not they still are.
    past_rate: Floats
    #: The shape of the gamma posterior of `active_rate`.
    rate_shape: Floats


class OrderCountModel:
    """A Pareto/NBD model for each group. Days count from the log's first order.

    `rate_effect` is the calendar's factor on the order rate for each day up to the horizon's end.
    """

    def __init__(
        self, orders: OrderHistory, group: Ints, group_count: int, today: int, rate_effect: Floats
    ) -> None:
        self.group, self.group_count, self.today = group, group_count, today
        self.first_day, self.exposure = orders.day[orders.first_index], np.cumsum(rate_effect)
        # A log that begins in mid-business meets its most frequent buyers first.
        self.cohort_covariate = np.log1p(np.arange(today + 1) / 30)
        self.cohort_covariate -= self.cohort_covariate[self.first_day].mean()

        repeat_count = orders.count_orders() - 1
        columns = (
            group,
            self.first_day,
            orders.day[orders.first_index + repeat_count],
            repeat_count,
        )
        shape = [int(each.max()) + 1 for each in columns]  # one integer key sorts much faster
        keys, self.summary_index, frequency = np.unique(
            np.ravel_multi_index(columns, shape), return_inverse=True, return_counts=True
        )
        self.summaries = _Summaries(*np.unravel_index(keys, shape))
        mean_rate = (repeat_count.sum() + 1) / (today - self.first_day + 1).sum()
        self.parameters, self.converged = self._fit_parameters(frequency, mean_rate)

    def compute_posterior(self) -> CustomerPosterior:
        """Update the model with each customer's history."""
        starts = range(0, len(self.summaries.group), _CHUNK_SIZE)
        chunks = (self.summaries.select(slice(start, start + _CHUNK_SIZE)) for start in starts)
        fields = np.hstack([self._compute_chunk_posterior(chunk) for chunk in chunks])
        return CustomerPosterior(*fields.take(self.summary_index, axis=1))

    def predict_totals(
        self, daily_values: Floats, calendar_effect: Floats, boundaries: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """Accumulate `daily_values`, shape (series, customers), while customers stay active.

        `calendar_effect` and the periods' `boundaries` count days from tomorrow. Return the totals,
        shape (series, groups, periods); each customer's active days weighted by `calendar_effect`;
        and the share of the horizon for which each stays active, both given that they are today.
        """
        # A group's customers who joined on one day share a survival curve.
        keys, cohort = np.unique(
            self.group * (self.today + 1) + self.first_day, return_inverse=True
        )
        group, first_day = np.divmod(keys, self.today + 1)
        model = _build_pareto(self.parameters[:, group], self.cohort_covariate[first_day])
        cohort_values = [summed(cohort, each) for each in daily_values]
        totals = np.zeros((len(daily_values), self.group_count, len(boundaries) - 1))
        active_days, weighted_days = np.zeros(len(keys)), np.zeros(len(keys))
        for start, stop in pairwise(np.union1d(boundaries, np.arange(0, boundaries[-1], 31))):
            added_days = model.days_active(self.today - first_day, stop) - active_days
            active_days += added_days
            added_days = added_days * calendar_effect[start:stop].mean()
            weighted_days += added_days
            totals[:, :, boundaries.searchsorted(stop) - 1] += [
                summed(group, added_days * each, self.group_count) for each in cohort_values
            ]
        return totals, weighted_days[cohort], (active_days / boundaries[-1])[cohort]

    def predict_by_age(self, first_days: Ints, age_boundaries: Floats) -> Floats:
        """Predict a customer's repeat orders between `age_boundaries`, shape (groups, ages).

        The result is the mean for five quantiles of the joining dates `first_days`.
        """
        quantiles = np.quantile(self.cohort_covariate[first_days], np.arange(0.1, 1, 0.2))
        model = _build_pareto(self.parameters[:, :, None], quantiles[:, None, None])
        cumulative = model.days_active(np.zeros(1), age_boundaries) * model.r / model.alpha
        return np.asarray(np.diff(cumulative.mean(axis=0)))

    def _fit_parameters(self, frequency: Ints, mean_rate: float) -> tuple[Floats, bool]:
        """Return the posterior mode, shape (6, groups), and whether the optimizer converged."""
        group = self.summaries.group
        size = summed(group, 1.0 * frequency, self.group_count)
        target_size = np.maximum(size / size.sum(), 1 / self.group_count) * _MAX_SAMPLE_SIZE
        fraction = divide(target_size, size).clip(max=1)[group]
        # Systematic sampling of the sorted summaries does not depend on customers' numbering.
        rank = np.cumsum(frequency) - (np.cumsum(size) - size)[group]
        count = np.floor(rank * fraction + 0.5) - np.floor((rank - frequency) * fraction + 0.5)
        index = np.flatnonzero(count)
        sample, count, weight = (
            self.summaries.select(index),
            count[index],
            (count / fraction)[index],
        )
        covariate, history = self.cohort_covariate[sample.first_day], self._compute_history(sample)

        def compute_log_likelihood(parameters: Floats) -> Floats:
            return _build_pareto(parameters, covariate).likelihood(*history)[0]

        prior_mean = np.append(np.log([mean_rate, 0.5 / (self.today + 1)]), np.zeros(4))
        pooled, converged = posterior_mode(
            compute_log_likelihood, weight * count.sum() / weight.sum(), prior_mean, _PRIOR_SD
        )
        if self.group_count == 1:
            return pooled, converged
        slopes = np.tile(pooled[4:], len(count))
        by_group, groups_converged = posterior_mode(
            lambda parameters: compute_log_likelihood(np.vstack([parameters, slopes])),
            *(count, pooled[:4, 0], _GROUP_PRIOR_SD, sample.group, self.group_count),
        )
        parameters = np.vstack([by_group, np.tile(pooled[4:], self.group_count)])
        return parameters, converged and groups_converged

    def _compute_history(self, summaries: _Summaries) -> tuple[Floats, Ints, Floats]:
        """Return the arguments of `Pareto.likelihood`."""
        _, first_day, last_day, repeat_count = summaries
        days = last_day + np.ceil((self.today - last_day) * NODES).astype(int)
        return 1.0 * repeat_count, days - first_day, self.exposure[days] - self.exposure[first_day]

    def _compute_chunk_posterior(self, summaries: _Summaries) -> CustomerPosterior:
        covariate = self.cohort_covariate[summaries.first_day]
        prior = _build_pareto(self.parameters[:, summaries.group], covariate)
        repeat_count, age, exposure = self._compute_history(summaries)
        active = prior.likelihood(repeat_count, age, exposure)[1]
        # An active customer's posterior is again Pareto/NBD, and its likelihood of zero orders
        # over the horizon is the probability of no purchase.
        shape = prior.r + repeat_count
        posterior = Pareto(shape, prior.alpha + exposure[-1], prior.s, prior.beta + age[-1])
        future_days = np.ceil((len(self.exposure) - 1 - self.today) * NODES).astype(int)
        future_exposure = self.exposure[self.today + future_days] - self.exposure[self.today]
        log_no_purchase = posterior.likelihood(np.zeros(1), future_days, future_exposure)[0]
        past_exposure = active * exposure[-1] + (1 - active) * exposure[3]
        return CustomerPosterior(
            active,
            active * -np.expm1(log_no_purchase.clip(max=0)),
            shape / posterior.alpha,
            shape / (prior.alpha + past_exposure),
            shape,
        )


def _build_pareto(parameters: Floats, cohort_covariate: Floats) -> Pareto:
    log_order_rate = parameters[0] + parameters[4] * cohort_covariate
    log_churn_rate = parameters[1] + parameters[5] * cohort_covariate
    r, s = np.exp(parameters[2:4])
    return Pareto(r, r / np.exp(log_order_rate), s, s / np.exp(log_churn_rate))
