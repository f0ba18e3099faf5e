"""Importing Connections, Variables, pools, roles and users.

A thing is brought when it is new or has changed in Airflow, unless it has changed here too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from tradewind.model.access import Permission, Role
from tradewind.model.errors import UserError
from tradewind.model.reads import value_name
from tradewind.model.records import ConnectionRecord, Pool, VariableRecord
from tradewind.service import pools as pool_service
from tradewind.service import roles as role_service
from tradewind.service import secrets as secret_service
from tradewind.service import users as user_service
from tradewind.service.moving.report import Report
from tradewind.store import imported, pools, schema, secrets, users
from tradewind.store.airflow import rows
from tradewind.store.airflow.source import Source
from tradewind.store.database import Db

_PERSON = ("username", "email", "first_name", "last_name", "roles", "active", "password_hash")

# A thing's name, how Airflow has it stored, and what it is here.
_Found = Iterator[tuple[str, object, Callable[[], Any]]]


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()


def _secret_prints(db: Db, kind: str, names: list[str]) -> dict[str, str]:
    """From the encrypted text, so that they tell nothing of the secret."""
    prints = secrets.fingerprints(db)
    return {name: prints[value_name(kind, name)] for name in names}


def _person(db: Db, username: str) -> dict[str, Any] | None:
    user = users.get(db, username)
    return {name: getattr(user, name) for name in _PERSON} if user else None


def _put_role(db: Db, role: Role) -> None:
    put = role_service.set_permissions if role_service.find(db, role.name) else role_service.create
    put(db, role.name, role.permissions)


def _put_person(db: Db, fields: dict[str, Any]) -> None:
    if users.get(db, fields["username"]):
        user_service.update(db, fields["username"], **fields)
    else:
        user_service.create(db, **fields)


@dataclass(frozen=True)
class _Kind:
    name: str
    get: Callable[[Db, str], object]
    put: Callable[[Db, Any], object]
    prints: Callable[[Db], dict[str, str]]


_CONNECTION = _Kind(
    "Connection",
    secrets.get_connection,
    lambda db, record: secret_service.put_connections(db, [record], "overwrite"),
    lambda db: _secret_prints(db, "connection", secrets.connection_ids(db)),
)
_VARIABLE = _Kind(
    "Variable",
    secrets.get_variable,
    lambda db, record: secret_service.put_variables(db, [record]),
    lambda db: _secret_prints(db, "variable", secrets.variable_keys(db)),
)
_POOL = _Kind("pool", pools.get, pool_service.put, lambda db: {each.name: _digest(each) for each in pools.every(db)})
_ROLE = _Kind(
    "role", role_service.find, _put_role, lambda db: {each.name: _digest(each) for each in role_service.every(db)}
)
_USER = _Kind(
    "user", _person, _put_person, lambda db: {u.username: _digest(_person(db, u.username)) for u in users.every(db)}
)


def variables_changed_here(db: Db) -> list[str]:
    marks = imported.marks(db, _VARIABLE.name)
    return [key for key, now in _VARIABLE.prints(db).items() if key not in marks or marks[key].here != now]


@dataclass
class Belongings:
    source: Source
    report: Report
    fernet_key: str | None
    overwrite: bool

    def bring(self, db: Db) -> None:
        self._bring(db, _CONNECTION, self._connections())
        self._bring(db, _VARIABLE, self._variables())
        self._bring(db, _POOL, self._pools())
        if "ab_user" in self.source:
            self._bring(db, _ROLE, self._roles())
            self._bring(db, _USER, self._users())
        elif not users.every(db):
            self.report.leave("Users", "This Airflow keeps none in its database. Use `tradewind users create`.")

    def _bring(self, db: Db, kind: _Kind, found: _Found) -> None:
        marks, before, agreed = imported.marks(db, kind.name), kind.prints(db), {}
        settings = db.store.settings
        untouched = [*schema.default_connections(settings), schema.default_pool(settings)]
        for name, stored, convert in found:
            there, mark = _digest(stored), marks.get(name)
            if mark and mark.there == there and not self.overwrite:
                continue
            try:
                theirs, ours = convert(), kind.get(db, name)
                if theirs != ours:
                    ours_matters = ours and ours not in untouched and not (mark and mark.here == before.get(name))
                    if ours_matters and not self.overwrite:
                        raise UserError("It is different here, and was kept. --overwrite takes Airflow's.")
                    with db.connection.begin_nested():
                        kind.put(db, theirs)
                    self.report.brought[kind.name] += 1
                agreed[name] = there
            except UserError as error:
                self.report.leave(f"{kind.name.capitalize()} {name!r}", error)
        after = kind.prints(db)
        for name, there in agreed.items():
            imported.mark(db, kind.name, name, imported.Mark(there, after.get(name, "")))

    def _connections(self) -> _Found:
        def convert(row: Any) -> ConnectionRecord:
            fields = {name: getattr(row, name) for name in ConnectionRecord.__struct_fields__}
            fields["password"] = self._open(row.password, row.is_encrypted)
            fields["extra"] = self._open(row.extra, row.is_extra_encrypted)
            return ConnectionRecord(**fields)

        return ((row.conn_id, tuple(row), partial(convert, row)) for row in rows.connections(self.source))

    def _variables(self) -> _Found:
        def convert(row: Any) -> VariableRecord:
            return VariableRecord(row.key, self._open(row.val, row.is_encrypted) or "", row.description or None)

        return ((row.key, tuple(row), partial(convert, row)) for row in rows.variables(self.source))

    def _pools(self) -> _Found:
        for name, slots, description, deferred in rows.pools(self.source):
            convert = partial(Pool, name, slots or 0, description, bool(deferred))
            yield name, convert(), convert

    def _roles(self) -> _Found:
        def convert(name: str, pairs: list[tuple[str, str]]) -> Role:
            known: set[Permission] = set()
            for action, resource in pairs:
                try:
                    known.add(role_service.permission(action, resource))
                except UserError:
                    self.report.leave(f"Role {name!r}", f"There is no {action} on {resource} here.")
            return Role(name, tuple(sorted(known)))

        granted: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, action, resource in rows.grants(self.source):
            if name not in role_service.BUILT_IN:
                granted[name] += [(action, resource)] if action and resource else []
        return ((name, pairs, partial(convert, name, pairs)) for name, pairs in granted.items())

    def _users(self) -> _Found:
        def convert(row: Any) -> dict[str, Any]:
            usable = row.password and user_service.is_airflow_hash(row.password)
            if row.password and not usable:
                self.report.leave(f"The password of {row.username!r}", "Use `tradewind users reset-password`.")
            names = {name: getattr(row, name) or "" for name in ("username", "email", "first_name", "last_name")}
            rights = {"roles": tuple(roles[row.id]), "active": bool(row.active)}
            return names | rights | {"password_hash": row.password if usable else None}

        roles = defaultdict(list)
        for user_id, name in rows.memberships(self.source):
            roles[user_id].append(name)
        return ((row.username, (*row, roles[row.id]), partial(convert, row)) for row in rows.users(self.source))

    @cached_property
    def _fernet(self) -> MultiFernet:
        return MultiFernet(Fernet(key.strip()) for key in (self.fernet_key or "").split(","))

    def _open(self, text: str | None, encrypted: bool | None) -> str | None:
        try:
            return self._fernet.decrypt(text).decode() if text and encrypted else text
        except (InvalidToken, ValueError):
            self.report.locked = True
            cause = "The Fernet key does not open it" if self.fernet_key else "It is encrypted"
            raise UserError(f"{cause}. Give --fernet-key Airflow's [core] fernet_key.") from None
