"""Tokens and browser logins: random secrets that the store knows by their digests, and so can revoke."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta

from tradewind.model.access import Login, LoginKind, User
from tradewind.store import logins, users
from tradewind.store.database import Db


def issue(db: Db, user: User, kind: LoginKind, lifetime: timedelta | None, name: str | None = None) -> str:
    """Returns the secret, which cannot be found out again."""
    secret, now = f"tw_{secrets.token_urlsafe(32)}", datetime.now(UTC)
    expires_at = None if lifetime is None else now + lifetime
    logins.add(db, now, digest=_digest(secret), user=user.id, kind=kind, name=name, expires_at=expires_at)
    users.count_login(db, user.id, now)
    return secret


def find(db: Db, secret: str) -> Login | None:
    return logins.get(db, datetime.now(UTC), _digest(secret))


def living(db: Db, user: User | None = None) -> list[Login]:
    return logins.every(db, datetime.now(UTC), user.id if user else None)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
