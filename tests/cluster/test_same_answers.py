"""Workers give the answers and the accounts of one process, whatever happens on the way."""

import random
from functools import partial

import pytest

import sp
from sp.engine import threads
from sp.testing.collector import Collector
from sp.testing.crashes import Crash, on_gap
from tests.cluster.cases import CASES, read, write_input

pytestmark = pytest.mark.usefixtures("on_threads")
OPTIONS = {"on_error": "dead_letter"}


def pipeline(case, output, ordered):
    writer = Collector(output)
    writer.order_matters = ordered
    return read("trades") | CASES[case]() | writer


def outcome(run, output, ordered):
    rows = [row for _, rows in sorted(output.items()) for row in rows]
    letters = sorted((each.step, each.reason, repr(each.position)) for each in run.dead_letters)
    return rows if ordered else sorted(rows, key=repr), dict(run.report), letters


def plain_run(case, ordered, **options):
    output = {}
    run = sp.run(pipeline(case, output, ordered), **OPTIONS, **options)
    return run, outcome(run, output, ordered)


@pytest.mark.parametrize("case", CASES)
def test_shared_steps_give_the_same_rows(case):
    write_input()
    run, found = plain_run(case, False, workers=3)
    assert run.engine.spots["it"].is_shared
    assert found == plain_run(case, False)[1]
    assert found[0]


# The turns of an interval join's inputs decide its order.
@pytest.mark.parametrize("case", sorted(CASES.keys() - {"interval"}))
def test_a_writer_that_needs_the_order_gets_it(case):
    write_input()
    assert plain_run(case, True, workers=2)[1] == plain_run(case, True)[1]


def mishaps(rng, gap):
    """Every so often a worker is lost, or the whole run crashes or is stopped."""
    engine = threads.inside()
    if engine.member or not engine.running or rng.random() > (0.12 if gap == "batch" else 0.03):
        return
    mishap = rng.choice(["loss", "loss", "crash", "stop", "stop"])
    if mishap == "crash":
        raise Crash
    if mishap == "stop":
        engine.stop_requested.set()
    elif engine.members > 1:
        engine.crew.kill(rng.randrange(1, engine.members))


def long_if_chained(case):
    is_chained = ", then " in case or case == "window of windows"
    return pytest.param(case, marks=[pytest.mark.long] if is_chained else [])


@pytest.mark.parametrize("case", [long_if_chained(case) for case in CASES])
def test_state_survives_losses_crashes_and_other_numbers_of_workers(case):
    write_input()
    rng, output, run, counts = random.Random(case), {}, None, []
    options = {**OPTIONS, "checkpoint": "state", "checkpoint_interval": "0s"}
    while not (run and run.engine.completed):
        counts.append(rng.choice([0, 1, 2, 2, 3]))
        try:
            with on_gap(partial(mishaps, rng)):
                run = sp.run(pipeline(case, output, False), workers=counts[-1], **options)
        except Crash:
            run = None
    assert outcome(run, output, False) == plain_run(case, False)[1], counts
