"""Attachments on the server and in the REPL."""

import base64
import os
from pathlib import Path

import pytest
from PIL import Image

from swarm import open_chat
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.terminal.output import Output
from swarm.terminal.repl.commands import handle
from swarm.terminal.session import Flags, Session
from tests.helpers.front_desk import desk
from tests.helpers.sample_files import picture_file, png
from tests.helpers.serving import ANN, BOB, KIM, Replica

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PAGE = b"<html><script>steal()</script>alert(1) page</html>"


def encoded(data):
    return base64.b64encode(data).decode()


def url(data):
    return f"data:image/png;base64,{encoded(data)}"


def picture(data=PNG):
    return {"type": "image_url", "image_url": {"url": url(data)}}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def names(chat):
    return [[file["name"] for file in m.get("attachments", ())] for m in chat.history() if m["role"] == "user"]


@pytest.fixture
def server(provider):
    started = Replica(desk([], guardrails={"input": [lambda text, thread: "password" not in text or "No."]}))
    yield started
    started.stop()


def test_each_protocol_takes_inline_files_and_fetches_nothing(server, provider):
    def ag_ui(source):
        parts = [
            {"type": "image", "source": source},
            {"type": "document", "source": page, "metadata": {"filename": "a"}},
        ]
        body = {"threadId": "agui", "runId": "r", "messages": [{"id": source["type"], **user(*parts)}]}
        return server.ask("POST", "agui", ANN, body).text

    page = {"type": "data", "value": encoded(PAGE), "mimeType": "text/html"}
    file = {"filename": "a", "file_data": url(PAGE)}
    messages = [user(picture(), {"type": "file", "file": file})]
    server.post("chat/completions", headers={"x-thread-id": "chat"}, messages=messages)
    parts = [{"type": "input_image", "image_url": url(PNG)}, {"type": "input_file", **file}]
    server.post("responses", headers={"x-thread-id": "responses"}, input=[user(*parts)])
    assert "RUN_FINISHED" in ag_ui({"type": "data", "value": encoded(PNG), "mimeType": "image/png"})
    server.act("messages", thread="own", attachments=[{"data": encoded(PNG)}, {"name": "a", "data": encoded(PAGE)}])
    for thread, seen in zip(("chat", "responses", "agui", "own"), provider.requests, strict=True):
        assert names(server.runtime.chat(thread)) == [["picture.png", "a"]]
        assert encoded(PNG) in str(seen.files) and "alert(1)" in seen.text

    link = f"{provider.url}/a.png"
    for part in (picture() | {"image_url": {"url": link}}, {"type": "file", "file": {"file_id": "f"}}):
        assert "never fetched" in server.post("chat/completions", status=400, messages=[user(part)])["error"]["message"]
    for parts in ([{"type": "input_audio"}], [{"type": "image_url", "image_url": 7}], [picture()] * 11):
        server.post("chat/completions", status=400, messages=[user(*parts)])
    assert "never fetched" in ag_ui({"type": "url", "value": link})
    assert len(provider.requests) == 4


def test_a_history_keeps_its_pictures_and_another_picture_is_another_message(server, provider):
    later = [{"role": "assistant", "content": "A dot."}, {"role": "user", "content": "Its colour?"}]
    server.post("chat/completions", messages=[user(picture()), *later])
    assert encoded(PNG) in str(provider.requests[0].files)
    for data in (png(1), png(1), png(2)):
        server.post("chat/completions", headers={"x-openwebui-chat-id": "c"}, messages=[user(picture(data))])
    assert names(server.runtime.chat("c")) == [["picture.png"]] * 2


def test_only_files_may_take_a_body_beyond_the_usual_limit(server):
    server.post("chat/completions", messages=[user(picture(PNG + bytes(7_000_000)))])
    server.post("chat/completions", status=413, messages=[user(picture())], padding="x" * 9_000_000)


