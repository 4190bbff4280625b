"""Where the mail server is and how to talk to it, checked before any data moves."""

import copy
from typing import Self, TypedDict, Unpack

from sp.errors import PipelineError
from sp.operators import logins
from sp.operators.email.addresses import Mailbox, fixed_mailbox
from sp.secrecy import is_loopback
from sp.units import Duration, seconds

_SUBMISSION_PORT, _TLS_PORT = 587, 465


class Options(TypedDict, total=False):
    connection: str | None
    server: str | None
    username: str | None
    password: str | None
    tls: logins.Tls
    timeout: Duration
    connect_timeout: Duration
    max_wait: Duration
    name: str | None


class Server:
    sender: Mailbox | None = None

    def __init__(self, **options: Unpack[Options]) -> None:
        self.seconds = seconds(options.get("timeout", "60s"), "timeout")
        patience = options.get("connect_timeout", "15s")
        self.connect_seconds = seconds(patience, "connect_timeout")
        self.max_wait = seconds(options.get("max_wait", "15m"), "max_wait")
        self.connection = options.get("connection")
        own = {name: options.get(name) for name in ("server", "username", "password", "tls")}
        if not logins.uses_connection(self.connection, own):
            self._set(own["server"], own["username"], own["password"], options.get("tls", True))

    def __str__(self) -> str:
        return f"the mail server at {self._address}"

    def looked_up(self) -> Self:
        if self.connection is None:
            return self
        found = copy.copy(self)
        schemes, options = ("smtp", "smtps"), ("ca_file", "sender", "tls")
        with logins.saved(self.connection, schemes, options) as saved:
            has_tls = logins.switch(saved.options.get("tls", "true"), "tls")
            tls = has_tls and saved.options.get("ca_file", True)
            found._set(logins.bare_url(saved), saved.user, saved.password, tls)
            if sender := saved.options.get("sender"):
                found.sender = fixed_mailbox(sender, "sender")
        return found

    def _set(self, server: object, username: object, password: object, tls: object) -> None:
        advice = 'the server must be "host:port", "smtp://host:port" or "smtps://host:port"'
        scheme, host, port = logins.split_address(server, "smtp", advice)
        self.host = host.strip("[]")
        self.port = port or (_TLS_PORT if scheme == "smtps" else _SUBMISSION_PORT)
        self._address = f"{host}:{self.port}"
        #: Whether TLS comes first, and not after STARTTLS.
        self.opens_with_tls = scheme == "smtps" or (not scheme and self.port == _TLS_PORT)
        self.tls = logins.tls_context(tls)
        self.username = logins.text(username, "username")
        self.password = logins.text(password, "password")
        if bool(self.username) != bool(self.password):
            raise PipelineError("a username and a password go together")
        if self.opens_with_tls and not self.tls:
            raise PipelineError(f"{self} takes only TLS, so tls cannot be turned off")
        if self.password and not (self.tls or is_loopback(self.host)):
            raise PipelineError(f"a password is not sent to {self} without TLS; leave tls on")
