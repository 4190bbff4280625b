"""Keys: the `key=` option and `key_by`."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, Unpack

from sp import batches, tables
from sp.context import Metadata, canonical_key
from sp.errors import PipelineError
from sp.operators import fields
from sp.operators.functions.base import Function, Options
from sp.operators.functions.each import RecordStep
from sp.pipeline import Schema
from sp.sharing import Feed, Sharing

#: A field's name or position, several of them, or a function of the record.
Key = str | int | Sequence[str | int] | Function
_MANY = 32


def describe(key: Key) -> str:
    """What a checkpoint remembers of a key. A function's name may change, so it is left out."""
    if callable(key):
        return "a function"
    names = [key] if isinstance(key, str | int) else key
    if not (isinstance(names, list | tuple) and all(isinstance(f, str | int) for f in names)):
        raise PipelineError(f"key={key!r} must be a field name, a list of them or a function")
    return ", ".join(map(str, names))


def named(key: Key) -> str | None:
    """As `Sharing.key`."""
    return None if callable(key) else describe(key)


def getter(key: Key, rows: Sequence[Any] = ()) -> Callable[[Any], Any]:
    """Reads the key of a record; quickest when `rows`, the records, are all of one type."""
    if callable(key):
        return key
    if not isinstance(key, str | int):
        if len(key) > 1 and all(type(row) is dict for row in rows or [None]):
            return itemgetter(*key)
        return lambda record: tuple(batches.get_field(record, field) for field in key)
    if len(set(map(type, rows))) == 1:
        return batches.field_getter(key, rows[0])
    return lambda record: batches.get_field(record, key)


def at_once(key: Key, rows: Sequence[Any]) -> list[Any] | None:
    """The records' keys, if they all have that field and this is quicker than a `getter`."""
    if len(rows) >= _MANY and isinstance(key, str) and len(batches.kinds_of(rows)) == 1:
        with suppress(Exception):  # A getter will say which record is at fault.
            if read := fields.reader((key,), rows[0]):
                return read(rows)
    return None


class KeyBy(RecordStep):
    kind = "key_by"
    keeps_order, keeps_fields = False, True

    def __init__(self, key: Key, options: Options) -> None:
        self.key, self.keys_by = key, describe(key)
        super().__init__(getter(key), options)
        if not callable(key):
            self.subject = self.keys_by

    def sharing(self, feed: Feed) -> Sharing | str:
        if self.stateful:
            return "its state has no key"
        return Sharing(key=named(self.key), keeps_fields=True)

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if callable(key := self.key) or inputs[0] is None:
            return None
        names = [key] if isinstance(key, str | int) else key
        fields.outline(self, inputs[0], [(name,) for name in names])
        return inputs[0]

    def on_batch(self, data: Any, md: Metadata) -> None:
        data = tables.without_pykx(data)
        keys, positions = self._keys(data, md)
        if self.stateful:
            data = batches.snapshot(data)
        groups: dict[Hashable, list[int]] = {}
        for key, position in zip(keys, positions, strict=True):
            groups.setdefault(key, []).append(position)
        for key, members in groups.items():
            self.emit(batches.take(data, members), {**md, "key": key})

    def _keys(self, data: Any, md: Metadata) -> tuple[Sequence[Any], Sequence[int]]:
        """A table keyed by a column need not become records, which nanoseconds would prevent."""
        key = self.key
        is_column = isinstance(key, str) and tables.is_polars(data) and key in data
        if is_column and not data[key].dtype.is_nested():
            return [checked(row[str(key)]) for row in tables.rows(data[[key]])], range(len(data))
        return self.results(data, md, checked)


def checked(key: Any) -> Any:
    """The key as the user gave it, unless it is not equal to itself."""
    canonical = canonical_key(key)
    return key if canonical is key or canonical == key else canonical


def key_by(key: Key, **options: Unpack[Options]) -> KeyBy:
    """Split each batch into one for each key, with the key in `md["key"]`."""
    return KeyBy(key, options)
