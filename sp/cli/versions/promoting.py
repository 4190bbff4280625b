"""`sp versions promote` and `rollback`."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import click
import msgspec

from sp.cli import choosing
from sp.cli.flags import flag, param_flag
from sp.cli.folders import explained
from sp.cli.versions import probe
from sp.errors import VersionError
from sp.params.values import variable_of
from sp.storage.lock import is_owned
from sp.suggestions import nearest
from sp.terminal import printable
from sp.versions import outputs
from sp.versions.records import STAGES, Index, Move, Stage
from sp.versions.registry import Registry
from sp.versions.staging import Staged, parsed


def _checked(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        flag("--leave-state", is_flag=True, help="Go ahead although it has another folder."),
        flag(
            "--checkpoint",
            type=click.Path(file_okay=False, resolve_path=True),
            help="As for sp run. The stage remembers it.",
        ),
        click.argument("arguments", nargs=-1),
        click.argument("stage", type=click.Choice(STAGES)),
    ):
        command = decorate(command)
    return command


@click.command()
@click.argument("version")
@_checked
@param_flag
@flag("--unset", metavar="NAME", multiple=True, help="Forget one of the stage's parameters.")
@flag("--same-outputs", is_flag=True, help="Let staging write where production does.")
def promote(
    version: str,
    stage: Stage,
    params: dict[str, str],
    unset: Sequence[str],
    same_outputs: bool,
    **checking: Any,
) -> None:
    """Put VERSION, such as app@3 or app@staging, in a stage, if it fits that stage's state.

    The stage keeps its own parameters, with any that --param adds. ARGUMENTS and SP_PARAM_
    variables reach the script for the check alone.
    """
    with explained():
        staged = Staged.of(*parsed(version))
        standing = staged.index.promoted(stage)
        kept = dict(standing[-1].params) if standing else {}
        for name in unset:
            if kept.pop(name, None) is None:
                raise VersionError(f"{stage} has no parameter {name!r}{nearest(name, kept)}")
        for each in choosing.declared(staged.script, staged):
            if each.secret and each.name in params:
                raise probe.secret_refused(each.name)
        for name, text in params.items():
            if re.search(r"://[^/:@]*:(?!\d+/)[^@]*@", text):
                raise VersionError(
                    f"a stage cannot store the password in {name!r}; keep the URL as a connection, "
                    "and take that connection's name from the parameter"
                )
        move = Move("promote", stage, staged.number, kept | params, same_outputs)
        _move(staged.registry, staged.index, move, **checking)


@click.command()
@click.argument("name")
@_checked
def rollback(name: str, stage: Stage, **checking: Any) -> None:
    """Undo a stage's last promotion, if the version before it fits the state as it is now."""
    with explained():
        index = (registry := Registry(name)).index()
        if len(standing := index.promoted(stage)) < 2:
            raise VersionError(f"{name} has no earlier promotion to {stage} to go back to")
        to = standing[-2]
        move = Move("rollback", stage, to.version, to.params, to.same_outputs)
        _move(registry, index, move, **checking)


def _move(
    registry: Registry,
    seen: Index,
    move: Move,
    arguments: Sequence[str],
    checkpoint: str | None,
    leave_state: bool,
) -> None:
    """The check holds no lock, as it may take long and a start must not wait for it."""
    version, standing = f"{registry.name}@{move.version}", seen.promoted(move.stage)
    registry.verified(seen, move.version)
    request = probe.Request(registry.name, move.version, {}, arguments)
    taken = _taken(seen, request) if move.stage == "staging" and not move.same_outputs else []
    request = msgspec.structs.replace(
        request, move=move, checkpoint=checkpoint, leaves_state=leave_state, taken=taken
    )
    if isinstance(answer := probe.ask(request), str) or not (place := answer.place):
        stays = f"stays at {registry.name}@{standing[-1].version}" if standing else "stays empty"
        advice = _about_unset(Staged(registry, seen, move.version, move))
        raise VersionError(f"{version} has failed its check, so {move.stage} {stays}{advice}")
    with registry.changing() as index:
        if _moves_of(index, move.stage) != _moves_of(seen, move.stage):
            raise VersionError(f"another command has changed {move.stage} meanwhile; try again")
        # Promoting twice must not take two rollbacks to undo.
        if not (move.action == "promote" and standing and _gives_the_same(standing[-1], move)):
            index.moves.append(move)
        index.places[move.stage] = place
        if move.stage == "production":
            index.outputs = outputs.latest(index.outputs, answer.outputs)
    for output in answer.outputs:
        click.echo(printable(f"{move.stage} writes to {output}"))
    for name, text in move.params.items():
        click.echo(printable(f"{move.stage} starts with {name}={text} from now on"))
    click.echo(f"{move.stage} is now {version}")
    if (folder := registry.located(place.folder)) and is_owned(folder):
        click.echo(f"The live run goes on as it is. Restart it as {registry.name}@{move.stage}.")


def _about_unset(staged: Staged) -> str:
    """The script's own advice is --param, which here would fix a nightly job's day for good."""
    required = [p.name for p in choosing.declared(staged.script, staged) if p.default is None]
    variables = [variable_of(name) for name in required if name not in staged.params()]
    if unset := [variable for variable in variables if variable not in os.environ]:
        return f". Set {' and '.join(unset)} for the check alone; --param would store the value"
    return ""


def _taken(index: Index, plain: probe.Request) -> list[str]:
    """What production has written to, and what this version would if it were there."""
    params = standing[-1].params if (standing := index.promoted("production")) else {}
    answer = probe.ask(msgspec.structs.replace(plain, params=params))
    return index.outputs + ([] if isinstance(answer, str) else answer.outputs)


def _moves_of(index: Index, stage: Stage) -> list[Move]:
    return [move for move in index.moves if move.stage == stage]


def _gives_the_same(one: Move, other: Move) -> bool:
    return msgspec.structs.replace(one, time=other.time) == other
