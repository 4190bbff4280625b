"""One try of a script in a process of its own, which a broken or slow script cannot outlast."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sp.console.source import Json


class Task(NamedTuple):
    script: str
    #: What names the script, its arguments and its parameters, as it was typed.
    command_line: list[str]
    #: For `sp.run`, as the flags of `sp run` are.
    flags: Json
    seconds: float


class Trial:
    """`result` is `None` until it has ended. sp/cli/tried.py is the other side."""

    def __init__(self, task: Task) -> None:
        self.result: Json | None = None
        self._task, self._folder = task, tempfile.TemporaryDirectory(prefix="sp-console-")
        self._answer = Path(self._folder.name, "answer")
        # On standard input, since flags may hold secrets. The script then reads the end of it.
        with tempfile.TemporaryFile("w+") as order:
            json.dump([task, str(self._answer)], order)
            order.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sp.cli.tried"],
                stdin=order,
                env=os.environ | {"TMPDIR": self._folder.name},
                start_new_session=True,
            )
        self._thread = threading.Thread(target=self._wait, name="sp-trial", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        if self.result is None:
            self._kill()
        self._thread.join()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _wait(self) -> None:
        name, seconds = Path(self._task.script).name, self._task.seconds
        try:
            status = self._process.wait(seconds)
            how = f"the signal {-status}" if status < 0 else f"the status {status}"
            error = f"{name} ended its process with {how}"
        except subprocess.TimeoutExpired:
            what = "finish its test run" if self._task.flags.get("test") else "get to sp.run"
            error = f"{name} did not {what} in {seconds:g} s; --timeout allows more"
        self._kill()  # With whatever the script has started.
        self._process.wait()
        with self._folder:
            is_whole = self._answer.exists()
            result = json.loads(self._answer.read_bytes()) if is_whole else {"error": error}
        self.result = result
