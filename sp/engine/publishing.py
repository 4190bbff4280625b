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
from sp.storage.journal import MAX_ENTRY
from sp.storage.slots import Slots

# The kinds of journal entry.
_INPUT, _SET, _DELETE = range(3)


def publisher(engine: Engine, reader: ReaderNode) -> Callable[[Any], Any]:
    """`Engine.turn` written out, since every further call would add a twentieth to its cost."""
    callback, edge = str(reader.operator.callback), reader.edges[None]
    journal = (
        None
        if engine.journal is None
        else engine.journal.appender(_INPUT, callback, engine.request_checkpoint)
    )
    wall, wait, unlock = engine.clock.wall, engine.gate.wait, engine.gate.lock.release
    # Only a loop with something to read could keep the lock from a publisher.
    lock = wait if any(other.polled for other in engine.readers) else engine.gate.lock.acquire
    pickled, pack, depth = reader.operator.pickle, portable.pack, portable.MAX_INPUT_DEPTH
    singles, count = batches.SINGLES, batches.count

    def publish(data: Any) -> Any:
        seat = local.seat
        if seat.engine is not None:
            refuse_inside_step("publish")
        if journal is not None:
            try:
                packed = portable.pack_pickled(data) if pickled else pack(data, depth)
            except StateError as error:
                raise _unjournaled(callback, error) from None
            if len(packed) > MAX_ENTRY:
                raise DataError(f"{len(packed):,} bytes are too many to publish; the limit is 1 GB")
        try:
            if engine.busy:
                wait()
            else:
                lock()
            now = wall()
            if overdue := now >= engine.due:  # Always so once the run has closed.
                engine.raise_if_closed()
            try:
                seat.engine = engine
                engine.busy = engine.changed = True
                if overdue:
                    engine.catch_up(now)
                engine.now = now
                engine.publishing = True
                md = {"partition": callback, "offset": edge.rows}
                edge.rows += 1 if type(data) in singles else count(data)
                receive = edge.receive
                try:
                    receive(data, md)
                except Exception as error:
                    edge.on_raise(error, data, md)
                except (KeyboardInterrupt, SystemExit) as interrupt:
                    if journal is not None:
                        raise
                    # With no folder to go back to, failing the run would lose all its output.
                    engine.raised, engine.attention = interrupt, True
                if journal is not None:
                    if engine.error is not None:
                        raise engine.error
                    journal(now, packed)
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


def _unjournaled(callback: str, error: StateError) -> DataError:
    return DataError(
        f"cannot journal what was published to {callback!r}: {error}; publish plain data, or give "
        "from_callback pickle=True"
    )


def change_state(engine: Engine, step: StepNode, key: Hashable, packed: bytes | None) -> None:
    """Set or delete a slot from outside the pipeline, as durably as a publish."""
    packed_key = portable.pack([] if key is keys.OWN else [keys.canonical(key)])
    kind, change = (_DELETE, packed_key) if packed is None else (_SET, _pair(packed_key, packed))

    def apply() -> None:
        _apply(state_of(step), kind, change)
        engine.changed = True
        if engine.journal is not None:
            engine.journal.appender(kind, step.name, engine.request_checkpoint)(engine.now, change)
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


def _pair(packed_key: bytes, packed: bytes) -> bytes:
    return portable.pack([packed_key, packed])


def _apply(slots: Slots, kind: int, change: bytes) -> None:
    packed_key, packed = (change, None) if kind == _DELETE else portable.unpack(change)
    (key,) = portable.unpack(packed_key) or [keys.OWN]
    if packed is None:
        slots.delete(key)
    else:
        slots.set(key, portable.unpack(packed), portable.pickle_in(packed) is not None)
