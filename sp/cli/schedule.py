"""`sp schedule`."""

import logging
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args
from zoneinfo import ZoneInfo

import click

from sp import units
from sp.cli import choosing, flags, logs, passing
from sp.cli.run import run
from sp.errors import Error
from sp.schedule import calendars, memory, placeholders
from sp.schedule.arrivals import Arrivals
from sp.schedule.job import Job
from sp.schedule.notifier import Notifier
from sp.schedule.scheduler import Limits, Scheduler
from sp.schedule.serving import serve
from sp.schedule.timetable import Missed, Timetable
from sp.suggestions import nearest

log = logging.getLogger("sp")
flag = partial(flags.flag, of="schedule")
#: Flags that are of use only beside one of some others.
_NEEDS = {
    "missed": ("every", "cron"),
    "since": ("every", "cron"),
    "next": ("every", "cron"),
    "settle": ("files",),
    "files_connection": ("files",),
    "retry_delay": ("retries",),
    "try_notify": ("notify_email", "notify_webhook"),
}


@passing.run_flags
@click.command()
@click.argument("script")
@click.argument("arguments", nargs=-1)
@flag("--every", metavar="DURATION", help="Run now, and then at this interval, as in 15m.")
@flag("--cron", metavar="LINE", help="Run at these times, as in '30 2 * * MON-FRI' or @daily.")
@flag("--timezone", metavar="ZONE", help="As in Europe/Berlin. By default this machine's.")
@flag(
    "--missed",
    type=click.Choice(get_args(Missed)),
    help="Which missed times are run. By default the latest, or all if a --param has the time.",
)
@flag("--since", metavar="TIME", help="Where a new schedule starts, as in 2030-01-31.")
@flag("--files", metavar="GLOB", multiple=True, help="Run when files arrive here, or at a URL.")
@flag("--files-connection", metavar="NAME", help="The connection that reaches them.")
@flag("--settle", metavar="DURATION", help="How long a file must be unchanged.  [default: 10s]")
@flag("--timeout", metavar="DURATION", help="Stop a run that takes longer, as a failure.")
@flag("--grace", metavar="DURATION", help="How long a run may take to stop.  [default: 30s]")
@flag("--retries", type=click.IntRange(0), help="Try a failed run again so many times.")
@flag("--retry-delay", metavar="DURATION", help="The wait before each.  [default: 1m]")
@flag("--notify-email", metavar="ADDRESS", multiple=True, help="Send failures here.")
@flag("--notify-connection", metavar="NAME", help="The connection to the mail server.")
@flag("--notify-webhook", metavar="URL", multiple=True, help="Post them here, or to a connection.")
@flag("--name", help="Sets it apart from other schedules of the script.")
@flag(
    "--next",
    of="schedule",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Only show N next times.",
)
@flag("--try-notify", of="schedule", is_flag=True, help="Only send a notification, as a trial.")
def schedule(script: str, arguments: tuple[str, ...], **given: Any) -> None:
    """Run SCRIPT, or NAME@STAGE, with --every, --cron or --files. Runs never overlap.

    ARGUMENTS and the flags of `sp run` go to each run. In a --param, {date} and {time} stand for
    the run's scheduled time, and {previous_date} and {previous_time} for the one before.
    """
    _check_flags(given)
    try:
        sys.exit(_schedule(script, arguments, given))
    except (Error, OSError) as error:
        raise click.ClickException(str(error)) from None


def _check_flags(given: dict[str, Any]) -> None:
    present = {name for name, value in given.items() if value not in (None, (), False)}
    if len(present & {"every", "cron", "files"}) != 1 and "try_notify" not in present:
        raise click.UsageError("give one of --every, --cron and --files")
    for name, others in _NEEDS.items():
        if name in present and present.isdisjoint(others):
            words = [f"--{each.replace('_', '-')}" for each in (name, *others)]
            raise click.UsageError(f"{words[0]} needs {' or '.join(words[1:])}")
    if (name := given["name"]) is not None and (not name or "/" in name):
        raise click.UsageError(f"--name {name!r} must be text that can name a folder")


