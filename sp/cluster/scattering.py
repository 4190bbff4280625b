"""Sharing out the state of a folder among the members, by key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sp import portable
from sp.cluster.homes import DRIVER, Homes
from sp.engine import manifest
from sp.engine.moving import Mover, renumbered, slots_of
from sp.engine.step_node import StepNode
from sp.sharing import Divide
from sp.storage import buffers, keys, timers
from sp.storage.queues import ends_of
from sp.storage.store import RocksStore, after

if TYPE_CHECKING:
    from sp.cluster.driver import Driver

#: A member, an address without its scope's prefix, and the packed value.
Part = tuple[int, bytes, bytes]


def scatter(driver: Driver, stores: Sequence[RocksStore]) -> None:
    """The driver's part goes under new numbers, so the saved manifest stays true meanwhile."""
    store = driver.folder.store
    assert isinstance(store, RocksStore)
    steps = [step for step in driver.steps if driver.spots[step.name].is_shared]
    in_use = [node.entry for node in driver.nodes.values()]
    before = {step.name: dict(step.entry) for step in steps}
    renumbered(store, [step.entry for step in steps], in_use)
    movers = list(map(Mover, [store, *stores]))
    for step in steps:
        spot, old = driver.spots[step.name], manifest.scopes(before[step.name])
        divider = _Divider(store, step, driver.homes_of(spot), len(movers), spot.is_copied)
        for scope, prefix in manifest.scopes(step.entry).items():
            for member, address, packed in divider.parts(scope, old[scope]):
                movers[member].put(prefix + address, packed)
        for (member, scope, label), count in divider.queued.items():
            prefix = manifest.scopes(step.entry)[ends_of(scope)]
            movers[member].put(prefix + label, portable.pack((0, count)))
    saved = manifest.blank() | {"steps": {step.name: step.entry for step in steps}}
    for mover in movers[1:]:
        mover.put(manifest.ADDRESS, portable.pack(saved))
    for mover in movers:
        mover.flush()


class _Divider:
    def __init__(
        self, store: RocksStore, step: StepNode, homes: Homes, members: int, is_copied: bool
    ) -> None:
        self._store, self._entry, self._homes = store, step.entry, homes
        self._dividers: Mapping[str, Divide] = step.operator.dividers()
        self._everyone, self._is_copied = range(members), is_copied
        #: How many items each member has got, by queue.
        self.queued: Counter[tuple[int, str, bytes]] = Counter()

    def parts(self, scope: str, prefix: bytes) -> Iterator[Part]:
        structure, queues = self._entry["structures"][scope], self._entry.get("queues", ())
        # The times of a `ttl` go with their slots.
        of_slots = scope.removesuffix(" written").removesuffix(" expiry")
        divide = self._dividers.get(scope) or self._dividers.get(of_slots)
        if scope in map(ends_of, queues):
            return
        if structure == "slots":
            for address, packed in slots_of(self._store, prefix):
                for member, part in self._keyed(address, packed, divide):
                    yield member, address, part
            return
        for whole, packed in self._store.entries(prefix, after(prefix)):
            address = whole[len(prefix) :]
            if structure == "timers":
                yield from self._timer(address, packed, divide)
                continue
            label = buffers.split(address)[0]
            for member, part in self._keyed(label, packed, divide):
                if scope in queues:
                    address = buffers.joined(label, self.queued[member, scope, label])
                    self.queued[member, scope, label] += 1
                yield member, address, part

    def _keyed(self, label: bytes, packed: bytes, divide: Divide | None) -> list[tuple[int, bytes]]:
        group, key = int.from_bytes(label[: keys.GROUP_BYTES]), label[keys.GROUP_BYTES :]
        if divide is not None:
            value = portable.unpack(packed)
            parts = divide(keys.decode(key), value, self._homes.of).items()
            return [(m, packed if part is value else _like(packed, part)) for m, part in parts]
        if self._is_copied:
            return [(member, packed) for member in self._everyone]
        return [(DRIVER if key == keys.encode(keys.OWN) else self._homes.of_group[group], packed)]

    def _timer(self, address: bytes, packed: bytes, divide: Divide | None) -> Iterator[Part]:
        tag, *key = portable.unpack(packed)
        if timers.is_posted(address):
            for member, part in self._dividers["posted"](keys.OWN, tag, self._homes.of).items():
                self._entry["posts"] += 1  # Parts with one number could not be gathered again.
                numbered = timers.renumbered(address, self._entry["posts"])
                yield member, numbered, packed if part is tag else _like(packed, [part])
        elif key:
            homes = divide(key[0], tag, self._homes.of) if divide else [self._homes.of(key[0])]
            yield from ((member, address, packed) for member in homes)
        else:  # Such as the end of a window, which each member closes for its own keys.
            yield from ((member, address, packed) for member in self._everyone)


def _like(packed: bytes, value: Any) -> bytes:
    is_pickled = portable.pickle_in(packed) is not None
    return portable.pack_pickled(value) if is_pickled else portable.pack(value)
