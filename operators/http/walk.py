"""A reader's way through the pages: which records are new, where to go on, and when it loops."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from logging import Logger
from typing import NamedTuple

from sp.errors import DataError
from sp.operators.http.documents import Part
from sp.operators.http.paging import Page, Paging, Place

MARK_SIZE = 8
_MOST_EMPTY = 1000


class Bookmark(NamedTuple):
    """Where a restart or the next poll begins. The last page is asked for again, as it may grow."""

    place: Place
    #: A mark of each record of that page that has been given.
    marks: Sequence[bytes] = ()
    #: How many records the pages before it have.
    before: int = 0


class Walk:
    """One pass, from a bookmark to the last page."""

    def __init__(
        self, paging: Paging, bookmark: Bookmark, follows_end: bool, endless: bool, log: Logger
    ) -> None:
        self._paging, self._follows_end, self._log = paging, follows_end, log
        #: Whether whatever this pass leaves, the next one takes.
        self._is_poll = follows_end and endless
        self.bookmark = bookmark
        #: The page to ask for next.
        self.place = bookmark.place
        self.ended = False
        self._pages = self._empty = self._widest = 0
        self._places: set[bytes] = set()
        self._contents: dict[bytes, bytes] = {}
        self._rechecked: Place = None

    def take(self, page: Page) -> list[Part]:
        """The new records of the page at `place`, which then moves on."""
        marks = [_mark(record.text) for record in page.records]
        is_revisit = self.place == self.bookmark.place
        if not is_revisit and self._earlier_page_may_have_grown(marks):
            self.place = self._rechecked = self.bookmark.place
            return []
        self._refuse_loops(page, marks)
        given, before = self.bookmark.marks, self.bookmark.before
        if not is_revisit:
            given, before = (), before + len(given)
        new = self._unseen(page, marks, given, before) if given else page.records
        if marks or not self._paging.is_numbered:
            self.bookmark = Bookmark(self.place, marks, before)
        self._move_on(page, before + len(marks))
        return new

    def _earlier_page_may_have_grown(self, marks: list[bytes]) -> bool:
        """A short page that has a successor may have been filled since it was read."""
        self._widest = max(self._widest, len(marks), len(self.bookmark.marks))
        is_short = len(self.bookmark.marks) < self._widest and self._paging.kind == "page"
        return bool(marks) and is_short and self._rechecked != self.bookmark.place

    def _unseen(
        self, page: Page, marks: list[bytes], given: Sequence[bytes], before: int
    ) -> list[Part]:
        if before or page.following is not None:
            known = set(given)
            first = next((at for at, mark in enumerate(marks) if mark in known), None)
            if first is None or marks[first] in given[first : first + 1]:
                if first is None and marks and self._follows_end and len(given) > 1:
                    raise DataError(
                        "no record of the last page is as it was, so the list may have moved and "
                        'new ones would be missed; ask for the oldest first, or use again="all"'
                    )
                if first is None and marks:
                    self._log.warning("all of the last page has changed; the list may have moved")
                return page.records[len(given) :]  # Some may have been edited, but none has moved.
            if self._follows_end and given.index(marks[first]) < first:
                raise DataError(
                    "records have come in before those that were read, so new ones would be "
                    'missed; ask for the oldest first, or use again="all"'
                )
        left, new = Counter(given), []
        for mark, record in zip(marks, page.records, strict=True):
            left[mark] -= 1
            if left[mark] < 0:
                new.append(record)
        return new

    def _refuse_loops(self, page: Page, marks: list[bytes]) -> None:
        paging, here = self._paging, _key(self.place)
        self._pages, self._empty = self._pages + 1, 0 if marks else self._empty + 1
        self._places.add(here)
        if marks and self._contents.setdefault(_mark(b"".join(marks)), here) != here:
            what = "its own links" if paging.kind == "link" else f"the parameter {paging.param!r}"
            raise DataError(
                f"two pages have the same records, so the server seems to ignore {what}; check "
                "page_param=, or if it repeats its last page give total= or more="
            )
        stays = page.following == self.place and not (marks or page.has_more)
        leads_on = not (paging.is_numbered or stays or page.following is None)
        if leads_on and page.has_more is not False and _key(page.following) in self._places:
            raise DataError(f"the pages form a loop: the next {paging.kind} has come before")
        if self._empty > _MOST_EMPTY:
            raise DataError(f"{_MOST_EMPTY:,} pages in a row are empty; give more= to tell the end")
        if self._pages > paging.max_pages:
            raise DataError(f"there are more than {paging.max_pages:,} pages; raise max_pages=")

    def _move_on(self, page: Page, read: int) -> None:
        numbered, has_more = self._paging.is_numbered, page.has_more
        moves = page.following not in (None, self.place)
        if has_more is None:
            has_all = numbered and page.total is not None and read >= page.total
            has_more = not has_all and bool(page.records or not (numbered or self._is_poll))
        elif has_more and not moves:
            raise DataError("the answer says that there is more, but its page is empty")
        self.ended = not (has_more and moves)
        if self.ended and page.total is not None and read < page.total and not self._is_poll:
            raise DataError(f"the pages end after {read:,} records, of a total of {page.total:,}")
        if moves and not numbered:  # A cursor may work only once.
            self.bookmark = Bookmark(page.following, (), read)
        self.place = page.following


def _key(place: Place) -> bytes:
    return _mark(repr(place).encode())


def _mark(text: bytes) -> bytes:
    return blake2b(text, digest_size=MARK_SIZE).digest()
