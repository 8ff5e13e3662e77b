"""A progress bar for long work, shown only to someone who is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Work that is over sooner than this many seconds shows no bar.
DELAY = 1.0


@contextmanager
def progress(work: str, total: int | None, unit: str = "fit") -> Iterator[Callable[..., object]]:
    """Give a function to call after each unit of the work, or with a count of them."""
    if not _watched():
        yield lambda count=1: None
        return
    from tqdm.auto import tqdm

    with tqdm(
        desc=work, total=total, unit=unit, unit_scale=total is None, delay=DELAY, leave=False
    ) as bar:
        yield bar.update


def _watched() -> bool:
    """A notebook's front end accepts input, and a report's or a test's runner does not."""
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    if kernel is None:
        return bool(sys.stderr and sys.stderr.isatty())
    return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
