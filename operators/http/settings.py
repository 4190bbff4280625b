"""The options that every web operator takes."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from sp.errors import PipelineError
from sp.operators.http.address import Address
from sp.operators.http.credentials import Credentials
from sp.operators.options import whole
from sp.units import Duration, Size, byte_count, seconds


class Options(TypedDict, total=False):
    name: str | None
    connection: str | None
    url_params: Mapping[str, Any]
    headers: Mapping[str, str]
    token: str | None
    auth: tuple[str, str] | None
    secret_params: Mapping[str, str]
    ca_file: str | None
    timeout: Duration
    connect_timeout: Duration
    retries: int
    max_wait: Duration
    max_size: Size


class Settings:
    def __init__(self, kind: str, url: str, has_fields: bool, **options: Unpack[Options]) -> None:
        for option in ("url_params", "headers", "secret_params"):
            if not isinstance(options.get(option) or {}, Mapping):
                raise PipelineError(f"{option}= must be a dict of names and values")
        self.connection, self.ca_file = options.get("connection"), options.get("ca_file")
        self.address = address = Address(
            url, options.get("url_params") or {}, self.connection is not None, has_fields
        )
        self.credentials = Credentials(
            options.get("token"),
            options.get("auth") or address.login,
            options.get("headers") or {},
            {**address.secret_params, **(options.get("secret_params") or {})},
        )
        #: The address as it may be shown.
        self.subject = f"{self.connection}:{address.shown}" if self.connection else address.shown
        self.timeout = seconds(options.get("timeout", "30s"), "timeout")
        self.connect_timeout = seconds(options.get("connect_timeout", "15s"), "connect_timeout")
        self.max_wait = seconds(options.get("max_wait", "1h"), "max_wait")
        self.retries = whole(options.get("retries", 8), "retries", 0)
        self.max_size = byte_count(options.get("max_size", "32MB"), "max_size")
        if not self.timeout:
            raise PipelineError("timeout= must be more than 0")
