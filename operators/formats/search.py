"""Searching JSON text at the speed of memory."""

import functools
from collections.abc import Callable


def contains(text: bytes, needle: bytes) -> bool:
    """As `in`, for bytes with no zero in them, which JSON never has.

    For a short needle C's search is ten times as quick as Python's, which would take a quarter as
    long as encoding or decoding the text.
    """
    if len(text) < 4096:
        return text.find(needle) >= 0
    return _strstr()(text, needle) is not None


@functools.cache
def _strstr() -> Callable[[bytes, bytes], int | None]:
    import ctypes

    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
    return signature(("strstr", ctypes.PyDLL(None)))
