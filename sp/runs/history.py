"""The history of a pipeline's runs: a file of JSON for each, in `sp-history` of its home.

A run's home is its checkpoint folder or, under `sp run` with none, `.sp/<name>`. To add what a run
was started with, call `run.recording.note(version=...)`; to list runs, `read(home)`.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sp.errors import CheckpointError
from sp.secrecy import scrubbed
from sp.storage.lock import is_owned
from sp.terminal import cut
from sp.tracebacks import frames_of, is_users
from sp.units import SECOND

if TYPE_CHECKING:
    from sp.engine.core import Engine
    from sp.engine.options import Options

HISTORY = "sp-history"
MOST_RUNS, MOST_BYTES, _LONGEST_ERROR = 200, 16 << 20, 2000
Outcome = Literal["running", "finished", "stopped", "failed", "killed"]
Counts = dict[str, dict[str, int]]


@dataclass
class Entry:
    name: str
    outcome: Outcome = "running"
    #: In seconds since the epoch. A killed run ended with its last checkpoint, if it had a folder.
    started: float = field(default_factory=time.time)
    ended: float | None = None
    error: str | None = None
    #: Each node's, of this run alone. Empty while it runs, and if it was killed with no folder.
    counts: Counts = field(default_factory=dict)
    #: Whatever was noted, such as `params`, `version` and `console`. Never a secret.
    details: dict[str, Any] = field(default_factory=dict)
    #: Sorts in the order of the starts.
    id: str = field(default_factory=lambda: f"{time.time_ns():020}-{os.getpid()}")
    #: The folder's. A start that failed has none.
    identity: str | None = None
    #: While it runs, the folder's counts at the start.
    before: Counts = field(default_factory=dict)


def home_of(options: Options) -> Path:
    return options.folder or default_home(options.name)


def default_home(name: str) -> Path:
    return Path(".sp", name).resolve()


def read(home: Path) -> list[Entry]:
    """Newest first. Safe beside a live run, and writes nothing."""
    entries = list(_newest_first(home))
    if (last := _last_if_killed(entries)) and last.before:
        from sp.engine import saved

        with suppress(CheckpointError, OSError), saved.read(home, needs_state=False) as found:
            _settle(last, found.snapshot.identity, found.manifest)
    return entries


def made(home: Path) -> Path:
    home.mkdir(0o700, parents=True, exist_ok=True)
    (home / HISTORY).mkdir(0o700, exist_ok=True)
    return home / HISTORY


def add(home: Path, entry: Entry) -> None:
    """Add or replace an entry. It is not synced: history is not worth slowing a run for."""
    folder = made(home)
    (draft := folder / f"{entry.id}.new").write_text(json.dumps(vars(entry), default=str))
    draft.replace(folder / f"{entry.id}.json")


def add_failed_start(home: Path, entry: Entry, error: BaseException) -> None:
    entry.outcome, entry.ended, entry.error = "failed", time.time(), located_text(error)
    with suppress(OSError):  # It would only distract from the error itself.
        _prune(_files(home))
        add(home, entry)


def error_text(error: BaseException) -> str:
    lines = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
    return "\n".join(
        cut(scrubbed(line[: 2 * _LONGEST_ERROR]), _LONGEST_ERROR) for line in lines[:5]
    )


def located_text(error: BaseException) -> str:
    """Also where in the user's code, but not the lines themselves, which may hold a password."""
    frames = [frame for frame in frames_of(error) if is_users(frame.filename)][-5:]
    places = [f"at {os.path.relpath(f.filename)}, line {f.lineno}" for f in reversed(frames)]
    return "\n".join([error_text(error), *places])


def outcome_of(engine: Engine) -> Outcome:
    return "failed" if engine.error else "finished" if engine.completed else "stopped"


def own_counts(totals: Mapping[str, Mapping[str, int]], before: Counts) -> Counts:
    """What `held` counts is there now, whichever run took it in."""
    return {
        name: {
            kind: max(n - (kind != "held") * before.get(name, {}).get(kind, 0), 0)
            for kind, n in counts.items()
        }
        for name, counts in totals.items()
    }


def _files(home: Path) -> list[Path]:
    return sorted((home / HISTORY).glob("*.json"))


def _newest_first(home: Path) -> Iterator[Entry]:
    return filter(None, map(_load, reversed(_files(home))))


def _last_if_killed(entries: Iterable[Entry]) -> Entry | None:
    last = next((entry for entry in entries if entry.identity is not None), None)
    return last if last and last.outcome == "killed" else None


def _load(path: Path) -> Entry | None:
    """`None` for one that has just been pruned, or that a power cut has left empty."""
    try:
        is_live = is_owned(path.parent, f"{path.stem}.lock")  # First, as it may end meanwhile.
        entry = Entry(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return None
    if entry.outcome == "running" and not is_live:
        entry.outcome = "killed"
    return entry


def _settle(killed: Entry, identity: str, saved: Mapping[str, Any]) -> None:
    """It did what its folder's last checkpoint has counted since its start."""
    if killed.identity == identity and saved["steps"]:
        totals = {n: step["counts"] for n, step in saved["steps"].items() if n in killed.before}
        killed.counts = own_counts(totals, killed.before)
        killed.ended = max(saved["time"] / SECOND, killed.started)
    killed.before = {}


def tidy(home: Path, identity: str, saved: Callable[[], Mapping[str, Any]]) -> None:
    """At a start, before the folder changes: complete a killed run's entry, and make room."""
    earlier = _files(home)
    if last := _last_if_killed(_newest_first(home)):
        _settle(last, identity, saved())
        add(home, last)
    _prune(earlier)


def _prune(earlier: list[Path]) -> None:
    size = 0
    for number, path in enumerate(reversed(earlier), 2):
        with suppress(FileNotFoundError):  # Runs with no folder may overlap.
            size += path.stat().st_size
        is_over = number > MOST_RUNS or size > MOST_BYTES
        if is_over and not is_owned(path.parent, f"{path.stem}.lock"):
            for suffix in (".lock", ".new", ".json"):
                path.with_suffix(suffix).unlink(missing_ok=True)
