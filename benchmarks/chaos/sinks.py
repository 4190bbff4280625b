"""The writers that a graph is drawn from, and ways to read them that share no code with them."""

import csv
import gzip
import json
from pathlib import Path
from typing import Any

import sp
from benchmarks.chaos.servers import Place


class Sink:
    keeps_order = True

    def __init__(self, name: str, place: Place) -> None:
        self.name, self.place = name, place

    def prepare(self) -> None:
        """Once, before the first start."""

    def writer(self) -> Any:
        raise NotImplementedError

    def rows(self) -> list[Any]:
        raise NotImplementedError

    def files(self, suffix: str) -> list[Path]:
        return sorted([*Path().glob(f"{self.name}{suffix}"), *Path(self.name).glob("*")])


class Json(Sink):
    def writer(self) -> Any:
        return sp.write.to_json(f"{self.name}.jsonl", name=self.name)

    def rows(self) -> list[Any]:
        lines = (line for path in self.files(".jsonl") for line in path.read_bytes().splitlines())
        return list(map(json.loads, lines))


class RolledJson(Json):
    def writer(self) -> Any:
        return sp.write.to_json(f"{self.name}/part.jsonl", roll_size="1KB", name=self.name)


class GzippedJson(Sink):
    def writer(self) -> Any:
        return sp.write.to_json(f"{self.name}.jsonl.gz", name=self.name)

    def rows(self) -> list[Any]:
        content = b"".join(gzip.decompress(path.read_bytes()) for path in self.files(".jsonl.gz"))
        return list(map(json.loads, content.splitlines()))


class Csv(Sink):
    def writer(self) -> Any:
        return sp.write.to_csv(f"{self.name}.csv", name=self.name)

    def rows(self) -> list[Any]:
        files = self.files(".csv")
        return [row for path in files for row in csv.DictReader(path.read_text().splitlines())]


class Parquet(Sink):
    def writer(self) -> Any:
        return sp.write.to_parquet(f"{self.name}/", name=self.name)

    def rows(self) -> list[Any]:
        import polars as pl

        return [row for path in self.files(".parquet") for row in pl.read_parquet(path).to_dicts()]


class Sqlite(Sink):
    server, keeps_order = "sqlite", False

    def prepare(self) -> None:
        columns = "id BIGINT, t BIGINT, sym TEXT, size BIGINT"
        self.place.execute(self.server, f"CREATE TABLE {self.place.own(self.name)} ({columns})")

    def writer(self) -> Any:
        url, table = self.place.url(self.server), self.place.own(self.name)
        return sp.write.to_database(url, table=table, name=self.name)

    def rows(self) -> list[Any]:
        return self.place.execute(self.server, f"SELECT * FROM {self.place.own(self.name)}")


class Postgres(Sqlite):
    server = "postgres"


class Kafka(Sink):
    def prepare(self) -> None:
        with self.place.kafka() as cluster:
            cluster.topic(name=self.place.own(self.name))

    def writer(self) -> Any:
        return sp.write.to_kafka(self.place.own(self.name), self.place.url("kafka"), name=self.name)

    def rows(self) -> list[Any]:
        with self.place.kafka() as cluster:
            return list(map(json.loads, cluster.settled_values(self.place.own(self.name))))


LOCAL = Json, Json, RolledJson, GzippedJson, Csv, Parquet, Sqlite
BY_SERVER = {"postgres": Postgres, "kafka": Kafka}
