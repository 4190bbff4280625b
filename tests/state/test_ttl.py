import contextlib
import dataclasses
import enum
from types import SimpleNamespace

import pytest

import sp
from tests.support import counter, output, served, slot, stored_entries


def test_ttl_counts_from_the_last_write(clock):
    run = served(counter(name="count", ttl="10s"))
    run.publish("in", ["a", "b"])
    clock.advance("9s")
    run.publish("in", "a")
    assert slot("count", "b") == 1
    clock.advance("1s")
    assert (slot("count", "a"), slot("count", "b")) == (2, 0)
    clock.advance("9s")
    run.publish("in", "a")
    assert run.variables["out"][-1] == ("a", 1)


@pytest.mark.parametrize(("second", "left"), [("read", []), ("change", ["change"] * 2)])
def test_a_change_in_place_is_a_write_and_a_read_is_not(clock, second, left):
    def use(op, md, data):
        log = sp.state.get(op, md)
        if data == "change":
            log.append(data)

    run = served(sp.map(use, state=[], ttl="10s", name="log"))
    run.publish("in", "change")
    clock.advance("6s")
    run.publish("in", second)
    clock.advance("6s")
    assert sp.state.get("log") == left


def test_a_replay_repeats_the_arrival_times(clock):
    times = sp.scan(lambda seen, _: ((*seen, sp.now().second), None), state=(), name="times")
    steps = counter(name="count", ttl="10s") | times
    run = served(steps, checkpoint="state", checkpoint_interval="1h")
    for pause in ("11s", "6s", "6s"):
        run.publish("in", "a")
        clock.advance(pause)
    sp.testing.kill(run)
    served(steps, checkpoint="state")
    assert (slot("count", "a"), sp.state.get("times")) == (2, (0, 11, 17))


def test_expired_keys_leave_nothing_in_memory_or_on_disk(clock):
    run = served(counter(ttl="1m"), checkpoint="state", state_cache="3MB")
    for start in range(0, 100_000, 1000):
        run.publish("in", range(start, start + 1000))
    assert stored_entries(run) > 100_000
    clock.advance("1m")
    run.checkpoint()
    assert stored_entries(run) == 0
    cached = [m for m in run.engine.cache.members if hasattr(m, "touched")]
    assert not any(m.touched or m._young or m._old for m in cached)


def test_a_key_whose_first_record_failed_expires_too(clock):
    run = served(sp.scan(lambda *_: 1 / 0, key=str, state=0, ttl="1s"))
    with contextlib.suppress(ZeroDivisionError):
        run.publish("in", "a")
    clock.advance("2s")
    run.checkpoint()
    assert stored_entries(run) == 0


def test_a_ttl_can_be_added_and_changed(clock):
    keys = [*range(2500), None, ("a", 1.5), frozenset("ab")]
    with served(counter(name="count"), checkpoint="state") as run:
        run.publish("in", keys)
    with served(counter(name="count", ttl="1h"), checkpoint="state"):
        clock.advance("10s")
    run = served(counter(name="count", ttl="15s"), checkpoint="state")
    assert slot("count", None) == 1
    clock.advance("5s")
    run.checkpoint()
    assert stored_entries(run) == 0


class Side(enum.Enum):
    BUY = 1


@dataclasses.dataclass(frozen=True)
class Account:
    number: int


@pytest.mark.parametrize("key", [Side.BUY, Account(7), (Account(7), "a")], ids=str)
def test_a_ttl_can_be_added_to_keys_of_any_class(clock, key):
    with served(counter(name="n"), checkpoint="state") as run:
        run.publish("in", [key])
    served(counter(name="n", ttl="1m"), checkpoint="state")
    assert slot("n", key) == 1
    clock.advance("61s")
    assert slot("n", key) == 0


def test_a_ttl_goes_with_state_that_is_pickled_when_set(clock):
    def bump(op, md, _):
        box = sp.state.get(op, md)
        box.n += 1
        return sp.state.set(op, md, box, pickle=True).n

    assert output(sp.each(bump, state=SimpleNamespace(n=0), ttl="1m"), "ab") == [1, 2]
