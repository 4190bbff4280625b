"""`from_database`."""

import hashlib
import itertools
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import polars as pl

from sp.context import ReaderContext
from sp.errors import ConnectorError, PipelineError, Unavailable
from sp.operators.database.address import Address
from sp.operators.database.reading.background import Background
from sp.operators.database.reading.bookmarks import Bookmark, Pass
from sp.operators.database.reading.decoding import PARTITION
from sp.operators.database.reading.scan import Scan
from sp.operators.database.reading.source import Source, Wanted
from sp.operators.database.reading.whole import read_whole
from sp.operators.database.sql import TableName, column_names, plain_parameter
from sp.operators.options import OnDataLoss, check_batch_size, check_choice
from sp.pipeline import Schema
from sp.protocols import Batch, Changes, Reader
from sp.units import Duration, seconds


def from_database(
    url: Any = None,
    *,
    table: str | None = None,
    query: str | None = None,
    values: Mapping[str, Any] | None = None,
    bookmark: str | None = None,
    key: str | Sequence[str] | None = None,
    poll: Duration | None = None,
    settle: Duration | None = None,
    on_data_loss: OnDataLoss = "stop",
    connection: str | None = None,
    batch_size: int | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Reader:
    """Read a table, or a query with `:name` for each of `values`, as tables.

    With `bookmark`, a column that grows, a run with a checkpoint folder reads only what is new, and
    `poll` looks again at that interval for ever. `key` tells apart the rows that share a value, and
    `settle` is how long a transaction may take to commit a lower one. Values that seem to have
    started over stop the run, unless `on_data_loss="skip"`.

    >>> rows = sp.read.from_iterable([{"id": 1}, {"id": 2}])
    >>> run = sp.run(rows | sp.write.to_database("sqlite:///shop.db", table="orders"))
    >>> query = "SELECT id FROM orders WHERE id > :least"
    >>> sp.read.from_database("sqlite:///shop.db", query=query, values={"least": 1}).fetch().rows()
    [(2,)]
    """
    if (table is None) == (query is None) or not isinstance(query, str | None):
        raise PipelineError("from_database needs either table= or query=, as text")
    if values is not None and (query is None or not isinstance(values, Mapping)):
        raise PipelineError("values= is a dict with a value for each :name in query=")
    check_batch_size(batch_size)
    check_choice(on_data_loss, "on_data_loss", OnDataLoss)
    if bookmark is None and (key, poll, settle) != (None, None, None):
        raise PipelineError(
            "poll=, key= and settle= need bookmark=, a column that tells what is new"
        )
    if not isinstance(bookmark, str | None):
        raise PipelineError(f"bookmark={bookmark!r} must be the name of one column")
    reader = DatabaseReader(name=name)
    reader.address, reader.batch_size = Address(url, connection, connect_timeout), batch_size
    values = {name: plain_parameter(name, given) for name, given in (values or {}).items()}
    reader.wanted = Wanted(None if table is None else TableName.parse(table), query, values)
    reader.subject, reader.bounded = table or f"query {_digest(query)[:8]}", poll is None
    if bookmark is not None:
        waits = _seconds(settle, "settle"), _seconds(poll, "poll")
        reader.bookmark = Bookmark(
            bookmark, column_names("key", key), *waits, on_data_loss == "skip"
        )
    return reader


class DatabaseReader(Reader):
    kind = "from_database"
    can_reread = True
    outputs = ("rejected",)
    address: Address
    wanted: Wanted
    batch_size: int | None
    bookmark: Bookmark | None = None
    _background: Background | None = None

    def changes(self) -> Changes:
        return "bookmark" if self.bookmark else "unseen"

    def shape(self) -> Mapping[str, Any]:
        table, query, values = self.wanted
        if self.bookmark:
            return {
                "table": table and str(table),
                "bookmark": self.bookmark.name,
                "key": [*self.bookmark.key],
            }
        return {"table": table and str(table), "query": _digest((query, sorted(values.items())))}

    def glance(self) -> Schema:
        with closing(self.address.database(read_only=True)) as db, db.session():
            columns = Source(db, self.wanted).columns
        return {
            column.name: pl.Null() if column.survey else _instance(column.dtype)
            for column in columns
        }

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        with suppress(ConnectorError):  # A plan needs no database, and a read says what is wrong.
            if output is None and pl.Null not in (schema := self.glance()).values():
                return schema
        return None

    def open(self, ctx: ReaderContext) -> None:
        self.ctx, self._db = ctx, self.address.database(read_only=True)
        self._contact, self._is_between_passes = self.address.first_contact(ctx.resumed), False

    def partitions(self) -> Iterable[str]:
        return [PARTITION]

    def assign(self, partition: str, position: Any) -> None:
        self._position = position
        if self._is_done:
            return
        # Here, so that a mistake is known before `sp.run` leaves a stream to itself.
        with self._contact.attempt(), self._db.session():
            source = Source(self._db, self.wanted)
            if self.bookmark:
                source.column(self.bookmark.name)

    @property
    def _is_done(self) -> bool:
        return bool(self._position and self._position.get("done"))

    def read(self) -> Batch | None:
        if self._is_done:
            return Batch(PARTITION, None, self._position, last=True)
        if self._background is None:
            with self._db.session():  # So that an outage lasts until there is a connection.
                self._background = Background(f"sp {self.ctx.name}", self.ctx.wake)
            self._background.start(self._batches(self._background, self._position))
        try:
            batch = self._background.take()
        except Unavailable:
            self._background = None
            raise
        self._position = batch.position if batch else self._position
        return batch

    def _batches(self, background: Background, position: Any) -> Generator[Batch, None, None]:
        for number in itertools.count():
            with self._db.session():
                source = Source(self._db, self.wanted)
                scan = Scan(source, self.ctx, self.demand, self._size, background.pause)
                if self.bookmark is None:
                    yield from read_whole(scan, position)
                    return
                for batch in (one_pass := Pass(scan, self.bookmark, position)).batches(not number):
                    self._is_between_passes = False
                    yield batch
            position, self._is_between_passes = one_pass.position, True
            if self.bookmark.poll is None:
                yield Batch(PARTITION, None, position, last=True)
                return
            background.pause(self.bookmark.poll)

    def _size(self, suits: int) -> int:
        return self.demand.at_most(self.batch_size or suits)

    def lag(self, partition: str) -> int | None:
        is_idle = self._is_between_passes and self._background and self._background.is_drained
        return 0 if is_idle else None

    def close(self) -> None:
        if self._background is not None:
            self._background.stop(self._db.interrupt)
        self._db.close()


def _instance(dtype: Any) -> Any:
    return dtype() if isinstance(dtype, type) else dtype


def _seconds(duration: Duration | None, option: str) -> float | None:
    return None if duration is None else seconds(duration, option)


def _digest(described: object) -> str:
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:16]
