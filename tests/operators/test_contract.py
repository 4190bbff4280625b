"""The promises, for every step: any batch size, a crash anywhere, every record accounted for."""

import random

import duckdb
import polars as pl
import pytest

import sp
from sp.read import from_iterable
from sp.write import to_variable


def trades(seed, size):
    rng = random.Random(seed)
    return [
        {"id": index, "user": rng.choice(["a", "b", "", None]), "size": rng.randrange(5)}
        for index in range(size)
    ]


def running(total, trade):
    return total + trade["size"], (trade["id"], total + trade["size"])


def running_in_state(op, md, trade):
    return trade["id"], sp.state.set(op, md, sp.state.get(op, md) + trade["size"])


def running_batch(op, md, data):
    return [running_in_state(op, md, trade) for trade in data]


def pushed(op, md, data):
    for trade in data:
        sp.push(op, md, running_in_state(op, md, trade))


async def doubled(trade):
    return trade["id"], trade["size"] * 2


def totals(md, data, acc):
    return md["key"], acc[1] + sum(trade["size"] for trade in data)


def growing(md, data, acc):
    start = acc[-1][1] if acc else 0
    return [(start := start + t["size"], (t["id"], start))[1] for t in data]


ids = sp.each(lambda trade: (trade["id"],))
by_user = sp.key_by("user")
RUNNING = 'SELECT id, sum(size) OVER (PARTITION BY "user" ORDER BY id) FROM trades'
STEPS = {
    "map": (by_user | sp.map(running_batch, state=0), RUNNING),
    "each": (by_user | sp.each(running_in_state, state=0), RUNNING),
    "async each": (sp.each(doubled, concurrency=3), "SELECT id, size * 2 FROM trades"),
    "failing each": (
        sp.each(lambda t: (t["id"], 12 // t["size"])),
        "SELECT id, 12 // size FROM trades WHERE size > 0",
    ),
    "filter": (
        sp.filter(lambda data: [t["size"] > 2 for t in data]) | ids,
        "SELECT id FROM trades WHERE size > 2",
    ),
    "where": (
        sp.where(lambda t: t["size"] > 2)["rejected"] | sp.split() | ids,
        "SELECT id FROM trades WHERE size <= 2",
    ),
    "scan": (sp.scan(running, key="user", state=0, ttl="1h"), RUNNING),
    "apply": (by_user | sp.apply(pushed, state=0, pickle=True), RUNNING),
    "accumulate": (by_user | sp.accumulate(growing, []), RUNNING),
    "reduce": (
        by_user | sp.reduce(totals, (None, 0)),
        'SELECT "user", sum(size) FROM trades GROUP BY ALL',
    ),
    "union": (
        sp.union(from_iterable([{"id": -1}], name="extra")) | ids,
        "SELECT id FROM trades UNION ALL SELECT -1",
    ),
}


def answer(query, records):
    with duckdb.connect() as db:
        db.register("trades", pl.DataFrame(records))
        return sorted(db.sql(query).fetchall(), key=repr)


@pytest.mark.parametrize("name", STEPS)
def test_any_batch_size_and_a_crash_anywhere(name):
    steps, query = STEPS[name]
    records = trades(name, 6)
    options = {"on_error": "dead_letter", "state_cache": "1KB", "batch_sizes": (1, 4)}
    assert sp.testing.check(steps, records, ordered=False, **options) == answer(query, records)


@pytest.mark.parametrize("batch_size", [7, 1000])
@pytest.mark.parametrize("name", STEPS)
def test_every_record_is_accounted_for(name, batch_size):
    steps, query = STEPS[name]
    records = trades(name, 500)
    pipeline = from_iterable(records, batch_size=batch_size) | steps | to_variable("out")
    run = sp.run(pipeline, on_error="dead_letter")
    expected = answer(query, records)
    assert sorted(run.variables["out"], key=repr) == expected
    assert run.report["from_iterable()"].rows_out == 500
    assert run.report["to_variable(out)"].rows_in == len(expected)
    assert sum(counts.rejected for counts in run.report.values()) == len(run.dead_letters)
    for step, counts in run.report.items():
        if not step.startswith("reduce"):
            assert counts.rows_in == counts.rows_out + counts.filtered + counts.rejected, step
