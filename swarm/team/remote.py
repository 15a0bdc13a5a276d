"""Another service's agent as a member of a team. Nothing here needs the A2A SDK or the network."""

from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import urlsplit

from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.install import extra_command
from swarm.support.secrets import remember, remember_keys
from swarm.team.agent import Agent


@dataclass(frozen=True)
class Remote:
    """It stands where a compiled agent's graph does. `where` is its table in the team file."""

    url: str
    token_env: str | None
    where: str

    def require_sdk(self) -> None:
        if find_spec("a2a") is None:
            raise UsageError(f"{self.where}.a2a needs the a2a extra. Install it with: {extra_command('a2a')}")

    def token(self) -> str | None:
        if self.token_env is None:
            return None
        if not (token := setting(self.token_env)):
            raise UsageError(f"{self.where}.a2a_token_env names {self.token_env}, which is not set.")
        remember(token)
        if not (token.isascii() and token.isprintable()):
            raise UsageError(f"{self.token_env} holds a character that a bearer token cannot have.")
        return token


def remote_of(agent: Agent, where: str) -> Remote | None:
    if agent.a2a is None:
        if agent.a2a_token_env is not None:
            raise UsageError(f"{where}.a2a_token_env has no effect without a2a. Remove it.")
        return None
    for key in ("team", "graph", "human"):
        if getattr(agent, key):
            raise UsageError(f"{where} has both a2a and {key}. Keep one.")
    # Neither value is quoted in an error, since it may be a secret in the wrong place.
    if not _is_plain_url(agent.a2a):
        raise UsageError(
            f'{where}.a2a should be an http or https URL with no password or query, such as "https://agents.example". '
            "For a token, use a2a_token_env."
        )
    if agent.a2a_token_env is not None:
        if not agent.a2a_token_env.isidentifier():
            raise UsageError(f"{where}.a2a_token_env should be the name of an environment variable, not the token.")
        remember_keys(agent.a2a_token_env)
    return Remote(agent.a2a.rstrip("/"), agent.a2a_token_env, where)


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and "@" not in url.netloc and text.isprintable() and not set(text) & set(" ?#")
