"""A thread that fetches a little ahead of the engine, so that reading never waits."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import closing

from sp.context import ReaderContext
from sp.errors import Unavailable
from sp.operators.kafka.client import Client, Consumer, Fetched, OutOfRange, Partition, Topic
from sp.units import SECOND

BATCH_RECORDS = 2_000
#: A round is what is fetched between two looks at the topics. Three are in memory at most.
ROUND_RECORDS, ROUND_BYTES = 20_000, 4 << 20
LOOK_SECONDS = 1.0


def gather_seconds(checkpoint_interval: int) -> float:
    """How long a trickle of messages is left to gather into a batch."""
    return min(max(checkpoint_interval / SECOND / 5, 0.005), 0.05)


class TopicsChanged:
    """A topic has gained partitions, or is another topic under the same name."""


Event = Fetched | OutOfRange | TopicsChanged | Exception


class Fetcher:
    """Fetches from fixed partitions of fixed topics. Anything but `Fetched` is its last event.

    A client carries on at its old offset in a topic that was deleted and made again, and says
    nothing. So records are handed over only once the brokers have confirmed, after the fetch,
    that the topics are still the same.
    """

    def __init__(
        self,
        client: Client,
        consumer: Consumer,
        topics: Mapping[str, Topic],
        ends: Mapping[Partition, int],
        ctx: ReaderContext,
    ) -> None:
        self._client, self._consumer, self._topics = client, consumer, topics
        self._ends, self._wake = dict(ends), ctx.wake
        self._gather_seconds = gather_seconds(ctx.checkpoint_interval)
        self._events: deque[Event] = deque()
        self._drained, self._stopping = threading.Event(), threading.Event()
        self._drained.set()
        self._next_look = 0.0
        #: Why the brokers cannot be reached at present.
        self.outage: str | None = None
        self._thread = threading.Thread(target=self._run, name="sp-kafka-fetch", daemon=True)
        self._thread.start()

    def take(self) -> Event | None:
        event = self._events.popleft() if self._events else None
        if event is not None and not self._events:
            self._drained.set()
        return event

    def may_have(self, partition: Partition) -> bool:
        """Whether records wait here, or the brokers were last heard too long ago to tell."""
        waiting = (event for event in list(self._events) if isinstance(event, Fetched))
        stale = time.monotonic() > self._next_look + LOOK_SECONDS
        return stale or any(event.partition == partition and event.records for event in waiting)

    def close(self) -> None:
        self._stopping.set()
        self._drained.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            with closing(self._consumer):
                while not self._stopping.is_set():
                    self._round()
        except Exception as error:
            self._events.append(error)
            self._wake()

    def _round(self) -> None:
        events = self._gather()
        if (events or time.monotonic() >= self._next_look) and self._topics_changed():
            events = [TopicsChanged()]
        if not events:
            return
        self._drained.wait()
        self._drained.clear()
        if self._stopping.is_set():
            return
        self._events.extend(events)
        self._wake()
        if not all(isinstance(event, Fetched) for event in events):
            self._stopping.set()

    def _gather(self) -> list[Event]:
        events: list[Event] = []
        records = size = 0
        while records < ROUND_RECORDS and size < ROUND_BYTES:
            before = records
            for event in self._consumer.fetch(BATCH_RECORDS, 0 if events else self._gather_seconds):
                events.append(event)
                if isinstance(event, Fetched):
                    records, size = records + len(event.records), size + event.size
                    self._pause_at_end(event)
            if records == before:
                break
        return events

    def _pause_at_end(self, fetched: Fetched) -> None:
        end = self._ends.get(fetched.partition)
        if end is not None and fetched.next_offset >= end:
            self._consumer.pause(fetched.partition)
            del self._ends[fetched.partition]

    def _topics_changed(self) -> bool:
        """Ask until the brokers answer. After `close` the answer does not matter."""
        while not self._stopping.is_set():
            try:
                topics = self._client.describe(self._topics)
            except Unavailable as error:
                self.outage = str(error)
                self._stopping.wait(0.25)
            else:
                self.outage, self._next_look = None, time.monotonic() + LOOK_SECONDS
                return topics != self._topics
        return False
