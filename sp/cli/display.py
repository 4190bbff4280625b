"""The progress line and the closing summary, on standard error."""

import shutil
import sys
import threading
import time

import click

from sp.runs.handle import Run

_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._started: dict[Run, float] = {}
        self._closing = threading.Event()
        self._painter = threading.Thread(target=self._paint, name="sp-progress", daemon=True)
        if sys.stderr.isatty() and not quiet:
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
                click.echo(self._summary(run), err=True)

    def _summary(self, run: Run) -> str:
        engine = run.engine
        outcome = "failed" if engine.error else "finished" if engine.completed else "stopped"
        seconds = time.monotonic() - self._started[run]
        lines = [f"{run.name} {outcome} after reading {_rows_read(run):,} rows in {seconds:.1f} s"]
        lines.append(repr(run.report))
        if run.dead_letters:
            lines.append(f"{len(run.dead_letters):,} dead letters")
        if run.folder is not None:
            lines.append(f"checkpoint {engine.checkpoint} in {run.folder}")
        return "\n".join(lines)


def _rows_read(run: Run) -> int:
    """In this start, unlike the report."""
    return sum(reader.rows_sent() for reader in run.engine.readers)
