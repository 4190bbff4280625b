"""`from_file`, `from_json` and `from_csv`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sp.context import Metadata
from sp.errors import PipelineError
from sp.operators.files.paths import Paths
from sp.operators.files.reader import FileReader
from sp.operators.files.source import Source
from sp.operators.formats.framing import MAX_RECORD_SIZE, Frames, Framing, not_utf8
from sp.operators.formats.json_framing import Layout
from sp.operators.formats.values import Extra, JsonValues
from sp.protocols import Reader
from sp.units import Size, byte_count


def from_file(
    path: Paths,
    mode: Literal["binary", "text"] = "binary",
    *,
    batch_size: int | None = None,
    max_record_size: Size = MAX_RECORD_SIZE,
    name: str | None = None,
) -> Reader:
    """Read the lines of a file, a glob or a list of them. A name that ends in `.gz` is unpacked.

    `"binary"` gives bytes with their line endings, so nothing is lost on the way to `sp.decode.*`;
    a line longer than `max_record_size` comes in pieces. `"text"` gives `str` without endings.
    """
    if mode not in ("binary", "text"):
        raise PipelineError(f'mode={mode!r} must be "binary" or "text"')
    max_size = byte_count(max_record_size, "max_record_size")
    if mode == "text":
        return TextReader(path, Framing(), max_size, batch_size, name)
    return BinaryReader(path, _Pieces(max_size), max_size, batch_size, name)


def from_json(
    path: Paths,
    schema: Any = None,
    *,
    extra: Extra = "reject",
    layout: Layout = "auto",
    batch_size: int | None = None,
    max_record_size: Size = MAX_RECORD_SIZE,
    name: str | None = None,
) -> Reader:
    """Read JSON Lines, or a document whose top-level array holds the records.

    `schema` is a dataclass or `msgspec.Struct` for typed records, or a dict of column types for
    tables. A record with a field that it lacks is rejected, unless `extra="ignore"`.

    >>> import pathlib, sp
    >>> _ = pathlib.Path("in.json").write_text('[{"a": 1}, {"a": 1.5, "b": "007"}]')
    >>> sp.run(sp.read.from_json("in.json") | sp.write.to_variable("out")).variables["out"]
    [{'a': 1}, {'a': 1.5, 'b': '007'}]
    """
    max_size = byte_count(max_record_size, "max_record_size")
    values = JsonValues(schema, extra)
    reader = JsonReader(path, values.framing(layout, max_size), max_size, batch_size, name)
    reader.values = values
    return reader


def from_csv(
    path: Paths,
    schema: Mapping[str, Any] | None = None,
    delimiter: str | None = None,
    *,
    header: bool = True,
    columns: Sequence[str] | None = None,
    null_values: Sequence[str] = (),
    escape_formulas: bool = True,
    batch_size: int | None = None,
    max_record_size: Size = MAX_RECORD_SIZE,
    name: str | None = None,
) -> Reader:
    """Read CSV as tables. Columns that `schema` does not type are typed from all rows of all files.

    `NA` and the like are nulls among numbers, and `null_values` are nulls in text too. `columns`
    names the columns when `header=False`. `escape_formulas` undoes what `to_csv` does.
    """
    from sp.operators.files.csv_reader import CsvReader
    from sp.operators.formats.csv_tables import CsvTables

    tables = CsvTables(schema, delimiter, header, columns, null_values, escape_formulas)
    return CsvReader(path, tables, byte_count(max_record_size, "max_record_size"), batch_size, name)


class JsonReader(FileReader):
    kind = "from_json"
    values: JsonValues

    def decode(self, frames: Frames, source: Source) -> tuple[Any, dict[int, str]]:
        return self.values.decode_frames(frames)


class TextReader(FileReader):
    kind = "from_file"

    def decode(self, frames: Frames, source: Source) -> tuple[Any, dict[int, str]]:
        lines, failures = [], {}
        for index, line in enumerate(frames.records):
            try:
                lines.append(line.decode().removesuffix("\n").removesuffix("\r"))
            except UnicodeDecodeError:
                failures[index] = str(not_utf8(line))
        return lines, failures

    def describe(self, frames: Frames, source: Source) -> Metadata:
        return {"file": f"{self.ctx.name}#{source.number}", "end_of_file": source.finished}


class BinaryReader(TextReader):
    def decode(self, frames: Frames, source: Source) -> tuple[Any, dict[int, str]]:
        return frames.records, {}

    def describe(self, frames: Frames, source: Source) -> Metadata:
        partial = not frames.records[-1].endswith(b"\n")
        return {**super().describe(frames, source), "partial_line": partial}


class _Pieces(Framing):
    """Every byte, in lines. A piece that is not a whole line is the last of its batch."""

    text = False

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size

    def split(self, data: bytes, line: int, state: Any, limit: int | None, ended: bool) -> Frames:
        within = data[: self._max_size]
        frames = super().split(within, line, state, limit, ended)
        if frames.records or not within or not (ended or len(within) == self._max_size):
            return frames
        return Frames([within], [line], len(within), line, state)
