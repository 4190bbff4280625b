"""The state and dead letters of a folder's last checkpoint, whether or not its run is live."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from sp.console import holdings, stored
from sp.console.source import Json, Query
from sp.engine import saved
from sp.errors import StateError
from sp.portable import stand_ins
from sp.secrecy import scrubbed
from sp.service import lookups
from sp.service.exchange import Refusal
from sp.storage import inbox, keys
from sp.storage.contents import StoredSlots
from sp.storage.folder import LABEL
from sp.storage.lock import is_owned

if TYPE_CHECKING:
    from sp.stores import Address

_PATIENCE = 3


def has_checkpoint(folder: Path | None) -> bool:
    return folder is not None and (folder / LABEL).exists()


def state(folder: Path, query: Query, backup: Address | Path | None = None) -> Json:
    step, wanted = query["node"], lookups.keys_in(stored.key_query(query))
    with saved.read(folder, backup) as found:
        try:
            scope = found.scope(step, None)
        except StateError as error:
            raise Refusal(404, error) from None
        is_more = holdings.is_needed(found.steps[step]["kind"], scope.name == "state")
        answer = holdings.of_key(found, step, wanted) if is_more else _own(found, scope, wanted)
        return answer | {"checkpoint": found.checkpoint}


def _own(found: saved.Saved, scope: saved.Scope, wanted: list[Hashable]) -> Json:
    slots = StoredSlots(found.store, scope.prefix)
    some = [keys.decode(key, stand_ins.key) for key, _ in islice(slots, stored.MOST_KEYS)]
    tried = (slots.get(keys.encode(key)) for key in wanted)
    return {"keys": stored.key_texts(some), "value": stored.value(next(filter(None, tried), None))}


def letters(folder: Path, query: Query) -> Json:
    with saved.read(folder, needs_state=False) as found:
        chosen = (pair for pair in found.letters() if query.get("node") in (None, pair[1].step))
        last = deque(chosen, stored.MOST_LETTERS + 1)
        return {
            "letters": [stored.letter(*pair) for pair in reversed(last)][: stored.MOST_LETTERS],
            "below": found.manifest["dead_letters"]["next"],
            "has_more": len(last) > stored.MOST_LETTERS,
            "can_replay": True,
        }


def replay(folder: Path, query: Query) -> Json:
    with saved.read(folder, needs_state=False) as found:
        request = stored.replay_request(query, found.snapshot.identity, found.manifest["upgrades"])
    deadline = time.monotonic() + _PATIENCE
    with inbox.leave(folder, request._asdict()) as file:
        while (answer := inbox.answer_in(file)) is None:
            if not (is_live := is_owned(folder)) or time.monotonic() > deadline:
                return {"waits_for": "the run" if is_live else "the next start"}
            time.sleep(0.05)
    if not answer or "error" in answer:
        raise Refusal(500, scrubbed(answer.get("error", "the request was withdrawn")))
    return answer
