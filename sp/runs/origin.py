"""Where the process's script comes from."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sp.engine.graph import Vertex
    from sp.engine.options import Options
    from sp.runs.start import RunOptions


class Origin:
    """A plain file. A command that is given `app@staging` puts its own in place."""

    #: As in `"app@3"`.
    version: str | None = None
    #: `"production"` or `"staging"`.
    stage: str | None = None
    #: What sets a run's outside identities apart from production's, as in `"@staging"`.
    suffix = ""

    def adjust(
        self, options: RunOptions, folder_of: Callable[[RunOptions], Path | None]
    ) -> RunOptions:
        """After the launcher's flags, so that none of them can undo it."""
        return options

    def admit(self, vertices: list[Vertex], options: Options) -> None:
        """May refuse a start, before anything is opened."""

    def started(self, vertices: list[Vertex], options: Options) -> None:
        """Once the run owns its folder."""


current = Origin()
