"""`sp run`."""

import json
import os
import pty
import signal
from pathlib import Path

import pytest

from tests.support import python, script, spawn

COUNTING = """
    from dataclasses import dataclass
    @dataclass
    class Tally:
        seen: int = 0
    def count(tally, _):
        return Tally(tally.seen + 1), tally.seen + 1
    if __name__ == "__main__":
        sp.run(sp.read.from_iterable(range(int(sys.argv[1]))) | sp.scan(count, state=Tally())
               | sp.write.to_console())
"""


def sp_run(*arguments):
    return python("-m", "sp", "run", *arguments)


def test_flags_reach_the_scripts_run_and_a_summary_follows():
    app = script(COUNTING)
    first = sp_run(app, 2, "--checkpoint", "state")
    assert (first.returncode, first.stdout) == (0, "1\n2\n")
    assert "app finished after reading 2 rows" in first.stderr
    assert "scan(count) 2 2 0 0" in " ".join(first.stderr.split())
    assert "\r" not in first.stderr
    second = sp_run(app, "--checkpoint", "state", "--", 3)
    assert second.stdout == "3\n"
    assert ["earlier starts" in each.stderr for each in (first, second)] == [False, True]
    fresh = sp_run("--fresh", "--checkpoint", "state", "-q", app, 1)
    assert (fresh.stdout, fresh.stderr) == ("1\n", "")


def test_named_runs_of_one_script_get_their_own_folders():
    app = script("""
        for name in "ab":
            sp.run(sp.read.from_iterable(name) | sp.write.to_console(), name=name)
    """)
    assert sp_run(app, "--checkpoint", "state", "--fresh").stdout == "a\nb\n"
    again = sp_run(app, "--checkpoint", "state")
    assert (again.returncode, again.stdout) == (0, "")


@pytest.mark.parametrize("bounded", [True, False])
def test_a_failure_exits_1_with_the_users_own_traceback(bounded):
    result = sp_run(
        script(f"""
        def invert(n):
            return 1 / n
        zero = sp.read.from_iterable([0], bounded={bounded})
        sp.run(zero | sp.each(invert) | sp.write.to_console())
    """)
    )
    assert result.returncode == 1
    assert result.stderr.count("return 1 / n") == 1
    assert "in step 'each(invert)'" in result.stderr
    assert "engine" not in result.stderr


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("sp.run(sp.read.from_iterable([1]))", 1, "Error: from_iterable() has no writer"),
        ("pass", 1, "without calling sp.run"),
        ("def", 1, "SyntaxError"),
        ("sys.exit(3)", 3, ""),
    ],
)
def test_mistakes_exit_non_zero(source, status, message):
    result = sp_run(script(source))
    assert result.returncode == status
    assert message in result.stderr


SERVING = """
    sp.run(sp.read.from_callback("in") | sp.write.to_json("out.jsonl"), checkpoint_interval="1h")
    sp.publish("in", [0, 1, 2])
    print("up", flush=True)
    for n in range(3, int(sys.argv[1])):
        sp.publish("in", n)
"""


@pytest.mark.parametrize("publishes", [0, 10**9])
@pytest.mark.parametrize("flags", [[], ["--checkpoint", "state"]])
def test_it_waits_and_sigterm_commits_and_exits_0(publishes, flags):
    with spawn("-m", "sp", "run", script(SERVING), publishes, *flags) as process:
        assert process.stdout.readline() == "up\n"
        process.send_signal(signal.SIGTERM)
        summary = process.communicate()[1]
    assert process.returncode == 0, summary
    assert "app stopped" in summary
    numbers = [int(line) for line in Path("out.jsonl").read_text().split()]
    assert numbers == list(range(max(3, len(numbers))))


def test_a_terminal_shows_a_progress_bar():
    app = script("""
        def hold(data):
            if data == [1]:
                input()
        sp.run(sp.read.from_iterable(range(4), batch_size=1) | sp.map(hold) | sp.write.to_console())
    """)
    screen, terminal = pty.openpty()
    with spawn("-m", "sp", "run", app, stdin=terminal, stderr=terminal) as process:
        shown = b""
        while b"[############------------] 50%, 2 rows" not in shown:
            shown += os.read(screen, 1000)
        os.write(screen, b"\n")
    assert process.returncode == 0
    os.close(screen)
    os.close(terminal)


def test_a_script_that_exits_with_success_is_waited_for():
    app = """
    import time
    slow = (time.sleep(0.05) or n for n in range(3))
    sp.run(sp.read.from_iterable(slow, bounded=False) | sp.write.to_console())
    sys.exit(0)
    """
    assert python("-m", "sp", "run", script(app)).stdout == "0\n1\n2\n"


def test_a_commit_that_fails_at_interpreter_exit_shows_in_the_status():
    app = """
    keep = sp.scan(lambda _, n: (object(), n))
    sp.run(sp.read.from_callback("in") | keep | sp.write.to_variable("out")).publish("in", 1)
    """
    result = python(script(app))
    assert result.returncode == 1
    assert "pickle=True" in result.stderr


@pytest.mark.parametrize(
    ("variable", "flags", "kept"),
    [("SP_CHECKPOINT", ["--no-checkpoint"], []), ("SP_NO_CHECKPOINT", ["--checkpoint=2"], ["2"])],
)
def test_a_flag_wins_over_the_variable_of_its_opposite(monkeypatch, variable, flags, kept):
    monkeypatch.setenv(variable, "1")
    assert sp_run(script(COUNTING), 1, *flags).returncode == 0
    assert [name for name in "12" if os.path.exists(name)] == kept


def test_json_logs_take_in_the_scripts_own_and_its_threads():
    app = script("""
        import logging, threading
        logging.basicConfig(level="INFO")
        logging.getLogger(__name__).info("mine")
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()
        sp.run(sp.read.from_iterable([0]) | sp.write.to_console())
    """)
    own, thread = map(json.loads, sp_run(app, "-q", "--log-format", "json").stderr.splitlines())
    assert own["message"] == "mine"
    assert "ZeroDivisionError" in thread["exception"]


def test_a_failure_is_one_line_of_json_on_request():
    app = script(
        "sp.run(sp.read.from_iterable([0]) | sp.each(lambda n: 1 / n) | sp.write.to_console())"
    )
    result = sp_run(app, "--log-format", "json")
    *_, failure = map(json.loads, result.stderr.splitlines())
    assert (result.returncode, failure["level"]) == (1, "ERROR")
    assert "app.py" in failure["exception"]
