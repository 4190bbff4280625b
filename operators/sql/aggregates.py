"""Aggregates, each made of parts that can be worked out for some rows and merged with the rest."""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable
from decimal import Context, Decimal
from itertools import accumulate
from typing import Any, NamedTuple

from sp.operators.sql.tree import Call, Tree, walk

#: Python's own context would round a sum to 28 digits.
_EXACT = Context(prec=100)
#: How often each value came. Nulls are left out, so `None` stands for NaN, which equals nothing.
Bag = dict[Any, int]
#: The count, the mean, and the sums of the squares and cubes of the differences from it.
Moments = tuple[int, float, float, float]


class Aggregate(NamedTuple):
    #: The kinds of part, of its first argument, that `finish` takes before its other arguments.
    parts: tuple[str, ...]
    finish: Callable[..., Any] | None = None
    arity: range = range(1, 2)


def _add(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if type(first) is not Decimal and type(second) is not Decimal:
        return first + second
    return (
        float(first) + float(second)
        if float in (type(first), type(second))
        else _EXACT.add(first, second)
    )


def _rank(value: Any) -> tuple[Any, ...]:
    """An order for values of any types: numbers, then the others by the name of their type."""
    return "" if isinstance(value, int | float | Decimal) else type(value).__name__, value


def _extreme(wins: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def merge(first: Any, second: Any) -> Any:
        if first is None or second is None:
            return second if first is None else first
        try:
            return second if wins(second, first) or first != first else first
        except TypeError:
            return second if wins(_rank(second), _rank(first)) else first

    return merge


def _merge_moments(first: Moments, second: Moments) -> Moments:
    """The pairwise update, which stays accurate where sums of squares would cancel."""
    (m, mean, squares, cubes), (n, other_mean, other_squares, other_cubes) = first, second
    if not (m and n):
        return first if m else second
    total, step = m + n, other_mean - mean
    return (
        total,
        mean + step * n / total,
        squares + other_squares + step * step * m * n / total,
        cubes
        + other_cubes
        + step * step * step * m * n * (m - n) / total**2
        + 3 * step * (m * other_squares - n * squares) / total,
    )


#: Merging is commutative and changes neither side. "first" and "last" are (time, row, value).
MERGES: dict[str, Callable[[Any, Any], Any]] = {
    "count": operator.add,
    "sum": _add,
    "min": _extreme(operator.lt),
    "max": _extreme(operator.gt),
    "first": _extreme(operator.lt),
    "last": _extreme(operator.gt),
    "spread": _merge_moments,
    "skew": _merge_moments,
}


def _mean(total: Any, count: int) -> Any:
    return (float(total) if isinstance(total, Decimal) else total) / count if count else None


def _variance(freedom: int, then: Callable[[float], float] = float) -> Aggregate:
    def finish(moments: Moments) -> float | None:
        return then(moments[2] / (moments[0] - freedom)) if moments[0] > freedom else None

    return Aggregate(("spread",), finish)


def _skewness(moments: Moments) -> float | None:
    """Of the population: the Fisher-Pearson coefficient."""
    count, _, squares, cubes = moments
    return math.sqrt(count) * cubes / squares / math.sqrt(squares) if squares else None


def _in_order(bag: Bag) -> list[Any]:
    values = [value for value in bag if value is not None]
    try:
        values.sort()
    except TypeError:
        values.sort(key=_rank)
    return [*values, None] if None in bag else values


def _nth(bag: Bag, *places: int) -> list[Any]:
    values = _in_order(bag)
    ends = list(accumulate(map(bag.__getitem__, values)))
    return [_shown(values[bisect_right(ends, place)]) for place in places]


def _shown(value: Any) -> Any:
    return math.nan if value is None else value


def _quantile(bag: Bag, share: float = 0.5) -> Any:
    if not bag:
        return None
    place = share * (sum(bag.values()) - 1)
    low, high = _nth(bag, math.floor(place), math.ceil(place))
    if isinstance(low, int | Decimal | float):
        low, high = float(low), float(high)
    return low if low == high else low + (high - low) * (place % 1)


def _discrete_quantile(bag: Bag, share: float) -> Any:
    return _nth(bag, max(math.ceil(share * sum(bag.values()) - 1e-9) - 1, 0))[0] if bag else None


def _histogram(bag: Bag) -> list[dict[str, Any]]:
    return [{"value": _shown(value), "count": bag[value]} for value in _in_order(bag)]


def _chosen(found: tuple[int, int, Any] | None) -> Any:
    return found and found[2]


_TWO = range(2, 3)
AGGREGATES = {
    "count": Aggregate(("count",)),
    "count_distinct": Aggregate(("bag",), len),
    "sum": Aggregate(("sum",)),
    "avg": Aggregate(("sum", "count"), _mean),
    "min": Aggregate(("min",)),
    "max": Aggregate(("max",)),
    "first": Aggregate(("first",), _chosen),
    "last": Aggregate(("last",), _chosen),
    "variance": _variance(1),
    "var_samp": _variance(1),
    "var_pop": _variance(0),
    "stddev": _variance(1, math.sqrt),
    "stddev_samp": _variance(1, math.sqrt),
    "stddev_pop": _variance(0, math.sqrt),
    "skew_pop": Aggregate(("skew",), _skewness),
    "median": Aggregate(("numbers",), _quantile),
    "quantile": Aggregate(("numbers",), _quantile, _TWO),
    "quantile_cont": Aggregate(("numbers",), _quantile, _TWO),
    "quantile_disc": Aggregate(("bag",), _discrete_quantile, _TWO),
    "mode": Aggregate(
        ("bag",), lambda bag: _shown(max(_in_order(bag), key=bag.get)) if bag else None
    ),
    "histogram": Aggregate(("bag",), _histogram),
}


def within(trees: Iterable[Tree]) -> list[Call]:
    """The aggregates in these expressions, each once."""
    calls = (each for each in walk(trees) if isinstance(each, Call))
    return list(dict.fromkeys(each for each in calls if each.name in AGGREGATES))
