"""One message to an A2A agent and its answer, through the official SDK."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, cast

import httpx2
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES
from google.protobuf.json_format import MessageToDict

from swarm import telemetry
from swarm.graph.members.remote import EXTENSION, Remote
from swarm.graph.requests import MAX_MESSAGE_CHARACTERS
from swarm.support.network import client_options, connection_advice
from swarm.support.text import clip, to_json

CONNECT_SECONDS = 10
CANCEL_SECONDS = 2
LONGEST_POLL_SECONDS = 2
POLL_FAILURES = 3
# With these, a peer says that it did not take the request.
_REFUSING_STATUSES = {*range(300, 400), 400, 401, 403, 404, 405, 413, 415, 422, 429}
_REFUSALS = (
    *(httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError),
    *(errors.InvalidParamsError, errors.InvalidRequestError, errors.MethodNotFoundError, errors.JSONParseError),
    *(errors.TaskNotFoundError, errors.UnsupportedOperationError, errors.ContentTypeNotSupportedError),
    *(errors.VersionNotSupportedError, errors.ExtensionSupportRequiredError),
)


class Refused(Exception):
    """The peer certainly did not act on the message."""


@dataclass
class Answer:
    """What the peer has said so far. `told` has the artifacts that the user was given earlier in this task."""

    told: frozenset[str] = frozenset()
    task: str = ""
    context: str = ""
    status: types.TaskStatus = field(default_factory=types.TaskStatus)
    artifacts: dict[str, str] = field(default_factory=dict)
    last_words: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def state(self) -> str:
        """As in "completed" or "input_required"."""
        known = self.status.state in TaskState.values()
        return TaskState.Name(self.status.state).removeprefix("TASK_STATE_").lower() if known else "unknown"

    @property
    def is_settled(self) -> bool:
        return self.status.state in TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES

    @property
    def words(self) -> str:
        return "\n\n".join(text for name, text in self.artifacts.items() if name not in self.told and text)

    @property
    def status_text(self) -> str:
        return _text_of(self.status.message.parts)

    def add(self, event: types.StreamResponse) -> None:
        if not (kind := event.WhichOneof("payload")):
            return
        about = getattr(event, kind)
        self.context = about.context_id or self.context
        self.task = (about.id if kind == "task" else about.task_id) or self.task
        if isinstance(own := MessageToDict(about.metadata).get(EXTENSION), dict):
            self.metadata = own
        if kind == "message":
            self.status = types.TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=about)
        elif kind == "artifact_update":
            name = about.artifact.artifact_id
            self.artifacts[name] = (self.artifacts.get(name, "") if about.append else "") + _text_of(
                about.artifact.parts
            )
        else:
            self.status = about.status
        if kind == "task":
            self.artifacts |= {one.artifact_id: _text_of(one.parts) for one in about.artifacts}
            if about.history and about.history[-1].role == types.Role.ROLE_AGENT:
                self.last_words = _text_of(about.history[-1].parts)
        if not self.is_settled:
            self.last_words = self.status_text or self.last_words
        if sum(map(len, self.artifacts.values())) + self.status.ByteSize() > MAX_MESSAGE_CHARACTERS:
            raise OverflowError(f"its answer is longer than {MAX_MESSAGE_CHARACTERS:,} characters")


class Peer:
    """Every request goes to the declared origin, whatever the card says, and no redirect is followed."""

    def __init__(self, remote: Remote, on_news: Callable[[Answer], None]) -> None:
        self._url, self._on_news, token = httpx2.URL(remote.url), on_news, remote.token()
        self.http = httpx2.AsyncClient(
            headers=telemetry.outgoing_headers() | ({"authorization": f"Bearer {token}"} if token else {}),
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            follow_redirects=False,
            **client_options(),
        )
        self.answer, self.hands_back = Answer(), False
        self._client: Client
        self._streams = False

    async def connect(self) -> None:
        base, _, name = str(self._url).rpartition("/") if self._url.path.endswith(".json") else (self._url, "", "")
        card = await A2ACardResolver(self.http, str(base)).get_agent_card(name or None)
        for interface in card.supported_interfaces:
            with suppress(httpx2.InvalidURL):
                interface.url = str(self._url.copy_with(raw_path=self._url.join(interface.url).raw_path))
                continue
            interface.protocol_binding = ""  # so it is never chosen
        self._streams = card.capabilities.streaming
        self.hands_back = any(extension.uri == EXTENSION for extension in card.capabilities.extensions)
        config = ClientConfig(httpx_client=self.http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
        self._client = ClientFactory(config).create(card)

    async def look_up(self, task: str, told: Iterable[str]) -> None:
        """See how a task that asked a question stands. If it has ended since, the answer starts a new one."""
        self.answer = answer = Answer(frozenset(told), task)
        try:
            answer.add(types.StreamResponse(task=await self._client.get_task(types.GetTaskRequest(id=task))))
        except errors.TaskNotFoundError:
            answer.task = ""
        except (errors.UnsupportedOperationError, errors.MethodNotFoundError):
            pass
        if answer.status.state in TERMINAL_TASK_STATES:
            answer.task = ""
        answer.last_words, answer.metadata = "", {}

    async def send(self, message_id: str, context: str, text: str, metadata: dict[str, Any]) -> None:
        """Send it once, and wait until the task has ended or asks. After a broken stream, the task is only read."""
        answer, before = self.answer, self.answer.status
        message = types.Message(
            message_id=message_id,
            context_id=context,
            task_id=answer.task,
            role=types.Role.ROLE_USER,
            parts=[types.Part(text=text)],
            metadata={EXTENSION: metadata},
        )
        # A task whose id is known early can be cancelled, and its answer outlives the connection.
        at_once = types.SendMessageConfiguration(return_immediately=not (self._streams or answer.task))
        events = self._client.send_message(types.SendMessageRequest(message=message, configuration=at_once))
        answer.status, heard = types.TaskStatus(), False
        try:
            async with aclosing(cast(AsyncGenerator[types.StreamResponse, None], events)) as stream:
                async for event in stream:
                    heard = True
                    self._take_in(event)
                    if answer.is_settled and answer.status != before:  # a stream may start with the old question
                        break
        except (errors.A2AError, httpx2.HTTPError) as error:
            if not heard and _is_refusal(error):
                raise Refused(cause_of(error)) from error
            if not (heard and answer.task):
                raise
            answer.status = types.TaskStatus()
        if not (heard and (answer.task or answer.is_settled)):
            raise EOFError("it sent no answer")
        await self._poll()

    async def cancel(self) -> None:
        """Ask it to stop. It may not, and it may have acted already."""
        if self.answer.task and not self.answer.is_settled:
            with suppress(Exception):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await self._client.cancel_task(types.CancelTaskRequest(id=self.answer.task))

    async def _poll(self) -> None:
        wait, failures, last = 0.05, 0, None
        while not self.answer.is_settled:
            await asyncio.sleep(wait)
            wait = min(wait * 2, LONGEST_POLL_SECONDS)
            try:
                task, failures = await self._client.get_task(types.GetTaskRequest(id=self.answer.task)), 0
            except errors.A2AError:
                if (failures := failures + 1) >= POLL_FAILURES:
                    raise
                continue
            if task != last:
                self._take_in(types.StreamResponse(task=(last := task)))

    def _take_in(self, event: types.StreamResponse) -> None:
        self.answer.add(event)
        self._on_news(self.answer)


def is_about_arguments(refusal: Refused) -> bool:
    return isinstance(refusal.__cause__, errors.InvalidParamsError)


def cause_of(error: BaseException) -> str:
    """One sentence or two, for the user."""
    cause = error.__cause__
    if isinstance(cause, httpx2.HTTPStatusError) and not isinstance(error, _REFUSALS):
        status = cause.response.status_code
        advice = " Check the token that a2a_token_env names." if status == 401 else ""
        advice += " Redirects are not followed, so give a2a the final URL." if 300 <= status < 400 else ""
        return f"It answered {cause.request.url.path} with HTTP {status}.{advice}"
    if isinstance(cause, httpx2.TransportError):
        return f"The connection failed ({str(cause) or type(cause).__name__}). {connection_advice(cause)}".strip()
    text = clip(str(error), 500).rstrip(".") or type(error).__name__
    return f"{text[0].upper()}{text[1:]}."


def _is_refusal(error: Exception) -> bool:
    cause = error.__cause__
    status = cause.response.status_code if isinstance(cause, httpx2.HTTPStatusError) else None
    return isinstance(error, _REFUSALS) or isinstance(cause, _REFUSALS) or status in _REFUSING_STATUSES


def _text_of(parts: Iterable[types.Part]) -> str:
    """Data is given as JSON, and a file only by its name or address. Nothing is fetched."""
    parts = [part for part in parts if EXTENSION not in part.metadata]
    texts = []
    for part in parts:
        match part.WhichOneof("content"):
            case "text":
                texts.append(part.text)
            case "data":
                texts.append(f"\n{to_json(MessageToDict(part.data))}\n")
            case "url" | "raw":
                texts.append(f"\n(A file, which is not passed on: {part.url or part.filename or part.media_type})\n")
    return "".join(texts)
