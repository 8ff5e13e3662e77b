"""Columns that foretell each customer's value, from their rows before the origin alone."""

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.core.rows import Rows
from valuekm.core.threads import on_threads

#: The days in which the weight of a recent and of an older order falls by a factor of e.
_RECENT, _OLDER = 30, 120
_YEAR, _LONG_AGO = 365, 20 * _OLDER
_RUN_ROWS = 125_000


def features(rows: Rows, origin: Ints) -> list[Floats]:
    """They are worked out for a run of customers at a time, whose rows stay in the cache."""
    found = on_threads(lambda run: _features(rows.of(run), origin[run]), rows.runs(_RUN_ROWS))
    return list(map(np.concatenate, zip(*found, strict=True)))


def _features(rows: Rows, origin: Ints) -> list[Floats]:
    age = origin.take(rows.who) - rows.day
    before = np.flatnonzero(age > 0)
    rows, age = rows._replace(amounts={}).take(before), age.take(before)
    if rows.end is None:
        return _of_orders(rows, age)
    # An end from the origin on may be the treatment's doing: all that is known is that it ran.
    return _of_subscriptions(rows, age, (origin.take(rows.who) - rows.end).clip(0))


def _of_orders(rows: Rows, age: Ints) -> list[Floats]:
    """Spending, frequency and recency, and how they bear on each other."""
    older, bought = _fading(age, _OLDER), rows.value > 0
    total, lately = rows.added(rows.value), rows.added(rows.value * older)
    orders, often = rows.added(bought).clip(1), rows.added(bought * older)
    latest = np.full(rows.customers, _LONG_AGO, age.dtype)
    np.minimum.at(latest, rows.who, np.where(bought, age, _LONG_AGO))
    same_season = _fading(np.where(age > _YEAR, _LONG_AGO, _YEAR - age), _OLDER)
    return [
        total,
        lately,
        rows.added(rows.value * _fading(age, _RECENT)),
        rows.added(rows.value * same_season),
        often,
        _fading(latest, _OLDER),
        total * _fading(latest, _RECENT),
        total / orders * often,
        lately * np.log1p(often),
        lately * (1 - 1 / orders),  # one order says less than a habit
    ]


def _of_subscriptions(rows: Rows, age: Ints, ended: Ints) -> list[Floats]:
    """Whether any runs, how much of what runs is new, and what was given up lately."""
    running = rows.value * (ended == 0)
    return [
        (rows.added(running) > 0).astype(float),
        rows.added(running * _fading(age, _OLDER)),
        rows.added((rows.value - running) * _fading(ended, _OLDER)),
    ]


def _fading(age: Ints, days: int) -> Floats:
    return np.exp(-np.arange(_LONG_AGO + 1) / days).take(age, mode="clip")
