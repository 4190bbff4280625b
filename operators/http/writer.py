"""`to_http`."""

import uuid
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import msgspec

from sp import batches
from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, DataError, PipelineError
from sp.operators.formats.records import Nan, encode_each, encoder
from sp.operators.frames import frame, read_frames
from sp.operators.http.documents import listed
from sp.operators.http.keys import Names, key_of, own_key, value_in
from sp.operators.http.messages import Failed, Request
from sp.operators.http.opening import open_client
from sp.operators.http.settings import Options, Settings
from sp.operators.http.template import as_text
from sp.operators.message import Message
from sp.operators.options import check_choice, names_of, whole
from sp.protocols import Writer
from sp.scenarios import has_field, mixed_up

if TYPE_CHECKING:
    from sp.operators.http.retrying import Call

Method = Literal["POST", "PUT", "PATCH", "DELETE"]
#: Pending requests that force a commit.
_COMMIT_REQUESTS = 1000
_FRAME_RECORDS = 2000
#: With these, one record may be why a request of many was refused.
_OF_A_RECORD = (400, 409, 413, 422, 500)


class Parcel(NamedTuple):
    """A record as it waits for its commit. Its URL may hold a credential, so is made later."""

    body: bytes
    texts: dict[str, str]
    key: str


def to_http(
    url: str = "",
    *,
    method: Method = "POST",
    batch_size: int | None = None,
    field: str | None = "rows",
    idempotency_key: Names | None = None,
    concurrency: int = 1,
    nan: Nan = "fail",
    **options: Unpack[Options],
) -> Writer:
    """Send each record as JSON once its checkpoint is committed: at least once, and every try with
    the same `Idempotency-Key` header.

    In `url`, `{field}` stands for a value of the record. With `batch_size`, a request has up to so
    many records as `{field: [...]}`, or with `field=None` as a bare list. `idempotency_key` names
    fields that identify a record, so that another run gives it the same key.
    """
    check_choice(method, "method", Method)
    writer = HttpWriter(name=options.get("name"))
    writer.settings = Settings("write.to_http", url, True, **options)
    writer.subject, writer.method, writer.field = writer.settings.subject, method, field
    writer.batch_size = None if batch_size is None else whole(batch_size, "batch_size")
    writer.key_fields = names_of(idempotency_key, "idempotency_key")
    writer.concurrency, writer.encode = (
        whole(concurrency, "concurrency"),
        encoder("json", nan=nan),
    )
    if batch_size and writer.settings.address.fields:
        raise PipelineError("a URL with a {field} is for one record, so it takes no batch_size=")
    return writer


class HttpWriter(Writer):
    kind = "to_http"
    settings: Settings
    method: Method
    batch_size: int | None
    field: str | None
    key_fields: list[str]
    concurrency: int
    encode: Any

    def for_all_scenarios(self) -> Writer:
        if self.key_fields and not has_field(self.key_fields):
            fix = 'add "scenario" to idempotency_key='
            raise mixed_up(self, "the server would take them for repeats", fix)
        return self

    def open(self, ctx: WriterContext) -> None:
        self.ctx, self._waiting = ctx, 0
        self._client = open_client(
            self.settings, ctx, is_known=False, concurrency=self.concurrency, reads_answers=False
        )
        # How far `publish` has come, so that after an outage it carries on from there.
        self._groups: Iterator[list[tuple[int, Parcel]]] | None = None
        self._halves: deque[list[tuple[int, Parcel]]] = deque()
        self._under_way: deque[tuple[list[tuple[int, Parcel]], Call]] = deque()

    def recover(self, token: Any) -> None:
        if token and token["is known"]:
            self._client.retrying.trust()

    def write(self, data: Any, md: Metadata) -> None:
        parcels, _ = encode_each(self._parcel, batches.records(data), self.ctx, md)
        for first in range(0, len(parcels), _FRAME_RECORDS):
            some = parcels[first : first + _FRAME_RECORDS]
            self.ctx.pending.append(frame(msgspec.msgpack.encode(some)))
        self._waiting += len(parcels)
        if self._waiting >= _COMMIT_REQUESTS * (self.batch_size or 1):
            self.ctx.request_checkpoint()

    def prepare(self, checkpoint: int) -> Any:
        self._waiting = 0
        if not self.ctx.pending.size:
            return None
        # A restart must make the same requests, even if batch_size= has been changed.
        return {"batch size": self.batch_size, "is known": self._client.retrying.is_known}

    def publish(self, token: Any) -> None:
        self._groups = self._groups or self._read_groups(token["batch size"] or 1)
        while True:
            while len(self._under_way) < self.concurrency and (group := self._next_group()):
                delivered = [self.ctx.pending.is_delivered(number) for number, _ in group]
                if not any(delivered):
                    self._send(group, token["batch size"] is not None)
                elif not all(delivered):  # An earlier start halved it, and a half was taken.
                    self._halve(group)
            if not self._under_way:
                break
            group, call = self._under_way[0]
            outcome = self._client.outcome(call)
            self._under_way.popleft()
            if isinstance(outcome, Failed):
                self._on_refusal(group, outcome)
            else:
                self.ctx.pending.mark_delivered(range(group[0][0], group[-1][0] + 1))
        self._groups = None

    def close(self) -> None:
        self._client.close()

    def _parcel(self, record: Any) -> Parcel:
        value = record.value if isinstance(record, Message) else record
        is_raw = isinstance(value, bytes | bytearray)
        if is_raw and self.batch_size:
            raise DataError("bytes are sent as they are, so they cannot share a request")
        address = self.settings.address
        texts = {name: as_text(name, value_in(value, name)) for name in address.fields}
        if texts:
            address.target(texts)
        key = own_key(value, self.key_fields, self.ctx) if self.key_fields else str(uuid.uuid4())
        return Parcel(bytes(value) if is_raw else self.encode(value), texts, key)

    def _read_groups(self, size: int) -> Iterator[list[tuple[int, Parcel]]]:
        decode = msgspec.msgpack.Decoder(list[Parcel]).decode
        frames = read_frames(self.ctx.pending.path, self.ctx.pending.size)
        parcels = enumerate(parcel for body in frames for parcel in decode(body))
        while group := list(islice(parcels, size)):
            yield group

    def _next_group(self) -> list[tuple[int, Parcel]] | None:
        return self._halves.popleft() if self._halves else next(self._groups or iter(()), None)

    def _send(self, group: list[tuple[int, Parcel]], as_list: bool) -> None:
        parcels = [parcel for _, parcel in group]
        body, texts, key = parcels[0]
        if as_list:
            body = listed([parcel.body for parcel in parcels], self.field)
        if len(parcels) > 1:
            key = key_of([parcel.key for parcel in parcels])
        for name in set(self.settings.address.fields) - texts.keys():
            raise ConnectorError(
                f"records of the last start wait to be sent, and its URL had no {{{name}}}; start "
                "once more with that URL"
            )
        url = self._client.endpoint.url(self.settings.address.target(texts))
        self._under_way.append((group, self._client.start(Request(self.method, url, body, key))))

    def _halve(self, group: list[tuple[int, Parcel]]) -> None:
        middle = len(group) // 2
        self._halves.extendleft([group[middle:], group[:middle]])

    def _on_refusal(self, group: list[tuple[int, Parcel]], failure: Failed) -> None:
        if len(group) > 1 and failure.status in _OF_A_RECORD:
            self._halve(group)
            return
        for number, parcel in group:
            try:
                record = msgspec.json.decode(parcel.body)
            except (ValueError, msgspec.DecodeError, RecursionError):
                record = parcel.body
            self.ctx.refuse(str(failure), record, number)
