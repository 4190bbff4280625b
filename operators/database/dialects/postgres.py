"""PostgreSQL, through psycopg. Rows go both ways by COPY, as CSV that Polars reads and writes."""

from __future__ import annotations

import io
import json
import re
import selectors
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import polars as pl

from sp.errors import DataError
from sp.operators.database import columns as kinds
from sp.operators.database.columns import JSON, UTC_TIME, Column, Survey
from sp.operators.database.dialects.base import BATCH_BYTES, BATCH_ROWS, Database, Size, Wait
from sp.operators.database.session import WAIT_SECONDS, Fault
from sp.operators.database.sql import Sql, TableName, value
from sp.tables.columns import DECIMAL_DIGITS
from sp.units import SECOND

_PLAIN: dict[str, tuple[Any, str]] = {
    "bool": (pl.Boolean, "{0}::int"),
    "int2": (pl.Int16, "{0}"),
    "int4": (pl.Int32, "{0}"),
    "int8": (pl.Int64, "{0}"),
    "float4": (pl.Float32, "{0}"),
    "float8": (pl.Float64, "{0}"),
    "bytea": (pl.Binary, "encode({0}, 'hex')"),
    "date": (pl.Date, "{0}"),
}
_TIMES: dict[str, tuple[Any, str]] = {
    "time": (pl.Time, "{0}"),
    "timestamp": (pl.Datetime("us"), "{0}"),
    "timestamptz": (UTC_TIME, "{0} AT TIME ZONE 'UTC'"),
    # Months have no one length, so such a span comes as its text, and is rejected.
    "interval": (
        pl.Duration("us"),
        "CASE WHEN date_trunc('month', {0}) = '0' THEN round(extract(epoch FROM {0}) * 1000000)"
        "::text ELSE {0}::text END",
    ),
}
#: What an interval is cut to, by its last field. No length of time is a whole number of months.
_LAST_FIELDS = {
    "minute": 60 * SECOND, "hour": 3600 * SECOND, "day": 86400 * SECOND,
    "month": 2**63, "year": 2**63,
}  # fmt: skip
#: The types that cut longer text without a word, and their bytes.
_CUT_TEXTS = {"name": 63, "char": 1, '"char"': 1}
_PASSING = re.compile(
    "starting up|shutting down|recovery|not yet accepting|too many|slots|terminat"
)
_READER = "sp reader"
# An insert locks its table before it draws from a sequence, and the reader has locked the same.
_WRITERS = """
SELECT virtualtransaction, pid FROM pg_locks WHERE mode = 'RowExclusiveLock'
AND (database, relation) IN (
    SELECT database, relation FROM pg_locks JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND relkind IN ('r', 'p') AND oid >= 16384)"""
# now() is when a transaction began, so one that has done nothing yet may write an old time.
_OPEN = f"""
UNION SELECT virtualtransaction, pid FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'virtualxid' AND datname = current_database() AND usesysid IS NOT NULL
AND pid <> pg_backend_pid() AND application_name NOT IN ('{_READER}', 'pg_dump')"""


