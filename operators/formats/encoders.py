"""`sp.encode.json`, `sp.encode.msgpack` and `sp.encode.csv`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from sp import batches
from sp.context import OWN, Metadata, StepContext, without_records
from sp.operators.formats.binary.containers import Container
from sp.operators.formats.csv_text import CsvText
from sp.operators.formats.records import Nan, encode_each, encoder
from sp.operators.message import Message
from sp.operators.options import check_choice
from sp.protocols import Step
from sp.sharing import Feed, Sharing


def json(*, nan: Nan = "fail", name: str | None = None) -> Step:
    """Encode each record as JSON bytes, which `to_file` writes as lines.

    JSON has no NaN or infinity: they fail the record, or with `nan="null"` become null.

    >>> import sp
    >>> records = sp.read.from_iterable([{"a": 1}, {"a": None}])
    >>> sp.run(records | sp.encode.json() | sp.write.to_variable("out")).variables["out"]
    [b'{"a":1}', b'{"a":null}']
    """
    return Encode("json", encoder("json", nan=nan), b"\n", name)


def msgpack(*, name: str | None = None) -> Step:
    """Encode each record as standard msgpack, which `to_file` writes back to back."""
    return Encode("msgpack", encoder("msgpack"), b"", name)


def csv(
    delimiter: str = ",",
    *,
    header: bool | Literal["always"] = True,
    columns: Sequence[str] | None = None,
    escape_formulas: bool = True,
    name: str | None = None,
) -> Step:
    """Encode each record as a row of CSV, with the options of `to_csv`.

    The first payload starts with the header line, or with `header="always"` every one does.
    """
    check_choice(header, "header", (True, False, "always"))
    return EncodeCsv(lambda: CsvText(delimiter, columns, escape_formulas), header, name)


class Encode(Step):
    keeps_order = True
    #: How `to_file` makes one file of the payloads, if it takes more than a separator.
    container: Container | None = None

    def __init__(
        self, format: str, encode: Callable[[Any], bytes], separator: bytes, name: str | None
    ) -> None:
        super().__init__(name=name)
        self._format, self._encode, self._separator = format, encode, separator

    @property
    def kind(self) -> str:
        return f"encode.{self._format}"

    def sharing(self, feed: Feed) -> Sharing | str:
        is_plain = not self.stateful and self.container is None
        return Sharing() if is_plain else "its payloads have one header"

    def on_batch(self, data: Any, md: Metadata) -> None:
        records = batches.records(data)
        encode = self._encode_message if Message in set(map(type, records)) else self._encode
        encoded, failures = encode_each(encode, records, self.ctx, md)
        if encoded:
            md = {**without_records(md, len(records), failures), "separator": self._separator}
            md.pop("file", None)
            if self.container or "container" in md:
                md["container"] = self.container
            self.ctx.emit(batches.shaped_like(data, encoded), md)

    def _encode_message(self, item: Any) -> Any:
        if type(item) is not Message:
            return self._encode(item)
        return item if item.tombstone else replace(item, value=self._encode(item.value))


class EncodeCsv(Encode):
    stateful = True

    def __init__(self, make: Callable[[], CsvText], header: object, name: str | None) -> None:
        super().__init__("csv", make().row, b"\n", name)
        self._make, self._header = make, header
        self.has_one_header = header is True

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: The columns, once a row has been emitted.
        self._saved = ctx.slots("columns")
        self._text, self._encode = self._make(), self._row
        self._started = self._saved.get(OWN) is not None
        if self._started:
            self._text.keep_columns(self._saved.get(OWN), repr(self))

    def _row(self, record: Any) -> bytes:
        row = self._text.row(record)
        first, self._started = not self._started, True
        if first:
            self._saved.set(OWN, self._text.columns)
        if self._header == "always" or (self._header and first):
            # A lone null is an empty line, and without its CR this would be only a header.
            return self._text.header() + b"\n" + (row or b"\r")
        return row
