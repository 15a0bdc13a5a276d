"""The team's agent card. It says how to reach the team. A caller with a token also gets the agents' descriptions."""

from importlib.metadata import version
from typing import Any

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict

from swarm.documents.pictures import PICTURES
from swarm.documents.readers import MEDIA_TYPES
from swarm.graph.members.remote import EXTENSION
from swarm.server.service import Service
from swarm.support.install import PROJECT

VERSIONS = ("1.0", "0.3")
INPUT_MODES = (*MEDIA_TYPES.values(), "text/csv", "application/json", *PICTURES)


def card_of(service: Service, url: str, detailed: bool) -> dict[str, Any]:
    team = service.runtime.team
    general = f"The team {team.name}."
    described = {agent.name: agent.description for agent in team.agents} if detailed else {}
    card = types.AgentCard(
        name=team.name,
        description=" ".join(filter(None, [general, *described.values()])),
        version=version(PROJECT),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=one) for one in VERSIONS
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=INPUT_MODES,
        default_output_modes=["text/plain"],
        skills=[
            types.AgentSkill(id=name, name=name, description=description or name, tags=[team.name])
            for name, description in (described or {team.name: general}).items()
        ],
    )
    # The embedded model knows only its own team's edges, so a caller must not wait for it to hand back.
    if not service.runtime.only_embedded:
        card.capabilities.extensions.add(uri=EXTENSION, description="Hands the conversation back to the calling team.")
    if service.access.needs_token:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return agent_card_to_dict(card)
