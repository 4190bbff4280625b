"""Building pipelines, and the mistakes that are refused before any data moves."""

import dataclasses

import msgspec
import numpy as np
import polars as pl
import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.write import to_caller, to_console, to_variable
from tests.support import add, counter, output


def test_the_first_program():
    def highest(op, md, data):
        top = max(max(data), sp.state.get(op, md))
        sp.state.set(op, md, top)
        return top

    step = sp.map(highest, state=float("-inf"), name="map")
    sp.run(from_callback("publish") | step | to_variable("out"))
    sp.publish("publish", range(10))
    sp.publish("publish", range(5))
    assert sp.variables["out"] == [9, 9]


def test_a_description_can_be_run_again_from_scratch():
    pipeline = from_iterable([1, 2]) | sp.scan(add, state=0) | to_variable("out")
    first, second = sp.run(pipeline), sp.run(pipeline)
    assert first.variables["out"] == second.variables["out"] == [1, 3]


def test_a_fragment_has_its_own_state_wherever_it_is_used():
    fragment = sp.each(abs) | sp.scan(add, state=0)
    run = sp.run(
        from_iterable([-1, -2], name="a") | fragment | to_variable("a"),
        from_iterable([10], name="b") | fragment | to_variable("b"),
        checkpoint="state",
    )
    assert dict(run.variables) == {"a": [1, 3], "b": [10]}
    assert "scan(add) of b" in run.report


def test_a_pipeline_used_twice_runs_its_steps_once():
    calls = []
    shared = from_iterable([1, 2]) | sp.each(lambda n: calls.append(n) or n)
    run = sp.run(shared | sp.split() | [to_variable("a"), to_variable("b")], shared | to_console())
    assert calls == run.variables["a"] == run.variables["b"] == [1, 2]


@dataclasses.dataclass
class Basket:
    items: list


class Cart(msgspec.Struct):
    items: list


@pytest.mark.parametrize(
    ("make", "items"),
    [
        (lambda: {"items": [1]}, lambda record: record["items"]),
        (lambda: ("key", [1]), lambda record: record[1]),
        (lambda: Basket([1]), lambda record: record.items),
        (lambda: Cart([1]), lambda record: record.items),
    ],
)
def test_a_branch_that_changes_its_records_leaves_the_others_alone(make, items):
    def change(record):
        items(record).append(2)
        return record

    source = from_iterable([make()])
    run = sp.run([source | sp.each(change) | to_variable(name) for name in "abc"])
    assert [items(run.variables[name][0]) for name in "abc"] == [[1, 2]] * 3


def test_a_fan_out_copies_arrays_but_not_tables_or_opaque_objects():
    source = from_callback("in")
    run = sp.run(source | to_variable("a", "overwrite"), source | to_variable("b", "overwrite"))
    for value, shared in [(pl.DataFrame({"x": [1]}), True), (object(), True), (np.ones(2), False)]:
        run.publish("in", value)
        assert (run.variables["a"] is value) == shared
        assert run.variables["b"] is value


def test_union_in_both_spellings():
    a, b = from_iterable([1, 2]), from_iterable([3])
    both = sp.union(a, b) | sp.scan(add, state=0)
    run = sp.run(a | sp.union(b) | to_variable("x"), both | to_variable("y"), both | to_console())
    assert sorted(run.variables["x"]) == [1, 2, 3]
    assert run.variables["y"][-1] == 6


def test_a_named_output_inside_a_fragment():
    assert output(sp.where(lambda n: n > 1)["rejected"] | sp.each(str), [1, 2]) == ["1"]


def test_a_long_chain():
    steps = sp.each(lambda n: n + 1)
    for _ in range(199):
        steps |= sp.each(lambda n: n + 1)
    assert output(steps, [0]) == [200]


source = from_iterable([1])
MISTAKES = {
    r"sp\.map\(len\)": lambda: source | len,
    r"call it, as in to_console\(": lambda: source | to_console,
    "cannot follow the writer": lambda: source | to_console() | sp.map(len),
    r"sp\.union\(second\)": lambda: source | source,
    "from_iterable": lambda: [1] | sp.map(len),
    "has no writer": lambda: sp.run(source | sp.map(len)),
    "has no reader": lambda: sp.run(sp.map(len) | to_console()),
    "needs a pipeline": lambda: sp.run(),
    "takes pipelines": lambda: sp.run(3),
    "has no output 'late'; it has 'rejected'": lambda: sp.where(bool)["late"],
    "'x' is used by 2": lambda: sp.run(source | sp.map(len, name="x") | to_console(name="x")),
    r"\(op, md, data\) when state=": lambda: sp.map(lambda op, md, data: data),
    r"calls <lambda>\(operator, metadata, data\)": lambda: sp.map(lambda data: data, state=None),
    r"calls <lambda>\(state, data\)": lambda: sp.scan(lambda record: record),
    "no parameter 'md'": lambda: sp.map(len, params=["md"]),
    "no option 'stat'": lambda: sp.map(len, stat=0),
    "add state=": lambda: sp.map(len, ttl="1s"),
    "not a duration": lambda: sp.scan(add, ttl=5),
    "takes a function": lambda: sp.map(3),
    "async def": lambda: sp.each(len, concurrency=4),
    "no option 'checkpoints'": lambda: sp.run(source | to_console(), checkpoints="x"),
    "on_error='skip'": lambda: sp.run(source | to_console(), on_error="skip"),
    "can name a folder": lambda: sp.run(source | to_console(), name="../x"),
    "two writers": lambda: sp.run(source | [to_variable("x"), to_variable("x")]),
    "two readers": lambda: sp.run([from_callback("x") | to_console() for _ in range(2)]),
    "answers a publisher": lambda: sp.run(source | to_caller()),
    "give each a name=": lambda: sp.run(
        source | counter() | counter() | to_console(), checkpoint="state"
    ),
}


@pytest.mark.parametrize("advice", MISTAKES)
def test_a_mistake_is_refused_with_its_fix(advice, tmp_path, capsys):
    with pytest.raises(sp.PipelineError, match=advice):
        MISTAKES[advice]()
    assert not list(tmp_path.iterdir())
    assert not capsys.readouterr().out
