"""Opening a Parquet file for Polars, as the version whose footer was read."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from sp.operators.files.paths import Replaced, Unreadable, explained
from sp.operators.files.positions import Stamp
from sp.operators.files.volume import Opened, Volume
from sp.operators.parquet.checksums import FIRST_PAGE, damaged_page, has_checksum
from sp.operators.parquet.excerpt import Excerpt, Part, parts_of
from sp.operators.parquet.footer import DAMAGE, END, footer_start
from sp.operators.parquet.layout import Layout, Span
from sp.operators.table.intake import POLARS_ERRORS, as_data_error


class Opens(Protocol):
    def open(
        self, path: str, stamp: Stamp, columns: Collection[int] = (), rows: range = range(0)
    ) -> AbstractContextManager[Any]: ...


@contextmanager
def explaining(path: str) -> Iterator[None]:
    with explained("read", path):
        try:
            yield
        except POLARS_ERRORS as error:
            reason = str(as_data_error(error))
            if "month_day_millisecond_interval" in reason:
                reason = "it has an INTERVAL column, which no table type holds; save it as a number"
            raise Unreadable(f"cannot read {path}: {reason}") from None


class Opener:
    def __init__(self, volume: Volume, owns_volume: bool = True) -> None:
        self.volume, self._owns_volume = volume, owns_volume
        #: The remote file that was opened last.
        self._last: tuple[str, Excerpt] | None = None
        #: The file whose columns were asked for last, and those of its chunks that were verified.
        self._mapped: tuple[tuple[str, Stamp], Layout] | None = None
        self._verified: set[Span] = set()

    @contextmanager
    def open(
        self, path: str, stamp: Stamp, columns: Collection[int] = (), rows: range = range(0)
    ) -> Iterator[Any]:
        """Of a remote file, only the footer and these columns of these rows can be read."""
        with explaining(path):
            if self.volume.is_remote:
                yield self._excerpt(path, stamp, columns, rows)
            else:
                with self._checked(path, stamp) as file:
                    if columns and has_checksum(file.fileno(), FIRST_PAGE):
                        self._verify(path, file, self._spans(path, stamp, file, columns, rows))
                        file.raw.seek(0)  # type: ignore[attr-defined]
                    yield file.raw  # type: ignore[attr-defined]  # Polars knows no subclass.

    def bytes_for(self, path: str, stamp: Stamp, columns: Collection[int], rows: range) -> int:
        with self.open(path, stamp) as file:
            return sum(end - start for start, end in self._spans(path, stamp, file, columns, rows))

    def parts(self, path: str, stamp: Stamp, columns: Collection[int], rows: range) -> list[Part]:
        """All that is needed to decode these columns of these rows."""
        with self.open(path, stamp, columns, rows) as file:
            footer = footer_start(file), stamp.size
            return list(parts_of(file, {footer, *self._spans(path, stamp, file, columns, rows)}))

    def close(self) -> None:
        self._drop()
        if self._owns_volume:
            self.volume.close()

    def _excerpt(self, path: str, stamp: Stamp, columns: Collection[int], rows: range) -> Any:
        if not (self._last and self._last[0] == path):
            self._drop()
            self._last = path, Excerpt(self._checked(path, stamp))
        excerpt = self._last[1]
        excerpt.cover(spans := self._spans(path, stamp, excerpt.file, columns, rows))
        self._verify(path, excerpt.file, spans)
        excerpt.file.seek(0)
        return excerpt.file

    def _spans(
        self, path: str, stamp: Stamp, file: Any, columns: Collection[int], rows: range
    ) -> set[Span]:
        if not columns:
            return set()
        try:
            if not (self._mapped and self._mapped[0] == (path, stamp)):
                self._mapped, self._verified = ((path, stamp), Layout(file)), set()
            return set(self._mapped[1].spans(columns, rows))
        except (*DAMAGE, StopIteration):
            raise Unreadable(f"cannot read {path}: its footer is damaged") from None

    def _verify(self, path: str, file: Any, spans: set[Span]) -> None:
        for span in spans - self._verified:
            if (at := damaged_page(file.fileno(), span)) is not None:
                raise Unreadable(f"cannot read {path}: the page at byte {at} fails its checksum")
            self._verified.add(span)

    def _drop(self) -> None:
        if self._last:
            self._last[1].close()
        self._last = None

    def _checked(self, path: str, stamp: Stamp) -> Opened:
        file = self.volume.open(path, may_grow=False)
        try:
            if not Stamp.of(file.status()).same_content(stamp):
                raise Replaced(path)
            _check_ends(path, file, stamp.size)
        except BaseException:
            file.close()
            raise
        return file


def _check_ends(path: str, file: Opened, size: int) -> None:
    tail = file.pread(END, max(0, size - END))[-4:]  # Most remote files then take one request.
    head = tail if file.is_pinned and tail == b"PAR1" else file.pread(4, 0)
    if tail == b"PARE":
        raise Unreadable(f"cannot read {path}: it is encrypted")
    if not size:
        raise Unreadable(f"cannot read {path}: it is empty")
    if head != b"PAR1":
        raise Unreadable(f"cannot read {path}: it is not a Parquet file")
    if tail != b"PAR1" or size < 12:
        raise Unreadable(f"cannot read {path}: it is cut short, or still being written")
