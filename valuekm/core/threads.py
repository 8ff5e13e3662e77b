"""Running array work on a few threads. NumPy and Arrow release the interpreter while they work.

Some of NumPy does not, and so holds the other threads up: `ufunc.at`, `repeat`, `cumsum` in place
or along an axis, and `@` with a small result, for which `dot` serves.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(os.cpu_count() or 1, 8)
#: Below this many rows to an item, handing the interpreter back and forth costs more than it saves.
_FEWEST_ROWS = 100_000


def on_threads(work: Callable[[T], R], items: Sequence[T], rows: float = math.inf) -> list[R]:
    """The result of `work` for each item, in order. `rows` is their size in all, if known."""
    most = WORKERS if rows >= _FEWEST_ROWS * len(items) else 1
    return list(each_on_threads(work, items, most))


def each_on_threads(work: Callable[[T], R], items: Sequence[T], most: int) -> Iterator[R]:
    """The same results, one by one, from at `most` some threads. An error cancels the rest."""
    if min(most, WORKERS, len(items)) < 2:
        yield from map(work, items)
        return
    # The context says how errors name options, and a new thread starts without it.
    context = copy_context()
    with ThreadPoolExecutor(min(most, WORKERS)) as pool:
        yield from pool.map(lambda item: context.copy().run(work, item), items)


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread, until the block ends.

    A fit is hundreds of small products. On a busy machine, threads that wait for each other made it
    ten times slower, and on an idle one they gain little.
    """
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _controller() -> Any:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    import scipy.special  # noqa: F401 (SciPy has a BLAS of its own, which must be among them)

    return ThreadpoolController()
