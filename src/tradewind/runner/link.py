"""The same messages as `channel`, on an event loop. Sending never blocks, however slow the other end is."""

import asyncio
import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec import DecodeError, msgpack

from tradewind.runner.channel import HEADER, MAX_MESSAGE, frame

Message = TypeVar("Message")

log = logging.getLogger(__name__)

_READ_SIZE = 64 * 1024


class Link(Generic[Message]):
    """Asyncio's transports cannot pass descriptors, and take several turns of the loop to set up."""

    def __init__(
        self,
        connection: socket.socket,
        decoder: "msgpack.Decoder[Message]",
        received: Callable[[Message], None],
        lost: Callable[[], None],
    ) -> None:
        self.received = received
        self.lost = lost
        self.open = True
        self.unread = False  # the other end went away before it had read all that it was sent
        self._socket = connection
        self._decode = decoder.decode
        self._incoming = bytearray()
        self._outgoing: deque[tuple[memoryview, Sequence[int]]] = deque()
        self._loop = asyncio.get_running_loop()
        self._again: asyncio.Handle | None = None
        connection.setblocking(False)
        self._loop.add_reader(connection.fileno(), self.read)

    def send(self, message: Any, descriptors: Sequence[int] = ()) -> None:
        """The descriptors are closed here once they have gone."""
        self._outgoing.append((memoryview(frame(message)), descriptors))
        if not self.open:
            self._discard()
        elif len(self._outgoing) == 1 and not self._flush():
            self._loop.add_writer(self._socket.fileno(), self._writable)

    def read(self) -> bool:
        """Deliver what has arrived. Returns whether there was anything."""
        if self._again:
            self._again.cancel()
        if not self.open:
            return False
        try:
            data = self._socket.recv(_READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            self.unread, data = True, b""
        self._incoming += data
        try:
            self._deliver()
        except (DecodeError, RecursionError) as error:
            log.warning("Closing a connection that sent something other than a message: %s", error)
            data = b""
        if not data and self.open:
            self.close()
            self.lost()
        elif self.open:  # uvloop reports a reset only once, and that comes after what is still unread
            self._again = self._loop.call_soon(self.read)
        return bool(data)

    def close(self) -> None:
        if self.open:
            self.open = False
            self._loop.remove_reader(self._socket.fileno())
            if self._outgoing:
                self._loop.remove_writer(self._socket.fileno())
                self._discard()
            self._socket.close()

    def _deliver(self) -> None:
        incoming = self._incoming
        while self.open and len(incoming) >= HEADER.size:
            (size,) = HEADER.unpack_from(incoming)
            if size > MAX_MESSAGE:
                raise DecodeError(f"it announced {size:,} bytes")
            if len(incoming) < (end := HEADER.size + size):
                return
            message = self._decode(incoming[HEADER.size : end])
            del incoming[:end]
            self.received(message)

    def _writable(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._socket.fileno())

    def _flush(self) -> bool:
        while self._outgoing:
            data, descriptors = self._outgoing[0]
            try:
                sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else self._socket.send(data)
            except BlockingIOError:
                return False
            except OSError:  # the other end has gone, which `read` is about to find out
                self._discard()
                return True
            _close_all(descriptors)
            if sent < len(data):
                self._outgoing[0] = (data[sent:], ())
            else:
                self._outgoing.popleft()
        return True

    def _discard(self) -> None:
        self.unread = True
        while self._outgoing:
            _close_all(self._outgoing.popleft()[1])


def _close_all(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
