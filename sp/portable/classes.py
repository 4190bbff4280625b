"""Users' record classes, stored by name and by field so that a class may gain fields."""

import copy
import dataclasses
import enum
import functools
import inspect
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sp.errors import StateError

is_dataclass = dataclasses.is_dataclass
_stored: dict[str, type] = {}


def is_enum(kind: type) -> bool:
    return issubclass(kind, enum.Enum)


def is_named_tuple(kind: type) -> bool:
    is_our_tag = kind.__module__.startswith("msgpack.")
    return issubclass(kind, tuple) and hasattr(kind, "_asdict") and not is_our_tag


def is_struct(kind: type) -> bool:
    return hasattr(kind, "__struct_fields__")


def enum_parts(member: enum.Enum) -> Sequence[Any]:
    return _name(type(member)), member.value


def named_tuple_parts(value: Any) -> Sequence[Any]:
    return _name(type(value)), value._asdict()


def struct_parts(value: Any) -> Sequence[Any]:
    return _name(type(value)), {field: getattr(value, field) for field in value.__struct_fields__}


def dataclass_parts(value: Any) -> Sequence[Any]:
    names = [field.name for field in dataclasses.fields(value)]
    fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
    return _name(type(value)), fields | getattr(value, "__dict__", {})


def enum_from(name: str, value: Any) -> Any:
    return _find(name)(value)


def by_keywords(name: str, fields: dict[str, Any]) -> Any:
    try:
        return _find(name)(**fields)
    except TypeError as error:
        raise _changed(name, error) from error


def struct_from(name: str, fields: dict[str, Any]) -> Any:
    if not hasattr(_find(name), "__post_init__"):
        return by_keywords(name, fields)
    from msgspec.structs import force_setattr

    # A Struct cannot be made without it, so what it does a second time is undone.
    value = by_keywords(name, copy.deepcopy(fields))
    for field, item in fields.items():
        force_setattr(value, field, item)
    return value


def dataclass_from(name: str, fields: dict[str, Any]) -> Any:
    # Not by `__init__`, which would apply `__post_init__` a second time.
    kind = _find(name)
    value = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in fields:
            continue
        if field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
        elif field.init:
            raise _changed(name, f"it has no {field.name!r}")
    try:
        for field_name, item in fields.items():
            object.__setattr__(value, field_name, item)
    except AttributeError as error:
        raise _changed(name, error) from error
    return value


def _changed(name: str, problem: object) -> StateError:
    return StateError(
        f"a stored {name} no longer fits its class: {problem}; "
        "keep the old fields, and give new ones a default"
    )


def _name(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    _stored[name] = kind
    return name


def _find(name: str) -> Any:
    module, _, qualname = name.partition(":")
    if (loaded := getattr(sys.modules.get(module), qualname, None)) is not None:
        return loaded
    with suppress(ImportError, AttributeError, ValueError):
        return pkgutil.resolve_name(name)
    return _stored.get(name) or _find_local(name)


def _find_local(name: str) -> type:
    """A class defined inside a function cannot be imported, but it can be found once it exists."""
    for kind in named(name.partition(":")[2]):
        if f"{kind.__module__}:{kind.__qualname__}" == name:
            return _stored.setdefault(name, kind)
    raise StateError(f"stored state needs the class {name}, which is not defined under that name")


def named(qualname: str) -> Iterator[type]:
    """Every class of this name, in any module."""
    waiting: list[type] = [object]
    while waiting:
        kind = waiting.pop()
        if kind.__qualname__ == qualname:
            yield kind
        waiting += type.__subclasses__(kind)


@functools.cache
def key_class(qualname: str, size: int) -> str:
    """The full name of a key's class. A key stores only its last part, so that modules can move.

    Of several classes with that name, it is one whose keys have `size` fields.
    """
    sizes = {kind: own for kind in named(qualname) if (own := _key_size(kind)) is not None}
    if not sizes:
        raise StateError(f"stored keys need the class {qualname}, which is not defined")
    return _name(min(sizes, key=lambda kind: sizes[kind] != size))


def _key_size(kind: Any) -> int | None:
    """How many fields a key of this class stores, or `None` if it cannot be one."""
    if kind.__hash__ is None:
        return None
    if is_enum(kind):
        return 1
    if is_struct(kind):
        is_hashable = kind.__struct_config__.frozen or inspect.isfunction(kind.__hash__)
        return len(kind.__struct_fields__) if is_hashable or not kind.__struct_config__.eq else None
    return sum(f.compare for f in dataclasses.fields(kind)) if is_dataclass(kind) else None


def key_from(qualname: str, values: Sequence[Any]) -> Any:
    name = key_class(qualname, len(values))
    kind = _find(name)
    if is_enum(kind):
        return kind[values[0]]
    if is_struct(kind):
        return struct_from(name, dict(zip(kind.__struct_fields__, values, strict=False)))
    fields = dataclasses.fields(kind)
    compared = dict(zip([field.name for field in fields if field.compare], values, strict=False))
    return dataclass_from(name, {field.name: None for field in fields} | compared)
