"""Who may use a port, and how much they may send."""

from __future__ import annotations

import hmac
from dataclasses import dataclass, field

from sp.errors import PipelineError
from sp.units import Size, byte_count


@dataclass(frozen=True)
class Access:
    token: bytes | None = field(repr=False)
    max_body: int

    @classmethod
    def of(cls, token: str | None, max_body: Size) -> Access:
        return cls(checked_token(token), byte_count(max_body, "max_body"))

    def accepts(self, token: bytes) -> bool:
        return self.token is None or hmac.compare_digest(token, self.token)


def checked_token(token: str | None) -> bytes | None:
    """Without the newline that a token read from a file or a secret often has."""
    if not (token := (token or "").strip()):
        return None
    if not (token.isascii() and token.isprintable()):
        raise PipelineError("the token must be printable ASCII, since it travels in a header")
    return token.encode()
