"""The step that takes a value curve from one period to the next.

Among the customers observed in period t, with x, y and w as in `Sums`,

    m[t] = b · m[t-1] + (m[0] + … + m[t-1]) · (mean(y) − b · mean(x)) / mean(w)

For those customers this gives back mean(y), so only the others are filled in.

Within a period, every figure depends on the buckets only through a few tables. So derivatives are
taken with respect to those, and spread over the buckets once, at the end. The same goes for the
calendar's errors, which count only through the four effects that customers meet.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats
from valuekm.core.sums import EXCESS, XX, XY, N, Sums, W, X, Y
from valuekm.estimators.filling import Met
from valuekm.estimators.influence import Varying
from valuekm.estimators.smoothing import steadying

#: A total this small beside its terms is rounding error.
_NOISE = 1e-12
#: The causes in a `Varying`: the tables of `Sums`, n in period 0, m itself, and the effects met.
_SIZE, _LEVEL, _MET = range(EXCESS + 1, EXCESS + 4)
_CAUSES = np.eye(_MET + 4)


class Chain(NamedTuple):
    """The mean of z over all customers, in the periods in which any are observed."""

    mean: Floats
    #: A column for each bucket, and one for each of the calendar's errors.
    influence: Floats
    errors: Floats
    #: The part of the mean that is filled in.
    filled: Floats
    #: How far smoothing moved it.
    smoothing: Floats


class _Means(NamedTuple):
    """Means over the customers observed in each period."""

    x: Varying
    y: Varying
    w: Varying
    #: The least-squares slope of y on x.
    slope: Varying
    #: Where x is above 0, where it varies, and where w is above 0, by more than rounding error.
    has_x: Bools
    x_varies: Bools
    has_w: Bools

    @property
    def ratio(self) -> Varying:
        return self.y.over(self.x, self.has_x)

    @property
    def staying(self) -> Varying:
        """The share of last period's value that stays; the rest of y is value that comes back."""
        ratio = self.ratio
        return ratio.unless(self.x_varies & (self.slope.value < ratio.value), self.slope).clip(0, 1)


def plain_chain(sums: Sums, *, ratio: bool) -> Chain:
    """The regression step; or with b = mean(y) / mean(x), the published product of ratios."""
    means, seen = _means(sums), _share_seen(sums.observed)
    level, influence = _stepped(sums, None, means, means.ratio if ratio else means.staying)
    filled = level.value - seen.value * means.y.value
    return Chain(level.value, influence, influence[:, :0], filled, np.zeros_like(filled))


def unchained(sums: Sums) -> Chain:
    """The mean of those observed. Added up over days, it is Nelson and Aalen's mean function."""
    count = sums.observed
    level = _mean(sums, Y, count)
    influence, filled = _spread(sums, None, level.influence), level.value * (1 - count / count[0])
    return Chain(level.value, influence, influence[:, :0], filled, np.zeros_like(filled))


def seasonal_chain(sums: Sums, met: Met | None, missed: Floats) -> Chain:
    """The regression step with the calendar taken out, smoothed, and the calendar put back.

    Value that comes back is corrected for the drift between cohorts that the step has `missed`.
    """
    count = sums.observed
    raw, seen = _means(sums), _share_seen(count)
    periods, buckets = len(count), sums.tables.shape[2]
    means = raw
    if met is not None:
        x, y, w, ahead = (_cause(*each) for each in enumerate(met.effects[:, :periods], _MET))
        slope = raw.slope * x.over(y)
        means = raw._replace(x=raw.x.over(x), y=raw.y.over(y), w=raw.w.over(w), slope=slope)
    staying = means.staying
    level, d_level = _stepped(sums, met, means, staying)
    noise = d_level
    known, filled = seen * raw.y, level - seen * means.y
    if sums.tables[EXCESS:].any():
        excess = _mean(sums, EXCESS, count)
        more = excess.over(raw.y)
        known, filled, level = known + seen * excess, filled + filled * more, level + level * more
        noise = _spread(sums, met, level.influence, d_level.copy())
    if met is not None:
        filled *= ahead
    filled = filled.scaled(np.exp(missed[:periods] * (1 - staying.value)) * (seen.value < 1))

    smooth = filled.value * steadying(level.value, noise[:, :buckets], count)
    # The errors stay those of the rough curve, which leaves room for the bias of smoothing.
    influence = _spread(sums, met, (known + filled).influence, d_level)
    mean, moved = known.value + smooth, smooth - filled.value
    return Chain(mean, influence[:, :buckets], influence[:, buckets:], smooth, moved)


