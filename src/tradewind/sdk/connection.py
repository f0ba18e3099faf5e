"""How to reach an outside system, and its forms as a record, a URI and JSON.

Errors here never quote the text that they refuse, as it is likely to hold a password.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from tradewind.model.errors import UserError
from tradewind.model.records import ConnectionRecord
from tradewind.sdk.callables import in_thread
from tradewind.sdk.context import running_context
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.sensitive import mask_secret

FIELDS = ConnectionRecord.__struct_fields__

_URI_START = r"(?:(?P<type>[\w+.-]+):)?//(?P<protocol>[\w+.-]+://)?"
_URI_HELP = "Write type://login:password@host:port/schema?key=value, with any @ : / ? # in a part percent-encoded"


class InvalidConnection(AirflowException, UserError, ValueError):
    def __init__(self, conn_id: str | None, fault: str) -> None:
        super().__init__(conn_id, fault)

    def __str__(self) -> str:
        return f"Connection {self.args[0]!r}: {self.args[1]}."


class Connection(LoggingMixin):
    EXTRA_KEY = "__extra__"

    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | str | None = None,
        extra: str | Mapping[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        self.conn_id = conn_id
        self.conn_type = conn_type
        self.description = description
        self.host = host
        self.login = login
        self.password = password
        self.schema = schema
        self.port = self._port(port)
        self.extra = extra if extra is None or isinstance(extra, str) else json.dumps(extra)
        if uri:
            if conn_type or host or login or password or schema or port or extra:
                raise InvalidConnection(conn_id, "give either a URI or separate fields, not both")
            self._read_uri(uri.strip())
        if running_context():
            mask_secret(self.password)

    def __repr__(self) -> str:
        return self.conn_id or ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and other.to_record() == self.to_record()

    def __hash__(self) -> int:
        return hash(self.conn_id)

    def _port(self, port: int | str | None) -> int | None:
        text = "" if port is None else str(port).strip().removesuffix(".0")
        if text and not (text.isdecimal() and len(text) < 10 and int(text) <= 65535):
            raise InvalidConnection(self.conn_id, "its port must be a number from 0 to 65535")
        return int(text) if text else None

    # Looking up and using.

    @classmethod
    def get(cls, conn_id: str) -> Connection:
        """Find it in the secrets backend, the environment or the store, or raise `AirflowNotFoundException`."""
        from tradewind.sdk.secrets import find_connection

        return find_connection(conn_id)

    get_connection_from_secrets = get

    @classmethod
    async def async_get(cls, conn_id: str) -> Connection:
        return await in_thread(cls.get, conn_id)

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        from tradewind.sdk.hook import hook_for

        return hook_for(self, hook_params or {})

    def test_connection(self) -> tuple[bool, str]:
        try:
            succeeded, message = self.get_hook().test_connection()
        except Exception as error:
            return False, str(error)
        return succeeded, message

    def hide_secrets(self) -> None:
        """Keep the password and the sensitive extras out of logs."""
        mask_secret(self.password)
        with suppress(InvalidConnection):
            mask_secret(self._extras())
            mask_secret(self._extras(nested=True))

    def get_password(self) -> str | None:
        return self.password

    def set_password(self, value: str | None) -> None:
        self.password = value

    def get_extra(self) -> str | None:
        return self.extra

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    def _extras(self, *, nested: bool = False) -> dict[str, Any]:
        try:
            extras = json.loads(self.extra or "{}")
        except (ValueError, RecursionError):
            extras = None
        if not isinstance(extras, dict):
            raise InvalidConnection(self.conn_id, "its extra is not a JSON object")
        for key, value in extras.items() if nested else ():
            with suppress(ValueError, TypeError):
                extras[key] = json.loads(value)
        return extras

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        """The extra as a dict; with `nested`, values that are themselves JSON are decoded too."""
        try:
            return self._extras(nested=nested)
        except InvalidConnection as error:
            self.log.warning("%s It is read as empty.", error)
            return {}

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return self.get_extra_dejson()

    async def aextra_dejson(self) -> dict[str, Any]:
        return self.extra_dejson

    # As a record.

    @classmethod
    def from_record(cls, record: ConnectionRecord) -> Self:
        return cls(**{name: getattr(record, name) for name in FIELDS})

    def to_record(self) -> ConnectionRecord:
        return ConnectionRecord(**{name: getattr(self, name) for name in FIELDS})

    # As JSON.

    @classmethod
    def parse(cls, text: str, conn_id: str | None = None) -> Self:
        """Read a URI or a JSON object."""
        return cls.from_json(text, conn_id) if text.lstrip().startswith("{") else cls.from_uri(text, conn_id)

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        try:
            fields = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InvalidConnection(conn_id, f"its JSON is not valid ({error})") from None
        return cls.from_dict(fields, conn_id)

    @classmethod
    def from_dict(cls, fields: Any, conn_id: str | None = None) -> Self:
        if not isinstance(fields, Mapping):
            raise InvalidConnection(conn_id, "it must be a URI or an object of fields")
        fields = {name: value for name, value in fields.items() if value is not None}
        if unknown := fields.keys() - {*FIELDS, "uri", "extra_dejson"}:
            names = ", ".join(sorted(map(str, unknown)))
            raise InvalidConnection(conn_id, f"there is no field named {names}; the fields are {', '.join(FIELDS)}")
        if "extra_dejson" in fields:
            if "extra" in fields:
                raise InvalidConnection(conn_id, "give either extra or extra_dejson, not both")
            fields["extra"] = fields.pop("extra_dejson")
        if fields.setdefault("conn_id", conn_id) != (conn_id or fields["conn_id"]):
            raise InvalidConnection(conn_id, f"its conn_id field says {fields['conn_id']!r}; remove that field")
        for name in fields.keys() - {"extra", "conn_id"}:
            if isinstance(fields[name], Mapping | list):
                raise InvalidConnection(conn_id, f"its {name} must be text")
            fields[name] = str(fields[name]).strip() if name in ("conn_type", "host") else str(fields[name])
        if "conn_type" in fields:
            fields["conn_type"] = _normal_type(fields["conn_type"])
        return cls(**fields)

    def to_dict(self, *, prune_empty: bool = False, validate: bool = True) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in FIELDS}
        with suppress(InvalidConnection):  # an extra that is not JSON stays text, rather than be lost
            fields["extra"] = self._extras()
        return {name: value for name, value in fields.items() if not prune_empty or value not in (None, {})}

    def as_json(self) -> str:
        fields = self.to_dict(prune_empty=True)
        fields.pop("conn_id", None)
        return json.dumps(fields)

    # As a URI.

    @classmethod
    def from_uri(cls, uri: str, conn_id: str | None = None) -> Self:
        return cls(conn_id, uri=uri or " ")

    def _read_uri(self, uri: str) -> None:
        start = re.match(_URI_START, uri)
        try:
            parts = urlsplit("//" + uri[start.end() :]) if start else None
            self.port = parts.port if parts else None
        except ValueError:
            parts = None
        if not start or not parts or "@" in parts.fragment:
            raise InvalidConnection(self.conn_id, f"its URI is not valid. {_URI_HELP}")
        host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
        self.conn_type = _normal_type(start["type"] or "")
        self.host = host and (start["protocol"] or "") + unquote(host)
        self.login = parts.username and unquote(parts.username)
        self.password = parts.password and unquote(parts.password)
        self.schema = unquote(parts.path[1:])
        if query := dict(parse_qsl(parts.query, keep_blank_values=True)):
            self.extra = query[self.EXTRA_KEY] if self.EXTRA_KEY in query else json.dumps(query)

    def get_uri(self) -> str:
        protocol, separator, host = (self.host or "").partition("://")
        protocol, host = (protocol + separator, host) if separator else ("", protocol)
        user = quote(self.login or "", safe="")
        if self.password is not None:
            user += ":" + quote(self.password, safe="")
        uri = f"{self.conn_type.lower().replace('_', '-')}://" if self.conn_type else "//"
        uri += protocol + (f"{user}@" if user or (self.port and not host) else "") + quote(host, safe="")
        if self.port:
            uri += f":{self.port}"
        if self.schema or self.extra:
            uri += "/" + quote(self.schema or "", safe="")
        if self.extra:
            extras = self.to_dict()["extra"]
            flat = isinstance(extras, dict) and extras and all(isinstance(value, str) for value in extras.values())
            uri += "?" + urlencode(extras if flat and self.EXTRA_KEY not in extras else {self.EXTRA_KEY: self.extra})
        return uri


def _normal_type(conn_type: str) -> str:
    conn_type = conn_type.lower().replace("-", "_")
    return "postgres" if conn_type == "postgresql" else conn_type
