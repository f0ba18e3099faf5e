"""Users and their passwords. A hash takes tens of milliseconds, so make it before the transaction that stores it."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from tradewind.model.access import User
from tradewind.model.errors import ConflictError, NotFoundError, UserError
from tradewind.service import audit, lookup
from tradewind.service import roles as role_service
from tradewind.store import logins, users
from tradewind.store.database import Db, Store

_hasher = PasswordHasher()
_AIRFLOW_HASH = re.compile(r"(?:pbkdf2:(sha256|sha512):(\d+)|scrypt:(\d+):(\d+):(\d+))\$(\w+)\$([0-9a-f]+)")


class Profile(NamedTuple):
    """What a single sign-on provider says of a person."""

    subject: str
    username: str
    email: str
    email_verified: bool
    first_name: str
    last_name: str
    roles: tuple[str, ...]


def hash_password(password: str) -> str:
    if not password:
        raise UserError("The password is empty. Give one.")
    return _hasher.hash(password)


def password_matches(password_hash: str | None, password: str) -> bool:
    """Takes as long with no hash as with one, so that the time does not tell which users exist."""
    if password_hash is None:
        _hasher.hash(password)
        return False
    if found := _AIRFLOW_HASH.fullmatch(password_hash):
        name, rounds, n, r, p, salt, expected = found.groups()
        if name:
            key = hashlib.pbkdf2_hmac(name, password.encode(), salt.encode(), int(rounds))
        else:
            key = hashlib.scrypt(password.encode(), salt=salt.encode(), n=int(n), r=int(r), p=int(p), maxmem=2**30)
        return secrets.compare_digest(key.hex(), expected)
    try:
        return _hasher.verify(password_hash, password)
    except VerificationError:
        return False


def is_airflow_hash(text: str) -> bool:
    """Whether it is of a kind that Airflow makes, with which an imported user can still log in."""
    return bool(_AIRFLOW_HASH.fullmatch(text))


def random_password() -> str:
    # No dash, which would read as an option, and nothing that a double click stops at.
    return secrets.token_hex(10)


def get(db: Db, username: str) -> User:
    if user := users.get(db, username.strip()):
        return user
    raise lookup.not_found(f"There is no user {username!r}.", username, (each.username for each in users.every(db)))


def with_email(db: Db, email: str) -> User:
    if email and (user := users.with_email(db, email.strip())):
        return user
    raise NotFoundError(f"No user has the email address {email!r}.")


def create(
    db: Db,
    username: str,
    *,
    email: str = "",
    first_name: str = "",
    last_name: str = "",
    roles: Iterable[str] = (),
    password_hash: str | None = None,
    active: bool = True,
    subject: str | None = None,
) -> User:
    """With no `password_hash` the user cannot log in with a password."""
    now = datetime.now(UTC)
    fields = _checked(db, None, username=username, email=email, first_name=first_name, last_name=last_name, roles=roles)
    status: dict[str, Any] = {"active": active, "created_at": now, "changed_at": now, "login_count": 0}
    users.add(db, **fields, **status, password_hash=password_hash, subject=subject)
    return get(db, username)


def update(db: Db, name: str, /, **changes: Any) -> User:
    """Takes the arguments of `create`. A new password, or `active=False`, ends all the user's logins and tokens."""
    user = get(db, name)
    fields = _checked(db, user.id, **{"username": user.username, **changes})
    users.change(db, user.id, **fields, changed_at=datetime.now(UTC))
    if "password_hash" in changes or changes.get("active") is False:
        logins.remove_all_of(db, user.id)
    return get(db, fields["username"])


def delete(db: Db, username: str) -> User:
    user = get(db, username)
    logins.remove_all_of(db, user.id)
    users.remove(db, user.id)
    return user


def sign_on(store: Store, profile: Profile) -> User:
    """Create the user, or bring them into line with the provider. They keep their first username."""
    refusal = UserError(f"None of the groups of {profile.username} has a role here. Ask an administrator.")
    fields = {name: getattr(profile, name) for name in ("subject", "email", "first_name", "last_name", "roles")}
    with store.write() as db:
        user = users.with_subject(db, profile.subject) or _unclaimed(db, profile)
        if user is None and not profile.roles:
            raise refusal
        if user is None or any(getattr(user, name) != value for name, value in fields.items()):
            user = update(db, user.username, **fields) if user else create(db, profile.username, **fields)
            audit.record(db, user.username, "sync_user", roles=user.roles)
    if not user.roles:  # after the commit, so that their other logins lose the roles too
        raise refusal
    return user


def _unclaimed(db: Db, profile: Profile) -> User | None:
    """A user who was imported and has no way to log in. Nobody else is matched by what a person can choose."""
    user = users.with_email(db, profile.email) if profile.email and profile.email_verified else None
    return user if user and user.subject is None and user.password_hash is None else None


def _checked(db: Db, user_id: int | None, **fields: Any) -> dict[str, Any]:
    for name in fields.keys() & {"username", "email", "first_name", "last_name"}:
        fields[name] = fields[name].strip()
        if fields[name] or name == "username":
            lookup.check_name(f"a user's {name}", fields[name])
    if ":" in fields["username"]:
        raise UserError(f"The username {fields['username']!r} has a colon, which Basic authentication cannot carry.")
    if (other := users.get(db, fields["username"])) and other.id != user_id:
        raise ConflictError(f"The username {other.username!r} is taken.")
    if fields.get("email") and (other := users.with_email(db, fields["email"])) and other.id != user_id:
        raise ConflictError(f"The email address {other.email!r} belongs to user {other.username!r}.")
    if "roles" in fields:
        try:
            fields["roles"] = tuple(dict.fromkeys(role_service.get(db, name).name for name in fields["roles"]))
        except NotFoundError as error:
            raise UserError(str(error)) from None  # the user is what was asked for, and is not what is missing
    return fields
