import json
import os
import pkgutil
import random
import signal
from pathlib import Path

import duckdb
import polars as pl
import pytest

import sp
from sp.operators.table import pages
from sp.testing.crashes import on_gap
from tests.processes import in_new_process

CASES = {"now": ["base"], "dear": ["base", "high"], "odd": ["high", "base", "low"]}
ROWS = [
    {"alternative": "high", "item": "oil", "price": 15},
    {"alternative": "base", "item": "oil", "price": 10},
    {"alternative": "base", "item": "gas", "price": 4},
    {"alternative": "low", "item": "gas", "price": 3},
]
TOTALS = {"now": 14, "dear": 19, "odd": 13}


def read(rows=ROWS, batch_size=2, **options):
    return sp.read.from_iterable(rows, batch_size=batch_size, **options)


def cases(**options):
    return sp.link(**{"scenarios": CASES, "key": "item", **options})


def total():
    return sp.table.summarize(agg={"total": "sum(price)"})


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def random_rows(count, keys):
    rng = random.Random(count)
    alternatives = ["base", "base", "high", "low", "other"]
    return pl.DataFrame(
        {
            "id": range(count),
            "alternative": rng.choices(alternatives, k=count),
            "item": rng.choices([None, *map(str, range(keys))], k=count),
            "year": rng.choices([1, 2, None], k=count),
        }
    )


def by_duckdb(rows):
    ranks = pl.DataFrame(
        [(name, each, at) for name, order in CASES.items() for at, each in enumerate(order)],
        schema=["scenario", "alternative", "rank"],
        orient="row",
    )
    with duckdb.connect() as connection:
        connection.register("given", rows)
        connection.register("ranks", ranks)
        return connection.sql(
            "SELECT scenario, id FROM given JOIN ranks USING (alternative) QUALIFY "
            "rank = max(rank) OVER (PARTITION BY scenario, item, year) ORDER BY ALL"
        ).fetchall()


@pytest.mark.parametrize(("batch_size", "memory"), [(7, None), (1000, None), (100, 8000)])
def test_overriding_agrees_with_duckdb_in_any_order(batch_size, memory, monkeypatch):
    if memory:
        monkeypatch.setattr(pages, "WORK_BYTES", memory)
    rows = random_rows(600, 80)
    shuffled = rows.sample(fraction=1, shuffle=True, seed=batch_size)
    result = (read(shuffled, batch_size) | cases(key=["item", "year"])).fetch()
    assert sorted(result.select("scenario", "id").rows()) == by_duckdb(rows)
    dear = result.filter(scenario="dear")["id"].to_list()
    assert dear == [each for each in shuffled["id"] if each in dear]


@pytest.mark.parametrize("batch_size", [1, 50])
def test_on_a_stream_the_last_row_of_each_key_is_the_bounded_answer(batch_size):
    rows = random_rows(200, 20).unique(["alternative", "item", "year"], maintain_order=True)
    latest = sp.write.to_variable("out", "upsert", key=["scenario", "item", "year"])
    with sp.run(sp.read.from_callback("in") | cases(key=["item", "year"]) | latest) as run:
        for part in rows.iter_slices(batch_size):
            sp.publish("in", part if batch_size > 1 else part.to_dicts()[0])
    found = [(row["scenario"], row["id"]) for row in run.variables["out"].values()]
    assert sorted(found) == by_duckdb(rows)


def test_an_override_holds_after_a_restart():
    def stream(row):
        pipeline = sp.read.from_callback("in") | cases(select="dear") | sp.write.to_variable("out")
        with sp.run(pipeline, checkpoint="stream") as run:
            sp.publish("in", row)
        return run.variables["out"]

    assert (len(stream(ROWS[0])), len(stream(ROWS[1])), len(stream(ROWS[2]))) == (1, 0, 1)
    for number, rows in enumerate([[ROWS[0], ROWS[2]], [ROWS[1], {**ROWS[2], "price": 5}]]):
        pl.DataFrame(rows).write_csv(f"in-{number}.csv")
        link = sp.read.from_csv("in-*.csv") | cases(select="dear")
        sp.run(link | sp.write.to_json("{scenario}.jsonl"), checkpoint="files")
    assert [row["price"] for row in lines("dear.jsonl")] == [15, 4, 5]


def test_an_override_goes_with_its_file():
    for rows in (ROWS[:2], [{**ROWS[1], "price": 11}]):
        pl.DataFrame(rows).write_csv("in.csv")
        link = sp.read.from_csv("in.csv") | cases(select="dear")
        sp.run(link | sp.write.to_json("{scenario}.jsonl"), checkpoint="state")
    assert [row["price"] for row in lines("dear.jsonl")] == [15, 11]


