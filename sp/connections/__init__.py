"""Addresses and credentials by name, encrypted, outside any pipeline or checkpoint."""

from collections.abc import Collection

from sp.connections import store
from sp.connections.connection import Connection, check_name, checked
from sp.errors import ConnectorError
from sp.secrecy import remember
from sp.suggestions import nearest

__all__ = ["Connection", "add", "get", "names", "remove"]


def get(name: str, *, schemes: Collection[str] = ()) -> Connection:
    """The connection of this name. With `schemes`, one of any other kind is refused."""
    check_name(name)
    known = store.read()
    if name not in known:
        raise _unknown(name, known)
    found = known[name]
    remember(found.secrets)
    if schemes and found.scheme not in schemes and found.scheme.partition("+")[0] not in schemes:
        wanted = " or ".join(f"{scheme}://" for scheme in schemes)
        raise ConnectorError(
            f"the connection {name!r} is to {found.scheme}://, but one to {wanted} is needed here"
        )
    return found


def add(name: str, url: str, /, *, replace: bool = False, **options: str) -> None:
    """Save a connection. `options` are what its URL cannot say, such as `token=`."""
    connection = checked(name, url, options)
    with store.changing() as known:
        if name in known and not replace:
            raise ConnectorError(
                f"there is a connection {name!r} already; --replace, or replace=True, replaces it"
            )
        known[name] = connection


def remove(name: str) -> None:
    get(name)  # So that a slip makes no store and no key.
    with store.changing() as known:
        known.pop(name, None)


def names() -> list[str]:
    return sorted(store.read())


def _unknown(name: str, known: Collection[str]) -> ConnectorError:
    advice = nearest(name, known) or f"; `sp connections add {name}` adds it"
    return ConnectorError(f"there is no connection {name!r} in {store.path()}{advice}")
