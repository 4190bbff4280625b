"""What nodes and tools share: named inputs, each taken whole or a batch at a time."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

from sp import batches
from sp.context import Metadata, StepContext
from sp.operators.workflows import sources
from sp.operators.workflows.data_object import DataObject
from sp.operators.workflows.each_round import EachRound
from sp.operators.workflows.gathered import Gathered
from sp.operators.workflows.once import Once
from sp.operators.workflows.parcel import DATA, EVERY_KEY, Parcel, rows_in
from sp.operators.workflows.repeatedly import Repeatedly
from sp.operators.workflows.shelf import Shelf
from sp.operators.workflows.sources import Gather, Named, Source
from sp.operators.workflows.station import Station
from sp.pipeline import Operator, Pipeline
from sp.protocols import Step
from sp.retrieval.methods import Retrievable


class GatheringStep(Step, Retrievable):
    outputs: tuple[str, ...] = (EVERY_KEY,)
    stateful = own_partition = stands_alone = takes_any_output = True
    emits_windows = is_batchwise = False
    can_send_again = True
    sources: Sequence[Source] = ()
    _gathered_inputs: Sequence[Named] = ()
    #: The input on the left, as it was before this step was wired to it.
    _left: Named | None = None
    #: Whether it takes over from a `link(memory=True)` before it.
    copies_stores = False
    #: Whether several branches of a loop's body meet in it.
    _rejoins = False

    def __init__(self, per_batch: bool, appends: bool, name: str | None) -> None:
        super().__init__(name=name)
        self.per_batch, self._appends = per_batch, appends

    def call(self, data: DataObject) -> None:
        raise NotImplementedError

    def fingerprint(self) -> dict[str, str]:
        """A digest of each thing besides the input that the result depends on."""
        raise NotImplementedError

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        placed, main = copy.copy(self), upstream
        if isinstance(upstream.operator, Gather):
            more = map(self._past_memory_link, upstream.operator.inputs)
            placed._gathered_inputs = [*more, *self._gathered_inputs]
            placed.side_inputs = tuple(sources.wired(e.pipeline) for e in placed._gathered_inputs)
            if upstream.upstream is None:
                placed._take(list(sources.described(placed._gathered_inputs)))
                return None, placed
            main = upstream.upstream
        left = self._past_memory_link(Named(None, main))
        if self._left:  # This is a fragment, which is now put after more steps.
            key = self._left.pipeline.output if main.output == EVERY_KEY else left.pipeline.output
            picked = Pipeline(left.pipeline.operator, left.pipeline.upstream, key)
            left = Named(
                left.name or self._left.name, picked, left.in_memory or self._left.in_memory
            )
        placed._left = left
        placed._take(list(sources.described([left, *placed._gathered_inputs])))
        return sources.wired(left.pipeline), placed

    def _past_memory_link(self, given: Named) -> Named:
        before = given.pipeline.upstream
        if self.copies_stores and before and given.pipeline.operator.kind == "link.memory":
            return Named(given.name or given.pipeline.operator.name, before, True)
        return given

    def _take(self, found: list[Source]) -> None:
        if self.per_batch:
            found[0] = found[0]._replace(is_batchwise=True)
        self.sources = found
        streams = [i for i, each in enumerate(found) if each.is_batchwise or not each.is_bounded]
        self.is_batchwise = any(each.is_batchwise for each in found)
        self._rejoins = len(streams) > 1 and all(found[i].is_in_loop for i in streams)
        self.merges_inputs = streams not in ([], [0]) and not self._rejoins
        # Whole inputs, as side inputs of a merge, would hide the windows from later steps.
        self.emits_windows = self.merges_inputs and all(found[i].has_windows for i in streams)
        self.own_partition = self.emits_windows or not streams
        self.merges_inputs &= not self.own_partition
        self.can_send_again = not streams
        self.keys_by = None if streams else ""
        self.stateful = len(found) > 1 or not streams
        if streams:
            self.loads_first = tuple(i - 1 for i in range(len(found)) if i not in streams)

    def resends(self, output: str | None) -> bool:
        return output == EVERY_KEY and self.can_send_again

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._awaited = {
            index: source
            for index, source in enumerate(self.sources)
            if not source.is_batchwise and ctx.side_is_bounded(index - 1)
        }
        self._streams = set(range(len(self.sources))) - set(self._awaited)
        self._station = Station(ctx, self.sources, self.call, Shelf(ctx))
        ordinary = {index: each for index, each in self._awaited.items() if not each.is_node}
        self._gathered = Gathered(ctx, self._station.shelf, ordinary)
        self._calls: Once | Repeatedly = (
            (EachRound if self._rejoins else Repeatedly)(
                self._station, self._streams, self._stamped, self.fingerprint, self._appends
            )
            if self._streams
            else Once(self._station, self.fingerprint, self._appends)
        )
        self._station.has_whole_inputs = not self._awaited

    def _stamped(self, index: int, md: Metadata) -> Metadata:
        if self.merges_inputs:
            return {**md, "via": (index, *md.get("via", ()))}
        if not self.own_partition:
            return md
        return {name: md[name] for name in md.keys() - {"via"}} | {"partition": self.ctx.name}

    def on_start(self) -> None:
        if isinstance(self._calls, Repeatedly):
            self._calls.start()

    def on_batch(self, data: Any, md: Metadata) -> None:
        self.on_side_batch(-1, data, md)

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        index, counts = index + 1, self.ctx.counts
        if isinstance(data, Parcel):
            counts.rows_in -= 1  # What counts is the records inside, and only when they are new.
        if index in self._streams and isinstance(self._calls, Repeatedly):
            if not isinstance(data, Parcel) or self._is_new(index, data):
                self._calls.take(index, data, md)
        elif isinstance(data, Parcel):
            self._take_parcel(index, data)
        else:
            self._gathered.add(index, data, md)
            self._station.hold(batches.count(data))

    def _take_parcel(self, index: int, parcel: Parcel) -> None:
        source = self.sources[index]
        if source.key not in (None, *parcel.cells) and not self.ctx.is_terminated:
            self.ctx.halt(sources.never_added(source.name, source.key or "", parcel.cells))
        cells = self._station.picked(index, parcel)
        if self._is_new(index, parcel):
            self.ctx.counts.rows_in += rows_in(cells)
            self._station.hold(rows_in(cells))
        self._station.put(index, cells, (parcel.edition, source.key))

    def _is_new(self, index: int, parcel: Parcel) -> bool:
        """A node that is called once offers its result at every start."""
        if parcel.edition is None:
            return True
        seen = self.ctx.notes.setdefault("editions", {})
        was, seen[index] = seen.get(index), parcel.edition
        return bool(was != parcel.edition)

    def on_main_end(self) -> None:
        self.on_side_end(-1)

    def on_side_end(self, index: int) -> None:
        if (source := self._awaited.pop(index + 1, None)) is None:
            return
        if self.ctx.is_cut_short or self.ctx.is_terminated:
            return  # The input is not whole.
        if not source.is_node:
            cell, edition = self._gathered.whole(index + 1)
            self._station.put(index + 1, {source.key or DATA: cell}, edition)
        self._station.has_whole_inputs = not self._awaited
        self.ctx.call_again()

    def on_resume(self) -> None:
        self._calls.resume()

    def on_checkpoint(self) -> None:
        self._calls.on_checkpoint()

    def on_end(self) -> None:
        self._calls.end()

    def start_over(self, index: int | None) -> bool | None:
        if (number := 0 if index is None else index + 1) not in self._streams:
            self._gathered.forget(number)
            return True
        assert isinstance(self._calls, Repeatedly)
        self.ctx.notes.get("editions", {}).pop(number, None)
        return self._calls.start_over(number)

    def send_again(self) -> None:
        assert isinstance(self._calls, Once)
        self._calls.send_again()

    def version(self) -> Hashable:
        return self._calls.version()

    def close(self) -> None:
        """The run's handle keeps this step, and must not keep its data."""
        self._station.inputs.clear()
        del self._calls, self._gathered
