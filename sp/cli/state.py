"""`sp state`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sp import portable
from sp.cli import folders, shown
from sp.cli.flags import flag
from sp.errors import StateError
from sp.storage import keys
from sp.storage.contents import StoredSlots
from sp.units import SECOND

if TYPE_CHECKING:
    from sp.engine.saved import Saved, Scope

_scope_flag = flag("--scope", help="One of the step's scopes, as `sp state list` names them.")
_COLUMNS = {
    "slots": ["key", "value"],
    "buffers": ["key", "subkey", "value"],
    "timers": ["time", "value"],
}


@click.group()
def state() -> None:
    """Read a folder's last checkpoint, also while its run is live."""


@state.command("list")
@folders.folder_flag
@flag("--json", "as_json", is_flag=True, help="Print JSON.")
def list_state(checkpoint: Path, as_json: bool) -> None:
    """Show what each step holds."""
    with folders.reading(checkpoint) as saved:
        summary = _summary(saved)
    if as_json:
        click.echo(shown.as_json(summary))
        return
    status = "live" if summary["live"] else "not running"
    click.echo(f"checkpoint {saved.checkpoint} of {checkpoint}, at {summary['time']}; {status}")
    if rows := summary["state"]:
        click.echo(shown.table([list(rows[0]), *(list(row.values()) for row in rows)]))
    click.echo(f"dead letters: {summary['dead_letters']:,}")
    click.echo(f"journal entries since the checkpoint: {summary['journal']:,}")
    click.echo(f"unpublished output: {summary['unpublished_bytes']:,} bytes")
    if summary["upgrades"]:
        click.echo(shown.printable(f"upgrades: {', '.join(summary['upgrades'])}"))


def _summary(saved: Saved) -> dict[str, Any]:
    from sp.engine.saved import scopes

    rows = [
        {"step": step, "kind": entry["kind"], "scope": scope.name, **_sizes(saved, scope)}
        for step, entry in saved.steps.items()
        for scope in scopes(entry)
    ]
    time = datetime.fromtimestamp(saved.manifest["time"] / SECOND, UTC)
    return {
        "checkpoint": saved.checkpoint,
        "time": time.isoformat(timespec="seconds"),
        "live": saved.snapshot.live,
        "state": [row for row in rows if row["entries"] or row["scope"] == "state"],
        "dead_letters": saved.manifest["dead_letters"]["count"],
        "journal": sum(1 for _ in saved.journal()),
        "unpublished_bytes": sum(saved.unpublished().values()),
        "upgrades": list(saved.manifest["upgrades"]),
    }


def _sizes(saved: Saved, scope: Scope) -> dict[str, int]:
    entries = size = pickled = 0
    for key, _, packed in saved.items(scope):
        entries += 1
        size += len(key or b"") + len(packed)
        pickled += portable.pickle_in(packed) is not None
    return {"entries": entries, "bytes": size, "pickled": pickled}


@state.command()
@click.argument("step")
@click.argument("key", required=False)
@folders.folder_flag
@_scope_flag
@folders.unpickle_flag
def get(step: str, key: str | None, checkpoint: Path, scope: str | None, unpickle: bool) -> None:
    """Print the value of one slot of STEP as JSON.

    KEY is text, or else the key as `sp state export` shows it. With none, the step's own slot.
    """
    with folders.reading(checkpoint) as saved:
        found = saved.scope(step, scope)
        if found.structure != "slots":
            raise StateError(f"the scope {found.name!r} has no slots; use `sp state export`")
        _mention_journal(saved)
        if (packed := _find(StoredSlots(saved.store, found.prefix), key)) is None:
            slot = "of its own" if key is None else f"for the key {key!r}"
            raise StateError(f"{step!r} has no state {slot}")
        click.echo(shown.as_json(_value(packed, unpickle)))


def _find(slots: StoredSlots, text: str | None) -> bytes | None:
    if text is None:
        return slots.get(keys.encode(keys.OWN))
    likely: list[Any] = [text]
    with suppress(ValueError, RecursionError):
        likely.append(json.loads(text))
    for key in likely:
        with suppress(StateError, RecursionError):
            if (packed := slots.get(keys.encode(keys.from_json(key)))) is not None:
                return packed
    # A key such as a date can only be told by how it is shown.
    return next((packed for key, packed in slots if shown.key(key) in likely), None)


@state.command()
@click.argument("step")
@click.argument("target", default="-")
@folders.folder_flag
@_scope_flag
@flag("--csv", "as_csv", is_flag=True, help="Write CSV, as for a TARGET that ends in .csv.")
@flag("--replace", of="export", is_flag=True, help="Replace a file of that name.")
@folders.unpickle_flag
def export(step: str, target: str, checkpoint: Path, scope: str | None, **given: bool) -> None:
    """Write all that STEP holds as JSON Lines, to the file TARGET or standard output."""
    with folders.reading(checkpoint) as saved:
        found = saved.scope(step, scope)
        _mention_journal(saved)
        columns, rows = _COLUMNS[found.structure], _rows(saved, found, given["unpickle"])
        if given["as_csv"] or target.lower().endswith(".csv"):
            lines = _csv_lines(columns, rows)
        else:
            lines = (shown.as_json(dict(zip(columns, row, strict=True))) for row in rows)
        with folders.writing(target, given["replace"]) as file:
            safe = map(shown.printable, lines) if file.isatty() else lines
            file.writelines(f"{line}\n".encode() for line in safe)


def _rows(saved: Saved, scope: Scope, unpickle: bool) -> Iterator[list[Any]]:
    for key, place, packed in saved.items(scope):
        row = [] if key is None else [shown.key(key)]
        row += [] if place is None else [place]
        yield [*row, _value(packed, unpickle)]


def _value(packed: bytes, unpickle: bool) -> Any:
    try:
        return shown.value(packed, unpickle)
    except Exception as error:
        raise StateError(f"a value does not load: {type(error).__name__}: {error}") from None


def _csv_lines(columns: list[str], rows: Iterable[list[Any]]) -> Iterator[str]:
    from sp.operators.formats.csv_text import CsvText

    text = CsvText(",", columns, escape=True)
    yield text.header().decode()
    for row in rows:
        yield text.row(list(map(_cell, row))).decode()


def _cell(item: Any) -> Any:
    if isinstance(item, str):
        return item.encode(errors="backslashreplace").decode()
    return shown.as_json(item) if isinstance(item, dict | list) else item


def _mention_journal(saved: Saved) -> None:
    if next(saved.journal(), None):
        note = f"This is checkpoint {saved.checkpoint}; the journal has input that came after it."
        click.echo(note, err=True)
