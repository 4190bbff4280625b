"""Work that a step has handed to other threads, and what those threads hand back."""

from __future__ import annotations

import itertools
import logging
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from sp.context import Metadata
from sp.errors import RunError

if TYPE_CHECKING:
    from sp.engine.core import Engine
    from sp.engine.step_node import StepNode

log = logging.getLogger("sp")
_COMPLAINT_SECONDS, _STOP_SECONDS = 10, 20


class Tasks:
    """Other threads only leave notes here, so that they never wait for the graph's lock."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.open: dict[int, StepNode] = {}
        self._numbers = itertools.count(1)
        #: A task's number when it is finished, else a step, a batch and its metadata.
        self.inbox: deque[int | tuple[StepNode, Any, Metadata]] = deque()
        self._arrived = threading.Event()

    def register(self, step: StepNode) -> int:
        self.open[number := next(self._numbers)] = step
        return number

    def has_any(self, step: StepNode) -> bool:
        return bool(self.open) and step in list(self.open.values())

    def finish(self, step: StepNode, number: int) -> None:
        if self.open.get(number) is not step or number in [
            n for n in list(self.inbox) if type(n) is int
        ]:
            raise RunError(f"the step {step.name!r} has no open task {number!r}")
        self._leave(number)

    def hand_in(self, step: StepNode, data: Any, md: Metadata) -> None:
        self._engine.raise_if_closed()
        self._leave((step, data, md))

    def _leave(self, note: int | tuple[StepNode, Any, Metadata]) -> None:
        self.inbox.append(note)
        self._engine.attention = True
        self._arrived.set()
        self._engine.wakeup.set()

    def deliver(self) -> bool:
        """Between batches. Says whether there was anything."""
        waiting = len(self.inbox)
        for _ in range(waiting):
            if isinstance(note := self.inbox.popleft(), int):
                self.open.pop(note, None)
            else:
                note[0].emit(*note[1:])
        return waiting > 0

    def wait(self) -> None:
        """Until all are finished. A checkpoint before that would lose their results in a crash."""
        complained = started = time.monotonic()
        while self.open or self.inbox:
            self._arrived.clear()
            if self.deliver() or self._arrived.wait(0.1):
                continue
            now, names = time.monotonic(), sorted({step.name for step in list(self.open.values())})
            if self._engine.stop_requested.is_set() and now - started > _STOP_SECONDS:
                raise RunError(
                    f"stopped at the last checkpoint, since tasks of {names} never finished"
                )
            if now - complained > _COMPLAINT_SECONDS:
                complained = now
                log.warning("waiting for finish_task on %d tasks of %s", len(self.open), names)
