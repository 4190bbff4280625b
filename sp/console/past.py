"""The history of runs, for the page."""

import os
from functools import lru_cache
from pathlib import Path

from sp.console.source import Json, Query
from sp.runs import history
from sp.storage.lock import is_owned
from sp.terminal import cut

_LONGEST = 1000


def entries(home: Path | None, script: str) -> list[history.Entry]:
    """Newest first, with the starts of the script that failed before they knew their home."""
    failed = [entry for entry in _in(history.default_home(script)) if entry.identity is None]
    by_id = {entry.id: entry for entry in (*failed, *_in(home))}
    return [by_id[each] for each in sorted(by_id, reverse=True)]


def _in(home: Path | None) -> list[history.Entry]:
    """Read again only when a run has started, ended or been killed."""
    if home is None or not (folder := home / history.HISTORY).is_dir():
        return []
    names = sorted(os.listdir(folder))
    live = tuple(name for name in names if name.endswith(".lock") and is_owned(folder, name))
    return _read(home, (folder.stat().st_mtime_ns, tuple(names), live))


@lru_cache(4)
def _read(home: Path, _version: object) -> list[history.Entry]:
    return history.read(home)


def answer(found: list[history.Entry], readers: list[str], query: Query) -> Json:
    chosen = next((entry for entry in found if entry.id == query.get("id")), None)
    chosen = chosen or next(iter(found), None)
    return {
        "runs": [_summary(entry, readers) for entry in found],
        "id": chosen and chosen.id,
        "counts": chosen and list(chosen.counts.items()),
    }


def _summary(entry: history.Entry, readers: list[str]) -> Json:
    rejected = [counts["rejected"] for counts in entry.counts.values()]
    shown = {name: getattr(entry, name) for name in ("id", "outcome", "started", "ended", "error")}
    read = [entry.counts[name]["rows_in"] for name in readers if name in entry.counts]
    return shown | {
        "details": [
            [name, _text(each)] for name, each in entry.details.items() if name != "console"
        ],
        "read": sum(read) if read else None,
        "rejected": sum(rejected) if rejected else None,
    }


def _text(detail: object) -> str:
    if isinstance(detail, dict):
        return cut(", ".join(f"{name}={value}" for name, value in detail.items()), _LONGEST)
    return cut(str(detail), _LONGEST)
