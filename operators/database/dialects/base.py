"""What a dialect provides, and how most databases do it."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, ClassVar
from uuid import UUID

import polars as pl
import sqlalchemy as sa

from sp.errors import ConnectorError, DataError, Unavailable
from sp.operators.database.columns import Column
from sp.operators.database.session import Session
from sp.operators.database.sql import SLOT, Sql, TableName, value

#: Unless a size is given, a batch has at most so many rows, and about so many bytes.
BATCH_ROWS, BATCH_BYTES = 1 << 16, 4 << 20
#: Says how many rows the next batch may have, given how many would suit.
Size = Callable[[int], int]
#: Says, each time that it is called, what a reader must still wait for.
Wait = Callable[[], str | None]
_WIDER: dict[Any, Any] = {
    pl.Int8: pl.Int64, pl.Int16: pl.Int64, pl.Int32: pl.Int64,
    pl.UInt8: pl.Int64, pl.UInt16: pl.Int64, pl.UInt32: pl.Int64,
    pl.UInt64: pl.Decimal(20, 0), pl.Int128: pl.Decimal(38, 0), pl.UInt128: pl.Decimal(38, 0),
    pl.Float16: pl.Float64, pl.Float32: pl.Float64,
    pl.Categorical: pl.String, pl.Enum: pl.String, pl.Null: pl.String,
}  # fmt: skip


class Database(Session):
    #: sqlglot's name for the dialect.
    grammar: str
    #: The type to create for each of Polars', for `JSON`, for "zoned" times and for a text "key".
    types: ClassVar[Mapping[Any, str]]
    #: The most bytes in a name, where a longer one would be cut without a word.
    longest_name = 1 << 20
    is_remote = enforces_keys = True
    #: Asks which running server and database this is. A copy of its files must answer otherwise.
    who = ""
    usual_port: int | None = None
    allows_null_keys = False
    has_transactional_ddl = True
    #: Whether the rows of a subquery stay in its order, and whether it may begin with WITH.
    keeps_inner_order = nests_with = True
    #: What a subquery with ORDER BY needs at its end, unless it has a limit.
    no_limit = ""
    first_only = " LIMIT 1"
    #: What marks the text of a time as UTC, and what stands between its date and its clock.
    utc_suffix, time_separator = "+00:00", " "
    #: Text that is compared character for character.
    exact_text = "{0}"
    stage = "sp_stage"
    make_stage = "CREATE TEMPORARY TABLE {stage} AS SELECT {columns} FROM {source}"
    clear_stage, drop_stage = "DELETE FROM {stage}", "DROP TABLE IF EXISTS {stage}"
    update_from_stage = "UPDATE {table} AS t SET {changes} FROM {stage} AS s WHERE {matches}"
    #: Whether an insert there must give every column, if only as null.
    stage_needs_all = False
    #: How such an update names a column that it sets.
    updated = "{0}"
    system_schemas: tuple[str, ...] = ()

    def column(self, name: str, declared: str) -> Column:
        raise NotImplementedError

    def declared_types(self, select: Sql) -> Iterable[tuple[str, str]]:
        """The name and type of each column of a query that gives no rows."""
        raise NotImplementedError

    def describe(self, select: Sql) -> list[Column]:
        columns = [self.column(*each) for each in self.declared_types(select)]
        for name, uses in Counter(column.name for column in columns).items():
            if uses > 1:
                raise ConnectorError(f"the query has {uses} columns named {name!r}; use AS")
        return columns

    def declare(self, dtype: Any, is_key: bool) -> str:
        """The type to create for a column."""
        dtype = _WIDER.get(dtype.base_type(), dtype)
        if getattr(dtype, "time_zone", None):
            return self.types["zoned"]
        if is_key and dtype == pl.String:
            return self.types["key"]
        if dtype.base_type() not in self.types:
            raise DataError(f"this database has no type for {dtype}; make it a number or text")
        places = (dtype.precision, dtype.scale) if dtype.is_decimal() else ()
        return self.types[dtype.base_type()].format(*places)

    def quote(self, name: str) -> str:
        if SLOT in name or not 0 < len(name.encode()) <= self.longest_name:
            raise DataError(f"{name!r} cannot be a name in this database: it is empty or too long")
        return '"{}"'.format(name.replace('"', '""'))

    def qualified(self, table: TableName) -> str:
        return ".".join(self.quote(part) for part in table if part is not None)

    def listed(self, columns: Iterable[Column], before: str = "") -> str:
        return ", ".join(before + self.quote(column.name) for column in columns)

    def inspect(self, what: str, table: TableName) -> Any:
        """Ask SQLAlchemy's inspector, which warns of types that it does not know."""
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            return getattr(sa.inspect(self.connection), what)(table.name, table.schema)

    def primary_key(self, table: TableName) -> list[str]:
        return list(self.inspect("get_pk_constraint", table)["constrained_columns"])

    def unique_keys(self, table: TableName) -> Iterator[list[str]]:
        if primary := self.primary_key(table):
            yield primary
        for index in self.inspect("get_indexes", table):
            is_partial = any(name.endswith("_where") for name in index.get("dialect_options", ()))
            if index["unique"] and not is_partial:
                yield index["column_names"]
        with suppress(NotImplementedError):  # They are among the indexes, then.
            yield from (
                each["column_names"] for each in self.inspect("get_unique_constraints", table)
            )

    def require_schema(self, table: TableName) -> None:
        if table.schema and not sa.inspect(self.connection).has_schema(table.schema):
            raise ConnectorError(f"{self.shown} has no schema {table.schema!r}")

    def table_columns(self, table: TableName) -> list[Column]:
        return self.describe(Sql(f"SELECT * FROM {self.qualified(table)} WHERE 1 = 0"))

    def create(self, table: TableName, definition: str) -> None:
        try:
            self.run(f"CREATE TABLE {self.qualified(table)} ({definition})")
        except self.dbapi.Error as error:
            if re.search("already (exists|an object)", str(error)):
                raise Unavailable(f"another program has just made the table {table}") from None
            raise

    def tables(self) -> Iterator[TableName]:
        inspector = sa.inspect(self.connection)
        for schema in {*inspector.get_schema_names()} - {*self.system_schemas}:
            shown = None if schema == inspector.default_schema_name else schema
            for name in {*inspector.get_table_names(schema), *inspector.get_view_names(schema)}:
                yield TableName(shown, name)

    # Reading.

    def bound(self, given: Any) -> Sql:
        """One of a query's `values`. A list is for `IN :name`."""
        if isinstance(given, list):
            return Sql(f"({', '.join(SLOT * len(given))})", list(map(self.argument, given)))
        return value(self.argument(given))

    def argument(self, given: Any) -> Any:
        """As the driver must have it. Most would drop a time's zone."""
        if isinstance(given, datetime) and given.tzinfo:
            return self.as_written(given.astimezone(UTC))
        return str(given) if isinstance(given, UUID) else given

    def as_written(self, given: Any) -> Any:
        return self.for_parameters(pl.Series([given])).item()

    def sent_type(self, column: Column) -> Any:
        """The type in which `stream` gives a column."""
        if column.dtype.is_temporal() or column.dtype.is_decimal():
            return pl.String
        return pl.Int64 if column.dtype == pl.Boolean else column.dtype

    def parameter(self, column: Column, sent: Any) -> Any:
        """A value that `stream` gave, as it must be to compare it with its column."""
        if column.dtype.is_decimal():
            return Decimal(sent)
        return sent + self.utc_suffix if column.is_zoned else sent

    def stream(self, select: Sql, columns: Sequence[Column], size: Size) -> Iterator[pl.DataFrame]:
        return self.fetched(self.run(select), columns, size)

    def fetched(self, cursor: Any, columns: Sequence[Column], size: Size) -> Iterator[pl.DataFrame]:
        suits = 64
        while rows := cursor.fetchmany(size(suits)):
            table = pl.DataFrame(
                pl.Series(column.name, values, self.sent_type(column))
                for column, values in zip(columns, zip(*rows, strict=True), strict=True)
            )
            fit = (
                len(table)
                * BATCH_BYTES
                // (int(table.estimated_size()) + 32 * len(columns) * len(table))
            )
            suits = max(1, min(BATCH_ROWS, suits * 8, fit))
            yield table

    def first_value(self, ordered: Sql, column: Column) -> Any:
        """What `stream` gives for the first row of a query for one column."""
        tables = list(self.stream(ordered + self.first_only, [column], lambda _: 1))
        return tables[0].item() if tables else None

    def release(self, select: Sql, columns: Sequence[Column]) -> Sql:
        """A query for the same rows that keeps no writer waiting while they are read."""
        return select

    def late_commits(self, count: Sql, is_time: bool) -> Wait:
        """What may yet add to the rows that `count` counts.

        Called in the transaction that found the highest bookmark, and the result after it.
        """
        return lambda: None

    def uncommitted_rows(self, count: Sql, level: str, usual: str) -> str | None:
        """For databases that show them on request, which takes no lock and no privilege."""
        self.run(f"{level} READ UNCOMMITTED")
        [(dirty,)] = self.rows(count)
        self.run(f"{level} {usual}")
        [(committed,)] = self.rows(count)
        return "uncommitted rows" if dirty > committed else None

    # Writing.

    def place(self) -> Hashable:
        """The same for every URL that leads to this database. It may ask the server."""
        if self.who:
            with self.session():
                return self.extra, *self.rows(self.who)[0]
        url, host = self.url, (self.url.host or "localhost").lower()
        port = url.port or self.usual_port
        return self.extra, "localhost" if host == "127.0.0.1" else host, port, url.database

    @property
    def login(self) -> Hashable:
        return self.url.username, tuple(sorted(self.url.query.items()))

    def users_tables(self, schema: str | None) -> list[str]:
        """Without views, and the tables that the database keeps for itself."""
        return sa.inspect(self.connection).get_table_names(schema)

    def check_table(self, table: TableName) -> None:
        """Refuse a table that cannot be written to safely."""

    def dependants(self, table: TableName) -> list[Any]:
        """A row with the name of each other table that a delete from this one would change."""
        return []

    @contextmanager
    def emptying(self, tables: Collection[TableName]) -> Iterator[None]:
        """Around their deletes. Raises `DataError` if other tables' rows refer to them."""
        with self.refusals():
            yield

    def check_values(self, series: pl.Series, column: Column) -> None:
        """Raise `DataError` for what the column's type allows, but this database would change."""

    def check_now(self) -> None:
        """Check constraints at each statement, where they could wait for the commit."""

    def insert(self, into: str, columns: Sequence[Column], tables: Iterable[pl.DataFrame]) -> None:
        slots = ", ".join(SLOT * len(columns))
        text = self.with_placeholders(
            f"INSERT INTO {into} ({self.listed(columns)}) VALUES ({slots})"
        )
        for table in tables:
            self.raw.cursor().executemany(text, self.values(table))

    def statements(self, table: pl.DataFrame) -> Iterable[pl.DataFrame]:
        """The rows in parts, each of which a `savepoint` can undo."""
        return [table]

    def row_list(self, slots: Sequence[str], table: pl.DataFrame) -> Sql:
        """What follows VALUES."""
        text = ", ".join([f"({', '.join(slots)})"] * len(table))
        return Sql(text, [each for row in self.values(table) for each in row])

    def values(self, table: pl.DataFrame) -> list[tuple[Any, ...]]:
        return table.with_columns(map(self.for_parameters, table)).rows()

    def for_parameters(self, series: pl.Series) -> pl.Series:
        """Times and decimals go as text, since drivers drop their zones or their last digits."""
        dtype = series.dtype
        if isinstance(dtype, pl.Datetime):
            zone = self.utc_suffix if dtype.time_zone else ""
            return series.dt.to_string(f"%Y-%m-%d{self.time_separator}%H:%M:%S%.f{zone}")
        if dtype == pl.Time:
            return series.dt.to_string("%H:%M:%S%.f")
        return series.cast(pl.String) if dtype == pl.Date or dtype.is_decimal() else series


def refuse_non_finite(series: pl.Series) -> None:
    if series.dtype.is_float() and not series.is_finite().all():
        raise DataError("this database has no NaN or infinity")
