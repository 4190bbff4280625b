"""The side of `sp run` when a schedule has started it."""

import os
import re
import signal
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

import sp
from sp.engine.graph import Vertex
from sp.engine.latecomers import saved_in
from sp.engine.options import Options
from sp.engine.upgrade_plan import ROUTINE
from sp.operators.files import paths
from sp.operators.files.walking import status_of
from sp.params import changes
from sp.runs.start import RunOptions
from sp.schedule import continuity, memory
from sp.schedule.orders import Orders, Outcome
from sp.schedule.process import sign
from sp.schedule.reasons import reason_of


class Scheduled:
    def __init__(self, orders: str) -> None:
        self._orders = msgspec.json.decode(orders, type=Orders)
        self._folder = Path(self._orders.folder)
        self._uses: Counter[str | None] = Counter()
        sign(self._orders.lock, os.getpid())
        os.set_inheritable(self._orders.lock, False)
        changes.expected = frozenset(self._orders.dated)
        running = memory.load(self._folder).running
        if self._orders.patterns and running:
            self._hide_all_but(running.turn.files)

    def wants_folder(self, graph: list[Vertex]) -> bool:
        return continuity.carries_on(graph, bool(self._orders.dated))

    def with_own_folder(
        self, options: RunOptions, folder_of: Callable[[RunOptions], Path | None]
    ) -> RunOptions:
        """Neither two schedules nor two runs of one script share a folder by default."""
        if (given := options.get("checkpoint")) not in (None, True):
            return options
        self._uses[name := options["name"]] += 1
        if (folder := folder_of(options)) is None:
            return options
        number = f"-{self._uses[name]}" if self._uses[name] > 1 and given is None else ""
        own = ".".join(filter(None, [folder.name + number, self._orders.name]))
        return {**options, "checkpoint": folder.with_name(own)}

    def before_start(self, graph: list[Vertex], options: Options) -> None:
        """A reader is named after its path, so one whose path has the day is new each day."""
        if not self._orders.dated or options.fresh:
            return
        names = {vertex.name for vertex in graph if isinstance(vertex.operator, sp.Reader)}
        undated = set(map(_undated, names))
        if gone := [n for n in saved_in(options.folder).keys() - names if _undated(n) in undated]:
            options.upgrades[ROUTINE] = list(map(sp.upgrade.drop, gone))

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


def _undated(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _in_real_folder(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
