"""Being told to stop, and cleaning up first."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Stopped(BaseException):
    pass


def exit_at_once(number: int, frame: object) -> None:
    """The command's answer to Ctrl-C. An import would swallow an exception, or raise another."""
    os.write(2, b"valuekm: interrupted.\n")
    os._exit(130)


def unwinding_on_termination() -> AbstractContextManager[None]:
    """Let `finally` blocks run before a signal that would end the process at once does so."""
    return _postponed(lambda handler: handler in (signal.SIG_DFL, exit_at_once), unwind=True)


def uninterrupted() -> AbstractContextManager[None]:
    """Finish a block before any signal to stop takes effect."""
    return _postponed(lambda handler: handler not in (signal.SIG_IGN, None), unwind=False)


@contextmanager
def _postponed(replaces: Callable[[object], bool], *, unwind: bool) -> Iterator[None]:
    numbers = _STOPS if threading.current_thread() is threading.main_thread() else []
    handlers = {n: handler for n in numbers if replaces(handler := signal.getsignal(n))}
    received: list[int] = []

    def receive(number: int, frame: object) -> None:
        received.append(number)
        if unwind:
            raise _Stopped

    try:
        for number in handlers:
            signal.signal(number, receive)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
