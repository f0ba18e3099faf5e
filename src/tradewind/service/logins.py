"""Tokens and browser logins: random secrets that the store knows by their digests, and so can revoke."""

import hashlib
import secrets
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from tradewind.model.access import Login, LoginKind, User
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.service import audit, lookup
from tradewind.store import logins, users
from tradewind.store.database import Db, Store


def issue(db: Db, user: User, kind: LoginKind, lifetime: timedelta, name: str | None = None) -> str:
    """Returns the secret, which cannot be found out again."""
    if name is not None:
        lookup.check_name("the name of a token", name)
    if not user.active:
        raise ConflictError(f"User {user.username!r} is not active. Ask an administrator.")
    secret, now = f"tw_{secrets.token_urlsafe(32)}", datetime.now(UTC)
    logins.add(db, now, digest=_digest(secret), user=user.id, kind=kind, name=name, expires_at=now + lifetime)
    return secret


def begin(store: Store, user: User, kind: LoginKind, lifetime: timedelta, address: str) -> str:
    """Log in a user who has just proved who they are."""
    with audit.write(store, user.username, "login", kind=kind, address=address) as db:
        current = users.get(db, user.username)
        if current is None or (current.id, current.password_hash) != (user.id, user.password_hash):
            raise ConflictError(f"User {user.username!r} was changed during the login. Try again.")
        users.count_login(db, user.id, datetime.now(UTC))
        return issue(db, current, kind, lifetime)


def end(store: Store, login: Login) -> None:
    with audit.write(store, login.username, "logout", kind=login.kind) as db:
        logins.remove(db, [login.id])


def revoke(db: Db, ids: Collection[int]) -> None:
    if unknown := set(ids) - {login.id for login in living(db)}:
        raise NotFoundError(f"There is no token {min(unknown)}. `tradewind tokens list` shows them.")
    logins.remove(db, ids)


def find(db: Db, secret: str) -> Login | None:
    return logins.get(db, datetime.now(UTC), _digest(secret))


def living(db: Db, user: User | None = None) -> list[Login]:
    return logins.every(db, datetime.now(UTC), user.id if user else None)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
