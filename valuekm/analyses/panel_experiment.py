"""An experiment on a panel's money."""

from collections.abc import Sequence
from dataclasses import replace
from operator import add
from typing import Any

import numpy as np

from valuekm.analyses.arms import Design, assigned, balance_of, count_baseline_bands, known_before
from valuekm.analyses.metrics import Parts, main_sign
from valuekm.analyses.panel_metrics import Known, Outcomes
from valuekm.analyses.value import customer_value
from valuekm.core.arrays import Ints
from valuekm.core.audit import AuditLine
from valuekm.core.errors import DataError
from valuekm.core.periods import Period, day_date, whole_periods
from valuekm.data.customers.store import Grouping, Store, entries
from valuekm.data.customers.sums import group_sums
from valuekm.estimators.experiments import (
    arm_moments,
    balance_test,
    ramp_test,
    running_weights,
    split_test,
)
from valuekm.estimators.value import ValueCurve
from valuekm.results.effects import Assignment
from valuekm.results.metrics import Cut, Estimates, Metric
from valuekm.results.panel import Panel
from valuekm.results.panel_experiment import PanelExperiment, arms_of, well_observed


def panel_experiment(panel: Panel, design: Design, horizon: Any, final: bool) -> PanelExperiment:
    horizon = whole_periods("horizon", horizon)
    panel = assigned(panel, design.arm)
    assert panel.clock is not None
    arms = panel.grouping([design.arm])
    design = design.settled(arms.labels)
    outcomes = Outcomes.of(panel, design)
    known = Known.of(panel, design.adjust, design.subgroups)
    assignment, finished = _assignment(panel, arms, design, horizon, known)

    curves = customer_value(panel, by=design.arm, level=design.level)
    reached = [curves.curves[g].longest_horizon if g in curves.curves else 0 for g in arms.labels]
    if min(reached) < 1:
        raise DataError(
            f'Arm "{arms.labels[reached.index(0)]}" has no finished {panel.period} to compare yet. '
            f"Everyone will have reached the horizon on {assignment.complete}."
        )
    ripe = int(min(horizon, *reached, well_observed(curves)))
    usable, lines = max(ripe, 1), panel.lines + known.covariates.lines
    if usable < horizon:
        detail = f"The horizon is {horizon}, but too few in some arm have got further."
        lines += (AuditLine("periods compared", usable, detail),)

    store, overfit = known.foretelling(panel, arms, usable)
    plain = arms_of(curves)
    foretold = plain if store is panel.store else _curves(store, arms, plain[0])

    def totals(adjusted: Sequence[ValueCurve], raw: Sequence[ValueCurve]) -> Estimates:
        weights = running_weights([usable])
        both = arm_moments(adjusted, weights, overfit), arm_moments(raw, weights, None)
        return Estimates._make(dict(zip(arms.labels, each, strict=True)) for each in both)

    def cut(name: Any, division: Grouping) -> Cut:
        (labels, codes), k = division, len(arms.labels)
        sizes = panel.store.reduce(lambda c: np.bincount(codes(c), minlength=len(labels)), add)
        place = (parts := Parts.of(labels, sizes, k)).place
        cells = tuple(range(len(parts.sizes) * k))
        own = _curves(
            store, Grouping(cells, lambda c: place[codes(c)] * k + arms.codes(c)), plain[0]
        )

        def find(which: slice) -> Estimates | None:
            whole = all(arm.size and arm.longest_horizon >= usable for arm in own[which])
            return totals(own[which], own[which]) if whole else None

        return Cut(name, parts.sizes, parts.each(k, find))

    divisions = [(name, _fixed(*groups)) for name, groups in known.divisions]
    if design.by:
        divisions.insert(0, (" / ".join(map(str, design.by)), known_before(panel, design.by)))
    measure = curves.measure
    quantity = f"{measure.quantity.lower()} over {measure.span(usable)}"
    metric = Metric("value", quantity, main_sign(None, design.better)[0], currency=measure.currency)
    return PanelExperiment(
        curves=curves,
        horizon=usable,
        lines=lines,
        planned_horizon=horizon,
        assignment=assignment,
        interim=not (finished or (final and ripe == horizon)),
        ripe=ripe == horizon,
        foretold=foretold,
        overfit=overfit,
        money=not panel.counting,
        member=measure.members.removesuffix("s"),
        guarded=outcomes.measured(panel, arms, known, usable),
        **design.figures(metric, totals(foretold, plain), [cut(*each) for each in divisions]),
    )


def _assignment(
    panel: Panel, arms: Grouping, design: Design, horizon: int, known: Known
) -> tuple[Assignment, bool]:
    """The checks on the arms, and whether everyone has reached the horizon."""
    assert panel.clock is not None
    days, counts = entries(panel.store, arms)
    period, sizes, balance = panel.clock.period, counts.sum(axis=0), {}
    # `as_of` must reach this day, the last of the latest customer's last period.
    complete = int(period.boundary(panel.clock.anchor(days[-1]), horizon)) - 1
    if design.adjust or design.subgroups:
        arm = arms.codes(panel.store.cells("adjust"))
        balance = balance_of(known.covariates, known.divisions, arm, len(sizes))
    assignment = Assignment(
        dict(zip(arms.labels, sizes.tolist(), strict=True)),
        design.split,
        split_test(sizes, np.array(list(design.split.values()))),
        ramp_test(_by_entry_period(days, counts, period)),
        day_date(complete),
        balance_test(count_baseline_bands(panel.store, arms)),
        balance,
    )
    return assignment, complete <= panel.clock.as_of


def _curves(store: Store, grouping: Grouping, like: ValueCurve) -> list[ValueCurve]:
    """Each group's curve, fitted `like` a whole arm."""
    return [replace(like, sums=table) for table in group_sums(store, grouping, "all")[0]]


def _fixed(codes: Ints, labels: tuple[Any, ...]) -> Grouping:
    return Grouping(labels, lambda cells: codes)


def _by_entry_period(days: Ints, counts: Ints, period: Period) -> Ints:
    """Counts by period of entry; by day if entry took too few periods to show a ramp."""
    entered = period.elapsed(days[0], days)
    if entered[-1] < 2:
        return counts
    return np.add.reduceat(counts, np.unique(entered, return_index=True)[1])
