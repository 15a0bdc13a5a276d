"""The card, the address, versions, and what a caller's mistakes get."""

import pytest
from a2a import types
from a2a.utils import errors

from tests.helpers.a2a_client import rpc, said, send, shop, url_of
from tests.helpers.sample_files import png
from tests.helpers.serving import ANN


def test_the_card_tells_anyone_how_to_call_and_a_caller_what_the_agents_do(serve):
    replica = serve(shop(), shop=[])
    public = replica.client.get("/.well-known/agent-card.json")
    assert public.json()["securitySchemes"]["bearer"] and "Refunds" not in public.text
    card = replica.get(".well-known/agent-card.json")
    assert [(skill["id"], skill["description"]) for skill in card["skills"]] == [("shop", "Refunds orders.")]
    assert "PRIVATE" not in str(card)
    assert replica.client.get("/.well-known/agent-card.json", headers={"host": "other.example"}).status_code == 403
    replica.post("a2a", None, 401)
    replica.post("a2a", ANN, 403, {"origin": "http://other.example"})


def test_a_file_is_taken_inline_and_never_fetched(serve):
    replica = serve(shop(), shop=lambda request: request.text)
    assert "Seven kettles" in said(send(replica, "Read", types.Part(raw=b"Seven kettles", filename="a.txt")))[0]
    with pytest.raises(errors.ContentTypeNotSupportedError, match="fetches no URL"):
        send(replica, "Read", types.Part(url=f"{url_of(replica)}/health"))
    with pytest.raises(errors.InvalidParamsError, match="empty"):
        send(replica, " ")


def test_a_file_may_be_as_large_as_on_any_other_route(serve):
    replica = serve(shop(), shop="A dent.")
    assert said(send(replica, "Look", types.Part(raw=png() + bytes(7_000_000)))) == ["A dent."]


def test_a_client_of_version_0_3_is_served(serve):
    message = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "Hello"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    task = serve(shop(), shop="Hi.").post("a2a", **body)["result"]
    assert (task["status"]["state"], task["artifacts"][0]["parts"][0]["text"]) == ("completed", "Hi.")


def test_a_caller_may_keep_the_card_that_its_token_was_given(serve):
    replica, path = serve(shop(), shop=[]), ".well-known/agent-card.json"
    headers = replica.ask("GET", path, ANN).headers
    assert (headers["cache-control"], headers["vary"]) == ("private, max-age=300", "authorization")
    again = [
        replica.ask("GET", path, token, headers={"if-none-match": f"W/{headers['etag']}"}) for token in (ANN, None)
    ]
    assert [reply.status_code for reply in again] == [304, 200]


def test_the_address_may_end_in_a_slash(serve):
    replica = serve(shop(), shop=[])
    assert rpc(replica, "ListTasks", {}, "a2a/")["result"]["tasks"] == []
    replica.post("a2a/", None, 401)


def test_the_version_is_matched_by_its_first_two_numbers_from_the_header_or_the_query(serve):
    replica = serve(shop(), shop=[])
    assert "result" in rpc(replica, "ListTasks", {}, version="1.0.1")
    assert "result" in rpc(replica, "ListTasks", {}, "a2a?A2A-Version=1.0", version=None)
    assert [rpc(replica, "ListTasks", {}, version=one)["error"]["code"] for one in ("1.1", "2.0", None)] == [-32009] * 3


def test_a_file_of_a_type_that_is_not_read_is_told_from_a_damaged_one(serve):
    replica, noise = serve(shop(), shop=[]), bytes(range(256))
    with pytest.raises(errors.ContentTypeNotSupportedError, match=r"song\.mp3"):
        send(replica, types.Part(raw=noise, filename="song.mp3", media_type="audio/mpeg"))
    with pytest.raises(errors.InvalidParamsError, match=r"cut\.png"):
        send(replica, types.Part(raw=png()[:20], filename="cut.png", media_type="image/png"))


def test_a_callers_mistake_gets_its_error_and_only_the_servers_own_failure_is_logged(serve, caplog, monkeypatch):
    replica = serve(shop(), shop=[])
    replies = [
        rpc(replica, None, {}),
        rpc(replica, "Nonsense", {}),
        rpc(replica, "SendMessage", {"message": 7}),
        rpc(replica, "message/send", {"message": 7}, version=None),
        rpc(replica, "GetTask", {}),
        rpc(replica, "GetTask", {"id": "x", "historyLength": -1}),
        rpc(replica, "SubscribeToTask", {"id": "x"}),
        rpc(replica, "GetTask", {"id": "x"}, version="9.0"),
    ]
    assert [reply["error"]["code"] for reply in replies] == [-32600, -32601, *[-32602] * 4, -32001, -32009]
    assert caplog.records == []
    monkeypatch.setattr("a2a.server.routes.jsonrpc_dispatcher.serialize_list_tasks_response", None)
    assert rpc(replica, "ListTasks", {})["error"]["code"] == -32603 and "Traceback" in caplog.text
