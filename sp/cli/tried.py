"""The process in which `sp console` loads a script, or gives it a test run."""

import json
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

import click

import sp
from sp import previews, tracebacks
from sp.cli.flags import script_and_arguments
from sp.cli.script import execute
from sp.console import logs, stored
from sp.console.drawing import drawing, pairs
from sp.console.script import stamp
from sp.console.source import Json
from sp.console.trial import Task
from sp.engine import watching
from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.errors import EndOfTest
from sp.retrieval.plan import outline_of, plan_of
from sp.runs import history, start
from sp.runs.handle import Run

_ROWS = 100


class _Trying(start.Launcher):
    """Ends the process at the first `sp.run`, or at the end of it if that is a test."""

    def __init__(self, task: Task, answer: Path) -> None:
        self._task, self._answer = task, answer
        self.run: Run | None = None

    def adjust(self, options: start.RunOptions, folder_of: object) -> start.RunOptions:
        return cast(start.RunOptions, {**options, "test": False, **self._task.flags})

    def before_start(self, vertices: list[Vertex], options: Options) -> None:
        if not options.test:
            self.end(partial(_drawn, vertices, options))

    def on_start(self, run: Run) -> None:
        self.run = self.run or run
        if run is self.run:
            run.on_end.append(lambda: self.end(partial(_tested, run)))

    def end(self, report: Callable[[], Json], error: BaseException | None = None) -> NoReturn:
        try:
            result = report()
        except Exception as failure:
            result, error = {}, error or failure
        if error is not None:
            result["error"] = history.located_text(error)
        result["logs"] = logs.kept().latest(self.run.name if self.run else None, None)
        result["files"] = {path: stamp(path) for path in _sources(error)}
        (draft := self._answer.with_suffix(".new")).write_text(json.dumps(result))
        draft.rename(self._answer)
        sys.stdout.flush()
        os._exit(0)  # Not an exception, on which the script's `finally` blocks would act.


def _drawn(vertices: list[Vertex], options: Options) -> Json:
    result: Json = {"home": str(history.home_of(options))}
    try:
        plan = plan_of(vertices, options)
    except Exception as error:  # As for a column that is not there. The graph helps to find it.
        plan, result["error"] = outline_of(vertices, options), history.located_text(error)
    return result | {"graph": drawing(plan, vertices)["nodes"]}


def _tested(run: Run) -> Json:
    engine = run.engine
    result: Json = {"nodes": watching.reading(engine)["nodes"], "rows": {}, "seen": {}}
    for name, node in engine.nodes.items():
        outputs = {
            output: previews.rows_of(edge.sample.rows(), 0, _ROWS) if edge.sample else []
            for output, edge in watching.shown_edges(node).items()
        }
        result["rows"][name] = [[o, [[None, row] for row in rows]] for o, rows in outputs.items()]
        if outputs[None]:
            result["seen"][name] = pairs(previews.columns_in(outputs[None]))
    letters = engine.dead_letters.numbered(0, None, stored.MOST_LETTERS)
    result["letters"] = [stored.letter(*pair) for pair in letters]
    return result | ({"error": history.located_text(engine.error)} if engine.error else {})


def _sources(error: BaseException | None) -> set[str]:
    """The user's modules, also one that failed to load."""
    paths: list[Any] = [
        vars(m).get("__file__") for m in list(sys.modules.values()) if _is_module(m)
    ]
    paths += [frame.filename for frame in tracebacks.frames_of(error)]
    paths += [error.filename] if isinstance(error, SyntaxError) else []
    return {path for path in paths if isinstance(path, str) and tracebacks.is_users(path)}


def _is_module(value: object) -> bool:
    return type(value) is type(sys)


@click.command()
@script_and_arguments
def _load(script: Path, arguments: tuple[str, ...]) -> None:
    with suppress(SystemExit, EndOfTest):
        execute(script, arguments)


def main() -> None:
    fields, answer = json.load(sys.stdin)
    task = Task(*fields)
    signal.alarm(math.ceil(task.seconds) + 5)  # In case the console itself has been killed.
    logs.kept().listen(task.seconds)
    start.launcher = trying = _Trying(task, Path(answer))
    sys.dont_write_bytecode = True  # A cache would miss a second save within a second.
    name = Path(task.script).name
    failure: Exception = sp.RunError(f"{name} ended without calling sp.run(...)")
    try:
        with _load.make_context("console", task.command_line) as context:
            _load.invoke(context)
    except Exception as error:
        failure = error
        if trying.run:  # As from a publish.
            trying.run.engine.abort(error)
    if trying.run:
        trying.run.engine.done.wait()
    trying.end(dict, failure)


if __name__ == "__main__":
    main()
