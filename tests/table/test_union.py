import pandas as pd
import polars as pl
import pytest

import sp
from sp.table import union
from tests.flights import FLIGHTS, WEATHER
from tests.support import output, served
from tests.table.support import agrees, assert_same, duck, random_table

FIRST = random_table(1, 90).drop("day")
SECOND = random_table(2, 400).select("day", "id", n="x")


def side(rows, name="other"):
    return sp.read.from_iterable(rows, batch_size=30, name=name)


def test_by_name_equals_duckdb(little_memory):
    expected = duck("FROM a UNION ALL BY NAME FROM b UNION ALL BY NAME FROM a", a=FIRST, b=SECOND)
    step = union(side(SECOND), side(FIRST, "third"))
    agrees(step, FIRST, expected)
    schemas = [FIRST.schema, SECOND.schema, FIRST.schema]
    assert step.output_schema(schemas, None) == output(step, FIRST).schema


def test_by_position_equals_duckdb():
    other = SECOND.select(a="id", b=pl.lit("b"), c="n", d="id")
    agrees(
        union(side(other), by_position=True),
        FIRST,
        duck("FROM a UNION ALL FROM b", a=FIRST, b=other),
    )
    with pytest.raises(sp.DataError, match="as many columns"):
        output(union(side(SECOND), by_position=True), FIRST)


def test_the_flights_then_the_weather():
    both = union(sp.read.from_csv(FLIGHTS), sp.read.from_csv(WEATHER))
    run = sp.run(both | sp.write.to_variable("out"))
    expected, shown = pd.concat(map(pd.read_csv, (FLIGHTS, WEATHER))), ["origin", "flight", "temp"]
    assert run.variables["out"].columns == list(expected.columns)
    assert_same(run.variables["out"][shown], pl.from_pandas(expected[shown]))
    assert run.report["table.union()"].held == 0


@pytest.mark.parametrize(("first", "message"), [("1", "String in some"), (2**60 + 1, "change a")])
def test_no_value_is_changed(first, message):
    with pytest.raises(sp.DataError, match=message):
        output(union(side([{"a": 0.5}])), [{"a": first}])


@pytest.mark.parametrize(("by_position", "row"), [(True, {"a": 3}), (False, {"a": None, "b": 3})])
def test_a_continued_run_keeps_the_columns(by_position, row):
    second = [{"b": 2}]
    assert (
        output(union(side(second), by_position=by_position), [{"a": 1}], checkpoint="state").height
        == 2
    )
    step = union(side([*second, {"b": 3}]), by_position=by_position)
    assert output(step, [{"a": 1}], checkpoint="state").to_dicts() == [row]


def test_empty_inputs():
    assert output(union(side([{"a": 1}]), by_position=True), []).to_dicts() == [{"a": 1}]
    assert not len(output(union(side([])), []))


def test_endless_inputs_pass_as_they_come():
    run = served(union(sp.read.from_callback("other")) | sp.table.select("a"))
    run.publish("in", {"a": 1})
    run.publish("other", {"b": 2})
    assert run.variables["out"].rows() == [(1,), (None,)]
    run.stop()
    with pytest.raises(sp.PipelineError, match=r"sp\.table\.rename"):
        served(union(side(FIRST), by_position=True))
