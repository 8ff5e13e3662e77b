"""From a table or a panel to the subjects of the arms to compare."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from valuekm.analyses.arms import assigned, count_baseline_bands, find_control, planned_shares
from valuekm.analyses.value import customer_value
from valuekm.core.arrays import Floats, Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, find_label, quoted, spelling
from valuekm.core.groups import MISSING
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure
from valuekm.core.options import listed
from valuekm.data import meaning
from valuekm.data.currencies import detect_currency
from valuekm.data.customers.cells import Cells
from valuekm.data.reader.tables import Table, open_table
from valuekm.data.subjects import naming
from valuekm.data.subjects.durations import Durations, read_durations, read_subjects
from valuekm.data.subjects.features import Feature, read_features, refuse_echoes
from valuekm.data.subjects.outcomes import read_outcome
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.experiments import STRICT, balance_test, ramp_test
from valuekm.estimators.records import without_noise
from valuekm.results.curve_notes import season
from valuekm.results.panel import Panel
from valuekm.results.panel_experiment import arms_of
from valuekm.targeting.trial import Trial

BASELINE = "baseline"
#: What `Panel.customers` knows of a customer only after the origin.
_OUTCOMES = ("value", "last_period")
#: A column with more labels than this is seldom one of arms, so they must then be named.
_MOST_UNNAMED = 10
#: In place of the number of an arm: a subject is in one that is not compared, or in none.
_OTHER, _NONE = -1, -2


@dataclass(frozen=True)
class Arms:
    """The column of arms, and those to compare."""

    column: Hashable
    control: Any
    treated: Any
    #: Once read, every arm in the data.
    labels: tuple[Any, ...] = ()

    @property
    def compared(self) -> tuple[Any, ...]:
        """Once read, the control and then the treated arms."""
        return (self.control, *self.treated)

    def shares(self, split: Any) -> Floats:
        """Each compared arm's planned share of them all."""
        shares = planned_shares(split, self.labels)[list(map(self.labels.index, self.compared))]
        return np.asarray(shares / shares.sum())

    def read(self, table: Table) -> tuple["Arms", Ints]:
        """The labels as the data spell them, and each row's place among those compared."""
        codes, labels = table.groups([self.column])
        known = [label for label in labels if label != MISSING]
        control = find_control(self.control, known)
        others = [place for place in range(len(known)) if place != control]
        if not others:
            raise DataError(
                f'"{self.column}" holds only the control arm, "{known[control]}". Uplift needs a '
                "treated arm too."
            )
        treated = self._named(known) or others
        if not listed(self.treated) and len(known) > _MOST_UNNAMED:
            raise DataError(
                f'"{self.column}" holds {len(known):,} arms. If so many are meant, list them as '
                f"{keyword('treated')}; or choose among {quoted([known[i] for i in others], 8)}.",
                {"treated": [known[i] for i in others]},
            )
        if control in treated:
            raise DataError(
                f'The treated and the control arm are both "{known[control]}". Name different arms.'
            )
        place = np.append(np.full(len(known), _OTHER), _NONE)
        place[[control, *treated]] = np.arange(1 + len(treated))
        spelled = Arms(self.column, known[control], [known[i] for i in treated], tuple(known))
        return spelled, place[codes]

    def _named(self, known: Sequence[Any]) -> list[int]:
        names = listed(self.treated)
        # A flag is split at its commas, though they may be part of one arm's name.
        for whole in (joint.join(map(str, names)) for joint in (",", ", ") if names[1:]):
            names = [whole] if spelling(whole) in map(spelling, known) else names
        return list(dict.fromkeys(find_label("arm", name, known) for name in names))


@dataclass(frozen=True, eq=False)
class Subjects:
    """A trial, with what is needed to speak of it in the user's terms."""

    trial: Trial
    arms: Arms
    features: tuple[Feature, ...]
    measure: Measure
    lines: Audit
    index: "pd.Index[Any]"
    places: Ints
    #: How many of a panel's customers in these arms have yet to reach the horizon.
    pending: int = 0
    #: Whether a panel's arms spent alike before the origin.
    baseline: ChiSquare | None = None
    #: Whether a plain value is yes or no.
    rate: bool = False


