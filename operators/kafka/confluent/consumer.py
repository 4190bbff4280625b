"""Turns librdkafka's one queue of messages and events into runs of one partition."""

from collections.abc import Mapping, Sequence
from itertools import compress, count, groupby
from operator import call
from time import monotonic
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka import Message as Raw

from sp.errors import Unavailable
from sp.operators.kafka.client import Fetched, OutOfRange, Partition
from sp.operators.kafka.confluent.link import Link
from sp.operators.kafka.problems import BAD_HEADER
from sp.operators.message import Message
from sp.protocols import Rejection

_DEFAULTS = {
    # With the default, a second, a full queue has long run dry before it is filled again.
    "fetch.queue.backoff.ms": 10,
    # The end of a partition is only reported by a fetch that waits this long in vain.
    "fetch.wait.max.ms": 100,
    "fetch.max.bytes": 16 << 20,
    "queued.max.messages.kbytes": 16 << 10,
    "queued.min.messages": 50_000,
    "check.crcs": True,
}
_FIXED = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
}
#: So few of the client's messages stay in the processor's cache, and start no garbage collection.
_AT_ONCE = 500


class ConfluentConsumer:
    def __init__(
        self, link: Link, group: str, starts: Mapping[Partition, int], messages: bool
    ) -> None:
        self._link, self._messages = link, messages
        self._consumer = link.make(Consumer, _DEFAULTS, {**_FIXED, "group.id": group})
        with link.doing("start reading"):
            self._consumer.assign([TopicPartition(*where, at) for where, at in starts.items()])

    def fetch(self, limit: int, seconds: float) -> list[Fetched | OutOfRange]:
        found: list[Fetched | OutOfRange] = []
        deadline = monotonic() + seconds
        with self._link.doing("read"):
            for left in range(limit, 0, -_AT_ONCE):
                if not self._consume(min(left, _AT_ONCE), max(deadline - monotonic(), 0), found):
                    break
        return found

    def _consume(self, limit: int, seconds: float, found: list[Fetched | OutOfRange]) -> bool:
        """Add to `found`, and say whether there may be more."""
        raws: list[Any] = self._consumer.consume(limit, seconds)
        self._link.raise_if_denied()
        after = 0
        for index in compress(count(), map(Raw.error, raws)):
            self._add_runs(raws[after:index], found)
            found += filter(None, [self._event(raws[index])])
            after = index + 1
        self._add_runs(raws[after:], found)
        return len(raws) == limit

    def pause(self, partition: Partition) -> None:
        with self._link.doing(f"stop reading {partition}"):
            self._consumer.pause([TopicPartition(*partition)])

    def close(self) -> None:
        self._consumer.close()

    def _add_runs(self, raws: list[Any], found: list[Fetched | OutOfRange]) -> None:
        for _, of_topic in groupby(raws, Raw.topic):
            for _, of_partition in groupby(of_topic, Raw.partition):
                run, last = self._run(list(of_partition)), found[-1] if found else None
                if isinstance(last, Fetched) and last.partition == run.partition:
                    found[-1] = _joined(last, run)
                else:
                    found.append(run)

    def _run(self, raws: list[Any]) -> Fetched:
        partition = Partition(raws[0].topic(), raws[0].partition())
        first, following = raws[0].offset(), raws[-1].offset() + 1
        _, high = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        records, rejections = _whole(raws) if self._messages else _values(raws)
        offsets: Sequence[int] = range(first, following)
        if len(offsets) != len(records):
            rejected = {rejection.offset for rejection in rejections}
            offsets = [offset for raw in raws if (offset := raw.offset()) not in rejected]
        lag, size = max(high - following, 0), sum(map(len, raws))
        return Fetched(partition, records, offsets, following, lag, size, rejections)

    def _event(self, raw: Any) -> Fetched | OutOfRange | None:
        error, partition = raw.error(), Partition(raw.topic(), raw.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            return Fetched(partition, [], (), raw.offset(), 0)
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            return OutOfRange(partition)
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return None  # Reading needs no group.
        problem = self._link.translate(error, f"read {partition}")
        if isinstance(problem, Unavailable):
            return None  # The client tries again by itself.
        raise problem


def _joined(first: Fetched, second: Fetched) -> Fetched:
    early, late = first.offsets, second.offsets
    is_range = type(early) is range and type(late) is range and early.stop == late.start
    return second._replace(
        records=first.records + second.records,
        offsets=range(early[0], late[-1] + 1) if is_range else [*early, *late],
        size=first.size + second.size,
        rejections=[*first.rejections, *second.rejections],
    )


def _values(raws: list[Any]) -> tuple[list[Any], list[Rejection]]:
    return list(map(Raw.value, raws)), []


def _whole(raws: list[Any]) -> tuple[list[Any], list[Rejection]]:
    topic, number = raws[0].topic(), raws[0].partition()
    messages, rejections = [], []
    for raw in raws:
        value, offset = raw.value(), raw.offset()
        try:
            # The client leaves this error pending, and only an indirect call is sure to notice.
            headers = call(raw.headers) or []
        except (UnicodeDecodeError, SystemError):
            rejections.append(Rejection(BAD_HEADER, value, offset))
            continue
        time = raw.timestamp()[1]
        time = time if time >= 0 else None
        messages.append(
            Message(value, raw.key(), headers, time, topic, number, offset, value is None)
        )
    return messages, rejections
