"""An experiment on a table with a row per subject."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from valuekm.analyses.arms import Design, balance_of
from valuekm.analyses.metrics import (
    Asked,
    Parts,
    check_fit,
    columns_of,
    estimates_of,
    guardrails_of,
    main_sign,
)
from valuekm.analyses.subjects import renamed
from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.groups import MISSING
from valuekm.core.threads import on_threads
from valuekm.data import meaning
from valuekm.data.currencies import detect_currency
from valuekm.data.reader.groups import Groups
from valuekm.data.reader.tables import Table
from valuekm.data.subjects import naming
from valuekm.data.subjects.covariates import Covariates, read_covariates, subgroups_of
from valuekm.data.subjects.outcomes import Values, read_outcome
from valuekm.estimators.experiments import split_test
from valuekm.estimators.means import Slopes, Tally, fit_slopes, tally
from valuekm.results.effects import Assignment
from valuekm.results.experiment import Experiment
from valuekm.results.metrics import Cut, Estimates, Metric


@dataclass(frozen=True, eq=False)
class Subjects:
    """The rows that have an arm, and what is known of them from before assignment."""

    table: Table
    design: Design
    arm: Ints
    labels: tuple[Any, ...]
    lines: Audit
    #: What a row is, such as "customer".
    member: str

    @classmethod
    def read(
        cls, table: Table, design: Design, outcomes: Sequence[Any], id: Any, names: Any
    ) -> "Subjects":
        roles = {table.find(name): "an outcome" for name in outcomes}
        design.refuse_leaks(roles | {table.find(design.arm): "the arm"}, table.find)
        jobs: list[Callable[[], Any]] = [
            partial(meaning.check_people, table, id),
            partial(table.groups, [design.arm]),
        ]
        _, (codes, labels) = on_threads(operator.call, jobs, len(table))
        lines: Audit = (*table.audit, AuditLine("rows read", len(table), kind="rows"))
        if labels[-1] == MISSING and len(labels) > 1:
            known = codes < len(labels) - 1
            detail = f'"{design.arm}" is empty.'
            lines += (AuditLine("rows left out: no arm", (~known).sum(), detail, notable=True),)
            table, codes, labels = table.take(known), codes[known], labels[:-1]
        labels = renamed(labels, names)
        return cls(table, design.settled(labels), codes, labels, lines, naming.member(table, id))

    @cached_property
    def covariates(self) -> Covariates:
        return read_covariates(self.table, self.design.adjust)

    @cached_property
    def divisions(self) -> list[tuple[Any, Groups]]:
        """The segments, if there are any, and then each column's subgroups."""
        table, by = self.table, self.design.by
        crossed = (
            [(" / ".join(str(table.find(name)) for name in by), table.groups(by))] if by else []
        )
        return crossed + [(table.find(n), subgroups_of(table, n)) for n in self.design.subgroups]

    def cells(self) -> Iterator[tuple[Any, Parts, Ints]]:
        """For each of the divisions: its name, its parts, and each subject's part and arm."""
        arms = len(self.labels)
        for name, (codes, labels) in self.divisions:
            parts = Parts.of(labels, np.bincount(codes, minlength=len(labels)), arms)
            yield name, parts, (parts.place * arms).take(codes) + self.arm

    def assignment(self, counts: Ints) -> Assignment:
        design = self.design
        balance = balance_of(self.covariates, self.divisions, self.arm, len(self.labels))
        sizes = dict(zip(self.labels, counts.tolist(), strict=True))
        split = split_test(counts, np.array(list(design.split.values())))
        return Assignment(sizes, design.split, split, balance=balance)


@dataclass(frozen=True, eq=False)
class Readings:
    """Some plain metrics of the subjects, adjusted by one regression."""

    subjects: Subjects
    asked: Sequence[Asked]

    @cached_property
    def outcomes(self) -> dict[Hashable, Values]:
        names = list(dict.fromkeys(name for each in self.asked for name in each.columns))
        table = self.subjects.table
        found = on_threads(partial(read_outcome, table), names, len(table))
        return dict(zip(names, found, strict=True))

    @cached_property
    def arms(self) -> Tally:
        return self.tally(self.subjects.arm, len(self.subjects.labels), list(self.outcomes))

    @cached_property
    def fit(self) -> Slopes:
        fit = fit_slopes(self.arms, self.subjects.covariates.width)
        check_fit(fit)
        return fit

    def tally(self, cell: Ints, cells: int, names: Sequence[Hashable]) -> Tally:
        terms, outcomes = self.subjects.covariates.terms, [self.outcomes[n] for n in names]

        def columns(rows: slice) -> list[NDArray[Any]]:
            return [*terms(rows), *(outcome.numbers[rows] for outcome in outcomes)]

        return tally(columns, cell, cells)

    def measured(self, asked: Asked) -> tuple[Metric, Estimates]:
        first, table = asked.columns[0], self.subjects.table
        currency = detect_currency(table, first) if asked is self.asked[0] else ""
        metric = asked.metric(
            rate=self.outcomes[first].rate, member=self.subjects.member, currency=currency
        )
        estimates = self.estimates(self.arms, asked)
        if empty := [arm for arm, found in estimates.raw.items() if np.isnan(found.estimate)]:
            raise DataError(
                f'"{asked.columns[-1]}" adds up to nothing in arm "{empty[0]}", so there is no '
                f'ratio. Use "{first}" itself, or wait for more data.'
            )
        return metric, estimates

    def estimates(self, arms: Tally, asked: Asked) -> Estimates:
        places = tuple(map(list(self.outcomes).index, asked.columns))
        return estimates_of(arms, self.fit, places, self.subjects.labels)

    def cut(self, name: Any, parts: Parts, cell: Ints) -> Cut:
        """The first metric in each part, with the slopes of the whole."""
        main, arms = self.asked[0], len(self.subjects.labels)
        cells = self.tally(cell, len(parts.sizes) * arms, list(dict.fromkeys(main.columns)))
        found = parts.each(arms, lambda which: self.estimates(cells.cells(which), main))
        return Cut(name, parts.sizes, found)


def table_experiment(table: Table, design: Design, value: Any, id: Any, names: Any) -> Experiment:
    sign, assumed = main_sign(value, design.better)
    asked = [Asked(value, columns_of(value, table), sign), *guardrails_of(design.guardrails, table)]
    subjects = Subjects.read(table, design, [n for each in asked for n in each.columns], id, names)
    readings = Readings(subjects, asked)
    subjects.covariates.refuse_echoes(readings.outcomes[asked[0].columns[0]].numbers)
    (metric, estimates), *guarded = map(readings.measured, asked)
    return Experiment(
        lines=subjects.lines + subjects.covariates.lines + assumed,
        assignment=subjects.assignment(readings.arms.n.astype(np.int64)),
        guarded=dict(guarded),
        member=subjects.member,
        **subjects.design.figures(metric, estimates, [readings.cut(*c) for c in subjects.cells()]),
    )
