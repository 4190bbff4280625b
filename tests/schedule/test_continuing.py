"""What one scheduled run leaves for the next. The runs are in this process."""

import os
import sqlite3
from contextlib import closing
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

        def run(*pipelines, is_dated=False, name=None, patterns=(), **options):
            orders = Orders(os.getcwd(), lock.fileno(), ["day"] * is_dated, name, patterns)
            monkeypatch.setenv("SP_SCHEDULE_ORDERS", msgspec.json.encode(orders).decode())
            monkeypatch.setattr(start, "launcher", FlagLauncher({}, Display(True), False))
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
    for pipeline, message in [
        ([rows | log, rows | total() | write.to_csv("out.csv")], "an sp.run each"),
        (marked | total() | write.to_csv("out.csv"), "add its totals"),
        (rows | sp.table.join(read.from_database(URL, table="orders"), on="n") | log, "only once"),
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
