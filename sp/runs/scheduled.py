"""The folders of a pipeline that is on a schedule, for every run of it: also for one by hand.

One that began anew would replace the output that the schedule has built up, or add to it twice. So
a scheduled run leaves its `Terms` in its folder, and a run that finds them keeps to them.
"""

from __future__ import annotations

import json
import re
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sp.disk import replacing
from sp.engine import latecomers, lookup_tables
from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.errors import CheckpointError
from sp.params import changes
from sp.protocols import Reader, Writer
from sp.runs import continuity, origin
from sp.storage.disk import damaged

FILE = "sp-schedule"


class Terms(NamedTuple):
    #: That of `sp schedule --name`, which sets its folders apart.
    name: str | None
    #: The parameters that have the run's time.
    dated: list[str]


#: If a schedule has started this process.
ordered: Terms | None = None
#: The folders of this process's runs so far, and the steps of each.
taken: dict[Path, set[str]] = {}


class Routine:
    """For one run, from the choice of its folder to its start."""

    def __init__(self, name: str, vertices: list[Vertex]) -> None:
        self._name, self._vertices = name, vertices
        self._steps = {_undated(v.name) if not v.inputs else v.name for v in vertices}
        self.default = self._numbered(1)
        self._replaced: list[str] = []

    @cached_property
    def chosen(self) -> Path | None:
        """For a run that needs no folder, and was told nothing."""
        terms = ordered or terms_in(_staged(self.default))
        if not (terms and continuity.carries_on(self._vertices, bool(terms.dated))):
            return None
        folders = map(self._numbered, count(1))
        return next(f for f in folders if taken.get(_staged(f), self._steps) == self._steps)

    def _numbered(self, number: int) -> Path:
        own = f".{ordered.name}" if ordered and ordered.name else ""
        return Path(".sp", f"{self._name}{f'-{number}' * (number > 1)}{own}").resolve()

    def prepare(self, vertices: list[Vertex], options: Options) -> None:
        """Steps are named after their paths, so one whose path has the day is new each day."""
        if options.folder is None:
            return
        taken[options.folder] = self._steps
        terms = ordered or terms_in(options.folder)
        changes.expected = frozenset(terms.dated if terms else ())
        if terms and terms.dated and not options.fresh:
            self._replaced = _follow_the_day(vertices, options)

    def admit(self, options: Options) -> None:
        """May refuse a start by hand, though not a check."""
        if ordered:
            return
        if self._replaced:
            raise CheckpointError(
                f"{self._replaced[0]!r} would be replaced with only what {options.folder} has not "
                "yet read; to make it from all of the input, say --no-checkpoint"
            )
        if not (options.folder or options.is_a_look or options.test or origin.current.suffix):
            self._refuse_beside_named()

    def _refuse_beside_named(self) -> None:
        """Nobody can tell which of the schedules with a `--name` it belongs to."""
        for other in sorted(self.default.parent.glob(f"*/{FILE}")):
            terms = terms_in(folder := other.parent)
            if terms and folder.name == f"{self._name}.{terms.name}":
                raise CheckpointError(
                    f"a schedule of {self._name!r} carries on from {folder}, and a run with no "
                    "folder could replace or repeat its output; give its folder with --checkpoint, "
                    "or say --no-checkpoint"
                )

    def started(self, options: Options) -> None:
        if ordered and options.folder and terms_in(options.folder) != ordered:
            with replacing(options.folder / FILE) as file:
                file.write(json.dumps(ordered._asdict()).encode())


def terms_in(folder: Path) -> Terms | None:
    try:
        return Terms(**json.loads((folder / FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(folder / FILE, str(error)) from None


def _staged(folder: Path) -> Path:
    return folder / origin.current.suffix


def _follow_the_day(vertices: list[Vertex], options: Options) -> list[str]:
    """Adds the upgrades that it takes. Gives the writers that will replace what they find."""
    from sp import upgrade
    from sp.engine.upgrade_plan import ROUTINE

    saved, made, replaced = latecomers.saved_in(options.folder), [], []
    gone = sorted(saved.keys() - {vertex.name for vertex in vertices})
    tables = {reader for each in vertices for table in each.tables for reader in table.readers}
    for vertex in vertices:
        step = vertex.operator
        if vertex.name in saved:
            if lookup_tables.is_read_anew(vertex, vertices):  # Its query may have the day.
                made.append(upgrade.drop(vertex.name))
        elif old := next((n for n in gone if _undated(n) == _undated(vertex.name)), None):
            gone.remove(old)
            if isinstance(step, Reader) and step.knows_files and vertex not in tables:
                made.append(upgrade.rename(old, vertex.name))  # So that no day is read twice.
            elif isinstance(step, Reader):
                made.append(upgrade.drop(old))
            elif isinstance(step, Writer) and step.stateful and step.replaces() != "never":
                replaced.append(vertex.name)
    if made:
        options.upgrades[ROUTINE] = made
    return replaced


def _undated(name: str) -> str:
    return re.sub(r"\d+", "#", name)
