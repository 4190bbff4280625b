"""The cached structures against plain models, through evictions, checkpoints and restarts."""

import os
import random
import sys
import tracemalloc
from collections import Counter
from itertools import count

import pytest

import sp
from sp.storage.buffers import Buffers
from sp.storage.cache import Cache
from sp.storage.slots import ABSENT, Slots
from sp.storage.store import RocksStore, ScratchStore
from sp.storage.timers import Timers
from tests.support import counter, output, python, script, served, slot, stored_entries


class Harness:
    def __init__(self, store, make):
        self.store, self.make = store, make
        self.reopen()

    def reopen(self):
        self.cache = Cache(self.store, 9000, lambda: None)
        self.subject = self.make(self.cache)

    def disturb(self, rng):
        if rng.random() < 0.01:
            changes = {}
            self.cache.flush(changes)
            self.store.write(changes)
            if rng.random() < 0.2:
                self.reopen()
        self.cache.trim()


@pytest.fixture(params=["memory", "rocksdb"])
def store(request, tmp_path):
    store = (
        ScratchStore() if request.param == "memory" else RocksStore(tmp_path / "db", create=True)
    )
    yield store
    store.close()


@pytest.mark.parametrize("seed", range(3))
def test_slots_behave_as_a_dict(store, seed):
    rng, model = random.Random(seed), {}
    harness = Harness(store, lambda cache: Slots(cache, b"\0\1\0", "test", []))
    for step in range(10_000):
        slots, key, choice = harness.subject, rng.randrange(150), rng.random()
        if choice < 0.2:
            slots.set(key, [step], pickle=choice < 0.05)
            model[key] = [step]
        elif choice < 0.35:
            slots.delete(key)
            model.pop(key, None)
        elif choice < 0.6:
            (slots.get(key) if choice < 0.5 else slots.claim(key)[1]).append(step)
            model.setdefault(key, []).append(step)
        else:
            assert slots.peek(key) == model.get(key, ABSENT)
        harness.disturb(rng)


@pytest.mark.parametrize("budget", [60_000, 1 << 20])
def test_slots_that_stay_touched_are_saved_through_busy_and_quiet_times(store, budget, monkeypatch):
    for module in ("sheets", "slots"):
        monkeypatch.setattr(f"sp.storage.{module}.WORTH_A_SHEET", 8)

    def reopened():
        cache = Cache(store, budget, lambda: None)
        return cache, Slots(cache, b"\0\1\0", "test")

    rng, model, stays = random.Random(budget), {}, 0
    cache, slots = reopened()
    for turn in range(400):
        for key in rng.sample(range(50), rng.choice([0, 2, 40, 40, 50])):
            model[key] = rng.choice([ABSENT, [turn]]) if rng.random() < 0.002 else (turn, key)
            slots.set(key, model[key])
        for is_amending in (False, True):
            cache.flush(changes := {}, is_amending)
            store.write(changes)
        assert not changes
        cache.trim()
        stays += bool(slots.touched)
        for each in (slots, reopened()[1]):
            assert {key: each.peek(key) for key in model} == model
            stored = set(each.stored_keys(b"", 100)[0])
            assert stored == {key for key, value in model.items() if value is not ABSENT}
        if rng.random() < 0.1:
            cache, slots = reopened()
    assert stays


def test_slots_that_were_busy_are_written_only_once_more():
    cache = Cache(ScratchStore(), 1 << 30, lambda: None)
    slots, sizes = Slots(cache, b"\0\1\0", "test"), []
    for turn, keys in enumerate([5000, 5000, 1, 1]):
        for key in range(keys):
            slots.set(key, (turn, key))
        cache.flush(changes := {})
        sizes.append(sum(map(len, filter(None, changes.values()))))
    assert sizes[0] == sizes[1] == sizes[2] > 1000 * sizes[3]


@pytest.mark.parametrize(("step", "most"), [(5000, 40_010), (0, 1)])
def test_sheets_do_not_save_up_slots_that_are_written_once(step, most):
    cache = Cache(ScratchStore(), 1 << 30, lambda: None)
    slots, sizes = Slots(cache, b"\0\1\0", "test"), []
    for turn in range(20 if step else 10):
        for key in range(turn * step, turn * step + (5000 if step or turn else 50_000)):
            slots.set(key, (turn, key))
        cache.flush(changes := {})
        sizes.append(sum(value is not None for value in changes.values()))
    assert max(sizes) <= most


