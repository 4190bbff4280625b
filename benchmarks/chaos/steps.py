"""The steps that a graph is drawn from. Each takes and gives rows of `id`, `t`, `sym` and `size`.

A step is only put where the promises make its answer certain: one that depends on the order of
rows never follows a union, for example.
"""

import random
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import sp
from sp import table as st

Row = dict[str, Any]
FIELDS = "id", "t", "sym", "size"


class Stream(NamedTuple):
    pipeline: Any
    #: Whether its rows have one possible order, and whether it is certain which of them are late.
    ordered: bool = True
    timed: bool = True
    bounded: bool = True


class Draw(NamedTuple):
    rng: random.Random
    name: str
    #: The second input, for a step that takes one.
    other: Stream

    def time(self) -> dict[str, Any]:
        lateness = self.rng.choice(["0s", "3s", "40s", None])
        return {"time_unit": "s", "lateness": lateness, "idle": None, "name": self.name}

    def keyed_time(self) -> dict[str, Any]:
        return self.time() | {"key": "sym"}

    def then(self, step: Any, function: Callable[[Row], Row]) -> Any:
        return step | sp.each(function, name=f"{self.name} rows")

    def windows(self, window: Callable[..., Any], *lengths: Any) -> Any:
        if self.rng.random() < 0.3:
            totals = sp.map(window_total, params=["metadata", "data"], name=f"{self.name} rows")
            return window(*lengths, "t", sort=True, **self.keyed_time()) | totals
        size = self.rng.choice(["sum(size)", "median(size)", "count(DISTINCT size)"])
        agg = {"id": "min(id)", "size": size}
        return self.then(window(*lengths, "t", agg=agg, **self.keyed_time()), from_window)

    def how(self) -> str:
        return self.rng.choice(["inner", "left", "full"])


def plain(row: Row) -> Row:
    return {field: row[field] for field in FIELDS}


def from_window(row: Row) -> Row:
    return plain(row | {"t": row["window_end"], "size": int(row["size"])})


def window_total(md: Row, rows: Any) -> Row:
    rows = list(sp.batches.records(rows))
    size, first = sum(row["size"] for row in rows), min(row["id"] for row in rows)
    return {"id": first, "t": md["window"] + 10_000, "sym": md["key"], "size": size}


def added(row: Row) -> Row:
    return plain(row | {"size": (row["size"] or 0) + int(row["more"] or 0)})


def paired(left: Row | None, right: Row | None) -> Row:
    return plain({**(left or right), "size": sum(side["size"] for side in (left, right) if side)})


def picky(row: Row) -> Row:
    if row["size"] % 17 == 13:
        raise ValueError("unlucky")
    return row


def running(total: int, row: Row) -> tuple[int | None, Row]:
    total += picky(row)["size"]
    return (None if total % 11 == 0 else total), row | {"size": total % 97}


def gather(seen: Row, row: Row) -> tuple[Row, Row]:
    """Changes its state in place, and to the same end in any order."""
    seen["sizes"].add(row["size"])
    seen["sum"] += Decimal(row["size"]) / 4
    seen["day"] = max(seen["day"], date.fromordinal(1 + row["id"]))
    return seen, row


def multiply(rows: Any) -> list[Row]:
    """Enough keys in one checkpoint for a sheet."""
    rows = sp.batches.records(rows)
    return [row | {"slot": n} for row in rows for n in range(4200 if row["id"] in (3, 28) else 1)]


def count_slot(seen: int, row: Row) -> tuple[int, Row | None]:
    return seen + 1, None if row["slot"] else plain(row)


def remind(op: Any, md: Row, row: Row) -> Row:
    sp.timers.set(op, md, after="4s")
    return row | {"size": sp.state.set(op, md, sp.state.get(op, md) + 1)}


def reminded(op: Any, md: Row, tag: None) -> Row:
    return {"id": 0, "t": md["time"], "sym": md["key"], "size": sp.state.get(op, md)}


