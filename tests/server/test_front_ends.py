"""Chat front ends that know nothing of threads, and the Responses API, through the real OpenAI client."""

# ruff: noqa: F811

import json
import threading
from typing import Literal

import openai
import pytest
from pydantic import BaseModel

from swarm import Agent, SwarmError, Team, open_chat
from swarm.server.clients import streaming
from tests.helpers.front_desk import BOB, STAFF_WILL_ANSWER, STAFF_WILL_DECIDE, Window, done, replica  # noqa: F401
from tests.helpers.provider import Answer, hand, refuse, tool

TITLE = "### Task:\nGenerate a concise title.\n<chat_history>\nUSER: {}\n</chat_history>"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def complete(server, text, **options):
    messages = [{"role": "user", "content": text}]
    return server.client().chat.completions.create(model="swarm", messages=messages, **options)


def test_a_title_request_is_one_call_with_no_tools_and_leaves_an_approval_waiting(replica, provider):
    server = replica()
    provider.script(front=[hand("money")], money=[tool("pay", euros=9)])
    Window(server, "c").say("Pay 9")
    assert Window(server, "c").say(TITLE.format("Pay 9")) == "summary speaking"
    assert (len(provider.requests), provider.requests[-1].tools) == (3, set())
    assert (server.said("c"), len(server.runtime.chat("c").pending)) == (["Pay 9"], 1)
    for message in ("### Task:\nRespond to the user query using the provided context. The title?", "### Task: mend it"):
        assert Window(server).say(message) == "front speaking"


def test_a_task_s_heading_passes_no_guardrail(replica, provider):
    server = replica(
        guardrails={
            "input": ["redact", lambda text, thread: "password" not in text or "No passwords."],
            "output": [lambda text, thread: "secret" not in text or "Not shown."],
        }
    )
    blocked = complete(server, TITLE.format("my password")).choices[0]
    assert (blocked.message.content, blocked.finish_reason) == ("No passwords.", "content_filter")
    assert not provider.requests
    provider.rule = lambda seen: "A secret"
    assert Window(server).say(TITLE.format("ann@example.com")) == "Not shown."
    assert "USER: [email address]" in provider.requests[0].text
    assert complete(server, "My password").choices[0].finish_reason == "content_filter"


@pytest.mark.parametrize("header", ["X-OpenWebUI-Chat-Id", "X-Thread-Id"])
def test_a_regenerate_replaces_words_and_repeats_no_tool(replica, provider, done, header):
    server = replica()
    provider.script(front=["Hi", "One", "Two", "Three", hand("shop")], shop=[tool("pay", euros=1), "Paid"])
    window = Window(server, "c", header)
    assert [window.say("Hello"), window.say("More"), window.regenerate()] == ["Hi", "One", "Two"]
    assert [window.say("More"), window.say("Pay"), window.regenerate()] == ["Three", "Paid", "Paid"]
    assert (server.said("c"), done) == (["Hello", "Hi", "More", "Two", "More", "Three", "Pay", "Paid"], ["pay 1"])


@pytest.mark.slow
def test_a_regenerate_carries_a_failed_turn_on_and_undoes_no_wait_for_staff(replica, provider):
    server = replica()
    provider.script(front=[refuse(400, "No"), hand("staff")])
    with pytest.raises(openai.APIError, match="HTTP 400"):
        Window(server, "c").say("A person")
    window = Window(server, "c")
    assert [window.say("A person"), window.regenerate()] == [STAFF_WILL_ANSWER] * 2
    server.runtime.chat("c").reply("Ida here.", operator="ida")
    assert window.regenerate() == "Ida here."
    assert (server.said("c"), len(server.runtime.inbox())) == (["A person", "Ida here."], 1)


def test_an_undo_is_refused_if_the_thread_has_moved_on(provider):
    with open_chat() as chat:
        read = chat.send("One").seq
        last = chat.send("Two").seq
        with pytest.raises(SwarmError, match="moved on"):
            chat.undo(at=read)
        assert chat.undo(at=last) == "Two"


def test_a_client_with_no_thread_keeps_its_agent_on_any_replica_and_saves_no_thread(replica, provider):
    first, second = replica(), replica()
    provider.script(front=[hand("shop")])
    window = Window(first, "local")
    window.say("A kettle")
    assert Window(second, token=BOB, messages=window.messages).say("More") == "front speaking"
    window.server = second
    assert (window.say("More"), window.turn["path"], first.runtime.threads()) == ("shop speaking", ["shop"], [])


