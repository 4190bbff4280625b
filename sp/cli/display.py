"""The progress line, the closing summary and failures, on standard error."""

import logging
import shutil
import sys
import threading
import time

import click

import sp
from sp.params import hide
from sp.runs.handle import Run
from sp.runs.history import outcome_of
from sp.tracebacks import of_users_code

log = logging.getLogger("sp")
_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


class Display:
    _paints = True

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._started: dict[Run, float] = {}
        self._closing = threading.Event()
        self._painter = threading.Thread(target=self._paint, name="sp-progress", daemon=True)
        if self._paints and sys.stderr.isatty() and not quiet:
            self._painter.start()

    def watch(self, run: Run) -> None:
        self._started[run] = time.monotonic()

    def _paint(self) -> None:
        while not self._closing.wait(0.2):
            lines = [self._progress(run) for run in list(self._started) if run.live]
            if lines:
                # The cursor goes back, so that the script's own output covers the line.
                line = " | ".join(lines)[: shutil.get_terminal_size().columns - 1]
                click.echo(f"{_CLEAR_LINE}{line}\r", err=True, nl=False)

    def _progress(self, run: Run) -> str:
        rows, seconds = _rows_read(run), time.monotonic() - self._started[run]
        line = f"{rows:,} rows, {rows / seconds:,.0f}/s"
        if (share := run.progress) is None:
            return f"{run.name}: {line}"
        bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        return f"{run.name}: [{bar}] {share:.0%}, {line}"

    def close(self) -> None:
        self._closing.set()
        if self._painter.is_alive():
            self._painter.join()
            click.echo(_CLEAR_LINE, err=True, nl=False)
        for run in () if self._quiet else self._started:
            if _rows_read(run) or not run.engine.error:
                self._summarise(run)

    def show_failure(self, error: BaseException) -> None:
        click.echo(hide(_describe(error)), err=True)

    def _summarise(self, run: Run) -> None:
        lines = [self._headline(run), repr(run.report)]
        if any(reader.counts.rows_out for reader in run.engine.readers):
            lines.append("these counts include the folder's earlier starts")
        if run.dead_letters:
            lines.append(f"dead letters: {len(run.dead_letters):,}")
        if run.folder is not None:
            lines.append(f"checkpoint {run.engine.checkpoint} in {run.folder}")
        click.echo("\n".join(lines), err=True)

    def _headline(self, run: Run) -> str:
        engine = run.engine
        outcome = outcome_of(engine)
        seconds = time.monotonic() - self._started[run]
        line = f"{run.name} {outcome} after reading {_rows_read(run):,} rows in {seconds:.1f} s"
        if test := engine.options.test:
            line += f", as a test: at most {test.rows:,} from each reader, and nothing was written"
        return line


class LogDisplay(Display):
    """Says it all through the log, so that every line is JSON."""

    _paints = False

    def show_failure(self, error: BaseException) -> None:
        log.error(
            "%s: %s", type(error).__name__, error, extra={"fields": {"exception": _describe(error)}}
        )

    def _summarise(self, run: Run) -> None:
        report = {name: counts.as_dict() for name, counts in run.report.items()}
        fields = {"report": report, "dead_letters": len(run.dead_letters)}
        log.info("%s", self._headline(run), extra={"fields": fields})


def _describe(error: BaseException) -> str:
    """Our own errors in a line, and others with a traceback of the user's code alone."""
    if isinstance(error, sp.Error):
        return "\n".join([f"Error: {error}", *getattr(error, "__notes__", ())])
    return of_users_code(error)


def _rows_read(run: Run) -> int:
    """In this start, unlike the report."""
    return sum(reader.rows_sent() for reader in run.engine.readers)