def halve(row: Row) -> Row:
    return row | {"size": row["size"] // 2}


class Kind(NamedTuple):
    make: Callable[[Draw], Any]
    #: Fields of `Stream`: those that its inputs must have, and those that its output loses.
    needs: str = ""
    loses: str = ""
    takes_two: bool = False


_SUM = {"more": "sum(size)"}
_SEEN = {"sizes": set(), "sum": Decimal(0), "day": date.min}
_SUMMARY = {"id": "min(id)", "t": "max(t)", "size": "sum(size)"}
_RUNNING = "sum(size) OVER (PARTITION BY sym ORDER BY _row)"
KINDS = {
    "each": Kind(lambda d: sp.each(picky, name=d.name)),
    "filter": Kind(lambda d: sp.filter("size % 5 > 0", name=d.name)),
    "scan": Kind(
        lambda d: sp.scan(running, key="sym", state=0, ttl=d.rng.choice([None, "1d"]), name=d.name),
        "ordered",
    ),
    "scan in place": Kind(
        lambda d: sp.scan(gather, key="sym", state=_SEEN, pickle=d.rng.random() < 0.3, name=d.name)
    ),
    "many keys": Kind(
        lambda d: (
            sp.map(multiply, name=f"{d.name} rows")
            | sp.scan(count_slot, key="slot", state=0, name=d.name)
        )
    ),
    "dedupe": Kind(lambda d: sp.dedupe(["sym", "size"], name=d.name), "ordered"),
    "dedupe in time": Kind(lambda d: sp.dedupe("sym", "2s", "t", **d.time()), "ordered timed"),
    "tumbling": Kind(lambda d: d.windows(sp.window.tumbling, "5s"), "timed"),
    "sliding": Kind(lambda d: d.windows(sp.window.sliding, "4s", "12s"), "timed"),
    "session": Kind(lambda d: d.windows(sp.window.session, "3s"), "timed"),
    "count window": Kind(
        lambda d: d.then(
            sp.window.count(4, 2, key="sym", agg=_SUMMARY, name=d.name),
            plain,
        ),
        "ordered",
        "timed",
    ),
    "rolling": Kind(
        lambda d: d.then(sp.rolling(3, agg=_SUM, key="sym", name=d.name), added), "ordered"
    ),
    "rolling in time": Kind(
        lambda d: d.then(sp.rolling("6s", agg=_SUM, time_column="t", **d.keyed_time()), added),
        "ordered timed",
    ),
    "process": Kind(
        lambda d: sp.process(remind, reminded, time_column="t", state=0, **d.keyed_time()),
        "ordered timed",
    ),
    "average": Kind(
        lambda d: d.then(sp.stats.ema("size", 0.5, "more", key="sym", name=d.name), added),
        "ordered",
    ),
    "union": Kind(lambda d: sp.union(d.other.pipeline, name=d.name), "", "ordered", True),
    "lookup": Kind(
        lambda d: sp.join.lookup(d.other.pipeline, "sym", combine=paired, name=d.name),
        "ordered bounded",
        takes_two=True,
    ),
    "asof": Kind(
        lambda d: sp.join.asof(
            d.other.pipeline, "t", tolerance="9s", combine=paired, **d.time() | _NEVER_LATE
        ),
        "ordered timed bounded",
        takes_two=True,
    ),
    "interval": Kind(
        lambda d: sp.join.interval(
            d.other.pipeline, "t", "1s", how=d.how(), combine=paired, **d.keyed_time()
        ),
        "timed",
        "ordered",
        takes_two=True,
    ),
    "formula": Kind(lambda d: st.formula({"size": "size * 3 % 50"}, name=d.name)),
    "formula over": Kind(
        lambda d: d.then(st.formula({"more": _RUNNING}, name=d.name), added), "ordered"
    ),
    "record_id": Kind(lambda d: d.then(st.record_id("more", name=d.name), added), "ordered"),
    "unique": Kind(lambda d: st.unique(["sym", "size"], name=d.name), "ordered"),
    "unique last": Kind(
        lambda d: st.unique(["sym", "size"], keep="last", name=d.name), "ordered bounded", "timed"
    ),
    "sort": Kind(lambda d: st.sort(list(FIELDS)[::-1], name=d.name), "bounded", "timed"),
    "sample": Kind(lambda d: st.sample(20, name=d.name), "ordered bounded", "timed"),
    "summarize": Kind(lambda d: st.summarize("sym", _SUMMARY, name=d.name), "bounded", "timed"),
    "sql": Kind(
        lambda d: sp.sql(
            "SELECT min(id) AS id, t, sym, sum(size) AS size FROM $1 GROUP BY t, sym", name=d.name
        ),
        "bounded",
        "timed ordered",
    ),
    "table join": Kind(
        lambda d: d.then(
            st.join(
                d.other.pipeline | st.rename({"size": "more"}, name=f"{d.name} side"),
                ["sym", "t"],
                how="left",
                columns=["more"],
                name=d.name,
            ),
            added,
        ),
        "bounded",
        "timed ordered",
        takes_two=True,
    ),
    "loop": Kind(
        lambda d: sp.loop(sp.each(halve, name=f"{d.name} body"), "size > 9", name=d.name),
        loses="timed",
    ),
    "loop with state": Kind(
        lambda d: sp.loop(
            sp.scan(gather, key="sym", state=_SEEN, name=f"{d.name} state")
            | sp.each(halve, name=f"{d.name} body"),
            "size > 20",
            name=d.name,
        ),
        loses="timed",
    ),
}
#: A late right row of `asof` serves only the left rows that happen to be read after it.
_NEVER_LATE = {"lateness": "40s", "key": "sym"}
