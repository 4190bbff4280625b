"""Keeps a run's entry in the history."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sp.engine import manifest
from sp.engine.core import Engine
from sp.params.changes import as_texts
from sp.runs import history
from sp.storage.lock import Lock

log = logging.getLogger("sp")


class Recording:
    """A live run's entry. History that cannot be written costs a warning, and never the run."""

    def __init__(self, engine: Engine, home: Path | None) -> None:
        self._engine, self.home = engine, home
        self._lock: Lock | None = None
        self.entry = history.Entry(engine.options.name, identity=engine.folder.identity)
        self.entry.before = self.before = self._totals()
        options = engine.options
        details: dict[str, Any] = {"params": as_texts(options.params), "version": options.version}
        details |= {"stage": options.stage, "fresh": options.fresh}
        self.entry.details = {name: detail for name, detail in details.items() if detail}
        try:
            self._begin()
        except OSError as error:
            self._give_up(error)

    def note(self, **details: Any) -> None:
        """Add to the entry's `details`. Values are stored as JSON, or else as their text."""
        self.entry.details |= details
        self._save()

    def end(self) -> None:
        entry, error = self.entry, self._engine.error
        entry.outcome, entry.ended = history.outcome_of(self._engine), time.time()
        entry.error = None if error is None else history.error_text(error)
        entry.counts, entry.before = history.own_counts(self._totals(), self.before), {}
        self._save()
        if self._lock:
            self._lock.release()
            with suppress(OSError):
                self._lock.path.unlink()

    def _totals(self) -> history.Counts:
        return {name: node.total_counts().as_dict() for name, node in self._engine.nodes.items()}

    def _begin(self) -> None:
        if (home := self.home) is None:
            return
        folder = self._engine.folder
        history.tidy(home, folder.identity, lambda: manifest.load(folder.store))
        self._lock = Lock(history.made(home), "", f"{self.entry.id}.lock")
        history.add(home, self.entry)

    def _save(self) -> None:
        try:
            if self.home is not None and (self.home / history.HISTORY).exists():
                history.add(self.home, self.entry)
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        log.warning("the run %r is left out of the history: %s", self.entry.name, error)
        self.home = None
