"""Fields that are null, empty or absent at first give one outcome at any batch size."""

import random
from datetime import date
from numbers import Number

import polars as pl
import pytest

import sp
from sp import table as st
from sp.operators.table import lookahead
from tests.support import output, served
from tests.table.support import keeps_promises

STEPS = [
    st.fill(value=0),
    st.fill(value="?"),
    st.fill(Number, value=0),
    st.fill(method="forward"),
    st.fill(method="mean"),
    st.fill(str, method="backward"),
    st.select("id", str),
    st.select("id", pl.List(pl.Int64)),
    st.drop(str),
    st.rename(str.upper, [str, float]),
    st.cast({int: str}),
    st.cleanse(case="upper"),
    st.replace({"x": "y", 1: 2}),
    st.format_dates(date, "%Y"),
    st.across(int, "_column * 2", into="{}2"),
    st.across(int, "coalesce(_column, 0)"),
    st.across(Number, "count(_column) OVER (ORDER BY _row)"),
    st.unpivot(int),
    st.unpivot(by=["id", str]),
    st.unique([int, str]),
    st.profile(),
    st.profile(Number),
    st.record_id() | st.fill(value=0),
]
SEEDS = 3
VALUES = [[1, 2], [1, 0.5], ["x", " y"], [True], [date(2024, 1, 1)], [[], [1]], [{}, {"k": 1}]]


def late_fields(seed):
    rng = random.Random(seed)
    rows = [{"id": at} for at in range(6)]
    for name, values in zip("abc", rng.sample(VALUES, 3), strict=True):
        seen, typed = rng.choice([0, 0, 1]), rng.randrange(5)
        for at, row in enumerate(rows[seen:], seen):
            row[name] = rng.choice([*values, *values, None]) if at >= typed else None
    return rows


def outcome(rows, batch_size, *rest):
    pipeline = sp.read.from_iterable(rows, batch_size=batch_size)
    for each in rest:
        pipeline |= each
    run = sp.run(pipeline, on_error="dead_letter")
    return run.variables, [(letter.reason, repr(letter.data)) for letter in run.dead_letters]


def with_types(table):
    return [(row, dict(table.schema)) for row in table.to_dicts()]


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_the_same_rows_types_and_failures_at_any_batch_size(step, monkeypatch):
    monkeypatch.setattr(lookahead, "MOST_ROWS", 3)
    rest = step, sp.map(with_types), sp.write.to_variable("out")
    for seed in range(SEEDS):
        rows = late_fields(f"{step!r}{seed}")
        first, *others = (outcome(rows, size, *rest) for size in (1, 4, 100))
        for variables, failures in others:
            assert (variables["out"], failures) == (first[0]["out"], first[1]), rows


@pytest.mark.parametrize("before", [(), (st.record_id(),)], ids=["records", "tables"])
def test_the_same_parquet_at_any_batch_size(before):
    empties = [{}, {"a": {}}, {"a": {"k": 1}}, {"a": {}}, {}]
    for rows in [empties, *map(late_fields, range(SEEDS * 2))]:
        found = []
        for size in (1, 4, 100):
            _, failures = outcome(rows, size, *before, sp.write.to_parquet("out.parquet"))
            table = pl.read_parquet("out.parquet")
            found.append((table.to_dicts(), table.schema, [reason for reason, _ in failures]))
        assert found == found[:1] * 3, rows


ROWS = [{"a": 1, "s": None}, {"a": None, "s": None}, {"a": 2, "s": "x"}, {"a": None, "s": None}]


TYPES_DECIDE = [
    st.fill(value=0),
    st.across(str, "coalesce(_column, '?')"),
    st.unpivot(str),
    st.drop(str),
    st.rename(str.upper, str),
    st.select(str),
]


@pytest.mark.parametrize("step", TYPES_DECIDE, ids=repr)
def test_bounded_records_give_what_their_table_gives(step):
    expected = output(step, pl.DataFrame(ROWS))
    for size in (1, 2, 3, 10):
        assert output(step, ROWS, size).equals(expected)
    assert (sp.read.from_iterable(ROWS) | step).fetch(1).equals(expected[:1])


@pytest.mark.parametrize("step", TYPES_DECIDE[:3], ids=repr)
def test_a_type_that_comes_too_late_to_change_earlier_rows_is_refused(step, monkeypatch):
    monkeypatch.setattr(lookahead, "MOST_ROWS", 2)
    rows, why = [row | {"t": "t"} for row in ROWS], r"'s' turns out to be text.*sp\.table\.cast"
    for size in (1, 2, 3, 10):
        with pytest.raises(sp.DataError, match=why):
            output(step, rows, size)
    with pytest.raises(sp.DataError, match=why):
        served(step).publish("in", rows)
    assert output(st.cast({"s": str}) | step, rows, 1).equals(output(step, pl.DataFrame(rows)))


def test_a_stream_takes_a_late_type_that_changes_nothing():
    run = served(st.across(float, "_column * 2") | st.fill(value=0))
    for rows, value in enumerate([None, 0.5, None], 1):
        run.publish("in", {"n": value})
        assert len(run.variables["out"]) == rows
    assert run.variables["out"]["n"].to_list() == [0, 1, 0]


def test_rows_that_wait_survive_crashes():
    got = keeps_promises(st.fill(value=0), [row | {"never": None} for row in ROWS[1:]])
    assert [tuple(row.values()) for row in got] == [(0, None, 0), (2, "x", 0), (0, None, 0)]


def test_rows_that_wait_are_not_late():
    def side(name, times):
        rows = [{"t": t, "k": 1, "never": None} for t in times]
        return sp.read.from_iterable(rows, batch_size=1, name=name)

    both = (side("a", [1, 2]) | st.fill(value=0)) | sp.union(side("b", [1, 30, 60, 90, 99]))
    window = sp.window.tumbling("10s", "t", time_unit="s", lateness="0s", agg={"n": "count(*)"})
    assert (both | window).fetch()["n"].to_list() == [3, 1, 1, 2]
