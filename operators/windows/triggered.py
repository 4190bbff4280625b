"""Windows that end where a function says. Their bounds count each key's windows from 0."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from sp import batches
from sp.context import Metadata, StepContext, without_offsets
from sp.errors import DataError, PipelineError
from sp.operators.functions.base import Function, Options
from sp.operators.functions.inner import UsersFunction
from sp.operators.partials import absorb
from sp.operators.time.intake import Rows
from sp.operators.windows.contents import Group
from sp.operators.windows.counted import Numbered
from sp.operators.windows.grids import Grid
from sp.sharing import Feed, Sharing

_FROM_FIRST_WAITING = ("buffered", "offset")


class Triggered(Numbered):
    kind = "window.global_window"
    grouping = Grid(1, 1)

    def __init__(self, trigger: Function, options: Mapping[str, Any]) -> None:
        own: Any = {name: options[name] for name in Options.__optional_keys__ & options.keys()}
        self.trigger = UsersFunction(self.kind, trigger, own, extra=_FROM_FIRST_WAITING)
        # With `agg=` there are no rows to pickle, but the trigger may have state.
        is_triggers = "state" in options and options.get("agg") is not None
        super().__init__(None, {**options, "pickle": False} if is_triggers else options)
        self.subject = self.trigger.subject
        if self.trigger.is_async:
            raise PipelineError("a window's trigger is a plain function")

    def paths_read(self) -> None:
        return None

    def sharing(self, feed: Feed) -> Sharing | str:
        return "its trigger sees whole batches"

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.trigger = self.trigger.opened(ctx)

    def cuts_by_key(self, rows: Rows) -> Iterator[tuple[Hashable, list[int], list[int]]]:
        """Each key, its rows' places in the batch, and the cuts among all of its waiting rows."""
        members: dict[Hashable, list[int]] = {}
        for index, key in enumerate(rows.keys):
            members.setdefault(key, []).append(index)
        for key, indices in members.items():
            data = batches.take(rows.data, indices)
            md = rows.md if self.key is None else {**without_offsets(rows.md), "key": key}
            try:
                cuts = self.cuts(key, data, md)
            except Exception as error:
                self.ctx.fail(error, data, md)
            else:
                yield key, indices, cuts

    def cuts(self, key: Hashable, data: Any, md: Metadata) -> list[int]:
        raise NotImplementedError

    def ask(self, buffered: Any, offset: int, data: Any, md: Metadata) -> list[int]:
        """The trigger's places, counted from the first of the `offset` rows that were waiting."""
        call = self.trigger.for_batch(md, "buffered", "offset", "data")
        answer = call(buffered, offset, batches.snapshot(data))
        shift = offset if set(_FROM_FIRST_WAITING).isdisjoint(self.trigger.params) else 0
        places = list(answer) if isinstance(answer, Iterable) else []
        is_list = answer is None or isinstance(answer, Iterable)
        if not is_list or not all(
            hasattr(at, "__index__") and type(at) is not bool for at in places
        ):
            raise DataError(
                f"{self.subject} must return a list of the places to cut at, not {answer!r:.60}"
            )
        cuts = sorted({int(at) + shift for at in places} - {0})
        if cuts and not shift <= cuts[0] <= cuts[-1] <= offset + len(data):
            raise DataError(f"{self.subject} gave a place outside its rows: {places!r:.60}")
        return cuts


class TriggeredRows(Triggered):
    """A key's state is its open window's number, and the partial of the rows that wait."""

    def cuts(self, key: Hashable, data: Any, md: Metadata) -> list[int]:
        _, before = self.state.get(key) or (0, None)
        buffered = None
        if "buffered" in self.trigger.params:
            buffered = batches.snapshot(data)
            if before:
                buffered = batches.join([self.chunks.load(before)[3], buffered])
        return self.ask(buffered, before[0][1] if before else 0, data, md)

    def on_rows(self, rows: Rows) -> None:
        for key, indices, cuts in self.cuts_by_key(rows):
            data, size = batches.take(rows.data, indices), len(indices)
            self.ctx.counts.held += size
            self.contents.add(Rows(data, rows.md, [key] * size, [0] * size), {})
            self.contents.settle()
            if cuts:
                number, waiting = self.state.get(key)
                sizes = [stop - start for start, stop in pairwise([0, *cuts])]
                found, rest = self.chunks.cut(key, waiting, sizes)
                self.state.set(key, (number + len(found), rest))
                for step, batch in enumerate(found):
                    self.ctx.emit(batch, self.describe(key, number + step))

    def keep(self, groups: list[Group]) -> None:
        for key, _, _, _, partial in groups:
            if (entry := self.state.get(key)) is None:
                self.remember([key])
            number, before = entry or (0, None)
            self.state.set(
                key, (number, absorb(self.contents.merge, before, partial) if before else partial)
            )

    def close_rest(self, key: Hashable) -> None:
        number, partial = self.state.take(key)
        if partial is not None:
            self.contents.emit(key, number, number + 1, partial, True)
            self.contents.release(partial)


class TriggeredTotals(Triggered):
    """A row's time is its window's number. A key's state is the open one's number and size."""

    def __init__(self, trigger: Function, options: Mapping[str, Any]) -> None:
        super().__init__(trigger, options)
        if "buffered" in self.trigger.params:
            raise PipelineError(
                'agg= keeps no rows, so the trigger cannot have "buffered"; '
                "keep what it needs of earlier rows with state="
            )

    def cuts(self, key: Hashable, data: Any, md: Metadata) -> list[int]:
        _, waiting = self.state.get(key) or (0, 0)
        cuts = self.ask(None, waiting, data, md)
        if cuts and cuts[0] < waiting:
            raise DataError(
                f"{self.subject} gave the place {cuts[0]}, but with agg= the {waiting} rows of "
                "earlier batches are added up already, and cannot be cut apart"
            )
        return cuts

    def on_rows(self, rows: Rows) -> None:
        numbers: dict[int, int] = {}
        fresh: list[Hashable] = []
        full: list[tuple[Hashable, int]] = []
        for key, indices, cuts in self.cuts_by_key(rows):
            if (entry := self.state.get(key)) is None:
                fresh.append(key)
            first, waiting = entry or (0, 0)
            edges = [0, *(cut - waiting for cut in cuts), len(indices)]
            for number, (start, stop) in enumerate(pairwise(edges), first):
                numbers.update(dict.fromkeys(indices[start:stop], number))
            full += [(key, first + closed + 1) for closed in range(len(cuts))]
            self.state.set(key, (first + len(cuts), waiting + len(indices) - max(cuts, default=0)))
        self.remember(fresh)
        everyone = range(len(rows.keys))
        numbered = rows._replace(times=[numbers.get(index, 0) for index in everyone], earliest=0)
        self.admit(numbered.without(everyone - numbers.keys()), full)

    def close_rest(self, key: Hashable) -> None:
        number, _ = self.state.take(key)
        self.panes.close(key, number, number + 1)
