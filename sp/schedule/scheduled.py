"""The side of `sp run` when a schedule has started it."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

import msgspec

import sp
from sp.operators.files import paths
from sp.operators.files.walking import status_of
from sp.runs import scheduled
from sp.schedule import memory
from sp.schedule.orders import Orders, Outcome
from sp.schedule.process import sign
from sp.schedule.reasons import reason_of


class Scheduled:
    def __init__(self, orders: str) -> None:
        self._orders = msgspec.json.decode(orders, type=Orders)
        self._folder = Path(self._orders.folder)
        sign(self._orders.lock, os.getpid())
        os.set_inheritable(self._orders.lock, False)
        scheduled.ordered = scheduled.Terms(self._orders.name, self._orders.dated)
        running = memory.load(self._folder).running
        if self._orders.patterns and running:
            self._hide_all_but(running.turn.files)

    def on_start(self, run: sp.Run) -> None:
        run.recording.note(scheduled=os.environ.get("SP_SCHEDULED_TIME"))

    def report(self, status: int, errors: Sequence[BaseException], signals: list[int]) -> None:
        """`signals` are those that cut its work short."""
        if errors:
            outcome = Outcome(reason_of(errors[0]))
        elif signals:
            outcome = Outcome(f"it was stopped by {signal.Signals(signals[0]).name}", True)
        else:
            outcome = Outcome(f"it exited with {status}" if status else None)
        outcome.leave_in(self._folder)

    def _hide_all_but(self, complete: dict[str, memory.Stamp]) -> None:
        """Files go on arriving as the run starts. They are for a later one."""
        patterns = [os.path.realpath(os.path.expanduser(each)) for each in self._orders.patterns]
        globs = [each.split(os.sep) + ["*"] * os.path.isdir(each) for each in patterns]
        known = set(map(_in_real_folder, complete))
        inodes = {inode for _, _, inode in complete.values()}

        def is_withheld(path: str) -> bool:
            if (real := _in_real_folder(path)) in known:
                return False
            if not any(paths.parts_match(glob, real.split(os.sep)) for glob in globs):
                return False
            status = status_of(path)
            return status is not None and status.st_ino not in inodes and not os.path.isdir(path)

        paths.is_withheld = is_withheld


def _in_real_folder(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
