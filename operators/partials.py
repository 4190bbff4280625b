"""Partial results of some rows, which merge into those of more."""

from collections.abc import Callable, Iterable
from typing import Any

#: What merges in constant time. Its first item is how many rows it stands for in `held`.
Small = tuple[Any, ...]
#: The small part, and counts of values, which can also be taken away again.
Partial = tuple[Small, tuple[dict[Any, int], ...]]
Merge = Callable[[Small, Small], Small]


def absorb(merge: Merge, total: Partial, more: Partial) -> Partial:
    """Both together. The bags of `total` are changed in place."""
    if total[1]:
        count_in(total[1], more[1], 1)
    return merge(total[0], more[0]), total[1]


def total_of(merge: Merge, partials: Iterable[Partial]) -> Partial | None:
    """All together, changing none."""
    total = None
    for small, bags in partials:
        own = (small, tuple(map(dict, bags))) if total is None else None
        total = own or absorb(merge, total, (small, bags))  # type: ignore[arg-type]
    return total


def count_in(bags: Iterable[dict[Any, int]], more: Iterable[dict[Any, int]], sign: int) -> None:
    for bag, other in zip(bags, more, strict=True):
        for value, count in other.items():
            if left := bag.get(value, 0) + sign * count:
                bag[value] = left
            else:
                del bag[value]
