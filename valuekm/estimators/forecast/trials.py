"""The value of the customers who are on a free trial, by the log's own rate of conversion."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.core.periods import LATEST_END, NEVER, Period
from valuekm.estimators.forecast.exposure import find_distinct
from valuekm.estimators.forecast.fitting import Outlook, Path, with_total
from valuekm.estimators.forecast.flows import convolve_rows, sum_rows

#: A first payment up to this many days after the end of a trial is its conversion.
_MAX_CONVERSION_DELAY = 7
#: A group's rate of conversion is drawn towards the log's as if by this many more trials.
_PRIOR_TRIALS = 5


class Trials(NamedTuple):
    """Every trial in a log: its first day, the day after its last, and the first paid day."""

    start: Ints
    end: Ints
    first_paid: Ints
    #: The index of each one's group among those of the paying customers; −1 if it is none of them.
    group: Ints

    def find_outcomes(self, as_of: int) -> tuple[Ints, Bools, Bools]:
        """Return each trial's days so far, whether it is over, and whether it converted."""
        stop = np.minimum(np.minimum(self.end, self.first_paid), as_of + 1)
        is_finished = stop <= as_of
        return (
            stop - self.start,
            is_finished,
            is_finished & (self.first_paid - _MAX_CONVERSION_DELAY <= stop),
        )


def find_running_trials(start: Ints, end: Ints, first_paid: Ints, as_of: int) -> Bools:
    return np.asarray((start <= as_of) & (as_of < end) & (first_paid == NEVER))


def _estimate_conversion(
    age: Ints, is_finished: Bools, is_converted: Bools
) -> tuple[Floats, Floats]:
    """Estimate, by Aalen-Johansen, the shares converted and still on trial by each day of age."""
    length = int(age.max()) + 1
    at_risk = np.bincount(age - ~is_finished, minlength=length)[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - divide(summed(age, is_finished, length), at_risk))
    converting = np.append(1, survival[:-1]) * divide(summed(age, is_converted, length), at_risk)
    return converting.cumsum(), survival


def add_trials(fit: Outlook, trials: Trials, group: Ints, as_of: int, period: Period) -> Outlook:
    """Append the running `trials`, whose groups are `group`, to the customers of `fit`.

    Each converts as earlier trials of its age did, and then pays as a new customer of its group.
    """
    mean, stake, downside = fit.coming
    horizon, group_count = mean.shape[1] - 1, len(mean)
    ages, is_finished, is_converted = trials.find_outcomes(as_of)
    converted, survival = _estimate_conversion(ages, is_finished, is_converted)
    finished_count, rate = int(is_finished.sum()), is_converted.sum() / is_finished.sum()
    is_running = find_running_trials(*trials[:3], as_of)
    age, end = as_of - trials.start[is_running], trials.end[is_running]
    # A trial that is set to last longer than any has can convert only at its own end.
    is_longer = (end < LATEST_END) & (end - trials.start[is_running] > ages[is_finished].max())
    first, state = find_distinct(age, group, end * is_longer)
    state_age, state_group = age[first], group[first]
    days = period.boundary(as_of + 1, np.arange(horizon))
    by_then = converted.take(state_age[:, None] + days - as_of, mode="clip")
    by_then = divide(by_then - converted[state_age, None], survival[state_age, None])
    by_then = np.where(is_longer[first, None], rate * (end[first, None] <= days), by_then)
    counts = [
        summed(trials.group + 1, each, group_count + 1)[1:] for each in (is_converted, is_finished)
    ]
    group_rate = (counts[0] + _PRIOR_TRIALS * rate) / (counts[1] + _PRIOR_TRIALS)
    by_then = np.minimum(by_then * group_rate[state_group, None] / (rate or 1), 1)
    probability, curve = np.diff(by_then, prepend=0), fit.by_age.mean[:, :horizon]

    joining = sum_rows(probability * np.bincount(state)[:, None], state_group, group_count)
    added = convolve_rows(joining, curve)
    expected = (probability * curve.cumsum(axis=1)[state_group, ::-1]).sum(axis=1)[state]
    # Who converts, at what rate and for how long is chance; and so is the estimate of the rate.
    relative_variance = divide(1.0, joining.sum(axis=1, keepdims=True)) + 1 / (finished_count + 1)
    added = with_total(added)
    return fit._replace(
        coming=Path(mean + added, stake + added, downside),
        noise=fit.noise + added**2 * relative_variance,
        expected=np.append(fit.expected, expected),
        active=np.append(fit.active, by_then[state, -1]),
        tilt=np.append(fit.tilt, 0 * expected),
        ceiling=fit.ceiling + np.bincount(group, minlength=group_count) * curve.max(axis=1),
    )
