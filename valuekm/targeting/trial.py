"""A randomised trial as arrays, what is asked of it, and how it is dealt into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from sklearn.model_selection import StratifiedKFold

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.estimators.row_order import merge_near_ties

#: "survival" at the horizon, mean "time" or "money" up to it, or a plain "amount" or "yes/no".
Aim = Literal["survival", "time", "money", "amount", "yes/no"]


@dataclass(frozen=True)
class Goal:
    """What uplift is measured in."""

    #: 0 for a plain value, which is known at once.
    horizon: float
    outcome: Aim = "survival"
    #: Whether less is better: the event is wanted, or the value is not.
    falling: bool = False
    #: What each arm costs, the control first.
    prices: tuple[float, ...] = (0.0, 0.0)

    @property
    def sign(self) -> int:
        return -1 if self.falling else 1

    @property
    def costs(self) -> Floats:
        """What each arm costs beyond the control."""
        return np.asarray(np.subtract(self.prices, self.prices[0]))

    @property
    def costly(self) -> bool:
        return bool(self.costs.any())

    @property
    def is_share(self) -> bool:
        """Whether each subject's outcome is yes or no, so that its mean is a share."""
        return self.outcome in ("survival", "yes/no")

    @property
    def is_plain(self) -> bool:
        """Whether the outcome is a column of values, with no course in time."""
        return self.outcome in ("amount", "yes/no")

    @property
    def unbounded(self) -> bool:
        """Whether the outcome can have a long tail, as money does."""
        return self.outcome in ("money", "amount")

    def stated(self, signed: Floats) -> Floats:
        """Outcomes as users state them, from those in which larger is better.

        A value is itself. Where the event is wanted, it is the share with it, or the time past it.
        """
        if self.is_plain or not self.falling:
            return self.sign * signed
        return signed + (1.0 if self.is_share else self.horizon)

    def choose(self, uplift: Floats) -> Ints:
        """The arm that gains most net of cost, from a column per treated arm. Ties go first."""
        return np.asarray(self.net(uplift).argmax(axis=1))

    def net(self, uplift: Floats) -> Floats:
        """What each arm gains net of cost, with a first column of 0 for the control."""
        return np.column_stack([np.zeros(len(uplift)), uplift]) - self.costs


@dataclass(frozen=True, eq=False)
class Trial:
    """Subjects in arms. For money, `time` is the last finished period and nobody dies."""

    #: A column per feature. A category is a code from 0, and NaN is missing.
    x: Floats
    #: For each feature, its number of levels; 0 for a number.
    levels: tuple[int, ...]
    #: 0 is the control. Every arm has subjects.
    arm: Ints
    time: Floats
    #: Whether follow-up ended in the event, or in one that competes with it.
    event: Bools
    #: Value in periods 0 to the horizon, with 0 where it is not yet known.
    money: Floats | None = None
    #: A plain outcome. With one, every time is 0 and there is no event.
    value: Floats | None = None
    #: Whose event was a competing one, after which they can never have the event itself.
    competing: Bools | None = None

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.arm)

    @property
    def arms(self) -> list[Bools]:
        """Who is in each arm, the control first."""
        return [self.arm == number for number in range(len(self.sizes))]

    @property
    def spared(self) -> Bools:
        """Who had a competing event."""
        return np.zeros(len(self), bool) if self.competing is None else self.competing

    def take(self, rows: Ints | Bools) -> Self:
        return replace(
            self,
            x=self.x[rows],
            arm=self.arm[rows],
            time=self.time[rows],
            event=self.event[rows],
            money=None if self.money is None else self.money[rows],
            value=None if self.value is None else self.value[rows],
            competing=None if self.competing is None else self.competing[rows],
        )

    def shuffled(self, seed: int) -> Ints:
        """Return a random order that depends on neither row order, arms' names nor the currency."""
        amounts, features = [] if self.value is None else [self.value], list(self.x.T)
        if self.money is not None:  # totals and baselines are sums, with rounding error
            amounts = [_remove_rounding_error(self.money.sum(axis=1))]
            features = list(map(_remove_rounding_error, features))
        keys = [*amounts, self.spared, self.event, self.time]
        # Treated arms are numbered in the order of their names, so they are ranked by their data.
        totals = [np.bincount(self.arm, np.nan_to_num(key)) for key in (*features, *keys)]
        arm_order = np.lexsort([*totals, self.sizes, np.arange(len(self.sizes)) > 0])
        keys += [arm_order.argsort()[self.arm], *features]
        # Sorting by every key takes seconds on a wide table, and only ties call for it.
        order = np.argsort(keys[-1])
        if not (np.diff(keys[-1][order]) > 0).all():
            order = np.lexsort(keys)
        return np.random.default_rng(seed).permutation(order)

    def deal(self, parts: int, rng: np.random.Generator) -> Ints:
        """Each subject's part, at random, with each arm shared out evenly."""
        folds = StratifiedKFold(parts, shuffle=True, random_state=int(rng.integers(2**32)))
        part = np.empty(len(self), np.intp)
        for number, (_, rows) in enumerate(folds.split(self.x, self.arm)):
            part[rows] = number
        return part


def _remove_rounding_error(sums: Floats) -> Floats:
    return merge_near_ties(sums, 1e-13 * np.abs(np.nan_to_num(sums)).max())
