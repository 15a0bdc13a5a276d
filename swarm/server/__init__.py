"""The team over HTTP. Each folder is a protocol, except `clients`, which the chat protocols share."""

from importlib.util import find_spec

from swarm.support.errors import UsageError
from swarm.support.install import extra_command

if not all(map(find_spec, ("fastapi", "uvicorn", "ag_ui", "prometheus_client", "jwt"))):
    raise UsageError(f"The server needs the server extra. Install it with: {extra_command('server')}")