def from_table(
    data: object, arms: Arms, features: Sequence[Hashable], columns: Mapping[str, Any], **how: Any
) -> Subjects:
    """`columns` names the time, event and id; `how` has the rest of `read_durations`' options."""
    table = _opened(data, {**columns, "arm": arms.column}, features)
    arms, arm, found = _in_arms(table, arms, read_durations(table, **columns, **how))
    described, x, lines = read_features(table.take(found.positions), features)
    refuse_echoes(zip((f.name for f in described), x.T, strict=True), found.event, "features")
    levels = tuple(feature.codes for feature in described)
    spared = found.competing if found.competing is not None and found.competing.any() else None
    ended = found.event | (False if spared is None else spared)
    trial = Trial(x, levels, arm, without_noise(found.time), ended, competing=spared)
    named = naming.measure(table, {**columns, **how}, found.unit)
    clock = f"{found.unit.capitalize()}s" if found.unit else "Time"
    measure = replace(named, name="Policy curves", clock=clock)
    lines = (*table.audit, *found.lines, *lines)
    return Subjects(trial, arms, described, measure, lines, table.index, found.positions)


def from_values(
    data: object,
    arms: Arms,
    features: Sequence[Hashable],
    value: Hashable,
    id: Hashable | None,
    currency: str | None,
) -> Subjects:
    """A plain value is known at once: everyone's time is 0, and nobody has an event."""
    table = _opened(data, {"outcome": value, "id": id, "arm": arms.column}, features)
    arms, arm, found = _in_arms(table, arms, read_subjects(table, id))
    used = table.take(found.positions)
    outcome = read_outcome(used, value)
    described, x, lines = read_features(used, features)
    refuse_echoes(zip((f.name for f in described), x.T, strict=True), outcome.numbers, "features")
    levels = tuple(feature.codes for feature in described)
    trial = Trial(x, levels, arm, found.time, found.event, value=outcome.numbers.astype(float))
    currency = detect_currency(table, value) if currency is None and not outcome.rate else currency
    measure = Measure("", str(table.find(value)), "", share=outcome.rate, currency=currency or "")
    measure = replace(measure, members=f"{naming.member(table, id)}s")
    read, kept = AuditLine("rows read", len(table)), AuditLine("rows used", len(used))
    lines = (*table.audit, read, *found.left_out, kept, *found.notes, *lines)
    places = found.positions
    return Subjects(trial, arms, described, measure, lines, table.index, places, rate=outcome.rate)


def _opened(data: object, columns: Mapping[str, Any], features: Sequence[Hashable]) -> Table:
    """A table with a row per subject, in which no feature has another role."""
    roles = {role: name for role, name in columns.items() if name is not None}
    table = open_table(data, [*roles.values(), *features])
    named = {table.find(name): role for role, name in roles.items()}
    _refuse_leaks([table.find(name) for name in features], named)
    if "outcome" in roles and "id" not in roles:  # it may be an order log
        meaning.check_people(table, None)
    else:
        meaning.check_subjects(table, [], repeats="id" in roles)
    return table


def _in_arms(table: Table, arms: Arms, found: Durations) -> tuple[Arms, Ints, Durations]:
    """The rows that are in the compared arms, and the number of each one's arm."""
    arms, arm = arms.read(table)
    found = found.without(arm[found.rows] == _NONE, "rows with no arm", f'"{arms.column}" is empty')
    found = found.without(arm[found.rows] == _OTHER, "rows in other arms", _only(arms))
    return arms, arm[found.rows], found


