"""A panel's customers as an experiment's columns: what was known of them, and their guardrails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from valuekm.analyses.arms import Design
from valuekm.analyses.metrics import Asked, check_fit, estimates_of, guardrails_of
from valuekm.core.arrays import Floats, Ints
from valuekm.core.errors import DataError, quoted
from valuekm.core.keywords import keyword
from valuekm.core.options import OF_ORDERS, OF_SUBSCRIPTIONS
from valuekm.data.customers import outcomes
from valuekm.data.customers.cells import Cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.store import Grouping, Store
from valuekm.data.reader.groups import Groups
from valuekm.data.reader.tables import open_table
from valuekm.data.subjects.covariates import Covariates, read_covariates, subgroups_of
from valuekm.data.subjects.outcomes import read_outcome
from valuekm.estimators.means import Tally, fit_slopes, tally
from valuekm.results.metrics import Estimates, Metric
from valuekm.results.panel import Panel

_WORDS = {
    "value": "value per customer",
    "buyers": "the share who buy",
    "subscribers": "the share who still subscribe",
}


@dataclass(frozen=True, eq=False)
class Known:
    """What was known of customers before their origin: their past, and some attributes."""

    #: Whether the log has any time before the origin.
    has_past: bool
    covariates: Covariates
    divisions: list[tuple[Any, Groups]]

    @classmethod
    def of(cls, panel: Panel, adjust: Sequence[Any], subgroups: Sequence[Any] = ()) -> "Known":
        has_past = bool(panel.clock and panel.clock.baseline)
        if not (adjust or subgroups):
            return cls(has_past, Covariates(), [])
        cells = panel.store.cells("adjust" if adjust else "subgroups")
        own = {"baseline"} - set(panel.attributes)
        names = {
            name: name if name in own else panel.attribute(name) for name in (*adjust, *subgroups)
        }
        frame = cells.columns([name for name in names.values() if name not in own])
        frame = frame.assign(**dict.fromkeys(own, _round_sums(cells.baseline)))
        for name in set(frame) & set(cells.kept):  # a later order may be the treatment's doing
            frame[name] = frame[name].where(cells.seen_before)
        table = replace(open_table(frame), numbered=False)
        covariates = read_covariates(table, [names[name] for name in adjust])
        return cls(
            has_past, covariates, [(names[n], subgroups_of(table, names[n])) for n in subgroups]
        )

    def terms(self, cells: Cells) -> Callable[[slice], list[NDArray[Any]]]:
        past = cells.past if self.has_past else []
        return lambda rows: [*(column[rows] for column in past), *self.covariates.terms(rows)]

    def tally(self, cells: Cells, cell: Ints, arms: int, more: Sequence[NDArray[Any]]) -> Tally:
        """The terms and some more columns in each arm. Customers in cell `arms` are left out."""
        terms = self.terms(cells)
        found = tally(lambda rows: [*terms(rows), *(each[rows] for each in more)], cell, arms + 1)
        return found.cells(slice(arms))

    def foretelling(self, panel: Panel, arms: Grouping, periods: int) -> tuple[Store, float]:
        """The customers with a forecast of their value for a baseline, and the fit's `overfit`.

        The forecast is the regression's, so adjusting for it alone is adjusting for every term.
        """
        k = len(arms.labels)

        def work(cells: Cells) -> Tally:
            pace = outcomes.value_to(cells, periods) / cells.last.clip(1, periods)
            return self.tally(cells, np.where(cells.last > 0, arms.codes(cells), k), k, [pace])

        if not (self.has_past or self.covariates.features):
            return panel.store, 1.0
        found = panel.store.reduce(work, Tally.joined)
        fit = fit_slopes(found, found.mean.shape[1] - 1)
        if self.covariates.features:
            check_fit(fit)
        elif fit.overloaded:  # so few can bear only the baseline itself
            return panel.store, 1.0
        *x, y = found.n @ found.mean / found.n.sum()
        slopes = fit.slopes[:, 0]

        def change(cells: Cells) -> Cells:
            pairs = zip(slopes, self.terms(cells)(slice(None)), strict=True)
            foretold = sum(
                (b * term for b, term in pairs), np.full(len(cells.last), y - x @ slopes)
            )
            return outcomes.with_baseline(cells, foretold)

        return panel.store.changed(change), float(fit.overfit)


@dataclass(frozen=True)
class Outcomes:
    """A panel's guardrails, and where each of their columns comes from."""

    asked: Sequence[Asked]
    #: The name in the panel of each column: an attribute's, or one that `outcomes.totals` knows.
    names: Mapping[Any, Any]
    of_roster: frozenset[Any]

    @classmethod
    def of(cls, panel: Panel, design: Design) -> "Outcomes":
        offered = OF_SUBSCRIPTIONS if panel.recurring else OF_ORDERS
        own = [name for name in offered if name not in panel.attributes]
        wanted = set(own) - {"refunds"}
        asked = guardrails_of(design.guardrails, [*own, *panel.attributes], wanted)
        used = dict.fromkeys(name for each in asked for name in each.columns)
        names = {name: name if name in own else _attribute(panel, name, own) for name in used}
        roles = dict.fromkeys(names.values(), "an outcome") | {
            panel.attribute(design.arm): "the arm"
        }
        design.refuse_leaks(roles, lambda n: n if n == "baseline" else panel.attribute(n))
        if not (attributes := {names[name] for name in used if name not in own}):
            return cls(asked, names, frozenset())
        kept = panel.store.reduce(lambda cells: cells.kept, max)
        return cls(asked, names, frozenset(attributes - set(kept)))

    def measured(
        self, panel: Panel, arms: Grouping, known: Known, periods: int
    ) -> dict[Metric, Estimates]:
        """Each guardrail, among the customers who have finished the periods."""
        if not self.asked:
            return {}
        clock, k = panel.clock, len(arms.labels)
        assert clock is not None

        def work(cells: Cells) -> tuple[Tally, Floats]:
            cell = np.where(cells.last >= periods, arms.codes(cells), k)
            before, after = self._columns(cells, clock, periods)
            others = [np.count_nonzero((each != 0) & (each != 1)) for each in after]
            return known.tally(cells, cell, k, [*before * known.has_past, *after]), np.array(others)

        found, others = panel.store.reduce(work, lambda a, b: (a[0].joined(b[0]), a[1] + b[1]))
        fit = fit_slopes(found, found.mean.shape[1] - len(self.names))
        fit = fit.unused() if fit.overloaded else fit
        measured, order = {}, list(self.names)
        for asked in self.asked:
            places, name = tuple(map(order.index, asked.columns)), self.names[asked.columns[0]]
            own = name not in panel.attributes
            if own and name == "refunds" and not found.mean[:, places[0] - len(order)].any():
                _refuse_without_refunds(panel)
            answer = name in self.of_roster or (own and name in ("buyers", "subscribers"))
            metric = asked.metric(
                rate=answer and not others[places[0]],
                member="customer",
                currency=panel.currency if own and name in ("value", "refunds") else "",
            )
            if own and name in _WORDS and len(places) == 1:
                metric = replace(metric, quantity=_WORDS[name])
            measured[metric] = estimates_of(found, fit, places, arms.labels)
        return measured

    def _columns(self, cells: Cells, clock: Clock, periods: int) -> tuple[list[Any], list[Any]]:
        """What can be known of the guardrails from before the origin, and the guardrails."""
        before, after = [], []
        for name in self.names.values():
            if name not in self.of_roster:
                then, now = outcomes.totals(cells, clock, name, periods)
                before.append(then)
            elif len(cells.last):
                roster = replace(open_table(cells.columns([name])), numbered=False)
                now = read_outcome(roster, name).numbers
            else:
                now = np.empty(0)
            after.append(now)
        return before, after


def _round_sums(sums: Floats) -> Floats:
    """Keep 12 digits of the largest, so that rounding error does not split a subgroup in two."""
    return sums.round(11 - int(np.log10(np.abs(sums).max(initial=0) or 1)))


def _attribute(panel: Panel, name: Any, own: Sequence[str]) -> Any:
    try:
        return panel.attribute(name)
    except DataError:
        raise DataError(
            f'No guardrail "{name}". This panel has {quoted(own, 4)} and the columns of its '
            f"roster. For an amount in the log, build it with {keyword('keep', [name])}."
        ) from None


def _refuse_without_refunds(panel: Panel) -> None:
    """No refund at all is a sign that they are recorded in some other way."""
    if not panel.store.reduce(lambda cells: bool((cells.rows.value < 0).any()), max):
        raise DataError(
            '"refunds" are the negative amounts of the log, and it has none. If they are in a '
            f"column of their own, give that to {keyword('keep')} and name it as the guardrail."
        )
