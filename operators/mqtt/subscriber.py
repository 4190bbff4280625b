"""Stays connected and subscribed, and fills the inbox."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from itertools import product
from logging import Logger

from sp.errors import ConnectorError, Unavailable
from sp.operators.mqtt import packets
from sp.operators.mqtt.background import Background
from sp.operators.mqtt.connection import TAKEN_OVER, Connection, Lost, Retained
from sp.operators.mqtt.inbox import Connected, Echoed, Inbox, Released, Stale, Subscribed
from sp.operators.mqtt.packets import has_subscription_id
from sp.operators.mqtt.settings import Settings
from sp.operators.mqtt.topics import overlap, unshared

_FIRST_DELAY, _LONGEST_DELAY = 0.05, 2.0
#: The time between pings.
PULSE_SECONDS = 2.0
#: A broker need not say that a session was taken over. This many brief connections in a row, to a
#: broker that was never down, are taken to mean it.
_RIVAL_DROPS, _BRIEF_SECONDS = 10, 5


@dataclass
class Session:
    client_id: str
    #: How long the broker keeps it; 0 for as long as the connection.
    seconds: int
    filters: list[str]
    qos: int
    retained: bool
    #: The filters of the last subscription, whose retained messages have been read.
    subscribed: list[str]
    #: The client id of a session to discard first.
    obsolete: str | None


class Subscriber:
    def __init__(self, settings: Settings, session: Session, inbox: Inbox, log: Logger) -> None:
        self._settings, self._session, self._inbox, self._log = settings, session, inbox, log
        #: Why the last attempt to connect failed, until one succeeds.
        self.outage: Unavailable | None = None
        self._listening_until = 0.0
        self._known_good = bool(session.subscribed)
        self._background = Background()
        self._task = self._background.submit(self._stay_connected())

    @property
    def listening(self) -> bool:
        """Whether it is subscribed, and the broker has just been heard from."""
        return time.monotonic() < self._listening_until

    def raise_if_failed(self) -> None:
        if self._task.done():
            self._task.result()

    def wait_for_first_attempt(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (self.listening or self.outage or self._inbox.full or self._task.done()):
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)

    def close(self) -> None:
        self._inbox.close()
        self._background.close()

    async def _stay_connected(self) -> None:
        deadline = time.monotonic() + self._settings.connect_seconds
        delay, drops = _FIRST_DELAY, 0
        while True:
            began = time.monotonic()
            try:
                lost = await self._listen()
            except Unavailable as outage:
                if not self._known_good and time.monotonic() > deadline:
                    raise self._settings.given_up(outage) from None
                self.outage, drops = outage, 0
                await asyncio.sleep(delay)
                delay = min(2 * delay, _LONGEST_DELAY)
                continue
            delay = _FIRST_DELAY
            drops = drops + 1 if time.monotonic() < began + _BRIEF_SECONDS else 0
            if lost.code == TAKEN_OVER or drops >= _RIVAL_DROPS:
                raise self._unwelcome(lost)
            self._log.warning("%s; connecting again as %r", lost, self._session.client_id)

    async def _listen(self) -> Lost:
        """Raises `Unavailable` if no connection could be made."""
        session = self._session
        if session.obsolete is not None:
            async with Connection(self._settings, session.obsolete):
                session.obsolete = None
        connection = Connection(self._settings, session.client_id, session.seconds)
        self._forward(connection)
        async with connection:
            self.outage, self._known_good = None, True
            try:
                await self._subscribe(connection)
                return await self._watch(connection)
            except Lost as lost:
                return lost
            finally:
                self._listening_until = 0.0

    async def _watch(self, connection: Connection) -> Lost:
        """A cut cable closes no socket, and the keep-alive takes a minute to notice it."""
        self._heard()
        while not connection.lost.done():
            await asyncio.wait([connection.lost], timeout=PULSE_SECONDS)
            connection.send(b"", self._heard)
        return connection.lost.result()

    def _heard(self) -> None:
        self._listening_until = time.monotonic() + 2 * PULSE_SECONDS

    async def _subscribe(self, connection: Connection) -> None:
        """Every time: a session that the broker has may still lack the subscriptions."""
        session = self._session
        qos = min(session.qos, connection.limit("MaximumQoS", 2))
        leaving = set(session.subscribed) - set(session.filters)
        heirs = await self._hand_over(connection, leaving, qos)
        for each in session.filters:
            first_time = Retained.ALWAYS if each in heirs else Retained.IF_NEW
            retained = first_time if each in self._unread() else Retained.NEVER
            granted = await connection.subscribe(each, qos, retained)
            if session.qos and not granted:
                raise ConnectorError(
                    f"{connection.broker} gives {each!r} only QoS 0, at which messages can be "
                    "lost; to accept that, pass qos=0"
                )
            if granted < session.qos and each not in session.subscribed:
                self._log.warning("%s gives %r only QoS %d", connection.broker, each, granted)
        await connection.unsubscribe(leaving)
        session.subscribed = session.filters
        self._inbox.put(Subscribed())

    async def _hand_over(self, connection: Connection, leaving: set[str], qos: int) -> set[str]:
        """Put new filters in the place of old ones that they overlap, and return them.

        While it has both, a broker may send each message twice, and no packet both subscribes and
        unsubscribes. But one can swap their QoS, and the marked copies at QoS 0 are dropped. The
        old ones keep theirs until the broker has allowed the new.
        """
        pairs = [
            (old, new)
            for old, new in product(leaving, self._session.filters)
            if overlap(old, new) and unshared(old) == old  # A group's messages must not be dropped.
        ]
        can_mark = self._settings.v5 and connection.limit("SubscriptionIdentifierAvailable", 1)
        if not (pairs and can_mark):
            return set()
        olds, news = zip(*pairs, strict=True)
        for serving, idle in (olds, news), (news, olds):
            levels = dict.fromkeys(serving, qos) | dict.fromkeys(idle, 0)
            if not await connection.subscribe_marked(levels):
                break  # That matters only for a new filter, whose own subscription will fail too.
        else:
            await connection.unsubscribe(set(olds))
        return set(news)

    def _unread(self) -> list[str]:
        """The filters whose retained messages are wanted."""
        session = self._session
        return [f for f in session.filters if session.retained and f not in session.subscribed]

    def _forward(self, connection: Connection) -> None:
        put, v5, unread = self._inbox.put, self._settings.v5, self._unread()

        def send(answers: bytes, ping: bool) -> None:
            self._background.call(
                connection.send, answers, partial(put, Echoed()) if ping else None
            )

        def on_publish(first: int, body: bytes) -> None:
            message = packets.delivery(first, body, v5)
            if message.properties and not message.qos and has_subscription_id(message.properties):
                return  # A spare copy; see `_hand_over`.
            if message.retained and not (v5 or any(overlap(f, message.topic) for f in unread)):
                put(Stale(message), len(body))
            else:
                put(message, len(body))

        connection.on_accepted = lambda session_present: put(Connected(session_present, send))
        connection.handlers = {
            packets.PUBLISH: on_publish,
            packets.PUBREL: lambda _, body: put(Released(packets.read_answer(body)[0])),
        }

    def _unwelcome(self, lost: Lost) -> ConnectorError:
        client_id = self._session.client_id
        if lost.code == TAKEN_OVER:
            cause = f"{lost}. Another client has"
        else:
            cause = f"{lost}, {_RIVAL_DROPS} times in a row. Most likely another client has"
        return ConnectorError(
            f"{cause} the id {client_id!r}, and each would get only a part of the messages. Stop "
            "it, or give each its own client_id= and checkpoint folder"
        )
