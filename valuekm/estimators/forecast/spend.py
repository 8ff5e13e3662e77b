"""Estimate the value of each customer's future orders."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.estimators.forecast.order_history import OrderHistory

#: A stratum's mean is shrunk towards its prior mean as if by this many customers.
_PRIOR_CUSTOMERS = 3
#: The floor on the variance of log order values between customers.
_MIN_BETWEEN_VARIANCE = 0.01
#: Candidates for the loss probability: how many of a customer's last orders count, and how many
#: orders its prior is worth.
_LOSS_WINDOWS, _LOSS_PRIOR_COUNTS = (10**6, 8, 3, 1), (100.0, 10.0, 3.0, 1.0, 0.3, 0.01)
#: The loss probability's prior depends on this many quantile bins of the first order's size.
_SIZE_BINS = 6


class Strata(NamedTuple):
    """Each customer's group, and whether they joined at today's prices for new customers."""

    group: Ints
    group_count: int
    is_current: Bools

    def estimate_means(self, totals: Floats, weights: Floats) -> Floats:
        """Return Σ `totals` / Σ `weights` by stratum, shape (groups, 2), current cohorts last.

        The prior mean is the whole log's. If cohorts differ, it is the product of the group's and
        the cohorts' marginal effects. `totals` must not be negative.
        """
        stratum = 2 * self.group + self.is_current
        total, weight = (
            summed(stratum, each, 2 * self.group_count).reshape(-1, 2) for each in (totals, weights)
        )
        prior_weight = _PRIOR_CUSTOMERS * weight.sum() / max(np.count_nonzero(weights), 1) or 1
        prior = np.full((1, 1), total.sum() / (weight.sum() or 1))
        if not self.is_current.all():
            group_mean, cohort_mean = (
                (total.sum(axis) + prior_weight * prior[0]) / (weight.sum(axis) + prior_weight)
                for axis in (1, 0)
            )
            prior = divide(np.outer(group_mean, cohort_mean), prior)
        return np.asarray((total + prior_weight * prior) / (weight + prior_weight))

    def broadcast_means(self, totals: Floats, weights: Floats) -> Floats:
        """Return the mean of each customer's stratum, shape (customers,)."""
        return self.estimate_means(totals, weights).take(2 * self.group + self.is_current)


class Spend(NamedTuple):
    """Expected order values, net of refunds. Variances are relative to the squared mean."""

    #: A repeat order's expected positive and negative parts, both >= 0, shape (customers,).
    gain: Floats
    loss: Floats
    #: The posterior variance of each customer's mean order value, shape (customers,).
    mean_variance: Floats
    #: The variance of one order about its customer's mean.
    order_variance: float
    #: The mean first order of a customer who joins today, shape (groups,).
    first_mean: Floats
    first_variance: float


def fit_spend(orders: OrderHistory, strata: Strata) -> Spend:
    """Fit a two-part model: the probability that an order is a loss, and its size either way.

    Sizes are Bühlmann's credibility means, z · customer's mean + (1 − z) · stratum's mean, with
    z = n / (n + within / between). The gamma-gamma model has the same form. The variances are of
    logs, which are robust to very large customers.
    """
    customer, first_index, amount = orders.customer, orders.first_index, orders.amount
    order_count, ones = 1.0 * orders.count_orders(), np.ones(len(first_index))
    loss_probability: Floats = np.zeros(len(ones))
    loss: Floats = np.zeros(len(ones))
    loss_squares = 0.0
    if orders.is_loss.any():
        loss_probability = _estimate_loss_probability(orders, strata)
        loss_customer, loss_amount = customer[orders.is_loss], amount[orders.is_loss]
        loss = loss_probability * _estimate_loss_size(loss_customer, loss_amount, strata)
        loss_squares = float(loss_amount @ loss_amount)
        customer, amount = customer[~orders.is_loss], amount[~orders.is_loss]
    count = 1.0 * np.bincount(customer)
    first_index = (np.cumsum(count) - count).astype(np.intp)
    retained, first_amount = orders.retained_share.clip(0), amount[first_index]
    repeat_total = (np.add.reduceat(amount, first_index) - first_amount).clip(0)

    # First orders may be trials or starter kits, so they are put on the scale of later ones.
    first_scale = strata.broadcast_means(
        divide(repeat_total, count - 1), first_amount * (count > 1)
    ).clip(1e-9)
    log_amount = np.log(amount)
    log_amount[first_index] += np.log(first_scale)
    log_mean = np.add.reduceat(log_amount, first_index) / count
    log_amount -= log_mean[customer]
    within = float(log_amount @ log_amount / max((count - 1).sum(), 1))
    log_mean -= log_mean.min()
    total_variance = np.var(log_mean - strata.broadcast_means(log_mean, ones))
    between = max(float(total_variance - within * (1 / count).mean()), _MIN_BETWEEN_VARIANCE)
    credibility = count / (count + within / between)
    customer_mean = retained * (first_amount * first_scale + repeat_total) / count
    gain_probability = 1 - loss_probability
    stratum_mean = strata.broadcast_means(gain_probability * customer_mean, gain_probability)
    size = credibility * customer_mean + (1 - credibility) * stratum_mean
    # Frequent buyers may spend more or less on an order: past repeat orders must add up.
    size *= strata.broadcast_means(orders.retained_share * repeat_total, size * (count - 1)).clip(0)

    gain = gain_probability * size
    squares = retained**2 @ np.add.reduceat(amount**2, first_index) + loss_squares
    mean_squares = order_count @ (gain_probability * customer_mean + loss) ** 2
    return Spend(
        gain,
        loss,
        np.expm1(np.minimum(between * (1 - credibility), 3)),
        max(float(squares / (mean_squares or 1) - 1), float(np.expm1(min(within, 1)))),
        strata.estimate_means(retained * first_amount, ones)[:, 1],
        float(first_amount.var() / first_amount.mean() ** 2),
    )


