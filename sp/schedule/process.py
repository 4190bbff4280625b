"""The process of a run. It inherits a lock, so it is known to be live whoever started it."""

import fcntl
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from sp.schedule.orders import Outcome, outcome_in

_LOCK = "run.lock"
#: Gives a run's command and its environment, from the descriptor of its lock.
Command = Callable[[int], tuple[Sequence[str], Mapping[str, str]]]


class Process:
    """Until `start`, whichever one an earlier scheduler left behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        self._child: subprocess.Popen[bytes] | None = None
        self._failure: str | None = None

    def start(self, command: Command) -> Self:
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.ftruncate(self._lock, 0)
        arguments, environment = command(self._lock)
        try:
            # In a session of its own, so that Ctrl-C reaches it once, through the scheduler.
            self._child = subprocess.Popen(
                arguments,
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[self._lock],
                start_new_session=True,
            )
            sign(self._lock, self._child.pid)
        except OSError as error:
            self._failure = f"it could not be started: {error.strerror}"
        return self

    def is_live(self) -> bool:
        if self._child is not None:
            return self._child.poll() is None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def ask_to_stop(self) -> None:
        self._signal(os.kill, signal.SIGTERM)

    def kill(self) -> None:
        self._signal(os.killpg, signal.SIGKILL)

    def end(self) -> Outcome | None:
        """Once it is no longer live. `None` if nobody saw how it ended."""
        outcome = Outcome(self._failure) if self._failure else outcome_in(self._folder)
        if self._child is not None:
            self.kill()  # What it left running would overlap the next run.
            status = self._child.returncode
            if outcome is None and status:
                how = f"exited with {status}" if status > 0 else f"was killed by {_name(-status)}"
                outcome = Outcome(f"it {how}", was_stopped=-status == signal.SIGTERM)
            outcome = outcome or Outcome()
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        self.let_go()
        return outcome

    def let_go(self) -> None:
        os.close(self._lock)

    def _signal(self, send: Callable[[int, int], None], number: int) -> None:
        host, _, pid = os.pread(self._lock, 512, 0).decode().rpartition(" ")
        if self._child is not None:
            host, pid = socket.gethostname(), str(self._child.pid)
        if host == socket.gethostname():  # On a shared disk, the number may be another machine's.
            with suppress(ProcessLookupError, PermissionError):
                send(int(pid), number)


def sign(lock: int, pid: int) -> None:
    """Both the scheduler and the run do, since either may be killed before it has."""
    os.pwrite(lock, f"{socket.gethostname()} {pid}".encode(), 0)


def _name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")
