"""`Uplift`: whom to treat, and whether choosing is worth it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.forest import effects_spec
from valuekm.charts.uplift import budget_spec, gain_spec, who_spec
from valuekm.core.errors import DataError, one_of
from valuekm.estimators.survival import normal_quantile
from valuekm.results import uplift_tables as tables
from valuekm.results import uplift_text as text
from valuekm.results.curves import Curves
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.gains import Gains
from valuekm.results.kinds import MONEY, SURVIVAL
from valuekm.results.result import View
from valuekm.targeting.study import FOLLOW

if TYPE_CHECKING:
    import altair as alt

CHARTS = ("policy", "gain", "budget", "who")


@dataclass(frozen=True, eq=False, repr=False)
class Uplift(Gains):
    """Each subject's gain from treatment, and a verdict. Models are fitted as they are needed.

    >>> import valuekm as vk
    >>> how = {"time": "time", "event": "status", "horizon": 1826, "model": "tree"}
    >>> fit = vk.uplift(vk.datasets.colon(), arm="rx", features=["age", "nodes"], **how)
    >>> fit.decision, fit.best
    ('treat all', 'Lev+5FU')
    """

    @cached_property
    def policy(self) -> Curves:
        """Curves for "follow the model", and for giving everyone each arm."""
        kind = MONEY if self.study.goal.outcome == "money" else SURVIVAL
        caution = "" if self.sound else self.headline
        level = self.study.level
        return Curves(
            kind, self.measure, self.policies, self.lines, level, by=("Policy",), caution=caution
        )

    @property
    def headline(self) -> str:
        """The decision, in a sentence."""
        return text.headline(self)

    @property
    def explanation(self) -> str:
        """The average effect, and whether it varies."""
        return text.explanation(self)

    def chart(self, kind: str = "policy", **options: Any) -> "alt.LayerChart":
        """An Altair chart: each "policy", "gain" by share treated or by "budget", or "who" gains.

        The policy curves take the options of `Curves.chart`.
        """
        return as_chart(self.figure(kind, **options).make_spec())

    def figure(self, kind: str = "policy", **options: Any) -> Figure:
        """What `chart` draws, as a block for `show`."""
        goal, quantity = self.study.goal, text.gained(self)
        if one_of("chart", kind, CHARTS) == "policy" and not goal.is_plain:
            return self._curves(options)
        if options:
            raise DataError(f'The "{kind}" chart takes no options. Change it with Altair instead.')
        share, level = goal.is_share, self.study.level
        net = ", net of cost" if goal.costly else ""
        if kind == "who":
            title, note = f"Uplift in {quantity}{net}", tables.rules_caption(self)
            return Figure(
                lambda: who_spec(tables.net_rules(self), title=title, note=note, share=share)
            )
        title, unit = f"Gain in {quantity}{net}", text.gain_unit(self)
        if kind == "policy":
            note = tables.policies_caption(self)
            return Figure(
                lambda: effects_spec(self._policy_gains(), title=title, subtitle=note, share=share)
            )
        look: dict[str, Any] = {"title": title, "unit": unit, "share": share, "level": level}
        if kind == "gain":
            at_random = f"{self.arms[self.study.leader]} at random" if self.several else "at random"
            end = self.average.estimate
            return Figure(lambda: gain_spec(self.gain(), at_random, end, **look))
        gains = self.gain("budget")
        arms = self.averages.assign(budget=goal.prices[1:])
        return Figure(lambda: budget_spec(gains, arms, goal.prices[0], **look))

    def _curves(self, options: dict[str, Any]) -> Figure:
        title = f"{self.measure.quantity} under each policy"
        if self.study.goal.costly:
            title += ", before cost"
        look: dict[str, Any] = {"control": self.blanket_names[0], "dashed": FOLLOW, "title": title}
        if self.policy.kind.of_events:  # money's curves end at the horizon; ticks would hide dashes
            look |= {"horizon": self.horizon, "censor_marks": False}
        return self.policy.figure(**look | options)

    def _policy_gains(self) -> pd.DataFrame:
        """What each policy gains over the control."""
        study, scores = self.study, self.study.scores
        gain, error = scores.mean(scores.weights(study.split.chosen) - scores.weights(0))
        reach = normal_quantile(study.level) * error
        follow = {"label": FOLLOW, "estimate": gain, "lower": gain - reach, "upper": gain + reach}
        blanket = [
            {"label": self.blanket_names[arm], **effect._asdict()}
            for arm, (effect, _) in study.averages.items()
        ]
        return pd.DataFrame([follow, *blanket])

    def gain_text(self, value: float) -> str:
        """An uplift or an effect as people read it, such as "+4.2 points"."""
        return text.gain_text(self, value)

    def grid(self) -> Grid:
        """The summary in words and rounded figures, as a block for `show`."""
        return tables.summary_grid(self)

    def rules_grid(self) -> Grid:
        """The rules, as a block for `show`. It is empty if their only one is "everyone"."""
        return tables.rules_grid(self)

    def groups_grid(self) -> Grid:
        """How large the four groups of a yes-or-no outcome can be, as a block for `show`."""
        return tables.groups_grid(self)

    def splits_grid(self, count: int = 5) -> Grid:
        """The spread over `splits`, as a block for `show`."""
        return tables.splits_grid(self, self.splits(count))

    def censoring_grid(self) -> Grid:
        """The tests that censoring is alike in every arm, as a block for `show`."""
        return tables.censoring_grid(self)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Text(self.headline, tone="headline"), Text(self.explanation)]
        if self.sound:
            blocks += [self.figure("gain" if self._costly_curves else "policy"), self.grid()]
        if self.singles_out:
            blocks.append(self.rules_grid())
        return [*blocks, *self.notes()]

    @property
    def _costly_curves(self) -> bool:
        """The curves are before cost, and with one they can run against the verdict."""
        return self.study.goal.costly and not self.study.goal.is_plain

    @property
    def views(self) -> dict[str, View]:
        useful = {
            "budget": self.study.goal.costly,
            "who": self.sound and len(self.study.rules) > 1,
        }
        return {kind: View(keywords={"kind": kind}) for kind in CHARTS if useful.get(kind, True)}