def test_a_node_runs_for_each_scenario_on_what_an_unforked_one_made_once():
    def cost(data):
        return [(data.md["scenario"], data.get("prices")["price"].sum() * data.get("rate"))]

    calls = []
    rate = sp.node(lambda data: calls.append(1) or 2, name="rate")
    costs = sp.gather(read(name="prices") | cases(), rate) | sp.node(cost)
    run = sp.run(costs | sp.write.to_variable("{scenario}"))
    assert [run.variables[name] for name in CASES] == [[(n, 2 * t)] for n, t in TOTALS.items()]
    assert calls == [1]


def test_after_a_window_each_one_is_overridden_by_itself():
    rows = [
        {**row, "time": time} for time, row in zip([1, 2, 11], ROWS[:2] + ROWS[1:2], strict=True)
    ]
    windows = read(rows) | sp.window.tumbling("10s", "time", time_unit="s")
    assert (windows | cases(select="dear")).fetch()["time"].to_list() == [1, 11]


def test_each_scenario_has_its_own_state_name_and_report():
    def count(op, md, data):
        assert op["scenario"] == md["scenario"]
        return sp.state.set("count", md, sp.state.get(op, md) + len(data))

    forks = sp.read.from_callback("in") | cases(key=False, name="cases")
    counted = forks | sp.map(count, state=0, name="count")
    with sp.run(counted | sp.write.to_variable("n {scenario}")) as run:
        sp.publish("in", ROWS)
        sp.publish("in", ROWS[1:2])
        assert sp.state.get("count[dear]") == sp.state.get("count", {"scenario": "dear"}) == 4
    assert [run.variables[f"n {name}"] for name in CASES] == [[2, 3], [3, 4], [4, 5]]
    assert [run.report[f"cases[{name}]"].filtered for name in CASES] == [2, 1, 0]


def test_each_scenario_has_its_own_event_time_and_windows_know_theirs():
    def label(md, data):
        return [(md["scenario"], row["time"]) for row in data]

    forks = sp.read.from_callback("in") | sp.link(scenarios={"a": "a", "b": "b"})
    windows = forks | sp.window.tumbling("10s", "time", time_unit="s", idle=None)
    labelled = windows | sp.map(label, params=["metadata", "data"])
    with sp.run(labelled | sp.write.to_variable("{scenario}")) as run:
        for name, time in [("a", 1), ("a", 100), ("b", 2)]:
            sp.publish("in", [{"alternative": name, "time": time}])
        assert (run.variables["a"], run.variables["b"]) == ([("a", 1)], [])
    assert run.variables["b"] == [("b", 2)]
    assert not run.dead_letters


def test_branches_pair_up_and_an_unforked_input_is_read_once():
    forks, amounts = read() | cases(), read([{"item": "oil", "tons": 2}], name="amounts")
    doubled = forks | sp.sql("SELECT item, price * 2 AS doubled FROM $1")
    joined = forks | sp.table.join(doubled, key="item") | sp.table.join(amounts, key="item")
    found = joined.fetch().select("scenario", "price", "doubled", "tons").rows()
    assert sorted(found) == [("dear", 15, 30, 2), ("now", 10, 20, 2), ("odd", 10, 20, 2)]
    assert joined.analyze()["amounts"].rows_out == 1


def test_two_sources_multiply_unless_they_share_an_axis():
    def joined(left, right, **options):
        a, b = (
            left | sp.link(scenarios=["x", "y"], **options),
            sp.link(scenarios=["y", "x"], **options),
        )
        return sorted((a | sp.table.join(right | b, key="k")).fetch()["scenario"])

    one, other = read([{"k": 1}]), read([{"k": 1}])
    assert joined(one, other) == ["x+x", "x+y", "y+x", "y+y"]
    assert joined(one, other, axis="case") == joined(one, one) == ["x", "y"]
    with pytest.raises(sp.PipelineError, match=r"\['x'\] and \['y'\] meet at .* axis="):
        (one | sp.link(scenarios=["x"]) | sp.union(one | sp.link(scenarios=["y"]))).fetch()


def test_a_failure_in_any_scenario_fails_the_run(tmp_path):
    inverse = sp.each(lambda row: {"inverse": 1 / (row["price"] - 15)}, name="inverse")
    with pytest.raises(ZeroDivisionError) as failure:
        sp.run(read() | cases() | inverse | sp.write.to_json("{scenario}.jsonl"))
    assert "'inverse[dear]'" in failure.value.__notes__[0]
    assert not list(tmp_path.glob("*.jsonl"))


def test_a_loop_runs_in_each_scenario_but_cannot_fork():
    double = sp.each(lambda row: {**row, "price": row["price"] * 2})
    looped = read() | cases(select=["now", "dear"]) | sp.loop(double, "price < 20")
    assert sorted(looped.fetch().select("scenario", "price").rows()) == [
        ("dear", 30), ("dear", 32), ("now", 20), ("now", 32),
    ]  # fmt: skip
    with pytest.raises(sp.PipelineError, match="inside the loop"):
        (read() | sp.loop(sp.link(scenarios=["a"]) | double, "price < 20")).fetch()


