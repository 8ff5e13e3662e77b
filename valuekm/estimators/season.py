"""Calendar effects in a cohort triangle: what they were, and what they may be in periods to come.

This is an age-period-cohort model, fitted as quasi-Poisson. Ages and cohorts are free, and the
calendar has the prior in `bumps`. The triangle cannot assign a straight trend among the three.
In a log's first year the calendar gets no median slope; later, what makes one year like the last.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from valuekm.core.arrays import Floats, Ints, divide
from valuekm.core.periods import Rhythm
from valuekm.core.sums import Margins
from valuekm.estimators.bumps import Bumps, Evidence
from valuekm.estimators.triangle import Triangle, fit_triangle, lagged

#: The p-values below which a log has a season, a group is looked at, and it has one of its own.
_SEASON, _SCREEN, _OWN_SEASON = 0.01, 0.05, 0.001
#: A longer log is fitted in blocks of periods, and single periods afterwards.
_MOST_BLOCKS = 110
#: No period's effect is less, so that a shop that was shut can be divided by it.
_LEAST_EFFECT = 0.01
#: Newton's method is run this often, and moves no effect by more than this factor at a time.
_REFITS, _STRIDE = 6, 3
#: A log shows how one year differs from the last once it has this many days.
_OVER_A_YEAR = 425


class Calendar(NamedTuple):
    """Each calendar period's factor on value, for the observed periods and those to come."""

    effect: Floats
    #: A column for each independent way in which `effect` may be wrong, one standard error long.
    errors: Floats


def fit_calendar(
    margins: Margins, rhythm: Rhythm, shared: Calendar | None = None, *, group: bool = False
) -> Calendar | None:
    """A log's calendar, unless that is flat; or a `group`'s, unless that is the `shared` one."""
    periods = len(margins.aged)
    if np.count_nonzero(margins.repeat > 0) < 2 or margins.aged.sum() <= 0:
        return None
    given = np.ones(2 * periods - 1) if shared is None else shared.effect
    week = 7 if rhythm.days == 1 else 1
    length = week * math.ceil(periods / week / _MOST_BLOCKS)
    place = np.arange(len(given)) + -periods % length  # so that a block ends with the log
    block, past = place // length, place[:periods] // length
    # Within blocks, days of the week come back, and single periods do not.
    details = [place % week] if week > 1 else []
    details += [np.arange(len(given)).clip(max=periods)] if length > 1 else []

    triangle = fit_triangle(margins, given)
    # Each of many groups is screened first, by a quicker test that finds only what is plain.
    screens = [_residuals(margins, triangle, labels)[0] for labels in (past, *details)]
    p_values = [_p_value(z, z) for z in screens]
    if group and min(p_values) >= _SCREEN:
        return None
    evidence = _evidence(margins, triangle, past)
    singly = divide(evidence.scores @ evidence.design, np.linalg.norm(evidence.design, axis=0))
    p_values[0] = _p_value(evidence.scores, singly)
    if min(p_values) * len(p_values) >= (_OWN_SEASON if group else _SEASON):
        return None

    count = past[-1] + 1
    bumps = Bumps(count, rhythm.days * length, rhythm.straddle / length)
    coarse, first_year = np.ones(2 * count), periods * rhythm.days < _OVER_A_YEAR
    for _ in range(_REFITS):
        whole = evidence._replace(scores=evidence.scores + evidence.design @ np.log(coarse[:count]))
        proposed = np.exp(bumps.fit(_levelled(whole) if first_year else whole).clip(-20, 20))
        coarse = proposed.clip(coarse / _STRIDE, coarse * _STRIDE).clip(_LEAST_EFFECT)
        effect = given * coarse[block]
        for labels in details:
            triangle = fit_triangle(margins, effect, triangle.size, sweeps=3)
            effect *= _shrunk(margins, triangle, labels)
        triangle = fit_triangle(margins, effect, triangle.size)
        evidence = _evidence(margins, triangle, past)
    effect /= np.median(effect[:periods])
    return Calendar(effect, bumps.errors(evidence)[block] * effect[:, None])


def _variance(margins: Margins, triangle: Triangle) -> Floats:
    """The sampling variance of each calendar period's value, given each customer's own level.

    It follows the period's squares, so that one huge order is noise and not a season. Of those
    squares it takes the share that customers would not show if each spent just as expected.
    """
    squares, expected, repeat = margins.dated_squares, triangle.dated, margins.repeat.clip(0)
    concentration = divide(lagged(triangle.age**2, triangle.calendar**2), triangle.exposure**2)
    unexplained = 1 - margins.repeat_repeat @ concentration / squares.sum()
    # A customer's own level takes up some of their noise: all of it, if they have had one period.
    freedom = 1 - repeat @ concentration / repeat.sum()
    noisy = np.clip(unexplained / freedom, 1e-4, 1) if freedom > 1e-6 else 1
    usual = expected * squares.sum() / (expected.sum() or 1)
    return np.asarray(noisy * np.maximum(squares, usual))


