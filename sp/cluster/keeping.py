"""The workers' state, from the driver's side. Its manifest names one index for each worker."""

from __future__ import annotations

import secrets
from collections.abc import Hashable
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sp.cluster import parcels
from sp.cluster.host import WorkerLost
from sp.cluster.placement import Spot
from sp.cluster.scattering import scatter
from sp.cluster.worker import Worker
from sp.engine import manifest, migration, shard_places
from sp.engine.graph import Vertex
from sp.errors import RunError, Unavailable
from sp.storage import keys
from sp.storage.contents import StoredSlots
from sp.storage.kept.place import Place
from sp.storage.kept.shard import Shard, Uploader
from sp.storage.store import RocksStore
from sp.stores.uploads import Source

if TYPE_CHECKING:
    from sp.cluster.driver import Driver


def layout_of(vertices: list[Vertex], spots: dict[str, Spot], workers: int) -> dict[str, Any]:
    """While this stays the same, each worker can take up the state that it had."""
    shared = [each for each in vertices if each.inputs and spots[each.name].is_shared]
    described = manifest.describe([each for each in shared if each.operator.stateful])
    steps = {
        name: {**about, "one home": spots[name].has_one_home, "copied": spots[name].is_copied}
        for name, about in described.items()
    }
    return {"workers": workers, "steps": steps}


class Keeping:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._open = driver, ExitStack()
        #: Objects are never written twice, so a worker of an earlier attempt can harm none.
        self._epoch = driver.checkpoint + 1
        self._claim = f"{self._epoch}-{secrets.randbits(48)}"
        #: What a fresh start found there, whatever its epoch.
        self._discarded: set[str] = set()
        #: The workers' part of the last commit that this attempt saw through.
        self._committed: dict[str, Any] | None = None
        #: By worker, its last checkpoint, for a look at the state while it is not running.
        self._last: dict[int, Shard] = {}
        self.has_workers = self._has_handed_over = False
        #: The bytes of all workers' state at the last commit.
        self.size = 0

    @cached_property
    def _place(self) -> Place:
        return self._open.enter_context(closing(shard_places.place_for(self._driver.options)))

    def _record(self, indexes: list[Any]) -> None:
        driver = self._driver
        layout = layout_of(driver.vertices, driver.spots, driver.options.workers)
        place = shard_places.described(driver.options)
        driver.shards = {"place": place, "layout": layout, "indexes": indexes}

    def scatter(self) -> None:
        """Share out the state of a folder that has all of it. The start's first save decides."""
        driver = self._driver
        if not driver.checkpoint or (driver.shards and driver.shards["indexes"]):
            return
        with ExitStack() as stack:
            shards = [stack.enter_context(closing(Shard())) for _ in range(1, driver.members)]
            scatter(driver, [shard.store for shard in shards])
            uploaders = [
                Uploader(shard, self._place, f"{self._claim}-0-{member}")
                for member, shard in enumerate(shards, 1)
            ]
            self._record([driver.backoff.insist(each.upload) for each in uploaders])

    def claim(self) -> tuple[str, list[Any]]:
        """What the workers name their objects after, and the indexes that they start from."""
        driver = self._driver
        if driver.durable:
            driver.backoff.insist(partial(self._place.add_piece, self._claim, Source.of(b"")))
            if driver.options.fresh:  # After the commit, another run may have taken over.
                self._discarded = driver.backoff.insist(self._place.pieces)
        return self._claim, driver.shards["indexes"] if driver.shards else []

    def on_workers_started(self) -> None:
        self.has_workers = True
        while self._last:
            self._last.popitem()[1].close()

    def upload(self) -> None:
        driver = self._driver
        if driver.durable:
            uploads = driver.backoff.insist(partial(driver.rounds.ask_all, Worker.upload))
            self._record([index for index, _ in uploads])
            self.size = sum(size for _, size in uploads)
            driver.probe("uploaded")

    def after_commit(self) -> None:
        driver = self._driver
        if not driver.durable:
            return
        is_first, self._committed = self._committed is None, driver.shards
        if is_first:
            assert isinstance(driver.folder.store, RocksStore)
            migration.sweep(driver.folder.store)
            self._sweep()
        driver.rounds.ask_all(Worker.acknowledge)

    def _sweep(self) -> None:
        assert self._committed is not None
        with suppress(Unavailable):  # A later start does the rest.
            indexes = self._committed["indexes"]
            shard_places.sweep(self._place, indexes, self._epoch, self._discarded)

    def close(self) -> None:
        driver, self.has_workers = self._driver, False
        with self._open:
            if driver.error is not None:
                return
            # A stop in an outage may leave a commit half done, and either one the last.
            if self._committed is not None and self._committed is driver.shards:
                self._sweep()
            if not driver.durable:  # Its state can be read for as long as the run's handle lives.
                with suppress(WorkerLost):  # Only a look at the state would miss it.
                    self._take_state()

    def _take_state(self) -> None:
        driver = self._driver
        for step in driver.steps:
            if step.handle.slots is not None and driver.spots[step.name].is_shared:
                for sent in driver.rounds.ask_all(Worker.hand_over, step.name):
                    prefix = manifest.scopes(step.entry)["state"]
                    for parcel in sent:
                        slots = (slot for _, slot in parcels.opened([parcel], driver.depot))
                        driver.folder.store.write(
                            {keys.address_of_encoded(prefix, key): value for key, value in slots}
                        )
        self._has_handed_over = True

    def read_state(self, member: int, name: str, key: Hashable) -> bytes | None:
        driver = self._driver
        if self.has_workers:
            # Once the run has ended it cannot go back, but the last checkpoint can still be read.
            with suppress(*[WorkerLost] if driver.closed else []):
                return driver.rounds.ask(member, Worker.read_state, name, keys.encode(key))
        if not (driver.closed or (driver.shards and driver.shards["indexes"])):
            return None
        if self._has_handed_over:
            prefix = manifest.scopes(driver.nodes[name].entry)["state"]
            return driver.folder.store.get(keys.address(prefix, key))
        if member not in self._last:
            self._last[member] = self._fetch(member)
        store = self._last[member].store
        prefix = manifest.scopes(manifest.load(store)["steps"][name])["state"]
        return StoredSlots(store, prefix).get(keys.encode(key))

    def _fetch(self, member: int) -> Shard:
        driver = self._driver
        if not driver.closed and driver.shards:
            index = driver.shards["indexes"][member - 1]
            return driver.backoff.insist(partial(Shard, self._place, index))
        shards = manifest.load(driver.folder.store).get("shards") if driver.durable else None
        if not (shards and shards["indexes"]):
            raise RunError(f"the run {driver.options.name!r} has ended, and its state is gone")
        with closing(
            shard_places.place_of(shards, cast(Path, driver.options.folder), driver.options.backup)
        ) as place:
            return Shard(place, shards["indexes"][member - 1])
