"""What the joins by key share: their two inputs, and their output."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from sp import batches
from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.operators import fields
from sp.operators.functions import keys
from sp.operators.functions.base import Function
from sp.operators.functions.inner import UsersFunction
from sp.operators.functions.keys import Key
from sp.operators.joins.layout import LEFT, RIGHT, Layout
from sp.operators.joins.unmatched import Unmatched
from sp.operators.joins.waiting import side_input
from sp.operators.options import check_choice
from sp.operators.time.intake import Intake, Rows, key_paths
from sp.operators.time.keyed import KeyedStep, lifted_key, refuse_reordering
from sp.operators.time.outbox import Outbox, table_like
from sp.operators.time.timing import Timing
from sp.pipeline import Chainable
from sp.sharing import Feed, Sharing

#: "outer" is what pandas calls "full".
How = Literal["inner", "left", "right", "full", "outer"]


class JoinOptions(TypedDict, total=False):
    name: str | None
    right_key: Key | None
    columns: Sequence[str] | None
    left_columns: Sequence[str] | None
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
        how: How,
        timing: Timing | None,
        options: Mapping[str, Any],
    ) -> None:
        check_choice(how, "how", How)
        side, self.right_key = side_input(self.kind, right), options.get("right_key")
        if timing is not None:
            before, lifted = lifted_key(side)
            if lifted is not None and before is not None and self.right_key is None:
                side, self.right_key = before, lifted
        self.side_inputs, self.own_partition = (side,), timing is not None
        #: For each side, whether a row of it that has no match is emitted.
        self.is_outer = how not in ("inner", "right"), how not in ("inner", "left")
        self.waits_for_end = self.is_outer[RIGHT]
        self.right_key = _single(self.right_key)
        super().__init__(_single(key), timing, options.get("name"))
        self.right_timing = timing
        if timing is not None:
            self.keys_by = ""
            refuse_reordering(self, side)
            self.right_timing = timing._replace(
                column=options.get("right_time_column") or timing.column
            )
        self.options, self.columns = options, options.get("columns")
        combine = options.get("combine")
        self.combine = combine and UsersFunction(self.kind, combine, {}, ("left", "right"))
        self.keeps_key = combine is None
        self.pickle = options.get("pickle", False)
        if isinstance(self.columns, str) or isinstance(options.get("left_columns"), str):
            raise PipelineError("columns= and left_columns= are lists of fields")
        if not (isinstance(suffix := options.get("suffix", "_right"), str) and suffix):
            raise PipelineError(f"suffix={suffix!r} must be some text")

    def shape(self) -> Mapping[str, Any]:
        right = None if self.right_key is None else keys.describe(self.right_key)
        return {
            **super().shape(),
            "right_key": right,
            "right time": self.right_timing and self.right_timing.described,
            "columns": None if self.columns is None else sorted(self.columns, key=str),
            "combine is set": self.combine is not None,
            "emits unmatched right rows": self.is_outer[RIGHT],
        }

    def sharing(self, feed: Feed) -> Sharing | str:
        if self.is_outer[RIGHT]:
            return "it keeps one list of the right rows without a match"
        found = super().sharing(feed)
        if isinstance(found, str) or self.right_key in (None, self.key):
            return found
        return found._replace(key=None)  # No one name says which order both inputs must keep.

    def sample(self, rows: Rows) -> Any:
        """A row of each layout: a side without a row gets nulls for fields seen under any key."""
        if self._combine:
            return None
        if type(rows.data) is not list or type(rows.data[0]) is not dict:
            return batches.take(rows.data, [0])
        return batches.snapshot(
            list({tuple(fields.names_in(row)): row for row in rows.data}.values())
        )

    def learn(self, side: int, sample: Any) -> None:
        if side == LEFT:
            self.layout.objections(sample)
        self.layout.records(sample, side)

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        right_key = self.key if self.right_key is None else self.right_key
        if self.key is None and right_key is not None:
            raise PipelineError(f"{self!r} has a key for its right side; give the left one key=")
        wanted = [(name,) for name in self.columns or ()]
        self.right_intake = Intake(ctx, right_key, self.right_timing, wanted, scope="right fields")
        self.key_names = [[path[0] for path in key_paths(key)] for key in (self.key, right_key)]
        if all(self.key_names) and len(set(map(len, self.key_names))) > 1:
            raise PipelineError(f"{self!r} must have as many fields in right_key= as in key=")
        self.layout = Layout(ctx, self.key_names, self.options)
        self.unmatched = Unmatched(ctx, self.pickle)
        self._combine = self.combine and self.combine.opened(ctx).bound("left", "right")
        self.outbox, self.md = Outbox(ctx), self.own_md()

    def intake_of(self, side: int) -> Intake:
        return self.right_intake if side == RIGHT else self.intake

    def on_side_rows(self, side: int, rows: Rows) -> None:
        if side == RIGHT:
            self.on_right_rows(rows)
            return
        if not self._combine:
            failures = self.layout.objections(rows.data)
            for index in sorted(failures):
                self.ctx.fail(failures[index], rows.data, rows.md, index)
            rows = rows.without(failures)
        if rows.keys:
            self.on_rows(rows)
            if self.unmatched.has_due():
                self.ctx.call_again()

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
        if self._combine:
            return batches.records(rows.data)
        found = self.layout.records(rows.data, side)
        # How far a join on time has read beyond its output depends on where batches are cut.
        if side == RIGHT and self.timing is None:
            self.layout.note_floats(found)
        return found

    def pair(self, left: Any, right: Any) -> None:
        """Output the joined row. A side that has no row is `None`."""
        try:
            joined = (
                self._combine(*batches.snapshot([left, right]))
                if self._combine
                else self.layout.joined(left, right)
            )
        except Exception as error:
            self.ctx.fail(error, [(left, right)], self.md, 0, is_input=False)
            return
        # A lookup gives one batch for one, which may be a whole window.
        if self.outbox.add(joined) and self.own_partition:
            self.flush()

    def pair_with_nothing(self, record: Any, side: int) -> None:
        """Nothing has matched this row, and nothing can any more."""
        if not self.is_outer[side]:
            self.ctx.counts.filtered += 1
        elif side == LEFT:
            self.pair(record, None)
        elif self._knows_layout():
            self.pair(None, record)
        else:
            self.unmatched.add(record, is_due=True)

    def _knows_layout(self) -> bool:
        """Until a left row has come, a right field might take the name of one of its fields."""
        return self._combine is not None or self.layout.knows_left()

    def ticket_for(self, right: Any) -> int:
        """Note that a right row has no match yet, if that matters."""
        return self.unmatched.add(right) if self.is_outer[RIGHT] else 0

    def give_up(self, ticket: int, right: Any) -> None:
        """A right row is no longer kept."""
        if self.unmatched.withdraw(ticket):
            self.pair_with_nothing(right, RIGHT)

    def on_start(self) -> None:
        super().on_start()
        if self.unmatched.has_due():
            self.ctx.call_again()

    def on_resume(self) -> None:
        ended = self.ctx.notes.get("ending", False)
        if (ended or self._knows_layout()) and (page := self.unmatched.take_page(ended)):
            self.md = self.own_md()
            for right in page:
                self.pair(None, right)
            self.flush()
            self.ctx.call_again()
        else:
            self.ctx.notes["ending"] = False

    def flush(self) -> None:
        if not self.outbox.rows or self._combine or (like := self.layout.column_types()) is None:
            self.outbox.send(dict(self.md))
            return
        for part in self.layout.widened(self.outbox.take()):
            self.ctx.emit(table_like(part, like), dict(self.md))

    def on_event_time(self, time: int) -> None:
        self.flush()

    def on_end(self) -> None:
        self.right_intake.spelling.check_at_end()
        super().on_end()
        self.ctx.notes["ending"] = True
        self.ctx.call_again()
