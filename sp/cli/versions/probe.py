"""A script executed for its graphs, in a process of its own, for `sp versions`."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import msgspec

from sp.cli import check, choosing
from sp.cli.rehearsal import Described, Rehearsal
from sp.engine.graph import Vertex
from sp.engine.latecomers import saved_in
from sp.engine.options import Options
from sp.errors import VersionError
from sp.params import values
from sp.runs import history, start
from sp.storage.folder import LABEL, has_state
from sp.versions import comparing, outputs
from sp.versions.records import Move, Place
from sp.versions.registry import Registry
from sp.versions.staging import Staged


class Request(msgspec.Struct):
    #: A file, or with `number` the name of a pipeline.
    script: str
    number: int | None = None
    params: dict[str, str] = {}
    arguments: Sequence[str] = ()
    #: If given, the version is checked against that stage's state.
    move: Move | None = None
    checkpoint: str | None = None
    leaves_state: bool = False
    #: What a version in staging must not write to.
    taken: list[str] = []


class Answer(msgspec.Struct):
    steps: dict[str, comparing.Step]
    outputs: list[str]
    place: Place | None


def ask(request: Request) -> Answer | str:
    """Or else why not. A check says that for itself, as it does all else."""
    with tempfile.TemporaryDirectory(prefix="sp-probe-") as folder:
        (path := Path(folder, "request")).write_bytes(msgspec.json.encode(request))
        ended = subprocess.run(
            [sys.executable, "-P", "-c", f"import {__name__} as probe; probe.main()", path],
            stdin=subprocess.DEVNULL,
            capture_output=request.move is None,
            check=False,
        )
        if ended.returncode == 0 and (answer := path.with_name("answer")).exists():
            return msgspec.json.decode(answer.read_bytes(), type=Answer)
    last_lines = (ended.stderr or b"").decode(errors="replace").splitlines()[-1:]
    return "".join(last_lines).removeprefix("Error: ")


def _answer(request: Request, staged: Staged | None, path: Path, runs: list[Described]) -> bool:
    steps: dict[str, comparing.Step] = {}
    for number, (vertices, _) in enumerate(runs, 1):
        found = comparing.steps_of(vertices, str(staged.files if staged else Path.cwd()))
        steps |= {f"{name} in run {number}" if number > 1 else name: found[name] for name in found}
    written = outputs.of([vertex for run in runs for vertex in run.vertices])
    main = next((run.options for run in runs if run.options.folder), runs[0].options)
    moving = staged if request.move else None
    path.write_bytes(
        msgspec.json.encode(Answer(steps, written, moving.place_of(main) if moving else None))
    )
    if moving is None:
        return True
    for name in values.secret_names & values.supplied.keys():
        raise secret_refused(name)
    for vertices, options in runs:
        outputs.refuse_inside(moving.registry.path, vertices, options)
        moving.refuse_shared(vertices, request.taken)
    if not (request.leaves_state or any(_has_its_state(moving, run.options) for run in runs)):
        _refuse_to_leave_state(request, moving, main)
    fits = [_fits(moving, *run) for run in runs if run.options.folder or run.options is main]
    return all(fits)


def _has_its_state(staged: Staged, options: Options) -> bool:
    return options.folder is not None and options.folder == staged.folder


def _fits(staged: Staged, vertices: list[Vertex], options: Options) -> bool:
    if saved_in(options.folder):
        return check.report(vertices, options)
    kept = f"has no state yet in {options.folder}" if options.folder else "keeps no state"
    click.echo(f"{staged.stage} {kept}")
    return True


def _refuse_to_leave_state(request: Request, staged: Staged, options: Options) -> None:
    before = staged.folder
    if staged.place is None and not staged.suffix:
        before = _left_by_the_script(options.name)
    problem = staged.state_left(before, options)
    is_chosen = request.checkpoint or not staged.place
    if not (problem or is_chosen) and has_state(before):
        problem = (
            f"{staged.version} would take the state in {options.folder}, but that of "
            f"{staged.stage} is in {before}"
        )
    if problem:
        raise VersionError(
            f"{problem}. Keep that with --checkpoint, move the folder, or say --leave-state"
        )


def _left_by_the_script(run_name: str) -> Path:
    """The default folder, or one nearby that was given to a run of that name."""
    default = Path(".sp", run_name)
    nearby = (found.parent for depth in ("*", "*/*") for found in Path().glob(f"{depth}/{LABEL}"))
    own = (each for each in nearby if any(run.name == run_name for run in history.read(each)[:1]))
    return (default if has_state(default) else next(own, default)).resolve()


def secret_refused(name: str) -> VersionError:
    return VersionError(
        f"a stage cannot store the secret parameter {name!r}; set {values.variable_of(name)}"
    )


def main() -> None:
    path = Path(sys.argv[1])
    request = msgspec.json.decode(path.read_bytes(), type=Request)
    script, staged = Path(request.script), None
    if request.number is not None:
        registry = Registry(request.script)
        staged = Staged(registry, registry.index(), request.number, request.move)
        script, staged.flag = staged.script, request.checkpoint or staged.flag
    choosing.enter(script, staged, request.params)
    flags: start.RunOptions = {"checkpoint": staged.flag} if staged and staged.flag else {}
    judge = partial(_answer, request, staged, path.with_name("answer"))
    Rehearsal(flags, judge).execute(script, request.arguments)
