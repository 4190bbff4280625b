"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

import json
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

import polars as pl

from sp.errors import ConnectorError, DataError
from sp.operators.database import columns as kinds
from sp.operators.database.columns import JSON, UTC_TIME, Column, Survey
from sp.operators.database.dialects.base import Database, Size, Wait, refuse_non_finite
from sp.operators.database.session import WAIT_SECONDS, Fault
from sp.operators.database.sql import Sql, TableName, value
from sp.tables.columns import DECIMAL_DIGITS

#: The protocol's codes for types. Any other is text or bytes.
_CODES = {
    0: "decimal", 246: "decimal", 1: "tinyint", 2: "smallint", 3: "int", 8: "bigint", 9: "int",
    13: "year", 4: "float", 5: "double", 6: "text", 7: "timestamp", 10: "date", 11: "time",
    12: "datetime", 16: "bit", 245: "json",
}  # fmt: skip
_UNSIGNED, _ENUM_OR_SET, _BINARY_CHARSET, _FLOATING, _PADDED = 32, 256 | 2048, 63, 31, 254
_INTEGERS: dict[str, Any] = {
    "tinyint": pl.Int8, "smallint": pl.Int16, "int": pl.Int32, "bigint": pl.Int64,
    "tinyint unsigned": pl.UInt8, "smallint unsigned": pl.UInt16, "int unsigned": pl.UInt32,
    "bigint unsigned": pl.UInt64, "year": pl.UInt16,
}  # fmt: skip
_TIMES = {"date": pl.Date, "time": pl.Time, "datetime": pl.Datetime("us"), "timestamp": UTC_TIME}
_AS_TEXT = "CAST({0} AS CHAR)"
_USE_UTC = "SET time_zone = '+00:00'"
_OUTAGES = {0, 1040, 1053, 1152, *range(1158, 1162), 1205, 1213, 1927, 2002, 2003, 2006, 2013, 4031}
_REFUSALS = {1265, 1292, 1300, 1364, 1366, 1367, 1416, 1644, 1690, 3140, 3819, 4025}


