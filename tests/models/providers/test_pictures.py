"""Pictures and PDFs in each provider's own form."""

import base64
import json

import pytest

from swarm import Agent, Team, open_chat
from tests.helpers.sample_files import b64, pdf, png
from tests.models.providers.bedrock import Bedrock
from tests.models.providers.claude import Anthropic
from tests.models.providers.clients import ALL, HELLO, found
from tests.models.providers.compatible import Azure, AzureResponses
from tests.models.providers.conversation import Move
from tests.models.providers.gemini import Gemini

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def chart() -> bytes:
    """Draw."""
    return png(1)


def times_sent(data, request):
    forms = {b64(data), base64.urlsafe_b64encode(data).decode()}
    return sum(json.dumps(request).count(form) for form in forms)


@pytest.mark.parametrize("kind", [*ALL, AzureResponses])
def test_each_client_is_given_the_files_that_it_takes(serve, kind):
    service, document = serve(kind, Move(tool="chart", arguments={}), HELLO), pdf("Thirty days")
    team = Team([Agent("clerk", prompt="Help.", tools=[chart])], model=service.model)
    with open_chat(team, db=":memory:") as chat:
        turn = chat.send("Look", attach=[png(), ("my terms.pdf", document)])
    takes_pdf, last = kind in (Anthropic, Azure, AzureResponses, Bedrock, Gemini), service.requests[-1]
    assert (turn.reply, len(turn.notices)) == ("Hello.", not takes_pdf)
    assert len(service.complaints) == (kind is AzureResponses)  # by which the client learns to change API
    assert [times_sent(data, last) for data in (png(), png(1), document)] == [1, 1, takes_pdf]
    assert "> Thirty days" in json.dumps(last)
    if kind is Bedrock:
        assert [one["name"] for one in found(last, "document")] == ["document-1-2"]
