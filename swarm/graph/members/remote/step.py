"""One exchange with a remote agent over A2A, and what it adds to the transcript."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from swarm import events
from swarm.graph.calls import callers
from swarm.graph.members.remote import EXTENSION, Remote
from swarm.graph.members.remote.message import SEND, Link
from swarm.graph.members.step import ASK_USER, Step
from swarm.log.entries import (
    MAIN,
    AssistantMessage,
    Entry,
    Failure,
    Notice,
    Outcome,
    Pause,
    Stop,
    Suspended,
    ToolResult,
    Transfer,
    parts_in,
)
from swarm.support.background import in_thread
from swarm.support.calls import Call
from swarm.support.errors import ModelError, StorageError, UsageError
from swarm.support.secrets import redact_error
from swarm.support.text import clean, clip

if TYPE_CHECKING:
    from swarm.graph.members.remote.client import Answer, Peer

_LOST = "Outcome unknown. {name} may have acted on the request; do not repeat it unasked."


@dataclass
class RemoteStep(Step):
    """One message, up to its answer, its handoff or its question. One that may have arrived is never sent again."""

    deadline: asyncio.Timeout = field(init=False)
    sent: bool = False
    words: str = ""
    progress: str = ""

    async def reply(self) -> list[Entry]:
        if self._failed_last_turn:  # Otherwise a service that is down would keep the user from the other agents.
            return [self.branch.transfer(self.roster.entry, "hand_back")]
        # The SDK is slow to import.
        client = await in_thread(partial(import_module, "swarm.graph.members.remote.client"))
        try:
            peer: Peer = client.Peer(self._remote, self._on_news)
        except UsageError as error:
            raise ModelError(str(error)) from error
        async with peer.http:
            try:
                async with asyncio.timeout(self.time_limit) as self.deadline:
                    await self._exchange(peer)
            except asyncio.CancelledError:
                await self._give_up(peer)
                raise
            except StorageError:
                raise
            except Exception as error:  # whatever a peer sends, it fails only this step
                await self._give_up(peer)
                cause = self._timed_out if self.deadline.expired() else client.cause_of(error)
                raise self._failure(redact_error(cause)) from error
        return self._entries(peer.answer, peer.hands_back)

    @property
    def _remote(self) -> Remote:
        return cast(Remote, self.member.kind)

    @property
    def _failed_last_turn(self) -> bool:
        """Whether it has this turn only because it did not finish the one before."""
        if self.member.name == self.roster.entry or self.branch.came_from:
            return False
        before = (entry for turn in self.journal.state.turns[-2:-1] for entry in reversed(turn.entries))
        last = next((e for e in before if e.branch == MAIN and (e.answers or isinstance(e, Failure | Transfer))), None)
        return isinstance(last, Failure | Stop) and last.agent == self.member.name

    @property
    def _timed_out(self) -> str:
        return f"It timed out after {self.time_limit:g} seconds. If it needs longer, set {self._remote.where}.timeout."

    async def _exchange(self, peer: "Peer") -> None:
        from swarm.graph.members.remote.client import Refused, is_about_arguments

        link = Link(self.member, self.branch, self.journal)
        context = await in_thread(partial(link.context, self.roster))
        metadata = {"via": [*callers.current().chain, callers.team_id(self.roster)]}
        await peer.connect()
        if question := link.question():
            await peer.look_up(question.interrupts[0]["id"], question.told)
        try:
            await self._send(peer, link, context, metadata, question)
        except Refused as refusal:
            if peer.hands_back or peer.answer.task or not is_about_arguments(refusal):
                raise
            # Some peers take only the contexts that they made, and those may expire.
            context = ""
            await self._send(peer, link, context, metadata, question)
        finally:
            if peer.answer.context not in ("", context) and self.sent:
                self.journal.add(link.started(peer.answer.context))

    async def _send(
        self, peer: "Peer", link: Link, context: str, metadata: dict[str, Any], question: Suspended | None
    ) -> None:
        from swarm.graph.members.remote.client import Refused

        unseen, message_id = link.unseen(context), link.message_id(context)
        text = link.text(unseen)
        if peer.hands_back:
            edges = [edge for name, edge in self.member.edges.items() if name in self.allowed.tools]
            described = {colleague.name: colleague.description for colleague in self.member.colleagues}
            metadata = metadata | {"handoffs": {edge.name: described[edge.name] for edge in edges}}
            metadata |= {"answers": question.interrupts[0]["message"]} if question else {}
        answered = [
            self.branch.result(call, "ok", f"The answer: {clip(text, 4000)}") for call in self.branch.open.values()
        ]
        await self.journal.record(*answered, *self._notices(unseen), link.started(context))
        self.sent = True
        try:
            await peer.send(message_id, context, text, metadata)
            if peer.answer.state == "rejected":
                raise Refused(peer.answer.status_text or "It rejected the task.")
        except Refused:
            self.sent = False
            self._note("refused", "Not run. It did not take the message.")
            raise

    def _notices(self, unseen: list[Entry]) -> list[Entry]:
        names = (part.name for entry in unseen if not isinstance(entry, ToolResult) for part in parts_in([entry]))
        texts = [
            f'{self.member.name} cannot see "{name}", and was given only its name.' for name in dict.fromkeys(names)
        ]
        told = {entry.text for entry in self.journal.state.entries if isinstance(entry, Notice)}
        return [Notice(text=text) for text in texts if text not in told]

    async def _give_up(self, peer: "Peer") -> None:
        if self.sent:
            await peer.cancel()

    def _failure(self, cause: str) -> ModelError:
        who = f"The remote agent {self.member.name} at {self._remote.url}"
        if not self.sent:
            return ModelError(f"{who} did not get the message, so it is safe to try again. {cause}")
        self._note("unknown", _LOST.format(name=self.member.name))
        return ModelError(f"{who} did not finish: outcome unknown. {cause}")

    def _note(self, outcome: Outcome, text: str) -> None:
        """Tell colleagues, such as a fallback, what became of the message.

        An `inner` reply leaves the member counted as started, so that finishing the turn does not run it again.
        """
        call = Call(SEND)
        self.journal.add(AssistantMessage(calls=[call], implied=True, inner=outcome == "unknown", **self.about))
        self.journal.add(self.branch.result(call, outcome, text), announce=False)

    def _on_news(self, answer: "Answer") -> None:
        member, words = self.member, answer.words
        if not member.agent.timeout:
            self.deadline.reschedule(asyncio.get_running_loop().time() + self.time_limit)
        if not words.startswith(self.words):
            self.words = ""
            self._announce_retry("it changed its reply", 0)
        self.show(words[len(self.words) :])
        self.words = words
        if not (answer.is_settled or member.hooks.output) and answer.status_text not in ("", self.progress):
            self.progress = answer.status_text
            text = clean(clip(self.progress, 4000))
            self.journal.emit(events.Progress(agent=member.name, tool="", text=text, data=text, branch=self.branch.id))

    def _entries(self, answer: "Answer", hands_back: bool) -> list[Entry]:
        said = answer.status_text
        reply = AssistantMessage(text=answer.words, seconds=self.seconds, **self.about)
        if answer.state == "input_required":
            return self._pause(reply, answer)
        if answer.state != "completed":
            raise self._failure(redact_error(f'Its task ended as "{answer.state}". {clip(said, 1000)}'.strip()))
        if said.strip() not in reply.text:
            reply.text = "\n\n".join(filter(None, (reply.text, said)))
        if isinstance(target := answer.metadata.get("handoff"), str):
            return self._hand_off(reply, target, answer.metadata.get("task"))
        reply.text = reply.text if reply.text.strip() else answer.last_words
        if not reply.text.strip():
            raise self._failure("It completed its task and said nothing.")
        reply.origin, reply.cut = EXTENSION if hands_back else None, answer.metadata.get("status") == "limited"
        return [reply]

    def _hand_off(self, reply: AssistantMessage, target: str, task: object) -> list[Entry]:
        member = self.member
        if member.handoff_tool(target) not in member.edges:
            raise self._failure(f'It handed the conversation to "{target:.60}", to which it has no edge.')
        reply.calls = [Call(member.handoff_tool(target), {"task": task} if task else {})]
        return self.hand_off(reply)

    def _pause(self, reply: AssistantMessage, answer: "Answer") -> list[Entry]:
        reply.calls = [call := Call(ASK_USER)]
        asked = {"id": answer.task, "form": "text", "calls": [call.id], "message": answer.status.message.message_id}
        question = answer.status_text.strip() or f"{self.member.name} needs more from you."
        return [
            reply,
            Suspended(interrupts=[asked], told=sorted({*answer.told, *answer.artifacts}), **self.about),
            Pause(text=question, call=call.id, tool=call.name, needs="input", on_message="answer", **self.about),
        ]
