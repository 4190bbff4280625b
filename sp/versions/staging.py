"""Running a version: production carries on from the script's state, and all else keeps apart."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path

from sp.engine.graph import Vertex
from sp.engine.options import Options
from sp.errors import VersionError
from sp.params import values
from sp.runs import origin
from sp.runs.start import RunOptions
from sp.storage.folder import has_state
from sp.versions import outputs
from sp.versions.records import Index, Move, Place
from sp.versions.registry import NAME, Registry

REFERENCE = re.compile(rf"({NAME})@(\w+)")
log = logging.getLogger("sp")


class Staged(origin.Origin):
    """A verified version, in a stage if it has a `move`."""

    def __init__(self, registry: Registry, index: Index, number: int, move: Move | None) -> None:
        self.registry, self.index, self.number, self.move = registry, index, number, move
        self.recorded, self.files = registry.verified(index, number), registry.folder(number)
        self.script = self.files / self.recorded.script
        self.version, self.stage = f"{registry.name}@{number}", move.stage if move else None
        self.suffix = "" if self.stage == "production" else f"@{self.stage or number}"
        self.place = index.places.get(move.stage) if move else None
        #: The stage's last folder, and the value of `--checkpoint`.
        self.folder = registry.located(self.place.folder) if self.place else None
        self.flag = (
            str(flag)
            if (flag := registry.located(self.place.flag if self.place else None))
            else None
        )
        self.same_outputs = bool(move and move.same_outputs)
        self._is_first_run = True

    @classmethod
    def of(cls, name: str, label: str) -> Staged:
        index = (registry := Registry(name)).index()
        promoted = index.promoted(label)
        return cls(
            registry, index, registry.number(index, label), promoted[-1] if promoted else None
        )

    def params(self) -> dict[str, values.Given]:
        given = self.move.params if self.move else {}
        return {name: values.Given(text, f"the stage {self.stage}") for name, text in given.items()}

    def enter(self) -> None:
        """From now on this process's runs are the version's, and so are its local modules."""
        origin.current = self
        working = {Path(each).resolve() for each in ("", *self.recorded.import_paths)}
        others = [each for each in sys.path if Path(each).resolve() not in working]
        sys.path[:] = [*(str(self.files / each) for each in self.recorded.import_paths), *others]

    def adjust(
        self, options: RunOptions, folder_of: Callable[[RunOptions], Path | None]
    ) -> RunOptions:
        adjusted: RunOptions = {**options, "name": f"{options['name']}{self.suffix}"}
        if (folder := folder_of(options)) is not None:
            if folder.name.startswith("@") and folder.name != self.suffix:
                raise VersionError(f"{folder} is not the state of {self.stage or self.version}")
            folder = self._outside(folder)
            adjusted["checkpoint"] = folder if folder.name == self.suffix else folder / self.suffix
        if self.suffix:
            adjusted.update({"backup": None, "backup_options": None, "backup_connection": None})
        elif (backup := options.get("backup")) and Path(backup).is_relative_to(self.files):
            adjusted["backup"] = self._outside(Path(backup))
        return adjusted

    def _outside(self, path: Path) -> Path:
        """A path that was made from `__file__` means what it does in the working copy."""
        if not path.is_relative_to(self.files):
            return path
        return (self.registry.directory / path.relative_to(self.files)).resolve()

    def admit(self, vertices: list[Vertex], options: Options) -> None:
        if options.test:
            return
        outputs.refuse_inside(self.registry.path, vertices, options)
        self.refuse_shared(vertices, self.index.outputs)
        if self._is_first_run and self.place and not (options.fresh or options.is_a_look):
            here = self.place_of(options)
            has_moved = (here.directory, here.flag) != (self.place.directory, self.place.flag)
            if has_moved and (problem := self.state_left(self.folder, options)):
                raise VersionError(f"{problem}. Name that with --checkpoint, or start --fresh")
        if self.suffix and options.folder:
            options.folder.parent.mkdir(0o700, parents=True, exist_ok=True)

    def refuse_shared(self, vertices: list[Vertex], taken: list[str]) -> None:
        if self.suffix and not self.same_outputs:
            # With no parameter of its own, it writes wherever it would in production.
            taken = taken if values.supplied else outputs.of(vertices)
            outputs.refuse_shared(self.stage or str(self.version), vertices, taken)

    def state_left(self, before: Path | None, options: Options) -> str | None:
        """Says so if the run would start empty, although the stage has state."""
        if not has_state(before) or has_state(options.folder):
            return None
        now = f"start empty in {options.folder}" if options.folder else "keep no state"
        return f"{self.version} would {now}, but the state of {self.stage} is in {before}"

    def place_of(self, options: Options) -> Place:
        return Place(
            *map(self.registry.stored, (self.registry.directory, self.flag, options.folder))
        )

    def started(self, vertices: list[Vertex], options: Options) -> None:
        if options.test:
            return
        log.info("running %s%s", self.version, f" as {self.stage}" if self.stage else "")
        places = {}
        if self.move and self._is_first_run and options.folder:
            places[self.move.stage] = self.place_of(options)
        self._is_first_run = False
        written = [] if self.suffix else outputs.of(vertices)
        if places.items() <= self.index.places.items() and {*written} <= {*self.index.outputs}:
            return
        try:
            with self.registry.changing() as self.index:
                self.index.places.update(places)
                self.index.outputs = outputs.latest(self.index.outputs, written)
        except OSError as error:  # As in an image that cannot be written to.
            log.warning("the registry cannot note where %s runs: %s", self.stage, error)


def parsed(reference: str) -> tuple[str, str]:
    if not (found := REFERENCE.fullmatch(reference)):
        raise VersionError(f"{reference!r} is no version, as app@3, app@latest or app@staging is")
    return found[1], found[2]


def folder_of_stage(name: str, stage: str) -> Path:
    index = (registry := Registry(name)).index()
    registry.number(index, stage)
    place = next((place for each, place in index.places.items() if each == stage), None)
    if (folder := registry.located(place.folder if place else None)) is None:
        raise VersionError(f"{name}@{stage} is not a stage that keeps state; name the folder")
    return folder
