"""Cox regression and adjusted curves, through a magic, the explorer and the command line."""

from pathlib import Path

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from numpy.testing import assert_allclose

import valuekm as vk
from tests.analyses.test_adjust import fit, patients
from tests.estimators.test_cox import STUDIES
from tests.reporting.conftest import Made
from valuekm.cli import main
from valuekm.notebook import magics

CGD, IN_R = pd.DataFrame(STUDIES["cgd"]["data"]), STUDIES["cgd"]["ratios"][0]
SPELLS = "--time tstop --event status --entry tstart --id id --features treat"
ADJUSTED = "--time time --event died --by arm --adjust severity,site --horizon 1"
FIGURES = ["estimate", "lower", "upper", "p_value"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_the_magics():
    shell = InteractiveShell.instance()
    shell.user_ns.update(cgd=CGD, patients=patients())
    magics.register(shell)
    found = shell.run_line_magic("cox", f"cgd {SPELLS}")
    assert_allclose(found.to_frame().loc[0, FIGURES].astype(float), IN_R, 1e-6)
    turned = shell.run_line_magic("cox", f"cgd {SPELLS} --reference treat=rIFN-g")
    assert turned.to_frame()["estimate"][0] == pytest.approx(1 / IN_R[0])
    assert shell.run_line_magic("km", f"patients {ADJUSTED}").decision == {"drug": "better"}


def test_from_the_explorer():
    data = patients()
    explorer = vk.explore(data, time="time", event="died", by="arm", control="placebo", horizon=1)
    assert explorer.result.decision == {"drug": "worse"}
    explorer.controls["adjust"].label = ("severity", "site")
    assert explorer.result.decision == {"drug": "better"}
    explorer.controls["question"].label = "Cox regression"
    explorer.controls["features"].label = ("arm", "severity")
    exec(explorer.code, variables := {"data": data})
    direct = vk.cox(data, time="time", event="died", features=["arm", "severity"]).to_frame()
    pd.testing.assert_frame_equal(explorer.result.to_frame(), direct)
    pd.testing.assert_frame_equal(variables["fit"].to_frame(), direct)


def test_a_cox_report_has_rs_figures_and_withholds_a_tiny_level():
    CGD.to_csv("cgd.csv", index=False)
    assert main(f"report cox cgd.csv {SPELLS} --json --figure forest.svg".split()) == 0
    made = Made(Path("cox.html"))
    (ratio,) = made.summary["figures"]["hazard_ratios"]
    assert_allclose([ratio[name] for name in FIGURES], IN_R, 1e-6)
    assert "rIFN-g against placebo" in Path("forest.svg").read_text()

    data = patients(300).replace({"site": {"west": "<script>x</script>"}})
    data.loc[:1, "site"] = "Andorra"
    vk.report("cox", data, time="time", event="died", features=["site"], output="t.html", json=True)
    written = Path("t.html").read_text() + Path("t.json").read_text()
    assert "Andorra" not in written
    assert "<script>x" not in Path("t.html").read_text()
    assert "Terms not shown: 1" in written


def test_an_adjusted_report_says_what_it_assumes():
    patients().to_csv("patients.csv", index=False)
    assert main(f"report survival patients.csv {ADJUSTED} --json".split()) == 0
    made = Made(Path("survival.html"))
    differences = [row["difference"] for row in made.summary["figures"]["differences"]]
    assert_allclose(differences, fit(patients()).compare(horizon=1).to_frame()["difference"])
    text = Path("survival.html").read_text()
    assert "unmeasured confounding" in text
    assert "doubly robust" in text
    assert "Greenwood" not in text
