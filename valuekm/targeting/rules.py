"""A model in a few rules: the leaves of its own tree, or of a small tree that imitates it."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats
from valuekm.estimators.curve import Estimate
from valuekm.targeting.judging import Scores
from valuekm.targeting.learners import Learner, small_tree
from valuekm.targeting.models import Model, Trees
from valuekm.targeting.trial import Goal

_MOST_RULES = 5
#: An imitating split must explain this share of the variance in the model's uplift.
_LEAST_EXPLAINED = 0.03
#: The data chose the rules, so their intervals allow for this many others on each column.
_RIVALS = 4

#: For some columns, the limits that lead to a node.
_Box = dict[int, tuple[float, float]]


class Condition(NamedTuple):
    """One column of the encoding lies above `low` and at most at `high`, in the feature's unit."""

    feature: int
    #: As in `Encoding.level`. An indicator is on if `low` is finite.
    level: int
    low: float
    high: float
    #: Whether a missing value meets the condition, and the feature's spread.
    takes_missing: bool
    spread: float


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    members: Bools
    #: For each treated arm: the mean of their scores, before cost, with its limits.
    effects: tuple[Estimate, ...]
    #: The arm that the model favours for them as a whole.
    arm: int


def rules(
    learner: Learner, model: Model, x: Floats, scores: Scores, goal: Goal, level: float
) -> list[Rule]:
    """Rules that share out the subjects, the surest gain first."""
    encoding, z, uplift = model.encoding, model.encoding.apply(x), model.uplift(x)
    treated = range(1, len(scores.means))
    if learner.name == "tree":
        tree = model.parts[0]
    else:
        resolution = min(scores.effect(arm, 0, level)[0].std_error for arm in treated)
        tree = Trees.of(_imitation(z, uplift, resolution, learner.seed))
    leaves, leaf_of = dict(_leaves(tree, 0, {})), tree.leaves(z, 0)
    rivals = len(treated) * (_RIVALS * z.shape[1] if len(leaves) > 1 else 1)
    incomplete = np.isnan(x).sum(axis=0)
    before_cost = scores._replace(means=scores.means + goal.costs)

    def condition(column: int, low: float, high: float) -> Condition:
        feature, level, centre, scale = (each[column].item() for each in encoding)
        takes_missing = bool(incomplete[feature] and low < 0 <= high)
        limits = (centre + scale * low, centre + scale * high)
        return Condition(feature, level, *limits, takes_missing, scale)

    def rule(leaf: int, box: _Box) -> Rule:
        members = leaf_of == leaf
        own = before_cost.take(members)
        effects = tuple(own.effect(arm, 0, level, among=rivals)[0] for arm in treated)
        # Where only one level is left, "is c" says more plainly what "is not a and is not b" do.
        named = np.isin(encoding.feature, encoding.feature[list(box)]) & (encoding.level >= 0)
        left = dict.fromkeys(np.flatnonzero(named & z[members].all(axis=0)).tolist(), (0.5, np.inf))
        conditions = tuple(condition(column, *limits) for column, limits in (box | left).items())
        (arm,) = goal.choose(uplift[members].mean(axis=0, keepdims=True))
        return Rule(conditions, members, effects, int(arm))

    def surest(rule: Rule) -> float:
        return float(max([effect.lower for effect in rule.effects] - goal.costs[1:]))

    return sorted(starmap(rule, leaves.items()), key=surest, reverse=True)


def _imitation(z: Floats, uplift: Floats, resolution: float, seed: int) -> Any:
    """Differences in uplift that are small beside `resolution` are not worth a rule."""
    spread = uplift.var(axis=0).mean()
    least = max(_LEAST_EXPLAINED * spread, (resolution / 2) ** 2, 1e-12 * (uplift**2).max())
    tree = small_tree(len(z), seed, max_leaf_nodes=_MOST_RULES, min_impurity_decrease=least)
    return tree.fit(z, uplift)


def _leaves(tree: Trees, node: int, box: _Box) -> Iterator[tuple[int, _Box]]:
    """Each leaf under a node, with the limits that lead to it."""
    left, right = tree.children[node].tolist()
    if left < 0:
        yield node, box
        return
    column, cut = int(tree.column[node]), float(tree.cut[node])
    low, high = box.get(column, (-np.inf, np.inf))
    yield from _leaves(tree, left, box | {column: (low, cut)})
    yield from _leaves(tree, right, box | {column: (cut, high)})
