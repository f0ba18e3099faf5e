"""The connection to a supervisor."""

import asyncio
import socket

import uvloop

from tradewind.executors.local import LocalExecutor
from tradewind.runner.channel import frame
from tradewind.runner.messages import Printed


def test_a_supervisor_is_missed_when_it_dies_with_messages_on_their_way_in_both_directions(site, tmp_path, monkeypatch):
    ours, theirs = socket.socketpair()
    monkeypatch.setattr(LocalExecutor, "_start", lambda _: ours)
    last_words = Printed("job", "text")

    async def main():
        heard = asyncio.Queue()
        LocalExecutor(site.store.settings, tmp_path / "run", private=True).connect(0, heard.put_nowait)
        with theirs:
            theirs.sendall(frame(last_words))
        async with asyncio.timeout(5):
            return [await heard.get(), await heard.get()]

    assert uvloop.run(main()) == [last_words, None]


def test_a_supervisor_vouches_for_the_death_of_all_that_crashed_before_it(site, tmp_path):
    async def main():
        executor, heard, welcomes = LocalExecutor(site.store.settings, tmp_path / "run"), asyncio.Queue(), []
        for _ in range(3):
            executor.connect(0, heard.put_nowait)
            welcomes.append(await heard.get())
            executor._child.kill()
            executor._child.wait()
            assert await heard.get() is None
        return welcomes

    first, second, third = uvloop.run(main())
    assert third.predecessors == (second.worker, first.worker)
