"""Loops over tables, against DuckDB's recursive queries and NumPy."""

import random

import duckdb
import numpy as np
import polars as pl
import pytest

import sp
from sp.testing import check
from tests.support import output

double = sp.table.formula({"n": "n * 2"})


def numbered(*values):
    return [{"id": at, "n": n} for at, n in enumerate(values)]


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_rows_leave_one_by_one_and_keep_their_order(batch_size):
    starts = pl.DataFrame({"start": random.Random(1).sample(range(2, 27), 20)})
    step = "CASE WHEN n % 2 = 0 THEN CAST(n / 2 AS BIGINT) ELSE 3 * n + 1 END"
    expected = duckdb.sql(f"""
        WITH RECURSIVE walk(start, n, steps) AS (
            SELECT start, start, 0 FROM starts
            UNION ALL SELECT start, {step}, steps + 1 FROM walk WHERE n <> 1)
        SELECT start, steps FROM walk WHERE n = 1""").fetchall()
    walk = sp.loop(
        sp.table.formula({"n": step, "steps": "steps + 1"}), "n <> :end", values={"end": 1}
    )
    found = output(sp.table.formula({"n": "start", "steps": "0"}) | walk, starts, batch_size)
    assert found["start"].equals(starts["start"])
    assert dict(found.select("start", "steps").rows()) == dict(expected)


def test_a_sql_loop_survives_any_crash_and_a_null_leaves():
    found = check(sp.loop(double, "n < 8"), numbered(1, None, 5, 2), batch_sizes=[3])
    assert found == numbered(8, None, 10, 8)


def test_a_field_that_some_records_lack_is_null_after_the_loop():
    steps = sp.loop(double, "n < 4") | sp.table.formula({"m": "n + bonus"})
    found = output(steps, [{"n": 1}, {"n": 2, "bonus": 1}], batch_size=1)
    assert found["m"].to_list() == [None, 5]


def test_records_stay_records():
    found = output(
        sp.loop(sp.each(lambda row: {**row, "n": row["n"] * 3}), "n < 9"), numbered(1, 4, 2)
    )
    assert found == numbered(9, 12, 18)


def test_only_the_rows_that_reach_the_cap_fail():
    source = sp.read.from_iterable(numbered(1, 0, 4)) | sp.loop(double, "n < 8", max_rounds=3)
    run = sp.run(source | sp.write.to_variable("out"), on_error="dead_letter")
    assert run.variables["out"].rows() == [(0, 8), (2, 8)]
    (letter,) = run.dead_letters
    assert letter.data == {"id": 1, "n": 0}
    assert "holds for {'id': 1, 'n': 0}" in letter.reason


def test_a_row_that_the_condition_cannot_judge_fails_alone():
    body = sp.each(lambda row: {**row, "n": "x" if row["n"] == 2 else row["n"] + 1})
    source = sp.read.from_iterable(numbered(3, 1, 9)) | sp.loop(body, "n < 6")
    run = sp.run(source | sp.write.to_variable("out"), on_error="dead_letter")
    assert run.variables["out"] == [{"id": 0, "n": 6}, {"id": 2, "n": 10}]
    assert [letter.data for letter in run.dead_letters] == [{"id": 1, "n": "x"}]


def test_a_body_with_state_sees_the_same_order_at_any_batch_size():
    stamp = sp.scan(lambda seen, row: (seen + 1, {"n": row["n"] + 1, "seen": seen}), state=0)
    found = check(sp.loop(stamp, "n < 3"), numbered(1, 2), batch_sizes=[1, 2])
    assert [row["seen"] for row in found] == [1, 2]


PARTS = pl.DataFrame(
    {"part": [1, 1, 2, 2, 3, 6], "child": [2, 3, 4, 5, 5, 3], "count": [2, 3, 4, 1, 7, 5]}
).with_columns(is_leaf=pl.col("child").is_in([4, 5]))


