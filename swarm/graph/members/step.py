"""One step of a member: getting its reply, streaming its text, and keeping what there is if it fails."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from swarm import events
from swarm.graph.calls.allowed import AllowedCalls, refusals, stop
from swarm.graph.checks.guardrails import checked_entries
from swarm.graph.checks.streamed import CheckedStream
from swarm.graph.context import attached
from swarm.graph.journal import Journal, Work
from swarm.graph.roster import Member, Roster
from swarm.log import citations
from swarm.log.entries import MAIN, AssistantMessage, Entry, Failure, Partial, Spent
from swarm.log.turn_state import Branch
from swarm.models.retry import OverBudget, Retrier, Unusable
from swarm.support.errors import ModelError
from swarm.support.secrets import Screen
from swarm.support.text import clean

ASK_USER = "ask_user"  # The call that stands in the transcript for a member's own question.


@dataclass
class Step(ABC):
    """A kind of member implements `reply`. `shown` is the text that the user has seen of the reply so far."""

    roster: Roster
    member: Member
    branch: Branch
    allowed: AllowedCalls
    journal: Journal
    retrier: Retrier = field(default_factory=Retrier)
    screen: Screen = field(default_factory=Screen)
    shown: list[str] = field(default_factory=list)
    written: str = ""  # all that it has streamed, with any citations of nothing
    released: int = 0  # how much of that has gone to the user, or to `stream`
    stream: CheckedStream | None = None
    past_guardrails: bool = False  # `reply` has checked its own entries
    began: float = field(default_factory=time.monotonic)

    @abstractmethod
    async def reply(self) -> list[Entry]:
        """The entries for its answer, its calls or its question. A ModelError gives the branch to its fallback."""

    @property
    def about(self) -> dict[str, Any]:
        """The fields that every entry of this step has."""
        return {"agent": self.branch.holder, "branch": self.branch.id}

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.began, 3)

    @property
    def time_limit(self) -> float:
        """The member's `timeout` limits the whole step. Without one, it may be silent as long as a tool may run."""
        return self.member.agent.timeout or self.member.limits["tool_seconds"]

    def show(self, text: str) -> None:
        """Stream a piece of the reply, with any secret in it hidden."""
        self._announce(self.screen.add(text))

    def hand_off(self, reply: AssistantMessage) -> list[Entry]:
        """A reply whose calls are handoffs, with a refusal for each that is not allowed."""
        entries: list[Entry] = [reply, *refusals(self.member, self.branch, self.allowed, reply.calls)]
        if reason := self.allowed.withdrawn:
            entries.append(stop(self.member, self.branch, self.journal.state.notes, reason))
        return entries

    async def take(self) -> None:
        member, branch, journal = self.member, self.branch, self.journal
        await attached.load_texts(journal)
        try:
            async with asyncio.timeout(None) as deadline:
                journal.model_calls.add(deadline)
                try:
                    entries = await self._perform()
                finally:
                    journal.model_calls.discard(deadline)
                    if self.stream:
                        self.stream.stop()
        except (OverBudget, TimeoutError) as error:  # the scheduler stops the branch, or gives it to an operator
            if isinstance(error, TimeoutError) and not journal.wanted_by:
                raise
            entries = self._unfinished()
        except ModelError as error:
            about: dict[str, Any] = self.about | {"usage": self.retrier.take_usage()}
            entries = [*self._unfinished(), Failure(text=str(error), **about)]
            if fallback := self._fall_back(str(error)):
                entries.append(fallback)
            elif isinstance(error, Unusable) and self.allowed.withdrawn:
                entries = [Spent(**about), stop(member, branch, journal.state.notes, self.allowed.withdrawn)]
            elif branch.id == MAIN:
                await journal.record(*entries)
                raise
        except BaseException:
            # What the user saw and what was paid for are kept. The cost of the last request will never be known.
            self.retrier.usage = replace(self.retrier.usage, input=None, output=None, cached=None, cost=None)
            with suppress(Exception):
                await journal.record(*self._unfinished())
            raise
        entries = entries if self.past_guardrails else await checked_entries(member, journal, entries)
        if self.stream and (reply := next((one for one in entries if isinstance(one, AssistantMessage)), None)):
            self._show_rest(reply)
        journal.add(*entries)

    def _show_rest(self, reply: AssistantMessage) -> None:
        """Stream what the guardrails held back, or withdraw what was shown of a reply that they have now blocked."""
        shown = "".join(self.shown)
        if not reply.blocked_by and reply.text.startswith(shown):
            self._emit(reply.text[len(shown) :])
        elif shown:
            self._announce_retry("a guardrail did not let the rest of it through", 0)

    async def _perform(self) -> list[Entry]:
        return await self.journal.perform(Work("graph", self.member.name, self.branch.id), self.reply)

    def _fall_back(self, cause: str, more_replies: int = 0) -> Entry | None:
        target, replies = self.member.fallback, self.branch.replies + more_replies
        if target is None or target in self.branch.gave_up or replies >= self.member.limits["model_calls"]:
            return None
        return self.branch.transfer(target, "fallback", cause=cause)

    def _unfinished(self) -> list[Entry]:
        text, usage = "".join(self.shown), self.retrier.take_usage()
        entries: list[Entry] = [Partial(text=text, **self.about)] if text.strip() and self.branch.id == MAIN else []
        return [*entries, Spent(usage=usage, **self.about)] if usage.calls else entries

    @property
    def _held_back(self) -> bool:
        """Whether its text must be checked whole before any of it is shown."""
        return bool(self.member.hooks.output or self.member.output)

    @property
    def _label(self) -> str:
        """What to drop from the start of the streamed text."""
        return ""

    def _announce(self, text: str, last: bool = False) -> None:
        if self._held_back:
            return
        if self.member.cites:
            self.written += text
            whole = self.written if last else citations.settled(self.written)
            text = citations.citing_only(whole, citations.shown_in(self.journal.state.entries))[self.released :]
            self.released += len(text)
        if text and self.member.hooks.output:
            self.stream = self.stream or CheckedStream(self.member, self.journal, self._emit)
            self.stream.add(text)
        else:
            self._emit(text)

    def _emit(self, text: str) -> None:
        if text:
            self.shown.append(text)
            self.journal.emit(events.Text(agent=self.member.name, text=clean(text), branch=self.branch.id))

    def _announce_retry(self, reason: str, wait: float) -> None:
        self._forget_shown()
        self.journal.emit(events.Retry(agent=self.member.name, reason=reason, wait=wait, branch=self.branch.id))

    def _forget_shown(self) -> None:
        if self.stream:
            self.stream.stop()
        self.screen, self.shown, self.written, self.released, self.stream = Screen(self._label), [], "", 0, None
