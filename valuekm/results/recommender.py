"""A model of uplift put to work on new rows, whether it was just fitted or loaded from a file."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from valuekm.core.arrays import Floats, Ints
from valuekm.core.costs import arm_costs
from valuekm.core.errors import DataError, find_label, quoted
from valuekm.core.keywords import keyword
from valuekm.core.options import Location
from valuekm.data.reader.tables import open_table
from valuekm.data.subjects.features import Feature
from valuekm.data.subjects.ranges import Range, check_new
from valuekm.results import model_file
from valuekm.results.display import Block, Grid, Shown, Text
from valuekm.results.panel import Panel
from valuekm.results.result import label_column
from valuekm.targeting.budget import affordable, allocate
from valuekm.targeting.groups import GROUPS, group_limits, likelier_group
from valuekm.targeting.models import Arrays, Model
from valuekm.targeting.trial import Goal


class Recommender(Shown):
    """What a fit and a loaded model can both do. In the examples, only the young like mail:

    >>> import valuekm as vk
    >>> age, arm = np.arange(400) % 50 + 20, np.where(np.arange(400) < 200, "none", "mail")
    >>> users = {"age": age, "arm": arm, "spend": 10 + 4 * (arm == "mail") * (age < 45)}
    >>> fit = vk.uplift(
    ...     users, value="spend", arm="arm", control="none", features="age", cost=1, model="tree"
    ... )
    >>> new = {"age": [25, 30, 60]}
    >>> fit.predict(new).round().astype(int).tolist()
    [4, 4, 0]
    >>> fit.outcomes(new).round().to_dict("list")
    {'none': [10.0, 10.0, 10.0], 'mail': [14.0, 14.0, 10.0]}
    >>> fit.recommend(new).tolist(), fit.recommend(new, budget=1).tolist()
    (['mail', 'mail', 'none'], ['mail', 'none', 'none'])
    """

    features: tuple[Feature, ...]
    #: The arms' labels, the control first.
    arms: tuple[Any, ...]

    if TYPE_CHECKING:  # a fit works these out when they are wanted, and a file has them

        @property
        def decision(self) -> str: ...
        @property
        def headline(self) -> str: ...
        @property
        def explanation(self) -> str: ...
        @property
        def model_name(self) -> str: ...
        @property
        def _goal(self) -> Goal: ...
        @property
        def _ranges(self) -> tuple[Range, ...]: ...
        @property
        def _limits(self) -> tuple[float, float] | None:
            """What an outcome lies between, larger being better; None if the model gives none."""

    def _model(self, *, outcomes: bool = False) -> Model:
        raise NotImplementedError

    def _require_valid(self, action: str) -> None:
        """Refuse to act on a fit that failed a check. No such fit is ever in a file."""

    @property
    def control(self) -> Any:
        """The label of the control arm."""
        return self.arms[0]

    @property
    def treated(self) -> Any:
        """The label of the treated arm, or a list of them if there are several."""
        return list(self.arms[1:]) if self.several else self.arms[1]

    @property
    def several(self) -> bool:
        """Whether there are several treated arms."""
        return len(self.arms) > 2

    @property
    def verdict(self) -> str:
        """The decision and its grounds, in plain sentences."""
        return f"{self.headline} {self.explanation}"

    @property
    def ranges(self) -> pd.DataFrame:
        """What new rows are held to: `feature`, `kind`, `values`, and the share `missing`."""
        rows = [
            (feature.name, feature.kind, seen.text(feature), seen.missing)
            for feature, seen in zip(self.features, self._ranges, strict=True)
        ]
        return pd.DataFrame(rows, columns=["feature", "kind", "values", "missing"])

    def predict(self, new: object, *, check: bool = True) -> Any:
        """The uplift of new rows, before cost. Several treated arms have a column each.

        Args:
            new: A table, a path or a Panel that has the features.
            check: Refuse a column that is plainly not what was learned, such as an age in days.
        """
        x, index = self._read(new, check)
        return self._by_treated_arm(self._model().uplift(x), index)

    def recommend(
        self,
        new: object,
        budget: float | None = None,
        *,
        price: float | Mapping[Any, float] | None = None,
        check: bool = True,
    ) -> "pd.Series[Any]":
        """The arm that gains most for each new row, net of cost. A tie goes to control.

        Whether to follow it is another matter: see `decision`.

        Args:
            new: A table, a path or a Panel that has the features.
            budget: The most that all the rows' arms may cost together.
            price: What a treated arm takes from the budget, or what each does, if that is not its
                `cost`. With 1, the budget is how many can be treated.
            check: As in `predict`.
        """
        self._require_valid("recommend")
        prices = self._prices(budget, price)
        x, index = self._read(new, check)
        uplift = self._model().uplift(x)
        if budget is None:
            return pd.Series(self._labels(self._goal.choose(uplift)), index, name="arm")
        if not affordable(budget, len(x), prices):
            raise DataError(
                f"The cheapest arm for all {len(x):,} rows costs {len(x) * prices.min():,.15g}, "
                f"which is over the budget. Raise {keyword('budget')}."
            )
        chosen = allocate(self._goal.net(uplift), prices, budget)
        return pd.Series(self._labels(chosen), index, name="arm")

    def outcomes(self, new: object, *, check: bool = True) -> pd.DataFrame:
        """Each row's expected outcome before cost, with a column for each arm."""
        x, index = self._read(new, check)
        stated = self._goal.stated(self._outcomes(x))
        return pd.DataFrame(stated, index, pd.Index(label_column(self.arms)))

    def groups(self, new: object, arm: Any = None, *, check: bool = True) -> pd.DataFrame:
        """For a yes-or-no outcome: is each row "helped", "fine anyway", "not helped" or "harmed"?

        Nobody is seen under two arms, so no data can settle that. `group` only pairs the likelier
        outcome under the control with that under the arm. What can be known of each group's chance
        is a range, such as `helped_lower` to `helped_upper`, if the model's outcomes are right.

        Args:
            new: A table, a path or a Panel that has the features.
            arm: The treated arm, where there are several.
            check: As in `predict`.
        """
        if not self._goal.is_share:
            raise DataError(
                "The four groups need an outcome that is yes or no, such as a conversion, or "
                "survival at the horizon. Use `outcomes` for this one."
            )
        treated = self.arms[1:]
        if arm is None and self.several:
            raise DataError(
                f"The groups compare one arm with the control. Give {keyword('arm')}: one of "
                f"{quoted(treated, most=8)}.",
                {"arm": treated},
            )
        place = 1 if arm is None else 1 + find_label("treated arm", arm, treated)
        x, index = self._read(new, check)
        good = self._outcomes(x)[:, [0, place]].T + self._goal.falling
        limits = {
            f"{group.replace(' ', '_')}_{side}": values
            for group, pair in group_limits(*good).items()
            for side, values in zip(("lower", "upper"), pair, strict=True)
        }
        group = pd.Categorical.from_codes(likelier_group(*good), pd.Index(GROUPS))
        return pd.DataFrame({"group": group, **limits}, index)

    def save(self, path: Location) -> Path:
        """Write the model, its verdict and its features' ranges as one file, for `vk.load`.

        It holds no subject's row or id.
        """
        self._require_valid("be saved")
        if not self._model().storable:
            why = "is its subjects' rows" if self.model_name == "knn" else "needs its own code"
            raise DataError(
                f'This "{self.model_name}" model cannot be saved: it {why}, and a model file holds '
                f"neither rows nor code. Use {keyword('model', 'auto')}. Those of "
                '"tree", "forest", and "two-model" with its forests can be saved too.'
            )
        layout, arrays = self._model(outcomes=self._limits is not None).to_arrays()
        pairs = zip(self.features, self._ranges, strict=True)
        description = {
            "decision": self.decision,
            "headline": self.headline,
            "explanation": self.explanation,
            "arms": self.arms,
            "goal": asdict(self._goal),
            "limits": self._limits and [x if math.isfinite(x) else None for x in self._limits],
            "features": [asdict(feature) | {"range": seen._asdict()} for feature, seen in pairs],
            "model_name": self.model_name,
            "model": layout,
        }
        model_file.write(path := Path(path).expanduser(), description, arrays)
        return path

    def _read(self, new: object, check: bool) -> tuple[Floats, "pd.Index[Any]"]:
        if isinstance(new, Panel):
            new = new.customers().set_index("customer")
        table = open_table(new, [feature.name for feature in self.features])
        columns = [feature.read(table) for feature in self.features]
        if check:
            for found in zip(self.features, self._ranges, columns, strict=True):
                check_new(table, *found)
        return np.transpose(columns), table.index

    def _outcomes(self, x: Floats) -> Floats:
        """Outcomes in which larger is better. A row is moved whole, which keeps its uplift."""
        if self._limits is None:
            raise DataError(
                f"{keyword('censoring', 'ignore')} gets the sign of uplift right, but not the "
                f"outcomes themselves. Use {keyword('censoring', 'weighted')}."
            )
        signed, (low, high) = self._model(outcomes=True).outcomes(x), self._limits
        signed += (low - signed.min(axis=1, keepdims=True)).clip(0)
        signed -= (signed.max(axis=1, keepdims=True) - high).clip(0)
        return signed.clip(low, high)

    def _prices(self, budget: Any, price: Any) -> Floats:
        """What each arm takes from a budget."""
        if budget is None and price is not None:
            raise DataError(f"{keyword('price')} needs {keyword('budget')}. Give both, or neither.")
        prices = np.array(self._goal.prices)
        if price is not None:
            prices = np.array([*arm_costs(price, self.arms, self.arms[0], "price").values()])
        if budget is None:
            return prices
        if not isinstance(budget, Real) or not float(budget) >= 0:
            raise DataError(f"{keyword('budget')} must be an amount from 0 up, not {budget!r}.")
        if not prices.any():
            raise DataError(
                f"No arm has a cost, so a budget limits nothing. Fit with {keyword('cost')}, or "
                f"give a {keyword('price')}: with {keyword('price', 1)} it is a head count.",
                {"price": [1]},
            )
        return prices

    def _labels(self, arms: Ints) -> Any:
        return label_column(self.arms).take(arms)

    def _by_treated_arm(self, uplift: Floats, index: "pd.Index[Any]") -> Any:
        if self.several:
            return pd.DataFrame(uplift, index, pd.Index(label_column(self.arms[1:])))
        return pd.Series(uplift[:, 0], index, name="uplift")


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel(Recommender):
    """A model from a file. It scores new rows as its fit did, and has that fit's verdict."""

    features: tuple[Feature, ...]
    arms: tuple[Any, ...]
    decision: str
    headline: str
    explanation: str
    model_name: str
    _goal: Goal
    _ranges: tuple[Range, ...]
    _limits: tuple[float, float] | None
    _fitted: Model

    def _model(self, *, outcomes: bool = False) -> Model:
        return self._fitted

    def blocks(self) -> list[Block]:
        ranges = self.ranges.assign(missing=self.ranges["missing"].map("{:.0%}".format))
        caption = f'The "{self.model_name}" model was fitted on these.'
        grid = Grid(ranges.rename(columns=str.capitalize), caption)
        return [Text(self.headline, tone="headline"), Text(self.explanation), grid]


