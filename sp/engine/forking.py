"""Scenarios: a copy of every step after a fork for each one, named like `step[scenario]`."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path

from sp.engine.destinations import arranged
from sp.engine.graph import Vertex, check_ends, loop_ending_at
from sp.engine.latecomers import Past, past_of, saved_in
from sp.engine.naming import assign_names
from sp.engine.rereading import with_own_readers
from sp.errors import PipelineError
from sp.pipeline import Operator
from sp.protocols import Writer
from sp.scenarios import PLACEHOLDER, Fork

MOST_FORKS = 1000
Input = tuple[Vertex, str | None]
#: One scenario of each axis.
Choice = dict[Hashable, str]
log = logging.getLogger("sp")


@dataclass
class _Copies:
    """What has become of one vertex."""

    #: The scenarios of each axis, in the order of the inputs that they came by.
    axes: dict[Hashable, tuple[str, ...]]
    by_choice: dict[tuple[str, ...], Vertex]
    combiner: Operator | None = None
    #: With no scenario at all, the link that stands in for the copies and passes nothing.
    idle: Vertex | None = None

    def of(self, choice: Choice) -> Vertex:
        return self.by_choice[tuple(choice[axis] for axis in self.axes)]

    def inputs(self, output: str | None) -> list[Input]:
        return [(self.idle, None)] if self.idle else [(v, output) for v in self.by_choice.values()]


def settled(
    graph: list[Vertex], folder: Path | None = None, fresh: bool = False, is_run: bool = False
) -> list[Vertex]:
    """The graph as it runs: named and forked. Each vertex still comes after its inputs."""
    assign_names(graph := arranged(graph, is_run), durable=folder is not None)
    forking, saved = _Forking(), cache(partial(saved_in, None if fresh else folder))
    pasts: dict[str, Past] = {}

    def earlier(link: str) -> frozenset[str]:
        return past_of(link, saved()).scenarios

    for vertex in graph:
        forking.add(vertex, fork := vertex.operator.fork(partial(earlier, vertex.name)))
        if fork and fork.steps:
            past = pasts[vertex.name] = past_of(vertex.name, saved())
            forking.graph[-1].gone = sorted(past.ever - fork.steps.keys())
    graph = with_own_readers(forking.graph, saved(), pasts) if pasts else forking.graph
    for name in _repeated(vertex.name for vertex in graph):
        raise PipelineError(f"two steps would be called {name!r}; rename a step or a scenario")
    check_ends(graph)
    return graph


class _Forking:
    def __init__(self) -> None:
        self.graph: list[Vertex] = []
        self._copies: dict[Vertex, _Copies] = {}

    def add(self, vertex: Vertex, fork: Fork | None) -> None:
        operator, sources = vertex.operator, [self._copies[source] for source, _ in vertex.inputs]
        if fork or (operator.per_scenario and any(source.axes for source in sources)):
            self._copies[vertex] = self._copy(vertex, sources, fork)
        else:
            self._copies[vertex] = _Copies({}, {(): self._share(vertex, sources)})
        if operator.nesting < 0:
            self._check_loop(vertex)

    def _check_loop(self, end: Vertex) -> None:
        start, *body = (self._copies[vertex].axes.keys() for vertex in loop_ending_at(end))
        if any(axes != start for axes in body):
            raise PipelineError(
                f"scenarios cannot begin or end inside the loop that ends at {end.name!r}; put the "
                "link before the loop, with the axis= of any forked pipeline that its body joins"
            )

    def _place(self, operator: Operator, inputs: list[Input], name: str) -> Vertex:
        self.graph.append(vertex := Vertex(operator, inputs))
        vertex.name = name
        return vertex

    def _share(self, vertex: Vertex, sources: list[_Copies]) -> Vertex:
        operator, is_forked = vertex.operator, any(source.axes for source in sources)
        needs_fork = operator.per_scenario and isinstance(operator, Writer)
        if not is_forked and (needs_fork or operator.combines_scenarios):
            what = f"has {PLACEHOLDER} in its name" if needs_fork else "takes scenarios"
            raise PipelineError(
                f"{operator!r} {what}, but its input has none; put sp.link(scenarios=...) before it"
            )
        inputs: list[Input] = []
        for number, (source, (_, output)) in enumerate(zip(sources, vertex.inputs, strict=True), 1):
            if source.combiner is None or operator.combines_scenarios:
                inputs += source.inputs(output)
                continue
            name = f"scenarios for {vertex.name}" + f" #{number}" * (number > 1)
            inputs.append((self._place(source.combiner, source.inputs(output), name), None))
        shared = operator.for_all_scenarios() if is_forked else operator
        return self._place(shared, inputs, vertex.name)

    def _copy(self, vertex: Vertex, sources: list[_Copies], fork: Fork | None) -> _Copies:
        own_axis = fork and (fork.axis or frozenset(vertex.readers))
        found = [pair for source in sources for pair in source.axes.items()]
        axes = _paired(vertex, [*found, (own_axis, tuple(fork.steps))] if fork else found)
        combiner = fork.combiner if fork else next(s.combiner for s in sources if s.combiner)
        copies = _Copies(axes, {}, combiner, next((s.idle for s in sources if s.idle), None))
        for names in product(*axes.values()):
            choice, scenario = dict(zip(axes, names, strict=True)), "+".join(names)
            step = fork.steps[choice[own_axis]] if fork else vertex.operator.for_scenario(scenario)
            inputs = [(self._copies[source].of(choice), output) for source, output in vertex.inputs]
            copy = copies.by_choice[names] = self._place(step, inputs, f"{vertex.name}[{scenario}]")
            copy.scenario, copy.plain_name, copy.given = scenario, vertex.name, vertex.given
            links = dict.fromkeys(link for source, _ in inputs for link in source.links)
            copy.links = [*links, copy] if fork else [*links]
            if fork:
                copy.defines, copy.from_now = choice[own_axis], fork.from_now
        if not (copies.by_choice or copies.idle):
            log.warning("%s has no scenario, so what follows it gets no rows", vertex.name)
            inputs = sources[0].inputs(vertex.inputs[0][1])[:1]
            copies.idle = self._place(vertex.operator, inputs, vertex.name)
        _refuse_twins(vertex, copies)
        return copies


def _paired(
    vertex: Vertex, found: list[tuple[Hashable, tuple[str, ...]]]
) -> dict[Hashable, tuple[str, ...]]:
    axes: dict[Hashable, tuple[str, ...]] = {}
    for axis, names in found:
        if {*axes.setdefault(axis, names)} != {*names}:
            raise PipelineError(
                f"the scenarios {list(axes[axis])} and {list(names)} meet at {vertex.name!r} and "
                "cannot be paired; give both links the same ones or, for every combination, an "
                "axis= of its own to each"
            )
    if (count := math.prod(map(len, axes.values()))) > MOST_FORKS:
        raise PipelineError(
            f"{vertex.name!r} would run for {count:,} scenarios, and the most is {MOST_FORKS:,}; "
            "take fewer with select=, or pair links up by giving them one axis="
        )
    return axes


def _refuse_twins(vertex: Vertex, copies: _Copies) -> None:
    """Some file systems and databases do not tell upper case from lower."""
    if isinstance(vertex.operator, Writer) and PLACEHOLDER in vertex.operator.subject:
        for name in _repeated(v.operator.subject.casefold() for v in copies.by_choice.values()):
            raise PipelineError(f"two scenarios would both write to {name}; rename one")


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, uses in Counter(names).items() if uses > 1]
