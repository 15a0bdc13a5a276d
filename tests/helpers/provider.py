"""A chat-completions provider on loopback that refuses whatever any real one would."""

import json
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

TOKENS_IN, TOKENS_OUT = 50, 5
_serial = count()


@dataclass
class Answer:
    """`chunks` replaces the stream that `text` and `calls` would make; `raw` replaces the whole body."""

    text: str = ""
    calls: tuple = ()
    finish: str | None = "stop"
    fields: dict = field(default_factory=dict)
    usage: bool = True
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunks: list | None = None
    raw: str | None = None
    hold: threading.Event | None = None
    pace: float = 0


def tool(name, arguments=None, /, **keywords):
    """A call. `arguments` is sent as it is, so it may be malformed."""
    written = json.dumps(keywords) if arguments is None else arguments
    return {"id": f"call_{next(_serial)}", "type": "function", "function": {"name": name, "arguments": written}}


def hand(agent, task=""):
    return tool(f"transfer_to_{agent}", **({"task": task} if task else {}))


def refuse(status, message, code=None, **headers):
    body = json.dumps({"error": {"message": message, "code": code}})
    return Answer(status=status, raw=body, headers={name.replace("_", "-"): value for name, value in headers.items()})


def text_of(message):
    """A message with a cache mark has its text in parts."""
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def files_of(message):
    content = message["content"]
    return [part for part in content if part["type"] != "text"] if isinstance(content, list) else []


def complaint(body):
    """Why some provider would refuse this request, if one would."""
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    ids = [call["id"] for call in calls]
    rules = {
        "tools is empty": body.get("tools") == [] or any(m.get("tool_calls") == [] for m in messages),
        "tool_choice without tools": "tool_choice" in body and "tools" not in body,
        "parallel_tool_calls is sent": "parallel_tool_calls" in body,
        "not one system message, first, and then the user": roles[:2] != ["system", "user"] or "system" in roles[1:],
        "it ends on the assistant": roles[-1] == "assistant",
        "roles do not alternate": any(a == b != "tool" or (a, b) == ("tool", "user") for a, b in pairwise(roles)),
        "a message has a name": any("name" in message for message in messages),
        "a message is empty": any(not text_of(m).strip() and not m.get("tool_calls") for m in messages),
        "a file is not in a user's message": any(m["role"] != "user" and files_of(m) for m in messages),
        "a message has our own key": any("files" in message for message in messages),
        "call ids repeat": len(set(ids)) != len(ids),
        "a call id is not nine alphanumerics": not all(re.fullmatch("[a-zA-Z0-9]{9}", name) for name in ids),
        "a tool name is invalid": not all(re.fullmatch(r"[\w-]{1,64}", c["function"]["name"], re.A) for c in calls),
        "arguments are not an object": not all(_is_object(call["function"]["arguments"]) for call in calls),
        "results do not follow their calls": not _paired(messages),
    }
    return next((rule for rule, broken in rules.items() if broken), None)


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _paired(messages):
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if not owed or owed.pop(0) != message["tool_call_id"]:
                return False
        elif owed:
            return False
        owed = owed or [call["id"] for call in message.get("tool_calls") or ()]
    return not owed


@dataclass
class Seen:
    """A request. `agent` is read from "<name>" in the prompt: "all" if there are several, None for a summary."""

    body: dict
    headers: dict

    @property
    def agent(self):
        names = set(re.findall(r"<(\w+)>", text_of(self.body["messages"][0])))
        return "all" if len(names) > 1 else next(iter(names), None)

    @property
    def tools(self):
        return {offered["function"]["name"] for offered in self.body.get("tools", ())}

    @property
    def text(self):
        return "\n".join(map(text_of, self.body["messages"]))

    @property
    def files(self):
        return [part for message in self.body["messages"] for part in files_of(message)]

    @property
    def last(self):
        return self.body["messages"][-1]


class Provider(ThreadingHTTPServer):
    """Answers with `rule(seen)` if that gives something, else from the agent's script, else "AGENT speaking".

    A reply is an Answer, a text, a call, or a list of calls.
    """

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.rule = lambda seen: None
        self.requests, self.complaints = [], []
        self._scripts = defaultdict(deque)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, **replies):
        for agent, queue in replies.items():
            self._scripts[agent].extend(queue)

    def to(self, agent):
        return [seen for seen in self.requests if seen.agent == agent]

    def reply_to(self, seen):
        self.requests.append(seen)
        if broken := complaint(seen.body):
            self.complaints.append(broken)
            return refuse(400, broken)
        reply = self.rule(seen)
        if not reply:
            script = self._scripts[seen.agent]
            reply = script.popleft() if script else f"{seen.agent or 'summary'} speaking"
        if isinstance(reply, Answer):
            return reply
        return Answer(reply) if isinstance(reply, str) else Answer(calls=reply if isinstance(reply, list) else [reply])

    def handle_error(self, request, client_address):
        """Clients are cancelled and killed on purpose."""


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def _events(answer):
    chunks = answer.chunks
    if chunks is None:
        chunks = [delta(role="assistant", **answer.fields)]
        chunks += [delta(content=word) for word in re.findall(r"\S+\s*|\s+", answer.text)]
        chunks += [delta(tool_calls=[{"index": index, **call}]) for index, call in enumerate(answer.calls)]
        if answer.finish:
            chunks.append(delta(answer.finish))
            if answer.usage:
                chunks.append({"choices": [], "usage": {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}})
    lines = [chunk if isinstance(chunk, str) else f"data: {json.dumps(chunk)}" for chunk in chunks]
    return [f"{line}\n\n".encode() for line in (*lines, *["data: [DONE]"] * bool(answer.finish))]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.server.reply_to(Seen(body, {name.lower(): value for name, value in self.headers.items()}))
        if answer.hold:
            answer.hold.wait(120)
        parts = _events(answer) if answer.raw is None else [answer.raw.encode()]
        kind = "text/event-stream" if answer.raw is None else "application/json"
        self.send_response(answer.status)
        for name, value in {"content-type": kind, "content-length": sum(map(len, parts)), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in parts if answer.pace else [b"".join(parts)]:
            self.wfile.write(part)
            time.sleep(answer.pace)

    def log_message(self, *_):
        pass
