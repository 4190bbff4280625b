"""Which file is which, from one look at the folders to the next.

A look is not atomic, and rotation takes several steps. So a file that cannot be found is kept
for a while, and one that cannot be told yet is left for the next look.
"""

import os
from contextlib import suppress

from sp.operators.files.following import names
from sp.operators.files.following.followed import Followed
from sp.operators.files.following.names import Found
from sp.operators.files.following.newcomers import Newcomers
from sp.operators.files.following.roster import Roster
from sp.operators.files.following.shares import Mounts, check_same_file
from sp.operators.files.paths import explained
from sp.operators.files.positions import Stamp, was_renamed
from sp.operators.files.volume import Volume
from sp.operators.formats.framing import Framing


class Tracker:
    def __init__(self, volume: Volume, framing: Framing, roster: Roster) -> None:
        self._patterns, self._roster = volume.patterns, roster
        self._mounts = Mounts(volume.patterns)
        self._newcomers = Newcomers(volume, framing, roster)

    def look(self, now: int) -> None:
        roster = self._roster
        matched, rotations = names.matching(self._patterns), names.rotations(self._patterns)
        self._mounts.check()
        if roster.since is None:
            roster.since = max((status.st_mtime_ns for status in rotations.values()), default=0)
        found = rotations | matched
        found |= names.existing(f.path for f in roster if f.present and f.path not in found)
        missing = [file for file in roster if not _stays(file, found, now)]
        if sought := {f.path: f.stamp.inode for f in missing if f.present or f.is_fresh(now)}:
            found = names.neighbours(sought) | found
        unknown = not_followed(found, {file.path for file in set(roster).difference(missing)})
        missing = self._without_renamed(missing, unknown, now)
        missing = self._without_replaced(missing, unknown, now)
        aside = found.keys() - rotations.keys() - matched.keys()
        self._newcomers.begin(found, missing, list(filter(roster.at, aside)), now)
        for file in missing:
            if file.present:
                roster.lose(file)
                # An open one has a turn now if it has bytes to read, and else when it is quiet.
                file.changed_at = file.wake_at = now
                file.due = file.is_draining
        for path in self._newcomers.in_order(unknown):
            unread = path in rotations and rotations[path].st_mtime_ns > roster.since
            with explained("read", path), suppress(FileNotFoundError):
                self._newcomers.take(path, path in matched, unread)

    def _without_renamed(self, missing: list[Followed], unknown: Found, now: int) -> list[Followed]:
        by_inode = {status.st_ino: path for path, status in unknown.items()}
        left = []
        for file in missing:
            file.poll(now)
            path = by_inode.get(file.stamp.inode, "")
            if path in unknown and _was_renamed(file, path, unknown[path]):
                self._roster.found(file, path, unknown.pop(path), now)
            else:
                left.append(file)
        return left

    def _without_replaced(
        self, missing: list[Followed], unknown: Found, now: int
    ) -> list[Followed]:
        """An editor or rsync puts a longer version in a file's place, and leaves no gap."""
        left = []
        for file in missing:
            status = unknown.get(file.path) if file.present or file.replaced else None
            file.replaced = False
            if status and file.is_in(file.path, status):
                del unknown[file.path]
                file.replaced = file.is_draining
                if not file.replaced:
                    self._roster.found(file, file.path, status, now)
                    continue
            left.append(file)
        return left


def _stays(file: Followed, found: Found, now: int) -> bool:
    status = found.get(file.path)
    if not (file.present and status and status.st_ino == file.stamp.inode):
        return False
    if (stamp := Stamp.of(status)) != file.stamp:
        if not file.is_in(file.path, status):
            return False
        file.notice(stamp, now)
    return True


def _was_renamed(file: Followed, path: str, status: os.stat_result) -> bool:
    """An inode is given to a new file as soon as the old one is deleted and closed."""
    if file.is_open_as(status):
        return file.is_in(path, status)
    has_content = not file.is_blank and file.is_in(path, status)
    return has_content and was_renamed(file.path, file.position, path, status)


def not_followed(found: Found, followed: set[str]) -> Found:
    """The files that are not followed, each once however many names it has."""
    others, unknown = sorted(found.keys() - followed), {}
    seen = {(found[path].st_dev, found[path].st_ino): path for path in followed if others}
    for path in others:
        if (first := seen.setdefault((found[path].st_dev, found[path].st_ino), path)) == path:
            unknown[path] = found[path]
        else:
            with suppress(FileNotFoundError):
                check_same_file(path, first)
    return unknown
