"""A stand-in for Chatwoot, with one account and one conversation. Like Chatwoot, it tells the bot of its own acts."""

import hmac
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.helpers.common import until

TOKEN, SECRET = "access-token-of-the-bot", "webhook-secret-of-the-bot"
CONTACT = {"id": 9, "name": "Ada", "email": None}
KIM, BOT = {"id": 3, "name": "Kim", "type": "user"}, {"id": 1, "name": "Bot", "type": "agent_bot"}


class Chatwoot(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.bot = f"http://127.0.0.1:{self.server_port}", None
        self.status, self.said, self.files, self.fetched, self.down = "pending", [], {}, [], False
        self.ids, self.jobs, self.hold = count(100), ThreadPoolExecutor(1), None
        self.settings = {"SWARM_CHATWOOT_URL": self.url, "SWARM_CHATWOOT_TOKEN": TOKEN, "SWARM_CHATWOOT_SECRET": SECRET}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def post(self, event, secret=SECRET, age=0):
        body, now = json.dumps(event).encode(), str(int(time.time() - age))
        signature = hmac.new(secret.encode(), f"{now}.".encode() + body, "sha256").hexdigest()
        headers = {"x-chatwoot-timestamp": now, "x-chatwoot-signature": f"sha256={signature}"}
        return self.bot.client.post("/v1/channels/chatwoot", content=body, headers=headers, timeout=5).status_code

    def conversation(self):
        about = {"id": 5, "inbox_id": 2, "status": self.status, "meta": {"sender": CONTACT}, "updated_at": time.time()}
        return about | {"messages": [{"id": 99, "account_id": 1, "message_type": 0}]}

    def message(self, text, sender=CONTACT, **more):
        kind = "incoming" if sender is CONTACT else "outgoing"
        event = {"event": "message_created", "id": next(self.ids), "content": text, "message_type": kind}
        about = {"account": {"id": 1, "name": "Shop"}, "conversation": self.conversation(), "sender": sender}
        return event | about | {"private": False, "content_type": "text"} | more

    def change(self, status):
        self.status = status
        return self.conversation() | {"event": "conversation_status_changed"}

    def tell(self, event):
        assert self.jobs.submit(self.post, event).result() == 204
        return event

    def write(self, text, sender=CONTACT, **more):
        return self.tell(self.message(text, sender, **more))

    def heard(self, texts):
        until(lambda: len(self.said) >= texts, 20)
        return self.said


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        if server.down or self.headers["api-access-token"] != TOKEN:
            return self._answer(503 if server.down else 401, b"{}")
        if self.path == "/api/v1/accounts/1/conversations/5/messages":
            event = server.message(body["content"], BOT, private=body["private"], message_type=body["message_type"])
            server.said.append(body["content"])
        elif self.path == "/api/v1/accounts/1/conversations/5/toggle_status":
            event = server.change(body["status"])
        else:
            return self._answer(404, b"{}")
        server.jobs.submit(server.post, event)
        return self._answer(200, json.dumps(event).encode())

    def do_GET(self):
        self.server.fetched.append(self.path)
        if self.server.hold:
            self.server.hold.wait()
        data = self.server.files.get(self.path)
        self._answer(200 if data else 302, data or b"")

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
