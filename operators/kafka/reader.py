"""`from_kafka`."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sp.clock import EPOCH
from sp.context import Metadata, ReaderContext
from sp.errors import ConnectorError, PipelineError, Unavailable
from sp.operators.formats.choice import ReadFormat, decoded
from sp.operators.kafka.client import Fetched, OutOfRange, Partition, Topic
from sp.operators.kafka.fetcher import Fetcher
from sp.operators.kafka.group import GroupOffsets
from sp.operators.kafka.libraries import connect
from sp.operators.kafka.positions import (
    Position,
    Start,
    locate,
    parse_partition,
    partitions_of,
    share_of,
)
from sp.operators.kafka.settings import Library, Settings, topic_name
from sp.operators.options import OnDataLoss, check_choice
from sp.pipeline import Chainable
from sp.protocols import Batch, Changes, Reader
from sp.units import Duration


def from_kafka(
    topic: str | Sequence[str],
    brokers: str | Sequence[str] | None = None,
    *,
    connection: str | None = None,
    start: Literal["beginning", "end"] | datetime = "beginning",
    bounded: bool = False,
    messages: bool = False,
    format: ReadFormat | None = None,
    schema: Any = None,
    extra: Literal["reject", "ignore"] = "reject",
    group: str | None = None,
    on_data_loss: OnDataLoss = "stop",
    connect_timeout: Duration = "15s",
    client: Library | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Chainable:
    """Read the committed messages of every partition of one or more topics.

    A batch is a list of values from one partition: bytes, or `None` for a tombstone. With
    `messages=True` it is a list of `Message`s. `format="json"` is short for
    `| sp.decode.json(schema, extra=extra)`.

    `start` applies the first time a topic is read; after that the checkpoint decides.
    `bounded=True` ends where the topics ended when the run started. Offsets are also committed to
    `group`, by default `sp.<run name>`, for lag tools. Messages that were deleted before they
    were read stop the run, unless `on_data_loss="skip"`.

    `client` is by default the one that is installed, or confluent-kafka if both are. `options` have
    librdkafka's names with either. `connection` stands for `brokers` and the security options.
    """
    check_choice(on_data_loss, "on_data_loss", OnDataLoss)
    if group is not None and not (isinstance(group, str) and group):
        raise PipelineError(f"group={group!r} must be text that is not empty")
    reader = KafkaReader(name=name)
    reader.topics = _topic_names(topic)
    reader.subject = ",".join(reader.topics)
    reader.settings = Settings(brokers, options, connect_timeout, client, connection)
    reader.start, reader.bounded, reader.messages = _start(start), bounded, messages
    reader.group, reader.skips_losses = group, on_data_loss == "skip"
    return decoded(reader, format, schema, extra)


class KafkaReader(Reader):
    """Assigns itself every partition. It joins no group, so slow work causes no rebalance."""

    kind = "from_kafka"
    can_be_shared = True
    topics: list[str]
    settings: Settings
    start: Start
    messages: bool
    group: str | None
    skips_losses: bool
    _resources: ExitStack | None = None

    def changes(self) -> Changes:
        return "added"

    def open(self, ctx: ReaderContext) -> None:
        self.ctx, self.settings = ctx, self.settings.looked_up()
        self._group = self.group + ctx.stage_suffix if self.group else f"sp.{ctx.run_name}"
        self._contact = self.settings.first_contact(ctx.resumed)
        #: The topics as last seen, or `None` if they must be looked at again.
        self._seen: dict[str, Topic] | None = None
        self._positions: dict[Partition, Position] = {}
        self._assigned: set[Partition] = set()
        #: The topics that have been read, if only by another worker.
        self._known: set[str] = set()
        #: Where a bounded read begins and ends.
        self._spans: dict[Partition, range] = {}
        self._lags: dict[str, int] = {}
        self._fetcher: Fetcher | None = None
        self._suspect: Partition | None = None
        self._resources = resources = ExitStack()
        self._client = resources.enter_context(closing(connect(self.settings, ctx.log)))
        self._offsets = GroupOffsets(self._client, self._group, ctx.log)
        resources.callback(self._offsets.close)
        resources.callback(self._stop_fetching)

    def partitions(self) -> Iterable[str]:
        self._survey()
        return [str(partition) for partition in self._positions]

    def assign(self, partition: str, position: Any) -> Any:
        self._stop_fetching()
        self._assigned.add(where := parse_partition(partition))
        return tuple(self._positions[where])

    def read(self) -> Batch | None:
        fetcher = self._fetcher or self._start_fetching()
        while (event := fetcher.take()) is not None:
            if isinstance(event, Exception):
                self._stop_fetching()
                raise event
            if not isinstance(event, Fetched):
                self._stop_fetching()
                self._seen = None
                self._suspect = event.partition if isinstance(event, OutOfRange) else None
                self.ctx.wake()
                return None
            if event.partition in self._assigned:
                return self._batch(event)
        if outage := fetcher.outage:
            raise Unavailable(outage)
        return None

    def lag(self, partition: str) -> int | None:
        if self._fetcher is None or self._fetcher.outage is not None:
            return None
        lag = self._lags.get(partition)
        return 1 if lag == 0 and self._fetcher.may_have(parse_partition(partition)) else lag

    def progress(self) -> float | None:
        spans, positions = self._spans, self._positions
        total = sum(map(len, spans.values()))
        left = sum(max(span.stop - positions[each].offset, 0) for each, span in spans.items())
        return 1 - left / total if total else None

    def acknowledge(self, positions: Mapping[str, Any]) -> None:
        self._offsets.update({parse_partition(name): at[0] for name, at in positions.items()})

    def close(self) -> None:
        if self._resources is not None:
            self._resources.close()

    def _survey(self) -> dict[str, Topic]:
        """Settle where every partition is read from: at the start, and after any surprise."""
        if self._seen is not None:
            return self._seen
        saved = {parse_partition(name): Position(*at) for name, at in self.ctx.positions.items()}
        saved |= self._positions
        with self._contact.attempt():
            topics = self._client.describe(self.topics)
        share, shares = self.ctx.share
        own = [each for each in partitions_of(topics) if share_of(each, shares) == share]
        self._known.update(partition.topic for partition in saved)
        found = locate(self._client, topics, own, saved, self._known, self.start, self._lost)
        self._known.update(topics)
        if self._suspect in found and found[self._suspect] == saved[self._suspect]:
            offset = saved[self._suspect].offset
            self._lost(f"the broker cut {self._suspect} short of offset {offset} and wrote it anew")
        if self.bounded and found and not self._spans:
            ends = self._client.offsets(found, "end")
            self._positions = found
            self._spans = {each: range(found[each].offset, end) for each, end in ends.items()}
        elif self.bounded and any(found.get(p, (0, 0))[1] != saved[p][1] for p in self._assigned):
            raise ConnectorError(f"a topic of {self!r} was made again during a bounded read")
        self._positions, self._seen, self._suspect = found, topics, None
        return topics

    def _lost(self, what: str) -> None:
        if not self.skips_losses:
            raise ConnectorError(
                f'{what}. To carry on from what is there now, pass on_data_loss="skip" to '
                "from_kafka; to start over with no state, pass fresh=True (--fresh)"
            )
        self.ctx.log.warning("%s; carrying on from what is there now", what)

    def _start_fetching(self) -> Fetcher:
        topics = self._survey()
        starts = {each: at.offset for each, at in self._positions.items() if each in self._assigned}
        consumer = self._client.consumer(self._group, starts, self.messages)
        ends = {each: span.stop for each, span in self._spans.items()}
        self._fetcher = Fetcher(self._client, consumer, topics, ends, self.ctx)
        return self._fetcher

    def _stop_fetching(self) -> None:
        """Drop what was fetched ahead. The next `read` carries on from what was handed over."""
        if self._fetcher is not None:
            self._fetcher.close()
            self._fetcher = None
            self._lags.clear()

    def _batch(self, fetched: Fetched) -> Batch:
        where, name = fetched.partition, str(fetched.partition)
        last = self.bounded and fetched.next_offset >= self._spans[where].stop
        if last:
            fetched = _cut(fetched, self._spans[where].stop)
            self._assigned.remove(where)
        offset, topic_id = self._positions[where]
        self._positions[where] = position = Position(max(fetched.next_offset, offset), topic_id)
        self._lags[name] = fetched.lag
        md: Metadata = {"separator": b"\n"}  # `to_file` keeps messages apart.
        if fetched.records:
            md.update(offset=fetched.offsets[0], offsets=fetched.offsets)
        return Batch(name, fetched.records or None, tuple(position), md, last, fetched.rejections)


def _cut(fetched: Fetched, end: int) -> Fetched:
    kept = bisect_left(fetched.offsets, end)
    rejections = [each for each in fetched.rejections if each.offset < end]
    records, offsets = fetched.records[:kept], fetched.offsets[:kept]
    return Fetched(fetched.partition, records, offsets, end, 0, rejections=rejections)


def _topic_names(topic: object) -> list[str]:
    names = topic if isinstance(topic, list | tuple | set) and topic else [topic]
    return sorted(set(map(topic_name, names)))


def _start(start: Literal["beginning", "end"] | datetime) -> Start:
    if not isinstance(start, datetime):
        if start in ("beginning", "end"):
            return start
        raise PipelineError(f'start={start!r} must be "beginning", "end" or a datetime')
    if start.utcoffset() is None:
        raise PipelineError(f"start={start!r} has no time zone; give it one, as in tzinfo=UTC")
    if start > datetime.now(UTC):
        raise PipelineError(f'start={start!r} is in the future; to skip what is there, use "end"')
    # Rounded up: a message from earlier in the same millisecond is before the start.
    return max(-((EPOCH - start) // timedelta(milliseconds=1)), 0)
