"""Hooks run on the driver, and see a run with workers as they see one without."""

import pytest

import sp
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


@pytest.mark.parametrize(
    ("hook", "verb", "use"),
    [
        ("on_setup", "read", lambda: slot("count", "o")),
        ("on_checkpoint", "change", lambda: sp.state.set("count", {"key": "o"}, 1)),
    ],
)
def test_a_hook_is_told_when_a_slot_is_out_of_its_reach(hook, verb, use):
    getattr(sp, hook)(use)
    with pytest.raises(sp.StateError, match=f"The {hook} hook can {verb} it only if"):
        output(counter(name="count"), WORDS, workers=2)
    assert len(output(counter(name="count"), WORDS, workers=2, on_driver="count")) == len(WORDS)
