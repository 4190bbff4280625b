"""A run's dead letters, kept with its state so that a checkpoint commits both."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from sp import batches, portable
from sp.context import Metadata, without_offsets
from sp.dead_letters import DeadLetter
from sp.engine import manifest
from sp.errors import RunError, StateError
from sp.storage.buffers import Buffers

if TYPE_CHECKING:
    from sp.engine.core import Engine

log = logging.getLogger("sp")
#: The number below which it holds, the old name, the new one, and its upgrade's label.
Rename = tuple[int, str, str, str]


class Stored(NamedTuple):
    """A letter as the store holds it, under a number that is never used again."""

    step: str
    reason: str
    #: The input at which a replay enters, or `None` if it cannot.
    side: int | None
    #: The data is a batch, so that a replay has its first shape. If not this, users see its record.
    is_batch: bool
    data: bytes
    position: bytes
    md: bytes

    @classmethod
    def of(cls, number: int, parts: list[Any], renames: list[Rename]) -> Stored:
        """With the name that its step has now."""
        step = parts[0]
        for below, old, new, _ in renames:
            if number < below and step == old:
                step = new
        return cls(step, *parts[1:])

    @property
    def size(self) -> int:
        """Without the step's name, which may change."""
        return len(self.reason) + len(self.data) + len(self.position) + len(self.md)

    def shown(self, batch: Any) -> Any:
        return batch if self.is_batch else batches.records(batch)[0]

    def opened(self) -> DeadLetter:
        data, position = portable.unpack(self.data), portable.unpack(self.position)
        return DeadLetter(self.step, self.reason, self.shown(data), position)


class DeadLetterStore:
    def __init__(self, engine: Engine, saved: dict[str, Any]) -> None:
        self._engine = engine
        self._letters = Buffers(engine.cache, manifest.DEAD_LETTERS)
        self._logged: Counter[str] = Counter()
        self.restore(saved)

    def restore(self, saved: dict[str, Any]) -> None:
        totals = saved["dead_letters"]
        #: No letter has a lower number.
        self.first_number: int = totals["first"]
        self.next_number: int = totals["next"]
        self._count: int = totals["count"]
        self._size: int = totals["size"]
        self._renames: list[Rename] = totals["renames"]

    def saved(self) -> dict[str, Any]:
        return {
            "first": self.first_number,
            "next": self.next_number,
            "count": self._count,
            "size": self._size,
            "renames": [rename for rename in self._renames if rename[0] > self.first_number],
        }

    def __len__(self) -> int:
        return self._count

    def add(self, letter: DeadLetter, md: Metadata, side: int | None, is_batch: bool) -> bool:
        """Says whether the letter was kept. See `Stored` for `side` and `is_batch`."""
        kept_md = without_offsets(md)
        parts = (letter.data, letter.position, kept_md | letter.position)
        stored = Stored(letter.step, letter.reason, side, is_batch, *map(pack_anyhow, parts))
        limit = self._engine.options.dead_letter_limit
        if self._engine.answering and self._size + stored.size > limit // 2:
            self._log(letter)  # Its sender is told, and must not be able to stop the run.
            return False
        if self._size + stored.size > limit:
            raise RunError(
                f"dead letters have reached dead_letter_limit, {limit:,} bytes; start with a "
                f"higher limit, or use `sp dead-letters clear` first. The latest: {letter.reason}"
            )
        self._letters.put(None, self.next_number, list(stored))
        self.next_number += 1
        self._count += 1
        self._size += stored.size
        self._engine.changed = True
        self._log(letter)
        return True

    def _log(self, letter: DeadLetter) -> None:
        self._logged[letter.step] += 1
        number = self._logged[letter.step]
        if number <= 10 or number.bit_count() == 1:  # A flood is logged ever more rarely.
            so_far = f" ({number:,} from this step so far)" if number > 1 else ""
            log.warning(
                "dead letter from %s at %s%s: %s",
                *(letter.step, letter.position, so_far, letter.reason),
            )

    def numbered(self, start: int, stop: int | None, limit: int) -> list[tuple[int, Stored]]:
        """The first letters from the number `start` up to but not including `stop`."""
        found = self._letters.scan(None, max(start, self.first_number), stop, limit)
        return [(number, Stored.of(number, parts, self._renames)) for number, parts in found]

    def step_as_of(self, number: int, upgrades: Collection[str]) -> str:
        """The name of a letter's step when the folder had had only these upgrades."""
        renames = [rename for rename in self._renames if rename[3] in upgrades]
        return Stored.of(number, self._letters.get(None, number), renames).step

    def remove(self, number: int, stored: Stored) -> None:
        self._letters.delete(None, number)
        self._count -= 1
        self._size -= stored.size
        if not self._count:
            self.first_number = self.next_number
        elif number == self.first_number:
            self.first_number += 1
        self._engine.changed = True

    def replay(self, number: int, stored: Stored) -> bool:
        """Send a letter into its step again, and say whether it could be. If not, it stays."""
        node, side = self._engine.nodes.get(stored.step), stored.side
        if node is None or side is None or side >= len(node.inputs):
            return False
        try:
            data, md = portable.unpack(stored.data), portable.unpack(stored.md)
        except Exception as error:
            log.warning("dead letter %d stays, as it no longer loads: %s", number, error)
            return False
        self.remove(number, stored)
        node.counts.rejected -= batches.count(data)
        try:
            node.inlet(side)(data, md)
        except Exception as error:
            node.on_raise(error, data, md, side)
        return True


def pack_anyhow(value: Any) -> bytes:
    try:
        return portable.pack(value)
    except StateError:
        pass
    try:
        return portable.pack_pickled(value)
    except StateError as error:
        log.warning("only the repr of a value is kept: %s", error)
        return portable.pack(repr(value))
