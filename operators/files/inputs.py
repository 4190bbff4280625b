"""What a file reader was told to read: local paths, or URLs and how to reach them."""

import glob
import os
from collections.abc import Iterable
from contextlib import closing

from sp.errors import PipelineError
from sp.operators.files.paths import Paths, as_text
from sp.operators.files.volume import Volume
from sp.operators.first_contact import FirstContact
from sp.protocols import Changes
from sp.stores import Address, Options, is_url
from sp.units import Duration, nanoseconds, seconds


class Inputs:
    def __init__(
        self,
        paths: Paths,
        storage_options: Options | None,
        connection: str | None,
        connect_timeout: Duration,
        list_every: Duration = "5s",
    ) -> None:
        is_many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
        given = list(paths) if is_many else [paths]  # type: ignore[arg-type]
        if not given:
            raise PipelineError("the list of paths is empty")
        self._seconds = seconds(connect_timeout, "connect_timeout")
        self.list_every = nanoseconds(list_every, "list_every")
        self._addresses: list[Address] = []
        self._patterns = [as_text(path) for path in given if not is_url(path)]  # type: ignore[arg-type]
        if connection is None and 0 < len(self._patterns) < len(given):
            raise PipelineError("one reader takes local paths or URLs; join two with sp.union")
        if connection is not None or storage_options is not None or not self._patterns:
            self._addresses = [Address(path, storage_options, connection) for path in given]  # type: ignore[arg-type]
        self.subject = ", ".join([each.subject for each in self._addresses] or self._patterns)

    def changes(self) -> Changes:
        names = [address.name for address in self._addresses] or self._patterns
        is_open = (glob.escape(n) != n or n.endswith("/") or os.path.isdir(n) for n in names)
        return "added" if any(is_open) else "any"

    def volume(self, resumed: bool) -> Volume:
        if not self._addresses:
            return Volume(self._patterns)
        from sp.operators.files.remote.volume import RemoteVolume

        contact = FirstContact(self._seconds, resumed, "the URL and the store's settings")
        return RemoteVolume([address.locate() for address in self._addresses], contact)

    def visit(self) -> closing[Volume]:
        """Outside a run, where nothing waits for a server that is down."""
        return closing(self.volume(resumed=True))
