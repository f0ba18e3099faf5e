"""Logging a browser in and out."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from tradewind.model.access import LoginKind, User
from tradewind.service import logins
from tradewind.store.database import Store
from tradewind.web.auth import credentials
from tradewind.web.guard import LOGGED_IN, NOBODY, PUBLIC, Caller
from tradewind.web.pages.rendering import render

router = APIRouter(include_in_schema=False)

# Browsers drop tabs and line breaks, read a backslash as a slash, and take two slashes for another site.
_LOCAL = re.compile(r"/(?!/)[^\\\x00-\x20]*")
_CLIMBS = re.compile(r"^[^?#]*/(\.|%2e){2}([/?#]|$)", re.IGNORECASE)


@router.get("/login", dependencies=[PUBLIC])
@router.get("/login/", dependencies=[PUBLIC])  # Airflow 2's address
@router.get("/auth/login", dependencies=[PUBLIC])  # Airflow 3's
async def login_page(request: Request, next: str = "") -> Response:
    return page(request, next=next)


@router.post("/login", dependencies=[PUBLIC], max_body_size=credentials.MAX_BODY)
async def log_in(
    request: Request,
    username: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "",
) -> Response:
    try:
        user = await credentials.check_password(request, username, password)
    except HTTPException as refusal:
        return page(request, refusal.status_code, fault=refusal.detail, next=next)
    return await admit(request, user, next)


@router.get("/logout")
async def logout_page(request: Request, caller: Annotated[Caller, LOGGED_IN]) -> Response:
    return page(request, user=caller.user)


@router.post("/logout", dependencies=[PUBLIC])
def log_out(request: Request) -> Response:
    """Public, so that a login that has expired ends at the login page like any other."""
    store: Store = request.app.state.store
    with store.read() as db:
        login = logins.find(db, request.cookies.get(credentials.COOKIE, ""))
    if login:
        logins.end(store, login)
    response = RedirectResponse(f"{request.scope['root_path']}/login", 303)
    set_cookie(request, response, credentials.COOKIE, "", 0)
    return response


def page(request: Request, status: int = 200, **facts: Any) -> Response:
    return render(Caller(request, NOBODY), "login.html", status, **facts)


async def admit(request: Request, user: User, destination: str) -> Response:
    """Log the browser in, and send it on if the destination is within the site."""
    state, home = request.app.state, f"{request.scope['root_path']}/"
    lifetime = state.config.login_lifetime
    secret = await run_in_threadpool(
        logins.begin, state.store, user, LoginKind.BROWSER, lifetime, credentials.address(request)
    )
    inside = _LOCAL.fullmatch(destination) and destination.startswith(home) and not _CLIMBS.match(destination)
    response = RedirectResponse(destination if inside else home, 303)
    set_cookie(request, response, credentials.COOKIE, secret, int(lifetime.total_seconds()))
    return response


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    secure = request.scope["scheme"] == "https" or request.app.state.config.secure_cookies
    path = request.scope["root_path"] or "/"
    response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax")
