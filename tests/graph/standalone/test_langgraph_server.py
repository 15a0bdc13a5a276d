"""The team under LangGraph's own server."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
from langgraph_sdk import get_sync_client

from tests.helpers.common import until
from tests.helpers.postgres import free_port
from tests.helpers.provider import hand, tool

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.runtime


@pytest.fixture
def client(provider, tmp_path):
    for name in ("langgraph.json", "langgraph_app.py"):
        shutil.copy(ROOT / name, tmp_path)
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1", "LANGSMITH_TRACING": "false"}
    url = f"http://127.0.0.1:{free_port()}"
    command = ["langgraph", "dev", "--no-browser", "--no-reload", "--port", url.rpartition(":")[2]]

    def up():
        assert server.poll() is None, Path("log").read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/ok").is_success

    with (
        Path("log").open("w") as log,
        subprocess.Popen(command, env=os.environ | quiet, stdout=log, stderr=log) as server,
    ):
        try:
            until(up)
            yield get_sync_client(url=url, api_key=None)
        finally:
            server.kill()


def test_a_thread_hands_off_pauses_streams_and_goes_on(client, provider, effects):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9), "It is sent."])
    thread = client.threads.create()["thread_id"]
    paused = client.runs.wait(thread, "swarm", input={"messages": [{"role": "user", "content": "Send 9"}]})
    [call] = paused["__interrupt__"][0]["value"]["pending"]
    assert (call["arguments"], effects()) == ({"euros": 9}, [])
    parts = client.runs.stream(thread, "swarm", command={"resume": {call["id"]: True}}, stream_mode="messages-tuple")
    said = [part.data[0]["content"] for part in parts if part.event == "messages" and part.data[0]["type"] != "tool"]
    assert ("".join(said), effects()) == ("It is sent.", ["send_abroad 9"])
    state = client.runs.wait(thread, "swarm", input={"messages": [{"role": "user", "content": "Thanks"}]})
    assert (state["active_agent"], state["messages"][-1]["content"]) == ("money", "money speaking")
    [assistant] = client.assistants.search()
    assert "money" in [node["id"] for node in client.assistants.get_graph(assistant["assistant_id"])["nodes"]]
    assert "messages" in client.assistants.get_schemas(assistant["assistant_id"])["input_schema"]["properties"]
