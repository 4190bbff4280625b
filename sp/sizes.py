"""The memory that a value takes."""

import sys
from collections import deque
from collections.abc import Collection
from itertools import islice
from typing import Any

_SAMPLE = 3


def live_size(value: Any, depth: int = 4) -> int:
    """Roughly the bytes that a value takes, from a few of its items."""
    size = sys.getsizeof(value)
    if isinstance(value, dict):
        items: Collection[Any] = value.values()
    elif isinstance(value, list | tuple | set | frozenset | deque):
        items = value
    elif fields := getattr(value, "__struct_fields__", None):
        items = [getattr(value, field) for field in fields]
    else:
        items = (
            [vars(value)]
            if hasattr(value, "__dataclass_fields__") and hasattr(value, "__dict__")
            else ()
        )
    if not (items and depth):
        return size
    sample = list(islice(items, 2 * _SAMPLE if len(items) <= 2 * _SAMPLE else _SAMPLE))
    return size + sum(live_size(item, depth - 1) for item in sample) * len(items) // len(sample)
