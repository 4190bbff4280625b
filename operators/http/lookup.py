"""What both lookups do: ask about rows, many requests at a time, and add the answers in order."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import polars as pl

from sp import batches, tables
from sp.context import Metadata, StepContext, without_offsets
from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.effects import Effect, may_act
from sp.operators.http.answers import EMPTY, Columns
from sp.operators.http.documents import Part, Where
from sp.operators.http.keys import Names, Numbering, Unaskable, key_of, own_key, value_in
from sp.operators.http.messages import Answer, Failed, Request
from sp.operators.http.opening import open_client
from sp.operators.http.setbacks import Setbacks
from sp.operators.http.settings import Options, Settings
from sp.operators.options import Errors, check_choice, names_of, whole
from sp.pipeline import Schema
from sp.protocols import Step

#: So many times `concurrency` requests may wait behind a slow one, with their answers.
_AHEAD = 4


class _OwnOptions(TypedDict, total=False):
    effect: Effect | None
    paths: Mapping[str, Where]
    optional: Names
    send: Names
    errors: Errors
    reason_column: str
    idempotency_key: Names
    concurrency: int


class LookupOptions(Options, _OwnOptions, total=False):
    pass


class Question(NamedTuple):
    """What is sent for one row."""

    #: The row's place in its batch.
    at: int
    target: str
    body: bytes | None
    key: str | None = None


class Lookup(Step):
    keeps_order = one_for_one = True
    #: The most rows in one request.
    size = 1
    #: The statuses that say that the pipeline is wrong, and not a row.
    fatal: tuple[int, ...] = (403, 405)

    def __init__(
        self, url: str, columns: Mapping[str, Any], **options: Unpack[LookupOptions]
    ) -> None:
        super().__init__(name=options.get("name"))
        shared: Any = {k: v for k, v in options.items() if k in Options.__optional_keys__}
        self.settings = Settings(self.kind, url, True, **shared)
        self.subject = self.settings.subject
        optional = names_of(options.get("optional"), "optional")
        self._columns = Columns(columns, options.get("paths", {}), optional)
        self._effect, self._errors = options.get("effect"), options.get("errors", "fail")
        check_choice(self._effect, "effect", Literal[Effect, None])
        check_choice(self._errors, "errors", Errors)
        self.stateful = self._effect != "calculates"
        self.sent = names_of(options.get("send"), "send")
        self.key_fields = names_of(options.get("idempotency_key"), "idempotency_key")
        self._concurrency = whole(options.get("concurrency", 8), "concurrency")
        self._reasons = options.get("reason_column")
        if self._reasons and (self._errors != "null" or self._reasons in columns):
            raise PipelineError('reason_column= is one more column, for errors="null"')
        self._added = [*columns, *filter(None, [self._reasons])]

    def question(self, at: int, row: Any) -> Question | None:
        """`None` if the row has an empty answer without asking."""
        raise NotImplementedError

    def request(self, questions: list[Question]) -> Request:
        raise NotImplementedError

    def answers(self, outcome: Answer | Failed, rows: int) -> Sequence[Part] | Failed:
        raise NotImplementedError

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if (schema := inputs[0]) is None:
            return None
        used = [*self.settings.address.fields, *self.sent, *self.key_fields]
        fields.outline(self, schema, [(name,) for name in used])
        if why := self._clash(list(schema)):
            raise PipelineError(f"{self!r}: {why}")
        return {**schema, **dict.fromkeys(self._added, pl.String()), **self._columns.types}

    def open(self, ctx: StepContext) -> None:
        self.ctx = ctx
        self._is_held_back = not may_act(ctx, self._effect, "endpoint", "called", "empty answers")
        self._numbering = Numbering(ctx) if self.stateful else None
        self.client = open_client(
            self.settings, ctx, is_known="is known" in ctx.notes, concurrency=self._concurrency
        )

    def on_batch(self, data: Any, md: Metadata) -> None:
        rows = fields.tidy(data)
        setbacks = Setbacks(self.ctx, data, md, self._errors == "null")
        picked, questions = [EMPTY] * len(rows), self._questions(rows, md, setbacks)
        if self._is_held_back:
            deque(questions, 0)
        else:
            self._ask(questions, picked, setbacks)
        table, misfits = self._columns.table(picked)
        for at, why in sorted(misfits.items()):
            setbacks.add([at], DataError(f"the answer of {self.subject} does not fit: {why}"))
        setbacks.log()
        extended = self._extend(rows, table, setbacks.kept)
        if setbacks.dropped:
            kept = [at for at in range(len(rows)) if at not in setbacks.dropped]
            extended, md = batches.take(extended, kept), without_offsets(md)
        if tables.is_polars(extended):
            self.ctx.emit(extended, md)
        elif extended:
            self.ctx.emit(batches.shaped_like(data, extended), md)

    def close(self) -> None:
        self.client.close()

    def fields_to_send(self, row: Any) -> dict[Any, Any]:
        return {name: value_in(row, name) for name in self.sent} or fields.as_dict(row)

    def _clash(self, names: Sequence[Any]) -> str | None:
        clashing = [name for name in self._added if name in names]
        if not clashing:
            return None
        return f"the input has a column {clashing[0]!r}; name the new one otherwise, with paths="

    def _questions(self, rows: Any, md: Metadata, setbacks: Setbacks) -> Iterator[Question]:
        records = batches.records(rows)
        labels = self._numbering.labels(len(records), md) if self._numbering else None
        for at, row in enumerate(records):
            try:
                if why := self._clash(fields.names_in(row)):
                    raise Unaskable(why)
                if (question := self.question(at, row)) is None:
                    continue
                if self.key_fields:
                    question = question._replace(key=own_key(row, self.key_fields, self.ctx))
                elif labels:
                    question = question._replace(key=key_of(labels[at], question[1:]))
            except DataError as error:
                setbacks.add([at], error, may_keep=not isinstance(error, Unaskable))
            else:
                yield question

    def _ask(self, questions: Iterator[Question], picked: list[bytes], setbacks: Setbacks) -> None:
        groups = iter(lambda: list(islice(questions, self.size)), [])
        calls = ((group, self.client.start(self.request(group))) for group in groups)
        # After a failure that stops the run, no more should have changed than was under way.
        ahead = self._concurrency * (_AHEAD if self._effect == "calculates" else 1)
        under_way = deque(islice(calls, ahead))
        while under_way:
            group, call = under_way.popleft()
            outcome = self.ctx.insist(partial(self.client.outcome, call))
            if isinstance(outcome, Failed) and outcome.status in self.fatal:
                self.ctx.halt(outcome)
            self._take(outcome, [question.at for question in group], picked, setbacks)
            under_way.extend(islice(calls, 1))
        if self.client.retrying.is_known:
            self.ctx.notes["is known"] = True

    def _take(
        self, outcome: Answer | Failed, places: list[int], picked: list[bytes], setbacks: Setbacks
    ) -> None:
        try:
            answers = self.answers(outcome, len(places))
        except DataError as error:
            assert isinstance(outcome, Answer)
            answers = Failed(self.client.exchange.misfit(outcome, error))
        if isinstance(answers, Failed):
            setbacks.add(places, answers)
            return
        for at, answer in zip(places, answers, strict=True):
            try:
                picked[at] = self._columns.pick(answer)
            except DataError as error:
                setbacks.add([at], DataError(f"{self.subject}: {error}"))

    def _extend(self, rows: Any, table: pl.DataFrame, reasons: Mapping[int, str]) -> Any:
        if self._reasons:
            said = [reasons.get(at) for at in range(len(table))]
            table = table.with_columns(pl.Series(self._reasons, said, pl.String))
        if tables.is_polars(rows):
            return rows.with_columns(table.get_columns())
        return fields.with_fields(rows, {column.name: tables.values(column) for column in table})
