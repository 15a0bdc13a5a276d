"""The FastAPI application: its routers, and how it answers an exception."""

from functools import cache, partial

from fastapi import FastAPI, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from swarm.server.a2a import routes as a2a
from swarm.server.agui import run as agui
from swarm.server.api import (
    actions,
    channels,
    downloads,
    feedback,
    inbox,
    mailbox,
    sign_in,
    status,
    threads,
    users,
    visitors,
)
from swarm.server.console import routes as console
from swarm.server.dependencies import current_service
from swarm.server.errors import HttpError
from swarm.server.openai import completions, responses
from swarm.server.openapi import describe
from swarm.server.service import Service
from swarm.support.errors import SwarmError, UsageError
from swarm.support.files import setting


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        openapi_url=None,  # This also turns off Swagger and ReDoc, which load their scripts from a CDN.
        generate_unique_id_function=lambda route: route.name,
        telemetry={"exclude": lambda scope: True},  # FastAPI would export errors without redacting keys.
        exception_handlers={
            HttpError: _error_response,
            SwarmError: _error_response,
            RequestValidationError: _invalid,
            HTTPException: _no_route,
            Exception: _error_response,
        },
    )
    app.state.service = service
    app.state.description = cache(partial(describe, app, service.access.needs_token))
    for module in (
        completions,
        responses,
        agui,
        actions,
        mailbox,
        feedback,
        inbox,
        threads,
        users,
        visitors,
        sign_in,
        downloads,
        status,
        a2a,
        channels,
        console,
    ):
        app.include_router(module.router)
    if origins := service.access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["x-thread-id", "retry-after"],
        )
    if proxies := setting("SWARM_TRUSTED_PROXIES"):
        app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=proxies)
    return app


async def _error_response(request: Request, error: Exception) -> Response:
    http_error = HttpError.of(error)
    (await current_service(request)).monitor.errors.labels(http_error.code).inc()
    return http_error.response()


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """A parameter's description states its rule, so it serves as the message."""
    problem = error.errors()[0]
    source, *path = problem["loc"]
    name = ".".join(map(str, path)) or "The body"
    rules = {one.alias: one.field_info.description for one in get_flat_params(request.scope["route"].dependant)}
    rule = None if source == "body" else rules.get(name)
    return await _error_response(request, UsageError(rule or f"{name}: {problem['msg']}."))


async def _no_route(request: Request, error: HTTPException) -> Response:
    message = f"There is no {request.method} {request.scope['path']}."
    return HttpError(error.status_code, "unknown_url", message, dict(error.headers or {})).response()
