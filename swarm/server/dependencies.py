"""What a route can ask FastAPI for: the service, the caller, and the parameters that several routes share."""

from typing import Annotated, Literal

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer

from swarm.server.access.caller import Caller, Role
from swarm.server.errors import to_customer
from swarm.server.service import Service
from swarm.support.errors import Forbidden

THREAD = "/v1/threads/{thread:path}"


async def current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


class _Bearer(HTTPBearer):
    """The one place where a request gets its caller. The base class declares the token to OpenAPI."""

    async def __call__(  # type: ignore[override]
        self, request: Request, x_operator: Annotated[str | None, Header()] = None
    ) -> Caller:
        service, authorization = await current_service(request), request.headers.get("authorization", "")
        to_customer.set(True)  # until the caller is known to be something else
        caller = await service.access.caller(authorization, x_operator, service.own_tokens)
        to_customer.set(caller.role == "customer")
        return caller


current_caller = _Bearer(scheme_name="bearer")
CurrentService = Annotated[Service, Depends(current_service)]
CurrentCaller = Annotated[Caller, Depends(current_caller)]


async def current_operator(caller: CurrentCaller) -> Caller:
    return caller.as_operator()


async def current_back_end(caller: CurrentCaller) -> Caller:
    """A back end, or staff."""
    if caller.customer:
        raise Forbidden("A customer cannot do that. It needs a back end's token, one of SWARM_TOKEN.")
    return caller


async def _view(
    caller: CurrentCaller,
    view: Annotated[
        Literal["user", "customer"] | None, Query(alias="as", description='"as" can only be "user" or "customer".')
    ] = None,
) -> Role:
    """With `as=user`, an operator is shown what a back end with the same token would be."""
    if caller.customer or view == "customer":
        return "customer"
    return "back_end" if view else caller.role


CurrentOperator = Annotated[Caller, Depends(current_operator)]
CurrentBackEnd = Annotated[Caller, Depends(current_back_end)]
View = Annotated[Role, Depends(_view)]
IdempotencyKey = Annotated[str | None, Header(alias="idempotency-key")]
