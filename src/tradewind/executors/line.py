"""A worker's connections to the worker API."""

import ssl
import threading
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from tradewind.settings import Settings

_PASSING = (408, 429)


class NoAnswerError(Exception):
    """The server, or its database, is away. The call may have had its effect, and can be made again."""


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Line:
    """Each thread keeps one connection open. A fuller HTTP client would cost more per call than a whole task does."""

    def __init__(self, settings: Settings, url: str, timeout: float) -> None:
        self.url = url
        self._parts = urlsplit(url)
        self._timeout = timeout
        self._kept = threading.local()
        self._tls = ssl.create_default_context() if self._parts.scheme == "https" else None
        if self._tls and settings.get("api", "ssl_cert"):  # the server's own, which may be self-signed
            self._tls.load_verify_locations(settings.getpath("api", "ssl_cert"))

    def call(self, route: str, body: bytes | None = None) -> bytes:
        kept: HTTPConnection | None = getattr(self._kept, "connection", None)
        connection = self._kept.connection = kept or self._connect()
        try:
            connection.request("GET" if body is None else "POST", f"{self._parts.path}/{route}", body)
            reply = connection.getresponse()
            content = reply.read()
        except (OSError, HTTPException) as error:
            connection.close()
            self._kept.connection = None
            if kept and not isinstance(error, TimeoutError):  # a server closes those that are idle
                return self.call(route, body)
            raise NoAnswerError(f"The worker API at {self.url} does not answer: {error}") from None
        if reply.status < 300:
            return content
        message = f"The worker API at {self.url} answered {reply.status}: {content[:300].decode(errors='replace')}"
        if reply.status >= 500 or reply.status in _PASSING or (reply.status != 413 and not _is_ours(content)):
            raise NoAnswerError(message)
        raise RefusedError(reply.status, message)

    def _connect(self) -> HTTPConnection:
        if self._tls:
            return HTTPSConnection(self._parts.netloc, timeout=self._timeout, context=self._tls)
        return HTTPConnection(self._parts.netloc, timeout=self._timeout)


def _is_ours(content: bytes) -> bool:
    """And not a proxy's, which may answer 404 while the server behind it restarts."""
    return content.startswith(b'{"detail"')
