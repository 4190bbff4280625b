"""`.batches`, `.rows`, `.fetch`, `.count` and `.for_each`."""

import itertools
import json
import os
import sqlite3
import threading
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sp
from sp.read import from_callback, from_csv, from_iterable, from_json
from tests.flights import FLIGHTS, ask
from tests.support import eventually, open_files
from tests.table.support import random_table


def noting(seen):
    return sp.each(lambda record: seen.append(record) or record)


def lines(rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps({"n": n}) + "\n" for n in range(rows)))
    return name


def test_every_way_gives_duckdbs_rows_of_the_flights():
    late = from_csv(FLIGHTS) | sp.filter("dep_delay > 240")
    expected = ask("SELECT flight, dep_delay FROM flights WHERE dep_delay > 240")
    seen = []
    late.for_each(seen.extend, "records")
    assert late.fetch().select("flight", "dep_delay").rows() == expected
    assert [(row["flight"], row["dep_delay"]) for row in seen] == expected
    assert list(late.rows()) == seen
    assert late.count() == len(expected)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("format", "kind"),
    [("polars", pl.DataFrame), ("pandas", pd.DataFrame), ("arrow", pa.Table), ("records", list)],
)
def test_a_format_changes_no_value(format, kind):
    rows = [{"n": 2**60 + 1, "s": "007", "l": [2**60 + 1, None]}, {"n": None, "s": None, "l": None}]
    (batch,) = from_iterable(rows).batches(format)
    assert type(batch) is kind
    assert list(sp.batches.records(batch)) == rows


def test_rows_are_read_only_as_they_are_taken():
    seen = []
    rows = (from_iterable(itertools.count(), batch_size=2) | noting(seen)).rows()
    assert seen == []
    assert [next(rows) for _ in range(3)] == [0, 1, 2]
    assert seen == [0, 1, 2, 3]


def test_a_step_with_much_to_give_waits_for_the_taker(monkeypatch):
    monkeypatch.setattr("sp.operators.table.pages.WORK_BYTES", 4000)
    table, sizes = random_table(1, 2000), []
    ordered = from_iterable(table) | sp.table.sort("id", descending=True)
    batches = (ordered | sp.map(lambda page: sizes.append(len(page)) or page)).batches()
    first = next(batches)
    assert sum(sizes) == len(first) < 500
    assert pl.concat([first, *batches]).equals(table.reverse())


def test_closing_early_closes_the_files():
    rows = from_json(lines(100), batch_size=5).rows()
    assert next(rows) == {"n": 0}
    assert Path("in.jsonl").absolute() in open_files()
    rows.close()
    assert Path("in.jsonl").absolute() not in open_files()
    for _ in from_json("in.jsonl", batch_size=5).batches():
        break
    assert Path("in.jsonl").absolute() not in open_files()


@pytest.mark.parametrize("n", [0, 1, 7, 1500, 5000])
@pytest.mark.parametrize("source", ["list", "generator", "file"])
def test_a_limit_reaches_the_reader_and_is_not_left_behind(source, n):
    seen, rows = [], [{"n": n} for n in range(3000)]
    reader = {
        "list": from_iterable(rows),
        "generator": from_iterable(iter(rows)),
        "file": from_json(lines(3000)),
    }[source]
    pipeline = reader | noting(seen)
    assert pipeline.fetch(n).to_dicts() == seen == rows[:n]
    assert pipeline.count() == 3000


def test_a_fetch_stops_early_behind_any_step():
    seen = []
    odd = from_iterable(itertools.count(), batch_size=10) | noting(seen) | sp.where(lambda n: n % 2)
    assert odd.fetch(7)["value"].to_list() == [1, 3, 5, 7, 9, 11, 13]
    assert len(seen) == 20


def test_a_limit_does_not_cut_the_batches_of_a_function():
    assert (from_iterable(range(100)) | sp.map(len)).fetch(1).item() == 100


def test_a_fetch_makes_up_for_rows_that_fail():
    inverse = from_iterable([0, 1, 0, 2, 4]) | sp.each(lambda n: 1 / n)
    assert inverse.fetch(2, on_error="dead_letter")["value"].to_list() == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        inverse.fetch(2)


def test_a_fetch_of_nothing_has_the_columns():
    table = random_table(0, 5)
    assert (from_iterable(table) | sp.filter("id < 0")).fetch().schema == table.schema


def test_columns_and_types_that_come_late_are_fetched():
    rows = [{"a": 1}] * 5 + [{"a": 1.5, "b": "007"}]
    assert from_iterable(rows, batch_size=2).fetch().rows() == [(1, None)] * 5 + [(1.5, "007")]


