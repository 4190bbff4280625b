"""What happens to input that cannot be handled: the run stops, or it becomes a dead letter."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from sp import batches
from sp.context import Metadata, without_offsets
from sp.dead_letters import DeadLetter
from sp.engine.graph import readers
from sp.errors import CheckpointError, ConnectorError, DataError, Unstorable
from sp.params import hide

if TYPE_CHECKING:
    from sp.engine.core import Engine
    from sp.engine.node import Node
    from sp.pipeline import Operator


class Halt(BaseException):
    """Unwinds a failed run past the `except Exception` of every step upstream."""


class Failures:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._on_error = engine, engine.options.on_error

    def fail(
        self,
        node: Node[Operator],
        error: Exception,
        data: Any,
        md: Metadata,
        index: int | None,
        side: int | None,
    ) -> None:
        engine = self._engine
        position = self.position(node, data, md, index)
        failed = data if index is None else batches.take(data, [index])
        if advice := node.operator.advice(error, failed):
            error.add_note(advice)
        # Published input may fail long after its publisher has gone, as when a timer releases it.
        published = {bool(r.callback or r.journaled) for r in readers(node.vertex.readers)}
        # Between workers it cannot be told from the other input of its step.
        is_mixed_up = engine.members > 1 and True in published
        is_published = engine.publishing or published == {True} or is_mixed_up
        goes_on = self._on_error == "dead_letter" or (is_published and not self._on_error)
        if not goes_on or isinstance(error, CheckpointError | Unstorable):
            self.halt_at(node, error, position, failed)
        node.counts.rejected += batches.count(failed)
        letter = DeadLetter(node.name, hide(f"{type(error).__name__}: {error}"), failed, position)
        self._keep(node, letter, md, side, index is None)
        engine.hooks.error(error, node, failed)
        if engine.publishing and engine.raised is None:
            error.add_note(f"in step {node.name!r}, {_on(position)}; it is now a dead letter")
            engine.raised, engine.attention = error, True

    def reject(
        self, node: Node[Operator], reason: str, data: Any, position: Metadata, md: Metadata
    ) -> None:
        letter = DeadLetter(node.name, reason, data, position)
        if (send := node.output("rejected")) is not None:
            node.counts.rejected += 1
            send([letter], without_offsets(md))
        elif self._on_error == "stop" or (self._engine.bounded and not self._on_error):
            error = DataError(
                f"{reason}{'' if reason.endswith(('?', '.)')) else '.'} "
                'To carry on past such records, wire the ["rejected"] output or pass '
                'on_error="dead_letter"'
            )
            self.halt_at(node, error, position, [data])
        else:
            node.counts.rejected += 1
            self._keep(node, DeadLetter(node.name, reason, [data], position), md, node.side, False)
            self._engine.hooks.error(DataError(reason), node, [data])
            self._tell_sender(reason)

    def late(self, node: Node[Operator], data: Any, md: Metadata, indices: Sequence[int]) -> None:
        node.counts.late += len(indices)
        rows = batches.snapshot(batches.take(data, indices))
        if (send := node.output("late")) is not None:
            send(rows, without_offsets(md))
            return
        reason = 'it came late; allow more lateness=, or wire the ["late"] output'
        for index, record in zip(indices, batches.records(rows), strict=True):
            letter = DeadLetter(node.name, reason, [record], self.position(node, data, md, index))
            self._keep(node, letter, md, None, False)  # A replay would only be later still.

    def refuse(self, node: Node[Operator], reason: str, record: Any) -> None:
        if self._on_error != "dead_letter":
            raise ConnectorError(
                f"{reason}: {reprlib.repr(record)}. Mend the destination and start again, or start "
                'with on_error="dead_letter" to set the record aside'
            )
        node.counts.rejected += 1
        position = {"partition": None, "offset": None}
        self._keep(node, DeadLetter(node.name, reason, [record], position), position, None, False)

    def halt_at(
        self, node: Node[Operator], error: Exception, position: Metadata, data: Any = None
    ) -> NoReturn:
        error.add_note(f"in step {node.name!r}, {_on(position)}")
        self._engine.abort(error)
        self._engine.hooks.error(error, node, data)
        raise Halt

    def position(
        self, node: Node[Operator], data: Any, md: Metadata, index: int | None
    ) -> Metadata:
        """The record's own offset where it can still be told, else its batch's."""
        offset, offsets = md.get("offset"), md.get("offsets") or ()
        lined_up = all(edge.source.keeps_offsets for edge in node.inputs)
        if index is not None and lined_up and len(offsets) == batches.count(data):
            offset = offsets[index]
        return {"partition": md.get("partition"), "offset": offset}

    def _keep(
        self,
        node: Node[Operator],
        letter: DeadLetter,
        md: Metadata,
        side: int | None,
        is_batch: bool,
    ) -> None:
        try:
            kept = self._engine.dead_letters.add(
                letter, md, side if node.inputs else None, is_batch
            )
        except Exception as error:
            self.halt_at(node, error, letter.position)
        if not kept:
            self._tell_sender(f"{letter.reason}; there is no room to keep it as a dead letter")

    def _tell_sender(self, reason: str) -> None:
        if self._engine.answering and self._engine.raised is None:
            self._engine.raised = DataError(reason)


def _on(position: Metadata) -> str:
    return f"on input from {position.get('partition')!r} at offset {position.get('offset')}"
