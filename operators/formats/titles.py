"""Telling a title from the header under it, in CSV and in a sheet."""

import re
from collections import Counter
from collections.abc import Sequence

from sp.errors import DataError
from sp.operators.options import whole

#: How many rows are looked at.
LOOK_AHEAD = 20
ADVICE = "if a title is above the header, skip_rows= passes over it"
_MOST_TITLES = 5
_is_figure = re.compile(r"[-+]?[0-9][-+0-9.,:/ T]*").fullmatch


def check_skip_rows(skip_rows: int | None) -> None:
    if skip_rows is not None:
        whole(skip_rows, "skip_rows", 0)


def count(rows: Sequence[Sequence[str]]) -> int:
    """How many first rows are surely not of the table, given the filled cells of each.

    Those are a few lone cells and then an empty row, above names that have values under them.
    """
    first = next((at for at, cells in enumerate(rows) if len(cells) > 1), 0)
    if not first or rows[first - 1] or sum(map(bool, rows[:first])) > _MOST_TITLES:
        return 0
    below = next(filter(None, rows[first + 1 :]), ())
    return first if len(below) > 1 and not any(map(_is_figure, rows[first])) else 0


def remark(rows: int) -> str:
    return f"the {rows} rows above the header are passed over as a title; skip_rows= sets how many"


def check_names(names: Sequence[str], required: Sequence[str]) -> None:
    for name, uses in Counter(names).items():
        if uses > 1:
            problem = f"two columns named {name!r}" if name else "several columns with no name"
            raise DataError(
                f"the header has {problem}; {ADVICE}, and header=False with columns= gives names"
            )
    if missing := [name for name in required if name not in names]:
        raise DataError(f"the schema has {missing}, but the header has {list(names)}; {ADVICE}")
