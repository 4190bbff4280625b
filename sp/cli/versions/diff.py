"""`sp versions diff`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from sp.cli import choosing
from sp.cli.flags import flag, param_flag
from sp.cli.folders import explained
from sp.cli.versions import probe
from sp.terminal import printable
from sp.versions import comparing
from sp.versions.gathering import gather
from sp.versions.staging import Staged

_COLORS = {"+": "green", "-": "red", "~": "yellow", "@": "cyan"}


class _Side(NamedTuple):
    label: str
    script: Path
    staged: Staged | None


@click.command()
@click.argument("old")
@click.argument("new")
@click.argument("arguments", nargs=-1)
@param_flag
@flag("--no-graph", is_flag=True, help="Compare the source alone, and run none of it.")
def diff(
    old: str, new: str, arguments: Sequence[str], params: dict[str, str], no_graph: bool
) -> None:
    """Show what differs between OLD and NEW, in the source and in the graph.

    Each is a version, as in app@3 or app@production, or a script. For the graph, each is
    executed as by sp check.
    """
    before, after = _Side(old, *choosing.found(old)), _Side(new, *choosing.found(new))
    with explained():
        files = _files(before, after), _files(after, before)
        _section("Source", list(comparing.source_changes(*files, (old, new))))
        if not no_graph:
            steps = (
                _steps(before, after, params, arguments),
                _steps(after, before, params, arguments),
            )
            click.echo()
            _section("Graph", list(comparing.graph_changes(*steps)))


def _section(title: str, lines: list[str]) -> None:
    click.secho(f"{title}:" if lines else f"{title}: no change", bold=True)
    for line in lines:
        click.secho("\t".join(map(printable, line.split("\t"))), fg=_COLORS.get(line[:1]))


def _files(side: _Side, other: _Side) -> dict[str, bytes]:
    if staged := side.staged:
        return {name: (staged.files / name).read_bytes() for name in staged.recorded.files}
    like = other.staged.recorded if other.staged else None
    gathered = gather(side.script, like.includes if like else (), like.excludes if like else (), "")
    return {name: content for name, (content, _) in gathered.contents.items()}


def _steps(
    side: _Side, other: _Side, params: dict[str, str], arguments: Sequence[str]
) -> dict[str, comparing.Step]:
    """A side that is no stage takes the other's parameters, as it would if it were promoted."""
    moves = [each.staged.move for each in (side, other) if each.staged and each.staged.move]
    given = (moves[0].params if moves else {}) | params
    own, others = ({p.name for p in choosing.declared(s.script, s.staged)} for s in (side, other))
    given = {name: text for name, text in given.items() if name in own or name not in others}
    request = probe.Request(str(side.script), None, given, arguments)
    if side.staged:
        request.script, request.number = side.staged.registry.name, side.staged.number
    if isinstance(answer := probe.ask(request), str):
        raise click.ClickException(printable(f"{side.label} describes no graph: {answer}"))
    return answer.steps
