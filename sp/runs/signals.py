"""SIGTERM and SIGINT as a clean stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def in_own_thread(action: Callable[[], None]) -> None:
    """For a signal handler, since the code that it interrupted may hold a lock `action` needs."""
    threading.Thread(target=action, name="sp-stop").start()


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Yields the signals that came. A second Ctrl-C does not wait for the stop."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)
        in_own_thread(stop)

    earlier = {number: signal.signal(number, handle) for number in _SIGNALS}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
