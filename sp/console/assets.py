"""The page's files, and the headers that keep it to itself."""

from functools import cache
from pathlib import Path

from sp.service.exchange import Refusal, Response

_FOLDER = Path(__file__).parent / "static"
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With these two the browser refuses to take any text as markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


@cache
def _paths() -> dict[str, Path]:
    found = (path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path for path in found}


def file(name: str) -> Response:
    if (path := _paths().get(name or "index.html")) is None:
        raise Refusal(404, "there is no such path; the console is at /console/")
    return Response(200, f"{_TYPES[path.suffix]}; charset=utf-8".encode(), path.read_bytes())