class Postgres(Database):
    extra, driver, module, grammar = "postgres", "postgresql+psycopg", "psycopg", "postgres"
    who = "SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_database()"
    # Settings are LOCAL, as behind a pooler the session goes on to serve other programs.
    begin_read = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = ISO; "
        "SET LOCAL extra_float_digits = 3; SET LOCAL synchronize_seqscans = off"
    )
    begin_write = f"BEGIN; SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"
    fixed_options = {"client_encoding": "utf8"}  # noqa: RUF012
    longest_name = 63
    stage, clear_stage = "pg_temp.sp_stage", "TRUNCATE {stage}"
    system_schemas = ("information_schema",)
    types = {  # noqa: RUF012
        pl.Boolean: "bool", pl.Int64: "int8", pl.Float64: "float8", pl.Decimal: "numeric({},{})",
        pl.String: "text", "key": "text", pl.Binary: "bytea", JSON: "jsonb",
        pl.Date: "date", pl.Time: "time", pl.Datetime: "timestamp", "zoned": "timestamptz",
        pl.Duration: "interval",
    }  # fmt: skip

    def connect_arguments(self) -> dict[str, Any]:
        return {
            "connect_timeout": WAIT_SECONDS,
            "application_name": _READER if self.read_only else "sp writer",
            "keepalives_idle": 30,
            "prepare_threshold": None,
            # COPY takes no parameters from the server, and all statements should bind alike.
            "cursor_factory": self.dbapi.ClientCursor,
        }

    def fault(self, error: Any) -> Fault:
        if (state := error.sqlstate) is None:  # libpq gives none for a failure to connect.
            is_final = re.search("FATAL|fe_sendauth|certificate|invalid", text := str(error))
            is_lost = isinstance(error, self.dbapi.OperationalError)
            return "outage" if is_lost and (_PASSING.search(text) or not is_final) else "other"
        if state.startswith(("08", "40", "57P0", "53300", "55P03")):
            return "outage"
        return "row" if state.startswith(("21", "22", "23", "44", "54000", "P0001")) else "other"

    def interrupt(self) -> None:
        self.raw.cancel_safe(timeout=WAIT_SECONDS)

    def declared_types(self, select: Sql) -> Iterable[tuple[str, str]]:
        cursor = self.run(select)
        for index, each in enumerate(cursor.description):
            declared = each.type_display
            # psycopg knows neither an interval's fields nor a database's own types.
            if declared.isdigit() or declared.startswith("interval"):
                modifier = cursor.pgresult.fmod(index)
                [(declared,)] = self.rows(f"SELECT format_type({each.type_code:d}, {modifier:d})")
            yield each.name, declared

    def column(self, name: str, declared: str) -> Column:
        kind, numbers = kinds.type_parts(declared)
        if kind.endswith("[]"):
            item = self.column(name, declared.removesuffix("[]"))
            return Column(name, declared, pl.String, "to_json({0})", "array", item=item)
        if kind == "money":
            return Column(name, declared, pl.Decimal(19, self._money[0]), "{0}::numeric")
        if kind in _PLAIN:
            return Column(name, declared, *_PLAIN[kind])
        if (first := kind.partition(" ")[0]) in _TIMES:
            step = _LAST_FIELDS.get(kind.split()[-1]) or kinds.step_of(min([6, *numbers]))
            return Column(name, declared, *_TIMES[first], step=step)
        if kind == "numeric":
            digits, places = [*numbers, 0][:2] if numbers else (1000, 0)
            if 0 <= places <= digits <= DECIMAL_DIGITS:
                return Column(name, declared, pl.Decimal(digits, places))
            survey = Survey(["max(scale({0}))", "max(abs(nullif({0}, 'NaN')))"], _sized)
            fixed = places if numbers else None
            return Column(name, declared, pl.String, form="number", places=fixed, survey=survey)
        if kind in _CUT_TEXTS:
            return Column(name, declared, pl.String)
        if kind in ("text", "varchar", "bpchar"):
            return Column(name, declared, pl.String, length=numbers[0] if numbers else None)
        is_json = kind in ("json", "jsonb")
        return Column(name, declared, pl.String, form="json" if is_json else "parsed")

    @cached_property
    def _money(self) -> tuple[int, str]:
        """Its places and its decimal mark, which follow the server's locale."""
        [(places, shown)] = self.rows("SELECT scale(1.5::money::numeric), 1.5::money::text")
        mark = re.search("1(.)5", shown)
        return places, mark[1] if mark else "."

    def argument(self, given: Any) -> Any:
        return given

    def sent_type(self, column: Column) -> Any:
        return pl.String if column.dtype == pl.Binary else super().sent_type(column)

    def parameter(self, column: Column, sent: Any) -> Any:
        return bytes.fromhex(sent) if column.dtype == pl.Binary else super().parameter(column, sent)

    def stream(self, select: Sql, columns: Sequence[Column], size: Size) -> Iterator[pl.DataFrame]:
        schema = {column.name: self.sent_type(column) for column in columns}
        copy = self.raw.cursor().mogrify(*self.for_driver("COPY (" + select + ") TO STDOUT CSV"))
        # A first line keeps Polars from taking the data's first bytes for a BOM, or for gzip.
        heading = b",".join(b"c%d" % index for index in range(len(schema))) + b"\n"
        numbered = {f"c{index}": dtype for index, dtype in enumerate(schema.values())}
        for lines in self._copy_out(copy.encode(), size):
            table = pl.read_csv(b"".join([heading, *lines]), schema=numbered)
            table.columns = list(schema)
            yield table

    def _copy_out(self, statement: bytes, size: Size) -> Iterator[list[Any]]:
        """On psycopg's wrapper of libpq, as its `Copy` takes several times as long for each row."""
        libpq = self.raw.pgconn
        self._check(libpq.exec_(statement))
        next_line, length = libpq.get_copy_data, 0
        with selectors.DefaultSelector() as socket:
            socket.register(libpq.socket, selectors.EVENT_READ)
            while length >= 0:
                lines: list[Any] = []
                rows, room = size(BATCH_ROWS), BATCH_BYTES
                while rows and room > 0:
                    length, line = next_line(1)
                    if length > 0:
                        lines.append(line)
                        rows, room = rows - 1, room - length
                    elif length:
                        self._check(libpq.get_result())
                        libpq.get_result()
                        break
                    else:
                        socket.select()
                        libpq.consume_input()
                if lines:
                    yield lines

    def _check(self, result: Any) -> None:
        if result.status == self.dbapi.pq.ExecStatus.FATAL_ERROR:
            error = self.dbapi.errors.error_from_result(result)
            raise error if error.sqlstate else self.dbapi.OperationalError(str(error))

    def late_commits(self, count: Sql, is_time: bool) -> Wait:
        suspects = dict(self.rows(_WRITERS + _OPEN * is_time))

        def still_open() -> str | None:
            left = suspects and self.rows("SELECT DISTINCT virtualtransaction FROM pg_locks")
            pids = sorted(str(suspects[each]) for (each,) in left if each in suspects)
            return f"the open transaction of process {', '.join(pids)}" if pids else None

        return still_open

    def users_tables(self, schema: str | None) -> list[str]:
        of_extensions = self.rows(
            "SELECT relname FROM pg_class JOIN pg_depend ON objid = pg_class.oid AND deptype = 'e' "
            "WHERE relnamespace = quote_ident(coalesce("
            + value(schema)
            + ", current_schema()))::regnamespace"
        )
        return [name for name in super().users_tables(schema) if (name,) not in of_extensions]

    def dependants(self, table: TableName) -> list[Any]:
        return self.rows(
            "SELECT conrelid::regclass::text FROM pg_constraint WHERE conrelid <> confrelid "
            "AND confdeltype IN ('c', 'n', 'd') AND confrelid = "
            + value(self.qualified(table))
            + "::regclass"
        )

    def check_values(self, series: pl.Series, column: Column) -> None:
        if (room := _CUT_TEXTS.get(column.declared)) and (series.str.len_bytes() > room).any():
            raise DataError("it is too long")
        kind, numbers = kinds.type_parts(column.declared)
        if kind == "timetz" and series.str.contains(rf"\.\d{{{min([6, *numbers])}}}0*[1-9]").any():
            raise DataError("it would be rounded")

    def check_now(self) -> None:
        self.run("SET CONSTRAINTS ALL IMMEDIATE")

    def insert(self, into: str, columns: Sequence[Column], tables: Iterable[pl.DataFrame]) -> None:
        with self.raw.cursor().copy(f"COPY {into} ({self.listed(columns)}) FROM STDIN CSV") as copy:
            for table in tables:
                text = io.BytesIO()
                pl.DataFrame(map(self._for_copy, table, columns)).write_csv(
                    text, include_header=False, quote_style="non_numeric"
                )
                copy.write(text.getbuffer())

    def _for_copy(self, series: pl.Series, column: Column) -> pl.Series:
        if series.dtype == pl.Binary:
            return ("\\x" + series.bin.encode("hex")).alias(series.name)
        if series.dtype == pl.Duration:
            return series.dt.total_microseconds().cast(pl.String) + " microseconds"
        if column.declared == "money":
            return series.cast(pl.String).str.replace(".", self._money[1], literal=True)
        if column.form == "array":
            return pl.Series(series.name, [text and _array(text) for text in series], pl.String)
        return series


def _sized(column: Column, places: int | None, largest: Decimal | None) -> Column:
    whole = max(0, largest.adjusted() + 1) if largest else 0
    return replace(column, dtype=kinds.decimal_type(whole, places or 0), survey=None)


def _array(text: str) -> str:
    def literal(item: Any) -> str:
        if isinstance(item, list):
            return "{" + ",".join(map(literal, item)) + "}"
        if isinstance(item, dict):
            raise DataError("an array cannot hold an object; use a jsonb column")
        return "NULL" if item is None else '"' + re.sub(r'["\\]', r"\\\g<0>", str(item)) + '"'

    try:
        parsed = json.loads(text, parse_float=str)
    except ValueError:
        return text  # Perhaps in PostgreSQL's own notation.
    return literal(parsed) if isinstance(parsed, list) else text
