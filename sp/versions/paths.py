"""The paths that a module spells out, as in `Path(__file__).parent / "query.sql"`."""

import ast
import os
from pathlib import Path

_UNCHANGED = ("resolve", "absolute", "abspath", "realpath", "normpath", "str", "fspath")
_JOINING = ("Path", "join", "joinpath", *_UNCHANGED)


class Paths:
    def __init__(self, module: Path, tree: ast.Module) -> None:
        self._names = {"__file__": module}
        self.beside: set[Path] = set()
        self.searches: set[tuple[Path, str]] = set()
        self.opened: set[Path] = set()
        self.import_paths: list[Path] = []
        nodes = list(ast.walk(tree))
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if value and (path := self._path(value)):
                        self._names[name] = path
        for node in nodes:
            self._note(node)

    def _note(self, node: ast.AST) -> None:
        if (path := self._path(node)) and path.is_absolute():
            self.beside.add(Path(os.path.normpath(path)))
        match node:
            case ast.Call(ast.Attribute(of, "glob" | "rglob" as how), [pattern]):
                if (path := self._path(of)) and path.is_absolute() and (text := _text(pattern)):
                    self.searches.add((path, f"**/{text}" if how == "rglob" else str(text)))
            case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "path")), [*_, added]):
                if path := self._path(added):
                    self.import_paths.append(path.resolve())
            case ast.Call(ast.Name("open"), [named] | [named, ast.Constant("r" | "rb")]) | ast.Call(
                ast.Attribute(named, "read_text" | "read_bytes")
            ):
                if (path := self._path(named) or _text(named)) and not path.is_absolute():
                    self.opened.add(path)

    def _path(self, node: ast.AST) -> Path | None:
        match node:
            case ast.Name(name):
                return self._names.get(name)
            case ast.Attribute(of, "parent") | ast.Call(ast.Attribute(attr="dirname"), [of]):
                return (path := self._path(of)) and path.parent
            case ast.Subscript(ast.Attribute(of, "parents"), ast.Constant(int(up))):
                path = self._path(of)
                return path.parents[up] if path and up < len(path.parents) else None
            case ast.BinOp(left, ast.Div(), right):
                return self._path(left) and self._joined([left, right])
            case ast.Call(ast.Attribute(of, "with_name"), [name]):
                return self._joined([ast.Attribute(of, "parent"), name])
            case ast.Call(ast.Attribute(of, "with_suffix"), [ast.Constant(str(suffix))]):
                return (path := self._path(of)) and path.parent / f"{path.stem}{suffix}"
            case ast.Call(ast.Attribute(of, name), parts) if name in _JOINING:
                return self._joined([of, *parts] if self._path(of) else parts)
            case ast.Call(ast.Name(name), parts) if name in _JOINING:
                return self._joined(parts)
        return None

    def _joined(self, nodes: list[ast.expr]) -> Path | None:
        parts = [part for node in nodes if (part := self._path(node) or _text(node))]
        return Path(*parts) if parts and len(parts) == len(nodes) else None


def _text(node: ast.AST) -> Path | None:
    match node:
        case ast.Constant(str(text)) if not text.startswith("/") and "\0" not in text:
            return Path(text)
    return None
