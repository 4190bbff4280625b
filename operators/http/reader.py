"""`from_http`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from sp import clock
from sp.context import ReaderContext
from sp.errors import ConnectorError, DataError
from sp.operators.formats.values import Extra, JsonValues
from sp.operators.http.address import with_params
from sp.operators.http.documents import Part, Where, document
from sp.operators.http.messages import Answer, Failed, Request
from sp.operators.http.opening import open_client
from sp.operators.http.paging import Kind, Page, Paging, PagingOptions
from sp.operators.http.settings import Options, Settings
from sp.operators.http.walk import MARK_SIZE, Bookmark, Walk
from sp.operators.options import check_choice
from sp.pipeline import Schema
from sp.protocols import Batch, Reader, Rejection
from sp.units import Duration, nanoseconds

if TYPE_CHECKING:
    from sp.operators.http.retrying import Call

Again = Literal["new", "all"]
_PARTITION = "pages"


class ReaderOptions(Options, PagingOptions, total=False):
    pass


def from_http(
    url: str = "",
    *,
    records: Where | None = None,
    paging: Kind = "link",
    poll: Duration | None = None,
    again: Again = "new",
    schema: Any = None,
    extra: Extra = "reject",
    **options: Unpack[ReaderOptions],
) -> Reader:
    """Read the records of a JSON API, a batch for each page.

    `records` is where their list is in the answer, as in `"data.items"`. `paging` is `"link"` (the
    Link header, or the field `next=`), `"page"` with `start=`, `"offset"`, `"cursor"` with `next=`,
    or `"none"`. `poll` makes it endless. A poll or a continued run gives the `"new"` records at the
    end, or with `again="all"` every one. `schema` and `extra` are those of `sp.decode.json`.
    """
    check_choice(again, "again", Again)
    rest: Any = dict(options)
    of_paging = {name: rest.pop(name) for name in PagingOptions.__optional_keys__ & rest.keys()}
    reader = HttpReader(name=options.get("name"))
    reader.settings = Settings("read.from_http", url, False, **rest)
    reader.subject, reader.paging = reader.settings.subject, Paging(paging, records, **of_paging)
    reader.bounded, reader.again = poll is None, again
    reader.interval = 0 if poll is None else nanoseconds(poll, "poll")
    reader.values = JsonValues(schema, extra)
    reader.field_types = reader.values.field_types
    return reader


class HttpReader(Reader):
    kind = "from_http"
    outputs = ("rejected",)
    settings: Settings
    paging: Paging
    again: Again
    interval: int
    values: JsonValues

    def shape(self) -> Mapping[str, Any]:
        return {"query": self.settings.address.query_digest(), **self.paging.shape()}

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return None if output else self.values.types

    def open(self, ctx: ReaderContext) -> None:
        self.ctx, self._clock = ctx, clock.current
        self._call: Call | None = None
        self._next_poll = 0
        self._client = open_client(
            self.settings, ctx, is_known=bool(ctx.positions), endless=not self.bounded
        )
        self._endpoint = self._client.endpoint

    def partitions(self) -> Iterable[str]:
        return [_PARTITION]

    def assign(self, partition: str, position: Any) -> None:
        self._rows = position["rows"] if position else 0
        self._begin(self._bookmark_in(position) if position else Bookmark(self.paging.start))

    def read(self) -> Batch | None:
        if self._call is None and self._clock.steady() >= self._next_poll:
            self._ask()
        if (call := self._call) is None:
            return None
        if not call.future.done():
            call.raise_if_outage()
            return None
        new = self._take(self._client.outcome(call))
        self._call, ended = None, self._walk.ended
        if ended:
            self._next_poll = self._clock.steady() + self.interval
            self._begin(Bookmark(self.paging.start) if self.again == "all" else self._walk.bookmark)
        else:
            self._ask()  # The server works while the pipeline does.
        return self._batch(new, ended and self.bounded)

    def lag(self, partition: str) -> int | None:
        if (call := self._call) is None:
            return 0 if self._next_poll else None
        return None if call.trouble else 1

    def close(self) -> None:
        self._client.close()

    def _begin(self, bookmark: Bookmark) -> None:
        self._walk = Walk(
            self.paging, bookmark, self.again == "new", not self.bounded, self.ctx.log
        )

    def _ask(self) -> None:
        url, place = self._endpoint.url(self.settings.address.target({})), self._walk.place
        if place is not None:
            is_link = self.paging.kind == "link"
            url = str(place) if is_link else with_params(url, {self.paging.param: str(place)})
        self._call = self._client.start(Request("GET", url))
        self._call.future.add_done_callback(lambda _: self.ctx.wake())

    def _take(self, outcome: Answer | Failed) -> list[Part]:
        if isinstance(outcome, Failed):
            is_past_first = self.paging.is_numbered and self._walk.place != self.paging.start
            if is_past_first and outcome.status and outcome.status == self.paging.end_status:
                return self._walk.take(Page([], None, None, None))
            if is_past_first and outcome.status in (400, 404, 416, 422):
                outcome.add_note(f"If that is how the pages end, give end_status={outcome.status}.")
            raise outcome
        try:
            page = self.paging.page(self._walk.place, outcome, document(outcome))
            if self.paging.kind == "link" and page.following is not None:
                link = self._endpoint.follow(outcome.url, str(page.following))
                page = page._replace(following=link)
            return self._walk.take(page)
        except (DataError, ConnectorError) as error:
            raise ConnectorError(self._client.exchange.misfit(outcome, error)) from None

    def _batch(self, new: list[Part], last: bool) -> Batch:
        first, self._rows = self._rows, self._rows + len(new)
        texts = [record.text for record in new]
        data, failures = self.values.decode(texts) if texts else (None, {})
        rejections = [
            Rejection(f"{self.subject}, record {first + at + 1:,}: {why}", texts[at], first + at)
            for at, why in sorted(failures.items())
        ]
        offsets = [first + at for at in range(len(texts)) if at not in failures]
        md = {"offset": first, "offsets": offsets}
        return Batch(_PARTITION, data if offsets else None, self._position(), md, last, rejections)

    def _position(self) -> dict[str, Any]:
        place, marks, before = self._walk.bookmark
        saved = self._endpoint.secrets.conceal(place) if isinstance(place, str) else place
        return {"place": saved, "marks": b"".join(marks), "before": before, "rows": self._rows}

    def _bookmark_in(self, position: dict[str, Any]) -> Bookmark:
        place, marks = position["place"], position["marks"]
        return Bookmark(
            self._endpoint.secrets.reveal(place) if isinstance(place, list) else place,
            [marks[at : at + MARK_SIZE] for at in range(0, len(marks), MARK_SIZE)],
            position["before"],
        )
