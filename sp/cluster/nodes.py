"""The nodes that differ when a run has workers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from sp.cluster.homes import DRIVER
from sp.cluster.news import Standing
from sp.cluster.routes import Deal, Teammates, ThroughFront
from sp.context import Emit
from sp.engine.node import Node
from sp.engine.reader_node import ReaderNode, send_batch
from sp.engine.step_node import StepNode
from sp.pipeline import Operator
from sp.protocols import Batch, Reader

if TYPE_CHECKING:
    from sp.cluster.driver import Driver
    from sp.cluster.member import Member
    from sp.cluster.worker import Worker

#: The channel of a step's state changes from outside, beside those of its inputs.
STATE = "state"


class SharedStep(StepNode):
    """One member's copy. Event time moves on all copies in the same round, to the latest proposed.

    A row is judged against that time a round before it is delivered, so it is never too late.
    """

    engine: Member

    def open(self) -> None:
        spot = self.engine.spots[self.name]
        self.homes = self.engine.homes_of(spot)
        self.proposed: int | None = None
        self.has_fired_all = False
        super().open()
        if isinstance(route := self.engine.routes.get((self.name, 0)), ThroughFront):
            self.front = self.operator.front(Teammates(route))

    @property
    def held(self) -> int:
        """Only the driver's sum means anything, since a worker counts from its own start."""
        return super().held if self.engine.member == DRIVER else 0

    def advance(self, time: int) -> None:
        self.proposed = max(time, time if self.proposed is None else self.proposed)

    def standing(self) -> Standing:
        times = (self.proposed, self.event_time) if self.operator.sets_event_time else ()
        proposed = max((time for time in times if time is not None), default=None)
        return Standing(
            self.ended,
            self.released,
            self.is_holding,
            self.is_waiting,
            proposed,
            self.has_fired_all,
        )

    def agree(self, standing: Standing | None) -> None:
        if standing and standing.proposed is not None:
            self.reach(standing.proposed)

    def may_end(self) -> bool:
        """The last timers take each copy's event time to its own end, and they must agree first."""
        self.has_fired_all = True
        agreed = self.engine.board.at(self.name, None, 1)
        return not self.operator.sets_event_time or bool(agreed and agreed.has_fired_all)


class DriversStep(SharedStep):
    """The driver's copy, through which the outside reaches every worker's state."""

    engine: Driver

    def read_state(self, key: Hashable) -> bytes | None:
        self.own_state()
        if (home := self.homes.of(key)) == DRIVER:
            return super().read_state(key)
        return self.engine.read_state(home, self.name, key)

    def some_keys(self, limit: int) -> list[Hashable]:
        return self.engine.some_keys(self.name, limit) or super().some_keys(limit)

    def change_state(self, key: Hashable, packed: bytes | None) -> None:
        self.engine.drain()  # Or it would overtake what was published before it.
        self.engine.post(self.homes.of(key), (self.name, STATE), (key, packed), 1)
        self.engine.drain()


class Absent(Node[Operator]):
    """On a worker, what only the driver runs."""

    def open(self) -> None:
        pass

    def receiver(self, index: int) -> Emit:
        return _never


def _never(data: Any, md: Any) -> None:
    raise AssertionError("rows for the driver were kept on a worker")


class Dealer(ReaderNode):
    """On the driver, a reader whose batches the workers decode."""

    engine: Member

    def open(self) -> None:
        self.operator.packs = True
        super().open()

    def send(self, batch: Batch) -> None:
        if batch.data is None:
            super().send(batch)
        else:
            cast(Deal, self.engine.routes[self.name, 0]).add(batch._replace(position=None), 1)


class Unpacker(Node[Reader]):
    def open(self) -> None:
        self.emit = self.edges[None].sender()
        self._unpack: Any = self.operator.unpacker()

    def take(self, dealt: Batch) -> None:
        with self.blamed("reading"):
            found = list(self._unpack(dealt.data)) if dealt.is_packed else [dealt]
        for batch in found:
            send_batch(self, self.emit, batch)


class DealtPieces(Deal):
    def deliver(self, sender: int, item: Any) -> None:
        self.node.take(item)  # type: ignore[attr-defined]


class ReaderReport(NamedTuple):
    #: The positions that have changed. `None` forgets a partition.
    moved: dict[str, Any]
    lag: int | None
    is_down: bool
    progress: float | None
    ended: bool


class Share(ReaderNode):
    """On a worker, a reader of some partitions. The driver keeps the positions."""

    engine: Worker

    def open(self) -> None:
        self.share = self.engine.member - 1, self.engine.members - 1
        self.resumed, self._reported = self.engine.job.readers[self.name]
        super().open()

    def _load_positions(self) -> dict[str, Any]:
        return dict(self._reported)

    def report(self) -> ReaderReport:
        positions, before = self.positions, self._reported
        moved = {name: at for name, at in positions.items() if before.get(name) != at}
        moved |= dict.fromkeys(before.keys() - positions.keys())
        self._reported = dict(positions)
        lag = 0 if self.ended else self.lag()
        return ReaderReport(moved, lag, self.is_down, self.operator.progress(), self.ended)


class Shares(ReaderNode):
    """On the driver, all workers' shares of a reader. It reads nothing itself."""

    reports: tuple[ReaderReport, ...] = ()

    def open(self) -> None:
        self.operator = _Unopened(self.operator, self)
        self.open_positions()

    @property
    def polled(self) -> bool:
        return False

    @property
    def is_down(self) -> bool:
        return any(report.is_down for report in self.reports)

    def hear(self, reports: tuple[ReaderReport, ...]) -> None:
        self.reports = reports
        for report in reports:
            self.relocate(report.moved)
        if all(report.ended for report in reports):
            self.end()

    def lag(self) -> int | None:
        lags = [report.lag for report in self.reports]
        return None if None in lags or not lags else sum(filter(None, lags))

    def acknowledge(self) -> None:
        """The workers do, once they are told of the commit."""

    @property
    def has_read_all(self) -> bool:
        return bool(self.reports) and self.ended and self.operator.bounded


class _Unopened(Reader):
    def __init__(self, reader: Reader, node: Shares) -> None:
        self.bounded, self.name, self._kind, self._node = (
            reader.bounded,
            node.name,
            reader.kind,
            node,
        )

    @property
    def kind(self) -> str:
        return self._kind

    def progress(self) -> float | None:
        shares = [1.0 if each.ended else each.progress for each in self._node.reports]
        return sum(filter(None, shares)) / len(shares) if shares else None
