"""`pivot` and `unpivot`."""

import re

import pandas as pd
import polars as pl
import pytest

import sp
from sp.operators.table import pages
from sp.operators.table import pivot as pivoting
from sp.table import pivot, unpivot
from tests.flights import FLIGHTS
from tests.support import output, served
from tests.table.support import agrees, assert_same, duck, keeps_promises, random_table

CELLS = pl.DataFrame({"k": ["b", "a", "a", "b"], "c": [10, 10, 9, None], "v": [1, 2, 3, 4]})


def flights(steps):
    return sp.run(sp.read.from_csv(FLIGHTS) | steps | sp.write.to_variable("out")).variables["out"]


def by_duckdb(table, index):
    query = f"PIVOT t ON n IN (0, 1, 2, 3) USING sum(x) AS sum, min(day) AS min GROUP BY {index}"
    return duck(f"{query} ORDER BY {index}", t=table)


def four_labels(seed, size):
    return random_table(seed, size).with_columns(n=pl.col("n").fill_null(0) % 4)


def test_pivot_equals_duckdb():
    table = four_labels(1, 100)
    step = pivot("n", by=["g", "day"], agg={"sum": "sum(x)", "min": "min(day)"})
    agrees(step, table, by_duckdb(table, "g, day"))


def test_pivot_equals_pandas_on_the_flights():
    expected = pd.read_csv(FLIGHTS).pivot_table("arr_delay", "dest", "carrier", "mean")
    got = flights(
        sp.filter("arr_delay IS NOT NULL") | pivot("carrier", by="dest", agg="avg(arr_delay)")
    )
    assert_same(got, sp.tables.to_table(expected))


def test_pivot_of_more_rows_than_memory(little_memory):
    table = four_labels(2, 600).with_columns(pl.col("id") // 3)
    step = pivot("n", by="id", agg={"sum": "sum(x)", "min": "min(day)"})
    assert_same(output(step, table, 100), by_duckdb(table, "id"))


def test_pivot_with_a_crash_anywhere(monkeypatch):
    monkeypatch.setattr(pages, "WORK_BYTES", 100)
    assert keeps_promises(pivot("c", by="k", value_columns="v"), CELLS) == [
        {"k": "a", "9": 3, "10": 2, "null": None},
        {"k": "b", "9": None, "10": 1, "null": 4},
    ]


def test_pivot_with_no_groups_or_no_rows():
    assert output(pivot("k", agg="sum(v)"), CELLS).to_dicts() == [{"a": 5, "b": 5}]
    assert output(pivot("c", by="k", value_columns=["v"]), CELLS).columns[1] == "9_v"
    assert output(pivot("c", by="k", value_columns="v"), CELLS.clear()).columns == ["k"]
    assert output(pivot("k", value_columns="v", labels=["a"]), CELLS.clear()).shape == (0, 1)


def test_labels_fix_the_columns_of_every_window():
    step = pivot("k", agg="sum(v)", labels=["b", "z", "a"])
    run = served(sp.window.count(1) | step)
    run.publish("in", [{"k": "a", "v": 1}, {"k": "b", "v": 2}])
    assert run.variables["out"].rows() == [(None, None, 1), (2, None, None)]
    assert step.output_schema([CELLS.schema], None) == run.variables["out"].schema
    assert pivot("k", agg="sum(v)").output_schema([CELLS.schema], None) is None


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (pivot("k", value_columns="v"), "2 rows have {'k': 'a'}; in place of value_columns="),
        (pivot("k", agg="sum(v)", labels=["a"]), "'k' is 'b', which labels= lacks"),
        (pivot("k", by="a", agg="sum(v)"), "two columns would be named 'a'"),
        (pivot("v", agg="sum(v)"), "'v' would make more than 3 columns"),
        (unpivot(["v", "k"]), "'k' is String, and the columns before it are Int64"),
        (unpivot("v", variable_column="k"), "there is a column 'k' already"),
        (unpivot(bool), "no column to unpivot"),
        (unpivot(["half", "big"]), "would change a value"),
    ],
)
def test_what_would_lose_a_value_is_an_error(step, message, monkeypatch):
    monkeypatch.setattr(pivoting, "MOST_COLUMNS", 3)
    table = CELLS.with_columns(a=0, big=2**60 + 1, half=pl.lit(0.5))
    with pytest.raises(sp.DataError, match=re.escape(message)):
        output(step, table)


def test_unpivot_equals_duckdb():
    table = random_table(3, 60)
    expected = duck(
        "SELECT id, g, day, variable, value FROM t UNPIVOT INCLUDE NULLS "
        "(value FOR variable IN (n, x)) ORDER BY id, variable",
        t=table.cast({"n": float}),
    )
    for step in (unpivot(["n", "x"]), unpivot(by=["id", "g", "day"])):
        agrees(step, table, expected)
        assert step.output_schema([table.schema], None) == expected.schema


def test_names_are_not_patterns_and_the_two_undo_each_other():
    table = pl.DataFrame({"*": [1, 2], "^a.*$": [3, None], "ab": [5, 6]})
    steps = unpivot(by="*") | pivot("variable", by="*", value_columns="value")
    assert output(steps, table).to_dict(as_series=False) == table.to_dict(as_series=False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pivot("c"), "either value_columns=, or agg="),
        (lambda: pivot("c", value_columns="v", agg="sum(v)"), "either value_columns=, or agg="),
        (lambda: pivot("c", agg="v"), "must be inside an aggregate"),
        (lambda: pivot(["c", "k"], value_columns="v"), "one column"),
        (lambda: pivot("c", by="c", value_columns="v"), "cannot be both"),
        (lambda: pivot("c", value_columns="v", labels="ab"), "a list of values"),
        (lambda: unpivot("c", by="c"), "cannot be both"),
        (lambda: unpivot(variable_column="value"), "two different names"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(sp.PipelineError, match=message):
        make()


def test_a_csv_column_with_no_values_goes_with_numbers(tmp_path):
    (path := tmp_path / "plan.csv").write_text("shop,may,june\na,1,\nb,2,NA\n")
    plan = sp.read.from_csv(path)
    assert (plan | sp.table.unpivot(by="shop")).fetch()["value"].to_list() == [1, None, 2, None]
    assert (plan | sp.table.summarize(agg={"mean": "avg(june)"})).fetch().rows() == [(None,)]


def test_labels_of_another_type_are_named():
    wide = sp.table.pivot("year", agg="count(*)", labels=["2024"])
    with pytest.raises(sp.DataError, match="'year' is Int64, and labels= are String"):
        (sp.read.from_iterable([{"year": 2024}]) | wide).fetch()


@pytest.mark.parametrize("agg", ["sum", {"n": "mean"}, {"n": ("n", "sum")}, {"n": sum}])
def test_the_spelling_of_pandas_is_answered_with_that_of_sql(agg):
    with pytest.raises(sp.PipelineError, match=r'an aggregate is SQL, such as "sum\(x\)"'):
        sp.table.pivot("year", agg=agg)
