"""The `sp run` that a schedule starts."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from sp.schedule import placeholders
from sp.schedule.memory import Turn
from sp.schedule.orders import Orders


@dataclass
class Job:
    #: The schedule's own.
    folder: Path
    zone: ZoneInfo
    #: For `sp run`. `arguments` begin with the script.
    flags: Sequence[str]
    params: Sequence[str]
    arguments: Sequence[str]
    name: str | None = None
    patterns: list[str] = field(default_factory=list)

    def words(self, turn: Turn) -> list[str]:
        """What follows `sp run`."""
        params = (f"--param={placeholders.filled(each, turn, self.zone)}" for each in self.params)
        return [*self.flags, *params, "--", *self.arguments]

    def command(self, turn: Turn, lock: int) -> tuple[Sequence[str], Mapping[str, str]]:
        orders = Orders(
            str(self.folder),
            lock,
            [each.partition("=")[0] for each in self.params if placeholders.any_in([each])],
            self.name,
            self.patterns,
        )
        environment = {
            **os.environ,
            "SP_SCHEDULE_ORDERS": msgspec.json.encode(orders).decode(),
            "SP_SCHEDULED_TIME": turn.time.astimezone(self.zone).isoformat(),
        }
        # As for the `sp` command, no file of the working folder takes the place of a module.
        return [sys.executable, "-P", "-m", "sp", "run", *self.words(turn)], environment
