"""How far each node has got on all members together.

News takes one round, and rows may take several. A step must not hear that its input has ended
before the last rows are there, so it sees each earlier node as it was that many rounds ago.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from sp.context import PartitionStatus
from sp.engine.graph import Vertex

#: A node's name, and one of its partitions or else `None`.
Topic = tuple[str, str | None]
#: `None` for a partition that is no more.
News = dict[Topic, Any]
_WORST_FIRST = ("unknown", "behind", "caught up", "ended")


class Standing(NamedTuple):
    ended: bool = False
    released: int | None = None
    is_holding: bool = False
    is_waiting: bool = False
    #: For a shared step with its own event time: the time that it would move on to.
    proposed: int | None = None
    has_fired_all: bool = False
    #: See `Member.wakings`.
    wakings: int = 0

    @classmethod
    def of_all(cls, found: Iterable[Standing]) -> Standing:
        ended, released, holding, waiting, proposed, fired, wakings = zip(*found, strict=True)
        return cls(
            all(ended),
            None if None in released else min(released),
            any(holding),
            any(waiting),
            max((time for time in proposed if time is not None), default=None),
            all(fired),
            sum(wakings),
        )


def changes(before: News, now: News) -> News:
    changed = {topic: value for topic, value in now.items() if before.get(topic) != value}
    return changed | dict.fromkeys(before.keys() - now.keys())


class Editor:
    """On the driver: makes one piece of news of every member's."""

    def __init__(self) -> None:
        self._told: dict[Topic, dict[int, Any]] = {}

    def merge(self, by_member: Iterable[News]) -> News:
        changed: set[Topic] = set()
        for member, news in enumerate(by_member):
            changed.update(news)
            for topic, value in news.items():
                self._told.setdefault(topic, {})[member] = value
        return {topic: self._merged(topic) for topic in sorted(changed, key=str)}

    def _merged(self, topic: Topic) -> Any:
        if not (found := [each for each in self._told[topic].values() if each is not None]):
            del self._told[topic]
            return None
        if topic[1] is None:
            return Standing.of_all(found)
        return min(found, key=lambda each: _WORST_FIRST.index(each[0]))


class Board:
    """On every member: the news of the last rounds."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        #: The last round whose rows have all been delivered.
        self.round = 0
        self._past: dict[str, dict[str | None, list[tuple[int, Any]]]] = {}
        #: By node, the last rounds in which there was any news of it.
        self._stamps: dict[str, deque[int]] = {}
        self._gone: list[tuple[int, Topic]] = []

    def post(self, news: News) -> None:
        """Before the rows that came with it are delivered."""
        forgotten = self.round - self._depth
        for (name, partition), value in news.items():
            past = self._past.setdefault(name, {}).setdefault(partition, [])
            past.append((self.round + 1, value))
            while len(past) > 1 and past[1][0] < forgotten:
                del past[0]
            if value is None:
                self._gone.append((self.round, (name, partition)))
        for name in {name for name, _ in news}:
            self._stamps.setdefault(name, deque(maxlen=self._depth + 1)).append(self.round + 1)
        while self._gone and self._gone[0][0] < forgotten:
            name, partition = self._gone.pop(0)[1]
            if self._past[name].get(partition, [(0, True)])[-1][1] is None:
                del self._past[name][partition]

    def at(self, name: str, partition: str | None, delay: int) -> Any:
        """With a delay of 0, the news that is being delivered."""
        return next(iter(self.since(name, partition, delay)[:1]), None)

    def since(self, name: str, partition: str | None, delay: int) -> list[Any]:
        """The news as of that delay, and all that came later."""
        past, until = self._past.get(name, {}).get(partition, ()), self.round + 1 - delay
        earlier = [value for stamp, value in past if stamp <= until]
        return [*(earlier[-1:] or [None]), *(value for stamp, value in past if stamp > until)]

    def last_news(self, name: str, delay: int) -> int:
        until = self.round + 1 - delay
        return max((stamp for stamp in self._stamps.get(name, ()) if stamp <= until), default=0)

    def partitions(self, name: str) -> list[str]:
        return [each for each in self._past.get(name, ()) if each is not None]


class Seen:
    """Stands in for an earlier node."""

    def __init__(
        self, board: Board, vertex: Vertex, delay: int, wakings: Callable[[], int]
    ) -> None:
        self._board, self.vertex, self._delay, self._wakings = board, vertex, delay, wakings

    @property
    def _standing(self) -> Standing:
        return self._board.at(self.vertex.name, None, self._delay) or Standing()

    @property
    def ended(self) -> bool:
        return self._standing.ended

    @property
    def released(self) -> int | None:
        return self._standing.released

    @property
    def headway(self) -> Hashable:
        return self._board.last_news(self.vertex.name, self._delay)

    @property
    def is_holding(self) -> bool:
        return any(each is None or each.is_holding for each in self._lately())

    @property
    def is_waiting(self) -> bool:
        return any(each is None or each.is_waiting for each in self._lately())

    @property
    def is_waking(self) -> bool:
        """The driver knows of a publish before the news does."""
        then, *later = (each.wakings if each else 0 for each in self._lately())
        return max([self._wakings(), *later]) > then

    def _lately(self) -> list[Standing | None]:
        return self._board.since(self.vertex.name, None, self._delay)

    def partition_names(self) -> Iterable[str]:
        """Those of the latest news too, which hold event time back until their rows are here."""
        name = self.vertex.name
        known = self._board.partitions(name)
        return known if self._board.at(name, None, self._delay) else dict.fromkeys([name, *known])

    def status(self, partition: str) -> PartitionStatus:
        name = self.vertex.name
        then, *later = self._board.since(name, partition, self._delay)
        if then is not None:
            return then[0]  # type: ignore[no-any-return]
        return "ended" if self._board.at(name, None, self._delay) and not any(later) else "unknown"

    def version(self, partition: str) -> Hashable:
        latest = self._board.at(self.vertex.name, partition, 0)
        version: Hashable = latest and latest[1]
        return version


def distances(vertices: list[Vertex], first: Vertex, rounds: Mapping[str, Any]) -> dict[str, int]:
    """The most rounds that a row takes from one node to the output of each later one."""
    found = {first.name: 0}
    for vertex in vertices:
        ways = [
            found[source.name] + rounds[vertex.name].rounds(index)
            for index, (source, _) in enumerate(vertex.inputs)
            if source.name in found
        ]
        if ways:
            found[vertex.name] = max(ways)
    return found
