"""What every file writer shares: choosing how its bytes reach the target."""

import os
from typing import Any

from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, PipelineError
from sp.operators.files import overlap
from sp.operators.files.committed import Committed
from sp.operators.files.outputs import Device, Mode, Output, WholeFile
from sp.operators.files.paths import Path, as_text, explained
from sp.operators.files.target import Target
from sp.protocols import Writer


class FileWriter(Writer):
    in_lines = True

    def __init__(self, path: Path, mode: Mode, name: str | None) -> None:
        super().__init__(name=name)
        if mode not in (None, "append", "replace"):
            raise PipelineError(f'mode={mode!r} must be "append" or "replace"')
        self.subject, self._mode = as_text(path), mode
        target = Target(self.subject)
        self.destination = None if Device.is_one(target) else target.path
        self._output: Output | None = None

    def encode(self, data: Any, md: Metadata) -> bytes:
        raise NotImplementedError

    def header(self) -> bytes:
        return b""

    def adopt(self, target: Target) -> None:
        pass

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        try:
            with explained("write", self.subject):
                self._output = self._choose_output(Target(self.subject))
        except BaseException:
            overlap.release(self)
            raise

    def recover(self, token: Any) -> None:
        with explained("write", self.subject):
            self._opened.recover(token)

    def write(self, data: Any, md: Metadata) -> None:
        if encoded := self.encode(data, md):
            with explained("write", self.subject):
                self._opened.write(encoded)

    def on_end(self) -> None:
        self._opened.ended = True

    def prepare(self, checkpoint: int) -> Any:
        with explained("write", self.subject):
            return self._opened.prepare()

    def publish(self, token: Any) -> None:
        with explained("write", self.subject):
            self._opened.publish(token)

    def close(self) -> None:
        overlap.release(self)
        output, self._output = self._output, None
        if output:
            output.close()

    @property
    def _opened(self) -> Output:
        assert self._output is not None
        return self._output

    def _choose_output(self, target: Target) -> Output:
        ctx = self.ctx
        if os.path.isdir(target.path) or target.name.endswith(os.sep):
            raise ConnectorError(f"{target.name} is a folder; give the name of a file")
        if Device.is_one(target):
            return Device(target, self)
        whole = ctx.bounded and not ctx.durable
        if not (whole and self._mode == "replace"):  # That is how to rewrite a file in place.
            overlap.claim_output(self, ctx.identity, target.path)
        os.makedirs(target.folder, exist_ok=True)
        if not os.access(target.path if target.exists() else target.folder, os.W_OK):
            raise ConnectorError(f"cannot write {target.name}: permission denied")
        if whole:
            return WholeFile(target, self, self._mode)
        return Committed(target, self, self._mode, ctx)
