"""The handle, publishing and the life of a run."""

import asyncio
import itertools
import os
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.write import to_caller, to_variable
from tests.support import add, counter, eventually, served, slot


def total():
    return sp.reduce(lambda md, data, acc: acc + sum(data), 0)


def test_publish_runs_on_the_callers_thread():
    run = served(sp.map(lambda _: threading.get_ident()))
    run.publish("in", 1)
    assert run.variables["out"] == [threading.get_ident()]


@pytest.mark.parametrize("checkpoint", [None, "state"])
def test_concurrent_publishers_each_get_their_own_answer(checkpoint):
    pipeline = from_callback("in") | counter() | to_caller()
    sp.run(pipeline, checkpoint=checkpoint, checkpoint_interval="5ms")

    def send(name):
        return [sp.publish("in", name) for _ in range(2000)]

    with ThreadPoolExecutor(4) as pool:
        for name, answers in zip("abcd", pool.map(send, "abcd"), strict=True):
            assert answers == [(name, n) for n in range(1, 2001)]


def test_one_answer_for_a_request_that_is_split_or_filtered():
    sp.run(from_callback("in", key="k") | sp.where(lambda r: r["k"]) | sp.map(len) | to_caller())
    assert sp.publish("in", [{"k": 1}, {"k": 2}, {"k": 1}]) == [2, 1]
    assert sp.publish("in", [{"k": 0}]) is None


def test_finish_emits_what_is_held():
    run = served(total(), checkpoint="state")
    run.publish("in", [1, 2])
    run.finish()
    assert run.variables["out"] == [3]


def test_stop_saves_what_is_held_for_the_next_start():
    with served(total(), checkpoint="state") as run:
        run.publish("in", [1, 2])
    assert run.variables["out"] == []
    run = served(total(), checkpoint="state")
    run.publish("in", [4])
    run.finish()
    assert run.variables["out"] == [7]


def test_stop_with_no_folder_emits_what_is_held():
    served(total())
    sp.publish("in", [1, 2])
    sp.teardown()
    assert sp.variables["out"] == [3]


def test_finish_lets_bounded_input_run_to_its_end():
    both = from_callback("in") | sp.union(from_iterable(range(5000), batch_size=1))
    run = sp.run(both | total() | to_variable("out"))
    run.finish()
    assert run.variables["out"] == [sum(range(5000))]


def test_publishers_are_not_starved_by_a_backlog():
    backlog = from_iterable(itertools.count(), batch_size=1) | to_variable("n", "overwrite")
    with sp.run(backlog, from_callback("in") | to_caller()) as run:
        assert [run.publish("in", n) for n in range(50)] == list(range(50))


def test_an_endless_generator_runs_in_the_background():
    feed = queue.Queue()
    run = sp.run(from_iterable(iter(feed.get, None), bounded=False) | to_variable("out"))
    feed.put(1)
    eventually(lambda: run.variables["out"] == [1])
    assert not run.wait(timeout=0)
    run.stop()
    assert run.wait()


def test_an_ended_run_refuses_input_but_can_be_read():
    with served(counter(name="count"), checkpoint="state") as run:
        run.publish("in", "a")
    with pytest.raises(sp.RunError, match="has ended"):
        sp.publish("in", "a")
    assert slot("count", "a") == 1
    assert run.report["count"].rows_in == 1


def test_an_unknown_callback_is_named():
    served(sp.split())
    with pytest.raises(sp.RunError, match=r"'on'; there are \['in'\]"):
        sp.publish("on", 1)


@pytest.mark.parametrize("call", ["publish", "checkpoint", "stop", "finish", "wait", "teardown"])
def test_calls_from_inside_a_step_raise(call):
    def reenter(_):
        if call == "publish":
            sp.publish("in", 2)
        getattr(sp if call == "teardown" else run, call)()

    run = served(sp.map(reenter))
    with pytest.raises(sp.RunError, match=f"{call} cannot be called from inside a step"):
        run.publish("in", 1)
    assert run.live


