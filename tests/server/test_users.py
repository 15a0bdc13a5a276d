"""A thread's user on the server and on the command line, and erasing what is kept of them."""

import json
import os
from pathlib import Path
from urllib.parse import quote

import pytest

from swarm import Agent, Runtime, Team
from swarm.server.access.caller import Caller
from swarm.server.access.ownership import chat_for
from swarm.support.errors import Forbidden
from tests.helpers.provider import hand, tool
from tests.helpers.serving import ANN, BOB, KIM, Replica

TEAM = """
[agents.desk]
prompt = "<desk>"
memory = true
handoffs = ["staff"]

[agents.staff]
description = "A person."
human = true
"""


def keeps_what_it_is_told(seen):
    if seen.last["role"] == "user" and "Keep: " in str(seen.last["content"]):
        return tool("remember", fact=str(seen.last["content"]).rpartition("Keep: ")[2].splitlines()[0])


@pytest.fixture
def team(provider):
    Path("team.toml").write_text(TEAM)
    os.environ["SWARM_TEAM"] = "team.toml"
    provider.rule = keeps_what_it_is_told


@pytest.fixture
def server(provider):
    started = []
    yield lambda: started.append(Replica()) or started[-1]
    for one in started:
        one.stop()


def say(server, text, user, thread=None, token=ANN, status=200):
    headers, messages = {"x-thread-id": thread} if thread else {}, [{"role": "user", "content": text}]
    return server.post("chat/completions", token, status, headers, messages=messages, user=user)


def facts(server, user, token=ANN, query=""):
    return [one["fact"] for one in server.get(f"memories?user={quote(user)}{query}", token)["data"]]


def delete(server, path, token=ANN, status=200):
    reply = server.ask("DELETE", path, token)
    assert reply.status_code == status, reply.text
    return reply.json()


