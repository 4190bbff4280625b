"""Where something is kept, as the user wrote it."""

import importlib
import os
import re
from collections.abc import Mapping
from typing import Any

from sp.errors import PipelineError
from sp.stores.location import Location
from sp.stores.store import Options, Store
from sp.stores.url import SCHEMES, Url, parse

#: `pathlib.Path("s3://a")` has one slash left.
_URL = re.compile(rf".*://|(?:{'|'.join(SCHEMES)}):/", re.IGNORECASE | re.DOTALL)
_STORES = {"s3": "s3.S3", "az": "azure.Azure", "gs": "google.Google", "sftp": "sftp.Sftp"}
#: The settings that cannot send a connection's credentials elsewhere.
_HARMLESS = {"requester_pays", "s3_additional_kwargs", "timeout"}


def is_url(path: object) -> bool:
    """Whether this must not be taken for a local path. It may still be no URL that is supported."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    return isinstance(text, str) and _URL.match(text) is not None


class Address:
    """A URL, or with `connection` also a path under that connection's URL."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        storage_options: Options | None = None,
        connection: str | None = None,
    ) -> None:
        if not isinstance(storage_options, Mapping | None):
            raise PipelineError("storage_options= must be a dict")
        text, self._options, self.connection = os.fspath(path), storage_options or {}, connection
        self._url = parse(text) if is_url(text) else None
        #: Without credentials.
        self.name = repr(self._url) if self._url else text
        if self._url is None and connection is None:
            raise PipelineError(f"{text!r} is a local path, which takes no storage_options=")
        #: What a reader or writer of it is named after.
        self.subject = self.name if self._url else f"{connection}:{self.name}"
        if self._url and not self._url.host:
            raise PipelineError(f"{self.name!r} names no bucket or host")
        if connection is not None and (others := sorted(self._options.keys() - _HARMLESS)):
            raise PipelineError(
                f"storage_options= cannot set {', '.join(others)} beside connection=, whose "
                "credentials go only to its own server; make it a setting of the connection"
            )

    def __repr__(self) -> str:
        return f"Address({self.name!r})"

    def locate(self) -> Location:
        if self.connection is None:
            assert self._url is not None
            return located(self._url, self._options)
        from sp import connections

        connection = connections.get(self.connection, schemes=SCHEMES)
        url = self._under(parse(connection.url))
        return located(url, {**connection.options, **self._options}, *connection.secrets)

    def _under(self, base: Url) -> Url:
        url = self._url
        if url is None and not base.host:
            url = parse(f"{base.scheme}://{self.name.lstrip('/')}")
        if url is None:
            return base._replace(key=f"{base.key.rstrip('/')}/{self.name.lstrip('/')}".lstrip("/"))
        any_bucket = not base.host and base.scheme != "sftp"
        if url.scheme != base.scheme or not (any_bucket or url.host == base.host):
            raise PipelineError(
                f"the connection {self.connection!r} is for {base!r}, and its credentials are "
                f"not sent to {self.name}"
            )
        return url._replace(user=base.user or url.user, password=base.password or url.password)


def located(url: Url, options: Mapping[str, Any], *secrets: str) -> Location:
    module, name = _STORES[url.scheme].split(".")
    kind: type[Store] = getattr(importlib.import_module(f"sp.stores.{module}"), name)
    return Location(kind(url, options, secrets), url.key)
