"""Orders that depend only on the values, and not on their input order or on rounding error."""

import numpy as np

from valuekm.core.arrays import Floats, Ints


def argsort_rows(rows: Floats) -> Ints:
    """Sort the finite `rows`, of shape (subjects, columns), by a fixed random projection.

    The sorted rows depend neither on their input order nor on a column's unit. Unlike in a
    lexicographic sort, rounding error in a column can only swap rows that are equal apart from it.

    >>> rows = np.array([[2.0, 30], [1, 10], [3, 50]])
    >>> argsort_rows(rows).tolist(), argsort_rows(rows * [1000, 0.01]).tolist()
    ([1, 0, 2], [1, 0, 2])
    """
    weights = np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    magnitudes = np.maximum(rows.max(axis=0), -rows.min(axis=0))
    return np.argsort(rows @ (weights / np.where(magnitudes > 0, magnitudes, 1)))


def merge_near_ties(values: Floats, tolerance: float) -> Floats:
    """Set each run of values with gaps of at most `tolerance` to its smallest. NaN stays NaN.

    >>> merge_near_ties(np.array([0.1 + 0.2, 1, 0.3]), 1e-12).tolist()
    [0.3, 1.0, 0.3]
    """
    distinct, index = np.unique(values, return_inverse=True)
    starts_run = np.append(True, ~(np.diff(distinct) <= tolerance))
    return np.asarray(distinct[starts_run][starts_run.cumsum() - 1][index])
