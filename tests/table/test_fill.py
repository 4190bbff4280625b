"""`fill`, against pandas."""

import polars as pl
import pytest

import sp
from sp.table import fill
from tests.support import output, served
from tests.table.support import agrees, keeps_promises, random_table


def by_pandas(table, columns, method):
    frame = table.to_pandas()
    groups = frame.groupby("g", dropna=False)[columns]
    if method in ("mean", "median"):
        frame[columns] = frame[columns].fillna(groups.transform(method))
    else:
        frame[columns] = groups.ffill() if method == "forward" else groups.bfill()
    return pl.from_pandas(frame).cast({"day": pl.Date})


@pytest.mark.parametrize("method", ["forward", "backward", "mean", "median"])
def test_equals_pandas(method):
    table, step = random_table(method, 100), fill(method=method, by="g")
    columns = ["n", "x"] if method.startswith("m") else ["n", "x", "day"]
    agrees(step, table, by_pandas(table, columns, method))
    assert step.output_schema([table.schema], None) == output(step, table).schema


def test_a_value_fills_the_columns_that_it_suits():
    table = random_table(1, 50)
    agrees(fill(value=0), table, table.with_columns(pl.col("n", "x").fill_null(0)))
    expected = table.with_columns(pl.col("g").fill_null("?"), pl.col("n").fill_null(0.5))
    agrees(fill({"g": "?", "n": 0.5}), table, expected)


def test_a_column_keeps_its_type_if_the_value_fits():
    schema = {"a": pl.Int8, "b": pl.Float32, "c": pl.Enum(["x"]), "d": pl.Categorical}
    table = pl.DataFrame([(1, 0.1, "x", "x"), (None,) * 4], schema, orient="row")
    for step in fill({"a": 7, "b": 0, "c": "x", "d": "y"}), fill(method="forward"):
        assert (got := output(step, table, 1)).schema == table.schema
        assert len(got.drop_nulls()) == 2
    assert output(fill({"a": 300, "c": "y"}), table)["a", "c"].row(1) == (300, "y")


def test_forward_goes_on_across_batches_and_crashes():
    rows = [{"k": 1, "v": "a"}, {"k": 2}, {"k": 1, "v": None}, {"k": 2, "v": "b"}, {"k": 2}]
    step = fill("v", method="forward", by="k")
    assert [row["v"] for row in keeps_promises(step, rows)] == ["a", None, "a", "b", "b"]
    run = served(step)
    for row in rows:
        run.publish("in", row)
    assert run.variables["out"]["v"].to_list() == ["a", None, "a", "b", "b"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fill("a", value="none"), "cannot fill the column 'a', which is Int64, with 'none'"),
        (fill("a", method="mean"), "would change a value"),
        (fill("b", method="median"), "'b' is text, which has no average"),
    ],
)
def test_no_value_is_changed_to_make_room(step, message):
    with pytest.raises(sp.DataError, match=message):
        output(step, pl.DataFrame({"a": [2**60 + 1, None], "b": "x"}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fill(0), r"fill\(value=0\)"),
        (lambda: fill("a"), "takes one of"),
        (lambda: fill(value=0, method="mean"), "takes one of"),
        (lambda: fill(method="ffill"), "must be one of 'forward'"),
        (lambda: fill(value=0, by="a"), "goes with method="),
        (lambda: fill({"a": None}), "cannot fill with None"),
        (lambda: served(fill(method="backward")), "needs all its rows"),
    ],
)
def test_mistakes_are_refused_at_once(make, message):
    with pytest.raises(sp.PipelineError, match=message):
        make()
