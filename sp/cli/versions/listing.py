"""`sp versions list` and `show`."""

from datetime import datetime
from typing import Any

import click
import msgspec

from sp.cli.flags import flag
from sp.cli.folders import explained
from sp.terminal import printable, table
from sp.versions import registry
from sp.versions.records import STAGES
from sp.versions.registry import Registry
from sp.versions.staging import Staged, parsed


@click.command("list")
@click.argument("name", required=False)
@flag("--json", "as_json", is_flag=True, help="Print JSON Lines, one for each pipeline.")
def list_versions(name: str | None, as_json: bool) -> None:
    """Show the versions of NAME and its promotions, or the versions of every pipeline."""
    with explained():
        found = [_summary(Registry(each)) for each in ([name] if name else registry.names())]
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(found), nl=False)
        return
    rows = [
        [f"{each['name']}@{v['number']}", ", ".join(v["stages"]), _time(v["time"]), v["message"]]
        for each in found
        for v in each["versions"]
    ]
    if not rows:
        click.echo("There are no versions yet; `sp versions record SCRIPT` makes the first.")
        return
    click.echo(table([["version", "stage", "recorded (UTC)", "message"], *rows]))
    if name and (moves := found[0]["moves"]):
        rows = [
            [_time(m.time), m.action, m.stage, f"{name}@{m.version}", _pairs(m.params)]
            for m in moves
        ]
        click.echo("\n" + table([["time (UTC)", "action", "stage", "to", "parameters"], *rows]))


def _summary(of: Registry) -> dict[str, Any]:
    index = of.index()
    held = {stage: move.version for stage in STAGES for move in index.promoted(stage)}
    versions = [
        {
            "number": number,
            "stages": [stage for stage in held if held[stage] == number],
            **msgspec.structs.asdict(of.version(index, number)),
        }
        for number in index.versions
    ]
    return {"name": of.name, "versions": versions, "moves": index.moves}


@click.command()
@click.argument("version")
def show(version: str) -> None:
    """Verify VERSION, such as app@3 or app@production, and show what it has."""
    with explained():
        staged = Staged.of(*parsed(version))
    recorded, params = staged.recorded, staged.move.params if staged.move else {}
    facts = [
        ("version", f"{staged.version}, verified"),
        ("recorded", f"{_time(recorded.time)} UTC"),
        ("message", recorded.message),
        ("parameters", _pairs(params)),
        ("state", staged.folder),
        ("source", str(staged.files)),
        ("script", recorded.script),
        *(("file", name) for name in recorded.files if name != recorded.script),
        *(("link", name) for name in recorded.links),
    ]
    for title, fact in facts:
        if fact:
            click.echo(printable(f"{title:<11} {fact}"))


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def _pairs(params: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())
