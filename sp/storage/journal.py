"""What was published since the last checkpoint.

The one file is named after the checkpoint that it follows, so it also shows when the store has
lost a checkpoint. An entry is its length, the length inverted, its CRC-32 and its bytes.
"""

import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from zlib import crc32

from sp.storage.disk import damaged, sync_folder, unwritable, write_all

#: The time, the kind, the name of the target and the packed data.
Entry = tuple[int, int, str, bytes]
Append = Callable[[int, bytes], None]
MAX_ENTRY = 1 << 30
#: A longer journal forces a checkpoint, which bounds the time of a restart.
JOURNAL_CAP = 64 << 20
_HEADER = struct.Struct("<III")
_MASK = 0xFFFFFFFF
_TIME = struct.Struct("<q")


class Journal:
    def __init__(self, folder: Path, checkpoint: int) -> None:
        self._folder = folder
        self._path = folder / str(checkpoint)
        self._descriptor = -1
        self._size = 0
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
            name, _, packed = entry[_TIME.size + 1 :].partition(b"\0")
            yield _TIME.unpack_from(entry)[0], entry[_TIME.size], name.decode(), packed
            offset = start + size

    def appender(self, kind: int, name: str, on_full: Callable[[], None]) -> Append:
        """A function of a time and packed data. Once it returns, they survive the process."""
        label = bytes([kind]) + name.encode() + b"\0"
        header, pack_time, write = _HEADER.pack, _TIME.pack, os.write

        def append(time: int, packed: bytes) -> None:
            entry = pack_time(time) + label + packed
            size = len(entry)
            framed = header(size, size ^ _MASK, crc32(entry)) + entry
            try:
                if (written := write(self._descriptor, framed)) < len(framed):
                    write_all(self._descriptor, framed[written:])
            except OSError as error:
                raise unwritable(self._path, error) from error
            self._size += written
            if self._size > JOURNAL_CAP:
                on_full()

        return append

    def restart(self, checkpoint: int) -> None:
        """Begin the file that follows `checkpoint`, and drop the entries that it holds."""
        self.close()
        self._path, self._size = self._folder / str(checkpoint), 0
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
