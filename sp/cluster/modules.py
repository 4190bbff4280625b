"""The modules beside the script, which go along as text, since another machine may lack them.

A worker that Ray starts again so has the driver's code, even if the files have been edited since.
"""

import os
import sys
from contextlib import suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple


class Module(NamedTuple):
    #: `None` for a package that is only a folder.
    file: str | None
    source: bytes
    #: For a package: where its modules are.
    folders: list[str] | None


def beside_the_script() -> dict[str, Module]:
    """Those that have been imported, from the script's folder or the working one."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    roots = {Path.cwd(), Path(script or "script").resolve().parent}
    found: dict[str, Module] = {}
    for name, module in sorted(sys.modules.copy().items()):
        parent = name.rpartition(".")[0]
        if name in ("sp", "__main__") or (parent and parent not in found):
            continue
        with suppress(AttributeError, OSError):  # Not a module from a file.
            spec = object.__getattribute__(module, "__spec__")  # Which wakes no lazy module.
            file, folders = spec.origin, spec.submodule_search_locations
            places = list(folders or [file]) if spec.name == name else []
            is_local = any(each and Path(each).resolve().parent in roots for each in places)
            if places and (parent or is_local) and (file is None or file.endswith(".py")):
                source = Path(file).read_bytes() if file else b""
                found[name] = Module(file, source, folders and list(map(os.fspath, folders)))
    return found


class Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Each keeps its path, for tracebacks and for the files that it looks for beside itself."""

    def __init__(self, modules: dict[str, Module]) -> None:
        self._modules = modules
        self._sources = {each.file: each.source for each in modules.values()}

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if (module := self._modules.get(name)) is None:
            return None
        if module.file is not None:
            return spec_from_file_location(
                name, module.file, loader=self, submodule_search_locations=module.folders
            )
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = module.folders
        return spec

    def get_filename(self, name: str) -> str:
        return str(self._modules[name].file)

    def get_data(self, path: str) -> bytes:
        return self._sources[path] if path in self._sources else Path(path).read_bytes()

    def get_resource_reader(self, name: str) -> Any:
        return SourceFileLoader(name, self.get_filename(name)).get_resource_reader(name)
