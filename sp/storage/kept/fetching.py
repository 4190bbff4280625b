"""Making a checkpoint folder of a kept backup."""

import hashlib
import time
from pathlib import Path
from typing import IO

from sp.disk import sync_file
from sp.errors import CheckpointError, Unavailable
from sp.storage import backup
from sp.storage.folder import LABEL, RESTORED, SUBFOLDERS
from sp.storage.kept.index import Index, Piece
from sp.storage.kept.keeper import Keeper
from sp.storage.kept.place import TRIES, Place
from sp.stores import Missing

#: Seconds. One bad moment should not undo a long download.
_PAUSES = (0.2, 1.0, 4.0)


def restore_if_empty(keeper: Keeper, path: Path) -> None:
    """Any failure leaves the folder empty, so that the next start tries again."""
    if any((path / name).exists() for name in (LABEL, RESTORED, *SUBFOLDERS)):
        return

    def fill(draft: Path) -> bool:
        keeper.take_over()  # First, or a live run would collect what is yet to be fetched.
        fetch(keeper.place, keeper.index, draft)
        return bool(keeper.index.files)

    try:
        backup.restore(fill, path, replace=False)
    except Missing as error:
        raise backup.unusable(error) from None
    except Unavailable as error:
        raise Unavailable(f"{error}. {path} is empty, so the run needs its backup") from None


def restore(place: Place, path: Path, replace: bool) -> None:
    """Its run may be live, and is left alone."""

    def fill(draft: Path) -> bool:
        fetch(place, index, draft)
        return True

    index = place.current()
    for _ in range(TRIES):
        if not index.files:
            raise CheckpointError(f"there is no backup at {place.name}")
        try:
            return backup.restore(fill, path, replace)
        except Missing as error:
            if index == (index := place.current()):
                raise backup.unusable(error) from None
    raise place.is_busy()


def fetch(place: Place, index: Index, draft: Path) -> None:
    for name, stored in index.files.items():
        with backup.new_file(draft, name) as file:
            for piece in stored.pieces:
                _fetch_patiently(place, piece, file)
            file.write(stored.tail)
            sync_file(file)


def _fetch_patiently(place: Place, piece: Piece, file: IO[bytes]) -> None:
    start = file.tell()
    for pause in _PAUSES:
        try:
            return _fetch_piece(place, piece, file)
        except Unavailable:
            file.seek(start)
            time.sleep(pause)
    return _fetch_piece(place, piece, file)


def _fetch_piece(place: Place, piece: Piece, file: IO[bytes]) -> None:
    digest = hashlib.sha256()
    for block in place.piece(piece.name).blocks():
        digest.update(block)
        file.write(block)
    if digest.digest() != piece.sha256:
        raise backup.unusable(f"the piece {piece.name} of {place.name} fails its checksum")
