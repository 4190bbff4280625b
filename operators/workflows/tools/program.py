"""A tool's settings, and one run of it on some inputs."""

import signal
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from sp.context import Metadata, StepContext
from sp.errors import ConnectorError, DataError, PipelineError, ToolError, Unavailable
from sp.operators.effects import Effect, may_act
from sp.operators.workflows.tools import command, memory, process
from sp.operators.workflows.tools.guard import Guard, guarded
from sp.operators.workflows.tools.staging import Format, staged
from sp.operators.workflows.tools.transcript import Transcript

#: By an input's name, its values by key.
Inputs = Mapping[str, Mapping[str, Any]]


class Outcome(NamedTuple):
    code: int
    transcript: Transcript

    def error(self, tool: str) -> ToolError:
        how = f"ended with exit code {self.code}"
        if self.code < 0:
            how = f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        return ToolError(f"{tool} {how}{self.transcript.ending()}", self.code)


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    cwd: str
    env: Mapping[str, str]
    stdout: str | None
    #: In seconds.
    timeout: float | None
    format: Format | None
    effect: Effect | None

    def may_run(self, ctx: StepContext) -> bool:
        return may_act(ctx, self.effect, "program", "run", "no files")

    def folder(self, md: Metadata) -> Path:
        return Path(command.filled(self.cwd, md)).expanduser().absolute()

    def run(
        self, ctx: StepContext, inputs: Inputs, md: Metadata, in_memory: Collection[str] = ()
    ) -> Outcome:
        """Raises if the program does not start, or does not end by itself."""
        return ctx.insist(lambda: self._run(ctx, inputs, md, in_memory))

    def _run(
        self, ctx: StepContext, inputs: Inputs, md: Metadata, in_memory: Collection[str]
    ) -> Outcome:
        # A stop waits for input that would be lost, and for what it has itself asked of steps.
        may_be_cut = not ctx.is_stopping if ctx.durable else ctx.bounded
        transcript = Transcript(ctx.name, ctx.log)
        with guarded() as guard, ExitStack() as opened:
            files, copies = self._files(inputs, in_memory, guard)
            arguments, cwd = command.arguments(self.command, files, md), self.folder(md)
            env = {f"SP_{n.upper()}": str(md[n]) for n in ("scenario", "round") if n in md}
            try:
                cwd.mkdir(parents=True, exist_ok=True)
                target = self.stdout and cwd / command.filled(self.stdout, md)
                if target and any(
                    target.resolve() == p.resolve() for f in files.values() for p in f
                ):
                    raise PipelineError(f"stdout= would empty {target}, which is also an input")
                stdout = opened.enter_context(target.open("wb")) if target else None
                started = process.start(arguments, cwd, {**env, **self.env}, stdout, guard)
            except OSError as error:
                raise ConnectorError(f"cannot run {self.command[0]} in {cwd}: {error}") from None
            deadline = monotonic() + (self.timeout or float("inf"))
            code = process.follow(
                started,
                guard,
                transcript,
                lambda: (may_be_cut and ctx.is_stopping) or monotonic() > deadline,
            )
            for copy in filter(memory.was_changed, copies):
                ctx.log.warning("%s changed its copy of %s; that is not kept", ctx.name, copy.name)
        if code is not None:
            return Outcome(code, transcript)
        if may_be_cut and ctx.is_stopping:
            raise Unavailable(f"{ctx.name} was still running")
        raise ToolError(f"{ctx.name} timed out after {self.timeout:g} s{transcript.ending()}", None)

    def _files(
        self, inputs: Inputs, in_memory: Collection[str], guard: Guard
    ) -> tuple[dict[str, list[Path]], list[Path]]:
        files, copies = {}, list[Path]()
        for name, values in inputs.items():
            paths = files[name] = [
                path
                for key, value in values.items()
                for path in staged(
                    value, name if len(values) == 1 else key, guard.on_disk, self.format
                )
            ]
            if name in in_memory:
                if not (stores := list(filter(memory.is_sqlite, paths))):
                    raise DataError(f"memory=True copies a SQLite file, and {name!r} gave none")
                copy_of = {store: memory.copied(store, guard.in_memory) for store in stores}
                files[name] = [copy_of.get(path, path) for path in paths]
                copies += copy_of.values()
        return files, copies
