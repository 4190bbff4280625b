"""Running the journal's entries again, each at the time that it first arrived."""

from collections.abc import Mapping
from typing import Any

from sp import portable
from sp.clock import ALWAYS
from sp.engine.core import Engine
from sp.engine.outside_state import unpack_change
from sp.errors import StateError
from sp.storage.journal import BATCH, INPUT, REQUEST
from sp.units import SECOND

_A_PAUSE = SECOND // 10


def replay_journal(engine: Engine) -> None:
    if engine.journal is None:
        return
    callbacks = {reader.operator.callback: reader for reader in engine.readers}
    readers = {reader.name: reader for reader in engine.readers}
    steps = {step.name: step for step in engine.steps}
    _set_replaying(engine, True)
    entries = engine.journal.entries()
    if engine.upgrade:
        entries = engine.upgrade.translate(entries)
    has_any = False
    for time, kind, name, packed in entries:
        if has_any and time > engine.now + _A_PAUSE:  # Workers had time for rounds then.
            engine.drain()
            engine.catch_up(time)
            engine.drain()
        engine.catch_up(time)
        engine.changed = has_any = True
        if kind == INPUT:
            engine.publishing = True
            _named(callbacks, name).take_published(portable.unpack(packed))
        elif kind == REQUEST:
            engine.requests.replay(_named(callbacks, name), packed)
        elif kind == BATCH:
            _named(readers, name).replay(packed)
        else:
            _named(steps, name).change_state(*unpack_change(kind, packed))
        if engine.attention:
            engine.settle()
        engine.end_publish()
    if has_any:  # Else no round: its news would undo what the steps do as they start.
        engine.drain()
    _set_replaying(engine, False)
    engine.attention, engine.due = True, ALWAYS


def _named(nodes: Mapping[Any, Any], name: str) -> Any:
    if name not in nodes:
        raise StateError(no_taker(name))
    return nodes[name]


def no_taker(name: str) -> str:
    return (
        f"the journal holds input for {name!r}, which is no longer in the pipeline; let the old "
        "version stop cleanly, or declare sp.upgrade.rename or sp.upgrade.drop for that name"
    )


def _set_replaying(engine: Engine, replaying: bool) -> None:
    engine.replaying = replaying
    for writer in engine.writers:
        writer.replaying = replaying
