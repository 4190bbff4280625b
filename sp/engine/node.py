"""An operator in a run: its context, its counts and the edges that carry its batches."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from sp import batches
from sp.context import Emit, Metadata
from sp.engine import manifest, withdrawal
from sp.engine.graph import Vertex
from sp.engine.sampling import Quota, Sample
from sp.pipeline import Operator
from sp.report import Counts
from sp.scenarios import own_batch
from sp.storage.slots import Slots

if TYPE_CHECKING:
    from sp.engine.core import Engine

Kind = TypeVar("Kind", bound=Operator, covariant=True)
Branches = list[tuple["Node[Operator]", int, Emit]]


class Edge:
    """One output of a node, and the inputs that it feeds."""

    __slots__ = (
        "consumers",
        "is_unfinished",
        "quota",
        "receive",
        "rows",
        "sample",
        "source",
        "wiring",
    )

    def __init__(self, source: Node[Operator]) -> None:
        self.source = source
        self.consumers: list[tuple[Node[Operator], int]] = []
        self.rows = 0
        #: Whether rows are missing, so that no writer may take what it got for the whole.
        self.is_unfinished = False
        test = source.engine.options.test
        self.sample = test and Sample(test.rows)
        self.quota: Quota | None = None
        #: For a watch: the branches, what leads to them, and what puts another in its place.
        self.wiring: tuple[Branches, Emit, Callable[[Emit], None]] | None = None

    def sender(self) -> Emit:
        """The function that sends a batch. The consumers must be open."""
        branches = [(node, index, node.inlet(index)) for node, index in self.consumers]
        receive = joined(branches)
        if self.sample:
            receive = self.sample.before(receive)
        if self.quota:
            receive = self.quota.before(receive, self)
        self.receive = receive
        singles, count = batches.SINGLES, batches.count

        def send(data: Any, md: Metadata) -> None:
            self.rows += 1 if type(data) in singles else count(data)
            try:
                receive(data, md)
            except Exception as error:
                self.on_raise(error, data, md)

        def divert(other: Emit) -> None:
            nonlocal receive
            self.receive = receive = other

        self.wiring = branches, receive, divert
        return send

    def on_raise(self, error: Exception, data: Any, md: Metadata) -> None:
        node, index = self.consumers[0]
        node.on_raise(error, data, md, index)


def joined(branches: Branches) -> Emit:
    if len(branches) == 1:
        return branches[0][2]

    def receive_all(data: Any, md: Metadata) -> None:
        for remaining, (node, index, receive) in enumerate(branches, 1 - len(branches)):
            own_data, own_md = (batches.snapshot(data), dict(md)) if remaining else (data, md)
            try:
                receive(own_data, own_md)
            except Exception as error:
                node.on_raise(error, own_data, own_md, index)

    return receive_all


class Node(Generic[Kind]):
    def __init__(self, engine: Engine, vertex: Vertex, entry: manifest.Entry) -> None:
        self.engine, self.vertex, self.entry = engine, vertex, entry
        self.operator = cast(Kind, copy.copy(vertex.operator))
        self.name, self.run_name = vertex.name, engine.options.name
        self.stage_suffix = engine.options.stage_suffix
        self.scenario = vertex.scenario
        self.first_name: str = entry["first name"]
        self.identity, self.fresh = engine.folder.identity, engine.options.fresh
        self.discarded_identity = engine.folder.discarded_identity
        self.durable, self.bounded = engine.durable, engine.bounded
        self.is_test = engine.options.test is not None
        self.is_look = self.is_test or engine.options.is_pulled
        self.resumed = "counts" in entry
        self.log = logging.getLogger(f"sp.{self.operator.kind}")
        self.counts = Counts(**entry.get("counts", {}))
        self.edges = {output: Edge(self) for output in (None, *self.operator.outputs)}
        self.edges[None].rows = self.counts.rows_out
        self.inputs = [engine.nodes[source.name].edge(output) for source, output in vertex.inputs]
        for index, edge in enumerate(self.inputs):
            edge.consumers.append((self, index))
        self._earlier_input = sum(edge.rows for edge in self.inputs)
        self._senders: dict[str, Emit] = {}
        self.ended = False
        self._sent_otherwise = 0
        #: What the workers have counted since this start.
        self.elsewhere: Mapping[str, int] = {}
        #: The input that the present batch came by, or `None` between batches.
        self.side: int | None = 0
        #: The event time that later steps may rely on.
        self.released: int | None = entry.get("released")
        #: Whether `md["offsets"]` still lines up with the records that this node sends.
        self.keeps_offsets = True

    def edge(self, output: str | None) -> Edge:
        if output not in self.edges:  # The operator `takes_any_output`.
            self.edges[output] = Edge(self)
        return self.edges[output]

    def open(self) -> None:
        raise NotImplementedError

    def receiver(self, index: int) -> Emit:
        raise NotImplementedError

    def inlet(self, index: int) -> Emit:
        return self.engine.way_in(self, index, self.local_inlet(index))

    def local_inlet(self, index: int) -> Emit:
        """The `receiver`. Steps make metadata of their own, so each edge says the scenario anew."""
        receive, scenario = (
            self.receiver(index),
            self.scenario or self.inputs[index].source.scenario,
        )
        if scenario is None:
            return receive
        if self.inputs[index].source.scenario == scenario:
            return lambda data, md: receive(data, {**md, "scenario": scenario})
        return lambda data, md: receive(own_batch(data), {**md, "scenario": scenario})

    @property
    def headway(self) -> Hashable:
        """Changes when later steps should look at their event time again."""
        return self.released, self.ended

    @property
    def held(self) -> int:
        return self.counts.held + self.elsewhere.get("held", 0)

    @property
    def is_holding(self) -> bool:
        """Whether rows of an input that ends may still be waiting in it."""
        return self.held > 0 and not self.ended and self.vertex.is_bounded

    @property
    def is_waiting(self) -> bool:
        """Whether rows may be waiting in it for its table, as when a journal is replayed."""
        return False

    @property
    def published(self) -> int:
        """For a callback, its rows so far."""
        return 0

    def perform(self, action: Callable[..., None], *arguments: Any) -> None:
        """Do work that comes from another process, where a watch can time it as this node's."""
        action(*arguments)

    def work(self) -> bool:
        """Do a slice of what waits between batches, and say whether there was any."""
        return False

    def request_checkpoint(self) -> None:
        self.engine.request_checkpoint()

    @property
    def is_stopping(self) -> bool:
        return self.engine.stop_requested.is_set()

    def withdraw(self) -> None:
        withdrawal.withdraw(self)

    def start_over(self, index: int) -> bool | None:
        """Forget all that came by an input. `False` is that it cannot, `None` that it need not."""
        raise NotImplementedError

    def output(self, name: str) -> Emit | None:
        if name not in self._senders and name in self.edges and self.edges[name].consumers:
            self._senders[name] = self.edges[name].sender()
        return self._senders.get(name)

    def on_raise(self, error: Exception, data: Any, md: Metadata, side: int) -> None:
        self.engine.failures.fail(self, error, data, md, None, side)

    def fail(
        self,
        error: Exception,
        data: Any,
        md: Metadata,
        index: int | None = None,
        *,
        is_input: bool = True,
    ) -> None:
        self.engine.failures.fail(self, error, data, md, index, self.side if is_input else None)

    @contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(f"in step {self.name!r}, {doing}")
            raise

    def new_slots(self, scope: str, initial: Any = None, pickle: bool = False) -> Slots:
        prefix = manifest.prefix(self.entry, scope, "slots")
        return Slots(self.engine.cache, prefix, self.name, initial, pickle)

    def count_sent(self, rows: int) -> None:
        self._sent_otherwise += rows

    def rows_sent(self) -> int:
        """On the main output, since this start."""
        return self.edges[None].rows - self.counts.rows_out + self.elsewhere.get("rows_out", 0)

    def total_counts(self) -> Counts:
        """Rows are counted once, on the edges, and added to the earlier starts' here."""
        total = Counts(**self.counts.as_dict())
        total.rows_in += sum(edge.rows for edge in self.inputs) - self._earlier_input
        total.rows_out = self.edges[None].rows + self._sent_otherwise
        if not self.operator.takes_input:
            total.rows_in = total.rows_out + total.rejected + total.filtered
        if not self.operator.gives_output:
            total.rows_out = total.processed
        for name, rows in self.elsewhere.items():
            setattr(total, name, getattr(total, name) + rows)
        return total

    def saved(self) -> manifest.Entry:
        return self.entry | {"counts": self.total_counts().as_dict(), "released": self.released}
