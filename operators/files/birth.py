"""When a file was made. Its inode number does not tell it from a deleted file that had that."""

import os
import struct
import sys

_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_AT = -100, 0x800, 256, 80


def born(path: str) -> int | None:
    """In nanoseconds, or `None` where the file system does not say."""
    if sys.platform != "linux":
        return int(getattr(os.stat(path), "st_birthtime", 0) * 1e9) or None
    import ctypes

    found = ctypes.create_string_buffer(_STATX_SIZE)
    failed = ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found)
    (known,) = struct.unpack_from("I", found)
    seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_AT)
    return None if failed or not known & _STATX_BTIME else seconds * 10**9 + nanoseconds or None
