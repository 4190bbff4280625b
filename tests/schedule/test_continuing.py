"""What one scheduled run leaves for the next. The runs are in this process."""

import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import polars as pl
import pytest

import sp
from sp.cli.display import Display
from sp.cli.script import FlagLauncher
from sp.engine import saved
from sp.operators.files import paths
from sp.params import changes
from sp.runs import start
from sp.schedule.calendars import now
from sp.schedule.memory import Attempt, Memory, Turn
from sp.schedule.orders import Orders

URL = "sqlite:///shop.db"
read, write = sp.read, sp.write


@pytest.fixture
def scheduled(monkeypatch):
    """Starts what stands for a new process, and runs a script's pipelines in it."""
    Path("in").mkdir()
    monkeypatch.setattr(paths, "is_withheld", paths.is_withheld)
    monkeypatch.setattr(changes, "expected", changes.expected)
    with open("lock", "w") as lock:

        def run(*pipelines, is_dated=False, name=None, patterns=(), by_hand=False, **options):
            monkeypatch.setattr("sp.runs.scheduled.ordered", None)
            monkeypatch.setattr("sp.runs.scheduled.taken", {})
            if not by_hand:
                orders = Orders(os.getcwd(), lock.fileno(), ["day"] * is_dated, name, patterns)
                monkeypatch.setenv("SP_SCHEDULE_ORDERS", msgspec.json.encode(orders).decode())
            launcher = start.Launcher() if by_hand else FlagLauncher({}, Display(True), False)
            monkeypatch.setattr(start, "launcher", launcher)
            return [sp.run(each, name="app", **options) for each in pipelines][-1]

        yield run


def put(name, *numbers):
    Path(name).write_text("".join(f"{each}\n" for each in ["n", *numbers]))


def numbers(name="out.csv"):
    return pl.read_csv(name)["n"].to_list()


def sql(statement):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS orders (n INTEGER PRIMARY KEY)")
        return [row[0] for row in db.execute(statement)]


def total():
    return sp.sql("SELECT sum(n) AS n FROM $1")


def test_new_files_are_added_although_the_old_are_gone(scheduled):
    for day in (1, 2):
        put(f"in/{day}.csv", day)
        scheduled(read.from_csv("in/*.csv") | write.to_csv("out.csv"))
        os.remove(f"in/{day}.csv")
    assert numbers() == [1, 2]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda: total() | write.to_csv("out.csv"), [3]),
        (lambda: sp.table.sort("n") | write.to_csv("out.csv"), [1, 2]),
        (lambda: write.to_csv("out.csv", mode="replace"), [2, 1]),
        (lambda: write.to_csv("out.csv", mode="append"), [2, 1]),
        (lambda: total() | write.to_csv("out.csv", mode="append"), [2, 3]),
    ],
)
def test_the_output_of_a_glob_is_right_for_all_its_files(scheduled, steps, expected):
    for day, number in [(1, 2), (2, 1)]:
        put(f"in/{day}.csv", number)
        scheduled(read.from_csv("in/*.csv") | steps())
    assert numbers() == expected


def test_one_parquet_file_stays_one_file(scheduled):
    for day in (1, 2):
        put(f"in/{day}.csv", day)
        scheduled(read.from_csv("in/*.csv") | write.to_parquet("out.parquet"))
    assert pl.read_parquet(Path("out.parquet").read_bytes())["n"].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("steps", "second", "expected"),
    [
        (lambda: write.to_csv("out.csv"), [7], [7]),
        (lambda: write.to_csv("out.csv", mode="append"), [5, 7], [5, 7]),
        (lambda: total() | write.to_csv("out.csv", mode="append"), [7], [5, 7]),
    ],
)
def test_one_file_that_is_replaced_or_grows(scheduled, steps, second, expected):
    for rows in ([5], second):
        put("export.csv", *rows)
        scheduled(read.from_csv("export.csv") | steps())
    assert numbers() == expected


@pytest.mark.parametrize(("bookmark", "expected"), [("n", [1, 2]), (None, [1, 1, 2])])
def test_a_table_is_read_whole_each_time_unless_it_has_a_bookmark(scheduled, bookmark, expected):
    for number in (1, 2):
        sql(f"INSERT INTO orders VALUES ({number})")
        orders = read.from_database(URL, table="orders", bookmark=bookmark)
        scheduled(orders | write.to_csv("out.csv", mode="append"))
    assert numbers() == expected


def test_what_the_script_fetched_itself_is_new_each_time(scheduled):
    for number in (1, 2):
        scheduled(read.from_iterable([{"n": number}]) | write.to_csv("out.csv", mode="append"))
    assert numbers() == [1, 2]


