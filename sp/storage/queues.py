"""Queues in a step's state, which can be longer than memory."""

from collections.abc import Hashable, Sequence
from typing import Any

from sp.storage.buffers import Buffers
from sp.storage.slots import ABSENT, Slots

#: As many items as a step handles before a checkpoint gets its chance.
PAGE = 2048


def ends_of(scope: str) -> str:
    """The scope that has the numbers of each queue's first item, and of its next."""
    return f"{scope} ends"


class Queues:
    """A first-in, first-out queue for each label. An empty one takes no room."""

    def __init__(self, ends: Slots, items: Buffers, pickle: bool) -> None:
        self._ends, self._items, self._pickle = ends, items, pickle

    def push(self, label: Hashable, item: Any) -> None:
        front, back = self._ends.get(label) or (0, 0)
        self._items.put(label, back, item, self._pickle)
        self._ends.set(label, (front, back + 1))

    def push_pages(self, label: Hashable, items: Sequence[Any]) -> None:
        for start in range(0, len(items), PAGE):
            self.push(label, items[start : start + PAGE])

    def pop(self, label: Hashable) -> Any:
        """The first item, or `None`."""
        if (ends := self._ends.peek(label)) is ABSENT:
            return None
        front, back = ends
        item = self._items.get(label, front)
        self._items.delete(label, front)
        self._ends.set(label, (front + 1, back) if front + 1 < back else ABSENT)
        return item

    def has(self, label: Hashable) -> bool:
        return self._ends.peek(label) is not ABSENT
