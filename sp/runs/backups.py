"""`sp.run(backup=...)`."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

from sp import mounts
from sp.engine.options import Options
from sp.errors import CheckpointError, PipelineError
from sp.storage.kept import fetching
from sp.storage.kept.keeper import Keeper
from sp.storage.kept.place import Place
from sp.stores import Address, is_url
from sp.stores import Options as StorageOptions


def where(
    backup: str | os.PathLike[str], options: StorageOptions | None, connection: str | None
) -> Address | Path:
    if not isinstance(backup, str | os.PathLike) or not os.fspath(backup):
        raise PipelineError("backup= must be a URL or a folder")
    if is_url(backup) or options is not None or connection is not None:
        return Address(backup, options, connection)
    return Path(backup).expanduser().resolve()


def resume(options: Options, on_failure: ExitStack) -> Keeper:
    """Before the folder is opened, which would give an empty one an identity of its own."""
    backup, folder = options.backup, options.folder
    assert backup is not None and folder is not None
    if isinstance(backup, Path) and backup.is_relative_to(folder):
        raise PipelineError(f"backup= must be outside the checkpoint folder {folder}")
    if isinstance(backup, Path):
        _refuse_bare_mount_point(backup, folder)
    keeper = Keeper(Place(backup))
    on_failure.callback(keeper.place.close)
    if not options.fresh:
        fetching.restore_if_empty(keeper, folder)
    if (index := keeper.index).files:
        log = logging.getLogger("sp")
        log.info("restored checkpoint %d from %s", index.checkpoint, keeper.place.name)
    return keeper


def _refuse_bare_mount_point(backup: Path, folder: Path) -> None:
    """Nothing else tells a share that is not mounted from a place that has had no backup yet."""
    if (place := mounts.empty_place(backup)) and not folder.is_relative_to(place):
        raise CheckpointError(f"there is no backup at {backup}, and {mounts.advice(place)}")
