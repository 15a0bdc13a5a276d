"""What the tests of LangChain's clients share."""

import pytest

from swarm import Agent, Team, open_chat
from tests.models.providers.bedrock import Bedrock
from tests.models.providers.claude import Anthropic
from tests.models.providers.compatible import Azure, DeepSeek, Groq, Mistral
from tests.models.providers.conversation import Move
from tests.models.providers.gemini import Gemini
from tests.models.providers.ollama import Ollama

ALL = (Anthropic, Azure, Bedrock, DeepSeek, Gemini, Groq, Mistral, Ollama)
each_provider = pytest.mark.parametrize("kind", ALL)
HELLO = Move("Hello.")


def get_tool_choice() -> str:
    """Say which tool to buy."""
    return "A hammer."


def ask(service, text="Hi", *, limits=None, route_only=False, **settings):
    clerk = Agent("clerk", prompt="Help.", description="Helps.", tools=[get_tool_choice])
    front = Agent("front", prompt="Route.", description="Routes.", handoffs=["clerk"], route_only=True)
    model = {"name": service.model} | settings
    team = Team([front, clerk] if route_only else [clerk], model=model, limits=limits or {})
    with open_chat(team, db=":memory:", fast_routing=False) as chat:
        return chat.send(text)


def found(value, *names):
    """The values under these keys, at any depth."""
    if isinstance(value, list):
        return [one for item in value for one in found(item, *names)]
    if not isinstance(value, dict):
        return []
    return [value[name] for name in names if name in value] + found(list(value.values()), *names)
