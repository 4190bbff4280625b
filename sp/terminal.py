"""Users' text as something that a terminal only shows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

#: Controls, line separators, marks that turn text around, and lone surrogates.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def cut(text: str, room: int) -> str:
    """Lone surrogates, which no encoding has, become escapes."""
    short = text if len(text) <= room else f"{text[:room]}…"
    return short if short.isascii() else short.encode(errors="backslashreplace").decode()


def table(rows: Sequence[Sequence[Any]]) -> str:
    """The first row is the header. Columns of numbers go to the right."""
    cells = [[f"{v:,}" if type(v) is int else printable(v) for v in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    fits = [str.rjust if type(value) is int else str.ljust for value in rows[-1]]
    padded = (zip(fits, row, widths, strict=True) for row in cells)
    return "\n".join("  ".join(fit(c, width) for fit, c, width in row).rstrip() for row in padded)


def columns_text(schema: Mapping[str, Any] | None) -> str:
    if schema is None:
        return "unknown"
    return ", ".join(f"{name}: {dtype}" for name, dtype in schema.items()) or "none"
