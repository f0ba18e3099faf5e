"""Tokens and browser logins."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Select, delete, insert, select

from tradewind.model.access import Login
from tradewind.store import access
from tradewind.store.database import Db
from tradewind.store.tables import login, user


def _living(now: datetime) -> Select[*tuple[Any, ...]]:
    query = select(login.c.id, user.c.username, login.c.kind, login.c.name, login.c.created_at, login.c.expires_at)
    return query.join_from(login, user, user.c.id == login.c.user).where(login.c.expires_at > now).order_by(login.c.id)


def every(db: Db, now: datetime, user_id: int | None = None) -> list[Login]:
    return db.all(Login, _living(now) if user_id is None else _living(now).where(login.c.user == user_id))


def get(db: Db, now: datetime, digest: str) -> Login | None:
    return db.first(Login, _living(now).where(login.c.digest == digest))


def add(db: Db, now: datetime, **fields: Any) -> None:
    db.execute(delete(login).where(login.c.expires_at <= now))
    db.execute(insert(login), {"created_at": now, **fields})


def remove(db: Db, ids: Collection[int]) -> None:
    db.execute(delete(login).where(login.c.id.in_(ids)))
    access.changed(db)


def remove_all_of(db: Db, user_id: int) -> None:
    db.execute(delete(login).where(login.c.user == user_id))
    access.changed(db)
