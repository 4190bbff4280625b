"""Where every record went."""

from collections.abc import Iterator, Mapping

COUNTS = ("rows_in", "rows_out", "filtered", "late", "rejected", "held", "ahead")


class Counts:
    """One operator's rows since the checkpoint folder was made."""

    __slots__ = COUNTS
    rows_in: int
    rows_out: int
    filtered: int
    late: int
    rejected: int
    held: int
    #: Rows so far ahead of the clock that they did not move event time. They are also processed.
    ahead: int

    def __init__(self, **counts: int) -> None:
        for name in COUNTS:
            setattr(self, name, counts.get(name, 0))

    @property
    def processed(self) -> int:
        return self.rows_in - self.filtered - self.late - self.rejected - self.held

    def as_dict(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in COUNTS}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Counts) and self.as_dict() == other.as_dict()

    def __repr__(self) -> str:
        return f"Counts({', '.join(f'{name}={n}' for name, n in self.as_dict().items())})"


class Report(Mapping[str, Counts]):
    """The counts of each operator by name, from readers to writers. Prints as a table."""

    def __init__(self, counts: dict[str, Counts]) -> None:
        self._counts = counts

    def __getitem__(self, name: str) -> Counts:
        if name not in self._counts:
            raise KeyError(f"no step is named {name!r}; the run has {', '.join(self._counts)}")
        return self._counts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        shown = [
            column
            for column in COUNTS
            if column not in ("late", "held", "ahead")
            or any(getattr(c, column) for c in self.values())
        ]
        rows = [["step", *(column.removeprefix("rows_") for column in shown)]]
        rows += [[name, *(f"{getattr(c, col):,}" for col in shown)] for name, c in self.items()]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
        )
