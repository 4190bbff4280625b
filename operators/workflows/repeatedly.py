"""A node with a stream among its inputs: it is called on each batch, beside the others' latest."""

from collections.abc import Callable
from typing import Any

from sp.context import ABSENT, Metadata, without_offsets
from sp.errors import DataError, StateError
from sp.operators.workflows.backlog import MOST_BYTES, Backlog
from sp.operators.workflows.parcel import DATA, Cell, Cells, Parcel, rows_in, values_of
from sp.operators.workflows.sources import never_added
from sp.operators.workflows.station import Station

#: A value's size cannot be told, so about 64 batches wait as they are, and further ones spill.
_SIZE = MOST_BYTES // 64


class Repeatedly:
    def __init__(
        self,
        station: Station,
        streams: set[int],
        stamped: Callable[[int, Metadata], Metadata],
        fingerprint: Callable[[], dict[str, str]],
        appends: bool,
    ) -> None:
        self._station, self._ctx, self._appends = station, station.ctx, appends
        self._streams, self._stamped = streams, stamped
        self._backlog = Backlog(station.ctx, "backlog", pickle=True)
        self._saved_latest, self._unsaved = station.ctx.slots("latest"), set[int]()
        self._keys: set[str] | None = None
        is_judged = self._ctx.durable and all(station.sources[i].is_bounded for i in streams)
        self._fingerprint, self._code = fingerprint, fingerprint() if is_judged else None
        for index in streams:
            if (recipe := self._saved_latest.peek(index)) is not ABSENT:
                station.inputs[index] = _cells(station.shelf.load(("latest", index), recipe))

    def take(self, index: int, data: Any, md: Metadata) -> None:
        station, is_parcel = self._station, isinstance(data, Parcel)
        if is_parcel:
            if station.sources[index].key:
                self._ctx.notes.setdefault("offered", {}).setdefault(index, set()).update(
                    data.cells
                )
            if not (cells := station.picked(index, data)):
                return
            self._ctx.counts.rows_in += rows_in(cells)
        else:
            cells = {station.sources[index].key or DATA: Cell.of(data)}
        if len(self._streams) > 1 and index not in station.inputs:
            self._keep_latest(index, cells)
            if self._backlog:  # Those that waited for this batch are called with it.
                self._ctx.call_again()
                return
        if self._backlog or not self._is_ready():
            self._backlog.push((index, values_of(cells)), md, rows_in(cells), _SIZE)
        else:
            self._call(index, cells, md, is_input=not is_parcel)

    def _is_ready(self) -> bool:
        has_latest = len(self._streams) == 1 or self._streams <= self._station.inputs.keys()
        return self._station.has_whole_inputs and has_latest and not self._ctx.is_terminated

    def _keep_latest(self, index: int, cells: Cells) -> None:
        self._station.inputs[index] = cells
        if len(self._streams) > 1 and self._ctx.durable:
            self._unsaved.add(index)

    def resume(self) -> None:
        if self._station.has_whole_inputs:
            self._station.release()
            self._refuse_stale_output(self._editions())
        if self._backlog and self._is_ready():
            (index, values), md = self._backlog.pop()
            self._call(index, _cells(values), md, is_input=False)
            self._ctx.call_again()

    def _call(self, index: int, cells: Cells, md: Metadata, is_input: bool) -> None:
        station = self._station
        self._keep_latest(index, cells)
        data = station.data_object(dict(md), index)
        if len(self._streams) == 1:
            del station.inputs[index]
        try:
            station.call(data)
        except Exception as error:
            self._fail(error, cells, md, is_input)
            return
        added, md = _cells(data.added), self._stamped(index, without_offsets(md))
        self._note_keys(set(added))
        station.send_to_steps(added, md, is_kept=len(station.sources) > 1)
        if data.is_terminated:
            self._ctx.terminate()
        elif added:
            station.send_to_nodes(Parcel(added), md)

    def _fail(self, error: Exception, cells: Cells, md: Metadata, is_input: bool) -> None:
        values = values_of(cells)
        failed = values.popitem()[1] if len(values) == 1 else values
        self._ctx.fail(error, failed, md, is_input=is_input)
        self._ctx.counts.rejected += rows_in(cells) - Cell.of(failed).rows

    def _note_keys(self, keys: set[str]) -> None:
        """A key may come with a later batch, so a stream that never ends can only be warned of."""
        if self._keys is None and not self._ctx.bounded and (key := self._station.lacking(keys)):
            self._ctx.log.warning("so far, %s", never_added(self._ctx.name, key, keys))
        self._keys = keys | (self._keys or set())
        if self._ctx.bounded:
            self._ctx.notes.setdefault("keys", set()).update(keys)

    def on_checkpoint(self) -> None:
        station = self._station
        for index in self._unsaved:
            station.shelf.drop(label := ("latest", index))
            what = f"the latest batch from {station.sources[index].name!r}"
            recipe = station.shelf.save(label, values_of(station.inputs[index]), what)
            self._saved_latest.set(index, recipe)
        self._unsaved.clear()
        if self._ctx.durable:
            self._backlog.save()

    def end(self) -> None:
        station, ctx = self._station, self._ctx
        absent = [each.name for i, each in enumerate(station.sources) if i not in station.inputs]
        while self._backlog and not (ctx.durable or ctx.is_terminated):
            (_, values), md = self._backlog.pop()
            error = DataError(f"the run ended while this batch waited for data from {absent}")
            self._fail(error, _cells(values), md, is_input=False)
        if not (ctx.is_terminated or ctx.is_cut_short):
            if ctx.bounded:
                self._check_keys()
            self._note_makings()

    def start(self) -> None:
        if self._code and (change := self._change(self._code)):
            try:
                self._ctx.redo()
            except StateError as error:
                raise StateError(
                    f"{self._ctx.name!r} must run again, as {change} has changed, but {error}. "
                    "Undo the change, or start over with fresh=True"
                ) from None
            self._refuse_stale_output(self._code)

    def start_over(self, index: int) -> bool:
        self._ctx.notes.pop("made with", None)
        waiting = []
        while self._backlog:
            if (entry := self._backlog.pop())[0][0] != index:
                waiting.append(entry)
        for (number, values), md in waiting:
            self._backlog.push((number, values), md, rows_in(_cells(values)), _SIZE)
        return True

    def _change(self, now: dict[str, Any]) -> str | None:
        before = self._ctx.notes.get("made with", {})
        return next((part for part in before if now.get(part, before[part]) != before[part]), None)

    def _refuse_stale_output(self, now: dict[str, Any]) -> None:
        """Next to nodes that do run again, its earlier output would pass for up to date."""
        ctx = self._ctx
        if self._code is not None and not self._appends and (change := self._change(now)):
            ctx.halt(
                StateError(
                    f"{ctx.name!r} must run again, as {change} has changed, but the batches of "
                    "earlier starts cannot come again. To keep their output and go on with new "
                    f"ones, give {ctx.name!r} appends=True. Or undo the change, or start over "
                    "with fresh=True"
                )
            )

    def _editions(self) -> dict[str, Any]:
        return {f"its input {name!r}": each for name, each in self._station.editions.values()}

    def _note_makings(self) -> None:
        if self._code is not None and (self._keys is not None or "made with" in self._ctx.notes):
            after = self._fingerprint()
            code = {part: each for part, each in self._code.items() if after.get(part) == each}
            self._ctx.notes["made with"] = code | self._editions()

    def _check_keys(self) -> None:
        station, notes = self._station, self._ctx.notes
        if "keys" in notes and (key := station.lacking(notes["keys"])):
            raise never_added(self._ctx.name, key, notes["keys"])
        for index, offered in notes.get("offered", {}).items():
            if (source := station.sources[index]).key and source.key not in offered:
                raise never_added(source.name, source.key, offered)

    def version(self) -> None:
        """Each call adds to what went before."""


def _cells(values: dict[str, Any]) -> Cells:
    return {key: Cell.of(value) for key, value in values.items()}
