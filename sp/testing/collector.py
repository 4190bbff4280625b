"""An exactly-once writer into memory that outlives a simulated crash."""

from typing import Any

from sp import batches, portable
from sp.context import Metadata, WriterContext
from sp.protocols import Writer


class Collector(Writer):
    kind = "collect"

    def __init__(self, published: dict[int, list[Any]]) -> None:
        """`published` gets each checkpoint's records under its number."""
        super().__init__()
        self.published = published

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        self._waiting: list[Any] = []

    def write(self, data: Any, md: Metadata) -> None:
        self._waiting += batches.records(data)

    def prepare(self, checkpoint: int) -> Any:
        waiting, self._waiting = self._waiting, []
        return (checkpoint, portable.pack_pickled(waiting)) if waiting else None

    def publish(self, token: Any) -> None:
        checkpoint, packed = token
        self.published[checkpoint] = portable.unpack(packed)
