"""Reading named fields from any batch, and telling a sparse field from a misspelt one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from keyword import iskeyword
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from sp import batches, tables
from sp.context import ABSENT, Metadata, StepContext
from sp.errors import DataError, PipelineError
from sp.pipeline import Schema
from sp.suggestions import close_match, nearest

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
#: A field's name or position, then those of the fields inside it.
Path = tuple[str | int, ...]
Reader = Callable[[Any], list[Any]]
_readers: dict[tuple[Path, type], Reader] = {}
_WITHOUT_FIELDS = (*batches.ATOMS, tuple, list)


def tidy(data: Any) -> Any:
    """A batch as a Polars table or a sequence of records."""
    if type(data) is list:
        return data
    if type(data) is dict:
        return [data]
    return tables.to_table(data) if tables.is_table(data) else batches.records(data)


def values(rows: Any, path: Path) -> list[Any]:
    """One field of each of the `tidy` rows, with `None` where it is missing."""
    if type(rows) is not list and type(rows) is not range and tables.is_polars(rows):
        return tables.values(series(rows, path))
    try:
        if read := _readers.get((path, type(rows[0]))) or reader(path, rows[0]):
            return read(rows)
    except (LookupError, AttributeError, TypeError):
        pass
    return [None if (found := _follow(row, path)[0]) is ABSENT else found for row in rows]


def reader(path: Path, sample: Any) -> Reader | None:
    """The quickest way to read a field from records of one type, which raises if any lacks it."""
    if read := _readers.get((path, type(sample))):
        return read
    name, *inner = path
    if inner or (isinstance(name, str) and type(sample) in _WITHOUT_FIELDS):
        return None
    getter = batches.field_getter(name, sample)
    read = attribute_reader(str(name)) if isinstance(getter, attrgetter) else _each(getter)
    return _readers.setdefault((path, type(sample)), read)


def attribute_reader(name: str) -> Reader:
    if not name.isidentifier() or iskeyword(name):
        return _each(attrgetter(name))
    # Twice as quick as a getter, since the interpreter learns where the field is.
    return eval(f"lambda rows: [row.{name} for row in rows]")  # type: ignore[no-any-return]


def _each(getter: Callable[[Any], Any]) -> Reader:
    return lambda rows: list(map(getter, rows))


def series(rows: Any, path: Path) -> pl.Series:
    """As `values`, but a column. Raises `DataError` if no one type holds them."""
    import polars as pl

    from sp.tables import columns

    if isinstance(rows, list | range):
        return columns.column(dotted(path), values(rows, path))
    found = _follow(rows, path)[0]
    return pl.repeat(None, len(rows), eager=True) if found is ABSENT else found


def check_one_form(path: Path, numbers: Sequence[Any]) -> None:
    """In a column with 2.5, 1 would become 1.0, so its text would depend on the batch."""
    forms = {(type(each), _places(each)) for each in numbers if each is not None}
    if len(forms) > 1:
        raise DataError(f"{dotted(path)!r} has numbers of several types")


def _places(number: Any) -> Any:
    return number.as_tuple().exponent if hasattr(number, "as_tuple") else None


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _follow(value: Any, path: Path) -> tuple[Any, Any, str]:
    """The field, or `ABSENT` with what lacks which part of the path."""
    for depth, name in enumerate(path):
        holder, value = value, _field(value, name)
        if value is ABSENT:
            if path == ("value",) and not names_in(holder) and not isinstance(holder, Mapping):
                return holder, None, ""  # A record without fields is the column `value`.
            return ABSENT, holder if depth == 0 or holder is not None else ABSENT, str(name)
    return value, None, ""


def _field(holder: Any, name: str | int) -> Any:
    if type(holder) is dict:
        return holder.get(name, ABSENT)
    if tables.is_polars(holder):
        if isinstance(name, int):
            return holder.to_series(name) if -holder.width <= name < holder.width else ABSENT
        return holder.get_column(name, default=ABSENT)
    if hasattr(holder, "struct"):
        return holder.struct.field(name) if name in names_in(holder) else ABSENT
    if isinstance(name, str) and type(holder) in _WITHOUT_FIELDS:
        return ABSENT
    try:
        return batches.get_field(holder, name)
    except (LookupError, AttributeError, TypeError, ValueError):
        return ABSENT


def names_in(holder: Any) -> tuple[Any, ...]:
    if isinstance(holder, Mapping):
        return tuple(holder)
    if tables.is_polars(holder):
        return tuple(holder.columns)
    if hasattr(holder, "struct"):
        return tuple(field.name for field in getattr(holder.dtype, "fields", ()))
    return tuple(batches.declared_fields(holder) or getattr(holder, "__dict__", ()))


def why_missing(rows: Any, index: int, path: Path) -> str | None:
    """Why this row has no such field, if it has none."""
    found, holder, name = _follow(rows if tables.is_polars(rows) else rows[index], path)
    if found is not ABSENT:
        return None
    return f"there is no field {dotted(path)!r}{nearest(name, names_in(holder))}"


def outline(
    step: object, schema: Schema, paths: Iterable[Path], optional: Collection[Path] = ()
) -> pl.DataFrame:
    """Before any run, a table with no rows. Refuses a step whose `paths` are not all in it."""
    import polars as pl

    table = pl.DataFrame(schema=schema)
    for path in paths:
        if path not in optional and (why := why_missing(table, 0, path)):
            raise PipelineError(f"{step!r}: {why}")
    return table


def columns_of(paths: Iterable[Path]) -> frozenset[str] | None:
    """The columns that these paths begin with. One that goes by position takes them all."""
    names = [path[0] for path in paths]
    return frozenset(map(str, names)) if all(isinstance(n, str) for n in names) else None


class Spelling:
    """A field that a record lacks is null, but only once some record has had it.

    Before that it may be misspelt. Bounded input of dicts is given until its end to show the field,
    unless another has nearly its name. The `optional` fields of dicts need never come.
    """

    def __init__(
        self, ctx: StepContext, scope: str, paths: Sequence[Path], optional: Collection[Path] = ()
    ) -> None:
        self._ctx, self._optional = ctx, optional
        self._used = {name for path in paths for name in path}
        notes = ctx.notes.setdefault(scope, {"seen": [], "missed": {}})
        self._seen: list[Path] = notes["seen"]
        self._unseen = [path for path in paths if path not in self._seen]
        missed = notes["missed"].items()
        self._missed: dict[Path, str] = {path: why for path, why in missed if path in self._unseen}
        notes["missed"] = self._missed
        self._verdicts: dict[tuple[Any, ...], str | None] = {}
        self._scope = scope
        ctx.listen(scope, self._see)

    def _see(self, path: Path) -> None:
        if path in self._unseen:
            self._seen.append(path)
            self._missed.pop(path, None)
            self._unseen = [other for other in self._unseen if other != path]

    def objections(self, rows: Any, md: Metadata) -> dict[int, Exception]:
        """The `tidy` rows that fail for a field that is not known."""
        failures: dict[int, Exception] = {}
        for path in self._unseen:
            for index, holder in enumerate([rows] if tables.is_polars(rows) else rows):
                found, lacking, name = _follow(holder, path)
                if found is not ABSENT:
                    self._see(path)
                    self._ctx.tell(self._scope, path)
                    break
                if why := self._verdict(path, name, lacking, md):
                    failed = range(len(rows)) if holder is rows else [index]
                    failures.update((at, DataError(why)) for at in failed if at not in failures)
        return failures

    def _verdict(self, path: Path, name: str, holder: Any, md: Metadata) -> str | None:
        if holder is ABSENT or holder is None:
            return None
        is_sparse = isinstance(holder, Mapping) or (tables.is_polars(holder) and "sparse" in md)
        case = path, is_sparse, names_in(holder)
        if case not in self._verdicts:
            if len(self._verdicts) > 1000:
                self._verdicts.clear()
            others = [other for other in case[2] if other not in self._used]
            is_alike = close_match(name, others)
            hint = nearest(name, others if is_alike else case[2])
            why = f"there is no field {dotted(path)!r}{hint}"
            if not is_sparse:
                self._verdicts[case] = why
            elif path in self._optional:
                self._verdicts[case] = None
                if is_alike:
                    self._ctx.log.warning("%s: %s It is taken as null.", self._ctx.name, why)
            elif self._ctx.partition(md).bounded and not is_alike:
                self._verdicts[case], self._missed[path] = None, why
            else:
                self._verdicts[case] = (
                    f"{why} (No record has had it yet. If it is optional, give the decoder a "
                    f"schema, or in SQL write coalesce({dotted(path)}, NULL).)"
                )
        return self._verdicts[case]

    def check_at_end(self) -> None:
        for why in self._missed.values():
            raise DataError(f"in all of the input, {why}")


def in_parts(
    attempt: Callable[[int, int], T], start: int, stop: int, fail: Callable[[int, DataError], None]
) -> Iterator[T]:
    """The results for runs of rows, in order. One that raises is halved until a row fails alone."""
    try:
        result = attempt(start, stop)
    except DataError as error:
        if stop - start == 1:
            fail(start, error)
            return
    else:
        yield result
        return
    middle = (start + stop) // 2
    yield from in_parts(attempt, start, middle, fail)
    yield from in_parts(attempt, middle, stop, fail)


def as_dict(record: Any) -> dict[Any, Any]:
    """A record's fields, in a dict of its own. One without fields is the field `value`."""
    found: Any = batches.fields_of(record)
    if found is record and record is not None:
        return dict(found)
    return found or {name: getattr(record, name) for name in names_in(record)} or {"value": record}


def with_fields(rows: Any, added: Mapping[str, Sequence[Any]], dtype: Any = None) -> Any:
    """`tidy` rows with more fields: a table for a table, else dicts."""
    if tables.is_polars(rows):
        import polars as pl

        return rows.with_columns(pl.Series(name, found, dtype) for name, found in added.items())
    extended = list(map(as_dict, rows))
    for name, found in added.items():
        for record, value in zip(extended, found, strict=True):
            record[name] = value
    return extended
