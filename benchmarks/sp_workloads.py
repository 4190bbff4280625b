"""The three workloads as steps of sp."""

import trades

import sp

BAR = {
    "start": "window_start",
    "count": "count(*)",
    "volume": "sum(size)",
    "high": "max(price)",
    "vwap": "sum(price * size) / sum(size)",
}
BY_SYMBOL = {"time_unit": "ms", "key": "sym", "lateness": "1s", "agg": BAR}


def step(workload: str) -> sp.Step:
    if workload == "window":
        return sp.window.tumbling("60s", "time", **BY_SYMBOL)
    return sp.map(trades.etl) if workload == "etl" else sp.scan(trades.running, key="user")
