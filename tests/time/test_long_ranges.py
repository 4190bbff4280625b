"""Ranges that are too long to keep in one slot."""

import math
import random
from collections import Counter, deque
from functools import partial

import pytest

import sp
from sp.operators.tally import Tally
from sp.write import to_variable
from tests.support import served, stored_entries
from tests.time.support import Shuffled, answer, assert_nothing_left, assert_same, rows

AGG = {"n": "count(*)", "high": "max(v)", "kinds": "count(DISTINCT v)"}
AGG |= {"middle": "median(v)", "top": "quantile_cont(t, 0.99)", "low": "quantile_disc(v, 0.25)"}


def marked(seed, disorder):
    """Each row has the newest time before it."""
    rng, newest, records = random.Random(seed), -999, []
    for id in range(1200):
        time = id - rng.choice([0, 0, 0, 1, 3, rng.randint(0, disorder)])
        records.append({"t": time, "v": rng.randrange(900), "mark": newest})
        newest = max(newest, time)
    return records


@pytest.mark.parametrize(
    ("seed", "disorder", "cache"), [(0, 0, "64MB"), (1, 5, "200KB"), (2, 400, "64MB")]
)
def test_a_300_fold_overlap_equals_duckdb(seed, disorder, cache):
    records = marked(seed, disorder)
    window = sp.window.sliding("1s", "300s", "t", time_unit="s", lateness="0s", agg=AGG)
    pipeline = Shuffled([records], seed) | window | to_variable("out")
    run = sp.run(pipeline, checkpoint="state", state_cache=cache)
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


SECONDS = {"time_column": "t", "time_unit": "s", "lateness": "0s"}
#: Steps that hold thousands of values, and the bounds of the windows that a row is in.
HOLDERS = {
    "sliding": (partial(sp.window.sliding, "100s", "1h", **SECONDS), "range(-3600, 9000, 100)"),
    "tumbling": (partial(sp.window.tumbling, "1h", **SECONDS), "range(0, 9000, 3600)"),
    "session": (partial(sp.window.session, "1h", **SECONDS), None),
    "count": (partial(sp.window.count, 3600), "range(0, 9000, 3600)"),
}


@pytest.mark.parametrize("emit", [None, "0s"])
@pytest.mark.parametrize("kind", HOLDERS)
def test_many_values_equal_duckdb_through_kills(kind, emit, clock):
    (window, starts), rng, got = HOLDERS[kind], random.Random(3), {}
    records = [{"t": second, "v": rng.randrange(2000)} for second in range(5000)]
    for start in range(0, 5000, 1250):
        run = served(window(agg=AGG, emit=emit), checkpoint="state")
        for at in range(start, start + 1250, 250):
            run.publish("in", records[at : at + 250])
            run.checkpoint()
        if start + 1250 == 5000:
            run.finish()
        for row in rows(run.variables["out"]):
            got[row["window_start"]] = [row[name] for name in ("window_start", *AGG)]
        if start + 1250 < 5000:
            sp.testing.kill(run)
    source = f"r JOIN {starts} w(s) ON t >= s AND t < s + 3600" if starts else "r, range(1) w(s)"
    query = f"SELECT s, {', '.join(AGG.values())} FROM {source} GROUP BY s"
    assert_same(list(got.values()), answer(query, r=records))
    assert_nothing_left(run, 0)


@pytest.mark.parametrize(
    "window",
    [
        partial(sp.window.sliding, "1s", "1h", **SECONDS),
        partial(sp.rolling, 3600),
        *(window for window, _ in HOLDERS.values()),
    ],
)
def test_a_checkpoint_does_not_rewrite_a_long_range(window, clock, monkeypatch):
    run = served(window(agg={"n": "count(*)", "middle": "median(v)"}), checkpoint="state")
    flush, written = run.engine.cache.flush, []

    def measured(changes, *more):
        flush(changes, *more)
        written.append(sum(len(value or b"") for value in changes.values()))

    monkeypatch.setattr(run.engine.cache, "flush", measured)
    run.publish("in", [{"t": second, "v": second / 7} for second in range(3000)])
    run.checkpoint()
    run.publish("in", {"t": 3000, "v": 0.1})
    run.checkpoint()
    before, after = written[-2:]
    assert 0 < after < 8000 < before
    sp.testing.kill(run)


@pytest.mark.parametrize("seed", range(3))
def test_a_tally_tells_the_nth_as_values_come_and_go(seed):
    rng, tally, bags = random.Random(seed), Tally(), deque()
    for step in range(600):
        drift = step * seed * 3
        bags.append(
            Counter(rng.choice([None, *[drift + rng.randrange(500)] * 30]) for _ in "abcde")
        )
        tally.change(bags[-1], 1)
        while len(bags) > 20 + step % 200:
            tally.change(bags.popleft(), -1)
        values = [value for bag in bags for value in bag.elements()]
        values.sort(key=lambda value: math.inf if value is None else value)
        places = [0, rng.randrange(len(values)), len(values) - 1]
        assert tally.nth(*places) == [values[place] for place in places]


def test_a_quiet_keys_long_range_is_forgotten(clock):
    steps = sp.rolling("5m", agg={"n": "count(*)"}, time_column="t", time_unit="s")
    run = served(steps, checkpoint="state")
    run.publish("in", [{"t": second} for second in range(400)])
    clock.advance("1h")
    run.checkpoint()
    assert (run.variables["out"][-1]["n"], stored_entries(run)) == (300, 0)
