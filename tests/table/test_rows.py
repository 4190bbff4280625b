"""`route`, `validate`, `head`, `tail`, `sample` and `record_id`."""

from collections import Counter

import polars as pl
import pytest

import sp
from sp.table import head, record_id, route, sample, tail, validate
from tests.support import output, served
from tests.table.frames import equals_pandas, flights, outcome, outputs
from tests.table.support import duck, random_table

NUMBERS = pl.DataFrame({"n": range(7)})


def numbers(rows):
    return [row["n"] for row in sp.batches.records(rows)]


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_route_equals_duckdb(batch_size):
    table = random_table(1, 100)
    step = route({"a": "n > :least", "b": "x < 0"}, values={"least": 9})
    got, counts = outputs(step, table, batch_size)
    branch = "CASE WHEN n > 9 THEN 'a' WHEN x < 0 THEN 'b' ELSE 'unmatched' END"
    for name in step.outputs:
        assert got[name] == duck(f"FROM t WHERE {branch} = '{name}'", t=table).to_dicts()
    assert got["main"] == sorted(got["a"] + got["b"], key=lambda row: row["id"])
    assert counts.filtered == len(got["unmatched"])


def test_a_later_rule_cannot_fail_on_a_row_that_was_taken():
    step = route({"word": "v = 'x'", "large": "v::INT > 1"})
    passed, (reason,) = outcome(step, ["x", "2", "y", "0"])
    assert passed == ["x", "2"]
    assert "cannot evaluate" in reason


def test_validate_equals_duckdb():
    table = flights()[::20]
    got, counts = outputs(validate({"left": "dep_time > 0", "near": "distance < 2000"}), table, 500)
    reason = (
        """concat_ws('; ', if(dep_time > 0, NULL, 'left'), if(distance < 2000, NULL, 'near'))"""
    )
    expected = duck(f"SELECT *, {reason} AS reason FROM t", t=table)
    assert got["rejected"] == expected.filter(pl.col("reason") != "").to_dicts()
    assert got["main"] == expected.filter(reason="").drop("reason").to_dicts()
    assert counts.filtered == len(got["rejected"])


def test_a_rule_that_cannot_be_evaluated_is_broken():
    step = validate({"small": "v::INT < 5"})
    got, _ = outputs(step, [{"v": text} for text in "1x29"])
    assert got["main"] == [{"v": "1"}, {"v": "2"}]
    assert [row["reason"][:13] for row in got["rejected"]] == ["small (cannot", "small"]
    assert step.output_schema([{"v": pl.String}], "rejected") == {
        "v": pl.String,
        "reason": pl.String,
    }


def test_an_invalid_row_stops_the_run_unless_it_has_somewhere_to_go():
    with pytest.raises(sp.DataError, match="a row breaks 'small': n = 5"):
        output(validate({"small": "n < 5", "whole": "n >= 0"}), NUMBERS)
    assert outcome(validate({"small": "v < 5"}), [1, 9, None, 2])[0] == [1, 2]


def test_added_columns_overwrite_nothing():
    with pytest.raises(sp.DataError, match="already is a column 'n'"):
        output(record_id("n"), NUMBERS)
    with pytest.raises(sp.DataError, match="already is a column 'n'"):
        outputs(validate({"small": "n < 5"}, reason_column="n"), NUMBERS)


@pytest.mark.parametrize("n", [1, 12_345, 10**6])
def test_head_and_tail_equal_pandas(n):
    equals_pandas(head(n), lambda frame: frame.head(n))
    equals_pandas(tail(n), lambda frame: frame.tail(n))


@pytest.mark.parametrize("step", [head(0), tail(0), sample(0), sample(frac=0)], ids=repr)
def test_no_rows(step):
    got, counts = outputs(step, NUMBERS)
    assert (got["main"], counts.filtered, counts.held) == ([], 7, 0)


def test_a_sample_is_even_and_depends_on_its_seed(little_memory):
    table = pl.DataFrame({"n": range(20_000)})
    for make in (lambda seed: sample(2000, seed=seed), lambda seed: sample(frac=0.1, seed=seed)):
        first, again, other = (
            numbers(output(make(seed), table, size))
            for seed, size in [(1, 999), (1, 9999), (2, 9999)]
        )
        assert first == again == sorted(set(first))
        assert 140 < len({*first} & {*other}) < 260
        for part in (lambda n: n // 2000, lambda n: n % 10):
            assert [140 < count < 260 for count in Counter(map(part, first)).values()] == [
                True
            ] * 10
    assert len(output(sample(2000), table)) == 2000
    assert output(sample(99), NUMBERS).equals(NUMBERS)


@pytest.mark.parametrize(("step", "expected"), [(head(2), [0, 1, 3, 4]), (tail(1), [2, 5])])
def test_each_window_by_itself(step, expected):
    run = served(sp.window.count(3) | step)
    run.publish("in", NUMBERS)
    assert numbers(run.variables["out"]) == expected


@pytest.mark.parametrize("step", [sample(1), sample(frac=1 / 3)], ids=repr)
@pytest.mark.parametrize(
    "window", [sp.window.count(3), sp.window.tumbling("3s", "n", time_unit="s")]
)
def test_each_window_has_a_sample_of_its_own(window, step):
    table = pl.DataFrame({"n": range(180)})
    got = numbers(output(window | step, table))
    assert got == numbers(output(window | step, table, 7))
    assert [8 < count < 33 for count in Counter(n % 3 for n in got).values()] == [True] * 3
