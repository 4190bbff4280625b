"""Keeping credentials out of names, errors and logs."""

import functools
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

#: A secret this long is in no word by chance.
UNMISTAKABLE = 8
_SHORTEST, _MOST_KNOWN = 4, 1000
_URL = re.compile(r"(?<=\w)://[^\s'\"<>]+")
_AUTHORIZATION = re.compile(r"\b(Bearer|Basic) (?=[A-Za-z]*[^A-Za-z\s])[\w.~+/=-]{8,}")
_known: dict[str, None] = {}


def public_url(url: str) -> str:
    """Without the user, the password and the query, any of which may be a credential."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    # A password that was not escaped may hold any of / ? # @.
    rest = re.sub(r"^(?:[^/?#]*|[^/?#:\[]*:(?!\d+[/?#])[^@]*(?:@[^/?#]*)?)@", "", rest)
    return f"{scheme}://{re.sub(r'[?][^/=]*=.*', '', rest)}"


def hidden(text: str, secrets: Iterable[str]) -> str:
    """A client library's message, without the secrets that it quotes."""
    forms = {form for each in secrets for form in (each, quote(each, safe=""), quote_plus(each))}
    for form in sorted(filter(None, forms), key=len, reverse=True):
        pattern = re.escape(form)
        if len(form) < UNMISTAKABLE:  # Blanking it out of other words would spell it out.
            pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
        text = re.sub(pattern, "***", text)
    return text


def remember(secrets: Iterable[str]) -> None:
    """Have `scrubbed` hide these from now on."""
    _known.update(dict.fromkeys(each for each in secrets if len(each) >= _SHORTEST))
    for oldest in list(_known)[:-_MOST_KNOWN]:
        _known.pop(oldest, None)


def without_known(text: str) -> str:
    return hidden(text, list(_known))


def scrubbed(text: str) -> str:
    """Anyone's text, without the secrets that this process knows or that their place gives away.

    >>> scrubbed("cannot reach postgres://ann:pw@db/shop?sslpassword=x")
    'cannot reach postgres://db/shop'
    """
    text = _URL.sub(lambda found: public_url(found[0]), text)
    return _AUTHORIZATION.sub(r"\1 ***", without_known(text))


@functools.lru_cache(64)
def is_loopback(host: str) -> bool:
    """Whether what is sent to it stays on this machine."""
    import ipaddress

    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
