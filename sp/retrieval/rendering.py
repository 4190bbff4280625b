"""A plan as text, Mermaid or JSON. Names come from users and files, and stay text in each."""

import json
import re
from collections.abc import Iterator

from sp.errors import PipelineError
from sp.retrieval.plan import Plan, PlannedStep, Reading
from sp.terminal import columns_text, printable

_SHAPES = {"reader": '(["{}"])', "step": '["{}"]', "writer": '[["{}"]]'}
_MOST_DRAWN = 12


class Text(str):
    """Shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def render(plan: Plan, format: str) -> str:
    if format == "json":
        return Text(json.dumps(plan.as_dict(), indent=2))
    if format not in ("text", "mermaid"):
        raise PipelineError(f'format={format!r} must be "text", "mermaid" or "json"')
    return Text("\n".join(map(printable, (_text if format == "text" else _mermaid)(plan))))


def _text(plan: Plan) -> Iterator[str]:
    numbers = {step.name: number for number, step in enumerate(plan.steps, 1)}
    for step in plan.steps:
        inputs = [f"{numbers[i.step]}{f'[{i.output!r}]' if i.output else ''}" for i in step.inputs]
        yield (
            f"{numbers[step.name]}. {_title(step)}" + (" <- " if inputs else "") + ", ".join(inputs)
        )
        if step.where:
            yield f"   runs on: {step.where}"
        if step.reading:
            yield f"   reads: {_reads(step.reading)}"
        if step.loop:
            yield f"   back to {numbers[step.loop.start]}: {step.loop.repeats}"
        if step.role != "writer":
            yield f"   columns: {columns_text(step.outputs[0].columns)}"


def _mermaid(plan: Plan) -> Iterator[str]:
    ids = {step.name: f"s{number}" for number, step in enumerate(plan.steps, 1)}
    yield "flowchart TD"
    for step in plan.steps:
        label = "<br/>".join(map(_escaped, _label(step)))
        yield f"    {ids[step.name]}{_SHAPES[step.role].format(label)}"
        for source in step.inputs:
            arrow = f'-->|"{_escaped(source.output)}"|' if source.output else "-->"
            yield f"    {ids[source.step]} {arrow} {ids[step.name]}"
        if loop := step.loop:
            yield f'    {ids[step.name]} -.->|"{_escaped(loop.repeats)}"| {ids[loop.start]}'


def _label(step: PlannedStep) -> Iterator[str]:
    yield _title(step)
    if step.where:
        yield f"runs on {step.where}"
    if step.reading:
        yield f"reads {_reads(step.reading)}"
    if step.role == "writer":
        return
    if (columns := step.outputs[0].columns) is None:
        yield "columns unknown"
        return
    yield from [f"{name}: {dtype}" for name, dtype in columns.items()][:_MOST_DRAWN]
    if len(columns) > _MOST_DRAWN:
        yield f"and {len(columns) - _MOST_DRAWN:,} more"


def _escaped(text: str) -> str:
    """Mermaid reads HTML, Markdown, formulas, icons and directives even in quotes."""
    return re.sub(r"[^\w ,()]|_", lambda found: f"#{ord(found[0])};", printable(text))


def _title(step: PlannedStep) -> str:
    return step.name if step.name.startswith(f"{step.kind}(") else f"{step.name} ({step.kind})"


def _reads(reading: Reading) -> str:
    declared, skipped = reading.declared, reading.skipped
    if declared is None:
        rows = "all rows" if reading.bounded else "rows without end"
    elif skipped == declared:
        rows = f"no rows, as the source declares {declared:,}"
    elif skipped:
        rows = f"{declared - skipped:,} of {declared:,} rows"
    else:
        rows = f"{'' if reading.exact else 'about '}{declared:,} row{'s' * (declared != 1)}"
    if reading.limit is not None:
        rows = f"the first {reading.limit:,} of {rows}"
    return f"{rows}; only {', '.join(reading.columns)}" if reading.columns else rows
