"""What a run or a look would do, as plain data. `rendering` draws it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from sp.engine import pushdown
from sp.engine.graph import Vertex, loop_ending_at
from sp.engine.options import Options
from sp.errors import PipelineError
from sp.pipeline import Schema
from sp.protocols import Reader, Step
from sp.retrieval.columns import of_reader

if TYPE_CHECKING:
    from sp.retrieval.look import Look

Purpose = Literal["run", "fetch", "count"]


@dataclass(frozen=True)
class Input:
    step: str
    #: `None` is the step's main output.
    output: str | None


@dataclass(frozen=True)
class Output:
    name: str | None
    #: Each column's name and type, or `None` if they are unknown.
    columns: dict[str, str] | None


@dataclass(frozen=True)
class Reading:
    bounded: bool
    #: The source's own count of its rows, and whether that is exact.
    declared: int | None
    exact: bool
    #: The declared rows that are not read: those that a filter would drop, or all for a count.
    skipped: int
    #: The only columns that are read, and the most rows. `None` is all.
    columns: list[str] | None
    limit: int | None


@dataclass(frozen=True)
class Loop:
    #: The step that the rows go back to, and when they do.
    start: str
    repeats: str


@dataclass(frozen=True)
class PlannedStep:
    name: str
    kind: str
    role: Literal["reader", "step", "writer"]
    stateful: bool
    inputs: list[Input]
    #: The main one first. A writer's is what it is given.
    outputs: list[Output]
    reading: Reading | None
    loop: Loop | None
    #: With workers: where it runs, and why if that is not on them.
    where: str | None = None


@dataclass(frozen=True)
class Plan:
    #: "run", or the method that looks.
    purpose: str
    #: Each comes after its inputs.
    steps: list[PlannedStep]

    def as_dict(self) -> dict[str, Any]:
        """Nothing but what JSON holds."""
        return asdict(self)


def plan_of(vertices: list[Vertex], options: Options, look: Look | None = None) -> Plan:
    """Reads no more than takes a moment. Raises if a step names a column that is not there."""
    originals = [vertex.operator for vertex in vertices]
    schemas = pushdown.schemas_of(vertices, of_reader)
    pushdown.push_down(vertices, options)
    steps = [_step(vertex, schemas[vertex], look) for vertex in vertices]
    for vertex, operator in zip(vertices, originals, strict=True):
        vertex.operator = operator
    return Plan(look.method if look else "run", _placed(steps, vertices, options))


def outline_of(vertices: list[Vertex], options: Options) -> Plan:
    """Asks no source and changes nothing, so it suits a live run. It has no `reading`."""
    try:
        schemas = pushdown.schemas_of(vertices, lambda v: v.operator.output_schema([], None))
    except PipelineError:
        schemas = {v: dict.fromkeys((None, *v.operator.outputs)) for v in vertices}
    steps = [_step(vertex, schemas[vertex], None, False) for vertex in vertices]
    return Plan("run", _placed(steps, vertices, options))


def _placed(
    steps: list[PlannedStep], vertices: list[Vertex], options: Options
) -> list[PlannedStep]:
    if not options.workers:
        return steps
    from sp.cluster.placement import place

    spots = place(vertices, options)
    return [replace(step, where=spots[step.name].where) for step in steps]


def _step(
    vertex: Vertex, schemas: dict[str | None, Schema | None], look: Look | None, asks: bool = True
) -> PlannedStep:
    operator = vertex.operator
    is_reader = isinstance(operator, Reader)
    repeats = operator.repeats if isinstance(operator, Step) else None
    return PlannedStep(
        name=vertex.name,
        kind=operator.kind,
        role="reader" if is_reader else "step" if operator.gives_output else "writer",
        stateful=operator.stateful,
        inputs=[Input(source.name, output) for source, output in vertex.inputs],
        outputs=[
            Output(name, None if schema is None else {n: str(t) for n, t in schema.items()})
            for name, schema in schemas.items()
        ],
        reading=_reading(vertex, operator, look) if asks and isinstance(operator, Reader) else None,
        loop=Loop(loop_ending_at(vertex)[0].name, repeats) if repeats else None,
    )


def _reading(vertex: Vertex, reader: Reader, look: Look | None) -> Reading:
    declared, exact, skipped = reader.declared() or (None, False, 0)
    if look and (counted := look.declared_count()) is not None:
        return Reading(reader.bounded, counted, True, counted, None, None)
    names = list(reader.glance() or ()) if (wanted := reader.demand.columns) else []
    columns = [name for name in names if name in (wanted or ())]
    limit = look.limit if look and look.limited is vertex else None
    return Reading(
        reader.bounded, declared, exact, skipped, None if columns == names else columns, limit
    )
