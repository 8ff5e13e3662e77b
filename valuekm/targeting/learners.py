"""How models of uplift are fitted. Each learns from one training set, and from nothing else."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

from valuekm.core.arrays import Bools, Floats
from valuekm.core.threads import each_on_threads, one_thread
from valuekm.targeting.auto import AutoRegressor
from valuekm.targeting.models import Model, Trees
from valuekm.targeting.outcomes import Training, gather, labelled
from valuekm.targeting.trial import Goal, Trial

ModelName = Literal["auto", "knn", "tree", "forest", "two-model"]
MODELS = get_args(ModelName)
#: A printed rule holds at least this share of the subjects, and this many, and so singles out none.
_LEAF_SHARE, _LEAF_SIZE = 0.05, 10
#: Each tree of a forest is grown on half of the rows, or on this many.
_MOST_BAGGED = 20_000
#: From so many rows, fits run side by side: as many as hold so many cells, or about 2 GB, in all.
_THREADED_ROWS, _CELLS_AT_ONCE = 20_000, 12_000_000


@dataclass(frozen=True, eq=False)
class Learner:
    """How to fit a model."""

    #: One of MODELS, or an unfitted scikit-learn regressor.
    model: Any = "auto"
    k: int | None = None
    #: Whether censoring is corrected for.
    weighted: bool = True
    seed: int = 0
    #: For "two-model": an unfitted classifier or regressor, in place of the forest.
    estimator: Any = None

    @property
    def name(self) -> str:
        """The name of the model, or of the regressor's class."""
        return self.model if isinstance(self.model, str) else type(self.model).__name__

    def fit(self, trial: Trial, goal: Goal) -> Model:
        with one_thread():
            training = gather(trial, goal, weighted=self.weighted)
            encoding, z = training.encoded
            if self.name == "auto":
                auto = AutoRegressor(encoding.feature)
                auto.fit(z, training.outcome, arm=training.arm, guide=training.guide)
                return Model(encoding, "outcome", (auto,))
            if self.name in ("knn", "two-model"):
                return Model(encoding, "outcome", self._of_each_arm(trial, goal, training))
            return Model(encoding, "uplift", self._of_scores(z, training.scores))

    def held_out(
        self,
        trial: Trial,
        pairs: Sequence[tuple[Bools, Bools]],
        goal: Goal,
        tick: Callable[[], object],
    ) -> list[Floats]:
        """For each pair, the second set's uplift by a model of the first, with a `tick` after."""

        def uplift(pair: tuple[Bools, Bools]) -> Floats:
            return self.fit(trial.take(pair[0]), goal).uplift(trial.x[pair[1]])

        # Only our own model is known to be safe on threads.
        large = self.name == "auto" and len(trial) >= _THREADED_ROWS
        cells = len(trial) * sum(max(levels, 1) for levels in trial.levels)
        found = []
        # Each fit changes these two settings and puts them back, which threads would muddle.
        with one_thread(), warnings.catch_warnings():
            for each in each_on_threads(uplift, pairs, large * _CELLS_AT_ONCE // cells):
                found.append(each)
                tick()
        return found

    def with_outcomes(self, model: Model, trial: Trial, goal: Goal) -> Model:
        """A model of that trial, with the control's outcome if it knows only uplift."""
        if model.target == "outcome":
            return model
        with one_thread():
            training = gather(trial, goal, weighted=self.weighted)
            uplift = np.column_stack([np.zeros(len(trial)), model.uplift(trial.x)])
            untreated = training.outcome - uplift[np.arange(len(trial)), training.arm]
            control = AutoRegressor(model.encoding.feature)
            return replace(model, control=control.fit(training.encoded.z, untreated))

    def _of_scores(self, z: Floats, scores: Floats) -> tuple[Any, ...]:
        if self.name == "tree":
            # A split must explain more than the best of many idle ones would.
            price = (2 * math.log(z.shape[1]) + 8) * scores.var(axis=0).mean() / len(z)
            return (Trees.of(small_tree(len(z), self.seed, ccp_alpha=price).fit(z, scores)),)
        if self.name == "forest":
            return tuple(_forest(z, score, self.seed) for score in scores.T)
        return tuple(_seeded(self.model, self.seed).fit(z, score) for score in scores.T)

    def _of_each_arm(self, trial: Trial, goal: Goal, training: Training) -> tuple[Any, ...]:
        z, outcome, arms = training.encoded.z, training.outcome, trial.arms
        if self.name == "knn":
            k = self.k or round(trial.sizes.min() ** (2 / 3))
            return tuple(KNeighborsRegressor(min(k, a.sum())).fit(z[a], outcome[a]) for a in arms)
        if self.estimator is None:
            return tuple(_forest(z[a], outcome[a], self.seed) for a in arms)
        if not is_classifier(self.estimator):
            # The user's regressor may expect the outcome as it is: a Poisson one, for instance.
            plain = goal.sign * outcome
            fitted = [_seeded(self.estimator, self.seed).fit(z[a], plain[a]) for a in arms]
        else:
            yes, weight = labelled(trial, goal, training.encoded, weighted=self.weighted)
            fitted = [self._classifier(z[a], yes[a], weight[a]) for a in arms]
        return tuple(_Signed(each, goal.sign) for each in fitted)

    def _classifier(self, z: Floats, yes: Bools, weight: Floats) -> Any:
        classifier, options = _seeded(self.estimator, self.seed), {}
        rows = np.flatnonzero(weight)
        if has_fit_parameter(classifier, "sample_weight") and (weight[rows] != 1).any():
            options["sample_weight"] = weight[rows]
        else:  # each row comes about as often as its weight says
            rows = np.repeat(rows, np.diff(np.rint(weight[rows].cumsum()), prepend=0).astype(int))
        if len(np.unique(yes[rows])) < 2:  # as in a small block, and most classifiers refuse it
            return DummyRegressor(strategy="constant", constant=float(yes.any())).fit(z, yes)
        return classifier.fit(z[rows], yes[rows].astype(int), **options)


class _Signed(NamedTuple):
    """The user's model of one arm's mean outcome, turned so that larger is better."""

    fitted: Any
    sign: int

    def predict(self, z: Floats) -> Any:
        if is_classifier(self.fitted):
            return self.sign * self.fitted.predict_proba(z)[:, 1]
        return self.sign * self.fitted.predict(z)


def small_tree(rows: int, seed: int, **options: Any) -> Any:
    """A tree whose leaves are few and large enough to print."""
    leaf = max(_LEAF_SIZE, math.ceil(_LEAF_SHARE * rows))
    return DecisionTreeRegressor(max_depth=3, min_samples_leaf=leaf, random_state=seed, **options)


def _forest(z: Floats, target: Floats, seed: int) -> Trees:
    bag = min(math.ceil(len(z) / 2), _MOST_BAGGED)
    leaf = max(3, round(math.sqrt(bag)))
    forest = RandomForestRegressor(
        60, min_samples_leaf=leaf, max_features=0.5, max_samples=bag, random_state=seed
    )
    return Trees.of(forest.fit(z, target))


def _seeded(estimator: Any, seed: int) -> Any:
    """A fresh copy, in which whatever was left to chance follows the seed."""
    settings = estimator.get_params().items()
    unset = [name for name, value in settings if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))
