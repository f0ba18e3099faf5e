"""A worker's connections to the worker API."""

import asyncio
import ssl
from contextlib import suppress
from urllib.parse import quote, urlsplit

from httptools import HttpParserError, HttpResponseParser

from tradewind.settings import Settings

_PASSING = (408, 429)
_SLOWEST = 100_000  # bytes a second, at which a large body is still given time to arrive

_Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class NoAnswerError(Exception):
    """The server, or its database, is away. The call may have had its effect, and can be made again."""


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Reply:
    def __init__(self) -> None:
        self.content = bytearray()
        self.on_body = self.content.extend
        self.complete = False

    def on_message_complete(self) -> None:
        self.complete = True


class Line:
    """It keeps its connections open. A fuller HTTP client would cost more per call than a whole task does."""

    def __init__(self, settings: Settings, url: str, timeout: float, connections: int = 1) -> None:
        self.url = url
        self._parts = urlsplit(url)
        self._timeout = timeout
        self._turns = asyncio.Semaphore(connections)
        self._idle: list[_Connection] = []
        self._tls = ssl.create_default_context() if self._parts.scheme == "https" else None
        if self._tls and settings.get("api", "ssl_cert"):  # the server's own, which may be self-signed
            self._tls.load_verify_locations(settings.getpath("api", "ssl_cert"))

    async def call(self, route: str, body: bytes = b"") -> bytes:
        target = f"{'POST' if body else 'GET'} {quote(self._parts.path, '/%')}/{route}"
        head = f"{target} HTTP/1.1\r\nHost: {self._parts.netloc}\r\nContent-Length: {len(body)}\r\n\r\n"
        try:
            async with self._turns, asyncio.timeout(self._timeout + len(body) / _SLOWEST):
                status, content = await self._send(head.encode() + body)
        except (OSError, HttpParserError) as error:
            raise NoAnswerError(f"The worker API at {self.url} does not answer: {str(error) or 'timed out'}") from None
        if status < 300:
            return content
        message = f"The worker API at {self.url} answered {status}: {content[:300].decode(errors='replace')}"
        if status >= 500 or status in _PASSING or (status != 413 and not _is_ours(content)):
            raise NoAnswerError(message)
        raise RefusedError(status, message)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def _send(self, request: bytes) -> tuple[int, bytes]:
        while self._idle:
            with suppress(OSError):  # a server closes those that are idle
                return await self._exchange(self._idle.pop(), request)
        port = self._parts.port or (443 if self._tls else 80)
        return await self._exchange(await asyncio.open_connection(self._parts.hostname, port, ssl=self._tls), request)

    async def _exchange(self, connection: _Connection, request: bytes) -> tuple[int, bytes]:
        (reader, writer), reply = connection, _Reply()
        parser = HttpResponseParser(reply)
        try:
            if writer.is_closing():
                raise ConnectionResetError("The connection is closed")
            writer.write(request)
            while not reply.complete:
                if not (received := await reader.read(1 << 16)):
                    raise ConnectionResetError("It closed the connection")
                parser.feed_data(received)
        except BaseException:
            writer.transport.abort()  # `close` would first send the rest, however long that takes
            raise
        if (status := parser.get_status_code()) < 300:
            self._idle.append(connection)
        else:  # a refusal can come before the body has gone, and the next call would wait behind it
            writer.transport.abort()
        return status, bytes(reply.content)


def _is_ours(content: bytes) -> bool:
    """And not a proxy's, which may answer 404 while the server behind it restarts."""
    return content.startswith(b'{"detail"')
