"""The runs of this process, for the functions that are not given one."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from sp import clock
from sp.engine import hooks, threads
from sp.engine.publishing import inlets, publish
from sp.engine.threads import refuse_inside_step
from sp.errors import RunError

if TYPE_CHECKING:
    from sp.runs.handle import Run

log = logging.getLogger("sp")
#: Held while a run claims its callbacks and folder.
starting = threading.RLock()
live: list[Run] = []
#: The run that started last, whose state can still be read when it has ended.
latest: Run | None = None
_variables: dict[str, Callable[[], Any]] = {}


class Variables(Mapping[str, Any]):
    """What `to_variable` writers hold, by name."""

    def __init__(self, readers: Mapping[str, Callable[[], Any]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> Any:
        if name not in self._readers:
            raise KeyError(f"no variable is named {name!r}; there are {sorted(self._readers)}")
        return self._readers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._readers))

    def __len__(self) -> int:
        return len(self._readers)

    def __repr__(self) -> str:
        return repr(dict(self))


variables = Variables(_variables)


def announce(run: Run) -> None:
    """Let the module's functions reach a run whose operators are open."""
    global latest
    latest = run
    inlets.update(run.callbacks)
    _variables.update(run.engine.variables)


async def publish_async(callback: str, data: Any) -> Any:
    """`publish`, without blocking the event loop."""
    return await in_thread("publish", publish, callback, data)


def now() -> datetime:
    """In a step, when its input arrived, which a journal replay repeats. Elsewhere, the time."""
    engine = threads.inside()
    time = clock.current.wall() if engine is None else engine.now
    return clock.EPOCH + timedelta(microseconds=time // 1000)


def request_stops() -> None:
    for run in list(live):
        run.request_stop()


def teardown() -> None:
    """Stop every run of this process and forget the hooks. Variables can still be read."""
    refuse_inside_step("teardown")
    runs = list(live)
    request_stops()
    for run in runs:
        run.engine.wait_until_done()
    inlets.clear()
    hooks.registered.clear()
    for run in runs:
        run.stop()


async def teardown_async() -> None:
    """`teardown`, without blocking the event loop."""
    await in_thread("teardown", teardown)


async def in_thread(action: str, function: Callable[..., Any], *arguments: Any) -> Any:
    import asyncio

    refuse_inside_step(action)
    return await asyncio.to_thread(function, *arguments)


def is_interactive() -> bool:
    """Whether this is a REPL or a notebook, where running a cell again replaces its run."""
    return hasattr(sys, "ps1") or hasattr(sys.modules["builtins"], "__IPYTHON__")


@atexit.register
def stop_at_exit() -> None:
    runs = list(live)
    for run in runs:
        if run.looks_forgotten() and not is_interactive():
            log.warning(
                "the script ended while the run %r was still live, so it stops now; to keep it "
                "going, end the script with sp.run(...).wait() or start it with `sp run`",
                run.name,
            )
        run.request_stop()
        run.engine.done.wait()
    if any(run.engine.error is not None and not run.engine.error_seen for run in runs):
        # The exit status is already chosen, and only this can still change it.
        logging.shutdown()
        sys.stdout.flush()
        os._exit(1)


def _disown() -> None:
    """A forked child has the runs' memory, but not their threads or their folders."""
    for run in live:
        run.engine.gate.reset()
        run.engine.abort(RunError("it belongs to the process that this one was forked from"))
        run.engine.done.set()
    live.clear()
    threads.engines.clear()


os.register_at_fork(after_in_child=_disown)
