"""`/auth/token`, where Airflow 3's clients log in."""

from typing import Annotated

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from tradewind.model.access import LoginKind
from tradewind.model.errors import UserError
from tradewind.service import logins
from tradewind.web.auth import credentials
from tradewind.web.guard import LOGGED_IN, PUBLIC, Caller

router = APIRouter(prefix="/auth/token", tags=["Login"], max_body_size=credentials.MAX_BODY)


class LoginBody(BaseModel):
    username: str
    password: str


class LoginResponse(BaseModel):
    access_token: str


@router.post("", status_code=201, dependencies=[PUBLIC])
async def create_token(request: Request, body: LoginBody) -> LoginResponse:
    """Exchange a username and password for a token, to send as `Authorization: Bearer`."""
    user = await credentials.check_password(request, body.username, body.password)
    state, address = request.app.state, credentials.address(request)
    secret = await run_in_threadpool(
        logins.begin, state.store, user, LoginKind.TOKEN, state.config.token_lifetime, address
    )
    return LoginResponse(access_token=secret)


@router.delete("", status_code=204)
def revoke_token(caller: Annotated[Caller, LOGGED_IN]) -> None:
    """Revoke the token that this request carries."""
    if caller.login is None:
        raise UserError("This request carries no token to revoke. Send it as Authorization: Bearer.")
    logins.end(caller.store, caller.login)