def test_runs_share_a_process_but_not_a_callback_or_folder():
    first = served(counter(name="count"), checkpoint="one")
    second = sp.run(from_callback("other") | counter(name="count") | to_variable("out"))
    first.publish("in", "a")
    with pytest.raises(sp.RunError, match="already reads the callback 'in'"):
        served(sp.split())
    with pytest.raises(sp.CheckpointError, match="locked"):
        sp.run(from_iterable([]) | to_variable("x"), checkpoint="one", fresh=True)
    with pytest.raises(sp.StateError, match=r"run\.step"):
        slot("count", "a")
    assert (slot(first.step("count"), "a"), slot(second.step("count"), "a")) == (1, 0)


def test_in_a_repl_a_second_run_replaces_the_first(monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    first = served(counter(), checkpoint="state")
    sp.publish("in", "a")
    served(counter(), checkpoint="state")
    sp.publish("in", "a")
    assert not first.live
    assert sp.variables["out"] == [("a", 2)]


class Outside(sp.Reader):
    bounded = False

    def __init__(self):
        super().__init__()
        self.acknowledged = []

    def partitions(self):
        return ["p"]

    def assign(self, partition, position):
        return 7

    def read(self):
        return None

    def acknowledge(self, positions):
        self.acknowledged.append(dict(positions))


def test_endless_outside_input_keeps_a_folder_by_default():
    reader = Outside()
    sp.run(reader | to_variable("out"), name="orders").stop()
    assert Path(".sp/orders/sp-label").exists()
    assert reader.acknowledged == [{"p": 7}]


def test_a_look_keeps_and_acknowledges_nothing(tmp_path):
    reader = Outside()
    sp.run(reader | to_variable("out"), checkpoint=False).stop()
    assert reader.acknowledged == list(tmp_path.iterdir()) == []


def test_an_idle_run_makes_no_checkpoints(clock):
    run = served(sp.split(), checkpoint="state")
    gaps = []
    with sp.testing.on_gap(gaps.append):
        clock.advance("10s")
        assert not gaps
        run.publish("in", 1)
        clock.advance("1s")
    assert gaps.count("decided") == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_cannot_write_to_its_parents_run():
    run = served(counter(), checkpoint="state")
    if (child := os.fork()) == 0:
        try:
            run.publish("in", "a")
        except sp.RunError as error:
            os._exit(0 if "forked" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    run.publish("in", "a")
    assert run.variables["out"] == [("a", 1)]


def test_the_asyncio_forms_leave_the_loop_free():
    release = threading.Event()

    def slow(number):
        assert release.wait(30)
        return number

    async def main():
        pipeline = from_callback("in") | sp.each(slow) | sp.scan(add, state=0) | to_caller()
        async with await sp.run_async(pipeline, checkpoint="state") as run:
            waiting = asyncio.create_task(run.wait_async())
            answer = asyncio.create_task(sp.publish_async("in", 2))
            committed = asyncio.create_task(run.checkpoint_async())
            await asyncio.sleep(0)
            release.set()
            assert await answer == 2
            await committed
            assert await run.publish_async("in", 3) == 5
            await run.finish_async()
            await waiting
        ended = await sp.run_async(from_iterable([1]) | to_variable("out"))
        assert ended.variables["out"] == [1]
        last = await sp.run_async(pipeline)
        await sp.teardown_async()
        assert not last.live

    asyncio.run(main())


def test_cancelling_run_async_stops_the_run():
    async def main():
        reading = asyncio.Event()
        loop = asyncio.get_running_loop()
        notice = sp.map(lambda _: loop.call_soon_threadsafe(reading.set) and None)
        pipeline = from_iterable(itertools.count()) | notice | to_variable("out")
        task = asyncio.create_task(sp.run_async(pipeline, checkpoint="state"))
        await reading.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert sp.run(from_iterable([]) | to_variable("x"), checkpoint="state", fresh=True).wait()
