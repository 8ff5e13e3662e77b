"""Arithmetic on value that flows from step to step. Arrays have a row per group or state."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.estimators.forecast.spells import StepGrid


class StepProcess(NamedTuple):
    """A quantity that accumulates step by step, such as a hazard or a log growth."""

    #: Shape (labels, width).
    by_step: Floats
    #: See `StepGrid.estimate_timing`.
    timing: Floats
    #: Shape (width,): a factor on each coming step, from 1.
    calendar: Floats

    def list_coming(self, label: Ints, start: Ints, grid: StepGrid, count: int) -> Floats:
        """Return the amounts in the unfinished step and the next ones, shape (states, count)."""
        steps = grid.count_finished(start)[:, None] + np.arange(1, count + 1)
        return np.asarray(self.by_step[label[:, None], steps] * self.calendar[1 : count + 1])

    def accumulate(self, coming: Floats, start: Ints, grid: StepGrid) -> Floats:
        """Return the total from `as_of` to the day after it, and to each step after that day."""
        finished, width = grid.count_finished(start), grid.unit.width

        def get_share(day: int, timing: Floats) -> Floats:
            slot = (grid.count_slots(start, day) - finished * width).clip(max=width - 1)
            return np.where(slot < 0, 0, timing[slot])

        first_timing, later_timing = self.timing
        past, next_day = (
            np.where(finished == 0, get_share(day, first_timing), get_share(day, later_timing))
            for day in (grid.as_of, grid.as_of + 1)
        )
        share = np.repeat(get_share(grid.as_of + 1, later_timing)[:, None], coming.shape[1], 1)
        share[:, 0] = next_day
        elapsed = coming.cumsum(axis=1) - coming * (1 - share)
        return np.asarray(elapsed - (coming[:, 0] * past)[:, None])


def solve_renewal_equation(
    curve: Floats, loss: Floats, return_share: Floats
) -> tuple[Floats, Floats]:
    """Return the value some steps after a unit returns, and after a unit leaves, with all returns.

    All arrays have shape (groups, steps). `curve` and `loss` describe one spell after a return.
    """
    after_return, after_loss = curve.copy(), np.zeros_like(curve)
    for step in range(1, curve.shape[1]) if return_share.any() else ():
        lags = slice(step, 0, -1)
        after_loss[:, step] = (return_share[:, lags] * after_return[:, :step]).sum(axis=1)
        after_return[:, step] += (loss[:, lags] * after_loss[:, :step]).sum(axis=1)
    return after_return, after_loss


def convolve_rows(flow: Floats, response: Floats) -> Floats:
    """Convolve each row of `flow` with that of `response`, up to the length of `flow`."""
    total, length = np.zeros_like(flow), flow.shape[1]
    for lag in range(length):
        total[:, lag:] += flow[:, : length - lag] * response[:, lag, None]
    return total


def weigh_response(response: Floats, weights: Floats) -> Floats:
    """Return what a unit of flow in each step adds to the weighted sum of all steps."""
    return convolve_rows(np.tile(weights[::-1], (len(response), 1)), response)[:, ::-1]


def sum_rows(table: Floats, group: Ints, group_count: int) -> Floats:
    totals = np.zeros((group_count, table.shape[1]))
    np.add.at(totals, group, table)
    return totals


def build_sampling_matrix(
    grid: StepGrid, days: Ints, start: Ints, rate: Floats, step_count: int
) -> Floats:
    """Return the weights, shape (steps, days), that interpolate values between whole steps.

    A day between two steps takes the later one for the share of value that has renewed by then.
    """
    unit, first_day = grid.unit, grid.as_of + 1
    whole = unit.elapsed(first_day, days)
    due = unit.boundary(start, unit.elapsed(start, first_day) + 1) - first_day
    renewed = divide(summed(due, rate, unit.width + 1).cumsum(), rate.sum(keepdims=True))
    share = renewed[days - unit.boundary(first_day, whole)]
    matrix = np.zeros((step_count, len(days)))
    matrix[whole, np.arange(len(days))], matrix[whole + 1, np.arange(len(days))] = 1 - share, share
    return matrix
