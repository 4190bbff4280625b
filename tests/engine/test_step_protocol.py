"""Timers, event time and parked work, through steps that a user could write."""

import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.write import to_caller, to_variable
from tests.support import served, stored_entries

SECOND = 10**9


class TenSecondCount(sp.Step):
    """Counts `(key, time)` records in windows of ten."""

    stateful = sets_event_time = True

    def open(self, ctx):
        super().open(ctx)
        self.counts, self.timers = ctx.slots(initial=0), ctx.timers("event time")

    def on_batch(self, data, md):
        for key, time in data:
            start = time - time % 10
            self.counts.set((key, start), self.counts.get((key, start)) + 1)
            self.timers.set(key, start + 10)
            self.ctx.advance(time)

    def on_timer(self, key, time, tag):
        self.ctx.emit([(key, time - 10, self.counts.get((key, time - 10)))], {})
        self.counts.delete((key, time - 10))


class Trace(sp.Step):
    def __init__(self, *others):
        super().__init__()
        self.side_inputs = others

    def on_batch(self, data, md):
        self.ctx.emit(data, md)

    def on_event_time(self, time):
        self.ctx.emit(f"time {time}", {})

    def on_side_end(self, index):
        self.ctx.emit(f"side {index} ended", {})


def test_timers_are_saved_with_the_state():
    run = served(TenSecondCount(), checkpoint="state")
    run.publish("in", [("a", 1)])
    run.checkpoint()
    sp.testing.kill(run)
    served(TenSecondCount(), checkpoint="state").publish("in", [("b", 25)])
    assert sp.variables["out"] == [("a", 0, 1)]


def test_event_time_travels_behind_the_rows_that_it_releases():
    run = served(TenSecondCount() | Trace())
    run.publish("in", [("a", 1), ("b", 2)])
    run.publish("in", [("b", 25)])
    assert run.variables["out"] == ["time 2", ("a", 0, 1), ("b", 0, 1), "time 25"]


def test_several_inputs_take_the_least_time_of_those_not_ended():
    left, right = (from_callback(name) | TenSecondCount() for name in "lr")
    run = sp.run(left | Trace(right, (from_iterable([]) | sp.split())) | to_variable("out"))
    run.checkpoint()
    run.publish("l", [("a", 5)])
    run.publish("r", [("a", 3)])
    run.publish("r", [("a", 9)])
    run.finish()
    times = [entry for entry in run.variables["out"] if str(entry).startswith("time")]
    assert times[:2] == ["time 3", "time 5"]
    assert "side 1 ended" in run.variables["out"]


def test_windows_hold_at_any_batch_size_and_crash():
    records = [("a", 1), ("b", 2), ("a", 11), ("a", 12), ("b", 35)]
    assert sp.testing.check(TenSecondCount(), records) == [
        ("a", 0, 1),
        ("b", 0, 1),
        ("a", 10, 2),
        ("b", 30, 1),
    ]


def test_closed_keys_leave_nothing_behind():
    source = from_iterable((key, key // 1000) for key in range(100_000))
    pipeline = source | TenSecondCount() | to_variable("out")
    run = sp.run(pipeline, checkpoint="state", state_cache="2MB")
    assert sorted(run.variables["out"]) == [(key, key // 10_000 * 10, 1) for key in range(100_000)]
    assert stored_entries(run) == 1  # The reader's position.


class Delay(sp.Step):
    stateful = True

    def open(self, ctx):
        super().open(ctx)
        self.timers, self.fired = ctx.timers("clock"), ctx.slots(initial=())

    def on_batch(self, data, md):
        self.timers.set(data, self.ctx.now + data * SECOND, "tag")

    def on_timer(self, key, time, tag):
        assert (time, tag) == (self.ctx.now, "tag")
        self.fired.set(None, (*self.fired.get(None), key))
        self.ctx.emit(key, {})


def test_clock_timers_fire_in_order_and_again_in_a_journal_replay(clock):
    options = {"checkpoint": "state", "checkpoint_interval": "1h"}
    run = served(Delay(name="delay"), **options)
    for seconds in (5, 2, 60):
        run.publish("in", seconds)
    clock.advance("10s")
    run.publish("in", 1)
    assert run.variables["out"] == [2, 5]
    sp.testing.kill(run)
    clock.advance("1m")
    served(Delay(name="delay"), **options)
    assert sp.state.get("delay", {"key": None}) == (2, 5, 1, 60)


def test_a_timers_output_is_no_publishers_answer(clock):
    run = sp.run(from_callback("in") | Delay() | to_caller())
    run.publish("in", 1)
    clock.advance("2s")
    assert run.publish("in", 5) is None
    assert run.report["to_caller()"].filtered == 1


class Countdown(sp.Step):
    stateful = True

    def open(self, ctx):
        super().open(ctx)
        self.left = ctx.buffers("left")

    def on_batch(self, data, md):
        for start in data:
            subkey = len(self.left.scan(None))
            for number in range(start, 0, -1):
                self.left.put(None, subkey := subkey + 1, number)
        self.ctx.call_again()

    def on_resume(self):
        for subkey, number in self.left.scan(None, limit=1):
            self.left.delete(None, subkey)
            self.ctx.emit(number, {})
            self.ctx.call_again()


def test_parked_work_is_finished_before_more_input_across_crashes():
    assert sp.testing.check(Countdown(), [3, 2]) == [3, 2, 1, 2, 1]


def test_a_stop_leaves_parked_work_for_the_next_start():
    def stop_at_50(number):
        if number == 50:
            sp.runs.registry.request_stops()
        return number

    pipeline = from_iterable([100]) | Countdown() | sp.each(stop_at_50) | to_variable("out")
    assert sp.run(pipeline, checkpoint="state").variables["out"] == list(range(100, 49, -1))
    assert sp.run(pipeline, checkpoint="state").variables["out"] == list(range(49, 0, -1))


def test_a_step_sees_which_partitions_are_behind():
    class Look(sp.Step):
        def on_batch(self, data, md):
            self.ctx.emit({each.name: each.status() for each in self.ctx.partitions()}, md)

    short, long = from_iterable([1], name="short"), from_iterable([1, 2], batch_size=1, name="long")
    run = sp.run(sp.union(short, long, from_callback("in")) | Look() | to_variable("out"))
    run.finish()
    assert run.variables["out"][-1] == {"short": "ended", "long": "unknown", "in": "caught up"}


def test_a_reader_that_is_down_is_tried_again(caplog):
    class Flaky(sp.Reader):
        tries = 0

        def partitions(self):
            return ["p"]

        def assign(self, partition, position):
            pass

        def read(self):
            self.tries += 1
            if self.tries < 3:
                raise sp.Unavailable("no route")
            return sp.Batch("p", [1], 1, last=True)

    assert sp.run(Flaky() | to_variable("out")).variables["out"] == [1]
    assert caplog.text.count("no route") == 2


def test_the_check_fails_a_step_that_keeps_state_to_itself():
    class Forgetful(sp.Step):
        total = 0

        def on_batch(self, data, md):
            for number in data:
                self.total += number
                self.ctx.emit(self.total, md)

    with pytest.raises(AssertionError, match=r"crash at every 'batch' differs at \[1\]: 2 instead"):
        sp.testing.check(Forgetful(), [1, 2])


def test_the_check_fails_a_function_of_batch_edges():
    with pytest.raises(AssertionError, match="batches of 2 differs"):
        sp.testing.check(sp.map(sum), [1, 2])
