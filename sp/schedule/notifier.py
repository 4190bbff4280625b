"""Telling people of a failure, through the writers of any pipeline and beside the schedule."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import sp
from sp.errors import PipelineError, import_extra
from sp.schedule.calendars import shown
from sp.schedule.memory import Notice
from sp.secrecy import hidden

log = logging.getLogger("sp")
#: In seconds, how long each destination is tried, and how much longer once the schedule stops.
PATIENCE, AT_A_STOP = 120.0, 5.0
#: While a destination is down, a job that fails every second would queue notices without end.
_MOST_UNSENT = 20
_BODY = "{text}\n\n{reason}\n\nThe log of `sp schedule` on {host} has more."


class Notifier:
    def __init__(
        self,
        name: str,
        zone: ZoneInfo,
        emails: Sequence[str] = (),
        smtp: str | None = None,
        webhooks: Sequence[str] = (),
    ) -> None:
        """Whatever can be known to be wrong is refused now, not at the first failure."""
        self._name, self._zone = name, zone
        self._writers = list(map(_webhook, webhooks))
        if emails or smtp:
            self._writers.append(("the email", _email(emails, smtp)))
        #: A webhook's path is its secret.
        self._secrets = [urlsplit(each).path.strip("/") for each in webhooks if "://" in each]
        self._thread = ThreadPoolExecutor(1, "sp-notify")
        self._sending: Future[bool] | None = None
        self._gives_up = False

    @property
    def is_set_up(self) -> bool:
        return bool(self._writers)

    def post(self, unsent: list[Notice], notice: Notice) -> None:
        if self.is_set_up:
            unsent.append(notice)
        if len(unsent) > _MOST_UNSENT:
            log.warning(
                "too many notifications are waiting; dropped: %s", self._text(unsent.pop(1))
            )

    def deliver(self, unsent: list[Notice]) -> bool:
        """Have the first one on its way, without waiting. Gives whether one was taken off."""
        is_done = self._sending is not None and self._sending.done()
        if is_done:
            del unsent[0]
            self._sending = None
        if unsent and self._sending is None:
            self._sending = self._thread.submit(self.send, unsent[0])
        return is_done

    def close(self, unsent: list[Notice]) -> None:
        """What is not sent in time stays for the next start."""
        self.deliver(unsent)
        while self._sending is not None and wait([self._sending], AT_A_STOP).done:
            self.deliver(unsent)
        self._gives_up = True
        self._thread.shutdown()

    def send(self, notice: Notice) -> bool:
        """Whether every destination took it."""
        row = {
            "text": self._text(notice),
            "schedule": self._name,
            "event": notice.event,
            "time": notice.time.astimezone(self._zone).isoformat(),
            "reason": notice.reason,
            "host": socket.gethostname(),
        }

        async def to_all() -> bool:
            return all(await asyncio.gather(*(self._send(row, *each) for each in self._writers)))

        return asyncio.run(to_all())

    async def _send(self, row: dict[str, str], destination: str, writer: sp.Writer) -> bool:
        pipeline = sp.read.from_iterable([row]) | writer
        run = asyncio.ensure_future(sp.run_async(pipeline, name="notification", checkpoint=False))
        deadline = (loop := asyncio.get_running_loop()).time() + PATIENCE
        while not (run.done() or self._gives_up or loop.time() > deadline):
            await asyncio.wait([run], timeout=0.1)
        run.cancel()
        try:
            await run
        except (Exception, asyncio.CancelledError) as error:
            reason = hidden(str(error), self._secrets) or "it was not taken in time"
            log.error("%s was not sent: %s", destination, reason)
            return False
        log.info("%s was sent", destination)
        return True

    def _text(self, notice: Notice) -> str:
        return f"{self._name} {notice.event} ({shown(notice.time, self._zone)})"


def _email(addresses: Sequence[str], smtp: str | None) -> sp.Writer:
    if not (addresses and smtp):
        raise PipelineError("--notify-email and --notify-connection go together")
    if "sender" not in sp.connections.get(smtp, schemes=["smtp", "smtps"]).options:
        raise PipelineError(
            f"the connection {smtp!r} needs a sender: add it with -o sender=ADDRESS"
        )
    literal = [each.replace("{", "{{").replace("}", "}}") for each in addresses]
    return sp.write.to_email(
        literal, subject="sp: {text}", body=_BODY, attach=None, per="row", connection=smtp
    )


def _webhook(given: str) -> tuple[str, sp.Writer]:
    """How the log calls it, and its writer."""
    import_extra("httpx", "http")
    if "://" in given:  # The name keeps its path out of the log.
        writer = sp.write.to_http(given, name="webhook", timeout="10s")
        return f"the webhook at {urlsplit(given).hostname}", writer
    sp.connections.get(given, schemes=["http", "https"])
    return f"the webhook {given!r}", sp.write.to_http(connection=given, timeout="10s")