def test_a_path_with_the_day_is_read_once_however_often_the_day_is_run(scheduled, caplog):
    for day in (1, 1, 2, 2):
        put(f"in/{day}.csv", 5)
        load = read.from_csv(f"in/{day}.csv") | write.to_database(URL, table="loaded")
        dated = lambda: (sp.param("day"), load)[1]  # noqa: B023, E731
        run = scheduled(dated, is_dated=True, params={"day": str(day)})
    assert sql("SELECT n FROM loaded") == [5, 5]
    assert "WARNING" not in caplog.text
    with saved.read(run.folder) as found:
        assert (len(found.steps), found.manifest["upgrades"]) == (2, {})


@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_a_day_that_is_done_again_by_hand_is_not_added_twice(scheduled, kind):
    ending = "xlsx" if kind == "excel" else kind

    def load(day, **options):
        reader = getattr(read, f"from_{kind}")(f"in/{day}.{ending}")
        scheduled(reader | write.to_csv("out.csv", mode="append"), is_dated=True, **options)

    for day in (1, 2, 3):
        getattr(pl.DataFrame({"n": [day]}), f"write_{kind}")(f"in/{day}.{ending}")
    load(1)
    load(3)
    for day in (2, 1, 2):
        load(day, by_hand=True)
    load(3)
    assert numbers() == [1, 3, 2]


def test_each_day_may_have_its_own_output_and_its_own_table(scheduled):
    for number, day in enumerate((1, 2, 1)):
        sql(f"INSERT INTO orders VALUES ({number})")
        Path(f"rates{day}.csv").write_text("n,rate\n" + "".join(f"{n},{day}\n" for n in range(3)))
        days = read.from_database(URL, query="SELECT n, :d AS day FROM orders", values={"d": day})
        scheduled(
            read.from_database(URL, table="orders", bookmark="n")
            | sp.table.join(read.from_csv(f"rates{day}.csv"), key="n")
            | sp.table.join(days, key="n", name="days")
            | write.to_csv(f"out{day}.csv", mode="append"),
            is_dated=True,
        )
    assert pl.read_csv("out1.csv").rows() == [(0, 1, 1), (2, 1, 1)]
    assert pl.read_csv("out2.csv").rows() == [(1, 2, 2)]


def test_the_file_of_an_earlier_day_is_not_replaced_with_what_is_left(scheduled):
    def export(day, **options):
        orders = read.from_database(URL, table="orders", bookmark="n")
        scheduled(orders | write.to_csv(f"{day}.csv"), is_dated=True, **options)

    for day in (1, 2):
        sql(f"INSERT INTO orders VALUES ({day})")
        export(day)
    with pytest.raises(sp.CheckpointError, match="--no-checkpoint"):
        export(1, by_hand=True)
    assert (numbers("1.csv"), numbers("2.csv")) == ([1], [2])


def test_a_run_by_hand_carries_on_where_the_schedule_has_got_to(scheduled):
    def script(**options):
        first = read.from_csv("in/*.csv") | write.to_csv("out.csv")
        second = read.from_csv("out.csv") | write.to_csv("log.csv", mode="append")
        scheduled(first, second, **options)

    for day in (1, 2, 3):
        put(f"in/{day}.csv", day)
        script(by_hand=day == 2)
        os.remove(f"in/{day}.csv")
    assert numbers() == numbers("log.csv") == [1, 2, 3]


def test_a_new_first_run_that_keeps_nothing_leaves_the_folder_to_the_second(scheduled):
    put("in/1.csv", 1)
    load = read.from_csv("in/*.csv") | write.to_csv("out.csv", mode="append")
    scheduled(load)
    scheduled(read.from_iterable([{"n": 0}]) | write.to_csv("other.csv"), load)
    assert numbers() == [1]


def test_a_run_by_hand_must_say_which_named_schedule_it_is_of(scheduled):
    put("in/1.csv", 1)
    load = read.from_csv("in/*.csv") | write.to_csv("out.csv", mode="append")
    scheduled(load, name="eu")
    with pytest.raises(sp.CheckpointError, match=r"app\.eu.*--checkpoint"):
        scheduled(load, by_hand=True)
    scheduled(load, by_hand=True, checkpoint=".sp/app.eu")
    assert numbers() == [1]


@pytest.mark.parametrize(
    "join",
    [
        lambda table: sp.table.join(table, key="n", how="left"),
        lambda table: sp.join.lookup(table | sp.sql("SELECT * FROM $1 WHERE n > 0"), "n"),
        lambda table: sp.merge(table, lambda left, right: left.join(right, "n", how="left")),
    ],
)
def test_new_rows_are_joined_to_a_whole_table_as_it_is_now(scheduled, join):
    sql("CREATE TABLE names (n INTEGER PRIMARY KEY, name TEXT)")
    changes = "INSERT INTO names VALUES (1, 'a'), (2, 'b')", "UPDATE names SET name = 'c'"
    for day, change in enumerate([*changes, "DELETE FROM names WHERE n = 1", "DELETE FROM names"]):
        sql(change)
        put(f"in/{day}.csv", 1, 2)
        names = read.from_database(URL, table="names")
        scheduled(read.from_csv("in/*.csv") | join(names) | write.to_json("out.jsonl"))
    found = [row.get("name") for row in map(json.loads, Path("out.jsonl").read_text().splitlines())]
    assert found == ["a", "b", "c", "c", None, "c", None, None]


