"""Where the broker is and how to talk to it, checked before any data moves."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self, TypedDict, Unpack

from sp.errors import ConnectorError, PipelineError, Unavailable, import_extra
from sp.operators import logins
from sp.operators.first_contact import given_up
from sp.operators.options import check_choice
from sp.units import Duration, seconds

#: The brokers and client ids that this process's operators use now.
_claimed: set[tuple[str, str]] = set()


class Options(TypedDict, total=False):
    """What the reader and the writer share."""

    connection: str | None
    username: str | None
    password: str | None
    tls: logins.Tls
    protocol: Literal["5", "3.1.1"]
    client_id: str | None
    connect_timeout: Duration
    name: str | None


class Settings:
    def __init__(self, kind: str, broker: str | None, **options: Unpack[Options]) -> None:
        import_extra("aiomqtt", "mqtt")
        self._connection = options.get("connection")
        own = {name: options.get(name) for name in ("username", "password", "tls")}
        if not logins.uses_connection(self._connection, {"broker": broker, **own}):
            self._set(broker, **own)
        self.client_id = logins.text(options.get("client_id"), "client_id")
        protocol = str(options.get("protocol", "5"))
        check_choice(protocol, "protocol", ("5", "3.1.1"))
        self.v5 = protocol == "5"
        timeout = options.get("connect_timeout", "15s")
        self.connect_seconds = seconds(timeout, "connect_timeout")

    def looked_up(self) -> Self:
        if self._connection is None:
            return self
        found = copy.copy(self)
        with logins.saved(self._connection, ("mqtt", "mqtts"), ["ca_file"]) as saved:
            url, ca_file = logins.bare_url(saved), saved.options.get("ca_file")
            found._set(url, saved.user, saved.password, ca_file)
        return found

    def set_apart(self, stage_suffix: str) -> Self:
        apart = copy.copy(self)
        apart.client_id = self.client_id and self.client_id + stage_suffix
        return apart

    def _set(self, broker: object, username: object, password: object, tls: object) -> None:
        advice = 'the topic comes first, then the broker as "host:port" or "mqtts://host:port"'
        scheme, host, port = logins.split_address(broker, "mqtt", advice)
        self.tls = logins.tls_context(tls or scheme == "mqtts")
        self.host, self.port = host.strip("[]"), port or (8883 if self.tls else 1883)
        self.address = f"{host}:{self.port}"
        self.username = logins.text(username, "username")
        self.password = logins.text(password, "password")
        if self.password and not self.username:
            raise PipelineError("password= needs a username=")

    def given_up(self, outage: Unavailable) -> ConnectorError:
        return given_up(outage, self.connect_seconds, "the address and tls=")

    @contextmanager
    def claim(self, client_id: str) -> Iterator[None]:
        """A second connection with one id would end the first, and could discard its session."""
        if (claim := (self.address, client_id)) in _claimed:
            raise ConnectorError(
                f"two operators in this process use the MQTT client id {client_id!r} at "
                f"{self.address}; give each its own client_id="
            )
        _claimed.add(claim)
        try:
            yield
        finally:
            _claimed.remove(claim)


def random_client_id() -> str:
    """Every broker must take 23 letters and digits."""
    return f"sp{os.urandom(10).hex()}"


def checked_qos(qos: int) -> int:
    if type(qos) is not int or not 0 <= qos <= 2:
        raise PipelineError(f"qos={qos!r} must be 0, 1 or 2")
    return qos
