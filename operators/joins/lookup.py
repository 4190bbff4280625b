"""`sp.join.lookup`."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Unpack

from sp.context import ABSENT, PAGE, Metadata, StepContext, without_offsets
from sp.operators.functions.keys import Key
from sp.operators.joins.base import How, Join, JoinOptions
from sp.operators.joins.layout import LEFT, RIGHT
from sp.operators.joins.origins import UNTRACED, Origins, remembers_rows
from sp.operators.joins.waiting import Waiting
from sp.operators.message import Message
from sp.operators.time.intake import Rows
from sp.pipeline import Chainable
from sp.sharing import Divide, Feed, Sharing

#: A row's origin, the row, and its ticket among the unmatched.
Entry = tuple[int, Any, int]


class Lookup(Join):
    kind = "join.lookup"
    loads_first = (0,)

    def __init__(self, table: Chainable, key: Key, how: How, options: Mapping[str, Any]) -> None:
        super().__init__(table, key, how, None, options)
        self._is_traceable = not remembers_rows(self.side_inputs[0])

    def sharing(self, feed: Feed) -> Sharing | str:
        if self.is_outer[RIGHT]:
            return super().sharing(feed)
        return Sharing(is_costly=True, keeps_fields=self.combine is None, copies_sides=True)

    def dividers(self) -> Mapping[str, Divide]:
        return {"waiting": lambda label, batch, home: {0: batch}}

    def only_looks_up(self, wired: Collection[str | None]) -> bool:
        return self._is_traceable and not self.is_outer[RIGHT]

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: By key, the latest entry of each origin. The last serves, until its origin is gone.
        self._table = ctx.slots("table", pickle=self.pickle)
        self._waiting = Waiting(ctx, self.pickle)
        self._origins = Origins(ctx, self._is_traceable)

    def on_batch(self, data: Any, md: Metadata) -> None:
        if not self._waiting.holds(data, md):
            super().on_batch(data, md)

    def on_rows(self, rows: Rows) -> None:
        self.md = without_offsets(rows.md)
        for key, left in zip(rows.keys, self.records(rows, LEFT), strict=True):
            if (entries := self._table.peek(key)) is ABSENT:
                self.pair_with_nothing(left, LEFT)
                continue
            origin, right, ticket = entries[-1]
            if ticket:
                self.unmatched.withdraw(ticket)
                self._table.set(key, [*entries[:-1], (origin, right, 0)])
            self.pair(left, right)
        self.flush()

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        self.md = self.own_md()
        if self._origins.retire():
            self.layout.expect_new_right_fields()
            self._plan_sweep()
        messages = data if isinstance(data, list) else [data]
        if Message not in set(map(type, messages)):
            super().on_side_batch(index, data, md)
        else:
            for message in messages:
                if type(message) is Message:
                    self._on_message(message, md)
                else:
                    super().on_side_batch(index, [message], md)
        self.flush()

    def _on_message(self, message: Message, md: Metadata) -> None:
        key = _text_if_bytes(message.key)
        if message.tombstone:
            self._replace(key, None)
            return
        (right,) = self.records(Rows([message.value], md, [key], []), RIGHT)
        if self.combine is None and len(names := self.key_names[RIGHT]) == 1:
            # Without a left row, the output has its key from here.
            right[names[0]] = key if right.get(names[0]) is None else right[names[0]]
        self._put(key, right, UNTRACED)

    def on_right_rows(self, rows: Rows) -> None:
        origin = self._origins.of(rows.md)
        for key, right in zip(rows.keys, self.records(rows, RIGHT), strict=True):
            self._put(key, right, origin)

    def _put(self, key: Hashable, right: Any, origin: int) -> None:
        if self.matchable(key):
            self._replace(key, (origin, right, self.ticket_for(right)))
        else:
            self.pair_with_nothing(right, RIGHT)

    def _replace(self, key: Hashable, entry: Entry | None) -> None:
        """With `None`, the key has no row any more."""
        kept = []
        for origin, right, ticket in () if (found := self._table.peek(key)) is ABSENT else found:
            self.give_up(ticket, right)
            if entry and origin != entry[0] and origin in self._origins.present:
                kept.append((origin, right, 0))
        self._table.set(key, [*kept, entry] if entry else ABSENT)

    def on_side_end(self, index: int) -> None:
        if self._origins.retire():
            self._plan_sweep()
        self._waiting.on_side_end()

    def _plan_sweep(self) -> None:
        self.ctx.notes["sweep from"] = b""
        self.ctx.call_again()

    def _sweep(self, start: bytes) -> None:
        """Drop a page of the rows whose origin is gone."""
        keys, self.ctx.notes["sweep from"] = self._table.stored_keys(start, PAGE)
        self.md, present = self.own_md(), self._origins.present
        for key in keys:
            entries = () if (found := self._table.peek(key)) is ABSENT else found
            if gone := [entry for entry in entries if entry[0] not in present]:
                self._table.set(key, [entry for entry in entries if entry[0] in present] or ABSENT)
                for _, right, ticket in gone:
                    self.give_up(ticket, right)
        self.flush()

    def on_resume(self) -> None:
        if (start := self.ctx.notes.get("sweep from")) is not None:
            self._sweep(start)
            self.ctx.call_again()
        elif waited := self._waiting.next():
            super().on_batch(*waited)
        else:
            super().on_resume()


def _text_if_bytes(key: Any) -> Any:
    return key.decode(errors="surrogateescape") if isinstance(key, bytes) else key


def lookup(
    right: Chainable,
    key: Key,
    *,
    how: How = "left",
    **options: Unpack[JoinOptions],
) -> Lookup:
    """Join each record to the latest row of the table `right` that has its key.

    A bounded table is read first, and loses the rows of a file that is replaced. Messages are found
    by their own key, as text, and a tombstone deletes its row. A right or full join emits a row of
    the table that never matched once it is replaced or deleted, or at the end.

    >>> names = sp.read.from_iterable([{"id": 1, "name": "one"}], name="names")
    >>> named = sp.read.from_iterable([{"id": 1}, {"id": 2}]) | sp.join.lookup(names, "id")
    >>> sp.run(named | sp.write.to_variable("out")).variables["out"]
    [{'id': 1, 'name': 'one'}, {'id': 2, 'name': None}]
    """
    step = Lookup(right, key, how, options)
    step.subject = step.key_described or ""
    return step
