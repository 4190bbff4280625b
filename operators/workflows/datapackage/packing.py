"""`sp.link(datapackage=True)`."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from sp.context import StepContext
from sp.errors import ConnectorError, DataError
from sp.operators.workflows.data_object import DataObject
from sp.operators.workflows.gathering_step import GatheringStep
from sp.operators.workflows.tools import products
from sp.operators.workflows.tools.staging import paths_in

#: The property that tells a descriptor of ours, which may be replaced, from anybody else's.
_MAKER = "sp:step"
#: Frictionless takes such a path for one that leaves the folder.
_UNSAFE = re.compile(r"^~|\$|%.+%|\.\./")


class Pack(GatheringStep):
    kind = "link.datapackage"
    takes_any_output = stands_alone = False

    def open(self, ctx: StepContext) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="sp-package-") if ctx.is_look else None
        super().open(ctx)

    def call(self, data: DataObject) -> None:
        paths: list[Path] = []
        for value in data.get_upstream_data().values():
            if (found := paths_in(value)) is None:
                raise DataError(
                    f"datapackage=True takes files, as pathlib.Path records, not {value!r:.80}"
                )
            paths += found
        tables = [path for path in paths if path.suffix.lower() == ".csv"]
        others = [path for path in paths if path.suffix.lower() != ".csv"]
        data.add([self._pack(tables), *others] if tables else others)

    def _pack(self, given: list[Path]) -> Path:
        tables = list(dict.fromkeys(path.resolve() for path in given))
        folder = Path(os.path.commonpath([path.parent for path in tables]))
        names: set[str] = set()
        resources = [_resource(path, folder, names) for path in tables]
        scenario, name = self.ctx.scenario, "datapackage.json"
        if scenario and scenario not in folder.parts:
            name = f"{re.sub(r'[^-+=,() 0-9A-Za-z_]', '_', scenario)}.{name}"
        if self._scratch:
            folder = _copied(tables, folder, Path(tempfile.mkdtemp(dir=self._scratch.name)))
        descriptor = {"profile": "tabular-data-package", _MAKER: self.ctx.first_name}
        self._write(folder / name, {**descriptor, "resources": resources})
        return folder / name

    def _write(self, target: Path, descriptor: dict[str, Any]) -> None:
        if target.exists() and (maker := _maker_of(target)) != self.ctx.first_name:
            whose = "another program" if maker is None else f"the step {maker!r}"
            raise ConnectorError(
                f"{target} was written by {whose}; remove it, or put these CSV files in a folder "
                "of their own"
            )
        draft = target.with_name(f".{target.name}.new")
        try:
            draft.write_text(json.dumps(descriptor, indent=2, ensure_ascii=False), "utf-8")
            products.sync([draft])
            draft.replace(target)
            products.sync([target])
        except OSError as error:
            raise ConnectorError(f"cannot write {target}: {error.strerror}") from None

    def fingerprint(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        super().close()
        if self._scratch:
            self._scratch.cleanup()


def _resource(path: Path, folder: Path, taken: set[str]) -> dict[str, Any]:
    from sp.operators.workflows.datapackage.describing import described  # It loads Polars.

    relative = path.relative_to(folder)
    if _UNSAFE.search(relative.as_posix()):
        raise DataError(f"a data package cannot name {relative}; rename it without ~, $, % or ..")
    name = plain = re.sub(r"[^a-z0-9._-]+", "-", str(relative.with_suffix("")).lower())
    number = 1
    while name in taken:
        name = f"{plain}-{(number := number + 1)}"
    taken.add(name)
    return {"name": name, "path": relative.as_posix(), **described(path)}


def _maker_of(descriptor: Path) -> Any:
    try:
        return json.loads(descriptor.read_bytes()).get(_MAKER)
    except (ValueError, AttributeError, RecursionError):
        return None


def _copied(tables: list[Path], folder: Path, scratch: Path) -> Path:
    """A look writes nothing beside the files."""
    for path in tables:
        (copy := scratch / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return scratch
