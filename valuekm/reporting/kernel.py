"""A private kernel that runs notebooks through papermill, and leaves nothing behind."""

import asyncio
import logging
import os
import pickle
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, Self

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop, run_sync

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.reporting.errors import ReportError
from valuekm.reporting.signals import uninterrupted

#: Seconds to wait for the kernel to start, or for the last of a cell's output.
_PATIENCE = 120
#: The operating system's limit on a socket's path is a little above this.
_LONGEST_SOCKET = 90
_QUIET = logging.Logger("valuekm.kernel", logging.CRITICAL + 1)


def _command(name: str, *arguments: str) -> list[str]:
    script = f"from valuekm.reporting import launch; launch.{name}()"
    return [sys.executable, "-P", "-c", script, *arguments]


class _ThisPython(KernelSpecManager):
    """The installed "python3" kernel may belong to another environment."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        return KernelSpec(argv=_command("kernel", "-f", "{connection_file}"), language="python")


class Kernel:
    """Starts when it is handed a request, and again for the next if a notebook kills it.

    All talk with it happens on one worker thread. The caller's thread only waits, so it can be
    interrupted at any moment, and may have an event loop of its own, as a notebook does.
    """

    def __enter__(self) -> Self:
        #: False until it starts and once it has stopped, and so has lost what it was handed.
        self.running = False
        self._cleanup = ExitStack()
        return self

    def __exit__(self, *details: object) -> None:
        with uninterrupted():
            self.running = False
            self._cleanup.close()

    def hand(self, request: object) -> None:
        """Put an object where `inside.receive` will find it: on the kernel's standard input."""
        try:
            if not self.running:
                with uninterrupted():
                    self._start()
            with open(self._inbox.fileno(), "wb", closefd=False) as file:
                file.seek(0)
                file.truncate()
                pickle.dump(request, file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise ReportError(f"Cannot hand the data to a kernel: {error.strerror}.") from None
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise DataError(
                f"A report runs in a process of its own, and an argument cannot go there: {error}. "
                "Give a file, a table in memory or a Panel."
            ) from None

    def execute(self, notebook: Any, timeout: float | None = None) -> None:
        """Run a notebook in place. Raises the first error in it."""
        import papermill  # noqa: F401 (the kernel may still be starting, so this costs no time)

        try:
            self._ready.result()
            deadline = time.monotonic() + (timeout or float("inf"))
            work = self._worker.submit(self._execute, notebook)
            while not wait([work], 0.1).done:  # an endless wait cannot be interrupted on Windows
                if time.monotonic() >= deadline:
                    late = f"The report took more than {timeout:g} s. Raise {keyword('timeout')}."
                    raise ReportError(late)
            work.result()
        except BaseException:
            self.__exit__()
            raise
        _raise_first_error(notebook)

    def _start(self) -> None:
        keep, later = self._cleanup.enter_context, self._cleanup.callback
        folder = Path(keep(TemporaryDirectory(prefix="vk")))
        # These files have no name, so not even `kill -9` leaves a copy of the data.
        self._inbox, log = keep(TemporaryFile(buffering=0)), keep(TemporaryFile())  # noqa: SIM115
        self._worker = worker = keep(ThreadPoolExecutor(1, "valuekm-kernel"))
        later(worker.submit, worker.submit(ensure_event_loop, True).result().close)
        manager: Any = AsyncKernelManager(
            kernel_spec_manager=_ThisPython(), connection_file=str(folder / "k"), log=_QUIET
        )
        # Sockets in a private folder cannot be reached by other users, nor race for a port.
        if os.name == "posix" and len(os.fsencode(folder)) < _LONGEST_SOCKET:
            manager.transport, manager.ip = "ipc", str(folder / "s")
        env = os.environ | {"IPYTHONDIR": str(folder), "VALUEKM_REPORT": "1"}
        start = run_sync(manager.start_kernel)
        worker.submit(start, env=env, stdin=self._inbox, stdout=log, stderr=log).result()
        self._manager, self._client = manager, manager.client()
        later(worker.submit, run_sync(self._shut_down))
        later(manager.provisioner.process.kill)  # which ends whatever the worker is waiting for
        watch = _command("watchdog", str(manager.provisioner.pid), str(folder))
        later(keep(Popen(watch, stdin=PIPE, stderr=log, start_new_session=True)).kill)
        self._ready = worker.submit(run_sync(self._connect), log)
        self.running = True

    async def _connect(self, log: IO[bytes]) -> None:
        self._client.allow_stdin = False
        self._client.start_channels(stdin=False, hb=False, control=False)
        try:
            await self._client.wait_for_ready(_PATIENCE)
        except RuntimeError:
            log.seek(0)
            said = log.read()[-2000:].decode(errors="replace").strip()
            raise ReportError(f"The kernel did not start.\n{said}") from None

    async def _shut_down(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        with suppress(ProcessLookupError):
            await self._manager.shutdown_kernel(now=True)
        self._client.stop_channels()

    def _execute(self, notebook: Any) -> None:
        from nbclient.exceptions import DeadKernelError
        from papermill.clientwrap import PapermillNotebookClient
        from papermill.engines import NotebookExecutionManager

        notebook.metadata["papermill"] = {}
        progress = NotebookExecutionManager(notebook, progress_bar=False, autosave_cell_every=0)
        progress.notebook_start()
        quiet = {"log": _QUIET, "record_timing": False, "store_widget_state": False}
        runner = PapermillNotebookClient(progress, self._manager, iopub_timeout=_PATIENCE, **quiet)
        # `papermill.execute_notebook` would connect anew, at a fifth of a second per notebook.
        runner.kc = self._client
        try:
            runner.execute()
        except DeadKernelError:
            raise ReportError("The kernel died. It may have run out of memory.") from None


def _raise_first_error(notebook: Any) -> None:
    """Unlike papermill, count `sys.exit(0)` and a failure to display: the report is not whole."""
    own = 0
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", ())
        own += "injected-parameters" not in tags
        errors = [output for output in cell.get("outputs", ()) if output.output_type == "error"]
        if errors and "raises-exception" not in tags:
            if (error := errors[0]).ename == "DataError":
                raise DataError(error.evalue)
            traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback)).strip()
            raise ReportError(f"Cell {own} of the template raised {error.ename}.\n{traceback}")
        if cell.metadata.papermill["exception"]:
            raise ReportError(f"Cell {own} of the template failed.")
