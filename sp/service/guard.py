"""Keeps out web pages, and whoever is neither on this machine nor has the token."""

import functools
from collections.abc import Mapping

from sp.secrecy import is_loopback
from sp.service.access import Access
from sp.service.exchange import Message, Refusal

_OF_A_PROXY = frozenset({b"forwarded", b"x-forwarded-for", b"x-real-ip"})


def refuse_pages(headers: Mapping[bytes, bytes]) -> None:
    """Browsers set these two, and a page cannot. "none" is an address that the user typed."""
    if b"origin" in headers or headers.get(b"sec-fetch-site", b"none") != b"none":
        raise Refusal(403, "requests from web pages are refused")


def refuse_other_sites(headers: Mapping[bytes, bytes], may_follow_link: bool) -> None:
    """For the console, whose own page may ask. Over plain HTTP a browser sends only `Origin`."""
    if (site := headers.get(b"sec-fetch-site")) is None:
        origin = headers.get(b"origin")
        is_own = origin is None or origin.partition(b"://")[2] == headers.get(b"host")
    else:
        is_link = may_follow_link and headers.get(b"sec-fetch-dest") == b"document"
        is_own = site in (b"same-origin", b"none") or is_link
    if not is_own:
        raise Refusal(403, "requests from other sites' pages are refused")


def refuse_strangers(access: Access, scope: Message, headers: Mapping[bytes, bytes]) -> None:
    if access.token is not None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not access.accepts(token.strip()):
            reason = "the token is missing or wrong; send it as Authorization: Bearer TOKEN"
            raise Refusal(401, reason, [(b"www-authenticate", b"Bearer")])
        return
    client = scope.get("client")
    is_local = (not client or is_loopback(client[0])) and _OF_A_PROXY.isdisjoint(headers)
    # A page whose own name has been pointed at this machine still sends that name.
    if not (is_local and _names_this_machine(headers.get(b"host", b"localhost"))):
        raise Refusal(403, "this service has no token, so it answers only requests to localhost")


@functools.lru_cache(64)
def _names_this_machine(host: bytes) -> bool:
    text = host.decode("latin-1")
    return is_loopback(text[1:].partition("]")[0] if text[:1] == "[" else text.partition(":")[0])
