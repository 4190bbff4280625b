"""What was published since the last checkpoint.

The one file is named after the checkpoint that it follows, so it also shows when the store has
lost a checkpoint. An entry is its length, the length inverted, its CRC-32 and its bytes.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import msgpack

from sp.storage.disk import damaged, sync_folder, unwritable, write_all

#: The time, the kind, the name of the target and the packed data.
Entry = tuple[int, int, str | None, bytes]
MAX_ENTRY = 1 << 30
#: A longer journal forces a checkpoint, which bounds the time of a restart.
JOURNAL_CAP = 64 << 20
_HEADER = struct.Struct("<III")
_MASK = 0xFFFFFFFF
_pack = msgpack.Packer().pack


class Journal:
    def __init__(self, folder: Path, checkpoint: int) -> None:
        self._folder = folder
        self._path = folder / str(checkpoint)
        self._descriptor = -1
        self.size = 0
        newest = max((int(name) for name in os.listdir(folder) if name.isdigit()), default=None)
        if newest is None and checkpoint > 0:
            raise damaged(folder, "the journal is missing")
        if newest is not None and not checkpoint - 1 <= newest <= checkpoint:
            raise damaged(folder, f"it follows checkpoint {newest}, but the state is {checkpoint}")
        self.restart(checkpoint)

    def entries(self) -> Iterator[Entry]:
        """Every whole entry. One that a crash cut short was never answered, and is passed over."""
        content = self._path.read_bytes()
        offset = 0
        while offset + _HEADER.size <= len(content):
            size, inverted, checksum = _HEADER.unpack_from(content, offset)
            start = offset + _HEADER.size
            entry = content[start : start + size]
            if size ^ inverted == _MASK and len(entry) < size:
                return
            if size ^ inverted != _MASK or crc32(entry) != checksum:
                if not content[offset:].strip(b"\0"):
                    return  # Space that a power cut left unwritten.
                raise damaged(self._path, f"the entry at byte {offset} fails its checksum")
            yield msgpack.unpackb(entry, use_list=False)
            offset = start + size

    def append(self, entry: Entry) -> int:
        """Once this returns the journal's size, the entry survives the death of the process."""
        packed = _pack(entry)
        size = len(packed)
        framed = _HEADER.pack(size, size ^ _MASK, crc32(packed)) + packed
        try:
            written = os.write(self._descriptor, framed)
            if written < len(framed):
                write_all(self._descriptor, framed[written:])
        except OSError as error:
            raise unwritable(self._path, error) from error
        self.size += len(framed)
        return self.size

    def restart(self, checkpoint: int) -> None:
        """Begin the file that follows `checkpoint`, and drop the entries that it holds."""
        self.close()
        self._path, self.size = self._folder / str(checkpoint), 0
        try:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            sync_folder(self._folder)
            for name in os.listdir(self._folder):
                if name.isdigit() and name != self._path.name:
                    (self._folder / name).unlink()
        except OSError as error:
            raise unwritable(self._path, error) from error

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