def test_every_protocol_names_a_user_whose_facts_stay_within_the_token(team, server, provider):
    server, ada = server(), "ada/memories"
    say(server, "Keep: one", ada)
    say(server, "Keep: two", ada, "t")
    server.post("responses", input="Keep: three", user=ada)
    run = {"threadId": "g", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Keep: four"}]}
    assert "RUN_FINISHED" in server.ask("POST", "agui", ANN, run | {"forwardedProps": {"user": ada}}).text
    server.act("messages", thread="c", text="Keep: five", user=ada)
    server.post("responses", headers={"x-openwebui-user-id": ada}, input="Keep: six")
    say(server, "Keep: of the other token", ada, token=BOB)
    assert facts(server, ada) == ["one", "two", "three", "four", "five", "six"]
    assert (len(facts(server, ada, KIM)), facts(server, ada, KIM, "&as=user")) == (7, [])
    for user, token, knows in ((ada, ANN, True), (ada, BOB, False), ("ada", ANN, False), (None, ANN, False)):
        say(server, "Hello", user, token=token)
        assert ("three" in provider.requests[-1].text) == knows
    assert say(server, "Hello", "bo", "t", status=403)["error"]["code"] == "other_user"
    say(server, "Hello", " odd ", status=400)

    first = server.get(f"memories?user={ada}")["data"][0]
    assert first["turn"] is None
    delete(server, f"memories/{first['id']}?user={ada}", BOB, 404)
    delete(server, f"memories/?user={ada}", status=404)
    assert delete(server, f"memories/{first['id']}?user={ada}") == {"facts": 1}
    assert len(server.get(f"threads?user={ada}")["data"]) == 5
    assert delete(server, f"users/{ada}") == {"threads": 5, "facts": 5, "items": 0}
    assert (server.get("threads")["data"], facts(server, ada, KIM)) == ([], ["of the other token"])
    assert delete(server, f"memories?user={ada}", KIM) == {"facts": 1}


def test_only_an_operator_erases_a_user_who_waits_for_staff(team, server, provider):
    server = server()
    provider.script(desk=[hand("staff")])
    say(server, "A person, please", "ada", "t")
    delete(server, "users/ada", status=403)
    assert delete(server, "users/ada", KIM)["threads"] == 1


def test_a_thread_has_one_user_in_a_team_without_memory_too(server):
    server, body = server(), {"messages": [{"role": "user", "content": "Hello"}]}
    statuses = [
        server.ask("POST", "chat/completions", ANN, body | {"user": user}, {"x-thread-id": "t"}).status_code
        for user in ("ada", "bo", "", " odd\n", "x" * 500, 7, {"id": "ada"}, None)
    ]
    assert statuses == [200, 403, 200, 400, 400, 400, 400, 200]
    assert server.post("threads/t/messages", ANN, 403, text="Hello", user="bo")["error"]["code"] == "other_user"
    assert [(row["user"], row["turns"]) for row in server.get("threads")["data"]] == [("ada", 3)]


def test_two_first_requests_with_different_users_clash(provider):
    with Runtime(Team([Agent("desk")]), db=":memory:") as runtime:
        first, second = (chat_for(runtime, "t", Caller("a token"), None, user) for user in ("ada", "bo"))
        first.send("Hello")
        with pytest.raises(Forbidden):
            second.send("Hello too")
        assert [(row["user"], row["turns"]) for row in runtime.threads()] == [("ada", 1)]


def test_a_token_erases_an_operators_forks_of_its_own_user_only(team, server):
    server = server()
    forks = {}
    for token, thread in ((ANN, "t"), (BOB, "u")):
        say(server, "Hello", "ada", thread, token)
        forks[token] = server.post(f"threads/{thread}/fork", KIM)["thread_id"]
    assert delete(server, "users/ada")["threads"] == 2
    server.get(f"threads/{forks[ANN]}", KIM, 404)
    assert server.get(f"threads/{forks[BOB]}", KIM)["turns"] == 1


def test_a_pipe_keeps_its_user_and_never_enters_another_s_thread(team, swarm):
    with Runtime() as runtime:
        runtime.chat("mine", user="ada").send("Keep: likes tea")
        runtime.chat("theirs", user="bo").send("Keep: likes rum")
        [tea] = runtime.memories("ada")
        lines = ["/history", "/resume theirs", "/new n", "Keep: is tall", "/fork f", "/reload", f"/forget {tea['id']}"]
        done = swarm("--continue", "--user", "ada", stdin="\n".join([*lines, "/memories", "/threads"]), code=2)
        assert 'The thread "theirs" belongs to another user' in done.stderr
        assert "likes tea" in done.stdout and "n, turn 1" in done.stdout and "rum" not in done.stdout
        assert {row["thread_id"] for row in runtime.threads() if row["user"] == "ada"} == {"mine", "n", "f"}
        assert [one["fact"] for one in runtime.memories("ada")] == ["is tall"]
    nobody = swarm("--continue", stdin="/memories", code=2).stderr
    assert "no thread to continue" in nobody and "remembers nothing" in nobody and "no memories" in nobody


def test_the_commands_list_forget_and_erase(team, swarm):
    with Runtime() as runtime:
        runtime.chat("a", user="ada").send("Keep: likes tea")
        runtime.chat("b", user="ada", owner="a token").send("Keep: is tall")
        runtime.chat("c", user="bo").send("Keep: likes rum")
        tea, _ = swarm.json("memory", "list", "--user", "ada")
        assert "--all" in swarm("memory", "forget", "--user", "ada", code=2).stderr
        assert "Forgot 1 fact" in swarm("memory", "forget", "--user", "ada", tea["id"]).stderr
        assert "--yes" in swarm("erase", "--user", "ada", code=2).stderr
        gone = json.loads(swarm("erase", "--user", "ada", "--yes", "--json").stdout)
        assert gone == {"threads": 2, "facts": 1, "items": 0}
        assert ([row["thread_id"] for row in runtime.threads()], len(runtime.memories("bo"))) == (["c"], 1)
