"""Finds a user's function that changes something outside itself, of which workers have only copies.

It reads the code, so it sees the plain cases: `seen.add(x)`, `counts[key] += 1`, `global total`.
"""

import dis
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from sp.pipeline import Operator

_COLLECTIONS = (list, dict, set, deque, bytearray)
_CHANGERS = frozenset({
    "add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popleft",
    "remove", "setdefault", "update",
})  # fmt: skip
_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR")
#: A library's own caches are no business of the pipeline.
_LIBRARIES = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[1]}/",
)


def changed_outside(operator: Operator) -> str | None:
    """The name of what one of its functions changes, if any does."""
    return next((name for each in vars(operator).values() for name in _of(each, set())), None)


def _of(value: Any, seen: set[int]) -> Iterator[str]:
    if id(value) in seen or not (callable(value) or isinstance(value, Operator)):
        return
    seen.add(id(value))
    owner = getattr(value, "__self__", None)
    if isinstance(value, Operator):
        yield from _of(getattr(value, "function", None), seen)
    elif isinstance(value, partial):
        yield from _of(value.func, seen)
    elif isinstance(owner, _COLLECTIONS) and value.__name__ in _CHANGERS:
        yield f"a {type(owner).__name__}"
    elif isinstance(value, FunctionType):
        yield from _of_function(value, {}, seen)
    else:
        method = value if isinstance(value, MethodType) else value.__call__
        if isinstance(function := getattr(method, "__func__", None), FunctionType):
            itself = dict.fromkeys(function.__code__.co_varnames[:1], method.__self__)
            yield from _of_function(function, itself, seen)


def _of_function(function: FunctionType, itself: dict[str, Any], seen: set[int]) -> Iterator[str]:
    code = function.__code__
    if code.co_filename.startswith(_LIBRARIES):
        return
    outer = dict(itself)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            outer[name] = cell.cell_contents
    yield from _of_code(code, function.__globals__, outer, seen)


def _of_code(
    code: CodeType, of_module: Mapping[str, Any], outer: Mapping[str, Any], seen: set[int]
) -> Iterator[str]:
    """What is done to a name starts at the name's own place in the source."""
    at: dict[Any, tuple[str, Any]] = {}
    for each in dis.get_instructions(code):
        name, action = each.argval, each.opname
        place = each.positions and (each.positions.lineno, each.positions.col_offset)
        is_outer = action.startswith(("LOAD_DEREF", "LOAD_FAST")) and name in outer
        if action == "STORE_GLOBAL" or (action == "STORE_DEREF" and name in outer):
            yield repr(name)
        elif is_outer or action == "LOAD_GLOBAL":
            at[place] = name, (outer if is_outer else of_module).get(name)
            yield from _of(at[place][1], seen)
        elif place in at and (action in _STORES or _is_changer(each, at[place][1])):
            yield repr(at[place][0])
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            shared = {name: outer[name] for name in inner.co_freevars if name in outer}
            yield from _of_code(inner, of_module, shared, seen)


def _is_changer(instruction: dis.Instruction, owner: Any) -> bool:
    is_method = instruction.opname in ("LOAD_METHOD", "LOAD_ATTR")
    return is_method and instruction.argval in _CHANGERS and isinstance(owner, _COLLECTIONS)
