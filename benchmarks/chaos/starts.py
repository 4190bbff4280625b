"""What runs in the processes that are killed."""

import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import sp
from benchmarks.chaos.graphs import Graph, Traits
from sp import portable
from sp.engine import saved, threads
from sp.engine.lookup_tables import is_read_anew
from sp.runs import workers
from tests.cluster.threads import ThreadCrew

_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir", "os.truncate"}


class Mishap(NamedTuple):
    """`kind` is "gap", "file" or "time" for a kill, "stop" for a clean stop, or "none"."""

    kind: str = "none"
    #: The number of the gap or file operation, or the seconds of CPU.
    at: float = 0
    workers: int | None = None


class Moments(Counter[str]):
    """Counts a start's gaps and file operations, and ends it at the chosen one."""

    def __init__(self, mishap: Mishap) -> None:
        self._mishap = mishap
        #: The counts when the recovery had ended.
        self.recovered: dict[str, float] = {}

    def so_far(self) -> dict[str, float]:
        return {**self, "time": time.process_time()}

    def on_gap(self, gap: str) -> None:
        self._reach("gap")
        if gap == "acknowledged" and not self.recovered:
            self.recovered = self.so_far()
        if self._mishap.kind == "stop" and self["gap"] >= self._mishap.at:
            engine = threads.inside()
            if engine and not engine.member:
                engine.stop_requested.set()

    def on_audit(self, event: str, arguments: Any) -> None:
        if event in _FILE_EVENTS:
            self._reach("file")

    def _reach(self, kind: str) -> None:
        self[kind] += 1
        if (kind, self[kind]) == self._mishap[:2]:
            os.kill(os.getpid(), signal.SIGKILL)


def prepare(graph: Graph) -> Traits:
    for end in (*graph.sources, *(sink for sink, _ in graph.sinks)):
        end.prepare()
    return graph.traits


def start(graph: Graph, mishap: Mishap) -> dict[str, Any] | None:
    """Run to the end if the mishap allows, and give all that must not depend on mishaps."""
    workers.hire = ThreadCrew
    moments = Moments(mishap)
    sys.addaudithook(moments.on_audit)
    with sp.testing.on_gap(moments.on_gap):
        run = sp.run(
            graph.pipelines,
            name=graph.sources[0].place.label,
            checkpoint="state",
            on_error="dead_letter",
            workers=mishap.workers,
            **graph.options,
        )
        try:
            while run.live and not all([source.feed(run) for source in graph.sources]):  # noqa: C419
                time.sleep(0 if graph.has_journal else 0.003)
        except sp.RunError:
            if not run.engine.stop_requested.is_set():
                raise
        if not run.engine.stop_requested.is_set():
            run.finish()
        run.wait()
    if mishap.kind != "none":
        return None
    return {"moments": (moments.recovered, moments.so_far()), "outcome": _outcome(graph, run)}


def _outcome(graph: Graph, run: sp.Run) -> dict[str, Any]:
    found: dict[str, Any] = {}
    vertices = [node.vertex for node in run.engine.nodes.values()]
    if not any(is_read_anew(vertex, vertices) for vertex in vertices):  # Each start counts it.
        found |= {f"counts of {name}": counts for name, counts in run.report.items()}
        letters = ((each.step, each.reason, repr(each.data)) for each in run.dead_letters)
        found["dead letters"] = sorted(letters)
    for sink, is_ordered in graph.sinks:
        rows = [sorted(row.items()) if isinstance(row, dict) else row for row in sink.rows()]
        found[f"rows of {sink.name}"] = rows if is_ordered else sorted(rows)
    with saved.read(Path("state")) as folder:
        for name, entry in folder.steps.items():
            for scope in saved.scopes(entry):
                if scope.name == "state" and (items := list(folder.items(scope))):
                    found[f"state of {name}"] = {i.key: portable.unpack(i.packed) for i in items}
    return found
