"""A turn as the one text that a chat client shows."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from swarm import events
from swarm.events import Event, Turn
from swarm.log.citations import places_in
from swarm.log.views.sources import Sources, listed, to_list, with_sources, without_sources
from swarm.server.clients.history import reference_to, thread_named_by
from swarm.server.clients.messages import paragraphs
from swarm.server.clients.streaming import BROKE_OFF, Reader
from swarm.server.clients.tools import call_id_in
from swarm.storage.rows import PAUSED
from swarm.support.background import in_thread
from swarm.support.calls import Usage
from swarm.support.text import to_json


@dataclass
class ClientReply:
    """`text`, `turn` and `refused` are known once `pieces` has ended.

    thread_id   The saved thread, if there is one from the start, and `seq` its position before this request.
    typed       The text must be the typed answer. Anything else is `refused`.
    by_message  The user's next message can approve a call.
    unnamed     The client names no thread, so a reply that pauses ends with the thread's id, or has it in each call's.
    most_calls  How many of its own calls the client takes at once. Its next request is given the others.
    used_before What the turn had used by the client's last response.
    """

    reader: Reader
    streamed: bool
    thread_id: str | None = None
    seq: int = 0
    typed: bool = False
    by_message: bool = False
    unnamed: bool = False
    most_calls: int | None = None
    used_before: Usage = field(default_factory=Usage)
    on_end: Callable[[str, Turn], None] | None = None
    text: str = ""
    refused: bool = False
    turn: Turn = field(init=False)
    cited: list[events.Message] = field(default_factory=list)  # the messages whose sources are in the text
    _streamed_so_far: str = ""

    @property
    def headers(self) -> dict[str, str]:
        return {"x-thread-id": quote(self.thread_id)} if self.thread_id else {}

    @property
    def calls(self) -> list[dict[str, str]]:
        """Those that the client is to run, with the fields that both protocols give them."""
        return [
            {
                "id": call_id_in(self.turn.thread_id, call.id) if self.unnamed else call.id,
                "name": call.tool or "",
                "arguments": to_json(call.arguments or {}),
            }
            for call in self.turn.pauses.for_client[: self.most_calls]
        ]

    @property
    def usage(self) -> Usage:
        """The tokens of this response alone."""
        turn, before = self.turn, self.used_before
        now = Usage(input=turn.input_tokens, output=turn.output_tokens, cached=turn.cached_tokens)
        return now + Usage(input=-(before.input or 0), output=-(before.output or 0), cached=-(before.cached or 0))

    async def read(self) -> None:
        async for _ in self.pieces():
            pass

    async def pieces(self) -> AsyncIterator[str | None]:
        """The text as it comes. None says that it is time for a keep-alive."""
        live = self.streamed and not self.typed
        async for event in self.reader.events():
            if isinstance(event, events.Message) and not event.branch and to_list(event.text, event.sources):
                self.cited.append(event)
            if event is None:
                yield None
            elif isinstance(event, Turn):
                self.turn = event
                piece = self._ending(event, live)
                self.text += piece
                self.thread_id = event.thread_id if event.status in PAUSED else self.thread_id
                if piece:
                    yield piece
            elif live and (piece := self._piece(event)):
                self.text += piece
                yield piece
        if on_end := self.on_end:
            await in_thread(lambda: on_end(without_sources(self.text), self.turn))

    def _piece(self, event: Event) -> str:
        said = self._streamed_so_far
        gap = "\n\n" if self.text and not said else ""
        match event:
            case events.Text(branch="") if event.text:
                self._streamed_so_far += event.text
                return gap + event.text
            case events.Message(branch=""):
                self._streamed_so_far = ""
                return gap + with_sources(event.text, event.sources).removeprefix(said)
            case events.Retry(branch="") if said:  # Text that has been sent cannot be taken back.
                self._streamed_so_far = ""
                return BROKE_OFF
        return ""

    def _ending(self, turn: Turn, live: bool) -> str:
        if self.typed and turn.output is not None:
            return to_json(turn.as_dict()["output"])
        self.refused = self.typed and not self.calls
        waits = turn.status in PAUSED and not self.calls  # The user is asked once the client has run its calls.
        reference = reference_to(turn.thread_id) if self.unnamed and waits else ""
        rest = paragraphs("" if live else self._whole(turn), waiting_text(turn, self.by_message) * waits, reference)
        rest = f"\n\n{rest}" if rest and self.text else rest
        # A model may end its own text with a thread reference. The full stop keeps it from being read as one.
        return f"{rest}." if not reference and thread_named_by(without_sources(self.text + rest)) else rest

    def _whole(self, turn: Turn) -> str:
        """Sources follow their own message, because missed replies come from turns that use the same numbers."""
        text, at = turn.text, 0
        for message in self.cited:
            if (start := text.find(message.text, at)) >= 0:
                end, sources = start + len(message.text), listed(message.sources)
                text, at = text[:end] + sources + text[end:], end + len(sources)
        # A turn that is carried on repeats what it said before its pause, and no event brings that again.
        if earlier := [one for one in turn.sources if listed([one]) not in text]:
            self.cited.append(events.Message(agent="", text=turn.text, answer=True, sources=earlier))
        return with_sources(text, earlier)

    @property
    def citations(self) -> list[dict[str, Any]]:
        return url_citations(self.text, [message.sources for message in self.cited])


def url_citations(text: str, lists: Sequence[Sources]) -> list[dict[str, Any]]:
    """OpenAI's fields for each citation of a source with a link. A number is explained by the list that follows it."""
    found, at = list[dict[str, Any]](), 0
    for sources in lists:
        if (end := text.find(listed(sources), at)) >= 0:
            links = {one["number"]: {"url": one["url"], "title": one["title"]} for one in sources if one["url"]}
            places = (place for place in places_in(text[at:end]) if place[0] in links)
            found += [links[n] | {"start_index": at + start, "end_index": at + stop} for n, start, stop in places]
            at = end + len(listed(sources))
    return found


def waiting_text(turn: Turn, by_message: bool = False) -> str:
    """What the user is asked. If a message can approve, it names the calls, so that a yes covers only these."""
    calls = turn.pauses.for_customer
    if question := calls.question:
        return str(question)
    if not calls:
        return ""
    described, ids = "; ".join(map(str, calls)), ", ".join(calls.ids)
    if by_message:
        return f'This waits for approval: {described}\n\nAnswer "yes" or "no". (Request {ids})'
    return f"This waits for approval in thread {turn.thread_id}: {described}"


def finish_reason(turn: Turn) -> str:
    return {"limited": "length", "blocked": "content_filter"}.get(turn.status, "stop")