def _schedule(script: str, arguments: tuple[str, ...], given: dict[str, Any]) -> int:
    zone, passed = calendars.zone_named(given["timezone"]), passing.typed(given)
    name = ".".join(filter(None, [_stem(script), given["name"]]))
    params = passed.pop("--param", [])
    folder = Path(".sp", f"{name}.schedule").resolve()
    job = Job(folder, zone, passing.as_words(passed), params, [script, *arguments], given["name"])
    if _checked_flags(job)["test"]:  # Its runs write nothing, so they must not count as done.
        job.folder = folder = folder.with_name(f"{folder.name}-test")
    _check_params(script, params)
    notifier = partial(
        Notifier,
        name,
        zone,
        given["notify_email"],
        given["notify_connection"],
        given["notify_webhook"],
    )
    if given["try_notify"]:
        trial = memory.Notice(
            calendars.now().replace(microsecond=0), "trial", "Nothing has failed."
        )
        return 0 if notifier().send(trial) else 1
    if given["files"]:
        if placeholders.any_previous_in(params):
            raise click.UsageError("files arrive at no set times, so there is no previous one")
        settle = given["settle"] or "10s"
        arrivals = Arrivals(list(given["files"]), given["files_connection"], settle, zone)
        job.patterns = arrivals.local_patterns
        with closing(arrivals):
            return serve(Scheduler(arrivals, job, _limits(given), notifier()))
    timetable = _timetable(given, zone, placeholders.any_in(params))
    if given["next"]:
        return _show_next(timetable, folder, given["next"])
    return serve(Scheduler(timetable, job, _limits(given), notifier()))


def _stem(script: str) -> str:
    """Production carries on from the script's schedule, as it does from its state."""
    path = Path(script)
    return path.stem if path.is_file() else path.name.removesuffix("@production")


def _checked_flags(job: Job) -> dict[str, Any]:
    """A slip in the flags of `sp run` shows now, not in the night. They also set up our log."""
    with run.make_context("sp run", job.words(memory.Turn(calendars.now()))) as parsed:
        logs.configure(parsed.params["log_format"] == "json", parsed.params["log_level"])
        if parsed.params["fresh"]:
            log.warning("with --fresh, every run discards all state")
        return parsed.params


def _check_params(script: str, params: list[str]) -> None:
    """Only a run can be sure, since a script may work out its parameters' names."""
    found = choosing.found(script)
    declared = [each.name for each in choosing.declared(*found)] if params else []
    for name in (each.partition("=")[0] for each in params):
        if name not in declared:
            advice = nearest(name, declared)
            log.warning("%s seems to have no parameter %r%s", script, name, advice or "")


def _timetable(given: dict[str, Any], zone: ZoneInfo, is_dated: bool) -> Timetable:
    calendar: calendars.Calendar = (
        calendars.Cron(given["cron"], zone)
        if given["every"] is None
        else calendars.Interval(given["every"], zone)
    )
    missed: Missed = given["missed"] or ("all" if is_dated else "latest")
    return Timetable(calendar, missed, given["since"] and _time(given["since"], zone))


def _time(text: str, zone: ZoneInfo) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if time is None or not 1970 < time.year < 9000:
        raise click.UsageError(
            f"--since {text!r} is not a time such as 2030-01-31 or 2030-01-31T06:00"
        )
    return time.replace(tzinfo=time.tzinfo or zone, microsecond=0).astimezone(UTC)


def _limits(given: dict[str, Any]) -> Limits:
    durations: dict[str, Any] = {
        name: timedelta(seconds=min(units.seconds(text, f"--{name.replace('_', '-')}"), 1e10))
        for name in ("timeout", "grace", "retry_delay")
        if (text := given[name]) is not None
    }
    if durations.get("timeout") == timedelta(0):
        raise click.UsageError("--timeout must be more than 0; without it, there is no limit")
    return Limits(retries=given["retries"] or 0, **durations)


def _show_next(timetable: Timetable, folder: Path, count: int) -> int:
    known, present = memory.load(folder), calendars.now()
    timetable.adopt(known)
    shown = partial(calendars.shown, zone=timetable.zone)
    if known.last:
        click.echo(f"The last run, for {shown(known.last.time)}, {known.last.event}.", err=True)
    for time in islice(timetable.coming(known), count):
        is_running = known.running and known.running.turn.time == time
        click.echo(shown(time) + ("  started" if is_running else "  due" * (time <= present)))
    return 0
