"""The record that every checkpoint rewrites, and the check that a pipeline still fits it."""

import re
from collections.abc import Iterable
from itertools import count
from typing import Any

from sp import portable
from sp.engine import latecomers
from sp.engine.graph import Vertex
from sp.engine.naming import lambda_of
from sp.errors import StateError
from sp.protocols import Reader
from sp.storage.store import Store, after

#: One operator's part of the manifest.
Entry = dict[str, Any]
ADDRESS = b"\0\0\0"
DEAD_LETTERS, RECEIPTS, RECEIPT_EXPIRY = b"\0\0\1", b"\0\0\2", b"\0\0\3"
#: The prefixes that an upgrade may have left behind.
LOOSE = b"\0\0\4"
WAYS_OUT = (
    'Undo the change, or say what is to become of the state, as in sp.run(..., upgrades={"v2": '
    'sp.upgrade.rename("old", "new")}): rename moves it to a new name, drop discards it, keep '
    "accepts a renamed key or time field, a removed aggregate or an edited lambda, and migrate "
    "rewrites its values. "
    "`sp check` tries that out. fresh=True (--fresh) discards all state."
)


def load(store: Store, build: portable.Build | None = None) -> dict[str, Any]:
    if packed := store.get(ADDRESS):
        return dict(portable.unpack(packed, build))
    return blank()


def blank() -> dict[str, Any]:
    letters = {"first": 0, "next": 0, "count": 0, "size": 0, "renames": []}
    return {"checkpoint": 0, "steps": {}, "dead_letters": letters, "upgrades": {}, "callbacks": {}}


def prefix(entry: Entry, scope: str, structure: str) -> bytes:
    """Where one scope of an operator's state starts."""
    if scope not in entry["scopes"]:
        entry["scopes"].append(scope)
    entry["structures"][scope] = structure
    return scopes(entry)[scope]


def scopes(entry: Entry) -> dict[str, bytes]:
    """The prefix of each scope."""
    named = enumerate(entry["scopes"])
    return {scope: own_prefix(entry) + bytes([number]) for number, scope in named if scope}


def move_scope(entry: Entry, scope: str) -> tuple[bytes, bytes]:
    """Give a scope an unused prefix, and return its old and its new one."""
    old, names = scopes(entry)[scope], entry["scopes"]
    if None not in names:
        names.append(None)
    names[names.index(None)], names[old[-1]] = scope, None
    return old, scopes(entry)[scope]


def match(
    graph: list[Vertex], saved: dict[str, Entry], store: Store, reserved: Iterable[int] = ()
) -> dict[str, Entry]:
    """An entry for each vertex, or a refusal that lists what would lose or change its state."""
    present = describe(graph)
    if lines := [line for found in misfits(graph, saved, store).values() for line in found]:
        lines += [
            f"{v.name!r} is new" for v in graph if v.operator.stateful and v.name not in saved
        ]
        raise StateError(
            "this pipeline does not fit its checkpoint folder:\n"
            + "".join(f"  - {line}\n" for line in lines)
            + WAYS_OUT
        )
    used = {*reserved, *(entry["id"] for entry in saved.values())}
    free = (number for number in count(1) if number not in used)
    inherited = {
        entry["first name"] for name, entry in saved.items() if name != entry["first name"]
    }

    def new(name: str) -> Entry:
        number = next(free)
        first_name = f"{name}-{number}" if name in inherited else name
        return {"id": number, "first name": first_name, "scopes": [], "structures": {}}

    return {
        name: (
            _carried_over(saved[name], description)
            if name in saved and saved[name]["kind"] == description["kind"]
            else new(name) | description
        )
        for name, description in present.items()
    }


def describe(graph: list[Vertex]) -> dict[str, Entry]:
    return {vertex.name: _describe(vertex) for vertex in graph}


def misfits(graph: list[Vertex], saved: dict[str, Entry], store: Store) -> dict[str, list[str]]:
    """For each saved step whose state the pipeline would lose or misread, how."""
    present = describe(graph)
    found = {name: _differences(name, entry, present.get(name)) for name, entry in saved.items()}
    found = {n: lines for n, lines in found.items() if lines and holds_anything(saved[n], store)}
    for name, lines in latecomers.missed_input(graph, saved).items():
        found[name] = [*found.get(name, ()), *lines]
    return found


def _carried_over(saved: Entry, description: Entry) -> Entry:
    """A step that holds nothing may change its shape, and then starts its time and notes anew."""
    outdated = ("notes", "event_time", "released") if _changed(saved, description) else ()
    return {name: value for name, value in saved.items() if name not in outdated} | description


def _describe(vertex: Vertex) -> Entry:
    shape = dict(vertex.operator.shape())
    if vertex.operator.gives_output and "key" not in shape:
        shape["key"] = ", ".join(filter(None, vertex.keyed_by)) or None
    return {
        "kind": vertex.operator.kind,
        "shape": shape,
        "extensible": [o for o in vertex.operator.extensible if isinstance(shape.get(o), list)],
        "defines": latecomers.definition(vertex),
        "lambda": lambda_of(vertex),
        "stateful": vertex.operator.stateful,
        "callback": vertex.operator.callback if isinstance(vertex.operator, Reader) else None,
    }


def _differences(name: str, saved: Entry, present: Entry | None) -> list[str]:
    if present is None:
        what = "output that is not yet published" if has_output(saved) else "state"
        return [f"{name!r} has {what}, but is no longer in the pipeline"]
    if saved["kind"] != present["kind"]:
        return [f"{name!r} has the state of a {saved['kind']}, but is now a {present['kind']}"]
    if saved["stateful"] and not present["stateful"]:
        return [f"{name!r} has state, but no longer keeps any"]
    before, plain = saved.get("lambda", {}), re.sub(r"\[[^[]*\]$", "", name)
    if any(before.get(python, code) != code for python, code in present["lambda"].items()):
        return [
            f"{name!r} has the state of a lambda with other code. If that was only edited, give "
            f"the step name={plain!r}: it then keeps "
            "its state through any edit"
        ]
    old, new = saved["shape"], present["shape"]
    return [
        f"{name!r} has state for {option}={old.get(option)!r}, but now has {new.get(option)!r}"
        for option in _changed(saved, present)
    ]


def _changed(saved: Entry, present: Entry) -> list[str]:
    """The options under which stored state would mean something else."""
    old, new = saved["shape"], present["shape"]
    grown = [option for option in extensible(saved, present) if {*old[option]} <= {*new[option]}]
    return [each for each in old | new if old.get(each) != new.get(each) and each not in grown]


def extensible(saved: Entry, present: Entry) -> list[str]:
    return [option for option in saved["extensible"] if option in present["extensible"]]


def holds_anything(entry: Entry, store: Store) -> bool:
    start = own_prefix(entry)
    return has_output(entry) or bool(store.scan(start, after(start), 1))


def has_output(entry: Entry) -> bool:
    return bool(entry.get("unpublished") or entry.get("holding") or entry.get("kept"))


def side_files(saved: dict[str, Any]) -> dict[str, int]:
    """The size of each side file that a start from this checkpoint needs."""
    sizes = {}
    for entry in saved["steps"].values():
        if (entry.get("unpublished") or entry.get("kept")) and entry["pending"]:
            sizes[f"{entry['id']}-{entry['pending for']}"] = entry["pending"]
        sizes |= {f"{entry['id']}/{name}": size for name, size in entry.get("files", {}).items()}
    return sizes


def own_prefix(entry: Entry) -> bytes:
    return int(entry["id"]).to_bytes(2)
