"""/openapi.json is true: real answers fit it, and so do the answers to requests that are generated from it."""

import os
import subprocess
import sys

import jsonschema
import pytest

from swarm import Agent, Team
from tests.helpers.customers import SETTINGS, SHOP, signed
from tests.helpers.provider import hand, tool
from tests.helpers.rig import agent
from tests.helpers.serving import KIM, Replica

CALLERS = {"back_end": SHOP, "operator": KIM, "customer": signed("ada", exp=2**32)}
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
# A stream that follows a thread never ends. The ids lead the requests to a thread that exists.
CONFIGURATION = """
[[operations]]
include-path-regex = "/events$"
parameters = { follow = "false" }

[dictionaries.threads]
values = ["t", "waiting"]

[parameters]
"path.thread" = { dictionary = "threads", probability = 0.7 }
"""


def pay(euros: int) -> str:
    """Pay."""
    return "paid"


@pytest.fixture
def server(provider):
    """Ada's thread "t" waits for her approval, and "waiting" waits for staff."""
    clerk = agent("clerk", tools=[pay], approve=["pay"], show=["pay"], memory=True, handoffs=["staff"])
    server = Replica(Team([clerk, Agent("staff", description="A person.", human=True)]), tokens=SETTINGS, public=True)
    provider.script(clerk=[tool("remember", fact="Likes tea"), tool("pay", euros=9), hand("staff")])
    server.act("messages", CALLERS["customer"], text="Pay", attachments=[{"name": "a.txt", "data": "SGk="}])
    server.act("messages", CALLERS["customer"], "waiting", text="A person, please")
    server.post("threads/t/notify", SHOP, 202, text="Later", after=600)
    yield server
    server.stop()


def test_every_route_declares_its_answer_and_real_answers_fit(server):
    document = server.client.get("/openapi.json").json()
    operations = {(method, path): one for path, methods in document["paths"].items() for method, one in methods.items()}
    successes = {name: (min(one["responses"]), one["responses"]) for name, one in operations.items()}
    assert [name for name, (status, by) in successes.items() if status != "204" and not by[status].get("content")] == []
    assert len({one["operationId"] for one in operations.values()}) == len(operations)

    def check(method, path, token, body=None):
        headers, query = {"authorization": f"Bearer {token}"}, "?user=ada&follow=false"
        reply = server.client.request(method, path.format(thread="t", user="ada") + query, json=body, headers=headers)
        answer = operations[method, path]["responses"][str(reply.status_code)]["content"]["application/json"]
        jsonschema.validate(reply.json(), answer["schema"] | {"components": document["components"]})
        return reply.status_code

    reads = [path for method, path in operations if method == "get" and path.startswith("/v1/")]
    reads = [path for path in reads if "{" not in path.replace("{thread}", "")]
    for action, body in (
        ("finish", {"approve": True}),
        ("notes", {"text": "Seen"}),
        ("fork", {}),
        ("labels", {"good": True}),
    ):
        statuses = {check("get", path, token) for path in reads for token in CALLERS.values()}
        assert (statuses, check("post", f"/v1/threads/{{thread}}/{action}", KIM, body)) == ({200, 403}, 200)
    assert check("post", "/v1/responses", SHOP, {"input": "Hi"}) == check("delete", "/v1/users/{user}", KIM) == 200


@pytest.mark.slow
@pytest.mark.parametrize("caller", CALLERS)
def test_generated_requests_get_the_answers_that_are_described(server, caller, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    url, examples = str(server.client.base_url), os.environ.get("SCHEMATHESIS_EXAMPLES", "8")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--url", url, "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {CALLERS[caller]}", "--phases", "fuzzing", "--seed", "1"]
    command += ["--max-examples", examples, "--no-shrink", "--suppress-health-check", "all"]
    # Deleting comes last, so that the other requests find the threads.
    for methods in ("--exclude-method", "--include-method"):
        run = subprocess.run([*command, methods, "DELETE"], cwd=tmp_path, capture_output=True, text=True, timeout=900)
        print(run.stdout)
        assert run.returncode == 0, run.stderr


def test_extreme_values_in_a_thread_that_exists_are_no_error_of_the_servers(server):
    tries = [("fork", "at", {}), ("labels", "turn", {"good": True}), ("feedback", "turn", {"good": True})]
    tries += [(action, "after", {"text": "Hi"}) for action in ("notify", "reply", "messages")]
    bodies = [(action, body | {name: number}) for action, name, body in tries for number in (10**400, -(10**400))]
    bodies += [("notify", {"text": "Hi", "after": 1e308}), ("cancel-timer", {"id": "\0"}), ("notes", {"text": "\0"})]
    replies = [
        (action, server.ask("POST", f"threads/waiting/{action}", token, body).status_code)
        for action, body in bodies
        for token in (SHOP, KIM)
    ]
    assert [reply for reply in replies if reply[1] >= 500] == []