def test_plans_show_the_forks():
    pipeline = read() | cases(name="cases") | sp.table.sort("price", name="sort")
    assert "sort[odd] (sort) <- 4" in pipeline.explain()
    assert list(pipeline.schema().output) == pipeline.fetch().columns
    assert pipeline.count() == 6


@pytest.mark.parametrize(
    ("write", "ending", "load"),
    [
        ("to_csv", "csv", pl.read_csv),
        ("to_json", "jsonl", pl.read_ndjson),
        ("to_parquet", "parquet", pl.read_parquet),
        ("to_excel", "xlsx", lambda path: sp.read.from_excel(path).fetch()),
    ],
)
def test_a_file_for_each_scenario_or_one_for_all(write, ending, load):
    totals, writer = read() | cases() | total(), getattr(sp.write, write)
    sp.run(totals | writer(f"out/{{scenario}}/a.{ending}"), totals | writer(f"all.{ending}"))
    for name, expected in TOTALS.items():
        assert load(f"out/{name}/a.{ending}").to_dicts() == [{"total": expected}]
    assert dict(load(f"all.{ending}").rows()) == TOTALS


@pytest.mark.parametrize("name", ["../up", "/etc", "..", ".", "~", "a\\b", "s3://b", "a?x=1", "a "])
@pytest.mark.parametrize("path", ["{scenario}/a.csv", "s3://bucket/{scenario}.csv"])
def test_a_name_cannot_lead_elsewhere(name, path, tmp_path):
    with pytest.raises(sp.PipelineError, match="cannot stand for"):
        (read() | sp.link(scenarios=["fine", name]) | sp.write.to_csv(path)).plan()
    assert not list(tmp_path.iterdir())


def test_urls_topics_and_tables_take_the_scenario():
    forks = read() | sp.link(scenarios=["a"]) | sp.link(scenarios=["b"], axis="other")
    for writer, expected in [
        (sp.write.to_json("s3://bucket/{scenario}.jsonl"), "s3://bucket/a+b.jsonl"),
        (sp.write.to_kafka("out.{scenario}", "127.0.0.1:0"), "out.a_b"),
        (sp.write.to_process("127.0.0.1:1", "t_{scenario}", "table"), "t_a_b"),
        (sp.write.to_database("sqlite:///a.db", table="s.t {scenario}"), "s.t a+b"),
    ]:
        assert writer.for_scenario("a+b").subject == expected
        assert (forks | writer).plan().steps[-1].name.endswith("[a+b]")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: sp.encode.json() | sp.write.to_file("a"), "before the encoder"),
        (lambda: sp.encode.json() | sp.write.to_variable("a"), "before the encoder"),
        (lambda: sp.write.to_csv("a", columns=["price"]), 'add "scenario" to columns='),
        (lambda: sp.write.to_variable("a", "overwrite"), "in its name"),
        (lambda: sp.write.to_variable("a", "upsert", key="item"), "in its key="),
        (lambda: sp.write.to_http("http://127.0.0.1:1/", idempotency_key="item"), "repeats"),
        (lambda: sp.each(lambda _: {"scenario": 1}) | sp.write.to_json("a"), "already has"),
        (lambda: sp.combine_scenarios() | sp.write.to_json("{scenario}"), "input has none"),
        (lambda: sp.write.to_json("{scenario}"), "two scenarios would both write to a"),
    ],
)
def test_rows_that_could_not_be_told_apart_are_refused(steps, message):
    with pytest.raises(sp.Error, match=message):
        sp.run(read() | sp.link(scenarios=["a", "A"]) | steps())


def test_a_caller_gets_every_scenarios_answer():
    forks = sp.read.from_callback("in") | sp.link(scenarios=["a", "b"]) | sp.map(abs)
    with sp.run(forks | sp.write.to_caller()):
        assert sp.publish("in", -1) == [{"scenario": name, "value": 1} for name in "ab"]


def test_any_batch_size_and_a_crash_anywhere():
    def build(folder, batch_size):
        forks = read(ROWS, batch_size) | cases(select=["now", "dear"])
        return [
            forks | sp.write.to_json(folder / "{scenario}.jsonl"),
            forks | total() | sp.write.to_json(folder / "all.jsonl"),
        ]

    def result(folder):
        return [lines(folder / f"{name}.jsonl") for name in ("now", "dear", "all")]

    totals = [{"scenario": name, "total": TOTALS[name]} for name in ("now", "dear")]
    expected = [ROWS[1:3], [ROWS[0], ROWS[2]], totals]
    assert sp.testing.check_runs(build, result, batch_sizes=[3]) == expected


