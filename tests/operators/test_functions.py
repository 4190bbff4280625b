import asyncio
import dataclasses
import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.write import to_caller, to_variable
from tests.support import add, count, output, served, slot, stored_entries


def answer(steps, data):
    with sp.run(from_callback("in") | steps | to_caller()) as run:
        return run.publish("in", data)


def test_map_emits_nothing_for_none():
    run = served(sp.map(lambda data: None, name="drop"))
    run.publish("in", [1, 2])
    assert (run.variables["out"], run.report["drop"].filtered) == ([], 2)


def test_params_choose_the_arguments_and_their_order():
    step = sp.map(lambda data, md: (data, md), params=["data", "metadata"])
    assert answer(step, 5) == (5, {"partition": "in", "offset": 0})
    assert answer(sp.each(lambda op: op["name"], params="operator", name="me"), 5) == "me"
    step = sp.scan(lambda md, n, s: (s, md["partition"]), params=["metadata", "data", "state"])
    assert answer(step, 5) == "in"


def test_any_callable_will_do():
    class Double:
        def __call__(self, number):
            return number * 2

    assert output(sp.each(Double()) | sp.each(functools.partial(pow, exp=2)), [1, 2]) == [4, 16]


@pytest.mark.parametrize(
    ("batch", "records"),
    [
        (range(2), [0, 1]),
        (np.array([1, 2]), [1, 2]),
        (pl.DataFrame({"a": [1]}), [{"a": 1}]),
        (pd.DataFrame({"a": ["x", None]}), [{"a": "x"}, {"a": None}]),
        ((1, 2), [(1, 2)]),
        ("ab", ["ab"]),
        ({"a": 1}, [{"a": 1}]),
        (None, [None]),
    ],
)
def test_what_counts_as_a_record(batch, records):
    run = served(sp.each(repr))
    run.publish("in", batch)
    assert run.variables["out"] == list(map(repr, records))


def test_one_record_gives_one_result_even_if_it_is_a_list():
    assert answer(sp.each(str), 1) == "1"
    assert answer(sp.each(str), [1]) == ["1"]
    assert answer(sp.each(list) | sp.each(len), "abc") == [3]


def test_async_each_overlaps_calls_and_keeps_their_order():
    running, most = set(), []

    async def slow(number):
        running.add(number)
        most.append(len(running))
        for _ in range(10 - number):
            await asyncio.sleep(0)
        running.remove(number)
        return 1 / number

    assert output(sp.each(slow, concurrency=3), [1, 2, 0, 4, 5], on_error="dead_letter") == [
        1 / number for number in (1, 2, 4, 5)
    ]
    assert max(most) == 3


def test_async_functions_have_state_and_can_push_to_other_async_steps():
    async def twice(op, md, data):
        sp.push(op, md, data)
        sp.push(op, md, data)

    async def total(op, md, data):
        return sp.state.set(op, md, sp.state.get(op, md) + sum(data))

    assert output(sp.apply(twice) | sp.map(total, state=0), [1, 2]) == [3, 6]


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (list, lambda data: [n > 1 for n in data]),
        (list, lambda data: (n > 1 or None for n in data)),
        (np.array, lambda data: data > 1),
        (lambda rows: pl.DataFrame({"n": rows}), lambda data: data["n"] > 1),
        (lambda rows: pd.DataFrame({"n": rows}), lambda data: data["n"] > 1),
    ],
)
def test_filter_keeps_the_type_of_its_batch(make, rule):
    checked = from_callback("in") | sp.filter(rule, name="big")
    run = sp.run(checked | to_caller(), checked["rejected"] | to_variable("rest", "overwrite"))
    kept = run.publish("in", make([1, 2, 3]))
    assert type(kept) is type(run.variables["rest"]) is type(make([1]))
    assert np.array(kept).ravel().tolist() == [2, 3]
    assert (len(run.variables["rest"]), run.report["big"].filtered) == (1, 1)


def test_filter_refuses_slips():
    for rule, advice in [
        (lambda data: len(data) > 0, "whole_batch=True"),
        (lambda data: [True], "1 answers for 2"),
        (lambda data: [n for n in data if n], "True or False"),
    ]:
        with pytest.raises(sp.DataError, match=advice):
            output(sp.filter(rule), [5, 6])
    assert output(sp.filter(lambda d: 1 in d, whole_batch=True), [1, 2, 3], 2) == [1, 2]
    assert answer(sp.filter(lambda n: n > 1), 2) == 2


def test_scan_deletes_none_and_emits_nothing_for_none():
    def pair(waiting, record):
        return (record, None) if waiting is None else (None, (waiting, record))

    run = served(sp.scan(pair, key=0, name="pair"))
    run.publish("in", ["a1", "b1", "a2", "b2", "a3", "a4"])
    assert run.variables["out"] == [("a1", "a2"), ("b1", "b2"), ("a3", "a4")]
    run.checkpoint()
    assert (stored_entries(run), run.report["pair"].filtered) == (0, 3)


@pytest.mark.parametrize("initial", [[], ([],)])
def test_scan_copies_what_it_emits_of_mutable_state(initial):
    def log(state, number):
        items = state[0] if isinstance(state, tuple) else state
        items.append(number)
        return state, {"items": items}

    assert output(sp.scan(log, state=initial), [1, 2]) == [{"items": [1]}, {"items": [1, 2]}]


def test_scan_names_a_function_that_returns_no_pair():
    with pytest.raises(TypeError, match=r"must return \(state, output\)"):
        output(sp.scan(lambda state, record: record), [{"a": 1, "b": 2}])


