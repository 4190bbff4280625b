"""Taking a backup over, and bringing it up to date."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from sp.errors import CheckpointError, Unavailable
from sp.storage.kept.index import Index
from sp.storage.kept.pieces import Pieces
from sp.storage.kept.place import TRIES, Place
from sp.stores.uploads import Exists, Source


class Keeper:
    """Each method may raise `Unavailable`, and can then be called again."""

    def __init__(self, place: Place) -> None:
        self.place, self._holder = place, os.urandom(8).hex()
        #: The last one that we wrote.
        self.index = Index()
        self._pieces: Pieces | None = None

    def take_over(self, check: Callable[[Index], None] = lambda _: None) -> None:
        """Unless `check` raises. A run that had the backup stops at its next update."""
        if self._pieces:
            check(self.index)
            return
        for _ in range(TRIES):
            check(found := self.place.current())
            index = replace(found, number=found.number + 1, holder=self._holder)
            with suppress(Exists):
                self.place.add_index(index)
                if self.place.numbers()[-1:] == [index.number]:
                    self.place.tidy()
                    claim, stored = str(index.number), self.place.pieces()
                    self.index, self._pieces = index, Pieces(self.place, claim, stored, index.files)
                    return
        raise self.place.is_busy()

    def update(self, files: Mapping[str, Source], identity: str, start: str, number: int) -> None:
        """Make these the backup's files. `number` is their checkpoint's."""
        pieces = self._pieces
        assert pieces is not None
        while True:
            stored = pieces.store(files)
            index = Index(self.index.number + 1, self._holder, identity, start, number, stored)
            if (older := self._make_current(index, pieces)) is not None:
                break
        with suppress(Unavailable):  # The next update does the rest.
            for each in older:
                self.place.remove_index(each)
            for name in pieces.unneeded():
                pieces.remove(name)

    def _make_current(self, index: Index, pieces: Pieces) -> list[int] | None:
        """The numbers of older indexes, or `None` if it must be done again."""
        try:
            self.place.add_index(index)
        except Exists:
            if (found := self.place.current()).holder != self._holder:
                raise self._lost() from None
            self.index = found  # Only the answer to our last try was lost.
            return None
        # The number may have been free because a later run has already collected it.
        if (numbers := self.place.numbers())[-1:] > [index.number]:
            self.place.remove_index(index.number)
            raise self._lost()
        before, self.index = self.index, index
        if before.number not in numbers:  # Somebody has emptied the place.
            pieces.forget()
            return None
        return numbers[:-1]

    def _lost(self) -> CheckpointError:
        return CheckpointError(
            f"another run has taken over the backup {self.place.name}, so this one stops. Only "
            "one instance may run; a second pipeline needs its own backup="
        )
