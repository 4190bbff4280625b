"""What a mounted share does and a disk does not: it goes away, and comes back."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sp.errors import ConnectorError, Unavailable
from sp.mounts import missing_share, mount_point
from sp.operators.files.fingerprint import Trail, starts_with
from sp.operators.files.walking import status_of

_OUTAGES = (
    *(errno.ESTALE, errno.EIO, errno.ENOTCONN, errno.ETIMEDOUT, errno.ECONNABORTED),
    *(errno.ECONNRESET, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH),
)


class Lost(Unavailable):
    """The files that are open must be opened again."""


@contextmanager
def patient(subject: str) -> Iterator[None]:
    try:
        yield
    except (ConnectorError, OSError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        told = f"cannot read {subject}: {error}" if cause is error else str(error)
        if isinstance(cause, OSError) and cause.errno in _OUTAGES:
            raise Lost(told) from error
        if isinstance(cause, PermissionError):
            # Rotation creates a file first, and gives it its owner afterwards.
            raise Unavailable(told) from error
        raise


class Mounts:
    """The empty folder that an unmounted share leaves does not mean that its files have gone."""

    def __init__(self, patterns: Sequence[str]) -> None:
        paths = (os.path.realpath(os.path.expanduser(each)) for each in patterns)
        self._folders = {path if os.path.isdir(path) else os.path.dirname(path) for path in paths}
        self._points: set[str] = set()

    def check(self) -> None:
        for point in self._points:
            if not os.path.ismount(point):
                raise Lost(f"{point} is no longer mounted")
        if not self._points and (why := next(filter(None, map(missing_share, self._folders)), "")):
            raise Lost(why)
        self._points.update(map(mount_point, self._folders))


def check_same_file(path: str, other: str) -> None:
    """Two paths have one inode number. On a share that repeats them, one would be passed over."""
    if os.path.realpath(path) == os.path.realpath(other):
        return
    first, second = status_of(path), status_of(other)
    if not (first and second and os.path.samestat(first, second) and first.st_nlink < 2):
        return
    with open(path, "rb") as one, open(other, "rb") as two:
        trail = Trail.read(one, min(first.st_size, second.st_size))
        if trail and not starts_with(two, trail.mark):
            raise ConnectorError(
                f"{other} and {path} are two files with one inode number, so follow=True cannot "
                "tell files apart there; mount the share with unique ones, or read it by its URL"
            )
