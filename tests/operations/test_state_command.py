"""`sp state`."""

import csv
import json
import os
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import click
import duckdb
import numpy as np
import polars as pl
import pytest

import sp
from sp.cli import main
from tests.operations.support import command, exported, keep, keeper, listed, records, start
from tests.support import counter


def test_a_live_run_shows_its_last_checkpoint_and_says_that_more_came():
    run = start(counter(name="n"))
    run.publish("in", list("aab"))
    run.checkpoint()
    run.publish("in", "a")
    summary = listed()
    assert (summary["live"], summary["journal"], summary["checkpoint"]) == (True, 1, 2)
    assert "n scan state 2 6 0" in " ".join(command("state", "list").stdout.split())
    got = command("state", "get", "n", "a")
    assert (got.stdout, "journal" in got.stderr) == ("2\n", True)
    run.stop()
    assert (exported("n"), listed()["live"]) == ({"a": 3, "b": 1}, False)


def test_every_look_beside_a_busy_run_sees_one_checkpoint():
    run, done = start(keeper()), threading.Event()

    def churn():
        turn = 0
        while not done.is_set():
            run.publish(
                "in", [(key, [turn := turn + (key == 0), "x" * 20_000]) for key in range(50)]
            )
            run.checkpoint()

    (thread := threading.Thread(target=churn)).start()
    turns = set()
    try:
        while len(turns) < 8:
            found = [turn for turn, _ in exported("keep").values()]
            assert found == found[:1] * 50
            turns.update(found)
    finally:
        done.set()
        thread.join()


@dataclass(frozen=True)
class Point:
    x: int


SHOWN = [
    (2**70, 2**70),
    (float("nan"), {"$float": "nan"}),
    ((Decimal("1.10"), date(2024, 2, 29)), ["1.10", "2024-02-29"]),
    ({1: b"a", "1": b"\xff"}, {"$pairs": [[1, {"$bytes": "a"}], ["1", {"$base64": "/w=="}]]}),
    (Point(1), {"$class": f"{__name__}:Point", "x": 1}),
    (np.array([1.5, 2]), [1.5, 2]),
    (np.int8(3), 3),
    (np.datetime64(1, "ns"), "1970-01-01T00:00:00.000000001"),
    (pl.DataFrame({"a": [1, None]}), [{"a": 1}, {"a": None}]),
    ("\ud800\x1b\x9b\u202eé", "\ud800\x1b\x9b\u202eé"),
]


def test_values_are_json_that_a_terminal_only_shows():
    keep(enumerate(value for value, _ in SHOWN))
    assert exported("keep") == dict(enumerate(shown for _, shown in SHOWN))
    assert all(map(str.isprintable, command("state", "export", "keep").stdout.split("\n")))


def test_a_key_is_found_as_text_or_as_it_is_exported():
    keys = ["1", 1, 2, None, ("a", 1), date(2024, 1, 2), Point(1)]
    keep((key, index) for index, key in enumerate(keys))
    assert [records("state", "get", "keep", key) for key in ("1", "2", "2024-01-02")] == [
        [0],
        [2],
        [5],
    ]
    for row in records("state", "export", "keep"):
        if row["key"] != 1:
            assert records("state", "get", "keep", json.dumps(row["key"])) == [row["value"]]


class Loud:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled_unless_asked():
    keep([("a", Loud())], pickle=True)
    assert listed()["state"][0]["pickled"] == 1
    assert (
        list(exported("keep")["a"]) == list(records("state", "get", "keep", "a")[0]) == ["$pickle"]
    )
    command("backup", "backup.tar")
    assert not Path("unpickled").exists()
    command("state", "get", "keep", "a", env={"SP_UNPICKLE": "1"})
    assert Path("unpickled").exists()
    assert "FileExistsError" in command("state", "export", "keep", "--unpickle", status=1).stderr


