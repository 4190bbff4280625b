"""What becomes of the old output of a node that runs again."""

import sqlite3
from pathlib import Path

import polars as pl
import pytest

import sp
from sp.engine import core


def only(data):
    return data.get_upstream_data(rtype=data.VALUE)


def source(n, name="source", **options):
    return sp.node(lambda data: pl.DataFrame({"n": [n, n + 1]}), name=name, **options)


def written(pipeline, **options):
    sp.run(pipeline | sp.write.to_csv("out.csv", **options), checkpoint="state")
    return Path("out.csv").read_text().split()


doubling = sp.loop(sp.table.formula({"n": "n * 2"}), "n < 9")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (sp.split(), ["3", "4"]),
        (sp.node(only, per_batch=True), ["3", "4"]),
        (sp.table.sort("n") | sp.node(only), ["3", "4"]),
        (doubling | sp.node(only), ["12", "16"]),
        (sp.table.join(sp.read.from_iterable([{"n": 1}, {"n": 4}]), "n", how="inner"), ["4"]),
    ],
)
def test_the_new_output_replaces_the_old(steps, expected):
    first = written(source(1) | steps)
    assert written(source(1) | steps) == first
    assert written(source(3) | steps) == ["n", *expected]


def test_the_new_output_may_have_other_columns_or_no_rows():
    written(source(1))
    assert written(sp.node(lambda data: [{"m": 1}], name="source")) == ["m", "1"]
    assert written(sp.node(lambda data: [], name="source")) == []


@pytest.mark.parametrize(("a", "b"), [(5, 3), (1, 5), (5, 7)])
def test_nodes_that_share_a_file_all_send_again(a, b):
    written(source(1, "a") | sp.union(source(3, "b")))
    found = written(source(a, "a") | sp.union(source(b, "b")))
    assert sorted(map(int, found[1:])) == sorted([a, a + 1, b, b + 1])


def test_a_crash_anywhere_leaves_the_old_file_or_the_new(monkeypatch):
    def crash(gap):
        if not left.pop():
            raise SystemExit

    for n in range(1, 100):
        left = [False, *[True] * n]
        old = written(source(2 * n) | sp.table.sort("n"))
        new = ["n", str(2 * n + 1), str(2 * n + 2)]
        with monkeypatch.context() as patch:
            patch.setattr(core, "probes", [crash])
            try:
                written(source(2 * n + 1) | sp.table.sort("n"))
            except SystemExit:
                assert Path("out.csv").read_text().split() in (old, new)
            else:
                break
        assert written(source(2 * n + 1) | sp.table.sort("n")) == new
    assert 10 < n < 99


def test_a_failure_keeps_the_old_file_and_undoing_the_change_mends_it():
    old = written(source(1))
    with pytest.raises(ZeroDivisionError):
        written(sp.node(lambda data: 1 / 0, name="source"))
    assert Path("out.csv").read_text().split() == old == written(source(1))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (sp.sql("SELECT sum(n) AS n FROM $1", name="sum"), "'sum' still has the old output"),
        (sp.union(sp.read.from_iterable([{"n": 0}], name="more")), "the rows of 'more'"),
    ],
)
def test_what_cannot_forget_refuses(steps, message):
    old = written(source(1) | steps)
    with pytest.raises(sp.StateError, match=f"'source' must run again, as n has .*{message}"):
        written(source(3) | steps)
    assert written(source(1) | steps) == old


def test_a_database_takes_a_second_result_only_if_asked():
    def stored(node):
        writer = sp.write.to_database("sqlite:///out.db", table="t")
        sp.run(node | writer, checkpoint="state")
        return [n for (n,) in sqlite3.connect("out.db").execute("SELECT n FROM t ORDER BY n")]

    stored(source(1))
    with pytest.raises(sp.StateError, match="appends=True"):
        stored(source(3))
    assert stored(source(3, appends=True)) == [1, 2, 3, 4]


def test_batches_that_wait_for_a_changed_table_are_not_sent_twice():
    def start(n, sign):
        add = sp.node(lambda d: d.get("rows") + sign * d.get("more"), per_batch=True, name="add")
        return written(sp.gather(source(1, "rows"), source(n, "more")) | add)

    assert [start(1, 1), start(5, -1)] == [["n", "2", "4"], ["n", "-4", "-4"]]


def test_a_variable_takes_the_new_output_beside_a_readers():
    def start(n):
        rows = source(n) | sp.union(sp.read.from_iterable([{"n": 0}]))
        return sp.run(rows | sp.write.to_variable("out"), checkpoint="state").variables["out"]

    start(1)
    assert start(3)["n"].to_list() == [3, 4]


def test_a_file_that_is_appended_to_keeps_both():
    written(source(1), mode="append")
    assert written(source(3), mode="append") == ["n", "1", "2", "3", "4"]


def test_paths_that_come_again_do_not_double_their_rows():
    rows = sp.read.from_paths("in*.csv") | sp.decode.files()
    Path("in1.csv").write_text("n\n1\n")
    written(rows)
    Path("in2.csv").write_text("n\n2\n")
    assert written(rows) == written(rows) == ["n", "1", "2"]


