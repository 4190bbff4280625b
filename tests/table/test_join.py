"""`join`: its answers, in memory and spilled."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import sp
from sp.operators.table import pages, pairing
from sp.table import join
from tests.flights import FLIGHTS, WEATHER
from tests.support import output, served
from tests.table.support import agrees, assert_same, duck, keeps_promises, random_table

LEFT, RIGHT = random_table("left", 120), random_table("right", 40).select("id", "g", "n", "x")


def side(rows, batch_size=16, name="right"):
    return sp.read.from_iterable(rows, batch_size=batch_size, name=name)


def outputs(left, step, batch_size=50, **options):
    joined = sp.read.from_iterable(left, batch_size=batch_size) | step
    wired = {"main": joined, "left": joined["left"], "right": joined["right"]}
    return sp.run([each | sp.write.to_variable(name) for name, each in wired.items()], **options)


def expected(left, right, on, how):
    own = [f"coalesce(l.{n}, r.{n}) AS {n}" if n in on else f"l.{n}" for n in left.columns]
    other = [f"r.{n} AS {n}_right" for n in right.columns if n not in on]
    condition = " AND ".join(f"l.{name} = r.{name}" for name in on) or "true"
    query = f"SELECT {', '.join(own + other)} FROM l {how} JOIN r ON {condition}"
    return duck(f"{query} ORDER BY l.id, r.id", l=left, r=right)


@pytest.fixture
def spilling(little_memory, monkeypatch):
    monkeypatch.setattr(pairing, "_FITS", 0)


@pytest.mark.parametrize("how", ["inner", "left", "right", "full"])
@pytest.mark.parametrize("on", [["id"], ["g", "n"]])
def test_equals_duckdb(on, how):
    right = RIGHT.with_columns(pl.col("id") * 4)
    agrees(join(side(right), on, how=how), LEFT, expected(LEFT, right, on, how))


@pytest.mark.parametrize(("on", "checkpoint"), [(["x"], None), (["g", "n"], "state")])
def test_both_sides_larger_than_memory(on, checkpoint, little_memory):
    left, right = random_table(1, 700), random_table(2, 900)
    run = outputs(left, join(side(right, 100), on, how="full"), checkpoint=checkpoint)
    assert_same(run.variables["main"], expected(left, right, on, "full"))
    for name, own, other in [("left", left, right), ("right", right, left)]:
        lone = duck(f"FROM a ANTI JOIN b USING ({', '.join(on)}) ORDER BY id", a=own, b=other)
        assert_same(run.variables[name], lone)


@pytest.mark.parametrize("fits", [0, 100])
@pytest.mark.parametrize(("rows", "others"), [(3, 2000), (2000, 3), (70, 70)])
def test_one_hot_key_comes_in_small_batches(rows, others, fits, little_memory, monkeypatch):
    monkeypatch.setattr(pairing, "_FITS", fits)
    left, right = (pl.DataFrame({"id": range(size), "k": 1}) for size in (rows, others))
    sizes = []
    watch = sp.map(lambda table: sizes.append(pages.size_of(table)) or table)
    got = output(join(side(right, 500), "k") | watch, left)
    assert_same(got, expected(left, right, ["k"], "inner"))
    assert max(sizes) <= 2 * pages.WORK_BYTES


def test_the_flights_and_their_weather():
    on = ["origin", "time_hour"]
    step = join(sp.read.from_csv(WEATHER), on, how="left", columns=["temp", "hour"])
    run = sp.run(sp.read.from_csv(FLIGHTS) | step | sp.write.to_variable("out"))
    flights, weather = pd.read_csv(FLIGHTS), pd.read_csv(WEATHER)[[*on, "temp", "hour"]]
    merged = flights.merge(weather, "left", on, suffixes=("", "_right"))
    assert run.variables["out"].columns == list(merged.columns)
    shown = ["flight", "temp", "hour_right"]
    assert_same(run.variables["out"][shown], pl.from_pandas(merged[shown]))


def test_a_few_rows_against_a_large_right_side():
    right = random_table(4, 20_000).with_columns(x=pl.col("id") // 2 * -1.0)
    left = random_table(5, 6).with_columns(x=pl.Series([0.0, -7.0, None, 0.5, -7.0, -9999.0]))
    got = output(join(side(right, 20_000), "x", how="left"), left, 2)
    assert_same(got, expected(left, right, ["x"], "left"))


@pytest.mark.parametrize("work_bytes", [100, 20])
def test_a_crash_anywhere(work_bytes, monkeypatch):
    """First a batch's result is sent in parts. With less memory still, the left is set aside."""
    monkeypatch.setattr(pages, "WORK_BYTES", work_bytes)
    left = pl.DataFrame({"id": range(2), "k": [1, None], "pad": "x" * 20})
    right = pl.DataFrame({"id": range(4), "k": [1, 1, 1, None], "pad": "y" * 10})
    got = sp.testing.check(join(side(right), "k", how="right"), left, batch_sizes=[9])
    assert got == expected(left, right, ["k"], "right").to_dicts()


