"""The supervisor's handle on one process that runs `warm`."""

from __future__ import annotations

import asyncio
import os
import secrets
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec import msgpack

from tradewind.model.environment import TOKEN_VARIABLE
from tradewind.model.masking import Masker
from tradewind.runner import trees
from tradewind.runner.link import Link
from tradewind.runner.messages import BIND_NOW, WARM_COMMAND, Children, Fork, FromProcess, Reap, Retire
from tradewind.runner.output import Output

_MESSAGES = msgpack.Decoder(FromProcess)
_LIKELY_CAUSES = {signal.SIGKILL: " That is often the system running out of memory."}


def _ignore(*_: object) -> None:
    pass


class Process:
    """It can be sent messages at once: they wait in its channel until it exists.

    Its owner sets `on_message`, and `on_death` to learn if it ends before it is released.
    """

    def __init__(self, registry: dict[str, Process], parent: Process | None) -> None:
        self.token = secrets.token_hex(12)
        self.pid: int | None = None
        self.job_id: str | None = None
        self.on_message: Callable[[FromProcess], None] = _ignore
        self.on_death: Callable[[str], None] = _ignore
        self.alive = True
        self._registry = registry
        self._parent = parent
        self._children: dict[str, Process] = {}
        self._status: int | None = None
        self._when_born: list[Callable[[], None]] = []
        ours, theirs = socket.socketpair()
        reader, writer = os.pipe()  # if this fails, the sockets close themselves
        self._their_ends = (theirs.detach(), writer)
        self.link: Link[FromProcess] = Link(ours, _MESSAGES, self._received, self._hung_up)
        self.output: Output = Output(reader, Masker(parent.output.masker.secrets if parent else ()))
        registry[self.token] = self

    @classmethod
    def spawn(cls, registry: dict[str, Process], environment: Mapping[bytes, bytes], folder: str) -> Process:
        process = cls(registry, None)
        channel, output = process._their_ends
        environment = {BIND_NOW.encode(): b"tradewind", **environment}
        try:
            child = subprocess.Popen(
                WARM_COMMAND, stdin=channel, stdout=output, stderr=output, env=environment, cwd=folder, process_group=0
            )
        finally:
            os.close(channel)
            os.close(output)
        process.pid = child.pid
        asyncio.get_running_loop().run_in_executor(None, child.wait)
        return process

    def fork(self, count: int = 1, *, fresh: bool = False, sudo: str | None = None) -> list[Process]:
        """Gives fewer if descriptors run out, but at least one."""
        children = [Process(self._registry, self)]
        with suppress(OSError):
            while len(children) < count:
                children.append(Process(self._registry, self))
        self._children.update((child.token, child) for child in children)
        ends = [end for child in children for end in child._their_ends]
        self.link.send(Fork([child.token for child in children], fresh, sudo), ends)
        return children

    def signal(self, number: int) -> None:
        if self.pid is None:
            self._when_born.append(lambda: self.signal(number))
        elif self.alive:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        """End it and all that it started, now."""
        if self.pid is None:
            self._when_born.append(self.kill)
            return
        if self._status is None:
            self.signal(signal.SIGSTOP)  # so that it starts nothing more
            trees.kill_descendants(self.pid)
        trees.kill_group(self.pid)
        trees.kill_marked(TOKEN_VARIABLE, self.token)

    def set_paused(self, paused: bool) -> None:
        """With all that it started."""
        if self.pid is None:
            self._when_born.append(lambda: self.set_paused(paused))
        elif self.alive:
            (trees.pause if paused else trees.resume)(self.pid)

    def disown(self) -> None:
        self.on_message = self.on_death = _ignore

    def retire(self) -> None:
        """Let a parent go. It stays for as long as it has children to report on."""
        self.disown()
        self.link.send(Retire())

    def dismiss(self, grace: float) -> None:
        """Tell it to exit, and kill it if it has not after a while."""
        self.retire()
        self.output.drain()
        self.output.sink = None
        asyncio.get_running_loop().call_later(grace, lambda: self.kill() if self.alive else None)

    def release(self) -> None:
        """Take the last of its output and forget it. If it is still waiting for a message, it exits."""
        if self.alive:
            self.alive = False
            self.link.close()
            self.output.close()
            self.disown()
            del self._registry[self.token]
            if self._parent and self.pid is not None:
                self._parent._children.pop(self.token, None)

    def _received(self, message: FromProcess) -> None:
        if not isinstance(message, Children):
            self.on_message(message)
            return
        for token, pid in message.born.items():
            if child := self._children.get(token):
                child.pid = pid
                for action in child._when_born:
                    action()
        for token, status in message.exited.items():
            if child := self._children.pop(token, None):
                child._status = status
                while child.link.read():
                    pass
                child._died()

    def _hung_up(self) -> None:
        if self._parent and self._parent.alive:
            self._parent.link.send(Reap())
        else:
            self._died()

    def _died(self) -> None:
        if not self.alive:
            return
        on_death = self.on_death
        if self.job_id is not None:
            self.kill()
        self.release()
        on_death(self._cause())
        for child in list(self._children.values()):
            if not child.link.open:
                child._died()

    def _cause(self) -> str:
        if self._status is None:
            return "Its process ended without reporting a result."
        if self._status >= 0:
            return f"Its process exited with status {self._status} without reporting a result."
        name = next((each.name for each in signal.Signals if each == -self._status), f"signal {-self._status}")
        return f"Its process was killed by {name}.{_LIKELY_CAUSES.get(-self._status, '')}"  # type: ignore[call-overload]