def test_a_replaced_file_is_not_gathered_twice_after_a_sort():
    rows = sp.read.from_csv("in*.csv") | sp.table.sort("n") | sp.node(only)
    Path("in1.csv").write_text("n\n1\n")
    written(rows)
    Path("in1.csv").write_text("n\n22\n")
    Path("in2.csv").write_text("n\n3\n")
    assert written(rows) == ["n", "3", "22"]
    Path("in2.csv").write_text("n\n44\n")
    with pytest.raises(sp.StateError, match="cannot be told from the rest"):
        written(rows)


def test_rows_that_a_crash_left_in_a_loop_reach_the_next_node():
    rounds = []

    def again(rows):
        rounds.append(len(rounds))
        if len(rounds) == 2:
            raise SystemExit
        return len(rounds) < 3

    Path("in.csv").write_text("n\n1\n")
    first = sp.read.from_csv("in.csv") | sp.node(only, name="first")
    pipeline = first | sp.loop(sp.split(), again) | sp.node(only) | sp.write.to_csv("out.csv")
    with pytest.raises(SystemExit):
        sp.run(pipeline, checkpoint="state", checkpoint_interval="0s")
    sp.run(pipeline, checkpoint="state")
    assert Path("out.csv").read_text() == "n\n1\n"


def test_a_tool_runs_again_for_a_variable_or_its_scenarios_file():
    def start(**env):
        rows = sp.read.from_iterable([{"alternative": "a", "n": 1}])
        tool = sp.tool(["sh", "-c", "printf x >> calls", "sh", "in/{scenario}"], env=env)
        sp.run(rows | sp.link(scenarios={"s": ["a"]}, key="n") | tool, checkpoint="state")
        return len(Path("calls").read_text())

    Path("in").mkdir()
    Path("in/s").write_text("1")
    assert [start(RATE="1", TOKEN="a"), start(RATE="1", TOKEN="b")] == [1, 1]
    assert start(RATE="2", TOKEN="b") == 2
    Path("in/s").write_text("2")
    assert start(RATE="2", TOKEN="b") == 3


@pytest.mark.parametrize("is_first", [True, False])
def test_a_loop_after_a_node_runs_again_for_a_new_table_or_body(is_first, caplog):
    def start(n, rate):
        def step(data):
            Path("calls").write_text("step")
            return data.get(data.trigger) + rate * data.get("source")["n"][0]

        Path("calls").write_text("")
        seed, table = sp.node(lambda data: 0, name="seed"), source(n)
        model = seed | sp.loop(
            sp.gather(table) | sp.node(step), lambda round: round < 3, params=["round"]
        )
        last = model | sp.node(lambda data: [only(data)], name="last") | sp.write.to_json("out")
        sp.run(*([table] if is_first else []), last, checkpoint="state")
        return Path("out").read_text(), Path("calls").read_text()

    assert [start(1, 1), start(1, 1)] == [("3\n", "step"), ("3\n", "")]
    assert [start(2, 1), start(2, 1)] == [("6\n", "step"), ("6\n", "")]
    assert [start(2, 10), start(2, 10)] == [("60\n", "step"), ("60\n", "")]
    assert (start(3, 1), caplog.text) == (("9\n", "step"), "")


@pytest.mark.parametrize("edited", ["n", "its input"])
def test_a_loop_after_a_reader_does_not_pass_old_output_off_as_new(edited):
    def start(rows, edit, **options):
        n, extra = (edit, 1) if edited == "n" else (1, edit)
        table = sp.read.from_iterable(range(extra), name="table")
        step = sp.node(
            lambda data: [row + n * len(data.get("table")) for row in data.get(data.trigger)],
            per_batch=True,
            **options,
        )
        rows = sp.read.from_iterable(rows, name="rows")
        looped = rows | sp.loop(sp.gather(table) | step)
        sp.run(looped | sp.write.to_json("out"), checkpoint="state")
        return Path("out").read_text().split()

    assert start([10], 1) == start([10], 1) == ["11"]
    with pytest.raises(sp.StateError, match=f"as {edited}.* has changed.*appends=True"):
        start([10, 20], 3)
    assert Path("out").read_text() == "11\n"
    assert start([10, 20], 3, appends=True) == start([10, 20], 3) == ["11", "23"]


@pytest.mark.parametrize(
    ("rows", "header"),
    [
        (sp.read.from_csv("in.csv") | sp.table.formula({"c": "a"}), "a,b,c"),
        (sp.read.from_csv("in.csv") | sp.loop(sp.split(), "a < 1"), "a,b"),
        (sp.read.from_csv("in.csv") | sp.where(bool), "a,b"),
        (sp.read.from_paths("in.csv") | sp.decode.files(), "a,b"),
        (sp.read.from_iterable(pl.DataFrame(schema=["a"])), "a"),
    ],
)
def test_a_table_with_no_rows_is_written_with_its_header(rows, header):
    Path("in.csv").write_text("a,b\n")
    assert written(rows) == [header]
