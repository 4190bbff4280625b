"""`to_mqtt`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, Unpack

import msgspec

from sp import batches
from sp.context import Metadata, WriterContext
from sp.errors import DataError, Unavailable
from sp.operators.formats.choice import WriteFormat, value_encoder
from sp.operators.frames import frame, read_frames
from sp.operators.message import Message
from sp.operators.mqtt.packets import MAX_BODY
from sp.operators.mqtt.settings import Options, Settings, checked_qos, random_client_id
from sp.operators.mqtt.topics import topic_maker
from sp.protocols import Writer

if TYPE_CHECKING:
    from sp.operators.mqtt.publisher import Parcel

#: How much of the pending output is in memory at a time.
_PAGE_MESSAGES, _PAGE_BYTES = 2000, 4 << 20
#: Pending output that forces a commit.
_COMMIT_BYTES = 8 << 20
#: What a packet holds besides a payload: a topic, its length, an id and no properties.
_OVERHEAD = 65535 + 5


def to_mqtt(
    topic: str | Callable[[Any], str],
    broker: str | None = None,
    *,
    qos: Literal[0, 1, 2] = 1,
    retain: bool = False,
    format: WriteFormat = "json",
    schema: Any = None,
    **options: Unpack[Options],
) -> Writer:
    """Publish each record once its checkpoint is committed: at least once, since a crash while
    publishing repeats the messages under way.

    `topic` is text, in which `{field}` stands for a field of the record, or a function of the
    record. Bytes are sent as they are, `None` as an empty message, and anything else in `format`.
    Of a `Message`, the value is sent. The other options are those of `from_mqtt`.
    """
    writer = MqttWriter(name=options.get("name"))
    writer.settings = Settings("write.to_mqtt", broker, **options)
    writer.system = options.get("connection") or writer.settings.address
    writer.topic_of = topic_maker(topic)
    writer.subject = topic if isinstance(topic, str) else getattr(topic, "__name__", "")
    writer.qos, writer.retain, writer.encode = (
        checked_qos(qos),
        bool(retain),
        value_encoder(format, schema),
    )
    return writer


class MqttWriter(Writer):
    kind = "to_mqtt"
    settings: Settings
    topic_of: Callable[[Any], str]
    encode: Callable[[Any], bytes]
    qos: int
    retain: bool

    def open(self, ctx: WriterContext) -> None:
        from sp.operators.mqtt.publisher import Publisher

        self.ctx, self._resources = ctx, ExitStack()
        self.settings = self.settings.looked_up().set_apart(ctx.stage_suffix)
        self._deadline = time.monotonic() + self.settings.connect_seconds
        #: How far `publish` has come, so that after an outage it carries on from there.
        self._pages: Iterator[list[Parcel]] | None = None
        self._page: list[Parcel] = []
        client_id = (ctx.durable and self.settings.client_id) or random_client_id()
        self._resources.enter_context(self.settings.claim(client_id))
        self._publisher = Publisher(self.settings, client_id, self.qos, self.retain)
        self._resources.callback(self._publisher.close)

    def recover(self, token: Any) -> None:
        try:
            self._publisher.connect()
        except Unavailable as outage:
            if self.ctx.resumed or time.monotonic() < self._deadline:
                raise
            raise self.settings.given_up(outage) from None

    def write(self, data: Any, md: Metadata) -> None:
        records, messages = batches.records(data), []
        for index, record in enumerate(records):
            try:
                messages.append(self._compose(record))
            except Exception as error:
                self.ctx.fail(error, records, md, index)
        for first in range(0, len(messages), _PAGE_MESSAGES):
            page = messages[first : first + _PAGE_MESSAGES]
            self.ctx.pending.append(frame(msgspec.msgpack.encode(page)))
        if self.ctx.pending.size >= _COMMIT_BYTES:
            self.ctx.request_checkpoint()

    def prepare(self, checkpoint: int) -> Any:
        return checkpoint if self.ctx.pending.size else None

    def publish(self, token: Any) -> None:
        self._pages = self._pages or self._read_pages()
        while page := self._page or next(self._pages, []):
            self._page, refused = page, list[tuple["Parcel", str]]()
            try:
                self._publisher.send(page, refused)
            finally:
                for (number, topic, payload), reason in sorted(refused):
                    which = f"cannot publish to {topic!r:.200}: {reason}"
                    self.ctx.refuse(which, Message(payload, topic=topic), number)
        self._pages = None

    def close(self) -> None:
        self._resources.close()

    def _compose(self, record: Any) -> tuple[str, bytes]:
        value = record.value if isinstance(record, Message) else record
        if isinstance(value, bytes | bytearray | memoryview):
            payload = bytes(value)
        elif record is None or (isinstance(record, Message) and record.tombstone):
            payload = b""
        else:
            payload = self.encode(value)
        if len(payload) > MAX_BODY - _OVERHEAD:
            raise DataError(f"{len(payload):,} bytes are too many for an MQTT message")
        return self.topic_of(record), payload

    def _read_pages(self) -> Iterator[list["Parcel"]]:
        """A page counts as delivered once the next is asked for."""
        from sp.operators.mqtt.publisher import Parcel

        pending, page, size, number, done = self.ctx.pending, list[Parcel](), 0, 0, 0
        for body in read_frames(pending.path, pending.size):
            for topic, payload in msgspec.msgpack.decode(body):
                if not pending.is_delivered(number):
                    page.append(Parcel(number, topic, payload))
                number += 1
            size += len(body)
            if page and (size >= _PAGE_BYTES or len(page) >= _PAGE_MESSAGES):
                yield page
                pending.mark_delivered(range(done, number))
                page, size, done = [], 0, number
        yield page
        pending.mark_delivered(range(done, number))
