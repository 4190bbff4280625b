"""`sp backup` and `sp restore`."""

from __future__ import annotations

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from sp.cli import folders
from sp.cli.flags import flag

if TYPE_CHECKING:
    from sp.stores import Address

_connection_flag = flag("--connection", metavar="NAME", help="The connection that reaches it.")


@click.command()
@click.argument("target")
@folders.folder_flag
@flag("--replace", of="backup", is_flag=True, help="Replace a file of that name.")
@_connection_flag
def backup(target: str, checkpoint: Path, replace: bool, connection: str | None) -> None:
    """Copy the last checkpoint, its journal and its unpublished output to the tar file TARGET.

    The run may be live. TARGET may be a URL, or - for standard output.
    """
    from sp.storage.backup import write

    with (
        folders.reading(checkpoint) as saved,
        folders.writing(target, replace, connection) as file,
    ):
        if file.isatty():
            raise click.UsageError("a backup cannot go to a terminal")
        saved.store.verify()
        entries = sum(1 for _ in saved.journal())
        write(saved.snapshot, saved.unpublished(), file)
    click.echo(f"backed up checkpoint {saved.checkpoint}; journal entries: {entries:,}", err=True)


@click.command()
@click.argument("source")
@flag(
    "--checkpoint",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    callback=folders.or_a_stages,
    help="The folder to restore into, or a stage such as app@staging.",
)
@flag("--replace", of="restore", is_flag=True, help="Discard the checkpoint that the folder has.")
@_connection_flag
def restore(source: str, checkpoint: Path, replace: bool, connection: str | None) -> None:
    """Make a checkpoint folder from the backup SOURCE.

    That is a tar file, its URL, - for standard input, or where `sp run --backup` keeps one.
    """
    with folders.explained():
        _restore(source, connection, checkpoint, replace)
    with folders.reading(checkpoint) as saved:
        click.echo(f"restored checkpoint {saved.checkpoint} into {checkpoint}", err=True)


def _restore(source: str, connection: str | None, checkpoint: Path, replace: bool) -> None:
    from sp.cli import objects
    from sp.runs.backups import where
    from sp.storage.backup import restore, unpack
    from sp.storage.kept import fetching
    from sp.storage.kept.place import Place

    found = where(source, None, connection)
    if isinstance(found, Path) and (source == "-" or not found.is_dir()):
        with click.open_file(source, "rb") as file:
            return restore(partial(unpack, file), checkpoint, replace)
    if not isinstance(found, Path):
        with objects.reading(found) as content:
            if content is not None:
                return restore(partial(unpack, content), checkpoint, replace)
    with closing(Place(found)) as place:
        fetching.restore(place, checkpoint, replace)
    return _gather(checkpoint, found)


def _gather(checkpoint: Path, backup: Address | Path) -> None:
    """The backup's own run would in time remove the objects that hold its workers' state."""
    from sp.engine import manifest
    from sp.engine.shard_places import gather_from
    from sp.portable import stand_ins
    from sp.storage.folder import Folder
    from sp.storage.store import RocksStore

    with closing(Folder(checkpoint, fresh=False)) as folder:
        shards = manifest.load(folder.store, stand_ins.always).get("shards")
        if shards and shards["indexes"]:
            gather_from(cast(RocksStore, folder.store), checkpoint, backup, stand_ins.always)
