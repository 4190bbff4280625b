"""Durable writes in the checkpoint folder."""

import os
from pathlib import Path

from sp.errors import CheckpointError


def sync_folder(path: Path) -> None:
    """Make the creation, renaming and removal of a folder's files survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, memoryview(data)[written:])


def unwritable(path: object, error: Exception) -> CheckpointError:
    return CheckpointError(
        f"cannot write to {path}: {error}. Free some space or mend the disk and start again; a run "
        "with a checkpoint folder carries on from its last checkpoint"
    )


def damaged(path: object, problem: object) -> CheckpointError:
    return CheckpointError(
        f"the checkpoint folder is damaged at {path}: {problem}. Restore it from a backup, or "
        "discard it with fresh=True (--fresh)"
    )
