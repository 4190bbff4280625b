import os
import sys
from pathlib import Path

import pytest

from sp.schedule.arrivals import Arrivals
from tests.schedule.support import UTC


def files(pattern="in/*"):
    return Arrivals([pattern], None, "10s", UTC)


def arrive(name, text="a\n"):
    Path("in").mkdir(exist_ok=True)
    with open(f"in/{name}", "a") as file:
        file.write(text)


def runs_after(bench, *waits):
    """The number of runs after each wait. The files are looked at before the first."""
    bench.settle()
    return [len(bench.settle(wait)) for wait in waits]


def test_a_file_is_taken_once_it_has_been_quiet_and_only_once(bench):
    assert runs_after(bench.start(files()), "1h") == [0]
    for _ in range(3):
        arrive("a.csv")
        os.utime("in/a.csv", (0, 0))  # As a copy that keeps times does.
        assert runs_after(bench, "9s") == [0]
    assert runs_after(bench, "1s", "1h") == [1, 1]
    arrive("a.csv")
    assert runs_after(bench, "10s") == [2]
    os.remove("in/a.csv")
    assert runs_after(bench, "1h") == [2]


def test_files_that_came_while_it_was_down_count(bench):
    arrive(os.fsdecode(b"not UTF-8: \xe9.csv"))
    assert runs_after(bench.start(files("in")), "10s") == [1]
    assert runs_after(bench.start(files("in")), "10s") == [1]
    arrive("b.csv")
    assert runs_after(bench.start(files("in")), "10s") == [2]


def test_a_file_that_comes_during_a_run_starts_the_next(bench):
    arrive("a.csv")
    bench.start(files(), "[ -e in/b.csv ] || echo b > in/b.csv")
    assert runs_after(bench, "10s", "10s", "10s") == [1, 2, 2]


def test_drafts_start_nothing(bench):
    for name in (".a.csv.Xy12", "a.csv.part", "a.tmp"):
        arrive(name)
    assert runs_after(bench.start(files()), "1h") == [0]
    os.rename("in/a.tmp", "in/a.csv")
    assert runs_after(bench, "10s") == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_file_that_is_open_for_writing_waits_however_quiet_it_is(bench, caplog):
    arrive("a.csv")
    with open("in/a.csv"):
        with open("in/a.csv", "a"):
            assert runs_after(bench.start(files()), "1h") == [0]
        assert runs_after(bench, "1s") == [1]
    assert "a.csv' is still being written" in caplog.text


def test_a_steady_flow_holds_a_complete_file_up_for_a_minute_only(bench):
    bench.start(files())
    counts = []
    for number in range(14):
        arrive(f"{number:02}.csv")
        counts += runs_after(bench, "5s")
    assert counts == [0] * 13 + [1]
    assert sorted(bench.memory.files) == [f"in/{number:02}.csv" for number in range(13)]


def test_a_known_file_that_is_being_written_again_holds_up_all(bench):
    arrive("a.csv")
    assert runs_after(bench.start(files()), "10s") == [1]
    arrive("b.csv")
    for _ in range(20):
        arrive("a.csv")
        assert runs_after(bench, "9s") == [1]
    assert runs_after(bench, "1s") == [2]


def test_the_files_of_a_failed_run_wait_for_another_file_or_a_restart(bench):
    arrive("a.csv")
    assert runs_after(bench.start(files(), "false"), "10s", "1h") == [1, 1]
    arrive("b.csv")
    assert runs_after(bench, "10s", "1h") == [2, 2]
    assert runs_after(bench.start(files()), "10s", "1h") == [3, 3]
