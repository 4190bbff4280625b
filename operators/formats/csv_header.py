"""What the first lines of CSV say of the rest. Whatever could be read two ways is refused."""

import codecs
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from sp.errors import DataError
from sp.operators.formats import titles
from sp.operators.formats.csv_dialect import UTF16, Dialect
from sp.operators.formats.csv_grammar import QUOTED, grammar, is_formula

_USUAL = ",;\t|"
_EMPTY = b" \r" + _USUAL.encode()
_EXCELS_HINT = re.compile(rb'"?sep=([ !#-~\t])"?\r?\n')


def _quoted_cell(delimiter: str | None) -> bytes:
    """With the spaces before it as a group. As in the grammar, the quote of 5" opens nothing."""
    return rb"(?<![^%s\r\n])( *+)%s" % (re.escape((_USUAL + (delimiter or "")).encode()), QUOTED)


class Found(NamedTuple):
    dialect: Dialect
    #: The bytes and the lines before the first row.
    used: int
    lines: int
    remarks: list[str]


@dataclass(frozen=True)
class HeaderOptions:
    delimiter: str | None = None
    #: The columns, if there is no header.
    names: list[str] | None = None
    required: tuple[str, ...] = ()
    unescape: bool = True
    encoding: str = "utf-8"
    skip_rows: int | None = None
    #: Whether to wait for the rows that tell a title from a header, or to judge by those at hand.
    patient: bool = False

    def find(self, data: bytes, line: int, ended: bool, whole: bool = False) -> Found | None:
        """`None` if more bytes are needed. A file that has `ended` may grow, unless `whole`."""
        mark = data[:2] if data[:2] in UTF16 else b""
        named = self.encoding if self.encoding in UTF16.values() else None
        dialect = Dialect([], utf16=UTF16.get(mark, named))
        text = dialect.for_cutting(data := data[len(mark) :])
        if re.match(rb"(?:%s|[^\r\n])*+\r++[^\n]" % _quoted_cell(self.delimiter), text):
            dialect = replace(dialect, bare_cr=True)
            text = dialect.for_cutting(data)
        if (found := _Search(self, dialect, text, line, ended).run()) is None:
            return None
        if found.used > len(text) and not whole:  # A header with no newline may still grow.
            return None
        return found._replace(used=len(mark) + len(dialect.as_stored(text[: found.used])))

    def in_payload(self, data: bytes) -> tuple[Dialect, bytes]:
        """The dialect of a whole payload that has a header, and its rows."""
        data = data.removeprefix(codecs.BOM_UTF8)
        if (found := self.find(data, 1, True, whole=True)) is None:
            raise DataError("there is no header, or a quote in it is never closed")
        return found.dialect, data[found.used :]


