"""`from_iterable`."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence, Set
from itertools import islice
from typing import TYPE_CHECKING, Any
from zlib import crc32

from sp import batches, tables
from sp.context import ReaderContext
from sp.errors import PipelineError, StateError
from sp.operators.feed import Feed, Shared
from sp.operators.options import whole
from sp.pipeline import Schema
from sp.protocols import Batch, Declared, Reader, Rejection

if TYPE_CHECKING:
    from sp.operators.replayable import Replayable
    from sp.operators.table.declared import DeclaredTable

_PARTITION = "iterable"
#: So many records are read in a moment.
_FEW = 50_000


class IterableReader(Reader):
    """A position is the number of records read, and a checksum of the last one."""

    kind = "from_iterable"
    external = False

    def __init__(
        self,
        source: Any,
        schema: Mapping[str, Any] | None,
        batch_size: int,
        bounded: bool,
        name: str | None,
    ) -> None:
        super().__init__(name=name)
        source = tables.without_pykx(source)
        if not (isinstance(source, Iterable) or tables.is_table(source)):
            raise PipelineError(f"from_iterable takes records or a table, not {source!r}")
        if isinstance(source, Mapping):
            raise PipelineError(
                "from_iterable would read only the keys of a dict; give [record] for one record, "
                "polars.DataFrame(columns) for columns, or its .items()"
            )
        whole(batch_size, "batch_size")
        self.source, self.batch_size, self.bounded = source, batch_size, bounded
        self._sliced = tables.is_table(self.source) or batches.is_array(self.source)
        self._in_memory = self._sliced or isinstance(self.source, list | tuple | range | str)
        self._is_held = self.can_reread = self._sliced or _holds_its_records(self.source)
        self._shared = Shared(self.source) if isinstance(self.source, Iterator) else None
        self.can_reopen = self._shared is None or (bounded and schema is None)
        self._table: DeclaredTable | None = None
        self._one_shot: Replayable | None = None
        if schema is not None:
            from sp.operators.table import declared

            self._table, self.outputs = declared.DeclaredTable(schema), ("rejected",)
        if bounded and not self._is_held:
            from sp.operators import replayable

            unkept = None if schema is None else "with schema= nothing is spilled to disk"
            self._one_shot = replayable.Replayable(self.source, unkept)

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if self._table is not None:
            return self._table.schema
        is_typed = tables.is_polars(self.source) or tables.is_arrow(self.source)
        is_typed = is_typed or (tables.is_pandas(self.source) and not len(self.source))
        return tables.to_table(self.source[:0]).schema if is_typed else None

    def for_scenario(self, scenario: str) -> Reader:
        """One that reads the records anew must not see what other scenarios' steps do to them."""
        reader = copy.copy(self)
        reader.source = batches.snapshot(self.source if self._sliced else list(self.source))
        return reader

    def declared(self) -> Declared | None:
        if not (self.bounded and self._is_held):
            return None
        return Declared(len(self.source), exact=self._table is None)

    def is_cheap(self, rows: int | None) -> bool:
        return self._in_memory and min(len(self.source), rows or len(self.source)) <= _FEW

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self._position: tuple[int, int | None] = (0, None)
        self._feed: Feed | None = None

    def partitions(self) -> Iterable[str]:
        return list(self.ctx.positions) or [self.name or _PARTITION]  # It may have been renamed.

    def assign(self, partition: str, position: Any) -> None:
        self._partition = partition
        self._position = done, checksum = position or (0, None)
        if self._sliced:
            last = self.source[max(done - 1, 0) : done]
        else:
            self._take, last, passed = self._from_start(), [], 0
            while passed < done and (last := self._take(min(self.batch_size, done - passed))):
                passed += len(last)
            last = last[-1:] if passed == done else []
        if done and (not len(last) or self._checksum(last) != checksum):
            raise StateError(
                f"the checkpoint has read {done:,} records of {self.ctx.name}, and this iterable "
                "does not start with the same ones; give it the old records followed by the new, "
                "or discard all state with fresh=True"
            )
        if not (self.bounded or self._sliced):
            self._feed = Feed(self._stream, self.batch_size, self.ctx)

    def _from_start(self) -> Callable[[int], list[Any]]:
        """A function that takes the next so many records."""
        if self._one_shot is not None:
            from sp.operators.replayable import Cursor

            return Cursor(self._one_shot, self.ctx.is_look).take
        self._stream = self._shared or Shared(iter(self.source))
        records = self._stream.records()
        return lambda rows: list(islice(records, rows))

    def read(self) -> Batch | None:
        done, size = self._position[0], self.demand.at_most(self.batch_size)
        if self._feed is not None:
            data, self.exhausted = self._feed.take(size)
            return self._batch(data, False) if data else None
        data = self.source[done : done + size] if self._sliced else self._take(size)
        if self.ctx.is_look and self._is_held and not self._sliced:
            data = batches.snapshot(data)  # A step may change its records, which are read again.
        ended = len(data) < size
        self.exhausted = ended
        if not len(data):
            return Batch(self._partition, None, self._position, last=True)
        return self._batch(data, ended)

    def leftovers(self) -> Iterable[Batch]:
        data = self._feed.close(takes_rest=True) if self._feed else []
        return [self._batch(data, False)] if data else []

    def _batch(self, data: Any, last: bool) -> Batch:
        done = self._position[0]
        self._position = done + len(data), self._checksum(data)
        where: dict[str, Any] = {"offset": done, "offsets": range(done, done + len(data))}
        rejections: list[Rejection] = []
        if self._table is not None:
            offsets = range(done, done + len(data))
            data, rejections = self._table.build(data, done)
            if rejected := {each.offset for each in rejections}:
                where["offsets"] = [offset for offset in offsets if offset not in rejected]
        return Batch(self._partition, data, self._position, where, last, rejections)

    def _checksum(self, data: Any) -> int | None:
        if not self.ctx.durable:
            return None
        import msgspec

        last = data[len(data) - 1 :]
        try:
            return crc32(msgspec.msgpack.encode(last, enc_hook=_comparable, order="deterministic"))
        except (TypeError, ValueError, OverflowError, RecursionError):
            return crc32(_without_addresses(last).encode(errors="replace"))

    def lag(self, partition: str) -> int | None:
        return self._feed.waiting() if self._feed else None

    def progress(self) -> float | None:
        size = len(self.source) if self._is_held else 0
        return self._position[0] / size if size else None

    def close(self) -> None:
        if self._feed is not None:
            self._feed.close(takes_rest=False)


def _holds_its_records(source: Any) -> bool:
    """Anything else may be a wrapper around a generator, as a progress bar is."""
    is_indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    is_container = is_indexed or isinstance(source, Set | MappingView)
    return is_container and not isinstance(source, Iterator)


def _comparable(value: Any) -> Any:
    if tables.is_polars(value):
        return [series.to_physical().to_list() for series in value]
    if tables.is_table(value):
        return tables.rows(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__dict__", None) or _without_addresses(value)


def _without_addresses(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def from_iterable(
    source: Any,
    schema: Mapping[str, Any] | None = None,
    *,
    batch_size: int = 1000,
    bounded: bool = True,
    name: str | None = None,
) -> IterableReader:
    """Read the records of any iterable, or slices of a table or NumPy array.

    What is not a container is spilled to a temporary file as it is read, so that it can be read
    again. With `schema`, a dict of column types, it is not: it is read once, as tables, and a
    record that does not fit is rejected.

    With a checkpoint folder, a restart passes over the records that were read, so the iterable must
    start with the same ones. `bounded=False` is for a generator that waits for its records: the run
    goes on in the background until that ends, and a batch is whatever has arrived.
    """
    return IterableReader(source, schema, batch_size, bounded, name)
