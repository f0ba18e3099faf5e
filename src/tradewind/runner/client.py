"""How a job, or any thread or subprocess of one, reaches its supervisor."""

import os
import socket
from typing import Any

from msgspec import msgpack

from tradewind.model.environment import ADDRESS_VARIABLE, TOKEN_VARIABLE
from tradewind.model.errors import UserError
from tradewind.model.requests import Request, reply_type
from tradewind.runner.channel import Channel
from tradewind.runner.messages import REFUSALS, Ask, Reply

_REPLIES = msgpack.Decoder(Reply)
_VALUES = {kind: msgpack.Decoder(reply_type(kind)) for kind in Request.__subclasses__()}  # made before any fork


class Client:
    """A site backend. Each request has a connection to itself, so neither threads nor interruptions mix up replies."""

    def __init__(self) -> None:
        self.address = os.environ[ADDRESS_VARIABLE]
        self.token = os.environ.get(TOKEN_VARIABLE, "")
        self.used = False
        self.answers: dict[bytes, bytes] = {}  # that came with the job; each is good for one request
        self._idle: list[Channel[Reply]] = []
        os.register_at_fork(after_in_child=self.hang_up)

    def __call__(self, request: Request[Any]) -> Any:
        self.used = True
        if self.answers and (packed := self.answers.pop(msgpack.encode(request), None)):
            return _VALUES[type(request)].decode(packed)
        try:
            channel = self._idle.pop()
        except IndexError:
            channel = self._connect()
        try:
            channel.send(Ask(self.token, request))  # type: ignore[arg-type]
            reply, _ = channel.receive()
        except BaseException as error:
            channel.socket.close()
            if isinstance(error, EOFError | ConnectionError):
                raise UserError("The supervisor of this task has gone, or the task has already ended.") from error
            raise
        self._idle.append(channel)
        if reply.refusal:
            raise REFUSALS.get(reply.refusal[0], UserError)(reply.refusal[1])
        return _VALUES[type(request)].decode(reply.value)

    def hang_up(self) -> None:
        while self._idle:
            self._idle.pop().socket.close()

    def _connect(self) -> Channel[Reply]:
        # The C class itself: users' code may have replaced `socket.socket`, or given it a default timeout.
        connection = socket.SocketType(socket.AF_UNIX)
        connection.settimeout(None)
        connection.connect(self.address)
        return Channel(connection, _REPLIES)  # type: ignore[arg-type]
