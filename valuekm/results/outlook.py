"""`Outlook`: the figures of a forecast."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.arrays import Floats
from valuekm.core.periods import Period
from valuekm.estimators.forecast.projection import BacktestTotals, Projection
from valuekm.results.grouped import Grouped
from valuekm.results.lifetime import Lifetime
from valuekm.results.result import label_column


@dataclass(frozen=True, eq=False, repr=False)
class Outlook(Grouped):
    """The figures of a `Forecast`, which adds their words and charts."""

    projection: Projection
    #: The customers' ids, in the projection's order.
    ids: pa.Array
    #: The log's first and last day.
    first: int
    as_of: int
    period: Period
    #: What all customers brought in each of the last periods.
    past: Floats
    #: Value per new customer by age, observed and then forecast.
    lifetime: Lifetime
    #: What each group's new customers cost, and the share of value that repays it.
    costs: Mapping[Any, float]
    margin: float
    #: What is counted if the log has no amounts, such as "orders".
    counting: str
    #: How many of the customers are on a free trial.
    trial_count: int = 0
    #: The user's rate for renewals that the log has not seen, if there are any.
    renewal_rate: float | None = None

    @property
    def converged(self) -> bool:
        """Whether the optimiser converged. Unless it did, there is no forecast by default."""
        return self.projection.converged

    @property
    def expected_buyers(self) -> float:
        """For orders, how many of today's customers are expected to buy within the horizon."""
        return self.projection.expected_buyers

    @property
    def horizon(self) -> int:
        return int(self.projection.coming.estimate.shape[1])

    @property
    def total(self) -> pd.DataFrame:
        """What today's customers bring over the horizon: `group`, `estimate`, `lower`, `upper`."""
        columns = {name: column.copy() for name, column in self.projection.total._asdict().items()}
        return pd.DataFrame({"group": label_column(self.sizes), **columns})

    def to_frame(self) -> pd.DataFrame:
        """The same for each coming period, with its number (`time`, from 1) and first `date`."""
        time = np.tile(np.arange(1, self.horizon + 1), len(self.sizes))
        columns = {
            name: table.flatten() for name, table in self.projection.coming._asdict().items()
        }
        group = label_column(self.sizes, self.horizon)
        return pd.DataFrame({"group": group, "time": time, "date": self.dates(time - 1), **columns})

    @property
    def customers(self) -> pd.DataFrame:
        """Each `customer`, their `expected` value, and their chance of still being `active`."""
        found = self.projection
        columns = {
            "customer": self.ids.to_pandas(),
            "expected": found.expected,
            "active": found.active,
        }
        return pd.DataFrame(columns).sort_values("customer", ignore_index=True)

    @property
    def payback(self) -> pd.DataFrame:
        """For each group with a `cac`, after how many periods margin repays it.

        `estimate`, `lower` and `upper` are NaN if that is not within `lifetime`. `forecast` says
        whether it is past what was observed. `value` is the margin on lifetime value, and `ratio`
        that over the cost.
        """
        rows = []
        for group, curve in self.lifetime.curves.items():
            if (cost := self.costs.get(group)) is None:
                continue
            repaid = curve.repaid(cost / self.margin)
            value = self.margin * curve.area(curve.longest_horizon).estimate
            rows.append(
                (group, cost, *repaid, not repaid[0] <= len(curve.observed), value, value / cost)
            )
        columns = ["group", "cac", "estimate", "lower", "upper", "forecast", "value", "ratio"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def backtest(self) -> pd.DataFrame:
        """The forecast as made at each earlier `as_of`, for some `periods`, beside the `actual`."""
        return self._tabulate_backtests("forecast", "actual")

    @property
    def buyers_backtest(self) -> pd.DataFrame:
        """For orders, the same table for the number of known customers who bought."""
        return self._tabulate_backtests("expected_buyers", "actual_buyers").dropna(
            subset="forecast"
        )

    def _tabulate_backtests(self, forecast: str, actual: str) -> pd.DataFrame:
        frame = pd.DataFrame(self.projection.backtests, columns=list(BacktestTotals._fields))
        frame = frame[["as_of", "periods", forecast, actual]]
        frame = frame.set_axis(["as_of", "periods", "forecast", "actual"], axis="columns")
        frame["as_of"] = frame["as_of"].to_numpy("int64").astype("M8[D]").astype("M8[s]")
        return frame.assign(
            error=frame["forecast"] / frame["actual"].where(frame["actual"] > 0) - 1
        )

    def dates(self, periods: Any) -> Any:
        """The first day of some periods, 0 being the first to come."""
        return self.period.boundary(self.as_of + 1, periods).astype("M8[D]").astype("M8[s]")
