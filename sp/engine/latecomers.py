"""A scenario that is new or redefined on a continued run would miss what has been read."""

from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sp.engine.graph import Vertex

Entries = dict[str, dict[str, Any]]


class Past(NamedTuple):
    """A link at the folder's last checkpoint."""

    scenarios: frozenset[str]
    #: With those that it had before.
    ever: frozenset[str]


def definition(vertex: Vertex) -> dict[str, Any] | None:
    """What the manifest keeps of one of a link's scenarios."""
    if vertex.defines is None:
        return None
    return {
        "link": vertex.plain_name,
        "name": vertex.defines,
        "as": dict(vertex.operator.shape()),
        "rereads": vertex.rereads,
        "gone": list(vertex.gone),
    }


def saved_in(folder: Path | None) -> Entries:
    """The steps of the last checkpoint, before the run owns the folder."""
    from sp.engine import manifest
    from sp.storage.folder import LABEL
    from sp.storage.snapshot import snapshot

    if folder is None or not (folder / LABEL).exists():
        return {}
    with snapshot(folder) as taken:
        return dict(manifest.load(taken.store)["steps"])


def past_of(link: str, saved: Entries) -> Past:
    found = [each for entry in saved.values() if (each := entry.get("defines"))]
    found = [each for each in found if each["link"] == link]
    names = frozenset(each["name"] for each in found)
    return Past(names, names.union(*(each["gone"] for each in found)))


def sent_once(vertex: Vertex) -> list[Vertex]:
    return [source for source, output in vertex.inputs if not source.operator.resends(output)]


def unseen(
    graph: list[Vertex], saved: Entries, links: Collection[Vertex]
) -> Iterator[tuple[Vertex, int, Vertex]]:
    """One of these links, and the number of rows that its scenario lacks from which reader."""
    origins: dict[Vertex, dict[Vertex, None]] = {}
    for vertex in graph if links else ():
        late = [link for link in vertex.links if link in links]
        sources = sent_once(vertex)
        if not (late or vertex.is_bounded):
            # It still has the tables that it has loaded, for a stream's next rows.
            tables = vertex.tables
            sources = [each for each in sources if each not in tables or not each.is_bounded]
        origins[vertex] = {each: None for source in sources for each in origins[source]}
        if not vertex.inputs:
            origins[vertex][vertex] = None
        for link, origin in product(late, origins[vertex]):
            if rows := saved.get(origin.name, {}).get("counts", {}).get("rows_out"):
                yield link, rows, origin


def later_steps(graph: list[Vertex], links: Collection[Vertex]) -> dict[Vertex, list[Vertex]]:
    """For each of these links, itself and all that get its rows."""
    found: dict[Vertex, list[Vertex]] = {link: [] for link in links}
    after: dict[Vertex, set[Vertex]] = {}
    for vertex in graph if links else ():
        after[vertex] = {link for source, _ in vertex.inputs for link in after[source]}
        after[vertex].update([vertex] if vertex in found else ())
        for link in after[vertex]:
            found[link].append(vertex)
    return found


def missed_input(graph: list[Vertex], saved: Entries) -> dict[str, list[str]]:
    """For each reader that has given rows, the scenarios whose results would be wrong without."""
    late = {link: problem for link in graph if link.defines and (problem := _novelty(link, saved))}
    found: dict[str, dict[str, None]] = {}
    steps = later_steps(graph, late)
    for link, rows, origin in unseen(graph, saved, late):
        may_begin_here = link.from_now or not any(map(remembers, steps[link]))
        if origin.is_bounded or link.name in saved or not may_begin_here:
            line = f"{late[link]}, and would miss the {rows:,} rows that {origin.name!r} "
            line += (
                f"has given, as {link.obstacle}"
                if link.obstacle and origin.is_bounded
                else "has given"
            )
            line += f": {_ways_out(link, saved, origin.is_bounded)}"
            found.setdefault(origin.name, {})[line] = None
    return {name: list(lines) for name, lines in found.items()}


def remembers(step: Vertex) -> bool:
    return step.operator.stateful and step.operator.gives_output


def _novelty(link: Vertex, saved: Entries) -> str | None:
    was, now = saved.get(link.name, {}).get("defines"), link.operator.shape()
    if was is None:
        return f"the scenario {link.scenario!r} is new"
    if changed := [option for option in now if was["as"].get(option) != now[option]]:
        option = changed[0]
        return (
            f"the scenario {link.scenario!r} had {option}={was['as'].get(option)!r}, now has "
            f"{now[option]!r}"
        )
    return None


def _ways_out(link: Vertex, saved: Entries, is_bounded: bool) -> str:
    ways = ["start over with fresh=True"]
    if link.name not in saved:
        ways.append("leave it out with take_new=False on the link")
    if not is_bounded:
        drop = f' and sp.upgrade.drop("[{link.defines}]")' * (link.name in saved)
        ways.append(f"let it begin here with from_now=True on the link{drop}")
    return ", or ".join(ways)
