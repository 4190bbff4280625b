"""Where a database is, from a URL or a named connection."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sp import connections
from sp.connections.connection import Connection
from sp.errors import PipelineError, import_extra
from sp.operators.first_contact import FirstContact
from sp.scenarios import PLACEHOLDER, filled
from sp.secrecy import public_url
from sp.units import Duration, seconds

if TYPE_CHECKING:
    from sp.operators.database.dialects.base import Database

#: For each scheme, its extra, which is also its module here, and its class.
DIALECTS = {
    "sqlite": ("sqlite", "Sqlite"),
    "postgresql": ("postgres", "Postgres"),
    "postgres": ("postgres", "Postgres"),
    "mysql": ("mysql", "MySql"),
    "mariadb": ("mysql", "MySql"),
    "mssql": ("sqlserver", "SqlServer"),
    "snowflake": ("snowflake", "Snowflake"),
}


class Address:
    def __init__(self, url: object, connection: str | None, connect_timeout: Duration) -> None:
        if (url is None) == (connection is None):
            raise PipelineError("give either the database's URL or connection=")
        if hasattr(url, "render_as_string"):  # SQLAlchemy's own URL, which `str` would censor.
            url = url.render_as_string(hide_password=False)
        self._connection = connection
        self._given = None if url is None else Connection("", str(url))
        if self._given:
            _dialect(self._given)
        self._seconds = seconds(connect_timeout, "connect_timeout")

    @property
    def is_per_scenario(self) -> bool:
        return self._given is not None and PLACEHOLDER in self._given.url

    @property
    def public(self) -> str:
        return public_url(self._given.url) if self._given else str(self._connection)

    def for_scenario(self, scenario: str) -> Address:
        address = copy.copy(self)
        if self._given:
            address._given = Connection("", filled(self._given.url, scenario))
        return address

    def database(self, *, read_only: bool) -> Database:
        """Not yet connected."""
        found = self._given or connections.get(str(self._connection), schemes=DIALECTS)
        return database(found.url, found.options, read_only=read_only)

    def first_contact(self, resumed: bool) -> FirstContact:
        return FirstContact(self._seconds, resumed, "the host and port")


def database(url: str, options: Mapping[str, str], *, read_only: bool) -> Database:
    connection = Connection("", url, dict(options))
    extra, name = _dialect(connection)
    import_extra("sqlalchemy", extra)
    module = importlib.import_module(f"sp.operators.database.dialects.{extra}")
    made: Database = getattr(module, name)(connection, read_only)
    return made


def _dialect(connection: Connection) -> tuple[str, str]:
    # What was given is not shown, as it may hold a password.
    if "://" not in connection.url or not (found := DIALECTS.get(connection.scheme.split("+")[0])):
        raise PipelineError(
            "a database's URL looks like postgresql://user@host/db or sqlite:///file.db; the "
            f"schemes are {', '.join(DIALECTS)}"
        )
    return found
