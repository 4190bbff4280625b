"""Readers whose rows are only looked up, so that reading them again does no harm."""

from collections.abc import Iterable

from sp.engine.graph import Vertex
from sp.protocols import Reader, Step


def is_read_anew(vertex: Vertex, graph: Iterable[Vertex]) -> bool:
    """At each start, since it cannot tell what has changed."""
    reader = vertex.operator
    is_blind = isinstance(reader, Reader) and reader.external and reader.changes() == "unseen"
    return is_blind and is_only_looked_up(vertex, graph)


def is_only_looked_up(vertex: Vertex, vertices: Iterable[Vertex]) -> bool:
    """Whether its rows only make up tables that steps look into, where they replace the old."""
    graph, reached, is_used = list(vertices), {vertex}, False
    for each in graph:
        step = each.operator
        for index, (source, _) in enumerate(each.inputs):
            if source not in reached:
                continue
            if not isinstance(step, Step):
                return False
            if each.is_table(index):
                outputs = {o for later in graph for v, o in later.inputs if v is each}
                if not (source.is_bounded and step.only_looks_up(outputs)):
                    return False
                is_used = True
            elif step.stateful or step.own_partition:  # It would have the old rows too.
                return False
            else:
                reached.add(each)
    return is_used
