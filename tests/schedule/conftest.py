import pytest

import sp
from sp import units
from tests.schedule.support import Bench


class SchedulersClock(sp.testing.FakeClock):
    def advance(self, duration):
        """Does not wait for live runs: that of a notification may be held up on purpose."""
        self._now += units.nanoseconds(duration)


@pytest.fixture
def clock():
    with SchedulersClock() as fake:
        yield fake


@pytest.fixture
def bench(clock):
    made = Bench(clock)
    yield made
    made.clear_up()