@pytest.mark.parametrize("seed", range(3))
def test_timers_fire_in_order(store, seed, monkeypatch):
    monkeypatch.setattr("sp.storage.timers._PAGE", 4)
    rng, model = random.Random(seed), set()
    harness = Harness(
        store, lambda cache: Timers(cache, b"\0\1\0", lambda _: None, count().__next__)
    )
    for _ in range(10_000):
        timers, choice = harness.subject, rng.random()
        time, key = rng.randrange(-100, 100), rng.randrange(3)
        if choice < 0.45:
            timers.set(key, time)
            model.add((time, key))
        elif choice < 0.6:
            timers.cancel(key, time)
            model.discard((time, key))
        elif model and min(model)[0] <= time:
            assert timers.pop(time) == (min(model)[1], min(model)[0], None)
            model.remove(min(model))
        else:
            assert timers.pop(time) is None
        harness.disturb(rng)


@pytest.mark.parametrize("seed", range(3))
def test_buffers_scan_in_order(store, seed):
    rng, model = random.Random(seed), {key: {} for key in ("a", "ab", None)}
    harness = Harness(store, lambda cache: Buffers(cache, b"\0\1\0"))
    for step in range(5000):
        buffers, choice = harness.subject, rng.random()
        key, subkey = rng.choice(list(model)), rng.randrange(-30, 30)
        if choice < 0.4:
            buffers.put(key, subkey, step)
            model[key][subkey] = step
        elif choice < 0.7:
            buffers.delete(key, subkey)
            model[key].pop(subkey, None)
        else:
            stop, limit = subkey + rng.randrange(40), rng.randint(1, 9)
            within = sorted(entry for entry in model[key].items() if subkey <= entry[0] < stop)
            assert buffers.scan(key, subkey, stop, limit) == within[:limit]
            near = range(subkey, subkey + limit)
            assert buffers.have((key, at) for at in near) == [at in model[key] for at in near]
        harness.disturb(rng)


@pytest.mark.parametrize("checkpoint", [None, "state"])
def test_a_hot_key_loses_no_update_through_checkpoints_and_evictions(checkpoint):
    rng = random.Random(1)
    keys = [key for _ in range(100_000) for key in ("hot", rng.randrange(200_000))]
    gaps = []
    with sp.testing.on_gap(gaps.append):
        rows = output(counter(name="count"), keys, checkpoint=checkpoint, state_cache="1MB")
    assert gaps.count("decided") > 20
    assert dict(rows) == Counter(keys)
    assert slot("count", "hot") == 100_000


MEMORY = """
    import os
    keys, size = int(sys.argv[1]), int(sys.argv[2])
    step = sp.scan(lambda _, n: (os.urandom(size), None), key=int)
    sp.run(sp.read.from_iterable(range(keys), batch_size=20) | step | sp.write.to_console(),
           state_cache="12MB", checkpoint_interval="1h")
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("keys", "size"), [pytest.param(1_200_000, 30, marks=pytest.mark.long), (6000, 100_000)]
)
def test_memory_follows_the_cache_and_not_the_keys(keys, size, tmp_path):
    result = python(script(MEMORY), keys, size, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert int(result.stdout) < 200
    assert [path.name for path in tmp_path.iterdir()] == ["app.py"]


def test_the_cache_allows_for_values_far_larger_than_their_packed_form():
    hoard = sp.scan(lambda _, key: (set(range(100)), None), key=int)
    tracemalloc.start()
    try:
        output(hoard, range(5000), 100, state_cache="4MB")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("cache", ["192MB", "5MB"])
def test_many_small_slots_survive_any_run_of_changes_and_restarts(cache):
    def change(state, record):
        key, value = record
        return value, (key, state)

    def start():
        steps = sp.scan(change, key=0, name="slots")
        return served(steps, checkpoint="state", checkpoint_interval="1h", state_cache=cache)

    rng, model, run = random.Random(cache), {}, start()
    for turn in range(45):
        keys = rng.sample(range(6000), rng.choice([3, 4500, 4500]))
        odd = rng.choice([None, [1], 2**70]) if turn > 20 and rng.random() < 0.3 else (turn, "x")
        batch = [(key, (turn, key)) for key in keys[1:]] + [(keys[0], odd)]
        run.publish("in", batch)
        assert run.variables["out"][-len(batch) :] == [(key, model.get(key)) for key, _ in batch]
        model.update(batch)
        run.checkpoint()
        if turn % 7 == 6:
            run.stop()
            assert [slot("slots", key) for key in keys[:50]] == [model[key] for key in keys[:50]]
            run = start()


def test_a_ttl_can_be_added_to_many_small_slots(clock):
    with served(counter(name="n"), checkpoint="state") as run:
        run.publish("in", range(5000))
    assert stored_entries(run) == 1
    run = served(counter(name="n", ttl="1m"), checkpoint="state")
    clock.advance("2m")
    run.checkpoint()
    assert stored_entries(run) == 0