@dataclass
class Row:
    a: int
    b: int


@pytest.mark.parametrize("odd", [{"b": 1}, {"a": []}, None])
@pytest.mark.parametrize("key", ["a", lambda row: next(row[k] for k in row or () if k == "a")])
def test_in_a_large_batch_only_the_record_without_a_key_fails(key, odd):
    run = served(sp.scan(lambda n, _: (n + 1, n), key, state=0), on_error="dead_letter")
    with pytest.raises((KeyError, TypeError, AttributeError, StopIteration)):
        run.publish("in", [*[{"a": 1}] * 50, odd, {"a": 1}])
    assert run.variables["out"] == list(range(51))
    assert [letter.data for letter in run.dead_letters] == [odd]


def test_keys_from_fields_of_any_record():
    rows = [{"a": 1, "b": 1}, Row(1, 2), Row(1, 1)]
    assert [n for _, n in output(sp.scan(count, "a", state=0), rows)] == [1, 2, 3]
    assert [n for _, n in output(sp.scan(count, ["a", "b"], state=0), rows)] == [1, 1, 2]


def test_key_by_gives_each_key_its_batch_and_its_state():
    served(sp.key_by("k") | sp.each(lambda r: r["n"]) | sp.scan(add, state=0, name="sum"))
    sp.publish("in", pl.DataFrame({"k": ["a", None, "a"], "n": [1, 2, 3]}))
    assert sp.variables["out"] == [1, 4, 2]
    assert (slot("sum", "a"), slot("sum", None)) == (4, 2)


def test_accumulate_emits_on_every_batch():
    step = sp.accumulate(lambda md, data, acc: acc + data, [], output=tuple)
    assert output(sp.key_by(bool) | step, [1, 0, 2], 2) == [(1,), (0,), (1, 2)]


def total(md, data, acc):
    return md.get("key"), acc[1] + sum(data)


def test_reduce_emits_each_key_at_the_end_in_the_order_first_seen():
    keys = list(range(2500, 0, -1))
    steps = sp.key_by(abs) | sp.reduce(total, (None, 0))
    assert output(steps, keys * 2, state_cache="200KB") == [(key, 2 * key) for key in keys]


def test_a_continued_reduce_emits_the_totals_that_changed():
    steps = sp.key_by(abs) | sp.reduce(total, (None, 0))
    assert output(steps, [1, 2], checkpoint="state") == [(1, 1), (2, 2)]
    assert output(steps, [1, 2], checkpoint="state") == []
    assert output(steps, [1, 2, 2], checkpoint="state") == [(2, 4)]


def test_reduce_emits_when_a_window_ends_and_then_forgets_it():
    def window(op, md, data):
        sp.push(op, {**md, "window": data[0], "partial": data[1]}, [data[2]])

    run = served(sp.apply(window) | sp.reduce(total, (None, 0)))
    for part in [(0, True, 1), (10, True, 5), (0, False, 2)]:
        run.publish("in", part)
    assert run.variables["out"] == [(None, 3)]
    run.finish()
    assert run.variables["out"] == [(None, 3), (None, 5)]
    assert stored_entries(run) == 0


def test_apply_emits_only_what_it_pushes():
    def pairs(op, md, data):
        waiting = sp.state.get(op, md)
        for number in data:
            waiting.append(number)
            if len(waiting) == 2:
                sp.push(op, md, waiting)
                waiting.clear()
        return "ignored"

    assert output(sp.apply(pairs, state=[]) | sp.map(tuple), range(5), 3) == [(0, 1), (2, 3)]
    with pytest.raises(sp.PipelineError, match=r"sp\.apply"):
        sp.run(from_iterable([1, 2]) | sp.map(pairs, state=[]) | to_variable("out"))


def test_a_stateful_filter_does_not_pass_on_its_state():
    def changed(op, md, record):
        last = sp.state.get(op, md)
        return sp.state.set(op, md, record) != last

    steps = sp.where(changed, state=None) | sp.each(lambda record: record.update(seen=True))
    assert len(sp.testing.check(steps, [{"v": 1}, {"v": 1}, {"v": 1}])) == 1


def test_a_dataclass_that_is_hashed_by_identity_is_copied_too():
    @dataclasses.dataclass(eq=False)
    class Tally:
        n: int = 0

    def bump(tally, _):
        tally.n += 1
        return tally, tally

    assert [tally.n for tally in output(sp.scan(bump, state=Tally()), "abc")] == [1, 2, 3]


async def positive(number):
    return number > 0


def test_concurrent_records_cannot_share_state():
    with pytest.raises(sp.PipelineError, match="concurrency= cannot go with state"):
        sp.each(positive, concurrency=2, state=0, params="data")


@pytest.mark.parametrize("step", [sp.each, sp.where])
def test_a_coroutine_is_not_taken_for_a_result(step):
    with pytest.raises(TypeError, match=r"positive\(\) unawaited"):
        output(step(lambda number: positive(number)), [1])


def test_a_thread_of_an_async_function_is_inside_its_step():
    def look():
        with pytest.raises(sp.RunError, match="inside a step"):
            sp.publish("in", 0)
        return sp.state.get("step")

    async def in_thread(op, md, _):
        return await asyncio.to_thread(look)

    served(sp.each(in_thread, state=7, name="step")).publish("in", 1)
    assert sp.variables["out"] == [7]


def test_a_structured_array_has_fields():
    rows = np.array([(1,), (1,)], dtype=[("a", int)])
    assert output(sp.scan(lambda n, _: (n + 1, n + 1), key="a", state=0), rows) == [1, 2]
