"""`to_file`, `to_json` and `to_csv`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any
from zlib import crc32

from sp import batches
from sp.context import Metadata
from sp.errors import ConnectorError, DataError, PipelineError
from sp.operators.files.outlet import Outlet
from sp.operators.files.outputs import Mode
from sp.operators.files.paths import Path
from sp.operators.files.rolling import Rolling
from sp.operators.files.target import Target
from sp.operators.files.writer import FileWriter
from sp.operators.formats.binary import containers
from sp.operators.formats.encoders import EncodeCsv
from sp.operators.formats.records import Nan, encode_each, encoder, lines_encoder
from sp.pipeline import Operator, Pipeline
from sp.protocols import Writer
from sp.scenarios import PLACEHOLDER, mixed_up
from sp.stores import Options
from sp.units import Duration, Size

_LONGEST_HEADER = 1 << 20


def to_file(
    path: Path,
    *,
    mode: Mode = None,
    roll_size: Size | None = None,
    roll_every: Duration | None = None,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Writer:
    """Write bytes as they are, and text or the output of `sp.encode.*` a record to a line.

    A name that ends in `.gz` is compressed. `mode` says what becomes of a file that is already
    there: `"append"` keeps it and `"replace"` discards it.

    With `roll_size` or `roll_every`, output comes in numbered parts, each of which appears whole.
    `path` may be the URL of an object, which is reached with `storage_options` or `connection`.
    """
    outlet = Outlet(path, storage_options, connection, connect_timeout)
    return BytesWriter(outlet, mode, Rolling.of(roll_size, roll_every), name)


def to_json(
    path: Path,
    *,
    mode: Mode = None,
    nan: Nan = "fail",
    roll_size: Size | None = None,
    roll_every: Duration | None = None,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Writer:
    """Write JSON Lines. NaN and infinity fail their record, or with `nan="null"` become null.

    >>> import pathlib, sp
    >>> run = sp.run(sp.read.from_iterable([{"a": 1}, {"a": None}]) | sp.write.to_json("out.jsonl"))
    >>> pathlib.Path("out.jsonl").read_text().splitlines()
    ['{"a":1}', '{"a":null}']
    """
    outlet = Outlet(path, storage_options, connection, connect_timeout)
    return JsonWriter(outlet, mode, Rolling.of(roll_size, roll_every), nan, name)


def to_csv(
    path: Path,
    delimiter: str = ",",
    *,
    mode: Mode = None,
    header: bool = True,
    columns: Sequence[str] | None = None,
    escape_formulas: bool = True,
    roll_size: Size | None = None,
    roll_every: Duration | None = None,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Writer:
    """Write CSV. The columns are `columns`, else the first record's; a record with others fails.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, which `from_csv`
    takes off again. `escape_formulas=False` writes it as it is.
    """
    from sp.operators.files.csv_writer import CsvWriter

    rolling = Rolling.of(roll_size, roll_every)
    outlet = Outlet(path, storage_options, connection, connect_timeout)
    return CsvWriter(outlet, delimiter, mode, rolling, header, columns, escape_formulas, name)


class BytesWriter(FileWriter):
    kind = "to_file"
    order_matters = True  # The records may be the pieces of one stream of bytes.
    in_lines = False
    #: The header of the container that the payloads go in, and a checksum of the one written.
    _header = b""
    _checksum: int | None = None
    #: How the file that is added to begins.
    _adopted: bytes | None = None

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        encoder = upstream.operator
        if self.rolling and isinstance(encoder, EncodeCsv) and encoder.has_one_header:
            raise PipelineError(
                "after sp.encode.csv() only the first part would have a header; use to_csv, which "
                "gives each its own"
            )
        return super().placed_after(upstream)

    def for_all_scenarios(self) -> Writer:
        fix = f"put {PLACEHOLDER} in its path, or sp.combine_scenarios() before the encoder"
        raise mixed_up(self, "bytes cannot show whose they are", fix)

    def encode(self, data: Any, md: Metadata) -> bytes:
        records, separator = batches.records(data), md.get("separator", b"")
        if (container := md.get("container")) and {bytes}.issuperset(map(type, records)):
            self._use_header(container["header"])
            records = containers.pieces(container, records)
        self.in_lines = bool(separator) or (len(records) > 0 and isinstance(records[0], str))
        try:
            encoded = bytes(separator.join([*records, b""]))
        except TypeError:
            records, _ = encode_each(lambda item: _as_bytes(item, separator), records, self.ctx, md)
            encoded, separator = b"".join(records), b""
        self._batch = records, len(separator)
        return encoded

    def header(self) -> bytes:
        return self._header

    def adopt(self, target: Target) -> None:
        self._adopted = self._adopted or target.beginning(_LONGEST_HEADER)
        self._use_header(self._header)

    def forget_format(self) -> None:
        self._header, self._checksum, self._adopted = b"", None, None

    def recover(self, token: Any) -> None:
        self._checksum = token and token.get("header")
        super().recover(token)

    def prepare(self, checkpoint: int) -> Any:
        token = super().prepare(checkpoint)
        return None if token is None else {**token, "header": self._checksum}

    def _use_header(self, header: bytes) -> None:
        if not header:
            return
        is_same = self._checksum in (None, crc32(header))
        if not (is_same and (self._adopted or header).startswith(header[:_LONGEST_HEADER])):
            raise ConnectorError(
                f"{self.subject} was begun with another schema, or by another program; write to "
                "a new file, and give the encoder a schema if the types differ between batches"
            )
        self._header, self._checksum = header, crc32(header)

    def record_ends(self, encoded: bytes) -> Iterable[int]:
        records, between = self._batch
        return accumulate(memoryview(record).nbytes + between for record in records)


class JsonWriter(FileWriter):
    kind = "to_json"

    def __init__(
        self, outlet: Outlet, mode: Mode, rolling: Rolling | None, nan: Nan, name: str | None
    ) -> None:
        super().__init__(outlet, mode, rolling, name)
        self._encode_all, self._encode_one = lines_encoder(nan), encoder("json", nan=nan)

    def encode(self, data: Any, md: Metadata) -> bytes:
        records = batches.records(data)
        with suppress(DataError):
            if (lines := _lines(self._encode_all, records)) is not None:
                return lines
        return b"\n".join([*encode_each(self._encode_record, records, self.ctx, md)[0], b""])

    def packer(self) -> Callable[[Any], Any]:
        return partial(_lines, self._encode_all)

    def _encode_record(self, record: Any) -> bytes:
        if type(record) is bytes:
            raise DataError("to_json takes records, not bytes; decode them first, or use to_file")
        return self._encode_one(record)


def _lines(encode_all: Callable[[Sequence[Any]], bytes], data: Any) -> bytes | None:
    records = batches.records(data)
    # Looking at every record would cost a tenth as much as encoding it.
    is_raw = len(records) > 0 and (type(records[0]) is bytes or records[0] is None)
    return None if is_raw else encode_all(records)


def _as_bytes(record: Any, separator: bytes) -> bytes:
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(record) + separator
    if not isinstance(record, str):
        raise DataError(
            f"to_file takes bytes or text, not a {type(record).__name__}; put sp.encode.json() "
            "before it, or use to_json or to_csv"
        )
    try:
        return record.encode() + b"\n"
    except UnicodeEncodeError as error:
        raise DataError(f"cannot encode as UTF-8: {error}") from None
