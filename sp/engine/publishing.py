"""Input from callers: run on their thread, then journaled, under one lock."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from sp import batches, portable
from sp.clock import ALWAYS
from sp.engine.core import Engine
from sp.engine.reader_node import ReaderNode
from sp.engine.step_node import StepNode
from sp.engine.threads import local, refuse_inside_step
from sp.errors import DataError, StateError
from sp.storage import keys
from sp.storage.journal import JOURNAL_CAP, MAX_ENTRY, Entry
from sp.storage.slots import Slots

# The kinds of journal entry.
_INPUT, _SET, _DELETE = range(3)


def publisher(engine: Engine, reader: ReaderNode) -> Callable[[Any], Any]:
    """`Engine.turn` written out, since every further call would add a twentieth to its cost."""
    journal, wall = engine.journal, engine.clock.wall
    try_lock, unlock = engine.gate.lock.acquire, engine.gate.lock.release
    callback, edge = reader.operator.callback, reader.edges[None]

    def publish(data: Any) -> Any:
        seat = local.seat
        if seat.engine is not None:
            refuse_inside_step("publish")
        if journal is not None:
            packed = _pack_input(reader, data)
        try:
            if not try_lock(False):
                engine.gate.wait()
            if engine.closed:
                engine.raise_if_closed()
            try:
                seat.engine, engine.busy = engine, True
                now = engine.now = wall()
                if now >= engine.due:
                    engine.catch_up(now)
                engine.publishing = engine.changed = True
                reader.emit(data, {"partition": callback, "offset": edge.rows})
                if journal is not None:
                    _append(engine, (now, _INPUT, callback, packed))
                if not engine.attention:
                    return None
                engine.settle()
                replies, outcome = engine.replies, engine.raised
                engine.replies, engine.raised = [], None
            except BaseException as error:
                engine.abort(error)
            finally:
                seat.engine = None
                engine.busy = engine.publishing = False
            failed = engine.error is not None
        finally:
            try:  # noqa: SIM105 - as in `Gate.hold`.
                unlock()
            except RuntimeError:
                pass
        if failed:
            engine.raise_once_closed()
        if outcome is not None:
            raise outcome
        return batches.join(replies) if replies else None

    return publish


def _pack_input(reader: ReaderNode, data: Any) -> bytes:
    try:
        packed = portable.pack_pickled(data) if reader.operator.pickle else portable.pack(data)
    except StateError as error:
        raise DataError(
            f"cannot journal what was published to {reader.operator.callback!r}: {error}; publish "
            "plain data, or give from_callback pickle=True"
        ) from None
    if len(packed) > MAX_ENTRY:
        raise DataError(f"{len(packed):,} bytes are too many to publish at once; the limit is 1 GB")
    return packed


def change_state(engine: Engine, step: StepNode, key: Hashable, packed: bytes | None) -> None:
    """Set or delete a slot from outside the pipeline, as durably as a publish."""
    packed_key = portable.pack([] if key is keys.OWN else [keys.canonical(key)])
    kind, change = (_DELETE, packed_key) if packed is None else (_SET, _pair(packed_key, packed))

    def apply() -> None:
        _apply(state_of(step), kind, change)
        engine.changed = True
        if engine.journal is not None:
            _append(engine, (engine.now, kind, step.name, change))
        engine.settle()

    engine.visit(apply)


def state_of(step: StepNode) -> Slots:
    if step.handle.slots is None:
        raise StateError(f"the step {step.name!r} keeps no state; give it state=")
    return step.handle.slots


def replay_journal(engine: Engine) -> None:
    """Run again what was published after the last checkpoint, at the times it first arrived."""
    if engine.journal is None:
        return
    readers = {reader.operator.callback: reader for reader in engine.readers}
    steps = {step.name: step for step in engine.steps}
    _set_replaying(engine, True)
    for time, kind, name, packed in engine.journal.entries():
        if name not in (readers if kind == _INPUT else steps):
            raise StateError(
                f"the journal holds input for {name!r}, which is no longer in the pipeline; start "
                "once with it and stop, or discard all state with fresh=True (--fresh)"
            )
        engine.catch_up(time)
        if kind == _INPUT:
            engine.publishing, reader = True, readers[name]
            md = {"partition": name, "offset": reader.edges[None].rows}
            reader.emit(portable.unpack(packed), md)
        else:
            _apply(state_of(steps[name]), kind, packed)
        if engine.attention:
            engine.settle()
        engine.publishing, engine.replies, engine.raised = False, [], None
    _set_replaying(engine, False)
    engine.attention, engine.due = True, ALWAYS


def _set_replaying(engine: Engine, replaying: bool) -> None:
    engine.replaying = replaying
    for writer in engine.writers:
        writer.replaying = replaying


def _append(engine: Engine, entry: Entry) -> None:
    assert engine.journal is not None
    if engine.error is not None:
        raise engine.error
    if engine.journal.append(entry) > JOURNAL_CAP:
        engine.request_checkpoint()


def _pair(packed_key: bytes, packed: bytes) -> bytes:
    return portable.pack([packed_key, packed])


def _apply(slots: Slots, kind: int, change: bytes) -> None:
    packed_key, packed = (change, None) if kind == _DELETE else portable.unpack(change)
    (key,) = portable.unpack(packed_key) or [keys.OWN]
    if packed is None:
        slots.delete(key)
    else:
        slots.set(key, portable.unpack(packed), portable.pickle_in(packed) is not None)
