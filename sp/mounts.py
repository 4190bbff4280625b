"""Telling a share from the empty folder that is in its place while it is not mounted."""

import os
import re
from contextlib import suppress
from pathlib import Path

FSTAB = Path("/etc/fstab")
#: Where shares are mounted by custom.
CUSTOMARY = Path("/mnt"), Path("/media")


def mount_point(path: str) -> str:
    """Of the file system that a path without links is on, or would be made on."""
    path = os.path.abspath(path)
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path


def empty_place(path: Path) -> Path | None:
    """The nearest folder that exists, from `path` up, if it is empty and not a mount."""
    place = Path(next(filter(os.path.exists, (path, *path.parents))))
    with suppress(OSError), os.scandir(place) as entries:
        if not any(entries) and not os.path.ismount(place):
            return place
    return None


def missing_share(path: str | Path) -> str | None:
    """Why a path without links seems to be on a share that is not mounted."""
    if (place := empty_place(Path(path))) is None:
        return None
    within = Path(mount_point(str(place)))
    is_customary = any(place.is_relative_to(top) and within in top.parents for top in CUSTOMARY)
    return advice(place) if is_customary or place in _declared() else None


def advice(place: Path) -> str:
    return (
        f"{place} is empty, as a mount point is while nothing is mounted. Mount it or, to use "
        f"that folder as it is, run: touch {place}/.keep"
    )


def _declared() -> list[Path]:
    with suppress(OSError):
        points = re.findall(r"^[ \t]*[^#\s]+[ \t]+(/\S*)", os.fsdecode(FSTAB.read_bytes()), re.M)
        return [Path(os.path.realpath(point.replace(r"\040", " "))) for point in points]
    return []
