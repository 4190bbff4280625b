"""When windows close and which rows are late, on endless streams and the fake clock."""

import json
from pathlib import Path

import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.write import to_variable
from tests.support import eventually, output, served
from tests.time.support import Feed, counts, events, rows, seen

TOMORROW = 1_893_456_000 + 86_400


def test_the_last_window_appears_once(clock):
    run = served(counts())
    run.publish("in", events("a@1", "a@2"))
    clock.advance("12s")  # Idle after 5 s, and then 8 s to the end of the window.
    assert seen(run) == []
    clock.advance("1s")
    assert seen(run) == [("a", 0, 2)]
    clock.advance("30d")
    run.finish()
    assert seen(run) == [("a", 0, 2)]


def test_silence_moves_time_no_further_than_the_last_open_window(clock):
    run = served(counts())
    run.publish("in", events("a@1"))
    clock.advance("1d")
    run.publish("in", events("a@9", "a@10"))
    run.finish()
    assert seen(run) == [("a", 0, 1), ("a", 10, 1)]
    assert [letter.data for letter in run.dead_letters] == events("a@9")


def test_a_slow_trickle_does_not_run_ahead_of_its_rows(clock):
    run = served(counts())
    for second in range(6):
        run.publish("in", events(f"a@{second}"))
        clock.advance("8s")
    run.finish()
    assert seen(run) == [("a", 0, 6)]


def test_idle_none_waits_for_rows(clock):
    run = served(counts(idle=None))
    run.publish("in", events("a@1"))
    clock.advance("1d")
    assert seen(run) == []


def test_a_key_does_not_wait_for_itself(clock):
    run = served(counts())
    for event in events("a@1", "b@2", "b@25"):
        run.publish("in", event)
    assert seen(run) == [("a", 0, 1), ("b", 0, 1)]


def test_an_empty_partition_holds_nobody_back_after_the_idle_time(clock):
    feed = Feed("p0", "p1")
    run = sp.run(feed | counts() | to_variable("out"))
    feed.send(run, "p0", events("a@1", "a@25"))
    clock.advance("4s")
    feed.send(run, "p0", events("a@26"))
    assert seen(run) == []
    clock.advance("1s")
    assert seen(run) == [("a", 0, 1)]
    feed.send(run, "p1", events("a@2"))
    assert run.report["window.tumbling(10s)"].late == 1


@pytest.mark.parametrize("lag", [1, None], ids=["a backlog", "a lost connection"])
def test_a_partition_that_is_behind_is_never_idle(clock, lag):
    feed = Feed("p0", "p1")
    feed.lags["p1"] = lag
    run = sp.run(feed | counts() | to_variable("out"))
    feed.send(run, "p0", events("a@1", "a@25"))
    clock.advance("1h")
    assert seen(run) == []
    feed.lags["p1"] = 0
    feed.send(run, "p1", events("a@2"))
    clock.advance("10s")
    assert seen(run)[0] == ("a", 0, 2)


def test_the_clock_does_not_split_a_backfill(clock):
    feed = Feed("p0")
    feed.lags["p0"] = 500
    run = sp.run(feed | counts() | to_variable("out"))
    for _ in range(10):
        feed.send(run, "p0", events("a@3") * 50)
        clock.advance("1m")
    feed.lags["p0"] = 0
    clock.advance("1m")
    assert seen(run) == [("a", 0, 500)]


def test_one_fast_device_clock_closes_nothing(clock, caplog):
    run = served(counts())
    for event in events("a@1", f"x@{TOMORROW}", "a@2", "a@3", "a@12"):
        run.publish("in", event)
    assert seen(run) == [("a", 0, 3)]
    assert run.report["window.tumbling(10s)"].ahead == 1
    assert "ahead of the clock" in caplog.text


