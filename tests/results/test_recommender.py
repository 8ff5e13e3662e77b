"""A model at work on new rows: budgets, the four groups, the checks, and the model file."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import valuekm as vk
from tests.targeting.trials import COST, OFFERS, offered, offers, two_kinds, uplift
from valuekm.results import model_file

KINDS = pd.DataFrame({"kind": list(OFFERS), "age": 50})
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def found():
    return offered(offers(), cost=COST)


@pytest.fixture(scope="module")
def saved(found, tmp_path_factory):
    return found.save(tmp_path_factory.mktemp("models") / "model")


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (0, ["none", "none", "none"]),
        (0.5, ["mail", "none", "none"]),
        (2.5, ["mail", "call", "none"]),
        (np.inf, ["mail", "call", "none"]),
    ],
)
def test_a_budget_goes_where_it_gains_most_and_need_not_be_spent(found, budget, expected):
    assert found.recommend(KINDS, budget=budget).tolist() == expected


def test_a_budget_over_many_rows_is_met_and_keeps_their_index(found):
    new = offers(3000, seed=1).set_axis(range(5000, 8000))
    arms = found.recommend(new, budget=1000)
    assert 998 < arms.map({"none": 0, **COST}).sum() <= 1000
    assert (arms[new["kind"] == "reads"] == "mail").all()
    assert set(new["kind"][arms == "call"]) == {"talks"}
    assert (found.recommend(new, budget=700, price=1) != "none").sum() == 700


@pytest.mark.parametrize(
    ("cost", "how", "message"),
    [
        (0, {"budget": 5}, "limits nothing"),
        (1, {"budget": -1}, "from 0 up"),
        (1, {"budget": np.nan}, "from 0 up"),
        (1, {"budget": "5"}, "from 0 up"),
        (1, {"price": 1}, "needs `budget`"),
        (1, {"budget": 5, "price": {"mail": 1}}, 'price of "call"'),
        ({"none": 1, "mail": 2, "call": 3}, {"budget": 2}, "all 3 rows costs 3"),
    ],
)
def test_a_budget_that_makes_no_sense_is_refused(cost, how, message):
    with pytest.raises(vk.DataError, match=message):
        offered(offers(200), cost=cost, model="tree").recommend(KINDS, **how)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_four_groups_by_hand(better):
    # Of ten, so many do well without and with mail.
    well = {"helped": (2, 9), "fine anyway": (8, 9), "not helped": (1, 3), "harmed": (7, 4)}
    rows = [
        (kind, arm, (place < count) == (better == "higher"))
        for kind, counts in well.items()
        for arm, count in zip(("none", "mail"), counts, strict=True)
        for place in range(10)
    ]
    users = pd.DataFrame(rows, columns=["kind", "arm", "spend"])
    how = {"model": "two-model", "estimator": Ridge(1e-9), "better": better}
    fit = offered(users, treated=None, features="kind", **how)
    groups = fit.groups({"kind": list(well)})
    assert groups["group"].tolist() == list(well)
    limits = [0.7, 0.8, 0.1, 0.2, 0, 0.1, 0, 0.1]
    assert groups.iloc[0, 1:].tolist() == pytest.approx(limits, abs=1e-6)
    assert list(groups)[1:4] == ["helped_lower", "helped_upper", "fine_anyway_lower"]
    # In all, 45% do well without mail and 62.5% with it.
    grid = fit.groups_grid()
    shares = ["17.5% to 55.0%", "7.5% to 45.0%", "0.0% to 37.5%", "0.0% to 37.5%"]
    assert grid.frame.iloc[:, -1].tolist() == shares
    assert "no trial can say who is in which group" in grid.caption


def test_the_groups_need_one_arm_and_true_chances(found):
    with pytest.raises(vk.DataError, match="yes or no"):
        found.groups(KINDS)
    rates = offered(offers(300), value="bought", model="tree")
    with pytest.raises(vk.DataError, match="Give `arm`"):
        rates.groups(KINDS)
    assert rates.groups(KINDS, "call").iloc[:, 1:].stack().between(0, 1).all()
    with pytest.raises(vk.DataError, match="not the outcomes"):
        uplift(two_kinds(300), censoring="ignore").outcomes(two_kinds(9))


def people(n, seed=0):
    rng = np.random.RandomState(seed)
    return pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], n),
            "region": rng.choice(["north", "south", "east"], n),
            "city": [f"c{number}" for number in rng.geometric(0.02, n)],
            "age": rng.randint(20, 81, n),
            "smoker": rng.randint(2, size=n),
            "spent": rng.lognormal(5, 1.2, n) * (rng.uniform(size=n) < 0.6),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.randint(30, size=n), "D"),
        }
    )


@pytest.fixture(scope="module")
def wary(tmp_path_factory):
    """A loaded model, so that the checks are shown to survive the file."""
    users = people(600).assign(arm=["none", "mail"] * 300, spend=np.arange(600) % 7)
    fit = offered(users, treated=None, features=list(people(1)), model="tree")
    return vk.load(fit.save(tmp_path_factory.mktemp("models") / "wary"))


@pytest.mark.parametrize(
    ("name", "change", "sizes"),
    [
        ("sex", lambda sex: sex.replace("f", "female"), (1, 2, 500)),
        ("sex", lambda sex: sex.map({"f": 0, "m": 1}), (1, 500)),
        ("region", lambda region: region.replace("north", "Nord"), (50, 500)),
        ("city", lambda city: "town " + city, (50,)),
        ("age", lambda age: age * 365, (1, 500)),
        ("age", lambda age: age * 12, (1, 500)),
        ("age", lambda age: 2025 - age, (1, 500)),
        ("age", lambda age: (age - 50) / 17, (1, 500)),
        ("age", lambda age: age.mask(age.index % 5 == 0, -999), (500,)),
        ("age", lambda age: age * np.nan, (50,)),
        ("smoker", lambda smoker: smoker + 1, (50,)),
        ("spent", lambda spent: spent * 100, (50,)),
        ("spent", lambda spent: spent / 1000, (50,)),
    ],
)
def test_a_column_that_is_plainly_not_what_was_learned_is_refused(wary, name, change, sizes):
    for size in sizes:
        new = people(size, seed=1)
        new.loc[0, "sex"], new.loc[1:1, "sex"] = "f", "m"
        new[name] = change(new[name])
        for act in (wary.recommend, wary.predict, wary.outcomes):
            with pytest.raises(vk.DataError, match=f'Column "{name}"') as refusal:
                act(new)
        assert refusal.value.rows
        assert len(wary.recommend(new, check=False)) == size


@pytest.mark.filterwarnings("error")
def test_rows_like_the_trials_pass_one_by_one_or_by_the_segment(wary):
    new = people(2000, seed=2).query("spent < 5000")
    parts = [new.query("age > 75"), new.query("spent == 0"), new.nlargest(30, "spent")]
    parts += [new.query("sex == 'f'"), new.assign(age=new["age"] + 5), new[:1].assign(age=None)]
    for part in (new, *parts, *(new[place : place + 1] for place in range(40))):
        assert len(wary.recommend(part)) == len(part)


@pytest.mark.parametrize(
    ("name", "value", "count"),
    [("region", "west", 15), ("age", 999, 2), ("joined", pd.Timestamp("2026-01-01"), 500)],
)
def test_a_rare_new_level_or_a_later_date_is_scored_with_a_warning(wary, name, value, count):
    new = people(500, seed=3).query("spent < 5000")
    new.loc[new.index[:count], name] = value
    with pytest.warns(UserWarning, match=f'Column "{name}"') as caught:
        assert wary.recommend(new).notna().all()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("model", ["auto", "tree", "forest", "two-model"])
def test_a_loaded_model_answers_exactly_as_its_fit_did(model, tmp_path, monkeypatch):
    monkeypatch.setattr("valuekm.targeting.judging.shuffles", lambda trial: 1)
    users, new = offers(300), offers(200, seed=1)
    new.loc[:5, "age"] = None
    fit = offered(users, cost=COST, model=model, better="lower")
    loaded = vk.load(fit.save(tmp_path / "model"))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (loaded.decision, loaded.verdict) == (fit.decision, fit.verdict)
    assert loaded.ranges.equals(fit.ranges)
    assert loaded.predict(new).equals(fit.predict(new))
    assert loaded.outcomes(new).equals(fit.outcomes(new))
    assert loaded.recommend(new, budget=20).equals(fit.recommend(new, budget=20))
    assert loaded.save(tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    assert '"neither", "reads", "talks"' in str(loaded)


def test_labels_of_any_type_survive_the_file(tmp_path):
    trial = two_kinds(400)
    trial = trial.assign(
        arm=1 * (trial["arm"] == "B"),
        band=pd.cut(trial["age"], [0, 50, 99]),
        code=pd.Categorical(trial["kind"].map({"gains": 7, "loses": 8})),
        flag=trial["age"] > 30,
        wait=pd.to_timedelta(trial["age"], "D"),
    ).drop(columns=["kind", "age"])
    fit = uplift(trial, control=0, model="tree", censoring="ignore")
    assert vk.load(fit.save(tmp_path / "model")).recommend(trial).equals(fit.recommend(trial))


@pytest.mark.parametrize("model", ["auto", "tree"])
def test_a_file_of_format_1_opens_for_good(model):
    """Never write these again. They are of `offers(3000)`, with its noise cut to a twentieth."""
    loaded, new = vk.load(FIXTURES / f"format_1_{model}.model"), KINDS.assign(age=[30, 50, 70])
    assert (loaded.decision, loaded.arms) == ("target", ("none", "mail", "call"))
    truth = np.array([[13, 16, 14], [15, 15, 20], [17, 16, 17]])
    np.testing.assert_allclose(loaded.outcomes(new), truth, atol=0.05)
    assert loaded.recommend(new, budget=2.5).tolist() == ["mail", "call", "none"]
    with pytest.raises(vk.DataError, match="20 to 80"):
        loaded.recommend(new.assign(age=18_000))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(source, path, **changes):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members(source) | changes).items():
            if content is not None:
                archive.writestr(name, content)
    return path


def test_the_file_holds_no_subjects_row_or_id(tmp_path):
    n = 701
    users = offers(n).assign(name=[f"PAT-{i}" for i in range(n)], number=7_000_013 + np.arange(n))
    how = {"features": ["kind", "age", "name"], "id": "number"}
    contents = members(offered(users.set_axis(users["name"]), **how).save(tmp_path / "model"))
    text = contents.pop("model.json").decode()
    assert "PAT-" not in text
    assert "70000" not in text
    assert json.loads(text)["format"] == 1
    arrays = [np.load(io.BytesIO(content)) for content in contents.values()]
    assert all(array.dtype.kind in "biuf" and n not in array.shape for array in arrays)
    numbers = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(users[["age", "spend", "number"]], numbers).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "knn"}, "is its subjects' rows"),
        ({"model": Ridge()}, "needs its own code"),
        ({"model": "two-model", "estimator": Ridge()}, "needs its own code"),
    ],
)
def test_a_model_that_is_rows_or_code_says_that_it_cannot_be_saved(options, message, tmp_path):
    with pytest.raises(vk.DataError, match=message):
        offered(offers(200), **options).save(tmp_path / "model")


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_never_unpickles(saved, tmp_path):
    sign, array = tmp_path / "ran", io.BytesIO()
    np.save(array, np.array([Touch(sign)], object))
    (tmp_path / "pickle").write_bytes(pickle.dumps(Touch(sign)))
    inside = repacked(saved, tmp_path / "inside", **{"encoding/scale.npy": array.getvalue()})
    for path, message in ((tmp_path / "pickle", "not a valuekm model"), (inside, "damaged")):
        with pytest.raises(vk.DataError, match=message):
            vk.load(path)
    assert not sign.exists()


def test_a_foreign_missing_or_newer_file_gets_a_clear_error(saved, tmp_path):
    newer = json.loads(members(saved)["model.json"]) | {"format": model_file.FORMAT + 1}
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "arrays.npz", x=[1])
    cases = {
        tmp_path / "none": "Cannot read",
        tmp_path: "Cannot read",
        tmp_path / "empty": "not a valuekm model",
        tmp_path / "arrays.npz": "not a valuekm model",
        repacked(saved, tmp_path / "other", **{"model.json": "[]"}): "not a valuekm model",
        repacked(saved, tmp_path / "newer", **{"model.json": json.dumps(newer)}): "Upgrade valuekm",
        repacked(saved, tmp_path / "part", **{"encoding/scale.npy": None}): "damaged",
        5: "Give the path",
    }
    for path, message in cases.items():
        with pytest.raises(vk.DataError, match=message):
            vk.load(path)
    with pytest.raises(vk.DataError, match="Cannot write"):
        vk.load(saved).save(tmp_path)


def test_damage_is_refused_and_never_changes_an_answer(found, saved, tmp_path):
    whole, path, refused = saved.read_bytes(), tmp_path / "model", 0
    for place in np.linspace(50, len(whole) - 1, 60).astype(int):
        path.write_bytes(whole[:place])
        with pytest.raises(vk.DataError, match="damaged"):
            vk.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = vk.load(path)
        except vk.DataError:
            refused += 1
        else:  # the byte was one that says nothing of the model
            assert loaded.outcomes(KINDS).equals(found.outcomes(KINDS))
    assert refused > 30
