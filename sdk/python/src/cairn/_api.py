"""Single requests to the HTTP API. Callers decide what to repeat."""

import functools
import json
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from ._json import loads


class CairnError(Exception):
    """A request that Cairn refused or did not answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if no whole reply came."""
        self.id: str | None = None
        """The id of the job or signal that was being sent. It may have been stored, so send it again under this id."""


def is_outage(error: BaseException) -> bool:
    """Whether the same request may well succeed in a moment."""
    return isinstance(error, CairnError) and error.status in (0, 408, 502, 503, 504)


@dataclass(frozen=True)
class Server:
    url: str
    token: str = field(repr=False)

    def send(self, route: str, body: str | None, limit: float) -> Any:
        """Returns the reply's JSON. With a body the request is a POST."""
        with self.open(route, body, limit, {}) as response:
            text = response.read()
        try:
            return loads(text)
        except ValueError:
            raise CairnError(f"no answer from {self.url}: the reply is not JSON") from None

    @contextmanager
    def open(self, route: str, body: str | None, limit: float, headers: dict[str, str]) -> Iterator[HTTPResponse]:
        """Gives a reply whose status is a success. The limit, in seconds, is on sending and on each silence.

        Each request has its own connection, so none is ever sent down one that has died in a pool.
        """
        url = urlsplit(self.url)
        headers = {"Content-Type": "application/json", **headers}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        method, data = ("GET", None) if body is None else ("POST", body.encode())
        try:
            with closing(
                HTTPSConnection(url.netloc, timeout=limit, context=_tls())
                if url.scheme == "https"
                else HTTPConnection(url.netloc, timeout=limit)
            ) as connection:
                connection.connect()
                # A server that refuses a large body hangs up on the rest of it, and its reply is there to be read.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, f"{url.path}/api/v1/{route}", data, headers)
                with connection.getresponse() as response:
                    if response.status >= 300:
                        raise CairnError(_complaint(response), response.status)
                    yield response
        except (OSError, HTTPException) as error:
            raise CairnError(f"no answer from {self.url}: {error}") from error


def locate(url: str | None, token: str | None, token_variable: str) -> Server:
    """Fills in the defaults. It checks both values here because http.client would quote a bad one, secret and all."""
    url = url or os.environ.get("CAIRN_URL") or "http://127.0.0.1:7480"
    token = (os.environ.get(token_variable, "") if token is None else token).strip()
    if not re.fullmatch(r"https?://([\w.-]+|\[[\w:.]+\])(:\d+)?(/[\w/.~%+=,;:@-]*)?", url, re.ASCII):
        raise ValueError("Cairn's URL must look like http://HOST:PORT or https://HOST/PREFIX, with no password")
    if not (token.isascii() and token.isprintable()):
        raise ValueError("Cairn's token must be printable ASCII")
    return Server(url.rstrip("/"), token)


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _complaint(response: HTTPResponse) -> str:
    try:
        return str(json.load(response)["error"])
    except (ValueError, LookupError, TypeError, OSError, HTTPException):  # a proxy's may be HTML
        return f"HTTP {response.status}"
