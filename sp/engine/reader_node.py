"""Drives a reader: finds its partitions, reads them and keeps their positions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from sp import portable
from sp.context import Emit, PartitionStatus
from sp.engine.graph import Vertex
from sp.engine.lookup_tables import is_only_looked_up, is_read_anew
from sp.engine.node import Node
from sp.engine.retry import Backoff
from sp.engine.sampling import Quota
from sp.errors import ConnectorError, Unavailable
from sp.protocols import Batch, Declared, Reader
from sp.storage.journal import BATCH
from sp.units import SECOND

_PAGE = 1024


class ReaderNode(Node[Reader]):
    #: With `analyze=True`, what the source said of its size at this start.
    declared: Declared | None = None
    _quota: Quota | None = None
    _next_listing: float = 0
    share = 0, 1

    @property
    def checkpoint_interval(self) -> int:
        return self.engine.options.checkpoint_interval

    def open(self) -> None:
        if test := self.engine.options.test:
            self._quota = self.edges[None].quota = Quota(test)
            self.operator.demand = self.operator.demand._replace(rows=test.rows)
        self.emit = self.edges[None].sender()
        self.open_positions()
        self._backoff = Backoff(self)
        self._append = self.engine.appender(BATCH, self.name)
        if self.engine.options.analyze:
            with suppress(ConnectorError):  # If it matters, `open` says so.
                self.declared = self.operator.declared()
        self.operator.open(self)

    def open_positions(self) -> None:
        self._saved_positions = self.new_slots("positions")
        self.positions = self._load_positions()
        self._unacknowledged: dict[str, Any] = {}
        #: Each assigned partition, and whether it has ended.
        self._assigned: dict[str, bool] = {}
        self._unfinished = 0
        if self.durable and is_read_anew(self.vertex, self._graph()):
            self._start_anew()

    def _graph(self) -> Iterable[Vertex]:
        return (node.vertex for node in self.engine.nodes.values())

    def _start_anew(self) -> None:
        """Its edition is the time of the start, so with a clock that stands still it carries on."""
        if self.positions and "edition" not in self.entry:  # Its old rows would stay too.
            self.log.warning("%s had other uses, so only fresh=True reads it anew", self.name)
        elif self.entry.get("edition") != (now := self.engine.clock.wall()):
            self.entry["edition"] = now
            self.relocate(dict.fromkeys(self.positions))

    def _load_positions(self) -> dict[str, Any]:
        positions: dict[str, Any] = {}
        start: bytes | None = b""
        while start is not None:
            partitions, start = self._saved_positions.stored_keys(start, _PAGE)
            positions.update((str(p), self._saved_positions.peek(p)) for p in partitions)
        return positions

    @property
    def polled(self) -> bool:
        return self.operator.callback is None and not self.ended

    def wake(self) -> None:
        self.engine.wakeup.set()

    def poll(self, read: bool = True) -> bool:
        """Read one batch and run it through the graph. Say whether there was one."""
        if not self._backoff.ready():
            return False
        try:
            with self.blamed("reading"):
                self._find_partitions()
                batch = self.operator.read() if read and self._expects_more() else None
        except Unavailable as error:
            if self._quota and not self.operator.bounded and self._quota.is_overdue():
                raise  # An empty sample would pass for a quiet source.
            self._backoff.failed(error)
            return False
        self._backoff.succeeded()
        if batch is not None:
            self._take(batch)
        if not self._expects_more():
            self._forget_files_that_left_a_table()
            self.end()
        return batch is not None

    def _forget_files_that_left_a_table(self) -> None:
        """Their rows are dropped, so one that comes back must be read again."""
        gone = self.positions.keys() - self._assigned.keys() if self.operator.knows_files else ()
        if gone and is_only_looked_up(self.vertex, self._graph()):
            self.relocate(dict.fromkeys(gone))

    def end_if_sampled(self, had_rows: bool) -> None:
        """In a test run, end with a full sample, or when endless input has had its time."""
        if (quota := self._quota) is None or self.ended:
            return
        left = quota.rows - self.counts.rejected
        is_overdue = not self.operator.bounded and quota.is_overdue()
        if left <= 0 or (is_overdue and not (had_rows or self.is_down)):
            self.end()
        else:
            self.operator.demand = self.operator.demand._replace(rows=left)

    @property
    def has_read_all(self) -> bool:
        if self._quota and self._quota.overflowed:
            return False
        return self.ended and self.operator.callback is None and not self._expects_more()

    def _expects_more(self) -> bool:
        return self._unfinished > 0 if self.operator.bounded else not self.operator.exhausted

    def read_leftovers(self) -> None:
        for batch in self.operator.leftovers():
            self._take(batch)
            self.engine.settle()

    def _find_partitions(self) -> None:
        now = self.engine.clock.steady()
        if now < self._next_listing:
            return
        for partition in list(self.operator.partitions()):
            if partition not in self._assigned:
                start = self.operator.assign(partition, self.positions.get(partition))
                self._assigned[partition] = False
                self._unfinished += 1
                if start is not None:
                    self._move(partition, start)
                if partition in self.positions:  # A crash may have come before its last one.
                    self._unacknowledged[partition] = self.positions[partition]
        self.relocate(self.operator.relocated())
        self._next_listing = float("inf") if self.operator.bounded else now + SECOND

    def relocate(self, positions: Mapping[str, Any]) -> None:
        for partition, position in positions.items():
            if position is None:
                self._forget(partition)
            else:
                self._move(partition, position)

    def take_published(self, data: Any) -> None:
        self.emit(data, {"partition": self.operator.callback, "offset": self.edges[None].rows})

    def _take(self, batch: Batch) -> None:
        if not self.operator.journaled:
            self._deliver(batch)
            return
        engine = self.engine
        with self.blamed("journaling"):
            parts = [*batch[:3], dict(batch.metadata), list(map(tuple, batch.rejections))]
            packed = portable.pack(parts) if self._append else b""
        engine.publishing = True
        self._deliver(batch)
        engine.end_publish()
        engine.raise_if_failed()
        if self._append and engine.journal:
            self._append(engine.now, packed)
            engine.journal.syncer()()
            engine.back_up()
            self.acknowledge()

    def replay(self, packed: bytes) -> None:
        partition, data, position, metadata, rejections = portable.unpack(packed)
        self.engine.publishing = True
        self._deliver(Batch(partition, data, position, metadata, rejections=rejections))
        self.engine.end_publish()

    def _deliver(self, batch: Batch) -> None:
        self.engine.changed = True
        self.send(batch)
        self._move(batch.partition, batch.position)
        if batch.last and not self._assigned[batch.partition]:
            self._assigned[batch.partition] = True
            self._unfinished -= 1

    def send(self, batch: Batch) -> None:
        send_batch(self, self.emit, batch)

    def _move(self, partition: str, position: Any) -> None:
        if position != self.positions.get(partition):
            self.positions[partition] = self._unacknowledged[partition] = position
            self._saved_positions.set(partition, position)
            self.engine.changed = True

    def _forget(self, partition: str) -> None:
        self._unfinished -= not self._assigned.pop(partition, True)
        self._unacknowledged.pop(partition, None)
        self.positions.pop(partition, None)
        self._saved_positions.delete(partition)
        self.engine.changed = True

    def end(self) -> None:
        self.ended = self.engine.attention = True

    def partition_names(self) -> Iterable[str]:
        """A reader that has not listed its partitions yet stands in for them."""
        if self.operator.callback is not None:
            return [self.operator.callback]
        return self._assigned if self._next_listing else [self.name]

    @property
    def published(self) -> int:
        return 0 if self.operator.callback is None else self.edges[None].rows

    def status(self, partition: str) -> PartitionStatus:
        if self.ended or self._assigned.get(partition):
            return "ended"
        if self.operator.callback is not None:
            return "caught up"
        if partition not in self._assigned:
            return "ended" if self._next_listing else "unknown"
        lag = None if self._backoff.failing else self.operator.lag(partition)
        return "unknown" if lag is None else "behind" if lag else "caught up"

    def version(self, partition: str) -> Hashable:
        if partition not in self._assigned:
            return None
        version = self.entry.get("edition", self.operator.version(partition))
        return None if version is None else (self.first_name, version)

    def lag(self) -> int | None:
        """Over all partitions, or `None` if that of any is unknown."""
        if not self.polled or self.is_down:
            return None
        lags = [self.operator.lag(name) for name, ended in self._assigned.items() if not ended]
        return None if None in lags else sum(filter(None, lags))

    @property
    def is_down(self) -> bool:
        return self._backoff.failing

    def acknowledge(self) -> None:
        if not (self._unacknowledged and self.durable):
            return
        try:
            with self.blamed("acknowledging"):
                self.operator.acknowledge(self._unacknowledged)
        except Unavailable as error:
            self._backoff.failed(error)
        else:
            self._unacknowledged = {}


def send_batch(node: Node[Any], emit: Emit, batch: Batch) -> None:
    for reason, data, offset in batch.rejections:
        position = {"partition": batch.partition, "offset": offset}
        node.engine.failures.reject(node, reason, data, position, dict(position))
    if batch.data is not None:
        emit(batch.data, {"partition": batch.partition, "offset": None, **batch.metadata})
