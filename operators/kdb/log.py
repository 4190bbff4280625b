"""A tickerplant's log. The tickerplant reads it for us, so its disk need not be shared."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from sp.errors import DataError
from sp.operators.kdb.link import MAX_MESSAGE, Link, Signalled, raise_if_error, request
from sp.operators.kdb.updates import of_symbols
from sp.qipc import values, wire
from sp.qipc.incoming import to_python
from sp.qipc.outgoing import from_python
from sp.qipc.values import BYTE, LIST, SYMBOL, K, string

#: The answer comes in order with the updates, so it tells just how far they have come.
WHERE_NOW = wire.encode(wire.SYNC, string(".u`i`L"))
_MAGIC, _HEADER_SIZE, _CHUNK = b"\xff\x01", 8, 1 << 20
_DAY, _DAY_SIZE = "%Y.%m.%d", 10


class Gap(Exception):
    """Why what was missed cannot be had."""


class Place(NamedTuple):
    """After so many of a log's messages, and then so many rows of the table.

    A subscriber cannot count messages, as it gets only some, and perhaps several as one.
    """

    log: str
    messages: int
    rows: int = 0
    #: The symbols that those rows were of, or `None` for all.
    syms: tuple[bytes, ...] | None = None


def place_in(header: wire.Header, body: bytes) -> Place | None:
    """From the answer to `WHERE_NOW`. `None` if there is no log."""
    with suppress(Signalled, DataError):
        raise_if_error(header, body)
        match to_python(wire.decode(header, body, MAX_MESSAGE)):
            case [int(messages), str(log)] if log:
                return Place(log, messages)
    return None


def missed(
    link: Link, since: Place, now: Place, rows_in: Callable[[K], K | None]
) -> Iterator[tuple[K, Place]]:
    """The table's updates between two places, and where each ends."""
    seen, syms = since.rows, since.syms and frozenset(since.syms)
    try:
        for message, place in _between(link, since, now):
            if (rows := rows_in(message)) is None:
                continue
            if not seen:
                yield rows, place
            elif (seen := seen - values.length(of_symbols(rows, syms))) < 0:
                break
    except (Signalled, DataError) as error:
        raise Gap(f"its log cannot be read: {error}") from None
    if seen:
        raise Gap("its log does not have the rows that it sent")


def _between(link: Link, since: Place, now: Place) -> Iterator[tuple[K, Place]]:
    if since.log == now.log:
        if since.messages > now.messages:
            raise Gap(f"its log {now.log} has been cut short, or made again")
    else:
        later = _later(since.log, now.log)
        yield from _stretch(link, since.log, since.messages, None)
        for log in later:
            if _exists(link, log):
                yield from _stretch(link, log, 0, None)
    yield from _stretch(link, now.log, since.messages if since.log == now.log else 0, now.messages)


def _later(first: str, last: str) -> list[str]:
    """The names of the logs for the days between. There is none for a day that it did not run."""
    stem = first[:-_DAY_SIZE]
    with suppress(ValueError):
        start, end = (datetime.strptime(log[-_DAY_SIZE:], _DAY) for log in (first, last))
        if start < end and stem == last[:-_DAY_SIZE]:
            return [f"{stem}{start + timedelta(n):{_DAY}}" for n in range(1, (end - start).days)]
    raise Gap(f"its log {last} does not follow from {first}")


def _stretch(link: Link, log: str, start: int, stop: int | None) -> Iterator[tuple[K, Place]]:
    if start == stop:
        return
    count = 0
    for count, message in enumerate(islice(_messages(link, log), stop), 1):
        if count > start:
            yield message, Place(log, count)
    if count < (stop or start):
        raise Gap(f"its log {log} ends after {count:,} of {stop or start:,} messages")


def _messages(link: Link, log: str) -> Iterator[K]:
    """After the header they stand one after another, as they travel but without their lengths."""
    if not _read(link, log, 0, _HEADER_SIZE).startswith(_MAGIC):
        raise DataError(f"{log} is not in the format of kdb+tick")
    offset, rest = _HEADER_SIZE, b""
    while more := _read(link, log, offset, min(max(_CHUNK, len(rest)), MAX_MESSAGE // 2)):
        offset, rest, at = offset + len(more), rest + more, 0
        while found := wire.first_value(rest, at):
            message, at = found
            yield message
        if len(rest := rest[at:]) > MAX_MESSAGE:
            raise wire.too_large(len(rest), MAX_MESSAGE)
    if rest:
        raise DataError(f"{log} ends inside a message")


def _exists(link: Link, log: str) -> bool:
    with suppress(Signalled):
        return bool(_read(link, log, 0, 1))
    return False


def _read(link: Link, log: str, offset: int, size: int) -> bytes:
    if not link.is_open:
        link.open()
    stretch = K(LIST, [K(-SYMBOL, log.encode()), from_python(offset), from_python(size)])
    found = wire.decode(*link.call(request(string("read1"), stretch)), MAX_MESSAGE)
    if found.type != BYTE:
        raise DataError("read1 gave no bytes")
    return bytes(found.data)
