"""`sp explain`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sp.cli.flags import flag, script_and_arguments
from sp.cli.script import end_script, execute_until_start
from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.retrieval.plan import plan_of
from sp.retrieval.rendering import render
from sp.runs import start


@click.command()
@script_and_arguments
@flag("--format", "plan_format", type=click.Choice(["text", "mermaid", "json"]), default="text")
@flag("--allow-looks", is_flag=True, help="Let .fetch() and the like read, to get to sp.run.")
@flag("--workers", type=click.IntRange(0), help="Show where each step runs with so many workers.")
def explain(
    script: Path,
    arguments: tuple[str, ...],
    plan_format: str,
    allow_looks: bool,
    workers: int | None,
) -> None:
    """Show the steps of SCRIPT, their columns and what would be read, and run none of them.

    The script runs up to its first sp.run, .fetch(), .count() or the like. The exit status is 1 if
    a step names a column that is not there.
    """
    start.launcher = _Explainer(plan_format, allow_looks, workers)
    execute_until_start(script, arguments)


class _Explainer(start.Launcher):
    def __init__(self, format: str, allows_looks: bool, workers: int | None) -> None:
        self._format, self._allows_looks, self._workers = format, allows_looks, workers

    def adjust(
        self, options: start.RunOptions, folder_of: Callable[[start.RunOptions], Path | None]
    ) -> start.RunOptions:
        return options if self._workers is None else {**options, "workers": self._workers}

    def before_start(self, vertices: list[Vertex], options: Options) -> None:
        self._show(lambda: plan_of(vertices, options))

    def before_look(self, plan: Callable[[], Any]) -> None:
        if not self._allows_looks:
            self._show(plan)

    def _show(self, plan: Callable[[], Any]) -> None:
        def report() -> bool:
            click.echo(render(plan(), self._format))
            return True

        end_script(report)
