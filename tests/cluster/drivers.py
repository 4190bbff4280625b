"""`sp run` in a session of its own, which goes from gap to gap as its test allows."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.servers.ray import kill_session, processes_in

APP = Path(__file__).with_name("app.py")
SP = Path(sys.executable).with_name("sp")


class Driver:
    def __init__(self, *flags, script=APP, **variables):
        self._held = held = ExitStack()
        self._log = held.enter_context(tempfile.NamedTemporaryFile("r"))  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with ours, theirs, open(self._log.name, "a") as output:
            self._gaps = ours.makefile("rw")
            self.process = subprocess.Popen(
                [SP, "run", script, *map(str, flags)],
                env={**os.environ, **variables, "GAPS": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        held.callback(self._hang_up)
        held.callback(kill_session, self.process)
        self._is_in_gap = False

    def __enter__(self):
        return self

    def __exit__(self, *error):
        print(self.log)
        self._held.close()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def processes(self):
        return processes_in(self.process.pid)

    def step(self, order=""):
        """Let it go on to its next gap, and name that. Nothing means that it has ended."""
        with suppress(ConnectionError):
            if self._is_in_gap:
                print(order, file=self._gaps, flush=True)
            self._is_in_gap = True
            return self._gaps.readline().strip()

    def until(self, gap, times=1, order=""):
        while times:
            reached = self.step(order)
            assert reached, f"it ended before the gap {gap!r}"
            times, order = times - (reached == gap), ""

    def commit(self, until="acknowledged"):
        self.until(until, order="commit")

    def end(self, signal=None):
        """The exit status."""
        if signal:
            self.process.send_signal(signal)
        while self.step():
            pass
        return self.process.wait()

    def _hang_up(self):
        with suppress(ConnectionError):
            self._gaps.close()
