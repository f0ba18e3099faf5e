"""The server's settings, checked. It imports no web framework, so `standalone` can check them before it starts one."""

import logging
import re
import ssl
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from tradewind.model.errors import NotFoundError, UserError
from tradewind.service import roles
from tradewind.settings import Settings
from tradewind.settings.conf import bare
from tradewind.settings.keys import KEYS
from tradewind.store.database import Store

log = logging.getLogger(__name__)

_LONGEST = timedelta(days=36500)


class Tls(NamedTuple):
    cert: Path
    key: Path


class Provider(NamedTuple):
    """The [oidc] section."""

    issuer: str
    client_id: str
    client_secret: str
    scopes: str
    username_claim: str
    groups_claim: str
    default_role: str
    roles_mapping: dict[str, list[str]]


class Config:
    def __init__(self, store: Store) -> None:
        settings = store.settings
        url = urlsplit(settings.base_url)
        self.prefix = url.path
        # The default says nothing about where this server is.
        given = url.netloc and settings.base_url != KEYS["api", "base_url"].default
        self.origin = f"{url.scheme}://{url.netloc}".lower() if given else None
        self.secure_cookies = settings.getboolean("webserver", "cookie_secure") or url.scheme == "https"
        self.max_body = int(settings.getfloat("api", "max_body_megabytes") * 2**20)
        self.login_lifetime = _lifetime(settings, "webserver", "session_lifetime_minutes", timedelta(minutes=1))
        self.token_lifetime = _lifetime(settings, "api_auth", "jwt_expiration_time", timedelta(seconds=1))
        self.backends = {name.rpartition(".")[2]: name for name in settings.words("api", "auth_backends")}
        self.schemes = _schemes(set(self.backends))
        self.origins = [origin.rstrip("/").lower() for origin in settings.words("api", "access_control_allow_origins")]
        self.origin_pattern = _origin_pattern(settings)
        self.methods = [method.upper() for method in settings.words("api", "access_control_allow_methods")]
        self.headers = settings.words("api", "access_control_allow_headers")
        # How many proxies add to each X-Forwarded header.
        self.proxies = {
            name: settings.getint("webserver", f"proxy_fix_x_{name}")
            for name in ("for", "proto", "host", "prefix")
            if settings.getboolean("webserver", "enable_proxy_fix")
        }
        self.provider = _provider(store)

    def warn(self) -> None:
        for short, name in self.backends.items():
            if short not in ("basic_auth", "session", "deny_all"):
                log.warning("[api] auth_backends names %s, which has no effect: every caller must log in.", name)


def tls(settings: Settings, cert: Path | None, key: Path | None) -> Tls | None:
    """From the command's options, or else from the settings."""
    cert, key = (
        given or (settings.getpath("api", name) if settings.get("api", name) else None)
        for given, name in ((cert, "ssl_cert"), (key, "ssl_key"))
    )
    if not cert and not key:
        return None
    if not cert or not key:
        raise UserError("TLS takes both a certificate and a key. Set [api] ssl_cert and ssl_key, or neither.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        advice = "Give a PEM certificate and its key, without a passphrase."
        raise UserError(f"Cannot serve TLS with {cert} and {key}: {error.strerror}. {advice}") from None
    return Tls(cert, key)


def _lifetime(settings: Settings, section: str, key: str, unit: timedelta) -> timedelta:
    if (amount := settings.getfloat(section, key)) <= 0:
        raise UserError(f"[{section}] {key} is {amount:g}, so nobody could log in. Give more than 0.")
    return unit * min(amount, _LONGEST / unit)


def _schemes(backends: set[str]) -> set[str]:
    """The kinds of Authorization header that `auth_backends` leaves on."""
    if backends - {"session"} == {"deny_all"}:
        return set()
    return {"bearer", "basic"} if not backends or backends & {"basic_auth", "default"} else {"bearer"}


def _origin_pattern(settings: Settings) -> re.Pattern[str] | None:
    text = settings.get("api", "access_control_allow_origin_regex")
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise UserError(f"[api] access_control_allow_origin_regex is not a regular expression: {error}.") from None


def _provider(store: Store) -> Provider | None:
    settings = store.settings
    fields = {name: bare(settings.get("oidc", name)) for name in Provider._fields if name != "roles_mapping"}
    if not fields["issuer"] and not fields["client_id"]:
        return None
    if not (fields["issuer"].startswith(("https://", "http://")) and fields["client_id"]):
        raise UserError("Single sign-on takes [oidc] issuer, which is the provider's URL, and client_id. Set both.")
    try:
        given = msgspec.json.decode(settings.get("oidc", "roles_mapping"), type=dict[str, str | list[str]])
    except msgspec.DecodeError as error:
        raise UserError(f'[oidc] roles_mapping must look like {{"group": ["Role"]}}. {error}.') from None
    with store.read() as db:
        try:
            mapping = {
                group: [roles.get(db, name).name for name in ([names] if isinstance(names, str) else names)]
                for group, names in given.items()
            }
            fields["default_role"] = fields["default_role"] and roles.get(db, fields["default_role"]).name
        except NotFoundError as error:
            raise UserError(f"[oidc] roles_mapping or default_role is wrong. {error}") from None
    return Provider(**fields, roles_mapping=mapping)
