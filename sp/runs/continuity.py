"""Whether a scheduled run carries on from a checkpoint folder, if nobody has said.

A folder is right for a job that adds what is new. One that rebuilds its output would instead add
to it, and one that reads a whole table would read nothing more.
"""

from typing import Literal

from sp.engine.graph import Vertex
from sp.engine.lookup_tables import is_read_anew
from sp.errors import PipelineError
from sp.protocols import Reader, Writer

#: What a writer's output asks for. One that "prefers" is right the other way too.
Need = Literal["folder", "none", "prefers folder", "prefers none"]
_SAY_SO = "say which is meant with checkpoint=True or checkpoint=False in sp.run"


def carries_on(graph: list[Vertex], is_dated: bool) -> bool:
    """`is_dated` is whether a parameter has the run's time, so that its globs may have it too."""
    needs = {v: _need(v, v.operator, is_dated) for v in graph if isinstance(v.operator, Writer)}
    first = {need: vertex.operator for vertex, need in reversed(needs.items())}
    if "folder" in first and "none" in first:
        raise PipelineError(
            f"{first['folder']!r} should get only what is new on each scheduled run, but "
            f"{first['none']!r} needs all the input again; give them an sp.run each, or {_SAY_SO}"
        )
    wanted = "folder" in first or ("prefers folder" in first and "none" not in first)
    for vertex in graph if wanted else ():
        reader = vertex.operator
        is_blind = isinstance(reader, Reader) and reader.external and reader.changes() == "unseen"
        if is_blind and not is_read_anew(vertex, graph):
            raise PipelineError(
                f"this scheduled run carries on from the last, so {reader!r} would be read only "
                "once; give it a bookmark=, look it up in a left or inner join with no step before "
                f"that keeps state, or {_SAY_SO}"
            )
        if is_blind and _tables_after(vertex, graph) > 1:
            raise PipelineError(
                "this scheduled run carries on from the last, so a later join would go on using "
                f"what was joined to the old rows of {reader!r}; join the left rows to each table "
                f"in turn, or {_SAY_SO}"
            )
    return wanted


def _tables_after(reader: Vertex, graph: list[Vertex]) -> int:
    """The most joins' tables that its rows pass through on one way."""
    counts = {reader: 0}
    for each in graph:
        for index, (source, _) in enumerate(each.inputs):
            if source in counts:
                is_table = index > 0 and each.is_table(index) and source.is_bounded
                counts[each] = max(counts.get(each, 0), counts[source] + is_table)
    return max(counts.values())


def _need(vertex: Vertex, writer: Writer, is_dated: bool) -> Need:
    upstream = _upstream(vertex)
    changes = {each.operator.changes() for each in upstream if isinstance(each.operator, Reader)}
    has_totals = any(map(_gives_totals, upstream))
    replaces = "always" if writer.purge else writer.replaces()
    is_kept = writer.stateful  # Unlike the console and variables.
    if "bookmark" in changes:
        if has_totals and replaces != "never":
            raise PipelineError(
                f"with a bookmark, each scheduled run would add its totals to those in {writer!r}; "
                f"drop the bookmark, upsert the totals into a database, or {_SAY_SO}"
            )
        return "folder"
    only_grows = "added" in changes and not is_dated
    if changes <= {"unseen"} or (has_totals and not only_grows):
        return "none" if is_kept else "prefers none"
    if replaces == "never":
        return "folder" if is_kept else "prefers folder"
    if replaces == "always" or any(map(_regroups, upstream)):
        return "none"
    return "prefers folder" if only_grows else "prefers none"


def _upstream(vertex: Vertex) -> list[Vertex]:
    """Where its rows come from. A table that a join looks into is kept current by the join."""
    found = [vertex]
    for each in found:
        sources = (source for n, (source, _) in enumerate(each.inputs) if not each.is_table(n))
        found += [source for source in sources if source not in found]
    return found[1:]


def _gives_totals(vertex: Vertex) -> bool:
    """Of all the runs so far, as opposed to those of a window."""
    step = vertex.operator
    if step.kind == "reduce":
        return not any(each.operator.own_partition for each in _upstream(vertex))
    return step.cumulative and step.stateful


def _regroups(vertex: Vertex) -> bool:
    """Whether the result of all rows is not that of the old ones followed by that of the new."""
    step = vertex.operator
    return step.own_partition or getattr(step, "needs_all_rows", False)
