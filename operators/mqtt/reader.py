"""`from_mqtt`."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple, Unpack

from sp.context import Metadata, ReaderContext
from sp.errors import ConnectorError, PipelineError
from sp.operators.formats.choice import ReadFormat, decoded
from sp.operators.message import Message
from sp.operators.mqtt.inbox import Connected, Echoed, Event, Inbox, Released, Stale, Subscribed
from sp.operators.mqtt.ledger import Ledger
from sp.operators.mqtt.packets import Delivery, user_properties
from sp.operators.mqtt.settings import Options, Settings, checked_qos, random_client_id
from sp.operators.mqtt.topics import in_own_group, topic_filters, unshared
from sp.operators.options import OnDataLoss, check_choice
from sp.pipeline import Chainable
from sp.protocols import Batch, Reader
from sp.units import SECOND, Duration, nanoseconds

_PARTITION = "mqtt"
#: This many answers at once may have been all that the broker allows in flight.
_BURST = 10
_NEVER_EXPIRES = 0xFFFFFFFF


def from_mqtt(
    topic: str | Sequence[str],
    broker: str | None = None,
    *,
    qos: Literal[0, 1, 2] = 2,
    messages: bool = False,
    format: ReadFormat | None = None,
    schema: Any = None,
    extra: Literal["reject", "ignore"] = "reject",
    retained: bool = True,
    session_expiry: Duration = "7d",
    on_data_loss: OnDataLoss = "stop",
    **options: Unpack[Options],
) -> Chainable:
    """Subscribe to one or more topic filters, and acknowledge each message once it is durable.

    A batch is a list of payloads, as bytes, or with `messages=True` of `Message`s. `format="json"`
    is short for `| sp.decode.json(schema, extra=extra)`. A message comes at the lower of `qos` and
    its publisher's. Retained ones are read when a filter is first subscribed, unless
    `retained=False`.

    The broker keeps messages for a run that is down for up to `session_expiry`. If it has lost
    them, that stops the run once or, with `on_data_loss="skip"`, is logged as an error.

    `broker` is `"host:port"`. The other options are `username`, `password`, `tls` (`True`, a CA
    certificate's path or an `ssl.SSLContext`), `protocol` (`"5"` or `"3.1.1"`), `client_id`,
    `connect_timeout` and `name`. `connection` stands for `broker` and the first three.
    """
    check_choice(on_data_loss, "on_data_loss", OnDataLoss)
    if (seconds := nanoseconds(session_expiry, "session_expiry") // SECOND) < 1:
        raise PipelineError(f"session_expiry={session_expiry!r} must be a second or more")
    reader = MqttReader(name=options.get("name"))
    reader.settings = Settings("read.from_mqtt", broker, **options)
    reader.filters = topic_filters(topic)
    reader.subject = ",".join(reader.filters)
    reader.qos, reader.messages, reader.retained = checked_qos(qos), messages, retained
    reader.session_seconds = min(seconds, _NEVER_EXPIRES)
    reader.skips_losses = on_data_loss == "skip"
    return decoded(reader, format, schema, extra)


class Position(NamedTuple):
    #: Makes each position differ from the last, so that each is acknowledged.
    batches: int = 0
    offset: int = 0
    subscribed: Sequence[str] = ()
    ledger: Any = None


class MqttReader(Reader):
    kind = "from_mqtt"
    bounded, journaled = False, True
    settings: Settings
    filters: list[str]
    qos: int
    messages: bool
    retained: bool
    session_seconds: int
    skips_losses: bool

    def open(self, ctx: ReaderContext) -> None:
        self.ctx, self._resources, self._inbox = ctx, ExitStack(), Inbox(ctx.wake)
        self.settings = self.settings.looked_up().set_apart(ctx.stage_suffix)
        self.filters = [in_own_group(each, ctx.stage_suffix) for each in self.filters]
        self._send: Callable[[bytes, bool], None] = lambda answers, ping: None
        self._backlog_likely = False
        self._client_id = self._id_for(ctx.identity) if ctx.durable else random_client_id()
        self._resources.enter_context(self.settings.claim(self._client_id))

    def partitions(self) -> Iterable[str]:
        return [_PARTITION]

    def assign(self, partition: str, position: Any) -> None:
        from sp.operators.mqtt.connection import ANSWER_SECONDS
        from sp.operators.mqtt.subscriber import Session, Subscriber

        ctx = self.ctx
        self._batches, self._offset, self._subscribed, ledger = Position(*position or ())
        self._ledger = Ledger(ledger)
        session = Session(
            self._client_id,
            self.session_seconds if ctx.durable else 0,
            # A look must not take its share of a group's messages.
            self.filters if ctx.durable else list(map(unshared, self.filters)),
            self.qos,
            self.retained,
            list(self._subscribed),
            self._obsolete_session(),
        )
        ctx.log.info("%s: client %r at %s", ctx.name, self._client_id, self.settings.address)
        self._subscriber = Subscriber(self.settings, session, self._inbox, ctx.log)
        self._resources.callback(self._subscriber.close)
        # So that what is published once `sp.run` has returned is heard.
        self._subscriber.wait_for_first_attempt(ANSWER_SECONDS)
        self._subscriber.raise_if_failed()

    def read(self) -> Batch | None:
        if events := self._inbox.take():
            return self._batch(events)
        self._subscriber.raise_if_failed()
        if outage := self._subscriber.outage:
            raise outage.with_traceback(None)
        self._ledger.rest()
        return self._batch([]) if self._ledger.owes_answers else None

    def leftovers(self) -> Iterable[Batch]:
        self._inbox.close()
        if events := self._inbox.take():
            yield self._batch(events)

    def lag(self, partition: str) -> int | None:
        return len(self._inbox) + self._backlog_likely if self._subscriber.listening else None

    def acknowledge(self, positions: Mapping[str, Any]) -> None:
        if Position(*positions[_PARTITION]).batches == self._batches:
            self._answer()

    def close(self) -> None:
        self._resources.close()

    def _id_for(self, identity: str) -> str:
        """By default a session belongs to one folder, so that no other run takes its messages."""
        owner = f"{identity} {self.ctx.first_name}{self.ctx.stage_suffix}"
        digest = hashlib.sha256(owner.encode()).hexdigest()
        return self.settings.client_id or f"sp{digest[:20]}"

    def _obsolete_session(self) -> str | None:
        if not (self.ctx.durable and self.ctx.fresh):
            return None
        discarded = self.ctx.discarded_identity
        return self._id_for(discarded) if discarded else self.settings.client_id

    def _batch(self, events: list[Event]) -> Batch:
        ledger, new, awaiting = self._ledger, [], 0
        for event in events:
            if type(event) is not Delivery:
                self._note(event)
            elif not event.qos:
                new.append(event)
            else:
                awaiting += 1
                if ledger.admit(event):
                    new.append(event)
        if awaiting >= _BURST:
            self._backlog_likely = True
        if self._backlog_likely:
            ledger.ping()
        if not self.ctx.durable:
            self._answer()
        offsets = range(self._offset, self._offset + len(new))
        self._batches, self._offset = self._batches + 1, offsets.stop
        position = [self._batches, self._offset, list(self._subscribed), ledger.saved()]
        if not new:
            return Batch(_PARTITION, None, position)
        records = _messages(new, offsets) if self.messages else [each.payload for each in new]
        md: Metadata = {"separator": b"\n", "offset": offsets.start, "offsets": offsets}
        return Batch(_PARTITION, records, position, md)

    def _note(self, event: Event) -> None:
        match event:
            case Released(packet_id):
                self._ledger.release(packet_id)
            case Echoed():
                self._ledger.confirm()
                self._backlog_likely = False
            case Stale(message) if message.qos:
                self._ledger.admit(message)
            case Subscribed():
                self._subscribed = self.filters
            case Connected(session_present, send):
                self._ledger.reconnected(session_present)
                self._send, self._backlog_likely = send, False
                if self._subscribed and self.ctx.durable and not session_present:
                    self._report_lost_session()

    def _answer(self) -> None:
        answers, ping = self._ledger.take_answers()
        if answers or ping:
            self._send(answers, ping)

    def _report_lost_session(self) -> None:
        loss = (
            f"the MQTT broker at {self.settings.address} has no session for {self._client_id!r}, "
            "so whatever it had not delivered, or was published while this run was away, is lost. "
            "It restarted without persistence, the session expired, or client_id= changed"
        )
        # Staging may begin from a copy of production's folder, and never has that session.
        if not (self.skips_losses or self.ctx.stage_suffix):
            raise ConnectorError(
                f'{loss}. Start again to carry on from now; on_data_loss="skip" would only log it'
            )
        self.ctx.log.error("%s: %s; carrying on from now", self.ctx.name, loss)


def _messages(deliveries: list[Delivery], offsets: range) -> list[Any]:
    return [
        Message(
            each.payload,
            headers=user_properties(each.properties),
            topic=each.topic,
            offset=offset,
            retained=each.retained,
        )
        for each, offset in zip(deliveries, offsets, strict=True)
    ]
