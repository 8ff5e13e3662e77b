"""`Lifetime`: value per new customer, past the end of the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from valuekm.charts.review import lines_spec
from valuekm.core.measures import interval_name
from valuekm.estimators.lifetime import LifetimeCurve
from valuekm.results.curve_text import limits_text, span_text
from valuekm.results.curves import Curves
from valuekm.results.display import Figure, Grid


@dataclass(frozen=True, eq=False, repr=False)
class Lifetime(Curves):
    """Curves whose `forecast` column marks what was not observed. The area is lifetime value."""

    curves: Mapping[Any, LifetimeCurve]

    @property
    def headline(self) -> str:
        """Lifetime value as far as it is forecast, in a sentence."""
        horizon, show = self.longest_horizon, self.measure.show
        totals = {group: curve.area(horizon) for group, curve in self.curves.items()}
        lead = f"Over {self.measure.first(horizon)}, a new customer is forecast to bring"
        low, *others = sorted(totals, key=lambda group: totals[group].estimate)
        if others:
            least, most = (
                f"{show(totals[g].estimate)} for {self.name(g)}" for g in (low, others[-1])
            )
            return f"{lead} from {least} to {most}."
        total, seen = totals[low], len(self.curves[low].observed)
        limits = f"{interval_name(self.level)} {limits_text(self.measure, *total[2:])}"
        said = f"{lead} {show(total.estimate)} ({limits})."
        if not seen:
            return said
        so_far = show(self.curves[low].area(seen).estimate)
        return f"{said} Of that, {so_far} has been observed, over {self.measure.span(seen)}."

    def figure(self, *others: Curves, **options: Any) -> Figure:
        """The value as it adds up, with the forecast dashed. It takes only a `title`."""
        frames = []
        for group, curve in self.largest().curves.items():
            totals = np.column_stack([np.zeros(3), curve.running]).T
            frame, time = (
                pd.DataFrame(totals, columns=["estimate", "lower", "upper"]),
                np.arange(len(totals)),
            )
            frames.append(frame.assign(group=group, time=time, forecast=time > len(curve.observed)))
        return Figure(
            lambda: lines_spec(
                pd.concat(frames),
                title=options.get("title", "Lifetime value of a new customer"),
                subtitle=f"Solid: observed. Dashed: forecast. Shaded: {interval_name(self.level)}.",
                y_title=self.measure.in_money(f"{self.measure.quantity} so far"),
                x_title=self.measure.clock,
            )
        )

    def grid(self) -> Grid:
        """What was observed and what is forecast, as a block for `show`."""
        show, horizon, rows = self.measure.show, self.longest_horizon, []
        for group, curve in self.largest().curves.items():
            seen, total = len(curve.observed), curve.area(horizon)
            rows.append(
                {
                    " / ".join(map(str, self.by)) or "Group": str(group),
                    "Observed": f"{show(curve.area(seen).estimate)} over {self.measure.span(seen)}"
                    if seen
                    else "n/a",
                    f"Forecast over {self.measure.span(horizon)}": show(total.estimate),
                    interval_name(self.level): span_text(show, *total[2:]),
                }
            )
        return Grid(pd.DataFrame(rows))
