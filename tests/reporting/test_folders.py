"""Several reports into a folder that is in use."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import valuekm as vk
from tests.reporting.conftest import trial, write_template
from valuekm.reporting import jobs
from valuekm.reporting.errors import ReportError
from valuekm.reporting.outputs import write


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def each(make, out, tmp_path):
    def made(arms, cell="print(len(data))", **options):
        template = write_template(tmp_path / "t.ipynb", cell)
        return make(template, trial(arms), each="arm", output=out, **options)

    return made


@pytest.mark.parametrize("name", ["index.html", "index.json", "B.html", "B.json"])
def test_a_user_s_file_is_not_replaced(each, out, name):
    (out / name).write_text("mine")
    with pytest.raises(vk.DataError, match=f'{name}" was not written by valuekm'):
        each(("A", "B"))
    assert files_in(out) == {name: b"mine"}


@pytest.mark.parametrize("name", ["index.html", "mouse.html"])
def test_the_demo_does_not_replace_a_user_s_file(out, name):
    (out / name).write_text("mine")
    with pytest.raises(vk.DataError, match="not written by valuekm"):
        jobs.demo(out)
    assert files_in(out) == {name: b"mine"}


def test_only_the_files_of_values_that_have_gone_are_removed(each, make, out):
    each(("A", "B", "R&D", "r d"), notebook=True)
    shutil.copy(out / "B.html", out / "B-in-May.html")
    (out / "B.json").write_text("mine")
    (out / "notes.html").write_text("mine")
    make("mouse", output=out / "mouse.html")
    each(("A", "C"))
    ours = {f"{stem}.{kind}" for stem in ("index", "A", "C", "mouse") for kind in ("html", "json")}
    assert files_in(out).keys() == ours | {"B-in-May.html", "B.json", "notes.html"}


def test_pages_of_the_first_release_count_as_ours(each, out):
    page = '<p class="part">arm: %s</p>\n<footer>Made with valuekm 0.1.0.</footer>\n</main>'
    for stem in ("index", "A", "B"):
        (out / f"{stem}.html").write_text(page % stem)
    each(("A",), json=False)
    assert files_in(out).keys() == {"index.html", "A.html"}
    assert b"120" in files_in(out)["A.html"]


def test_a_page_that_fails_keeps_its_earlier_files(each, out):
    each(("A", "B"))
    before = files_in(out)
    with pytest.raises(ReportError, match="1 of 2 reports failed"):
        each(("A", "B"), "assert 'A' in set(data.arm); print('later')")
    same = {name for name, data in files_in(out).items() if before[name] == data}
    assert same == {"A.json", "B.html", "B.json"}


@pytest.mark.skipif(os.name != "posix", reason="It needs signals.")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_run_that_is_stopped_halfway_changes_nothing(each, out, tmp_path, name):
    each(("A", "B", "C"))
    before, number = files_in(out), getattr(signal, name)
    cell = (
        f"import os, time\nif 'B' in set(data.arm): os.kill(os.getppid(), {number}); time.sleep(99)"
    )
    trial().to_csv(tmp_path / "trial.csv")
    words = [write_template(tmp_path / "t.ipynb", cell), tmp_path / "trial.csv", "--each", "arm"]
    done = subprocess.run([sys.executable, "-m", "valuekm", "report", *words, "-o", out])
    assert (done.returncode, files_in(out)) == (-number, before)


def test_ctrl_c_while_files_are_moved_in_waits_until_all_are(out, monkeypatch):
    move = os.replace
    monkeypatch.setattr("pathlib.Path.replace", lambda *a: (move(*a), signal.raise_signal(2)))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write({out / "a": "new", out / "b": "new"})
    finally:
        signal.signal(signal.SIGINT, usual)
    assert files_in(out) == {"a": b"new", "b": b"new"}
