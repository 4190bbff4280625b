import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from operator import or_

import polars as pl
import pytest

import sp
from sp.engine import stopwatch, taps, threads, watch, watching
from tests.console.support import order, shop, texts
from tests.support import eventually, output


class Timer:
    """Time that passes only where a test spends it."""

    now = 1000.0

    def __call__(self):
        return self.now

    def spending(self, seconds):
        def spend(data):
            self.now += seconds
            return data

        return spend


@pytest.fixture
def timer(monkeypatch):
    timer = Timer()
    for module in (stopwatch, taps, watch, watching):
        monkeypatch.setattr(module, "perf_counter", timer)
    return timer


def seconds(run):
    return {name: node["seconds"] for name, node in watching.reading(run.engine)["nodes"].items()}


def calls_in_a_publish():
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        sp.publish("orders", order())
    finally:
        sys.setprofile(None)
    return calls


def test_a_run_is_as_it_was_once_nobody_watches(timer, clock):
    run = shop()
    sp.publish("orders", order())
    before = calls_in_a_publish()
    watching.reading(run.engine)
    assert {"timed", "tapped"} <= set(calls_in_a_publish())
    timer.now += stopwatch.LINGER + 1
    sp.publish("orders", order())
    run.checkpoint()
    sp.publish("orders", order())
    assert calls_in_a_publish() == before
    assert not any({"work", "prepare", "poll"} & vars(n).keys() for n in run.engine.nodes.values())


@pytest.mark.parametrize("publishes", [5, 5000], ids=["all are timed", "a sample is"])
def test_each_step_gets_its_own_time(timer, publishes):
    first = sp.read.from_callback("in") | sp.map(timer.spending(0.0001), name="first")
    run = sp.run(
        first | sp.map(timer.spending(0.0005), name="slow") | sp.write.to_variable("a"),
        first | sp.map(timer.spending(0.0002), name="other") | sp.write.to_variable("b"),
    )
    seconds(run)
    for number in range(publishes):
        sp.publish("in", number)
    found = seconds(run)
    for name, each in {"first": 0.0001, "slow": 0.0005, "other": 0.0002}.items():
        assert found[name] == pytest.approx(each * publishes, rel=0.01)
    assert sp.variables["a"] == sp.variables["b"] == list(range(publishes))


def test_a_slow_destination_is_timed_however_many_publishes_come_first(timer, clock):
    class Slow(sp.Writer):
        def write(self, data, md):
            pass

        def prepare(self, checkpoint):
            timer.now += 0.5

    run = sp.run(sp.read.from_callback("in") | Slow(name="slow"))
    seconds(run)
    for number in range(3000):
        sp.publish("in", number)
    run.checkpoint()
    assert seconds(run)["slow"] == pytest.approx(0.5)


def test_rows_are_those_of_each_output_at_the_time():
    run = shop()
    watching.reading(run.engine)
    first = order()
    sp.publish("orders", [first, order("bo", -1)])
    first["user"] = "changed"
    rows = watching.recent_rows(run.engine, "checked")
    assert texts(rows[None]) == [{"user": "ada", "items": "1"}]
    assert texts(rows["rejected"]) == [{"user": "bo", "items": "-1"}]
    assert texts(watching.recent_rows(run.engine, "out")[None]) == [{"user": "ada", "spent": "100"}]
    assert watching.seen_columns(run.engine)["spent"] == {"user": "str", "spent": "int"}
    reading = watching.reading(run.engine)
    assert reading["nodes"]["checked"]["outputs"] == {"rejected": 1}
    assert pickle.loads(pickle.dumps((rows, reading))) == (rows, reading)


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def test_what_is_big_or_cannot_be_shown_is_cut_and_still_passes():
    run = sp.run(
        sp.read.from_callback("in", name="in") | sp.write.to_variable("out", mode="overwrite")
    )
    ring = []
    ring.append(ring)
    odd = {"text": "x" * 10**7, "int": 10**9999, "ring": ring, "odd": Unprintable(), "\ud800": None}
    shown = []
    for batch in (odd, dict.fromkeys(range(5000)), pl.DataFrame({"n": range(10**6)})):
        watching.recent_rows(run.engine, "in")
        sp.publish("in", batch)
        shown.append(texts(watching.recent_rows(run.engine, "in")[None])[-1])
    assert shown[0] == {
        "text": "x" * 200 + "…",
        "int": "<an integer of 33,216 bits>",
        "ring": "[" * 13 + "…" + "]" * 13,
        "odd": "<Unprintable>",
        "\\ud800": None,
    }
    assert len(shown[1]) == 101
    assert shown[2] == {"n": "999999"}
    assert run.report["in"].rows_out == 10**6 + 2


