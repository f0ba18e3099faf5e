"""Reading a request's credentials."""

from base64 import b64decode

from fastapi import HTTPException, Request

from tradewind.model.access import User
from tradewind.web.auth.identities import Identities, Identity

COOKIE = "tradewind_login"
MAX_BODY = 2**16  # for the routes that take a password, which anyone can call

_WRONG = "The username or the password is wrong."


def address(request: Request) -> str:
    return request.client.host if request.client else ""


async def check_password(request: Request, username: str, password: str) -> User:
    identities: Identities = request.app.state.identities
    if identity := await identities.with_password(username, password, address(request)):
        return identity.user
    raise HTTPException(401, _WRONG)


async def identify(request: Request) -> Identity:
    """Raises 401 unless the request says who it is from, and proves it."""
    state = request.app.state
    identities: Identities = state.identities
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    scheme, given = scheme.lower(), given.strip()
    if not scheme:
        secret = request.cookies.get(COOKIE)
        identity = await identities.with_secret(secret) if secret else None
        fault = "Log in, or send a username and password, or a token from /auth/token."
    elif scheme not in state.config.schemes:
        identity, fault = None, "This kind of Authorization header is not accepted. See [api] auth_backends."
    elif scheme == "bearer":
        identity, fault = await identities.with_secret(given), "The token is unknown, expired or revoked."
    else:
        pair = _basic(given)
        identity = await identities.with_password(*pair, address(request)) if pair else None
        fault = _WRONG
    if identity:
        return identity
    # A Basic challenge makes a browser open a dialog over the page, and remember the answer past a logout.
    basic = "basic" in state.config.schemes and "sec-fetch-site" not in request.headers
    raise HTTPException(
        401, fault, {"WWW-Authenticate": 'Basic realm="Tradewind", charset="UTF-8"' if basic else "Bearer"}
    )


def _basic(given: str) -> tuple[str, str] | None:
    try:
        raw = b64decode(given, validate=True)
    except ValueError:
        return None
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("latin-1")  # what requests and urllib3, and so Airflow's clients, send
    username, _, password = text.partition(":")
    return username, password
