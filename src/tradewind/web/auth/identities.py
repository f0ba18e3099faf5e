"""Who a password or a token belongs to. Answers are remembered until the store says that access has changed."""

import asyncio
import hashlib
import logging
import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool

from tradewind.model.access import Login, User
from tradewind.model.naming import MAX_NAME
from tradewind.service import logins, rights, users
from tradewind.service.rights import Rights
from tradewind.store import users as stored
from tradewind.store.access import Stamp
from tradewind.store.database import Db, Store
from tradewind.web.auth.throttle import Throttle

log = logging.getLogger(__name__)

_REMEMBERED = 10_000


class Identity(NamedTuple):
    user: User
    rights: Rights
    login: Login | None = None


class Identities:
    """For use on the event loop. A remembered caller costs one read of one row, and no thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamp = Stamp(store)
        self._seen: object = None
        self._known: dict[bytes, Identity] = {}
        # The hash that a password matched, by user id. It outlives `_known`, so other people's changes cost no hash.
        self._proven: dict[int, tuple[bytes, str | None]] = {}
        self._key = secrets.token_bytes(32)
        self._hashing = asyncio.Semaphore(2)  # each takes 64 MB
        self._by_account = Throttle(limit=5, seconds=60)
        self._by_address = Throttle(limit=30, seconds=60)

    async def with_secret(self, secret: str) -> Identity | None:
        known, key = self._current(), self._fingerprint(secret)
        identity = known.get(key) or await run_in_threadpool(self._load_login, secret)
        if not (identity and identity.login):
            return None
        known[key] = identity
        return identity if identity.login.expires_at > datetime.now(UTC) else None

    async def with_password(self, username: str, password: str, address: str) -> Identity | None:
        username = username.strip().casefold()[:MAX_NAME]
        account = (address, username)
        # Before the memory is asked, which would otherwise tell a right guess from a wrong one at full speed.
        _refuse_for(self._by_account.wait(account))
        known, key = self._current(), self._fingerprint(username, password)
        if identity := known.get(key):
            return identity
        identity = await run_in_threadpool(self._load_user, username)
        if await self._verify(identity.user if identity else None, password, key, account) and identity:
            known[key] = identity
            return identity
        return None

    async def _verify(self, user: User | None, password: str, key: bytes, account: tuple[str, str]) -> bool:
        address, username = account
        proof = (key, user.password_hash if user else None)
        async with self._hashing:
            _refuse_for(self._by_account.wait(account))  # guesses that were sent together
            if user and self._proven.get(user.id) == proof:
                return True
            wait = self._by_address.wait(address)
            if not wait and await run_in_threadpool(users.password_matches, proof[1], password) and user:
                self._proven[user.id] = proof
                return True
            self._by_account.fail(account)
            _refuse_for(wait)
            self._by_address.fail(address)
        # A name that is nobody's may be a password in the wrong box.
        log.warning("A login as %s from %s failed.", repr(username) if user else "an unknown user", address)
        return False

    def _current(self) -> dict[bytes, Identity]:
        """A new dict after a change, so that a look-up that began before it fills only the old one."""
        if (stamp := self._stamp.read()) != self._seen or len(self._known) > _REMEMBERED:
            self._seen, self._known = stamp, {}
        return self._known

    def _fingerprint(self, *parts: str) -> bytes:
        return hashlib.blake2b(repr(parts).encode(), key=self._key).digest()

    def _load_user(self, username: str) -> Identity | None:
        with self._store.read() as db:
            return _identity(db, username)

    def _load_login(self, secret: str) -> Identity | None:
        with self._store.read() as db:
            login = logins.find(db, secret)
            return _identity(db, login.username, login) if login else None


def _identity(db: Db, username: str, login: Login | None = None) -> Identity | None:
    user = stored.get(db, username)
    return Identity(user, rights.of(db, user), login) if user and user.active else None


def _refuse_for(seconds: int) -> None:
    if seconds:
        raise HTTPException(429, f"Too many failed logins. Try again in {seconds} s.", {"Retry-After": str(seconds)})
