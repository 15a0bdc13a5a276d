"""Clients that only send messages: each new one is served once, and they are given what they missed."""

# ruff: noqa: F811

import openai
import pytest

from tests.helpers.front_desk import Window, done, replica  # noqa: F401
from tests.helpers.provider import hand, refuse, tool
from tests.server.test_agui import Client, resolved

HEADERS = ["X-OpenWebUI-Chat-Id", "X-Thread-Id"]


def user(text):
    return {"role": "user", "content": text}


def written(server, thread="t"):
    return [one["content"] for one in server.runtime.chat(thread).history() if one["role"] == "user"]


def complete(server, *texts, **headers):
    create, headers = server.client().chat.completions.create, {"X-Thread-Id": "t"} | headers
    return create(model="swarm", messages=list(map(user, texts)), extra_headers=headers).choices[0].message.content


@pytest.mark.parametrize("header", HEADERS)
def test_new_messages_are_answered_together_and_a_regeneration_doubles_none(replica, provider, header):
    window = Window(server := replica(), "t", header)
    window.say("ok")
    window.messages += [user("ok"), user("It is K-204")]
    window.say("Cancel it")
    assert len(provider.requests) == 2 and "K-204" in provider.requests[-1].text
    window.regenerate()
    assert (written(server), len(provider.requests)) == (["ok", "ok", "It is K-204", "Cancel it"], 3)


@pytest.mark.parametrize("header", HEADERS)
def test_a_message_that_failed_is_not_stored_again_with_the_next(replica, provider, header):
    window = Window(server := replica(), "t", header)
    provider.script(front=[refuse(401, "No key"), "Hello.", refuse(401, "No key")])
    for text in ("One", "Three"):
        with pytest.raises(openai.APIError):
            window.say(text)
        window.say("And again")
    assert written(server) == ["One", "And again", "Three", "And again"]


def test_a_client_that_keeps_no_replies_has_each_message_stored_once(replica):
    server = replica()
    complete(server, "One", **{"Idempotency-Key": "first"})
    complete(server, "One", "Two", "Three")
    for _ in range(2):
        complete(server, "One", "Two", "Three", "Four", "Five", **{"Idempotency-Key": "third"})
    assert written(server) == ["One", "Two", "Three", "Four", "Five"]


def test_a_request_may_not_end_with_endless_messages(replica):
    with pytest.raises(openai.BadRequestError, match="at most 1,000"):
        complete(replica(), *["Hello"] * 1001)


def test_a_yes_after_another_new_message_approves_nothing(replica, provider, done):
    window = Window(server := replica(), "t")
    provider.script(front=[hand("money")], money=[tool("pay", euros=9)])
    window.say("Pay 9")
    window.messages.append(user("Make it 5"))
    window.say("yes")
    assert (done, written(server)) == ([], ["Pay 9", "Make it 5", "yes"])


def test_responses_serves_every_new_input(replica):
    create = (server := replica()).client().responses.create
    first = create(model="swarm", input="ok")
    create(model="swarm", input=[user("ok"), user("Go on")], previous_response_id=first.id)
    assert written(server, first.swarm["thread_id"]) == ["ok", "ok", "Go on"]


def test_agui_serves_every_new_message_and_none_twice(replica, provider):
    client = Client(server := replica())
    provider.script(front=[refuse(401, "No key"), "Hello.", refuse(401, "No key")])
    client.messages.append(user("Zero") | {"id": "a"})
    for text in ("One", "Two", "Three"):
        client.run(text)
    client.messages.append(user("Three") | {"id": "b"})
    client.run("Four")
    assert written(server) == ["Zero", "One", "Two", "Three", "Three", "Four"]


@pytest.mark.parametrize("header", HEADERS)
def test_the_replies_to_events_come_once_with_the_next_answer(replica, provider, header):
    window, news = Window(server := replica(), "t", header), [f"News {number}." for number in range(6)]
    provider.script(front=["Hello.", *news, "Welcome.", "Bye."])
    window.say("Hi")
    for _ in news:
        server.runtime.chat("t").notify("A secret of the bank's")
    assert [window.say("Thanks"), window.say("Bye")] == ["\n\n".join([*news, "Welcome."]), "Bye."]
    assert "secret" not in str(window.chunks)


def test_a_regeneration_after_an_event_undoes_and_doubles_nothing(replica, provider):
    window = Window(server := replica(), "t")
    provider.script(front=["Hello.", "It is paid."])
    window.say("Hi")
    server.runtime.chat("t").notify("Paid")
    assert window.regenerate() == "Hello.\n\nIt is paid."
    assert server.said("t") == ["Hi", "Hello.", "It is paid."]


@pytest.mark.parametrize("header", HEADERS)
def test_a_message_does_not_answer_the_question_of_an_event_s_turn(replica, provider, done, header):
    window = Window(server := replica(), "t", header)
    provider.script(front=["Hello.", "Check-in is open.", tool("seat"), "Seated.", "At noon.", "Bye."])
    window.say("Hi")
    for event in ("Check-in", "Seats"):
        (chat := server.runtime.chat("t")).notify(event)
    assert window.say("When do we leave?") == window.regenerate() == "Check-in is open.\n\nWhich seat?"
    assert (done, [one["text"] for one in chat.mailbox()]) == ([], ["When do we leave?"])
    assert (window.say("4A"), done) == ("Seated.", ["seat 4A"])
    chat.serve_mail()
    assert window.say("Thanks") == "At noon.\n\nBye."
    assert written(server) == ["Hi", "4A", "When do we leave?", "Thanks"]


def test_a_client_that_lost_the_question_is_asked_again(replica, provider, done):
    window = Window(server := replica(), "t")
    provider.script(front=["Hello.", tool("seat")])
    window.say("Hi")
    for text in ("Seat me", "Hello?", "Anyone?"):
        assert window.say(text) == "Which seat?"
        window.messages.pop()
    assert (done, [one["text"] for one in server.runtime.chat("t").mailbox()]) == ([], ["Hello?", "Anyone?"])


def test_responses_decides_an_event_s_approval_only_once_it_has_shown_it(replica, provider, done):
    create = (server := replica()).client().responses.create
    provider.script(front=[hand("money")], money=["Hello.", tool("pay", euros=9), "Paid."])
    first = create(model="swarm", input="Hi")
    server.runtime.chat(first.swarm["thread_id"]).notify("A bill is due")
    second = create(model="swarm", input="yes", previous_response_id=first.id)
    assert "This waits for approval" in second.output_text and done == []
    assert create(model="swarm", input="yes", previous_response_id=second.id).output_text == "Paid."
    assert done == ["pay 9"]


def test_agui_is_given_the_interrupt_of_an_event_s_turn(replica, provider, done):
    client = Client(server := replica())
    provider.script(front=[hand("money")], money=["Hello.", "A bill.", tool("pay", euros=9), "Paid.", "At noon."])
    client.run("Hi")
    for event in ("A bill has come", "It is due"):
        (chat := server.runtime.chat("t")).notify(event)
    assert client.run("When do you close?") == ["A bill."]
    assert (client.run(None, resolved(client.interrupts[0], {"approved": True})), done) == (["Paid."], ["pay 9"])
    chat.serve_mail()
    assert client.run() == ["At noon."]
    assert written(server) == ["Hi", "When do you close?"]
