"""`sp schedule` itself. Only the last tests start `sp run`."""

import logging
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from sp.cli import main, schedule
from sp.runs import history
from sp.schedule import memory
from tests.servers.web import Reply, WebServer
from tests.support import eventually, script, spawn


@pytest.fixture(autouse=True)
def app(monkeypatch):
    monkeypatch.setattr(logging.getLogger("sp"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("sp"), "level", logging.NOTSET)
    return script("")


def command(*words):
    return CliRunner().invoke(main, ["schedule", *words])


@pytest.fixture
def start(bench, monkeypatch):
    """Makes the command's scheduler, and leaves it to the test to drive."""
    monkeypatch.setattr(schedule, "serve", lambda made: setattr(bench, "scheduler", made))

    def start(*words):
        result = command(*words)
        assert result.exit_code == 0, result.output
        return bench

    return start


def test_the_next_times_are_shown_and_nothing_is_written(clock):
    result = command("app.py", "--cron", "30 2 31 3 *", "--timezone", "Europe/Berlin", "--next=2")
    assert result.stdout == "Sun 2030-03-31 03:00:00 CEST\nMon 2031-03-31 02:30:00 CEST\n"
    assert not Path(".sp").exists()


@pytest.mark.parametrize(
    ("param", "first"), [("day={date}", "2029-12-30"), ("a={b}", "2030-01-01")]
)
def test_a_job_that_takes_its_day_misses_none(clock, param, first):
    daily = ["--cron=@daily", "--timezone=UTC", "--since=2029-12-30"]
    result = command("app.py", *daily, "--param", param, "--next=1")
    assert result.stdout[4:] == f"{first} 00:00:00 UTC  due\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("app.py", "one of --every, --cron and --files"),
        ("app.py --every 1h --cron @daily", "one of --every"),
        ("app.py --every 1h --settle 1s", "--settle needs --files"),
        ("app.py --files in --missed all", "--missed needs --every or --cron"),
        ("app.py --files in --param day={previous_date}", "no previous one"),
        ("app.py --every 1h --since yesterday", "not a time"),
        ("app.py --every 1h --timeout 5", "not a duration"),
        ("app.py --every 1h --name a/b", "can name a folder"),
        ("app.py --every 1h --on-error ignore", "'--on-error'"),
        ("app.py --every 1h --param day", "NAME=VALUE"),
        ("nothing.py --every 1h", "no file 'nothing.py'"),
        ("app@production --every 1h", "app"),
    ],
)
def test_a_slip_is_refused_before_anything_is_kept(start, words, message):
    result = command(*words.split())
    assert result.exit_code in (1, 2) and message in result.stderr
    assert not Path(".sp").exists()


def test_test_runs_use_up_no_times_and_a_misspelt_parameter_is_named(start, caplog):
    script("sp.param('day')")
    start("app.py", "--every=1h", "--test", "--param", "dayy={date}")
    assert [each.name for each in Path(".sp").iterdir()] == ["app.schedule-test"]
    assert "no parameter 'dayy'" in caplog.text and "'day'" in caplog.text


def test_a_trial_notification_says_whether_it_was_taken():
    with WebServer() as web:
        assert command("app.py", "--notify-webhook", web.url, "--try-notify").exit_code == 0
        web.answer = lambda asked: Reply(403)
        assert command("app.py", "--notify-webhook", web.url, "--try-notify").exit_code == 1
    assert len(web.asked) == 2


DAILY = """
import datetime
day = sp.param("day", type=datetime.date)
row = {"day": day.isoformat(), "version": %d, "arguments": " ".join(sys.argv[1:])}
check = sp.each(lambda row: row if day.day != 31 else row["hunter2"])
sp.run(sp.read.from_iterable([row]) | check | sp.write.to_csv("days.csv", mode="append"))
"""


def test_each_run_gets_its_day_and_the_version_then_in_production(start, capfd):
    def release(version):
        script(DAILY % version)
        for words in (
            ["record", "app.py"],
            ["promote", f"app@{version}", "production", "-p", "day=2000-01-01"],
        ):
            result = CliRunner().invoke(main, ["versions", *words])
            assert result.exit_code == 0, result.output

    release(1)
    bench = start(
        *("app@production", "--cron=0 1 * * *", "--timezone=Asia/Tokyo", "--since=2029-12-31"),
        *("-p", "day={previous_date}", "--quiet", "--", "--for", "the script"),
    )
    bench.settle()
    assert bench.memory.last.reason == "KeyError at app.py, line 6; its message is in the log"
    release(2)
    bench.settle("1d")
    assert Path("days.csv").read_text().splitlines()[1:] == [
        "2029-12-30,1,'--for the script",
        "2030-01-01,2,'--for the script",
    ]
    log = capfd.readouterr().err
    assert "hunter2" in log and "finished after reading" not in log
    entries = history.read(Path(".sp/app"))
    assert [each.outcome for each in entries] == ["finished", "failed", "finished"]
    assert entries[0].details["scheduled"] == "2030-01-02T01:00:00+09:00"


HELD = """
import pathlib, time
def held(row):
    with open("calls", "a") as calls:
        calls.write(f"{row['n']}")
    while not pathlib.Path(f"go{row['n']}").exists():
        time.sleep(0.01)
    return row
sp.run(sp.read.from_json("in/*") | sp.each(held) | sp.write.to_json("out.jsonl"))
"""


def test_kill_9_and_sigterm():
    def read_until(process, words):
        assert any(words in line for line in process.stderr)

    script(HELD)
    Path("in").mkdir()
    Path("in/1").write_text('{"n":1}\n')
    words = "-m", "sp", "schedule", "app.py", "--files=in", "--settle=0s"
    with spawn(*words) as first:
        try:
            eventually(Path("calls").exists)
        finally:
            first.kill()
    Path("in/2").write_text('{"n":2}\n')
    with spawn(*words) as second:
        try:
            read_until(second, "still going")
            Path("go1").touch()
            assert "succeeded" in next(line for line in second.stderr if "the run for" in line)
            eventually(lambda: Path("calls").read_text() == "12")
            second.send_signal(signal.SIGTERM)
            read_until(second, "stopping the run")
            Path("go2").touch()
            assert second.wait(60) == 0
        finally:
            second.kill()
            Path("go1").touch()
            Path("go2").touch()
    assert Path("out.jsonl").read_text() == '{"n":1}\n{"n":2}\n'
    assert memory.load(Path(".sp/app.schedule")).running is None
