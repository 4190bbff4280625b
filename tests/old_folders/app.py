"""The pipeline of the folders in `format-1`. They hold its names, so edit none of them."""

import json
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import polars as pl

import sp

#: The batches that were committed, that were published, and that there are.
COMMITTED, PUBLISHED, ALL = 3, 4, 7
TIME = {"time_unit": "s", "lateness": "4s", "idle": None, "key": "sym"}
AGG = {"n": "count(*)", "mean": "avg(size)", "middle": "median(size)", "last": "last(size)"}
AGG |= {"kinds": "count(DISTINCT size)", "spread": "round(stddev(size), 6)", "top": "max(size)"}


class Side(Enum):
    BUY = "buy"


class Pair(NamedTuple):
    left: int


@dataclass(frozen=True)
class Point:
    x: int


class Quote(msgspec.Struct):
    bid: float


KEYS = "é", 2**70, None, 0.5, b"k", ("a", 1), date(2030, 1, 2), frozenset({1}), Point(1), Side.BUY


def every_type(n):
    zoned = datetime(2030, 10, 27, 2, n, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    return [
        *(None, True, n, -(2**70), 0.1, "é\udc80", b"\xc1", bytearray(b"a"), (n, [n]), {(n,): n}),
        *({n}, frozenset({n}), deque([n], 3), range(n), 1j, Decimal("1.50"), Fraction(n, 7)),
        *(UUID(int=n), date(2030, 1, 2), time(1, n, tzinfo=timezone(timedelta(hours=1)))),
        *(datetime(2030, 1, 2), datetime(2030, 1, 2, tzinfo=UTC), zoned, timedelta(n, 1, 2)),
        *(Counter(a=n), OrderedDict(a=n), defaultdict(list, a=[n]), Side.BUY, Pair(n), Point(n)),
        *(Quote(n / 2), np.arange(2.0) + n, np.int8(n), pl.DataFrame({"n": [n]})),
        sp.FineTime(datetime(2030, 1, 2), 5),
    ]


def remember(first, trade):
    if trade["id"] % 19 == 13:
        raise ValueError("unlucky")
    return first or every_type(trade["id"]), {"id": trade["id"], "first": ascii(first)}


def remember_object(first, trade):
    return first or SimpleNamespace(id=trade["id"]), {"id": trade["id"], "first": repr(first)}


def spread(trades):
    """So many keys that each of two workers saves a sheet."""
    return list(range(9000)) if trades[0]["id"] in (0, 60) else None


def count(seen, number):
    return seen + 1, None if number % 500 else {"number": number, "seen": seen + 1}


def remind(op, md, trade):
    sp.timers.set(op, md, after="3s", tag=("quiet", trade["id"]))


def reminded(op, md, tag):
    return {"sym": md["key"], "t": md["time"], "tag": tag}


def ids(md, rows):
    return {"sym": md["key"], "window": md["window"], "ids": [row["id"] for row in rows]}


def start(**options):
    trades, quotes = sp.read.from_callback("trades"), sp.read.from_callback("quotes")
    names = sp.read.from_json("names.jsonl", name="names")
    branches = {
        "types": sp.scan(remember, key=lambda trade: KEYS[trade["id"] % 10], name="types"),
        "pickles": sp.scan(remember_object, key="sym", pickle=True, ttl="1h", name="pickles"),
        "sheets": sp.map(spread) | sp.scan(count, key=lambda n: n, state=0, name="sheets"),
        "tumbling": sp.window.tumbling("10s", "t", agg=AGG, name="tumbling", **TIME),
        "sliding": sp.window.sliding("4s", "12s", "t", agg=AGG, name="sliding", **TIME),
        "sessions": sp.window.session("3s", "t", name="sessions", **TIME)
        | sp.map(ids, params=["metadata", "data"]),
        "interval": sp.join.interval(quotes, "t", "2s", how="left", name="interval", **TIME),
        "lookup": sp.join.lookup(names, "sym", name="lookup"),
        "timers": sp.process(remind, reminded, time_column="t", name="timers", **TIME),
        "dedupe": sp.dedupe(["sym", "size"], name="dedupe"),
    }
    pipelines = [
        trades | steps | sp.write.to_json(f"out/{name}.jsonl", name=f"{name} out")
        for name, steps in branches.items()
    ]
    return sp.run(pipelines, name="app", checkpoint="state", checkpoint_interval="1h", **options)


def write_names():
    Path("names.jsonl").write_text('{"sym": "a", "name": "A"}\n{"sym": "b", "name": "B"}\n')


def publish(run, first, stop):
    for batch in range(first, stop):
        numbers = range(batch * 10, batch * 10 + 10)
        run.publish("quotes", [{"t": n // 2, "sym": "abc"[n % 3], "bid": n} for n in numbers[::4]])
        trades = [
            {"id": n, "t": 0 if n == 28 else n // 2, "sym": "abc"[n * n % 7 % 3], "size": n % 6}
            for n in numbers
        ]
        try:
            run.publish("trades", trades)
        except ValueError as error:
            assert str(error) == "unlucky"


def outcome(run):
    letters = sorted(repr((each.step, each.reason, each.data)) for each in run.dead_letters)
    files = {path.name: path.read_text().splitlines() for path in Path("out").glob("*.jsonl")}
    rows = {name: list(map(json.loads, sorted(lines))) for name, lines in files.items()}
    return rows | {"report": dict(run.report), "dead letters": letters}
