"""What the models of orders and of subscriptions share: their result, and how groups are fitted."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.core.threads import on_threads

_MOST_STEPS, _HALVINGS, _NUDGE = 60, 8, 1e-5
#: A row's likelihood is about as much work as this many rows of a log.
_EFFORT = 25


class Path(NamedTuple):
    """Expected value by group and period."""

    mean: Floats
    #: The part of it that rests on the model. Errors of the model are in proportion to this.
    stake: Floats
    #: What may be lost at renewals that the log has not seen. It widens the lower limit alone.
    downside: Floats | float = 0.0


class Outlook(NamedTuple):
    """One model's forecast from one date. `coming` and `noise` end with a column for the total."""

    coming: Path
    #: The variance from chance alone, were the model and its parameters right.
    noise: Floats
    #: Each group's sampling variance in the parameters, as a share of the squared stake.
    unsure: Floats
    expected: Floats
    active: Floats
    #: A move of `expected` towards recent spending, which leaves each group's total as it is.
    tilt: Floats
    by_age: Path
    #: The variance of `by_age` that is not in proportion to the stake.
    age_noise: Floats
    method: str
    #: Whether every optimisation met its tolerance.
    converged: bool
    #: Whether the fit has calendar effects that repeat each year.
    has_season: bool = False
    #: The day from which today's prices have applied, if the log shows a change of prices.
    price_change_day: int | None = None
    #: For orders, each customer's probability of an order within the horizon, shape (customers,).
    purchase_probability: Floats | None = None
    #: The most that each group could bring in one period.
    ceiling: Floats | float = np.inf
    #: The same for one new customer.
    age_ceiling: float = np.inf


class PosteriorMode(NamedTuple):
    #: Shape (parameters, groups).
    parameters: Floats
    #: Whether the Newton decrement fell below the tolerance within the iteration limit.
    converged: bool


def with_total(table: Floats) -> Floats:
    return np.column_stack([table, table.sum(axis=1)])


def posterior_mode(
    likelihood: Callable[[Floats], Floats],
    weight: Floats,
    centre: Floats,
    spread: Floats,
    group: Ints | None = None,
    groups: int = 1,
) -> PosteriorMode:
    """Maximize each group's log posterior, under independent normal priors.

    `likelihood` takes parameters by row and gives each row's log likelihood. Steps are Newton's,
    with the outer product of the scores for the curvature (BHHH). That is too steep where the model
    fits badly, so it is corrected by how the slope changed over the last steps (BFGS). Among
    several groups the prior's `spread` is itself estimated, by MacKay's iteration, so groups that
    are alike are pooled.
    """
    label = np.zeros(len(weight), np.intp) if group is None else group
    theta, variance = np.tile(centre[:, None], groups), spread**2
    eye = np.eye(len(centre))
    members = [np.flatnonzero(label == each) for each in range(groups)]

    def rows(at: Floats) -> Floats:
        return likelihood(at if groups == 1 else at[:, label])

    def total(values: Floats) -> Floats:
        return summed(label, weight * values, groups)

    def height(at: Floats, values: Floats) -> Floats:
        return np.asarray(total(values) - (0.5 / variance) @ (at - centre[:, None]) ** 2)

    now = rows(theta)
    trail: deque[Floats] = deque(maxlen=len(centre) + 1)
    for _ in range(_MOST_STEPS):
        nudged = list(theta + _NUDGE * eye[:, :, None])
        scores = (np.array(on_threads(rows, nudged, _EFFORT * len(now) * len(eye))) - now) / _NUDGE
        own = [(scores.take(each, axis=1), weight.take(each)) for each in members]
        rise = np.array([s @ w for s, w in own]).T
        outer = np.array([s * w @ s.T for s, w in own]) + eye / variance
        trail.append(np.array([theta, rise]))
        curvature = outer
        for move, change in np.diff(trail, axis=0):
            curvature = _corrected(curvature, move.T, move.T / variance - change.T)
        slope = rise - (theta - centre[:, None]) / variance[:, None]
        step = np.linalg.solve(curvature, slope.T[:, :, None])[:, :, 0].T
        if (step * slope).sum(axis=0).max() < 1e-3:
            return PosteriorMode(theta, converged=True)
        step /= np.abs(step).max(axis=0).clip(1)
        before, worse = height(theta, now), np.zeros(groups, bool)
        for _ in range(_HALVINGS):
            step[:, worse] /= 3
            now = rows(theta + step)
            if not (worse := height(theta + step, now) < before - 1e-6).any():
                break
        theta = theta + step
        if groups > 1:
            known = (1 - np.einsum("gii->gi", np.linalg.inv(outer)) / variance).sum(axis=0)
            variance = (((theta - centre[:, None]) ** 2).sum(axis=1) + spread**2) / (known + 1)
    return PosteriorMode(theta, converged=False)


def _corrected(curvature: Floats, move: Floats, fall: Floats) -> Floats:
    """Each group's curvature, made to agree with the `fall` of the slope over a `move`."""
    expected = np.einsum("gij,gj->gi", curvature, move)
    assumed, seen = (np.einsum("gi,gi->g", move, each)[:, None] for each in (expected, fall))
    concave = seen > 1e-6 * assumed  # elsewhere the result would not be positive definite
    more, less = (
        each[:, :, None] * divide(each * concave, size)[:, None]
        for each, size in ((fall, seen), (expected, assumed))
    )
    return np.asarray(curvature + more - less)