def test_counts_and_columns():
    step = join(side(RIGHT), ["g", "n"])
    run = outputs(LEFT, step)
    counts = run.report["join(g, n)"]
    assert (counts.rows_in, counts.held) == (len(LEFT) + len(RIGHT), 0)
    assert counts.filtered == len(run.variables["left"]) > 0
    for name, key in [("main", None), ("left", "left"), ("right", "right")]:
        assert step.output_schema([LEFT.schema, RIGHT.schema], key) == run.variables[name].schema
    assert step.needs(frozenset({"x_right"})) >= {"x", "g", "n"}
    with pytest.raises(sp.PipelineError, match="no field 'days'"):
        join(side(RIGHT), "day", right_key="days").output_schema([LEFT.schema] * 2, None)


def test_empty_sides():
    assert output(join(side([]), "g", how="left", columns="v"), [{"g": 1}]).rows() == [(1, None)]
    assert output(join(side([{"g": 1, "v": 2}]), "g", how="full"), []).rows() == [(1, 2)]
    nothing = output(join(side([{"g": 1, "v": 2}]), "g"), [{"g": 2}])
    assert (nothing.columns, len(nothing)) == (["g", "v"], 0)
    assert not len(output(join(side([]), "g"), []))


def test_the_two_sides_share_a_reader():
    rows = sp.read.from_iterable(LEFT, batch_size=9)
    run = sp.run(rows | join(rows, "x") | sp.write.to_variable("out"))
    assert_same(run.variables["out"], expected(LEFT, LEFT, ["x"], "inner"))
    assert run.report["join(x)"].held == 0


@pytest.mark.parametrize(
    ("left", "right", "matched"),
    [
        ([2**60 + 1, 2**60, 3], [2.0**60, 3.0], [1, 2]),
        ([1.5, 1.0, 2.0**63, float("nan")], [1, 2, 2**63 - 1], [1]),
        (pl.Series([-1, 255]), pl.Series([255], dtype=pl.UInt8), [1]),
        ([0.1, 0.5], pl.Series([0.1, 0.5], dtype=pl.Float32), [1]),
        ([Decimal("1.50"), Decimal("1.54")], [Decimal("1.5")], [0]),
        (["a", "b"], pl.Series(["b"], dtype=pl.Categorical), [1]),
        (pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])), ["b", "c"], [1]),
        (
            pl.Series([1001, 1000]).cast(pl.Datetime("ns", "Asia/Tokyo")),
            [datetime(1970, 1, 1, 0, 0, 0, 1, UTC)],
            [1],
        ),
        ([[1], [1, 2]], [[1, 2]], [1]),
        (
            [date(2024, 1, 1), date(2024, 1, 2)],
            [datetime(2024, 1, 1, 9), datetime(2024, 1, 2)],
            [1],
        ),
        ([datetime(2024, 1, 1, 9), datetime(2024, 1, 1)], [date(2024, 1, 1)], [1]),
    ],
)
@pytest.mark.parametrize("fits", [0, 4])
def test_keys_of_two_types_match_exactly(left, right, matched, fits, monkeypatch):
    monkeypatch.setattr(pairing, "_FITS", fits)
    left = pl.DataFrame({"k": left}).with_row_index()
    got = output(join(side(pl.DataFrame({"k": right})), "k"), left)
    assert got.equals(left[matched])


@pytest.mark.parametrize(
    ("left", "right"),
    [("1", 1), (True, 1), (0.5, Decimal("0.5")), (datetime(2024, 1, 1), datetime.now(UTC))],
)
def test_keys_that_cannot_be_compared(left, right):
    with pytest.raises(sp.DataError, match="cast one of them first"):
        output(join(side([{"k": right}]), "k"), [{"k": left}])


def test_names():
    left = pl.DataFrame({"^a$": [1, 2], "v": 0, "v_right": 0})
    right = pl.DataFrame({"*": [1, 3], "v": 5, "row": 6})
    step = join(side(right), key="^a$", right_key="*", how="outer", columns=["v", "*", "row"])
    got = output(step, left)
    assert got.columns == ["^a$", "v", "v_right", "v_right_right", "*", "row"]
    assert got.rows() == [(1, 0, 0, 5, 1, 6), (2, 0, 0, None, None, None), (3, None, None, 5, 3, 6)]


