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


class Seat:
    """A plain object, since its attribute is far quicker to set than a thread-local's."""

    __slots__ = ("engine",)

    def __init__(self) -> None:
        self.engine: Engine | None = None


class _Local(threading.local):
    def __init__(self) -> None:
        self.seat = Seat()


local = _Local()
#: The run whose async function this is. Unlike the seat, it follows `asyncio.to_thread`.
awaited_by: ContextVar[Engine | None] = ContextVar("awaited_by", default=None)


def refuse_inside_step(action: str) -> None:
    if local.seat.engine is not None:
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
        self._turnstile = threading.Lock()

    def wait(self) -> None:
        if (engine := awaited_by.get()) is not None and engine.gate is self:
            raise _would_wait_for_itself("this")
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

    def reset(self) -> None:
        """After a fork, when the threads that held the locks are gone."""
        self.lock._at_fork_reinit()  # type: ignore[attr-defined]
        self._turnstile = threading.Lock()


class EventLoop:
    """The run's own asyncio loop, on a thread that starts with the first coroutine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._serve, name="sp-asyncio", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(self._within(coroutine), self._loop).result()

    async def _within(self, coroutine: Coroutine[Any, Any, T]) -> T:
        awaited_by.set(self._engine)
        return await coroutine

    def _serve(self) -> None:
        import asyncio

        local.seat.engine = self._engine
        assert self._loop is not None
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # type: ignore[arg-type, return-value]
            runner.get_loop().run_forever()

    def close(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
