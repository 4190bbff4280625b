"""Reading only what is new, by a column that grows.

A pass finds the highest value, waits until no transaction can still commit a lower one, and reads
from the last value up to that.
"""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from sp.errors import ConnectorError
from sp.operators.database.columns import Column
from sp.operators.database.reading.decoding import PARTITION, batch, decoded
from sp.operators.database.reading.scan import Scan
from sp.operators.database.reading.ties import Given, fingerprints, rows_in
from sp.operators.database.sql import Sql, value
from sp.protocols import Batch

Position = dict[str, Any]
_FIRST_WARNING, _LONGEST_PAUSE = 5.0, 1.0
_LOCAL_TIME = re.compile(r":.*[+-](?!00:?00$|00$)[\d:]+$")


class Bookmark(NamedTuple):
    name: str
    #: The columns that tell a row from others with its value.
    key: Sequence[str]
    #: The seconds to wait for late commits, or `None` to ask the database.
    settle: float | None
    #: The seconds between passes, or `None` for one pass.
    poll: float | None
    skips_losses: bool


class Pass:
    def __init__(self, scan: Scan, bookmark: Bookmark, position: Position | None) -> None:
        self._scan, self._bookmark, self._source = scan, bookmark, scan.source
        self._db, self.position = scan.source.db, position
        self._column = column = scan.source.column(bookmark.name)
        if column.form in ("json", "array", "parsed") or column.dtype in (
            pl.Boolean,
            pl.Float32,
            pl.Duration,
        ):
            raise ConnectorError(
                f"bookmark={column.name!r} is {column.declared}; use a number, a time or text"
            )
        self._named = self._source.named(column)
        is_text = column.dtype == pl.String and not column.form
        #: Rows must tie in the database only if they do here.
        self._compared = self._db.exact_text.format(self._named) if is_text else self._named

    def batches(self, is_first: bool) -> Iterator[Batch]:
        floor = None if self.position is None else self._bound(">=", self.position["value"])
        if (where := self._settled_range(floor)) is None:
            if self.position:
                self._check_for_a_new_start(self.position["value"], is_first)
            elif self.position is None and self._bookmark.poll is None:
                with self._db.transaction():
                    columns = self._scan.columns((), None)
                yield Batch(PARTITION, self._scan.no_rows(columns), None)
            return
        with self._db.transaction():
            identity = self._identity()
            columns = self._scan.columns([self._column, *identity], where)
            [mark] = (column for column in columns if column.name == self._column.name)
            tables = self._scan.tables(columns, where, Sql(self._compared))
            names = [column.name for column in identity]
            for table in self._new_rows(tables, mark, names):
                rows = self.position["rows"] if self.position else 0
                self.position = self._after(table, mark, names, rows)
                yield batch(table, self._scan.given(columns), rows, self.position)

    def _check_for_a_new_start(self, last: Any, is_first: bool) -> None:
        """Times do not start over, so for them it only means that the newest rows were deleted."""
        goes_on = self._bookmark.skips_losses or self._column.dtype.is_temporal()
        if goes_on and not is_first:
            return
        with self._db.transaction():
            highest = self._highest(None)
            if highest is None or self._highest(self._bound(">=", last)) is not None:
                return
        found = (
            f"the highest {self._column.name!r} is now {highest}, but rows up to {last} have been "
            "read. If its values have started over, so must this run, with fresh=True (--fresh)"
        )
        if not goes_on:
            raise ConnectorError(
                f'{found}. If the newest rows were only deleted, pass on_data_loss="skip"'
            )
        self._scan.ctx.log.warning("%s: %s", self._scan.ctx.name, found)

    def _bound(self, comparison: str, sent: Any) -> Sql:
        return f"{self._compared} {comparison} " + value(self._db.parameter(self._column, sent))

    def _settled_range(self, floor: Sql | None) -> Sql | None:
        source, db = self._source, self._db
        with db.transaction():
            if nulls := db.rows(source.select("COUNT(*)", Sql(f"{self._named} IS NULL")))[0][0]:
                raise ConnectorError(
                    f"the bookmark {self._column.name!r} is null in {nulls:,} rows of "
                    f"{source.shown}, so nothing tells whether they are new. Fill it in, or use a "
                    "query= that leaves them out or gives them a value with COALESCE"
                )
            if (highest := self._highest(floor)) is None:
                return None
            where = self._bound("<=", highest) + ("" if floor is None else " AND " + floor)
            # With no later pass, nothing is skipped by not waiting.
            has_later = self._bookmark.poll is not None or self._scan.ctx.durable
            if not has_later or (self.position and self.position["value"] == highest):
                return where
            count = source.select("COUNT(*)", where)
            waits_for = db.late_commits(count, self._column.dtype.is_temporal())
        if self._bookmark.settle is not None:
            self._scan.pause(self._bookmark.settle)
            return where
        started, pause, next_warning = time.monotonic(), 0.01, _FIRST_WARNING
        while cause := waits_for():
            if time.monotonic() - started >= next_warning:
                self._scan.ctx.log.warning(
                    "%s: waiting for %s, which may have a lower %r than rows that are committed; "
                    "settle= waits for a fixed time instead",
                    *(self._scan.ctx.name, cause, self._column.name),
                )
                next_warning *= 4
            self._scan.pause(pause := min(2 * pause, _LONGEST_PAUSE))
        return where

    def _highest(self, floor: Sql | None) -> Any:
        """As `stream` would give it. Not by MAX, which some types lack."""
        select = self._source.rows([self._column], floor, Sql(f"{self._compared} DESC"))
        highest, column = self._db.first_value(select, self._column), self._column
        if not (isinstance(highest, str) and column.dtype.is_temporal()):
            return highest
        if _LOCAL_TIME.search(highest):
            raise ConnectorError(
                f"the bookmark {column.name!r} holds local times such as {highest!r}, which SQLite "
                "compares as text, so rows would be missed when the offset changes; go by its "
                "julianday() in a query="
            )
        if not column.survey and decoded(pl.Series([highest]), column).has_nulls():
            raise ConnectorError(
                f"the bookmark {column.name!r} has the value {highest!r}, after which no row "
                "could be new; leave that row out with a query="
            )
        return highest

    def _identity(self) -> list[Column]:
        """The same columns as before, so that adding one to the table repeats no row."""
        source, position = self._source, self.position
        if self._bookmark.key:
            return list(map(source.column, self._bookmark.key))
        identity = source.key if source.key == [self._column] else source.columns
        if position is None:
            return identity
        if gone := {*position["identity"]} - {column.name for column in source.columns}:
            self._know_ties_by(identity, position, min(gone))
            return identity
        return list(map(source.column, position["identity"]))

    def _know_ties_by(self, identity: list[Column], position: Position, gone: str) -> None:
        """As many rows as were given with the last value are taken to be those."""
        where, names = self._bound("=", position["value"]), [column.name for column in identity]
        tables = self._scan.tables(self._source.surveyed(identity, where), where, None)
        ties = b"".join(fingerprints(table, names) for table in tables)
        if (now := rows_in(ties)) not in (0, before := rows_in(position["ties"])):
            raise ConnectorError(
                f"{self._source.shown} no longer has the column {gone!r}, and {now:,} rows have "
                f"the last bookmark, not {before:,}, so nothing tells which are new. Put the "
                "column back for one run, or start over with fresh=True (--fresh)"
            )
        self.position = {**position, "ties": ties, "identity": names}

    def _new_rows(
        self, tables: Iterator[pl.DataFrame], mark: Column, names: list[str]
    ) -> Iterator[pl.DataFrame]:
        start = self.position
        given = start and Given(start["ties"])
        for table in tables:
            if start and given:
                tied = _ties(table, mark, start["value"]).sum()
                is_new = given.are_new(fingerprints(table.head(int(tied)), names))
                given = given if tied == len(table) else None
                table = table.filter(is_new.extend_constant(True, len(table) - len(is_new)))
                self._scan.pause(0)
            if len(table):
                yield table

    def _after(self, table: pl.DataFrame, mark: Column, names: list[str], rows: int) -> Position:
        last = table.get_column(mark.name)[-1]
        ties = fingerprints(table.filter(_ties(table, mark, last)), names)
        if self.position and _ties(table.tail(1), mark, self.position["value"]).all():
            ties = self.position["ties"] + ties
        return {"value": last, "ties": ties, "identity": names, "rows": rows + len(table)}


def _ties(table: pl.DataFrame, mark: Column, sent: Any) -> pl.Series:
    values = table.get_column(mark.name)
    one = pl.Series([sent]).cast(values.dtype)
    if mark.dtype.is_decimal():  # 1.0 is 1.00.
        return decoded(values, mark) == decoded(one, mark)
    return values == one
