"""The key and the time of each row of a batch. A row that has none fails alone."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from sp import batches, tables
from sp.context import OWN, Metadata, StepContext, without_records
from sp.errors import DataError
from sp.operators import fields
from sp.operators.fields import Path, Spelling
from sp.operators.functions.inner import UsersFunction
from sp.operators.functions.keys import Key, checked
from sp.operators.time.times import Times, UnitMissing
from sp.operators.time.timing import Timing

_FIELD = (str, int)
_PLAIN = frozenset({str, int, type(None)})


class BatchKey(Enum):
    """In place of a `key=`: all of a batch's rows have its `md["key"]`."""

    KEY = "the batch's key"


class Rows(NamedTuple):
    #: A Polars table or a sequence of records.
    data: Any
    md: Metadata
    #: `None` for each row of a step without a key.
    keys: list[Hashable]
    #: Empty for a step without event time.
    times: Sequence[int]
    earliest: int = 0
    latest: int = 0
    #: From another member: the rows that were behind event time as they came, and that time.
    marks: dict[int, int] | None = None

    def without(self, dropped: Collection[int]) -> "Rows":
        if not dropped:
            return self
        size, marks = len(self.keys), self.marks
        kept = [index for index in range(size) if index not in dropped]
        times = [self.times[index] for index in kept] if self.times else []
        return Rows(
            batches.take(self.data, kept),
            without_records(self.md, size, dict.fromkeys(dropped)),
            [self.keys[index] for index in kept],
            times,
            min(times, default=self.earliest),
            max(times, default=self.latest),
            marks and {at: marks[index] for at, index in enumerate(kept) if index in marks},
        )


def key_paths(key: Key | BatchKey | None) -> list[Path]:
    if isinstance(key, _FIELD):
        return [(key,)]
    return [(field,) for field in key] if isinstance(key, list | tuple) else []


def key_names(key: Key | BatchKey | None) -> list[str]:
    """The columns that a key has in a table."""
    if callable(key) or key is BatchKey.KEY:
        return ["key"]
    return [str(name) for (name,) in key_paths(key)]


class Intake:
    def __init__(
        self,
        ctx: StepContext,
        key: Key | BatchKey | None,
        timing: Timing | None,
        paths: Sequence[Path] = (),
        optional: Collection[Path] = (),
        scope: str = "fields",
    ) -> None:
        """`paths` are the other fields that the step reads."""
        self._ctx, self._key = ctx, key
        self._column = timing.column if timing else None
        if isinstance(self._column, UsersFunction):
            self._column = self._column.opened(ctx)
        self.times = Times(
            timing.unit if timing else None, timing.zone if timing else None, ctx.notes
        )
        self.spelling = Spelling(ctx, scope, [*key_paths(key), *paths], optional)
        #: Raises for a key that is not plain, if the step cannot use it.
        self.check_key: Callable[[Any], Any] = checked
        #: What the operator before this one says of its records.
        self.field_types: Mapping[Any, type] = {}

    def read(self, data: Any, md: Metadata) -> Rows:
        rows = fields.tidy(data)
        if not len(rows):
            return Rows(rows, md, [], [])
        failures = self.spelling.objections(rows, md)
        keys = self._keys(rows, md, failures)
        times, unreadable = self._times(data, rows, md, failures)
        if not (failures or unreadable):
            return Rows(rows, md, keys, times, *self.times.extremes)
        for index in sorted(failures | unreadable):
            error = failures.get(index) or unreadable[index]
            is_mistake = isinstance(error, UnitMissing) and not self.times.has_read_any
            if index in failures or is_mistake:
                self._ctx.fail(error, rows if tables.is_table(data) else data, md, index)
            else:
                self._ctx.reject(self._reason(rows, index, error), rows, md, index)
        return Rows(rows, md, keys, times).without(failures | unreadable)

    def keys(self, data: Any, md: Metadata) -> Sequence[Hashable]:
        """As `Step.row_keys`."""
        failures: dict[int, Exception] = {}
        keys = self._keys(rows, md, failures) if len(rows := fields.tidy(data)) else []
        return [OWN if at in failures else key for at, key in enumerate(keys)] if failures else keys

    def _keys(self, rows: Any, md: Metadata, failures: dict[int, Exception]) -> list[Hashable]:
        key = self._key
        if key is None:
            return [None] * len(rows)
        if key is BatchKey.KEY:
            return [md.get("key")] * len(rows)
        if callable(key):
            keys = _each(key, batches.records(rows), failures)
        elif isinstance(key, _FIELD):
            keys = fields.values(rows, (key,))
            if self.field_types.get(key) in _PLAIN:
                return keys
        else:
            parts = [fields.values(rows, path) for path in key_paths(key)]
            keys = list(zip(*parts, strict=True)) if parts else [()] * len(rows)
            if all(batches.kinds_of(part) <= _PLAIN for part in parts):
                return keys
        return keys if batches.kinds_of(keys) <= _PLAIN else _each(self.check_key, keys, failures)

    def _times(
        self, data: Any, rows: Any, md: Metadata, failures: dict[int, Exception]
    ) -> tuple[Sequence[int], dict[int, DataError]]:
        column = self._column
        if column is None:
            return [], {}
        if isinstance(column, _FIELD):
            if (
                type(rows) is not list
                and tables.is_polars(rows)
                and (times := self.times.read_column(fields.series(rows, (column,))))
            ):
                return times, {}
            return self.times.read(fields.values(rows, (column,)), self.field_types.get(column))
        if not isinstance(column, UsersFunction):
            return self.times.read(_each(column, batches.records(rows), failures))
        answer = column.for_batch(md, "data")(data)
        is_many = hasattr(answer, "__len__") and not isinstance(answer, str)
        assigned = (
            tables.values(answer)
            if hasattr(answer, "struct")
            else list(answer)
            if is_many
            else [answer]
        )
        if len(assigned) != len(rows):
            raise DataError(f"{column.subject} gave {len(assigned)} times for {len(rows)} records")
        return self.times.read(assigned)

    def _reason(self, rows: Any, index: int, error: Exception) -> str:
        if not isinstance(self._column, str | int):
            return str(error)
        missing = fields.why_missing(rows, index, (self._column,))
        return f"the time is missing: {missing}" if missing else f"in {self._column!r}, {error}"


def _each(function: Callable[[Any], Any], items: Any, failures: dict[int, Exception]) -> list[Any]:
    results = []
    for index, item in enumerate(items):
        try:
            results.append(function(item))
        except Exception as error:
            results.append(None)
            failures.setdefault(index, error)
    return results