class MySql(Database):
    extra, driver, module, grammar = "mysql", "mysql+pymysql", "pymysql", "mysql"
    # The end of a UUID is chosen when the server starts.
    who = "SELECT RIGHT(UUID(), 17), @@hostname, @@port, DATABASE()"
    begin_read = "START TRANSACTION READ ONLY"
    has_transactional_ddl, stage_needs_all = False, True
    no_limit, utc_suffix = f" LIMIT {2**64 - 1}", ""
    exact_text = "CAST(CONVERT({0} USING utf8mb4) AS BINARY)"
    fixed_options = {"charset": "utf8mb4"}  # noqa: RUF012
    update_from_stage = "UPDATE {stage} AS s JOIN {table} AS t ON {matches} SET {changes}"
    updated, drop_stage = "t.{0}", "DROP TEMPORARY TABLE IF EXISTS {stage}"
    types = {  # noqa: RUF012
        pl.Boolean: "tinyint(1)", pl.Int64: "bigint", pl.Float64: "double",
        pl.Decimal: "decimal({},{})", pl.String: "longtext CHARACTER SET utf8mb4",
        "key": "varchar(255) COLLATE ", pl.Binary: "longblob", JSON: "json",
        pl.Date: "date", pl.Time: "time(6)", pl.Datetime: "datetime(6)",
        "zoned": "timestamp(6) NULL",
    }  # fmt: skip

    def connect_arguments(self) -> dict[str, Any]:
        # The first does not cover the server's greeting.
        return {"connect_timeout": WAIT_SECONDS, "read_timeout": WAIT_SECONDS}

    def set_up(self) -> None:
        self._is_maria = "MariaDB" in self.raw.get_server_info()
        if "read_timeout" not in self.url.query:  # A statement may take any time.
            self.raw._read_timeout = None
        with suppress(AttributeError, OSError):  # Or a host that vanishes is missed after 2 hours.
            self.raw._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        if self.read_only:
            self.run("SET SESSION TRANSACTION READ ONLY, ISOLATION LEVEL REPEATABLE READ")
            # A slow pipeline must not make the server give up on a result.
            self.run("SET net_write_timeout = 31536000")
        else:
            self.run(
                "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', "
                f"innodb_lock_wait_timeout = {WAIT_SECONDS}, lock_wait_timeout = {WAIT_SECONDS}"
            )

    def fault(self, error: Any) -> Fault:
        code = error.args[0] if error.args else 0
        if code in _OUTAGES:
            return "outage"
        is_row = isinstance(error, (self.dbapi.DataError, self.dbapi.IntegrityError))
        return "row" if is_row or code in _REFUSALS else "other"

    def interrupt(self) -> None:
        statement = f"KILL QUERY {self.raw.thread_id():d}"
        with closing(self._connection and self._connection.engine.raw_connection()) as other:  # type: ignore[type-var]
            other.cursor().execute(statement)  # type: ignore[union-attr]

    def quote(self, name: str) -> str:
        super().quote(name)
        return "`{}`".format(name.replace("`", "``"))

    def inspect(self, what: str, table: TableName) -> Any:
        if not (table.schema or self.url.database):
            raise ConnectorError(f"{self.shown} names no database; add /name to the URL")
        return super().inspect(what, table)

    def tables(self) -> Iterator[TableName]:
        return (TableName(None, name) for (name,) in self.rows("SHOW TABLES"))

    def declare(self, dtype: Any, is_key: bool) -> str:
        declared = super().declare(dtype, is_key)
        if declared == self.types["key"]:  # The usual collations take "a", "A" and "a " for one.
            return declared + ("utf8mb4_nopad_bin" if self._is_maria else "utf8mb4_0900_bin")
        return declared

    def declared_types(self, select: Sql) -> Iterable[tuple[str, str]]:
        # A cursor's description leaves out the sign and the character set.
        fields = self.run(select + " LIMIT 0")._result.fields
        found = [(field.name, _declared(field)) for field in fields]
        if any(declared.startswith("timestamp") for _, declared in found):
            self.run(_USE_UTC)
        return found

    def argument(self, given: Any) -> Any:
        if isinstance(given, datetime) and given.tzinfo:
            self.run(_USE_UTC)
        return super().argument(given)

    def table_columns(self, table: TableName) -> list[Column]:
        """MariaDB's JSON is text with a check."""
        [(_, definition, *_)] = self.rows(f"SHOW CREATE TABLE {self.qualified(table)}")
        checked = re.findall(r"CHECK \(json_valid\((`(?:[^`]|``)+`)\)\)", definition)
        columns = super().table_columns(table)
        if any(column.declared == "enum" for column in columns):
            types = {each["name"]: each["type"] for each in self.inspect("get_columns", table)}
            columns = [_with_members(column, types[column.name]) for column in columns]
        return [
            self.column(column.name, "json") if self.quote(column.name) in checked else column
            for column in columns
        ]

    def column(self, name: str, declared: str) -> Column:
        kind, numbers = kinds.type_parts(declared.removesuffix(" NULL"))
        if declared == "tinyint(1)":
            return Column(
                name, declared, pl.Int8, survey=Survey(["MAX({0} NOT IN (0, 1))"], _truth)
            )
        if kind in _INTEGERS:
            return Column(name, declared, _INTEGERS[kind])
        if kind == "bit":
            dtype = pl.Boolean if numbers == [1] else pl.UInt64
            return Column(name, declared, dtype, "CAST({0} AS UNSIGNED)")
        if kind in ("float", "double"):  # The server would print only six digits of a float.
            real = pl.Float32 if kind == "float" else pl.Float64
            return Column(name, declared, real, "{0} + 0e0", places=numbers[1] if numbers else None)
        if kind == "decimal" and numbers[0] > DECIMAL_DIGITS:
            survey = Survey(["MAX(ABS({0}))"], _sized)
            return Column(
                name, declared, pl.String, _AS_TEXT, "number", None, numbers[1], 1, survey
            )
        if kind == "decimal":
            return Column(name, declared, pl.Decimal(*numbers), _AS_TEXT)
        if kind in _TIMES:
            return Column(name, declared, _TIMES[kind], _AS_TEXT, step=kinds.step_of(sum(numbers)))
        if kind in ("longblob", "binary"):
            return Column(name, declared, pl.Binary, length=numbers[0] if numbers else None)
        if kind in ("json", "enum"):
            return Column(name, declared, pl.String, form="json" if kind == "json" else "parsed")
        return Column(name, declared, pl.String, length=numbers[0] if numbers else None)

    def stream(self, select: Sql, columns: Sequence[Column], size: Size) -> Iterator[pl.DataFrame]:
        cursor = self.raw.cursor(self.dbapi.cursors.SSCursor)
        try:
            cursor.execute(*self.for_driver(select))
            yield from self.fetched(cursor, columns, size)
        finally:
            # PyMySQL would read all the rest when the cursor is collected.
            with suppress(AttributeError):
                self.raw._result.unbuffered_active = False
            cursor.connection = None

    def late_commits(self, count: Sql, is_time: bool) -> Wait:
        level = "SET SESSION TRANSACTION ISOLATION LEVEL"
        return lambda: self.uncommitted_rows(count, level, "REPEATABLE READ")

    def check_table(self, table: TableName) -> None:
        for (engine,) in self.rows(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines "
            "USING (engine) WHERE transactions <> 'YES' AND "
            + _is(table, "table_schema", "table_name")
        ):
            raise ConnectorError(
                f"the table {table} is {engine}, which cannot undo a failed load; change it with "
                "ALTER TABLE ... ENGINE = InnoDB"
            )

    def dependants(self, table: TableName) -> list[Any]:
        return self.rows(
            "SELECT table_name FROM information_schema.referential_constraints WHERE delete_rule "
            "IN ('CASCADE', 'SET NULL') AND table_name <> referenced_table_name AND "
            + _is(table, "unique_constraint_schema", "referenced_table_name")
        )

    def check_values(self, series: pl.Series, column: Column) -> None:
        refuse_non_finite(series)
        if column.declared.startswith("year") and series.is_between(1, 99).any():
            raise DataError("a century would be added to it")
        # The server would take "2" for the second member, and "A" for "a".
        if column.members and not series.str.split(",").explode().is_in(column.members).all():
            raise DataError("it has no such member")
        if column.form == "json" and not self._is_maria:
            for text in series.filter(series.str.contains(r"[\d.]{17}")):
                with suppress(json.JSONDecodeError):  # The server says what is wrong.
                    json.loads(text, parse_int=_check_number, parse_float=_check_number)

    def insert(self, into: str, columns: Sequence[Column], tables: Iterable[pl.DataFrame]) -> None:
        """Not by `executemany`: the server hangs up on a long statement, as if it were down."""
        cursor, start = self.raw.cursor(), f"INSERT INTO {into} ({self.listed(columns)}) VALUES "
        [(longest,)] = self.rows("SELECT @@max_allowed_packet - 16")
        for table in tables:
            statement = (start + ",".join(map(self.raw.escape, self.values(table)))).encode(
                self.raw.encoding, "surrogateescape"
            )
            if len(statement) > longest:
                raise DataError("the row is longer than the server's max_allowed_packet")
            if len(table):
                cursor.execute(statement)


