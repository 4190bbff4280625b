import os
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

import sp
from sp.cli import main
from sp.console import past
from sp.runs import history, start
from tests.console.support import order, shop
from tests.processes import in_new_process
from tests.support import script

HOME = Path("state")


def taking(count, **options):
    with shop(checkpoint=HOME, **options):
        sp.publish("orders", [order()] * count)


def summary():
    return [(e.outcome, e.counts.get("spent", {}).get("rows_in")) for e in history.read(HOME)]


def killed_after_three():
    run = shop(checkpoint=HOME, checkpoint_interval="1h")
    sp.publish("orders", [order()] * 3)
    run.checkpoint()
    sp.publish("orders", order())
    os.kill(os.getpid(), signal.SIGKILL)


def test_each_run_has_its_own_counts_and_outcome():
    taking(2)
    with pytest.raises(ZeroDivisionError), shop(checkpoint=HOME, on_error="stop"):
        sp.publish("orders", order(items=0))
    run = shop(checkpoint=HOME)
    sp.publish("orders", [order()] * 5)
    run.recording.note(ticket=7)
    assert summary() == [("running", None), ("failed", 1), ("stopped", 2)]
    run.finish()
    last, failed, _ = history.read(HOME)
    assert summary()[0] == ("finished", 5)
    assert last.details["ticket"] == 7
    assert failed.started <= failed.ended <= last.started
    assert failed.error.startswith("ZeroDivisionError") and "in step 'spent'" in failed.error


def test_a_killed_run_shows_what_it_had_committed():
    taking(2)
    assert in_new_process(killed_after_three) == -signal.SIGKILL
    assert summary() == [("killed", 3), ("stopped", 2)]
    taking(10)  # And the one in the journal.
    assert summary() == [("stopped", 11), ("killed", 3), ("stopped", 2)]


def test_history_outlives_fresh_and_is_in_no_backup():
    taking(2)
    taking(1, fresh=True)
    assert summary() == [("stopped", 1), ("stopped", 2)]
    assert [entry.details.get("fresh") for entry in history.read(HOME)] == [True, None]
    result = CliRunner().invoke(main, ["backup", "copy.tar", "--checkpoint", str(HOME)])
    assert result.exit_code == 0, result.output
    assert b"sp-history" not in Path("copy.tar").read_bytes()


@pytest.mark.parametrize(("limit", "value", "kept"), [("MOST_RUNS", 3, 3), ("MOST_BYTES", 10, 1)])
def test_the_oldest_make_room(monkeypatch, limit, value, kept):
    monkeypatch.setattr(history, limit, value)
    for count in range(1, 6):
        taking(count)
    assert [count for _, count in summary()] == [5, 4, 3][:kept]
    assert len(os.listdir(HOME / history.HISTORY)) == kept


def test_history_that_is_damaged_or_cannot_be_written_stops_no_run(caplog):
    taking(1)
    next((HOME / history.HISTORY).iterdir()).write_text("")
    taking(2)
    assert summary() == [("stopped", 2)]
    Path("other").mkdir()
    Path("other", history.HISTORY).touch()
    with shop(checkpoint="other"):
        assert sp.publish("orders", order())["spent"] == 100
    assert "is left out of the history" in caplog.text


@pytest.mark.parametrize(
    ("is_command", "options", "is_kept"),
    [
        (False, {}, False),
        (True, {}, True),
        (True, {"checkpoint": False}, False),
        (True, {"test": True}, False),
    ],
)
def test_without_a_folder_only_a_command_keeps_history(monkeypatch, is_command, options, is_kept):
    monkeypatch.setattr(start.launcher, "keeps_history", is_command)
    sp.run(sp.read.from_iterable([1, 2]) | sp.write.to_variable("out"), name="job", **options)
    assert os.listdir() == [".sp"] * is_kept
    assert [entry.outcome for entry in history.read(Path(".sp/job"))] == ["finished"] * is_kept


def test_a_start_that_fails_is_listed_and_hides_no_killed_run():
    assert in_new_process(killed_after_three) == -signal.SIGKILL
    other = 'sp.run(sp.read.from_iterable([1]) | sp.write.to_variable("out"), checkpoint="state")'
    assert in_new_process(main, ["run", script(other)]) == 1
    assert summary() == [("failed", None), ("killed", 3)]
    assert "spent" in history.read(HOME)[0].error

    assert in_new_process(main, ["run", script("import nowhere")]) == 1
    taking(10)
    assert summary() == [("stopped", 11), ("failed", None), ("killed", 3)]
    listed = past.entries(HOME, "app")
    assert [entry.outcome for entry in listed] == ["stopped", "failed", "failed", "killed"]
    assert listed[1].error.startswith("ModuleNotFoundError: No module named 'nowhere'\nat app.py")


@pytest.mark.parametrize("flag", ["--test", "--no-checkpoint"])
def test_a_start_that_keeps_nothing_leaves_no_failure_either(flag):
    assert in_new_process(main, ["run", script("import nowhere"), flag]) == 1
    assert os.listdir() == ["app.py"]
