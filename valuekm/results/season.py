"""`Season`: the calendar effects that a value curve found in its log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.season import season_spec
from valuekm.core.arrays import Ints
from valuekm.core.groups import ALL, GROUPS_SHOWN
from valuekm.core.periods import Rhythm, day_text
from valuekm.estimators.season import Calendar
from valuekm.estimators.survival import normal_quantile
from valuekm.results.display import Block, Figure, Shown, Text
from valuekm.results.result import label_column
from valuekm.results.sentences import said

if TYPE_CHECKING:
    import altair as alt

#: The log's first period holds only first orders, which say nothing of the calendar.
_FIRST = 1


@dataclass(frozen=True, eq=False, repr=False)
class Season(Shown):
    """How busy each calendar period was, once customers' ages and cohorts are allowed for."""

    #: The whole log's under "all", if it has one, and those of groups that have their own.
    calendars: Mapping[Any, Calendar]
    rhythm: Rhythm
    period: str
    level: float

    def to_frame(self) -> pd.DataFrame:
        """`group`, `date` (the middle of a period), `effect`, `lower`, `upper` and `observed`.

        An effect of 2 is twice the usual value. Periods that are not observed are still to come.
        """
        frames = []
        for group, (effect, errors) in self.calendars.items():
            factor = np.exp(normal_quantile(self.level) * np.linalg.norm(errors, axis=1) / effect)
            columns = {
                "group": label_column([group], len(effect)),
                "date": self._days.astype("datetime64[D]").astype("datetime64[s]"),
                "effect": effect,
                "lower": effect / factor,
                "upper": effect * factor,
                "observed": np.arange(len(effect)) < self._observed,
            }
            frames.append(pd.DataFrame(columns)[_FIRST:])
        return pd.concat(frames, ignore_index=True)

    @property
    def headline(self) -> str:
        """The quietest and the busiest period, in a sentence."""
        own = len(self.calendars) - (ALL in self.calendars)
        groups = "One group has" if own == 1 else f"{own:,} groups have"
        if ALL not in self.calendars:
            return f"{groups} a season, though the log as a whole shows none."
        effect, days = self.calendars[ALL].effect[_FIRST : self._observed], self._days[_FIRST:]
        # The usual level is the median, so one extreme may be no more than noise around it.
        size = np.abs(np.log(effect))
        first, *second = (
            (effect[at], day_text(days[at]))
            for at in (effect.argmax(), effect.argmin())
            if 3 * size[at] >= size.max()
        )
        daily = self.period == "day"
        near = "on" if daily else "around"
        other = "".join(f", and {times:.2f} times {near} {day}" for times, day in second)
        answer = [
            f"The log has a season or a passing spell: value was {first[0]:.2f} times the usual "
            f"{when} {first[1]}{other}."
            for when in ("on" if daily else f"in the {self.period} around", near)
        ]
        flat = "a sharp peak looks flatter here"
        why = f"{flat}, as each customer's {self.period}s start on their own date"
        differ = f"{groups.lower()} a different season" if own else ""
        return said(answer, [why, flat] if self.rhythm.straddle > 0.1 else "", differ).headline

    @property
    def swing(self) -> float:
        """How far the effects observed stray from the usual level, as a share of it."""
        effects = np.array([each.effect[: self._observed] for each in self.calendars.values()])
        return float(np.abs(effects - 1).max())

    def chart(self) -> "alt.LayerChart":
        """An Altair chart of the effects, with those assumed for the periods to come."""
        return as_chart(self.figure().make_spec())

    def figure(self) -> Figure:
        """What `chart` draws, as a block for `show`."""
        frame = self.to_frame()
        shown = frame[frame["group"].isin(list(self.calendars)[:GROUPS_SHOWN])]
        return Figure(lambda: season_spec(shown, period=self.period, level=self.level))

    def blocks(self) -> list[Block]:
        return [Text(self.headline, tone="headline"), self.figure()]

    @property
    def _observed(self) -> int:
        return (len(next(iter(self.calendars.values())).effect) + 1) // 2

    @property
    def _days(self) -> Ints:
        steps = np.arange(1 - self._observed, self._observed)
        return np.asarray((self.rhythm.latest + steps * self.rhythm.days).round(), np.int64)
