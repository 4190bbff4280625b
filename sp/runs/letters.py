"""`run.dead_letters`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal

from sp.dead_letters import DeadLetter
from sp.engine.core import Engine
from sp.engine.dead_letter_store import Stored

_PAGE = 256


class DeadLetters(Sequence[DeadLetter]):
    """Oldest first, read from disk as needed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def __len__(self) -> int:
        self._engine.sync()
        return len(self._engine.dead_letters)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if not isinstance(chosen, range):
            return next(self._from(chosen, 1)).opened()
        low, high = min(chosen, default=0), max(chosen, default=-1)
        found = list(islice(self._from(low, _PAGE), high - low + 1))
        return [found[position - low].opened() for position in chosen]

    def __iter__(self) -> Iterator[DeadLetter]:
        return map(Stored.opened, self._from(0, _PAGE))

    def _from(self, index: int, page_size: int) -> Iterator[Stored]:
        self._engine.sync()
        letters = self._engine.dead_letters
        if letters.next_number - letters.first_number == len(letters):
            return self._pages(letters.first_number + index, page_size)
        return islice(self._pages(0, _PAGE), index, None)  # Some in between are gone.

    def _pages(self, start: int, size: int) -> Iterator[Stored]:
        letters, stop = self._engine.dead_letters, self._engine.dead_letters.next_number
        while start < stop and (
            page := self._engine.look(partial(letters.numbered, start, stop, size))
        ):
            yield from (stored for _, stored in page)
            start = page[-1][0] + 1

    def replay(self) -> int:
        """Send each letter into the step that it failed in, and say how many were sent.

        One that fails again becomes a new letter. Those that a reader could not decode, or that a
        destination refused after the commit, stay.
        """
        return self._take_all("replay")["replayed"]

    def clear(self) -> None:
        """Discard them all. They stay counted as rejected."""
        self._take_all("clear")

    def _take_all(self, action: Literal["replay", "clear"]) -> dict[str, int]:
        from sp.engine.letter_requests import Request, Work

        engine = self._engine
        work = Work(
            engine, Request(action, engine.folder.identity, engine.dead_letters.next_number)
        )
        while engine.visit(work.advance):
            pass
        return work.outcome

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} dead letters>"
