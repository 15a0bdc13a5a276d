"""Each protocol shows what an answer cites."""

# ruff: noqa: F811

import json

import httpx2
import pytest
from markdown_it import MarkdownIt
from pydantic import BaseModel

from swarm import Agent, Team
from tests.helpers.front_desk import Window, done, replica  # noqa: F401
from tests.helpers.provider import hand
from tests.helpers.sources import ANSWER, CITED, SOURCE, returns

ASKED = [{"role": "user", "content": "May I return it?"}]
CITATION = {"url": SOURCE["url"], "title": "Returns", "start_index": 8, "end_index": 11}


@pytest.fixture
def serve(replica, provider):
    provider.rule = lambda seen: ANSWER
    return lambda knowledge=returns, **keys: replica(
        Team([Agent("clerk", prompt="Help.", knowledge=knowledge, **keys)])
    )


def test_a_completion_has_them_in_its_content_and_as_annotations(serve):
    server = serve()
    completions = server.client().chat.completions
    whole = completions.create(model="swarm", messages=ASKED)
    with completions.stream(model="swarm", messages=ASKED) as stream:
        streamed = stream.get_final_completion()
    for message in (whole.choices[0].message, streamed.choices[0].message):
        assert (message.content, [one.url_citation.to_dict() for one in message.annotations]) == (CITED, [CITATION])
    assert (whole.swarm["reply"], whole.swarm["sources"]) == (ANSWER, [SOURCE])


def test_a_response_has_them_as_url_citations(serve):
    responses = serve().client().responses
    events = list(responses.create(model="swarm", input=ASKED, stream=True))
    annotation = {"type": "url_citation", **CITATION}
    for response in (responses.create(model="swarm", input=ASKED), events[-1].response):
        assert response.output_text == CITED
        assert [one.to_dict() for one in response.output[0].content[0].annotations] == [annotation]
    assert [one.to_dict()["annotation"] for one in events if one.type.endswith("annotation.added")] == [annotation]


def test_a_title_or_a_passage_adds_no_markup(serve):
    markup = "![a](http://a.example/a.png) <b>b</b> `c` *d* &amp;\n\n# e\n[2] f"
    page = {"title": markup, "text": markup, "url": "https://shop.example/a>b"}
    tokens = MarkdownIt().parse(Window(serve(lambda query, thread: [page])).say("Hi"))
    _, title, passage = (token.children for token in tokens if token.children)
    assert [token.type for token in (*title, *passage)] == ["text", "link_open", "text", "link_close", "text"]
    assert passage[0].content == f"“{' '.join(markup.split())}”"


def test_a_typed_answer_stays_json(serve, provider):
    class Days(BaseModel):
        why: str

    provider.rule = lambda seen: json.dumps({"why": ANSWER})
    server = serve(output=Days)
    whole = server.client().chat.completions.parse(model="swarm", messages=ASKED, response_format=Days)
    assert (whole.choices[0].message.parsed.why, whole.swarm["sources"]) == (ANSWER, [SOURCE])
    assert json.loads(Window(server).say("Hi")) == {"why": ANSWER}


def test_a_resent_history_keeps_its_agent_and_shows_no_model_the_old_passages(replica, provider):
    clerk = Agent("clerk", description="Helps.", prompt="<clerk>", knowledge=returns)
    window = Window(replica(Team([Agent("front", prompt="<front>", handoffs=["clerk"]), clerk])))
    provider.script(front=[hand("clerk")], clerk=[ANSWER, "Yes."])
    assert [window.say("May I return it?"), window.say("Sure?")] == [CITED, "Yes."]
    assert provider.requests[-1].text.count(SOURCE["passage"]) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_missed_reply_keeps_its_own_sources(serve, stream):
    pages = iter(["One", "Two", "Three"])
    server = serve(
        lambda query, thread: [{"title": (name := next(pages)), "text": "A", "url": f"http://a.example/{name}"}]
    )
    window = Window(server, "c")
    window.say("Hi")
    server.runtime.chat("c").post_event("It was sent.")
    server.runtime.chat("c").serve_mail()
    request = {"model": "swarm", "input": [*window.messages, *ASKED], "extra_headers": window.headers}
    response = server.client().responses.create(**request, stream=stream)
    [part] = (list(response)[-1].response if stream else response).output[0].content
    assert part.text == "\n\n".join(f"{ANSWER}\n\n[1] {n} <http://a.example/{n}>\n> “A”" for n in ("Two", "Three"))
    assert [(one.title, part.text[one.start_index : one.end_index]) for one in part.annotations] == [
        ("Two", "[1]"),
        ("Three", "[1]"),
    ]


def test_a_repeated_request_gets_them_again(serve, provider):
    create, headers = serve().client().chat.completions.create, {"x-thread-id": "t", "idempotency-key": "k"}
    replies = [create(model="swarm", messages=ASKED, extra_headers=headers).choices[0].message for _ in range(2)]
    assert ([reply.content for reply in replies], len(provider.requests)) == ([CITED] * 2, 1)


def test_the_openapi_document_describes_them(serve):
    schemas = httpx2.get(serve().url.removesuffix("/v1") + "/openapi.json").json()["components"]["schemas"]
    assert schemas["Source"]["required"] == list(SOURCE)
    for name in ("Turn", "MessageEvent", "ThreadMessage"):
        assert schemas[name]["properties"]["sources"]["items"] == {"$ref": "#/components/schemas/Source"}


def events_in(reply):
    return [json.loads(line.removeprefix("data:")) for line in reply.text.splitlines() if line.startswith("data:")]


def test_ag_ui_has_them_in_the_message_and_as_an_event(serve):
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", **ASKED[0]}]}
    events = events_in(serve().post("/agui", body))
    pieces = [event for event in events if event["type"] == "TEXT_MESSAGE_CONTENT"]
    assert "".join(piece["delta"] for piece in pieces) == CITED
    assert [event["value"] for event in events if event.get("name") == "sources"] == [
        {"messageId": pieces[0]["messageId"], "sources": [SOURCE]}
    ]


def test_an_a2a_artifact_has_them_in_its_text_and_its_metadata(serve):
    server = serve()
    message = {"kind": "message", "role": "user", "messageId": "m", "parts": [{"kind": "text", "text": "Hi"}]}
    call = {"jsonrpc": "2.0", "id": 1, "params": {"message": message}}
    results = [event["result"] for event in events_in(server.post("/a2a", call | {"method": "message/stream"}))]
    stored = server.post("/a2a", call | {"method": "message/send"}).json()["result"]["artifacts"]
    for artifacts in ([result["artifact"] for result in results if "artifact" in result], stored):
        assert "".join(artifact["parts"][0]["text"] for artifact in artifacts) == CITED
        assert list(artifacts[-1]["metadata"].values()) == [{"sources": [SOURCE]}]
