"""Work that a step has handed to other threads, and what those threads hand back."""

from __future__ import annotations

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from sp.context import Metadata
from sp.errors import RunError

if TYPE_CHECKING:
    from sp.engine.core import Engine
    from sp.engine.step_node import StepNode

log = logging.getLogger("sp")
_COMPLAINT_SECONDS = 10


class Task(NamedTuple):
    step: StepNode
    deadline: float
    #: The batch that the step was given, and its metadata.
    given: tuple[Any, Metadata] | None


class Tasks:
    """Other threads only leave notes here, so that they never wait for the graph's lock."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.open: dict[int, Task] = {}
        self._numbers = itertools.count(1)
        self._finishing: set[int] = set()
        self.inbox: deque[Callable[[], None]] = deque()
        self._arrived = threading.Event()

    def register(self, step: StepNode, seconds: float) -> int:
        number = next(self._numbers)
        self.open[number] = Task(step, time.monotonic() + seconds, step.handle.given)
        return number

    def has_any(self, step: StepNode) -> bool:
        return bool(self.open) and any(task.step is step for task in list(self.open.values()))

    def drop_those_of(self, given: tuple[Any, Metadata]) -> None:
        """The function that registered them has raised, so nobody may ever finish them."""
        for number, task in list(self.open.items()):
            if task.given is given:
                del self.open[number]

    def finish(self, step: StepNode, number: int, error: Exception | None) -> None:
        task = self.open.get(number)
        if task is None or task.step is not step or number in self._finishing:
            raise RunError(f"the step {step.name!r} has no open task {number!r}")
        self._finishing.add(number)

        def close() -> None:
            self.open.pop(number, None)
            self._finishing.remove(number)
            if error is not None:
                raised = self._engine.raised  # The present publisher is not at fault.
                step.fail(error, *(task.given or (None, {})), is_input=task.given is not None)
                self._engine.raised = raised

        self._leave(close)

    def hand_in(self, step: StepNode, data: Any, md: Metadata) -> None:
        self._engine.raise_if_closed()
        self._leave(lambda: step.emit(data, md))

    def _leave(self, note: Callable[[], None]) -> None:
        self.inbox.append(note)
        self._engine.attention = True
        self._arrived.set()
        self._engine.wakeup.set()

    def deliver(self) -> bool:
        """Between batches. Says whether there was anything."""
        waiting = len(self.inbox)
        for _ in range(waiting):
            self.inbox.popleft()()
        return waiting > 0

    def wait(self) -> None:
        """Until all are finished. A checkpoint before that would lose their results in a crash."""
        complained = time.monotonic()
        while self.open or self.inbox:
            self._arrived.clear()
            if self.deliver() or self._arrived.wait(0.05):
                continue
            now, first = time.monotonic(), min(list(self.open.values()), key=attrgetter("deadline"))
            if now > first.deadline:
                raise RunError(
                    f"a task of {first.step.name!r} was not finished within its timeout; call "
                    "sp.finish_task however it ends, or give sp.register_task a longer timeout="
                )
            if now - complained > _COMPLAINT_SECONDS:
                complained = now
                log.warning("waiting for sp.finish_task on a task of %r", first.step.name)
