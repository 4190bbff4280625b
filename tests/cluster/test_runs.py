"""A run with workers, as its user sees it: publishing, state, failures and lost workers."""

import functools
import json
import threading
from pathlib import Path
from typing import Annotated

import msgspec
import polars as pl
import pytest

import sp
from sp.cluster.host import WorkerLost
from sp.engine import watching
from sp.service import metrics
from sp.testing.crashes import on_gap
from tests.support import counter, eventually, output, served, slot

pytestmark = pytest.mark.usefixtures("on_threads")
WORDS = list("the quick brown fox jumps over the lazy dog")
DURABLE = {"checkpoint": "state", "checkpoint_interval": "1h"}


def counted(words):
    return sorted(output(counter(), words))


def test_what_is_published_shows_in_variables_state_and_the_report():
    run = served(counter(name="count"), workers=2)
    words = list(WORDS)
    run.publish("in", words)
    words.clear()
    assert sorted(run.variables["out"]) == counted(WORDS)
    run.publish("in", "o")
    assert slot("count", "o") == 5
    run.publish("in", "o")
    assert run.report["count"].rows_out == len(WORDS) + 2


def test_the_keys_are_shared_among_all_workers():
    threads = output(
        sp.scan(lambda _, n: (0, threading.get_ident()), key=int), range(99), workers=3
    )
    assert len(set(threads)) == 3
    assert threading.get_ident() not in threads


def test_a_publisher_that_waits_for_an_answer_gets_it():
    with sp.run(sp.read.from_callback("in") | counter() | sp.write.to_caller(), workers=2):
        assert [sp.publish("in", "a"), sp.publish("in", "a")] == [("a", 1), ("a", 2)]


@pytest.mark.parametrize("options", [{}, DURABLE])
def test_state_is_changed_from_outside_in_order_and_read_after_the_end(options):
    with served(counter(name="count"), workers=2, **options) as run:
        run.publish("in", ["a", "b", "c"])
        sp.state.set("count", {"key": "a"}, 10)
        sp.state.delete("count", {"key": "b"})
        run.publish("in", ["a", "b", "c"])
    assert [slot("count", key) for key in "abcd"] == [11, 1, 2, 0]


def test_a_lost_worker_takes_the_run_back_and_nothing_is_lost_or_doubled(caplog):
    calls, expected = [], counted(WORDS * 3)
    sp.on_setup(lambda: calls.append("setup"))
    sp.on_checkpoint(lambda: "marker")
    sp.on_recover(calls.append)
    run = served(counter(name="count"), workers=2, **DURABLE)
    run.publish("in", WORDS)
    run.checkpoint()
    run.publish("in", WORDS)
    sp.state.set("count", {"key": "!"}, 7)
    run.engine.crew.kill(1)
    run.publish("in", WORDS)
    assert sorted(sp.variables["out"]) == expected
    assert (slot("count", "!"), run.report["count"].rows_in) == (7, 3 * len(WORDS))
    assert calls == ["setup", "marker"]
    assert "a worker was lost" in caplog.text
    assert b'sp_workers_lost_total{run="' in metrics.render({})[1]


def test_the_journal_is_replayed_with_another_number_of_workers():
    run = served(counter(name="count"), workers=2, **DURABLE)
    run.publish("in", WORDS)
    run.checkpoint()
    run.publish("in", WORDS)
    sp.testing.kill(run)
    with served(counter(name="count"), workers=3, **DURABLE) as run:
        run.publish("in", "o")
        assert run.variables["out"] == [("o", 9)]


def test_without_a_folder_a_lost_worker_fails_the_run():
    run = served(counter(), workers=2)
    run.engine.crew.kill(2)
    with pytest.raises(sp.RunError, match="with no checkpoint= there is nothing to go back to"):
        run.wait()


def test_a_worker_that_keeps_dying_fails_the_run():
    def kill_again(gap):
        if gap == "acknowledged" and (engine := sp.engine.threads.inside()).member == 0:
            engine.crew.kill(1)

    with sp.testing.on_gap(kill_again), pytest.raises(sp.RunError, match="for the 6th time"):
        output(counter(), WORDS, workers=1, **DURABLE)


class Unusual(Exception):
    def __init__(self, code, word):
        super().__init__(f"{code}: {word}")
        self.code = code


def refuse_z(word):
    if word == "z":
        raise Unusual(404, word)
    return word