def _estimate_loss_size(customer: Ints, amount: Floats, strata: Strata) -> Floats:
    """Estimate the credibility mean of each customer's losses, from all losses' `amount`."""
    count = 1.0 * np.bincount(customer, minlength=len(strata.group))
    total, log_amount = summed(customer, amount, len(count)), np.log(amount)
    log_mean = divide(summed(customer, log_amount, len(count)), count)
    within = ((log_amount - log_mean[customer]) ** 2).sum() / max((count - 1).clip(0).sum(), 1)
    between = log_mean[count > 0].var() - within * (1 / count[count > 0]).mean()
    credibility = divide(count, count + within / max(between, _MIN_BETWEEN_VARIANCE))
    weighted_mean = credibility * divide(total, count)
    size = weighted_mean + (1 - credibility) * strata.broadcast_means(weighted_mean, credibility)
    return np.asarray(size * strata.broadcast_means(total, size * count))


def _estimate_loss_probability(orders: OrderHistory, strata: Strata) -> Floats:
    """Estimate the probability that each customer's next order is a loss.

    It is the share of losses among their recent repeat orders, shrunk towards that of customers in
    their stratum with a first order of similar size. The window and the shrinkage are those that
    best predict each customer's last order from the earlier ones, by the Brier score.
    """
    repeat_count, loss_count = orders.count_orders() - 1, np.cumsum(orders.is_loss)
    first_amount = np.round(np.log(orders.amount[orders.first_index] / orders.amount.max()), 9)
    edges = np.quantile(first_amount, np.arange(1, _SIZE_BINS) / _SIZE_BINS, method="lower")
    # A value that ties with an edge, such as a list price, has a bin of its own.
    size_bin = edges.searchsorted(first_amount, "left") + edges.searchsorted(first_amount, "right")
    cell = 2 * _SIZE_BINS * strata.group + size_bin

    def count_losses(history_length: Ints, window: int) -> tuple[Floats, Floats]:
        count, last_index = (
            history_length.clip(0, window),
            orders.first_index + history_length.clip(0),
        )
        return 1.0 * (loss_count[last_index] - loss_count[last_index - count]), 1.0 * count

    last_is_loss = orders.is_loss[orders.first_index + repeat_count][repeat_count > 1]
    brier_scores = {}
    for window in _LOSS_WINDOWS:
        losses, count = (each[repeat_count > 1] for each in count_losses(repeat_count - 1, window))
        base_rate = last_is_loss.sum() / max(len(last_is_loss), 1)
        for prior_count in _LOSS_PRIOR_COUNTS:
            error = (losses + prior_count * base_rate) / (count + prior_count) - last_is_loss
            brier_scores[window, prior_count] = round(float(error @ error), 6)
    window, prior_count = min(brier_scores, key=brier_scores.__getitem__)

    losses, count = count_losses(repeat_count, window)
    weighted_share, credibility = losses / (count + prior_count), count / (count + prior_count)
    prior_weight = _PRIOR_CUSTOMERS * credibility.sum() / np.count_nonzero(credibility)
    stratum_mean = strata.broadcast_means(weighted_share, credibility).clip(max=1)
    cell_mean = (summed(cell, weighted_share)[cell] + prior_weight * stratum_mean) / (
        summed(cell, credibility)[cell] + prior_weight
    )
    return np.asarray(weighted_share + (1 - credibility) * cell_mean)
