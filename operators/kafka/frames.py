"""How messages wait in the side file: frames of a length, a checksum and msgpack columns."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sp.errors import CheckpointError
from sp.operators.kafka.client import Outgoing

_HEADER = struct.Struct("<QI")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Outgoing).decode


def frame(messages: Outgoing) -> bytes:
    body = _encode(messages)
    return _HEADER.pack(len(body), zlib.crc32(body)) + body


def read_frames(path: Path, size: int) -> Iterator[tuple[Outgoing, int]]:
    """Each frame's messages, and its length in bytes."""
    with path.open("rb") as file:
        while (start := file.tell()) < size:
            length, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
            body = file.read(min(length, size - start))
            if not body or len(body) != length or zlib.crc32(body) != checksum:
                raise CheckpointError(
                    f"the checkpoint folder is damaged at {path}: unpublished Kafka messages fail "
                    f"their checksum at byte {start}, and none of them was published. Restore the "
                    "folder from a backup, or discard it with fresh=True (--fresh)"
                )
            yield _decode(body), length
