import pytest

from tests.schedule.support import Bench


@pytest.fixture
def bench(clock):
    made = Bench(clock)
    yield made
    made.clear_up()
