"""Single sign-on by OpenID Connect: the authorization code flow, with PKCE."""

import json
import logging
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from tradewind.model.errors import UserError
from tradewind.service import users
from tradewind.web.auth import browser
from tradewind.web.config import Provider
from tradewind.web.guard import PUBLIC

log = logging.getLogger(__name__)

# Holds the state, nonce and verifier, sealed, while the browser is at the provider.
_COOKIE = "tradewind_oidc"
_SECONDS = 600
_FAILURES = (AuthlibBaseError, httpx2.HTTPError, ValueError)


def router(provider: Provider) -> APIRouter:
    routes = APIRouter(prefix="/login/oidc", include_in_schema=False, dependencies=[PUBLIC])
    client = OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret or None,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": _scopes(provider), "code_challenge_method": "S256"},
    )

    @routes.get("")
    async def begin(request: Request, next: str = "") -> Response:
        origin = request.app.state.config.origin or f"{request.url.scheme}://{request.url.netloc}"
        request.scope["session"] = {}
        try:
            response: Response = await client.authorize_redirect(
                request, f"{origin}{request.scope['root_path']}/login/oidc/callback"
            )
        except _FAILURES as error:
            return _failed(request, error)
        sealed = request.app.state.store.cipher.seal(json.dumps([request.session, next]).encode())
        browser.set_cookie(request, response, _COOKIE, sealed, _SECONDS)
        return response

    @routes.get("/callback")
    async def finish(request: Request) -> Response:
        store = request.app.state.store
        try:
            request.scope["session"], destination = json.loads(store.cipher.open(request.cookies[_COOKIE], _COOKIE))
        except (KeyError, TypeError, ValueError, UserError):
            return browser.page(request, 400, fault="This login began in another browser, or too long ago. Try again.")
        try:
            token = await client.authorize_access_token(request)
            if (claims := token.get("userinfo")) is None:
                raise ValueError("the provider sent no ID token")
            if _claim(claims, provider.groups_claim) is None and "userinfo_endpoint" in client.server_metadata:
                claims = {**await client.userinfo(token=token), **claims}
        except _FAILURES as error:
            return _failed(request, error)
        try:
            user = await run_in_threadpool(users.sign_on, store, _profile(provider, claims))
            response = await browser.admit(request, user, destination)
        except UserError as error:
            response = browser.page(request, 403, fault=str(error))
        browser.set_cookie(request, response, _COOKIE, "", 0)
        return response

    return routes


def _scopes(provider: Provider) -> str:
    return " ".join(dict.fromkeys(["openid", *provider.scopes.replace(",", " ").split()]))


def _profile(provider: Provider, claims: dict[str, Any]) -> users.Profile:
    groups = _claim(claims, provider.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]
    roles = {role for group, mapped in provider.roles_mapping.items() if group in groups for role in mapped}
    return users.Profile(
        subject=f"{claims['iss']} {claims['sub']}",
        username=str(_claim(claims, provider.username_claim) or claims.get("email") or claims["sub"]),
        email=claims.get("email") or "",
        email_verified=claims.get("email_verified") is True,
        first_name=claims.get("given_name") or "",
        last_name=claims.get("family_name") or "",
        roles=tuple(sorted(roles or filter(None, [provider.default_role]))),
    )


def _claim(claims: Any, name: str) -> Any:
    """A name with dots, such as `realm_access.roles`, reaches into objects unless a claim has that very name."""
    if not isinstance(claims, dict):
        return None
    first, dot, rest = name.partition(".")
    return _claim(claims.get(first), rest) if dot and name not in claims else claims.get(name)


def _failed(request: Request, error: Exception) -> Response:
    log.warning("Single sign-on failed: %r", error)
    if isinstance(error, AuthlibBaseError):
        return browser.page(request, 401, fault="Single sign-on was refused. The server's log has the cause.")
    return browser.page(request, 502, fault="The provider did not answer as it should. The server's log has the cause.")
