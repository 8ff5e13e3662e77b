"""Power by replay: tests drawn from a history of subjects, read by the experiment's estimator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from valuekm.core.arrays import Floats, Ints, divide
from valuekm.estimators.contrasts import contrast
from valuekm.estimators.means import Means, Places, Tally, arm_means, fit_slopes
from valuekm.estimators.row_order import argsort_rows

REPLAYS = 4000
#: A replay has tests of up to this many steps, and is made for a test of half as many.
STEPS = 8
_FEWEST_BUCKETS, _MOST_BUCKETS, _FEWEST_DRAWS = 4096, 32_768, 16
_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class History:
    """A row per subject: their covariates, and then the outcome or a ratio's two parts."""

    rows: Floats
    covariates: int
    #: Whether the outcome is 0 or 1.
    rate: bool

    @property
    def places(self) -> Places:
        return tuple(range(self.rows.shape[1] - self.covariates))

    @cached_property
    def whole(self) -> Tally:
        """All of it, as one arm."""
        mean = self.rows.mean(axis=0)
        centred = self.rows - mean
        return Tally(np.array([float(len(centred))]), mean[None], (centred.T @ centred)[None])

    @cached_property
    def row_order(self) -> Ints:
        """An order in which seeded draws select the same subjects, however the input was sorted."""
        return argsort_rows(self.rows)

    def spread(self, *, adjusted: bool = True) -> tuple[float, float]:
        """The metric, and its variance in one subject."""
        fit = fit_slopes(self.whole, self.covariates)
        found = arm_means(self.whole, fit if adjusted else fit.unused(), self.places)
        return found.estimate.item(), found.variance.item() * len(self.rows)

    def largest_share(self) -> float:
        """The share of the variance left after adjustment that comes from one subject."""
        k, centred = self.covariates, self.rows - self.whole.mean
        left = centred[:, k:] - centred[:, :k] @ fit_slopes(self.whole, k).slopes
        squares = (left @ np.array([1, -self.spread()[0]])[: left.shape[1]]) ** 2
        return float(divide(squares.max(), squares.sum()))

    def draws(self, size: int, rng: np.random.Generator) -> Floats:
        """The sums of products, a constant's first, in many samples of about `size` subjects.

        Subjects are drawn in small random buckets, whose sums are made once.
        """
        count, columns = self.rows.shape
        each = max(1, min(count // _FEWEST_BUCKETS, size // _FEWEST_DRAWS))
        chosen = self.row_order[rng.permutation(count)[: each * _MOST_BUCKETS]]
        buckets = -(-len(chosen) // each)
        z = np.zeros((each * buckets, 1 + columns))
        z[: len(chosen), 0], z[: len(chosen), 1:] = 1, self.rows[chosen] - self.whole.mean
        z = z.reshape(each, buckets, -1).swapaxes(0, 1)
        sums = (z.mT @ z).reshape(buckets, -1)
        taken = round(size * buckets / len(chosen))
        if taken < buckets:
            picks = rng.integers(buckets, size=REPLAYS * taken)
            starts = taken * np.arange(REPLAYS + 1)
            times = csr_array((np.ones(len(picks)), picks, starts), (REPLAYS, buckets))
        else:
            times = rng.multinomial(taken, np.full(buckets, 1 / buckets), REPLAYS).astype(float)
        return np.asarray(times @ sums).reshape(REPLAYS, 1 + columns, -1)


class Replay:
    """Tests of 1 to `STEPS` steps, a step being `sizes` subjects in each arm, the control first."""

    def __init__(self, history: History, sizes: Ints, level: float) -> None:
        self.history, self.sizes, self.level = history, sizes, level
        rng = np.random.default_rng(0)
        self._draws = {size: history.draws(size, rng) for size in np.unique(sizes).tolist()}
        self._powers: dict[tuple[int, float], float] = {}
        self._noise = rng.standard_normal(REPLAYS)

    def power(self, steps: int, effect: float) -> float:
        """How often the smallest treated arm is found to have a relative effect, the right way."""
        if (steps, effect) not in self._powers:
            arm, arms = 1 + int(self.sizes[1:].argmin()), self._tally(steps)
            self._plant(arms, arm, effect)
            found = self._verdicts(self._means(arms), arm, steps) == np.sign(effect)
            self._powers[steps, effect] = float(found.mean())
        return self._powers[steps, effect]

    def false_verdicts(self, steps: int) -> float:
        """How often some arm is called better or worse, when none differs."""
        means = self._means(self._tally(steps))
        found = [self._verdicts(means, arm, steps) for arm in range(1, len(self.sizes))]
        return float(np.any(found, axis=0).mean())

    def _tally(self, steps: int) -> Tally:
        """Each step of each arm is another of the draws."""
        arms = [
            sum(np.roll(self._draws[size], arm * STEPS + step, axis=0) for step in range(steps))
            for arm, size in enumerate(self.sizes.tolist())
        ]
        sums = np.stack(arms, axis=1)
        n = sums[..., 0, 0]
        gap = sums[..., 0, 1:] / n[..., None]
        scatter = sums[..., 1:, 1:] - gap[..., None] * sums[..., None, 0, 1:]
        # What is left of a column that is the same for all in a sample is rounding error.
        varies = np.diagonal(scatter, 0, -2, -1) > 1e-9 * n[..., None] * gap**2
        scatter *= varies[..., None] & varies[..., None, :]
        return Tally(n, self.history.whole.mean + gap, scatter)

    def _plant(self, arms: Tally, arm: int, effect: float) -> None:
        """Scale everyone's amount; or turn some answers, at random, until a rate has moved so."""
        y, n = self.history.covariates, arms.n[:, arm]
        mean, scatter = arms.mean[:, arm], arms.scatter[:, arm]
        kept = 1 + effect
        if self.history.rate:
            usual = self.history.whole.mean[0, y]
            chance = effect * usual / (1 - usual) if effect > 0 else -effect
            could = (1 - mean[:, y] if effect > 0 else mean[:, y]).clip(0) * n
            turned = could * chance + self._noise * np.sqrt(could * chance * (1 - chance))
            mean[:, y] += np.sign(effect) * turned.round().clip(0, could) / n
            kept = 1 - chance
        else:
            mean[:, y] *= kept
        scatter[:, y] *= kept
        scatter[:, :, y] *= kept
        if self.history.rate:
            scatter[:, y, y] = (n * mean[:, y] * (1 - mean[:, y])).clip(0)

    def _means(self, arms: Tally) -> Means:
        return arm_means(arms, fit_slopes(arms, self.history.covariates), self.history.places)

    def _verdicts(self, means: Means, arm: int, steps: int) -> Floats:
        """For each test: 1 if the arm is clearly higher than the control, −1 if lower, else 0."""
        sizes, found = steps * self.sizes, []
        for start in range(0, REPLAYS, _AT_ONCE):
            some = Means._make(part[start : start + _AT_ONCE] for part in means)
            pair = (some.moments(place, sizes[place]) for place in (arm, 0))
            effect = contrast(*pair, level=self.level, comparisons=len(sizes) - 1, skewed=True)
            found.append(np.where(effect.p_value < 1 - self.level, np.sign(effect.difference), 0))
        return np.concatenate(found)


def textbook_product(history: History, shares: Floats, level: float, power: float) -> float:
    """Subjects × relative effect², by the normal formula. A search sets out from it."""
    mean, variance = history.spread()
    critical = ndtri((1 + level ** (1 / (len(shares) - 1))) / 2)
    parts = 1 / shares[0] + 1 / shares[1:].min()
    return float(divide((critical + ndtri(power)) ** 2 * variance * parts, np.array(mean**2)))
