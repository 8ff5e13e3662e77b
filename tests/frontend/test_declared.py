"""An analysis that is only registered works through every front end."""

import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell

import valuekm as vk
from tests.frontend.toy import largest
from tests.reporting.conftest import LOG, Made
from valuekm.cli import main
from valuekm.core.options import OPTIONS
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.declared import ANALYSES, register
from valuekm.notebook import magics
from valuekm.reporting.catalog import load_template, templates
from valuekm.reporting.scaffold import page_class

ORDERS = pd.DataFrame({"customer": list("abcd"), "date": "2024-01-01", "amount": [10, 20, 30, 50]})
FLAGS = "--customer customer --date date --value amount --as-of 2024-01-31"


@pytest.fixture
def toy(monkeypatch, tmp_path):
    known = set(OPTIONS)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))  # for a report's kernel
    monkeypatch.chdir(tmp_path)
    register(Analysis("largest", largest, takes=("orders",), controls=("top", "how")))
    yield
    del ANALYSES["largest"]
    for name in OPTIONS.keys() - known:
        del OPTIONS[name]


def test_from_python():
    assert largest(vk.Panel.from_transactions(ORDERS, **LOG, as_of="2024-01-31"), top=2).value == 80


def test_from_a_magic(toy, capsys):
    shell = InteractiveShell.instance()
    shell.user_ns["orders"] = ORDERS
    magics.register(shell)
    assert shell.run_line_magic("largest", f"orders {FLAGS} --top 2 --how mean").value == 40
    shell.run_line_magic("largest", "--help")
    assert "[sum | mean] (default: sum)" in capsys.readouterr().out


def test_from_the_explorer(toy):
    explorer = vk.explore(ORDERS, **LOG, as_of="2024-01-31")
    explorer.controls["question"].label = "Largest"
    explorer.controls["top"].value = "3"
    explorer.controls["how"].label = "mean"
    exec(explorer.code, variables := {"ORDERS": ORDERS})
    assert explorer.result.value == variables["fit"].value == pytest.approx(100 / 3)


def test_from_the_command_line(toy, capsys):
    ORDERS.to_csv("orders.csv", index=False)
    assert main(f"report largest orders.csv {FLAGS} --top 2 --doubled --json".split()) == 0
    made = Made(Path("largest.html"))
    assert made.summary["finding"] == "The largest come to 160."
    assert made.headings == ["Audit", "To reproduce"]
    exec(made.code.partition("# This page")[0], variables := {"data": ORDERS})
    assert variables["fit"].value == 160
    assert main(f"report largest orders.csv {FLAGS} --how median".split()) == 2
    assert 'No how "median"' in capsys.readouterr().err


def test_as_a_template_to_copy(toy):
    assert main(["template", "largest", "-o", "mine.ipynb"]) == 0
    nbformat.validate(nbformat.read("mine.ipynb", 4))
    vk.report("mine.ipynb", ORDERS, **LOG, as_of="2024-01-31", top=3, json=True)
    assert json.loads(Path("mine.json").read_text())["finding"] == "The largest come to 100."


@pytest.mark.parametrize("name", templates())
def test_a_shipped_template_has_a_cell_for_each_section_of_its_page(name):
    cells = [cell.source for cell in nbformat.reads(load_template(name).text, 4).cells]
    for method, heading in page_class(templates()[name]).sections().items():
        assert cells[cells.index(f"## {heading}") + 1].startswith(f"report.show(*page.{method}(")