def _declared(field: Any) -> str:
    kind, is_unsigned = _CODES.get(field.type_code), bool(field.flags & _UNSIGNED)
    if kind is None and field.charsetnr == _BINARY_CHARSET:
        return f"binary({field.length})" if field.type_code == _PADDED else "longblob"
    if kind is None:
        return "enum" if field.flags & _ENUM_OR_SET else f"varchar({field.length // 4})"
    if kind == "decimal":
        return f"decimal({field.length - bool(field.scale) - (not is_unsigned)},{field.scale})"
    if kind == "bit" or (kind, field.length, is_unsigned) == ("tinyint", 1, False):
        return f"{kind}({field.length})"
    if kind in ("float", "double"):
        return kind if field.scale >= _FLOATING else f"{kind}({field.length},{field.scale})"
    if kind in _TIMES:
        return f"{kind}({min(field.scale, 6)})"
    return f"{kind} unsigned" if is_unsigned and kind.endswith("int") else kind


def _check_number(text: str) -> None:
    """MySQL's JSON has integers of 64 bits, and floats."""
    number, is_integer = Decimal(text), text.lstrip("-").isdigit()
    if not (-(2**63) <= number < 2**64 if is_integer else number == Decimal(repr(float(text)))):
        raise DataError(f"the number {text:.40} in it would be rounded")


def _is(table: TableName, schema: str, name: str) -> Sql:
    return (
        f"{schema} = COALESCE("
        + value(table.schema)
        + f", DATABASE()) AND {name} = "
        + value(table.name)
    )


def _with_members(column: Column, reflected: Any) -> Column:
    if column.declared != "enum":
        return column
    members = reflected.enums if hasattr(reflected, "enums") else ["", *reflected.values]
    return replace(column, members=[part for member in members for part in member.split(",")])


def _truth(column: Column, has_others: int | None) -> Column:
    return replace(column, dtype=pl.Int8 if has_others else pl.Boolean, survey=None)


def _sized(column: Column, largest: Any) -> Column:
    whole = max(0, largest.adjusted() + 1) if largest else 0
    return replace(column, dtype=kinds.decimal_type(whole, column.places or 0), survey=None)
