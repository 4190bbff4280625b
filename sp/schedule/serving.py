"""A scheduler in real time, until a signal."""

import signal
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from sp.schedule.scheduler import Scheduler


def serve(scheduler: Scheduler) -> int:
    """Returns the exit status."""
    signals: SimpleQueue[int] = SimpleQueue()  # Unlike others, it may be used in a handler.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.put(number))
    status = 0
    with closing(scheduler):
        while not scheduler.has_stopped:
            with suppress(Empty):
                received = signals.get(timeout=scheduler.step())
                status = 0 if received == signal.SIGTERM else 128 + received
                scheduler.stop()
    return status
