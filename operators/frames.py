"""How messages wait in a writer's side file: frames of a length, a checksum and a body.

The side file's own checksum is checked only at a restart. A frame's is checked as it is sent.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from sp.errors import CheckpointError

_HEADER = struct.Struct("<QI")


def frame(body: bytes) -> bytes:
    return _HEADER.pack(len(body), zlib.crc32(body)) + body


def read_frames(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while (start := file.tell()) < size:
            length, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
            body = file.read(min(length, size - start))
            if not body or len(body) != length or zlib.crc32(body) != checksum:
                raise CheckpointError(
                    f"the checkpoint folder is damaged at {path}: unpublished messages fail their "
                    f"checksum at byte {start}. Restore the folder from a backup, or discard it "
                    "with fresh=True (--fresh)"
                )
            yield body
