"""Decoding JSON and msgpack values. Each one succeeds or fails alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from sp.errors import PipelineError
from sp.operators.formats.framing import MAX_DEPTH, TOO_DEEP, Frames, not_utf8
from sp.operators.formats.json_framing import JsonFraming, Layout, Lines
from sp.operators.options import check_choice

if TYPE_CHECKING:
    from sp.operators.formats.rounding import Floats
    from sp.operators.formats.typed_table import TableBuilder

Extra = Literal["reject", "ignore"]
#: The reason for each record that could not be decoded, by its index.
Failures = dict[int, str]

_BAD_INPUT = (msgspec.DecodeError, ValueError, TypeError, RecursionError)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789:,[-\t\r\n", b"000000000       ")


def check_extra(extra: Extra) -> None:
    check_choice(extra, "extra", Extra)


class Values:
    """Decodes payloads to plain values, to a schema's class, or to a table."""

    format: str
    #: The bytes that open a list or a dict, and the least that one level of them takes.
    _openers: bytes
    _level_size: int

    def __init__(self, schema: Any = None, extra: Extra = "reject") -> None:
        check_extra(extra)
        self.is_typed = schema is not None
        self._untyped = self._decoder(Any)
        self._typed = self._untyped
        self._shadow: Any = None
        self._table: TableBuilder | None = None
        self._floats: Floats | None = None
        #: The declared column types, if the batches are tables.
        self.types: dict[str, Any] | None = None
        self._required, self._flat = 0, False
        self.field_types: Mapping[str, type] = {}
        try:
            if isinstance(schema, Mapping):
                self._use_columns(schema, extra)
            elif schema is not None:
                self._use_class(schema, extra)
        except TypeError as error:
            raise PipelineError(f"schema={schema!r} cannot be used: {error}") from None

    def decode(self, payloads: Sequence[Any]) -> tuple[Any, Failures]:
        """The batch of those that decode, and why each of the others does not."""
        failures: Failures = {}
        try:
            values = list(map(self._typed.decode, payloads))
            self._check(payloads)
            self._check_floats(payloads, values)
        except _BAD_INPUT:
            values, failures = self._decode_each(payloads)
        return self._batch(values, failures)

    def decode_frames(self, frames: Frames) -> tuple[Any, Failures]:
        """As `decode`, for the records of a file."""
        return self.decode(frames.records)

    def _batch(self, values: list[Any], failures: Failures) -> tuple[Any, Failures]:
        return self._table.build(values, failures) if self._table else (values, failures)

    def _use_class(self, schema: Any, extra: Extra) -> None:
        from sp.operators.formats.strictness import Shape

        shape = Shape(schema, self.format == "JSON", extra == "reject")
        if shape.is_opaque:
            raise TypeError("expected a dataclass, a msgspec.Struct or a dict of column types")
        self._decode_as(schema)
        self._required, self._flat = shape.required, shape.flat
        self.field_types = shape.field_types
        if (shadow := shape.shadow()) is not None:
            self._shadow = self._decoder(shadow)

    def _use_columns(self, schema: Mapping[str, Any], extra: Extra) -> None:
        from sp.operators.formats.typed_table import TableBuilder

        self._table = TableBuilder(schema, extra == "reject")
        self.types, self._flat = self._table.types, True
        self._decode_as(self._table.row)

    def _decode_as(self, kind: Any) -> None:
        from sp.operators.formats.rounding import Floats

        self._typed, self._floats = self._decoder(kind), Floats(kind)

    def _decode_each(self, payloads: Sequence[Any]) -> tuple[list[Any], Failures]:
        values, failures = [], {}
        for index, payload in enumerate(payloads):
            try:
                value = self._typed.decode(payload)
                self._check([payload])
                self._check_floats([payload], [value])
            except _BAD_INPUT as error:
                failures[index] = self._explain(payload, error)
            else:
                values.append(value)
        return values, failures

    def _check(self, payloads: Sequence[Any]) -> None:
        """Raise if decoding, which went well, lost something or nested too deep."""
        if self._shadow and not self._has_only_required_keys(payloads):
            list(map(self._shadow.decode, payloads))
        shortest_deep = MAX_DEPTH * self._level_size
        if not self._flat and max(map(len, payloads), default=0) > shortest_deep:
            for payload in payloads:
                if len(payload) > shortest_deep and self._is_too_deep(payload):
                    raise RecursionError

    def _check_floats(self, payloads: Sequence[Any], values: list[Any]) -> None:
        if self._floats and not self._floats.are_small(values):
            for payload in payloads:
                if self._may_have_long_integer(_as_bytes(payload)):
                    self._floats.check(self._untyped.decode(payload))

    def _is_too_deep(self, payload: Any) -> bool:
        data = _as_bytes(payload)
        if len(data) - len(data.translate(None, self._openers)) <= MAX_DEPTH:
            return False
        return sum(1 for _ in _levels(self._untyped.decode(payload))) > MAX_DEPTH

    def _explain(self, payload: Any, error: Exception) -> str:
        if payload is None:
            return "it is a tombstone, which fits no schema; read with messages=True to get it"
        if not isinstance(payload, bytes | str | bytearray | memoryview):
            return f"expected {self.format} as bytes or text, not a {type(payload).__name__}"
        if not len(payload):
            return f"it is empty, which is not {self.format}"
        if isinstance(error, RecursionError):
            return TOO_DEEP
        if "unknown field" in str(error):
            return f'{error}; add it to the schema, or drop it with extra="ignore"'
        return str(error)

    def _decoder(self, kind: Any) -> Any:
        raise NotImplementedError

    def _may_have_long_integer(self, payload: bytes) -> bool:
        raise NotImplementedError

    def _has_only_required_keys(self, payloads: Sequence[Any]) -> bool:
        return False


