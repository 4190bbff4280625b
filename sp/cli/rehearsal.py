"""A script executed for the sake of its runs' graphs. None of the runs is started."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from sp.cli import folders
from sp.cli.display import Display
from sp.cli.fence import Fence
from sp.cli.script import end_script, execute, with_flags
from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.errors import PipelineError, RunError
from sp.runs import start

#: A loop that starts runs may never end.
_MOST_RUNS = 100


class Described(NamedTuple):
    vertices: list[Vertex]
    options: Options


class Rehearsal(start.Launcher):
    """Ends the process, with the status 0 if `judge` returns true."""

    has_ports = True  # So that callbacks have the folder that `sp run --port` gives them.

    def __init__(self, flags: start.RunOptions, judge: Callable[[list[Described]], bool]) -> None:
        self._flags, self._judge = flags, judge
        self._runs: list[Described] = []
        self._first_name: str | None = None
        self._fence = Fence(self._cut_short)

    def execute(self, script: Path, arguments: Sequence[str]) -> None:
        start.launcher = self
        self._expected = len(re.findall(rb"^[^#\n]*\bsp\.run\w*\(", script.read_bytes(), re.M))
        with folders.tidy_on_sigterm():
            try:
                execute(script, arguments)
            except (Exception, SystemExit) as error:
                self._fence.take_down()
                if self._runs and not isinstance(error, PipelineError):
                    self._cut_short()  # It may only miss what an earlier run would have made.
                exited = RunError(f"{script} exited before it called sp.run(...)")
                _fail(exited if isinstance(error, SystemExit) else error)
            if not self._runs:
                _fail(RunError(f"{script} ended without calling sp.run(...)"))
            self._end()

    def adjust(self, options: start.RunOptions, folder_of: object) -> start.RunOptions:
        self._first_name = self._first_name or options["name"]
        return with_flags(options, self._flags, self._first_name)

    def before_start(self, vertices: list[Vertex], options: Options) -> None:
        self._runs.append(Described(vertices, options))
        is_elsewhere = threading.current_thread() is not threading.main_thread()
        if is_elsewhere or len(self._runs) >= _MOST_RUNS:
            self._cut_short()
        self._fence.put_up()
        raise start.PassedOver(_Unstarted(self._cut_short))

    def before_look(self, plan: Callable[[], object]) -> None:
        if self._runs:
            self._cut_short()

    def _cut_short(self) -> None:
        self._fence.take_down()
        if len(self._runs) < self._expected:
            click.echo(
                f"After run {len(self._runs)} the script does more than describe pipelines, so any "
                "later sp.run is not checked.",
                err=True,
            )
        self._end()

    def _end(self) -> None:
        self._fence.take_down()
        end_script(lambda: self._judge(self._runs))


class _Unstarted:
    """What `sp.run` returns. It has no results."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop

    def wait(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        self._stop()


def _fail(error: BaseException) -> None:
    Display(True).show_failure(error)
    end_script(lambda: False)
