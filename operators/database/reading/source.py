"""A table or a query, and the statements that read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sp.errors import ConnectorError, DataError
from sp.operators.database.columns import Column, find
from sp.operators.database.sql import Sql, TableName
from sp.suggestions import nearest

if TYPE_CHECKING:
    from sp.operators.database.dialects.base import Database


class Wanted(NamedTuple):
    """What the user asked to read."""

    table: TableName | None
    query: str | None
    values: Mapping[str, Any]


class Source:
    """Made inside a session."""

    def __init__(self, db: Database, wanted: Wanted) -> None:
        self.db, self._prelude = db, Sql()
        #: The query's own ORDER BY, if it has to be said again outside.
        self.order: Sql | None = None
        self.key: list[Column] = []
        if wanted.table is None:
            self.shown = "the query"
            self._from = "(" + self._subquery(str(wanted.query), wanted.values) + "\n) AS q"
        else:
            self.shown = f"the table {wanted.table}"
            self._from = Sql(f"{db.qualified(wanted.table)} AS q")
            require_table(db, wanted.table)
        with db.transaction():
            self.columns = db.describe(self.select("*", Sql("1 = 0")))
        if wanted.table is not None:
            self.key = list(map(self.column, db.primary_key(wanted.table)))

    def _subquery(self, text: str, params: Mapping[str, Any]) -> Sql:
        from sp.operators.database.reading.query import parse

        db = self.db
        query = parse(text, {name: db.bound(given) for name, given in params.items()}, db.grammar)
        body = query.body
        if query.order is not None and not db.keeps_inner_order:
            self.order, body = query.order, body if query.has_limit else query.unordered
        elif query.order is not None and not query.has_limit:
            body += db.no_limit
        if db.nests_with:
            return query.prelude + body
        self._prelude = query.prelude
        return body

    def column(self, name: str) -> Column:
        try:
            return find(name, self.columns, self.shown)
        except DataError as error:
            raise ConnectorError(str(error)) from None

    def named(self, column: Column) -> str:
        return f"q.{self.db.quote(column.name)}"

    def select(self, what: str, where: Sql | None = None, order: Sql | None = None) -> Sql:
        sql = self._prelude + f"SELECT {what} FROM " + self._from
        sql += "" if where is None else " WHERE " + where
        return sql + ("" if order is None else " ORDER BY " + order)

    def rows(self, columns: Sequence[Column], where: Sql | None, order: Sql | None) -> Sql:
        return self.select(", ".join(c.select.format(self.named(c)) for c in columns), where, order)

    def surveyed(self, columns: Sequence[Column], where: Sql | None) -> list[Column]:
        """With a type for each column that has room for all its values."""
        asked = [
            aggregate.format(self.named(column))
            for column in columns
            for aggregate in (column.survey.aggregates if column.survey else ())
        ]
        # A result may have only so many columns.
        parts = (", ".join(asked[start : start + 900]) for start in range(0, len(asked), 900))
        found = iter([each for part in parts for each in self.db.rows(self.select(part, where))[0]])
        return [
            c.survey.decide(c, *(next(found) for _ in c.survey.aggregates)) if c.survey else c
            for c in columns
        ]


def require_table(db: Database, table: TableName) -> None:
    if not db.inspect("has_table", table):
        advice = nearest(str(table), list(map(str, db.tables())))
        raise ConnectorError(f"{db.shown} has no table {str(table)!r}{advice}")