def test_what_comes_at_the_end_and_on_named_outputs_is_given():
    numbers = from_iterable(range(5))
    assert list((numbers | sp.reduce(lambda md, data, acc: acc + sum(data), 0)).rows()) == [10]
    assert list((numbers | sp.where(lambda n: n % 2))["rejected"].rows()) == [0, 2, 4]


def test_no_reader_starves_another():
    both = from_iterable(itertools.repeat("a"), batch_size=1) | sp.union(from_iterable("b"))
    assert "b" in itertools.islice(both.rows(), 3)


def test_an_endless_reader_keeps_nothing():
    following = from_json(lines(3), follow=True)
    for _ in range(2):
        assert following.fetch(3)["n"].to_list() == [0, 1, 2]
    assert os.listdir() == ["in.jsonl"]
    for look in (following.fetch, following.count, following.analyze):
        with pytest.raises(sp.PipelineError, match="would never return"):
            look()


def test_a_look_acknowledges_nothing_and_calls_no_hook():
    told = []

    class Ticks(sp.Reader):
        bounded = False

        def partitions(self):
            return ["ticks"]

        def assign(self, partition, position):
            self.ticks = itertools.count()

        def read(self):
            return sp.Batch("ticks", tick := next(self.ticks), tick + 1)

        def acknowledge(self, positions):
            told.append(positions)

    sp.on_start(lambda: told.append("start"))
    with sp.testing.FakeClock() as clock:
        rows = Ticks().rows()
        for tick in range(3):
            assert next(rows) == tick
            clock.advance("5s")
    rows.close()
    assert told == []


def test_published_rows_are_taken_and_a_live_run_is_left_alone():
    def publish():
        eventually(lambda: "in" in sp.engine.publishing.inlets)
        sp.publish("in", "first")

    publisher, rows = threading.Thread(target=publish), from_callback("in").rows()
    publisher.start()
    assert next(rows) == "first"
    publisher.join()
    sp.publish("in", "second")
    assert next(rows) == "second"
    rows.close()
    with sp.run(from_callback("in") | sp.write.to_caller()):
        with pytest.raises(sp.RunError, match="already reads"):
            from_callback("in").fetch(1)
        assert sp.publish("in", 1) == 1


def test_all_happens_on_the_callers_thread_and_looks_may_nest():
    cursor, counts = sqlite3.connect(":memory:").execute("SELECT 1 UNION SELECT 2"), []
    source = from_iterable(cursor, batch_size=1)
    source.for_each(lambda _: counts.append(source.count()))
    assert counts == [2, 2]


@pytest.mark.parametrize(
    ("look", "message"),
    [
        (lambda p: (p | sp.write.to_json("out")).rows(), "ends in a writer"),
        (lambda p: (sp.map(len) | sp.map(len)).fetch(), "has no reader"),
        (lambda p: p.fetch(-1), "n=-1"),
        (lambda p: p.batches("panda"), "'pandas'"),
        (lambda p: p.for_each(3), "takes a function"),
        (lambda p: p.explain("fetched"), "of='fetched'"),
    ],
)
def test_mistakes_are_refused_at_once(look, message):
    with pytest.raises(sp.PipelineError, match=message):
        look(from_iterable([1]))
    assert os.listdir() == []


def test_analysis_of_a_run_and_of_a_look():
    Path("in.jsonl").write_text('{"n": 1}\n' * 99 + '{oops}\n{"n": 1.5, "s": "x"}\n')
    source = from_json("in.jsonl", name="in")
    run = sp.run(source | sp.write.to_json("out"), analyze=True, on_error="dead_letter")
    for report in (run.report, source.analyze(on_error="dead_letter")):
        assert report.schema == {"n": pl.Float64, "s": pl.String}
        found = report.sources["in"]
        assert (found.read, found.exact, found.complete) == (101, False, True)
        assert found.error == abs(found.declared - 101) / 101 < 0.1
        assert "n: Float64, s: String" in repr(report)
    with pytest.raises(sp.RunError, match="analyze=True"):
        _ = sp.run(from_iterable([1]) | sp.write.to_variable("out")).report.sources


def test_an_estimate_of_a_packed_file_is_near_and_a_stopped_read_has_no_error():
    assert from_csv(FLIGHTS, name="in").analyze().sources["in"].error < 0.1
    run = sp.run(from_callback("in", name="in") | sp.write.to_variable("out"), analyze=True)
    run.publish("in", [1, 2])
    run.stop()
    assert run.report.sources["in"] == (None, False, 2, False)
    assert run.report.sources["in"].error is None
