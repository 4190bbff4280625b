"""What a version may read and write."""

from collections.abc import Collection
from pathlib import Path

from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.errors import VersionError
from sp.params import hide
from sp.protocols import Reader, Writer

_REMEMBERED = 1000


def of(vertices: list[Vertex]) -> list[str]:
    """The files, topics and tables that are written to."""
    writers = [v.operator for v in vertices if isinstance(v.operator, Writer)]
    return list(dict.fromkeys(hide(found) for each in writers if (found := _output(each))))


def _output(writer: Writer) -> str | None:
    is_device = writer.destination is None and writer.subject.startswith("/dev/")
    if is_device or writer.kind == "to_console" or writer.variable or writer.replies:
        return None
    at = f" at {writer.system}" if writer.system else ""
    return writer.destination or f"{writer.kind}({writer.subject}){at}"


def latest(before: list[str], now: list[str]) -> list[str]:
    return [*(each for each in before if each not in now), *now][-_REMEMBERED:]


def refuse_shared(who: str, vertices: list[Vertex], taken: Collection[str]) -> None:
    if shared := [output for output in of(vertices) if output in taken]:
        raise VersionError(
            f"{who} would write where production does:\n"
            + "".join(f"  - {output}\n" for output in shared)
            + "Take each from an sp.param, and set that with --param. If they only have the same "
            "name, as on another server, or are meant to be shared, say --same-outputs"
        )


def refuse_inside(registry: Path, vertices: list[Vertex], options: Options) -> None:
    """Each version has another `__file__`, so output would scatter and input be read again."""
    if Path.cwd().is_relative_to(registry):
        raise VersionError(
            "the script makes its own folder the working directory, which would put its state and "
            "output inside the version; remove that os.chdir"
        )
    for operator in (vertex.operator for vertex in vertices):
        if isinstance(operator, Writer):
            named = _output(operator) or ""
        else:
            named = operator.subject if isinstance(operator, Reader) and options.folder else ""
        if str(registry) in named:
            raise VersionError(
                f"{operator.kind} is given {named}, which is inside the version; name "
                "data from the working directory or by an sp.param, not from __file__"
            )
