"""What the joins by key share: their two inputs, and the making of a joined row."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypedDict

from sp import batches, tables
from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.operators import fields
from sp.operators.functions import keys
from sp.operators.functions.base import Function
from sp.operators.functions.inner import UsersFunction
from sp.operators.functions.keys import Key
from sp.operators.joins.waiting import side_input
from sp.operators.time.intake import Intake, Rows, key_paths
from sp.operators.time.keyed import KeyedStep, lifted_key, refuse_reordering
from sp.operators.time.outbox import Outbox, remember_columns
from sp.operators.time.timing import Timing
from sp.pipeline import Chainable

LEFT, RIGHT = 0, 1


class JoinOptions(TypedDict, total=False):
    name: str | None
    right_key: Key | None
    columns: Sequence[str] | None
    suffix: str
    combine: Function | None
    pickle: bool


def can_match(key: Hashable) -> bool:
    """As in SQL, a null matches nothing."""
    return key is not None and not (type(key) is tuple and None in key)


def _single(key: Any) -> Any:
    return key[0] if isinstance(key, list | tuple) and len(key) == 1 else key


class Join(KeyedStep):
    def __init__(
        self,
        right: Chainable,
        key: Key | None,
        how: str,
        allowed: Sequence[str],
        timing: Timing | None,
        options: Mapping[str, Any],
    ) -> None:
        if how not in allowed:
            raise PipelineError(f"how={how!r} must be one of {', '.join(map(repr, allowed))}")
        side, self.right_key = side_input(self.kind, right), options.get("right_key")
        if timing is not None:
            before, lifted = lifted_key(side)
            if lifted is not None and before is not None and self.right_key is None:
                side, self.right_key = before, lifted
        self.side_inputs, self.how, self.own_partition = (side,), how, timing is not None
        self.right_key = _single(self.right_key)
        super().__init__(_single(key), timing, options.get("name"))
        self.right_timing = timing
        if timing is not None:
            self.keys_by = ""
            refuse_reordering(self, side)
            self.right_timing = timing._replace(
                column=options.get("right_time_column") or timing.column
            )
        self.columns, self.suffix = options.get("columns"), options.get("suffix", "_right")
        combine = options.get("combine")
        self.combine = combine and UsersFunction(self.kind, combine, {}, ("left", "right"))
        self.pickle = options.get("pickle", False)
        if isinstance(self.columns, str) or not (isinstance(self.suffix, str) and self.suffix):
            raise PipelineError(
                "columns= is a list of the right side's fields, and suffix= is text"
            )

    def shape(self) -> Mapping[str, Any]:
        right = None if self.right_key is None else keys.describe(self.right_key)
        return {
            **super().shape(),
            "right_key": right,
            "right time": self.right_timing and self.right_timing.described,
        }

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        right_key = self.key if self.right_key is None else self.right_key
        if self.key is None and right_key is not None:
            raise PipelineError(f"{self!r} has a key for its right side; give the left one key=")
        wanted = [(name,) for name in self.columns or ()]
        self.right_intake = Intake(ctx, right_key, self.right_timing, wanted, scope="right fields")
        self._key_names = [[path[0] for path in key_paths(key)] for key in (self.key, right_key)]
        if all(self._key_names) and len(set(map(len, self._key_names))) > 1:
            raise PipelineError(f"{self!r} must have as many fields in right_key= as in key=")
        asked = set(self.columns or ()) - set(self._key_names[LEFT])
        self._left_out = set(self._key_names[RIGHT]) - asked if self._key_names[LEFT] else set()
        #: The right fields that have met a left one of their name, even if this row has none.
        self._clashing: set[Any] = ctx.notes.setdefault("clashing", set())
        self._combine = self.combine and self.combine.opened(ctx).bound("left", "right")
        self.outbox, self.md = Outbox(ctx), self.own_md()
        #: The fields of each side's first row, which a row with no match gets as nulls.
        self._known: list[Any] = ctx.notes.setdefault(
            "names", [None, self.columns and list(self.columns)]
        )

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        rows = self.right_intake.read(data, md)
        if rows.keys:
            self.on_right_rows(rows)

    def on_right_rows(self, rows: Rows) -> None:
        raise NotImplementedError

    def matchable(self, key: Hashable) -> bool:
        return self.key is None or can_match(key)

    def records(self, rows: Rows, side: int) -> Sequence[Any]:
        """The rows as they are kept."""
        remember_columns(self.ctx, f"columns {side}", rows.data)
        if self._combine:
            return batches.records(rows.data)
        found = batches.exact_records(rows.data)
        if not tables.is_polars(rows.data):
            found = list(map(fields.as_dict, found))
        if side == RIGHT and self.columns is not None:
            wanted = [*self._key_names[RIGHT], *self.columns]
            found = [{name: record.get(name) for name in wanted} for record in found]
        if self._known[side] is None and found:
            self._known[side] = list(found[0])
        return found

    def pair(self, left: Any, right: Any) -> None:
        """Output the joined row. A side that has no row is `None`."""
        try:
            joined = (
                self._combine(*batches.snapshot([left, right]))
                if self._combine
                else self._joined(left, right)
            )
        except Exception as error:
            self.ctx.fail(error, [(left, right)], self.md, 0, is_input=False)
            return
        # A lookup gives one batch for one, which may be a whole window.
        if self.outbox.add(joined) and self.own_partition:
            self.flush()

    def _joined(self, left: Any, right: Any) -> dict[Any, Any]:
        left_keys, right_keys = self._key_names
        if left is None:
            row = dict.fromkeys(self._known[LEFT] or left_keys)
            row.update(
                (mine, right.get(theirs))
                for mine, theirs in zip(left_keys, right_keys, strict=False)
            )
        else:
            row = dict(left)
        for name, value in (
            dict.fromkeys(self._known[RIGHT] or ()) if right is None else right
        ).items():
            if name not in self._left_out:
                row[self._free(name, row)] = (
                    value if type(value) in batches.ATOMS else batches.snapshot(value)
                )
        return row

    def _free(self, name: Any, taken: Any) -> Any:
        while name in taken or name in self._clashing:
            self._clashing.add(name)
            name = f"{name}{self.suffix}"
        return name

    def flush(self) -> None:
        like, right = (self.ctx.notes.get(f"columns {side}") for side in (LEFT, RIGHT))
        if self.outbox.is_empty():
            return
        if like is not None and right is not None:
            for series in right:
                if series.name not in self._left_out:
                    name = self._free(series.name, ())
                    like = like if name in like else like.hstack([series.alias(name)])
        self.outbox.send(dict(self.md), None if self._combine else like)

    def on_event_time(self, time: int) -> None:
        self.flush()

    def on_end(self) -> None:
        self.right_intake.spelling.check_at_end()
        super().on_end()