def _stepped(sums: Sums, met: Met | None, means: _Means, b: Varying) -> tuple[Varying, Floats]:
    """m, as a cause of its own, and the influence of each bucket and error on it.

    Where nobody observed has had value, all are taken to be of one size.
    """
    back = means.y - b * means.x
    rate, flat = back.over(means.w, means.has_w), back.scaled(~means.has_w)
    steps = list(zip(b.value.tolist(), rate.value.tolist(), strict=True))
    levels, totals = means.y.value[:1].tolist(), [0.0]
    for (stays, returns), more in zip(steps[1:], flat.value[1:].tolist(), strict=True):
        totals.append(totals[-1] + levels[-1])
        levels.append(stays * levels[-1] + returns * totals[-1] + more)
    m, before = np.array(levels), np.array(totals)

    direct = np.append(0, m[:-1])[:, None] * b.influence + before[:, None] * rate.influence
    direct += flat.influence
    direct[0] = means.y.influence[0]
    d_m = _spread(sums, met, direct)
    d_before = np.zeros(d_m.shape[1])
    for (stays, returns), (previous, now) in zip(steps[1:], pairwise(d_m), strict=True):
        d_before += previous
        now += stays * previous + returns * d_before
    return _cause(_LEVEL, m), d_m


def _spread(sums: Sums, met: Met | None, causes: Floats, d_level: Floats | None = None) -> Floats:
    """Derivatives by cause, as the influence of each bucket and then of each error.

    `d_level` is the same for m itself, and is used up. Without it, m and the size are no causes.
    """
    tables = sums.tables[:, : len(causes)]
    kinds, periods, buckets = tables.shape
    errors = np.empty((4, periods, 0)) if met is None else met.errors[:, :periods]
    influence = np.empty((periods, 1, buckets + errors.shape[2]))
    # For each period, a row of derivatives times a matrix of tables.
    np.matmul(causes[:, None, :kinds], tables.swapaxes(0, 1), out=influence[:, :, :buckets])
    np.matmul(causes[:, None, _MET:], errors.swapaxes(0, 1), out=influence[:, :, buckets:])
    spread = influence[:, 0]
    if d_level is not None:
        d_level *= causes[:, _LEVEL, None]
        spread += d_level
        spread[:, :buckets] += np.outer(causes[:, _SIZE], tables[N, 0], out=d_level[:, :buckets])
    return spread


def _means(sums: Sums) -> _Means:
    count = sums.observed
    x, y, xx, xy, w = (_mean(sums, cause, count) for cause in (X, Y, XX, XY, W))
    if sums.lowest < 0:  # refunds can cancel
        y.value[np.abs(y.value) * count <= _NOISE * np.abs(sums.y[: len(count)]).sum(axis=1)] = 0
    variance = xx - x * x
    x_varies = variance.value > _NOISE * xx.value
    has_x = x.value > _NOISE * np.sqrt(xx.value)
    # Σw is worked out as a difference from the value still to come, so that sets its noise.
    has_w = w.value * count > _NOISE * np.abs(y.value * count)[::-1].cumsum()[::-1]
    return _Means(x, y, w, (xy - x * y).over(variance, x_varies), has_x, x_varies, has_w)


def _mean(sums: Sums, cause: int, count: Floats) -> Varying:
    """A table's mean per customer observed."""
    mean = sums.tables[cause, : len(count)].sum(axis=1) / count
    influence = np.zeros((len(count), len(_CAUSES)))
    influence[:, cause], influence[:, N] = 1 / count, -mean / count
    return Varying(mean, influence)


def _share_seen(count: Floats) -> Varying:
    influence = np.zeros((len(count), len(_CAUSES)))
    influence[:, N], influence[:, _SIZE] = 1 / count[0], -count / count[0] ** 2
    return Varying(count / count[0], influence)


def _cause(place: int, value: Floats) -> Varying:
    return Varying(value, _CAUSES[[place]].repeat(len(value), axis=0))