def _evidence(margins: Margins, triangle: Triangle, block: Ints) -> Evidence:
    """The score for each block's log effect beyond the triangle's, with the rest profiled out."""
    count = block[-1] + 1
    size, calendar, expected, seen, variance = (
        np.bincount(block, each)
        for each in (
            *(triangle.size, triangle.calendar, triangle.dated),
            *(margins.dated.clip(0), _variance(margins, triangle)),
        )
    )
    ages = np.bincount(block[-1] - block[::-1], triangle.age)
    cohort, age = np.nonzero(np.add.outer(np.arange(count), np.arange(count)) < count)
    date = cohort + age
    share = size[cohort] * ages[age] * calendar[date]
    share = divide(share, np.bincount(date, share)[date])

    def cross_sums(by_date: Floats | Ints) -> Floats:
        """XᵀWX, where X has a column for each cohort, age and date, and W shares `by_date` out."""
        table, weight = np.zeros((3 * count, 3 * count)), share * by_date[date]
        first, second, third = cohort, count + age, 2 * count + date
        table[first, second] = table[first, third] = table[second, third] = weight
        table += table.T
        return np.asarray(table + np.diag(table.sum(axis=1) / 2))

    information, noise, rest = cross_sums(expected), cross_sums(variance), slice(2 * count)
    others, total = information[rest, rest], np.diag(information)[rest]
    ridge = np.diag(np.where(total > 0, 1e-10 * total, 1))  # cohorts and ages share one scale
    absorbed = np.linalg.solve(others + ridge, information[rest, -count:])
    scale = divide(1.0, np.sqrt(np.diag(noise)[-count:]))
    profile = np.hstack([-absorbed.T, np.eye(count)]) * scale[:, None]
    values, vectors = np.linalg.eigh(profile @ noise @ profile.T)
    whiten = (vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])).T
    scores = whiten @ (scale * (seen - expected))
    return Evidence(whiten @ profile @ information[:, -count:], scores)


def _levelled(evidence: Evidence) -> Evidence:
    """The evidence, and that the median effect and slope are 0 (weighted Theil-Sen).

    By least squares, a log that ends on a peak would have a trend.
    """
    design, scores = evidence
    if not len(scores):
        return evidence
    effects, weight = np.linalg.lstsq(design, scores)[0], (design**2).sum(axis=0)
    time = np.arange(len(effects)) - np.average(np.arange(len(effects)), weights=weight)
    (early, late), trust = np.triu_indices(len(effects), 1), weight
    for _ in range(2):  # even a median leans towards a peak, so the second pass discounts it
        pairs = divide(trust[early] * trust[late], trust[early] + trust[late])
        effects -= time * _median((effects[late] - effects[early]) / (late - early), pairs)
        effects -= _median(effects, trust)
        trust = weight / (1 + weight * effects**2 / 4)
    line = np.array([weight / np.sqrt(weight.sum()), weight * time / np.sqrt(weight @ time**2)])
    return Evidence(np.vstack([design, line]), np.append(scores, line @ effects))


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _residuals(margins: Margins, triangle: Triangle, labels: Ints) -> tuple[Floats, Floats]:
    """For the periods with each label: their excess in standard errors, and that relative error."""
    seen, expected, variance = (
        np.bincount(labels[: len(each)], each, labels.max() + 1)
        for each in (margins.dated.clip(0), triangle.dated, _variance(margins, triangle))
    )
    error = np.sqrt(variance)
    return divide(seen - expected, error), divide(error, expected)


def _shrunk(margins: Margins, triangle: Triangle, labels: Ints) -> Floats:
    """A factor for each label, shrunk by the moment estimate of their variance."""
    z, error = _residuals(margins, triangle, labels)
    spread = max(float(z @ z - np.count_nonzero(z)), 0) / (divide(1.0, error**2).sum() or 1)
    trust = divide(spread, spread + error**2)
    return np.asarray((1 + trust * z * error).clip(_LEAST_EFFECT)[labels])


def _p_value(scores: Floats, singly: Floats) -> float:
    """Whether independent scores are too large together, or any period's is on its own."""
    if not (df := np.count_nonzero(scores)):
        return 1.0
    together, alone = chdtrc(df, scores @ scores), chdtrc(1, (singly**2).max())
    return float(2 * min(together, np.count_nonzero(singly) * alone))
