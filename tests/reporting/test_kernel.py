"""However a run ends, it leaves no partial report, no kernel and no copy of the data."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import valuekm as vk
from tests.reporting.conftest import Made, trial, write_template
from valuekm.reporting.errors import ReportError

posix = pytest.mark.skipif(os.name != "posix", reason="It needs signals and resource limits.")


def eventually(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It did not happen within a minute.")


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def listen():  # a shell's background job inherits "ignore"
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Scene:
    """A folder with an earlier report, and a temporary folder to watch."""

    def __init__(self, folder, temporary):
        self.folder, self.temporary = folder, temporary
        self.page, self.pid = folder / "out" / "r.html", folder / "pid"
        self.page.parent.mkdir()
        self.page.write_text("earlier")

    def template(self, cell):
        announce = (
            f"import os, time; print(os.getpid(), file=open({str(self.pid)!r}, 'w'), flush=True)"
        )
        return write_template(self.folder / "t.ipynb", announce, cell, parameters="")

    def command(self, cell, **more):
        command = [sys.executable, "-m", "valuekm", "report", self.template(cell), "-o", self.page]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **more)

    def wait_until_running(self):
        eventually(lambda: self.pid.exists() and self.pid.read_text())

    def assert_nothing_is_left(self):
        assert gone(int(self.pid.read_text()))
        assert os.listdir(self.temporary) == []  # noqa: PTH208
        assert list(self.page.parent.iterdir()) == [self.page]
        assert self.page.read_text() == "earlier"


@pytest.fixture
def scene(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        yield Scene(tmp_path, temporary)


@posix
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", -15)])
def test_being_told_to_stop(scene, name, code):
    process = scene.command("time.sleep(600)", preexec_fn=listen)
    scene.wait_until_running()
    process.send_signal(getattr(signal, name))
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == code
    scene.assert_nothing_is_left()


@posix
def test_being_killed_leaves_no_kernel_and_no_data(scene):
    # Like a long call into C, this lets no other thread of the kernel run.
    hold = "import ctypes; ctypes.PyDLL(None).system(f'echo {os.getpid()} >%s; sleep 99'.encode())"
    template = write_template(
        scene.folder / "t.ipynb", "import os", hold % scene.pid, parameters=""
    )
    call = f"vk.report({str(template)!r}, {{'id': ['PAT-1']}})"
    process = subprocess.Popen([sys.executable, "-c", f"import valuekm as vk; {call}"])
    scene.wait_until_running()
    process.kill()
    process.wait()
    eventually(lambda: gone(int(scene.pid.read_text())))
    eventually(lambda: not os.listdir(scene.temporary))  # noqa: PTH208


@posix
@pytest.mark.parametrize("module", ["cyclopts", "jupyter_client", "nbconvert"])
def test_ctrl_c_during_an_import(scene, module):
    fake = "import signal\ntry:\n    signal.raise_signal(2)\nfinally:\n    raise ImportError"
    (scene.folder / f"{module}.py").write_text(fake)
    process = scene.command("", preexec_fn=listen, env=os.environ | {"PYTHONPATH": scene.folder})
    assert process.communicate(timeout=60)[1] == "valuekm: interrupted.\n"
    assert (process.returncode, os.listdir(scene.temporary)) == (130, [])  # noqa: PTH208


def test_a_console_that_lacks_a_letter_of_the_file_s_name(scene):
    scene.page = scene.page.with_name("Łódź.html")
    console = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    process = scene.command("", stdout=subprocess.PIPE, **console)
    printed, said = process.communicate(timeout=120)
    assert (process.returncode, said, scene.page.exists()) == (0, "", True)
    assert printed.endswith("\\u0141ód\\u017a.html\n")


def test_a_report_made_on_colab_has_charts(tmp_path, monkeypatch):
    (tmp_path / "ipython_config.py").write_text("c.IPKernelApp.kernel_class = 'absent.Kernel'")
    (tmp_path / "sitecustomize.py").write_text(f"""
import sys, types, IPython.core.application as application
application.SYSTEM_CONFIG_DIRS[:] = [{str(tmp_path)!r}]
sys.modules["google.colab"] = types.ModuleType("google.colab")""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert Made(vk.report("mouse", output=tmp_path / "r.html")).soup.select("figure > script")


def test_a_kernel_that_cannot_start_says_why(scene, monkeypatch):
    (scene.folder / "ipykernel.py").write_text("raise ImportError('It is broken.')")
    monkeypatch.setenv("PYTHONPATH", str(scene.folder))
    with pytest.raises(ReportError, match=r"(?s)did not start.*It is broken"):
        vk.report("mouse", output=scene.page)


BARS = "import altair as alt; display(alt.Chart(%s).mark_bar().encode(x=%r)%s)"


@pytest.mark.parametrize(
    "cell",
    [
        BARS % ("data", "no such column", ""),
        BARS % ("data", "days", ".transform_filter('datum.days >')"),
        BARS % ("'beside.csv'", "days:Q", ""),
        "class Odd:\n    _repr_html_ = lambda self: 1 / 0\ndisplay(Odd()); print('the rest')",
    ],
)
def test_a_failure_to_display_fails_the_run(make, tmp_path, cell):
    with pytest.raises(ReportError, match="Cell 2 of the template raised"):
        make(write_template(tmp_path / "t.ipynb", cell), trial())


def test_a_dead_kernel(scene):
    with pytest.raises(ReportError, match="kernel died"):
        vk.report(scene.template("os._exit(1)"), trial(), output=scene.page)
    scene.assert_nothing_is_left()


def test_a_timeout(scene):
    with pytest.raises(ReportError, match="more than 3 s"):
        vk.report(scene.template("while True: pass"), trial(), output=scene.page, timeout=3)
    scene.assert_nothing_is_left()


@posix
def test_a_disk_that_fills_while_the_page_is_written(scene):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = scene.command("print('x' * 300_000)", preexec_fn=limit, env=environment)
    said = process.communicate(timeout=120)[1]
    assert (process.returncode, said) == (
        1,
        f'valuekm: Cannot write "{scene.page}": File too large.\n',
    )
    scene.assert_nothing_is_left()


def test_reports_run_side_by_side(tmp_path):
    meet = f"""
import pathlib, time
folder = pathlib.Path({str(tmp_path)!r})
(folder / f"{{name}}.here").touch()
while len(list(folder.glob("*.here"))) < 2:
    time.sleep(0.01)
print(name, data["x"])"""
    template = write_template(tmp_path / "t.ipynb", meet, parameters="name = ''")

    def run(name):
        page = tmp_path / f"{name}.html"
        return Made(vk.report(template, {"x": [name]}, name=name, output=page, timeout=120))

    with ThreadPoolExecutor() as pool:
        assert [made.soup.pre.text for made in pool.map(run, "ab")] == ["a ['a']\n", "b ['b']\n"]


def test_a_report_runs_from_inside_a_notebook_whatever_python3_points_to(make, tmp_path):
    spec = tmp_path / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text('{"argv": ["no-such-python"], "display_name": "", "language": "python"}')
    cell = f"""
import os, unittest.mock, valuekm as vk
with unittest.mock.patch.dict(os.environ, JUPYTER_PATH={str(tmp_path)!r}):
    vk.report("mouse", output={str(tmp_path / "inner.html")!r})"""
    make(write_template(tmp_path / "outer.ipynb", cell, parameters=""))
    assert "33.3%" in Made(tmp_path / "inner.html").text
