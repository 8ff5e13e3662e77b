"""Run grf and EconML on the simulated trials, and keep their errors in peers.json.

    python -m benchmarks.uplift.peers [DESIGN ...]

Needs Rscript on PATH, with the packages grf and jsonlite. Each fit takes 10 seconds or more.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.uplift import designs, trials

HERE = Path(__file__).parent
KEPT = HERE / "peers.json"
SEEDS = range(5)
#: grf's default.
TREES = 2000


def squared_error(uplift: object, test: pd.DataFrame) -> float:
    truth = test.filter(like="true_uplift").to_numpy()
    return float(np.mean((np.reshape(uplift, truth.shape) - truth) ** 2))


def regret(arm: np.ndarray, test: pd.DataFrame) -> float:
    """What each subject loses on average by getting these arms, and not their best."""
    gains = np.pad(test.filter(like="true_uplift").to_numpy(), ((0, 0), (1, 0)))
    return float(np.mean(gains.max(axis=1) - gains[np.arange(len(test)), arm]))


def _numbers(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The peers take only numbers; grf's reference asks for categories as indicator columns."""
    both = pd.get_dummies(pd.concat([train, test]).filter(regex="^(?!true_uplift)"), dtype=int)
    return both.iloc[: len(train)], both.iloc[len(train) :]


def run_grf(train: pd.DataFrame, test: pd.DataFrame, trees: int = TREES) -> dict:
    """grf's version, its uplifts for each row of `test`, and the seconds it took inside R."""
    rscript = shutil.which("Rscript") or sys.exit("Rscript is not on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        *files, out = (Path(folder, name) for name in ("train", "test", "out"))
        for table, file in zip(_numbers(train, test), files, strict=True):
            table.to_csv(file, index=False)
        command = [rscript, HERE / "grf.R", *files, str(trials.HORIZON), out, str(trees)]
        subprocess.run(command, check=True)
        return json.loads(out.read_text())


def run_econml(train: pd.DataFrame, test: pd.DataFrame) -> dict:
    """EconML's version, and the uplifts of its causal forest with the default settings."""
    import econml
    from econml.dml import CausalForestDML

    x, new = (table.drop(columns=["arm", "value"]) for table in _numbers(train, test))
    forest = CausalForestDML(discrete_treatment=True, n_jobs=1, random_state=1)
    forest.fit(train["value"], train["arm"], X=x)
    return {"version": econml.__version__, "uplift": forest.const_marginal_effect(new)}


def main(names: list[str]) -> None:
    for design in names or chain(*designs.SETS.values(), designs.OFFERS):
        offers, found = design in designs.OFFERS, {}
        for peer, run in ({"grf": run_grf} | ({"econml": run_econml} if offers else {})).items():
            errors = []
            for seed in SEEDS:
                train, test = designs.train_and_test(design, seed)
                fit = run(train, test)
                errors.append({"squared_error": squared_error(fit["uplift"], test)})
                if offers:
                    best = np.pad(fit["uplift"], ((0, 0), (1, 0))).argmax(axis=1)
                    errors[-1]["regret"] = regret(best, test)
            found[peer] = {"version": fit["version"], "trials": len(errors)}
            found[peer] |= pd.DataFrame(errors).mean().round(7).to_dict()
        KEPT.write_text(json.dumps(json.loads(KEPT.read_text()) | {design: found}, indent=2) + "\n")
        print(design, found, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
