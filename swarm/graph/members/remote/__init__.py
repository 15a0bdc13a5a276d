"""Another service's agent as a member of a team. Nothing here needs the A2A SDK or the network."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.install import extra_command
from swarm.support.secrets import remember, remember_keys
from swarm.team.agent import Agent
from swarm.team.kind import HOOK_KEYS, MODEL_KEYS, Kind

# The A2A extension's URI, which is also its key in the metadata of a message or a task.
EXTENSION = "urn:ringswarm:a2a:handoffs:1"


class Remote(Kind):
    noun = "a remote agent"
    refused_keys = (*MODEL_KEYS, *HOOK_KEYS, "timeouts")
    under_single = "refused"

    def __init__(self, agent: Agent, folder: Path, where: str) -> None:
        super().__init__(agent, folder, where)
        url = agent.a2a or ""
        self.url, self.token_env, self.where = url.rstrip("/"), agent.a2a_token_env, where
        # Neither value is quoted in an error, since it may be a secret in the wrong place.
        if not _is_plain_url(url):
            raise UsageError(
                f"{where}.a2a should be an http or https URL with no password or query, "
                'such as "https://agents.example". For a token, use a2a_token_env.'
            )
        if agent.a2a_token_env is not None:
            if not agent.a2a_token_env.isidentifier():
                raise UsageError(f"{where}.a2a_token_env should be the name of an environment variable, not the token.")
            remember_keys(agent.a2a_token_env)

    def step(self) -> Any:
        from swarm.graph.members.remote.step import RemoteStep

        return RemoteStep

    def keeps_thread(self, origin: str | None) -> bool:
        """Only a peer that speaks our extension is able to hand the thread back later."""
        return origin == EXTENSION

    def require_setup(self, with_keys: bool) -> None:
        if find_spec("a2a") is None:
            raise UsageError(f"{self.where}.a2a needs the a2a extra. Install it with: {extra_command('a2a')}")
        if with_keys:
            self.token()

    def token(self) -> str | None:
        if self.token_env is None:
            return None
        if not (token := setting(self.token_env)):
            raise UsageError(f"{self.where}.a2a_token_env names {self.token_env}, which is not set.")
        remember(token)
        if not (token.isascii() and token.isprintable()):
            raise UsageError(f"{self.token_env} holds a character that a bearer token cannot have.")
        return token


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and "@" not in url.netloc and text.isprintable() and not set(text) & set(" ?#")