def test_an_attachment_is_served_to_those_who_see_its_message_and_never_as_a_page(server):
    def fetch(file, token, thread="t"):
        return server.ask("GET", f"attachments/{file['digest']}?thread={thread}", token)

    files = [{"name": 'é"; x.png\r\n', "data": encoded(PAGE)}, {"name": "dot.html", "data": encoded(PNG)}]
    page, dot = server.act("messages", attachments=files)[0]["attachments"]
    assert server.events()[0]["attachments"] == [page, dot]
    got = fetch(page, ANN)
    assert (got.content, got.headers["content-type"]) == (PAGE, "application/octet-stream")
    wanted = """attachment; filename="____x.png"; filename*=UTF-8''%C3%A9%22%3B%20x.png"""
    assert (got.headers["content-disposition"], got.headers["x-content-type-options"]) == (wanted, "nosniff")
    got = fetch(dot, KIM)
    assert (got.headers["content-type"], got.headers["content-disposition"][:6]) == ("image/png", "inline")
    assert "sandbox" in got.headers["content-security-policy"]
    server.act("messages", BOB, "bob", text="Hello")
    assert [fetch(dot, *who).status_code for who in ((BOB,), (BOB, "bob"), (None,))] == [404, 404, 401]

    [blocked] = server.act("messages", text="password", attachments=[{"data": encoded(b"Mine")}])[0]["attachments"]
    assert (fetch(blocked, ANN).status_code, fetch(blocked, KIM).status_code) == (404, 200)
    assert blocked["digest"] not in str(server.events())


def test_attached_files_wait_for_a_message_that_is_saved(provider, monkeypatch):
    Path("a dent's.png").write_bytes(PNG)
    Path("b c.txt").write_text("A receipt")
    with Store() as store, Path("screen").open("w") as screen:
        session = Session(Output(screen), Flags(), store, "t")
        for typed in ("a dent's.png", r"""a\ dent\'s.png 'b c.txt' """, Path("b c.txt").absolute().as_uri()):
            handle(session, f"/attach {typed}")
        with pytest.raises(UsageError, match=r'"no such\.png" cannot be attached'):
            handle(session, "/attach no such.png")
        monkeypatch.setattr("swarm.storage.writer.WAIT_SECONDS", 0)
        release = store.database.try_lock("t")
        handle(session, "See")
        release()
        assert (session.turns, len(session.attached)) == (["failed"], 4)
        for line in ("See", "/retry", "Thanks", "/attach b c.txt", "/detach", "Bye", "/history", "/export t.json"):
            handle(session, line)
        assert names(session.chat) == [["a dent's.png"] * 2 + ["b c.txt"] * 2, [], []]
        session.runtime.close()
    assert "b c.txt" in Path("screen").read_text() and encoded(PNG) in Path("t.json").read_text()


@pytest.mark.slow
def test_a_file_is_checked_before_the_team_is_loaded_and_may_be_the_whole_message(provider, swarm):
    Path("dot.png").write_bytes(PNG)
    assert "gone.png" in swarm("ask", "Hi", "--attach", "gone.png", "--team", "no-team", code=2).stderr
    swarm("ask", "--attach", "dot.png", "--attach", "dot.png", "--thread", "t")
    assert "dot.png, so it was not sent" in swarm("resume", "t", "--attach", "dot.png", stdin="/usage", code=2).stderr
    with open_chat(thread="t") as chat:
        assert names(chat) == [["dot.png"] * 2]


@pytest.mark.slow
def test_each_route_takes_a_photo_of_over_12_mb(server, provider):
    photo = picture_file(Image.frombytes("RGB", (4032, 3024), os.urandom(4032 * 3024 * 3)), "JPEG", quality=95)
    assert 12e6 < len(photo) < server.get("team")["attachments"]["picture_bytes"]
    server.post("chat/completions", messages=[user(picture(photo))])
    server.post("responses", input=[user({"type": "input_image", "image_url": url(photo)})])
    part = {"type": "image", "source": {"type": "data", "value": encoded(photo), "mimeType": "image/jpeg"}}
    server.ask("POST", "agui", ANN, {"threadId": "agui", "runId": "r", "messages": [{"id": "m", **user(part)}]})
    message = {"role": "ROLE_USER", "messageId": "m", "parts": [{"raw": encoded(photo)}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    server.post("a2a", headers={"a2a-version": "1.0"}, **call)
    server.act("messages", attachments=[{"data": encoded(photo)}])
    assert [seen.files for seen in provider.requests] == [provider.requests[0].files] * 5
    assert 1e6 < len(str(provider.requests[0].files)) < 5e6
