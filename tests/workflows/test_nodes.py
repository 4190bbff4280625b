"""Nodes on bounded input: wiring, whole values, memory and accounts."""

import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sp


class Model:
    pass


def numbers(count=5, name="numbers", **options):
    return sp.read.from_iterable(range(count), name=name, **{"batch_size": 2, **options})


def only(data):
    return data.get_upstream_data(rtype=data.VALUE)


def given(pipeline):
    seen = []
    sp.run(pipeline | sp.node(lambda data: seen.append(only(data))))
    (value,) = seen
    return value


def split(data):
    data.add([n for n in only(data) if n % 2 == 0], "even")
    data.add([n for n in only(data) if n % 2], "odd")


@pytest.mark.parametrize("batch_size", [1, 2, 100])
def test_a_bounded_input_comes_whole_and_in_one_form(batch_size):
    def whole(source):
        return given(sp.read.from_iterable(source, batch_size=batch_size))

    assert whole([{"a": 1}]) == [{"a": 1}]
    assert whole([[1], [2], [3]]) == [[1], [2], [3]]
    assert whole([]) == []
    assert whole(np.arange(6).reshape(3, 2)).tolist() == [[0, 1], [2, 3], [4, 5]]
    table = pl.DataFrame({"a": [1, 2, 3]})
    assert whole(table).equals(table)
    assert whole(table.to_arrow()).equals(table)
    assert whole(table.to_pandas()).equals(table.to_pandas())
    assert whole(table.clear()).schema == table.schema


@pytest.mark.parametrize("checkpoint", [None, "state"])
@pytest.mark.parametrize(
    "value", [[{"a": 1}], {"a": []}, Model(), pd.DataFrame({"a": [1]}), np.ones(3)], ids=type
)
def test_every_branch_gets_the_very_same_object(value, checkpoint):
    source, seen = sp.node(lambda data: value, name="source"), []
    passing = source | sp.node(only)
    ends = [
        each | sp.node(lambda data: seen.append(only(data)), name=f"end {number}")
        for number, each in enumerate([source, source["data"], passing, passing])
    ]
    sp.run(ends, source | sp.write.to_variable("out"), checkpoint=checkpoint)
    assert [each is value for each in seen] == [True] * 4


def test_an_ordinary_step_cannot_change_what_a_node_is_given():
    source, seen = sp.node(lambda data: [{"a": 1}]), []
    spoil = sp.each(lambda row: row.update(a=2) or row) | sp.write.to_variable("out")
    sp.run(source | spoil, source | sp.node(lambda data: seen.append(only(data))))
    assert seen == [[{"a": 1}]]


def test_a_value_stays_whole_through_ordinary_steps():
    model = Model()
    assert given(sp.node(lambda data: model) | sp.link()) is model
    assert given(sp.node(lambda data: [1, 2]) | sp.map(len)) == 2


def test_each_key_is_a_named_output():
    parts = numbers() | sp.node(split)
    run = sp.run(
        parts["even"] | sp.write.to_variable("even"),
        parts["odd"] | sp.node(lambda data: data.get_upstream_data()) | sp.write.to_variable("odd"),
    )
    assert run.variables["even"] == [0, 2, 4]
    assert run.variables["odd"] == [{"odd": [1, 3]}]
    counts = [(each.rows_in, each.rows_out, each.held) for each in run.report.values()]
    assert counts == [(5, 5, 0), (5, 5, 0), (3, 3, 0), (2, 1, 0), (1, 1, 0)]


@pytest.mark.parametrize("per_batch", [False, True])
@pytest.mark.parametrize("key", ["evens", None])
def test_a_key_that_is_never_added_is_an_error(key, per_batch):
    parts = numbers() | sp.node(split, per_batch=per_batch)
    message = f"never added the key '{key or 'data'}'; it added 'even', 'odd'"
    with pytest.raises(sp.PipelineError, match=message):
        sp.run((parts[key] if key else parts) | sp.write.to_variable("out"))
    with pytest.raises(sp.PipelineError, match="never added the key 'evens'; it added 'even'"):
        sp.run(parts["evens"] | sp.node(only))


def test_inputs_are_named_after_their_steps_or_keywords():
    parts, unnamed = numbers() | sp.node(split), lambda: sp.read.from_iterable([1])
    checked = numbers(name="more") | sp.where(bool, name="check")
    inputs = sp.gather(parts["odd"], parts["even"], checked["rejected"], unnamed(), unnamed())
    node = sp.node(lambda data: data.get_upstream_data(rtype=data.INSTANCE_KEY_VALUE))
    (found,) = (numbers(1, "left") | sp.link() | inputs | node).rows()
    assert found.pop("check").keys() == {"rejected"}
    assert found == {
        "left": {"data": [0]},
        "split": {"odd": [1, 3], "even": [0, 2, 4]},
        "from_iterable()": {"data": [1]},
        "from_iterable() #2": {"data": [1]},
    }


