"""Waking the leading scheduler. It is only a hint: the scheduler looks at the database every second anyway."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path


class Bell(ABC):
    statement: str | None = None  # that has a transaction ring it by committing, which is quicker than `ring`

    @abstractmethod
    def ring(self) -> None:
        """After a commit. It never fails."""

    @abstractmethod
    def listening(self, rung: Callable[[], None]) -> AbstractContextManager[None]:
        """Calls `rung` in the running event loop."""


class RemoteBell(Bell):
    """Reaches a scheduler anywhere, through the database server."""

    @abstractmethod
    async def watch(self, rung: Callable[[], None]) -> None:
        """Returns when it loses the server."""

    @contextmanager
    def listening(self, rung: Callable[[], None]) -> Iterator[None]:
        import asyncio

        async def keep_watching() -> None:
            while True:
                await self.watch(rung)
                await asyncio.sleep(1)

        task = asyncio.create_task(keep_watching())
        try:
            yield
        finally:
            task.cancel()


class PipeBell(Bell):
    """A named pipe, which reaches a scheduler on this machine."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def ring(self) -> None:
        with suppress(OSError):  # nobody is listening
            pipe = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, b".")
            finally:
                os.close(pipe)

    @contextmanager
    def listening(self, rung: Callable[[], None]) -> Iterator[None]:
        import asyncio  # slow to import, and most commands only ring

        loop = asyncio.get_running_loop()

        def readable() -> None:
            os.read(pipe, 65536)
            rung()

        self._path.unlink(missing_ok=True)
        os.mkfifo(self._path, 0o600)
        with ExitStack() as undo:
            pipe = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)  # being a writer too, it never reads an end of file
            undo.callback(os.close, pipe)
            loop.add_reader(pipe, readable)
            undo.callback(loop.remove_reader, pipe)
            yield
