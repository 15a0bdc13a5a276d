"""The routes with which staff sign in through an OpenID provider. They need no token."""

from functools import partial
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from swarm.server.access.openid import SESSION_SECONDS, OpenId
from swarm.server.bodies import json_response
from swarm.server.dependencies import CurrentService
from swarm.server.errors import HttpError, to_customer
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import OpenRoute
from swarm.server.service import Service
from swarm.support.background import in_thread
from swarm.support.errors import UsageError
from swarm.support.network import is_web_address

NO_STORE = {"cache-control": "no-store"}

router = APIRouter(prefix="/v1/sign-in", route_class=OpenRoute)


class SignInStart(BaseModel, extra="forbid"):
    redirect_uri: str = Field(max_length=2000)


class SignInFinish(BaseModel, extra="forbid"):
    attempt: str
    state: str
    code: str = Field(max_length=10_000)


@router.get("", responses=answers(shapes.SignInWays))
async def ways_to_sign_in(service: CurrentService) -> Response:
    """Says whether staff can sign in with OpenID Connect."""
    return json_response({"openid": service.access.openid is not None})


@router.post("/start", responses=answers(shapes.SignInAttempt, 404))
async def start_signing_in(request: Request, service: CurrentService, body: SignInStart) -> Response:
    """Keep `attempt`, and open `url`. The provider sends the browser to `redirect_uri`, with a code and a state."""
    openid = _openid(service)
    if not is_web_address(body.redirect_uri) or urlsplit(body.redirect_uri).netloc != request.headers["host"]:
        raise UsageError("redirect_uri must be a page of this server. A proxy has to pass the Host header on.")
    url, attempt = await in_thread(partial(openid.start, service.own_tokens, body.redirect_uri))
    return json_response({"url": url, "attempt": attempt}, headers=NO_STORE)


@router.post("/finish", responses=answers(shapes.Session, 404))
async def finish_signing_in(service: CurrentService, body: SignInFinish) -> Response:
    """Gives an operator's token, if the settings allow the account."""
    token = await in_thread(partial(_openid(service).finish, service.own_tokens, body.attempt, body.state, body.code))
    return json_response({"token": token, "expires_in": SESSION_SECONDS}, headers=NO_STORE)


def _openid(service: Service) -> OpenId:
    to_customer.set(True)  # Anyone can call these routes.
    if not service.access.openid:
        raise HttpError(404, "no_sign_in", "This server has no OpenID provider. It needs SWARM_OIDC_ISSUER for that.")
    return service.access.openid
