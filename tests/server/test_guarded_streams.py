"""Every protocol streams a reply past `redact`, and none shows what it removes."""

# ruff: noqa: F811

import json

import httpx2
import pytest

from tests.helpers.front_desk import ANN, done, replica  # noqa: F401
from tests.helpers.provider import Answer
from tests.helpers.rig import solo

HI = [{"id": "m", "role": "user", "content": "Hi"}]
MESSAGE = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
REQUESTS = {
    "/chat/completions": {"model": "swarm", "messages": HI, "stream": True},
    "/responses": {"model": "swarm", "input": "Hi", "stream": True},
    "/agui": {"threadId": "t", "runId": "r", "messages": HI},
    "/a2a": {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": MESSAGE}},
}


@pytest.mark.parametrize("path", REQUESTS)
def test_the_start_of_a_reply_comes_as_a_piece_of_its_own(replica, provider, path):
    provider.script(clerk=[Answer("Write to 4111 1111 1111 1111 or ann@example.org today.", pace=0.05)])
    server = replica(solo(guardrails={"output": ["redact"]}))
    headers = {"authorization": f"Bearer {ANN}", "a2a-version": "1.0"}
    sent = httpx2.post(server.url + path, json=REQUESTS[path], headers=headers, timeout=60).text
    pieces = [json.dumps(json.loads(line[6:])) for line in sent.splitlines() if line.startswith("data: {")]
    assert "today." not in next(piece for piece in pieces if "Write" in piece)
    assert "[card number]" in sent and "4111 " not in sent and "ann@" not in sent
