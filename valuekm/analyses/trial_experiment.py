"""An experiment on the time to an event."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from valuekm.analyses.arms import Design
from valuekm.analyses.metrics import Parts, guardrails_of, main_sign
from valuekm.analyses.subjects import read_subjects
from valuekm.analyses.survival import kaplan_meier
from valuekm.analyses.table_experiment import Readings, Subjects
from valuekm.core.arrays import Ints
from valuekm.core.errors import DataError, quoted
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.durations import Durations
from valuekm.estimators.incidence import IncidenceCurve
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import SurvivalCurve
from valuekm.results import comparison_text
from valuekm.results.metrics import Cut, Estimates, Metric
from valuekm.results.trial_experiment import TrialExperiment

#: With fewer before the horizon, a subgroup's interval is narrow only for want of events.
_FEWEST_EVENTS = 5


def trial_experiment(
    table: Table, design: Design, horizon: float, reading: Mapping[str, Any]
) -> TrialExperiment:
    """`reading` has the options with which `kaplan_meier` reads times and events."""
    asked = guardrails_of(design.guardrails, table)
    outcomes = [reading["time"], reading["event"], *(n for each in asked for n in each.columns)]
    outcomes = [name for name in outcomes if name is not None]
    subjects = Subjects.read(table, design, outcomes, reading["id"], reading["names"])
    table, design = subjects.table, subjects.design
    wanted = main_sign(None, design.better)[0] < 0

    def compared(**adjust: Any) -> Any:
        curves = kaplan_meier(table, by=design.arm, level=design.level, **reading, **adjust)
        if lost := [arm for arm in subjects.labels if arm not in curves.groups]:
            raise DataError(
                f"Nobody in {quoted(lost)} has both a time and an event. Check those rows."
            )
        return curves.compare(design.control, horizon, desirable=wanted)

    raw = compared()
    comparison = compared(adjust=design.adjust) if design.adjust else raw
    curves = comparison.curves
    sign = 1 if curves.kind.rising == wanted else -1
    quantity = f"the {comparison_text.quantity(comparison)}"
    metric = Metric(reading["time"], quantity, sign, unit=curves.measure.units, skewed=False)
    estimates = Estimates._make(
        {arm: each.curves.curves[arm].area_moments(horizon) for arm in subjects.labels}
        for each in (comparison, raw)
    )
    cuts = []
    if subjects.divisions:  # curves keep no rows, and only subgroups need them
        found = read_subjects(table, reading)
        cuts = [_cut(found, horizon, subjects.labels, *each) for each in subjects.cells()]
    sizes = np.array([raw.curves.sizes[arm] for arm in subjects.labels], int)
    few = {arm: "too few events" for arm in comparison.treated if raw.too_few_events(arm)}
    own = [line for line in comparison.all_lines if line not in subjects.lines]
    # The arms are randomised, and the curves never saw the rows without one.
    own = [line for line in own if line.kind not in ("assumption", "rows")]
    return TrialExperiment(
        lines=(*subjects.lines, *own),
        assignment=subjects.assignment(sizes),
        guarded=dict(map(Readings(subjects, asked).measured, asked)),
        member=curves.measure.members.removesuffix("s"),
        withheld=few | comparison.doubts,
        comparisons_of_curves=(comparison, raw),
        **design.figures(metric, estimates, cuts),
    )


def _cut(
    found: Durations, horizon: float, arms: tuple[Any, ...], name: Any, parts: Parts, cell: Ints
) -> Cut:
    """Each part's restricted means, from its own unadjusted curves."""
    used, group = np.unique(cell[found.rows], return_inverse=True)
    risk_sets = RiskSets.of(found.time, found.event, group=group, competing=found.competing)
    kind = SurvivalCurve if found.competing is None else IncidenceCurve
    areas = {
        code: kind.of(risk_sets, i, level=0.95, interval="plain").area_moments(horizon)
        for i, code in enumerate(used.tolist())
    }

    events = np.bincount(cell[found.rows][found.event & (found.time < horizon)])

    def find(which: slice) -> Estimates | None:
        own = {arm: areas[code] for code, arm in enumerate(arms, which.start) if code in areas}
        enough = len(own) == len(arms) and events[which].sum() >= _FEWEST_EVENTS
        return Estimates(own, own) if enough else None

    return Cut(name, parts.sizes, parts.each(len(arms), find))
