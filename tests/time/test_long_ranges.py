"""Ranges that are too long to keep in one slot."""

import random

import pytest

import sp
from sp.write import to_variable
from tests.support import served, stored_entries
from tests.time.support import Shuffled, answer, assert_nothing_left, assert_same, rows

AGG = {"n": "count(*)", "high": "max(v)", "kinds": "count(DISTINCT v)"}


def marked(seed, disorder):
    """Each row has the newest time before it."""
    rng, newest, records = random.Random(seed), -999, []
    for id in range(1200):
        time = id - rng.choice([0, 0, 0, 1, 3, rng.randint(0, disorder)])
        records.append({"t": time, "v": rng.randrange(900), "mark": newest})
        newest = max(newest, time)
    return records


@pytest.mark.parametrize(("seed", "disorder"), [(0, 0), (1, 5), (2, 400)])
def test_a_300_fold_overlap_equals_duckdb(seed, disorder):
    records = marked(seed, disorder)
    window = sp.window.sliding("1s", "300s", "t", time_unit="s", lateness="0s", agg=AGG)
    run = sp.run(Shuffled([records], seed) | window | to_variable("out"), checkpoint="state")
    query = f"""SELECT s, s + 300, {", ".join(AGG.values())} FROM r JOIN range(-900, 1300) w(s)
                ON t >= s AND t < s + 300 WHERE s + 300 > mark GROUP BY s"""
    assert_same(rows(run.variables["out"]), answer(query, r=records))
    assert_nothing_left(run)


def test_a_long_average_and_rolling_range_continue_after_a_restart():
    values = [random.Random(n).randrange(900) for n in range(900)]
    steps = sp.rolling(200, agg={"high": "max(value)"}) | sp.stats.sma("value", 300)
    got = []
    for part in (values[:450], values[450:]):
        with served(steps, checkpoint="state") as run:
            run.publish("in", part)
        got += run.variables["out"]
    recent = [values[max(at - 299, 0) : at + 1] for at in range(900)]
    assert_same(got, [(sum(some) / len(some), max(some[-200:])) for some in recent])


def test_a_checkpoint_does_not_rewrite_a_long_range(clock):
    window = sp.window.sliding("1s", "1h", "t", time_unit="s", agg={"n": "count(*)"})
    run = served(window, checkpoint="state")
    run.publish("in", [{"t": second} for second in range(3000)])
    run.checkpoint()
    run.publish("in", {"t": 3000})
    changes = {}
    run.engine.look(lambda: run.engine.cache.flush(changes))
    assert 0 < sum(len(value or b"") for value in changes.values()) < 8000
    sp.testing.kill(run)


def test_a_quiet_keys_long_range_is_forgotten(clock):
    steps = sp.rolling("5m", agg={"n": "count(*)"}, time_column="t", time_unit="s")
    run = served(steps, checkpoint="state")
    run.publish("in", [{"t": second} for second in range(400)])
    clock.advance("1h")
    run.checkpoint()
    assert (run.variables["out"][-1]["n"], stored_entries(run)) == (300, 0)
