"""nbval runs the tutorials themselves. These tests make sure that its check can fail."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbval.plugin import find_comment_markers, find_metadata_tags

from valuekm.charts.output import MIME_TYPE

ROOT = Path(__file__).parents[1]
TUTORIALS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_tutorial = pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)


def run_pytest(*arguments):
    """Run pytest with the project's settings, and no flag of nbval's but those."""
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "-q", "--color=no"]
    command += ["-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def collected_notebooks(*paths):
    listing = run_pytest("--collect-only", "--ignore-glob=*.py", *paths).stdout
    return {ROOT / name for name in re.findall(r"^(.+\.ipynb)::", listing, re.MULTILINE)}


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def test_a_bare_pytest_runs_the_seven_tutorials():
    assert len(TUTORIALS) == 7
    assert collected_notebooks() == set(TUTORIALS)


def test_report_templates_are_not_run_as_tutorials():
    found = collected_notebooks(".")
    assert found >= set(TUTORIALS)
    assert not [path for path in found if {ROOT / "templates", ROOT / "tests"} & {*path.parents}]


def test_a_changed_number_fails_and_the_unchanged_tutorial_passes(tmp_path):
    stored = TUTORIALS[0].read_text(encoding="utf-8")
    copies = {
        "unchanged": stored,
        "printed": re.sub(r"(valuekm: +)37\.5%", r"\g<1>37.6%", stored),
        "charted": stored.replace("0.666667", "0.666668", 1),
    }
    assert len(set(copies.values())) == 3
    for name, text in copies.items():
        (tmp_path / f"{name}.ipynb").write_text(text, encoding="utf-8")

    run = run_pytest("-rA", f"--rootdir={tmp_path}", tmp_path)

    def outcomes(name):
        return re.findall(rf"^([A-Z]+) .*\b{name}\.ipynb::", run.stdout, re.MULTILINE)

    passes = ["PASSED"] * len(code_cells(TUTORIALS[0]))
    assert outcomes("unchanged") == passes, run.stdout
    assert outcomes("printed") == outcomes("charted") == [*passes[1:], "FAILED"], run.stdout
    assert "mismatch 'stdout'" in run.stdout
    assert f"mismatch '{MIME_TYPE}'" in run.stdout
    assert run.returncode == pytest.ExitCode.TESTS_FAILED


@each_tutorial
def test_every_cell_was_run_in_order_and_none_is_excused(path):
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        assert not [*find_comment_markers(cell.source), *find_metadata_tags(cell.metadata)]


@each_tutorial
def test_outputs_show_in_a_notebook_that_is_not_trusted(path):
    text, table, chart = (
        {"text/plain", *more} for more in ([], ["text/html"], [MIME_TYPE, "image/png"])
    )
    for output in (output for cell in code_cells(path) for output in cell.outputs):
        assert output.get("name") == "stdout" or set(output.data) in (text, table, chart)


@each_tutorial
def test_it_is_small_and_holds_nothing_of_the_machine(path):
    notebook = nbformat.read(path, 4)
    assert path.stat().st_size < 160_000
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    assert notebook.metadata.language_info == {"name": "python"}
    assert not any(cell.metadata for cell in notebook.cells)


@each_tutorial
def test_its_links_lead_somewhere_and_the_readme_lists_it(path):
    prose = "".join(c.source for c in nbformat.read(path, 4).cells if c.cell_type == "markdown")
    links = re.findall(r"\]\((?!https:)([^)#]+)", prose)
    assert links
    assert [link for link in links if not (path.parent / link).exists()] == []
    assert f"({path.name})" in (path.parent / "README.md").read_text(encoding="utf-8")
