"""Right rows that a right or full join owes an output, unless a left row matches them first."""

from typing import Any

from sp.context import PAGE, StepContext

#: Rows that may still match, and those that cannot and have yet to be emitted.
_OPEN, _DUE = "open", "due"


class Unmatched:
    """They count as held, and come out in the order that they were added."""

    def __init__(self, ctx: StepContext, pickle: bool) -> None:
        self._ctx, self._pickle, self._rows = ctx, pickle, ctx.buffers("unmatched")
        #: For each kind, how many there are and a ticket that none is before.
        self._sizes: dict[str, int] = ctx.notes.setdefault("unmatched", {_OPEN: 0, _DUE: 0})
        self._starts = {_OPEN: 0, _DUE: 0}

    def add(self, row: Any, is_due: bool = False) -> int:
        """Returns the row's ticket, which is never 0."""
        kind, notes = _DUE if is_due else _OPEN, self._ctx.notes
        ticket: int = notes.get("tickets", 0) + 1
        notes["tickets"] = ticket
        self._rows.put(kind, ticket, [row], self._pickle)
        self._count(kind, 1)
        return ticket

    def withdraw(self, ticket: int) -> bool:
        """Says whether the row was still owed. The end of an earlier run may have emitted it."""
        if not ticket or self._rows.get(_OPEN, ticket) is None:
            return False
        self._rows.delete(_OPEN, ticket)
        self._count(_OPEN, -1)
        return True

    def has_due(self) -> bool:
        return self._sizes[_DUE] > 0

    def take_page(self, ended: bool) -> list[Any]:
        """Some of the rows that are due, which all are once the input has ended."""
        kind = _OPEN if ended and not self.has_due() else _DUE
        page = self._rows.scan(kind, self._starts[kind], limit=PAGE) if self._sizes[kind] else []
        for ticket, _ in page:
            self._rows.delete(kind, ticket)
            self._starts[kind] = ticket + 1
        self._count(kind, -len(page))
        return [row for _, (row,) in page]

    def _count(self, kind: str, change: int) -> None:
        self._sizes[kind] += change
        self._ctx.counts.held += change
