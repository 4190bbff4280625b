"""The local modules and the files that a script's source names. None of it is run."""

from __future__ import annotations

import ast
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

from sp.errors import VersionError
from sp.versions.paths import Paths


class Source:
    """`root` is the working directory, or the script's folder if that lies elsewhere."""

    def __init__(self, script: Path, root: Path | None = None) -> None:
        self.script = script.resolve()
        is_here = self.script.is_relative_to(Path.cwd())
        self.root = root or (Path.cwd() if is_here else self.script.parent)
        self.modules: dict[Path, ast.Module] = {}
        #: What modules name by way of `__file__`, and what they open from the working directory.
        self.beside: set[Path] = set()
        self.searches: set[tuple[Path, str]] = set()
        self.opened: set[Path] = set()
        #: Those of the folders searched in which a module was found.
        self.import_paths = [self.script.parent]
        # With those of PYTHONPATH and of editable installs.
        given = [each for each in sys.path if not each.startswith(sysconfig.get_path("stdlib"))]
        self.searched = [self.script.parent, *(Path(each).resolve() for each in given), self.root]
        self._added: set[Path] = set()
        self.add(self.script)

    def add(self, module: Path) -> None:
        """With all that it imports."""
        waiting = [module]
        while waiting:
            if (path := waiting.pop()) not in self.modules:
                waiting += self._read(path)

    def _read(self, path: Path) -> list[Path]:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = self.modules[path] = ast.parse(path.read_bytes(), path)
        except (SyntaxError, ValueError) as error:
            raise VersionError(f"{path} is not valid Python: {error}") from None
        paths = Paths(path, tree)
        self.beside |= paths.beside
        self.searches |= paths.searches
        self.opened |= paths.opened
        self._added.update(paths.import_paths)
        self.searched += [each for each in paths.import_paths if each not in self.searched]
        return [found for node in ast.walk(tree) for found in self._imported(node, path)]

    def _imported(self, node: ast.AST, by: Path) -> Iterator[Path]:
        match node:
            case ast.Import(names):
                for alias in names:
                    yield from self._find(alias.name)
            case ast.ImportFrom(module, names, level) if level <= len(by.parents):
                package = by.parents[level - 1] if level else None
                for alias in names:
                    dotted = f"{module}.{alias.name}" if module else alias.name
                    yield from _along(package, dotted) if package else self._find(dotted)
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(dotted)), *_],
            ):
                yield from self._find(dotted)

    def _find(self, dotted: str) -> list[Path]:
        if dotted.partition(".")[0] in ("sp", "", *sys.builtin_module_names):
            return []
        for folder in self.searched:
            is_local = folder.is_relative_to(self.root) or folder in self._added
            if (
                is_local
                and "site-packages" not in folder.parts
                and (found := list(_along(folder, dotted)))
            ):
                self.import_paths += [folder] * (folder not in self.import_paths)
                return found
        return []


def _along(folder: Path, dotted: str) -> Iterator[Path]:
    """The file of each package on the way, and the module's."""
    for part in dotted.split("."):
        folder = folder / part
        if (package := folder / "__init__.py").is_file():
            yield package
        elif (module := folder.parent / f"{part}.py").is_file():
            yield module
            return
