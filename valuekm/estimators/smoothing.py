"""A value curve without the noise of single periods, and with its true bumps."""

import numpy as np

from valuekm.core.arrays import Floats, divide

#: An age is smoothed with those up to this many times as late, or as early.
_REACH = 1.5
#: A bump of this many standard errors is half believed.
_DOUBT = 2.5


def steadying(m: Floats, d_m: Floats, observed: Floats) -> Floats:
    """The factor that takes each period to the smooth curve, unless it clearly stands out."""
    factor = np.ones(len(m))
    if len(m) < 4:
        return factor
    # What a period shares with the one before is no bump, so its own noise is in their difference.
    squares = np.einsum("tb,tb->t", d_m[1:], d_m[1:])
    noise = (squares[1:] + squares[:-1]) / 2 - np.einsum("tb,tb->t", d_m[1:-1], d_m[2:])
    m, noise, weight = m[1:], np.append(0, noise.clip(0)), observed[1:]
    rough = _local_line(m, weight)
    # A second pass over what the first left takes out the bias of a straight line on a bend.
    smooth = rough * _local_line(divide(m, rough, 1), weight * rough.clip(0))
    doubt = (_DOUBT**2 * noise) ** 2
    moved = divide(doubt, doubt + (smooth - m) ** 4) * (smooth > 0)
    factor[1:] += divide(moved * (smooth - m), m)
    return factor


def _local_line(values: Floats, weight: Floats) -> Floats:
    """At each age from 1, the weighted least-squares line through its neighbours, by log age."""
    age = np.arange(1, len(values) + 1)
    first = np.ceil(age / _REACH).astype(int) - 1
    stop = np.minimum(age * _REACH, len(age)).astype(int)
    x = np.log(age)
    running = np.zeros((5, len(age) + 1))
    running[:, 1:] = (weight * [x**0, x, x * x, values, x * values]).cumsum(axis=1)
    total, *sums = running[:, stop] - running[:, first]
    mean_x, xx, mean, xy = divide(np.array(sums), total)
    slope = divide(xy - mean_x * mean, xx - mean_x**2 + 1e-9)
    return np.asarray(mean + slope * (x - mean_x))
