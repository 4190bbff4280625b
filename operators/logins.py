"""A server's address and credentials: from a connector's own options, or from a connection."""

import os
import re
import ssl
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from sp import connections
from sp.connections.connection import Connection, check_name
from sp.errors import ConnectorError, PipelineError
from sp.suggestions import nearest

_HOST = r"[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[\w:.%]+\]"
Tls = bool | str | os.PathLike[str] | ssl.SSLContext


def uses_connection(connection: str | None, own: Mapping[str, object]) -> bool:
    """`own` are the options that a connection stands for, the address first.

    None may come with one, as it could send the credentials elsewhere, or with less protection.
    """
    given = [option for option, value in own.items() if value is not None]
    if connection is None:
        if (address := next(iter(own))) not in given:
            raise PipelineError(f"give {address}= or connection=")
        return False
    check_name(connection)
    if given:
        raise PipelineError(
            f"{given[0]}= cannot go with connection=, whose credentials go only to its own server "
            "and on its own terms; make it part of the connection"
        )
    return True


@contextmanager
def saved(
    name: str, schemes: Collection[str], options: Collection[str] | None
) -> Iterator[Connection]:
    """A connection that has only these options. What is wrong with its values is put down to it."""
    found = connections.get(name, schemes=schemes)
    try:
        if options is not None:
            known = [*options, "password", "user"]
            for option in sorted(found.options.keys() - known):
                raise PipelineError(f"there is no option {option!r}{nearest(option, known)}")
        yield found
    except PipelineError as error:
        raise ConnectorError(f"in the connection {name!r}: {error}") from None


def bare_url(connection: Connection) -> str:
    """The scheme, host and port, for a system whose URL can say no more."""
    if not connection.url.removesuffix("/").endswith(connection.host):
        raise PipelineError("its URL must end with the host and port")
    return f"{connection.scheme}://{connection.host}"


def split_address(address: object, scheme: str, advice: str) -> tuple[str | None, str, int | None]:
    """The scheme, with or without its s, the host as it is written, and the port."""
    pattern = rf"(?:({scheme}s?)://)?({_HOST})(?::(\d{{1,5}}))?/?"
    parts = re.fullmatch(pattern, address) if isinstance(address, str) else None
    if parts is None or not 0 < int(parts[3] or 1) < 65536:
        # The value is not quoted: it may be a URL with a password in it.
        raise PipelineError(f"{advice}; credentials go in username= and password=")
    return parts[1], parts[2], int(parts[3]) if parts[3] else None


def switch(value: str, option: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise PipelineError(f"{option} must be true or false")
    return value.lower() == "true"


def text(value: object, option: str) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    raise PipelineError(f"{option}= must be text, not {type(value).__name__}")


def tls_context(tls: object) -> ssl.SSLContext | None:
    if isinstance(tls, bool):
        return ssl.create_default_context() if tls else None
    if isinstance(tls, ssl.SSLContext):
        return tls
    if not isinstance(tls, str | os.PathLike):
        raise PipelineError("tls= must be True, the path of a CA certificate, or an ssl.SSLContext")
    try:
        return ssl.create_default_context(cafile=tls)
    except OSError as error:
        raise PipelineError(f"tls= does not name a file of CA certificates: {error}") from None
