"""What decides whether a round's output goes round again."""

import reprlib
import sys
from typing import Any

from sp import batches
from sp.context import ABSENT, StepContext
from sp.errors import DataError
from sp.operators.functions.base import Function, Options
from sp.operators.functions.inner import UsersFunction
from sp.operators.workflows.loops.job import Job
from sp.pipeline import Schema


class Condition:
    """As an operator, it is a description, and each run opens a copy. This one never holds."""

    subject = ""
    #: For `.explain()`.
    wording = ""
    #: The user's function, if it keeps state.
    with_state: Function | None = None
    #: Whether it judges each row by itself.
    is_of_rows = False
    #: Whether it takes a bounded input whole, as a node does.
    prefers_all_rows = False

    def check(self, schema: Schema | None) -> None:
        """Refuse columns that it cannot work on."""

    def open(self, ctx: StepContext) -> None:
        self.ctx = ctx

    def on_first_round(self, job: Job, data: Any) -> None:
        """`data` is about to be sent."""

    def again(self, job: Job, data: Any) -> Any:
        """What of `data` goes round again, or `ABSENT`. What leaves is added to the job."""
        job.done.append(data)
        return ABSENT

    def on_end(self) -> None:
        """The loop's input has ended."""

    def close(self) -> None:
        """As an operator's."""


class OfFunction(Condition):
    def __init__(self, function: Function, options: Options, is_of_rows: bool) -> None:
        self._function = UsersFunction("loop", function, options, extra=("round",))
        self.subject, self.is_of_rows = self._function.subject, is_of_rows
        self.with_state = function if self._function.stateful else None
        self.wording = f"while {self.subject} is true{' of the row' * is_of_rows}"

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._is_plain = self._function.params == ("data",)
        offered = ("data",) if self._is_plain else ("data", "round", "metadata")
        self._call = self._function.opened(ctx).bound(*offered)
        if self.is_of_rows:
            self.again = self._rows_again  # type: ignore[method-assign]

    def again(self, job: Job, data: Any) -> Any:
        try:
            answer = self._call(data) if self._is_plain else self._in_full(job, data)
            if answer is True or self._truth(answer):
                return data
        except Exception as error:
            self.ctx.fail(error, data, job.inner)
        else:
            job.done.append(data)
        return ABSENT

    def _rows_again(self, job: Job, data: Any) -> Any:
        found: tuple[list[int], list[int]] = [], []
        for index, row in enumerate(batches.records(data)):
            try:
                answer = self._call(row) if self._is_plain else self._in_full(job, row)
                found[self._truth(answer)].append(index)
            except Exception as error:
                self.ctx.fail(error, data, job.inner, index)
        leaving, staying = found
        if len(staying) == (rows := batches.count(data)) > 0:
            return data
        if leaving or not rows:
            job.done.append(data if len(leaving) == rows else batches.take(data, leaving))
        return batches.take(data, staying) if staying else ABSENT

    def _in_full(self, job: Job, data: Any) -> Any:
        return self._call(data, job.inner["round"], job.inner.copy())

    def _truth(self, answer: Any) -> bool:
        if isinstance(answer, bool | getattr(sys.modules.get("numpy"), "bool_", bool)):
            return bool(answer)
        advice = "" if answer is None or isinstance(answer, int | float | str) else _FOR_MASKS
        raise DataError(
            f"a loop's condition must return True or False, and {self.subject} gave "
            + (f"a {type(answer).__name__}{advice}" if advice else reprlib.repr(answer))
        )


_FOR_MASKS = (
    "; use any or all for the whole batch or, for each row to leave by itself, a SQL condition or "
    'per="row"'
)
