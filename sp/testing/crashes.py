"""Crashes without killing the process: the run drops everything and commits nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sp.engine import core
from sp.errors import PipelineError
from sp.runs.handle import Run

#: After a batch, then after each stage of a commit. Every start makes one commit before it reads.
#: "published" comes once for each writer with output, and "forgotten" only if there was one.
GAPS = ("batch", "prepared", "decided", "published", "forgotten", "acknowledged")


class Crash(BaseException):
    """A simulated `kill -9`."""


@contextmanager
def on_gap(listener: Callable[[str], None]) -> Iterator[None]:
    """Call `listener(gap)` in every gap of every run. It may raise `Crash`, or kill the process."""
    core.probes.append(listener)
    try:
        yield
    finally:
        core.probes.remove(listener)


@contextmanager
def crash_at(gap: str, occurrence: int = 1) -> Iterator[None]:
    """Raise `Crash` from whichever run reaches `gap` for the `occurrence`th time."""
    if gap not in GAPS:
        raise PipelineError(f"there is no gap {gap!r}; there are {GAPS}")
    seen = 0

    def listener(reached: str) -> None:
        nonlocal seen
        seen += reached == gap
        if reached == gap and seen == occurrence:
            raise Crash(f"simulated crash at {gap!r}, occurrence {occurrence}")

    with on_gap(listener):
        yield


def kill(run: Run) -> None:
    """End a live run as `kill -9` would, between two batches."""
    engine = run.engine
    engine.error_seen = True
    engine.look(lambda: engine.abort(Crash("simulated kill")))
    engine.done.wait()
