"""The default model: each arm's outcome as a baseline and a sum of a few averaged effects.

It is an R-learner. What the arms share is taken out first, and the rest is regressed on the arm
less its share, times functions of the features. That regression is in effects.py.
"""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from valuekm.core.arrays import Floats, Ints
from valuekm.targeting import terms
from valuekm.targeting.effects import fit_effects
from valuekm.targeting.rows import Rows, slices
from valuekm.targeting.screening import Inputs
from valuekm.targeting.shapes import Shapes, additive
from valuekm.targeting.terms import Stage

#: Where a stage finds this many likely effects, another looks at what it leaves, up to a limit.
_MANY_EFFECTS, _MOST_STAGES = 2, 3
#: Nobody's noise is taken to be less than this share of the usual.
_LEAST_NOISE = 0.4


class AutoRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Each arm's expected outcome in a randomised trial; without arms, a plain regression.

    `feature` numbers the columns of X by feature, so that a category's indicators are known as one.

    >>> x = np.linspace(-1, 1, 400)[:, None]
    >>> arm = np.arange(400) % 2
    >>> model = AutoRegressor().fit(x, 5 + x[:, 0] + 2 * arm * (x[:, 0] > 0), arm=arm)
    >>> model.effects([[-0.5], [0.5]]).round(1) + 0
    array([[0.],
           [2.]])
    """

    def __init__(self, feature: Ints | None = None) -> None:
        self.feature = feature

    def fit(self, X: Any, y: Any, arm: Any = None, guide: Any = None) -> Self:
        """Arms are numbered from 0, the control. A guide is a less noisy stand-in for y."""
        x, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        check_consistent_length(y, arm, guide)
        arm = np.zeros(len(y), int) if arm is None else np.asarray(arm, int)
        if not np.bincount(arm).all():
            raise ValueError("Arms must be numbered from 0, with none left out.")
        feature = np.arange(x.shape[1]) if self.feature is None else np.asarray(self.feature)
        targets = check_array([y] if guide is None else [y, guide], dtype=float)
        order = np.argsort(arm, kind="stable")
        self.stages_ = list(_Fit(x[order], feature, arm[order], targets[:, order]).stages())
        return self

    def predict(self, X: Any) -> Floats:
        """The expected outcome: a column for each arm, if there are arms."""
        totals = self._totals(X)
        totals[:, 1:] += totals[:, :1]
        return totals if totals.shape[1] > 1 else totals[:, 0]

    def effects(self, X: Any) -> Floats:
        """A column for each treated arm: its expected outcome less the control's."""
        return self._totals(X)[:, 1:]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that prediction needs, as arrays of numbers."""
        check_is_fitted(self)
        return terms.flattened(self.stages_)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The model that gave these arrays. If none could have, a ValueError."""
        model = cls()
        model.stages_ = terms.restored(arrays)
        model.n_features_in_ = terms.width(model.stages_)
        return model

    def _totals(self, x: Any) -> Floats:
        check_is_fitted(self)
        return terms.totals(self.stages_, validate_data(self, x, dtype=float, reset=False))


class _Fit:
    """A fit under way, on rows that come arm by arm."""

    def __init__(self, x: Floats, feature: Ints, arm: Ints, targets: Floats) -> None:
        counts = np.bincount(arm)
        self.x, self.features = x, Inputs.of(x)
        self.feature = np.append(feature, feature.max() + 1 + np.arange(len(counts)))
        self.arms = slices(counts)
        #: What is left of each target, and each subject's totals so far, as in Stage.
        self.left, self.totals = targets, np.zeros((len(arm), len(counts)))

    def stages(self) -> Iterator[Stage]:
        baseline, columns = self._additive()
        yield baseline
        # Noisy subjects count for less: else the luck of a few big spenders passes for an effect.
        noise = np.abs(self.left[:1])
        noise = (noise - noise.mean()) / (noise.mean() or 1)
        precision = 1 / (1 + _ridge(columns, noise)[0] @ columns).clip(_LEAST_NOISE)
        precision = (precision / precision.mean()).astype(np.float32)
        del columns

        if len(self.arms) > 1:
            everyone = Rows([slice(0, None)], precision, precision)
            # Most baselines are additive enough, and are spared the time.
            if (shapes := self._shapes(everyone)).evidence.max() > np.log(len(precision)):
                yield self._effects(shapes, everyone)[0]
        arms = Rows(self.arms, precision, precision)
        for _ in range(_MOST_STAGES):
            stage, likely = self._effects(self._shapes(arms), arms)
            yield stage
            if likely < _MANY_EFFECTS:
                break
        # What the arms share includes a part of each effect, whose shape is known only now.
        yield self._additive()[0]

    def _additive(self) -> tuple[Stage, Floats]:
        """A ridge regression for what the arms share, and its columns."""
        means, inputs = self._add(np.zeros((1, *self.left.shape))), self._inputs()
        units = additive(inputs)
        columns = units(inputs.z.T).astype(float)
        centres = columns.mean(axis=1)
        columns -= centres[:, None]
        weights = _ridge(columns, self.left)
        constant = means + self._add((weights @ columns)[None])
        constant[0] -= weights[0] @ centres
        factors, pairs = np.zeros((2, 0), int), np.zeros((1, 0, 0))
        return Stage(inputs.scaling.T, *units, factors, weights[:1], pairs, constant), columns

    def _effects(self, shapes: Shapes, rows: Rows) -> tuple[Stage, int]:
        """A sum of effects, and how many of them are likely."""
        candidates, weights, likely = fit_effects(shapes, rows, self.left)
        each = candidates.stage(np.vstack(list(weights)))(self.x, self.totals)
        constant = self._add(each.T.reshape(len(weights), *self.left.shape))
        stage = candidates.stage(_against_control(weights[:, 0]))
        constant[: len(weights)] += stage.constant
        return stage._replace(constant=constant), likely

    def _inputs(self) -> Inputs:
        return self.features.beside(Inputs.of(self.totals))

    def _shapes(self, rows: Rows) -> Shapes:
        return Shapes(self._inputs(), self.feature, rows.scores(self.left))

    def _add(self, values: Floats) -> Floats:
        """Take on values by arm, target and subject, with constants that leave each arm mean 0."""
        self.totals[:, : len(values)] += _against_control(values[:, 0]).T
        means = []
        for rows, own in zip(self.arms, cycle(values)):
            self.left[:, rows] -= own[:, rows]
            means.append(self.left[:, rows].mean(axis=1))
            self.left[:, rows] -= means[-1][:, None]
        constant = _against_control(np.array(means)[:, 0])
        self.totals += constant
        return constant


def _against_control(by_arm: Floats) -> Floats:
    return np.concatenate([by_arm[:1], by_arm[1:] - by_arm[:1]])


def _ridge(columns: Floats, targets: Floats) -> Floats:
    """Weights for centred columns, with the penalty that generalised cross-validation prefers.

    RidgeCV does the same from a decomposition of the columns, which takes ten times as long.
    """
    n = columns.shape[1]
    spread, axes = np.linalg.eigh(columns @ columns.T)
    sums = targets @ columns.T @ axes
    shrink = 1 / (spread.clip(0) + np.geomspace(1, n**2)[:, None])
    left = targets[0] @ targets[0] - (2 * shrink - spread * shrink**2) @ sums[0] ** 2
    best = (left / (n - shrink @ spread) ** 2).argmin()
    return np.asarray(shrink[best] * sums @ axes.T)
