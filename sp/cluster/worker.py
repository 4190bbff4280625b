"""A worker's engine. It does a round when it is told to, and commits nothing by itself."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, cast

from sp.cluster import nodes, parcels
from sp.cluster.job import Job, Orders, Report
from sp.cluster.member import Member
from sp.cluster.parcels import Depot
from sp.cluster.relays import Relay
from sp.engine import loop, manifest, threads, watching
from sp.engine.commit import flush_steps
from sp.engine.graph import Vertex
from sp.engine.node import Node
from sp.engine.shard_places import place_for
from sp.errors import CheckpointError
from sp.protocols import Reader
from sp.storage import keys
from sp.storage.contents import StoredSlots
from sp.storage.folder import Scratch
from sp.storage.kept.shard import Shard, Uploader

_GLIMPSE_SECONDS = 0.5
#: When timers and parked work have sent so many rows, the rest waits for the next round.
_MOST_UNSENT = 100_000


class Worker(Member):
    def __init__(self, job: Job, member: int, depot: Depot) -> None:
        self.job = job
        #: The parcels that it sent to itself.
        self._own: list[Any] = []
        self._next_glimpse, self._has_started = 0.0, False
        self._room, self._most_unsent, self._is_behind = 0, 0, False
        with ExitStack() as held:
            folder = self._restore(member, held) if job.options.folder else Scratch()
            folder.identity = job.identity
            super().__init__(job.vertices, job.options, folder, job.spots, member, depot)
            self.packers, self._relay = job.packers, Relay(job.wants_errors)
            self.hooks = self.dead_letters = cast(Any, self._relay)
            threads.admit(self)
            held.callback(threads.engines.remove, self)
            held.callback(self.event_loop.close)
            held.callback(self.opened.close)
            self.turn(self._start)
            self._held = held.pop_all()
        self.running = True

    def _restore(self, member: int, held: ExitStack) -> Shard:
        job = self.job
        place = held.enter_context(closing(place_for(job.options)))
        if not place.has_piece(job.claim):
            raise CheckpointError(
                f"worker {member} does not see {place.name} as the driver does. With several "
                "machines, keep the checkpoint folder on a share that all have at the same path, "
                "or pass backup= with such a folder or an S3 URL"
            )
        index = job.indexes[member - 1] if job.indexes else None
        shard = held.enter_context(closing(Shard(place, index)))
        self._uploader = Uploader(shard, place, f"{job.claim}-{member}")
        return shard

    def take_over(self, saved: dict[str, Any]) -> tuple[None, dict[str, manifest.Entry]]:
        """The driver has checked the state against the pipeline, and it has the counts."""
        for entry in saved["steps"].values():
            entry.pop("counts", None)
        return None, manifest.match(self.vertices, saved["steps"], self.folder.store)

    def node_class(self, vertex: Vertex) -> type[Node[Any]]:
        if not (spot := self.spots[vertex.name]).is_shared:
            return nodes.Absent
        if isinstance(vertex.operator, Reader):
            return nodes.Unpacker if spot.is_dealt else nodes.Share
        return nodes.SharedStep

    def _start(self) -> None:
        loop.open_nodes(self)
        for reader in self.readers:
            reader.poll(read=False)

    def make_room(self) -> None:
        """Its store is not the checkpoint, so it can be written at any time."""
        if self.cache.crowded():
            self.save()
        self.cache.trim()

    def must_park(self) -> bool:
        return self.unsent_rows >= self._most_unsent

    def settle(self) -> None:
        self._most_unsent = self.unsent_rows + self._room
        super().settle()
        self._room, self._is_behind = self._most_unsent - self.unsent_rows, self.attention
        if self._is_behind:
            self.make_room()

    def play(self, orders: Orders) -> Report:
        return self.turn(partial(self._play, orders))

    def _play(self, orders: Orders) -> Report:
        began, self.publishing = time.perf_counter(), orders.publishing
        # A commit does not wait for a million windows to close.
        self.may_park, self._room = True, 0 if orders.flush and self._is_behind else _MOST_UNSENT
        if orders.is_live and not self._has_started:
            self._has_started, self.arrival = True, orders.now
            for step in self.steps:
                step.start()
        self.catch_up(orders.now)
        orders.inbox[self.member][:0] = self._own
        self.receive(orders.inbox, orders.news, self._attend)
        for reader in self.readers:
            if reader.name in orders.ending:
                reader.end()
        self.settle()
        batches = self._read_shares(orders)
        if orders.flush:
            flush_steps(self)
        self.end_publish()
        sent, news = self.take_parcels(), self.take_news()
        has_sent, self._own = bool(sent), sent.pop(self.member, [])
        changed, self.changed = self.changed, False
        return Report(
            sent,
            news,
            has_sent,
            self._is_behind,
            changed,
            batches,
            time.perf_counter() - began,
            self.due,
            {name: self.nodes[name].total_counts().as_dict() for name in self.nodes},
            {reader.name: cast(nodes.Share, reader).report() for reader in self.readers},
            self.told(),
            self._glimpse(orders.watched),
        )

    def _glimpse(self, watched: list[str] | None) -> watching.Glimpse | None:
        if watched is None or time.monotonic() < self._next_glimpse:
            return None
        self._next_glimpse = time.monotonic() + _GLIMPSE_SECONDS
        return watching.glimpse(self, watched)

    def _attend(self) -> None:
        if self.attention:
            self.settle()

    def _read_shares(self, orders: Orders) -> int:
        readers = [reader for reader in self.readers if reader.name in orders.readers]
        for batches in range(orders.quota):
            readers = [reader for reader in readers if reader.polled and reader.poll()]
            self._attend()
            if not readers:
                return batches
        return orders.quota

    def told(self) -> bytes | None:
        return parcels.pack(told) if any(told := self._relay.take()) else None

    def upload(self) -> tuple[Any, int]:
        """Make the state durable. Returns its index, which nothing refers to yet, and its size."""
        self.turn(self.save)
        return self._uploader.upload(), cast(Shard, self.folder).state_size()

    def acknowledge(self) -> None:
        """The driver has committed the last upload."""
        for reader in self.readers:
            self.turn(reader.acknowledge)
        self._uploader.collect()

    def read_state(self, name: str, key: bytes) -> bytes | None:
        return cast(nodes.SharedStep, self.nodes[name]).own_state().packed(keys.decode(key))

    def change_state(self, changes: dict[tuple[int, str, bytes], bytes | None]) -> None:
        """By worker, step and key."""
        for (member, name, key), packed in changes.items():
            if member == self.member:
                step = cast(nodes.SharedStep, self.nodes[name])
                self.turn(partial(step.change_state, keys.decode(key), packed))

    def some_keys(self, name: str, limit: int) -> bytes:
        return parcels.pack(cast(nodes.SharedStep, self.nodes[name]).own_state().some_keys(limit))

    def hand_over(self, name: str) -> list[Any]:
        """All of a step's `sp.state`, as parcels."""
        self.turn(self.save)
        prefix = manifest.scopes(self.nodes[name].entry)["state"]
        for entry in StoredSlots(self.folder.store, prefix):
            self.outbox.post(0, (name,), entry, 1)
        return self.outbox.take().get(0, [])

    def close(self) -> None:
        self._held.close()
