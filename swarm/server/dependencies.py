"""What a route can ask FastAPI for: the service, the caller, and the parameters that several routes share."""

from typing import Annotated, Literal

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer

from swarm.server.access import Caller
from swarm.server.service import Service

THREAD = "/v1/threads/{thread:path}"


async def current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


class _Bearer(HTTPBearer):
    """The one place where a request gets its caller. The base class declares the token to OpenAPI."""

    async def __call__(  # type: ignore[override]
        self, request: Request, x_operator: Annotated[str | None, Header()] = None
    ) -> Caller:
        return (await current_service(request)).access.caller(request.headers.get("authorization", ""), x_operator)


current_caller = _Bearer(scheme_name="bearer")
CurrentService = Annotated[Service, Depends(current_service)]
CurrentCaller = Annotated[Caller, Depends(current_caller)]


async def current_operator(caller: CurrentCaller) -> Caller:
    return caller.as_operator()


async def _staff_view(
    caller: CurrentCaller,
    view: Annotated[Literal["user"] | None, Query(alias="as", description='"as" can only be "user".')] = None,
) -> bool:
    """With `as=user`, an operator is shown what a back end with the same token would be."""
    return bool(caller.operator) and view is None


CurrentOperator = Annotated[Caller, Depends(current_operator)]
StaffView = Annotated[bool, Depends(_staff_view)]
IdempotencyKey = Annotated[str | None, Header(alias="idempotency-key")]
