"""Noticing an integer that a schema's `float` would change, which msgspec takes without a word."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from msgspec import inspect as types

from sp.operators.fields import attribute_reader

_ALL_EXACT_BELOW = 2**53
_OBJECTS = (types.StructType, types.DataclassType, types.TypedDictType, types.NamedTupleType)


class Floats:
    """The places in a schema that take a float."""

    def __init__(self, schema: Any) -> None:
        self._info = types.type_info(schema)
        self.exist = _has_float(self._info, set())
        is_as_decoded = isinstance(self._info, _OBJECTS) and not hasattr(schema, "__post_init__")
        fields = getattr(self._info, "fields", ()) if is_as_decoded else ()
        self._readers = [_numbers_in(each) for each in fields if _has_float(each.type, set())]

    def are_small(self, records: Sequence[Any]) -> bool:
        """A quick proof that none was rounded, for floats that are the records' own fields."""
        try:
            return not self.exist or (
                bool(self._readers)
                and all(math.hypot(*read(records)) < _ALL_EXACT_BELOW for read in self._readers)
            )
        except (AttributeError, TypeError, OverflowError):
            return False

    def check(self, value: Any) -> None:
        """`value` is a record that fits the schema, decoded without it."""
        for number, path in _integers(self._info, value, "$"):
            # JavaScript and Go write a large float as its shortest digits, and then zeros.
            if float(number) != number and Decimal(repr(float(number))) != number:
                raise ValueError(f"a float would round {number} - at `{path}`")


def _numbers_in(field: types.Field) -> Callable[[Sequence[Any]], Iterable[Any]]:
    read = attribute_reader(field.name)
    if field.required and isinstance(field.type, types.FloatType):
        return read
    return lambda records: filter(None, read(records))


def _has_float(info: Any, seen: set[int]) -> bool:
    if id(info) in seen:
        return False
    seen.add(id(info))
    inner = [
        *(field.type for field in getattr(info, "fields", ())),
        *getattr(info, "types", ()),
        *getattr(info, "item_types", ()),
        *filter(None, (getattr(info, name, None) for name in ("type", "item_type", "value_type"))),
    ]
    return isinstance(info, types.FloatType) or any(_has_float(each, seen) for each in inner)


def _integers(info: Any, value: Any, path: str) -> Iterator[tuple[int, str]]:
    """Those in `value` that become floats."""
    if isinstance(info, types.FloatType) and type(value) is int:
        yield value, path
    for step, inner, part in _parts(info, value):
        yield from _integers(inner, part, path + step)


def _parts(info: Any, value: Any) -> list[tuple[str, Any, Any]]:
    """The way to each part of `value`, its type, and the part."""
    tag = getattr(info, "tag", None)
    match info, value:
        case types.Metadata(), _:
            return [("", info.type, value)]
        case types.UnionType(), _:
            stays = type(value) is int and any(type(t) is types.IntType for t in info.types)
            return [] if stays else [("", member, value) for member in info.types]
        case types.DictType(), dict():
            return [("[...]", info.value_type, item) for item in value.values()]
        case types.CollectionType(), list():
            return [(f"[{at}]", info.item_type, item) for at, item in enumerate(value)]
        case types.TupleType(), list():
            pairs = zip(info.item_types, value, strict=False)
            return [(f"[{at}]", *pair) for at, pair in enumerate(pairs)]
        case _, dict() if isinstance(info, _OBJECTS):
            if tag is None or value.get(info.tag_field, tag) == tag:  # type: ignore[union-attr]
                return [
                    (f".{f.encode_name}", f.type, value.get(f.encode_name)) for f in info.fields
                ]
        case _, list() if isinstance(info, _OBJECTS) and (tag is None or value[:1] == [tag]):
            items = zip(info.fields, value[tag is not None :], strict=False)
            return [(f".{field.name}", field.type, item) for field, item in items]
    return []
