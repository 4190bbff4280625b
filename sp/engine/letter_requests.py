"""Replaying and clearing dead letters, for `run.dead_letters` and for requests in the inbox.

A request takes the letters below a number, and a letter that fails again gets a new one. So after a
crash the request is simply taken up again: what a commit has covered is no longer there.
"""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from sp.engine.commit import commit
from sp.engine.core import Engine
from sp.errors import CheckpointError
from sp.storage import inbox

log = logging.getLogger("sp")
_SLICE = 1024


class Request(NamedTuple):
    action: Literal["replay", "clear"]
    #: That of the folder whose letters were meant.
    identity: str
    below: int
    #: If not empty, only these.
    steps: Sequence[str] = ()
    numbers: Sequence[int] = ()
    #: Those that the folder had had. A later one may rename the `steps`.
    upgrades: Sequence[str] = ()

    def takes(self, number: int, step: str) -> bool:
        return (not self.steps or step in self.steps) and (
            not self.numbers or number in self.numbers
        )


class Work:
    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine, self._request = engine, request
        self._next = min(request.numbers, default=0)
        self._stop = min(request.below, max(request.numbers, default=request.below) + 1)
        self.outcome = Counter(cleared=0, replayed=0, new_letters=0, stayed=0)
        self.is_under_way = False
        self._gone: set[str] = set()

    def advance(self) -> bool:
        """In a turn: do a slice, and say whether there is more.

        It ends with a commit, since the journal could not repeat it among the publishes after it.
        """
        engine, letters, request = self._engine, self._engine.dead_letters, self._request
        engine.catch_up(engine.clock.wall())
        engine.drain()
        self.is_under_way, made_before = True, letters.next_number
        found = letters.numbered(self._next, self._stop, _SLICE)
        outcome = Counter[str]()  # A lost worker undoes the slice, which is then done again.
        for number, stored in found:
            step = letters.step_as_of(number, request.upgrades) if request.steps else stored.step
            if not request.takes(number, step):
                continue
            if request.action == "clear":
                letters.remove(number, stored)
                outcome["cleared"] += 1
            else:
                self._mention_if_gone(stored.step)
                engine.publishing = True
                outcome["replayed" if letters.replay(number, stored) else "stayed"] += 1
            engine.settle()
            engine.drain()
            engine.end_publish()
        outcome["new_letters"] += letters.next_number - made_before
        if engine.changed:
            commit(engine)
        self.outcome.update(outcome)
        self._next, self.is_under_way = found[-1][0] + 1 if found else self._stop, False
        return len(found) == _SLICE

    def _mention_if_gone(self, step: str) -> None:
        if step not in self._engine.nodes and step not in self._gone:
            self._gone.add(step)
            log.warning(
                "the dead letters of %r stay, as it is no longer in the pipeline; "
                "sp.upgrade.rename gives them to another step",
                step,
            )


def serve_inbox(engine: Engine, folder: Path) -> None:
    """On the loop's thread, between turns."""
    for path, text in inbox.waiting(folder):
        try:
            request = Request(**json.loads(text))
            if request.identity != engine.folder.identity:
                raise ValueError("it was meant for state that has since been discarded")
        except (ValueError, TypeError, RecursionError) as error:
            _give_up(path, error)
        else:
            _serve(engine, request, path)


def _serve(engine: Engine, request: Request, path: Path) -> None:
    work, more = Work(engine, request), True
    try:
        while more:
            if engine.stop_requested.is_set() or not path.exists():
                return
            more = engine.turn(work.advance)
    except Exception as error:
        # A request that fails the run would otherwise fail every start after it.
        will_pass = isinstance(error, CheckpointError) or error is engine.unwaited_outage
        if work.is_under_way and not will_pass:
            _give_up(path, error)
        raise
    log.info("dead letters, on request to %s: %s", request.action, dict(+work.outcome))
    inbox.answer(path, work.outcome)


def _give_up(path: Path, error: Exception) -> None:
    reason = f"{type(error).__name__}: {error}"
    log.error("a request about dead letters has failed, and is withdrawn: %s", reason)
    inbox.answer(path, {"error": reason})
