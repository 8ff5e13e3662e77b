"""A subscription timeline as unbroken spells, followed in steps from renewal to renewal."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.core.periods import Period
from valuekm.core.rows import Rows

#: A renewal up to this many days after its monthly anniversary still belongs to that step.
_LATE_RENEWAL_DAYS = 3
#: No spell weighs more than this quantile of the rates, so that no one account decides a rate.
_MAX_WEIGHT_QUANTILE = 0.95


class StepGrid(NamedTuple):
    """Step t of a spell ends with its t-th renewal, and has `unit.width` slots."""

    unit: Period
    as_of: int

    @classmethod
    def from_span(cls, first_day: int, as_of: int) -> "StepGrid":
        """Use months, unless the log is too short to hold a step and a half."""
        days = as_of + 1 - first_day
        return cls(Period("month" if days >= 45 else "week" if days >= 21 else "day"), as_of)

    @property
    def steps_per_year(self) -> int:
        return round(365.25 / self.unit.days)

    def count_slots(self, start: Ints, day: Ints | int) -> Ints:
        """Return the slots from `start` to the beginning of `day`. Slot 0 opens step 1."""
        unit = self.unit
        zero = unit.position(start, clamp=False).astype(np.int32)
        eve = unit.position(np.subtract(day, 1), clamp=True).astype(np.int32) - zero
        # Trials last some days, whatever the month's length.
        eve = np.where(day - start < unit.width, day - start - 1, eve)
        # The eve of an anniversary is a month's last slot, however short the month is.
        elapsed = unit.position(day, clamp=True).astype(np.int32) - zero
        anniversary = elapsed // unit.width * unit.width - 1
        return np.asarray(np.maximum(eve, anniversary) - _LATE_RENEWAL_DAYS * unit.in_months)

    def find_step(self, start: Ints, day: Ints | int) -> Ints:
        """Return the step, from 1, in which a change that takes effect on `day` falls."""
        return np.asarray(self.count_slots(start, day).clip(0) // self.unit.width + 1)

    def count_finished(self, start: Ints) -> Ints:
        """Return how many steps are wholly observed by `as_of`."""
        return np.asarray((self.count_slots(start, self.as_of) + 1).clip(0) // self.unit.width)

    def estimate_timing(self, start: Ints, day: Ints, weight: Floats) -> Floats:
        """Return the share of a step's events that have happened by each slot.

        The shape is (2, slots): for a first step, in which trials end, and for later ones.
        """
        width = self.unit.width
        step, slot = np.divmod(self.count_slots(start, day).clip(0), width)
        weight = weight * (step < self.count_finished(start))
        counts = summed(np.minimum(step, 1) * width + slot, weight, 2 * width).reshape(2, width)
        # Without events of its own, a step has the other's timing, or else falls at the renewal.
        counts += 1e-6 * counts[::-1]
        counts[:, width - 1 - _LATE_RENEWAL_DAYS * self.unit.in_months] += 1e-12 * counts.max() or 1
        return np.asarray(counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True))


class Spells(NamedTuple):
    """Unbroken runs of payment, in order of customer and start. Each array has one per spell."""

    customer: Ints
    start: Ints
    #: The first day without; the day after `as_of` for a spell that still runs.
    stop: Ints
    opening_rate: Floats
    closing_rate: Floats
    #: Multiplies a rate, so that rates add up to an effective number of customers.
    weight: Floats
    is_running: Bools
    #: Whether the customer had an earlier spell.
    is_return: Bools

    @property
    def is_resumed(self) -> Bools:
        """Whether the customer has a later spell."""
        return np.roll(self.is_return, -1)


class RateChanges(NamedTuple):
    """Changes of the rate within a spell, in order of spell and day."""

    spell: Ints
    day: Ints
    before: Floats
    after: Floats


def build_spells(rows: Rows, as_of: int) -> tuple[Spells, RateChanges]:
    """Join the paid segments of a timeline. Ends after `as_of` are unknown."""
    assert rows.end is not None
    customer, start, rate, end = rows.who, rows.day, rows.value, np.minimum(rows.end, as_of + 1)
    is_first = np.append(True, (customer[1:] != customer[:-1]) | (start[1:] != end[:-1]))
    first = np.flatnonzero(is_first)
    last = np.append(first[1:], len(rate)) - 1
    customer, stop = customer.take(first), end.take(last)
    typical = np.maximum(rate.take(first), rate.take(last))
    capped = typical.clip(max=np.quantile(typical, _MAX_WEIGHT_QUANTILE))
    weight = divide(capped, typical) * capped.sum() / (capped**2).sum()
    is_return = np.append(False, customer[1:] == customer[:-1])
    spells = Spells(
        *(customer, start.take(first), stop, rate.take(first), rate.take(last), weight),
        *(stop > as_of, is_return),
    )
    changed = np.flatnonzero(~is_first)
    spell = is_first.cumsum(dtype=np.int32).take(changed) - 1
    return spells, RateChanges(spell, start.take(changed), rate.take(changed - 1), rate[changed])
