"""Expressions as the parser leaves them. Equal expressions are equal values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

#: A field, then the fields inside it.
Path = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    path: Path

    def __str__(self) -> str:
        # One that stands for an aggregate starts with its number, after a NUL.
        return ".".join(name for name in self.path if name[:1] != "\0")


@dataclass(frozen=True)
class Value:
    value: Any = field(compare=False)
    #: Tells 1 from 1.0 and from TRUE.
    text: str

    @classmethod
    def of(cls, value: Any) -> "Value":
        return cls(value, repr(value))

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Call:
    """A function, an operator or an aggregate."""

    name: str
    arguments: tuple["Tree", ...]

    def __str__(self) -> str:
        if len(self.arguments) == 2 and not self.name[0].isalpha():
            return "({} {name} {})".format(*self.arguments, name=self.name)
        return f"{self.name}({', '.join(map(str, self.arguments))})"


Tree = Column | Value | Call
NULL, TRUE = Value.of(None), Value.of(True)
#: A column that is given to one of these is expected to be missing at times.
_NULL_AWARE = ("is null", "coalesce", "ifnull")


def call(name: str, *arguments: Tree) -> Call:
    return Call(name, arguments)


def walk(trees: Iterable[Tree]) -> Iterator[Tree]:
    for tree in trees:
        yield tree
        if isinstance(tree, Call):
            yield from walk(tree.arguments)


def replace(tree: Tree, substitute: Callable[[Tree], Tree | None]) -> Tree:
    """The tree with its outermost parts that have a substitute exchanged for it."""
    if (other := substitute(tree)) is not None:
        return other
    if isinstance(tree, Call):
        return Call(tree.name, tuple(replace(each, substitute) for each in tree.arguments))
    return tree


def paths(trees: Iterable[Tree]) -> list[Path]:
    return list(dict.fromkeys(each.path for each in walk(trees) if isinstance(each, Column)))


def optional_paths(trees: Iterable[Tree]) -> set[Path]:
    calls = (each for each in walk(trees) if isinstance(each, Call) and each.name in _NULL_AWARE)
    return {each.path for found in calls for each in found.arguments if isinstance(each, Column)}