def test_a_fragment_of_nodes_is_reusable():
    scale = sp.gather(factor=sp.node(lambda data: 10))
    product = sp.node(lambda data: sum(data.get("split")) * data.get("factor"))
    fragment = sp.node(split)["odd"] | scale | product
    assert [list((numbers(count) | fragment).rows()) for count in (2, 4)] == [[10], [40]]


def test_a_long_chain_of_diamonds_is_built_and_run_in_linear_time():
    last = sp.node(lambda data: 1)
    for _ in range(40):
        add = sp.node(lambda data: data.get("a") + data.get("b"))
        last = sp.gather(a=last | sp.node(only), b=last | sp.node(only)) | add
    assert list(last.rows()) == [2**40]


def test_an_object_is_copied_for_each_run_and_may_be_async():
    @dataclass
    class Counter:
        calls: int = 0

        async def run(self, data):
            self.calls += 1
            return self.calls

    node = sp.node(Counter())
    assert list(node.rows()) == list(node.rows()) == [1]


@pytest.mark.parametrize("checkpoint", [None, "state"])
def test_data_is_freed_after_its_last_consumer(checkpoint):
    made, alive = {}, []

    def make(data):
        for key in ("used", "popped", "unwanted"):
            data.add(model := Model(), key)
            made[key] = weakref.ref(model)

    def note():
        alive.append(sorted(key for key, reference in made.items() if reference()))

    def pop(data):
        note()
        data.get("popped", pop=True)
        note()

    source = sp.node(make, version=1)
    first = source["used"] | sp.node(lambda data: note(), name="first")
    second = sp.gather(first, source["used"], popped=source["popped"]) | sp.node(pop)
    run = sp.run(second | sp.node(lambda data: note(), name="last"), checkpoint=checkpoint)
    assert alive == [["popped", "used"], ["popped", "used"], ["used"], []]
    assert run.report["last"].held == 0


def test_terminate_skips_later_nodes_and_leaves_their_files_alone():
    def check(data):
        data.add(["nothing to do"], "note")
        data.terminate()

    Path("result.jsonl").write_text("yesterday's\n")
    checked = numbers() | sp.node(check)
    sp.run(
        checked["note"] | sp.write.to_file("note.txt"),
        checked | sp.node(lambda data: 1 / 0) | sp.write.to_json("result.jsonl"),
        checked["rows"] | sp.write.to_json("rows.jsonl"),
    )
    assert Path("note.txt").read_text() == "nothing to do\n"
    assert Path("result.jsonl").read_text() == "yesterday's\n"
    assert not Path("rows.jsonl").exists()


@pytest.mark.parametrize("on_error", [None, "dead_letter"])
def test_a_failure_on_whole_input_stops_the_run(on_error):
    with pytest.raises(ZeroDivisionError) as raised:
        sp.run(numbers() | sp.node(lambda data: 1 / 0, name="ratio"), on_error=on_error)
    assert "in step 'ratio'" in raised.value.__notes__[0]


def test_looks_plans_and_test_runs():
    parts = numbers(100) | sp.node(split)
    total = parts["odd"] | sp.node(lambda data: {"sum": sum(only(data))}, name="total")
    assert total.fetch(1).rows() == [(2500,)]
    assert parts["even"].count() == 50
    assert "node(split)" in total.explain() and "total" in total.explain(format="mermaid")
    run = sp.run(total | sp.write.to_json("out"), test=True, test_rows=4)
    assert run.samples["total"] == [{"sum": 4}]
    assert not Path("out").exists()
    assert sp.run(total | sp.node(only), test=True, test_rows=4).samples["total"] == [{"sum": 4}]


def test_each_scenario_has_its_own_call_and_its_own_copy_of_an_unforked_model():
    model = Model()
    model.weight = 3
    cases = numbers() | sp.link(scenarios=["low", "high"])

    def judge(data):
        data.get("model").weight += 1
        return {"case": data.md["scenario"], "weight": data.get("model").weight}

    found = (sp.gather(cases, model=sp.node(lambda data: model)) | sp.node(judge)).fetch()
    assert sorted(found.select("case", "weight").rows()) == [("high", 4), ("low", 4)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sp.node(3), "a function, or an object with a run method"),
        (lambda: sp.node(Model), "not its class"),
        (lambda: sp.node(lambda: 1), "with one DataObject"),
        (lambda: sp.gather(), "needs a pipeline"),
        (lambda: sp.gather([1]), "to bring in a plain value"),
        (lambda: sp.gather(numbers(), numbers()) | sp.node(only), "two inputs are called"),
        (lambda: (sp.gather(numbers()) | sp.map(len)).count(), "must come straight after"),
        (lambda: sp.node(lambda data: data.add("key", [1])).count(), "the value and then a key"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises(sp.PipelineError, match=message):
        mistake()


def test_a_failure_after_a_node_with_no_reader_stops_the_run():
    with pytest.raises(ZeroDivisionError):
        (sp.node(lambda data: [1, 0]) | sp.each(lambda n: 1 / n)).fetch()
