"""What `sp.run` returns."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, cast

from sp.engine import loop
from sp.engine.commit import commit
from sp.engine.core import Engine
from sp.engine.publishing import Inlet, publish
from sp.engine.reader_node import ReaderNode
from sp.engine.reporting import report_of, samples_of
from sp.engine.step_node import StepNode
from sp.engine.threads import refuse_inside_step
from sp.errors import RunError, StateError
from sp.report import Report
from sp.runs import registry
from sp.runs.letters import DeadLetters
from sp.runs.recording import Recording
from sp.runs.signals import stopping_on_signals

log = logging.getLogger("sp")


class Run:
    """A running or ended pipeline. Leaving a `with` block stops it."""

    def __init__(self, engine: Engine, home: Path | None = None) -> None:
        self.engine = engine
        #: Its entry in the history, which is kept on disk if it has a `home`.
        self.recording = Recording(engine, home)
        #: Called on the run's thread as it ends, before anyone who waits for it goes on.
        self.on_end: list[Callable[[], object]] = [self.recording.end]
        self.name = engine.options.name
        #: The parameters that are not secret, and the recorded version, as in `"app@3"`.
        self.params, self.version = dict(engine.options.params), engine.options.version
        self.folder: Path | None = engine.options.folder
        self.variables = registry.Variables(engine.variables)
        self.dead_letters = DeadLetters(engine)
        self.callbacks = {
            reader.operator.callback: Inlet(reader)
            for reader in engine.readers
            if reader.operator.callback is not None
        }
        #: Whether `sp.run` can wait for the end, as no publisher is needed to reach it.
        self.ends_unaided = engine.bounded or bool(engine.options.test and not self.callbacks)
        #: Whether someone else reports a failure, so that it need not be logged.
        self.watched = self.ends_unaided
        self.waiters = 0
        self._on_done: list[Callable[[], object]] = []

    @property
    def live(self) -> bool:
        return not self.engine.done.is_set()

    @property
    def report(self) -> Report:
        """Each step's rows in, out, filtered and rejected, over all starts of the folder."""
        self.engine.sync()
        return report_of(self.engine)

    @property
    def samples(self) -> dict[str, Any]:
        """In a test run, the first rows that each step gave and that each writer would have got."""
        if not self.engine.options.test:
            raise RunError("only a test run keeps samples; pass test=True to sp.run")
        return self.engine.gate.hold(lambda: samples_of(self.engine))

    @property
    def progress(self) -> float | None:
        """The share of the input that has been read, if every reader knows it."""
        if not (self.engine.bounded and self.engine.started.is_set()):
            return None
        shares = [1.0 if r.ended else r.operator.progress() for r in self.engine.readers]
        known = [share for share in shares if share is not None]
        return sum(known) / len(known) if len(known) == len(shares) else None

    def step(self, name: str) -> Mapping[str, Any]:
        """An `op` for `sp.state`, for when several runs have a step of this name."""
        if not isinstance(self.engine.nodes.get(name), StepNode):
            known = [step.name for step in self.engine.steps]
            raise StateError(f"the run {self.name!r} has no step {name!r}; it has {known}")
        return {"name": name, "run": self}

    def publish(self, callback: str, data: Any) -> Any:
        """As `sp.publish`, for this run's callbacks."""
        return publish(callback, data, self.callbacks)

    def checkpoint(self) -> None:
        """Commit now."""
        refuse_inside_step("checkpoint")
        self.engine.sync()
        self.engine.visit(lambda: commit(self.engine))

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the run ends, and raise what it failed with. `False` means it timed out.

        On the main thread, SIGTERM and SIGINT stop the run.
        """
        refuse_inside_step("wait")
        self.waiters += 1
        try:
            with stopping_on_signals(registry.request_stops):
                ended = self.engine.wait_until_done(timeout)
        finally:
            self.waiters -= 1
        if ended:
            self.engine.error_seen = True
            self.engine.raise_if_failed()
        return ended

    def stop(self) -> None:
        """Commit and end. What steps hold is saved or, with no checkpoint folder, emitted."""
        refuse_inside_step("stop")
        self.request_stop()
        self._join()

    def finish(self) -> None:
        """End the input, so that steps emit what they hold, then commit and end."""
        refuse_inside_step("finish")
        self.engine.finish_requested = True
        self.engine.wakeup.set()
        self._join()

    def request_stop(self) -> None:
        """Begin to stop, without waiting. Safe in a step."""
        self.engine.stop_requested.set()
        self.engine.wakeup.set()

    def _join(self) -> None:
        self.waiters += 1
        self.engine.wait_until_done()
        if not self.engine.error_seen:
            self.engine.error_seen = True
            self.engine.raise_if_failed()

    async def publish_async(self, callback: str, data: Any) -> Any:
        return await registry.in_thread("publish", self.publish, callback, data)

    async def checkpoint_async(self) -> None:
        await registry.in_thread("checkpoint", self.checkpoint)

    async def stop_async(self) -> None:
        await registry.in_thread("stop", self.stop)

    async def finish_async(self) -> None:
        await registry.in_thread("finish", self.finish)

    async def wait_async(self) -> None:
        """Holds no thread, and cancelling it leaves the run going."""
        import asyncio

        refuse_inside_step("wait")
        ended, event_loop = asyncio.Event(), asyncio.get_running_loop()

        def notify() -> None:
            event_loop.call_soon_threadsafe(ended.set)

        self._on_done.append(notify)
        try:
            if self in registry.live:
                await ended.wait()
        finally:
            self._on_done.remove(notify)
        await registry.in_thread("wait", self.wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop_async()

    def __repr__(self) -> str:
        status = "live" if self.live else "failed" if self.engine.error else "ended"
        return f"<Run {self.name!r}, {status}>"

    def looks_forgotten(self) -> bool:
        """Whether the script surely meant this to go on: it reads by itself, or got no input."""
        readers = self.engine.readers
        return any(r.polled for r in readers) or not any(r.rows_sent() for r in readers)

    def drive(self) -> None:
        """Run to the end on this thread."""
        loop.drive(self.engine, self._on_open, self._leave)

    def _on_open(self) -> None:
        """Again after a worker was lost, when all nodes are new."""
        for inlet in self.callbacks.values():
            inlet.attach(cast(ReaderNode, self.engine.nodes[inlet.reader.name]))
        registry.announce(self)

    def drive_in_background(self) -> None:
        threading.Thread(target=self.drive, name=f"sp-{self.name}", daemon=True).start()
        self.engine.started.wait()

    def _leave(self) -> None:
        for action in self.on_end:
            action()
        registry.live.remove(self)
        error = self.engine.error
        awaited = self.waiters or self._on_done or self.engine.error_seen or self.watched
        if error and self.engine.started.is_set() and not awaited:
            log.error("the run %r failed", self.name, exc_info=error)
        for notify in list(self._on_done):
            notify()
