"""`sp.tool`."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sp import scenarios, units
from sp.context import StepContext
from sp.errors import PipelineError
from sp.operators.effects import Effect
from sp.operators.options import check_choice
from sp.operators.workflows import fingerprint
from sp.operators.workflows.data_object import DataObject
from sp.operators.workflows.gathering_step import GatheringStep
from sp.operators.workflows.parcel import DATA
from sp.operators.workflows.tools import command as commands
from sp.operators.workflows.tools import products
from sp.operators.workflows.tools.products import Outputs, Pattern, Products
from sp.operators.workflows.tools.program import Program
from sp.operators.workflows.tools.staging import Format
from sp.pipeline import Operator

#: A larger file is known by its size and time.
_MOST_HASHED = 8 << 20
_SECRET = re.compile(r"pass(w|phrase|$)|pwd|secret|token|credential|key(_id)?$", re.IGNORECASE)


class Tool(GatheringStep):
    kind = "tool"
    copies_stores, takes_any_output = True, False

    def __init__(
        self,
        program: Program,
        patterns: dict[str, tuple[str, ...]],
        version: Any,
        per_batch: bool,
        appends: bool,
        name: str | None,
    ) -> None:
        super().__init__(per_batch, appends, name)
        self.program, self._patterns, self._version = program, patterns, version
        self.outputs = (*self.outputs, *patterns)
        # An interpreter's script tells one tool from another. Other arguments may be secrets.
        first, *rest = map(os.path.basename, program.command[:2])
        is_script = rest and re.fullmatch(r"[\w-]+\.(py|sh|R|r|jl|js|pl|rb|gms)", rest[0])
        self.subject = rest[0] if is_script else first

    def for_scenario(self, scenario: str) -> Operator:
        for pattern in (each for some in self._patterns.values() for each in some):
            if scenarios.PLACEHOLDER not in os.path.join(self.program.cwd, pattern):
                raise PipelineError(
                    f"every scenario of {self!r} would write {pattern}; put {{scenario}} in that "
                    'name, or give cwd="work/{scenario}"'
                )
        return self

    def open(self, ctx: StepContext) -> None:
        self._may_run = self.program.may_run(ctx)
        super().open(ctx)

    def call(self, data: DataObject) -> None:
        found: dict[str, list[Path]] = {key: [] for key in self._patterns}
        if self._may_run:
            found = self._run(data)
        for key, paths in found.items():
            data.add(paths, key)

    def _run(self, data: DataObject) -> dict[str, list[Path]]:
        md, ctx = data.md, self.ctx
        patterns = {k: [commands.filled(p, md) for p in some] for k, some in self._patterns.items()}
        expected = Products(patterns, self.program.folder(md))
        inputs = {name: data.get(name, rtype=data.KEY_VALUE) for name in data.upstream_keys()}
        in_memory = {each.name for each in self.sources if each.in_memory}
        if (outcome := self.program.run(ctx, inputs, md, in_memory)).code:
            raise outcome.error(ctx.name)
        found = expected.found(ctx.name)
        if ctx.durable:
            products.sync([path for paths in found.values() for path in paths])
            ctx.request_checkpoint()
        return found

    def fingerprint(self) -> dict[str, str]:
        if self._version is not None:
            return {"its version": repr(self._version)}
        program, md = self.program, {"scenario": self.ctx.scenario}
        # A changed password is no reason to run again.
        env = sorted((name, "" if _SECRET.search(name) else v) for name, v in program.env.items())
        settings = program.command[1:], self.subject, program.cwd, program.format, self._patterns
        named = (scenarios.filled(each, md["scenario"] or "") for each in program.command)
        files = {name: program.folder(md) / name for name in (n.rpartition("=")[2] for n in named)}
        return {"its command": fingerprint.digest(repr((settings, env)))} | {
            f"the file {name}": _content(path)
            for name, path in files.items()
            if os.path.isfile(path)
        }


def _content(path: Path) -> str:
    if path.stat().st_size > _MOST_HASHED or not os.access(path, os.R_OK):
        return repr(products.stamp(path)[1:])
    return hashlib.sha256(path.read_bytes()).hexdigest()


def tool(
    command: Sequence[Pattern | int | float],
    *,
    outputs: Outputs = (),
    stdout: Pattern | None = None,
    format: Format | None = None,
    cwd: Pattern = ".",
    env: Mapping[str, str] | None = None,
    timeout: units.Duration | None = None,
    effect: Effect | None = None,
    version: str | int | None = None,
    per_batch: bool = False,
    appends: bool = False,
    name: str | None = None,
) -> Tool:
    """Run a program, with no shell, on the files of its input, and pass on the files it writes.

    Rows are first written to a temporary file in `format`. Files come last among the arguments,
    or in the place of `"{inputs}"` or of an input's name in braces. `outputs` are paths or globs
    in `cwd`, or a dict of them for named outputs. `stdout` names a file to take that stream.

    >>> import sp
    >>> run = sp.run(
    ...     sp.read.from_iterable(["b", "a"])
    ...     | sp.tool(["sort"], stdout="sorted.txt")
    ...     | sp.write.to_variable("files")
    ... )
    >>> run.variables["files"][0].read_text().split()
    ['a', 'b']
    """
    check_choice(format, "format", Literal[Format, None])
    check_choice(effect, "effect", Literal[Effect, None])
    if not all(isinstance(text, str) for pair in dict(env or {}).items() for text in pair):
        raise PipelineError("env= must be a dict of text")
    patterns, printed = products.by_key(outputs), stdout and os.fspath(stdout)
    if printed:
        patterns[DATA] = (printed, *patterns.get(DATA, ()))
    seconds = None if timeout is None else units.seconds(timeout, "timeout")
    parts, variables = commands.checked(command), dict(env or {})
    program = Program(parts, os.fspath(cwd), variables, printed or None, seconds, format, effect)
    return Tool(program, patterns, version, per_batch, appends, name)
