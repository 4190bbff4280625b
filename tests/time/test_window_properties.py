"""Windows equal DuckDB at any batch size, interleaving and crash, and leave nothing behind."""

import random

import pytest

import sp
from sp.write import to_variable
from tests.time.support import Shuffled, answer, assert_nothing_left, assert_same, random_rows, rows

#: Our expression, and DuckDB's where it differs.
AGGREGATES = {
    "n": ("count(*)", None),
    "present": ("count(v)", None),
    "total": ("sum(v)", None),
    "low": ("min(v)", None),
    "high": ("max(x)", None),
    "mean": ("avg(v)", None),
    "opening": ("first(t)", "min(t)"),
    "closing": ("last(t + 1 IGNORE NULLS) FILTER (WHERE v > 0)", "max(t + 1) FILTER (WHERE v > 0)"),
    "spread": ("variance(x)", None),
    "deviation": ("stddev_pop(v)", None),
    "kinds": ("count(DISTINCT v)", None),
    "middle": ("median(v)", None),
    "upper": ("quantile(x, 0.9)", "quantile_cont(x, 0.9)"),
    "lower": ("quantile_disc(v, 0.3)", None),
    "weighted": ("sum(x * v) / nullif(sum(v), 0) + count(*) FILTER (WHERE v < 0)", None),
}
AGG = {name: ours for name, (ours, _) in AGGREGATES.items()}
SELECTED = ", ".join(theirs or ours for ours, theirs in AGGREGATES.values())


def grid(period, duration):
    return f"""(SELECT *, s + {duration} AS e FROM r JOIN range(-{60 * period}, 9000, {period}) w(s)
                ON t >= s AND t < s + {duration})"""


def sessions(gap):
    return f"""(
        SELECT *, min(t) OVER g AS s, max(t) OVER g + {gap} AS e FROM (
            SELECT *, sum(opens::INT) OVER (PARTITION BY k ORDER BY t) AS number FROM (
                SELECT *, coalesce(t - lag(t) OVER (PARTITION BY k ORDER BY t) >= {gap}, true) opens
                FROM r))
        WINDOW g AS (PARTITION BY k, number))"""


WINDOWS = {
    "tumbling": (sp.window.tumbling, ["10s"], grid(10, 10)),
    "sliding": (sp.window.sliding, ["5s", "30s"], grid(5, 30)),
    "uneven sliding": (sp.window.sliding, ["4s", "10s"], grid(4, 10)),
    "with gaps": (sp.window.sliding, ["10s", "3s"], grid(10, 3)),
    "session": (sp.window.session, ["6s"], sessions(6)),
}
every_window = pytest.mark.parametrize("kind", WINDOWS)


def make(kind, **options):
    function, lengths, _ = WINDOWS[kind]
    return function(*lengths, "t", time_unit="s", key="k", **options)


def listing(md, data):
    return md["key"], md["window"], sorted(row["id"] for row in rows(data))


def run_shuffled(steps, records, seed, **options):
    source = Shuffled([records[start::3] for start in range(3)], seed, as_tables=seed % 2)
    settings = {"checkpoint": f"state{seed}", "state_cache": "20KB", **options}
    return sp.run(source | steps | to_variable("out"), **settings)


@every_window
@pytest.mark.parametrize(("seed", "lateness"), [(0, None), (1, "7s"), (2, "7s")])
def test_aggregates_equal_duckdb(kind, seed, lateness):
    records = random_rows(seed, 150, disorder=7)
    run = run_shuffled(make(kind, agg=AGG, lateness=lateness), records, seed)
    query = f"SELECT k, s, e, {SELECTED} FROM {WINDOWS[kind][2]} GROUP BY k, s, e"
    assert_same(rows(run.variables["out"]), answer(query, r=records))
    assert not run.dead_letters
    assert_nothing_left(run, 3)


@every_window
@pytest.mark.parametrize(("seed", "lateness"), [(3, None), (4, "7s"), (5, "7s")])
def test_rows_equal_duckdb(kind, seed, lateness):
    records = random_rows(seed, 150, disorder=7)
    steps = make(kind, lateness=lateness) | sp.map(listing, params=["metadata", "data"])
    run = run_shuffled(steps, records, seed)
    query = f"SELECT k, s, list(id ORDER BY id) FROM {WINDOWS[kind][2]} GROUP BY k, s"
    assert_same(run.variables["out"], answer(query, r=records))
    assert_nothing_left(run, 3)


@pytest.mark.parametrize(("seed", "lateness"), [(3, None), (4, "7s"), (5, "7s")])
def test_a_sessions_parts_are_full_and_together_equal_duckdb(seed, lateness):
    def add(md, data, ids):
        assert len(data) == 2 if md.get("partial") else len(data) < 2
        return md["key"], md["window"], sorted(ids[2] + [row["id"] for row in rows(data)])

    records = random_rows(seed, 150, disorder=7)
    steps = make("session", lateness=lateness, count_trigger=2) | sp.reduce(add, (0, 0, []))
    run = run_shuffled(steps, records, seed)
    query = f"SELECT k, s, list(id ORDER BY id) FROM {sessions(6)} GROUP BY k, s"
    assert_same(run.variables["out"], answer(query, r=records))
    assert_nothing_left(run, 3)


