"""AG-UI, on the wire and through the real client."""

# ruff: noqa: F811

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers.front_desk import ANN, BOB, STAFF_WILL_ANSWER, STAFF_WILL_DECIDE, done, replica  # noqa: F401
from tests.helpers.provider import Answer, delta, hand, refuse, tool


class Client:
    def __init__(self, server):
        self.server, self.messages = server, []

    def run(self, text=None, *resume):
        """Returns the run's texts. `end` is its last event."""
        if text:
            self.messages.append({"id": f"m{len(self.messages)}", "role": "user", "content": text})
        body = {"threadId": "t", "runId": "r", "messages": self.messages, "resume": list(resume)}
        lines = self.server.post("/agui", body).text.splitlines()
        self.events = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
        self.types, self.end, said = [event["type"] for event in self.events], self.events[-1], {}
        for event in (event for event in self.events if event["type"] == "TEXT_MESSAGE_CONTENT"):
            said[event["messageId"]] = said.get(event["messageId"], "") + event["delta"]
        self.messages += [{"id": name, "role": "assistant", "content": text} for name, text in said.items()]
        return list(said.values())

    @property
    def interrupts(self):
        return self.end["outcome"]["interrupts"]


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def test_a_resume_must_cover_every_interrupt_and_takes_effect_once(replica, provider, done):
    client = Client(replica())
    provider.script(front=[hand("money")], money=[[tool("pay", euros=1), tool("pay", euros=2)], "Paid one."])
    client.run("Pay both")
    one, two = client.interrupts
    assert (one["reason"], one["message"]) == ("tool_call", 'pay {"euros":1}')
    assert [event["toolCallId"] for event in client.events if event["type"] == "TOOL_CALL_START"] == [
        one["toolCallId"],
        two["toolCallId"],
    ]
    yes, cancel = resolved(one, {"approved": True, "editedArgs": {"euros": 5}}), {"interruptId": two["id"]}
    cancel["status"] = "cancelled"
    for wrong in ([yes], [resolved(one, "yes"), cancel], [yes, cancel, resolved({"id": "other"}, True)]):
        client.run(None, *wrong)
        assert (client.types, done) == (["RUN_STARTED", "RUN_ERROR"], [])
    client.server = replica()
    assert client.run(None, yes, cancel) == ["Paid one."]
    assert (client.types.count("TOOL_CALL_RESULT"), client.types.count("TOOL_CALL_START")) == (2, 0)
    assert (client.run(None, cancel, yes), client.end["outcome"], done) == ([], {"type": "success"}, ["pay 5"])
    client.run(None, yes, resolved(two, {"approved": True}))
    assert (client.end["code"], done) == ("thread_moved_on", ["pay 5"])


def test_a_message_during_a_pause_is_refused_and_then_served_after_the_resume(replica, provider, done):
    client = Client(replica())
    provider.script(front=[tool("seat"), tool("seat"), "Seated.", "You are welcome."])
    client.run("Two seats")
    [question] = client.interrupts
    assert (question["reason"], question["message"]) == ("input_required", "Which seat?")
    client.run(None, resolved(question, "12A"))
    [question] = client.interrupts
    assert (client.run("Thanks"), client.end["type"]) == ([], "RUN_ERROR")
    assert client.run(None, {"interruptId": question["id"], "status": "cancelled"}) == ["Seated.", "You are welcome."]
    assert done == ["seat 12A", "seat None"]


def test_waits_for_staff_are_plain_words_and_a_run_fetches_their_replies(replica, provider, done):
    server = replica()
    client, chat = Client(server), server.runtime.chat("t")
    provider.script(front=[hand("bank")], bank=[tool("wire", euros=9), "Not sent."])
    assert (client.run("Send it"), client.end["outcome"]) == ([STAFF_WILL_DECIDE], {"type": "success"})
    seen, [call] = client.events, chat.pending
    client.run(None, resolved(call, {"approved": True}))
    assert (client.end["type"], done) == ("RUN_ERROR", [])
    chat.finish(decisions={call["id"]: "Fraud"}, operator="ida")
    assert client.run() == ["Not sent."]
    assert not any(word in json.dumps(seen + client.events) for word in ("wire", "euros", "Fraud"))
    chat.take_over(operator="ida")
    chat.reply("Ida here.", operator="ida")
    assert (client.run("Why?"), client.run()) == (["Ida here.", STAFF_WILL_ANSWER], [])


def test_a_failed_run_is_carried_on_and_another_token_finds_no_thread(replica, provider):
    client = Client(replica())
    provider.script(front=[refuse(400, "No"), "Hello."])
    assert (client.run("Hi"), client.end["code"]) == ([], "turn_failed")
    assert (client.run(), client.server.said("t")) == (["Hello."], ["Hi", "Hello."])
    body = {"threadId": "t", "runId": "r", "messages": client.messages}
    assert client.server.post("/agui", body, BOB).status_code == 404
    assert client.server.post("/agui", {"threadId": "t"}).status_code == 400


SCRIPT = """
import { HttpAgent } from "@ag-ui/client";

const [url, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId: "t", headers: { Authorization: `Bearer ${token}` } });
const asked = [];
const say = (content) => {
  agent.addMessage({ id: content, role: "user", content });
  return agent.runAgent();
};
const answer = async (payload) => {
  const [{ id, reason, message }] = agent.pendingInterrupts;
  asked.push([reason, message]);
  const resume = [{ interruptId: id, status: "resolved", payload }];
  await agent.runAgent({ resume });
  await agent.runAgent({ resume });
};
await say("A seat");
await answer("12A");
await say("Pay 9");
await answer({ approved: true });
const told = agent.messages.map((one) => [one.role, one.content || one.toolCalls[0].function.name]);
console.log(JSON.stringify({ asked, told }));
"""


@pytest.mark.installs
def test_the_real_client_answers_a_question_and_an_approval(replica, provider, done):
    if not (npm := shutil.which("npm")):
        assert not os.environ.get("CI"), "CI must install npm"
        pytest.skip("npm is not installed")
    Path("package.json").write_text("{}")
    Path("talk.mjs").write_text(SCRIPT)
    quietly = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
    subprocess.run([npm, "install", *quietly, "@ag-ui/client@^1.0.5"], check=True, timeout=600)
    provider.script(
        front=[tool("seat"), Answer(chunks=[delta(content="Half")], finish=None), "Seated.", hand("money")],
        money=[tool("pay", euros=9), "Paid in full."],
    )
    ran = subprocess.run(
        ["node", "talk.mjs", f"{replica().url}/agui", ANN], capture_output=True, text=True, timeout=300
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout) == {
        "asked": [["input_required", "Which seat?"], ["tool_call", 'pay {"euros":9}']],
        "told": [
            ["user", "A seat"],
            ["assistant", "seat"],
            ["tool", "seated"],
            ["assistant", "Half\n\n[That reply broke off. It starts again.]"],
            ["assistant", "Seated."],
            ["user", "Pay 9"],
            ["assistant", "pay"],
            ["tool", "paid"],
            ["assistant", "Paid in full."],
        ],
    }
    assert done == ["seat 12A", "pay 9"]