def test_csv_keeps_formulas_as_text():
    keep([("=1+1", "@SUM(A1)"), ("b,\n", {"n": -1}), ("c", -1)])
    command("state", "export", "keep", "out.csv")
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["key", "value"]
    assert dict(rows) == {"'=1+1": "'@SUM(A1)", "b,\n": '{"n":-1}', "c": "-1"}


def test_duckdb_reads_an_export_of_sheets_and_entries():
    keep((key, 1) for key in range(100))
    keep((key, 2) for key in range(50, 6000))
    command("state", "export", "keep", "out.jsonl")
    totals = duckdb.sql("SELECT count(*), count(DISTINCT key), sum(value) FROM 'out.jsonl'")
    assert totals.fetchall() == [(6000, 6000, 50 + 2 * 5950)]
    assert Path("out.jsonl").stat().st_mode & 0o077 == 0
    assert "--replace" in command("state", "export", "keep", "out.jsonl", status=1).stderr
    command("state", "export", "keep", "out.jsonl", "--replace")


def test_an_export_streams_and_ends_quietly_with_its_pipe():
    keep((key, ["x" * 10_000]) for key in range(2000))
    command("state", "list")
    tracemalloc.start()
    command("state", "export", "keep", "out.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("out.jsonl").stat().st_size / 5
    pipe = f"{sys.executable} -m sp state export keep --checkpoint state | head -c 7"
    piped = subprocess.run(pipe, shell=True, capture_output=True, check=True)
    assert (piped.stdout, piped.stderr) == (b'{"key":', b"")


def test_every_scope_of_a_window_can_be_exported():
    agg = {"mid": "median(t)"}
    windows = [
        sp.window.sliding("1s", "9s", "t", time_unit="s", key="k", agg=a, idle=None, name=name)
        for name, a in (("rows", None), ("totals", agg))
    ]
    source = sp.read.from_callback("in")
    with sp.run([source | w | sp.write.to_caller() for w in windows], checkpoint="state") as run:
        for t in range(6):
            run.publish("in", {"k": "a", "t": t})
    scopes = listed()["state"]
    assert len(scopes) >= 4
    for scope in scopes:
        rows = records("state", "export", scope["step"], "--scope", scope["scope"])
        assert len(rows) == scope["entries"]
    assert {row["key"] for row in records("state", "export", "totals", "--scope", "runs")} == {"a"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["get", "kep", "a"], "did you mean 'keep'"),
        (["get", "keep", "b"], "no state for the key 'b'"),
        (["get", "keep"], "no state of its own"),
        (["export", "keep", "--scope", "stat"], "did you mean 'state'"),
        (["export", "keep", "no/out"], "there is no folder"),
        (["list", "--checkpoint", "nowhere"], "no checkpoint in nowhere"),
    ],
)
def test_mistakes_get_a_line(arguments, message):
    keep([("a", 1)])
    assert message in command("state", *arguments, status=1).stderr
    assert os.listdir() == ["state"]


def test_the_only_default_folder_needs_no_flag():
    start(counter(), checkpoint=True, name="a").stop()
    assert ".sp/a" in command("state", "list", env={"SP_CHECKPOINT": None}).stdout
    start(counter(), checkpoint=True, name="b").stop()
    assert ".sp/a, .sp/b" in command("state", "list", env={"SP_CHECKPOINT": None}, status=2).stderr


def test_every_flag_has_a_variable():
    def flags(group):
        for name in group.list_commands(None):
            each = group.get_command(None, name)
            yield from flags(each) if isinstance(each, click.Group) else each.params

    options = [each for each in flags(main) if isinstance(each, click.Option)]
    # `sp schedule` hands on the flags of `sp run`, which reads their variables itself.
    of_run = {f"run_{each.name}": each for each in main.get_command(None, "run").params}
    options = {of_run.get(each.name, each) for each in options if each.name != "help"}
    assert len(options) > 30
    assert all(str(option.envvar).startswith("SP_") for option in options)
    destructive = [each.envvar for each in options if each.name == "replace"]
    assert len(set(destructive)) == len(destructive) >= 4
