"""The contents of a window without `agg=`: its rows, stored in chunks that are never rewritten."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from sp import batches
from sp.clock import NEVER
from sp.context import OWN, Metadata, StepContext, canonical_key
from sp.operators.partials import Partial, Small
from sp.operators.time.intake import Rows
from sp.operators.windows.contents import Group, Grouping, Pin

_MOST_ROWS, _MOST_BYTES = 1 << 14, 16 << 20
#: The rows' numbers, their times and whether each counts as held, then the rows as a batch.
Chunk = tuple[list[int], list[int], list[bool], Any]


class Chunks:
    """A partial is how many rows are held and how many there are, and a bag of chunk numbers."""

    sink: Callable[[list[Group]], None]
    fill: Callable[[Small], Small] | None = None
    bags = 1

    def __init__(
        self,
        ctx: StepContext,
        grouping: Grouping,
        describe: Callable[[Any, int], Metadata],
        sort: bool,
        pickle: bool,
    ) -> None:
        self._ctx, self._grouping, self._describe = ctx, grouping, describe
        self._sort, self._pickle = sort, pickle
        self._chunks = ctx.buffers("chunks")
        self._notes = ctx.notes
        self._clear()

    def _clear(self) -> None:
        self._parts: list[Any] = []
        self._keys: list[Hashable] = []
        self._times: list[int] = []
        self._pins: dict[int, Pin] = {}
        self._room = 0
        self.earliest = NEVER

    def add(self, rows: Rows, pins: Mapping[int, Pin]) -> None:
        schema = getattr(rows.data, "schema", None)
        if self._parts and schema != getattr(self._parts[0], "schema", None):
            self.settle()
        start = len(self._keys)
        if not start:
            self._room = min(_MOST_ROWS, _MOST_BYTES // batches.record_size(rows.data))
            self._notes["columns"] = None if schema is None else rows.data.clear()
        self._parts.append(rows.data)
        self._keys += rows.keys
        self._times += rows.times
        self._pins.update((start + index, pin) for index, pin in pins.items())
        self.earliest = min(self.earliest, rows.earliest)
        if len(self._keys) >= self._room:
            self.settle()

    def settle(self) -> None:
        if not self._keys:
            return
        data, first = batches.join(self._parts), self._notes.get("rows", 0)
        groups: list[Group] = []
        for key, pin, members in self._members():
            times = [self._times[index] for index in members]
            held = [pin is None or pin.held] * len(members)
            chunk = [first + index for index in members], times, held, batches.take(data, members)
            groups.append((key, min(times), max(times), pin, self._store(key, chunk)))
        self._notes["rows"] = first + len(self._keys)
        self._clear()
        self.sink(groups)

    def _members(self) -> Iterator[tuple[Hashable, Pin | None, list[int]]]:
        grouping, times = self._grouping, self._times
        found: dict[tuple[Any, ...], list[int]] = {}
        for index, key in enumerate(self._keys):
            time = times[index]
            is_plain = not (isinstance(grouping, int) or index in self._pins)
            span = (grouping.first(time), grouping.last(time)) if is_plain else None  # type: ignore[union-attr]
            found.setdefault((key, self._pins.get(index), span), []).append(index)
        for (key, pin, _), members in found.items():
            cuts = []
            if isinstance(grouping, int):
                members.sort(key=times.__getitem__)
                steps = enumerate(pairwise(map(times.__getitem__, members)), 1)
                cuts = [at for at, (before, after) in steps if after - before >= grouping]
            for start, stop in pairwise([0, *cuts, len(members)]):
                yield key, pin, members[start:stop]

    def _store(self, key: Hashable, chunk: Chunk) -> Partial:
        """The key goes last. It only tells which worker gets the chunk."""
        number = self._ctx.next_number()
        self._chunks.put(OWN, number, (*chunk, canonical_key(key)), self._pickle)
        return (sum(chunk[2]), len(chunk[0])), ({number: 1},)

    def merge(self, first: Small, second: Small) -> Small:
        return first[0] + second[0], first[1] + second[1]

    def load(self, partial: Partial | None, sort: bool = False) -> Chunk:
        """All of a partial's rows, in the order that they came or else of time."""
        if partial is None:
            columns = self._notes.get("columns")
            return [], [], [], [] if columns is None else columns.clone()
        chunks = [self._chunks.get(OWN, number) for number in sorted(partial[1][0])]
        numbers, times, held = ([item for chunk in chunks for item in chunk[at]] for at in range(3))
        data = batches.join_losslessly([chunk[3] for chunk in chunks])
        places: list[Any] = list(zip(times, numbers, strict=True)) if sort else numbers
        order = sorted(range(len(places)), key=places.__getitem__)
        chunk = numbers, times, held, data
        return chunk if order == list(range(len(order))) else _taken(chunk, order)

    def emit(self, key: Any, start: int, end: int, partial: Partial | None, final: bool) -> None:
        self._ctx.emit(self.load(partial, self._sort)[3], self._describe(key, start))

    def cut(
        self, key: Hashable, partial: Partial, sizes: Sequence[int]
    ) -> tuple[list[Any], Partial | None]:
        """Take out batches of these sizes, the first rows first. Returns them and what is left."""
        whole = self.load(partial)
        self.release(partial)
        edges = [0, *accumulate(sizes)]
        pieces = [list(range(start, stop)) for start, stop in pairwise(edges)]
        if self._sort:
            pieces = [sorted(piece, key=whole[1].__getitem__) for piece in pieces]
        rest = (
            self._store(key, _taken(whole, range(edges[-1], len(whole[0]))))
            if edges[-1] < len(whole[0])
            else None
        )
        self._ctx.counts.held += rest[0][0] if rest else 0
        return [batches.take(whole[3], piece) for piece in pieces], rest

    def send(self) -> None:
        """Each window is a batch of its own, so none waits."""

    def release(self, partial: Partial) -> None:
        self._ctx.counts.held -= partial[0][0]
        for number in partial[1][0]:
            self._chunks.delete(OWN, number)


def _taken(chunk: Chunk, order: Sequence[int]) -> Chunk:
    numbers, times, held, data = chunk
    return (
        [numbers[at] for at in order],
        [times[at] for at in order],
        [held[at] for at in order],
        batches.take(data, order),
    )
