"""What an open console costs a run: python console.py [WORKLOAD ...].

A run is fed as quickly as it goes, in turns with and without another process that asks what the
page asks. Prints the median share of rows for each second of CPU time that the open turns lose, and
its quartiles. The time is the whole process's, so it includes the server's.
"""

import gc
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import reduce
from operator import or_
from typing import Any
from urllib.request import ProxyHandler, build_opener

import sp
from sp.engine import stopwatch, taps
from sp.service import MAX_BODY, http
from sp.service.access import Access
from sp.service.ports import Ports

PAIRS, SECONDS = 30, 1.0
ORDER = {"user": "ada", "item": "kettle", "count": 2, "cost": 12.5}


def spend(total: float, order: dict[str, Any]) -> tuple[float, dict[str, Any]]:
    return total + order["cost"], order


def single() -> tuple[Any, Any]:
    return sp.map(lambda order: order, name="chosen"), ORDER


def wide() -> tuple[Any, Any]:
    steps = [sp.map(lambda order: order) for _ in range(197)]
    return reduce(or_, steps) | sp.map(lambda order: order, name="chosen"), ORDER


def records() -> tuple[Any, Any]:
    return sp.scan(spend, key="user", state=0.0, name="chosen"), [ORDER] * 1000


def tables() -> tuple[Any, Any]:
    formula = sp.table.formula({"total": "count * cost"}, name="chosen")
    return sp.filter("cost > 0") | formula, sp.tables.to_table([ORDER] * 10_000)


WORKLOADS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "single publishes": single,
    "200 nodes": wide,
    "record batches": records,
    "table batches": tables,
}


def page(url: str) -> None:
    """Asks once for each line of input, as the page does each second with a node's rows shown."""
    opener = build_opener(ProxyHandler({}))
    for turn, _ in enumerate(sys.stdin):
        with opener.open(f"{url}api/status?rows=chosen{'&columns' * (turn % 5 == 0)}") as answer:
            status = json.load(answer)
        print(len(status["rows"][0][1]), status["nodes"]["chosen"]["seconds"], flush=True)


def rate(batch: Any, begin: Callable[[], object]) -> float:
    start, deadline, count = time.process_time(), time.monotonic() + SECONDS, 0
    begin()
    while time.monotonic() < deadline:
        for _ in range(20):
            sp.publish("orders", batch)
        count += 20
    return count / (time.process_time() - start)


def measure(workload: str, url: str) -> list[float]:
    steps, batch = WORKLOADS[workload]()
    end = sp.write.to_variable("last", mode="overwrite")
    command, pipe = [sys.executable, __file__, "--page", url], subprocess.PIPE
    with (
        sp.run(sp.read.from_callback("orders") | steps | end),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as asker,
    ):
        assert asker.stdin and asker.stdout
        losses = []
        for _ in range(PAIRS + 1):
            closed = rate(batch, lambda: None)
            opened = rate(batch, lambda: print(file=asker.stdin, flush=True))
            rows, seconds = map(float, asker.stdout.readline().split())
            losses.append(1 - opened / closed)
    if not (rows and seconds):
        sys.exit(f"the console saw nothing of {workload}")
    return losses[1:]


def main() -> None:
    gc.disable()
    stopwatch.LINGER = taps.LINGER = SECONDS  # Or the watch would last into the closed turn.
    with closing(Ports("127.0.0.1", Access.of(None, MAX_BODY))) as ports:
        ports.add("HTTP", 0, http.serve)
        ports.start()
        for workload in sys.argv[1:] or WORKLOADS:
            low, median, high = statistics.quantiles(measure(workload, str(ports.console)))
            print(f"{workload}: {median:.1%} ({low:.1%} to {high:.1%})", flush=True)


if __name__ == "__main__":
    page(sys.argv[2]) if sys.argv[1:2] == ["--page"] else main()
