"""A hook runs on the driver, and borrows from the workers each slot that it uses."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, cast

from sp.cluster.worker import Worker
from sp.engine.step_node import StepNode
from sp.storage import keys

if TYPE_CHECKING:
    from sp.cluster.driver import Driver

#: A worker, a step's name and an encoded key.
Slot = tuple[int, str, bytes]


class Loans:
    """No round begins while a hook runs, so nothing else changes a slot until it is given back."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._borrowed: dict[Slot, bytes | None] = {}
        #: A write restarts a `ttl`, even if the value is the same.
        self._written: set[Slot] = set()
        #: They wait here until the workers have started.
        self._changes: dict[Slot, bytes | None] = {}

    def borrow(self, member: int, name: str, key: Hashable, is_reading: bool) -> None:
        slot, read = (member, name, keys.encode(key)), self._driver.keeping.read_state
        if slot not in self._borrowed:
            packed = self._changes[slot] if slot in self._changes else read(member, name, key)
            StepNode.change_state(self._step(name), key, packed)
            self._borrowed[slot] = packed
        if not is_reading:
            self._written.add(slot)

    def give_back(self) -> None:
        driver, borrowed, self._borrowed = self._driver, self._borrowed, {}
        for slot, before in borrowed.items():
            slots, key = self._step(slot[1]).own_state(), keys.decode(slot[2])
            if (after := slots.packed(key)) != before or slot in self._written:
                self._changes[slot] = after
            slots.delete(key)
            del slots.touched[key]  # Or `sp.state.set` would take the slot for the driver's own.
        self._written.clear()
        if self._changes and driver.keeping.has_workers and driver.error is None:
            changes, self._changes = self._changes, {}
            driver.changed = True
            driver.rounds.ask_all(Worker.change_state, changes)

    def _step(self, name: str) -> StepNode:
        return cast(StepNode, self._driver.nodes[name])
