import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import sp
from sp.schedule.calendars import Cron, Interval, zone_named

BERLIN, MINUTE = ZoneInfo("Europe/Berlin"), timedelta(minutes=1)


def times(calendar, start, count):
    time, found = datetime.fromisoformat(start).astimezone(UTC), []
    for _ in range(count):
        time = calendar.after(time)
        found.append(f"{time.astimezone(calendar.zone):%d %H:%M%z}"[:-2])
    return found


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("30 2 * * *", "2030-03-30T00:00+01", ["30 02:30+01", "31 03:00+02", "01 02:30+02"]),
        ("30 2 * * *", "2030-10-26T00:00+02", ["26 02:30+02", "27 02:30+02", "28 02:30+01"]),
        ("30 2 * * *", "2030-10-27T02:10+01", ["28 02:30+01"]),
        ("0,30 2,3 * * *", "2030-03-31T00:00+01", ["31 03:00+02", "31 03:30+02", "01 02:00+02"]),
        ("30 * * * *", "2030-03-31T01:00+01", ["31 01:30+01", "31 03:30+02"]),
        ("30 * * * *", "2030-10-27T02:00+02", ["27 02:30+02", "27 02:30+01", "27 03:30+01"]),
        ("@monthly", "2030-03-15T00:00Z", ["01 00:00+02"]),
        ("0 9 L feb *", "2032-01-01T00:00Z", ["29 09:00+01", "28 09:00+01"]),
        ("0 9 13 * fri", "2030-01-10T00:00Z", ["11 09:00+01", "13 09:00+01"]),
    ],
)
def test_cron_times_around_both_changes_of_the_clocks(line, start, expected):
    assert times(Cron(line, BERLIN), start, len(expected)) == expected


def test_an_interval_is_elapsed_time():
    assert times(Interval("1d", BERLIN), "2030-03-30T12:00+01", 1) == ["31 13:00+02"]


def by_the_minute(zone, start, end, hours, minutes, is_fixed):
    """A fixed time comes when the wall clock first reaches it, and others whenever it shows one."""
    time, reached = start, start.astimezone(zone).replace(tzinfo=None)
    while (time := time + MINUTE) < end:
        wall = time.astimezone(zone).replace(tzinfo=None)
        passed = [reached + n * MINUTE for n in range(1, (wall - reached) // MINUTE + 1)]
        reached = max(reached, wall)
        if any(t.hour in hours and t.minute in minutes for t in (passed if is_fixed else [wall])):
            yield time


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        *[("America/New_York", day) for day in ("2030-03-10", "2030-11-03")],
        *[("America/Santiago", day) for day in ("2030-04-07", "2030-09-08")],  # At midnight.
        *[("Australia/Lord_Howe", day) for day in ("2030-04-06", "2030-10-05")],  # By 30 minutes.
    ],
)
def test_cron_agrees_with_watching_the_clock(zone, day):
    zone, change = ZoneInfo(zone), datetime.fromisoformat(f"{day}T00:00Z")
    start, end, chance = change - timedelta(2), change + timedelta(3), random.Random(1)
    for line, hours, minutes in [
        ("0 0 * * *", [0], [0]),
        ("15,45 1,2,23 * * *", [1, 2, 23], [15, 45]),
        ("*/20 * * * *", range(24), [0, 20, 40]),
        ("10 */2 * * *", range(0, 24, 2), [10]),
    ]:
        calendar = Cron(line, zone)
        expected = list(by_the_minute(zone, start, end, hours, minutes, "*" not in line[:-6]))
        assert list(map(calendar.after, expected[:-1])) == expected[1:], line
        assert list(map(calendar.before, expected[1:])) == expected[:-1], line
        for time in (change + chance.randrange(1440) * MINUTE for _ in range(100)):
            assert calendar.after(time) == min(t for t in expected if t > time), line
            assert calendar.latest(start, time) == max(t for t in expected if t <= time), line


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cron("0 0 0 * * *", BERLIN), "five fields"),
        (lambda: Cron("@reboot", BERLIN), "five fields"),
        (lambda: Cron("0 24 * * *", BERLIN), "bad hour"),
        (lambda: Cron("0 0 30 2 *", BERLIN), "bad day-of-month"),
        (lambda: Cron("0 0 */20 * 1#2", BERLIN), "never comes"),
        (lambda: Cron(f"{'9' * 5000} * * * *", BERLIN), "number that cannot be read"),
        (lambda: Interval("0s", BERLIN), "whole seconds"),
        (lambda: Interval("15", BERLIN), "not a duration"),
        (lambda: zone_named("Europe/Berlni"), "Europe/Berlin"),
        (lambda: zone_named("Europe"), "no time zone"),
    ],
)
def test_a_slip_is_named(make, message):
    with pytest.raises(sp.PipelineError, match=message):
        make()
