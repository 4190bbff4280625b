"""Unique names. State belongs to a name, so one that holds any never depends on position."""

import sys
from collections import Counter
from functools import partial
from types import CodeType
from typing import Any
from zlib import crc32

from sp.engine.graph import Vertex
from sp.errors import PipelineError


def assign_names(graph: list[Vertex], durable: bool) -> None:
    named = [vertex for vertex in graph if vertex.operator.name]
    for name, uses in Counter(vertex.name for vertex in named).items():
        if uses > 1:
            raise PipelineError(
                f"the name {name!r} is used by {uses} steps; give each its own, or leave name= "
                "out of a fragment that is used more than once"
            )
    taken = {vertex.name for vertex in named}
    stateful = [v for v in graph if not v.operator.name and v.operator.stateful]
    stateless = [v for v in graph if not v.operator.name and not v.operator.stateful]
    if durable:
        _tell_apart(stateful, taken)
    for vertex in stateful + stateless:
        plain, number = vertex.name, 1
        while vertex.name in taken:
            number += 1
            vertex.name = f"{plain} #{number}"
        taken.add(vertex.name)


def _tell_apart(stateful: list[Vertex], taken: set[str]) -> None:
    """Steps with one default name are told apart by their readers, or else refused."""
    for vertex in _clashing(stateful, taken):
        if vertex.inputs:
            vertex.name += " of " + ", ".join(sorted(reader.name for reader in vertex.readers))
    for vertex in _clashing(stateful, taken):
        raise PipelineError(
            f"more than one step would be called {vertex.operator!r}, and a checkpoint could not "
            "tell whose state is whose; give each a name="
        )


def _clashing(vertices: list[Vertex], taken: set[str]) -> list[Vertex]:
    uses = Counter(vertex.name for vertex in vertices)
    return [vertex for vertex in vertices if uses[vertex.name] > 1 or vertex.name in taken]


def lambda_of(vertex: Vertex) -> dict[str, int]:
    """All lambdas have one name, so only code tells them apart. Each Python compiles its own."""
    function = vertex.operator.named_after
    while isinstance(function, partial):
        function = function.func
    if vertex.operator.name or getattr(function, "__name__", None) != "<lambda>":
        return {}
    return {sys.version.split()[0]: crc32(_spelled(getattr(function, "__code__", None)).encode())}


def _spelled(value: Any) -> str:
    """Without line numbers or the names of parameters, and alike in every process."""
    if isinstance(value, CodeType):
        return f"{value.co_code!r} {value.co_names} {list(map(_spelled, value.co_consts))}"
    return str(sorted(map(_spelled, value))) if isinstance(value, frozenset) else repr(value)
