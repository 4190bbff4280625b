"""What differs between two versions: in their files, and in the graphs that they describe."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from sp.engine import manifest
from sp.engine.graph import Vertex
from sp.params import hide

#: What can be told of a step without running it, each part as text.
Step = dict[str, str]


def steps_of(vertices: list[Vertex], root: str) -> dict[str, Step]:
    def shown(value: Any) -> str:
        return hide(str(value)).replace(f"{root}/", "")

    def step(vertex: Vertex) -> Step:
        operator, described = vertex.operator, manifest.describe([vertex])[vertex.name]
        inputs = [source.name + (f'["{o}"]' if o else "") for source, o in vertex.inputs]
        parts = {
            "kind": operator.kind,
            "subject": operator.subject,
            "input": ", ".join(inputs),
            "state": "kept" if operator.stateful else "none",
            **described["shape"],
        }
        return {part: shown(value) for part, value in parts.items() if value not in ("", None)}

    return {shown(vertex.name): step(vertex) for vertex in vertices}


def graph_changes(old: Mapping[str, Step], new: Mapping[str, Step]) -> Iterator[str]:
    for name in old:
        if name not in new:
            yield f"- {name}" + ", which keeps state" * (old[name]["state"] == "kept")
    for name, step in new.items():
        if name not in old:
            yield f"+ {name}" + (f", after {step['input']}" if "input" in step else "")
            continue
        for part in old[name] | step:
            if (was := old[name].get(part, "none")) != (now := step.get(part, "none")):
                yield f"~ {name}: {part} was {was}, and is now {now}"


def source_changes(
    old: Mapping[str, bytes], new: Mapping[str, bytes], labels: tuple[str, str]
) -> Iterator[str]:
    """A unified diff."""
    for name in sorted({*old, *new}):
        if old.get(name) == new.get(name):
            continue
        sides = zip(labels, (old, new), strict=True)
        titles = [f"{label}/{name}" if name in side else "/dev/null" for label, side in sides]
        before, after = _lines(old.get(name, b"")), _lines(new.get(name, b""))
        if before is None or after is None or before == after:
            how = " in their line ends" if before and before == after else ""
            yield f"{titles[0]} and {titles[1]} differ{how}"
        else:
            yield from difflib.unified_diff(before, after, titles[0], titles[1], lineterm="")


def _lines(content: bytes) -> list[str] | None:
    """`None` for what is not text, or would take too long to compare."""
    if b"\0" in content or len(lines := content.splitlines()) > 20_000:
        return None
    return [line.decode(errors="backslashreplace") for line in lines]
