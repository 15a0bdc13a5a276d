"""`build_graph` on a real Redis, as docs/guides/run/langgraph.md shows it."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest
from langgraph.types import Command

from swarm import Agent, Team, Thread, build_graph
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.common import until
from tests.helpers.postgres import free_port


@pytest.fixture
def redis(tmp_path):
    if not shutil.which("redis-server"):
        assert not os.environ.get("CI"), "CI must install Redis"
        pytest.skip("Redis is not installed: there is no redis-server on PATH")
    import valkey

    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]

    def up():
        assert server.poll() is None
        with suppress(valkey.ConnectionError), valkey.Valkey("127.0.0.1", port) as client:
            return client.ping()

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            until(up)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def test_a_handoff_and_a_pause_outlive_the_graph_that_made_them(redis):
    from langgraph_checkpoint_aws import ValkeySaver

    refunded = []

    def refund(order: int, thread: Thread) -> str:
        """Refund an order."""
        refunded.append((order, thread.values["customer"]))
        return "Done."

    team = Team([Agent("triage", handoffs=["billing"]), Agent("billing", tools=[refund], approve=["refund"])])

    def invoke(given, **script):
        """With a new connection, graph and model, as another process would."""
        model = ScriptedModel(**script)
        with ValkeySaver.from_conn_string(redis) as saver:
            graph = build_graph(team, model=model).compile(checkpointer=saver)
            return graph.invoke(given, {"configurable": {"thread_id": "1"}}), model

    first = {"messages": [("user", "Refund 7")], "values": {"customer": "c-12"}}
    paused, _ = invoke(first, triage=[transfer("billing")], billing=[call("refund", order=7)])
    [pending] = paused["__interrupt__"][0].value["pending"]
    assert (pending["tool"], refunded) == ("refund", [])

    state, _ = invoke(Command(resume={pending["id"]: True}), billing=["Refunded."])
    assert (state["messages"][-1].content, refunded) == ("Refunded.", [(7, "c-12")])

    state, model = invoke({"messages": [("user", "Thanks")]}, billing=["Welcome."])
    assert (state["active_agent"], state["messages"][-1].content) == ("billing", "Welcome.")
    assert "Refund 7" in model.requests[0].text
