"""What a file writer was told to write: a local path, or a URL and how to reach it."""

from __future__ import annotations

import os

from sp.context import WriterContext
from sp.operators.files.paths import Path, as_text, is_gzip
from sp.operators.files.target import Target
from sp.operators.first_contact import FirstContact
from sp.scenarios import filled
from sp.stores import Address, Options, is_url
from sp.units import Duration, seconds


class Outlet:
    def __init__(
        self,
        path: Path,
        storage_options: Options | None = None,
        connection: str | None = None,
        connect_timeout: Duration = "15s",
    ) -> None:
        self._seconds = seconds(connect_timeout, "connect_timeout")
        self._address: Address | None = None
        self._given = path, storage_options, connection, connect_timeout
        #: What tells it from the outlets of other writers, or `None` for a device.
        self.destination: str | None
        if is_url(path) or connection is not None or storage_options is not None:
            self._address = Address(path, storage_options, connection)
            self.subject = self.destination = self._address.subject
            is_gzip(self._address.name)
        else:
            target = Target(as_text(path))
            self.subject, self.destination = target.name, None if target.is_device else target.path

    @property
    def is_remote(self) -> bool:
        return self._address is not None

    def for_scenario(self, scenario: str) -> Outlet:
        path, *options = self._given
        return Outlet(filled(os.fspath(path), scenario), *options)  # type: ignore[arg-type]

    def is_taken(self) -> bool:
        """Whether the file or object is there now. It may raise `Unavailable`."""
        if self._address is None:
            return Target(self.subject).exists()
        from sp.operators.files.remote.target import has_object

        return has_object(self._address.locate())

    def target(self, ctx: WriterContext) -> Target:
        if self._address is None:
            return Target(self.subject)
        from sp.operators.files.remote.target import RemoteTarget

        contact = FirstContact(self._seconds, ctx.resumed, "the URL and the store's settings")
        return RemoteTarget.at(self._address.locate(), ctx.workspace(), contact)
