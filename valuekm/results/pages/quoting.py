"""Curves as a page may show them: with no tiny group, and all at one horizon."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from valuekm.core.errors import DataError, spelling
from valuekm.core.options import Options
from valuekm.results import privacy
from valuekm.results.comparison import Comparison
from valuekm.results.curves import Curves
from valuekm.results.display import Text


class Withheld(Comparison[Curves]):
    """In place of a comparison that would show a tiny group. It is false, and has no figures."""

    treated, _risk_sets = (), None
    headline = verdict = "The groups are too small to be compared."

    def __bool__(self) -> bool:
        return False

    def grid(self, *_: Any, **__: Any) -> Any:
        return Text("")

    figure = hazard_grid = grid


@dataclass
class Quoting:
    """A step is among the calls that the page prints if its result is given a `name`."""

    options: Options
    call: Callable[..., Any]
    each: bool
    horizon: float | None
    #: Why there is no comparison, if the reader might have expected one.
    uncompared: str = ""

    def permitted(self, curves: Curves, name: str = "") -> Curves:
        """Every group that a page may show."""
        members = sum(curves.sizes.values())
        if self.each:
            privacy.check_size(
                members, f"Only {members:g} can be followed", "Choose larger groups."
            )
        privacy.check_not_ids("by", curves.by, len(curves.groups), members, self.options)
        keep = self.options.control if curves.groups[1:] else None
        return self._step(name, curves.withheld, privacy.FEWEST, keep=keep)

    def quoted(self, curves: Curves, name: str = "") -> Curves:
        """The same, with the headline and tables at the page's horizon if it has one."""
        shown, horizon = self.permitted(curves, name), self.horizon
        if horizon is None:
            return shown
        curves.check_horizon(horizon, math.inf)
        # Money over 12 months is that of months 0 to 11, which is as far as a share then goes.
        each = shown.curves.values()
        last = max(c.end if curves.measure.share else c.longest_horizon for c in each)
        if not curves.kind.of_events and last < horizon <= curves.longest_horizon:
            horizon = last
        return self._step(name, shown.quoted_at, horizon)

    def largest(self, shown: Curves) -> Curves:
        """The groups that charts and tables have room for, the control among them."""
        control = spelling(self.options.control)
        return shown.largest(next((g for g in shown.groups if spelling(g) == control), None))

    def compare(
        self, whole: Curves, shown: Curves, control: Any = None, horizon: float | None = None
    ) -> Comparison[Curves] | None:
        """The `shown` groups compared, by the page's options or else by these.

        None if there is nothing to compare and nobody asked to.
        """
        asked = self.options.given(["control", "horizon"])
        alone, named = len(shown.groups) == 1, set(map(spelling, shown.groups))
        if shown.least and (alone or ("control" in asked and spelling(asked.control) not in named)):
            if not whole.least:
                whole.label(asked.control)  # refuses one that is misspelt
            return Withheld(shown, asked.control, asked.horizon or shown.landmark or 0, shown.lines)
        if alone and "control" not in asked:
            return None
        usual = {
            "control": control if control in shown.groups else None,
            "horizon": horizon or self.horizon,
        }
        wanted = bool(self.options.desirable) and whole.kind.of_events
        try:
            comparison: Comparison[Curves] = self.call(
                "comparison", shown.compare, **usual | asked, desirable=wanted
            )
        except DataError:
            if horizon is not None:
                return self.compare(whole, shown, control)
            if alone or asked.get("horizon", 0) > whole.longest_horizon:
                raise
            self.uncompared = "The groups are not compared: no two can be, at this horizon."
            return None
        return comparison

    def _step(self, name: str, method: Callable[..., Curves], *values: Any, **more: Any) -> Curves:
        curves: Curves = (
            self.call(name, method, *values, **more) if name else method(*values, **more)
        )
        return curves