def test_a_window_that_was_ahead_closes_when_the_clock_gets_there(clock):
    run = served(counts())
    run.publish("in", events(f"x@{TOMORROW}"))
    clock.advance("23h")
    assert seen(run) == []
    clock.advance("2h")
    assert seen(run) == [("x", TOMORROW, 1)]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_batch_edges_do_not_decide_lateness(clock, size):
    windows = from_callback("in") | counts()
    run = sp.run(windows | to_variable("out"), windows["late"] | to_variable("late"))
    marks = events("a@1", "a@25", "a@2")
    for start in range(0, 3, size):
        run.publish("in", marks[start : start + size])
    assert (seen(run), run.variables["late"]) == ([("a", 0, 1)], events("a@2"))
    assert not run.dead_letters


def test_lateness_keeps_a_window_open(clock):
    run = served(counts(lateness="5s"))
    run.publish("in", events("a@1", "a@14", "a@2", "a@15", "a@3"))
    assert seen(run) == [("a", 0, 2)]
    report = run.report["window.tumbling(10s)"]
    assert (report.rows_in, report.processed, report.late, report.held) == (5, 2, 1, 2)


def test_a_row_is_late_by_its_own_partition_even_if_another_holds_the_window_open(clock):
    feed = Feed("p0", "p1")
    run = sp.run(feed | counts() | to_variable("out"))
    feed.send(run, "p0", events("a@25", "a@1"))
    feed.send(run, "p1", events("a@2", "a@25"))
    assert seen(run) == [("a", 0, 1)]
    assert run.dead_letters[0].position["partition"] == "p0"


def test_open_windows_survive_a_kill(clock):
    run = served(counts(), checkpoint="state")
    run.publish("in", events("a@1"))
    run.checkpoint()
    sp.testing.kill(run)
    run = served(counts(), checkpoint="state")
    run.publish("in", events("b@25"))
    assert seen(run) == [("a", 0, 1)]


def test_downtime_is_no_silence(clock):
    with served(counts(), checkpoint="state") as run:
        run.publish("in", events("a@1"))
    clock.advance("1h")
    run = served(counts(), checkpoint="state")
    run.publish("in", events("a@2"))
    clock.advance("20s")
    assert seen(run) == [("a", 0, 2)]


def test_a_journal_replay_repeats_what_silence_did(clock):
    def start():
        pipeline = from_callback("in") | counts() | sp.write.to_json("out")
        return sp.run(pipeline, checkpoint="state", checkpoint_interval="1d")

    run = start()
    run.publish("in", events("a@1"))
    clock.advance("20s")
    run.publish("in", events("a@2", "a@11"))
    sp.testing.kill(run)
    clock.advance("1h")
    run = start()
    run.publish("in", events("a@12"))
    run.finish()
    assert [row["n"] for row in map(json.loads, Path("out").read_text().splitlines())] == [1, 2]
    assert [letter.data for letter in run.dead_letters] == events("a@2")


def test_with_no_folder_a_stop_emits_open_windows(clock):
    with served(counts()) as run:
        run.publish("in", events("a@1"))
    assert seen(run) == [("a", 0, 1)]


def test_nothing_in_an_unsorted_file_is_late_unless_lateness_is_given():
    marks = events("a@25", "a@1", "a@2")
    assert output(counts(), marks, 1)["n"].to_list() == [2, 1]
    assert output(counts(lateness="0s"), marks, 1)["n"].to_list() == [1]


def test_a_continued_run_emits_no_window_twice():
    output(counts(), events("a@1", "a@25"), checkpoint="state")
    pipeline = from_iterable(events("a@1", "a@25", "a@26", "a@31")) | counts() | to_variable("out")
    run = sp.run(pipeline, checkpoint="state")
    assert seen(run) == [("a", 30, 1)]
    assert [letter.data for letter in run.dead_letters] == events("a@26")


def test_an_unsorted_backfill_holds_time_until_it_ends(clock):
    backfill = from_iterable(events("a@25", "a@1"), batch_size=1)
    run = sp.run(sp.union(backfill, from_callback("in")) | counts() | to_variable("out"))
    run.publish("in", events("a@2", "a@31"))
    eventually(lambda: seen(run))
    assert seen(run) == [("a", 0, 2), ("a", 20, 1)]


