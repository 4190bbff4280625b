"""Refusing a run that would read its own output or overwrite its input."""

from sp.errors import PipelineError
from sp.operators.files.paths import could_match
from sp.pipeline import Operator

# By open operator: its run's identity, and the patterns it reads or the real path it writes.
_inputs: dict[Operator, tuple[str, list[str]]] = {}
_outputs: dict[Operator, tuple[str, str]] = {}


def claim_input(reader: Operator, run: str, patterns: list[str]) -> None:
    _inputs[reader] = run, patterns
    for other_run, path in list(_outputs.values()):
        if other_run == run:
            _check(reader, patterns, path)


def claim_output(writer: Operator, run: str, path: str) -> None:
    _outputs[writer] = run, path
    for other_run, patterns in list(_inputs.values()):
        if other_run == run:
            _check(writer, patterns, path)


def release(operator: Operator) -> None:
    _inputs.pop(operator, None)
    _outputs.pop(operator, None)


def _check(newcomer: Operator, patterns: list[str], path: str) -> None:
    for pattern in patterns:
        if could_match(pattern, path):
            release(newcomer)
            raise PipelineError(
                f"the run writes {path} and reads {pattern}, so it would overwrite its input or "
                "read its own output; write to another name or folder"
            )
