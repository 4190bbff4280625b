"""How values go from node to node: wrapped, so that no fan-out takes them for records to copy."""

from collections.abc import Callable
from typing import Any

from sp import batches
from sp.context import ABSENT
from sp.operators.workflows.shelf import Columns, Stored
from sp.scenarios import own_copy

DATA = "data"
#: The output that carries parcels. Only nodes and tools are wired to it.
EVERY_KEY = "(every key)"


class Cell:
    """One value, shared by its consumers, and so freed when the last lets go."""

    def __init__(self, value: Any, rows: int, load: Callable[[], Any] | None = None) -> None:
        self._value, self.rows, self._load = value, rows, load
        #: Its copy in the checkpoint folder.
        self.stored: Stored | None = None
        self.columns: Columns = {}

    @classmethod
    def of(cls, value: Any) -> "Cell":
        return cls(value, 0 if value is None else batches.count(value))

    @property
    def value(self) -> Any:
        if self._value is ABSENT and self._load:
            self._value, self._load = self._load(), None
        return self._value

    def __deepcopy__(self, memo: object) -> "Cell":
        """A scenario's own, whose value is copied only if it is asked for."""
        cell = Cell(ABSENT, self.rows, lambda: own_copy(self.value))
        cell.stored, cell.columns = self.stored, self.columns
        return cell


Cells = dict[str, Cell]


class Parcel:
    """All that one call of a node added. `edition` tells the call from any other."""

    def __init__(self, cells: Cells, edition: str | None = None) -> None:
        self.cells, self.edition = cells, edition

    def __repr__(self) -> str:
        return f"<keys {', '.join(map(repr, self.cells))}>"


def rows_in(cells: Cells) -> int:
    return sum(cell.rows for cell in cells.values())


def values_of(cells: Cells) -> dict[str, Any]:
    return {key: cell.value for key, cell in cells.items()}
