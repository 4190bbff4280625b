"""`sp versions record`."""

from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from sp.cli.flags import flag
from sp.cli.folders import explained
from sp.errors import VersionError
from sp.terminal import printable
from sp.versions.gathering import Gathered, gather, matches_any
from sp.versions.records import Version
from sp.versions.registry import Registry


@click.command()
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@flag("--message", "-m", default="", help="What is new in it.")
@flag("--name", of="record", help="The pipeline's name. By default the script's.")
@flag("--include", "includes", metavar="PATTERN", multiple=True, help="Record these files too.")
@flag(
    "--exclude",
    "excludes",
    metavar="PATTERN",
    multiple=True,
    help="Use these files from the working copy.",
)
def record(
    script: Path, message: str, name: str | None, includes: Sequence[str], excludes: Sequence[str]
) -> None:
    """Record SCRIPT, its local modules and the files beside them as the next version.

    It prints the version, as in app@3. Without --include or --exclude, those of the last version
    apply. None of the script is run.
    """
    with explained():
        registry = Registry(name or _name_of(script))
        for pattern in includes:
            if not matches_any(pattern):
                raise VersionError(f"--include {pattern} matches no file that can be recorded")
        last = latest(registry)
        includes = includes or (last.includes if last else ())
        gathered = gather(script, includes, excludes or (last.excludes if last else ()), message)
        if last and not name and last.script != gathered.version.script:
            raise VersionError(
                f"{registry.name!r} is {last.script} so far; say --name {registry.name} if "
                f"{script} takes its place, or give that another --name"
            )
        with registry.changing() as index:
            last, number = latest(registry), max(index.versions, default=0)
            if is_new := not (last and _is_intact(registry, number) and _is_same(last, gathered)):
                number = registry.add(index, gathered.version, gathered.contents)
    for line in _notes(gathered) if is_new else ["nothing has changed since that version"]:
        click.echo(printable(line), err=True)
    click.echo(f"{registry.name}@{number}")


def _name_of(script: Path) -> str:
    return script.resolve().parent.name if script.stem == "__main__" else script.stem


def latest(registry: Registry) -> Version | None:
    index = registry.index() if registry.exists() else None
    return registry.version(index, max(index.versions)) if index and index.versions else None


def _is_intact(registry: Registry, number: int) -> bool:
    try:
        registry.verified(registry.index(), number)
    except VersionError:
        return False
    return True


def _is_same(last: Version, gathered: Gathered) -> bool:
    return last == msgspec.structs.replace(gathered.version, message=last.message, time=last.time)


def _notes(gathered: Gathered) -> list[str]:
    return [
        *(f"recorded  {name}" for name in gathered.version.files),
        *(f"linked    {name}: it stays in the working copy" for name in gathered.version.links),
        *(
            f"live      {name}: the script opens it from the working directory, not by __file__"
            for name in gathered.opened
        ),
    ]
