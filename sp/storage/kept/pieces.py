"""Files that only grow, kept as pieces that are each sent once."""

import hashlib
from collections.abc import Mapping
from itertools import chain

from sp.storage.kept.index import File, Piece
from sp.storage.kept.place import Place
from sp.stores.uploads import Source

#: Less than this of a file's end goes with the index, so that a small commit is one upload.
_LEAST_PIECE = 256 << 10


class Pieces:
    def __init__(
        self, place: Place, claim: str, stored: set[str], inherited: Mapping[str, File]
    ) -> None:
        """`claim` begins the name of each new piece. `inherited` are the files as last kept."""
        self._place, self._claim, self._count = place, claim, 0
        #: The pieces in the store.
        self.stored, self._inherited = stored, inherited
        #: By file, the pieces that are known to be how the local one begins.
        self._known: dict[str, list[Piece]] = {}

    def store(self, files: Mapping[str, Source]) -> dict[str, File]:
        stored = {name: self._store(name, content) for name, content in files.items()}
        self._known, self._inherited = {name: self._known[name] for name in files}, {}
        return stored

    def add(self, content: Source) -> Piece:
        piece = Piece(f"{self._claim}-{self._count}", content.size, _sum_of(content))
        self.stored.add(piece.name)
        self._place.add_piece(piece.name, content)
        self._count += 1
        return piece

    def forget(self) -> None:
        self._known, self._inherited = {}, {}

    def unneeded(self) -> set[str]:
        return self.stored - {piece.name for piece in chain(*self._known.values())}

    def remove(self, name: str) -> None:
        self._place.remove_piece(name)
        self.stored.remove(name)

    def _store(self, name: str, content: Source) -> File:
        if name not in self._known:
            self._known[name] = self._reusable(name, content)
        pieces = self._known[name]
        rest = content.cut(sum(piece.size for piece in pieces), content.size)
        if rest.size < (1 if name.endswith(".sst") else _LEAST_PIECE):
            return File(tuple(pieces), rest.whole())
        pieces.append(self.add(rest))
        return File(tuple(pieces), b"")

    def _reusable(self, name: str, content: Source) -> list[Piece]:
        """Names prove nothing: a restored folder gives its files the numbers of lost ones."""
        pieces, at = [], 0
        for piece in self._inherited[name].pieces if name in self._inherited else ():
            start, at = at, at + piece.size
            is_there = piece.name in self.stored and at <= content.size
            if not (is_there and _sum_of(content.cut(start, at)) == piece.sha256):
                break
            pieces.append(piece)
        return pieces


def _sum_of(content: Source) -> bytes:
    digest = hashlib.sha256()
    for block in content.blocks():
        digest.update(block)
    return digest.digest()
