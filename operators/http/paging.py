"""The four ways in which an answer leads to the next page."""

import re
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from sp.errors import DataError, PipelineError
from sp.operators.http.documents import Part, Path, Where, path_of
from sp.operators.http.messages import Answer
from sp.operators.http.signs import sign_of_next, sign_of_paging
from sp.operators.options import check_choice, whole

Kind = Literal["link", "page", "offset", "cursor", "none"]
#: A page's number, offset, cursor or URL. `None` is the URL as it was given.
Place = int | str | None

_LINK = re.compile(r'<([^<>]*)>((?:"(?:[^"\\]|\\.)*+"|[^",<])*+)')
_ATTRIBUTE = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s;]*))')


class PagingOptions(TypedDict, total=False):
    page_param: str
    start: int | str
    next: Where
    more: Where
    total: Where
    end_status: int
    max_pages: int


class Page(NamedTuple):
    records: list[Part]
    #: Where later records are, or will be.
    following: Place
    #: Whether the answer says that there are more now, if it says.
    has_more: bool | None
    total: int | None


class Paging:
    def __init__(self, kind: Kind, records: Where | None, **options: Unpack[PagingOptions]) -> None:
        check_choice(kind, "paging", Kind)
        self.kind, self.is_numbered = kind, kind in ("page", "offset")
        _check_fit(kind, options)
        self.param = options.get("page_param", kind)
        self.start: Place = options.get("start", 0 if kind == "offset" else None)
        self.end_status = options.get("end_status")
        self.max_pages = whole(options.get("max_pages", 100_000), "max_pages")
        self._records = None if records is None else path_of(records, "records")
        given: Any = options
        self._next, self._more, self._total = (
            path_of(given[name], name) if name in given else None
            for name in ("next", "more", "total")
        )

    def shape(self) -> dict[str, Any]:
        records = ".".join(self._records or ())
        return {"paging": self.kind, "param": self.param, "start": self.start, "records": records}

    def page(self, place: Place, answer: Answer, body: Part) -> Page:
        records = self._records_in(body)
        following: Place = None
        if self.is_numbered:
            following = int(place or 0) + (1 if self.kind == "page" else len(records))
        elif self.kind != "none":
            following = self._named_by(answer, body)
            if all(each is None for each in (place, following, self._next, self._more)):
                _refuse_if(sign_of_paging(answer.headers, body, len(records)))
        has_more, total = (
            _fact(body, self._more, bool, records),
            _fact(body, self._total, int, records),
        )
        if has_more and following is None:
            raise DataError("the answer says that there is more, but not where")
        return Page(records, following, has_more, total)

    def _records_in(self, body: Part) -> list[Part]:
        if body.content in (None, {}) and self._records != ():
            return []  # Some servers leave an empty list out.
        found = body.need(self._records or ())
        if self._records is not None and self.kind == "none" and isinstance(found.content, dict):
            return [found]
        return [] if found.content is None else found.items("records")

    def _named_by(self, answer: Answer, body: Part) -> Place:
        found = None if self._next is None else body.find(self._next)
        if found is not None:
            if found.content is None or found.content is False or found.content == "":
                return None
            if isinstance(found.content, str):
                return found.content
            if self.kind == "cursor" and type(found.content) in (int, float):
                return found.text.decode()
            raise DataError(f"{'.'.join(self._next or ())!r} in the answer is no {self.kind}")
        link = next_link(answer.headers.get("link", ""))
        if link and self._next is None:
            return link
        # A last page may lack the field. But so does every page, if its name is wrong.
        if self._more is None:
            _refuse_if("a Link header" if link else sign_of_next(body))
        return None


def _refuse_if(sign: str | None) -> None:
    if sign:
        raise DataError(
            f"the answer has {sign}, so there seem to be more pages; say how to reach them with "
            'paging= and next=, or take only this one with paging="none"'
        )


def next_link(header: str) -> str | None:
    for link, attributes in _LINK.findall(header):
        found = _ATTRIBUTE.findall(attributes)
        relations = [quoted or bare for name, quoted, bare in found if name.lower() == "rel"]
        if relations and "next" in relations[0].lower().split():
            return str(link)
    return None


def _fact(body: Part, path: Path | None, kind: type, records: list[Part]) -> Any:
    if path is None or (not records and type((body.find(path) or body).content) is not kind):
        return None
    if type(value := body.need(path).content) is not kind:
        wanted = "true or false" if kind is bool else "a whole number"
        raise DataError(f"{'.'.join(path)!r} in the answer is not {wanted}")
    return value


def _check_fit(kind: Kind, options: PagingOptions) -> None:
    unused = {
        "link": {"page_param", "start", "end_status"},
        "cursor": {"end_status"},
        "none": PagingOptions.__optional_keys__,
    }.get(kind, {"next"})
    for option in sorted(options.keys() & unused):
        raise PipelineError(f"{option}= has no meaning with paging={kind!r}")
    if kind == "page" and "start" not in options:
        # A guess of 1 would lose the first page of a server that counts from 0.
        raise PipelineError('paging="page" needs the number of the first page: start=1 or start=0')
    if kind == "cursor" and "next" not in options:
        raise PipelineError('paging="cursor" needs its place in the answer, as next="meta.cursor"')
    if kind in ("page", "offset"):
        whole(options.get("start", 0), "start", 0)
