"""One open file, read a batch of records at a time from a position."""

import os
from logging import Logger
from typing import Any

from sp.errors import ConnectorError
from sp.operators.files.fingerprint import Trail
from sp.operators.files.paths import explained, is_gzip, open_content
from sp.operators.files.positions import Position, stamp
from sp.operators.formats.framing import Cutter, Frames, Framing


class Source:
    def __init__(
        self, path: str, position: Position, framing: Framing, max_size: int, chunk: int
    ) -> None:
        self.path, self.number = path, position["number"]
        self._max_size, self._chunk = max_size, chunk
        self._cutter = Cutter(framing, path, max_size, position["place"])
        self._at_end = False
        #: The bytes that have been cut into records.
        self._trail = Trail()
        #: Whether every record has been given out.
        self.finished = False
        with explained("read", path):
            self._file = open_content(path, is_gzip(path))
            try:
                self._resume(position)
            except BaseException:
                self.close()
                raise

    def next(self, limit: int | None, resumable: bool, log: Logger | None) -> Frames:
        """Up to `limit` records, or a chunk's worth."""
        cutter = self._cutter
        if limit is None and len(cutter.buffer) < self._chunk // 2:
            self._fill()
        frames = cutter.peek(limit, self._at_end)
        while not self._at_end and not self._is_enough(frames, limit):
            self._fill()
            frames = cutter.peek(limit, self._at_end)
        self._trail = self._trail.then(Trail.of(cutter.buffer, frames.used))
        cutter.advance(frames)
        if not cutter.buffer:
            self._fill()  # So that the last records are known to be the last.
        if self._at_end and not (frames.used and cutter.buffer):
            last = cutter.finish(resumable, log)
            self.finished = True
            return frames if frames.used else last
        return frames

    def position(self, learnt: Any) -> Position:
        cutter, read = self._cutter, self._trail
        if cutter.seen:
            read = read.then(Trail.of(cutter.buffer, cutter.seen))
        done = self.finished and not cutter.buffer[cutter.seen :].strip()
        return Position(
            number=self.number,
            offset=self._trail.size,
            mark=read.mark,
            place=cutter.place,
            stamp=self._stamp if done else None,
            origin=(self._stamp[0], self._stamp[2]),
            learnt=learnt,
        )

    def bytes_read(self) -> int:
        """How far into the file on disk, compressed or not, reading has come."""
        return os.lseek(self._file.fileno(), 0, os.SEEK_CUR)

    def close(self) -> None:
        self._file.close()

    def _resume(self, position: Position) -> None:
        self._stamp = stamp(os.fstat(self._file.fileno()))
        trail = Trail.read(self._file, position["offset"])
        self._cutter.buffer = self._file.read(self._cutter.seen)
        if trail is None or trail.then(Trail.of(self._cutter.buffer)).mark != position["mark"]:
            raise ConnectorError(f"{self.path} was replaced during the run; start the run again")
        self._trail = trail

    def _is_enough(self, frames: Frames, limit: int | None) -> bool:
        if limit is None or not frames.records:
            return frames.used > 0
        waiting = len(self._cutter.buffer) - frames.used
        return len(frames.records) + bool(self._cutter.seen) >= limit or waiting > self._max_size

    def _fill(self) -> None:
        if self._at_end:
            return
        # Doubling keeps a long record from being scanned once for each chunk of it.
        wanted = max(self._chunk, len(self._cutter.buffer))
        with explained("read", self.path):
            chunk = self._file.read(wanted)
        self._cutter.buffer += chunk
        self._at_end = len(chunk) < wanted