def exploded(parts, **options):
    select = sp.sql("SELECT top, child AS part, amount * count AS amount, is_leaf AS done FROM $1")
    tops = sp.sql("SELECT DISTINCT part AS top, part, 1 AS amount FROM $1 ORDER BY top")
    return parts | tops | sp.loop(sp.table.join(parts, "part") | select, "NOT done", **options)


@pytest.mark.parametrize("per", [None, "row"])
def test_a_bill_of_materials_joins_a_table_from_the_loops_own_reader(per):
    expected = duckdb.sql("""
        WITH RECURSIVE walk(top, part, amount, done) AS (
            SELECT DISTINCT part, part, 1::BIGINT, false FROM PARTS
            UNION ALL SELECT top, child, amount * count, is_leaf FROM walk JOIN PARTS USING (part))
        SELECT * FROM walk WHERE done""").fetchall()
    found = exploded(sp.read.from_iterable(PARTS, batch_size=2), per=per).fetch()
    assert sorted(found.rows()) == sorted(expected)
    assert per is None or found["top"].is_sorted()


def thinning():
    return sp.loop(double | sp.filter("n <> 12"), "n < 20", name="loop")


@pytest.mark.parametrize("block", [4, 1000])
def test_a_body_that_drops_rows_gives_one_order_at_any_batch_size(block, monkeypatch):
    monkeypatch.setattr("sp.operators.workflows.loops.start.BLOCK_ROWS", block)
    found = check(thinning(), numbered(1, 3, 11, 5, 2, 13, 7, 6, 9), batch_sizes=[1, 3, 9])
    assert sorted(row["n"] for row in found) == [20, 22, 26, 28, 32, 32, 36]


def test_a_body_that_drops_rows_keeps_the_order_of_a_stream():
    with sp.run(sp.read.from_callback("in") | thinning() | sp.write.to_caller()):
        found = sp.publish("in", numbered(1, 3, 11, 5))
    assert [row["n"] for row in sp.batches.records(found)] == [32, 22, 20]


def test_event_time_after_a_loop_that_may_reorder_is_refused():
    window, body = sp.window.tumbling("1s", "time"), double | sp.filter("n > 0")
    with pytest.raises(sp.PipelineError, match='per="row"'):
        sp.loop(body, "n < 9") | window
    assert sp.loop(body, "n < 9", per="row") | window


def test_pagerank_converges_to_numpys_answer():
    links = np.random.default_rng(2).random((12, 12)) < 0.3
    links |= np.roll(np.eye(12, dtype=bool), 1, axis=1)
    shares = links / links.sum(axis=1, keepdims=True)
    expected = np.linalg.solve(np.eye(12) - 0.85 * shares.T, np.full(12, 0.15 / 12))
    page, to = np.nonzero(links)
    edges = pl.DataFrame({"page": page, "target": to, "share": shares[page, to]})
    spread = sp.table.join(sp.read.from_iterable(edges, name="edges"), "page") | sp.sql(
        "SELECT target AS page, 0.0125 + 0.85 * sum(rank * share) AS rank FROM $1 "
        "GROUP BY target ORDER BY page"
    )

    def is_moving(op, md, ranks):
        before = sp.state.get(op, md)
        return (sp.state.set(op, md, ranks["rank"]) - before).abs().max() > 1e-9

    ranks = pl.DataFrame({"page": range(12), "rank": 1 / 12})
    found = output(sp.loop(spread, is_moving, state=0.0), ranks, batch_size=5)
    np.testing.assert_allclose(found["rank"], expected, atol=1e-8)


def assign(points):
    centres = points.group_by("cluster").agg(pl.col("x").mean()).sort("cluster")
    distances = np.abs(points["x"].to_numpy()[:, None] - centres["x"].to_numpy())
    nearest = centres["cluster"][distances.argmin(axis=1)]
    return points.with_columns(cluster=nearest, moved=nearest != points["cluster"])


k_means = sp.loop(sp.collect(assign), lambda points: points["moved"].any())


