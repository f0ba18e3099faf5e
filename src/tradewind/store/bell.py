"""Waking the leading scheduler. It is only a hint: the scheduler looks at the database every second anyway."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


class Bell:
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
        """Calls `rung` in the running event loop."""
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
