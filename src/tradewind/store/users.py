from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, insert, select, update

from tradewind.model.access import User
from tradewind.store import access
from tradewind.store.database import Db
from tradewind.store.tables import user

SELECT = select(*(column for column in user.c if column is not user.c.key))


def every(db: Db) -> list[User]:
    return db.all(User, SELECT.order_by(user.c.id))


def get(db: Db, username: str) -> User | None:
    return db.first(User, SELECT.where(user.c.key == username.casefold()))


def with_email(db: Db, email: str) -> User | None:
    return db.first(User, SELECT.where(func.lower(user.c.email) == func.lower(email)))


def with_subject(db: Db, subject: str) -> User | None:
    return db.first(User, SELECT.where(user.c.subject == subject))


def add(db: Db, username: str, **fields: Any) -> None:
    db.execute(insert(user), {"key": username.casefold(), "username": username, **fields})


def change(db: Db, user_id: int, username: str, **fields: Any) -> None:
    db.execute(update(user).where(user.c.id == user_id), {"key": username.casefold(), "username": username, **fields})
    access.changed(db)


def count_login(db: Db, user_id: int, now: datetime) -> None:
    db.execute(update(user).where(user.c.id == user_id).values(last_login=now, login_count=user.c.login_count + 1))


def remove(db: Db, user_id: int) -> None:
    db.execute(delete(user).where(user.c.id == user_id))
    access.changed(db)
