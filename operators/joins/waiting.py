"""A step whose left input waits until a bounded right input has been read."""

from collections.abc import Mapping
from typing import Any

from sp import batches, tables
from sp.context import OWN, Metadata, StepContext, without_offsets
from sp.errors import PipelineError
from sp.pipeline import Chainable, Pipeline


def side_input(kind: str, right: object) -> Pipeline:
    if tables.is_table(right) or isinstance(right, Mapping):
        raise PipelineError(
            f"sp.{kind} takes a pipeline, not a {type(right).__name__}; put a table or a list of "
            "records in sp.read.from_iterable(...)"
        )
    if not (isinstance(right, Chainable) and right.as_pipeline.operator.gives_output):
        raise PipelineError(f"sp.{kind} takes a pipeline that has no writer, not {right!r}")
    return right.as_pipeline


class Waiting:
    """The engine reads such an input first, so batches only queue if the two share a reader."""

    def __init__(self, ctx: StepContext, pickle: bool) -> None:
        self._ctx, self._queue = ctx, ctx.queues("waiting", pickle)
        #: With workers, a batch may come while those before it are being let go.
        self._loaded = self._is_draining = False

    def holds(self, data: Any, md: Metadata) -> bool:
        """Keep a left batch for later, if it must wait."""
        if self._loaded and not self._is_draining:
            return False
        if not (self._is_draining or self._ctx.side_is_bounded(0)):
            self._loaded = not self._queue.has(OWN)
            return False
        self._queue.push(OWN, (data, without_offsets(md)))
        self._ctx.counts.held += batches.count(data)
        return True

    def on_side_end(self) -> None:
        self._loaded, self._is_draining = True, self._queue.has(OWN)
        self._ctx.call_again()

    def next(self) -> tuple[Any, Metadata] | None:
        """For `on_resume`: the next batch that waited."""
        waited: tuple[Any, Metadata] | None = self._queue.pop(OWN) if self._loaded else None
        self._is_draining &= waited is not None
        if waited is not None:
            self._ctx.counts.held -= batches.count(waited[0])
            self._ctx.call_again()
        return waited
