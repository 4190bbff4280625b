"""The expression language, against DuckDB."""

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import sp
from sp.operators.sql.functions import FUNCTIONS
from sp.operators.sql.parser import parse_expression
from sp.operators.sql.tree import Call, walk
from sp.read import Message, from_iterable
from sp.write import to_variable
from tests.support import output, served
from tests.time.support import answer, assert_same, rows

_rng = random.Random(0)
_CHOICES = {
    "i": [-7, -1, 0, 2, 5, 1250],
    "j": [-3, 1, 2],
    "f": [-2.5, 0.125, 0.5, 1.5, 30.0],
    "s": ["", "a", " Ab_c ", "x.y,z", "naïve%"],
    "n": ["12", "-3", "0"],
    "b": [True, False],
    "t": [datetime(2024, 2, 29, 23, 59, 58), datetime(1969, 12, 31, 1, 2, 3)],
    "d": [Decimal("1.25"), Decimal("-0.10")],
}
RECORDS = [
    {"id": id, **{name: _rng.choice([None, *options]) for name, options in _CHOICES.items()}}
    for id in range(40)
]
EXPRESSIONS = [
    "i + j * 2 - f", "-i", "i / j", "i % j", "f % j", "abs(i)", "sign(i)", "round(f)",
    "round(f, 2)", "round(i, -2)", "floor(f)", "ceil(f)", "sqrt(abs(f))", "exp(j)", "ln(abs(f))",
    "log10(abs(f))", "log2(abs(j))", "power(f, j)", "sin(f)", "cos(f)", "isnan(f)", "isinf(f)",
    "d * d", "d * 1.1", "d + i", "d > 0.5", "i = j", "i <> j", "i < f", "i <= 2", "s > 'a'",
    "i >= j", "i IS NULL", "s IS NOT NULL",
    "b IS TRUE", "i IS DISTINCT FROM j", "i IS NOT DISTINCT FROM j",
    "b AND i > 0", "b OR i > 0 OR j > 1", "NOT b", "i BETWEEN j AND 5", "i NOT BETWEEN 0 AND 2",
    "i IN (2, 5)", "i NOT IN (2, NULL)", "f IN (30, 0.5)", "i IN (j, 5)", "s IN ('a', '')",
    "t IN ('2024-02-29 23:59:58')", "s LIKE '%b_c%'", "s NOT LIKE 'x.%'", "s ILIKE 'A'",
    "CASE WHEN i > 2 THEN 'big' WHEN i > 0 THEN 'small' END", "CASE j WHEN 1 THEN i ELSE 0 END",
    "if(b, i, j)", "coalesce(i, j, 0)", "ifnull(s, 'none')", "nullif(i, 2)", "greatest(i, j, 0)",
    "least(i, j)", "CAST(n AS INT) + 1", "n::DOUBLE", "CAST(i AS TEXT)", "CAST(b AS INT)",
    "CAST(d AS INT)", "TRY_CAST(s AS INT)", "CAST(n AS DECIMAL(9, 2))", "CAST(t AS DATE)",
    "CASE WHEN s = '' THEN CAST('0' || s AS INT) END", "s || n", "concat(s, '-', i)", "length(s)",
    "lower(s)", "upper(s)", "trim(s)", "ltrim(s)", "rtrim(s)", "contains(s, '.')",
    "starts_with(s, 'x')", "ends_with(s, '%')", "replace(s, '.', '$0')", "regexp_matches(s, '^.$')",
    "regexp_extract(s, 'a.')", "regexp_extract(s, '(?i)(a)(b)?', 2)",
    "regexp_extract(s, 'x|(.)', 1)",
    r"regexp_replace(s, '(a)(.)', '\2\1')", "left(s, 2)", "right(s, 2)", "substring(s, 2, 3)",
    "substring(s, 3)", "split_part(s, ',', 2)", "year(t)", "quarter(t)", "month(t)", "week(t)",
    "day(t)", "isodow(t)", "hour(t)", "minute(t)", "EXTRACT(second FROM t)",
    "epoch(t)", "epoch_ms(t)", "epoch_ms(i)", "epoch(to_timestamp(f))", "t + INTERVAL 5 MINUTE",
    "t - TIMESTAMP '2020-01-01 00:00:00'", "t > '2000-01-01'", "t >= DATE '2024-02-29'",
    "epoch(t - (t - INTERVAL '2 days'))", "date_trunc('hour', t)", "EXTRACT(dow FROM t)",
    "strftime(t, '%Y/%m/%d %H:%M')", "CAST(t AS TEXT)", "CAST(d AS DECIMAL(9, 1))",
    "split_part(s, ',', 0)", "replace(s, '', 'x')", "'2024-01-01T23:30:00-05:00'::DATE",
]  # fmt: skip


