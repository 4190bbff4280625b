"""`sp.table.join`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any, Literal

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.table.base import in_given_order, names
from sp.operators.table.joined import Layout
from sp.operators.table.matching import InMemory, Keys, Pairs, comparable
from sp.operators.table.pages import Pages
from sp.operators.table.pairing import HOWS, Matcher, Pairing
from sp.operators.table.positions import JoinByPosition
from sp.operators.table.spilled_matching import spilled_pairs
from sp.pipeline import Chainable, Schema

How = Literal["inner", "left", "right", "full", "outer", "cross"]
#: Each left key, and the right one that it must equal.
KeyPairs = list[tuple[str, str]]


class Join(Pairing):
    kind = "join"
    spills = True

    def __init__(
        self, keys: KeyPairs, right: Chainable, how: str, layout: Layout, name: str | None
    ) -> None:
        self._key, self._right_key = [own for own, _ in keys], [other for _, other in keys]
        super().__init__(right, self._right_key, how, layout, name)
        self.uses = [(column,) for column in layout.keys]
        self.subject = ", ".join(self._key) or how

    def shape(self) -> Mapping[str, Any]:
        # Checkpoints hold these labels.
        return {**super().shape(), "on": self._key, "right_on": self._right_key}

    def _keys(self, right: Schema) -> Keys:
        return Keys(self._key, self._right_key, right)

    def check(self, left: Schema, right: Schema) -> None:
        for name, other in zip(self._key, self._right_key, strict=True):
            if name in left and not comparable(left[name], right[other]):
                raise DataError(
                    f"the key {name!r} is {left[name]} on the left, and {other!r} is "
                    f"{right[other]} on the right; cast one of them first"
                )

    def matcher(self, right: pl.DataFrame) -> Matcher:
        return InMemory(right, self._keys(right.schema))

    def spilled(self, left: Pages, right: Pages) -> Iterator[Pairs | None]:
        return spilled_pairs(left, right, self._keys(right.schema))


def join(
    right: Chainable | Sequence[Chainable],
    key: str | Iterable[str] | None = None,
    *,
    how: How = "inner",
    right_key: str | Iterable[str] | None = None,
    by_position: bool = False,
    columns: str | Iterable[str] | None = None,
    left_columns: str | Iterable[str] | None = None,
    suffix: str = "_right",
    name: str | None = None,
) -> Chainable:
    """Join each row to every row of the bounded input `right` that has its keys.

    Rows come in the left's order, and a null key matches nothing. Rows without a match go to
    `["left"]` and `["right"]`, and `how` says which of them the main output has too. With a list,
    each input is joined in turn. `right_key` is for a right side whose names differ, and `columns`
    are the right columns to take.

    >>> names = sp.read.from_iterable([{"id": 1, "name": "one"}], name="names")
    >>> named = sp.read.from_iterable([{"id": 1}, {"id": 2}]) | sp.table.join(names, "id")
    >>> run = sp.run(named | sp.write.to_variable("a"), named["left"] | sp.write.to_variable("b"))
    >>> run.variables["a"].rows(), run.variables["b"].rows()
    ([(1, 'one')], [(2,)])
    """
    if how not in (*HOWS, "cross"):
        raise PipelineError(
            f'how={how!r} must be "inner", "left", "right", "full" or "cross"; the left rows '
            'without a match are on the output ["left"]'
        )
    keys = key_pairs(key, right_key)
    if bool(keys) + bool(by_position) + (how == "cross") != 1:
        raise PipelineError('sp.table.join takes one of key=, by_position=True and how="cross"')
    layout = layout_of(keys, how, columns, left_columns, suffix)
    kind: Callable[..., Pairing] = JoinByPosition if by_position else partial(Join, keys)
    rights: list[Any] = list(right) if isinstance(right, list | tuple) else [right]
    if len(rights) == 1:
        return kind(rights[0], how, layout, name)
    if not rights:
        raise PipelineError("sp.table.join needs an input to join")
    steps = [kind(each, how, layout, name and f"{name} {n}") for n, each in enumerate(rights, 1)]
    for step in steps:
        step.outputs = ()  # The last step's would pass for those of all.
    return reduce(or_, steps)


def key_pairs(key: Any, right_key: Any) -> KeyPairs:
    left = in_given_order(key, "key")
    right = left if right_key is None else in_given_order(right_key, "right_key")
    if len(left) != len(right):
        raise PipelineError(f"right_key={right} must name one column for each of key={left}")
    return list(dict.fromkeys(zip(left, right, strict=True)))


def layout_of(keys: KeyPairs, how: str, columns: Any, left: Any, suffix: str) -> Layout:
    wanted = None if columns is None else names(columns, "columns")
    keeps_right = how in ("right", "full", "outer")
    return Layout(dict(keys), keeps_right, wanted, names(left, "left_columns"), suffix, {})