@every_window
@pytest.mark.parametrize("seed", [6, 7])
def test_late_rows_are_those_that_their_own_partition_had_passed(kind, seed):
    records = random_rows(seed, 200, disorder=25)
    for start in range(3):
        newest = -999
        for record in records[start::3]:
            record["mark"], newest = newest - 2, max(newest, record["t"])
    run = run_shuffled(make(kind, agg=AGG, lateness="2s"), records, seed)
    if kind == "session":
        late = {record["id"] for record in records if record["t"] < record["mark"]}
        source, records = WINDOWS[kind][2], [each for each in records if each["id"] not in late]
    else:
        missed = answer(f"SELECT id FROM {WINDOWS[kind][2]} WHERE e <= mark", r=records)
        late, source = {id for (id,) in missed}, f"{WINDOWS[kind][2]} WHERE e > mark"
    query = f"SELECT k, s, e, {SELECTED} FROM {source} GROUP BY k, s, e"
    assert_same(rows(run.variables["out"]), answer(query, r=records))
    assert sorted(letter.data["id"] for letter in run.dead_letters) == sorted(late)
    assert sum(step.late for step in run.report.values()) == len(late) > 5
    assert_nothing_left(run, 3)


@every_window
@pytest.mark.parametrize("agg", [AGG, None], ids=["agg", "rows"])
def test_any_batch_size_and_a_crash_anywhere(kind, agg):
    steps = make(kind, agg=agg, lateness="1s")
    assert sp.testing.check(steps, random_rows(8, 6, disorder=9), batch_sizes=(2, 100))


COUNTED = """
    WITH numbered AS (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id) - 1 AS i,
                                count(*) OVER (PARTITION BY k) AS rows FROM r)
    SELECT k, s, {selected} FROM numbered JOIN range(0, 999, {frequency}) w(s)
    ON i >= s AND i < s + {size}
    WHERE s = 0 OR s - {frequency} + {size} < rows GROUP BY k, s"""


@pytest.mark.parametrize(("size", "frequency"), [(4, 4), (7, 2), (2, 5), (1, 1)])
def test_count_windows_equal_duckdb(size, frequency):
    records, lengths = random_rows(9, 90), {"size": size, "frequency": frequency}
    shapes = {
        f"s + {size}, {SELECTED}": sp.window.count(size, frequency, key="k", agg=AGG),
        "list(id ORDER BY id)": sp.window.count(size, frequency, key="k")
        | sp.map(listing, params=["metadata", "data"]),
    }
    for seed, (selected, steps) in enumerate(shapes.items()):
        run = sp.run(Shuffled([records], seed) | steps | to_variable("out"), checkpoint=f"s{seed}")
        expected = answer(COUNTED.format(selected=selected, **lengths), r=records)
        assert_same(rows(run.variables["out"]), expected)
        assert_nothing_left(run)


def at_negatives(data):
    return [index for index, row in enumerate(data) if (row["v"] or 0) < 0]


@pytest.mark.parametrize(
    "window",
    [
        sp.window.count(3, 2, key="k"),
        sp.window.count(2, agg=AGG),
        sp.window.timer("1s", key="k", agg={"n": "count(*)", "last": "last(id)"}),
        sp.window.timer("1s", count_trigger=2),
        sp.window.global_window(at_negatives),
        sp.window.session("3s", "t", time_unit="s", key="k", count_trigger=2),
        sp.window.sliding("5s", "10s", "t", time_unit="s", count_trigger=2, sort=True),
        sp.window.tumbling("3s", "t", time_unit="s", agg=AGG, skip_empty_windows=False),
    ],
    ids=repr,
)
def test_the_other_windows_at_any_batch_size_and_crash(window):
    assert sp.testing.check(window, random_rows(10, 7), batch_sizes=(2, 100), ordered=False)


@pytest.mark.parametrize("kind", ["tumbling", "sliding", "session"])
def test_closed_keys_leave_nothing_in_memory_or_on_disk(kind):
    size = 100_000 if kind == "tumbling" else 10_000
    source = sp.read.from_iterable({"k": n, "t": n // 5000} for n in range(size))
    pipeline = source | make(kind, agg={"n": "count(*)"}, lateness="0s") | to_variable("out")
    run = sp.run(pipeline, checkpoint="state", state_cache="4MB")
    assert run.variables["out"]["n"].sum() == size * (6 if kind == "sliding" else 1)
    assert_nothing_left(run)


@pytest.mark.parametrize("agg", [AGG, None], ids=["agg", "rows"])
def test_the_many_open_sessions_of_an_unsorted_file_equal_duckdb(agg):
    records = random_rows(11, 1500, step=2)
    random.Random(0).shuffle(records)
    steps, selected = make("session", agg=agg), f"e, {SELECTED}"
    if agg is None:
        steps, selected = (
            steps | sp.map(listing, params=["metadata", "data"]),
            "list(id ORDER BY id)",
        )
    run = run_shuffled(steps, records, 0, checkpoint_interval="20ms")
    query = f"SELECT k, s, {selected} FROM {sessions(6)} GROUP BY k, s, e"
    assert_same(rows(run.variables["out"]), answer(query, r=records))
    assert_nothing_left(run, 3)
