"""What a remote agent is sent, and in which context. Both are worked out from the log.

Before each message, a `Started` entry is saved whose text is the link's id and the context's. All that lies before it
has been sent, unless a refusal of the call `SEND` follows.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from swarm.graph.context import view
from swarm.graph.journal import Journal
from swarm.graph.members.step import ASK_USER
from swarm.graph.roster import Member, Roster
from swarm.log.entries import (
    Answer,
    AppEvent,
    AssistantMessage,
    Entry,
    HeldMessage,
    Part,
    PersonMessage,
    Started,
    Stop,
    Suspended,
    Task,
    ToolResult,
    Transfer,
    UserMessage,
)
from swarm.log.turn_state import Branch
from swarm.support.text import clip, estimate_tokens, to_json
from swarm.tools.results import as_text

SEND = "send_message"


@dataclass
class Link:
    """One thread's conversation with one remote agent."""

    member: Member
    branch: Branch
    journal: Journal

    @property
    def id(self) -> str:
        """A fork of the thread gets a new id, as does each item of a fan-out. A copy keeps the same one."""
        mapped = isinstance(first := self.branch.entries[0], Task) and first.mapped
        return _digest(self.journal.thread_id, self.member.name, self.member.kind.url, self.branch.id if mapped else "")

    def context(self, roster: Roster) -> str:
        """The context last used. If that turn was undone, a new one starts, since the peer still remembers it."""
        link, entries = f"{self.id} ", self._entries()
        saved = roster.last_contact(self.journal.thread_id, self.id)
        live = (one.text for one in reversed(entries) if isinstance(one, Started) and one.text.startswith(link))
        text = next(live, "") if saved is None else saved
        return text.removeprefix(link) or _digest(link, entries[-1].id)

    def started(self, context: str) -> Started:
        return Started(text=f"{self.id} {context}", member=True, agent=self.branch.holder, branch=self.branch.id)

    def message_id(self, context: str) -> str:
        """A graph that runs a node again gives it the same id, so a peer can tell that it is a repeat."""
        return _digest(context, self.branch.entries[-1].id)

    def question(self) -> Suspended | None:
        """The peer's question, if the next message is the answer to it."""
        sent = self._last_sent(self.branch.entries)
        turning = [one for one in self.branch.entries[sent + 1 :] if isinstance(one, Suspended | Transfer)]
        return turning[-1] if turning and isinstance(turning[-1], Suspended) else None

    def unseen(self, context: str) -> list[Entry]:
        """What the peer may see and has not yet seen in this context, if any. The answer to its question comes last."""
        entries = self._entries()
        sent = self._last_sent(entries, context) if context else -1
        new = {entry.id for entry in entries[sent + 1 :] if sent < 0 or not self._is_own(entry)}
        turns = (view.visible(turn, self.member, self.branch.id) for turn in self.journal.state.turns)
        unseen = [one for turn in turns for one in turn if one.id in new and not isinstance(one, Answer)]
        asked = question.interrupts[0]["calls"] if (question := self.question()) else ()
        return [*unseen, *(one for one in self.branch.entries if isinstance(one, Answer) and one.call in asked)]

    def text(self, entries: list[Entry]) -> str:
        said = [line for entry in entries for line in _lines(entry, self.member.name)]
        return _within(said, self.member.limits["context_tokens"])

    def _is_own(self, entry: Entry) -> bool:
        return isinstance(entry, AssistantMessage | Stop) and entry.speaker == self.member.name

    def _entries(self) -> list[Entry]:
        return [entry for turn in self.journal.state.turns for entry in turn.entries]

    def _last_sent(self, entries: list[Entry], context: str | None = None) -> int:
        """The place of the last message that may have arrived, in one context or in any. Otherwise -1."""
        link, refused = f"{self.id} ", set[str]()
        for place, entry in reversed([*enumerate(entries)]):
            if isinstance(entry, ToolResult) and (entry.agent, entry.tool) == (self.member.name, SEND):
                refused |= {entry.branch} if entry.outcome == "refused" else set()
            elif isinstance(entry, Started) and entry.text.startswith(link):
                if entry.branch not in refused and context in (None, entry.text.removeprefix(link)):
                    return place
                refused.discard(entry.branch)
        return -1


def _lines(entry: Entry, me: str) -> Iterator[tuple[str, str]]:
    """Who said what. Only these kinds ever leave: no tool's call or result, note or summary does."""
    match entry:
        case AppEvent():
            yield "Event from the application", "A colleague's background work has ended." if entry.call else entry.text
        case UserMessage(marker=False) | HeldMessage() if not entry.blocked_by and me not in entry.barred:
            yield "User", _with_files(entry.text, entry.parts)
        case AssistantMessage() | PersonMessage() | Stop() if entry.text:
            yield "You" if entry.speaker == me else f"Agent {entry.speaker}", entry.text
        case Task() | Transfer() if entry.holder == me and entry.text:
            yield f"Task from {entry.agent}", entry.text
        case ToolResult(outcome="refused" | "denied") if entry.agent == me and entry.tool not in (SEND, ASK_USER):
            yield "Team", "Your handoff was refused, so answer the user yourself."  # the reason may be private
        case Answer():
            yield "User", _with_files("(no answer)" if entry.value is None else as_text(entry.value), entry.parts)


def _with_files(text: str, parts: list[Part]) -> str:
    files = [f"(The user attached {to_json(part.name or part.media_type)}. It is not passed on.)" for part in parts]
    return "\n".join(filter(None, [text, *files]))


def _within(said: list[tuple[str, str]], tokens: int) -> str:
    """A lone message or task goes as it stands. Otherwise lines are indented, so none can pass for another's words."""
    if len(said) == 1 and said[0][0].startswith(("User", "Task")):
        return clip(said[0][1], tokens * 4)
    kept: list[str] = []
    left = tokens
    for speaker, text in reversed(said):
        line = f"{speaker}: " + "\n  ".join(clip(text, tokens * 2).splitlines())
        if (left := left - estimate_tokens(line)) < 0 and kept:
            kept.append("(Earlier messages are left out.)")
            break
        kept.append(line)
    return "\n\n".join(reversed(kept)) or "Carry on."


def _digest(*parts: Any) -> str:
    return hashlib.sha256(to_json(parts).encode(errors="replace")).hexdigest()[:32]
