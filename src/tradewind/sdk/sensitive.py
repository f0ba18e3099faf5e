"""Which values are secrets, and the forms in which they could reach a log."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

from tradewind import settings
from tradewind.model.masking import MASK
from tradewind.sdk import site
from tradewind.settings.conf import bare

# A name is sensitive if it contains one of these.
DEFAULT_SENSITIVE_FIELDS = frozenset(
    {
        "access_key",
        "api_key",
        "apikey",
        "auth_header",
        "authorization",
        "bearer",
        "connection_string",
        "dsn",
        "keyfile_dict",
        "passphrase",
        "passwd",
        "password",
        "private_key",
        "proxies",
        "proxy",
        "secret",
        "service_account",
        "service_key",
        "token",
        "webhook_url",
    }
)
# These count only as the whole name: `kube_config_path` is no secret.
_SENSITIVE_NAMES = frozenset(
    {"app_key", "certificate", "credential", "keytab", "kube_config", "oauth", "routing_key", "thumbprint", "write_key"}
)
_SECRET_SETTINGS = ("fernet_key", "flower_basic_auth", "heartbeat_url", "urls")  # whose names do not say so
# The password of many a development database, and also part of most paths in a traceback.
_TOO_COMMON = ("airflow", "tradewind")


def should_hide_value_for_key(name: Any) -> bool:
    return settings.current().hides_sensitive_fields and isinstance(name, str) and is_sensitive(name)


def is_sensitive(name: str) -> bool:
    spellings = name if name.isidentifier() and name.islower() else f"{_snake(name)}\n{_snake(name.lower())}"
    return _sensitive_pattern(settings.current().sensitive_names).search(spellings) is not None


@cache
def _sensitive_pattern(more_words: tuple[str, ...]) -> re.Pattern[str]:
    words = [*DEFAULT_SENSITIVE_FIELDS, *map(_snake, more_words)]
    return re.compile(f"{'|'.join(words)}|(?:^|__)(?:{'|'.join(_SENSITIVE_NAMES)})$", re.MULTILINE)


def _snake(name: str) -> str:
    return re.sub(r"\W|(?<=[a-z0-9])(?=[A-Z])", "_", name.strip()).lower()


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Keep a secret out of logs and stored fields.

    With a `name`, the value counts only if the name is sensitive. In a dict, so do the values of sensitive keys.
    """
    sensitive = not isinstance(secret, Mapping) if name is None else should_hide_value_for_key(name)
    if forms := {form for text in _secrets_in(secret, sensitive) for form in _forms(text)}:
        shortest = settings.current().getint("logging", "min_length_masked_secret")
        site.hide(*(form for form in forms if len(form) >= shortest and form.lower() not in _TOO_COMMON))


def mask_settings() -> None:
    """People print their environment and their configuration file, as well as what they ask `conf` for."""
    settings.current().watch_secrets(_mask_values)  # not a lambda: tasks pickle the `conf` in their context


def _mask_values(found: list[tuple[str, str]]) -> None:
    mask_secret([_secrets_of_setting(*each) for each in found])


def _secrets_of_setting(key: str, value: str) -> list[str]:
    found: list[str] = []
    if key in _SECRET_SETTINGS or re.search(r"://[^/]*:.+@", value) or should_hide_value_for_key(key):
        found += [value, bare(value)]
    with suppress(ValueError, RecursionError):  # such as a backend's kwargs
        found += _secrets_in(json.loads(value), sensitive=False)
    return [*found, *(each.replace("%", "%%") for each in found)]  # as a file spells it


def _secrets_in(value: Any, sensitive: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_in(item, sensitive or should_hide_value_for_key(key))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _secrets_in(item, sensitive)
    elif sensitive and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def _forms(secret: str) -> Iterator[str]:
    """The secret as it looks in a URL, in a printed dict or JSON, and in output that is handled line by line."""
    raw = secret.encode(errors="surrogateescape")
    yield from (secret, quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1], json.dumps(secret)[1:-1])
    yield from map(str.strip, secret.splitlines())


def redact(value: Any, name: str | None = None, max_depth: int | None = None, replacement: str = MASK) -> Any:
    """A copy with known secrets and the values of sensitive keys replaced, and so is anything below `max_depth`."""

    def visit(item: Any, sensitive: bool, levels: int) -> Any:
        if isinstance(item, str):
            return replacement if sensitive else site.masker.mask(item).replace(MASK, replacement)
        if not isinstance(item, Mapping | list | tuple | set):
            return item
        if levels < 0:
            return replacement
        if isinstance(item, Mapping):
            return {
                key: visit(each, sensitive or should_hide_value_for_key(key), levels - 1) for key, each in item.items()
            }
        parts = [visit(each, sensitive, levels - 1) for each in item]
        return parts if isinstance(item, list) else tuple(parts)

    return visit(value, should_hide_value_for_key(name), 20 if max_depth is None else max_depth)
