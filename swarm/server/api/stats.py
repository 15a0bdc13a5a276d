"""The routes from which operators read how the team is doing."""

from functools import partial

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.server.access import Caller
from swarm.server.openai.schema import json_response
from swarm.server.service import Service
from swarm.storage.stats import stats_of
from swarm.support.background import in_thread
from swarm.support.periods import seconds_in


def routes(service: Service) -> list[Route]:
    return [
        service.route("/metrics", partial(_metrics, service), staff=True),
        service.route("/v1/stats", partial(_stats, service), staff=True),
    ]


async def _metrics(service: Service, request: Request, caller: Caller) -> Response:
    return Response(await in_thread(service.monitor.exposition), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _stats(service: Service, request: Request, caller: Caller) -> Response:
    seconds = seconds_in(request.query_params.get("since", "7d"))
    return json_response(await in_thread(partial(stats_of, service.runtime.store.database, seconds)))
