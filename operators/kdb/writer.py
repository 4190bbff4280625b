"""`to_process`. Output waits for its commit, and is sent until the process has answered."""

import copy
from collections.abc import Iterator
from itertools import count, groupby, islice
from typing import Any, Literal

from sp import batches, tables
from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, DataError, PipelineError
from sp.operators.kdb.link import Link, Process, Signalled, checked_name, request
from sp.protocols import Writer
from sp.qipc import casts, wire
from sp.qipc.incoming import to_python
from sp.qipc.outgoing import from_python, from_records
from sp.qipc.values import TABLE, K, concat, layout, length, string, symbol, unkeyed
from sp.scenarios import PLACEHOLDER, filled
from sp.units import Duration

#: The only q code that is ever sent. Names and data travel beside it, as values.
_EMPTY_COPY, _UPSERT = string("{0#get x}"), string("upsert")
_GROUP_BYTES = 1 << 20
#: A table is one level to `from_python`, and three on the wire.
_OWN_DEPTH = 4 * wire.MAX_DEPTH

_TARGET = "to_process's target"


class ProcessWriter(Writer):
    kind = "to_process"

    def __init__(self, process: Process, target: str, name: str | None) -> None:
        super().__init__(name=name)
        self.per_scenario = isinstance(target, str) and PLACEHOLDER in target
        checked_name(target.replace(PLACEHOLDER, "x") if self.per_scenario else target, _TARGET)
        self.process, self.subject, self.system = process, target, process.public

    def for_scenario(self, scenario: str) -> Writer:
        writer, part = copy.copy(self), scenario.replace("+", "_").replace(".", "_")
        writer.subject = checked_name(filled(self.subject, part), _TARGET)
        return writer

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        self.process = self.process.looked_up()
        self._link, self._target = Link(self.process, ctx.resumed), symbol(self.subject)

    def recover(self, token: Any) -> None:
        self._connect()

    def prepare(self, checkpoint: int) -> Any:
        return checkpoint if self.ctx.pending.size else None

    def publish(self, token: Any) -> None:
        if not self._link.is_open:
            self._connect()
        is_delivered = self.ctx.pending.is_delivered
        #: How many of this commit's messages have been answered.
        self._answered = next(number for number in count() if not is_delivered(number))
        self._send(islice(self._pending(), self._answered, None))

    def close(self) -> None:
        self._link.close()

    def _connect(self) -> None:
        self._link.open()

    def _pending(self) -> Iterator[bytes]:
        with self.ctx.pending.path.open("rb") as file:
            while head := file.read(wire.HEADER_SIZE):
                yield head + file.read(wire.Header.read(head).size)

    def _send(self, messages: Iterator[bytes]) -> None:
        for message in messages:
            try:
                self._link.call(message)
            except Signalled as error:
                reason = f"{self.process} answered {error} for {self.subject}"
                self.ctx.refuse(reason, self._data_of(_parts(message)), self._answered)
            self._note_answered(1)

    def _note_answered(self, messages: int) -> None:
        self.ctx.pending.mark_delivered(range(self._answered, self._answered + messages))
        self._answered += messages

    def _data_of(self, parts: list[K]) -> Any:
        return to_python(parts[-1])


class FunctionWriter(ProcessWriter):
    def __init__(self, process: Process, target: str, spread: bool, name: str | None) -> None:
        super().__init__(process, target, name)
        self.spread = spread

    def write(self, data: Any, md: Metadata) -> None:
        try:
            if self.spread and not (isinstance(data, tuple | list) and 0 < len(data) <= 8):
                raise DataError("spread=True takes a tuple or list of 1 to 8 arguments")
            message = request(self._target, *map(from_python, data if self.spread else [data]))
        except DataError as error:
            self.ctx.fail(error, data, md)
        else:
            self.ctx.pending.append(message)

    def _data_of(self, parts: list[K]) -> Any:
        return tuple(map(to_python, parts[1:])) if self.spread else super()._data_of(parts)


class TableWriter(ProcessWriter):
    def _connect(self) -> None:
        super()._connect()
        try:
            empty = unkeyed(wire.decode(*self._link.call(request(_EMPTY_COPY, self._target))))
            if empty is None:
                raise DataError("it is something else")
        except (Signalled, DataError) as error:
            raise ConnectorError(f"{self.process} has no table {self.subject}: {error}") from None
        self._types = {name: column.type for name, column in zip(*empty.data, strict=True)}

    def write(self, data: Any, md: Metadata) -> None:
        data = tables.without_pykx(data)
        if batches.count(data):
            self._write_rows(data, md, range(batches.count(data)))

    def _write_rows(self, data: Any, md: Metadata, rows: range) -> None:
        """Halves a batch that does not fit, to keep all its rows that do."""
        try:
            some = data if len(rows) == batches.count(data) else batches.take(data, rows)
            table = (
                from_python(some) if tables.is_table(some) else from_records(batches.records(some))
            )
            message = self._upsert(self._fitted(table))
        except DataError as error:
            if len(rows) == 1:
                self.ctx.fail(error, data, md, rows[0])
            else:
                self._write_rows(data, md, rows[: len(rows) // 2])
                self._write_rows(data, md, rows[len(rows) // 2 :])
        else:
            self.ctx.pending.append(message)

    def _fitted(self, table: K) -> K:
        """With the target's columns, in their order and types: q itself converts nothing."""
        given, columns = dict(zip(*table.data, strict=True)), []
        for name in given.keys() - self._types.keys():
            raise DataError(f"the table {self.subject} has no column {name.decode()!r}")
        for name, code in self._types.items():
            try:
                found = given.get(name)
                columns.append(
                    casts.cast(found, code) if found else casts.nulls(code, length(table))
                )
            except DataError as error:
                raise DataError(f"the column {name.decode(errors='replace')!r}: {error}") from None
        return K(TABLE, (list(self._types), columns))

    def _send(self, messages: Iterator[bytes]) -> None:
        """Many batches in one upsert, and one by one if that is refused."""
        while group := _next_group(messages):
            for _, run in groupby((_parts(message)[-1] for message in group), layout):
                alike = list(run)
                try:
                    self._link.call(self._upsert(concat(alike)))
                except Signalled:
                    super()._send(map(self._upsert, alike))
                else:
                    self._note_answered(len(alike))

    def _upsert(self, table: K) -> bytes:
        return request(_UPSERT, self._target, table)


def _next_group(messages: Iterator[bytes]) -> list[bytes]:
    group, size = [], 0
    while size < _GROUP_BYTES and (message := next(messages, None)):
        group.append(message)
        size += len(message)
    return group


def _parts(message: bytes) -> list[K]:
    header, body = wire.Header.read(message), message[wire.HEADER_SIZE :]
    return list(wire.decode(header, body, depth=_OWN_DEPTH).data)


def to_process(
    handle: str | None = None,
    target: str = "",
    mode: Literal["function", "table"] = "function",
    *,
    connection: str | None = None,
    spread: bool = False,
    timeout: Duration = "30s",
    name: str | None = None,
) -> ProcessWriter:
    """Call the function `target` of a q process with each batch, or upsert into that table.

    This is at least once: after a crash or a lost answer, the call under way may be made again.
    `handle` is `":host:port"` or `":host:port:user:password"`, unless there is a `connection`. With
    `spread`, a batch is a tuple of the function's arguments.
    """
    if mode not in ("function", "table") or (spread and mode == "table"):
        raise PipelineError('to_process takes mode="function", which may spread, or mode="table"')
    process = Process(handle, timeout, connection)
    if mode == "table":
        return TableWriter(process, target, name)
    return FunctionWriter(process, target, spread, name)
