"""What a request of either OpenAI protocol asks for."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from swarm.documents.attachments import Attachment
from swarm.graph.plain_verdict import plain_verdict
from swarm.graph.requests import FromClient, Send, check_message
from swarm.server.clients.files import fingerprints
from swarm.server.clients.history import History, digest, replies_in, unanswered_in
from swarm.server.clients.messages import ClientMessage, history_in, last_message, results_in
from swarm.server.clients.recent import KEY_PREFIX
from swarm.server.clients.tools import Function
from swarm.server.clients.unused import undeclared_in, unused_among
from swarm.server.openai.response_format import Format
from swarm.support.errors import UsageError


class ClientTool(Function):
    """Chat completions nest a function's fields under "function", and responses do not."""

    type: str = "function"
    function: Function | None = None


class ChatRequest(BaseModel, extra="allow"):
    """Undeclared fields, such as temperature, are named in a notice as not used: the team file decides those."""

    model: str | None = None
    stream: bool | None = False
    values: dict[str, Any] | None = None
    user: str | None = None
    tools: list[ClientTool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None

    @abstractmethod
    def ask(self) -> "Ask":
        """This decodes the files, so call it in a thread."""

    def functions(self) -> list[Function]:
        given = (tool.function or tool for tool in self.tools or () if tool.type == "function")
        return [] if self.tool_choice == "none" else list(given)

    def unused(self) -> list[str]:
        found = undeclared_in(self) + ["tool_choice"] * (self.tool_choice not in (None, "auto", "none"))
        found += [f'tools of the type "{tool.type:.80}"' for tool in self.tools or () if tool.type != "function"]
        return found + [name for function in self.functions() for name in undeclared_in(function, "a tool's ")]


@dataclass(frozen=True)
class Ask:
    """If it `resumes`, it ends with the results of the client's tools, and has no message of its own."""

    text: str
    files: tuple[Attachment, ...]
    history: History
    values: dict[str, Any] | None
    user: str | None
    format: Format | None
    resumes: bool
    calls: list[str]  # The ids of all the calls and results in it.
    results: dict[str, str]
    unused: list[str]
    previous: tuple[str, int] | None = None  # The thread and the position in an earlier response's id.
    previous_id: str = ""
    store: bool = False  # Whether a new thread is saved.
    client: FromClient = field(default_factory=FromClient)
    edited: bool = False  # Its message only looks like the thread's last one, which a guardrail rewrote.

    @classmethod
    def of(cls, body: ChatRequest, messages: Sequence[ClientMessage], wanted: Format | None, **more: Any) -> "Ask":
        resumes, results = bool(messages) and messages[-1].role == "tool", results_in(messages)
        calls = [name for one in messages for name in (*one.call_ids, one.tool_call_id) if name]
        asked_at = max((at for at, one in enumerate(messages) if one.role == "user"), default=0)
        made = (name for one in messages[asked_at:] for name in one.call_ids)
        answered = {one.tool_call_id for one in messages}
        if resumes and (missing := next((name for name in made if name not in answered), None)):
            raise UsageError(f'The request has no result for the call "{missing:.80}".')
        text, files = ("", ()) if resumes else last_message(messages)
        history, unused = history_in(messages[:-1]), unused_among(messages) + body.unused()
        return cls(text, files, history, body.values, body.user, wanted, resumes, calls, results, unused, **more)

    @property
    def verdict(self) -> bool | None:
        return None if self.files else plain_verdict(self.text)

    @cached_property
    def last_reply(self) -> str:
        return next(reversed(replies_in(self.history)), "")

    def message(self, suffix: str = "") -> Send:
        return self._keyed(len(self.history), self.text, self.files, suffix)

    def earlier(self, suffix: str) -> list[Send]:
        """The user's messages between the last reply and this one, with the keys that they would have by themselves."""
        before = unanswered_in(self.history)
        places = enumerate(before, len(self.history) - len(before))
        return [self._keyed(at, one["content"], one.get("attach", ()), suffix) for at, one in places]

    def _keyed(self, at: int, text: str, files: Sequence[Attachment], suffix: str) -> Send:
        """A regeneration's key differs only in its suffix. A guardrail may redact a text, so only its length counts."""
        place = digest(at, self.last_reply, self.previous, len(text), *fingerprints(files))
        check_message(text, bool(files))
        return Send(text, f"{KEY_PREFIX}{place}:{suffix}", attach=files)
