"""`to_database`."""

from __future__ import annotations

import copy
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from sp import tables
from sp.context import Metadata, WriterContext
from sp.errors import DataError, PipelineError, Unavailable
from sp.operators import fields
from sp.operators.database.address import Address
from sp.operators.database.sql import TableName, column_names
from sp.operators.database.writing.destination import Destination
from sp.operators.database.writing.group import Group, form_groups
from sp.operators.database.writing.ledger import LEDGER
from sp.operators.database.writing.rows import Waiting, plain_rows, runs
from sp.operators.database.writing.target import Target
from sp.operators.marker import Token
from sp.operators.options import check_choice
from sp.protocols import Replaces, Writer
from sp.scenarios import PLACEHOLDER, filled, has_field, mixed_up
from sp.units import Duration

if TYPE_CHECKING:
    from sp.operators.database.dialects.base import Database

Mode = Literal["append", "replace", "upsert"]
#: A stream commits once this much is waiting.
_TRANSACTION_BYTES = 32 << 20
_SECONDS_BETWEEN_LOOKS = 5


def to_database(
    url: Any = None,
    *,
    table: str,
    mode: Mode = "append",
    key: str | Sequence[str] | None = None,
    create: bool = True,
    allow_repeats: bool = False,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Writer:
    """Write rows to a table, exactly once: all of a bounded run in one transaction at its end, and
    a stream in one for each checkpoint.

    A table that is missing is made from the rows, with `key` as its primary key, unless
    `create=False`. An upsert goes by `key`, or else by the table's primary key.

    A start is refused if the table was last written from another checkpoint, as after a backup is
    restored. `allow_repeats=True` carries on all the same.
    """
    check_choice(mode, "mode", Mode)
    writer = DatabaseWriter(name=name)
    writer.address, writer.table = Address(url, connection, connect_timeout), TableName.parse(table)
    writer.subject, writer.mode, writer.key = table, mode, column_names("key", key)
    writer.system = writer.address.public
    writer.may_create, writer.allow_repeats = create, allow_repeats
    writer.per_scenario = PLACEHOLDER in table or writer.address.is_per_scenario
    return writer


class DatabaseWriter(Writer):
    """A transaction dies with its process, so rows wait in the side file until `publish`."""

    kind = "to_database"
    address: Address
    table: TableName
    mode: Mode
    key: tuple[str, ...]
    may_create: bool
    allow_repeats: bool
    db: Database
    #: Given to every database writer of a run when the first recovers.
    group: Group
    stage: str | None = None
    #: The last one that was prepared.
    token: Token | None = None
    _has_all_scenarios = False

    def replaces(self) -> Replaces:
        return "always" if self.mode == "replace" else "never"

    def shape(self) -> Mapping[str, Any]:
        return {"table": str(self.table)}

    def for_scenario(self, scenario: str) -> Writer:
        def named(table: TableName) -> TableName:
            schema, name = (part and filled(part, scenario) for part in table)
            return _not_the_ledger(TableName(schema, str(name)))

        writer = copy.copy(self)
        writer.address, writer.table = self.address.for_scenario(scenario), named(self.table)
        writer.subject, writer.system = str(writer.table), writer.address.public
        if not isinstance(self.purge, bool):
            writer.purge = tuple(str(named(TableName.parse(each))) for each in self.purge)
        return writer

    def for_all_scenarios(self) -> Writer:
        (writer := copy.copy(self))._has_all_scenarios = True
        return writer

    def start_over(self) -> bool | None:
        return None if self.mode == "upsert" else False

    def purging(self, purge: bool | tuple[str, ...]) -> Writer:
        for name in () if isinstance(purge, bool) else purge:
            _not_the_ledger(TableName.parse(name))
        (writer := copy.copy(self)).purge = purge
        return writer

    def open(self, ctx: WriterContext) -> None:
        self.ctx, self.db = ctx, self.address.database(read_only=False)
        self._contact = self.address.first_contact(ctx.resumed)
        self.has_ended, self._next_look = False, time.monotonic() + _SECONDS_BETWEEN_LOOKS

    def place(self) -> Hashable:
        with self._contact.attempt():
            return self.db.place()

    def recover(self, token: Any) -> None:
        if not hasattr(self, "group"):
            form_groups([each for each in self.ctx.writers if isinstance(each, DatabaseWriter)])
        with self._contact.attempt(), self.db.session():
            pass
        self._target = Target(self.db, self.table, self.mode, self.key, self.may_create)
        self._waiting = Waiting(self.ctx.pending)
        self.destination_table = Destination(
            self._target, self._waiting, self.ctx, self.allow_repeats, self.stage
        )
        self.destination_table.replaces &= self.table not in self.group.replaced
        self.token = token and Token(*token)
        self.destination_table.recover(self.token)
        self.group.check_names(self)
        key = [name.lower() for name in self._target.key]
        if self._has_all_scenarios and key and not has_field(key):
            fix = f'put "scenario" in the key, or {PLACEHOLDER} in the table\'s name'
            raise mixed_up(self, f"they would clash in its key {self._target.key}", fix)

    def write(self, data: Any, md: Metadata) -> None:
        rows = fields.tidy(data)

        def add(start: int, stop: int) -> None:
            self._add(rows[start:stop])

        def fail(index: int, error: DataError) -> None:
            self.ctx.fail(error, data, md, index)

        is_uniform = tables.is_polars(rows) or self._target.optional == set()
        if len(rows):
            for start, stop in (
                [(0, len(rows))] if is_uniform else runs(rows, self._target.optional)
            ):
                list(fields.in_parts(add, start, stop, fail))
        elif tables.is_polars(rows) and rows.width and not self._target.exists:
            with suppress(DataError):  # It still tells the columns.
                self._add(rows)
        if self.ctx.pending.size >= _TRANSACTION_BYTES and not self.group.must_wait(self):
            self.ctx.request_checkpoint()

    def _add(self, data: Any) -> None:
        rows = plain_rows(data)
        try:
            taken = self._target.take(rows)
        except DataError:
            if time.monotonic() < self._next_look:
                raise
            with suppress(Unavailable), self.db.session():  # The table may have been altered.
                self._target.look()
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            taken = self._target.take(rows)
        self._waiting.add(taken)

    def on_end(self) -> None:
        self.has_ended = True

    def prepare(self, checkpoint: int) -> Any:
        self.destination_table.check_nothing_is_lost()
        self._waiting.seal()
        if self.group.must_wait(self):
            self.ctx.pending.is_kept = True
            return None
        stamp = self.destination_table.stamp
        empties = self.group.purge_is_due or (self.mode == "replace" and not stamp)
        if not (self.ctx.pending.size or (empties and self.ctx.bounded)):
            return None
        self.token = Token.after(stamp, checkpoint)
        return tuple(self.token)

    def publish(self, token: Any) -> None:
        if self.group.purge_is_due:
            self.group.publish_with_purge()
        self.destination_table.publish(Token(*token))

    def close(self) -> None:
        self.db.close()


def _not_the_ledger(table: TableName) -> TableName:
    if table.name.lower() == LEDGER:
        raise PipelineError(f"the table {LEDGER} records what sp has written, and is left alone")
    return table
