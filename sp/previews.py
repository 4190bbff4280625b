"""Values as short text for people. The work follows the text's length, not the value's size."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NamedTuple

from sp import batches, tables
from sp.portable.stand_ins import StandIn
from sp.terminal import cut

MOST_COLUMNS, LONGEST_CELL = 100, 200
_BRACKETS = {list: "[]", deque: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_DEEPEST, _MOST_BITS = 12, 4096


class Cell(NamedTuple):
    column: str
    type: str
    #: `None` is a null.
    text: str | None


def text_of(value: Any, room: int = LONGEST_CELL) -> str:
    """Much as Python writes it.

    >>> text_of({"a": [1, None], "b": "x" * 10**6}, 30)
    "{'a': [1, None], 'b': 'xxxxxxx…"
    """
    text = ""
    try:
        for piece in _pieces(value, room, 0):
            if len(text := text + piece) > room:
                break
    except Exception:  # A user's `__repr__`.
        text += f"<{type(value).__name__}>"
    return cut(text, room)


def rows_of(data: Any, start: int, stop: int) -> list[list[Cell]]:
    """Some records of a batch. One that has no fields is a column named `value`."""
    part = batches.take(data, range(start, min(stop, batches.count(data))))
    types = {}
    if tables.is_polars(part):
        types = {name: str(dtype) for name, dtype in islice(part.schema.items(), MOST_COLUMNS + 1)}
        part = part[:, : len(types)]
    return [_cells(record, types) for record in batches.records(part)]


def columns_in(rows: Iterable[list[Cell]]) -> dict[str, str]:
    """Each column's name, and the types that it has in these rows."""
    types: dict[str, dict[str, None]] = {}
    for cell in chain.from_iterable(rows):
        types.setdefault(cell.column, {})[cell.type] = None
    return {name: " | ".join(filter(None, found)) for name, found in types.items()}


def _cells(record: Any, types: Mapping[str, str]) -> list[Cell]:
    fields = _fields(record)
    pairs = iter([("value", record)] if fields is None else fields)
    cells = [_cell(name, value, types.get(name)) for name, value in islice(pairs, MOST_COLUMNS)]
    return [*cells, Cell("…", "", "more columns")] if next(pairs, None) else cells


def _cell(name: Any, value: Any, dtype: str | None) -> Cell:
    column = cut(name, LONGEST_CELL) if type(name) is str else text_of(name)
    if value is None:
        return Cell(column, cut(dtype or "", LONGEST_CELL), None)
    text = cut(value, LONGEST_CELL) if type(value) is str else text_of(value)
    return Cell(column, cut(dtype or type(value).__name__, LONGEST_CELL), text)


def _fields(record: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(record, Mapping):
        return record.items()
    if isinstance(record, StandIn):
        return vars(record).items()
    names = batches.declared_fields(record)
    return None if names is None else ((name, getattr(record, name, None)) for name in names)


def _pieces(value: Any, room: int, depth: int) -> Iterator[str]:
    if isinstance(value, str | bytes | bytearray):
        yield repr(value[: room + 1])
    elif isinstance(value, int) and value.bit_length() > _MOST_BITS:
        yield f"<an integer of {value.bit_length():,} bits>"
    elif value is None or isinstance(value, int | float | Decimal | date | time | timedelta):
        yield str(value)
    elif depth > _DEEPEST:
        yield "…"
    elif tables.is_table(value):
        yield f"<a table of {len(value):,} rows>"
    elif (fields := _fields(value)) is not None:
        is_mapping = isinstance(value, Mapping)
        yield "{" if is_mapping else f"{_class_name(value)}("
        for number, (name, item) in enumerate(fields):
            yield ", " * (number > 0) + (f"{text_of(name, room)}: " if is_mapping else f"{name}=")
            yield from _pieces(item, room, depth + 1)
        yield "}" if is_mapping else ")"
    elif brackets := next((b for kind, b in _BRACKETS.items() if isinstance(value, kind)), None):
        yield brackets[0]
        for number, item in enumerate(value):
            yield ", " * (number > 0)
            yield from _pieces(item, room, depth + 1)
        yield brackets[1]
    else:
        yield repr(value)


def _class_name(value: Any) -> str:
    is_stored = isinstance(value, StandIn)
    return value.__stands_for__.rpartition(":")[2] if is_stored else type(value).__name__