def test_an_exception_on_a_worker_is_raised_as_itself_with_its_place():
    heard = []
    sp.on_error(lambda error, op, data: heard.append((error.code, op["name"], data)))
    with pytest.raises(Unusual, match="404: z") as raised:
        output(sp.each(refuse_z, name="check"), WORDS, 5, workers=2)
    assert raised.value.__notes__ == ["in step 'check', on input from 'iterable' at offset 37"]
    assert "in refuse_z" in str(raised.value.__cause__)
    assert heard == [(404, "check", ["z"])]


class Refused(OSError):
    def __init__(self, *, path):
        super().__init__(13, "refused", path)


def refuse_path():
    raise Refused(path="a.txt")


@pytest.mark.parametrize(
    ("fail", "field", "value"),
    [
        (lambda: b"a\xff".decode(), "start", 1),
        (lambda: "é".encode("ascii"), "encoding", "ascii"),
        (lambda: compile("\n(", "text", "exec"), "lineno", 2),
        (lambda: __import__("not_there"), "name", "not_there"),
        (lambda: Path("missing").read_text(), "filename", "missing"),
        (lambda: json.loads("[1,"), "pos", 3),
        (refuse_path, "filename", "a.txt"),
    ],
)
def test_an_exception_from_a_worker_has_its_fields_and_its_file(fail, field, value):
    with pytest.raises(Exception) as here:
        fail()
    with pytest.raises(here.type) as raised:
        output(sp.each(lambda _: fail()), WORDS, workers=2)
    assert (getattr(raised.value, field), str(raised.value)) == (value, str(here.value))
    assert f'"{__file__}"' in str(raised.value.__cause__)
    assert "dynamic-code" not in str(raised.value.__cause__)


def test_published_input_that_stops_the_run_does_not_stop_the_next_start():
    run = served(sp.each(refuse_z), workers=2, on_error="stop", **DURABLE)
    with pytest.raises(Unusual):
        run.publish("in", "z")
    with served(sp.each(refuse_z), workers=2, on_error="stop", **DURABLE) as run:
        run.publish("in", "a")
    assert run.variables["out"] == ["a"]


def test_dead_letters_come_to_the_driver_and_are_replayed_on_the_workers():
    def once_allowed(seen, word):
        if word == "z" and not Path("allowed").exists():
            raise ValueError(word)
        return seen + 1, word

    run = served(sp.scan(once_allowed, key=str, state=0, name="check"), workers=2, **DURABLE)
    run.publish("in", WORDS)
    assert [(each.step, each.data) for each in run.dead_letters] == [("check", "z")]
    run.dead_letters.replay()
    assert len(run.dead_letters) == 1
    Path("allowed").touch()
    assert run.dead_letters.replay() == 1
    assert (len(run.dead_letters), slot("check", "z"), run.report["check"].rejected) == (0, 1, 0)


def test_a_slot_that_another_process_has_is_refused_and_on_driver_allows_it():
    def total(op, md, words):
        return sp.state.set(op, None, sp.state.get(op, None) + len(words))

    steps = sp.key_by(str) | sp.map(total, state=0, name="total")
    with pytest.raises(sp.StateError, match="another process has that slot of 'total'"):
        output(steps, WORDS, workers=2)
    assert output(steps, WORDS, workers=2, on_driver="total")[-1] == len(WORDS)
    peek = sp.each(lambda pair: slot("count", "o"))
    with pytest.raises(sp.StateError, match="another process has that slot of 'count'"):
        output(counter(name="count") | peek, WORDS, workers=2, on_driver="count")


