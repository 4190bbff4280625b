import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import sp
from tests.schedule.support import FOLDER, HOLD, Bench, cron, every, runs

HOUR, TWO = timedelta(hours=1), datetime(2030, 1, 1, 2, tzinfo=UTC)
#: As `sp run` does at its end.
REPORT = "echo '{}' > memory/outcome.json"


def test_an_interval_starts_at_once_and_keeps_its_beat_over_a_restart(bench):
    assert bench.start(every("1h")).settle() == ["01T00:00"]
    assert bench.settle("59m") == ["01T00:00"]
    assert bench.start(every("60m")).settle() == ["01T00:00"]
    assert bench.settle("3m") == ["01T00:00", "01T01:00"]


@pytest.mark.parametrize("trigger", [lambda m: cron("0 2 * * *", m), lambda m: every("1d", m, TWO)])
@pytest.mark.parametrize(
    ("missed", "days"), [("latest", [3, 4]), ("all", [1, 2, 3, 4]), ("skip", [4])]
)
def test_times_missed_while_it_was_down(bench, caplog, trigger, missed, days):
    assert bench.start(trigger(missed)).settle() == []
    bench.clock.advance("60h")
    bench.start(trigger(missed)).settle()
    assert bench.settle("14h") == [f"0{day}T02:00" for day in days]
    assert caplog.text.count("left out") == (missed != "all")


def test_years_of_missed_minutes_are_not_counted_one_by_one(bench):
    assert bench.start(cron("* * * * *", since=datetime(1971, 1, 1, tzinfo=UTC))).settle() == [
        "01T00:00"
    ]


def test_since_fills_in_the_past_once(bench):
    since = datetime(2029, 12, 30, tzinfo=UTC)
    expected = ["30T00:00", "31T00:00", "01T00:00"]
    assert bench.start(cron("@daily", "all", since)).settle() == expected
    assert bench.start(cron("@daily", "all", since)).settle() == expected


def test_a_changed_calendar_has_missed_nothing(bench):
    assert bench.start(cron("0 2 * * *")).settle("2h") == ["01T02:00"]
    bench.clock.advance("10h")
    assert bench.start(cron("0 3 * * *")).settle() == ["01T02:00"]
    assert bench.settle("15h") == ["01T02:00", "02T03:00"]


def test_a_clock_that_is_set_back_repeats_nothing(bench):
    assert bench.start(cron("@hourly")).settle() == ["01T00:00"]
    with sp.testing.FakeClock(datetime(2029, 12, 31, 23, 30, tzinfo=UTC)) as earlier:
        assert bench.start(cron("@hourly")).settle() == ["01T00:00"]
        earlier.advance("30m")
        assert bench.settle() == ["01T00:00"]


def test_a_long_run_holds_up_the_next(bench):
    bench.start(every("1h"), HOLD).until(runs)
    bench.clock.advance("150m")
    bench.scheduler.step()
    assert bench.memory.running.turn.time.hour == 0
    Path("go").touch()
    assert bench.settle() == ["01T00:00", "01T02:00"]


def test_a_second_scheduler_is_refused(bench):
    bench.start(every("1h"))
    with pytest.raises(sp.CheckpointError, match=r"another `sp schedule`.*--name"):
        Bench(bench.clock).start(every("1h"))


@pytest.mark.parametrize(("ending", "again"), [(REPORT, []), ("kill -9 $$", ["01T00:00"])])
def test_a_run_left_behind_is_waited_for_and_repeated_only_if_cut_off(bench, ending, again):
    bench.start(every("1h", "all"), f"{HOLD}; {ending}").until(runs)
    bench.clock.advance("1h")
    bench.start(every("1h", "all"))
    for _ in range(3):
        bench.scheduler.step()
    assert bench.memory.running.turn.time.hour == 0
    Path("go").touch()
    assert bench.settle() == ["01T00:00", *again, "01T01:00"]


@pytest.mark.parametrize("is_left_behind", [False, True])
def test_a_timeout_asks_and_then_kills_all_of_the_run(bench, is_left_behind):
    def start():
        line = "(trap '' TERM; sleep 170) & while :; do sleep 0.01; done"
        return bench.start(every("1d"), line, "trap 'touch asked' TERM", timeout=HOUR)

    start().until(runs)
    bench.clock.advance("1h")
    if is_left_behind:
        start()
    bench.until(Path("asked").exists)
    assert bench.memory.running
    assert bench.settle("30s") == ["01T00:00"]
    assert bench.memory.last.event == "timed out"


def test_what_a_run_leaves_running_is_ended(bench):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    bench.start(every("1h"), "exec 9> pipe; sleep 170 &").settle()
    os.set_blocking(reader, True)
    with open(reader) as pipe:
        assert pipe.read() == ""


def test_a_failed_run_is_tried_again_and_then_the_schedule_goes_on(bench):
    bench.start(every("1h"), "exit 3", retries=2)
    assert [len(bench.settle(wait)) for wait in ("0s", "59s", "1s", "1m", "1m")] == [1, 1, 2, 3, 3]
    assert (bench.memory.last.event, bench.memory.last.reason) == ("failed", "it exited with 3")
    assert bench.settle("57m") == [*["01T00:00"] * 3, "01T01:00"]


def test_a_run_that_a_stop_cuts_off_is_run_again(bench):
    bench.start(every("1h"), HOLD).until(runs)
    bench.scheduler.stop()
    bench.until(lambda: bench.scheduler.has_stopped)
    assert bench.start(every("1h")).settle() == ["01T00:00"] * 2


def test_a_run_that_is_killed_has_failed(bench):
    assert bench.start(every("1h"), "kill -9 $$").settle() == ["01T00:00"]
    assert bench.memory.last.reason == "it was killed by SIGKILL"


def test_a_damaged_memory_is_named(bench):
    FOLDER.mkdir()
    (FOLDER / "schedule.json").write_text('{"reached": "soon"}')
    with pytest.raises(sp.CheckpointError, match=r"schedule\.json is damaged"):
        bench.start(every("1h"))
