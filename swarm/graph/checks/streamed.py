"""Checking a reply while it is written, when every one of its guardrails can judge a part."""

import asyncio
from collections.abc import Callable

from swarm.graph.journal import Journal
from swarm.graph.roster import Member
from swarm.graph.user_code.hooks import HookFailed, call_hook, consult, name_of
from swarm.guardrails import Rewrite, Streaming
from swarm.log.entries import Notice


def judges_parts(member: Member) -> bool:
    """An `around_model` hook may replace the reply, and the guardrails are then only meant to get the new one."""
    guardrails = member.hooks.output
    return bool(guardrails) and all(isinstance(one, Streaming) for one in guardrails) and not member.hooks.around_model


class CheckedStream:
    """Passes to `show` as much of a reply as its guardrails have settled. The whole reply is checked afterwards."""

    def __init__(self, member: Member, journal: Journal, show: Callable[[str], None]) -> None:
        self._member, self._journal, self._show = member, journal, show
        self._text = self._shown = ""
        self._grown = asyncio.Event()
        self._task = asyncio.create_task(self._follow())

    def add(self, piece: str) -> None:
        self._text += piece
        self._grown.set()

    def stop(self) -> None:
        self._task.cancel()

    async def _follow(self) -> None:
        checked = 0
        while await self._grown.wait():
            self._grown.clear()
            # Each check reads the text from its start, so a long one is checked less often.
            if len(self._text) < checked * 1.02:
                continue
            checked = len(self._text)
            try:
                passed = await self._passed(self._text)
            except HookFailed as error:
                self._journal.add(Notice(text="A guardrail failed on a part, so the reply waited.", detail=str(error)))
                return
            if passed is None:
                return
            if passed.startswith(self._shown) and (new := passed[len(self._shown) :]):
                self._shown = passed
                self._show(new)

    async def _passed(self, text: str) -> str | None:
        """The start of the text as the guardrails leave it, or None if one blocks it."""
        seconds = self._member.limits["tool_seconds"]
        for guardrail in self._member.hooks.output:
            assert isinstance(guardrail, Streaming)
            length = await call_hook(guardrail.settled, (text,), seconds)
            if not isinstance(length, int) or length < 0:
                raise HookFailed(f"{name_of(guardrail.settled)} gave {length!r:.80}, not a number of characters")
            if not (text := text[:length]).strip():
                return ""
            verdict = await consult(self._journal, guardrail, seconds, text)
            if isinstance(verdict, Rewrite) and isinstance(verdict.text, str):
                text = verdict.text
            elif verdict is not True:
                return None
        return text
