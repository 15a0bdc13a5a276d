"""The test MCP server on a port. It is forked, since importing the SDK takes longer than a test does."""

import multiprocessing
import os

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["mcp.server.mcpserver", "uvicorn"])


def serve_mcp(folder, transport, port):
    process = _FORKS.Process(target=_run, args=(folder, transport, port))
    process.start()
    return process


def _run(folder, transport, port):
    from tests.helpers.mcp_server import server  # Not at the top, since it configures logging.

    os.chdir(folder)
    server.run(transport, port=port)
