"""What every file writer shares: choosing how its bytes reach the target."""

import copy
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Self

from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, PipelineError
from sp.operators.files import overlap
from sp.operators.files.committed import Committed
from sp.operators.files.outlet import Outlet
from sp.operators.files.outputs import Device, Mode, Output, WholeFile
from sp.operators.files.part_names import PartNames
from sp.operators.files.parts import Parts
from sp.operators.files.paths import explained
from sp.operators.files.rolling import RollClock, Rolling
from sp.operators.files.target import Target
from sp.operators.options import check_choice
from sp.pipeline import Operator, Pipeline
from sp.protocols import Replaces, Step, Writer
from sp.scenarios import PLACEHOLDER


class OutletWriter(Writer):
    order_matters: bool | str = False

    def _aim_at(self, outlet: Outlet) -> None:
        self._outlet, self.subject, self.destination = outlet, outlet.subject, outlet.destination
        self.per_scenario = PLACEHOLDER in outlet.subject

    def replaces(self) -> Replaces:
        return "always"

    def for_scenario(self, scenario: str) -> Writer:
        (writer := copy.copy(self))._aim_at(self._outlet.for_scenario(scenario))
        return writer

    def purging(self, purge: bool | tuple[str, ...]) -> Self:
        if purge is not True:
            raise PipelineError(f"{self.subject} has no tables to choose from; use purge=True")
        (writer := copy.copy(self)).purge = True
        return writer


class FileWriter(OutletWriter):
    in_lines = True

    def __init__(
        self, outlet: Outlet, mode: Mode, rolling: Rolling | None, name: str | None
    ) -> None:
        super().__init__(name=name)
        check_choice(mode, "mode", ("append", "replace", None))
        self._mode, self.rolling, self.original = mode, rolling, object()
        self._aim_at(outlet)
        if rolling and self.destination is None:
            raise PipelineError(f"{self.subject} is not a file, so it cannot roll")
        self._output: Output | None = None

    def replaces(self) -> Replaces:
        if self._mode == "append" or self.destination is None:
            return "never"
        return "by default" if self._mode is None and self._can_grow() else "always"

    def _can_grow(self) -> bool:
        """Whether a continued run leaves output of the same form as a run with no folder."""
        return bool(self.rolling) or not self._outlet.is_remote

    def shape(self) -> Mapping[str, Any]:
        return {"rolling": True} if self.rolling else {}

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        if self.rolling and self.rolling.period and not isinstance(upstream.operator, RollClock):
            clock = RollClock(self.name or self.subject, self.rolling.period)
            return upstream.followed_by(clock, None), self
        return upstream, self

    def purging(self, purge: bool | tuple[str, ...]) -> Self:
        (writer := super().purging(purge))._mode = "replace"
        return writer

    def in_turns(self, writers: Sequence[Writer]) -> Step | None:
        from sp.operators.workflows.turns import in_turns

        return in_turns(writers)

    def encode(self, data: Any, md: Metadata) -> bytes:
        raise NotImplementedError

    def header(self) -> bytes:
        return b""

    def adopt(self, target: Target) -> None:
        pass

    def forget_format(self) -> None:
        """Whatever earlier output or `adopt` settled, such as the columns, is open again."""

    def record_ends(self, encoded: bytes) -> Iterable[int]:
        return accumulate(map(len, io.BytesIO(encoded)))

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        try:
            with explained("write", self.subject):
                self._target = self._outlet.target(ctx)
                if not self._target.is_remote:  # Only `recover` can wait for a server.
                    self._output = self._choose_output(self._target)
        except BaseException:
            overlap.release(self)
            raise

    def recover(self, token: Any) -> None:
        with explained("write", self.subject):
            self._output = self._output or self._choose_output(self._target)
            self._output.recover(token if self._is_ours(token) else None)

    def _is_ours(self, token: Any) -> bool:
        """A token may be of the other kind of output, all of which has been shown."""
        return bool(token) and ("part" in token) == bool(self.rolling)

    def write(self, data: Any, md: Metadata) -> None:
        self.write_packed(self.encode(data, md), md)

    def write_packed(self, packed: Any, md: Metadata) -> None:
        if packed:
            with explained("write", self.subject):
                if isinstance(self._output, Parts):
                    self._output.write_until(md.get("roll_at"))
                self._opened.write(packed)

    def start_over(self) -> bool | None:
        if self._mode == "append":
            return None
        self.forget_format()
        return self._opened.start_over()

    def on_end(self) -> None:
        self._opened.ended = True

    def prepare(self, checkpoint: int) -> Any:
        with explained("write", self.subject):
            return self._opened.prepare()

    def holds_back(self, token: Any) -> bool:
        return bool(token.get("stored"))

    def files_needed(self, token: Any, published: bool) -> Mapping[str, int]:
        with explained("write", self.subject):
            return self._opened.files_needed(token, published) if self._is_ours(token) else {}

    def publish(self, token: Any) -> None:
        with explained("write", self.subject):
            self._opened.publish(token)

    def close(self) -> None:
        overlap.release(self)
        output, self._output = self._output, None
        if output:
            output.close()
        self._target.close()

    @property
    def _opened(self) -> Output:
        assert self._output is not None
        return self._output

    def _choose_output(self, target: Target) -> Output:
        ctx = self.ctx
        whole = ctx.bounded and not ctx.durable
        if target.is_remote and not self.rolling and (self._mode == "append" or not whole):
            why = "keeps a checkpoint folder" if ctx.durable else "has no end"
            raise PipelineError(
                f"{target.name} cannot be added to, and this run "
                f"{'is to append' if whole else why}; give roll_size= or roll_every= to write "
                "numbered parts"
            )
        target.reach()
        if target.is_folder():
            raise ConnectorError(f"{target.name} is a folder; give the name of a file")
        if target.is_device:
            return Device(target, self)
        if self.rolling:
            overlap.claim_output(self, ctx.identity, PartNames(target, ctx.durable).shown(1))
            return Parts(target, self, self._mode, ctx, self.rolling.size)
        if not (whole and self._mode == "replace"):  # That is how to rewrite a file in place.
            overlap.claim_output(self, ctx.identity, target.place)
        os.makedirs(target.folder, exist_ok=True)
        if not os.access(target.path if target.exists() else target.folder, os.W_OK):
            raise ConnectorError(f"cannot write {target.name}: permission denied")
        if whole:
            return WholeFile(target, self, self._mode)
        return Committed(target, self, self._mode, ctx)
