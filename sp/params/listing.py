"""The parameters that a script's source declares. None of it is run."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Listed(NamedTuple):
    """Each part as it is written, or the constant that it names."""

    name: str
    type: str | None
    #: `None` for a required parameter.
    default: str | None
    choices: str | None
    help: str
    secret: bool


def listed(modules: Iterable[ast.Module]) -> list[Listed]:
    found: dict[str, Listed] = {}
    for each in (each for module in modules for each in _in_module(module)):
        if each.secret or each.name not in found:
            found[each.name] = each
    return list(found.values())


def _in_module(module: ast.Module) -> Iterator[Listed]:
    spellings, calls, constants = {"sp.param"}, [], {}
    for node in ast.walk(module):
        match node:
            case ast.Import(names):
                spellings |= {f"{a.asname}.param" for a in names if a.name == "sp"}
            case ast.ImportFrom("sp" | "sp.params", names):
                spellings |= {a.asname or "param" for a in names if a.name in ("param", "*")}
            case ast.Call(ast.Name() | ast.Attribute(ast.Name())):
                calls.append(node)
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant() | ast.List() | ast.Tuple() as value):
                constants[name] = value
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        if ast.unparse(call.func) in spellings:
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            given |= zip(["name"], call.args, strict=False)
            if "name" in given:
                yield _listed({k: constants.get(ast.unparse(v), v) for k, v in given.items()})


def _listed(given: dict[str | None, ast.expr]) -> Listed:
    texts = {key: _shown(node) for key, node in given.items()}
    secret = texts.get("secret", "False") != "False" or None in given
    default, kind = texts.get("default"), texts.get("type")
    if kind is None and isinstance(node := given.get("default"), ast.Constant):
        kind = "str" if node.value is None else type(node.value).__name__
    elif kind is None and default is None:
        kind = "str"
    default = "***" if secret and default not in (None, "None") else default
    choices = None if secret else texts.get("choices")
    return Listed(texts["name"], kind, default, choices, texts.get("help", ""), secret)


def _shown(node: ast.expr) -> str:
    match node:
        case ast.Constant(str(text)) if text:
            return text
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) if items:
            return ", ".join(map(_shown, items))
    return ast.unparse(node)
