"""SQLite, where a column's declared type is a hint, and any value may stand in any column."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from sp.connections.connection import Connection
from sp.errors import ConnectorError, DataError, PipelineError
from sp.operators.database import columns as kinds
from sp.operators.database.columns import JSON, UTC_TIME, Column, Survey
from sp.operators.database.dialects.base import Database, Size
from sp.operators.database.session import WAIT_SECONDS, Fault
from sp.operators.database.sql import SLOT, Sql, TableName, value
from sp.tables.columns import DECIMAL_DIGITS

_NAMED: dict[str, Any] = {
    "bool": pl.Boolean, "boolean": pl.Boolean, "date": pl.Date, "time": pl.Time,
    "datetime": pl.Datetime("us"), "timestamp": pl.Datetime("us"), "timestamptz": UTC_TIME,
    "blob": pl.Binary,
}  # fmt: skip
#: SQLite's rules for affinity, in its order.
_AFFINITIES: dict[str, Any] = {
    "int": pl.Int64, "char": pl.String, "clob": pl.String, "text": pl.String,
    "real": pl.Float64, "floa": pl.Float64, "doub": pl.Float64,
}  # fmt: skip
_STORED: dict[str, Any] = {
    "integer": pl.Int64, "real": pl.Float64, "text": pl.String, "blob": pl.Binary
}  # fmt: skip
_CLASSES = "group_concat(DISTINCT nullif(typeof({0}), 'null'))"
_ROUNDED = "max(typeof({0}) = 'integer' AND CAST({0} AS REAL) <> {0})"
_ZONED = "max({0} GLOB '*Z' OR {0} GLOB '*:*[+-][0-9][0-9]*')"
_FINE = "max({0} GLOB '*.[0-9][0-9][0-9][0-9][0-9][0-9][0-9]*')"
_LIKE_A_NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"
_FLOAT_DIGITS = 15
_DEFERRED_ORPHANS = (
    "SELECT count(*) FROM (SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE "
    "'%INITIALLY%DEFERRED%' LIMIT -1) AS m, pragma_foreign_key_check(m.name)"
)


class Sqlite(Database):
    extra, driver, module, grammar = "sqlite", "sqlite", "sqlite3", "sqlite"
    placeholder, exact_text, stage = "?", "{0} COLLATE BINARY", "temp.sp_stage"
    is_remote, allows_null_keys = False, True
    # A transaction that read first could not wait for another writer, only fail.
    begin_write = "BEGIN IMMEDIATE"
    types = {  # noqa: RUF012
        pl.Boolean: "BOOLEAN", pl.Int64: "INTEGER", pl.Float64: "REAL", pl.String: "TEXT",
        "key": "TEXT", pl.Binary: "BLOB", pl.Date: "DATE", pl.Time: "TIME", pl.Datetime: "DATETIME",
        "zoned": "TIMESTAMPTZ",
        # Without TEXT in a type's name, SQLite turns text into a float.
        pl.Decimal: "DECIMAL_TEXT({},{})", JSON: "JSON_TEXT",
    }  # fmt: skip

    def __init__(self, given: Connection, read_only: bool) -> None:
        super().__init__(given, read_only)
        if self.url.host or self.url.database in (None, "", ":memory:"):
            raise PipelineError("SQLite needs a file, as in sqlite:///here.db or sqlite:////abs.db")
        path = Path(os.path.abspath(str(self.url.database)))
        if read_only and not path.exists():
            raise ConnectorError(f"there is no database file {path}")
        self._file = path.resolve()
        options = {"uri": "true", "mode": "ro" if read_only else "rwc"}
        self.url = self.url.set(database=path.as_uri()).update_query_dict(options)

    def place(self) -> Hashable:
        return self._file

    def users_tables(self, schema: str | None) -> list[str]:
        """A full-text index is kept in shadow tables, which only it may change."""
        shadows = {row[1] for row in self.rows("PRAGMA table_list") if row[2] == "shadow"}
        return [name for name in super().users_tables(schema) if name not in shadows]

    def connect_arguments(self) -> dict[str, Any]:
        return {"timeout": WAIT_SECONDS, "check_same_thread": False}

    def set_up(self) -> None:
        self.run("PRAGMA foreign_keys = ON")

    def inspect(self, what: str, table: TableName) -> Any:
        """SQLite takes a table's name in any case, and the inspector does not."""
        spelt = "SELECT name FROM sqlite_master WHERE name COLLATE NOCASE = " + value(table.name)
        name = next((found for (found,) in self.rows(spelt)), table.name)
        return super().inspect(what, TableName(table.schema, name))

    def dependants(self, table: TableName) -> list[Any]:
        return self._children(table, "k.on_delete NOT IN ('NO ACTION', 'RESTRICT')")

    def _children(self, table: TableName, condition: str) -> list[Any]:
        return self.rows(
            "SELECT m.name FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS k WHERE "
            f"m.type = 'table' AND {condition} AND m.name <> k.`table` COLLATE NOCASE AND "
            "k.`table` COLLATE NOCASE = " + value(table.name)
        )

    @contextmanager
    def emptying(self, tables: Collection[TableName]) -> Iterator[None]:
        """Tables may refer to each other, so their keys are checked after the last delete."""
        self.run("PRAGMA defer_foreign_keys = ON")
        with super().emptying(tables):
            yield
        for table in tables:
            for (other,) in self._children(table, "1"):
                orphans = "SELECT 1 FROM pragma_foreign_key_check(" + value(other) + ") WHERE "
                if self.rows(orphans + "parent COLLATE NOCASE = " + value(table.name) + " LIMIT 1"):
                    raise DataError(f"rows of {other} refer to {table} by a foreign key")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Each row is a statement, and may refer to one that comes after it."""
        with super().transaction():
            self.run("PRAGMA defer_foreign_keys = ON")
            yield

    def check_now(self) -> None:
        self.run("PRAGMA defer_foreign_keys = OFF")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """No statement makes a deferred key object before the commit, so orphans are counted."""
        with super().savepoint():
            before = self.rows(_DEFERRED_ORPHANS)
            yield
            if self.rows(_DEFERRED_ORPHANS) > before:
                raise DataError("the database refuses a row: FOREIGN KEY constraint failed")

    def fault(self, error: Any) -> Fault:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return "outage"
        is_row = isinstance(error, (self.dbapi.DataError, self.dbapi.IntegrityError))
        return "row" if is_row else "other"

    def interrupt(self) -> None:
        self.raw.interrupt()

    def roll_back(self) -> None:
        """A cursor that a traceback holds would keep the file locked."""
        if self.cursor is not None:
            with suppress(self.dbapi.Error):
                self.cursor.close()
        self.raw.rollback()

    def quote(self, name: str) -> str:
        """Not in double quotes, where a name that is missing would be taken for text."""
        super().quote(name)
        return "`{}`".format(name.replace("`", "``"))

    def declared_types(self, select: Sql) -> Iterable[tuple[str, str]]:
        self.run(f"CREATE TEMP VIEW sp_view AS {select.text.replace(SLOT, 'NULL')}")
        found = self.rows("SELECT name, type FROM pragma_table_info('sp_view', 'temp')")
        self.run("DROP VIEW temp.sp_view")
        return found

    def column(self, name: str, declared: str) -> Column:
        kind, numbers = kinds.type_parts(declared)
        digits, places = [*numbers, 0, 0][:2]
        by_affinity = (dtype for part, dtype in _AFFINITIES.items() if part in kind)
        dtype, fits = _NAMED.get(kind) or next(by_affinity, pl.Null), []
        if kind in ("decimal", "numeric", "decimal_text") and 0 < digits <= DECIMAL_DIGITS:
            dtype = pl.Decimal(digits, places)
            limit = f"1e{min(digits, _FLOAT_DIGITS) - places}"
            fits = [f"max(round({{0}}, {places}) <> {{0}} OR abs({{0}}) >= {limit})"]
        elif dtype == pl.Boolean:
            fits = ["max({0} NOT IN (0, 1))"]
        elif dtype == pl.Datetime:
            fits = [_ZONED, _FINE]
        form: kinds.Form = "json" if "json" in kind else "any" if dtype == pl.Null else ""
        survey = Survey([_CLASSES, _ROUNDED, *fits], _as_stored)
        return Column(name, declared, dtype, form=form, survey=survey)

    def bound(self, given: Any) -> Sql:
        """A decimal is cast, which makes even DECIMAL_TEXT compare with it as a number."""
        sql = super().bound(given)
        if isinstance(given, list) and any(isinstance(each, Decimal) for each in given):
            rows = ", ".join([f"({SLOT})"] * len(given))
            return Sql(f"(SELECT CAST(column1 AS NUMERIC) FROM (VALUES {rows}))", sql.params)
        return "CAST(" + sql + " AS NUMERIC)" if isinstance(given, Decimal) else sql

    def argument(self, given: Any) -> Any:
        if isinstance(given, Decimal):
            if given != Decimal(f"{given:.{_FLOAT_DIGITS}g}") or not given.is_finite():
                raise ConnectorError(f"SQLite would round the parameter {given} to a float")
            return str(given)
        given = super().argument(given)
        return self.as_written(given) if isinstance(given, date | time) else given

    def parameter(self, column: Column, sent: Any) -> Any:
        if column.dtype.is_decimal():
            raise ConnectorError(f"SQLite cannot compare the decimals of {column.name!r} exactly")
        return sent

    def first_value(self, ordered: Sql, column: Column) -> Any:
        return next((found for (found,) in self.rows(ordered + self.first_only)), None)

    def release(self, select: Sql, columns: Sequence[Column]) -> Sql:
        """A reader of the file blocks its writers, which may be in this very pipeline."""
        names = ", ".join(f"c{index}" for index in range(len(columns)))
        self.run(f"CREATE TEMP TABLE sp_rows ({names})")
        self.run("INSERT INTO temp.sp_rows " + select)
        self.run("COMMIT")
        self.run("BEGIN")
        return Sql("SELECT * FROM temp.sp_rows ORDER BY rowid")

    def stream(self, select: Sql, columns: Sequence[Column], size: Size) -> Iterator[pl.DataFrame]:
        yield from super().stream(select, columns, size)
        self.run("COMMIT")
        self.run("DROP TABLE IF EXISTS temp.sp_rows")
        self.run("BEGIN")

    def check_values(self, series: pl.Series, column: Column) -> None:
        if series.dtype.is_float() and series.is_nan().any():
            raise DataError("SQLite would store NaN as null")
        kind = column.declared.lower()
        if kind in ("", "blob", "any") or any(part in kind for part in ("char", "clob", "text")):
            return
        if series.dtype == pl.String and series.str.contains(_LIKE_A_NUMBER).any():
            raise DataError("SQLite would turn this text into a number")
        if series.dtype.is_decimal():
            digits = series.cast(pl.String).str.replace_all(r"\D", "").str.strip_chars("0")
            if (digits.str.len_bytes() > _FLOAT_DIGITS).any():
                raise DataError("SQLite would round it to a float; DECIMAL_TEXT(p, s) is exact")


def _as_stored(column: Column, classes: str | None, is_rounded: int | None, *found: Any) -> Column:
    """The declared type if the values bear it out, else the type that they are stored as."""
    stored, dtype = set(classes.split(",") if classes else ()), column.dtype
    column = replace(column, survey=None, form="")
    if not stored:
        return column
    if stored == {"text"} and dtype == pl.Datetime:
        zone = "UTC" if found[0] else dtype.time_zone
        return replace(column, dtype=pl.Datetime("ns" if found[1] else "us", zone))
    if stored == {"text"} and (dtype.is_temporal() or dtype.is_decimal()):
        return column
    if stored == {"integer"} and dtype == pl.Boolean and not found[0]:
        return column
    if stored <= {"integer", "real"} and dtype.is_decimal() and not found[0]:
        return replace(
            column, select=f"iif({{0}} IS NULL, NULL, printf('%.{dtype.scale}f', {{0}}))"
        )
    if stored == {"integer", "real"} and not is_rounded:
        return replace(column, dtype=pl.Float64, select="CAST({0} AS REAL)")
    if len(stored) > 1:
        raise DataError(
            f"the column {column.name!r} mixes {' and '.join(sorted(stored))} values, which no one "
            "type holds; CAST it in query="
        )
    return replace(column, dtype=_STORED[stored.pop()])
