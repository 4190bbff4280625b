"""What every file reader shares: a partition is a file, and its records are made into batches."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from sp.context import Metadata, ReaderContext
from sp.operators.files import overlap
from sp.operators.files.following.archive import Archive
from sp.operators.files.inputs import Inputs
from sp.operators.files.kinds import FileKind
from sp.operators.files.positions import Position
from sp.operators.files.source import Source
from sp.operators.files.volume import Volume
from sp.operators.formats.framing import Frames, log_remarks, sift
from sp.operators.options import check_batch_size
from sp.pipeline import Schema
from sp.protocols import Batch, Changes, Reader

_A_LOOK = 1 << 15


class Piece(NamedTuple):
    """A range of a file, cut into records that have yet to be decoded."""

    partition: str
    path: str
    frames: Frames
    known: Any
    about: Metadata


class FileReader(Reader):
    outputs = ("rejected",)

    def __init__(
        self, inputs: Inputs, files: FileKind, batch_size: int | None, name: str | None
    ) -> None:
        super().__init__(name=name)
        check_batch_size(batch_size)
        self.inputs, self.subject = inputs, inputs.subject
        self.files, self.batch_size = files, batch_size

    @property
    def kind(self) -> str:
        return self.files.reader

    def changes(self) -> Changes:
        return self.inputs.changes()

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self.volume, self.archive = self.inputs.volume(bool(ctx.positions)), Archive(ctx.positions)
        self._remarked: set[str] = set()
        #: Column types are kept for good: later steps' state and earlier output depend on them.
        self.learnt: dict[str, Any] = {}
        for position in self.archive.others.values():
            typed = (position["learnt"] or {}).items()
            self.learnt.update(entry for entry in typed if entry[1] != "empty")

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return self.files.declared_columns()

    def close(self) -> None:
        overlap.release(self)
        self.volume.close()

    def open_source(self, path: str, position: Position) -> Source:
        files = self.files
        return Source(self.volume, path, position, files.framing, files.max_size, files.chunk)

    def open_for_a_look(self, volume: Volume, path: str, position: Position) -> closing[Source]:
        """Only its first records are wanted, so little is fetched from a store."""
        files = self.files
        chunk = min(files.chunk, _A_LOOK) if volume.is_remote else files.chunk
        return closing(Source(volume, path, position, files.framing, files.max_size, chunk))

    def label(self, number: int) -> str:
        """What decoders know a file by."""
        return f"{self.ctx.first_name}#{number}"

    def batch_of(self, partition: str, frames: Frames, source: Source) -> Batch:
        files = self.files
        if source.last_line_grew and source.cutter.in_lines and not files.framing.text:
            source.last_line_grew = False  # In text it is a rejection.
            self.ctx.log.warning(
                "%s: the last line that was read had no newline, and has grown since; the rest "
                "of it comes as a piece of its own",
                source.path,
            )
        log_remarks(frames, source.path, self._remarked, self.ctx.log)
        about = {"file": self.label(source.number), "end_of_file": source.finished}
        known = files.prepare(frames, self.learnt) if frames.records else None
        piece = Piece(partition, source.path, frames, known, about if files.feeds_decoders else {})
        if self.packs and frames.records and not files.feeds_decoders:  # Lines need no decoding.
            batch = Batch(partition, piece, None, is_packed=True)
        else:
            (batch,) = decoded(files, piece)
        return batch._replace(position=source.position(dict(self.learnt)))

    def unpacker(self) -> Callable[[Any], list[Batch]]:
        return partial(decoded, self.files)


def decoded(files: FileKind, piece: Piece) -> list[Batch]:
    frames = piece.frames
    data, failures = files.decode(frames, piece.known) if frames.records else (None, {})
    lines, rejections = sift(frames, failures, files.framing, piece.path)
    md: Metadata = {}
    if lines:
        md = {"offset": lines[0], "offsets": lines, **files.describe(frames), **piece.about}
    return [Batch(piece.partition, data if lines else None, None, md, False, rejections)]