def test_a_join_to_a_whole_table_passes_the_check_with_crashes():
    sql("INSERT INTO orders VALUES (1), (2)")

    def build(folder, size):
        table = read.from_database(URL, table="orders", batch_size=size)
        rows = read.from_iterable([{"n": 2}, {"n": 3}], batch_size=size)
        return rows | sp.table.join(table, key="n") | write.to_csv(folder / "out.csv")

    found = sp.testing.check_runs(
        build, lambda folder: numbers(folder / "out.csv"), batch_sizes=[9]
    )
    assert found == [2]


def test_a_join_to_the_results_of_such_a_join_recovers_from_a_crash():
    sql("INSERT INTO orders VALUES (1), (2), (4)")

    def start():
        left, rows = (
            read.from_iterable([{"n": n} for n in (2, 3, 4)], batch_size=1, name=name)
            for name in ("left", "rows")
        )
        joined = left | sp.table.join(read.from_database(URL, table="orders"), key="n", name="a")
        pipeline = rows | sp.table.join(joined, key="n") | write.to_csv("out.csv")
        sp.run(pipeline, checkpoint="state", checkpoint_interval="1ns")

    for commit in range(2, 6):
        with suppress(sp.testing.Crash), sp.testing.crash_at("decided", commit):
            start()
    start()
    assert numbers() == [2, 4]


def test_a_table_that_had_another_use_is_not_looked_up_twice_over(scheduled, caplog):
    sql("INSERT INTO orders VALUES (1), (2)")
    for day in (1, 2):
        put(f"in/{day}.csv", day)
        table = read.from_database(URL, table="orders")
        joined = read.from_csv("in/*.csv") | sp.table.join(table, key="n") | write.to_csv("out.csv")
        scheduled([joined, table | write.to_csv("copy.csv")][: 3 - day], checkpoint=True)
    assert numbers() == [1, 2]
    assert "only fresh=True reads it anew" in caplog.text


def test_the_totals_of_a_day_are_its_own(scheduled):
    for day in (1, 2):
        put(f"in/{day}-a.csv", day)
        daily = read.from_csv(f"in/{day}-*.csv") | total() | write.to_csv("out.csv", mode="append")
        scheduled(daily, is_dated=True)
    assert numbers() == [1, 2]


def test_a_pipeline_that_needs_it_both_ways_is_refused_until_it_says(scheduled):
    put("in/1.csv", 1)
    sql("INSERT INTO orders VALUES (1)")
    rows, log = read.from_csv("in/*.csv"), write.to_csv("log.csv", mode="append")
    marked = read.from_database(URL, table="orders", bookmark="n")
    whole = read.from_database(URL, table="orders")
    for pipeline, message in [
        ([rows | log, rows | total() | write.to_csv("out.csv")], "an sp.run each"),
        (marked | total() | write.to_csv("out.csv"), "add its totals"),
        (rows | sp.table.join(whole, key="n", how="full") | log, "only once"),
        (rows | sp.table.join(whole | total(), key="n") | log, "only once"),
        (rows | sp.union(whole) | log, "only once"),
        (rows | sp.table.join(rows | sp.table.join(whole, key="n"), key="n") | log, "in turn"),
    ]:
        with pytest.raises(sp.PipelineError, match=f"{message}.*checkpoint=True"):
            scheduled(pipeline)
        assert scheduled(pipeline, checkpoint=False).folder is None


def test_schedules_and_the_runs_of_a_script_have_folders_of_their_own(scheduled):
    put("in/1.csv", 1)
    for name in ("eu", "us", "eu"):
        first = read.from_csv("in/*.csv") | write.to_csv(f"{name}.csv", mode="append")
        second = read.from_csv(f"{name}.csv") | write.to_csv(f"{name}-2.csv", mode="append")
        assert scheduled(first, second, name=name).folder.name == f"app-2.{name}"
        assert numbers(f"{name}-2.csv") == [1]


@pytest.mark.parametrize("pattern", ["in", "in/*.csv", "*/*.csv"])
def test_a_file_that_came_as_the_run_started_is_left_for_the_next(scheduled, pattern):
    put("in/1.csv", 1)
    put("in/2.csv", 2)
    put("other.csv", 3)
    Memory(running=Attempt(Turn(now(), files={"in/1.csv": (0, 0, 0)}), 1, now())).save(Path())
    everything = read.from_csv([os.path.abspath("in/*.csv"), "oth*.csv"])
    scheduled(everything | write.to_json("out.jsonl"), patterns=[pattern])
    assert pl.read_ndjson("out.jsonl")["n"].to_list() == [1, 3]
    with pytest.raises(sp.ConnectorError, match="still being written"):
        scheduled(read.from_csv("in/2.csv") | write.to_json("two.jsonl"), patterns=[pattern])
