"""A plan as the nodes of the canvas."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

from sp.console.source import Json
from sp.engine.graph import Vertex
from sp.previews import LONGEST_CELL, text_of
from sp.retrieval.plan import Plan
from sp.secrecy import scrubbed
from sp.terminal import cut

_MOST_COLUMNS = 500


def drawing(plan: Plan, vertices: list[Vertex]) -> Json:
    by_name = {vertex.name: vertex for vertex in vertices}
    nodes = [asdict(step) | _details(by_name[step.name]) for step in plan.steps]
    for node in nodes:
        for output in node["outputs"]:
            output["columns"] = pairs(output["columns"])
        if node["loop"]:
            node["loop"]["repeats"] = scrubbed(node["loop"]["repeats"])
    return {"nodes": nodes}


def pairs(columns: Mapping[str, Any] | None) -> list[list[str]] | None:
    """Not an object, in which a browser would move names like `2024` to the front."""
    if columns is None:
        return None
    shown = islice(columns.items(), _MOST_COLUMNS)
    found = [[cut(name, LONGEST_CELL), cut(str(dtype), LONGEST_CELL)] for name, dtype in shown]
    more = len(columns) - len(found)
    return [*found, ["…", f"{more:,} more"]] if more else found


def _details(vertex: Vertex) -> Json:
    """An operator that was not made by a function of ours says its options in its `shape`."""
    given = vertex.given
    if given is None:
        given = {name: text_of(value) for name, value in vertex.operator.shape().items()}
    return {
        "options": [[name, scrubbed(text)] for name, text in given.items()],
        "scenario": vertex.scenario,
        "keyed_by": vertex.keyed_by,
    }
