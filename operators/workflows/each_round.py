"""A node in which branches of a loop's body meet: it is called once a round, on all of them."""

from collections.abc import Callable
from typing import Any

from sp.context import Metadata
from sp.operators.workflows.backlog import Backlog
from sp.operators.workflows.gathered import joined
from sp.operators.workflows.parcel import DATA, Cell, Parcel, rows_in, values_of
from sp.operators.workflows.repeatedly import Repeatedly
from sp.operators.workflows.station import Station


class EachRound(Repeatedly):
    """The loop resumes its steps in their order, so by then every branch has given all."""

    def __init__(
        self,
        station: Station,
        streams: set[int],
        stamped: Callable[[int, Metadata], Metadata],
        fingerprint: Callable[[], dict[str, str]],
        appends: bool,
    ) -> None:
        super().__init__(station, {0}, stamped, fingerprint, appends)
        self._branches, self._arrived = streams, Backlog(station.ctx)

    def take(self, index: int, data: Any, md: Metadata) -> None:
        if isinstance(data, Parcel):
            cells = self._station.picked(index, data)
            self._ctx.counts.rows_in += rows_in(cells)
            values = values_of(cells)
        else:
            values = {self._station.sources[index].key or DATA: data}
        self._arrived.push((index, values), md, 1)
        self._ctx.call_again()

    def resume(self) -> None:
        super().resume()
        if not self._arrived or self._ctx.is_terminated:
            return
        inputs, parts = self._station.inputs, {i: dict[str, list[Any]]() for i in self._branches}
        while self._arrived:
            (index, values), md = self._arrived.pop()
            for key, value in values.items():
                parts[index].setdefault(key, []).append(value)
        for index, given in parts.items():
            inputs[index] = {
                key: Cell.of(some[0] if len(some) == 1 else joined(some))
                for key, some in (given or {self._station.sources[index].key or DATA: []}).items()
            }
        self._call(0, inputs[0], md, is_input=False)
        for index in self._branches:
            inputs.pop(index, None)

    def on_checkpoint(self) -> None:
        super().on_checkpoint()
        if self._ctx.durable:
            self._arrived.save()