def select(expression, records, batch_size=1000, **options):
    steps = sp.sql(f"SELECT {expression} AS r FROM $1", **options)
    return [row["r"] for row in rows(output(steps, records, batch_size))]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_equals_duckdb_in_a_table_and_row_by_row(expression):
    expected = answer(f"SELECT id, {expression} FROM r", r=RECORDS)
    assert_same(list(enumerate(select(expression, pl.DataFrame(RECORDS)))), expected)
    assert_same(list(enumerate(select(expression, RECORDS, 1))), expected)


def test_every_function_is_compared():
    used = {
        node.name for node in walk(map(parse_expression, EXPRESSIONS)) if isinstance(node, Call)
    }
    assert FUNCTIONS.keys() - used == {"timezone"}


def test_times_may_be_text_and_have_zones():
    records = [{"t": "2024-07-01T02:30:00+02:00", "u": datetime(2024, 7, 1, tzinfo=UTC)}]
    assert select("hour(timezone('America/New_York', t))", records) == [20]
    assert select("t - u", records) == [timedelta(minutes=30)]
    assert select("u = :day", records, values={"day": date(2024, 7, 1)}) == [True]


def test_division_by_zero_is_null():
    assert select("coalesce(1 / i, 1 % i, -1)", [{"i": 0}]) == [-1]


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize(
    ("condition", "bad", "message"),
    [
        ("v * v > 0", 2**62, "does not fit Int64"),
        ("-v < 0", -(2**63), "does not fit Int64"),
        ("v > 0", "1", "cannot mix a number and text"),
        ("CAST(v AS INT) > 0", "x", "does not fit Int64"),
        ("v > 0", object(), "no column type holds"),
    ],
)
def test_a_row_that_cannot_be_evaluated_fails_alone(condition, bad, message, batch_size):
    records = [{"v": 1}, {"v": bad}, {"v": 2}]
    pipeline = (
        from_iterable(records, batch_size=batch_size) | sp.filter(condition) | to_variable("o")
    )
    run = sp.run(pipeline, on_error="dead_letter")
    assert run.variables["o"] == [{"v": 1}, {"v": 2}]
    assert [letter.position["offset"] for letter in run.dead_letters] == [1]
    with pytest.raises(sp.DataError, match=message):
        sp.run(pipeline)


@dataclass
class Trade:
    size: int


@pytest.mark.parametrize(
    "make",
    [
        lambda sizes: [Trade(size) for size in sizes],
        lambda sizes: pl.DataFrame({"size": sizes}),
        lambda sizes: pd.DataFrame({"size": sizes}),
    ],
)
def test_a_filter_passes_on_what_it_was_given(make):
    checked = from_iterable(make([50, 500])) | sp.filter("size > 100")
    shown = sp.map(lambda data: (type(data), len(data)))
    run = sp.run(checked | shown | to_variable("a"), checked["rejected"] | shown | to_variable("b"))
    assert run.variables == {"a": [(type(make([1])), 1)], "b": [(type(make([1])), 1)]}


def test_columns_may_be_quoted_nested_or_the_record_itself():
    record = {"a b": 1, "^c$": 2, "*": 3, "order": {"total": 4}}
    for batch in ([record], pl.DataFrame([record])):
        assert select('[a b] + "^c$" + [*] + "order".total', batch) == [10]
    assert output(sp.filter("value > 1"), range(3)) == [2]
    assert len(output(sp.filter("value.n = 1"), [Message({"n": 1}), Message(tombstone=True)])) == 1


def test_values_stay_values():
    sly = "x' OR '1' = '1"
    records = [{"s": "x"}, {"s": sly}]
    assert output(sp.filter("s = :name", values={"name": sly}), records) == records[1:]
    assert output(sp.filter("s IN :names", values={"names": {"x", "s"}}), records) == records[:1]


@pytest.mark.parametrize("records", [[{"size": 1}], [Trade(1)], pl.DataFrame({"size": [1]})])
@pytest.mark.parametrize(
    "step",
    [sp.filter("sise > 0"), sp.window.count(1, agg={"n": "sum(sise)"}), sp.stats.ema("sise", 1)],
    ids=repr,
)
def test_an_unknown_column_is_named_with_the_nearest_match(step, records):
    with pytest.raises(sp.DataError, match="no field 'sise'; did you mean 'size'"):
        output(step, records)


