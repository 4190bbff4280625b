"""The times of a schedule. All are in UTC: two times of one zone compare by their wall clocks."""

from datetime import UTC, datetime, timedelta, timezone
from typing import Protocol
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from sp import clock, units
from sp.errors import PipelineError
from sp.suggestions import nearest

SECOND = timedelta(seconds=1)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Calendar(Protocol):
    """`known` is the time that the schedule has got to, from which an interval counts."""

    zone: ZoneInfo
    #: Two calendars with the same one have the same times.
    identity: str

    def just_before(self, start: datetime) -> datetime:
        """What is `known` to a schedule whose first time is at `start`, or the next after it."""

    def after(self, known: datetime) -> datetime: ...

    def before(self, time: datetime) -> datetime: ...

    def latest(self, known: datetime, limit: datetime) -> datetime:
        """The last time up to `limit`, given that there is one after `known`."""


class Interval:
    def __init__(self, every: str, zone: ZoneInfo) -> None:
        seconds, rest = divmod(units.nanoseconds(every, "--every"), units.SECOND)
        if rest or not 1 <= seconds <= 3660 * 86400:
            raise PipelineError(f"--every {every} must be whole seconds, from 1s to ten years")
        self._period, self.zone, self.identity = seconds * SECOND, zone, f"every {seconds}s"

    def after(self, known: datetime) -> datetime:
        return known + self._period

    def before(self, time: datetime) -> datetime:
        return time - self._period

    def just_before(self, start: datetime) -> datetime:
        return self.before(start)

    def latest(self, known: datetime, limit: datetime) -> datetime:
        return limit - (limit - known) % self._period


class Cron:
    def __init__(self, line: str, zone: ZoneInfo) -> None:
        fields = _NICKNAMES.get(line.strip().lower(), line).upper().split()
        self._line, self.zone = " ".join(fields), zone
        self.identity = f"cron {self._line} in {zone.key}"
        if len(fields) != 5:  # A sixth is seconds to some schedulers, and years to others.
            raise PipelineError(
                f"--cron {line!r} must have five fields, for the minute, hour, day, month and "
                f"weekday, as in '30 2 * * MON-FRI', or be one of {', '.join(_NICKNAMES)}"
            )
        try:
            self.after(now())
        except CronSimError as error:
            raise PipelineError(f"--cron {line!r} has a {str(error).lower()}") from None
        except ValueError:
            raise PipelineError(f"--cron {line!r} has a number that cannot be read") from None
        except StopIteration:
            raise PipelineError(f"--cron {line!r} never comes") from None

    def after(self, known: datetime) -> datetime:
        # In an hour that is repeated, the library may start with a time of its first pass.
        times = CronSim(self._line, known.astimezone(self.zone))
        found = next(time for each in times if (time := each.astimezone(UTC)) > known)
        offset = found.astimezone(self.zone).utcoffset() or timedelta()
        # It can lose an hour's times where the clocks change by half of one.
        for each in CronSim(self._line, known.astimezone(timezone(offset))):
            local = each.astimezone(self.zone)
            if each >= found or (local.utcoffset() == offset and not local.fold):
                return min(found, each.astimezone(UTC))
        return found

    def before(self, time: datetime) -> datetime:
        return self.latest(time, time - SECOND)

    def just_before(self, start: datetime) -> datetime:
        return start - SECOND

    def latest(self, known: datetime, limit: datetime) -> datetime:
        # Going back, the library passes over times near a change of the clocks.
        times = CronSim(self._line, limit.astimezone(self.zone), reverse=True)
        found = next(time for each in times if (time := each.astimezone(UTC)) <= limit)
        while (later := self.after(found)) <= limit:
            found = later
        return found


def now() -> datetime:
    return clock.EPOCH + timedelta(microseconds=clock.current.wall() // 1000)


def zone_named(name: str | None) -> ZoneInfo:
    """With no name this machine's, as for cron."""
    try:
        if name is not None:
            return ZoneInfo(name)
        from tzlocal import get_localzone

        return get_localzone()
    except (ZoneInfoNotFoundError, ValueError, OSError):
        if name is None:
            raise PipelineError("this machine's time zone is unclear; give --timezone") from None
        advice = nearest(name, available_timezones()) or "; give one such as Europe/Berlin or UTC"
        raise PipelineError(f"there is no time zone {name!r}{advice}") from None


def shown(time: datetime, zone: ZoneInfo) -> str:
    return f"{time.astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}"
