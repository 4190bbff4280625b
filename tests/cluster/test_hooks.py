"""Hooks run on the driver, and see a run with workers as they see one without."""

from contextlib import suppress
from functools import partial

import pytest

import sp
from sp.engine import threads
from sp.testing.crashes import on_gap
from tests.support import counter, output, served, slot

pytestmark = pytest.mark.usefixtures("on_threads")
WORDS = list("the quick brown fox jumps over the lazy dog")
DURABLE = {"checkpoint": "state", "checkpoint_interval": "1h"}


def test_a_worker_lost_while_on_start_publishes_takes_the_run_back():
    def publish_history():
        engine = sp.engine.publishing.inlets["in"].engine
        sp.publish("in", WORDS)
        engine.crew.kill(1)
        for _ in range(3):
            engine.request_checkpoint()  # As a full journal does.
            sp.publish("in", WORDS)
        losses.append(engine.losses)

    losses, expected = [], sorted(output(counter(), WORDS * 4))
    sp.on_start(publish_history)
    run = served(counter(), workers=2, **DURABLE)
    assert (sorted(run.variables["out"]), losses) == (expected, [1])


@pytest.mark.parametrize("workers", [0, 2])
def test_on_start_reads_what_it_has_published(workers):
    def publish_and_read():
        sp.publish("in", "o")
        seen.append(list(sp.variables["out"]))
        sp.publish("in", "o")
        seen.append(slot("count", "o"))

    seen = []
    sp.on_start(publish_and_read)
    served(counter(name="count"), workers=workers)
    assert seen == [[("o", 1)], 2]


def test_what_on_start_publishes_does_not_pile_up_on_the_driver(monkeypatch):
    def publish_history():
        for _ in range(50):
            sp.publish("in", WORDS)
            waiting.append(sp.engine.publishing.inlets["in"].engine.unsent_rows)

    monkeypatch.setattr("sp.cluster.driver._MOST_UNSENT", 20)
    waiting, expected = [], sorted(output(counter(), WORDS * 50))
    sp.on_start(publish_history)
    run = served(counter(), workers=2)
    assert sorted(run.variables["out"]) == expected
    assert max(waiting) <= 20 + len(WORDS)


@pytest.mark.parametrize("options", [{}, DURABLE])
@pytest.mark.parametrize(
    "hook", ["on_checkpoint", "on_post_checkpoint", "on_finish", "on_teardown"]
)
def test_a_hook_reads_the_workers_state(hook, options):
    seen = []
    getattr(sp, hook)(lambda *_: seen.append([slot("count", key) for key in "oet!"]))
    output(counter(name="count"), WORDS, workers=2, **options)
    assert seen[-1] == [4, 3, 2, 0]
    assert slot("count", "o") == 4


def test_a_step_named_through_its_run_is_read_where_its_key_is():
    runs, seen = [], []
    sp.on_checkpoint(lambda: seen.extend(slot(run.step("count"), "o") for run in runs))
    runs.append(served(counter(name="count"), workers=2, **DURABLE))
    runs[0].publish("in", WORDS)
    runs[0].checkpoint()
    assert seen == [4]


def test_a_worker_lost_while_a_hook_reads_its_state_takes_the_run_back():
    def read():
        if runs and not runs[0].engine.losses:
            for member in 1, 2:
                runs[0].engine.crew.kill(member)
        seen.append(slot("count", "o"))

    runs, seen = [], []
    sp.on_checkpoint(read)
    runs.append(served(counter(name="count"), workers=2, **DURABLE))
    runs[0].publish("in", WORDS)
    runs[0].checkpoint()
    assert (seen[-1], runs[0].engine.losses, len(runs[0].variables["out"])) == (4, 1, len(WORDS))


def collect(seen, word):
    seen.append(word)
    return seen, (word, len(seen))


def use_slots(seen):
    """Reads, sets, deletes and changes in place, each on a key of its own."""

    def use(*_):
        seen.append([list(slot("it", key)) for key in "oetu"])
        sp.state.set("it", {"key": "o"}, [*slot("it", "o"), "set"])
        sp.state.delete("it", {"key": "e"})
        slot("it", "t").append("in place")

    return use


@pytest.mark.parametrize(
    "hook", ["on_setup", "on_recover", "on_error", "on_checkpoint", "on_post_checkpoint"]
)
def test_a_hook_uses_any_slot_as_in_one_process(hook):
    def history(*counts):
        seen, outputs = [], []
        getattr(sp, hook)(use_slots(seen))
        for workers in counts:
            step = sp.each(str.lower) | sp.scan(collect, key=str, state=[], name="it")
            options = {**DURABLE, "checkpoint": f"state {counts}", "on_error": "dead_letter"}
            with served(step, workers=workers, **options) as run:
                for data in WORDS, [404], WORDS:
                    with suppress(TypeError):  # Only in one process does the publisher hear.
                        run.publish("in", data)
                    run.checkpoint()
                outputs.append(sorted(run.variables["out"]))
        return seen, outputs

    assert history(2, 2, 3, 0) == (expected := history(0, 0, 0, 0))
    assert "set" in expected[0][-1][0]


def test_what_on_setup_changed_survives_a_worker_lost_in_the_start():
    def lose_one(gap):
        if gap == "uploaded" and not (engine := threads.inside()).losses and not engine.checkpoint:
            engine.crew.kill(1)
            engine.rounds.play()
            engine.rounds.collect()

    sp.on_setup(lambda: sp.state.set("count", {"key": "o"}, 100))
    with on_gap(lose_one):
        run = served(counter(name="count"), workers=2, **DURABLE)
    assert (slot("count", "o"), run.engine.losses) == (100, 1)


@pytest.mark.parametrize("workers", [0, 2])
def test_on_error_reads_state_when_the_run_fails(workers):
    seen, failing = [], sp.reduce(lambda *_: 0, 0, output=lambda _: 1 / 0)
    sp.on_error(lambda *_: seen.append(slot("count", "o")))
    with pytest.raises(ZeroDivisionError):
        output(counter(name="count") | failing, WORDS, workers=workers)
    assert seen == [4]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("hook", ["on_finish", "on_teardown"])
@pytest.mark.parametrize("change", [partial(sp.state.set, data=1), sp.state.delete])
def test_a_change_that_no_commit_would_save_is_refused(change, hook, workers):
    getattr(sp, hook)(lambda: change("count", {"key": "o"}))
    with pytest.raises(sp.StateError, match=f"{hook} cannot change state"):
        output(counter(name="count"), WORDS, workers=workers, **DURABLE)
    assert slot("count", "o") == 4


def test_on_finish_reads_state_without_a_download(monkeypatch):
    seen = []
    monkeypatch.delattr("sp.cluster.keeping.Shard")
    sp.on_finish(lambda: seen.append(slot("count", "o")))
    output(counter(name="count"), WORDS, workers=2, **DURABLE)
    assert seen == [4]