def from_panel(panel: Panel, arms: Arms, features: Sequence[Hashable], horizon: int) -> Subjects:
    """Features are attributes, or "baseline": the value per period before the origin."""
    panel = assigned(panel, str(arms.column))
    own = [name for name in (BASELINE, *_OUTCOMES) if name not in panel.attributes]
    features = [name if name in own else panel.attribute(name) for name in features]
    arms = replace(arms, column=panel.attribute(arms.column))
    _refuse_leaks(features, {arms.column: "arm"} | {n: "outcome" for n in _OUTCOMES if n in own})

    cells = panel.store.cells("uplift")
    frame, lines = _attributes(cells, arms.column, features, own)
    lines = panel.lines + lines
    order = cells.order[cells.last[cells.order] >= 0]
    table = open_table(frame.iloc[order])
    arms, arm = arms.read(table)
    other = arm < 0
    early = ~other & (cells.last[order] < 1)
    unusable = (
        (
            other,
            "customers left out: other arms",
            f"As {_only(arms)}, another arm may do better than any policy here.",
        ),
        (early, "customers left out: too new", "No period since their origin has finished."),
    )
    lines += tuple(
        AuditLine(i, rows.sum(), d, notable=True) for rows, i, d in unusable if rows.any()
    )
    places = np.flatnonzero(~other & ~early)
    if not len(places):
        raise DataError("No period since the origin has finished. Wait, or use shorter periods.")

    money = np.zeros((len(cells.last), min(horizon + 1, panel.periods)))
    for at, block in cells.placed():
        inside = block.period < money.shape[1]
        money[at][block.customer[inside], block.period[inside]] = block.value[inside]
    # One whose own follow-up has ended is not waited for.
    due = cells.last if panel.clock is None else panel.clock.last(cells.start)
    pending = int((~other & (due[order] < horizon)).sum())
    if pending:  # those seen in a period stand in for the others, who will meet another season
        curves = customer_value(panel)
        money *= arms_of(curves)[0].exposure()[: money.shape[1]]
        lines += season(curves)
    described, x, feature_lines = read_features(table.take(places), features)
    levels, rows = tuple(feature.codes for feature in described), order[places]
    _refuse_ramp(cells.start[rows], arm[places])
    last = cells.last[rows].astype(float)
    trial = Trial(x, levels, arm[places], last, np.zeros(len(rows), bool), money[rows])
    measure = panel.measure("Policy curves", "Value per customer", share=False)
    index = pd.Index(cells.ids.take(order).to_pandas(), name="customer")
    grouping = panel.grouping([arms.column])
    compared = [grouping.labels.index(label) for label in arms.compared]
    alike = balance_test(count_baseline_bands(panel.store, grouping)[:, compared])
    lines += feature_lines
    return Subjects(trial, arms, described, measure, lines, index, places, pending, alike)


def _attributes(
    cells: Cells, arm: Hashable, features: Sequence[Hashable], own: Sequence[str]
) -> tuple[pd.DataFrame, Audit]:
    """Each customer's arm, and their features as they were known before the origin."""
    frame = cells.columns([name for name in (arm, *features) if name not in own])
    frame = frame.assign(**{BASELINE: cells.baseline} if BASELINE in own else {})
    kept = [name for name in features if name in cells.kept]
    if not kept or cells.seen_before.all():
        return frame, ()
    for name in kept:  # the treatment may have caused the order that revealed them
        frame[name] = frame[name].where(cells.seen_before)
    detail = f"{quoted(kept)} would come from after the origin, and is taken as missing."
    count = (~cells.seen_before).sum()
    return frame, (AuditLine("customers with no earlier order", count, detail),)


def _refuse_ramp(start: Ints, arm: Ints) -> None:
    """Scores take everyone's chance of treatment to be the same, so a ramp would bias them all."""
    tenth = np.searchsorted(np.quantile(start, np.linspace(0.1, 0.9, 9)), start)
    counts = np.zeros((10, arm.max() + 1), np.int64)
    np.add.at(counts, (tenth, arm), 1)
    if arm.any() and counts.sum(axis=0).all() and ramp_test(counts).p_value < STRICT:
        raise DataError(
            "The arms' shares changed during entry, as in a ramp, so the arms differ in when their "
            "customers joined. Keep in the roster only those assigned while the split was steady."
        )


def _only(arms: Arms) -> str:
    return f'only {quoted(arms.treated, most=8)} and "{arms.control}" are compared'


def _refuse_leaks(features: Sequence[Hashable], roles: Mapping[Hashable, str]) -> None:
    for name in features:
        if name in roles:
            raise DataError(
                f'"{name}" is the {roles[name]}, and cannot be a feature. Features describe a '
                f"subject before treatment: remove it from {keyword('features')}."
            )
