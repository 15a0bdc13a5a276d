"""Starting and stopping the server."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable

import uvicorn
from uvicorn.server import HANDLED_SIGNALS

from swarm.server.app import create_app
from swarm.server.log_lines import flush_lines
from swarm.server.open_files import MOST_STREAMS
from swarm.server.service import Service
from swarm.server.upkeep import Upkeep, prepare
from swarm.support.background import new_loop
from swarm.support.errors import UsageError


class Server(uvicorn.Server):
    def __init__(self, service: Service, grace: float) -> None:
        config = uvicorn.Config(
            create_app(service),
            lifespan="off",
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(grace) + 10,
            limit_concurrency=service.turns.limit * 4 + 500 + MOST_STREAMS,
        )
        super().__init__(config)
        self._upkeep = Upkeep(service, grace)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        with self._upkeep:
            await super().serve(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(self._upkeep.drain(), super().shutdown(sockets))


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port.") from error
    # Accepted connections inherit this. Without it, a response's body waits until its headers are acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(service: Service, listener: socket.socket, grace: float, ready: Callable[[], None]) -> None:
    prepare(service)
    server = Server(service, grace)
    # Uvicorn raises the signal again once it has stopped. An orderly stop should exit with 0.
    for number in HANDLED_SIGNALS:  # On Windows these include SIGBREAK, which is how a worker is stopped.
        signal.signal(number, server.handle_exit)
    ready()
    if (streams := service.turns.live.most_streams) < MOST_STREAMS:
        advice = "For more, raise the hard limit (LimitNOFILE, ulimit -Hn) or lower --max-turns."
        logging.getLogger("uvicorn.error").warning("Open files suffice for only %d event streams. %s", streams, advice)
    new_loop().run_until_complete(server.serve([listener]))
    flush_lines()
