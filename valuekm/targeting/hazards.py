"""How soon something happens to each subject, given their features: leaving, or the event.

This is Cox's model. Subject i's hazard at time t is step[t] × risk[i], where log risk is linear in
some columns and step[t] = hits[t] / Σ risk of those at risk (Breslow).
A column enters only on clear evidence. With none the fit is exactly Kaplan-Meier, so nothing is
reweighted without cause.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.estimators import cox
from valuekm.estimators.cox_rows import Rows

#: The most columns that enter, and the hits that each one needs.
_MOST_TERMS, _HITS_PER_TERM = 10, 10
#: Subjects of like risk share a curve, which keeps sums over risk sets linear in their number.
#: A stratum spans at least `_FINEST` in log risk.
_MOST_STRATA, _FINEST = 24, 0.1
_MOST_LOG_RISK = 10
#: A stratum may depart from proportion in each of this many stretches of time. Its own hits there
#: count for half once it has `_PRIOR_HITS` of them.
_STRETCHES, _PRIOR_HITS = 4, 30


@dataclass(frozen=True, eq=False)
class Exposure:
    """The times at which the thing happened, and how many of those each subject could meet."""

    times: Floats
    #: Whether it happened to each subject, and to how many at each of the times.
    hit: Bools
    counts: Ints
    met: Ints

    @classmethod
    def of(cls, time: Floats, hit: Bools, gone_first: Bools | None = None) -> Self:
        """At a tie, those `gone_first` have left before the thing happens."""
        times, counts = np.unique(time[hit], return_counts=True)
        met = np.searchsorted(times, time, side="right")
        if gone_first is not None:
            met[gone_first] = np.searchsorted(times, time[gone_first])
        return cls(times, hit, counts, met)

    def steps(self, risk: Floats | None = None) -> Floats:
        """The hazard at each time, for a subject whose relative risk is 1."""
        leaving = np.bincount(self.met, risk, minlength=len(self.times) + 1)
        return np.asarray(self.counts / leaving[:0:-1].cumsum()[::-1])

    def expected(self, risk: Floats) -> Floats:
        """How many hits each subject would be expected to have had."""
        return np.asarray(risk * np.append(0, self.steps(risk).cumsum())[self.met])


@dataclass(frozen=True, eq=False)
class Hazard:
    """The fitted subjects' chances of having been spared."""

    times: Floats
    #: A row per stratum: the chance before the first of the times, and after each.
    spared: Floats
    #: Each subject's stratum, and their relative risk.
    stratum: Ints
    risk: Floats

    @classmethod
    def fit(cls, exposure: Exposure, columns: Floats, most_strata: int = _MOST_STRATA) -> Self:
        score = log_risk(exposure, columns)
        width = max(_FINEST, np.ptp(score) / most_strata)
        # The highest score lies on the last band's edge, where rounding error must not decide.
        band = ((score - score.min()) // width).clip(max=most_strata - 1)
        stratum = np.unique(band, return_inverse=True)[1]
        risks = np.bincount(stratum, np.exp(score)) / np.bincount(stratum)
        hazard = np.pad(_hazards(exposure, stratum, risks), ((0, 0), (1, 0)))
        spared = np.cumprod(1 - hazard.clip(max=1), axis=1)
        return cls(exposure.times, spared, stratum, risks[stratum])

    def before(self, times: Floats, subjects: Ints | slice = slice(None)) -> Floats:
        """The chance of being spared until just before some times, a row per subject.

        The times are the same for all, or have a row per subject.
        """
        return self.spared[self.stratum[subjects, None], np.searchsorted(self.times, times)]

    def after(self, times: Floats) -> Floats:
        """The chance of being spared through each of some times, a row per subject."""
        return self.spared[:, np.searchsorted(self.times, times, side="right")][self.stratum]


def _hazards(exposure: Exposure, stratum: Ints, risks: Floats) -> Floats:
    """Each stratum's hazard at each time: step × risk × (hits + prior) / (expected + prior).

    The last factor is taken over a stretch of time. It lets a large trial show that a feature acts
    only early or only late, as with dropout from side effects.
    """
    last_met = np.zeros((2, len(risks), len(exposure.times) + 1), np.int32)
    np.add.at(last_met, (exposure.hit.astype(np.intp), stratum, exposure.met), 1)
    at_risk, hits = last_met.sum(axis=0)[:, :0:-1].cumsum(axis=1)[:, ::-1], last_met[1, :, 1:]
    hazard = np.outer(risks, exposure.steps(risks[stratum]))
    for times in np.array_split(np.arange(len(exposure.times)), _STRETCHES):
        expected = (hazard[:, times] * at_risk[:, times]).sum(axis=1)
        ratio = (hits[:, times].sum(axis=1) + _PRIOR_HITS) / (expected + _PRIOR_HITS)
        hazard[:, times] *= ratio[:, None]
    return hazard


def log_risk(exposure: Exposure, columns: Floats) -> Floats:
    """Each subject's log relative risk, from the columns that forward selection finds to matter."""
    chosen: list[int] = []
    score: Floats = np.zeros(len(columns))
    squares = columns**2
    # Among idle columns the best passes this about one time in forty.
    threshold = 2 * math.log(columns.shape[1]) + 4
    for _ in range(min(_MOST_TERMS, int(exposure.counts.sum()) // _HITS_PER_TERM)):
        evidence = _evidence(exposure, score, columns, squares, chosen)
        if evidence.max() < threshold:
            break
        chosen.append(int(evidence.argmax()))
        score = _cox(exposure, columns[:, chosen])
    return score


def _evidence(
    exposure: Exposure, score: Floats, columns: Floats, squares: Floats, chosen: list[int]
) -> Floats:
    """Each column's score χ², (Σ column × (hit − expected))² / variance, given the chosen ones."""
    expected = exposure.expected(np.exp(score))
    surprise = exposure.hit - expected
    allowed = np.column_stack([np.ones(len(columns)), columns[:, chosen]])
    weighted = allowed.T * expected
    shared, information = weighted @ columns, weighted @ allowed + np.eye(len(weighted))
    explained = (shared * np.linalg.solve(information, shared)).sum(axis=0)
    # A rare level with a single hit would look decisive on the expected variance alone.
    variance = np.maximum(expected @ squares - explained, surprise**2 @ squares)
    return np.asarray((surprise @ columns) ** 2 / (variance + 1e-9))


def _cox(exposure: Exposure, columns: Floats) -> Floats:
    """The log risks that maximise Σ log(step × risk) over the hits, less |coefficients|² / 2.

    That ridge keeps a level with no hits from running off to infinity.
    """
    rows = Rows.of(exposure.met.astype(float), exposure.hit, columns, efron=False)
    coefficients = cox.fit(rows, penalty=1 / rows.scale**2).coefficients / rows.scale
    return np.asarray((columns @ coefficients).clip(-_MOST_LOG_RISK, _MOST_LOG_RISK))
