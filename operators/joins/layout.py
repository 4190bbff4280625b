"""The fields of a joined row. A right field gets its name once, so no column mixes the sides."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from sp import batches, tables
from sp.context import StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.time.outbox import remember_columns

LEFT, RIGHT = 0, 1
_LEFT_FIELDS = "left fields"
_EXACT_AS_FLOAT = 2**53


class Layout:
    def __init__(
        self, ctx: StepContext, key_names: Sequence[Sequence[Any]], options: Mapping[str, Any]
    ) -> None:
        self._ctx, self._key_names = ctx, key_names
        self._columns, self._suffix = options.get("columns"), options.get("suffix", "_right")
        left_keys, right_keys = key_names
        asked = set(self._columns or ()) - set(left_keys)
        self._left_out = set(right_keys) - asked if left_keys else set()
        notes = ctx.notes
        #: The fields that a side without a row gets as nulls: those of its first row.
        self._usual: list[Any] = notes.setdefault("usual", [None, None])
        if self._columns is not None:
            self._usual[RIGHT] = list(self._columns)
        self._left_fields: set[Any] = notes.setdefault(_LEFT_FIELDS, set())
        if (declared := options.get("left_columns")) is not None:
            self._usual[LEFT] = list(dict.fromkeys([*left_keys, *declared]))
            self._left_fields.update(declared)
        given = notes.get("names", {}) if notes.get("suffix") == self._suffix else {}
        #: The name in the output of each right field that has been in it.
        self._names = {own: name for own, name in given.items() if name not in self._left_fields}
        notes.update(names=self._names, suffix=self._suffix)
        self._float_fields: set[Any] = notes.setdefault("float fields", set())
        ctx.listen(_LEFT_FIELDS, self._hear_of)

    def _hear_of(self, names: set[Any]) -> None:
        """Of fields that left rows have on another worker."""
        for name in sorted(names.intersection(self._names.values()), key=str):
            self._ctx.halt(
                DataError(
                    f"only some left rows have the field {name!r}, and a worker's output has a "
                    f"right field under that name; list the left fields in left_columns=[{name!r}, "
                    "...]"
                )
            )
        self._left_fields |= names

    def knows_left(self) -> bool:
        return self._usual[LEFT] is not None

    def expect_new_right_fields(self) -> None:
        if self._columns is None:
            self._usual[RIGHT] = None

    def objections(self, left: Any) -> dict[int, DataError]:
        """Learn the fields of left rows. Those with a name that a right field has taken fail."""
        if tables.is_polars(left):
            found = [left.columns] * len(left)
            names = set(left.columns)
        else:
            found = [row if type(row) is dict else fields.as_dict(row) for row in left]
            names = set().union(*found)
        taken = names.intersection(self._names.values())
        if fresh := names - taken - self._left_fields:
            self._left_fields |= fresh
            self._ctx.tell(_LEFT_FIELDS, fresh)
        failures = {
            index: DataError(
                f"this is the first left row with the field {name!r}, and earlier output has a "
                f"right field under that name; list the left fields in left_columns=[{name!r}, ...]"
            )
            for name in sorted(taken, key=str)
            for index, own in enumerate(found)
            if name in own
        }
        if self._usual[LEFT] is None:
            self._usual[LEFT] = next((list(own) for own in found if taken.isdisjoint(own)), None)
        return failures

    def records(self, data: Any, side: int) -> Sequence[dict[Any, Any]]:
        """The rows as they are kept."""
        remember_columns(self._ctx, f"columns {side}", data)
        found = batches.records(data)
        if not tables.is_polars(data):
            found = list(map(fields.as_dict, found))
        if side == LEFT or not found:
            return found
        if self._columns is not None:
            wanted = [*self._key_names[RIGHT], *self._columns]
            found = [{name: record.get(name) for name in wanted} for record in found]
        elif self._usual[RIGHT] is None:
            self._usual[RIGHT] = list(found[0])
        return found

    def note_floats(self, right: Sequence[dict[Any, Any]]) -> None:
        self._float_fields.update(
            [name for record in right for name, value in record.items() if type(value) is float]
        )

    def joined(self, left: Any, right: Any) -> dict[Any, Any]:
        """A side that has no row is `None`."""
        left_keys, right_keys = self._key_names
        if left is None:
            row = dict.fromkeys(self._usual[LEFT] or left_keys)
            row.update(zip(left_keys, map(right.get, right_keys), strict=False))
        else:
            row = dict(left)
        if right is None:
            right = dict.fromkeys(self._usual[RIGHT] or ())
        for own, value in right.items():
            if own not in self._left_out:
                name = self._names.get(own) or self._new_name(own, row)
                row[name] = value if type(value) in batches.ATOMS else batches.snapshot(value)
        return row

    def _new_name(self, own: Any, row: Mapping[Any, Any]) -> Any:
        name = self._names.get(own, own)
        if own not in self._names:
            while name in row or name in self._left_fields or name in self._names.values():
                name = f"{name}{self._suffix}"
            self._names[own] = name
        return name

    def column_types(self) -> Any:
        """An empty table like the output, or `None` if that is to be records."""
        like, right = (self._ctx.notes.get(f"columns {side}") for side in (LEFT, RIGHT))
        if like is None or right is None:
            return like
        return like.with_columns(
            series.alias(self._names[series.name]) for series in right if series.name in self._names
        )

    def widened(self, rows: list[dict[Any, Any]]) -> list[list[dict[Any, Any]]]:
        """The rows of each table. A right field is a column of floats from its first float on."""
        cuts = {0, len(rows)}
        for own, name in self._names.items():
            kinds, start = [type(row.get(name)) for row in rows], 0
            if own not in self._float_fields:
                if float not in kinds:
                    continue
                self._float_fields.add(own)
                if int in kinds[: kinds.index(float)]:
                    cuts.add(start := kinds.index(float))
            for row in rows[start:] if int in kinds else ():
                if type(value := row.get(name)) is int and abs(value) <= _EXACT_AS_FLOAT:
                    row[name] = float(value)
        return [rows[start:stop] for start, stop in pairwise(sorted(cuts))]
