import numpy as np
import pytest

from valuekm.estimators.forecast.fitting import posterior_mode


@pytest.mark.parametrize("noise", [0.2, 1, 10])
def test_the_mode_is_found_in_a_few_steps_however_badly_the_model_fits(noise):
    """The model takes the noise to be 1, so its scores overstate the curvature by noise²."""
    rng = np.random.default_rng(0)
    x = np.array([np.ones(500), rng.normal(1, 1, 500)])
    y = [2, -1] @ x + rng.normal(0, noise, 500)
    calls = []

    def likelihood(theta):
        calls.append(theta)
        return -((y - (theta * x).sum(axis=0)) ** 2) / 2

    mode, converged = posterior_mode(likelihood, np.ones(500), np.zeros(2), np.full(2, 3.0))
    ridge = np.linalg.solve(x @ x.T + np.eye(2) / 9, x @ y)
    assert converged
    assert mode[:, 0] == pytest.approx(ridge, abs=0.005)
    assert len(calls) < 50


def test_each_group_reaches_its_own_mode_when_the_model_fits_badly():
    rng = np.random.default_rng(0)
    group = np.arange(30_000) % 3
    y = np.array([-2, 0, 3])[group] + rng.normal(0, 10, len(group))
    mode, converged = posterior_mode(
        lambda theta: -((y - theta[0]) ** 2) / 2, np.ones(len(y)), np.zeros(1), np.ones(1), group, 3
    )
    assert converged
    assert mode[0] == pytest.approx([y[group == each].mean() for each in range(3)], abs=0.005)
