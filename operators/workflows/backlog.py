"""Batches that wait, in order: by reference, and encoded only for a checkpoint or for room."""

from typing import Any

from sp.context import OWN, Buffers, Metadata, StepContext, without_offsets
from sp.errors import StateError

MOST_BYTES = 64 << 20


def keep(buffers: Buffers, place: int, value: Any) -> None:
    """Portably if it can be, but what goes round a loop is often a model."""
    try:
        buffers.put(OWN, place, value)
    except StateError:
        buffers.put(OWN, place, value, pickle=True)


class Backlog:
    def __init__(self, ctx: StepContext, scope: str = "waiting", pickle: bool = False) -> None:
        self._counts, self._stored, self._pickle = ctx.counts, ctx.buffers(scope), pickle
        #: The place of the first batch, and the one after the last.
        self._ends: list[int] = ctx.notes.setdefault(scope, [0, 0])
        self._live: dict[int, tuple[Any, Metadata, int, int]] = {}
        self._unsaved: dict[int, None] = {}
        self._size = 0

    def __bool__(self) -> bool:
        return self._ends[0] < self._ends[1]

    def push(self, data: Any, md: Metadata, rows: int, size: int = 0) -> None:
        """`size` is how much of `MOST_BYTES` it takes."""
        place = self._ends[1]
        if self._size > MOST_BYTES:
            self._store(place, data, md, rows)
        else:
            self._live[place], self._unsaved[place] = (data, md, rows, size), None
            self._size += size
        self._ends[1] += 1
        self._counts.held += rows

    def pop(self) -> tuple[Any, Metadata]:
        place = self._ends[0]
        if place in self._live:
            data, md, rows, size = self._live.pop(place)
        else:
            (data, md, rows), size = self._stored.get(OWN, place), 0
        if place in self._unsaved:
            del self._unsaved[place]
        else:
            self._stored.delete(OWN, place)
        self._ends[0] += 1
        self._size -= size
        self._counts.held -= rows
        return data, md

    def save(self) -> None:
        for place in self._unsaved:
            self._store(place, *self._live[place][:3])
        self._unsaved.clear()

    def _store(self, place: int, data: Any, md: Metadata, rows: int) -> None:
        entry = data, without_offsets(md), rows
        if self._pickle:
            self._stored.put(OWN, place, entry, pickle=True)
        else:
            keep(self._stored, place, entry)
