"""A seed's graph, input and options."""

import random
from typing import Any, NamedTuple

from benchmarks.chaos import sinks, sources
from benchmarks.chaos.servers import Place
from benchmarks.chaos.steps import KINDS, Draw, Stream

_QUALITIES = "ordered", "timed", "bounded"


def server_of(seed: int) -> str | None:
    return "kafka" if seed % 25 == 0 else "postgres" if seed % 10 == 3 else None


class Traits(NamedTuple):
    description: str
    has_workers: bool
    #: A backup has checkpoints, but not what was published since the last.
    can_lose_folder: bool


class Graph:
    def __init__(self, seed: int, place: Place) -> None:
        self._rng = rng = random.Random(seed)
        server = server_of(seed)
        self.sources = [
            kind(rng, f"in{number}", place)
            for number, kind in enumerate(self._kinds(sources, server, rng.choice([1, 1, 2, 3])))
        ]
        self._streams = [source.stream() for source in self.sources]
        self._unread = list(range(len(self._streams)))
        self.words = [f"{source.name}={type(source).__name__}" for source in self.sources]
        for _ in range(rng.randint(2, 5)):
            self._add_step()
        has_workers = rng.random() < 0.15  # They write files in no particular order.
        self.pipelines: list[Any] = []
        #: Each with whether the order of its rows is certain.
        self.sinks: list[tuple[sinks.Sink, bool]] = []
        kinds = self._kinds(sinks, server, len(self._unread))
        for number, kind in zip(self._unread, kinds, strict=True):
            sink, stream = kind(f"out{number}", place), self._streams[number]
            self.pipelines.append(stream.pipeline | sink.writer())
            self.sinks.append((sink, stream.ordered and sink.keeps_order and not has_workers))
            self.words.append(f"{sink.name}={kind.__name__}")
        self.options = {
            "checkpoint_interval": rng.choice(["0s", "0s", "0s", "5ms", "5ms", "1h"]),
            "state_cache": rng.choice(["192MB", "192MB", "60KB"]),
            "backup": "backup" if rng.random() < 0.12 else None,
        }
        self.has_journal = any(isinstance(source, sources.Callback) for source in self.sources)
        self.traits = Traits(
            f"{' '.join(self.words)} {self.options}",
            has_workers=has_workers,
            can_lose_folder=bool(self.options["backup"]) and not self.has_journal,
        )

    def _kinds(self, module: Any, server: str | None, count: int) -> list[Any]:
        kinds = self._rng.choices(module.LOCAL, k=count)
        return [module.BY_SERVER[server], *kinds[1:]] if server else kinds

    def _add_step(self) -> None:
        """Mostly at a loose end, and otherwise as a fan-out."""
        rng, streams = self._rng, self._streams
        while True:
            label, kind = rng.choice(list(KINDS.items()))
            if len(self._unread) > 1 and not kind.takes_two and rng.random() < 0.6:
                continue
            pool = self._unread if rng.random() < 0.75 else range(len(streams))
            pool = pool if len(pool) > kind.takes_two else range(len(streams))
            if len(pool) <= kind.takes_two:
                continue
            numbers = rng.sample(pool, 1 + kind.takes_two)
            inputs = [streams[number] for number in numbers]
            has = {name for name in _QUALITIES if all(getattr(each, name) for each in inputs)}
            if has.issuperset(kind.needs.split()):
                break
        step = kind.make(Draw(rng, f"{len(streams)} {label}", inputs[-1]))
        has -= set(kind.loses.split())
        self._unread = [*(each for each in self._unread if each not in numbers), len(streams)]
        self.words.append(f"{len(streams)}={label}{numbers}")
        streams.append(Stream(inputs[0].pipeline | step, *(name in has for name in _QUALITIES)))
