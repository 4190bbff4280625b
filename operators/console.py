"""`to_console`."""

import sys
from datetime import UTC, datetime
from typing import Any, Literal

from sp import batches, tables
from sp.context import Metadata
from sp.operators.options import check_choice
from sp.protocols import Writer

Timestamp = Literal["none", "utc", "local"]


class ConsoleWriter(Writer):
    kind = "to_console"
    stateful = order_matters = False

    def __init__(
        self, prefix: str, split: bool | None, timestamp: Timestamp, name: str | None
    ) -> None:
        super().__init__(name=name)
        check_choice(timestamp, "timestamp", Timestamp)
        self.prefix, self.split, self.timestamp = prefix, split, timestamp

    def write(self, data: Any, md: Metadata) -> None:
        if self.ctx.replaying:
            return
        data = tables.without_pykx(data)
        whole = tables.is_table(data) if self.split is None else not self.split
        start = self.prefix + self._time()
        items = [data] if whole else batches.records(data)
        sys.stdout.write("".join(f"{start}{_printable(item)}\n" for item in items))
        sys.stdout.flush()

    def _time(self) -> str:
        if self.timestamp == "none":
            return ""
        now = datetime.now(UTC)
        now = now.astimezone() if self.timestamp == "local" else now
        return now.isoformat(timespec="milliseconds") + " | "


# Text from a stream must not send commands to the terminal.
_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if code not in b"\t\n"
}


def _printable(item: Any) -> str:
    text = str(item)
    if text.isprintable():
        return text
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def to_console(
    prefix: str = "",
    *,
    split: bool | None = None,
    timestamp: Timestamp = "none",
    name: str | None = None,
) -> ConsoleWriter:
    """Print each record on a line, or a table as a table; `split=` chooses by record or by batch.

    Lines are printed at once, so those since the last checkpoint may repeat after a crash.

    >>> run = sp.run(sp.read.from_iterable([1, 2]) | sp.write.to_console("got "))
    got 1
    got 2
    """
    return ConsoleWriter(prefix, split, timestamp, name)
