"""A client of the schema registry. Credentials are in no message, and go to no other host."""

import base64
import copy
import http.client
import json
import ssl
import urllib.error
import urllib.request
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

from sp.errors import ConnectorError, DataError, PipelineError, Unavailable
from sp.operators import logins

_TIMEOUT, _LONGEST_ANSWER, _MOST_REFERENCES = 10, 16 << 20, 100
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NO_SUBJECT, _NO_SCHEMA = 40401, 40403


class _NotFound(Exception):
    pass


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *details: Any, **more: Any) -> None:
        return None


class Registry:
    def __init__(self, url: str | None, token: str | None, connection: str | None = None) -> None:
        self._connection = connection
        if not logins.uses_connection(connection, {"registry": url, "token": token}):
            self._set(url or "", token)

    def looked_up(self) -> Self:
        if self._connection is None:
            return self
        found = copy.copy(self)
        with logins.saved(self._connection, ("https", "http"), ["token"]) as saved:
            login = f"{saved.user}:{saved.password or ''}" if saved.user else ""
            found._set(saved.url, saved.options.get("token"), quote(login))
        return found

    def _set(self, url: str, token: str | None, login: str = "") -> None:
        try:
            parts = urlsplit(url)
            is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            is_valid = is_web and not (parts.query or parts.fragment or "@" in parts.path)
        except (ValueError, TypeError, AttributeError):
            is_valid = False
        if not is_valid:
            raise PipelineError(
                'registry= must be a URL such as "https://user:password@host:8081", with any '
                "/, ? or # in the password percent-encoded"
            )
        if token is not None and not (
            isinstance(token, str) and token.isascii() and token.isprintable()
        ):
            raise PipelineError("token= must be one line of ASCII text")
        in_url, _, host = parts.netloc.rpartition("@")
        login = login or in_url
        self.url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        self._headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
        if token or login:
            basic = base64.b64encode(unquote(login).encode()).decode()
            self._headers["Authorization"] = f"Bearer {token}" if token else f"Basic {basic}"

    def definitions(self, number: int) -> list[str]:
        """The text of the schemas that this one refers to, and then its own."""
        try:
            found = self._ask(f"/schemas/ids/{number}")
            if (kind := found.get("schemaType", "AVRO")) != "AVRO":
                raise DataError(f"schema {number} is of the type {kind}, not Avro")
            return self._with_references(found, set())
        except _NotFound:
            raise DataError(f"the registry {self.url} has no schema {number}") from None
        except (KeyError, TypeError):
            raise self._no_registry() from None

    def number_of(self, subject: str, schema: str, register: bool) -> int:
        """One that is there is only looked up, which needs no right to write."""
        path, body = f"/subjects/{quote(subject, safe='')}", {"schema": schema}
        for place in [path, f"{path}/versions"][: 1 + register]:
            try:
                return int(self._ask(place, body)["id"])
            except _NotFound:
                continue
            except (KeyError, TypeError, ValueError):
                raise self._no_registry() from None
        raise ConnectorError(
            f"the registry {self.url} does not have this schema under {subject!r}; register it, "
            "or pass register=True"
        )

    def _with_references(self, found: dict[str, Any], seen: set[str]) -> list[str]:
        texts = []
        for each in found.get("references") or ():
            path = f"/subjects/{quote(each['subject'], safe='')}/versions/{each['version']:d}"
            if len(seen) >= _MOST_REFERENCES:
                raise DataError(f"its schema refers to more than {_MOST_REFERENCES} others")
            if path not in seen:
                seen.add(path)
                texts += self._with_references(self._ask(path), seen)
        return [*texts, found["schema"]]

    def _ask(self, path: str, body: Any = None) -> dict[str, Any]:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self._headers)
        try:
            with urllib.request.build_opener(_NoRedirects).open(
                request, timeout=_TIMEOUT
            ) as answer:
                found = _as_object(answer.read(_LONGEST_ANSWER))
                if answer.length and not found:
                    raise http.client.IncompleteRead(b"")
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise self._refused(refusal) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            is_untrusted = isinstance(cause, ssl.SSLCertVerificationError)
            kind = ConnectorError if is_untrusted else Unavailable
            raise kind(f"cannot reach the registry {self.url}: {cause}") from None
        return found

    def _refused(self, refusal: urllib.error.HTTPError) -> Exception:
        status = refusal.code
        said = f"the registry {self.url} answered {status}"
        if status >= 500 or status in (408, 429):
            return Unavailable(said)
        try:
            found = _as_object(refusal.read(_LONGEST_ANSWER))
        except (OSError, http.client.HTTPException):
            return Unavailable(said)
        if status == 404 and found.get("error_code") in range(_NO_SUBJECT, _NO_SCHEMA + 1):
            return _NotFound()
        if status in (401, 403):
            return ConnectorError(f"{said}; check the user and password in registry=, or token=")
        if status in (409, 422):
            return ConnectorError(f"{said}, refusing the schema: {found.get('message')!s:.500}")
        return ConnectorError(f"{said}; is that its address?")

    def _no_registry(self) -> ConnectorError:
        return ConnectorError(f"{self.url} does not answer as a schema registry does")


def _as_object(data: bytes) -> dict[str, Any]:
    try:
        found = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
