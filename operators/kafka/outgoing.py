"""From records to the values, keys, headers and timestamps of Kafka messages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sp.batches import field_getter, get_field
from sp.errors import DataError, PipelineError
from sp.operators.formats.choice import WriteFormat, value_encoder
from sp.operators.formats.records import encoder, lines_encoder
from sp.operators.kafka.client import Headers, Outgoing
from sp.operators.message import Message

#: A field's name or index, or a function of the record.
Pick = str | int | Callable[[Any], Any]
HeadersOption = Sequence[str] | Mapping[str, Pick] | Callable[[Any], Any]

_BINARY = (bytes, bytearray, memoryview)
_SPECIAL = (*_BINARY, type(None), Message)
_to_json, _to_lines = encoder("json"), lines_encoder()


class Composer:
    def __init__(
        self, key: Pick | None, headers: HeadersOption | None, format: WriteFormat, schema: Any
    ) -> None:
        self._encode, self._format, self._field = value_encoder(format, schema), format, key
        self._key = None if key is None else _picker(key, "key")
        self._headers = None if headers is None else _header_picker(headers)

    def compose(self, records: Sequence[Any]) -> Outgoing:
        """Raises if any one record cannot be made into a message."""
        # No `map` over a user's function, whose `StopIteration` would end it without a word.
        kinds = set(map(type, records))
        if any(issubclass(kind, Message) for kind in kinds):
            return columns([self._message(record) for record in records])
        if kinds == {bytes}:
            values = list(records)
        elif any(issubclass(kind, _SPECIAL) for kind in kinds):
            values = list(map(self._value, records))
        else:
            values = self._encode_all(records)
        keys = self._keys(records, kinds, self._key) if self._key else None
        headers = [_pairs(self._headers(record)) for record in records] if self._headers else None
        return Outgoing(values, keys, headers)

    def _encode_all(self, records: Sequence[Any]) -> list[Any]:
        lines = _to_lines(records).split(b"\n")[:-1] if self._format == "json" else []
        # Only JSON that was given ready-made can have a newline of its own.
        return lines if len(lines) == len(records) else list(map(self._encode, records))

    def _keys(
        self, records: Sequence[Any], kinds: set[type], pick: Callable[[Any], Any]
    ) -> list[bytes | None]:
        if len(kinds) == 1 and isinstance(self._field, str):
            with suppress(LookupError, AttributeError, TypeError):  # Unless all have it, as text.
                return list(map(str.encode, map(field_getter(self._field, records[0]), records)))
        return [_as_bytes(pick(record)) for record in records]

    def _value(self, record: Any) -> bytes | None:
        if record is None:
            return None
        return bytes(record) if isinstance(record, _BINARY) else self._encode(record)

    def _message(self, record: Any) -> Message:
        own = record if isinstance(record, Message) else Message(record, tombstone=record is None)
        if own.tombstone:
            value = None
        else:
            value = self._encode(None) if own.value is None else self._value(own.value)
        headers = _pairs(own.headers)
        if self._headers and (added := _pairs(self._headers(record))):
            replaced = {name for name, _ in added}
            headers = [pair for pair in headers if pair[0] not in replaced] + added
        key = _as_bytes(self._key(record) if self._key else own.key)
        return Message(value, key, headers, _timestamp(own.timestamp), tombstone=own.tombstone)


def columns(messages: Iterable[Message]) -> Outgoing:
    rows = list(messages)
    headers, timestamps = [row.headers for row in rows], [row.timestamp for row in rows]
    return Outgoing(
        [row.value for row in rows],
        [row.key for row in rows],
        headers if any(headers) else None,
        timestamps if any(timestamps) else None,
    )


def rows(messages: Outgoing) -> list[Message]:
    values, keys, headers, timestamps = messages
    return [
        Message(
            value,
            keys[index] if keys else None,
            headers[index] if headers else [],
            timestamps[index] if timestamps else None,
            tombstone=value is None,
        )
        for index, value in enumerate(values)
    ]


def _picker(pick: Pick, option: str) -> Callable[[Any], Any]:
    if callable(pick):
        return pick
    if not isinstance(pick, str | int):
        raise PipelineError(f"{option}={pick!r} must be a field's name or a function of the record")

    def field(record: Any) -> Any:
        if type(record) is Message:
            if record.tombstone:  # It has no fields, and means nothing without its own key.
                return record.key if option == "key" else None
            record = record.value
        try:
            return get_field(record, pick)
        except (LookupError, AttributeError, TypeError):
            kind = type(record).__name__
            raise DataError(f"{option}=: this {kind} record has no field {pick!r}") from None

    return field


def _header_picker(headers: HeadersOption) -> Callable[[Any], Any]:
    if callable(headers):
        return headers
    if isinstance(headers, list | tuple):
        headers = {name: name for name in headers}
    if not (isinstance(headers, Mapping) and all(isinstance(name, str) for name in headers)):
        raise PipelineError(
            "headers= must be a list of field names, a dict from header name to field name or "
            "function, or a function of the record that returns a dict"
        )
    picks = [(name, _picker(pick, "headers")) for name, pick in headers.items()]
    return lambda record: [(name, pick(record)) for name, pick in picks]


def _pairs(headers: Any) -> Headers:
    pairs = list(headers.items() if isinstance(headers, Mapping) else headers or ())
    for name, _ in pairs:
        if not isinstance(name, str) or "\0" in name:
            raise DataError(f"a header's name must be text without NUL, not {name!r}")
    return [(name, _as_bytes(value)) for name, value in pairs]


def _as_bytes(value: Any) -> bytes | None:
    """A key or a header's value: text as UTF-8, bytes as they are, and the rest as JSON."""
    if isinstance(value, str):
        return value.encode()
    if value is None:
        return None
    return bytes(value) if isinstance(value, _BINARY) else _to_json(value)


def _timestamp(value: Any) -> int | None:
    # Clients take 0 to mean the present time.
    if value is None or (type(value) is int and 0 < value < 2**63):
        return value
    raise DataError(
        f"a message's timestamp must be whole milliseconds after the epoch, or None, not {value!r}"
    )
