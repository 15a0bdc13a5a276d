"""A front end's own requests, such as for a chat's title: one model call, with no tools and no turn."""

import re
from collections.abc import AsyncGenerator

from swarm.events import Event, Message, Status, Turn
from swarm.graph.checks.check import Check
from swarm.graph.context.prompt import today
from swarm.graph.roster import Member
from swarm.models.base import Request
from swarm.models.retry import Retrier
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.server.clients.unsaved import UnsavedJournal
from swarm.support.background import in_thread
from swarm.support.errors import ModelError, UsageError
from swarm.support.text import clean
from swarm.team.hooks import unique

_TASK = re.compile(r"\s*### Task:\s*(.{0,500})")
_KINDS = re.compile(r"\b(title|tags|follow-up questions|search queries)\b", re.IGNORECASE)
# Open WebUI puts this, under the same heading, before a real message that comes with documents.
_WITH_DOCUMENTS = "Respond to the user query"
_PROMPT = "You label chats for a chat application. Do the task, in the format that it asks for, and nothing else."


def is_task(text: str) -> bool:
    found = _TASK.match(text)
    if not found or found[1].startswith(_WITH_DOCUMENTS):
        return False
    return "<chat_history>" in text or bool(_KINDS.search(found[1]))


async def answer(runtime: Runtime, chat: Chat, text: str) -> AsyncGenerator[Event, None]:
    """Every guardrail of the team applies, because a user can type the heading, and it may quote any agent."""
    roster = (await in_thread(runtime.compile)).roster
    member = next((one for one in (roster.member(roster.entry), *roster.members.values()) if one.models), None)
    if not member:
        raise UsageError("This team has no model of its own for titles and tags. Give the front end another for those.")
    outputs = unique(guardrail for one in roster.members.values() for guardrail in one.hooks.output)
    journal, retrier = await UnsavedJournal.of(runtime, roster, chat), Retrier()

    def turn(status: Status, reply: str = "", error: str | None = None) -> Turn:
        used = retrier.usage
        return Turn(
            thread_id="",
            status=status,
            agent=None,
            reply=reply,
            text=reply,
            error=error,
            model_calls=used.calls,
            input_tokens=used.input,
            output_tokens=used.output,
            cached_tokens=used.cached,
            cost=used.cost if used.counted else None,
        )

    check = Check(journal, "input", clean(text))
    await check.run(member, roster.input_guardrails, roster.input_guardrails)
    retrier.usage += check.usage
    if not check.blocks:
        try:
            check = Check(journal, "output", await _ask(member, retrier, check.text))
        except ModelError as error:
            yield turn("failed", error=clean(str(error)))
            return
        await check.run(member, outputs, outputs)
        retrier.usage += check.usage
    reply = check.blocks[0][1] if check.blocks else check.text
    yield Message(agent=member.name, text=reply, answer=True)
    yield turn("blocked" if check.blocks else "done", reply)


async def _ask(member: Member, retrier: Retrier, text: str) -> str:
    messages = [{"role": "system", "content": f"{_PROMPT} {today()}"}, {"role": "user", "content": text}]
    request = Request(None, messages, unstreamed=True)
    for model in member.models[:-1]:
        try:
            return str(clean((await retrier.ask(model, request, patient=False)).text))
        except ModelError:
            continue
    return str(clean((await retrier.ask(member.models[-1], request)).text))
