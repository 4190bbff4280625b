"""`sp.lookup.api` and `sp.lookup.api_batch`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from sp.errors import DataError, PipelineError
from sp.operators.formats.records import Nan, encoder
from sp.operators.http.documents import Part, Where, document, listed, path_of
from sp.operators.http.keys import Unaskable, key_of, value_in
from sp.operators.http.lookup import Lookup, LookupOptions, Question
from sp.operators.http.messages import Answer, Failed, Request
from sp.operators.http.template import NullInUrl, as_text
from sp.operators.options import check_choice, whole
from sp.protocols import Step

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Missing = Literal["fail", "null"]


def api(
    url: str = "",
    *,
    columns: Mapping[str, Any],
    method: Method = "GET",
    answer: Where = ".",
    missing: Missing = "fail",
    nan: Nan = "fail",
    **options: Unpack[LookupOptions],
) -> Step:
    """Make a request for each row, and add the typed `columns` of its answer. Order is kept.

    In `url` and `url_params`, `{field}` stands for a value of the row. POST, PUT and PATCH also
    send the row, or its fields `send=`, as JSON. `answer` is where the columns are in the answer.
    With `missing="null"`, a 404 or a null in the URL gives nulls. `effect` is `"calculates"` or
    `"changes"`: only the first kind is called in a test run. `errors="null"` keeps a row that
    got no answer, with nulls.
    """
    check_choice(method, "method", Method)
    check_choice(missing, "missing", Missing)
    step = RowLookup(url, columns, **options)
    step.method, step.path, step.missing = method, path_of(answer, "answer"), missing
    step.encode, step.has_body = encoder("json", nan=nan), method not in ("GET", "DELETE")
    if step.sent and not step.has_body:
        raise PipelineError(f"a {method} has no body for send=; put {{field}} in the URL")
    if not (step.has_body or step.settings.address.fields):
        raise PipelineError(
            "every row would ask the same; put a {field} in the URL or in url_params="
        )
    return step


def api_batch(
    url: str = "",
    *,
    columns: Mapping[str, Any],
    batch_size: int = 100,
    field: str | None = "rows",
    answer: Where | None = None,
    idempotency_field: str | None = None,
    nan: Nan = "fail",
    **options: Unpack[LookupOptions],
) -> Step:
    """Post up to `batch_size` rows at a time as `{field: [...]}`, and add the typed `columns`.

    The answer is a list with an item for each row, in order; `answer` says where it is, if it is
    neither the whole nor `field`. `idempotency_field` adds to each row sent its own key. The
    other options are those of `api`.
    """
    step = BatchLookup(url, columns, **options)
    step.size, step.field = whole(batch_size, "batch_size"), field
    step.idempotency_field = idempotency_field
    step.path = None if answer is None else path_of(answer, "answer")
    step.encode = encoder("json", nan=nan)
    if step.settings.address.fields:
        raise PipelineError("a URL with a {field} is for one row; use sp.lookup.api")
    if idempotency_field and not (step.stateful or step.key_fields):
        raise PipelineError("idempotency_field= is for an endpoint that changes something")
    return step


class RowLookup(Lookup):
    kind = "lookup.api"
    method: Method
    path: tuple[str, ...]
    missing: Missing
    has_body: bool
    encode: Any

    def question(self, at: int, row: Any) -> Question | None:
        address = self.settings.address
        values = {name: value_in(row, name) for name in address.fields}
        try:
            target = address.target({name: as_text(name, each) for name, each in values.items()})
        except NullInUrl as error:
            if self.missing == "null":
                return None
            raise DataError(f'{error}; missing="null" gives such a row nulls') from None
        body = self.encode(self.fields_to_send(row)) if self.has_body else None
        return Question(at, target, body)

    def request(self, questions: list[Question]) -> Request:
        ((_, target, body, key),) = questions
        return Request(self.method, self.client.endpoint.url(target), body, key)

    def answers(self, outcome: Answer | Failed, rows: int) -> Sequence[Part] | Failed:
        if isinstance(outcome, Answer):
            return [document(outcome).need(self.path)]
        return [Part(b"null")] if self.missing == "null" and outcome.status == 404 else outcome


class BatchLookup(Lookup):
    kind = "lookup.api_batch"
    fatal = (*Lookup.fatal, 404)
    field: str | None
    idempotency_field: str | None
    path: tuple[str, ...] | None
    encode: Any

    def question(self, at: int, row: Any) -> Question:
        sent = self.fields_to_send(row)
        if self.idempotency_field and self.idempotency_field in sent:
            raise Unaskable(
                f"idempotency_field={self.idempotency_field!r} is already a field of the row"
            )
        return Question(at, "", self.encode(sent))

    def request(self, questions: list[Question]) -> Request:
        rows = [self._with_key(each.body or b"{}", each.key) for each in questions]
        key = questions[0].key and key_of([each.key for each in questions])
        url = self.client.endpoint.url(self.settings.address.target({}))
        return Request("POST", url, listed(rows, self.field), key)

    def answers(self, outcome: Answer | Failed, rows: int) -> Sequence[Part] | Failed:
        if isinstance(outcome, Failed):
            return outcome
        body, path = document(outcome), self.path
        if path is None:
            path = (self.field,) if self.field and self.field in body.names() else ()
        found = body.need(path).items("answer")
        if len(found) != rows:
            raise DataError(f"it gave {len(found):,} answers for {rows:,} rows")
        return found

    def _with_key(self, row: bytes, key: str | None) -> bytes:
        if not self.idempotency_field:
            return row
        added: bytes = self.encode({self.idempotency_field: key})
        return added if row == b"{}" else b"%b,%b" % (row[:-1], added[1:])
