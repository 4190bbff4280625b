"""Which file each row of a table came from, so that it goes when that file is replaced."""

from collections.abc import Hashable

from sp.context import Metadata, StepContext
from sp.operators.formats.decoding import Decoder
from sp.pipeline import Pipeline

#: The origin of rows that stay for ever.
UNTRACED = 0


class Origins:
    """An origin is a number for one version of a partition of the bounded side input."""

    def __init__(self, ctx: StepContext, is_traceable: bool) -> None:
        self._ctx, self._notes = ctx, ctx.notes
        self._numbers: dict[Hashable, int] = ctx.notes.setdefault("origins", {})
        self.present = {UNTRACED, *self._numbers.values()}
        self._traces = ctx.side_is_bounded(0) and is_traceable
        self._is_checked = not self._traces

    def of(self, md: Metadata) -> int:
        """That of the present right batch."""
        if not self._traces or (version := self._ctx.partition(md).version()) is None:
            return UNTRACED
        if version not in self._numbers:
            self._numbers[version] = self._notes["last origin"] = (
                self._notes.get("last origin", UNTRACED) + 1
            )
            self.present.add(self._numbers[version])
        return self._numbers[version]

    def retire(self) -> bool:
        """Forget the origins that the input no longer has, and say whether there were any."""
        if self._is_checked:
            return False
        partitions = [each for each in self._ctx.partitions() if each.side == 1]
        if any(each.version() is None and each.status() != "ended" for each in partitions):
            return False  # A reader may not have listed its files yet.
        self._is_checked = True
        gone = self._numbers.keys() - {each.version() for each in partitions}
        self.present -= {self._numbers.pop(version) for version in gone}
        return bool(gone)


def remembers_rows(pipeline: Pipeline) -> bool:
    """Such a step, as `dedupe`, may not pass on the rows that a new version has kept."""
    for step in (link.operator for link in reversed(pipeline.chain())):
        if step.own_partition and step.cumulative:
            return False  # Its results have versions of their own.
        if step.takes_input and step.stateful and not isinstance(step, Decoder):
            return True
        if any(map(remembers_rows, step.side_inputs)):
            return True
    return False
