import asyncio
import threading

from tests.server import PASSWORD, password_hash
from tradewind.service import users
from tradewind.web.auth import throttle
from tradewind.web.auth.identities import Identities


def test_a_password_is_hashed_once_and_off_the_event_loop(site, monkeypatch):
    site.do(users.create, "ada", password_hash=password_hash())
    threads, matches = [], users.password_matches
    monkeypatch.setattr(
        users, "password_matches", lambda *given: threads.append(threading.get_ident()) or matches(*given)
    )

    async def call_often():
        identities = Identities(site.store)
        for number in range(5):
            assert (await identities.with_password("ada", PASSWORD, "127.0.0.1")).user.first_name == "A" * number
            site.do(users.update, "ada", first_name="A" * (number + 1))

    asyncio.run(call_often())
    assert len(threads) == 1
    assert threads != [threading.get_ident()]


def test_a_block_ends_and_its_count_starts_again(monkeypatch):
    now, failures = 0, throttle.Throttle(limit=2, seconds=60)
    monkeypatch.setattr(throttle.time, "monotonic", lambda: now)
    waits = []
    for now in (0, 10, 71, 72):  # noqa: B007
        failures.fail("key")
        waits.append(failures.wait("key"))
    now = 132
    assert [*waits, failures.wait("key")] == [0, 60, 0, 60, 0]
