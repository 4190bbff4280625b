"""Idempotency keys, by which a server knows a request that it has had before."""

import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

from sp.context import OWN, Context, Metadata, StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.formats.records import encoder

Names = str | Sequence[str]
_encode = encoder("json")


class Unaskable(DataError):
    """A row does not have what the options name, which `errors="null"` must not hide."""


def key_of(*parts: Any) -> str:
    """In the form of a UUID, which some servers insist on."""
    return str(uuid.UUID(bytes=hashlib.sha256(_encode(parts)).digest()[:16], version=4))


def value_in(row: Any, name: str) -> Any:
    if why := fields.why_missing([row], 0, (name,)):
        raise Unaskable(why)
    return fields.values([row], (name,))[0]


def own_key(row: Any, names: Sequence[str], ctx: Context) -> str:
    """From the fields that the user says identify a row, so the same in every run."""
    values = [value_in(row, name) for name in names]
    if all(value is None for value in values):
        raise DataError(f"{names[0]!r} is null, so it cannot be an idempotency key")
    return key_of(ctx.run_name, ctx.first_name, values)


class Numbering:
    """Numbers the rows of each partition, as only there a replay is sure to repeat the order."""

    def __init__(self, ctx: StepContext) -> None:
        self._ctx, self._counts = ctx, ctx.slots("rows asked", initial=0)
        # State that was dropped or discarded starts its numbers anew, so under another prefix.
        if not self._counts.get(OWN):
            self._counts.set(OWN, uuid.uuid4().hex)

    def labels(self, rows: int, md: Metadata) -> list[str]:
        partition = self._ctx.partition(md).label
        first, prefix = self._counts.get(partition), self._counts.get(OWN)
        self._counts.set(partition, first + rows)
        return [f"{prefix} {partition!r} {number}" for number in range(first, first + rows)]
