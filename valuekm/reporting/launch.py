"""The two processes that a report starts: its kernel, and the kernel's watchdog."""

import os
import shutil
import sys
from contextlib import suppress
from typing import Any


def skip_slow_imports() -> None:
    """Spare jsonschema a second's import of an optional grammar that no notebook or chart uses."""
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def kernel() -> None:
    """Run an IPython kernel that is fitted for reports."""
    skip_slow_imports()
    from ipykernel.kernelapp import IPKernelApp

    from valuekm.reporting import inside

    app: Any = IPKernelApp.instance()
    # The machine's settings are for its own front end: Colab's name a kernel class of their own.
    app.load_config_file = lambda: None
    app.initialize([*sys.argv[1:], "--HistoryManager.enabled=False"])
    inside.prepare(app.shell)
    # Altair's own output loads scripts from the web. Naming its class spares importing it.
    for version in ("v5", "v6"):
        app.shell.display_formatter.ipython_display_formatter.for_type_by_name(
            f"altair.vegalite.{version}.api", "TopLevelMixin", _show_chart
        )
    sys.path.append("")  # last, so that no file in the user's folder hides a library
    app.start()


def _show_chart(chart: Any) -> None:
    import vl_convert

    from valuekm.results.display import Figure, show

    spec = chart.to_dict()
    # A bad expression, or data at a URL, would otherwise fail only in the reader's browser.
    vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    show(Figure(lambda: spec))


def watchdog() -> None:
    """Clear up if the caller is killed. A busy kernel cannot run its own check for that."""
    _, pid, folder = sys.argv
    sys.stdin.read()  # it ends when the caller does
    with suppress(OSError):
        getattr(os, "killpg", os.kill)(int(pid), 9)
    shutil.rmtree(folder, ignore_errors=True)