class JsonValues(Values):
    format = "JSON"
    _openers, _level_size = b"[{", 2

    def framing(self, layout: Layout, max_size: int) -> JsonFraming:
        return JsonFraming(layout, max_size, lazy=self._flat)

    def decode_frames(self, frames: Frames) -> tuple[Any, Failures]:
        """A blank line fails with no reason."""
        lines = frames.records
        if isinstance(lines, Lines) and (values := self._decode_at_once(lines)):
            return self._batch(values, {})
        data, failures = self.decode(lines)
        return data, {at: "" if lines[at].isspace() else why for at, why in failures.items()}

    def _decode_at_once(self, lines: Lines) -> list[Any] | None:
        """Objects from one call for all the lines, if that is sure to equal a call for each.

        msgspec lets a value span lines or share one. But if each line has one pair of braces, and
        there are as many objects as lines, then each has a line to itself.
        """
        only_required = lines.outline == (b"{" + b":" * self._required + b"}\n") * len(lines)
        if not (only_required or lines.outline.translate(None, b":") == b"{}\n" * len(lines)):
            return None
        text = memoryview(lines.data)[: lines.size]
        try:
            values: list[Any] = self._typed.decode_lines(text)
            if self._shadow and not only_required:
                self._shadow.decode_lines(text)
            self._check_floats(lines, values)
        except _BAD_INPUT:
            return None
        return values if len(values) == len(lines) else None

    def _decoder(self, kind: Any) -> Any:
        return msgspec.json.Decoder(kind)

    def _may_have_long_integer(self, payload: bytes) -> bool:
        return b" " + b"0" * 16 in b" " + payload.translate(_DIGITS_AS_ZEROS)

    def _has_only_required_keys(self, payloads: Sequence[Any]) -> bool:
        """Every key has a colon, so this count leaves no room for another key, or for a time."""
        try:
            return b"".join(payloads).count(b":") == self._required * len(payloads)
        except TypeError:
            return False

    def _explain(self, payload: Any, error: Exception) -> str:
        if isinstance(payload, bytes) and (problem := not_utf8(payload)):
            return problem
        if "was truncated" in str(error) and payload:
            return "JSON is malformed: it ends too soon"
        if found := re.fullmatch(r"JSON is malformed.*\(byte (\d+)\)", str(error)):
            data, start = _as_bytes(payload), int(found[1])
            near = data[max(0, start - 10) : start + 20].decode(errors="ignore").strip()
            return f"{error}, near {near!r}"
        return super()._explain(payload, error)


class MsgpackValues(Values):
    """Extension types stay `msgspec.msgpack.Ext`, but for the standard timestamp."""

    format = "msgpack"
    _openers, _level_size = bytes([*range(0x80, 0xA0), *range(0xDC, 0xE0)]), 1
    _FINE_TIMESTAMP = re.compile(rb"\xd7\xff|\xc7\x0c\xff")

    def _decoder(self, kind: Any) -> Any:
        return msgspec.msgpack.Decoder(kind)

    def _may_have_long_integer(self, payload: bytes) -> bool:
        return b"\xcf" in payload or b"\xd3" in payload

    def _check(self, payloads: Sequence[Any]) -> None:
        super()._check(payloads)
        if self._FINE_TIMESTAMP.search(b"".join(payloads)):
            for payload in filter(self._FINE_TIMESTAMP.search, payloads):
                _refuse_nanoseconds(payload)


def _as_bytes(payload: Any) -> bytes:
    return payload.encode() if isinstance(payload, str) else bytes(payload)


def _levels(value: Any) -> Iterator[list[Any]]:
    """What the lists and dicts at each depth hold."""
    items = [value]
    while nested := [item for item in items if isinstance(item, list | tuple | dict)]:
        items = [i for item in nested for i in (item.values() if isinstance(item, dict) else item)]
        yield items


def _refuse_nanoseconds(payload: bytes) -> None:
    import msgpack

    value = msgpack.unpackb(payload, strict_map_key=False, use_list=False)
    for items in _levels([value]):
        if any(isinstance(item, msgpack.Timestamp) and item.nanoseconds % 1000 for item in items):
            raise ValueError("a timestamp has nanoseconds, which a datetime cannot hold")
