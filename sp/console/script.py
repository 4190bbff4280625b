"""A script that is not running: its graph, its test runs and its folder."""

import threading
from pathlib import Path
from uuid import uuid4

from sp.console import folder, past
from sp.console.source import Json, Query
from sp.console.trial import Task, Trial
from sp.runs.history import Entry
from sp.service.exchange import Refusal

_NO_LETTERS: Json = {"letters": [], "below": 0, "has_more": False, "can_replay": False}


class Script:
    def __init__(self, task: Task) -> None:
        self._task, self._lock = task, threading.Lock()
        self._files = {task.script: stamp(task.script)}
        self._loading: Trial | None = Trial(task)
        self._testing: Trial | None = None
        #: The last load that gave a graph, which stays on the canvas while the script is broken.
        self._drawn: Json = {}
        self._version: str | None = None
        self._error: str | None = None

    def close(self) -> None:
        for trial in filter(None, (self._loading, self._testing)):
            trial.cancel()

    def status(self, query: Query) -> Json:
        with self._lock:
            self._follow_saves()
            tested, is_testing = self._tested(), self._testing is not None
            phase = "tested" if tested else "testing" if is_testing else "ready"
            error = self._error or tested.get("error")
            status: Json = {
                "mode": "script",
                "name": Path(self._task.script).name,
                "graph": self._version,
                "phase": "loading" if self._loading else "failed" if error else phase,
                "error": error,
                "is_broken": self._error is not None,
                "test_rows": self._task.flags["test_rows"],
                **{name: tested[name] for name in ("nodes", "seen") if name in tested},
            }
        home = self._home()
        status["folder"] = str(home) if folder.has_checkpoint(home) else None
        live = next((entry for entry in self._entries() if entry.outcome == "running"), None)
        status["live"] = live and {"console": live.details.get("console")}
        if "rows" in query:
            status["rows"] = tested.get("rows", {}).get(query["rows"])
        if "logs" in query:
            lines = (tested or self._drawn).get("logs", [])
            status["logs"] = [line for line in lines if query["logs"] in ("", line["node"])]
        return status

    def graph(self, query: Query) -> Json:
        return {"nodes": self._drawn.get("graph", [])}

    def history(self, query: Query) -> Json:
        readers = [node["name"] for node in self.graph(query)["nodes"] if node["role"] == "reader"]
        return past.answer(self._entries(), readers, query)

    def state(self, query: Query) -> Json:
        return folder.state(self._folder(), query)

    def letters(self, query: Query) -> Json:
        has_folder = folder.has_checkpoint(self._home())
        kept = folder.letters(self._folder(), query) if has_folder else _NO_LETTERS
        tested = self._tested().get("letters", [])
        return kept | {"of_test": [t for t in tested if query.get("node") in (None, t["node"])]}

    def replay(self, query: Query) -> Json:
        return folder.replay(self._folder(), query)

    def test(self, query: Query) -> Json:
        with self._lock:
            self._follow_saves()
            if self._testing is None or self._testing.result is not None:
                self._testing = Trial(self._task._replace(flags=self._task.flags | {"test": True}))
        return {}

    def _entries(self) -> list[Entry]:
        return past.entries(self._home(), Path(self._task.script).stem)

    def _tested(self) -> Json:
        return (testing.result or {}) if (testing := self._testing) else {}

    def _home(self) -> Path | None:
        home = self._drawn.get("home") or self._task.flags.get("checkpoint")
        return Path(home) if home else None

    def _folder(self) -> Path:
        if (home := self._home()) is None or not folder.has_checkpoint(home):
            raise Refusal(404, "there is no checkpoint yet; --checkpoint names another folder")
        return home

    def _follow_saves(self) -> None:
        if self._loading and (result := self._loading.result) is not None:
            self._loading, self._error = None, result.get("error")
            self._files = {**dict(result.get("files", {})), **self._files}
            if "graph" in result:
                self._drawn, self._version = result, uuid4().hex
        if (files := {path: stamp(path) for path in self._files}) != self._files:
            self.close()
            self._files, self._loading, self._testing = files, Trial(self._task), None


def stamp(path: str) -> str | None:
    """What changes when a file is saved."""
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return f"{found.st_mtime_ns} {found.st_size} {found.st_ino}"