@pytest.mark.parametrize("chat_id", [None, "c"])
def test_a_yes_approves_only_the_call_that_was_shown(replica, provider, done, chat_id):
    first, second = replica(), replica()
    provider.script(front=[hand("money")], money=[tool("pay", euros=9), tool("pay", euros=9), "Once, then."])
    window = Window(first, chat_id)
    assert window.say("Pay twice").startswith('This waits for approval: pay {"euros":9}\n\nAnswer "yes" or "no".')
    window.server = second
    again = window.say("Yes.")
    assert (window.regenerate(), done) == (again, ["pay 9"])
    assert (window.say("no"), done) == ("Once, then.", ["pay 9"])


def test_a_yes_approves_nothing_for_a_back_end_another_token_or_an_unseen_call(replica, provider, done):
    server = replica()
    provider.rule = lambda seen: seen.last["content"] == "Open" and hand("vault")
    named, unnamed, unseen = Window(server, "t", "X-Thread-Id"), Window(server), Window(server, "c")
    for window in (named, unnamed, unseen):
        assert "waits for approval" in window.say("Open")
    assert named.say("yes") == "front speaking"
    assert Window(server, "c").say("yes") == "front speaking"
    assert Window(server, token=BOB, messages=unnamed.messages).say("yes") == "front speaking"
    assert unnamed.say("yes") == "vault speaking"


def test_an_approval_shows_its_description_in_place_of_the_call(replica, provider):
    def cancel() -> str:
        """Cancel the flight."""
        return "cancelled"

    gate = {"cancel": lambda arguments, thread: "Cancel PA441, fee 200"}
    provider.script(clerk=[tool("cancel")])
    server = replica(Team([Agent("clerk", prompt="<clerk>", tools=[cancel], approve_if=gate)]))
    assert Window(server).say("Cancel it").startswith("This waits for approval: Cancel PA441, fee 200\n\n")


def test_a_model_cannot_lead_a_client_into_a_thread(replica, provider):
    server = replica()
    provider.script(front=[hand("staff")])
    reference = Window(server).say("A person").splitlines()[-1]
    provider.script(front=[reference])
    other = Window(server)
    other.say("Hello")
    assert other.say("Private") == "front speaking"


def test_a_client_with_no_thread_answers_a_question(replica, provider, done):
    provider.script(front=[tool("seat"), "Seated."])
    window = Window(replica())
    assert window.say("A seat").startswith("Which seat?\n\n(Thread chat-")
    window.server = replica()
    assert (window.say("12A"), window.regenerate(), done) == ("Seated.", "Seated.", ["seat 12A"])


def test_a_person_s_replies_come_once_with_the_answer_to_the_next_message(replica, provider):
    server = replica()
    provider.script(front=[Answer("One moment.", [hand("staff")])] * 2)
    window, other = Window(server), Window(server)
    assert window.say("A person").startswith(f"One moment.\n\n{STAFF_WILL_ANSWER}\n\n(Thread ")
    other.say("A person")
    assert [row["thread_id"] for row in server.runtime.inbox()] == [window.turn["thread_id"], other.turn["thread_id"]]
    chat = server.runtime.chat(window.turn["thread_id"])
    chat.note("Rude", operator="ida")
    chat.reply("Ida here.", operator="ida")
    assert window.say("Hello?").startswith(f"Ida here.\n\n{STAFF_WILL_ANSWER}")
    assert other.say("Hello?").startswith(STAFF_WILL_ANSWER)
    chat.reply("Waived.", operator="ida", hand_to="shop")
    assert [window.say("Thanks"), window.regenerate()] == ["Waived.\n\nshop speaking"] * 2
    assert window.say("Bye") == "shop speaking"


def test_an_operator_s_approval_is_private_and_its_outcome_comes_with_the_next_answer(replica, provider, done):
    server = replica()
    provider.script(front=[hand("bank")], bank=[tool("wire", euros=977), "Sent."])
    window = Window(server)
    assert window.say("Send it").startswith(STAFF_WILL_DECIDE)
    assert set(window.turn["pending"][0]) == {"id", "approver"}
    assert (window.say("yes").startswith(STAFF_WILL_DECIDE), done) == (True, [])
    assert "wire" not in json.dumps([window.messages, window.turn])
    server.runtime.chat(window.turn["thread_id"]).finish(approve=True, operator="ida")
    messages = [*window.messages, {"role": "user", "content": "And?"}]
    whole = server.client().chat.completions.create(model="swarm", messages=messages)
    assert (whole.choices[0].message.content, done) == ("Sent.\n\nbank speaking", ["wire 977"])


def test_headers_and_keep_alives_come_while_the_model_is_silent(replica, provider, monkeypatch):
    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0.05)
    release = threading.Event()
    provider.script(front=[Answer("Late", hold=release)])
    create = replica().client().with_options(timeout=30).chat.completions.with_streaming_response.create
    with create(model="swarm", messages=[{"role": "user", "content": "Hi"}], stream=True) as response:
        lines = response.iter_lines()
        assert ": working" in lines
        release.set()
        assert '"content": "Late"' in "".join(lines)