def test_what_cannot_travel_is_refused_with_the_way_out():
    lock = threading.Lock()
    locked = sp.each(lambda word: lock.locked(), name="locked")
    with pytest.raises(sp.PipelineError, match=r"'locked' cannot be sent.*on_driver=\['locked'\]"):
        output(locked, WORDS, workers=2)
    assert output(locked, "ab", workers=2, on_driver=["locked"]) == [False, False]
    with pytest.raises(sp.RunError, match="cannot be sent to another process"):
        output(sp.each(lambda _: threading.Lock()), WORDS, workers=2, on_error="dead_letter")
    with pytest.raises(sp.PipelineError, match=r"no step of the run: 'lockd'.*'locked'"):
        output(locked, WORDS, workers=2, on_driver=["lockd"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "must be a whole number"),
        ({"workers": "2"}, "must be a whole number"),
        ({"workers": 2000}, "at most 1,024"),
        ({"ray": "auto"}, "ray= needs workers="),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(sp.PipelineError, match=message):
        output(counter(), WORDS, **options)


def test_a_record_without_its_key_fails_alone():
    records = [{"k": 1}, {}, {"k": []}, {"k": 1}]
    step = sp.scan(lambda n, _: (n + 1, n + 1), key="k", state=0)
    assert output(step, records, workers=2, on_error="dead_letter") == [1, 2]


def test_a_field_that_only_one_worker_meets_is_not_taken_for_a_misspelling():
    records = [{"n": n} for n in range(40)] + [{"n": 0, "rare": 1}]
    Path("in.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    source, out = sp.read.from_json("in.jsonl", batch_size=3), sp.write.to_variable("out")
    assert sp.run(source | sp.filter("rare = 1") | out, workers=3).variables["out"] == records[-1:]
    with pytest.raises(sp.DataError, match="in all of the input, there is no field 'other'"):
        sp.run(source | sp.filter("other = 1") | out, workers=3)


def test_tables_are_shared_and_a_sort_gets_them_in_their_order():
    table = pl.DataFrame({"k": [n % 7 for n in range(200)], "v": [n % 11 for n in range(200)]})
    steps = (
        sp.map(lambda rows: rows.with_columns(w=pl.col("v") * 2))
        | sp.stats.ema("w", 0.5, "smooth", key="k")
        | sp.table.sort("v")
    )
    assert output(steps, table, 16, workers=3).equals(output(steps, table, 16))


def test_event_time_crosses_workers_and_moves_on_in_silence(clock):
    sums = sp.window.tumbling("10s", "t", time_unit="s", key="k", agg={"n": "count(*)"})
    run = served(sums, workers=3)

    def closed():
        return sorted(row[:2] for row in pl.DataFrame(run.variables["out"]).rows())

    run.publish("in", [{"k": key, "t": 1} for key in "abcdef"])
    assert closed() == []
    run.publish("in", {"k": "a", "t": 12})
    assert closed() == [(key, 0) for key in "abcdef"]
    run.publish("in", {"k": "b", "t": 3})
    assert [each.data for each in run.dead_letters] == [{"k": "b", "t": 3}]
    clock.advance("30s")
    eventually(lambda: ("a", 10) in closed())


def counts_by(period, column, name):
    agg = {"n": "count(*)"}
    return sp.window.tumbling(period, column, time_unit="s", key="k", agg=agg, name=name)


@pytest.mark.parametrize("how", ["checkpoint", "stop"])
def test_the_windows_that_a_publish_closes_are_in_the_next_commit(how):
    counts = sp.read.from_callback("in") | counts_by("10s", "t", "it") | sp.write.to_json("out")
    run = sp.run(counts, workers=2, **DURABLE)
    run.publish("in", [{"k": "a", "t": 1}, {"k": "a", "t": 12}])
    getattr(run, how)()
    assert json.loads(Path("out").read_text())["window_end"] == 10


def test_a_window_of_windows_closes_in_silence_after_a_restart(clock):
    steps = counts_by("10s", "t", "first") | counts_by("1m", "window_start", "second")
    with served(steps, workers=2, **DURABLE) as run:
        run.publish("in", {"k": "a", "t": 1})
    run = served(steps, workers=2, **DURABLE)
    for _ in range(6):
        clock.advance("30s")
    assert len(run.variables["out"]) == 1


def test_a_lookup_sees_its_table_as_it_was_when_the_row_was_published():
    prices = sp.join.lookup(sp.read.from_callback("prices"), "k")
    run = served(sp.each(dict) | prices, workers=2)
    for price in range(9):
        run.publish("prices", {"k": "a", "price": price})
        run.publish("in", {"k": "a"})
    assert [row["price"] for row in run.variables["out"]] == list(range(9))


def test_a_replay_of_dead_letters_that_loses_a_worker_skips_none():
    def lose_one(gap):
        if gap == "uploaded" and not run.engine.losses:
            raise WorkerLost("gone")

    run = served(sp.each(lambda name: Path(name).read_text()), workers=2, **DURABLE)
    run.publish("in", ["a", "b"])
    run.checkpoint()
    for name in "ab":
        Path(name).write_text(name)
    with on_gap(lose_one):
        run.dead_letters.replay()
    assert (run.variables["out"], len(run.dead_letters), run.engine.losses) == (["a", "b"], 0, 1)


def test_losses_do_not_add_up_in_a_run_that_is_idle_between(clock):
    run = served(counter(), workers=1, **DURABLE)
    for _ in range(7):
        clock.advance("11m")
        run.engine.crew.kill(1)
        clock.advance("1s")
    assert run.engine.losses == 7


def test_what_a_function_goes_on_changing_is_sent_as_it_was():
    totals = {"n": 0}

    def count(_):
        totals["n"] += 1
        return totals

    steps = sp.map(count) | sp.each(lambda each: each["n"])
    assert output(steps, range(60), 1, workers=2) == list(range(1, 61))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_time_far_ahead_does_not_make_a_continued_run_late(workers):
    def run(name, *times):
        Path(name).write_text("".join(f'{{"k": "a", "t": {time}}}\n' for time in times))
        named = sp.join.lookup(
            sp.read.from_database("sqlite:///names.db", query="select 'a' as k"), "k"
        )
        counts = sp.read.from_json("*.jsonl") | named | counts_by("10s", "t", "it")
        return sp.run(counts | sp.write.to_variable("out"), workers=workers, **DURABLE)

    Path("names.db").touch()
    run("1.jsonl", 1, 9e9)
    assert run("2.jsonl", 21).variables["out"]["window_start"].to_list() == [20]


@pytest.mark.parametrize("workers", [0, 2])
def test_event_time_does_not_overtake_journaled_rows_that_wait_for_a_table(workers):
    named = sp.join.lookup(sp.read.from_iterable([{"k": 1}]), "k")
    steps = counts_by("5s", "t", "first") | named | counts_by("10s", "window_start", "second")
    run = served(steps, workers=workers, **DURABLE)
    for time in range(0, 60, 5):
        run.publish("in", {"k": 1, "t": time})
    sp.testing.kill(run)
    run = served(steps, workers=workers, **DURABLE)
    eventually(lambda: len(run.variables["out"]) == 5)
    assert (run.variables["out"]["n"].to_list(), len(run.dead_letters)) == ([2] * 5, 0)


def test_a_followed_file_is_shared_as_it_grows():
    Path("in.jsonl").write_text('"a"\n"b"\n')
    lines = sp.read.from_json("in.jsonl", follow=True) | counter() | sp.write.to_json("out.jsonl")
    with sp.run(lines, workers=2, checkpoint_interval="10ms") as run:
        with open("in.jsonl", "a") as file:
            file.write('"a"\nbad\n')
        eventually(lambda: run.report["to_json(out.jsonl)"].rows_in == 3 and run.dead_letters)
    assert sorted(Path("out.jsonl").read_text().split()) == ['["a",1]', '["a",2]', '["b",1]']


def test_a_watch_sees_the_rows_and_the_time_of_every_worker():
    run = served(counter(name="count"), workers=2)

    def seen_of_both():
        watching.recent_rows(run.engine, "count")
        seconds = watching.reading(run.engine)["nodes"]["count"]["seconds"]
        run.publish("in", WORDS)
        rows = [each.rows.get("count", {}).get(None) for each in run.engine.glimpses.values()]
        return seconds and len(rows) == 2 and all(rows)

    eventually(seen_of_both)
    assert watching.recent_rows(run.engine, "count")[None]
    assert "count" in watching.seen_columns(run.engine)
    assert len(run.engine.nodes["count"].some_keys(10)) == 10


def test_local_days_and_constrained_fields_travel():
    class Event(msgspec.Struct):
        k: Annotated[str, msgspec.Meta(min_length=1)]
        t: str

    Path("in.jsonl").write_text('{"k":"a","t":"2030-03-10T04:00Z"}\n{"k":"","t":"2030-03-10"}\n')
    days = sp.window.tumbling(
        "1d", "t", key="k", timezone="America/New_York", agg={"n": "count(*)"}
    )
    source = sp.read.from_json("in.jsonl", schema=Event)
    run = sp.run(source | days | sp.write.to_variable("out"), workers=2, on_error="dead_letter")
    assert [row["window_start"].day for row in run.variables["out"].to_dicts()] == [9]
    assert len(run.dead_letters) == 1


def test_a_backfill_is_known_to_be_unsorted_from_its_first_row(clock):
    backfill = sp.read.from_iterable([{"t": 25}, {"t": 1}], batch_size=1)
    counts = sp.window.tumbling("10s", "t", time_unit="s", agg={"n": "count(*)"})
    both = sp.union(backfill, sp.read.from_callback("in"))
    run = sp.run(both | counts | sp.write.to_variable("out"), workers=2)
    run.publish("in", [{"t": 2}, {"t": 31}])
    eventually(lambda: len(run.variables["out"]) == 2)
    assert run.variables["out"]["n"].to_list() == [2, 1]


def test_a_join_whose_workers_would_name_a_field_differently_is_refused():
    names = sp.read.from_iterable([{"k": 1, "name": "right"}], name="names")
    rows = [{"k": 1, "name": "left"}, {"k": 1}]
    with pytest.raises(sp.DataError, match=r"only some left rows have .*left_columns=\['name'"):
        output(sp.join.lookup(names, "k"), rows, 1, workers=2)
    told = sp.join.lookup(names, "k", left_columns=["name"])
    assert output(told, rows, 1, workers=2) == output(told, rows, 1)


def test_a_cached_function_makes_what_cannot_travel_once_on_each_worker():
    @functools.cache
    def lock():
        return threading.Lock()

    lock()
    assert (
        len(set(output(sp.each(lambda _: id(lock())), range(50), 1, workers=2)) - {id(lock())}) == 2
    )


@pytest.mark.parametrize("how", ["inner", "full"])  # On the workers, and on the driver.
def test_rows_that_end_a_silence_are_not_overtaken_by_a_later_publish(how, clock, monkeypatch):
    slow = sp.read.from_callback("slow") | sp.dedupe("k") | sp.dedupe(["k", "t"])
    run = served(sp.join.interval(slow, "t", "1s", time_unit="s", key="k", how=how), workers=2)
    clock.advance("1m")
    gate = run.engine.gate
    monkeypatch.setattr(gate, "wait", gate.lock.acquire)
    with gate.lock:  # No round comes between the two.
        run.publish("slow", {"k": "a", "t": 10})
        run.publish("in", {"k": "a", "t": 20})
    assert not run.dead_letters


def test_a_busy_callback_whose_rows_never_arrive_holds_no_window_open(clock, monkeypatch):
    noise = sp.read.from_callback("noise") | sp.where(lambda row: False)
    rows = sp.union(sp.read.from_callback("in"), noise)
    run = sp.run(rows | counts_by("10s", "t", "it") | sp.write.to_variable("out"), workers=2)
    for time in range(30):
        run.publish("noise", {})
        run.publish("in", {"k": "a", "t": time})
        clock.advance("1s")
    assert len(run.variables["out"]) == 2

    gate = run.engine.gate
    monkeypatch.setattr(gate, "wait", gate.lock.acquire)
    with gate.lock:  # Now with rows in every round.
        for time in range(30, 90):
            run.publish("noise", {})
            run.publish("in", {"k": "a", "t": time})
            run.engine.visit(run.engine.rounds.play)
        assert run.engine.nodes["it"].event_time > 70 * 10**9


def test_in_a_silence_each_window_closes_when_it_would_in_one_process(clock):
    def closed_by_each_second(workers):
        window = sp.window.tumbling("5s", "t", time_unit="s", key="k", lateness="20s", idle="30s")
        with served(window, workers=workers) as run:
            run.publish("in", [{"t": t, "k": k} for t in (1, 6, 11, 16) for k in "abc"])
            closed = [len(run.variables["out"])]
            for _ in range(60):
                clock.advance("1s")
                run.engine.visit(run.engine.drain)
                closed.append(len(run.variables["out"]))
        return closed

    alone, shared = closed_by_each_second(0), closed_by_each_second(2)
    assert shared == alone
    assert {*alone} == {0, 3, 6, 9, 12}


def test_a_float_on_one_worker_makes_floats_of_the_integers_on_all():
    def highest(workers):
        window = sp.window.tumbling("1s", "t", time_unit="s", key="k", agg={"v": "max(v)"})
        dealt_out, shown = sp.each(dict), sp.each(lambda row: repr(row["v"]))
        with served(dealt_out | window | shown, workers=workers) as run:
            run.publish("in", [{"k": "a", "t": 0, "v": 0.5}, {"k": "a", "t": 1, "v": 0.5}])
            run.checkpoint()
            for key in "bcdefgh":
                run.publish("in", {"k": key, "t": 2, "v": 1})
        return sorted(run.variables["out"])

    assert highest(3) == highest(0) == ["0.5"] * 2 + ["1.0"] * 7
