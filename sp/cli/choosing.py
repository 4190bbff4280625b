"""From SCRIPT, as it was typed, to a file to execute and the parameters to execute it with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sp.cli.folders import explained
from sp.params import values
from sp.runs import origin
from sp.terminal import printable

if TYPE_CHECKING:
    from sp.params.listing import Listed
    from sp.versions.staging import Staged


def found(script: str) -> tuple[Path, Staged | None]:
    if "@" in script and not Path(script).is_file():
        from sp.versions.staging import REFERENCE, Staged

        if reference := REFERENCE.fullmatch(script):
            with explained():
                staged = Staged.of(*reference.groups())
            return staged.script, staged
    if not (path := Path(script)).is_file():
        raise click.BadParameter(f"there is no file {script!r}", param_hint="'SCRIPT'")
    for folder in path.resolve().parents:
        if folder.name == "files" and (folder.parent / "version.json").exists():
            # It would go unverified, and on production's state whatever its stage.
            version = f"{folder.parent.parent.name}@{folder.parent.name}"
            raise click.UsageError(f"{script} is part of a version; name that, as in {version}")
    return path, None


@contextmanager
def entered(script: str, params: dict[str, str], given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the command's arguments, with what a stage remembers filled in."""
    path, staged = found(script)
    given = {**given, "script": path}
    if staged:
        staged.flag = given.get("checkpoint") or staged.flag
        staged.same_outputs |= given.get("same_outputs", False)
        if "checkpoint" in given and not given.get("no_checkpoint"):
            given["checkpoint"] = staged.flag
    enter(path, staged, params)
    try:
        yield given
    finally:
        origin.current = origin.Origin()
        values.supply({})


def enter(path: Path, staged: Staged | None, params: dict[str, str]) -> None:
    flags = {name: values.Given(text, values.FLAG) for name, text in params.items()}
    values.supply((staged.params() if staged else {}) | flags, cache(partial(_names, path, staged)))
    if staged:
        staged.enter()


def declared(path: Path, staged: Staged | None) -> list[Listed]:
    from sp.params.listing import listed
    from sp.versions.source import Source

    source = Source(path, staged.files if staged else None)
    for name in staged.recorded.files if staged else ():
        if name.endswith(".py"):
            source.add(source.root / name)
    return listed(source.modules.values())


def _names(path: Path, staged: Staged | None) -> list[str]:
    return [each.name for each in declared(path, staged)]


def show_help(context: click.Context) -> None:
    formatter = context.make_formatter()
    context.command.format_help(context, formatter)
    if script := context.params.get("script"):
        path, staged = found(script)
        with explained():
            rows = [_row(each, staged) for each in declared(path, staged)]
        with formatter.section(f"Parameters of {script}"):
            formatter.write_dl(rows or [("none", "")])
    click.echo(formatter.getvalue(), nl=False)
    context.exit()


def _row(listed: Listed, staged: Staged | None) -> tuple[str, str]:
    in_stage = staged.params().get(listed.name) if staged else None
    notes = [
        listed.choices and f"one of: {listed.choices}",
        "required" if listed.default is None else f"default: {listed.default}",
        in_stage and f"in {in_stage.source}: {in_stage.value}",
        listed.secret and "secret",
        f"env var: {values.variable_of(listed.name)}",
    ]
    text = f"{' '.join(listed.help.split())}  [{'; '.join(note for note in notes if note)}]"
    usage = f"--param {listed.name}={(listed.type or 'value').upper()}"
    return printable(usage), printable(text.strip())
