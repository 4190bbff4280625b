"""The time spent in each node, without that of the nodes that it calls.

Timing every call would slow single publishes by half. So a stopwatch times a fixed number of calls
in each lap and then takes itself off, and the rest of the lap is estimated from its rows.
"""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any

_CALLS = 2000
#: How long a stopwatch or a tap outlasts the last reading, in seconds.
LINGER = 5.0


class Stopwatch:
    def __init__(self, rows: Callable[[], int], on_stop: Callable[[], None]) -> None:
        self._rows, self._on_stop = rows, on_stop
        self.is_on = False
        #: Written only by the thread that has the run's turn. `None` is outside every node.
        self._timed: dict[str | None, float] = defaultdict(float)
        self._current: str | None = None
        self._since = self._until = 0.0
        self._calls_left = 0
        #: The time and the rows at the lap's start, and when its calls were used up.
        self._began, self._ran_out = (0.0, 0), (0.0, 0)
        self._counted: dict[str | None, float] = defaultdict(float)
        self.seconds: dict[str | None, float] = defaultdict(float)

    def around(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            outer = self._switch(name)
            try:
                return call(*arguments, **options)
            finally:
                self._switch(outer)
                self._calls_left -= 1
                if self.is_on and (self._calls_left <= 0 or self._since > self._until):
                    self._ran_out, self.is_on = (self._since, self._rows()), False
                    self._on_stop()

        return timed

    def _switch(self, name: str | None) -> str | None:
        left, now = self._current, perf_counter()
        if self.is_on:
            self._timed[left] += now - self._since
        self._current, self._since = name, now
        return left

    def lap(self) -> None:
        """Add the lap so far to `seconds`, and start another."""
        now, rows, timed = perf_counter(), self._rows(), self._timed.copy()
        if self.is_on:
            timed[self._current] += now - self._since
        else:
            self._since = now
        scale = 1.0 if self.is_on or now > self._until else self._scale(now, rows)
        for name, seconds in timed.items():
            if (more := seconds - self._counted[name]) > 0:
                self.seconds[name] += more * scale
                self._counted[name] = seconds
        self._began, self._until = (now, rows), now + LINGER
        self._calls_left, self.is_on = _CALLS, True

    def _scale(self, now: float, rows: int) -> float:
        (start, first), (stop, last) = self._began, self._ran_out
        if last <= first or stop <= start:
            return 1.0
        return min((rows - first) / (last - first), (now - start) / (stop - start))
