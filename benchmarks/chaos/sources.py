"""The readers that a graph is drawn from, and what feeds them."""

import csv
import gzip
import io
import json
import os
import random
from contextlib import suppress
from pathlib import Path
from typing import Any

import sp
from benchmarks.chaos.servers import Place
from benchmarks.chaos.steps import FIELDS, Row, Stream

BAD_LINE = b'{"id": oops}\n'


class Source:
    def __init__(self, rng: random.Random, name: str, place: Place) -> None:
        self.name, self.place, self.size = name, place, rng.choice([9, 12, 18, 25, 1000])
        self.rows = [
            {
                "id": number,
                "t": max(0, number // 2 - rng.choice([0, 0, 0, 1, 2, 2, 9, 30])),
                "sym": rng.choice("aaabbcdé"),
                "size": rng.randrange(50),
            }
            for number in range(rng.randrange(30, 55))
        ]
        self.lines = [json.dumps(row).encode() + b"\n" for row in self.rows]
        self.options = {"name": name, "batch_size": self.size}

    def prepare(self) -> None:
        """Once, before the first start."""

    def stream(self) -> Stream:
        raise NotImplementedError

    def feed(self, run: sp.Run) -> bool:
        """Give a live run some more, and say whether it has had all."""
        return True

    def read_so_far(self, run: sp.Run) -> int:
        return run.report[self.name].rows_out


class Iterable(Source):
    def stream(self) -> Stream:
        return Stream(sp.read.from_iterable(self.rows, **self.options))


class Json(Source):
    def prepare(self) -> None:
        Path(f"{self.name}.jsonl").write_bytes(
            b"".join([*self.lines[:20], BAD_LINE, *self.lines[20:]])
        )

    def stream(self) -> Stream:
        return Stream(sp.read.from_json(f"{self.name}.jsonl", **self.options))


class GzippedParts(Source):
    def prepare(self) -> None:
        for part, lines in enumerate([self.lines[:25], self.lines[25:]]):
            Path(f"{self.name}-{part}.jsonl.gz").write_bytes(gzip.compress(b"".join(lines)))

    def stream(self) -> Stream:
        return Stream(sp.read.from_json(f"{self.name}-*.jsonl.gz", **self.options))


class Csv(Source):
    def prepare(self) -> None:
        Path(f"{self.name}.csv").write_bytes(_as_csv(self.rows))

    def stream(self) -> Stream:
        return Stream(sp.read.from_csv(f"{self.name}.csv", **self.options))


class Parquet(Source):
    def prepare(self) -> None:
        import polars as pl

        pl.DataFrame(self.rows).write_parquet(f"{self.name}.parquet", row_group_size=17)

    def stream(self) -> Stream:
        return Stream(sp.read.from_parquet(f"{self.name}.parquet", **self.options))


class Sqlite(Source):
    server = "sqlite"

    def prepare(self) -> None:
        table, values = self.place.own(self.name), (tuple(row.values()) for row in self.rows)
        self.place.execute(
            self.server,
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, t INTEGER, sym TEXT, size INTEGER)",
            f"INSERT INTO {table} VALUES {', '.join(map(repr, values))}",
        )

    def stream(self) -> Stream:
        url, table = self.place.url(self.server), self.place.own(self.name)
        bookmark = "id" if len(self.rows) % 2 else None
        return Stream(sp.read.from_database(url, table=table, bookmark=bookmark, **self.options))


class Postgres(Sqlite):
    server = "postgres"


class FollowedJson(Source):
    """Grows by pieces that end anywhere in a line, each once the lines before it are read."""

    suffix, header_lines = "jsonl", 0

    def content(self) -> bytes:
        return b"".join(self.lines)

    def reader(self, path: str) -> Any:
        return sp.read.from_json(path, follow=True, **self.options)

    def prepare(self) -> None:
        Path(f"{self.name}.{self.suffix}").write_bytes(self.content()[:300])

    def stream(self) -> Stream:
        return Stream(self.reader(f"{self.name}.{self.suffix}"), bounded=False)

    def feed(self, run: sp.Run) -> bool:
        with Path(f"{self.name}.{self.suffix}").open("ab") as file:
            content, size = self.content(), file.tell()
            if self.read_so_far(run) >= content[:size].count(b"\n") - self.header_lines:
                file.write(content[size : size + 700])
        return self.read_so_far(run) >= len(self.rows)


class FollowedCsv(FollowedJson):
    suffix, header_lines = "csv", 1

    def content(self) -> bytes:
        return _as_csv(self.rows)

    def reader(self, path: str) -> Any:
        return sp.read.from_csv(path, follow=True, infer_rows=5, **self.options)


class Callback(Source):
    def __init__(self, rng: random.Random, name: str, place: Place) -> None:
        super().__init__(rng, name, place)
        self._answered = Path(f"{name}.answered")

    def prepare(self) -> None:
        self._answered.touch()

    def stream(self) -> Stream:
        return Stream(sp.read.from_callback(self.name, name=self.name), bounded=False)

    def feed(self, run: sp.Run) -> bool:
        done, answered = self.read_so_far(run), self._answered.stat().st_size
        assert done >= answered, f"{answered} rows were published, but the run has {done}"
        if rows := self.rows[done : done + min(self.size, 18)]:
            with suppress(ValueError):  # An unlucky row, which is now a dead letter.
                run.publish(self.name, rows)
            os.truncate(self._answered, done + len(rows))
        return not rows


class Kafka(Source):
    server = "kafka"

    def prepare(self) -> None:
        with self.place.kafka() as cluster:
            topic = cluster.topic(2, name=self.place.own(self.name))
            for partition in (0, 1):
                cluster.send(topic, self.lines[partition::2], partition)

    def stream(self) -> Stream:
        topic, bounded = self.place.own(self.name), self.size > 12
        reader = sp.read.from_kafka(
            topic, self.place.url("kafka"), format="json", bounded=bounded, name=self.name
        )
        return Stream(reader, ordered=False, bounded=bounded)

    def feed(self, run: sp.Run) -> bool:
        return self.read_so_far(run) >= len(self.rows)


def _as_csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([FIELDS, *(row.values() for row in rows)])
    return text.getvalue().encode()


LOCAL = Iterable, Json, GzippedParts, Csv, Parquet, Sqlite, FollowedJson, FollowedCsv, Callback
BY_SERVER = {"postgres": Postgres, "kafka": Kafka}