def test_a_real_kill_in_each_commit():
    rows = random_rows(60, 10)

    def start(publishes_left):
        def die(gap):
            nonlocal publishes_left
            if gap == "published" and not (publishes_left := publishes_left - 1):
                os.kill(os.getpid(), signal.SIGKILL)

        forks = read(rows, 20) | cases(key=["item", "year"])
        with on_gap(die):
            writer = sp.write.to_csv("{scenario}.csv")
            sp.run(forks | writer, name="job", checkpoint="state", checkpoint_interval="0s")

    assert [in_new_process(start, left) for left in (1, 2, -1)] == [-9, -9, 0]
    found = [(name, each) for name in CASES for each in pl.read_csv(f"{name}.csv")["id"]]
    assert sorted(found) == by_duckdb(rows)


@pytest.mark.parametrize("counted", ["slots.Slots.touched_weight", "step_node.StepNode.work"])
def test_the_engines_own_work_follows_the_number_of_scenarios(counted, monkeypatch):
    target = f"sp.{'storage' if counted.startswith('slots') else 'engine'}.{counted}"
    real, calls = pkgutil.resolve_name(target), []
    monkeypatch.setattr(target, lambda self: calls.append(None) or real(self))

    def calls_for(scenarios):
        calls.clear()
        forks = sp.read.from_iterable([1]) | sp.link(scenarios=list(range(scenarios)))
        loop = sp.loop(sp.scan(lambda _, n: (n, n + 1), state=0), lambda data: data[0] < 3)
        sp.run(forks | loop | sp.write.to_variable("out"), checkpoint_interval="1h")
        return len(calls)

    assert 0 < calls_for(80) < 5 * calls_for(20)


def test_the_state_of_many_scenarios_together_forces_a_checkpoint():
    forks = sp.read.from_callback("in") | sp.link(scenarios=list(range(40)))
    keyed = forks | sp.scan(lambda _, n: (n, None), key=lambda n: n, state=0)
    options = {"checkpoint": "state", "checkpoint_interval": "1h", "state_cache": "1MB"}
    with sp.run(keyed | sp.write.to_variable("out"), **options) as run:
        first = run.engine.checkpoint
        sp.publish("in", range(10))
        assert run.engine.checkpoint == first
        sp.publish("in", range(100))
        assert run.engine.checkpoint > first


def test_a_table_that_one_changes_in_place_is_not_the_others():
    def bump(table):
        table[0, "n"] += 1
        return table.clone()

    forks = sp.read.from_iterable(pl.DataFrame({"n": [0]})) | sp.link(scenarios=["a", "b"])
    assert (forks | sp.map(bump)).fetch().rows() == [("a", 1), ("b", 1)]


def test_a_stray_space_in_the_table_does_not_split_a_scenario():
    cases = [{"scenario": "s", "alternative": "x"}, {"scenario": "s ", "alternative": "y"}]
    rows = sp.read.from_iterable([{"alternative": each, "k": 1} for each in "xy"])
    assert (rows | sp.link(scenarios=cases, key="k")).fetch().rows() == [("s", "y", 1)]


class Model:
    def __init__(self):
        self.seen = []

    def fit(self, scenario):
        self.seen.append(scenario)
        return {"seen": "+".join(self.seen)}


class Trainer:
    def __init__(self):
        self.model = Model()

    def run(self, data):
        return [self.model.fit(data.md["scenario"])]


def fitting(name):
    return sp.node(lambda data: [data.get(name).fit(data.md["scenario"])], name="fit")


@pytest.mark.parametrize("checkpoint", [None, "state"])
@pytest.mark.parametrize("way", ["link", "side", "record", "attribute"])
def test_a_model_that_one_scenario_changes_stays_its_own(way, checkpoint):
    model, fork = sp.node(lambda data: Model(), name="model"), sp.link(scenarios=["a", "b", "c"])
    fit = sp.each(lambda md, row: row["model"].fit(md["scenario"]), params=["metadata", "data"])
    fitted = {
        "link": model | fork | fitting("model"),
        "side": read() | fork | sp.gather(model) | fitting("model"),
        "record": read([{"model": Model()}]) | fork | fit,
        "attribute": read() | fork | sp.node(Trainer()),
    }[way]
    rows = sp.run(fitted | sp.write.to_variable("out"), checkpoint=checkpoint).variables["out"]
    assert sorted(row["seen"] for row in rows) == ["a", "b", "c"]


def test_what_cannot_be_copied_for_each_scenario_is_refused():
    once = sp.node(lambda data: (n for n in range(3)), name="numbers")
    total = sp.node(lambda data: [{"sum": sum(data.get("numbers"))}])
    with pytest.raises(sp.PipelineError, match="its own copy of this generator"):
        (once | sp.link(scenarios=["a", "b"]) | total).fetch()
