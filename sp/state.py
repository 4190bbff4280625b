"""A step's state, from its function or from outside the pipeline.

`op` is the function's `op` or a step's name. `md["key"]` picks the slot; with no key, or
`md=None`, it is the step's own.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any, TypeVar

from sp import portable
from sp.engine import threads
from sp.engine.hooks import AFTER_LAST_COMMIT
from sp.engine.op import Op
from sp.engine.outside_state import change_state
from sp.engine.threads import awaited_by
from sp.errors import StateError
from sp.runs import registry
from sp.storage.keys import OWN, canonical
from sp.storage.slots import ABSENT

__all__ = ["Pickle", "Unpickle", "delete", "get", "set"]

T = TypeVar("T")
OpOrName = Mapping[str, Any] | str
Md = Mapping[str, Any] | None


class Pickle(IntEnum):
    false = 0
    true = 1


class Unpickle(IntEnum):
    false = 0
    true = 1
    auto = 2


_AUTO, _PORTABLE = Unpickle.auto, Pickle.false


def get(op: OpOrName, md: Md = None, *, unpickle: Unpickle | bool = _AUTO) -> Any:
    """The slot's value, or the step's `state=` for a new slot. From outside, a copy.

    `Unpickle.auto` unpickles only what was stored with `pickle=True`. `False` gives those pickled
    bytes, and `True` also unpickles a value that is plain bytes.
    """
    if type(op) is Op and op.engine.busy and unpickle is _AUTO and type(md) is dict:
        try:
            value = op.touched[md["key"] if "key" in md else OWN]  # noqa: SIM401
            if value is not ABSENT:
                return value
        except (KeyError, TypeError):
            pass
    return _get(_in_scenario(op, md), key_in(md), unpickle)


def key_in(md: Md) -> Hashable:
    if md is not None and not isinstance(md, Mapping):
        raise StateError(f'md must be a mapping or None; for a key, pass {{"key": {md!r}}}')
    return md.get("key", OWN) if md else OWN


def _get(op: OpOrName, key: Hashable, unpickle: Unpickle | bool) -> Any:
    found, inside = find_step(op, key, is_reading=True)
    slots, key, mode = found.node.own_state(), canonical(key), _member(Unpickle, unpickle)
    if inside and mode is _AUTO:
        return slots.get(key)
    packed = slots.packed(key) if inside else found.node.read_state(key)
    pickled = portable.pickle_in(packed) if packed else None
    if pickled is not None and mode is Unpickle.false:
        return pickled
    value = slots.get(key) if inside else portable.unpack(packed) if packed else slots.initial()
    if pickled is None and mode is Unpickle.true and isinstance(value, bytes):
        import pickle

        return pickle.loads(value)
    return value


def set(op: OpOrName, md: Md, data: T, *, pickle: Pickle | bool = _PORTABLE) -> T:
    """Store `data` in the slot and return it. `pickle=True` stores any object."""
    key = md.get("key", OWN) if type(md) is dict else key_in(md)
    if type(op) is Op and op.engine.busy and pickle is _PORTABLE:
        try:
            if key in op.touched and not op.slots.pickled:  # type: ignore[union-attr]
                op.touched[key] = data
                return data
        except TypeError:
            pass
    found, inside = _to_change(op, md, key)
    slots, pickled = found.node.own_state(), bool(_member(Pickle, pickle))
    if inside:
        slots.set(key, data, pickled)
    else:
        change_state(found.engine, found.node, key, slots.pack_value(data, pickled))
    return data


def delete(op: OpOrName, md: Md = None) -> None:
    """Remove the slot, so that its next use starts from `state=`."""
    key = key_in(md)
    found, inside = _to_change(op, md, key)
    slots = found.node.own_state()
    if inside:
        slots.delete(key)
    else:
        change_state(found.engine, found.node, key, None)


def _to_change(op: OpOrName, md: Md, key: Hashable) -> tuple[Op, bool]:
    found, inside = find_step(_in_scenario(op, md), key)
    if (hook := found.engine.hooks.present) in AFTER_LAST_COMMIT:
        raise StateError(f"{hook} cannot change state, as no commit follows; use on_checkpoint")
    return found, inside


def _in_scenario(op: OpOrName, md: Md) -> OpOrName:
    """A name stands for the copy in `md`'s scenario, if the step has one."""
    if isinstance(op, str) and md and "scenario" in md:
        with suppress(StateError):
            find_step(name := f"{op}[{md['scenario']}]", key_in(md))
            return name
    return op


def _member(kind: type[T], value: Any) -> T:
    try:
        return getattr(kind, value) if isinstance(value, str) else kind(value)  # type: ignore[call-arg]
    except (AttributeError, ValueError):
        raise StateError(f"{value!r} is not a boolean or an sp.state.{kind.__name__}") from None


def find_step(op: OpOrName, key: Hashable = ABSENT, is_reading: bool = False) -> tuple[Op, bool]:
    """The step, and whether the caller is in its engine's present batch, with `key` at hand."""
    if type(op) is Op:
        if op.engine.members > 1 and op.engine.busy and key is not ABSENT:
            op.engine.claim_slot(op.node.name, key, is_reading)
        return op, op.engine.busy
    if op is None:
        raise StateError("all state belongs to a step: give its op, or its name")
    name = op if isinstance(op, str) else op["name"]
    inside = threads.inside() or awaited_by.get()
    if not isinstance(op, str) and "run" in op:
        engines = [op["run"].engine]
    elif inside is not None:
        engines = [inside]
    else:
        engines = [run.engine for run in registry.live if run.engine.started.is_set()]
        if registry.latest and not any(name in engine.nodes for engine in engines):
            engines.append(registry.latest.engine)
    if inside is not None and inside in engines and key is not ABSENT:
        inside.claim_slot(name, key, is_reading)
    found = [step for engine in engines for step in engine.steps if step.name == name]
    if len(found) > 1:
        raise StateError(f"several runs have a step named {name!r}; pass run.step({name!r})")
    if not found:
        known = sorted({step.name for engine in engines for step in engine.steps})
        raise StateError(f"no step is named {name!r}; there are {known}")
    return found[0].handle, found[0].engine is inside
