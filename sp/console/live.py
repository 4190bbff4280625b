"""The runs of this process."""

from dataclasses import replace
from functools import partial
from time import monotonic, time

from sp.console import folder, holdings, logs, past, stored
from sp.console.drawing import drawing, pairs
from sp.console.source import Json, Query
from sp.engine import manifest, watching
from sp.engine.core import Engine
from sp.engine.letter_requests import Work
from sp.engine.step_node import StepNode
from sp.portable import stand_ins
from sp.retrieval.plan import outline_of
from sp.runs import history, registry
from sp.runs.handle import Run
from sp.runs.start import script_name
from sp.service import lookups
from sp.service.exchange import Refusal

#: How far back one node's letters are looked for among those of others.
_MOST_SEARCHED = 2000


class Live:
    def status(self, query: Query) -> Json:
        if (run := _chosen(query)) is None:
            return {"mode": "live", "phase": "waiting", "graph": None}
        engine, entry = run.engine, run.recording.entry
        logs.kept().listen()
        status: Json = {
            "mode": "live",
            "name": run.name,
            "graph": entry.id,
            "runs": [[each.recording.entry.id, each.name] for each in _runs()],
            "phase": _phase(engine),
            "error": engine.error and history.error_text(engine.error),
            "folder": run.folder and str(run.folder),
            "started": entry.started,
            "uptime": time() - entry.started,
            "progress": run.progress,
            "clock": monotonic(),
            **watching.reading(engine),
        }
        totals = {name: node["counts"] for name, node in status["nodes"].items()}
        for name, counts in history.own_counts(totals, run.recording.before).items():
            status["nodes"][name]["counts"] = counts
        if "columns" in query:
            status["seen"] = {n: pairs(seen) for n, seen in watching.seen_columns(engine).items()}
        if query.get("rows") in engine.nodes:
            status["rows"] = list(watching.recent_rows(engine, query["rows"]).items())
        if "logs" in query:
            status["logs"] = logs.kept().latest(run.name, query["logs"] or None)
        return status

    def graph(self, query: Query) -> Json:
        engine = _run(query).engine
        vertices = [node.vertex for node in engine.nodes.values()]
        return drawing(outline_of(vertices, engine.options), vertices)

    def history(self, query: Query) -> Json:
        run = _run(query)
        own = run.recording.entry
        if run.live:
            totals = {name: counts.as_dict() for name, counts in run.report.items()}
            own = replace(own, counts=history.own_counts(totals, run.recording.before))
        kept = past.entries(run.recording.home, script_name() + run.engine.options.stage_suffix)
        others = [entry for entry in kept if entry.id != own.id]
        found = sorted([own, *others], key=lambda entry: entry.id, reverse=True)
        return past.answer(found, [reader.name for reader in run.engine.readers], query)

    def state(self, query: Query) -> Json:
        run = _run(query)
        if not run.engine.started.is_set():
            raise Refusal(503, "the run is not ready yet")
        node = run.engine.nodes.get(query["node"])
        if isinstance(node, StepNode) and node.operator.stateful:
            has_own = node.handle.slots is not None
            # Only a commit makes such a step put all that it holds in its state.
            if run.folder and holdings.is_needed(node.operator.kind, has_own):
                return folder.state(run.folder, query, run.engine.options.backup)
            if not has_own:
                raise Refusal(404, "this step is read from a checkpoint, and the run has no folder")
        op, _ = lookups.slots_of({"name": query["node"], "run": run})
        keys = op.node.some_keys(stored.MOST_KEYS)
        packed = lookups.packed_state(op, stored.key_query(query))
        return {"keys": stored.key_texts(keys), "value": stored.value(packed)}

    def letters(self, query: Query) -> Json:
        engine = _run(query).engine
        letters, found = engine.dead_letters, list[Json]()
        stop = below = letters.next_number
        first = max(letters.first_number, below - _MOST_SEARCHED)
        while stop > first and len(found) < stored.MOST_LETTERS:
            start = max(stop - stored.MOST_LETTERS, first)
            page = engine.look(partial(letters.numbered, start, stop, stop - start))
            chosen = [(n, each) for n, each in page if query.get("node") in (None, each.step)]
            found += [stored.letter(*pair) for pair in reversed(chosen)]
            stop = start
        return {
            "letters": found[: stored.MOST_LETTERS],
            "below": below,
            "has_more": stop > letters.first_number or len(found) > stored.MOST_LETTERS,
            "can_replay": engine.running and not engine.closed,
        }

    def replay(self, query: Query) -> Json:
        engine = _run(query).engine
        if not engine.running:
            raise Refusal(503, "the run is not ready yet")
        saved = engine.look(lambda: manifest.load(engine.folder.store, stand_ins.always))
        work = Work(engine, stored.replay_request(query, engine.folder.identity, saved["upgrades"]))
        while engine.visit(work.advance):
            pass
        return dict(work.outcome)

    def test(self, query: Query) -> Json:
        raise Refusal(404, "a test run is for `sp console SCRIPT`")


def _runs() -> list[Run]:
    """Endless ones first: a batch job may come and go beside them."""
    runs = sorted(registry.live, key=lambda run: run.engine.bounded)
    return runs + [run for run in [registry.latest] if run and run not in runs]


def _chosen(query: Query) -> Run | None:
    runs = _runs()
    asked_for = (run for run in runs if run.recording.entry.id == query.get("run"))
    return next(asked_for, runs[0] if runs else None)


def _run(query: Query) -> Run:
    """Never another in place of one that has gone, whose letters have other numbers."""
    run = _chosen(query)
    if run is None or query.get("run") not in (None, run.recording.entry.id):
        raise Refusal(404, "the run has gone")
    return run


def _phase(engine: Engine) -> str:
    if engine.closed:
        return history.outcome_of(engine)
    if engine.stop_requested.is_set():
        return "stopping"
    return "running" if engine.running else "starting"
