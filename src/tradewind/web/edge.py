"""What happens to every request before it is routed: proxies' headers, the origin check, size, and reply headers."""

import re

from fastapi import FastAPI, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tradewind.web.config import Config
from tradewind.web.errors import reply, route_path

_READING = ("GET", "HEAD", "OPTIONS")
_PREFIX = re.compile(r"(/[\w.~-]+)*")
_PORT = re.compile(r"^([\d.]+|\[.*\]):\d+$")  # some proxies add one, which would make each connection a new address
_POLICY = b"default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; object-src 'none'"
# A route that sets one of these itself keeps its own.
_DEFAULT_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": _POLICY,
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}


def install(app: FastAPI, config: Config) -> None:
    """The last to be added sees a request first."""
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=config.max_body)  # for bodies of no stated length
    app.add_middleware(_Edge, config=config)
    if config.origins or config.origin_pattern:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.origins,
            allow_origin_regex=config.origin_pattern.pattern if config.origin_pattern else None,
            allow_methods=config.methods or ["GET"],
            allow_headers=config.headers,
            allow_credentials="*" not in config.origins,
        )
    if config.proxies:
        app.add_middleware(_Proxied, proxies=config.proxies)


class _Edge:
    def __init__(self, app: ASGIApp, config: Config) -> None:
        self._app = app
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(h for h in _DEFAULT_HEADERS.items() if h[0] not in own)]
            await send(message)

        refusal = None if scope["method"] in _READING else self._refusal(scope, Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope, headers: Headers) -> Response | None:
        if int(headers.get("content-length", 0)) > self._config.max_body:
            limit = f"{self._config.max_body:,} bytes"
            return reply(scope, 413, f"The body is over {limit}. Send less, or raise [api] max_body_megabytes.")
        if self._is_foreign(scope, headers):
            advice = "If it is this site's own, set [api] base_url; if it is trusted, access_control_allow_origins."
            return reply(scope, 403, f"A page at {headers.get('origin', 'another site')} may not do this. {advice}")
        return None

    def _is_foreign(self, scope: Scope, headers: Headers) -> bool:
        """Browsers say where a request comes from, and pages cannot alter that. Other clients say nothing."""
        config, origin, site = self._config, headers.get("origin", "").lower(), headers.get("sec-fetch-site")
        if site in ("same-origin", "none") or not (site or origin):
            return False
        if not site and origin.partition("://")[2] == headers.get("host", "").lower():
            return False
        if origin in (config.origin, *config.origins) or (
            config.origin_pattern and config.origin_pattern.fullmatch(origin)
        ):
            return False
        # Any page may call with credentials of its own, but never with the visitor's login.
        open_to_all = "*" in config.origins and route_path(scope).startswith(("/api/", "/auth/token"))
        return not open_to_all or "cookie" in headers


class _Proxied:
    """Takes each X-Forwarded value from the right, where the site's own proxies put it. A client can fill the left."""

    def __init__(self, app: ASGIApp, proxies: dict[str, int]) -> None:
        self._app = app
        self._proxies = proxies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, said = MutableHeaders(scope=scope), {}
        for name, count in self._proxies.items():
            values = ",".join(headers.getlist(f"x-forwarded-{name}")).split(",")
            if 0 < count <= len(values) and (value := values[-count].strip()):
                said[name] = value
        if "for" in said:
            scope["client"] = (_PORT.sub(r"\1", said["for"]), 0)
        if said.get("proto") in ("http", "https"):
            scope["scheme"] = said["proto"]
        if "host" in said:
            headers["host"] = said["host"]
        if "prefix" in said and _PREFIX.fullmatch(prefix := said["prefix"].rstrip("/")):
            scope["root_path"] = prefix
        await self._app(scope, receive, send)
