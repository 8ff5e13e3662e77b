"""The array types that pass between layers, and operations that they all need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Times = NDArray[np.datetime64]


def divide(top: NDArray[Any] | float, bottom: NDArray[Any], otherwise: float = 0.0) -> Floats:
    """The quotient where the divisor is positive.

    >>> divide(1.0, np.array([2.0, 0.0, -1.0])).tolist()
    [0.5, 0.0, 0.0]
    """
    positive = bottom > 0
    quotient = np.asarray(top / np.where(positive, bottom, np.inf))
    return np.where(positive, quotient, otherwise) if otherwise else quotient


def summed(codes: Ints, values: Floats | Bools, length: int = 0) -> Floats:
    """The sum of the values that have each code, for at least `length` codes."""
    return np.bincount(codes, values, length).astype(float, copy=False)


def run_starts(values: Ints) -> Bools:
    """Which values differ from the one before. The first does."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def expand_ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Return the index of each range [first, stop), and each number in it."""
    length = np.maximum(stop, first) - first
    index = np.repeat(np.arange(len(length)), length)
    return index, np.arange(len(index)) + (first - length.cumsum() + length).take(index)
