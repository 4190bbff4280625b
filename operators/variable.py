"""`to_variable`."""

import copy
import threading
from collections.abc import Hashable, Sequence
from typing import Any, Literal

from sp import batches, tables
from sp.batches import SINGLES
from sp.context import Metadata, WriterContext
from sp.errors import DataError, PipelineError
from sp.operators.functions import keys
from sp.operators.options import check_choice
from sp.protocols import Step, Writer
from sp.scenarios import PLACEHOLDER, has_field, mixed_up

Mode = Literal["append", "overwrite", "upsert"]


class VariableWriter(Writer):
    kind = "to_variable"
    stateful = False

    def __init__(self, variable: str, name: str | None) -> None:
        super().__init__(name=name)
        if not (isinstance(variable, str) and variable):
            raise PipelineError(f"to_variable takes the variable's name, not {variable!r}")
        self._aim_at(variable)
        self.per_scenario, self.original = PLACEHOLDER in variable, object()

    def _aim_at(self, variable: str) -> None:
        self.variable = self.subject = variable
        self.destination = f"the variable {variable!r}"

    def for_scenario(self, scenario: str) -> Writer:
        (writer := copy.copy(self))._aim_at(self.subject.replace(PLACEHOLDER, scenario))
        return writer

    def purging(self, purge: bool | tuple[str, ...]) -> Writer:
        return copy.copy(self)  # It starts empty.

    def in_turns(self, writers: Sequence[Writer]) -> Step | None:
        from sp.operators.workflows.turns import in_turns

        return in_turns(writers)

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        ctx.expose(self.subject, self.value)
        #: A replay is of an earlier run's input, unless this run has gone back to a checkpoint.
        self._keeps_replays = False

    def carry_over(self, earlier: Any) -> None:
        self._keeps_replays = True

    def _takes_input(self) -> bool:
        return self._keeps_replays or not self.ctx.replaying

    def value(self) -> Any:
        raise NotImplementedError


class Append(VariableWriter):
    """One table while only tables arrive, else a list of records."""

    order_matters = False

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        self._records: list[Any] = []
        self._tables: list[Any] = []
        self._joining = threading.Lock()
        self._committed = 0

    def prepare(self, checkpoint: int) -> None:
        with self._joining:
            self._committed = len(self._records) + sum(map(len, self._tables))

    def carry_over(self, earlier: Any) -> None:
        super().carry_over(earlier)
        if earlier._committed:
            self._committed = earlier._committed
            self._add(earlier.value()[: self._committed])

    def write(self, data: Any, md: Metadata) -> None:
        if self.ctx.replaying and not self._keeps_replays:
            return
        if type(data) in SINGLES and not self._tables:
            self._records.append(data)
            return
        try:
            self._add(data)
        except DataError as error:
            self.ctx.fail(error, data, md)

    def _add(self, data: Any) -> None:
        with self._joining:
            if tables.is_table(data) and not self._records:
                self._tables.append(tables.to_table(data))
            elif batches.count(data):
                rows = batches.records(data)
                self._turn_to_records()
                self._records += rows

    def _turn_to_records(self) -> None:
        self._records += [row for table in self._tables for row in tables.rows(table)]
        self._tables = []

    def value(self) -> Any:
        with self._joining:
            if len(self._tables) > 1:
                try:
                    self._tables = [tables.concat(self._tables)]
                except DataError:  # No one table holds them all.
                    self._turn_to_records()
            return self._tables[0] if self._tables else self._records


class Overwrite(VariableWriter):
    _latest: Any = None

    def for_all_scenarios(self) -> Writer:
        raise mixed_up(self, "keep only one's", f"put {PLACEHOLDER} in its name")

    def carry_over(self, earlier: Any) -> None:
        super().carry_over(earlier)
        self._latest = earlier._latest

    def write(self, data: Any, md: Metadata) -> None:
        if self._takes_input():
            self._latest = data

    def value(self) -> Any:
        return self._latest


class Upsert(VariableWriter):
    def __init__(self, variable: str, key: keys.Key | None, name: str | None) -> None:
        super().__init__(variable, name)
        if key is not None:
            keys.describe(key)
        self.key, self.order_matters = key, key if isinstance(key, str) else True

    def for_all_scenarios(self) -> Writer:
        if not has_field(self.key):
            fix = f'put "scenario" in its key=, or {PLACEHOLDER} in its name'
            raise mixed_up(self, "they would replace each other", fix)
        return self

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        self._latest: dict[Hashable, Any] = {}

    def carry_over(self, earlier: Any) -> None:
        super().carry_over(earlier)
        self._latest = earlier._latest

    def write(self, data: Any, md: Metadata) -> None:
        rows = batches.records(data)
        for index, row in enumerate(rows):
            try:
                key, value, deleted = self._entry(row, md)
            except Exception as error:
                self.ctx.fail(error, rows, md, index)
                continue
            if deleted:
                self._latest.pop(key, None)
            elif self._takes_input():
                self._latest[key] = value

    def _entry(self, row: Any, md: Metadata) -> tuple[Hashable, Any, bool]:
        is_message = hasattr(row, "tombstone")
        if self.key is not None:
            key = keys.getter(self.key)(row)
        elif is_message:
            key = row.key
        elif "key" in md:
            key = md["key"]
        else:
            raise DataError('mode="upsert" needs key=, a keyed stream or messages=True')
        value = row.value if is_message else row
        return keys.checked(key), value, is_message and row.tombstone

    def value(self) -> Any:
        return self._latest.copy()


def to_variable(
    variable: str, mode: Mode = "append", *, key: keys.Key | None = None, name: str | None = None
) -> VariableWriter:
    """Keep output in memory, as `sp.variables[variable]`. It starts empty with each run.

    `"append"` adds records to a list, or tables to one table. `"overwrite"` keeps the last batch.
    `"upsert"` keeps a dict of the last record for each `key=`, or else for each batch's key; of
    messages it keeps the value by the message's key, and a tombstone deletes it.
    """
    check_choice(mode, "mode", Mode)
    if mode == "upsert":
        return Upsert(variable, key, name)
    if key is not None:
        raise PipelineError('to_variable uses key= only with mode="upsert"')
    return Append(variable, name) if mode == "append" else Overwrite(variable, name)
