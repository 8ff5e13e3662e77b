"""`uplift`: whom should I treat?"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge

from valuekm.analyses.arms import check_cost_of_share
from valuekm.analyses.metrics import Better, main_sign
from valuekm.analyses.uplift_inputs import Arms, Subjects, from_panel, from_table, from_values
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.costs import arm_costs
from valuekm.core.errors import DataError, check_level, one_of
from valuekm.core.keywords import in_flags, keyword
from valuekm.core.options import Options, listed, require
from valuekm.core.periods import whole_periods
from valuekm.core.progress import progress
from valuekm.data.reader.read import selected
from valuekm.results.panel import Panel
from valuekm.results.uplift import Uplift
from valuekm.targeting.assignment import Plan
from valuekm.targeting.censoring import longest_horizon
from valuekm.targeting.learners import MODELS, Learner, ModelName
from valuekm.targeting.outcomes import reached
from valuekm.targeting.study import Study
from valuekm.targeting.trial import Aim, Goal

Endpoint = Literal["survival", "time"]
Censoring = Literal["weighted", "ignore"]
BuiltIn = Literal["forest", "linear"]

_QUANTILES = {"median": 0.5, "q3": 0.75}
#: The sequential tests need each arm in each of their ten blocks.
_FEWEST_IN_ARM, _FEWEST_EVENTS = 10, 10


def uplift(
    data: object,
    *,
    value: Hashable | None = None,
    time: Hashable | None = None,
    event: Hashable | None = None,
    event_value: Any = None,
    competing: Any = None,
    arm: Hashable,
    control: Any = None,
    treated: Any = None,
    split: Mapping[Any, float] | Sequence[float] | None = None,
    features: str | Sequence[str],
    id: Hashable | None = None,
    horizon: float | str | None = None,
    outcome: Endpoint = "survival",
    desirable: bool = False,
    better: Better | None = None,
    model: ModelName | BaseEstimator = "auto",
    k: int | None = None,
    estimator: BuiltIn | BaseEstimator = "forest",
    censoring: Censoring = "weighted",
    cost: float | Mapping[Any, float] = 0.0,
    final: bool = False,
    folds: int = 5,
    seed: int = 0,
    level: float = 0.95,
    unit: str | None = None,
    currency: str | None = None,
    rows: Mapping[Any, Any] | None = None,
    query: str | None = None,
) -> Uplift:
    """Who gains from a randomised treatment, or from which of several, and is choosing worth it?

    Args:
        data: A table or a path with a row per subject; or a Panel with an origin, for money.
        value: A plain outcome: an amount, or a yes or no. Give this, or `time` and `event`.
        time: How long each subject was followed. Timedeltas are days.
        event: Whether follow-up ended in the event: 0/1, yes/no or true/false.
        event_value: The value or values of `event` that are events, for any other coding.
        competing: Its values that rule the event out, such as a death. Those subjects count as
            never having it. [] if all other values are censoring.
        arm: The column of arms, which must have been assigned at random.
        control: The label of the control arm, unless it is named like "control" or "placebo".
        treated: The label of the treated arm, or a list of several. By default, all the others.
        split: The planned share of each arm, such as {"A": 0.9, "B": 0.1}, to check their sizes.
            A panel's arms are taken to be equal by default.
        features: Columns known before treatment. A panel also offers "baseline".
        id: The subject's id, to check that nobody appears twice.
        horizon: A time, or the "median" or "q3" of the observed times. For a panel, periods.
        outcome: "survival" at the horizon, or mean "time" without the event up to it.
        desirable: Whether the event is wanted, as a conversion is.
        better: Whether a "higher" or a "lower" `value` is better. By default higher, unless its
            name is plainly that of a loss, such as "churned".
        model: "auto", "knn", "tree", "forest", "two-model", or a scikit-learn regressor.
        k: How many neighbours in each arm "knn" uses.
        estimator: What "two-model" fits in each arm: a "forest", a "linear" model, or a
            scikit-learn classifier or regressor.
        censoring: "weighted" corrects for it. "ignore" is the published threshold method.
        cost: The cost of treating one subject, in the outcome's unit: 0.02 is 2 points of survival.
            Or a cost for each arm, such as {"mail": 0.1, "call": 2}.
        final: Declare this look at a panel the only one, though some have not reached the horizon.
        folds: How many folds give the out-of-fold scores.
        seed: The seed of the folds and the models.
        level: The confidence level of the intervals and of the decision.
        unit: What one step of `time` is, such as "day". It labels, and converts nothing.
        currency: The sign or code of a `value` that is money, for labels.
        rows: The values to keep in some columns, such as {"PARAMCD": "OS"}. See `read`.
        query: One SELECT, on a database or on `data`. See `read`.

    In this made-up test, mail adds 4 to the spend of the young, and a call 6 to that of the old:

    >>> age, arm = np.arange(600) % 50 + 20, np.repeat(["none", "mail", "call"], 200)
    >>> spend = 10 + np.where(age < 45, 4 * (arm == "mail"), 6 * (arm == "call"))
    >>> users = {"age": age, "arm": arm, "spend": spend}
    >>> cost = {"mail": 0.1, "call": 2}
    >>> fit = uplift(users, value="spend", arm="arm", control="none", features="age", cost=cost)
    >>> fit.decision, fit.recommend({"age": [25, 60]}).tolist()
    ('target', ['mail', 'call'])
    """
    check_level(level)
    weighted = one_of("censoring", censoring, get_args(Censoring)) == "weighted"
    folds = _whole("folds", folds, least=2)
    if not (features := tuple(dict.fromkeys(listed(features)))):
        raise DataError(f"{keyword('features')} is empty. Name the columns known before treatment.")
    one_of("outcome", outcome, get_args(Endpoint))
    one_of("value of desirable", desirable, (False, True))
    sign, assumed = main_sign("" if value is None else value, better)

    arms, columns = Arms(arm, control, treated), {"time": time, "event": event, "id": id}
    # The options of each kind of outcome, with None where they were not given.
    of_events = {"time": time, "event": event, "event_value": event_value, "competing": competing}
    of_events |= {
        "unit": unit,
        "desirable": desirable or None,
        "outcome": outcome == "time" or None,
    }
    of_values = {"value": value, "better": sign < 0 or None, "currency": currency}
    aim: Aim
    if isinstance(data, Panel):
        of_tables = {"id": id, "rows": rows, "query": query}
        _refuse(of_events | of_values | of_tables, "A panel's outcome is its money")
        horizon = whole_periods("horizon", _given(horizon))
        subjects, aim = from_panel(data, arms, features, horizon), "money"
    elif time is None and value is None:
        money = f"give {keyword('customer')} and an order log" if in_flags() else "pass a Panel"
        raise DataError(
            f"Give {keyword('time')} and {keyword('event')}, or {keyword('value')} for a plain "
            f"outcome. For money over time, {money}."
        )
    elif final:
        raise DataError(f"{keyword('final')} applies only to money over time. Leave it out.")
    elif value is not None:
        timed = {"horizon": horizon, "censoring": not weighted or None}
        _refuse(of_events | timed, f"The outcome is the plain {keyword('value')}")
        subjects = from_values(selected(data, rows, query), arms, features, value, id, currency)
        aim = "yes/no" if subjects.rate else "amount"
    else:
        _refuse(of_values, "The outcome is an event")
        horizon, table, aim = _given(horizon), selected(data, rows, query), outcome
        how = {"event_value": event_value, "competing": competing, "unit": unit}
        subjects = from_table(table, arms, features, columns, **how)

    reach = 0.0 if horizon is None else _horizon(horizon, subjects)
    goal = _priced(Goal(reach, aim, bool(desirable) or sign < 0), cost, subjects.arms)
    learner = _learner(model, k, weighted, _whole("seed", seed, least=0))
    learner = _with_estimator(learner, estimator, goal)
    beyond_threshold = {
        "a cost": goal.costly,
        f"{aim} as the outcome": aim != "survival",
        "competing events": subjects.trial.competing is not None,
    }
    if not weighted and (other := next(filter(beyond_threshold.get, beyond_threshold), None)):
        raise DataError(
            f"{keyword('censoring', 'ignore')} gets only the sign of uplift in survival right, so "
            f"it cannot go with {other}. Use {keyword('censoring', 'weighted')}."
        )
    _require_arms(subjects, folds, learner.k)
    _require_outcomes(subjects, goal)
    order = subjects.trial.shuffled(learner.seed)
    # A panel is pieced together from a log and a roster, and can lose customers on the way.
    shares = subjects.arms.shares(split) if split is not None or aim == "money" else None
    plan = Plan(shares, 0 if final else subjects.pending, subjects.baseline)
    study = Study(subjects.trial.take(order), plan, goal, learner, folds, level, progress)
    return Uplift(
        study,
        subjects.features,
        subjects.arms.compared,
        subjects.measure,
        subjects.lines + assumed + _lines(subjects, study),
        subjects.index,
        subjects.places[order],
    )


def _refuse(options: Mapping[str, Any], reason: str) -> None:
    if extra := [name for name, value in options.items() if value is not None]:
        raise DataError(f"{reason}, so {keyword(extra[0])} does not apply. Leave it out.")


def _given(horizon: float | str | None) -> float | str:
    require(Options(horizon=horizon), ["horizon"])
    assert horizon is not None
    return horizon


def _whole(option: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{keyword(option)} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def _learner(model: Any, k: int | None, weighted: bool, seed: int) -> Learner:
    if isinstance(model, str):
        one_of("model", model, MODELS)
    elif (
        isinstance(model, BaseEstimator) and hasattr(model, "predict") and not is_classifier(model)
    ):
        model = clone(model)  # fitting comes later, and the caller may change theirs meanwhile
    else:
        raise DataError(
            f"The model must be one of {', '.join(MODELS)}, or a scikit-learn regressor such as "
            f"Ridge(), not {model!r}. A classifier goes in {keyword('estimator')}, with "
            f"{keyword('model', 'two-model')}."
        )
    if k is not None and model != "knn":
        raise DataError(
            f"{keyword('k')} counts neighbours, and needs {keyword('model', 'knn')}. Give that, or "
            f"leave {keyword('k')} out."
        )
    return Learner(model, None if k is None else _whole("k", k, least=1), weighted, seed)


def _with_estimator(learner: Learner, estimator: Any, goal: Goal) -> Learner:
    if isinstance(estimator, str):
        if one_of("estimator", estimator, get_args(BuiltIn)) == "forest":
            return learner
        estimator = LogisticRegression() if goal.is_share else Ridge()
    name = keyword("estimator")
    if learner.name != "two-model":
        raise DataError(
            f"{name} is fitted in each arm, and needs {keyword('model', 'two-model')}. Give that, "
            "or leave it out."
        )
    if not isinstance(estimator, BaseEstimator) or not hasattr(estimator, "predict"):
        raise DataError(
            f"{name} must be a scikit-learn classifier or regressor such as LogisticRegression(), "
            f"not {estimator!r}."
        )
    if is_classifier(estimator) and not goal.is_share:
        raise DataError(f"The outcome is an amount, not a yes or no. Give a regressor as {name}.")
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise DataError(
            f"{type(estimator).__name__} gives no probabilities, and uplift is a difference of "
            "two. Wrap it in CalibratedClassifierCV, or choose another."
        )
    return replace(learner, estimator=clone(estimator))


def _horizon(horizon: Any, subjects: Subjects) -> float:
    if isinstance(horizon, str) and horizon.lower() in _QUANTILES:
        horizon = float(np.quantile(subjects.trial.time, _QUANTILES[horizon.lower()]))
    if not isinstance(horizon, Real) or not 0 < float(horizon) < math.inf:
        raise DataError(f'The horizon must be a time above 0, "median" or "q3", not {horizon!r}.')
    # A time that differs from the horizon by float noise is at the horizon.
    near = subjects.trial.time[np.isclose(subjects.trial.time, float(horizon), rtol=1e-12, atol=0)]
    return float(near[0] if len(near) else horizon)


def _priced(goal: Goal, cost: Any, arms: Arms) -> Goal:
    unused = tuple(label for label in arms.labels if label not in arms.compared)
    prices = arm_costs(cost, arms.compared, arms.compared[0], unused=unused)
    goal = replace(goal, prices=tuple(prices.values()))
    if goal.is_share:
        what, one = ("survival", "survivor") if goal.outcome == "survival" else ("a rate", "yes")
        check_cost_of_share(goal.costs, f"uplift in {what}", one)
    return goal


def _require_arms(subjects: Subjects, folds: int, k: int | None) -> None:
    labels, measure = subjects.arms.compared, subjects.measure
    sizes = np.bincount(subjects.trial.arm, minlength=len(labels))
    size, label = int(sizes.min()), labels[sizes.argmin()]
    has = f'Arm "{label}" has {size:,} usable {measure.members}'
    if size < _FEWEST_IN_ARM:
        fix = (
            f"Leave it out of {keyword('treated')}."
            if labels[2:] and sizes[0] > size
            else "Add more."
        )
        raise DataError(f"{has}, and uplift needs at least {_FEWEST_IN_ARM} in each. {fix}")
    if size < folds:
        raise DataError(f"{has}, too few for {folds:,} folds. Use at most {size:,}.")
    if k and k > (most := size - math.ceil(size / folds)):
        raise DataError(
            f"{has}, too few for {keyword('k', k)} outside a fold. Use at most {most:,}."
        )


def _require_outcomes(subjects: Subjects, goal: Goal) -> None:
    trial, measure = subjects.trial, subjects.measure
    if trial.value is not None:
        usual = np.median(trial.value)
        if (count := int((trial.value != usual).sum())) < _FEWEST_EVENTS:
            raise DataError(
                f'"{measure.quantity}" is {usual:g} for all but {count} {measure.members}, and '
                f"uplift needs at least {_FEWEST_EVENTS} who differ. Add {measure.members}, or "
                "choose a commoner outcome."
            )
        return
    if goal.horizon > (longest := longest_horizon(trial)):
        fix = f"The largest usable horizon is {longest:.15g}." if longest else "Follow them longer."
        raise DataError(
            f"Too few {measure.members} are followed to the horizon of "
            f"{measure.span(goal.horizon)}, and nothing is extrapolated. {fix}"
        )
    if trial.money is None:
        count, what = int((trial.event & ~reached(trial, goal.horizon)).sum()), "events"
    else:
        count, what = int(trial.money[:, 1:].any(axis=1).sum()), "customers with value"
    if count < _FEWEST_EVENTS:
        raise DataError(
            f"There are too few {what} by the horizon of {measure.span(goal.horizon)}: {count}, "
            f"where uplift needs at least {_FEWEST_EVENTS}. Choose a later horizon, or add "
            f"{measure.members}."
        )


def _lines(subjects: Subjects, study: Study) -> Audit:
    trial, members, weighted = study.trial, subjects.measure.members, study.learner.weighted
    control, *treated = zip(subjects.arms.compared, trial.sizes, strict=True)
    # Programs look an item up by its name, which must not depend on the name of a column.
    counted = "subjects" if trial.money is None else members
    lines: Audit = (
        AuditLine(f"{counted} in control", control[1], f'Arm "{control[0]}".'),
        *(AuditLine(f"{counted} treated", size, f'Arm "{label}".') for label, size in treated),
    )
    if study.goal.is_plain:
        return lines
    lost = int((~trial.event & ~reached(trial, study.goal.horizon)).sum())
    treatment = (
        "Similar ones who were followed longer are weighted up in their place."
        if weighted
        else "They count as having had the event, which keeps the sign of uplift but not its size."
    )
    notable = bool(lost and not weighted)
    lines += (AuditLine("censored before the horizon", lost, treatment, notable=notable),)
    if count := int((trial.spared & (trial.time <= study.goal.horizon)).sum()):
        side = "worse" if study.goal.falling else "better"
        detail = (
            f"They count as never having the event, so an arm that causes them looks {side}. To "
            f"count them as events, list them in {keyword('event_value')}."
        )
        lines += (AuditLine("competing events by the horizon", count, detail, notable=True),)
    if count := study.policies.out_of_reach:
        detail = (
            "Hardly anyone with their features is followed so far, so their figures are "
            "extrapolated from other "
            f"{members}. An earlier horizon would avoid that."
        )
        lines += (AuditLine(f"{counted} far from the horizon", count, detail, notable=True),)
    return lines
