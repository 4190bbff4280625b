"""Output in numbered parts, each of which appears whole.

A part is written in a hidden folder beside its place, and shown by renaming it. So one that is no
longer in that folder has been shown, whatever a later job has done with it since. An object is
written in the writer's workspace, and shown by an upload that never replaces another run's part.
"""

import fcntl
import filecmp
import os
from contextlib import suppress
from itertools import filterfalse
from typing import Any, BinaryIO

from sp import clock
from sp.context import WriterContext
from sp.disk import sync_file, sync_folder
from sp.errors import ConnectorError
from sp.operators.files.outputs import Content, Mode, Output, replaces
from sp.operators.files.part_names import PartNames
from sp.operators.files.target import Target, remove


class Parts(Output):
    def __init__(
        self, target: Target, content: Content, mode: Mode, ctx: WriterContext, limit: int | None
    ) -> None:
        super().__init__(target, content)
        self._ctx, self._mode, self._limit, self._now = ctx, mode, limit, clock.current.wall
        self._names = PartNames(target, ctx.durable)
        #: The first part that no token has closed, and the one that is open.
        self._first = self._number = 1
        #: The open part's size before compression, and when it is to be closed.
        self._size = 0
        self._deadline: int | None = None
        self._file: BinaryIO | None = None
        self._replacing = self._changed = False
        #: Whether no attempt to publish the last token can have been made.
        self._is_untried = False
        os.makedirs(self._names.hiding_place, exist_ok=True)
        sync_folder(target.folder)
        self._lock = os.open(self._names.hiding_place, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise ConnectorError(f"another run is writing {target.name}") from None

    def recover(self, token: Any) -> None:
        self._names.tidy()
        if token is None:
            self._begin()
        else:
            self._carry_on(token)
        kept = range(token["first"], token["part"] + bool(token["stored"])) if token else ()
        for path in set(self._names.all_hidden()).difference(map(self._names.hidden, kept)):
            remove(path)

    def write_until(self, deadline: int | None) -> None:
        """What is written next belongs in a part that is closed at this time."""
        if deadline != self._deadline:
            self._close_part()
            self._deadline = deadline

    def write(self, data: bytes) -> None:
        start = 0
        if self._limit and self._size_with(len(data)) > self._limit:
            fits = 0
            for end in self._content.record_ends(data):
                if self._size_with(end - start) > self._limit:
                    self._add(data[start:fits])
                    self._close_part()
                    start = fits
                fits = end
        self._add(data[start:])
        if self._limit and self._size >= self._limit:
            self._close_part()

    def prepare(self) -> dict[str, Any] | None:
        if self.ended or (self._deadline is not None and self._now() >= self._deadline):
            self._close_part()
        all_or_nothing = self._ctx.bounded and not self._ctx.durable
        if not (self.ended or (self._changed and not all_or_nothing)):
            return None
        # Once this commit is decided, a part that is missing passes for one that has been shown.
        for number in range(self._first, self._number + bool(self._file)):
            self._check_hidden(number, 0)
        token = {
            "replace": self._replacing,
            "first": self._first,
            "part": self._number,
            "stored": self._sync_part(),
            "size": self._size,
            "deadline": self._deadline,
        }
        sync_folder(self._names.hiding_place)
        self._first, self._replacing, self._changed = self._number, False, False
        self._is_untried = True
        return token

    def files_needed(self, token: Any, published: bool) -> dict[str, int]:
        if not self._target.is_remote:
            return {}
        closed = map(self._names.hidden, () if published else range(token["first"], token["part"]))
        sizes = {path: os.path.getsize(path) for path in closed}
        sizes[self._names.hidden(token["part"])] = token["stored"]
        return {os.path.basename(path): size for path, size in sizes.items() if size}

    def publish(self, token: Any) -> None:
        target, names, closed = self._target, self._names, range(token["first"], token["part"])
        is_same, self._is_untried = None if self._is_untried else self._is_same, False
        for number in names.numbers_shown() if token["replace"] else ():
            if number >= token["part"]:  # The others are renamed over, or are ours by now.
                target.withdraw(names.shown(number))
        for number in closed:
            if not target.has_shown(hidden := names.hidden(number)):
                file = self._finished(hidden, token)
                target.show(hidden, file, names.shown(number), token["replace"], is_same)
        if closed or token["replace"]:
            target.after_showing()
            sync_folder(names.hiding_place)

    def _finished(self, hidden: str, token: Any) -> str:
        """The file to show for a closed part."""
        return hidden

    def _is_same(self, file: str, other: str) -> bool:
        return filecmp.cmp(file, other, shallow=False)

    def close(self) -> None:
        with suppress(OSError):  # A full disk, which has been reported, refuses the flush too.
            if self._file:
                self._file.close()
        with suppress(OSError):
            for path in filterfalse(PartNames.is_durable, self._names.all_hidden()):
                remove(path)
            os.rmdir(self._names.hiding_place)
        os.close(self._lock)

    def _begin(self) -> None:
        ctx, shown = self._ctx, self._names.numbers_shown()
        theirs = next(filter(PartNames.is_durable, self._names.all_hidden()), None)
        discards = self._mode == "replace" or (ctx.fresh and self._mode != "append")
        if theirs and not (ctx.resumed or discards):
            raise ConnectorError(
                f"{theirs} is an unfinished part of {self._target.name} from another checkpoint "
                f"folder; {'' if ctx.fresh else 'carry on with that folder, or '}move the part away"
            )
        self._replacing = bool(shown) and replaces(self._target, self._mode, self._ctx)
        self._first = self._number = 1 if self._replacing else max(shown, default=0) + 1
        # A bounded run keeps the old parts until it has output.
        self._changed = not ctx.bounded

    def _carry_on(self, token: Any) -> None:
        self._first = self._number = token["part"]
        self._size, self._deadline = token["size"], token["deadline"]
        newest = 0 if token["replace"] else max(self._names.numbers_shown(), default=0)
        if newest >= self._number:
            shown, hidden = self._names.shown(self._number), self._names.hidden(self._number)
            remedy = f"move the parts from number {self._number} on away"
            if token["stored"] and not self._target.is_remote:
                remedy = f"move {shown} to {hidden} and any later parts away"
            raise ConnectorError(
                f"{self._names.shown(newest)} is newer than this run's checkpoint; {remedy}, "
                f"or {self._other_ways('accept repeats')}"
            )
        if token["stored"]:
            self._check_hidden(self._number, token["stored"])
            path = self._names.hidden(self._number)
            os.truncate(path, token["stored"])
            self._file = open(path, "ab")  # noqa: SIM115

    def _check_hidden(self, number: int, size: int) -> None:
        path = self._names.hidden(number)
        if not os.path.exists(path) or os.path.getsize(path) < size:
            raise ConnectorError(
                f"{path}, the unfinished part of {self._target.name}, was removed or cut; put "
                f"it back, or {self._other_ways('do without its rows')}"
            )

    def _other_ways(self, outcome: str) -> str:
        return (
            f'{outcome} with mode="append" and sp.upgrade.drop({self._ctx.name!r}), '
            "or start over with fresh=True"
        )

    def _size_with(self, more: int) -> int:
        return (self._size or len(self._content.header())) + more

    def _add(self, data: bytes) -> None:
        if not data:
            return
        if self._file is None:
            self._file = open(self._names.hidden(self._number), "wb")  # noqa: SIM115
            data = self._content.header() + data
        self._file.write(self._packer.pack(data))
        self._size, self._changed = self._size + len(data), True

    def _sync_part(self) -> int:
        """Make the open part whole and durable, and give its size on disk."""
        if self._file is None:
            return 0
        self._file.write(self._packer.finish())
        sync_file(self._file)
        return os.fstat(self._file.fileno()).st_size

    def _close_part(self) -> None:
        if self._file is not None:
            self._sync_part()
            self._file.close()
            self._file, self._size, self._changed = None, 0, True
            self._number += 1
