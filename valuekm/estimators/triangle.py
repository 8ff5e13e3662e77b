"""The cohort triangle as age × cohort × calendar period, worked out from its margins alone.

With L periods, ages and cohorts run from 0 to L − 1. Calendar periods run to 2L − 2, when the
youngest cohort reaches the oldest age, and the first L of them have been observed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, divide
from valuekm.core.sums import Margins

#: A total this small beside the largest is rounding error.
_NOISE = 1e-12
#: From this length on, the Fourier transform is faster than the sum.
_LONG = 500


class Triangle(NamedTuple):
    """Cohort c is expected to bring `size[c] · age[a] · calendar[c + a]` at age a, from 1 on."""

    size: Floats
    age: Floats
    #: The observed periods only.
    calendar: Floats

    @property
    def exposure(self) -> Floats:
        """Each cohort's expected repeat value so far, for each unit of its size."""
        return lagged(self.age, self.calendar)

    @property
    def dated(self) -> Floats:
        """The expected value in each calendar period."""
        return self.calendar * lagged(self.age, self.size[::-1])[::-1]


def fit_triangle(
    margins: Margins, calendar: Floats, size: Floats | None = None, sweeps: int = 12
) -> Triangle:
    """The quasi-Poisson fit of ages and cohorts under a given calendar, by iterative scaling."""
    calendar = calendar[: len(margins.aged)]
    aged, repeat = margins.aged.clip(0), margins.repeat.clip(0)
    size = margins.customers if size is None else size
    lags = _lags(calendar, len(calendar))
    for _ in range(sweeps):
        age = divide(aged, lags(size))
        size = divide(repeat, lags(age))
    return Triangle(size, age, calendar)


def lagged(weights: Floats, series: Floats) -> Floats:
    """For each lag t, Σ weights[c] · series[c + t]. A series that runs out counts as 0.

    There may be several series, a column each.
    """
    return _lags(series, len(weights))(weights)


def _lags(series: Floats, length: int) -> Callable[[Floats], Floats]:
    """`lagged`, with the work that depends only on the series done once."""
    span = 2 * length - 1
    series = series[:span]
    if length < _LONG and series.ndim == 1:
        return lambda weights: np.correlate(series, weights, "full")[length - 1 : span]
    if length < _LONG:
        # Where the lag overshoots, this reaches the zeros that follow the weights.
        place = np.arange(len(series)) - np.arange(length)[:, None]
        return lambda weights: np.append(weights, np.zeros(length)).take(place) @ series
    step = 1 << span.bit_length() - 4  # a length with small factors, and little to spare
    padded = span + -span % step
    spectrum = np.fft.rfft(np.ascontiguousarray(series.T), padded)

    def by_transform(weights: Floats) -> Floats:
        result = np.fft.irfft(spectrum * np.fft.rfft(weights, padded).conj(), padded)
        size = np.abs(result)
        real = size[..., :length] >= _NOISE * size.max(axis=-1, keepdims=True)
        return np.ascontiguousarray((result[..., :length] * real).T)

    return by_transform