def test_a_broken_image_is_refused_once_and_not_with_every_later_message(replica, provider):
    window = Window(replica())
    with pytest.raises(openai.BadRequestError, match="attachment"):
        window.say([{"type": "text", "text": "See this"}, IMAGE])
    assert window.say("Never mind") == "front speaking"
    assert "See this\n(An attachment was left out here.)" in provider.requests[0].text


def test_responses_go_on_from_an_earlier_one_whole_or_streamed(replica, provider, done):
    server = replica()
    responses = server.client().responses
    provider.script(front=[hand("money")], money=[tool("pay", euros=2), "Paid in full."])
    first = responses.create(model="swarm", input="Pay 2")
    assert (first.status, first.usage.total_tokens, first.swarm["status"]) == ("completed", 110, "needs_approval")
    with responses.stream(model="swarm", input="yes", previous_response_id=first.id) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        second = stream.get_final_response()
    assert ("".join(deltas), second.output_text, done) == ("Paid in full.", "Paid in full.", ["pay 2"])
    items = [{"type": "item_reference", "id": second.output[0].id}, {"role": "user", "content": "Thanks"}]
    assert responses.create(model="swarm", input=items).output_text == "money speaking"
    assert server.said(first.swarm["thread_id"]) == ["Pay 2", "Paid in full.", "Thanks", "money speaking"]
    with pytest.raises(openai.NotFoundError):
        server.client(BOB).responses.create(model="swarm", input="Hi", previous_response_id=first.id)


@pytest.mark.slow
def test_responses_take_a_history_and_report_a_failure(replica, provider):
    server = replica()
    responses = server.client().responses
    provider.script(front=[hand("shop")], shop=["Kettles.", "Pans.", [tool("pay", euros=1)], refuse(400, "No")])
    items = [{"role": "user", "content": [{"type": "input_text", "text": "What is there?"}]}]
    items += [*responses.create(model="swarm", input=items, store=False).output, {"role": "user", "content": "More"}]
    assert responses.create(model="swarm", input=items, store=False).output_text == "Pans."
    assert "What is there?\nKettles.\nMore" in provider.requests[-1].text
    last = list(responses.create(model="swarm", input=items, store=False, stream=True))[-1]
    assert (last.type, last.response.error.code, server.runtime.threads()) == ("response.failed", "turn_failed", [])


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


class Ticket(BaseModel):
    priority: int
    kind: Literal["fault", "wish"] = "fault"
    part: Part | None = None


def test_a_response_format_that_the_typed_answer_satisfies_is_honoured(replica, provider):
    guardrails = {"input": [lambda text, thread: text != "Bad" or "No."]}
    client = replica(Team([Agent("clerk", prompt="<clerk>", output=Ticket)], guardrails=guardrails)).client()
    provider.rule = lambda seen: '```json\n{"priority": 2}\n```'

    def parsed(text):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.parse(model="swarm", messages=messages, response_format=Ticket)

    assert parsed("Broken").choices[0].message.parsed == Ticket(priority=2)
    with client.responses.stream(model="swarm", input="Broken", text_format=Ticket) as stream:
        assert stream.get_final_response().output_parsed == Ticket(priority=2)
    refused = client.responses.create(model="swarm", input="Bad", text={"format": {"type": "json_object"}})
    assert (refused.output[0].content[0].refusal, refused.incomplete_details.reason) == ("No.", "content_filter")


@pytest.mark.slow
def test_any_other_response_format_is_refused_with_the_reason_before_any_call(replica, provider):
    typed = replica(Team([Agent("clerk", output=Ticket)]))
    for schema, reason in [
        ({"required": ["owner"]}, 'may lack "owner"'),
        ({"properties": {"priority": {"type": "string"}}}, '"priority" need not have type "string"'),
        ({"properties": {"priority": {"type": "number", "maximum": 3}}}, "maximum 3"),
        ({"properties": {"kind": {"enum": ["fault"]}}}, '"kind" need not have enum'),
        ({"properties": {"part": {"type": "object"}}}, '"part" need not have type'),
        ({"properties": {"priority": {}}, "additionalProperties": False}, '"kind" is not allowed'),
        ({"$ref": "other.json"}, "not one of its own"),
        ({"type": 3}, "no valid schema"),
    ]:
        with pytest.raises(openai.BadRequestError, match=reason):
            complete(typed, "Hi", response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    plain = replica()
    with pytest.raises(openai.BadRequestError, match="front may answer and has no output type"):
        complete(plain, "Hi", response_format={"type": "json_object"})
    assert not provider.requests
    assert complete(plain, "Hi", response_format={"type": "text"}).choices[0].message.content == "front speaking"
