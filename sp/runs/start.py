"""`sp.run`."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from sp import keywords, units
from sp.engine import graph
from sp.engine.core import Engine
from sp.engine.forking import settled
from sp.engine.options import OnError, Options, Test
from sp.engine.pushdown import push_down
from sp.engine.threads import refuse_inside_step
from sp.errors import CheckpointError, PipelineError, RunError
from sp.mounts import missing_share
from sp.params import describing
from sp.pipeline import Chainable
from sp.runs import history, origin, registry, workers
from sp.runs.handle import Run
from sp.runs.scheduled import Routine
from sp.runs.signals import stopping_on_signals
from sp.storage.disk import refuse_url
from sp.storage.folder import Folder, Scratch

if TYPE_CHECKING:
    from sp.stores import Address
    from sp.upgrade import Change, Upgrades

Pipelines = Chainable | Sequence[Chainable] | Callable[[], Chainable | Sequence[Chainable]]


class RunOptions(TypedDict, total=False):
    name: str | None
    params: Mapping[str, Any] | None
    checkpoint: str | os.PathLike[str] | bool | None
    checkpoint_interval: units.Duration
    backup: str | os.PathLike[str] | None
    backup_options: Mapping[str, Any] | None
    backup_connection: str | None
    fresh: bool
    on_error: OnError
    state_cache: units.Size
    dead_letter_limit: units.Size
    upgrades: Upgrades
    workers: int | None
    ray: str | None
    on_driver: str | Sequence[str]
    analyze: bool
    test: bool
    test_rows: int
    test_wait: units.Duration


class Launcher:
    """How the process starts runs. `sp run` puts its own in place, to apply flags and watch."""

    #: Whether other processes can publish to the callbacks.
    has_ports = False
    #: Whether runs with no folder get a history too.
    keeps_history = False

    def adjust(
        self, options: RunOptions, folder_of: Callable[[RunOptions], Path | None]
    ) -> RunOptions:
        return options

    def before_start(self, vertices: list[graph.Vertex], options: Options) -> None:
        """Before anything is opened. `sp check` ends the script from here."""

    def before_look(self, plan: Callable[[], object]) -> None:
        """Before `.fetch()` or the like opens anything. `sp explain` ends the script from here."""

    def on_start(self, run: Run) -> None:
        pass

    def may_start_more(self) -> bool:
        """Whether a callback that no run reads may yet come."""
        return False


launcher = Launcher()


class PassedOver(Exception):
    """From `before_start`: nothing is run, and `sp.run` returns the argument."""


def run(*pipelines: Pipelines, **options: Unpack[RunOptions]) -> Run:
    """Run pipelines: to their end if every reader is bounded, else in the background.

    name: names the run, its default folder and its Kafka clients. By default the script's name.
    params: values for the `sp.param` calls of a function that is given in place of a pipeline.
    checkpoint: a folder to keep state in and carry on from. Endless input from outside the process
        gets `.sp/<name>` by default, as does `True`; `False` keeps and acknowledges nothing.
    checkpoint_interval: the time between commits, by default `"1s"`.
    backup: a URL or folder where a copy is kept current, from which an empty folder is restored.
    backup_options, backup_connection: how to reach it, as `storage_options` and `connection`.
    fresh: discard the folder's state first.
    on_error: `"stop"` or `"dead_letter"`, for every kind of failing input alike.
    state_cache: the memory for live state, by default `"192MB"`; the rest is on disk.
    dead_letter_limit: the size of dead letters that stops the run, by default `"256MB"`.
    upgrades: changes from `sp.upgrade`, by label. The folder takes each label once.
    workers: share the work among so many processes on Ray, beside this one, the driver.
    ray: the address of a Ray cluster, or `"auto"`. By default one is started on this machine.
    on_driver: the names of steps that must stay in this process although there are workers.
    analyze: add to the report the columns written, and each source's rows declared and read.
    test: try the pipelines on a sample, with no folder and no writer. `run.samples` has the rows.
    test_rows: the most rows that a test takes from each reader, by default 1,000.
    test_wait: how long a test waits for the rows of an endless reader, by default `"10s"`.
    """
    try:
        started = _create(pipelines, options)
    except PassedOver as passed:
        return cast(Run, passed.args[0])
    if not started.ends_unaided:
        return _in_background(started)
    with stopping_on_signals(registry.request_stops) as signals:
        started.drive()
    started.wait()
    if signals:
        # The script goes no further: it would take a part of the result for the whole.
        if signals[0] == signal.SIGINT:
            raise KeyboardInterrupt
        sys.exit(128 + signals[0] if started.engine.lost_its_work() else 0)
    return started


async def run_async(*pipelines: Pipelines, **options: Unpack[RunOptions]) -> Run:
    """`run`, without blocking the event loop. Cancelling it stops the run."""
    import asyncio

    def begin() -> Run:
        return _in_background(_create(pipelines, options))

    beginning = asyncio.ensure_future(registry.in_thread("run", begin))
    try:
        started: Run = await asyncio.shield(beginning)
        if started.ends_unaided:
            await started.wait_async()
    except asyncio.CancelledError:
        await (await beginning).stop_async()
        raise
    return started


def _in_background(started: Run) -> Run:
    started.drive_in_background()
    if started.engine.error is not None and not started.engine.running:
        started.wait()
    return started


def _create(pipelines: Sequence[Pipelines], given: RunOptions) -> Run:
    refuse_inside_step("sp.run")
    pipelines, params = describing.described(
        pipelines, given.get("params"), registry.is_interactive()
    )
    vertices = graph.build(pipelines)
    routine = Routine(_name_of(given), vertices)
    options = _settle_options(vertices, given, launcher, routine)._replace(params=params)
    vertices = settled(vertices, options.folder, options.fresh, is_run=True)
    describing.refuse_secrets_in([options.name, *(vertex.name for vertex in vertices)])
    routine.prepare(vertices, options)
    launcher.before_start(vertices, options)
    routine.admit(options)
    origin.current.admit(vertices, options)
    if not options.test:  # Its samples have every column.
        push_down(vertices, options)
    callbacks = {reader.callback for reader in graph.readers(vertices) if reader.callback}
    with registry.starting:
        _make_way(callbacks, options.folder)
        created = Run(_open(vertices, options), _home(options))
        registry.live.append(created)
    routine.started(options)
    origin.current.started(vertices, options)
    launcher.on_start(created)
    return created


def _home(options: Options) -> Path | None:
    """Where its history is kept."""
    is_wanted = launcher.keeps_history and not (options.test or options.is_a_look)
    return history.home_of(options) if options.folder or is_wanted else None


def _open(vertices: list[graph.Vertex], options: Options) -> Engine:
    with ExitStack() as on_failure:
        if options.backup is not None:
            from sp.runs import backups

            keeper = backups.resume(options, on_failure)
        folder = Scratch() if options.folder is None else Folder(options.folder, options.fresh)
        on_failure.callback(folder.close)
        engine = workers.engine_for(vertices, options, folder)
        if options.backup is not None and options.folder is not None:
            from sp.engine.backing_up import Backup

            engine.backup = Backup(engine, options.folder, keeper)
        on_failure.pop_all()
    return engine


def _name_of(given: RunOptions) -> str:
    name = given.get("name") or script_name()
    if not isinstance(name, str) or name in (".", "..") or os.sep in name:
        raise PipelineError(f"name={name!r} must be text that can name a folder")
    return name


def _settle_options(
    vertices: list[graph.Vertex], given: RunOptions, launcher: Launcher, routine: Routine
) -> Options:
    keywords.check("sp.run", given, RunOptions.__annotations__)
    name = _name_of(given)
    needs_folder = any(
        not reader.bounded and (reader.external or (reader.callback and launcher.has_ports))
        for reader in graph.readers(vertices)
    )

    def folder_of(options: RunOptions) -> Path | None:
        checkpoint = options.get("checkpoint")
        if checkpoint is None:
            is_needed = needs_folder or options.get("backup") is not None
            return routine.default if is_needed else routine.chosen
        if isinstance(checkpoint, bool):
            return routine.default if checkpoint else None
        if not os.fspath(checkpoint):
            raise PipelineError("checkpoint='' names no folder; use False to keep nothing")
        refuse_url(checkpoint)
        if why := missing_share(folder := Path(checkpoint).expanduser().resolve()):
            raise CheckpointError(f"there is no checkpoint at {folder}, and {why}")
        return folder

    given = origin.current.adjust(launcher.adjust({**given, "name": name}, folder_of), folder_of)
    on_error = given.get("on_error")
    if on_error not in (None, "stop", "dead_letter"):
        raise PipelineError(f'on_error={on_error!r} must be "stop" or "dead_letter"')
    if test := _settle_test(given):
        given = {**given, "checkpoint": False, "fresh": False, "upgrades": {}, "analyze": True}
    return Options(
        given["name"] or name,
        folder_of(given),
        given.get("checkpoint") is False and not test,
        given.get("fresh", False),
        units.nanoseconds(given.get("checkpoint_interval", "1s"), "checkpoint_interval"),
        on_error,
        units.byte_count(given.get("state_cache", "192MB"), "state_cache"),
        units.byte_count(given.get("dead_letter_limit", "256MB"), "dead_letter_limit"),
        _checked_upgrades(given.get("upgrades")),
        given.get("analyze", False),
        test=test,
        **workers.settled(given, is_test=test is not None),
        backup=None if given.get("checkpoint") is False else _settle_backup(given),
        version=origin.current.version,
        stage=origin.current.stage,
        stage_suffix=origin.current.suffix,
    )


def _settle_backup(given: RunOptions) -> Address | Path | None:
    how = given.get("backup_options"), given.get("backup_connection")
    if (backup := given.get("backup")) is None:
        if how != (None, None):
            raise PipelineError("backup_options and backup_connection need backup= too")
        return None
    from sp.runs import backups

    return backups.where(backup, *how)


def _settle_test(given: RunOptions) -> Test | None:
    if "test" not in given and given.keys() & {"test_rows", "test_wait"}:
        raise PipelineError("test_rows and test_wait are for a test run; add test=True, or --test")
    if not isinstance(is_test := given.get("test", False), bool):
        raise PipelineError(f"test={is_test!r} must be True or False; test_rows= sets the sample")
    if type(rows := given.get("test_rows", 1000)) is not int or rows < 1:
        raise PipelineError(f"test_rows={rows!r} must be a number of rows, at least 1")
    wait = units.seconds(given.get("test_wait", "10s"), "test_wait")
    return Test(rows, wait) if is_test else None


def look_options(vertices: list[graph.Vertex], on_error: OnError, analyze: bool) -> Options:
    """For `.fetch()` and the like, to which no flag of `sp run` applies."""
    describing.refuse_unknown()
    given: RunOptions = {"checkpoint": False, "on_error": on_error, "analyze": analyze}
    routine = Routine(_name_of(given), vertices)
    return _settle_options(vertices, given, Launcher(), routine)._replace(is_pulled=True)


def _checked_upgrades(upgrades: Upgrades | None) -> dict[str, list[Change]]:
    if upgrades is None:
        return {}
    from sp.upgrade import checked

    return checked(upgrades)


def script_name() -> str:
    main: Any = sys.modules["__main__"]
    script = Path(getattr(main, "__file__", None) or "interactive")
    return (script.resolve().parent.name if script.stem == "__main__" else script.stem) or "sp"


def _make_way(callbacks: set[str], folder: Path | None) -> None:
    for other in list(registry.live):
        shared = callbacks & other.callbacks.keys()
        if not shared and (folder is None or folder != other.folder):
            continue
        if registry.is_interactive() or other.engine.closed:
            other.request_stop()
            other.engine.done.wait()
        elif shared:
            raise RunError(
                f"the run {other.name!r} already reads the callback {min(shared)!r}; stop it "
                "first with run.stop() or sp.teardown(), or use another callback name"
            )
        else:
            raise CheckpointError(
                f"the checkpoint folder {folder} is locked by the run {other.name!r} in this "
                "process; stop that run, or give this one its own name= or checkpoint="
            )