def test_two_ways_from_one_reader_are_two_partitions():
    def build(_, size):
        odd = from_iterable(marks, batch_size=size) | sp.where(lambda row: row["t"] % 2)
        return sp.union(odd, odd["rejected"]) | counts(lateness="0s") | to_variable("out")

    marks = events(*(f"a@{second}" for second in range(30)))
    for size in (1, 7, 30):
        assert [n for *_, n in seen(sp.run(build(None, size)))] == [10, 10, 10]


def test_a_window_of_windows_follows_the_first_one_even_in_silence(clock):
    totals = sp.window.tumbling("15s", "window_start", time_unit="s", key="k", agg={"n": "sum(n)"})
    run = served(counts() | totals)
    for event in events("a@1", "a@11", "a@16", "a@19"):
        run.publish("in", event)
    assert seen(run) == []
    run.publish("in", events("a@21"))
    assert seen(run) == [("a", 0, 4)]
    clock.advance("1m")
    assert seen(run) == [("a", 0, 4), ("a", 15, 1)]
    assert not run.dead_letters


def test_key_by_just_before_a_window_is_its_key(clock):
    window = sp.window.tumbling("10s", "t", time_unit="s", agg={"n": "count(*)"})
    run = sp.run(from_callback("in", key="k") | window | to_variable("out"))
    run.publish("in", events("a@1", "b@2", "a@25"))
    assert seen(run) == [("a", 0, 1), ("b", 0, 1)]


def test_key_by_further_up_is_refused():
    fragment = sp.split() | counts()
    for keyed in (from_callback("in", key="k"), sp.union(from_callback("in", key="k"))):
        with pytest.raises(sp.PipelineError, match=r"key_by\(k\) before it .* give it key="):
            keyed | fragment


def test_a_window_cannot_change_under_its_state(clock):
    def window(period="10s", agg="count(*)"):
        return sp.window.tumbling(period, "t", time_unit="s", agg={"n": agg}, name="w")

    with served(window(), checkpoint="state") as run:
        run.publish("in", events("a@1"))
    for changed, message in [(window("20s"), "period"), (window(agg="max(t)"), "agg")]:
        with pytest.raises(sp.StateError, match=f"'w' has state for {message}"):
            served(changed, checkpoint="state")
    run = served(window(agg="count(*) * 2"), checkpoint="state")
    run.finish()
    assert rows(run.variables["out"])[0]["n"] == 2


def test_a_future_row_of_a_backfill_does_not_make_live_rows_late(clock):
    backfill = from_iterable(events("a@1", f"x@{TOMORROW}"))
    run = sp.run(sp.union(backfill, from_callback("in")) | counts() | to_variable("out"))
    eventually(lambda: run.report["window.tumbling(10s)"].ahead == 1)
    clock.advance("6s")
    run.publish("in", events("a@5"))
    assert not run.dead_letters


def test_a_future_row_does_not_make_later_runs_late_nor_is_its_window_emitted_twice(clock):
    marks = events("a@1", f"x@{TOMORROW}")
    assert len(output(counts(), marks, checkpoint="state")) == 2
    for second in (11, 21):
        marks += events(f"a@{second}", "late@2", f"late@{TOMORROW + 1}")
        run = sp.run(from_iterable(marks) | counts() | to_variable("out"), checkpoint="state")
        assert seen(run) == [("a", second - 1, 1)]
    assert [letter.data["k"] for letter in run.dead_letters] == ["late"] * 4


def test_a_partition_whose_clock_is_steadily_fast_holds_the_others_only_a_little(clock):
    both = sp.union(from_callback("right"), from_callback("fast"))
    run, start = sp.run(both | counts() | to_variable("out")), TOMORROW - 86_400
    for second in range(start, start + 200, 2):
        run.publish("right", events(f"a@{second}"))
        run.publish("fast", events(f"b@{second + 90}"))
        clock.advance("2s")
    assert [n for key, _, n in seen(run) if key == "a"] == [5] * 13
    assert not run.dead_letters


def test_silence_adds_up_across_restarts(clock):
    emitted = []
    for life in range(3):
        with served(counts(), checkpoint="state") as run:
            if life == 0:
                run.publish("in", events("a@1"))
            clock.advance("9s")
        emitted.append(seen(run))
        clock.advance("1h")
    assert emitted == [[], [], [("a", 0, 1)]]
