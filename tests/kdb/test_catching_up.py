"""What a tickerplant published while `from_tickerplant` was away comes from its log."""

import json
from pathlib import Path

import pytest

import sp
from sp.operators.kdb import log
from tests.kdb.peers import Process, Tickerplant
from tests.support import eventually, script, spawn


@pytest.fixture
def plant():
    with Tickerplant().up() as plant:
        yield plant


def start(plant, **options):
    reader = sp.read.from_tickerplant(plant.handle, "quote", **options)
    return sp.run(reader | sp.write.to_json("out.jsonl"), checkpoint="state")


def subscribed(plant, **options):
    asked = []
    plant.on_subscribing = lambda: asked.append(True)
    run = start(plant, **options)
    eventually(lambda: asked)
    return run


def publish(plant, sizes, sym="a", **options):
    plant.do(plant.update, *((sym, size) for size in sizes), **options)


def written():
    lines = Path("out.jsonl").read_text().splitlines() if Path("out.jsonl").exists() else []
    return [json.loads(line)["size"] for line in lines]


def stop_at(run, last):
    eventually(lambda: run.checkpoint() or last in written())
    run.stop()
    return written()


def first_run(plant, **options):
    publish(plant, [-1])
    run = subscribed(plant, **options)
    publish(plant, [1, 2])
    assert stop_at(run, 2) == [1, 2]


def test_each_row_comes_once_and_in_order(plant, monkeypatch):
    monkeypatch.setattr(log, "_CHUNK", 7)
    first_run(plant)
    publish(plant, [3, 4])
    plant.on_subscribing = lambda: (plant.update(("a", 5)), plant.update(("a", 6), flush=False))
    run = start(plant)
    eventually(lambda: run.checkpoint() or 5 in written())
    publish(plant, [7])
    assert stop_at(run, 7) == [1, 2, 3, 4, 5, 6, 7]


def test_it_catches_up_over_days_and_needs_no_log_that_it_saw_end(plant):
    run = subscribed(plant)
    publish(plant, [1])
    asked = []
    plant.on_subscribing = lambda: asked.append(True)
    plant.do(plant.begin_day, "2027.01.02")
    eventually(lambda: asked)
    publish(plant, [2])
    stop_at(run, 2)
    del plant.logs[":./sym2027.01.01"]
    for size, day in (3, "2027.01.04"), (4, "2027.02.01"):
        publish(plant, [size])
        plant.do(plant.begin_day, day)
    publish(plant, [5])
    assert stop_at(start(plant), 5) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("syms", "missed"), [(["a"], [6]), (["b", "c"], [5, 7]), (None, [5, 6, 7])]
)
def test_it_takes_the_symbols_that_are_wanted_now(plant, syms, missed):
    run = subscribed(plant, syms="a")
    plant.do(plant.update, ("b", 1), ("a", 2), ("c", 3), ("a", 4))
    stop_at(run, 4)
    plant.do(plant.update, ("b", 5), ("a", 6), ("c", 7))
    assert stop_at(start(plant, syms=syms), missed[-1]) == [2, 4, *missed]


def test_a_lost_connection_loses_nothing():
    plant = Tickerplant()
    with plant.up():
        run = subscribed(plant)
        publish(plant, [1])
        eventually(lambda: run.checkpoint() or written())
    plant.update(("a", 2))
    with plant.up():
        assert stop_at(run, 2) == [1, 2]


def deleted(plant):
    del plant.logs[plant.log]
    plant.begin_day("2027.01.02")


def cut(plant):
    del plant.logs[plant.log][-3:]


def of_another_format(plant):
    plant.logs[plant.log][:2] = b"kx"


def made_again(plant):
    plant.begin_day("2027.01.01")


def made_again_and_as_long(plant):
    made_again(plant)
    plant.update(("a", 3))


def renamed(plant):
    plant.begin_day("later")


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (deleted, "No such file"),
        (cut, "ends inside a message"),
        (of_another_format, "not in the format"),
        (made_again, "cut short, or made again"),
        (made_again_and_as_long, "does not have the rows that it sent"),
        (renamed, "does not follow from"),
    ],
)
def test_a_gap_that_cannot_be_filled_stops_the_run_unless_it_may_be_skipped(plant, harm, cause):
    first_run(plant)
    plant.do(harm, plant)
    with pytest.raises(sp.ConnectorError, match=f'{cause}.*on_data_loss="skip"'):
        start(plant).wait()
    run = subscribed(plant, on_data_loss="skip")
    publish(plant, [9])
    assert stop_at(run, 9) == [1, 2, 9]


def test_so_does_one_without_a_log():
    with Process(**Tickerplant().tables).up() as plant:
        run = start(plant)
        eventually(lambda: plant.subscribers)
        plant.send("upd", "quote", ["a", 1])
        stop_at(run, 1)
        with pytest.raises(sp.ConnectorError, match="names no log"):
            start(plant).wait()


def test_exactly_once_through_kill_9(plant):
    app = script("""
        quotes = sp.read.from_tickerplant(sys.argv[1], "quote")
        seen = sp.each(lambda row: print(row["size"], flush=True) or row)
        sp.run(quotes | seen | sp.write.to_json("out.jsonl"), checkpoint="state",
               checkpoint_interval="10ms")
    """)
    first_run(plant)
    for first in (3, 303):
        publish(plant, range(first, first + 100))
        with spawn("-m", "sp", "run", app, plant.handle) as process:
            try:
                process.stdout.readline()
                for size in range(first + 100, first + 300):
                    publish(plant, [size])
            finally:
                process.kill()
    assert stop_at(start(plant), 602) == list(range(1, 603))
