"""Runs when files have arrived, and are complete."""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from glob import iglob
from zoneinfo import ZoneInfo

from sp import clock, units
from sp.operators.files.following.names import matching
from sp.operators.files.following.shares import Mounts
from sp.operators.files.inputs import Inputs
from sp.operators.files.volume import Status, Volume
from sp.schedule.calendars import now
from sp.schedule.memory import Memory, Stamp, Turn

log = logging.getLogger("sp")
_DRAFTS = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")
#: How long a complete file waits for others, and an unfinished one goes unmentioned.
_LONG = 60 * units.SECOND


class Arrivals:
    def __init__(
        self, patterns: list[str], connection: str | None, settle: str, zone: ZoneInfo
    ) -> None:
        self._inputs, self.zone = Inputs(patterns, None, connection, "15s"), zone
        self._settle = units.nanoseconds(settle, "--settle")
        self._volume = self._inputs.volume(resumed=True)
        #: What a run must not read unless it is among its turn's files.
        self.local_patterns = [] if self._volume.is_remote else self._volume.patterns
        self._mounts = Mounts(self.local_patterns)
        #: Each file, and since when it has been seen so. Its own time may be a copy's, and old.
        self._seen: dict[str, tuple[Stamp, int]] = {}
        self._unfinished_since: dict[str, int | None] = {}
        #: The files of a run that failed. They start another only after a restart.
        self._tried: dict[str, Stamp] = {}
        self._pause = 1.0

    def adopt(self, memory: Memory) -> None:
        memory.trigger, memory.reached = f"files {self._inputs.subject}", None

    def due(self, memory: Memory) -> Turn | None:
        unfinished = self._look()
        stamps = {path: stamp for path, (stamp, _) in self._seen.items()}
        news = {p for p, s in stamps.items() if s not in (memory.files.get(p), self._tried.get(p))}
        if news - unfinished and self.local_patterns:
            unfinished |= set(_open_for_writing({os.path.realpath(p): p for p in news}))
        unfinished &= news
        self._tell_of(unfinished)
        if not news - unfinished:
            return None
        # A run passes over a new local file that is unfinished. Any other it would read.
        known = {stamp[2] for stamp in memory.files.values()}
        are_new = all(p not in memory.files and stamps[p][2] not in known for p in unfinished)
        waited = clock.current.steady() - min(self._seen[path][1] for path in news - unfinished)
        if unfinished and not (self.local_patterns and are_new and waited >= self._settle + _LONG):
            return None
        complete = {path: stamp for path, stamp in stamps.items() if path not in unfinished}
        return Turn(now().replace(microsecond=0), files=complete)

    def conclude(self, memory: Memory, turn: Turn, succeeded: bool) -> None:
        self._tried = {} if succeeded else turn.files
        if succeeded:
            memory.files = turn.files

    def pause(self, memory: Memory) -> float:
        return self._pause

    def outlook(self, memory: Memory) -> str:
        return f"waiting for files at {self._inputs.subject}"

    def close(self) -> None:
        self._volume.close()

    def _look(self) -> set[str]:
        """Gives the files that have not been quiet for long enough."""
        began, volume = clock.current.steady(), self._volume
        self._pause = 5 if volume.is_remote else 1
        self._mounts.check()
        found = {p: s for p, s in _listing(volume).items() if not p.endswith(_DRAFTS)}
        present, before, self._seen = clock.current.steady(), self._seen, {}
        self._pause = max(self._pause, 10 * (present - began) / units.SECOND)
        for path, status in found.items():
            stamp = status.st_size, status.st_mtime_ns, status.st_ino
            is_same = path in before and before[path][0] == stamp
            self._seen[path] = before[path] if is_same else (stamp, present)
        young = (p for p, (_, since) in self._seen.items() if present - since < self._settle)
        return {path for path in young if not volume.is_whole(path)}

    def _tell_of(self, unfinished: set[str]) -> None:
        present = clock.current.steady()
        self._unfinished_since = {p: self._unfinished_since.get(p, present) for p in unfinished}
        for path, since in self._unfinished_since.items():
            if since is not None and present - since >= self._settle + _LONG:
                log.warning("%r is still being written, or is open for writing; it waits", path)
                self._unfinished_since[path] = None


def _listing(volume: Volume) -> dict[str, Status]:
    if not volume.is_remote:
        return dict(matching(volume.patterns))
    from sp.operators.files.remote.volume import RemoteVolume

    assert isinstance(volume, RemoteVolume)
    volume.pin(list(filter(None, volume.everything())))
    return dict(volume.listed)


def _open_for_writing(paths: dict[str, str]) -> Iterator[str]:
    """`paths` are by their real paths. Only Linux tells, and only of processes that we may see."""
    for link in iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if (real := os.readlink(link)) in paths and os.lstat(link).st_mode & stat.S_IWUSR:
                yield paths[real]
