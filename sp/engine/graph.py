"""Pipelines as one checked graph, in which whatever is used twice appears once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sp.errors import PipelineError
from sp.pipeline import Chainable, Operator, Pipeline
from sp.protocols import Reader, Writer


class Vertex:
    #: In a fork: the scenario, the name without it, and the copies of links that it comes after.
    scenario: str | None = None
    plain_name: str | None = None
    links: Sequence[Vertex] = ()
    #: For a copy of a link: which of its own scenarios this is, and its `Fork.from_now`.
    defines: str | None = None
    from_now = False
    #: Whether that scenario has bounded readers of its own, or why it cannot.
    rereads = False
    obstacle: str | None = None
    #: On a link's last copy, the scenarios that it has had and no longer has.
    gone: Sequence[str] = ()

    def __init__(self, operator: Operator, inputs: list[tuple[Vertex, str | None]]) -> None:
        self.operator, self.given = operator, operator.given
        #: Each feeding vertex and its output; the main input comes first.
        self.inputs = inputs
        self.name = repr(operator)
        self.find_readers()
        #: What sets `md["key"]` on the batches that arrive.
        self.keyed_by: list[str] = sorted({key for vertex, _ in inputs for key in vertex.keying()})

    def find_readers(self) -> None:
        upstream = (reader for vertex, _ in self.inputs for reader in vertex.readers)
        self.readers: list[Vertex] = list(dict.fromkeys(upstream)) or [self]

    @property
    def is_bounded(self) -> bool:
        return all(reader.bounded for reader in readers(self.readers))

    def is_table(self, index: int) -> bool:
        """Whether the step loads that input first, to look into it."""
        return index - 1 in getattr(self.operator, "loads_first", ())

    @property
    def tables(self) -> list[Vertex]:
        return [source for index, (source, _) in enumerate(self.inputs) if self.is_table(index)]

    def keying(self) -> list[str]:
        return self.keyed_by if self.operator.keys_by is None else [self.operator.keys_by]


def build(pipelines: Iterable[Any]) -> list[Vertex]:
    """The vertices, each after all of its inputs."""
    vertices: dict[Any, Vertex] = {}
    placed: dict[int, Vertex] = {}

    def place(pipeline: Pipeline) -> Vertex:
        inputs: list[tuple[Vertex, str | None]] = []
        for link in pipeline.chain():
            if id(link) not in placed:
                operator = link.operator
                leads = operator.merges_inputs and len(operator.side_inputs) > 1
                if operator.takes_input and not (inputs or leads or operator.stands_alone):
                    raise PipelineError(
                        f"{pipeline!r} has no reader; start it with one, such as "
                        'sp.read.from_callback("publish")'
                    )
                inputs += [(place(side), side.output) for side in operator.side_inputs]
                identity = (id(operator), *inputs)
                placed[id(link)] = vertices.setdefault(identity, Vertex(operator, inputs))
            inputs = [(placed[id(link)], link.output)]
        return placed[id(pipeline)]

    ends = list(_flatten(pipelines))
    if not ends:
        raise PipelineError("sp.run needs a pipeline: sp.run(reader | step | writer)")
    for pipeline in ends:
        if (last := place(pipeline).operator).gives_output and not last.stands_alone:
            raise PipelineError(
                f"{pipeline!r} has no writer; end it with one, such as "
                'sp.write.to_variable("out") or sp.write.to_console()'
            )
    return list(vertices.values())


def readers(graph: Iterable[Vertex]) -> list[Reader]:
    return [vertex.operator for vertex in graph if isinstance(vertex.operator, Reader)]


def loop_ending_at(end: Vertex) -> list[Vertex]:
    """The vertices from a loop's start to its end."""
    found, depth = [end], -1
    while depth:
        found.append(found[-1].inputs[0][0])
        depth += found[-1].operator.nesting
    return found[::-1]


def _flatten(pipelines: Iterable[Any]) -> Iterator[Pipeline]:
    for pipeline in pipelines:
        if isinstance(pipeline, list | tuple):
            yield from _flatten(pipeline)
        elif isinstance(pipeline, Chainable):
            yield pipeline.as_pipeline
        else:
            raise PipelineError(
                f"sp.run takes pipelines, as in sp.run(reader | step | writer), not {pipeline!r}"
            )


def check_ends(graph: list[Vertex]) -> None:
    callbacks = [reader.callback for reader in readers(graph) if reader.callback]
    for callback in callbacks:
        if callbacks.count(callback) > 1:
            raise PipelineError(
                f"two readers take the callback {callback!r}; keep one in a variable and use it "
                "in both pipelines"
            )
    destinations = set()
    for vertex in graph:
        if not isinstance(writer := vertex.operator, Writer):
            continue
        if writer.destination is not None and writer.destination in destinations:
            raise PipelineError(
                f"two writers write to {writer.destination}; join their inputs with sp.union(...) "
                "and use one"
            )
        destinations.add(writer.destination)
        if writer.replies and not any(reader.callback for reader in readers(vertex.readers)):
            raise PipelineError(
                f"{writer!r} answers a publisher, but no sp.read.from_callback(...) feeds it"
            )


def before(vertices: Iterable[Vertex]) -> set[Vertex]:
    """These, and all that lead to them."""
    found, waiting = set[Vertex](), list(vertices)
    while waiting:
        if (vertex := waiting.pop()) not in found:
            found.add(vertex)
            waiting += [source for source, _ in vertex.inputs]
    return found