def test_k_means_takes_the_whole_input_and_survives_any_crash():
    points = [{"x": x, "cluster": int(x > 1)} for x in (1, 2, 3, 7, 20, 22)]
    found = check(k_means, points, batch_sizes=[4])
    assert [row["cluster"] for row in found] == [0, 0, 0, 0, 1, 1]


def test_after_a_window_each_window_goes_round_and_stays_a_window():
    xs = [1, 2, 3, 20, 5, 6, 30, 31]
    points = [{"time": at, "x": x, "cluster": int(at % 4 > 0)} for at, x in enumerate(xs)]
    window = sp.window.tumbling("4s", "time", time_unit="s", lateness="0s")
    sizes = sp.sql("SELECT sum(cluster) AS far FROM $1")
    assert check(window | k_means | sizes, points, batch_sizes=[8]) == [{"far": 1}, {"far": 2}]


def test_event_time_passes_only_after_the_last_round():
    rows = [{"time": time, "n": 1} for time in range(6)]
    first = sp.window.tumbling("1s", "time", time_unit="s", lateness="0s", agg={"n": "sum(n)"})
    second = sp.window.tumbling("3s", "window_start", time_unit="s", agg={"n": "sum(n)"}, name="b")
    found = check(first | sp.loop(double, "n < 4") | second, rows, batch_sizes=[3])
    assert [row["n"] for row in found] == [12, 12]


def test_the_input_ends_only_after_the_last_round():
    total = sp.reduce(lambda md, table, total: total + table["n"].sum(), 0)
    assert check(sp.loop(double, "n < 4") | total, numbered(1, 3), batch_sizes=[2]) == [10]


def test_each_request_can_be_a_whole():
    halve = sp.sql("SELECT n - avg(n) OVER () / 2 AS n FROM $1")
    looped = sp.loop(halve, lambda table: table["n"].mean() > 1, per="batch")
    with sp.run(sp.read.from_callback("in") | looped | sp.write.to_caller()):
        assert sp.publish("in", [{"n": 3}, {"n": 5}])["n"].to_list() == [0, 2]


def test_a_column_that_only_a_later_round_needs_is_read():
    pl.DataFrame({"a": [1], "b": [2], "c": [30]}).write_parquet("in.parquet")
    shift = sp.sql("SELECT b AS a, c AS b, a AS c FROM $1")
    looped = sp.read.from_parquet("in.parquet") | sp.loop(shift, "a < 10")
    assert (looped | sp.sql("SELECT a FROM $1")).fetch().rows() == [(30,)]


def test_the_schema_is_known_only_if_every_round_gives_the_same():
    source = sp.read.from_iterable(pl.DataFrame({"n": [1]}))
    assert (source | sp.loop(double, "n < 9")).schema().output == {"n": pl.Int64}
    drifting = sp.sql("SELECT n / 2 AS n, n AS before FROM $1")
    assert (source | sp.loop(drifting)).schema().output == {"n": pl.Float64, "before": pl.Int64}
    assert (source | sp.loop(drifting, "n > 0.3")).schema().output is None
    with pytest.raises(sp.PipelineError, match="nope"):
        (source | sp.loop(double, "nope < 9")).schema()


def test_fetching_a_few_rows_leaves_the_other_batches_alone():
    seen = []
    body = sp.each(lambda row: seen.append(row["id"]) or {**row, "n": row["n"] + 1})
    source = sp.read.from_iterable(numbered(*[0] * 100), batch_size=2)
    assert (source | sp.loop(body, "n < 3")).fetch(3).rows() == [(0, 3), (1, 3), (2, 3)]
    assert set(seen) == {0, 1, 2, 3}


def test_a_table_with_no_rows_keeps_its_columns():
    source = sp.read.from_iterable(numbered(1)) | sp.map(lambda rows: pl.DataFrame(rows).clear())
    sp.run(source | sp.loop(double, "n < 9") | sp.write.to_csv("out.csv"))
    assert pl.read_csv("out.csv").columns == ["id", "n"]
