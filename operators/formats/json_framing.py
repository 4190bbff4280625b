"""Where JSON records end: at each newline, or at each element of a document's top-level array."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec

from sp.errors import DataError
from sp.operators.formats.framing import (
    BARE_CR,
    MAX_DEPTH,
    TOO_DEEP,
    Ending,
    Frames,
    Framing,
    has_bare_cr,
)
from sp.operators.options import check_choice

Layout = Literal["auto", "lines", "document"]

# The states. A document is either between values or at one of three places in its array.
_AUTO, _AUTO_NAMED_LINES, _LINES = "auto", "auto, named as lines", "lines"
_OUTSIDE, _OPENED, _AFTER_COMMA, _AFTER_ELEMENT = "document", "[", ",", "element"
_PUNCTUATION = {
    (_OUTSIDE, b"["): _OPENED,
    (_OPENED, b"]"): _OUTSIDE,
    (_AFTER_ELEMENT, b","): _AFTER_COMMA,
    (_AFTER_ELEMENT, b"]"): _OUTSIDE,
}

_LOOKAHEAD = 1 << 20
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TWO_LINES = re.compile(rb"\s*+([^\n]*+)(\n?)\s*+([^\n]*+)(\n?)")
_NEXT = re.compile(rb"\S")
_SCALAR = re.compile(_STRING + rb'|[^\s,"\[\]{}]++', re.DOTALL)
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+[\[\]{}]", re.DOTALL)
_ALL_BUT_OUTLINE = bytes(range(256)).translate(None, b"{}:\n")
_skim = msgspec.json.Decoder(msgspec.Raw).decode


class Lines(Sequence[bytes]):
    """The whole lines at the start of `data`, cut apart only if someone needs them one by one."""

    def __init__(self, data: bytes) -> None:
        self.data, self.size = data, data.rfind(b"\n") + 1
        #: Only the braces, colons and newlines, so that one pass over the text serves every check.
        self.outline = data.translate(None, _ALL_BUT_OUTLINE).rstrip(b"{}:")
        self._count = self.outline.count(b"\n")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self.apart[index]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.apart)

    @cached_property
    def apart(self) -> list[bytes]:
        return io.BytesIO(self.data).readlines()[: self._count]


class JsonFraming(Framing):
    padding = b" \t\r\n"

    def __init__(self, layout: Layout, max_size: int, lazy: bool) -> None:
        """With `lazy`, a chunk's records come as `Lines`."""
        check_choice(layout, "layout", Layout)
        self._lazy = lazy
        self._layout, self._lookahead = layout, min(_LOOKAHEAD, max_size)

    def start(self, path: str) -> str:
        named_lines = path.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        return _AUTO_NAMED_LINES if named_lines and self._layout == _AUTO else self._layout

    def split(self, data: bytes, line: int, state: Any, limit: int | None, ended: bool) -> Frames:
        if state in (_AUTO, _AUTO_NAMED_LINES):
            final = ended or len(data) >= self._lookahead
            layout = _find_layout(data[: self._lookahead], final, state == _AUTO_NAMED_LINES)
            if layout is None:
                return Frames([], (), 0, line, state)
            state = layout
        if state == _LINES and limit is None and self._lazy:
            lines = Lines(data)
            after = line + len(lines)
            return Frames(lines, range(line, after), lines.size, after, state)
        if state == _LINES:
            return super().split(data, line, state, limit, ended)
        return _split_document(data, line, state, limit, ended)

    def ending(self, tail: bytes, line: int, state: Any) -> Ending:
        if state in (_AUTO, _AUTO_NAMED_LINES, _LINES, _OUTSIDE) and not tail.strip():
            return "nothing"
        if state != _LINES:
            raise DataError(f"line {line}: the file ends before its JSON document does")
        if _check(tail) == "whole":
            return "whole"
        if line == 1 and has_bare_cr(tail):
            raise DataError(f"line 1: {BARE_CR}")
        is_bad = _check(tail) == "wrong" and tail.rstrip().endswith((b"}", b"]"))
        return "whole" if is_bad else "unfinished"

    def may_grow(self, tail: bytes, state: Any) -> bool:
        if state in (_OPENED, _AFTER_COMMA, _AFTER_ELEMENT):
            return True
        return bool(tail.strip()) and (tail[-1:].isdigit() or _check(tail) != "whole")


def _check(data: bytes) -> Literal["whole", "begun", "wrong"]:
    try:
        _skim(data)
    except (msgspec.DecodeError, RecursionError) as error:
        return "begun" if "truncated" in str(error) else "wrong"
    return "whole"


def _find_layout(data: bytes, final: bool, named_lines: bool) -> str | None:
    """Tell lines from a document by the first two lines, or `None` if it is too early to."""
    found = _TWO_LINES.match(data)
    assert found
    first, second = found[1].rstrip(), found[3].rstrip()
    if not first:
        return _LINES if final and data else None
    is_array = first.startswith(b"[")
    if not is_array and (not first.startswith(b"{") or _check(first) == "whole"):
        return _LINES
    if named_lines and found[2] and _check(first) == "whole":
        return _LINES
    if not (found[4] or final):
        return None
    if not second:
        return _OUTSIDE if is_array and not named_lines else _LINES
    if _check(first) == "whole":
        return _LINES
    if second[:1] == first[:1] and (named_lines or not is_array) and _check(second) == "whole":
        return _LINES  # The first line is only a bad one.
    spans = first.endswith((b"[", b"{", b",")) or _check(first + b"\n" + second) != "wrong"
    return _OUTSIDE if spans else _LINES


def _split_document(data: bytes, line: int, state: str, limit: int | None, ended: bool) -> Frames:
    records: list[bytes] = []
    lines: list[int] = []
    used = 0
    while len(records) != limit and (found := _NEXT.search(data, used)):
        start = found.start()
        first_line = line + data.count(b"\n", used, start)
        if following := _PUNCTUATION.get((state, found[0])):
            used, line, state = start + 1, first_line, following
            continue
        try:
            end = _end_of_value(data, start, state, ended)
        except DataError as error:
            if used:
                break  # What came before is good. The next call starts here, and raises.
            raise DataError(f"line {first_line}: the JSON document is broken: {error}") from None
        if end is None:
            break
        records.append(data[start:end])
        lines.append(first_line)
        used, line = end, first_line + records[-1].count(b"\n")
        state = _OUTSIDE if state == _OUTSIDE else _AFTER_ELEMENT
    return Frames(records, lines, used, line, state)


def _end_of_value(data: bytes, start: int, state: str, ended: bool) -> int | None:
    """Follow brackets and quotes only: the decoder judges what lies between them."""
    first = data[start : start + 1]
    if state == _AFTER_ELEMENT or first in b",]}":
        expected = "a comma or ]" if state == _AFTER_ELEMENT else "a value"
        raise DataError(f"expected {expected}, not {first.decode('latin-1')!r}")
    if first not in b"[{":
        found = _SCALAR.match(data, start)
        complete = found and (found.end() < len(data) or (ended and state == _OUTSIDE))
        return found.end() if found and complete else None
    depth, end = 1, start + 1
    while found := _NEXT_BRACKET.match(data, end):
        end = found.end()
        depth += 1 if data[end - 1] in b"[{" else -1
        if depth == 0:
            return end
        if depth > MAX_DEPTH:
            raise DataError(TOO_DEEP)
    return None
