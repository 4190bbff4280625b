"""Where runs get the time. `sp.testing.FakeClock` takes its place in tests."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: Before and after every time. Integers, which compare with times more quickly than infinities.
ALWAYS, NEVER = -(1 << 79), 1 << 79


class Clock(NamedTuple):
    #: Nanoseconds since the epoch.
    wall: Callable[[], int]
    #: Nanoseconds that never go back.
    steady: Callable[[], int]


#: A run keeps the clock that it was started with.
current = Clock(time.time_ns, time.monotonic_ns)
