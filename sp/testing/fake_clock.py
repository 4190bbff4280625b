"""A clock that moves only when told."""

from datetime import UTC, datetime, timedelta
from typing import Self

from sp import clock, units
from sp.errors import PipelineError
from sp.runs import registry


class FakeClock:
    """The time for `sp.now()`, `ttl=`, timers and checkpoints of the runs started inside it.

    >>> with sp.testing.FakeClock() as fake:
    ...     fake.advance("90s")
    ...     print(sp.now())
    2030-01-01 00:01:30+00:00
    """

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        if start.tzinfo is None:
            raise PipelineError("FakeClock needs a start with a time zone")
        self._now = (start - clock.EPOCH) // timedelta(microseconds=1) * 1000
        self._clock = clock.Clock(lambda: self._now, lambda: self._now)

    def __enter__(self) -> Self:
        self._replaced, clock.current = clock.current, self._clock
        return self

    def __exit__(self, *_: object) -> None:
        clock.current = self._replaced

    def advance(self, duration: units.Duration) -> None:
        """Move on, and return once live runs have fired the timers and made the commits due."""
        engines = [run.engine for run in list(registry.live) if run.engine.clock is self._clock]
        for engine in engines:
            engine.visit(engine.drain)
        self._now += units.nanoseconds(duration)
        for engine in engines:
            engine.visit(engine.drain)
            engine.visit(engine.make_room)
