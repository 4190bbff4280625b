"""What a window, a join or the like holds for a key at a checkpoint, as tables."""

from collections.abc import Hashable
from itertools import islice
from typing import Any

from sp import portable, previews
from sp.console import stored
from sp.console.source import Json
from sp.console.views import View, views_of
from sp.engine.manifest import Entry
from sp.engine.saved import Saved, Scope, scopes
from sp.portable import stand_ins
from sp.storage import buffers, contents, keys
from sp.storage.store import after

_MOST_SEARCHED = 500_000


def is_needed(kind: str, has_own_state: bool) -> bool:
    """Whether a step holds more than its function's `state=`."""
    return not has_own_state or kind in ("window.global_window", "merge")


def of_key(saved: Saved, step: str, wanted: list[Hashable]) -> Json:
    entry = saved.steps[step]
    wanted = [keys.OWN, None] if wanted == [keys.OWN] else wanted  # A step with no key uses either.
    by_name = {scope.name: scope for scope in scopes(entry)}
    some, parts = list[Hashable](), list[Json]()
    for view in (each for each in views_of(entry) if each.scope in by_name):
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
