"""What treating one subject costs, in each arm."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from valuekm.core.errors import DataError, find_label
from valuekm.core.keywords import keyword


def arm_costs(
    given: Any, arms: Sequence[Any], control: Any, option: str = "cost", unused: Sequence[Any] = ()
) -> dict[Any, float]:
    """Every arm's amount, from one for all the treated arms or one for each.

    >>> arm_costs({"mail": 1, "call": 8}, ["none", "mail", "call"], "none")
    {'none': 0.0, 'mail': 1.0, 'call': 8.0}
    """
    known, treated = (*arms, *unused), [arm for arm in arms if arm != control]
    if hasattr(given, "items"):
        costs = {known[find_label("arm", arm, known)]: amount for arm, amount in given.items()}
    else:
        costs = dict.fromkeys(treated, given)
    # The untreated arm needs no cost. It is the control, unless that has a cost of its own.
    if len(unpriced := [arm for arm in arms if arm not in costs]) == 1 and costs.get(control):
        costs[unpriced[0]] = 0
    costs.setdefault(control, 0)
    for arm in arms:
        if not is_amount(costs.get(arm)):
            raise DataError(
                f'The {option} of "{arm}" must be a number, and {keyword(option)} is {given!r}. '
                "Give one number, or one for each treated arm."
            )
    return {arm: float(costs[arm]) for arm in arms}


def is_amount(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
