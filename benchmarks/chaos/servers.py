"""The servers that rounds share, and one run's names on them."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from tests.kafka.cluster import Cluster
from tests.servers.kafka import KafkaBroker
from tests.servers.postgres import Postgres


class Place(NamedTuple):
    """For a run whose own files are in the working folder."""

    label: str
    addresses: dict[str, str]

    def own(self, name: str) -> str:
        return f"{self.label}_{name}"

    def url(self, server: str) -> str:
        return "sqlite:///tables.db" if server == "sqlite" else self.addresses[server]

    def execute(self, server: str, *statements: str) -> list[Any]:
        local = server == "sqlite"
        opened = sqlite3.connect("tables.db") if local else psycopg.connect(self.url(server))
        with closing(opened) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
        return rows

    @contextmanager
    def kafka(self) -> Iterator[Cluster]:
        cluster = Cluster(self.url("kafka"))
        with cluster.admin:
            yield cluster


def start(server: str, folder: Path, cleanup: ExitStack) -> str:
    if server == "postgres":
        return cleanup.enter_context(Postgres()).url("postgres")
    return cleanup.enter_context(KafkaBroker(folder / "kafka")).address
