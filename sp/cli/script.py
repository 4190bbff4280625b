"""Runs a user's script as `python` would, then sees its runs to their end."""

from __future__ import annotations

import logging
import os
import signal
import sys
import time
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import sp
from sp.cli.display import Display
from sp.engine import threads
from sp.errors import EndOfTest
from sp.runs import history, origin, registry, start
from sp.runs.handle import Run
from sp.runs.signals import in_own_thread
from sp.storage.folder import LABEL

if TYPE_CHECKING:
    from sp.engine.graph import Vertex
    from sp.engine.options import Options
    from sp.schedule.scheduled import Scheduled
    from sp.service.ports import Ports


class FlagLauncher(start.Launcher):
    keeps_history = True

    def __init__(self, flags: start.RunOptions, display: Display, ports: Ports | None) -> None:
        self._flags, self._display, self._ports = flags, display, ports
        self.has_ports = ports is not None
        self._first_name: str | None = None
        self._made_fresh: set[Path | None] = set()
        self.runs: list[Run] = []
        self.script_ended = False
        self.scheduled = _scheduled()
        #: What is known of the start that comes next or is under way, and when it began.
        self._starting: start.RunOptions | None = flags
        self._began = time.time()

    def adjust(
        self, options: start.RunOptions, folder_of: Callable[[start.RunOptions], Path | None]
    ) -> start.RunOptions:
        self._first_name = self._first_name or options["name"]
        adjusted = with_flags(options, self._flags, self._first_name)
        if folder_of(adjusted) in self._made_fresh:  # By an earlier run of this script.
            adjusted["fresh"] = options.get("fresh", False)
        self._made_fresh.add(folder_of(adjusted))
        self._starting, self._began = adjusted, time.time() if self.runs else self._began
        return adjusted

    def before_start(self, vertices: list[Vertex], options: Options) -> None:
        if options.folder:
            self._starting = {"name": options.name, "checkpoint": options.folder}

    def record_failed_start(self, error: Exception) -> None:
        """In the run's folder if that is known and has a checkpoint, else in the script's own."""
        given, script = self._starting, start.script_name()
        if given is None or given.get("test") or given.get("checkpoint") is False:
            return
        folder = Path(str(given.get("checkpoint")))
        is_its_own = (folder / LABEL).exists() and not origin.current.suffix
        noted = {"version": origin.current.version, "stage": origin.current.stage}
        details = {name: detail for name, detail in noted.items() if detail}
        entry = history.Entry(given.get("name") or script, started=self._began, details=details)
        home = folder if is_its_own else history.default_home(script + origin.current.suffix)
        history.add_failed_start(home, entry, error)

    def on_start(self, run: Run) -> None:
        run.watched, self._starting = True, None
        if self.scheduled:
            self.scheduled.on_start(run)
        self.runs.append(run)
        if self._ports and self._ports.console:
            run.recording.note(console=self._ports.console)
        self._display.watch(run)

    def may_start_more(self) -> bool:
        return not (self.script_ended or any(run.waiters for run in self.runs))


def with_flags(
    options: start.RunOptions, flags: start.RunOptions, first_name: str | None
) -> start.RunOptions:
    """A run of another name than the script's first has its own place within those of the flags."""
    adjusted: start.RunOptions = {**options, **flags}
    if (folder := flags.get("checkpoint")) and options["name"] != first_name:
        adjusted["checkpoint"] = Path(str(folder), str(options["name"]))
    if (backup := flags.get("backup")) and options["name"] != first_name:
        adjusted["backup"] = f"{os.fspath(backup).rstrip('/')}/{options['name']}"
    return adjusted


def _scheduled() -> Scheduled | None:
    """The orders are taken away, as they are not for a process that the script starts."""
    if (orders := os.environ.pop("SP_SCHEDULE_ORDERS", None)) is None:
        return None
    from sp.schedule.scheduled import Scheduled

    return Scheduled(orders)


def run_script(
    script: Path,
    arguments: Sequence[str],
    flags: start.RunOptions,
    display: Display,
    ports: Ports | None,
) -> int:
    """Returns the exit status."""
    start.launcher = launcher = FlagLauncher(flags, display, ports)
    signals: list[int] = []
    _stop_on_signals(signals)
    status, errors = 0, list[BaseException]()
    try:
        if ports:
            ports.start()
        try:
            execute(script, arguments)
        except SystemExit as leaving:
            if leaving.code or signals or not launcher.runs:  # Else as `sys.exit(main())`.
                raise
        except EndOfTest as end:
            logging.getLogger("sp").info("the script goes no further: %s", end)
        launcher.script_ended = True
        if not launcher.runs:
            raise sp.RunError(f"{script} ended without calling sp.run(...)")
        _wait_for_any_failure(launcher.runs)
    except SystemExit as leaving:
        status = _status_of(leaving)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except Exception as error:
        if not (signals and isinstance(error, sp.RunError)):  # A publish to a run that stopped.
            errors.append(error)
            launcher.record_failed_start(error)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    registry.request_stops()
    for run in launcher.runs:
        run.engine.done.wait()
        if run.engine.error is not None and not run.engine.error_seen:
            errors.append(run.engine.error)
        if signals and not status and run.engine.lost_its_work():
            status = 128 + signals[0]
    if ports:
        ports.close()
        errors += [ports.error] if ports.error else []
    if launcher.scheduled:  # First, since nobody may be reading the output any more.
        launcher.scheduled.report(status, errors, signals)
    display.close()
    for failure in errors:
        display.show_failure(failure)
    return 1 if errors else status


def execute(script: Path, arguments: Sequence[str]) -> None:
    # Not `runpy`, which takes `__main__` away while the runs still need its classes.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = str(script.absolute())
    sys.argv[:] = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    exec(compile(script.read_bytes(), module.__file__, "exec"), vars(module))


def execute_until_start(script: Path, arguments: Sequence[str]) -> None:
    """For a launcher that calls `end_script`. It is a failure if the script ends without that."""
    try:
        execute(script, arguments)
        raise sp.RunError(f"{script} ended without calling sp.run(...)")
    except SystemExit:
        Display(True).show_failure(sp.RunError(f"{script} exited before it called sp.run(...)"))
    except Exception as error:
        Display(True).show_failure(error)
    sys.exit(1)


def end_script(report: Callable[[], bool]) -> None:
    """End the process, with the status 0 if `report` returns true."""
    try:
        is_well = report()
    except (Exception, SystemExit) as error:
        Display(True).show_failure(error)
        is_well = False
    sys.stdout.flush()
    # Not an exception, on which the script's `except` and `finally` blocks would act.
    os._exit(0 if is_well else 1)


def _wait_for_any_failure(runs: list[Run]) -> None:
    while live := [run for run in runs if run.live]:
        if any(run.engine.error is not None and not run.engine.error_seen for run in runs):
            return
        live[0].engine.done.wait(0.2)


def _stop_on_signals(signals: list[int]) -> None:
    def handle(number: int, _: object) -> None:
        signals.append(number)
        in_own_thread(registry.request_stops)
        if threads.inside() is None:  # A publish that is under way must be let finish.
            raise SystemExit(0 if number == signal.SIGTERM else 128 + number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)


def _status_of(leaving: SystemExit) -> int:
    if leaving.code is None or isinstance(leaving.code, int):
        return leaving.code or 0
    click.echo(leaving.code, err=True)
    return 1
