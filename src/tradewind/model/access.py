"""Users, roles, logins and the audit log. Permissions have Airflow 2's names."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

READ, EDIT, CREATE, DELETE = "can_read", "can_edit", "can_create", "can_delete"

# The resources that can be granted for one DAG, and what comes before its id in the name of such a grant.
DAG_PREFIXES = {"DAGs": "DAG:", "DAG Runs": "DAG Run:"}


class Permission(NamedTuple):
    action: str
    resource: str


class Role(Struct):
    name: str
    permissions: tuple[Permission, ...] = ()


class User(Struct, kw_only=True):
    id: int
    username: str
    email: str = ""
    first_name: str = ""
    last_name: str = ""
    roles: tuple[str, ...] = ()
    active: bool = True
    password_hash: str | None = None
    subject: str | None = None  # who the single sign-on provider says this is
    created_at: datetime | None = None
    changed_at: datetime | None = None
    last_login: datetime | None = None
    login_count: int = 0


class LoginKind(StrEnum):
    BROWSER = "browser"
    TOKEN = "token"


class Login(Struct, kw_only=True):
    """A token or a browser's cookie. Only a digest of its secret is stored."""

    id: int
    username: str
    kind: LoginKind
    name: str | None
    created_at: datetime
    expires_at: datetime
