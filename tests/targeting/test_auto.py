import io

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from valuekm.targeting.auto import AutoRegressor
from valuekm.targeting.encoding import Encoded

TRUTHS = {
    "line": lambda x: x[:, 0],
    "step": lambda x: 2.0 * (x[:, 1] > 0.5),
    "curve": lambda x: np.sin(3 * x[:, 2]),
    "plane": lambda x: x[:, :5].sum(axis=1) / 2,
    "product": lambda x: 2 * x[:, 0] * x[:, 3],
    "box": lambda x: 2.0 * (x[:, :3] > 0).all(axis=1),
    "ridge": lambda x: np.cos(2 * (x[:, 0] - x[:, 4])),
    "levels": lambda x: np.array([1, -1, 0, 0.5, -0.5])[x[:, 5].astype(int)],
}


def features(n, seed):
    rng = np.random.RandomState(seed)
    return np.column_stack([rng.uniform(-1, 1, (n, 5)), rng.randint(5, size=n)])


def fitted(x, y, **options):
    encoding, z = Encoded.of(x, (0, 0, 0, 0, 0, 5))
    return AutoRegressor(encoding.feature).fit(z, y, **options), encoding.apply


def learned(x, score, guide=None):
    """The effect in a trial whose doubly robust scores would be these, for new features."""
    arm = np.arange(len(x)) % 2
    guide = None if guide is None else (arm - 0.5) * guide
    model, encode = fitted(x, (arm - 0.5) * score, arm=arm, guide=guide)
    return lambda new: model.effects(encode(new))[:, 0]


def noise(n, seed=9):
    return np.random.RandomState(seed).normal(size=n)


@pytest.mark.parametrize("shape", TRUTHS)
def test_each_kind_of_shape_is_found(shape):
    x, new, truth = features(1500, 0), features(500, 1), TRUTHS[shape]
    error = learned(x, truth(x) + noise(1500))(new) - truth(new)
    assert np.mean(error**2) < 0.12 * truth(new).var()


def test_a_step_with_no_noise_is_placed_exactly():
    x = features(1000, 0).round(1)
    assert learned(x, TRUTHS["step"](x))(x) == pytest.approx(TRUTHS["step"](x), abs=0.02)


def test_with_no_signal_it_fades_to_the_mean():
    x, score = features(2000, 0), 0.3 + noise(2000)
    uplift = learned(x, score)(x)
    assert uplift.mean() == pytest.approx(score.mean(), abs=0.005)
    assert uplift.std() < 0.02


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_of_the_outcome_changes_nothing(unit):
    x = features(500, 0)
    score = x[:, 0] + noise(500)
    assert learned(x, unit * score)(x) / unit == pytest.approx(learned(x, score)(x), abs=1e-3)


@pytest.mark.parametrize(("in_score", "in_guide"), [(0, 0.4), (0.4, 0), (0.4, -0.4)])
def test_a_guide_that_misleads_is_not_followed(in_score, in_guide):
    x, shared = features(4000, 0), noise(4000)
    score = in_score * x[:, 0] + shared + 0.6 * noise(4000, seed=5)
    slope = np.polyfit(x[:, 0], learned(x, score, in_guide * x[:, 0] + shared)(x), 1)[0]
    assert slope == pytest.approx(in_score, abs=0.08)


def test_a_true_guide_finds_what_the_outcome_alone_cannot():
    x = features(1000, 0)
    guide = 0.2 * x[:, 0] + 0.3 * noise(1000)
    score = guide + 2 * noise(1000, seed=5)
    assert np.std(learned(x, score, guide)(x) - 0.2 * x[:, 0]) < 0.04
    assert np.std(learned(x, score)(x) - 0.2 * x[:, 0]) > 0.08


def test_one_huge_score_does_not_make_an_effect():
    x, score = features(2000, 0), noise(2000)
    score[x[:, 0].argmax()] = 300
    assert np.ptp(learned(x, score)(x)) < 1


