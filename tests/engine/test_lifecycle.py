"""Hooks and tasks."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sp
from sp.read import from_callback
from sp.write import to_json
from tests.support import counter, eventually, output, served, slot

HOOKS = ["setup", "recover", "start", "checkpoint", "post_checkpoint", "finish", "teardown"]


def listen():
    calls = []
    for hook in HOOKS:
        getattr(sp, f"on_{hook}")(
            lambda *given, hook=hook: calls.append((hook, *given)) or len(calls)
        )
    return calls


def test_hooks_come_in_order_and_a_checkpoint_keeps_their_value(clock):
    calls = listen()
    output(sp.split(), [1], checkpoint="state")
    commit = [("checkpoint",), ("post_checkpoint", 2)]
    assert calls == [
        ("setup",), *commit, ("start",), ("checkpoint",), ("post_checkpoint", 5), ("finish",),
        ("teardown",),
    ]  # fmt: skip
    calls.clear()
    served(sp.split(), checkpoint="other").stop()
    assert ("finish",) not in calls
    calls.clear()
    output(sp.split(), [1], checkpoint="state")
    assert calls[:2] == [("setup",), ("recover", 5)]


def test_a_crash_before_the_decision_recovers_the_value_before():
    calls = listen()
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at("prepared", 2):
        output(sp.split(), [1], checkpoint="state")
    output(sp.split(), [1], checkpoint="state")
    assert ("recover", 2) in calls


def test_teardown_forgets_the_hooks():
    calls = listen()
    sp.teardown()
    output(sp.split(), [1])
    assert calls == []


def test_on_start_may_publish_but_not_wait_for_its_own_run():
    sp.on_start(lambda: sp.publish("in", 1))
    with served(sp.split()) as run:
        assert run.variables["out"] == [1]
    sp.on_start(sp.teardown)
    with pytest.raises(sp.RunError, match="cannot wait for its own run"):
        served(sp.split())


def test_a_failure_of_what_on_start_publishes_reaches_the_caller():
    sp.on_start(lambda: sp.publish("in", 0))
    with pytest.raises(ZeroDivisionError):
        served(sp.each(lambda n: 1 / n), on_error="stop")


@pytest.mark.parametrize("on_error", ["stop", "dead_letter"])
def test_on_error_hears_of_a_failure_once_and_changes_nothing(on_error, caplog):
    heard = []

    @sp.on_error
    def note(error, op, data):
        heard.append((type(error), op["name"], data))
        raise OSError("the pager is down")

    with contextlib.suppress(ZeroDivisionError):
        assert output(sp.each(lambda n: 2 // n, name="half"), [0, 1], on_error=on_error) == [2]
    assert heard == [(ZeroDivisionError, "half", [0])]
    assert "the pager is down" in caplog.text


def test_a_hook_that_raises_fails_the_run_and_teardown_still_comes():
    calls = listen()
    sp.on_checkpoint(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError) as failure:
        output(sp.split(), [1], checkpoint="state")
    assert "in the on_checkpoint hook" in failure.value.__notes__
    assert calls[-1] == ("teardown",)


def test_teardown_reads_while_another_thread_waits_to():
    def read_beside_another():
        reader.start()
        eventually(run.engine.gate._turnstile.locked)
        seen.append(slot("count", "a"))

    seen = []
    reader = threading.Thread(target=lambda: seen.append(slot("count", "a")), daemon=True)
    sp.on_teardown(read_beside_another)
    run = served(counter(name="count"))
    run.publish("in", "a")
    run.stop()
    reader.join()
    assert seen == [1, 1]


def test_a_handler_with_the_wrong_parameters_is_refused():
    with pytest.raises(sp.PipelineError, match=r"function of \(error, op, data\)"):
        sp.on_error(lambda error: None)


def in_background(pool, ready=lambda: True):
    def work(op, md, data, task):
        assert ready()
        sp.push(op, md, [n * 2 for n in data])
        sp.finish_task(op, task)

    return sp.apply(lambda op, md, data: pool.submit(work, op, md, data, sp.register_task(op)))


def test_the_end_and_each_commit_wait_for_tasks():
    with ThreadPoolExecutor(1) as pool:
        steps = in_background(pool) | sp.reduce(lambda md, data, total: total + sum(data), 0)
        assert sp.testing.check(steps, range(5), batch_sizes=(2,)) == [20]


def test_input_whose_task_was_open_at_a_kill_is_run_again(clock):
    go = threading.Event()

    def start(pool):
        steps = in_background(pool, lambda: go.wait(30))
        return sp.run(from_callback("in") | steps | to_json("out"), checkpoint="state")

    with ThreadPoolExecutor(1) as pool:
        run = start(pool)
        run.publish("in", [1])
        run.publish("in", [2])
        sp.testing.kill(run)
        go.set()
        start(pool).finish()
    assert Path("out").read_text() == "2\n4\n"


def test_a_task_is_finished_once():
    run = served(sp.apply(lambda op, md, data: None, name="step"))
    task = sp.register_task("step")
    finishing = threading.Thread(target=run.finish)
    finishing.start()
    assert not run.wait(0.05)
    sp.finish_task("step", task)
    finishing.join()
    with pytest.raises(sp.RunError, match="no open task"):
        sp.finish_task("step", task)


def test_tasks_that_always_overlap_do_not_keep_commits_away(clock):
    waiting = []

    def hand_over(op, md, data):
        for earlier in waiting[-1:]:
            sp.finish_task(op, earlier)
        waiting.append(sp.register_task(op))
        sp.push(op, md, data)

    run = sp.run(from_callback("in") | sp.apply(hand_over, name="step") | to_json("out"))
    for number in range(3):
        run.publish("in", number)
    threading.Timer(0.01, sp.finish_task, ["step", waiting[-1]]).start()
    clock.advance("1s")
    assert Path("out").read_text() == "0\n1\n2\n"


def test_a_task_may_fail_its_batch_and_one_whose_function_raised_is_dropped():
    def hand_over(op, md, number):
        task = sp.register_task(op)
        sp.finish_task(op, task, KeyError(1 / number))

    run = served(sp.apply(hand_over))
    run.publish("in", 1)
    with pytest.raises(ZeroDivisionError):
        run.publish("in", 0)
    run.finish()
    assert [letter.data for letter in run.dead_letters] == [1, 0]


def test_a_task_that_is_never_finished_fails_the_run():
    with pytest.raises(sp.RunError, match="not finished within its timeout"):
        output(sp.apply(lambda op, md, data: sp.register_task(op, "1ms")), [1])
