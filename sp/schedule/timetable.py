"""Runs at a calendar's times, and what becomes of those that were missed."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from sp.schedule.calendars import SECOND, Calendar, now, shown
from sp.schedule.memory import Memory, Turn

log = logging.getLogger("sp")
Missed = Literal["latest", "all", "skip"]
#: A run that can start within this of its time has not been missed.
_ON_TIME = timedelta(minutes=1)


class Timetable:
    def __init__(self, calendar: Calendar, missed: Missed, since: datetime | None = None) -> None:
        self._calendar, self._missed, self._since = calendar, missed, since
        self.zone = calendar.zone

    def adopt(self, memory: Memory) -> None:
        """Another calendar's times say nothing of this one's, so none of these was missed."""
        if memory.trigger == self._calendar.identity:
            return
        if memory.reached is not None and self._since is None:
            log.warning(
                "the schedule was %r and had got to %s; as it has changed, it starts from now",
                memory.trigger,
                shown(memory.reached, self.zone),
            )
        start = self._since or now().replace(microsecond=0)
        memory.trigger, memory.files = self._calendar.identity, {}
        memory.reached = self._calendar.just_before(start)

    def coming(self, memory: Memory) -> Iterator[datetime]:
        """The times that are still to be run. The first ones may be overdue."""
        assert memory.reached is not None
        calendar, present = self._calendar, now()
        time = calendar.after(memory.reached)
        if time <= present and self._missed != "all":
            time = calendar.latest(memory.reached, present)
            if self._missed == "skip" and present - time > _ON_TIME:
                time = calendar.after(time)
        while True:
            yield time
            time = calendar.after(time)

    def due(self, memory: Memory) -> Turn | None:
        assert memory.reached is not None
        calendar, time = self._calendar, next(self.coming(memory))
        if (first := calendar.after(memory.reached)) < time:
            memory.reached = calendar.before(time)
            span = dict.fromkeys(shown(each, self.zone) for each in (first, memory.reached))
            log.warning("missed, and left out by --missed %s: %s", self._missed, " to ".join(span))
        return Turn(time, calendar.before(time)) if time <= now() else None

    def conclude(self, memory: Memory, turn: Turn, succeeded: bool) -> None:
        """A run that failed is not owed: the next one would wait behind it for ever."""
        memory.reached = turn.time

    def pause(self, memory: Memory) -> float:
        """Never long, since the clock may be set and the machine may sleep."""
        return min(max((next(self.coming(memory)) - now()) / SECOND, 0), 10)

    def outlook(self, memory: Memory) -> str:
        return f"the next run is for {shown(next(self.coming(memory)), self.zone)}"