def test_with_many_subjects_effects_add_up_to_what_no_one_shape_can():
    def truth(x):
        return 4.0 * (np.abs(x[:, 1] - 0.23) < 0.03)

    x, new = features(8000, 0), features(4000, 1)
    assert (
        np.mean((learned(x, truth(x) + noise(8000))(new) - truth(new)) ** 2)
        < 0.2 * truth(new).var()
    )


def offers(x):
    """Each of four arms' outcomes: a baseline with a product, a step, a line and no effect."""
    effects = [0 * x[:, 0], 1.5 * (x[:, 1] > 0), x[:, 2] - 0.5, 0 * x[:, 0]]
    return (10 + x[:, 0] + 3 * x[:, 3] * x[:, 4])[:, None] + np.column_stack(effects)


@pytest.fixture(scope="module")
def four_arms():
    x, arm = features(3000, 0), np.random.RandomState(1).choice(4, 3000, p=[0.4, 0.3, 0.2, 0.1])
    return fitted(x, offers(x)[np.arange(3000), arm] + 0.5 * noise(3000), arm=arm)


def test_each_arm_gets_its_own_outcome_and_effect(four_arms):
    (model, encode), new = four_arms, features(500, 2)
    outcomes = model.predict(encode(new))
    assert (np.sqrt(np.mean((outcomes - offers(new)) ** 2, axis=0)) < 0.15).all()
    assert model.effects(encode(new)) == pytest.approx(outcomes[:, 1:] - outcomes[:, :1])


def test_its_arrays_predict_the_same_without_pickle(four_arms):
    (model, encode), file = four_arms, io.BytesIO()
    np.savez(file, **model.to_arrays())
    file.seek(0)
    again = AutoRegressor.from_arrays(np.load(file, allow_pickle=False))
    new = encode(features(100, 3))
    assert (again.predict(new) == model.predict(new)).all()


@pytest.mark.parametrize(
    "damage",
    [
        {"stages": np.array(0)},
        {"stages": np.array(9)},
        {"singles_1": np.zeros((1, 3))},
        {"constant_0": np.full(4, np.nan)},
        {"bends_0": np.array([7])},
    ],
)
def test_arrays_that_no_fit_gave_are_refused(four_arms, damage):
    with pytest.raises(ValueError, match=r"\w"):
        AutoRegressor.from_arrays({**four_arms[0].to_arrays(), **damage})


def test_its_arrays_hold_no_subjects_value():
    x = np.random.RandomState(0).lognormal(size=(40, 2))
    model = AutoRegressor().fit(x, x[:, 0] + noise(40), arm=np.arange(40) % 2)
    kept = np.concatenate([array.ravel() for array in model.to_arrays().values()])
    assert not np.isin(x, kept).any()


@pytest.mark.parametrize("x", [np.ones((40, 1)), np.eye(40, 1), np.eye(40, 60)])
def test_with_nothing_to_learn_from_the_effect_is_the_difference_in_means(x):
    arm = np.arange(40) % 2
    assert AutoRegressor().fit(x, 3 + 2 * arm, arm=arm).effects(x) == pytest.approx(2)


def test_it_passes_scikit_learns_checks_of_a_regressor():
    check_estimator(AutoRegressor(), on_skip=None)


def test_a_large_trial_shows_an_effect_too_weak_for_the_sample_that_it_keeps():
    x = features(100_000, 0)
    truth = 0.05 * (x[:, 1] > 0)
    assert np.mean((learned(x, truth + noise(100_000))(x) - truth) ** 2) < 0.25 * truth.var()


def test_in_a_large_trial_neither_outliers_nor_rare_indicators_make_an_effect():
    rng = np.random.RandomState(0)
    x = np.column_stack([rng.normal(size=(60_000, 2)), rng.rand(60_000, 10) < 0.002])
    y = rng.lognormal(0, 2, 60_000)
    effects = AutoRegressor().fit(x, y, arm=rng.randint(2, size=60_000)).effects(x)
    assert np.ptp(effects) < 0.2 * y.std()
