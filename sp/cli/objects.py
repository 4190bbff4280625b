"""Objects in a store, as the files of commands."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

import click

from sp.stores import Address
from sp.stores.uploads import Source, uploads_to
from sp.stores.uploads.base import BLOCK


@contextmanager
def writing(address: Address, replace: bool) -> Iterator[BinaryIO]:
    """A temporary file, which is uploaded if all goes well."""
    store, key = location = address.locate()
    if not key or key.endswith("/"):
        raise click.ClickException(f"{location.name} is a folder; give the name of a file")
    with closing(uploads_to(store)) as uploads, tempfile.TemporaryFile() as file:
        if not replace and uploads.find(key):
            raise click.ClickException(f"{location.name} exists, and --replace replaces it")
        yield file
        file.flush()
        uploads.tidy(key, key.__eq__)
        uploads.put(key, Source.within(file), replace=replace, private=True)


@contextmanager
def reading(address: Address) -> Iterator[BinaryIO | None]:
    """`None` if there is no such object."""
    store, key = address.locate()
    with closing(uploads_to(store)) as uploads:
        entry = uploads.find(key) if key and not key.endswith("/") else None
        # Some stores have an empty object for each folder.
        yield (
            io.BufferedReader(_Stream(uploads.read(entry)), BLOCK) if entry and entry.size else None
        )


class _Stream(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._at = source, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if length := min(len(buffer), self._source.size - self._at):
            buffer[:length] = self._source.read(length, self._at)
            self._at += length
        return length
