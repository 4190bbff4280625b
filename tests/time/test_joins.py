"""Joins and `merge`, against DuckDB."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl
import pytest

import sp
from sp.read import Message, from_callback, from_iterable
from sp.write import to_caller, to_variable
from tests.support import eventually, output, stored_entries
from tests.time.support import (
    Shuffled,
    answer,
    assert_nothing_left,
    assert_same,
    events,
    random_rows,
    rows,
)

SECONDS = {"time_unit": "s", "key": "k"}
seeds = pytest.mark.parametrize(("seed", "lateness"), [(0, None), (1, "7s"), (2, "7s")])


def sides(seed):
    """The right side has one row for each key and time, so that the latest is well defined."""
    right = {(row["k"], row["t"]): row for row in random_rows(seed + 100, 120, disorder=7)}
    return random_rows(seed, 120, disorder=7), sorted(right.values(), key=lambda row: row["id"])


def joined(make, left, right, seed):
    readers = [
        Shuffled([side[::2], side[1::2]], seed + at, name=f"side {at}", as_tables=seed % 2)
        for at, side in enumerate((left, right))
    ]
    pipeline = readers[0] | make(readers[1]) | to_variable("out")
    run = sp.run(pipeline, checkpoint="state", state_cache="20KB")
    assert not run.dead_letters
    assert all(step.held == 0 for step in run.report.values())
    return run, [(row["k"], row["id"], row["id_right"]) for row in rows(run.variables["out"])]


@seeds
@pytest.mark.parametrize("how", ["inner", "left", "right", "full"])
def test_interval_equals_duckdb(how, seed, lateness):
    left, right = sides(seed)
    options = {"before": "3s", "after": "8s", "how": how, "lateness": lateness, **SECONDS}
    run, got = joined(lambda other: sp.join.interval(other, "t", **options), left, right, seed)
    query = f"""SELECT coalesce(l.k, r.k), l.id, r.id FROM l {how} JOIN r
                ON l.k = r.k AND r.t BETWEEN l.t - 3 AND l.t + 8"""
    assert_same(got, answer(query, l=left, r=right))
    assert_nothing_left(run, 4)


def outer_answer(matches, how, left, right):
    """`matches` gives the ids of the rows that belong together, as `lid` and `rid`."""
    lefts, rights = ("LEFT" if how in (side, "full") else "" for side in ("left", "right"))
    query = f"""WITH m AS ({matches})
                SELECT k, id, rid FROM l {lefts} JOIN m ON id = lid
                UNION ALL SELECT k, NULL, id FROM r ANTI JOIN m ON id = rid WHERE {bool(rights)}"""
    return answer(query, l=left, r=right)


@seeds
@pytest.mark.parametrize(
    ("how", "tolerance"),
    [("left", None), ("inner", None), ("left", 5), ("right", None), ("full", 5)],
)
def test_asof_equals_duckdb(how, tolerance, seed, lateness):
    left, right = sides(seed)
    options = {"tolerance": tolerance and f"{tolerance}s", "how": how, "lateness": lateness}
    run, got = joined(lambda r: sp.join.asof(r, "t", **options, **SECONDS), left, right, seed)
    matches = f"""SELECT l.id lid, r.id rid FROM l ASOF JOIN r ON l.k = r.k AND l.t >= r.t
                  WHERE l.t - r.t <= {tolerance or 9999}"""
    assert_same(got, outer_answer(matches, how, left, right))
    if tolerance is None:
        assert_nothing_left(run, 4 + len({row["k"] for row in right} - {None}))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("how", ["left", "inner", "right", "full"])
def test_lookup_equals_duckdb(how, seed):
    left = random_rows(seed, 100)
    # A key's rows are in one partition, so that the latest is well defined.
    right = [{"id": id, "k": k} for id, k in enumerate(["a", None, "a", "z", "", "z", "y"])]
    run, got = joined(lambda other: sp.join.lookup(other, "k", how=how), left, right, seed)
    matches = "SELECT l.id lid, max(r.id) rid FROM l JOIN r USING (k) GROUP BY l.id"
    assert_same(got, outer_answer(matches, how, left, right))
    assert_nothing_left(run, 4 + 4)  # And the table's keys.


def right_side(size=1):
    return from_iterable(random_rows(3, 5, disorder=5), batch_size=size, name="right")


@pytest.mark.parametrize(
    "join",
    [
        sp.join.interval(right_side(), "t", "9s", how="full", lateness="1s", **SECONDS),
        sp.join.asof(right_side(), "t", tolerance="9s", lateness="1s", **SECONDS),
        sp.join.lookup(right_side(), "k"),
        sp.join.asof(right_side(), "t", tolerance="2s", how="full", **SECONDS),
        sp.join.lookup(right_side(), "k", how="full"),
        sp.merge(right_side(), lambda left, right: [(row["id"], len(right)) for row in left]),
    ],
    ids=repr,
)
def test_any_batch_size_and_a_crash_anywhere(join):
    assert sp.testing.check(join, random_rows(4, 5, disorder=5), batch_sizes=(1, 9), ordered=False)


def live(make, writer=None, **options):
    return sp.run(
        from_callback("l") | make(from_callback("r")) | (writer or to_variable("out")), **options
    )


def test_an_outer_join_emits_a_match_or_a_null_but_never_both(clock):
    run = live(lambda right: sp.join.interval(right, "t", "3s", how="full", **SECONDS))
    run.publish("l", events("a@0", "b@0"))
    run.publish("r", events("a@2"))
    assert run.variables["out"] == [{"k": "a", "t": 0, "t_right": 2}]
    run.finish()
    assert run.variables["out"][1:] == [{"k": "b", "t": 0, "t_right": None}]


@pytest.mark.parametrize(
    "make",
    [
        lambda right: sp.join.interval(right, "t", "3s", how="left", **SECONDS),
        lambda right: sp.join.asof(right, "t", tolerance="3s", **SECONDS),
    ],
    ids=["interval", "asof"],
)
def test_silence_releases_rows_and_frees_the_buffers(clock, make):
    run = live(make, checkpoint="state")
    run.publish("r", events("a@1"))
    run.publish("l", events("a@2", "b@2"))
    clock.advance("1m")
    assert [row["t_right"] for row in run.variables["out"]] == [1, None]
    run.checkpoint()
    assert stored_entries(run) == 0


def test_asof_waits_for_the_right_side_and_keeps_each_keys_latest_row(clock):
    run = live(lambda right: sp.join.asof(right, "t", **SECONDS))
    run.publish("l", events("a@5", "a@900"))
    run.publish("r", events("a@1", "a@5"))
    assert run.variables["out"] == []
    run.publish("r", events("b@6", "a@4"))
    assert [row["t_right"] for row in run.variables["out"]] == [5]
    run.finish()
    assert [row["t_right"] for row in run.variables["out"]] == [5, 5]
    assert [letter.data for letter in run.dead_letters] == events("a@4")


def test_a_continued_asof_still_has_the_right_side():
    def later(marks):
        join = sp.join.asof(from_iterable(events("a@1"), name="r"), "t", tolerance="1m", **SECONDS)
        return [row["t_right"] for row in output(join, events(*marks), checkpoint="state")]

    assert later(["a@2"]) == later(["a@2", "a@4"]) == [1]


def test_tables_stay_tables_with_their_types_and_nanoseconds():
    def table(nanoseconds, **columns):
        return pl.DataFrame({"at": pl.Series(nanoseconds).cast(pl.Datetime("ns")), **columns})

    quotes = table([2, 7], bid=pl.Series([1, 2], dtype=pl.Int8))
    got = output(sp.join.asof(from_iterable(quotes, name="q"), "at"), table([1, 6, 7]), 1)
    assert got.dtypes == [pl.Datetime("ns"), pl.Datetime("ns"), pl.Int8]
    assert got.cast(pl.Int64).rows() == [(1, None, None), (6, 2, 1), (7, 7, 2)]


def test_sides_may_name_their_fields_differently():
    @dataclass
    class Quote:
        symbol: str
        at: datetime
        bid: int
        venue: str

    quotes = from_iterable([Quote("a", datetime(2020, 1, 1), 5, "x")], name="q")
    trades = [{"k": "a", "t": "2020-01-02", "bid": 0}]
    options = {"key": "k", "right_key": "symbol", "right_time_column": "at"}
    chosen = sp.join.asof(quotes, "t", columns=["bid"], suffix="_q", **options)
    assert output(chosen, trades) == [{**trades[0], "bid_q": 5}]
    combined = sp.join.asof(quotes, "t", combine=lambda trade, quote: quote.venue, **options)
    assert output(combined, trades) == ["x"]


def test_key_by_just_before_each_side_is_its_key(clock):
    join = sp.join.interval(from_callback("r", key="k"), "t", "1s", time_unit="s")
    run = sp.run(from_callback("l", key="k") | join | to_variable("out"))
    run.publish("r", events("a@1", "b@1"))
    run.publish("l", events("b@1"))
    assert run.variables["out"] == [{"k": "b", "t": 1, "t_right": 1}]


def test_a_lookup_has_its_bounded_table_by_the_first_request():
    table = from_iterable(({"id": n, "square": n * n} for n in range(5000)), batch_size=10)
    sp.run(from_callback("in") | sp.join.lookup(table, "id") | to_caller())
    assert sp.publish("in", {"id": 4999}) == [{"id": 4999, "square": 4999**2}]


def test_a_lookup_waits_for_a_table_that_is_made_from_its_own_input():
    source = from_iterable(events("a@1", "b@1", "a@2"), batch_size=1)
    sizes = source | sp.sql("SELECT k, count(*) AS n FROM $1 GROUP BY k")
    run = sp.run(source | sp.join.lookup(sizes, "k") | to_variable("out"))
    assert [row["n"] for row in run.variables["out"]] == [2, 1, 2]


def test_a_lookup_follows_a_changing_table_and_its_tombstones():
    run = live(lambda table: sp.join.lookup(table, "k", columns=["v"]), to_caller())
    answers = []
    for change in (
        [],
        Message({"v": 1}, b"a"),
        {"k": "a", "v": 2},
        Message(key=b"a", tombstone=True),
    ):
        run.publish("r", change)
        answers += run.publish("l", {"k": "a"})
    assert [row["v"] for row in answers] == [None, 1, 2, None]


def test_a_right_lookup_emits_a_row_once_it_is_replaced_or_deleted_unmatched():
    run = live(lambda table: sp.join.lookup(table, "k", how="right", name="j"), checkpoint="state")
    run.publish("r", [Message({"v": 1}, b"a"), Message({"v": 2}, b"b"), Message({"v": 3}, b"c")])
    run.publish("l", [{"k": "a", "v": 0}, {"k": "x", "v": 0}])
    assert (run.report["j"].held, run.report["j"].filtered) == (2, 1)
    run.publish("r", Message({"v": 4}, b"b"))
    run.publish("r", [Message(key=key, tombstone=True) for key in (b"a", b"b", b"c")])
    assert [tuple(row.values()) for row in run.variables["out"]] == [
        ("a", 0, 1),
        ("b", None, 2),
        ("b", None, 4),
        ("c", None, 3),
    ]
    run.checkpoint()
    assert_nothing_left(run, 0)


def test_a_right_asof_emits_a_row_once_it_is_replaced_or_too_old(clock):
    options = {"tolerance": "10s", "how": "right", "idle": None, **SECONDS}
    run = live(lambda right: sp.join.asof(right, "t", **options))
    run.publish("r", events("a@1", "b@1", "a@2", "c@3", "z@99"))
    emitted = []
    for mark in ("c@4", "x@11", "x@12", "x@13"):
        run.publish("l", events(mark))
        emitted.append(len(run.variables["out"]))
    run.finish()
    assert emitted == [1, 2, 3, 4]
    assert [tuple(row.values()) for row in run.variables["out"]] == [
        ("a", None, 1),
        ("c", 4, 3),
        ("b", None, 1),
        ("a", None, 2),
        ("z", None, 99),
    ]


def test_a_window_after_a_full_asof_waits_for_its_unmatched_right_rows(clock):
    options = {"tolerance": "10s", "how": "full", **SECONDS}
    window = sp.window.tumbling("1s", lambda row: row["t"] or row["t_right"], time_unit="s")
    run = live(lambda right: sp.join.asof(right, "t", **options) | window)
    for second in (1, 5, 15):
        run.publish("r", events(f"r@{second}" if second > 1 else "alone@1"))
        run.publish("l", events(f"r@{second}"))
    run.finish()
    assert [row["k"] for row in run.variables["out"]] == ["r", "alone", "r", "r"]
    assert not run.dead_letters


def test_many_unmatched_rows_come_out_once_also_in_a_continued_run():
    def later(keys):
        table = from_iterable(({"k": k} for k in range(5000)), name="table")
        join = sp.join.lookup(table, "k", how="outer", combine=lambda *sides: sides)
        return output(join, [{"k": k} for k in keys], checkpoint="state")

    assert later([0]) == [({"k": 0}, {"k": 0})] + [(None, {"k": k}) for k in range(1, 5000)]
    assert later([0, 1]) == [({"k": 1}, {"k": 1})]


def test_a_joined_row_does_not_share_the_tables_values():
    table = from_iterable([{"k": "a", "tags": []}], name="table")
    steps = sp.join.lookup(table, "k") | sp.each(
        lambda row: row["tags"].append(1) or len(row["tags"])
    )
    assert output(steps, events("a@1", "a@2"), 1) == [1, 1]


@pytest.mark.parametrize(
    ("options", "merged"),
    [
        ({}, ["12|a", "3|ab"]),
        ({"flush": "right"}, ["12|a", "12|b"]),
        ({"flush": "both"}, ["12|a", "3|b"]),
        ({"flush": "none"}, ["12|a", "12|ab", "123|ab"]),
        ({"trigger": "left"}, ["1|", "2|", "3|ab"]),
        ({"trigger": "right", "flush": "both"}, ["12|a", "|b"]),
        ({"trigger": "immediate", "flush": "both"}, ["1|", "2|", "|a", "|b", "3|"]),
        ({"trigger": lambda left, right: len(right) > 1}, ["12|ab", "3|ab"]),
    ],
)
def test_merge_follows_its_trigger_and_flush(options, merged):
    def show(left, right):
        return f"{''.join(left)}|{''.join(right)}"

    run = live(lambda right: sp.merge(right, show, **options))
    for side, letter in ("l1", "l2", "ra", "rb", "l3"):
        run.publish(side, [letter])
    assert run.variables["out"] == merged


def test_merge_can_keep_batches_apart_and_says_what_it_never_merged(caplog):
    run = live(
        lambda right: sp.merge(right, lambda *sides: sides, concat=False, flush="both", name="m")
    )
    for side, batch in (("l", [1]), ("l", [2, 3]), ("r", 4), ("l", [5])):
        run.publish(side, batch)
    run.finish()
    assert run.variables["out"] == [([[1], [2, 3]], [4])]
    assert run.report["m"].held == 1
    assert "1 left records were never merged" in caplog.text


def test_a_slow_right_side_that_is_a_little_behind_still_serves(clock):
    run = live(lambda right: sp.join.asof(right, "t", **SECONDS))
    for second in range(30):
        run.publish("l", events(f"a@{second}"))
        if second % 10 == 0:
            run.publish("r", events(f"a@{second - 1}"))
        clock.advance("1s")
    assert [row["t_right"] for row in run.variables["out"]] == [-1] * 10 + [9] * 10 + [19] * 9


def test_a_bounded_right_side_does_not_run_ahead_of_a_live_left_one(clock):
    tariffs = from_iterable(events("a@0", "a@5000"), name="tariffs")
    run = sp.run(from_callback("l") | sp.join.asof(tariffs, "t", **SECONDS) | to_variable("out"))
    eventually(lambda: run.engine.nodes["tariffs"].ended)
    for second in range(0, 50, 10):
        clock.advance("10s")
        run.publish("l", events(f"a@{second}"))
    run.finish()
    assert [row["t_right"] for row in run.variables["out"]] == [0] * 5


def test_keys_of_different_lengths_are_refused():
    with pytest.raises(sp.PipelineError, match="as many fields"):
        output(sp.join.lookup(right_side(), ["k", "t"], right_key="k"), [])


def test_a_windows_rows_are_not_late_for_the_second_side_that_they_reach():
    rows = sp.read.from_iterable([{"t": t, "k": t % 3} for t in range(0, 40, 2)])
    sessions = rows | sp.window.session("3s", "t", time_unit="s", key="k", agg={"n": "count(*)"})
    join = sp.join.interval(sessions, "window_end", "1s", time_unit="s", key="k", lateness="0s")
    run = sp.run(sessions | join | sp.write.to_variable("out"))
    assert (len(run.variables["out"]), len(run.dead_letters)) == (20, 0)
