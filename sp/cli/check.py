"""`sp check`."""

from __future__ import annotations

from pathlib import Path

import click

from sp.cli import shown
from sp.cli.flags import flag, script_and_arguments
from sp.cli.rehearsal import Described, Rehearsal
from sp.engine import manifest
from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.errors import CheckpointError
from sp.params import changes, hide
from sp.runs import history, start
from sp.storage.folder import has_state


@click.command()
@script_and_arguments
@flag(
    "--checkpoint",
    type=click.Path(file_okay=False, resolve_path=True),
    help="The folder, if it is not the script's own.",
)
@flag("--fresh", is_flag=True, hidden=True)  # So that an SP_FRESH that is left over shows here.
def check(script: Path, arguments: tuple[str, ...], checkpoint: str | None, fresh: bool) -> None:
    """Say what a start of SCRIPT would make of the stored state, and change nothing.

    None of its runs is started. The exit status is 0 if they would go ahead and all state loads.
    """
    flags: start.RunOptions = {"checkpoint": checkpoint} if checkpoint else {}
    Rehearsal({**flags, "fresh": True} if fresh else flags, _judge).execute(script, arguments)


def _judge(runs: list[Described]) -> bool:
    vertices, first = runs[0]
    # If no run has state, the report says where it was looked for.
    presumed = Described(vertices, first._replace(folder=history.home_of(first)))
    kept = [run for run in runs if has_state(run.options.folder)] or [presumed]
    fits = [report(*run) for run in kept]
    return all(fits)


def report(vertices: list[Vertex], options: Options) -> bool:
    from sp.engine import saved
    from sp.engine.dry_run import DryRun

    assert options.folder is not None
    with saved.read(options.folder, options.backup) as found:
        if options.fresh:
            raise CheckpointError(f"fresh=True would discard all state in {options.folder}")
        dry_run = DryRun(found, vertices, options.upgrades)
        verdicts = list(dry_run.verdicts())
    click.echo(f"checkpoint {found.checkpoint} of {options.folder}")
    rows = [[v.name, v.outcome, v.entries, v.pickled, v.failed] for v in verdicts]
    click.echo(shown.table([["step", "state", "entries", "pickled", "failing"], *rows]))
    if dry_run.due:
        click.echo(f"upgrades to apply: {', '.join(dry_run.due)}")
    for change in changes.between(found.manifest.get("params", {}), options.params):
        click.echo(shown.printable(change))
    problems = [problem for verdict in verdicts for problem in verdict.problems]
    for problem in problems:
        click.echo(f"  - {shown.printable(hide(problem))}")
    if dry_run.misfits:
        click.echo(f"A start would be refused. {manifest.WAYS_OUT}")
    else:
        click.echo("Not all state would load." if problems else "The pipeline fits its folder.")
    return not problems
