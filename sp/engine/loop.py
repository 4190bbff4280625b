"""A run from start to end: recover, read until there is no more or a stop, commit, close."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

from sp.clock import ALWAYS
from sp.engine import manifest, threads
from sp.engine.commit import commit, recover
from sp.engine.core import Engine
from sp.engine.replay import replay_journal
from sp.engine.step_node import StepNode
from sp.protocols import Reader
from sp.storage.folder import INBOX
from sp.units import SECOND

log = logging.getLogger("sp")
#: Readers with nothing to give are asked ever more slowly, between these many seconds apart.
_QUICKEST_POLL, _SLOWEST_POLL = 0.001, 0.02
#: No sleep is longer than a second, so a request waits for about that long at most.
_INBOX_POLL = 0.2


def drive(engine: Engine, on_open: Callable[[], None], on_close: Callable[[], None]) -> None:
    """Never raises: a failure is left in `engine.error`."""
    for _ in pull(engine, on_open, on_close):
        pass


def pull(
    engine: Engine, on_open: Callable[[], None], on_close: Callable[[], None]
) -> Generator[None, None, None]:
    """As `drive`, but pauses between batches while any is `untaken`. Closing it aborts the run."""
    engine.on_open = on_open
    try:
        engine.driver = threading.get_ident()
        threads.admit(engine)
        engine.turn(partial(start, engine))
        tables = table_readers(engine.steps)
        yield from _read(engine, tables, partial(_has_read_tables, engine, tables))
        engine.hooks.call("on_start")
        _look_in_inbox(engine)
        if engine.durable and not engine.bounded:
            name, folder = engine.options.name, engine.options.folder
            log.info("the run %r is live, at checkpoint %d of %s", name, engine.checkpoint, folder)
        engine.running = True
        engine.started.set()
        while not engine.closed or engine.error:  # A lost worker puts the end off.
            names = [reader.name for reader in engine.readers]
            yield from _read(engine, names, partial(_input_has_ended, engine))
            engine.sync()
            engine.turn(partial(_end, engine))
    except BaseException as error:
        engine.abort(error)
    finally:
        _close(engine)
        threads.engines.remove(engine)
        engine.requests.close()
        on_close()
        engine.done.set()
        engine.started.set()


def table_readers(steps: Iterable[StepNode]) -> list[str]:
    """The bounded readers of tables that other input would have to wait for."""
    sides = (step.inputs[index + 1] for step in steps for index in step.operator.loads_first)
    bounded = (edge.source.vertex for edge in sides if edge.source.vertex.is_bounded)
    readers = (each for side in bounded for each in side.readers)
    return list(dict.fromkeys(each.name for each in readers if isinstance(each.operator, Reader)))


def _has_read_tables(engine: Engine, names: list[str]) -> bool:
    tables = [reader for reader in engine.readers if reader.name in names]
    return all(each.ended for each in tables) or any(each.is_down for each in tables)


def _read(engine: Engine, readers: list[str], is_done: Callable[[], bool]) -> Iterator[None]:
    pause, next_look = _QUICKEST_POLL, 0.0
    turns = [[reader] for reader in readers] if engine.options.is_pulled else [readers]
    while not (engine.stop_requested.is_set() or is_done()):
        engine.wakeup.clear()
        if engine.running and (now := time.monotonic()) >= next_look:
            next_look = now + _INBOX_POLL
            _look_in_inbox(engine)
        any_read = False
        for some in turns:
            any_read |= engine.turn(partial(engine.read, some))
            while engine.untaken:
                yield
                engine.turn(partial(_carry_on, engine))
        if any_read:
            pause = _QUICKEST_POLL
        elif not (engine.stop_requested.is_set() or is_done()):
            engine.wakeup.wait(_time_to_sleep(engine, pause))
            pause = min(pause * 1.5, _SLOWEST_POLL)


def start(engine: Engine) -> None:
    engine.before_open()
    open_nodes(engine)
    engine.on_open()
    engine.hooks.call("on_setup")
    recover(engine)
    engine.hooks.recover()
    engine.after_recovery()
    replay_journal(engine)
    for reader in engine.readers:
        if reader.polled:
            reader.poll(read=False)
    engine.arrival = engine.clock.wall()
    for step in engine.steps:
        step.start()
    commit(engine)
    if engine.upgrade:
        from sp.engine import upgrading

        upgrading.finish(engine.upgrade, engine.folder.store)
    if engine.shards and engine.members == 1:
        from sp.engine.shard_places import sweep_gathered

        if sweep_gathered(engine.shards, engine.options, engine.checkpoint):
            engine.shards = None
    engine.may_park = engine.durable  # What the last start parked may take long.
    engine.catch_up(engine.clock.wall())


def open_nodes(engine: Engine) -> None:
    for node in reversed(engine.nodes.values()):  # A node's edges need its consumers open.
        with node.blamed("opening"):
            node.open()
        engine.opened.callback(node.operator.close)
    for writer in engine.writers:
        engine.opened.callback(writer.pending.close)


def _look_in_inbox(engine: Engine) -> None:
    if (folder := engine.options.folder) is None:
        return
    try:
        is_empty = not os.listdir(folder / INBOX)
    except OSError:
        return  # A commit will say what is wrong with the folder.
    if not is_empty:
        from sp.engine.letter_requests import serve_inbox

        serve_inbox(engine, folder)


def _carry_on(engine: Engine) -> None:
    """Go on with the work that waited for output to be taken."""
    engine.may_park = True
    engine.catch_up(engine.clock.wall())


def _input_has_ended(engine: Engine) -> bool:
    """`finish` cuts endless input off, but lets bounded input run to its end."""
    return all(
        reader.ended or (engine.finish_requested and not reader.operator.bounded)
        for reader in engine.readers
    )


def _time_to_sleep(engine: Engine, pause: float) -> float:
    until_checkpoint = engine.next_checkpoint - engine.clock.steady()
    if until_checkpoint <= 0:  # It had nothing to save.
        until_checkpoint = engine.options.checkpoint_interval
    seconds = min(until_checkpoint, engine.due - engine.clock.wall(), SECOND) / SECOND
    if engine.options.test or engine.members > 1 or any(reader.polled for reader in engine.readers):
        seconds = min(seconds, pause)
    return max(seconds, _QUICKEST_POLL)


def _end(engine: Engine) -> None:
    if not (engine.stop_requested.is_set() or _input_has_ended(engine)):
        return
    for reader in () if engine.options.test else engine.readers:
        reader.read_leftovers()
    whole, engine.may_park = _input_has_ended(engine), engine.durable
    if whole or not engine.durable:  # With nowhere to save what steps hold, they emit it.
        engine.catch_up(engine.clock.wall())
        engine.cut_short = not whole
        for reader in engine.readers:
            reader.end()
        engine.settle()
        engine.drain()
        has_more = engine.attention or any(each.is_under_way for each in engine.circuits)
        engine.completed = whole and not has_more
        if engine.completed or not (engine.bounded or engine.durable):
            _end_writers(engine)
    commit(engine)
    engine.closed, engine.due = True, ALWAYS
    if engine.completed:
        engine.hooks.call("on_finish")


def _end_writers(engine: Engine) -> None:
    for node in engine.nodes.values():
        if any(edge.is_unfinished for edge in node.inputs):
            for edge in node.edges.values():
                edge.is_unfinished = True
    for writer in engine.writers:
        if not any(edge.is_unfinished for edge in writer.inputs):
            writer.end()


def _close(engine: Engine) -> None:
    with engine.gate.lock:
        if engine.durable and engine.error and engine.error is engine.unwaited_outage:
            log.warning("stopped while %s; the next start publishes what is pending", engine.error)
            engine.error = None
        elif engine.gave_up and engine.error is engine.unwaited_outage:
            log.warning("stopped while %s", engine.error)
            engine.error = None
        if engine.error is not None:
            engine.hooks.error(engine.error, None, None)
        try:
            with ExitStack() as rest:
                rest.callback(engine.folder.close)
                if engine.journal is not None:
                    rest.callback(engine.journal.close)
                if engine.backup is not None:
                    rest.callback(engine.backup.close)
                if engine.durable:
                    rest.callback(_show_last_checkpoint, engine)
                rest.callback(engine.event_loop.close)
                rest.callback(engine.dismiss)
                rest.callback(engine.opened.close)
                engine.hooks.call("on_teardown")
        except Exception as error:
            engine.abort(error)


def _show_last_checkpoint(engine: Engine) -> None:
    """Free the cache; what is read from an ended run then comes from its folder."""
    engine.cache.clear()
    engine.dead_letters.restore(manifest.load(engine.folder.store))
