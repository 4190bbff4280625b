"""The loop of a schedule: one run at a time, each saved before it starts and when it has ended."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol
from zoneinfo import ZoneInfo

from sp.errors import CheckpointError, ConnectorError
from sp.schedule import memory as memories
from sp.schedule.calendars import SECOND, now, shown
from sp.schedule.job import Job
from sp.schedule.memory import Attempt, Memory, Notice, Turn
from sp.schedule.notifier import Notifier
from sp.schedule.orders import Outcome, forget_outcome
from sp.schedule.process import Process
from sp.schedule.reasons import without_secrets
from sp.storage.lock import Lock

log = logging.getLogger("sp")
#: In seconds, how soon the end of a run is noticed.
_GLANCE = 0.05
#: Files that cannot be listed for so long are a failure.
_OUTAGE = timedelta(minutes=10)


class Trigger(Protocol):
    zone: ZoneInfo

    def adopt(self, memory: Memory) -> None:
        """The memory may be new, or that of another trigger."""

    def due(self, memory: Memory) -> Turn | None: ...

    def conclude(self, memory: Memory, turn: Turn, succeeded: bool) -> None: ...

    def pause(self, memory: Memory) -> float:
        """The seconds until `due` is worth asking again."""

    def outlook(self, memory: Memory) -> str: ...


@dataclass(frozen=True)
class Limits:
    timeout: timedelta | None = None
    #: Between SIGTERM and SIGKILL.
    grace: timedelta = timedelta(seconds=30)
    retries: int = 0
    retry_delay: timedelta = timedelta(minutes=1)


class Scheduler:
    def __init__(self, trigger: Trigger, job: Job, limits: Limits, notifier: Notifier) -> None:
        self._trigger, self._job, self._limits, self._notifier = trigger, job, limits, notifier
        self._folder = job.folder
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            self._lock = Lock(self._folder, "")
        except CheckpointError:
            raise CheckpointError(
                f"another `sp schedule` is using {self._folder}; stop it, or give this one its "
                "own --name"
            ) from None
        self.memory = memories.load(self._folder)
        before = self.memory.trigger
        trigger.adopt(self.memory)
        #: Whether the run under way is of an earlier calendar, and so moves nothing on.
        self._is_foreign = before != self.memory.trigger and self.memory.running is not None
        self.memory.save(self._folder)
        self._process: Process | None = Process(self._folder)
        if self._process.is_live():
            log.warning("a run that an earlier scheduler started is still going; waiting for it")
        self._retry: tuple[datetime, Turn, int] | None = None
        self._kill_at: datetime | None = None
        self._outage: tuple[datetime, bool] | None = None
        self._is_stopping = False
        self._has_started_one = False

    def step(self) -> float:
        """Do what is due, without waiting. Gives the seconds until there may be more."""
        if self._notifier.deliver(self.memory.unsent):
            self.memory.save(self._folder)
        if self._process is not None:
            if self._process.is_live():
                self._keep_to_limits(self._process)
                return _GLANCE
            outcome, self._process, self._kill_at = self._process.end(), None, None
            self._conclude(outcome)
            return 0
        if self._is_stopping:
            return _GLANCE
        if self._retry is not None:
            if now() >= self._retry[0]:
                self._start(*self._retry[1:])
            return 0 if self._process else 1
        if turn := self._due():
            self._start(turn, 1)
            return 0
        return self._trigger.pause(self.memory)

    def stop(self) -> None:
        """Start no more, and ask the run to stop. Called again, kill it."""
        if self._process is not None and self._process.is_live():
            if self._is_stopping:
                self._kill_at = now()
            else:
                log.info("stopping the run")
                self._ask_to_stop(self._process, is_timeout=False)
        self._is_stopping = True

    @property
    def has_stopped(self) -> bool:
        return self._is_stopping and self._process is None

    def close(self) -> None:
        """A run that is still live goes on, and the next scheduler takes it over."""
        self._notifier.close(self.memory.unsent)
        self.memory.save(self._folder)
        if self._process is not None:
            self._process.let_go()
        self._lock.release()

    def _due(self) -> Turn | None:
        try:
            turn, self._outage = self._trigger.due(self.memory), None
        except ConnectorError as error:
            if self._outage is None:
                log.warning("%s; trying again", error)
            since, was_told = self._outage or (now(), False)
            is_long = now() - since >= _OUTAGE
            self._outage = since, is_long
            if is_long and not was_told:
                self._notify(Notice(now(), "cannot look for files", without_secrets(str(error))))
                self.memory.save(self._folder)
            return None
        return turn

    def _start(self, turn: Turn, number: int) -> None:
        log.info("starting %s%s", self._named(turn), f", try {number}" * (number > 1))
        forget_outcome(self._folder)
        self.memory.running, self._retry = Attempt(turn, number, now()), None
        self.memory.save(self._folder)
        self._has_started_one = True
        self._process = Process(self._folder).start(partial(self._job.command, turn))

    def _keep_to_limits(self, process: Process) -> None:
        attempt, timeout = self.memory.running, self._limits.timeout
        if self._kill_at is not None:
            if now() >= self._kill_at:
                process.kill()
        elif attempt and timeout and now() - attempt.started >= timeout:
            log.warning("%s has taken %s; stopping it", self._named(attempt.turn), timeout)
            self._ask_to_stop(process, is_timeout=True)

    def _ask_to_stop(self, process: Process, is_timeout: bool) -> None:
        if (attempt := self.memory.running) and attempt.stopped_for is None:
            attempt.stopped_for = "timeout" if is_timeout else "shutdown"
            self.memory.save(self._folder)
        self._kill_at = self._kill_at or now() + self._limits.grace
        process.ask_to_stop()

    def _conclude(self, outcome: Outcome | None) -> None:
        attempt, self.memory.running = self.memory.running, None
        if attempt is not None:
            self._judge(attempt, outcome)
            self._is_foreign = False
            self.memory.save(self._folder)
        if not (self._is_stopping or self._retry):
            log.info("%s", self._trigger.outlook(self.memory))

    def _judge(self, attempt: Attempt, outcome: Outcome | None) -> None:
        turn, run = attempt.turn, self._named(attempt.turn)
        if outcome is not None and outcome.failure is None:
            log.info("%s succeeded", run)
            return self._close(turn, Notice(turn.time, "succeeded"))
        # A machine that shuts down signals the run too, with or without its scheduler.
        is_shutdown = self._is_stopping or not self._has_started_one
        if attempt.stopped_for == "timeout":
            notice = Notice(turn.time, "timed out", "it took longer than --timeout")
        elif outcome is None or attempt.stopped_for or (outcome.was_stopped and is_shutdown):
            log.warning("%s was cut off, and counts as missed", run)
            self.memory.last = Notice(turn.time, "was cut off")
            return None
        else:
            notice = Notice(turn.time, "failed", outcome.failure or "")
        log.error("%s %s: %s", run, notice.event, notice.reason)
        if attempt.number <= self._limits.retries and not self._is_foreign:
            log.info("trying again in %g s", self._limits.retry_delay / SECOND)
            self._retry = now() + self._limits.retry_delay, turn, attempt.number + 1
            self.memory.last = notice
            return None
        self._notify(notice)
        return self._close(turn, notice)

    def _close(self, turn: Turn, notice: Notice) -> None:
        self.memory.last = notice
        if not self._is_foreign:
            self._trigger.conclude(self.memory, turn, notice.event == "succeeded")

    def _notify(self, notice: Notice) -> None:
        self._notifier.post(self.memory.unsent, notice)

    def _named(self, turn: Turn) -> str:
        return f"the run for {shown(turn.time, self._trigger.zone)}"
