"""Doubly robust curves, on arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from valuekm.estimators.adjusted import standardised
from valuekm.estimators.doubly_robust import Followed, arms

AT = np.array([0.0, 0.03, 0.31, 1.0])


def study(n, seed=0, *, outcome="cox", choice="logistic", competing=False):
    """Confounded subjects, whose dropout depends on x too; and the true incidences at 1."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    a, b = x.T
    group = rng.random(n) < expit(0.9 * a + (-0.5 * b if choice == "logistic" else a * b))
    log_rate = 0.7 * a + (-0.4 * b if outcome == "cox" else 0.7 * a * b)
    times = rng.exponential(np.exp(-log_rate)) * np.array([[1], [1.6]])
    rival = rng.exponential(2 * np.exp(-0.5 * b)) if competing else np.full(n, np.inf)
    own, lost = times[group.astype(int), np.arange(n)], rng.exponential(2 * np.exp(-0.6 * a))
    time = np.minimum.reduce([own, rival, lost])
    followed = Followed(time, time == own, group * 1, x, time == rival if competing else None)
    return followed, (times <= np.minimum(rival, 1)).mean(axis=1)


@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize(("n", "step"), [(120, 1e-9), (3000, 0.1), (3000, 1e-9)])
def test_with_nothing_to_adjust_for_it_is_the_plain_curve(n, step, competing):
    subjects, _ = study(n, competing=competing)
    time = np.floor(subjects.time / step) * step
    for curve in standardised(arms(subjects._replace(time=time, x=np.ones((n, 1))))):
        ours, plain = curve.table(), curve.plain.table()
        assert_allclose(ours["estimate"], plain["estimate"], atol=1e-6)
        assert_allclose(curve.at(AT).std_error, curve.plain.at(AT).std_error, 0.02)
        assert_allclose(curve.covariance(AT), curve.plain.covariance(AT), 0.05, 1e-12)
        assert_allclose(curve.area(1)[:2], curve.plain.area(1)[:2], 0.002)
        assert_allclose(curve.quantile(0.25)[0], curve.plain.quantile(0.25)[0])


def test_one_binary_covariate_gives_the_mix_of_its_strata_by_hand():
    # Half of all are ill. Of the ill 60% and 40% die, and of the well 20% and 10%.
    cells = {(0, 1): (1000, 0.6), (0, 0): (4000, 0.2), (1, 1): (4000, 0.4), (1, 0): (1000, 0.1)}
    rows = [(*cell, i < n * risk) for cell, (n, risk) in cells.items() for i in range(n)]
    group, ill, died = np.array(rows).T
    curves = standardised(arms(Followed(2.0 - died, died == 1, group, ill[:, None] * 1.0)))
    points = [curve.at(np.array([1.0])) for curve in curves]
    assert_allclose([point.estimate[0] for point in points], [0.6, 0.75], atol=1e-4)
    within = 0.25 * (0.24 / 1000 + 0.16 / 4000)
    assert points[0].std_error[0] == pytest.approx(np.sqrt(within + 0.2**2 / 10_000), rel=0.005)


@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize("wrong", [{"outcome": "other"}, {"choice": "other"}])
def test_either_model_may_be_wrong(wrong, competing):
    subjects, truth = study(40_000, competing=competing, **wrong)
    for curve, incidence in zip(standardised(arms(subjects)), truth, strict=True):
        expected = incidence if competing else 1 - incidence
        point, plain = (each.at(np.array([1.0])) for each in (curve, curve.plain))
        assert abs(point.estimate - expected) < 3 * point.std_error < abs(plain.estimate - expected)


@pytest.mark.parametrize("seed", range(30))
def test_a_small_study_has_curves_that_a_share_can_follow(seed):
    subjects, _ = study(50, seed, choice="other", competing=bool(seed % 2))
    for curve in standardised(arms(subjects)):
        table = curve.table()
        assert (np.diff(table["estimate"]) * (1 if seed % 2 else -1) >= -1e-15).all()
        ordered = np.array([table[name] for name in ("lower", "estimate", "upper")])
        ordered = np.pad(ordered[:, np.isfinite(table["std_error"])], [(1, 1), (0, 0)])
        ordered[-1] = 1
        assert (np.diff(ordered, axis=0) >= -1e-15).all()
