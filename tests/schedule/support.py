"""A scheduler under the fake clock, whose runs are lines of shell: real processes, and quick."""

import os
from pathlib import Path
from zoneinfo import ZoneInfo

from sp.schedule.calendars import Cron, Interval
from sp.schedule.job import Job
from sp.schedule.notifier import Notifier
from sp.schedule.scheduler import Limits, Scheduler
from sp.schedule.timetable import Timetable
from tests.support import eventually

UTC = ZoneInfo("UTC")
FOLDER = Path("memory")
#: Goes on until the test makes the file `go`.
HOLD = "until [ -e go ]; do sleep 0.01; done"


class Shell(Job):
    def command(self, turn, lock):
        _, environment = super().command(turn, lock)
        line = f'{self.flags[0]}\necho "$SP_SCHEDULED_TIME" >> runs\n{self.arguments[0]}'
        return ["sh", "-c", line], environment


def every(period, missed="latest", since=None):
    return Timetable(Interval(period, UTC), missed, since)


def cron(line, missed="latest", since=None):
    return Timetable(Cron(line, UTC), missed, since)


def runs():
    """The day of the month and the time of each run so far."""
    return (
        [line[8:16] for line in Path("runs").read_text().split()] if os.path.exists("runs") else []
    )


class Bench:
    def __init__(self, clock):
        self.clock, self.scheduler = clock, None

    def start(self, trigger, line="true", first="", notifier=None, job=None, **limits):
        """In place of the scheduler so far, whose run is left going as by `kill -9`."""
        if self.scheduler:
            self.scheduler.close()
            self.scheduler = None
        job = job or Shell(FOLDER.resolve(), UTC, [first], [], [line])
        notifier = notifier or Notifier("app", UTC)
        self.scheduler = Scheduler(trigger, job, Limits(**limits), notifier)
        return self

    @property
    def memory(self):
        return self.scheduler.memory

    def until(self, condition):
        eventually(lambda: (self.scheduler.step(), condition())[1])

    def settle(self, after=None):
        """Move the clock on, and go on until nothing is due. Gives the runs so far."""
        if after:
            self.clock.advance(after)
        eventually(lambda: self.scheduler.step() > 0 and self.memory.running is None)
        return runs()

    def clear_up(self):
        if self.scheduler:
            self.scheduler.stop()
            self.scheduler.stop()
            self.until(lambda: self.scheduler.has_stopped)
            self.scheduler.close()
