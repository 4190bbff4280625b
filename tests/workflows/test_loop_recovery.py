"""Loops through kills, stops and dead letters."""

import os
import signal
import threading
from pathlib import Path

import pytest

import sp
from sp.operators.workflows import backlog
from tests.processes import in_new_process
from tests.support import served, stored_entries


def train(killed_in):
    class Model:
        epochs = 0

    def fit(md, model):
        with open("rounds", "a") as file:
            file.write(f"{md['round']} ")
        if md["round"] == killed_in:
            os.kill(os.getpid(), signal.SIGKILL)
        model.epochs += 1
        return model

    sp.run(
        sp.read.from_iterable([0])
        | sp.map(lambda _: Model())
        | sp.loop(sp.map(fit, params=["metadata", "data"]), lambda model: model.epochs < 5)
        | sp.map(lambda model: model.epochs)
        | sp.write.to_json("out.jsonl"),
        checkpoint="state",
        checkpoint_interval="0s",
    )


def test_a_killed_loop_resumes_at_its_round_with_its_model():
    assert [in_new_process(train, each) for each in (3, 5, None)] == [-9, -9, 0]
    assert Path("rounds").read_text() == "1 2 3 3 4 5 5 "
    assert Path("out.jsonl").read_text() == "5\n"


def test_nested_loops_survive_any_crash():
    inner = sp.loop(sp.each(lambda n: n + 1), lambda n: n % 2 > 0, per="row", name="inner")
    outer = sp.loop(inner | sp.each(lambda n: n * 3), lambda n: n < 7, per="row")
    assert sp.testing.check(outer, [1, 2], batch_sizes=[2]) == [24, 12]


@pytest.mark.parametrize("most_bytes", [-1, backlog.MOST_BYTES])
def test_batches_wait_their_turn(monkeypatch, most_bytes):
    monkeypatch.setattr(backlog, "MOST_BYTES", most_bytes)
    looped = sp.key_by(lambda n: n) | sp.loop(sp.each(lambda n: n * 2), lambda data: data[0] < 8)
    assert sp.testing.check(looped, [2, 5], batch_sizes=[2]) == [8, 10]


def test_without_a_folder_nothing_is_encoded():
    lock = threading.Lock()
    looped = sp.loop(sp.split(), lambda number: number < 3, params="round")
    with served(sp.key_by(id) | looped, checkpoint_interval="0s") as run:
        sp.publish("in", [lock, threading.Lock()])
    assert run.variables["out"][0] is lock


def test_a_finished_loop_leaves_nothing_in_the_folder():
    looped = sp.key_by(lambda n: n) | sp.loop(sp.each(lambda n: n + 1), lambda data: data[0] < 4)
    with served(looped, checkpoint="state", checkpoint_interval="0s") as run:
        sp.publish("in", [1, 2])
        run.checkpoint()
        assert stored_entries(run) == 0


def interrupted_in(rounds, stopped_in):
    def step(md, numbers):
        rounds.append(md["round"])
        if md["round"] == stopped_in:
            signal.raise_signal(signal.SIGTERM)
        return [n + 1 for n in numbers]

    body = sp.map(step, params=["metadata", "data"])
    looped = sp.loop(body, lambda numbers: numbers[0] < 6, name="climb")
    return sp.read.from_iterable([0, 10]) | looped | sp.write.to_json("out.jsonl")


def test_a_stop_saves_the_round_for_the_next_start():
    rounds = []
    with pytest.raises(SystemExit):
        sp.run(interrupted_in(rounds, 3), checkpoint="state")
    assert rounds == [1, 2, 3]
    run = sp.run(interrupted_in(rounds, None), checkpoint="state")
    assert rounds == [1, 2, 3, 4, 5, 6]
    assert Path("out.jsonl").read_text() == "6\n16\n"
    assert (run.report["climb"].rows_in, run.report["climb"].held) == (12, 0)


def test_a_resumed_loop_can_be_stopped_again():
    rounds = []
    for stopped_in in (2, 4):
        with pytest.raises(SystemExit):
            sp.run(interrupted_in(rounds, stopped_in), checkpoint="state")
    assert rounds == [1, 2, 3, 4]


def test_a_stop_with_no_folder_gives_up_and_leaves_the_output_alone():
    rounds = []
    Path("out.jsonl").write_text("old")
    with pytest.raises(SystemExit) as caught:
        sp.run(interrupted_in(rounds, 3))
    assert (caught.value.code, rounds) == (128 + signal.SIGTERM, [1, 2, 3])
    assert Path("out.jsonl").read_text() == "old"


def test_a_loop_under_way_cannot_be_removed():
    with pytest.raises(SystemExit):
        sp.run(interrupted_in([], 3), checkpoint="state")
    with pytest.raises(sp.StateError, match="'climb' has state"):
        sp.run(sp.read.from_iterable([0, 10]) | sp.write.to_json("out.jsonl"), checkpoint="state")


def test_an_interrupted_publish_leaves_nothing_for_the_next():
    def step(n):
        if n == 2:
            raise KeyboardInterrupt
        return n + 1

    with served(sp.loop(sp.each(step), lambda n: n % 5 > 0, per="row")) as run:
        with pytest.raises(KeyboardInterrupt):
            sp.publish("in", [4, 1])
        sp.publish("in", [8])
    assert run.variables["out"] == [10]


@pytest.mark.parametrize("interval", ["0s", "1h"])
@pytest.mark.parametrize("failing", ["body", "condition"])
def test_a_replayed_dead_letter_goes_on_from_its_round(failing, interval):
    broken = {failing}

    def fails_once(part, md):
        if part in broken and (md["outer_rounds"], md["round"]) == ((2,), 2):
            broken.clear()
            raise ValueError(part)

    def step(md, seen):
        fails_once("body", md)
        return f"{seen} {md['outer_rounds'][0]}.{md['round']}"

    def again(md):
        return fails_once("condition", md) or md["round"] < 2

    inner = sp.loop(sp.map(step, params=["metadata", "data"]), again, params="metadata")
    outer = sp.loop(inner, lambda number: number < 3, params="round")
    after = sp.map(lambda md, seen: (seen, sorted(md)), params=["metadata", "data"])
    with served(outer | after, checkpoint_interval=interval) as run:
        with pytest.raises(ValueError, match=failing):
            sp.publish("in", "")
        run.dead_letters.replay()
        assert run.variables["out"] == [(" 1.1 1.2 2.1 2.2 3.1 3.2", ["offset", "partition"])]
        assert not run.dead_letters


def test_a_letter_from_the_cap_goes_on_under_a_higher_one():
    def climb(cap):
        looped = sp.loop(sp.map(lambda n: n + 1), lambda n: n < 5, max_rounds=cap)
        return served(looped, checkpoint="state")

    with climb(3), pytest.raises(sp.DataError, match="3 rounds"):
        sp.publish("in", 0)
    with climb(5) as run:
        run.dead_letters.replay()
        assert run.variables["out"] == [5]
