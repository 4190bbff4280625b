"""What a window, a join or the like holds for a key at a checkpoint, as tables."""

from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple

from sp import portable, previews
from sp.clock import EPOCH
from sp.console import stored
from sp.console.source import Json
from sp.engine.manifest import Entry
from sp.engine.saved import Saved, Scope, scopes
from sp.operators.joins.interval import NUMBER_BITS
from sp.operators.slider import Slider
from sp.portable import stand_ins
from sp.storage import buffers, contents, keys
from sp.storage.store import after

_MOST_SEARCHED = 500_000
#: From the step's entry, and a stored value with its subkey or the end of its label, some rows.
Rows = Callable[[Entry, Any, Any], list[Any]]


class View(NamedTuple):
    scope: str
    title: str
    rows: Rows
    #: Whether its slots are filed under a key and a number, so that a key has to be searched for.
    is_paired: bool = False


def of_key(saved: Saved, step: str, wanted: list[Hashable]) -> Json:
    entry = saved.steps[step]
    by_name = {scope.name: scope for scope in scopes(entry)}
    some, parts = list[Hashable](), list[Json]()
    for view in (each for each in _views(entry) if each.scope in by_name):
        scope = by_name[view.scope]
        labels = (item.key for item in islice(saved.items(scope), 20 * stored.MOST_KEYS))
        decoded = (keys.decode(label, stand_ins.key) for label in labels if label)
        some += (label[0] if view.is_paired else label for label in decoded)
        found, is_whole = (_search if view.is_paired else _get)(saved, scope, wanted)
        rows = [row for place, packed in found for row in _rows(view, entry, place, packed)]
        if rows or not is_whole:
            shown = previews.rows_of(rows, 0, stored.MOST_ROWS) if rows else []
            has_more = not is_whole or len(rows) > len(shown)
            parts.append({"title": view.title, "rows": shown, "has_more": has_more})
    return {"keys": stored.key_texts(some), "parts": parts}


def _get(saved: Saved, scope: Scope, wanted: list[Hashable]) -> tuple[list[Any], bool]:
    if scope.structure == "slots":
        slots = contents.StoredSlots(saved.store, scope.prefix)
        return [(None, value) for key in wanted if (value := slots.get(keys.encode(key)))], True
    starts = (keys.address(scope.prefix, key) for key in wanted)
    pages = (saved.store.scan(start, after(start), stored.MOST_ROWS + 1) for start in starts)
    return [(buffers.split(address)[1], value) for page in pages for address, value in page], True


def _search(saved: Saved, scope: Scope, wanted: list[Hashable]) -> tuple[list[Any], bool]:
    wanted = [None] if wanted == [keys.OWN] else wanted  # As a window with no key has it.
    encoded, items, found = list(map(keys.encode, wanted)), saved.items(scope), []
    for label, _, packed in islice(items, _MOST_SEARCHED):
        if label and any(each in label for each in encoded):
            key, number = keys.decode(label, stand_ins.key)
            found += [(number, packed)] * (key in wanted)
    return sorted(found)[: stored.MOST_ROWS + 1], next(items, None) is None


def _rows(view: View, entry: Entry, place: int | None, packed: bytes) -> list[Any]:
    if note := stored.why_not(packed):
        return [note]
    return view.rows(entry, place, portable.unpack(packed, stand_ins.always))


def _views(entry: Entry) -> list[View]:
    """A step that has none of its own shows its scopes as they are stored."""
    kind, shape = entry["kind"], entry["shape"]
    if kind == "dedupe":
        return [View("passed", "Passed", _passed, bool(shape["within in ns"]))]
    if kind.startswith("window.") and {"panes", "sessions"} & {*entry["scopes"]}:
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


def _passed(entry: Entry, stretch: int | None, time: Any) -> list[Any]:
    return [{"has passed": True} if stretch is None else {"passed at": _time(time)}]


def _in_reach(entry: Entry, subkey: int, slot: Any) -> list[Any]:
    return _with({"event time": _time(subkey >> NUMBER_BITS)}, slot[0])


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
]
_OF_JOINS = {
    "join.interval": [View("left", "Left rows", _in_reach), View("right", "Right rows", _in_reach)],
    "join.asof": [View("latest", "The latest right row", _latest)],
    "join.lookup": [View("table", "The table's row", _in_table)],
}
