"""For each kind of step, how what it has stored for a key reads as rows."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from sp.clock import EPOCH
from sp.engine.manifest import Entry
from sp.engine.saved import scopes
from sp.operators.joins.interval import NUMBER_BITS
from sp.operators.slider import Slider

#: From the step's entry, and a stored value with its subkey or the end of its label, some rows.
Rows = Callable[[Entry, Any, Any], list[Any]]


class View(NamedTuple):
    scope: str
    title: str
    rows: Rows
    #: Whether its slots are filed under a key and a number, so that a key has to be searched for.
    is_paired: bool = False


def views_of(entry: Entry) -> list[View]:
    """A step that has none of its own shows its scopes as they are stored."""
    kind, shape = entry["kind"], entry["shape"]
    if kind == "dedupe":
        return [View("passed", "Passed", _passed, bool(shape["within in ns"]))]
    if kind == "window.global_window":
        own = View("progress", "Open windows", _uncut) if shape["agg"] is None else _OF_WINDOWS[0]
        return [own, View("state", "The trigger's state", _as_stored)]
    if kind.startswith("window."):
        return _OF_WINDOWS
    keyed = (scope.name for scope in scopes(entry) if scope.structure != "timers")
    return _OF_JOINS.get(kind) or [View(name, name, _as_stored) for name in keyed]


def _time(nanoseconds: int) -> Any:
    return EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _with(facts: Mapping[str, Any], record: Any) -> list[Any]:
    return [{**facts, **(record if isinstance(record, Mapping) else {"value": record})}]


def _totals(entry: Entry, partial: Any) -> dict[str, Any]:
    """The parts of the aggregates that mean something by themselves."""
    if partial is None:  # `count_trigger` has emitted all of its rows.
        return {"rows held": 0}
    held, *values = partial[0]
    layout = (part for part in entry["notes"].get("layout", ()) if part[0] not in _BAGS)
    pairs = zip(layout, values, strict=False)
    return {"rows held": held} | {
        text.replace("(True)", "(*)"): value[2] if value and kind in ("first", "last") else value
        for (kind, text), value in pairs
        if text and kind not in ("spread", "skew")
    }


def _panes(entry: Entry, first: int, panes: Mapping[int, Any]) -> list[Any]:
    bound = int if entry["kind"] in ("window.count", "window.global_window") else _time
    return [
        {"window ends": bound(first)}
        | ({} if last == first else {"last window ends": bound(last)})
        | _totals(entry, partial)
        for last, partial in sorted(panes.items())
    ]


def _carried(entry: Entry, _: None, run: Any) -> list[Any]:
    counter = Slider(lambda older, newer: (older[0] + newer[0],), None)
    return [{"rows held": counter.total(None, run)[0][0]}]


def _sessions(entry: Entry, _: None, slot: Any) -> list[Any]:
    return [
        {"starts": _time(start), "ends": _time(end)} | _totals(entry, partial)
        for start, end, partial, _ in slot[2]
    ]


def _session_in_parts(entry: Entry, _: None, slot: Any) -> list[Any]:
    return [{"starts": _time(slot[0]), "ends": _time(slot[1]), "rows held": slot[2]}]


def _uncut(entry: Entry, _: None, slot: Any) -> list[Any]:
    return [_totals(entry, slot[1])]


def _passed(entry: Entry, stretch: int | None, time: Any) -> list[Any]:
    return [{"has passed": True} if stretch is None else {"passed at": _time(time)}]


def _in_reach(entry: Entry, subkey: int, row: Any) -> list[Any]:
    return _with({"event time": _time(subkey >> NUMBER_BITS)}, row)


def _latest(entry: Entry, _: None, slot: Any) -> list[Any]:
    return _with({"event time": _time(slot[0])}, slot[1])


def _in_table(entry: Entry, _: None, versions: Any) -> list[Any]:
    return [versions[-1][1]]


def _as_stored(entry: Entry, subkey: int | None, value: Any) -> list[Any]:
    return [{"value": value} if subkey is None else {"subkey": subkey, "value": value}]


_BAGS = ("bag", "numbers")
_OF_WINDOWS = [
    View("panes", "Open windows", _panes, is_paired=True),
    View("runs", "Carried on from windows that have closed", _carried),
    View("sessions", "Open sessions", _sessions),
    View("current", "Open sessions", _session_in_parts),
]
_OF_JOINS = {
    "join.interval": [View("left", "Left rows", _in_reach), View("right", "Right rows", _in_reach)],
    "join.asof": [View("latest", "The latest right row", _latest)],
    "join.lookup": [View("table", "The table's row", _in_table)],
}
