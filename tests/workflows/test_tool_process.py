"""A tool's processes end with it, and its copies of stores."""

import os
import select
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import sp
from tests.processes import in_new_process
from tests.support import eventually


@pytest.fixture
def family():
    """A pipe that a tool and its child hold open, and which ends only when both are gone."""
    os.mkfifo("alive")
    with open(os.open("alive", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:

        def has_ended():
            said = b""
            while select.select([pipe], [], [], 60)[0]:
                if not (more := pipe.read()):
                    return said
                said += more or b""
            return None

        yield has_ended


def with_a_child(then, **options):
    script = f'exec 3>alive; (trap "" TERM; exec sleep 600) & printf started >&3; {then}'
    return sp.tool(["sh", "-c", script, "sh"], name="tool", **options)


def test_a_timeout_ends_the_group(family, monkeypatch):
    # The time is up once the tool has started its child, however slow the machine.
    start = iter([0.0])  # The tool may be ready before its deadline is set.
    times = lambda: next(start, 100.0 if Path("ready").exists() else 0.0)  # noqa: E731
    monkeypatch.setattr("sp.operators.workflows.tools.program.monotonic", times)
    with pytest.raises(sp.ToolError, match=r"timed out after 30 s.*\n  working") as raised:
        sp.run(with_a_child("echo working; touch ready; wait", timeout="30s"))
    assert raised.value.code is None
    assert family() == b"started"


def test_a_child_that_is_left_behind_is_ended(family):
    sp.run(with_a_child("exit 0"))
    assert family() == b"started"


def test_a_stop_ends_the_group_and_the_next_start_runs_the_tool(family):
    def start(then):
        rows = sp.read.from_iterable(["a"], bounded=False)
        tool = with_a_child(then, outputs="ready")
        return sp.run(rows | tool | sp.write.to_variable("out"), checkpoint="state")

    run = start("touch ready; wait")
    eventually(Path("ready").exists)
    run.stop()
    assert family() == b"started"
    assert (run.variables["out"], len(run.dead_letters)) == ([], 0)
    (run := start("exit 0")).wait()
    assert run.variables["out"] == [Path("ready").absolute()]


def test_a_stop_with_no_folder_ends_the_tool_and_leaves_the_output_alone(family):
    def start():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        tool = with_a_child("kill $PPID; wait", outputs="alive")
        try:
            sp.run(tool | sp.each(str) | sp.write.to_json("out"))
        except SystemExit as stop:
            Path("status").write_text(str(stop.code))

    Path("out").write_text("old")
    assert in_new_process(start) == 0
    assert (Path("status").read_text(), Path("out").read_text()) == ("143", "old")
    assert family() == b"started"


def test_a_stop_with_no_folder_lets_a_tool_finish_its_batch_of_a_stream():
    script = "touch ready; until [ -e go ]; do sleep 0.01; done"
    tool = sp.tool(["sh", "-c", script], outputs="ready")
    run = sp.run(sp.read.from_iterable(["a"], bounded=False) | tool | sp.write.to_variable("out"))
    eventually(Path("ready").exists)
    run.engine.stop_requested.set()
    Path("go").touch()
    run.stop()
    assert run.variables["out"] == [Path("ready").absolute()]


def test_a_killed_run_leaves_no_process_or_file_and_repeats_only_that_tool(family):
    def start(then):
        first = sp.tool(["sh", "-c", "echo ran >> runs"], outputs="runs")
        rows = sp.read.from_iterable(["a"])
        sp.run(sp.gather(rows, first) | with_a_child(then), checkpoint="state")

    assert in_new_process(start, 'echo "$1" > input; kill -9 $PPID; wait') == -signal.SIGKILL
    assert family() == b"started"
    eventually(lambda: not Path(Path("input").read_text().strip()).parents[1].exists())
    start('cat "$@" > both')
    assert Path("both").read_text() == "a\nran\n"


@pytest.fixture
def store():
    """Its rows are only in the write-ahead log."""
    with closing(sqlite3.connect("my store?.sqlite", isolation_level=None)) as connection:
        connection.executescript(
            "pragma journal_mode=wal; create table t (n); insert into t values (1)"
        )
        yield connection


def query(sql):
    code = (
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[2], isolation_level=None)\n"
        "print(sys.argv[2], c.execute(sys.argv[1]).fetchall(), sep='\\n')"
    )
    return sp.tool([sys.executable, "-S", "-c", code, sql, "{db}"], stdout="answer")


@pytest.mark.parametrize("sql", ["select n from t", "delete from t returning n"])
def test_a_tool_works_on_a_copy_in_memory_whose_changes_are_not_kept(store, caplog, sql):
    sp.run(sp.read.from_paths("*.sqlite", name="db") | sp.link(memory=True) | query(sql))
    copy, answer = Path("answer").read_text().splitlines()
    assert (Path(copy).name, answer) == ("my store?.sqlite", "[(1,)]")
    assert copy.startswith("/dev/shm/") == os.path.isdir("/dev/shm")
    assert not Path(copy).parents[1].exists()
    assert store.execute("select n from t").fetchall() == [(1,)]
    assert ("that is not kept" in caplog.text) == sql.startswith("delete")


def test_only_the_input_with_the_link_is_copied(store):
    paths = sp.read.from_paths("*.sqlite")
    sp.run(sp.gather(db=paths, copy=paths | sp.link(memory=True)) | query("delete from t"))
    assert store.execute("select n from t").fetchall() == []


def test_a_memory_link_needs_a_store_and_a_tool():
    Path("a.csv").write_text("a\n")
    linked = sp.read.from_paths("a.csv") | sp.link(memory=True)
    with pytest.raises(sp.DataError, match="copies a SQLite file"):
        sp.run(linked | sp.tool(["true"]))
    with pytest.raises(sp.PipelineError, match="must come straight after"):
        sp.run(linked | sp.write.to_console())
