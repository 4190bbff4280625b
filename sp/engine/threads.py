"""Which run a thread is inside, and whose turn it is."""

from __future__ import annotations

import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from sp.errors import RunError

if TYPE_CHECKING:
    import asyncio

    from sp.engine.core import Engine

T = TypeVar("T")


#: The runs that a thread could be inside.
engines: list[Engine] = []
#: The run whose async function this is. Unlike `inside`, it follows `asyncio.to_thread`.
awaited_by: ContextVar[Engine | None] = ContextVar("awaited_by", default=None)


def admit(engine: Engine) -> None:
    engines.append(engine)
    if len(engines) > 1:
        for each in tuple(engines):
            each.contended = True


def inside() -> Engine | None:
    """The run whose turn this thread is taking, or whose event loop it runs."""
    for engine in tuple(engines):
        if (engine.busy and engine.gate.is_mine()) or engine.event_loop.is_mine():
            return engine
    return None


def refuse_inside_step(action: str) -> None:
    if inside() is not None:
        raise _would_wait_for_itself(action)


def _would_wait_for_itself(action: str) -> RunError:
    return RunError(
        f"{action} cannot be called from inside a step, where it would wait for itself; "
        "return or sp.push the data, or call it from a thread that the step does not wait for"
    )


class Gate:
    """A lock that a busy holder cannot take straight back from a thread that is waiting."""

    def __init__(self) -> None:
        # An RLock knows its owner, so a `finally` can release it without knowing whether Ctrl-C
        # came before or after it was taken.
        self.lock = threading.RLock()
        self.is_mine: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]
        self._turnstile = threading.Lock()

    def wait(self) -> None:
        if (engine := awaited_by.get()) is not None and engine.gate is self:
            raise _would_wait_for_itself("this")
        if self.is_mine():  # As in `on_teardown`. Whoever is in the turnstile waits for us.
            self.lock.acquire()
            return
        with self._turnstile:
            self.lock.acquire()

    def hold(self, action: Callable[[], T]) -> T:
        try:
            self.wait()
            return action()
        finally:
            try:  # noqa: SIM105 - `suppress` would open another gap for Ctrl-C.
                self.lock.release()
            except RuntimeError:
                pass

    def hold_within(self, seconds: float, action: Callable[[], T]) -> T | None:
        """As `hold`, but gives up on a run that is stuck. Not for the main thread."""
        if not self._turnstile.acquire(timeout=seconds):
            return None
        held = self.lock.acquire(timeout=seconds)
        self._turnstile.release()
        if not held:
            return None
        try:
            return action()
        finally:
            self.lock.release()

    def reset(self) -> None:
        """After a fork, when the threads that held the locks are gone."""
        self.lock._at_fork_reinit()  # type: ignore[attr-defined]
        self._turnstile = threading.Lock()


class EventLoop:
    """The run's own asyncio loop, on a thread that starts with the first coroutine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: int | None = None

    def is_mine(self) -> bool:
        return self._thread is not None and self._thread == threading.get_ident()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        import asyncio

        if self._loop is None:
            self._loop, self._engine.contended = asyncio.new_event_loop(), True
            threading.Thread(target=self._serve, name="sp-asyncio", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(self._within(coroutine), self._loop).result()

    async def _within(self, coroutine: Coroutine[Any, Any, T]) -> T:
        awaited_by.set(self._engine)
        return await coroutine

    def _serve(self) -> None:
        import asyncio

        self._thread = threading.get_ident()
        assert self._loop is not None
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # type: ignore[arg-type, return-value]
            runner.get_loop().run_forever()
        self._thread = None

    def close(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
