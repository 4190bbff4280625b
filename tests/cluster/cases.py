"""A pipeline for every step that workers can share, and input that is unkind to them."""

import json
import random
from pathlib import Path

import sp

TIME = {"time_unit": "s", "lateness": "3s"}
AGG = {"n": "count(*)", "total": "sum(size)", "middle": "median(size)", "last": "last(size)"}
SUMS = {"n": "count(*)", "total": "sum(size)"}


def write_input(rows=240, seed=1):
    """Two files of trades, some of them late, and one of quotes."""
    rng = random.Random(seed)

    def time(number):
        return max(0, number // 2 - rng.choice([0, 0, 0, 1, 2, 2, 9, 30]))

    def symbol():
        return rng.choice("aaabbcdefgh")

    trades = [
        {"id": n, "t": time(n), "sym": symbol(), "user": rng.randrange(9), "size": n * 7 % 50}
        for n in range(rows)
    ]
    quotes = [{"t": time(n * 3), "sym": symbol(), "bid": n} for n in range(rows // 3)]
    names = [{"sym": sym, "name": sym.upper()} for sym in "abcdef"] + [{"sym": None, "name": "?"}]
    files = {"trades": trades, "quotes": quotes, "names": names}
    for name, records in files.items():
        Path(f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))


def read(name):
    return sp.read.from_json(f"{name}.jsonl", batch_size=7)


def running(total, trade):
    if trade["size"] == 13:
        raise ValueError("unlucky")
    total += trade["size"]
    return total, None if trade["size"] < 5 else {**trade, "total": total}


def highest(op, md, trade):
    top = sp.state.set(op, md, max(trade["size"], sp.state.get(op, md)))
    return {**trade, "top": top}


def remind(op, md, trade):
    sp.timers.set(op, md, after="4s", tag="quiet")
    return {**trade, "seen": sp.state.set(op, md, sp.state.get(op, md) + 1)}


def reminded(op, md, tag):
    return {"sym": md["key"], "t": md["time"], "seen": sp.state.get(op, md)}


def ids(md, rows):
    return {"sym": md["key"], "window": md["window"], "ids": [row["id"] for row in rows]}


def add_sizes(md, rows, total):
    return [md["key"], total[1] + sum(row["size"] for row in rows)]


def by_user(name="by user"):
    return sp.scan(running, key="user", state=0, name=name)


def by_symbol(**options):
    return sp.scan(running, key="sym", state=0, name="it", **options)


def of_rows(window):
    return window | sp.map(ids, params=["metadata", "data"])


KEYED = {"key": "sym", "name": "it"}
TIMED = KEYED | TIME
#: In each, the step "it" is one that the workers share.
CASES = {
    "each": lambda: sp.each(lambda trade: {**trade, "x": 1 / trade["size"]}, name="it"),
    "sql filter": lambda: sp.filter("size > 20", name="it"),
    "scan": by_symbol,
    "scan with ttl": lambda: by_symbol(ttl="1d"),
    "scan by function": lambda: sp.scan(running, key=lambda t: t["id"] % 5, state=0, name="it"),
    "two scans": lambda: by_user() | by_symbol(),
    "key_by": lambda: sp.key_by("sym") | sp.each(highest, state=0, name="it"),
    "reduce": lambda: sp.key_by("sym") | sp.reduce(add_sizes, [None, 0], output=tuple, name="it"),
    "tumbling": lambda: sp.window.tumbling("10s", "t", agg=AGG, **TIMED),
    "tumbling, never late": lambda: sp.window.tumbling("10s", "t", agg=AGG, time_unit="s", **KEYED),
    "tumbling, no key": lambda: sp.window.tumbling("10s", "t", agg=AGG, name="it", **TIME),
    "sliding": lambda: sp.window.sliding("4s", "12s", "t", agg=AGG, **TIMED),
    "session": lambda: sp.window.session("3s", "t", agg=AGG, **TIMED),
    "tumbling rows": lambda: of_rows(sp.window.tumbling("10s", "t", **TIMED)),
    "sliding rows": lambda: of_rows(sp.window.sliding("5s", "10s", "t", sort=True, **TIMED)),
    "session rows": lambda: of_rows(sp.window.session("3s", "t", **TIMED)),
    "session parts": lambda: of_rows(sp.window.session("3s", "t", count_trigger=3, **TIMED)),
    "window, then dedupe": lambda: (
        sp.window.tumbling("10s", "t", **TIME) | sp.dedupe(["sym", "size"], name="it") | sp.map(len)
    ),
    "count": lambda: sp.window.count(6, 3, agg=SUMS, **KEYED),
    "scan, then window": lambda: by_user() | sp.window.tumbling("10s", "t", agg=AGG, **TIMED),
    "window of windows": lambda: (
        sp.window.tumbling("5s", "t", agg=SUMS, **TIMED)
        | sp.window.tumbling("20s", "window_start", time_unit="s", key="n", agg={"m": "sum(total)"})
    ),
    "window, then scan": lambda: (
        sp.window.tumbling("5s", "t", agg={"size": "sum(size)"}, **TIMED)
        | sp.scan(running, key="sym", state=0)
    ),
    "dedupe": lambda: sp.dedupe(["sym", "user"], name="it"),
    "dedupe in time": lambda: sp.dedupe("sym", "4s", "t", name="it", **TIME),
    "rolling": lambda: sp.rolling(3, agg=SUMS, **KEYED),
    "rolling in time": lambda: sp.rolling("6s", agg=AGG, time_column="t", **TIMED),
    "silence": lambda: sp.silence("4s", time_column="t", **TIMED),
    "process": lambda: sp.process(remind, reminded, time_column="t", state=0, **TIMED),
    "average": lambda: sp.stats.sma("size", 3, "mean", **KEYED),
    "lookup": lambda: sp.join.lookup(read("names"), "sym", name="it"),
    "lookup, then scan": lambda: sp.join.lookup(read("names"), "sym", name="it") | by_user(),
    "asof": lambda: sp.join.asof(read("quotes"), "t", tolerance="9s", time_unit="s", **KEYED),
    "interval": lambda: sp.join.interval(read("quotes"), "t", "2s", how="left", **TIMED),
}
