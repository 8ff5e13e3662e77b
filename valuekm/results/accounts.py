"""`Accounts`: the figures of a revenue bridge."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from valuekm.core.arrays import Bools, Floats, Ints, divide
from valuekm.core.groups import ALL
from valuekm.core.periods import Period
from valuekm.data.customers.bridge_sums import (
    MOVES,
    SUMS,
    TRANSFER_COUNTS,
    TRANSFERS,
    BridgeSpec,
)
from valuekm.data.customers.bridging import Coverage, count_periods_per_year, is_year
from valuekm.data.customers.retention_sums import RetentionSums
from valuekm.results import privacy
from valuekm.results.grouped import Grouped
from valuekm.results.result import label_column

#: The columns that lead from `start` to `end`.
MOVEMENTS = (*MOVES, *TRANSFERS, "no_customer")
_MOVE_COUNTS = ("customers_new", "customers_reactivated", "customers_churned", *TRANSFER_COUNTS)


class Retention(NamedTuple):
    """The net and gross retention that findings and tiles give. Both are NaN without a base."""

    net: float
    gross: float
    #: The first day after the window.
    stop: int
    #: Whether the window is a year. No other figure is called net revenue retention.
    is_annual: bool


@dataclass(frozen=True, eq=False, repr=False)
class Accounts(Grouped):
    """The figures of a `Bridge`, which adds their words and charts."""

    #: `BridgeSums.table`: for each of `SUMS`, a row per group and a last one for the whole.
    sums: Floats
    spec: BridgeSpec
    coverage: Coverage
    #: What is counted, such as "revenue".
    quantity: str
    #: Customers in all. One who has been in several groups counts in the size of each.
    customer_count: int = field(kw_only=True)
    #: Whether the figures count rows, and are not money.
    is_count: bool = field(kw_only=True)
    #: The sums for the year before `spec.year_stop`; None where the last period's serve.
    annual: RetentionSums | None = field(kw_only=True)
    #: A clause that the headline must carry, or "".
    caveat: str = field(kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """A row per group and calendar period, oldest first.

        The columns from `start` to `no_customer` add up to `end`. They are NaN in a period whose
        comparison period the log does not cover. `nrr` and `grr` look back `window` periods. Then
        come counts of customers and, for orders, the parts of expansion and contraction.
        """
        return self._make_frame(list(self.sizes), self.sums[:, : len(self.sizes)])

    @cached_property
    def whole(self) -> pd.DataFrame:
        """The same table for the whole business. It does not depend on `by`."""
        return self._make_frame([ALL], self.sums[:, -1:])

    def drivers(self) -> pd.DataFrame:
        """Each group's part in the last period's `change`, and in that of the share that was kept.

        `transfers` is the part of `change` that came from other groups. The share kept is what the
        comparison period's customers bring now, over what they brought then. Its change since the
        previous period is split into the `mix` of groups and each one's own `rate`.
        """
        last = self.last_by_group
        mix, rate = _split_mix_and_rate(*self._get_kept_sums(slice(len(self.sizes))))
        columns = {
            "change": (last["end"] - last["start"]).to_numpy(),
            "transfers": (last["transfer_in"] + last["transfer_out"]).to_numpy(),
        }
        return pd.DataFrame(
            {"group": label_column(self.sizes), **columns, "mix": mix, "rate": rate}
        )

    @property
    def period(self) -> Period:
        return self.spec.period

    @cached_property
    def starts(self) -> Ints:
        """The first day of each period."""
        return self.period.boundary(self.spec.stop, np.arange(-self.spec.period_count, 0))

    @cached_property
    def last_by_group(self) -> pd.DataFrame:
        """Each group's row for the last period."""
        return self.to_frame().iloc[len(self.starts) - 1 :: len(self.starts)].copy()

    @property
    def year_lag(self) -> int | None:
        """The number of periods in a year, if a whole number of them makes one."""
        count = count_periods_per_year(self.period)
        return count if is_year(self.period, count) else None

    @property
    def kept_shares(self) -> Floats:
        """The share kept of the whole, in the previous period and in the last."""
        base, kept = self._get_kept_sums(slice(-1, None))
        return divide(kept[0], base[0], np.nan)

    @cached_property
    def retention(self) -> Retention:
        if self.annual is None or self.spec.year_stop is None:
            net, gross = self.whole[["nrr", "grr"]].iloc[-1]
            return Retention(net, gross, self.spec.stop, is_year(self.period, self.spec.window))
        net, gross = (self.annual.compute_rate(gross=each) for each in (False, True))
        return Retention(net, gross, self.spec.year_stop, is_annual=True)

    @cached_property
    def growth_lags(self) -> list[int]:
        """The lags at which findings compare the last period: a year first, as it has no season."""
        lags = (self.year_lag, 1 if self.spec.lag == self.year_lag else self.spec.lag)
        return [lag for lag in dict.fromkeys(lags) if lag and self.has_comparison(lag)[-1]]

    def has_comparison(self, lag: int) -> Bools:
        """Test, for each period, whether the log has the whole period `lag` before it."""
        index = np.arange(self.spec.period_count) - lag
        return (index >= 0) & self._is_covered(index)

    def format_period(self, index: int) -> str:
        """Name a period for a sentence. A negative `index` counts back from the end."""
        offset = index if index < 0 else index - self.spec.period_count
        first_day = int(self.period.boundary(self.spec.stop, offset))
        timestamp = pd.Timestamp(np.datetime64(first_day, "D"))
        if self.period == Period("month"):
            return f"{timestamp.month_name()} {timestamp.year}"
        if self.period.count == 1 and self.period.unit != "week":
            return self.period.label(first_day)
        return f"the {self.period.name} from {np.datetime64(first_day, 'D')}"

    def _get_privacy_sizes(self) -> dict[Any, int]:
        """Count the tiny groups as empty if, together, they may be the same one or two people."""
        sizes = super()._get_privacy_sizes()
        small_groups = [group for group, size in sizes.items() if privacy.tiny(size)]
        overlap = sum(self.sizes.values()) - self.customer_count
        if privacy.tiny(sum(sizes[group] for group in small_groups) - overlap):
            return sizes | dict.fromkeys(small_groups, 0)
        return sizes

    def _is_covered(self, index: Ints, length: int = 1) -> Bools:
        """Test whether the log covers the `length` periods from each `index` on."""
        if self.spec.recurring:  # a value on one day is never partial
            return np.ones(len(index), bool)
        offset: ArrayLike = np.add.outer([0, length], index - self.spec.period_count)
        start, stop = self.period.boundary(self.spec.stop, offset)
        return self.coverage.includes(start, stop)

    def _get_kept_sums(self, groups: slice) -> tuple[Floats, Floats]:
        """Return `kept_base` and `kept` for the last two periods; NaN unless both are compared."""
        base, kept = (self.sums[SUMS.index(name), groups, -2:] for name in ("kept_base", "kept"))
        if self.has_comparison(self.spec.lag)[-2:].sum() < 2:
            base = kept = np.full((len(base), 2), math.nan)
        return base, kept

    def _make_frame(self, labels: list[object], table: Floats) -> pd.DataFrame:
        sums, spec = dict(zip(SUMS, table, strict=True)), self.spec
        index = np.arange(spec.period_count)
        is_compared = self.has_comparison(spec.lag)
        is_compared[0] |= spec.lag == 1  # the opening row, in which everything is new

        def shift_periods(values: Floats) -> Floats:
            return np.where(index >= spec.lag, np.roll(values, spec.lag, axis=1), 0.0)

        end = sums["identified_end"] + sums["no_customer_end"]
        sums["no_customer"] = sums["no_customer_end"] - shift_periods(sums["no_customer_end"])
        money = {"start": shift_periods(end), **{name: sums[name] for name in MOVEMENTS}}
        counts = {"customers_start": shift_periods(sums["customers_end"])}
        counts |= {name: sums[name] for name in _MOVE_COUNTS}
        parts = {}
        if not spec.recurring:
            for move in ("expansion", "contraction"):
                parts[f"{move}_order_count"] = order_count = sums[f"{move}_order_count"]
                parts[f"{move}_basket_size"] = sums[move] - order_count

        def mask_uncompared(columns: dict[str, Floats], dtype: type = float) -> dict[str, Any]:
            if is_compared.all():
                return {name: values.astype(dtype) for name, values in columns.items()}
            return {name: np.where(is_compared, values, np.nan) for name, values in columns.items()}

        base = sums["base"] * self._is_covered(index + 1 - 2 * spec.window, spec.window)
        columns = {
            "date": self.starts.astype("M8[D]").astype("M8[s]"),
            **mask_uncompared(money),
            "end": end,
            "nrr": divide(sums["net"], base, np.nan),
            "grr": divide(sums["gross"], base, np.nan),
            **mask_uncompared(counts, np.int64),
            "customers_end": sums["customers_end"].astype(np.int64),
            **mask_uncompared(parts),
            "no_customer_end": sums["no_customer_end"],
            "complete": self._is_covered(index),
        }
        flat = {name: np.broadcast_to(each, end.shape).flatten() for name, each in columns.items()}
        return pd.DataFrame({"group": label_column(labels, spec.period_count), **flat})


def _split_mix_and_rate(base: Floats, kept: Floats) -> tuple[Floats, Floats]:
    """Split the change in Σ `kept` / Σ `base` between two periods. Both have shape (groups, 2).

    This is Kitagawa's (1955) decomposition, with each group's rate pooled over both periods in
    place of its mean. A rate on a base near 0 can be huge, and pooling gives it no weight.
    """
    total = base.sum(axis=0)
    weight, contribution = divide(base, total, np.nan), divide(kept, total, np.nan)
    pooled_rate = divide(contribution.sum(axis=1), weight.sum(axis=1))
    weight_change = weight[:, 1] - weight[:, 0]
    mix = weight_change * (pooled_rate - contribution.sum(axis=0).mean())
    return mix, contribution[:, 1] - contribution[:, 0] - weight_change * pooled_rate
