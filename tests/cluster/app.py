"""The etl, keyed and window workloads and a join in one run, which asks its test at every gap."""

import os
import socket
from dataclasses import dataclass

import msgspec

import sp
from sp.engine import threads

WORKLOADS = "etl", "keyed", "window", "join"
BAR = {"n": "count(*)", "high": "max(price)", "vwap": "sum(price * size) / sum(size)"}
TIMED = {"time_unit": "ms", "key": "sym", "lateness": "1s", "idle": None}
KAFKA, TOPICS = os.environ.get("KAFKA"), os.environ.get("TOPICS")


class Trade(msgspec.Struct):
    time: int
    sym: str
    price: float
    size: int
    user: str


class Priced(Trade):
    notional: float


@dataclass
class Totals:
    count: int = 0
    total: int = 0


def etl(trades):
    large = (trade for trade in trades if trade.size > 100)
    return [Priced(*msgspec.structs.astuple(each), each.price * each.size) for each in large]


def running(before, trade):
    now = Totals(before.count + 1, before.total + trade.size)
    return now, {"user": trade.user, "time": trade.time, "count": now.count, "total": now.total}


def read(name, **options):
    if not KAFKA:
        return sp.read.from_json(f"{name}.jsonl", batch_size=20, **options)
    bounded = "BOUNDED" in os.environ
    return sp.read.from_kafka(TOPICS + name, KAFKA, format="json", bounded=bounded, **options)


def write(name):
    if not KAFKA:
        return sp.write.to_json(f"{os.environ.get('OUT', 'out')}/{name}.jsonl")
    return sp.write.to_kafka(TOPICS + name, KAFKA, key="user" if name == "keyed" else "sym")


def ask(gap):
    print(gap, file=test, flush=True)
    if test.readline() == "commit\n":
        threads.inside().request_checkpoint()


if __name__ == "__main__":
    test = socket.socket(fileno=int(os.environ["GAPS"])).makefile("rw")
    trades = read("trades", schema=Trade)
    with sp.testing.on_gap(ask):
        sp.run(
            trades | sp.map(etl) | write("etl"),
            trades | sp.scan(running, key="user", state=Totals()) | write("keyed"),
            trades | sp.window.tumbling("10s", "time", agg=BAR, **TIMED) | write("window"),
            trades | sp.join.interval(read("quotes"), "time", "2s", **TIMED) | write("join"),
            name=TOPICS,
            checkpoint_interval="100ms" if KAFKA else "1h",
        ).wait()
