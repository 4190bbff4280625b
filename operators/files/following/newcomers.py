"""Telling a new file from the copies that rotation makes of one that is followed."""

import os
from collections.abc import Sequence
from typing import Any

from sp.operators.files.fingerprint import WINDOW, Trail, checksum_of, starts_with
from sp.operators.files.following import names
from sp.operators.files.following.followed import LINGER, Followed
from sp.operators.files.following.names import Found
from sp.operators.files.following.roster import Roster
from sp.operators.files.paths import is_gzip, open_content
from sp.operators.files.positions import Stamp, Strays, is_named_after, start
from sp.operators.files.volume import Volume
from sp.operators.formats.framing import Framing, place_after_truncation

_BLOCK = 1 << 20


class Newcomers:
    """Each look is `begin`, then `take` for each file `in_order`."""

    def __init__(self, volume: Volume, framing: Framing, roster: Roster) -> None:
        self._volume, self._framing, self._roster = volume, framing, roster
        #: Each file that is held back as a copy, as it is, and since when it has been so.
        self._copies: dict[str, tuple[Stamp, int]] = {}

    def begin(self, found: Found, missing: Sequence[Followed], aside: list[str], now: int) -> None:
        """`aside` are followed to a name outside the patterns, as on their way to a gzip."""
        self._found, self._aside, self._now = found, aside, now
        self._missing = {file.path: file for file in missing}
        self._strays = Strays(((file.path, file.fingerprinted) for file in missing), self._volume)
        self._blank = {file.stamp.inode: file for file in missing if file.is_blank}
        self._unread = [file.path for file in self._blank.values() if file.is_draining]
        self._names = found.keys() | self._missing.keys()
        rotated = (file.path for file in missing if file.rotated)
        self._gone_aside = {path for path in rotated if not names.rotated_from(path, self._names)}
        self._truncated = {
            file.path: file
            for file in missing
            if file.present and file.path in found and found[file.path].st_ino == file.stamp.inode
        }
        self._copies = {path: held for path, held in self._copies.items() if path in found}

    def in_order(self, unknown: Found) -> list[str]:
        """Rotated files from the oldest on, then the others by name."""

        def rank(path: str) -> tuple[Any, ...]:
            if names.rotated_from(path, self._names):
                return 0, unknown[path].st_mtime_ns, -names.generation(path), path
            return 1, path

        return sorted(unknown, key=rank)

    def take(self, path: str, matches: bool, is_unread_rotation: bool) -> None:
        """Follow it as a missing file's continuation or as a new file, or leave it for now."""
        if any(is_named_after(old, path) for old in self._unread):
            return  # It could be a copy, which will show once something has been read.
        base, originals = names.rotated_from(path, self._names), names.originals(path)
        originals += self._aside if base else ()
        try:
            is_new = self._is_new(path, base, originals)
        except EOFError:  # A gzip that is being written.
            is_new = self._names.isdisjoint(originals) or self._has_settled(path)
        blank = self._blank.get(self._found[path].st_ino)
        if blank and blank.path != path and is_named_after(blank.path, path):
            base, is_unread_rotation = base or blank.path, True
        if is_new and (matches or (base and is_unread_rotation)):
            self._admit(path, base)

    def _is_new(self, path: str, base: str | None, originals: list[str]) -> bool:
        size = self._found[path].st_size
        if any(_is_copy(path, size, old) for old in originals if old in self._found):
            # With its original still there after a while, it is no step of a rotation.
            if self._has_settled(path) and base:
                self._pass_over(path)
                return False
            return self._has_settled(path)
        if claimed := self._strays.claim(path, None, self._gone_aside if base else ()):
            file = self._roster.numbered(claimed[1]["number"])
            if not file.is_draining and self._is_in_place(path):
                self._roster.found(file, path, self._found[path], self._now)
            return False
        for file in filter(None, map(self._missing.get, originals)):
            if not size:
                return False
            if not file.present and file.is_fresh(self._now) and _is_short_copy(path, file):
                self._pass_over(path)
                return False
        # An original that was truncated during this look will be missing at the next.
        followed = filter(None, map(self._roster.at, originals))
        return all(file.is_in(file.path, os.stat(file.path)) for file in followed)

    def _is_in_place(self, path: str) -> bool:
        """Whether what has just been read under this name is the file that the look found."""
        return os.path.samestat(os.stat(path), self._found[path])

    def _has_settled(self, path: str) -> bool:
        stamp = Stamp.of(self._found[path])
        if path not in self._copies or self._copies[path][0] != stamp:
            self._copies[path] = stamp, self._now
        return self._now - self._copies[path][1] >= LINGER

    def _admit(self, path: str, base: str | None) -> None:
        position, stamp = start(self._roster.last_number + 1), Stamp.of(self._found[path])
        file = Followed(position, path, self._now, rotated=bool(base), stamp=stamp)
        live = self._roster.at(base or path)
        if earlier := self._truncated.get(base or path, live if live and live.truncated else None):
            file.truncated = True
            position["place"] = place_after_truncation(self._framing, earlier.position["place"])
        if (missing := self._missing.get(base or path)) and missing.is_blank:
            missing.abandon()  # If it had anything, this is where that went.
        self._roster.add(file)

    def _pass_over(self, path: str) -> None:
        """Follow it from its end: all of it is read, or will be, from its original."""
        trail, stamp = _whole(path), Stamp.of(self._found[path])
        if not self._is_in_place(path):
            return
        position = start(self._roster.last_number + 1)
        position["offset"], position["mark"] = trail.size, trail.mark
        position["stamp"], position["done"] = tuple(stamp), True
        with open_content(path, is_gzip(path)) as file:
            position["checksum"] = checksum_of(file, trail.size)
        self._roster.add(Followed(position, path, self._now, rotated=True, stamp=stamp, due=False))


def _is_copy(path: str, size: int, original: str) -> bool:
    """Whether all that `path` holds so far is how `original` begins."""
    with open_content(path, is_gzip(path)) as copy, open_content(original, is_gzip(original)) as of:
        if is_gzip(path):  # Its end would take long to reach, and may not be there yet.
            head = copy.read(WINDOW)
            return of.read(len(head)) == head
        trail = Trail.read(copy, size)
        return trail is not None and starts_with(of, trail.mark)


def _is_short_copy(path: str, original: Followed) -> bool:
    """Whether `path` was copied from a file that was then read further, and then truncated."""
    if not (original.head and path.startswith(original.path)):
        return False
    with open_content(path, is_gzip(path)) as copy:
        head = copy.read(WINDOW)
    return original.head.startswith(head) and _whole(path).size < original.size_read


def _whole(path: str) -> Trail:
    trail = Trail()
    with open_content(path, is_gzip(path)) as file:
        while block := file.read(_BLOCK):
            trail = trail.then(Trail.of(block))
    return trail
