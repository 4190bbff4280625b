"""Reading state and variables for a client. These wait for a run's lock."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

import msgspec

from sp import portable, state
from sp.engine.op import Op
from sp.errors import DataError, StateError
from sp.runs import registry
from sp.service import wire
from sp.service.exchange import Refusal
from sp.storage.keys import OWN, canonical, from_json
from sp.storage.slots import Slots


def read_state(step: str, query: bytes) -> Any:
    op, slots = slots_of(step)
    if packed := packed_state(op, query):
        return portable.unpack(packed)
    raise Refusal(404, f"{step!r} has no state for this key", initial=slots.initial())


def slots_of(step: state.OpOrName) -> tuple[Op, Slots]:
    try:
        op, _ = state.find_step(step)
        return op, op.node.own_state()
    except StateError as error:
        raise Refusal(404, error) from None


def packed_state(op: Op, query: bytes) -> bytes | None:
    return next(filter(None, map(op.node.read_state, keys_in(query))), None)


def read_variable(name: str, _: bytes) -> Any:
    try:
        return registry.variables[name]
    except KeyError as error:
        raise Refusal(404, error.args[0]) from None


def keys_in(query: bytes) -> list[Hashable]:
    """A query does not say whether 42 is text, so that is tried first, and then JSON."""
    try:
        match list(parse_qs(query.decode(), keep_blank_values=True, errors="strict").items()):
            case []:
                return [OWN]
            case [("packed", [text])]:
                return [canonical(wire.unpack(bytes.fromhex(text)))]
            case [("key", [text])]:
                with suppress(msgspec.DecodeError, StateError, RecursionError):
                    return [text, canonical(from_json(msgspec.json.decode(text)))]
                return [text]
    except (ValueError, DataError, StateError, RecursionError) as error:
        raise Refusal(400, f"the key cannot be read: {error}") from None
    raise Refusal(400, "the query takes one key=, or nothing for the step's own slot")
