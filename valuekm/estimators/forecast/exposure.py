"""The value at risk of churn or return in each step, added up over spells that are alike."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.estimators.forecast.spells import RateChanges, Spells, StepGrid

#: The strata of spells: 0 for first ones at today's opening rates, later ones, and earlier first.
RETURNED, EARLIER, STRATUM_COUNT = 1, 2, 3


def find_distinct(*keys: Ints | Bools) -> tuple[Ints, Ints]:
    """Return one row for each distinct combination of `keys`, and each row's combination."""
    combined, size = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        low, high = (int(key.min()), int(key.max())) if len(key) else (0, 0)
        if size * (high - low + 1) >= 2**62:
            combined, values = pd.factorize(combined, sort=True)
            size = len(values)
        if high > low:
            combined *= high - low + 1
            combined += key
            combined -= low
            size *= high - low + 1
    index, values = pd.factorize(combined, sort=True)
    rows = np.empty(len(values), np.intp)
    rows[index] = np.arange(len(index))
    return rows, index


class StepChanges(NamedTuple):
    """Changes of weighted value in the finished steps that their spells survived."""

    #: An index into the arrays of `Exposure`.
    cell: Ints
    step: Ints
    total: Floats
    sum_of_squares: Floats


class Exposure(NamedTuple):
    """Spells in cells that share a label, a number of finished steps and a final step."""

    #: `stratum * group_count + group`.
    label: Ints
    finished: Ints
    #: The step in which the spells ended, or `finished + 1` if that is not yet observed.
    final_step: Ints
    spell_count: Floats
    #: The weighted value as the spells opened, and as their final step began.
    opening: Floats
    closing: Floats
    changes: StepChanges
    #: The share of each cell's loss that counts. The rest is censored.
    counted_loss: Floats | float = 1.0

    @classmethod
    def from_spells(
        cls, spells: Spells, changes: RateChanges, label: Ints, grid: StepGrid
    ) -> "Exposure":
        finished = grid.count_finished(spells.start)
        final_step = np.minimum(grid.find_step(spells.start, spells.stop), finished + 1)
        final_step = np.where(spells.is_running, finished + 1, final_step)
        rows, cell = find_distinct(label, finished, final_step)
        step = grid.find_step(spells.start.take(changes.spell), changes.day)
        counted = np.flatnonzero(step < final_step.take(changes.spell))
        spell, step = changes.spell.take(counted), step.take(counted)
        change = (changes.after - changes.before).take(counted) * spells.weight.take(spell)
        first, index = find_distinct(cell.take(spell), step)
        totals = StepChanges(
            cell[spell[first]], step[first], summed(index, change), summed(index, change**2)
        )
        opening = summed(cell, spells.opening_rate * spells.weight)
        closing = opening + summed(totals.cell, totals.total, len(rows))
        count = np.bincount(cell).astype(float)
        return cls(label[rows], finished[rows], final_step[rows], count, opening, closing, totals)

    @classmethod
    def from_lapses(cls, spells: Spells, group: Ints, grid: StepGrid) -> "Exposure":
        """Follow each ended spell's value until its customer returns."""
        ended = np.flatnonzero(~spells.is_running)
        stop, next_start = spells.stop[ended], spells.start.take(ended + 1, mode="clip")
        finished, group = grid.count_finished(stop), group[ended]
        step = np.minimum(grid.find_step(stop, next_start), finished + 1)
        final_step = np.where(spells.is_resumed[ended], step, finished + 1)
        rows, cell = find_distinct(group, finished, final_step)
        value = summed(cell, (spells.closing_rate * spells.weight)[ended])
        no_changes = StepChanges(rows[:0], rows[:0], value[:0], value[:0])
        count = np.bincount(cell).astype(float)
        return cls(group[rows], finished[rows], final_step[rows], count, value, value, no_changes)

    def count_at_risk(self, label: Ints, label_count: int, width: int) -> Floats:
        """Return the number of spells at risk, shape (labels, width), by each cell's `label`."""
        return self._sum_at_risk(
            self._sum_by_last_step(self.spell_count, label, label_count, width)
        )

    def tabulate(self, label: Ints, label_count: int, width: int) -> tuple[Floats, Floats]:
        """Return the weighted value at risk and lost, shape (labels, width), by finished step."""
        is_lost = self.final_step <= self.finished
        lost = self.closing * is_lost * self.counted_loss
        lost, leaving = (
            self._sum_by_last_step(each, label, label_count, width) for each in (lost, self.closing)
        )
        index = label.take(self.changes.cell) * width + self.changes.step
        leaving -= summed(index, self.changes.total, leaving.size).reshape(leaving.shape)
        return np.maximum(self._sum_at_risk(leaving), lost), lost

    def compute_step_scale(self, width: int) -> Floats:
        """Return the factors that make each step weigh as its number of spells does.

        Otherwise a step at a trial price would count for nothing.
        """
        pooled = 0 * self.label
        risk, counts = (
            self.tabulate(pooled, 1, width)[0][0],
            self.count_at_risk(pooled, 1, width)[0],
        )
        return np.asarray(divide(counts, risk) * min(risk.sum() / (counts.sum() or 1), 1))

    def _sum_by_last_step(self, values: Floats, label: Ints, count: int, width: int) -> Floats:
        index = label * width + np.minimum(self.final_step, self.finished)
        return summed(index, values, count * width).reshape(count, width)

    @staticmethod
    def _sum_at_risk(leaving: Floats) -> Floats:
        # Working back from the last step leaves exactly 0 beyond it.
        at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
        at_risk[:, 0] = 0
        return at_risk
