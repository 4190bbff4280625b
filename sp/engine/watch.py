"""Puts stopwatches and taps into a live run. Each takes itself off again unless it is renewed."""

import sys
import threading
from functools import partial
from time import perf_counter

from sp.context import Emit
from sp.engine.core import Engine
from sp.engine.node import Edge, joined
from sp.engine.stopwatch import LINGER, Stopwatch
from sp.engine.taps import Tap

#: However many people watch, in seconds.
_SHORTEST_LAP = 0.8
#: In each lap, so many taps get a turn, and so many cells each. The chosen node's get more.
_TAPS, _CELLS, _CHOSEN_CELLS = 6, 40, 300
_OF_BATCHES = ("poll", "work", "resume", "perform", "before_checkpoint")
_OF_COMMITS = ("prepare", "publish")
_USUAL_DEPTH = sys.getrecursionlimit()


class Watch:
    def __init__(self, engine: Engine) -> None:
        self._nodes, self._lock = list(engine.nodes.values()), threading.RLock()
        self._edges = [edge for node in self._nodes for edge in node.edges.values()]
        self.taps = {edge: Tap(partial(self._rewire, edge)) for edge in self._edges}
        # Commits are few and long, so a sample of calls would miss them.
        self._batches = Stopwatch(self.rows, self._rewire_all)
        self._commits = Stopwatch(self.rows, self._rewire_all)
        self._timed: dict[Edge, Emit] = {}
        self._in_place: set[Stopwatch] = set()
        self._favoured: dict[Edge, float] = {}
        self._lap_began = 0.0
        #: Each reader's lag when it could last be asked.
        self.lags: dict[str, int | None] = {}
        #: The rows at the last reading, and since when they have been so many.
        self.progress = (-1, 0.0)
        # A batch goes two calls deeper at each node, and a long chain must not fail for that.
        depth = _USUAL_DEPTH + 2 * len(self._nodes) + 100
        sys.setrecursionlimit(max(sys.getrecursionlimit(), depth))

    def rows(self) -> int:
        return sum([edge.rows for edge in self._edges])

    def seconds(self, name: str) -> float:
        return self._batches.seconds.get(name, 0.0) + self._commits.seconds.get(name, 0.0)

    def wanted(self) -> list[str] | None:
        """The nodes that are chosen, or `None` if nobody is looking any more."""
        with self._lock:
            since = perf_counter() - LINGER
            chosen = [edge for edge, at in self._favoured.items() if at > since]
        ends = [node for edge in chosen for node in (edge.source, *(n for n, _ in edge.consumers))]
        return sorted({node.name for node in ends}) if self._lap_began > since else None

    def renew(self) -> None:
        with self._lock:
            if perf_counter() < self._lap_began + _SHORTEST_LAP:
                return
            taps = sorted(self.taps.values(), key=lambda tap: tap.opened_at)
            resting = [tap for tap in taps if not tap.is_on]
            for tap in resting[: _TAPS if self._lap_began else None]:
                tap.open(_CELLS)
            for tap in taps:
                tap.prolong()
            self._lap_began = perf_counter()
            self._batches.lap()
            self._commits.lap()
            self._rewire_all()

    def favour(self, edge: Edge) -> None:
        with self._lock:
            if perf_counter() >= self._favoured.get(edge, 0.0) + _SHORTEST_LAP:
                self._favoured[edge] = perf_counter()
                self.taps[edge].open(_CHOSEN_CELLS)
                self._rewire(edge)

    def _rewire_all(self) -> None:
        with self._lock:
            for edge in self._edges:
                self._rewire(edge)
            self._time_methods(self._batches, _OF_BATCHES)
            self._time_methods(self._commits, _OF_COMMITS)

    def _rewire(self, edge: Edge) -> None:
        if edge.wiring is None:
            return
        branches, receive, divert = edge.wiring
        with self._lock:
            if self._batches.is_on:
                if edge not in self._timed:
                    around = self._batches.around
                    self._timed[edge] = joined([(n, i, around(n.name, r)) for n, i, r in branches])
                receive = self._timed[edge]
            tap = self.taps[edge]
            divert(tap.before(receive) if tap.is_on else receive)

    def _time_methods(self, stopwatch: Stopwatch, methods: tuple[str, ...]) -> None:
        """An attribute of the node hides its class's method for as long as it is there."""
        is_on = stopwatch.is_on  # It may run out at any moment, on the run's thread.
        if is_on == (stopwatch in self._in_place):
            return
        self._in_place ^= {stopwatch}
        for node in self._nodes:
            for method in filter(partial(hasattr, node), methods):
                if is_on:
                    setattr(node, method, stopwatch.around(node.name, getattr(node, method)))
                else:
                    delattr(node, method)