class _Search:
    def __init__(
        self, options: HeaderOptions, dialect: Dialect, text: bytes, line: int, ended: bool
    ) -> None:
        self._options, self._dialect, self._text = options, dialect, text
        self._line, self._ended = line, ended
        self._delimiter, self._at = options.delimiter, 0
        self._remarks: list[str] = []

    def run(self) -> Found | None:
        try:
            if self._text.startswith(b"PK\x03\x04"):
                raise DataError("it is a zip archive, not CSV; from_excel reads a workbook")
            if not self._skip_lines():
                return None
            dialect = self._of_header() if self._options.names is None else self._of_first_row()
        except DataError as error:
            raise DataError(f"line {self._line + self._lines()}: {error}") from None
        return Found(dialect, self._at, self._lines(), self._remarks) if dialect else None

    def _without_quoted(self, text: bytes, instead: bytes = b"") -> bytes:
        return re.sub(_quoted_cell(self._delimiter), rb"\g<1>" + instead, text)

    def _lines(self) -> int:
        return self._text.count(b"\n", 0, self._at)

    def _skip_lines(self) -> bool:
        if hint := _EXCELS_HINT.match(self._text):
            self._delimiter, self._at = self._delimiter or hint[1].decode(), hint.end()
        for _ in range((self._options.skip_rows or 0) - bool(hint)):
            if not (end := self._text.find(b"\n", self._at) + 1):
                return False
            self._at = end
        return True

    def _rows(self) -> list[bytes]:
        row_at = grammar(self._delimiter or _USUAL, False).row
        text, at, rows = self._text, self._at, list[bytes]()
        text += b"\n" if self._ended and text.rpartition(b"\n")[2].strip(_EMPTY) else b""
        while len(rows) < titles.LOOK_AHEAD and (found := row_at(text, at)):
            rows.append(found[0])
            at = found.end()
        return rows

    def _of_first_row(self) -> Dialect | None:
        names = self._options.names or []
        if self._delimiter or len(names) == 1:
            is_sure = self._ended or b"\n" in self._text
            delimiter = self._delimiter or ","
            return replace(self._dialect, names=names, delimiter=delimiter) if is_sure else None
        if not (rows := self._rows()):
            return replace(self._dialect, names=names) if self._ended and self._text else None
        bare = self._without_quoted(next(filter(bytes.strip, rows), b""))
        fitting = [each for each in _USUAL if bare.count(each.encode()) == len(names) - 1]
        if fitting[:2] == [",", ";"] and not re.search(rb"(?<![0-9]),|,(?![0-9])", bare):
            raise _either(",", ";")
        return replace(self._dialect, names=names, delimiter=next(iter(fitting), ","))

    def _of_header(self) -> Dialect | None:
        empty = rb"(?:[ \r%s]*+\n)*+" % re.escape((self._delimiter or _USUAL).encode())
        if leading := re.compile(empty).match(self._text, self._at):
            self._at = leading.end()
        if not (rows := self._rows()):
            return None
        if b"\0" in rows[0]:
            raise DataError('the header is not UTF-8; encoding="utf-16-le" may be what it is')
        if b"\r" in self._without_quoted(rows[0]).rstrip(b"\r\n") or self._has_mixed_ends():
            raise DataError("some lines end with a bare CR and others with LF; save them alike")
        if self._options.skip_rows is None and len(self._filled(rows[0])) < 2:
            if self._options.patient and not self._ended and len(rows) < titles.LOOK_AHEAD:
                return None
            if skipped := titles.count(list(map(self._filled, rows))):
                self._at += sum(map(len, rows[:skipped]))
                self._remarks.append(titles.remark(self._lines()))
                rows = rows[skipped:]
            else:
                self._refuse_hidden_columns(rows)
        dialect = self._read_header(rows[0])
        is_odd = dialect.utf16 or dialect.bare_cr or dialect.unnamed or self._at
        is_local = dialect.delimiter == ";" and not self._options.delimiter
        self._at += len(rows[0])
        return replace(dialect, from_sheet=bool(is_odd or is_local or rows[0].endswith(b"\r\n")))

    def _has_mixed_ends(self) -> bool:
        """With bare CRs, an LF has been swapped for a CR."""
        if not self._dialect.bare_cr:
            return False
        return b"\r" in self._without_quoted(self._text).partition(b'"')[0].strip()

    def _filled(self, row: bytes) -> list[str]:
        row = self._without_quoted(row, b"text")
        delimiter = self._delimiter or max(_USUAL, key=lambda each: row.count(each.encode()))
        return list(filter(None, map(str.strip, row.decode("latin-1").split(delimiter))))

    def _refuse_hidden_columns(self, rows: list[bytes]) -> None:
        """Under a title, rows with semicolons would pass for the text of a single column."""
        bare = [self._without_quoted(row) for row in rows]
        if self._delimiter or any(each.encode() in bare[0] for each in _USUAL):
            return
        for other in _USUAL[1:]:
            counts = [row.count(other.encode()) for row in bare]
            last = [count for count, row in zip(counts, bare, strict=True) if row.strip()][-2:]
            if len(last) == 2 and last[0] == last[1] > 0:
                above = self._lines() + b"".join(rows[: counts.index(last[0])]).count(b"\n")
                raise DataError(
                    f"it has one cell, but later lines seem to be separated by {other!r}; pass "
                    f"over a title with skip_rows={above}, or read one column with delimiter=','"
                )

    def _read_header(self, row: bytes) -> Dialect:
        row = self._dialect.as_utf8(self._dialect.as_stored(row), self._options.encoding)
        bare = self._without_quoted(row).decode()
        delimiter = self._delimiter or _delimiter_of(bare)
        spaced = 0 < bare.count(delimiter) == bare.count(f"{delimiter} ")
        dialect = replace(self._dialect, delimiter=delimiter, spaced=spaced and delimiter != "\t")
        parts = list(dialect.grammar.parts(row))
        cells = [
            cell if quoted else (cell or "").strip(" \xa0") or None
            for cell, (quoted, _) in zip(dialect.grammar.cells(row), parts, strict=True)
        ]
        while len(cells) > 1 and cells[-1] is None:
            cells.pop()
        names = [self._name(cell or "") for cell in cells]
        titles.check_names(names, self._options.required)
        return replace(dialect, names=names, unnamed=len(parts) - len(names))

    def _name(self, cell: str) -> str:
        return cell[1:] if self._options.unescape and cell[:1] == "'" and is_formula(cell) else cell


def _delimiter_of(header: str) -> str:
    """The only usual one in the header, or a comma if there are more of those than of any other."""
    used = sorted((each for each in _USUAL if each in header), key=header.count, reverse=True)
    if len(used) > 1 and not (used[0] == "," and header.count(",") > header.count(used[1])):
        raise _either(*used[:2])
    return used[0] if used else ","


def _either(first: str, second: str) -> DataError:
    return DataError(
        f"it may be separated by {first!r} or by {second!r}; say which with delimiter={first!r} "
        f"or delimiter={second!r}"
    )
