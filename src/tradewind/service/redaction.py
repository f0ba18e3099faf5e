"""Variables and Connections as they may be shown, and the way back when a person edits what they were shown."""

import json
import re
from typing import Any

from msgspec.structs import replace

from tradewind.model.errors import UserError
from tradewind.model.masking import MASK
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.sdk.sensitive import is_sensitive

# People leave out the scheme, and leave a / unescaped. Looking only so far past a / keeps the search linear.
_URL_PASSWORD = re.compile(r"(://[^:/\s]*:|^[^:/\s]+:(?!//))(\S{1,256}|[^/\s]+)(?=@)")


def shown_variable(record: VariableRecord) -> VariableRecord:
    return replace(record, value=_hidden(record.key, record.value))


def shown_connection(record: ConnectionRecord) -> ConnectionRecord:
    # An extra that is not a JSON object has no names that tell its secrets from the rest.
    extra = _hidden("", record.extra) if isinstance(_parsed(record.extra), dict) else record.extra and MASK
    return replace(record, host=_hidden("", record.host), password=record.password and MASK, extra=extra)


def restored_variable(edited: VariableRecord, stored: VariableRecord | None) -> VariableRecord:
    return replace(edited, value=_restored(edited.key, edited.value, stored and stored.value))


def restored_connection(edited: ConnectionRecord, stored: ConnectionRecord | None) -> ConnectionRecord:
    old = stored or ConnectionRecord(conn_id=edited.conn_id)
    new = replace(
        edited,
        host=_restored("host", edited.host, old.host),
        password=_restored("password", edited.password, old.password),
        extra=old.extra if edited.extra == MASK and old.extra else _restored("extra", edited.extra, old.extra),
    )
    if new.extra and new.extra != old.extra and not isinstance(_parsed(new.extra), dict):
        raise UserError('extra must be the text of a JSON object, such as {"sslmode": "require"}.')
    return new


def _hidden(name: str, value: Any) -> Any:
    if value in (None, "") or isinstance(value, bool):
        return value
    if is_sensitive(name):
        return MASK
    try:
        if isinstance(value, dict):
            return {key: _hidden(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [_hidden("", item) for item in value]
        if (data := _parsed(value)) is not None:
            hidden = _hidden("", data)
            return value if hidden == data else json.dumps(hidden)
    except RecursionError:
        return MASK
    return _URL_PASSWORD.sub(rf"\1{MASK}", value) if isinstance(value, str) else value


def _restored(name: str, edited: Any, stored: Any) -> Any:
    try:
        return _merged(name, edited, stored)
    except RecursionError:
        raise UserError(f"{name!r} is nested too deeply. Flatten it.") from None


def _merged(name: str, edited: Any, stored: Any) -> Any:
    if MASK not in repr(edited):
        return edited
    if edited == _hidden(name, stored):
        return stored
    if is_sensitive(name):
        if edited == MASK:
            raise _nothing_behind(name)
        return edited
    if isinstance(edited, dict):
        old = stored if isinstance(stored, dict) else {}
        return {key: _merged(key, item, old.get(key)) for key, item in edited.items()}
    if isinstance(edited, list):
        # An item that has changed may have moved instead, and must not be given another's secret.
        before = dict(enumerate(stored if isinstance(stored, list) else ()))
        return [
            before[index] if index in before and item == _hidden("", before[index]) else _merged(name, item, None)
            for index, item in enumerate(edited)
        ]
    if (data := _parsed(edited)) is not None:
        merged = _merged(name, data, _parsed(stored))
        return edited if merged == data else json.dumps(merged)
    if any(password == MASK for _, password in _URL_PASSWORD.findall(edited)):
        passwords = _URL_PASSWORD.findall(stored) if isinstance(stored, str) else []
        if len(passwords) != 1:
            raise _nothing_behind(name)
        # Only where it will be hidden again.
        return _URL_PASSWORD.sub(lambda found: found[1] + passwords[0][1] if found[2] == MASK else found[0], edited)
    return edited


def _nothing_behind(name: str) -> UserError:
    return UserError(f"{name!r} holds {MASK}, but no stored secret is known to belong there. Send the real value.")


def _parsed(text: object) -> dict[str, Any] | list[Any] | None:
    if not isinstance(text, str):
        return None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict | list) else None