def test_a_field_that_some_records_lack_is_null_at_any_batch_size():
    records = [{"a": 1}, {"a": 2, "discount": 5}, {"a": 3}]
    assert sp.testing.check(sp.filter("discount > 0"), records) == [records[1]]


def test_a_field_that_no_record_has_fails_the_run_at_its_end():
    pipeline = from_iterable([{"a": 1}]) | sp.filter("discount > 0") | sp.write.to_json("out")
    with pytest.raises(sp.DataError, match=r"no field 'discount'; there are \['a'\]"):
        sp.run(pipeline)
    assert not Path("out").exists()


def test_an_endless_stream_must_show_a_field_once_unless_it_is_marked_optional():
    with served(sp.filter("discount > 0"), checkpoint="state") as run:
        with pytest.raises(sp.DataError, match=r"coalesce\(discount, NULL\)"):
            run.publish("in", {"a": 1})
        run.publish("in", {"discount": 1})
    with served(sp.filter("discount > 0"), checkpoint="state") as run:
        run.publish("in", {"a": 1})
    served(sp.filter("coalesce(discount, 0) = 0")).publish("in", {"a": 1})
    assert sp.variables["out"] == [{"a": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("uper(s) = 'A'", "no function 'uper'; did you mean 'upper'"),
        ("upper(s, 1)", "takes 1 arguments, not 2"),
        ("size >", "not valid"),
        ("\n    size\n    >\n", "the SQL 'size >': it is not valid"),
        ("a + " * 60, r"a \+ \.\.\.': it is not valid"),
        ("regexp_extract('a', '(a)', 2) = 'a'", "the pattern has no group 2"),
        ("'open", "not valid"),
        ("a; b", "one expression"),
        ("sum(size) > 1", "sum is an aggregate"),
        ("size > :lest", "has no 'lest'; did you mean 'least'"),
        ("a IN (SELECT 1)", "not supported"),
        ("CAST(a AS GEOGRAPHY) = 1", "no type 'geography'"),
        (f"CAST(a AS DECIMAL(9, {'9' * 5000})) = 1", "no type 'decimal"),
        (f"round(1, {2**62}) = 1", "places from -38 to 38"),
        (f"round(1, -{2**62}) = 1", "places from -38 to 38"),
        ("1 + 'a' > 0", "expected a number, not text"),
        ("(" * 5000 + "a" + ")" * 5000, "nested too deep"),
        ("a" + " + 1" * 200, "nested more than 100 deep"),
        ("a" * 100_001, "longer than 100,000"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_sql_is_refused_at_once(text, message):
    with pytest.raises(sp.PipelineError, match=message):
        sp.filter(text, values={"least": 1})


def test_a_long_chain_of_conditions_is_not_nesting():
    assert output(sp.filter(" OR ".join(f"value = {n}" for n in range(300))), [299, 300]) == [299]


def test_a_numbers_text_does_not_depend_on_its_neighbours():
    assert select("'p' || x", [{"x": 1}, {"x": 2.5}, {"x": 3}]) == ["p1", "p2.5", "p3"]
    assert select("x::TEXT", [{"x": Decimal("1.5")}, {"x": Decimal("0.125")}]) == ["1.5", "0.125"]


def test_narrow_types_mean_what_they_show():
    table = pl.DataFrame(
        {"f": pl.Series([0.1], dtype=pl.Float32), "i": pl.Series([-128], dtype=pl.Int8)}
    )
    assert select("f = 0.1 AND i % 3 = -2 AND i * i = 16384", table) == [True]


def test_an_operand_that_is_used_twice_is_worked_out_once():
    assert select("value" + " % 7" * 60, [-9]) == [-2]
    branches = " ".join(f"WHEN value = {n} THEN value + {n}" for n in range(300))
    assert select(f"CASE {branches} END", [299]) == [598]


@pytest.mark.parametrize("batch_size", [1, 50])
def test_dividing_by_a_constant_is_exact(batch_size):
    table = pl.DataFrame({"x": [3.0, 49.0] * 25})
    got = output(sp.sql("SELECT x / 10, x % 49.0, 1 / 10 + 0 * x FROM $1"), table, batch_size)
    assert got.rows() == [(0.3, 3.0, 0.1), (4.9, 0.0, 0.1)] * 25
