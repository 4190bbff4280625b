"""What differs between the readers: how records are cut, decoded and described."""

from typing import Any

from sp import tables
from sp.context import Metadata
from sp.operators.formats.framing import Frames, Framing, not_utf8
from sp.operators.formats.json_framing import Layout
from sp.operators.formats.pieces import Pieces
from sp.operators.formats.values import JsonValues
from sp.pipeline import Schema


class FileKind:
    #: The function that makes its reader.
    reader = "from_file"
    #: The records of this many bytes stay in the processor's cache through a whole pipeline.
    chunk = 1 << 18
    #: Whether a decoder may follow, which must be told where files begin and end.
    feeds_decoders = False

    def __init__(self, framing: Framing, max_size: int) -> None:
        self.framing, self.max_size = framing, max_size

    def prepare(self, frames: Frames, learnt: dict[str, Any]) -> Any:
        """Learn from these records, and return what `decode` must know, perhaps on a worker."""
        return None

    def decode(self, frames: Frames, known: Any) -> tuple[Any, dict[int, str]]:
        """The batch that these records make, and why each of the others is not in it."""
        raise NotImplementedError

    def declared_columns(self) -> Schema | None:
        """The columns, if the options settle them."""
        return None

    def describe(self, frames: Frames) -> Metadata:
        """What this kind adds to a batch's metadata."""
        return {}


class Json(FileKind):
    reader = "from_json"

    def __init__(self, values: JsonValues, layout: Layout, max_size: int) -> None:
        super().__init__(values.framing(layout, max_size), max_size)
        self._values = values

    def decode(self, frames: Frames, known: Any) -> tuple[Any, dict[int, str]]:
        return self._values.decode_frames(frames)

    def declared_columns(self) -> Schema | None:
        empty, _ = self._values.decode([])
        return empty.schema if tables.is_polars(empty) else None


class Text(FileKind):
    feeds_decoders = True

    def __init__(self, max_size: int) -> None:
        super().__init__(Framing(), max_size)

    def decode(self, frames: Frames, known: Any) -> tuple[Any, dict[int, str]]:
        lines, failures = [], {}
        for index, line in enumerate(frames.records):
            try:
                lines.append(line.decode().removesuffix("\n").removesuffix("\r"))
            except UnicodeDecodeError:
                failures[index] = str(not_utf8(line))
        return lines, failures

    def declared_columns(self) -> Schema | None:
        return tables.to_table("").schema


class Binary(FileKind):
    feeds_decoders = True

    def __init__(self, max_size: int) -> None:
        super().__init__(Pieces(max_size), max_size)

    def decode(self, frames: Frames, known: Any) -> tuple[Any, dict[int, str]]:
        return frames.records, {}

    def declared_columns(self) -> Schema | None:
        return tables.to_table(b"").schema

    def describe(self, frames: Frames) -> Metadata:
        return {"partial_line": not frames.records[-1].endswith(b"\n")}