def load(path: Location) -> SavedModel:
    """Open a model that `Uplift.save` wrote. Nothing in the file is ever run as code.

    The model has `recommend`, `predict`, `outcomes` and `groups`, and its fit's `decision`,
    `verdict` and `ranges`.

    >>> import tempfile
    >>> import valuekm as vk
    >>> age, arm = np.arange(400) % 50 + 20, np.where(np.arange(400) < 200, "none", "mail")
    >>> users = {"age": age, "arm": arm, "spend": 10 + 4 * (arm == "mail") * (age < 45)}
    >>> fit = vk.uplift(users, value="spend", arm="arm", control="none", features="age", cost=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = vk.load(fit.save(f"{folder}/model"))
    >>> model.decision, model.recommend({"age": [25, 60]}).tolist()
    ('target', ['mail', 'none'])
    """
    if not isinstance(path, str | PathLike):
        raise DataError(f"Give the path of a model file, not a {type(path).__name__}.")
    return model_file.read(Path(path).expanduser(), _from_file)


def _from_file(description: dict[str, Any], arrays: Arrays) -> SavedModel:
    def tupled(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

    ranges = tuple(Range(**each.pop("range")) for each in description["features"])
    features = tuple(Feature(**tupled(each)) for each in description["features"])
    arms, goal = tuple(description["arms"]), Goal(**tupled(description["goal"]))
    model, limits = Model.from_arrays(description["model"], arrays), description["limits"]
    if limits is not None:
        low, high = limits
        limits = (-math.inf if low is None else low, math.inf if high is None else high)
    # Pieces that do not fit together fail now, and not on the user's rows.
    tried = goal.net(model.uplift(np.zeros((1, len(features)))))
    if tried.shape != (1, len(arms)) or not np.isfinite(tried).all():
        raise ValueError("The model does not fit its description.")
    words = {key: description[key] for key in ("decision", "headline", "explanation", "model_name")}
    return SavedModel(
        features, arms, **words, _goal=goal, _ranges=ranges, _limits=limits, _fitted=model
    )