@pytest.mark.parametrize("batch_size", [1, 9])
def test_no_column_mixes_the_sides(batch_size):
    left, right = [{"k": 1}, {"k": 1, "v": "left"}], side([{"k": 1, "v": "right"}])
    with pytest.raises(sp.DataError, match=r"left_columns=\['v'"):
        output(join(right, "k"), left, batch_size)
    got = output(join(right, "k", left_columns="v"), left, batch_size)
    assert got["v", "v_right"].rows() == [(None, "right"), ("left", "right")]


def test_several_inputs():
    first, second = side([{"k": 1, "v": 1}], name="a"), side([{"k": 2, "v": 2}], name="b")
    step = join([first, second], "k", how="full")
    got = output(step, [{"k": 0, "v": 0}], checkpoint="state")
    assert got.rows() == [(0, 0, None, None), (1, None, 1, None), (2, None, None, 2)]
    with pytest.raises(sp.PipelineError, match="has no output 'left'"):
        step["left"]


@pytest.mark.parametrize("memory", ["monkeypatch", "spilling"])
def test_cross_and_by_position(memory, request):
    request.getfixturevalue(memory)
    few = LEFT[:9]
    agrees(join(side(RIGHT), how="cross"), few, expected(few, RIGHT, [], "inner"))
    for left, right in [(LEFT, RIGHT), (RIGHT, LEFT)]:
        both = pd.concat([left.to_pandas(), right.to_pandas().add_suffix("_right")], axis=1)
        got = output(join(side(right), by_position=True, how="full"), left, 7)
        assert_same(got["id", "x_right"], pl.from_pandas(both[["id", "x_right"]]))


def test_a_crash_in_a_join_by_position():
    step = join(side([{"b": 1}, {"b": 2}, {"b": 3}]), by_position=True)
    assert keeps_promises(step, [{"a": n} for n in range(5)]) == [
        {"a": n, "b": n + 1} for n in range(3)
    ]


def test_an_endless_left_side():
    run = served(join(side([{"k": 1, "v": 1}, {"k": 2, "v": 2}]), "k", how="full"))
    run.publish("in", [{"k": 3}, {"k": 1}])
    assert run.variables["out"].rows() == [(3, None), (1, 1)]
    run.finish()
    assert run.variables["out"].rows()[2:] == [(2, 2)]


def test_a_window_stays_one_batch(little_memory):
    right = side(pl.DataFrame({"k": 1, "v": range(1000)}), 1000)
    run = served(sp.window.count(2) | join(right, "k") | sp.map(len))
    run.publish("in", [{"k": 1}, {"k": 1}, {"k": 0}, {"k": 1}, {"k": 1}])
    assert run.variables["out"] == [2000, 1000]


def test_what_cannot_be_held_is_refused(little_memory):
    with pytest.raises(sp.PipelineError, match=r"sp\.join\.lookup"):
        served(join(sp.read.from_callback("other"), "k"))
    with pytest.raises(sp.DataError, match="keeps its right side in memory"):
        served(join(side(pl.DataFrame({"k": range(50_000)}), 50_000), "k"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of key="),
        ({"key": "k", "how": "cross"}, "one of key="),
        ({"key": "k", "how": "anti"}, r'\["left"\]'),
        ({"key": "k", "right_key": ["a", "b"]}, "one column for each"),
        ({"key": {"k": "id"}}, "not a dict"),
        ({"key": {"a", "b"}, "right_key": ["c", "d"]}, "not a set"),
        ({"key": "k", "suffix": ""}, "suffix="),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(sp.PipelineError, match=message):
        join(side([]), **options)


def test_a_table_is_not_an_input():
    with pytest.raises(sp.PipelineError, match=r"not a DataFrame.*from_iterable"):
        join(RIGHT, "id")


def test_a_key_may_be_named_twice():
    left, right = pl.DataFrame({"a": 1, "b": [1, 2]}), pl.DataFrame({"p": 1, "q": [1, 2]})
    step = join(side(right), key=["a", "a", "b"], right_key=["p", "q", "q"], columns=[])
    assert output(step, left).rows() == [(1, 1)]


def test_a_field_that_clashes_fails_only_its_row():
    right = side([{"k": 1, "v": "right"}])
    rows = [{"k": 1}, {"k": 1, "v": "left"}, {"k": 1}]
    for batch_size in (1, 9):
        got = output(join(right, "k"), rows, batch_size, on_error="dead_letter")
        assert got.rows() == [(1, "right")] * 2


def test_rows_without_a_match_are_counted_though_nothing_reads_them():
    joined = sp.read.from_iterable(LEFT, batch_size=9) | join(side(RIGHT), "id")
    run = sp.run(joined | sp.write.to_variable("out"))
    assert run.report["join(id)"].filtered == len(LEFT) - len(RIGHT)
