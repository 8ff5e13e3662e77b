"""A real Jupyter server on loopback, and what a person does in its pages."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nbformat
import psutil

CHART = ".vk-chart svg.marks"
#: Where JupyterLab and Notebook 7 show a notebook of some name, with nothing else open beside it.
PAGES = {"jupyterlab": "lab/workspaces/{0}/tree/{0}.ipynb", "notebook": "notebooks/{0}.ipynb"}


@contextmanager
def serve(folder, app="jupyterlab"):
    """Serve a folder, with its own settings. Gives a function from a path to its address."""
    home, token = folder / ".jupyter", secrets.token_hex(16)
    kernel = home / "data" / "kernels" / "python3"
    kernel.mkdir(parents=True, exist_ok=True)
    launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": launch, "display_name": "Python 3", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    folders = {f"JUPYTER_{kind.upper()}_DIR": home / kind for kind in ("config", "data", "runtime")}
    folders |= {"JUPYTER_PATH": home / "data", "IPYTHONDIR": home / "ipython"}
    command = [sys.executable, "-m", app, "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--port=0", f"--ServerApp.root_dir={folder}", "--expose-app-in-browser"]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    environment = os.environ | {name: str(path) for name, path in folders.items()}
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            command, env=environment | {"JUPYTER_TOKEN": token}, stdout=log, stderr=log
        )
    try:
        record = home / "runtime" / f"jpserver-{server.pid}.json"
        until(lambda: server.poll() is not None or (record.exists() and record.stat().st_size))
        assert server.poll() is None, (home / "log").read_text()
        port = json.loads(record.read_text())["port"]
        yield lambda path: f"http://127.0.0.1:{port}/{path}?token={token}"
    finally:
        # Asked politely, the server can hang and leave its kernel behind. It has nothing to save.
        with suppress(psutil.NoSuchProcess):
            for kernel_process in psutil.Process(server.pid).children(recursive=True):
                kernel_process.kill()
        server.kill()
        server.wait()


def until(condition, timeout=120, pause=time.sleep):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "Waited in vain."
        pause(0.05)
    return value


def write_notebook(path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)


def command(page, name, **arguments):
    """Do what a menu item does."""
    script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
    page.evaluate(script, [name, arguments])


def run_all(page):
    """Run every cell, once the kernel is ready."""
    page.set_default_timeout(120_000)
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"() => {session}?.kernelDisplayStatus == 'idle'")
    command(page, "notebook:run-all-cells")


def control(page, name):
    """The input of one of the explorer's controls."""
    return page.locator(f".vk-field-{name} :is(select, input, .noUi-handle)")


def choose(page, name, text):
    # ipywidgets writes the spaces of a choice as no-break spaces.
    control(page, name).select_option(label=text.replace(" ", "\xa0"))


@contextmanager
def chart_changes(page):
    """Wait, after the block, until the explorer has drawn something else."""
    marks = f"""() => [...document.querySelectorAll('{CHART} .role-mark > *')]
        .map(mark => mark.getAttribute('d') + mark.getAttribute('transform')).join()"""
    before = page.evaluate(marks)
    yield
    until(lambda: page.evaluate(marks) not in ("", before), timeout=60)
