"""Drives a writer through the stages of a commit."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from sp import batches
from sp.context import Emit, Metadata
from sp.engine import manifest, pushdown
from sp.engine.node import Node
from sp.engine.retry import Backoff
from sp.engine.sampling import StandIn
from sp.errors import DataError
from sp.pipeline import Schema
from sp.protocols import Writer
from sp.storage import workspace
from sp.storage.pending import Pending


class WriterNode(Node[Writer]):
    #: With `analyze=True`, the columns of what has come since this start.
    columns: Schema | None = None

    def open(self) -> None:
        if self.engine.options.test:
            self.operator = StandIn(self.operator)
        self.replaying = False
        self._token = self.entry.get("token")
        self.unpublished: bool = self.entry.get("unpublished", False)
        self._starts_over: bool = self.entry.get("starts over", False)
        self._refused: set[Hashable] = set(self.entry.get("refused", ()))
        is_kept = self.entry.get("kept", False)
        self._pending_for: int = (
            self.entry["pending for"] if self.unpublished or is_kept else self.engine.checkpoint + 1
        )
        self.pending = Pending(self._pending_path, self.request_checkpoint)
        if self.unpublished:
            self.pending.restore(self.entry["pending"], self.entry["pending sum"])
        elif is_kept:
            self.pending.resume(self.entry["pending"], self.entry["pending sum"])
        self._workspace: Path | None = None
        self._has_published = False
        if self.durable:
            workspace.restore(self._workspace_path(), self.entry.get("files", {}))
        self._backoff = Backoff(self)
        self.operator.open(self)

    def _pending_path(self) -> Path:
        return self.engine.folder.pending() / f"{self.entry['id']}-{self._pending_for}"

    def workspace(self) -> Path:
        self._workspace = workspace.make(self._workspace_path())
        return self._workspace

    def _workspace_path(self) -> Path:
        return self.engine.folder.pending() / str(self.entry["id"])

    def side_names(self) -> list[str]:
        """What is this writer's in the folder of side files."""
        return [
            self._workspace_path().name,
            *([self.pending.path.name] if self.pending.size else []),
        ]

    def _needed(self) -> dict[str, int]:
        if self._workspace is None or self._token is None:
            return {}
        return dict(self.operator.files_needed(self._token, not self.unpublished))

    @property
    def writers(self) -> list[Writer]:
        return [node.operator for node in self.engine.writers]

    @property
    def awaits_bounded_input(self) -> bool:
        return self.vertex.is_bounded and not self.inputs[0].source.ended

    def receiver(self, index: int) -> Emit:
        return self._observe if self.engine.options.analyze else self.operator.write

    def _observe(self, data: Any, md: Metadata) -> None:
        from sp.tables.types import observed

        self.columns = observed(self.columns, data)
        self.operator.write(data, md)

    def on_raise(self, error: Exception, data: Any, md: Metadata, side: int) -> None:
        if isinstance(error, DataError):  # The batch's fault, which need not stop a service.
            self.engine.failures.fail(self, error, data, md, None, side)
        else:
            self.engine.failures.halt_at(self, error, md, data)

    def refuse(self, reason: str, record: Any, label: Hashable, *, rows: int = 1) -> None:
        if label not in self._refused:
            self.engine.failures.refuse(self, reason, record)
            self.counts.rejected += rows - 1
            self._refused.add(label)
            self.engine.save()

    def reply(self, data: Any) -> None:
        if self.engine.publishing:
            self.engine.replies.append(data)
            self.engine.attention |= not self.engine.answering  # A request always looks.
        else:
            self.counts.filtered += batches.count(data)

    def expose(self, variable: str, read: Callable[[], Any]) -> None:
        self.engine.expose(variable, read)

    def recover(self) -> None:
        with self.blamed("recovering"):
            self._backoff.insist(lambda: self.operator.recover(self._token))
            if self._starts_over:
                self.operator.start_over()

    def start_over(self, index: int) -> bool | None:
        self._starts_over = bool(replaces := self.operator.start_over())
        return replaces

    def planned_columns(self) -> Schema | None:
        return pushdown.planned(*self.vertex.inputs[0])

    def end(self) -> None:
        with self.blamed("at the end of its input"):
            self.operator.on_end()

    def prepare(self, checkpoint: int) -> None:
        with self.blamed("preparing its output"):
            self.pending.is_kept = False
            token = self.operator.prepare(checkpoint)
            if self.durable:
                self.pending.sync()
        if token is not None:
            self._token, self.unpublished, self._refused = token, True, set()
            self._starts_over = False

    def publish(self) -> None:
        if self.unpublished:
            with self.blamed("publishing its output"):
                self._backoff.insist(lambda: self.operator.publish(self._token))
            self._has_published = True

    @property
    def is_down(self) -> bool:
        return self._backoff.failing

    def forget(self) -> None:
        self.pending.forget()
        if not self.pending.size:
            self._pending_for = self.engine.checkpoint + 1
        if self._workspace and self._has_published:
            workspace.sweep(self._workspace, self._needed())
        self._has_published = False

    def saved(self) -> manifest.Entry:
        return super().saved() | {
            "token": self._token,
            "unpublished": self.unpublished,
            "holding": self._token is not None and self.operator.holds_back(self._token),
            "pending": self.pending.size,
            "pending sum": self.pending.checksum,
            "pending for": self._pending_for,
            "kept": self.pending.is_kept and self.pending.size > 0,
            "files": self._needed(),
            "starts over": self._starts_over,
            "refused": list(self._refused),
        }
