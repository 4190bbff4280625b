"""Changes to a step's state from outside the pipeline, which are as durable as a publish."""

from collections.abc import Hashable
from typing import cast

from sp import portable
from sp.engine.core import Engine
from sp.engine.step_node import StepNode
from sp.storage import keys
from sp.storage.journal import DELETE, SET


def change_state(engine: Engine, step: StepNode, key: Hashable, packed: bytes | None) -> None:
    """Set a slot, or with `None` delete it."""
    kind, change = pack_change(key, packed)

    def apply() -> None:
        cast(StepNode, engine.nodes[step.name]).change_state(key, packed)
        engine.changed = True
        if append := engine.appender(kind, step.name):
            append(engine.now, change)
        engine.settle()

    engine.visit(apply)


def pack_change(key: Hashable, packed: bytes | None) -> tuple[int, bytes]:
    """The kind and the data of a journal entry."""
    change = portable.pack([] if key is keys.OWN else [keys.canonical(key)])
    return (DELETE, change) if packed is None else (SET, portable.pack([change, packed]))


def unpack_change(kind: int, change: bytes) -> tuple[Hashable, bytes | None]:
    packed_key, packed = (change, None) if kind == DELETE else portable.unpack(change)
    (key,) = portable.unpack(packed_key) or [keys.OWN]
    return key, packed
