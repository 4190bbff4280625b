"""A window with `agg=` among workers: only partial aggregates are exchanged."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sp.operators.time.front import RowFront, Summary
from sp.operators.time.intake import Rows
from sp.operators.windows.contents import Group

if TYPE_CHECKING:
    from sp.operators.windows.base import Window
    from sp.sharing import Team


class TotalsFront(RowFront):
    def __init__(self, window: Window, team: Team) -> None:
        super().__init__(window, team)
        self._window = window
        window.contents.sink = self._send_groups

    def on_summary(self, summary: Summary, is_own: bool) -> None:
        """Rows of one time go by their numbers, so all members count all rows."""
        numbered = self._ctx.notes.get("rows", 0) + summary.rows
        super().on_summary(summary, is_own)
        self._ctx.notes["rows"] = numbered

    def send_on(self, held: list[tuple[int, Rows]]) -> None:
        for _, rows in held:
            try:
                self._window.on_rows(rows)
            except Exception as error:
                self._ctx.fail(error, rows.data, rows.md)
        self._window.contents.settle()

    def _send_groups(self, groups: list[Group]) -> None:
        self._ctx.counts.held -= _held(groups)
        for member, places in self._team.split([group[0] for group in groups]).items():
            self._team.send(member, [groups[place] for place in places], len(places))

    def on_message(self, message: Any) -> None:
        self._ctx.counts.held += _held(message)
        self._window.keep(message)
        self._window.plan_early_results()


def _held(groups: list[Group]) -> int:
    return sum(small[0] for *_, (small, _) in groups)
