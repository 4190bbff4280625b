"""Loops with a function for a condition, and what all loops share."""

import json
import threading

import numpy as np
import polars as pl
import pytest

import sp
from tests.support import output, served

add_one = sp.map(lambda n: n + 1)
ask = sp.read.from_callback("in")


def answering(steps, **options):
    return sp.run(ask | steps | sp.write.to_caller(), **options)


def up_to(limit, **options):
    return sp.loop(add_one, lambda n: n < limit, **options)


def collatz(row):
    n = row["n"]
    return {**row, "n": 3 * n + 1 if n % 2 else n // 2, "steps": row["steps"] + 1}


def test_with_no_condition_a_loop_is_a_plain_link():
    with answering(sp.loop(add_one | sp.map(lambda n: n * 10))):
        assert sp.publish("in", 1) == 20


@pytest.mark.parametrize("interval", ["0s", "1h"])
def test_the_body_runs_before_the_condition_and_the_caller_gets_the_last_round(interval):
    with answering(up_to(5), checkpoint_interval=interval, checkpoint="state"):
        assert [sp.publish("in", n) for n in (0, 3, 7)] == [5, 5, 8]


def test_the_body_and_the_condition_see_rounds_from_one():
    seen = []
    body = sp.map(
        lambda md, n: seen.append(("body", md["round"])) or n, params=["metadata", "data"]
    )
    again = lambda number: seen.append(("condition", number)) or number < 2  # noqa: E731
    after = sp.map(lambda md: [md], params="metadata")
    with answering(sp.loop(body, again, params="round") | after):
        assert sp.publish("in", 0) == [{"partition": "in", "offset": 0}]
    assert seen == [("body", 1), ("condition", 1), ("body", 2), ("condition", 2)]


def test_a_condition_with_state_can_compare_rounds():
    def is_moving(op, md, guess):
        before = sp.state.get(op, md)
        sp.state.set(op, md, guess)
        return before is None or abs(before - guess) > 1e-12

    newton = sp.map(lambda guess: (guess + 2 / guess) / 2)
    with answering(sp.loop(newton, is_moving, state=None)):
        assert sp.publish("in", 1.0) == pytest.approx(np.sqrt(2), abs=1e-12)


def test_a_condition_may_be_async_or_give_a_numpy_bool():
    async def is_small(n):
        return np.int64(n) < 3

    with answering(sp.loop(add_one, is_small)):
        assert sp.publish("in", 0) == 3


@pytest.mark.parametrize(
    "answer",
    [None, 0, 1, "no", [False], np.array([True]), pl.Series([True]), pl.DataFrame({"a": [True]})],
    ids=lambda answer: type(answer).__name__,
)
def test_only_a_bool_is_an_answer(answer):
    with pytest.raises(sp.DataError, match="must return True or False"):
        output(sp.loop(sp.split(), lambda data: answer), [1])


def test_a_crashing_condition_is_an_error_and_not_a_stop():
    with pytest.raises(ZeroDivisionError) as caught:
        output(sp.loop(sp.split(), lambda data: 1 / 0, name="solve"), [1])
    assert "in step 'solve'" in caught.value.__notes__[0]


def test_the_cap_is_an_error_that_names_the_loop_and_the_data():
    with answering(up_to(5, max_rounds=5, name="climb")) as run:
        assert sp.publish("in", 0) == 5
        with pytest.raises(sp.DataError, match=r"'climb' has run 5 rounds.* holds for -95;"):
            sp.publish("in", -100)
        assert sp.publish("in", 4) == 5
        assert [(letter.step, letter.data) for letter in run.dead_letters] == [("climb", -95)]


def test_each_row_can_go_round_by_itself():
    steps = sp.loop(sp.each(collatz), lambda row: row["n"] != 1, per="row")
    found = output(steps, [{"n": n, "steps": 0} for n in (3, 2, 4)])
    assert [row["steps"] for row in found] == [7, 1, 2]


def test_a_body_that_gives_nothing_ends_the_loop_without_asking():
    body = sp.map(lambda n: n - 1 if n else None)
    with answering(sp.loop(body, lambda n: n != 10)):
        assert [sp.publish("in", n) for n in (3, 12)] == [None, 10]


def test_the_batches_of_a_round_are_judged_together():
    def divide(op, md, cells):
        for cell in cells:
            sp.push(op, md, [cell + "0", cell + "1"])

    with answering(sp.loop(sp.apply(divide), lambda cells: len(cells) < 4)):
        assert sp.publish("in", [""]) == ["00", "01", "10", "11"]


def test_a_round_waits_for_work_on_other_threads():
    threads = []

    def later(op, md, n):
        task = sp.register_task(op)
        finish = lambda: (sp.push(op, md, n + 1), sp.finish_task(op, task))  # noqa: E731
        threads.append(threading.Thread(target=finish))
        threads[-1].start()

    with answering(sp.loop(sp.apply(later), lambda n: n < 3)):
        assert sp.publish("in", 0) == 3
    for thread in threads:
        thread.join()


def test_rows_leave_with_the_key_that_they_came_with():
    body = sp.key_by(lambda n: n % 2) | sp.each(lambda n: n + 10)
    keyed = sp.key_by(lambda n: "big" if n > 2 else "small")
    label = sp.map(lambda md, data: (md["key"], sorted(data)), params=["metadata", "data"])
    found = output(keyed | sp.loop(body, lambda data: max(data) < 20) | label, [1, 2, 3, 4])
    assert found == [("small", [21, 22]), ("big", [23, 24])]


@pytest.mark.parametrize("interval", ["0s", "1h"])
def test_loops_nest(interval):
    def noting(*names):
        note = lambda md, seen: (*seen, tuple(md.get(name) for name in names))  # noqa: E731
        return sp.map(note, params=["metadata", "data"])

    twice = {"condition": lambda number: number < 2, "params": "round"}
    inner = sp.loop(noting("outer_rounds", "round"), **twice)
    with answering(sp.loop(inner | noting("round"), **twice), checkpoint_interval=interval):
        assert sp.publish("in", ()) == (
            *(((1,), 1), ((1,), 2), (1,)),
            *(((2,), 1), ((2,), 2), (2,)),
        )


def test_one_loop_can_be_used_twice():
    source, twice = (
        sp.read.from_iterable([{"n": 1}]),
        sp.loop(sp.sql("SELECT 2 * sum(n) AS n FROM $1"), "n < 4"),
    )
    run = sp.run(
        source | twice | sp.write.to_variable("a"), source | twice | sp.write.to_variable("b")
    )
    assert run.variables["a"].rows() == run.variables["b"].rows() == [(4,)]


def test_the_report_counts_every_round():
    with served(
        sp.loop(sp.each(lambda n: n + 1, name="add"), lambda data: data[0] < 3, name="up")
    ) as run:
        sp.publish("in", [0, 0])
    counts = {name: (each.rows_in, each.rows_out, each.held) for name, each in run.report.items()}
    assert [counts[name] for name in ("up.start", "add", "up")] == [(2, 6, 0), (6, 6, 0), (6, 2, 0)]


def test_explain_shows_the_way_back_and_the_condition():
    looped = sp.read.from_iterable([{"n": 1}]) | sp.loop(sp.split(), "n < 5", max_rounds=9)
    words = "each row while n < 5, for at most 9 rounds"
    assert f"4. loop(n < 5) <- 3\n   back to 2: {words}" in looped.explain()
    assert 's4 -.->|"each row while n #60; 5, for at most 9 rounds"| s2' in looped.explain(
        format="mermaid"
    )
    planned = json.loads(looped.explain(format="json"))["steps"][3]
    assert planned["loop"] == {"start": "loop.start(n < 5)", "repeats": words}


table = sp.read.from_iterable([{"k": 1}])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.loop(abs), r"write sp.map\(function\)"),
        (lambda: sp.loop(table | add_one), "cannot have the reader or writer"),
        (lambda: sp.loop(add_one | sp.write.to_console()), "cannot have the reader or writer"),
        (lambda: sp.loop(add_one, True), "a function, SQL or an sp.tool"),
        (lambda: sp.loop(add_one, sp.filter("a")), "a function, SQL or an sp.tool"),
        (lambda: sp.loop(add_one, lambda a, b: True), "params="),
        (lambda: sp.loop(add_one, "n <"), "n <"),
        (lambda: sp.loop(add_one, "n < 1", state=0), "state= is for"),
        (lambda: sp.loop(add_one, bool, values={}), "values= is for"),
        (lambda: sp.loop(add_one, max_round=3), "max_round"),
        (lambda: sp.loop(add_one, max_rounds=0), "from 1 up"),
        (lambda: sp.loop(add_one, per="rows"), "per="),
        (lambda: sp.loop(sp.window.tumbling("1s", "time")), "goes by event time"),
        (lambda: sp.loop(sp.window.count(2)), "holds rows back"),
        (lambda: sp.loop(sp.union(table)), "belong to no round"),
        (lambda: sp.loop(sp.table.join(table, "k", how="right")), "once its input has ended"),
        (lambda: sp.loop(sp.join.lookup(table, "k", how="full")), "once its input has ended"),
        (lambda: served(sp.loop(sp.collect(len))), "its input never ends"),
    ],
)
def test_mistakes_are_refused_before_any_data_moves(make, message):
    with pytest.raises(sp.PipelineError, match=message):
        make()
