"""Randomised arms as the user describes them: who is in one, and each one's share and cost."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import add
from typing import Any

import numpy as np

from valuekm.analyses.value import checked
from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.audit import AuditLine
from valuekm.core.costs import arm_costs, is_amount
from valuekm.core.errors import DataError, find_label, quoted
from valuekm.core.groups import MISSING, named_control
from valuekm.core.keywords import keyword
from valuekm.data.customers.cells import Cells
from valuekm.data.customers.store import Grouping, Store, counted
from valuekm.data.reader.groups import Groups
from valuekm.data.subjects.covariates import Covariates, assign_bands
from valuekm.estimators.contrasts import holm
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.experiments import balance_test, ramp_test, well_filled
from valuekm.results.metrics import Cut, Estimates, Metric
from valuekm.results.panel import Panel

MOST_ARMS = 50


@dataclass(frozen=True)
class Design:
    """The options that every kind of experiment has."""

    arm: Any
    control: Any
    #: Once `settled`, these two have an entry for every arm.
    split: Any
    cost: Any
    better: Any
    adjust: list[Any]
    subgroups: list[Any]
    by: list[Any]
    guardrails: Any
    tolerance: float
    level: float

    def settled(self, arms: tuple[Any, ...]) -> "Design":
        """The same, checked against the arms that the data have, and in their spelling."""
        if not 2 <= len(arms) <= MOST_ARMS:
            raise DataError(
                f'An experiment needs from 2 to {MOST_ARMS} arms, and "{self.arm}" holds '
                f"{quoted(arms)}. Name the column that says who was treated."
            )
        if not (is_amount(self.tolerance) and 0 <= self.tolerance < 1):
            raise DataError(f"{keyword('tolerance')} is a share from 0 to 1. For 5%, give 0.05.")
        control, shares = arms[find_control(self.control, arms)], planned_shares(self.split, arms)
        split = dict(zip(arms, (shares / shares.sum()).tolist(), strict=True))
        return replace(self, control=control, split=split, cost=arm_costs(self.cost, arms, control))

    def refuse_leaks(self, roles: Mapping[Any, str], find: Callable[[Any], Any]) -> None:
        """Refuse to adjust for, or divide by, a column that has one of some other roles."""
        for option in ("adjust", "subgroups", "by"):
            for name in getattr(self, option):
                if role := roles.get(find(name)):
                    raise DataError(
                        f'"{name}" is {role}, and {keyword(option)} takes only what was known '
                        "before assignment. Leave it out there."
                    )

    def figures(self, metric: Metric, estimates: Estimates, cuts: Sequence[Cut]) -> dict[str, Any]:
        """The fields of the result that follow. With `by`, the first of the cuts is its."""
        if metric.rate:
            check_cost_of_share(self.cost.values(), "the effect on a rate", "yes")
        cuts = [cut.net(self.cost, metric) for cut in cuts]
        return {
            "arm": self.arm,
            "control": self.control,
            "level": self.level,
            "tolerance": self.tolerance,
            "costs": self.cost,
            "metric": metric,
            "estimates": estimates.net(self.cost, metric),
            "crossed": cuts.pop(0) if self.by else None,
            "cuts": tuple(cuts),
        }


def find_control(given: Any, arms: Sequence[Any]) -> int:
    """The control's place among the arms: the one given, or else the one named like a control."""
    named = named_control(arms) if given is None else given
    if named is None:
        problem = f"{keyword('control')} is missing. Choose from {quoted(arms, 8)}."
        raise DataError(problem, {"control": arms})
    return find_label("arm", named, arms)


def balance_of(
    covariates: Covariates, divisions: Sequence[tuple[Any, Groups]], arm: Ints, arms: int
) -> dict[Any, ChiSquare]:
    """Whether the arms are alike in each column, adjusted for the number of columns."""
    tests = {}
    for name, band, ordered in chain(covariates.bands(), ((n, g[0], False) for n, g in divisions)):
        if name not in tests:
            counts = np.bincount(band * arms + arm, minlength=(band.max() + 1) * arms)
            counts = (counts := counts.reshape(-1, arms))[counts.any(axis=1)]
            rarest_first = counts[np.argsort(counts.sum(axis=1), kind="stable")]
            tests[name] = balance_test(well_filled(counts)) if ordered else ramp_test(rarest_first)
    return dict(zip(tests, holm(list(tests.values())), strict=True))


def count_baseline_bands(store: Store, arms: Grouping) -> Ints:
    """Count the customers in ascending narrow bands of their baseline, with a column per arm."""
    extent = store.reduce(lambda cells: float(cells.baseline.max(initial=0)), max)
    return counted(store, arms, lambda cells: assign_bands(cells.baseline.clip(0), 0, extent))[1]


def assigned(panel: Panel, arm: str) -> Panel:
    """The customers whose arm is known regardless of what they did after the origin."""
    if not checked(panel).origin:
        raise DataError(
            f"An experiment needs a panel with an {keyword('origin')}: without one it holds only "
            f"those who bought. Give everyone assigned as {keyword('roster')}, and its column of "
            f"assignment dates as {keyword('origin')}."
        )
    labels, codes = known_before(panel, [arm])
    if MISSING not in labels:
        return panel

    def known(cells: Cells) -> Bools:
        return np.asarray(codes(cells) != labels.index(MISSING))

    unknown = panel.store.reduce(lambda cells: int((~known(cells)).sum()), add)
    if not unknown:
        return panel
    advice = "Give a roster with every assigned customer and their arm."
    if not panel.store.reduce(lambda cells: bool(known(cells).any()), max):
        raise DataError(
            f'Nobody\'s "{arm}" is known from before the origin, and an arm taken from later '
            f"orders would count only those who bought. {advice}"
        )
    detail = f'"{arm}" is empty, or known only because they bought later. {advice}'
    line = AuditLine("customers left out: no arm", unknown, detail, notable=True)
    return replace(panel, lines=(*panel.lines, line)).only(known, "Those with an arm")


def known_before(panel: Panel, by: Sequence[str]) -> Grouping:
    """Groups in which a label that only a later order revealed counts as missing.

    The treatment may have caused that order, so such a label would undo the randomisation.
    """
    labels, codes = grouping = panel.grouping(by)
    wanted = {panel.attribute(name) for name in by}
    if not panel.store.reduce(lambda cells: bool(wanted & set(cells.kept)), max):
        return grouping
    labels = tuple(dict.fromkeys([*labels, MISSING]))
    return Grouping(labels, lambda c: np.where(c.seen_before, codes(c), labels.index(MISSING)))


def planned_shares(split: Any, arms: tuple[Any, ...]) -> Floats:
    """Each arm's part of the planned `split`, on any scale."""
    if split is None:
        return np.ones(len(arms))
    if hasattr(split, "items"):
        given = {find_label("arm", label, arms): share for label, share in split.items()}
        split = [given[place] for place in sorted(given)]
    shares = list(split) if np.iterable(split) else []
    if len(shares) != len(arms) or not all(is_amount(share) and share > 0 for share in shares):
        example = {label: round(1 / len(arms), 2) for label in arms}
        raise DataError(
            f"The split needs a share above 0 for each arm, such as {keyword('split', example)}."
        )
    return np.array(shares, float)


def check_cost_of_share(costs: Iterable[float], effect: str, one: str) -> None:
    """Refuse a cost that no change in a chance could repay, as one in money would be."""
    if (dearest := max(map(abs, costs))) >= 1:
        raise DataError(
            f"The cost is {dearest:g}, but {effect} is a probability. Divide it by what "
            f"one more {one} is worth: 5 against 250 is {keyword('cost', 0.02)}."
        )
