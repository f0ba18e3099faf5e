"""Length-prefixed messages over a socket, for a process that has nothing else to do while it waits."""

import os
import socket
import struct
from typing import Any, Generic, TypeVar

from msgspec import msgpack

Message = TypeVar("Message")

HEADER = struct.Struct("!I")
MAX_DESCRIPTORS = 16
MAX_MESSAGE = 256 * 1024 * 1024

_ROOM_FOR_DESCRIPTORS = socket.CMSG_SPACE(MAX_DESCRIPTORS * struct.calcsize("i"))
_encode = msgpack.Encoder().encode


def frame(message: Any) -> bytes:
    body = _encode(message)
    if len(body) > MAX_MESSAGE:
        raise ValueError(f"A message of {len(body):,} bytes is over the limit of {MAX_MESSAGE:,}.")
    return HEADER.pack(len(body)) + body


def take_standard_input() -> socket.socket:
    """The connection that this process was started with. Its own children find nothing there."""
    connection = socket.socket(fileno=os.dup(0))
    connection.setblocking(True)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return connection


class Channel(Generic[Message]):
    """Reads no further than the message at hand, so that a fork leaves nothing behind in a buffer."""

    def __init__(self, connection: socket.socket, decoder: "msgpack.Decoder[Message]") -> None:
        self.socket = connection
        self._decode = decoder.decode

    def send(self, message: Any) -> None:
        self.socket.sendall(frame(message))

    def receive(self) -> tuple[Message, list[int]]:
        """The next message, and the descriptors that came with it. Raises EOFError if the other end has gone."""
        try:
            start, passed, _, _ = self.socket.recvmsg(HEADER.size, _ROOM_FOR_DESCRIPTORS)
            descriptors = memoryview(passed[0][2]).cast("i").tolist() if passed else []
            (size,) = HEADER.unpack(self._complete(start, HEADER.size))
            return self._decode(self._complete(b"", size)), descriptors
        except ConnectionError as error:
            raise EOFError from error

    def _complete(self, data: bytes, size: int) -> bytes:
        while len(data) < size:
            more = self.socket.recv(size - len(data), socket.MSG_WAITALL)
            if not more:
                raise EOFError
            data += more
        return data