def test_a_failure_is_still_put_down_to_its_step():
    run = shop()
    watching.reading(run.engine)
    with suppress(ZeroDivisionError):
        sp.publish("orders", order(items=0))
    assert [letter.step for letter in run.dead_letters] == ["spent"]


def test_watching_does_not_make_a_long_chain_too_deep():
    steps = reduce(or_, [sp.map(abs) for _ in range(300)])
    run = sp.run(sp.read.from_callback("in") | steps | sp.write.to_caller())
    watching.reading(run.engine)
    assert sp.publish("in", -1) == 1


def test_results_are_the_same_while_the_wiring_changes_under_them(monkeypatch):
    monkeypatch.setattr(stopwatch, "_CALLS", 7)
    source = sp.read.from_callback("in")
    halved = source | sp.loop(sp.map(lambda n: n // 2, name="half"), lambda n: n > 9)
    odd = source | sp.where(lambda n: n % 2 == 1)
    run = sp.run(halved | sp.write.to_variable("a"), odd["rejected"] | sp.write.to_variable("b"))
    with ThreadPoolExecutor(1) as pool:
        fed = pool.submit(lambda: [sp.publish("in", number) for number in range(5000)])
        while not fed.done():
            watching.reading(run.engine)
            watching.recent_rows(run.engine, "half")
        fed.result()
    firsts = [next(n >> k for k in range(1, 20) if n >> k <= 9) for n in range(5000)]
    assert (sp.variables["a"], sp.variables["b"]) == (firsts, list(range(0, 5000, 2)))


def test_a_stopwatch_may_run_out_while_it_is_being_put_in(monkeypatch):
    def around_and_out(self, name, call, around=stopwatch.Stopwatch.around):
        self.is_on &= call.__name__ != "poll"
        return around(self, name, call)

    run = sp.run(sp.read.from_callback("in") | sp.map(abs) | sp.write.to_variable("out"))
    monkeypatch.setattr(stopwatch.Stopwatch, "around", around_and_out)
    watching.reading(run.engine)
    sp.publish("in", -1)
    assert run.variables["out"] == [1]


def test_a_run_may_be_watched_while_it_starts():
    sp.on_setup(lambda: watching.reading(threads.inside()) and None)
    assert output(sp.each(abs), [-1]) == [1]


def test_a_run_that_is_stuck_says_where(timer):
    entered, freed = threading.Event(), threading.Event()
    source = sp.read.from_callback("in")
    stuck = sp.map(lambda _: entered.set() or freed.wait(), name="stuck")
    run = sp.run(source | sp.write.to_variable("a"), source | stuck | sp.write.to_variable("b"))
    publisher = threading.Thread(target=sp.publish, args=("in", 1))
    publisher.start()
    try:
        entered.wait()
        assert watching.reading(run.engine)["standstill"] is None
        timer.now += 30
        assert watching.reading(run.engine)["standstill"] == ("stuck", 30)
    finally:
        freed.set()
        publisher.join()


def test_lag_is_the_readers_own():
    class Behind(sp.Reader):
        bounded, external = False, False

        def partitions(self):
            return ["a", "b"]

        def assign(self, partition, position):
            pass

        def read(self):
            pass

        def lag(self, partition):
            return 21

    run = sp.run(Behind(name="behind") | sp.write.to_variable("out"))
    assert eventually(lambda: watching.reading(run.engine)["nodes"]["behind"]["lag"]) == 42
