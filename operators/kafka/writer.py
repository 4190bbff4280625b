"""`to_kafka`."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from sp import batches
from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, DataError
from sp.operators.formats.choice import WriteFormat
from sp.operators.kafka.client import Outgoing, Producer, Refused
from sp.operators.kafka.destination import Destination, Marked, Unmarked
from sp.operators.kafka.frames import frame, read_frames
from sp.operators.kafka.libraries import connect
from sp.operators.kafka.limits import Limits
from sp.operators.kafka.outgoing import Composer, HeadersOption, Pick, columns, rows
from sp.operators.kafka.refusals import find_refused
from sp.operators.kafka.settings import Library, Settings, topic_name
from sp.operators.marker import Token
from sp.protocols import Writer
from sp.scenarios import PLACEHOLDER, filled
from sp.units import Duration

#: Pending output that forces a commit, so that it is sent well within the transaction's timeout.
TRANSACTION_BYTES = 32 << 20
FRAME_MESSAGES = 10_000
#: How much the client may hold at once, counting its own bookkeeping for each message.
QUEUE_BYTES, QUEUED_MESSAGE_BYTES = 8 << 20, 200


def to_kafka(
    topic: str,
    brokers: str | Sequence[str] | None = None,
    *,
    connection: str | None = None,
    key: Pick | None = None,
    headers: HeadersOption | None = None,
    format: WriteFormat = "json",
    schema: Any = None,
    allow_repeats: bool = False,
    connect_timeout: Duration = "15s",
    client: Library | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Writer:
    """Write each record to an existing topic, exactly once, in one transaction per checkpoint.

    Bytes are sent as they are, `None` as a tombstone, and anything else in `format`. A `Message`
    keeps its key, headers and timestamp. `key` is a field's name or a function of the record.
    `headers` is a list of field names, a dict from header name to field name or function, or a
    function that returns a dict.

    `client` is by default the one that is installed, or confluent-kafka if both are. `options` have
    librdkafka's names with either. `connection` stands for `brokers` and the security options.

    A start is refused if the topic was last written from another checkpoint, as after a backup is
    restored. `allow_repeats=True` carries on all the same.
    """
    writer = KafkaWriter(name=name)
    writer.per_scenario = isinstance(topic, str) and PLACEHOLDER in topic
    topic_name(topic.replace(PLACEHOLDER, "_") if writer.per_scenario else topic)
    writer.subject = writer.topic = topic
    writer.settings = Settings(brokers, options, connect_timeout, client, connection)
    writer.system = connection or writer.settings.brokers
    writer.composer = Composer(key, headers, format, schema)
    writer.allow_repeats = allow_repeats
    # With no `key`, a record may be a `Message` that has one.
    writer.order_matters = key if isinstance(key, str) else True
    return writer


class KafkaWriter(Writer):
    """A transaction dies with its process, so messages wait in the side file until `publish`."""

    kind = "to_kafka"
    topic: str
    settings: Settings
    composer: Composer
    allow_repeats: bool
    _resources: ExitStack | None = None

    def for_scenario(self, scenario: str) -> Writer:
        writer = copy.copy(self)
        writer.subject = writer.topic = topic_name(filled(self.topic, scenario.replace("+", "_")))
        return writer

    def open(self, ctx: WriterContext) -> None:
        self.ctx, self.settings = ctx, self.settings.looked_up()
        #: For each frame of the token being published, the messages that became dead letters.
        self._refused: defaultdict[int, set[int]] = defaultdict(set)
        self._resources = resources = ExitStack()
        client = resources.enter_context(closing(connect(self.settings, ctx.log)))
        self._destination: Destination = (
            Marked(client, self.settings, self.topic, ctx, self.allow_repeats)
            if ctx.durable
            else Unmarked(client, self.settings, self.topic, ctx)
        )
        resources.callback(self._destination.close)

    def recover(self, token: Any) -> None:
        self._destination.recover(token and Token(*token))

    def write(self, data: Any, md: Metadata) -> None:
        records = batches.records(data)
        for first in range(0, len(records), FRAME_MESSAGES):
            messages, errors = self._compose(records[first : first + FRAME_MESSAGES])
            for index, error in errors:
                self.ctx.fail(error, records, md, first + index)
            if messages.values:
                self.ctx.pending.append(frame(messages))
        self._commit_if_full()

    def packer(self) -> Callable[[Any], Any]:
        return partial(_framed, self.composer, self._destination.limits)

    def write_packed(self, packed: Any, md: Metadata) -> None:
        self.ctx.pending.append(packed)
        self._commit_if_full()

    def _commit_if_full(self) -> None:
        if self.ctx.pending.size >= TRANSACTION_BYTES:
            self.ctx.request_checkpoint()

    def prepare(self, checkpoint: int) -> Any:
        if not self.ctx.pending.size:
            return None
        return tuple(Token.after(self._destination.stamp, checkpoint))

    def publish(self, token: Any) -> None:
        while True:
            try:
                self._destination.publish(Token(*token), self._send)
                break
            except Refused as refusal:
                self._weed_out(refusal)
        self._refused.clear()

    def close(self) -> None:
        if self._resources is not None:
            self._resources.close()

    def _compose(self, records: Sequence[Any]) -> tuple[Outgoing, list[tuple[int, Exception]]]:
        """The messages that can be sent, and what is wrong with each of the other records."""
        limits = self._destination.limits
        try:
            messages = self.composer.compose(records)
        except Exception:
            pass  # The pass below finds out which records are at fault.
        else:
            if not limits.objections(messages):
                return messages, []
        good, errors = [], list[tuple[int, Exception]]()
        for index, record in enumerate(records):
            try:
                one = self.composer.compose([record])
                if objections := limits.objections(one):
                    raise DataError(objections[0])
                good += rows(one)
            except Exception as error:
                errors.append((index, error))
        return columns(good), errors

    def _frames(self) -> Iterator[tuple[Outgoing, int]]:
        return read_frames(self.ctx.pending.path, self.ctx.pending.size)

    def _send(self, producer: Producer) -> None:
        queued = 0
        for number, (messages, size) in enumerate(self._frames()):
            if refused := self._refused.get(number):
                messages = columns(m for i, m in enumerate(rows(messages)) if i not in refused)
            producer.send(messages)
            queued += size + QUEUED_MESSAGE_BYTES * len(messages.values)
            if queued >= QUEUE_BYTES:
                producer.flush()
                queued = 0
        producer.flush()

    def _weed_out(self, refusal: Refused) -> None:
        """Report each message that the broker refuses, so that the rest can be published."""
        with self._destination.producer():  # A new producer comes with the topic's new settings.
            limits = self._destination.limits
        before = sum(map(len, self._refused.values()))
        for number, (columnar, _) in enumerate(self._frames()):
            messages, refused = rows(columnar), self._refused[number]
            for index, reason in self._reasons(messages, limits.objections(columnar), refused):
                message = messages[index]
                which = f"key {message.key!r:.60}, value {message.value!r:.100}"
                self.ctx.refuse(f"{reason} ({which})", message, (number, index))
                refused.add(index)
        if sum(map(len, self._refused.values())) == before:
            raise ConnectorError(
                f"{refusal}. It takes the same messages a few at a time: set the option "
                "'batch.size' to the topic's max.message.bytes or less"
            ) from None

    def _reasons(
        self, messages: Sequence[Any], objections: dict[int, str], known: set[int]
    ) -> Iterator[tuple[int, str]]:
        left = [index for index in range(len(messages)) if index not in known]
        yield from ((index, objections[index]) for index in left if index in objections)
        unexplained = [index for index in left if index not in objections]
        yield from find_refused(self._destination, messages, unexplained)


def _framed(composer: Composer, limits: Limits, data: Any) -> bytes | None:
    """`None` leaves it to `write` to say what is wrong."""
    if not 0 < len(records := batches.records(data)) <= FRAME_MESSAGES:
        return None
    messages = composer.compose(records)
    return None if limits.objections(messages) else frame(messages)
