"""A model call as `around_model` hooks see it: plain dictionaries in, and plain dictionaries out."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

from swarm.graph.journal import Journal
from swarm.graph.roster import Member
from swarm.graph.user_code.hooks import wrapped
from swarm.models.base import ModelReply, Request, Wire, parse_call
from swarm.models.media import FILES, kind_of, without
from swarm.models.retry import OverBudget
from swarm.support.errors import ModelError
from swarm.support.secrets import redact_error


async def through_hooks(
    member: Member, journal: Journal, request: Request, ask: Callable[[Request], Awaitable[ModelReply]]
) -> ModelReply:
    if not member.hooks.around_model:
        return await ask(request)
    replies: list[ModelReply] = []
    seconds, deadline, asking = member.limits["tool_seconds"], asyncio.timeout(None), 0

    def count_requests(more: int) -> None:
        """The hooks' time runs only while no model is being waited for."""
        nonlocal asking
        asking += more
        with suppress(RuntimeError):  # a request may outlive the hook that made it
            deadline.reschedule(None if asking else asyncio.get_running_loop().time() + seconds)

    async def proceed(given: Mapping[str, Any]) -> dict[str, Any]:
        count_requests(1)
        try:
            messages = [_without_cut_pdfs(message, request.messages) for message in given["messages"]]
            replies.append(await ask(replace(request, messages=messages, tools=list(given["tools"]))))
        finally:
            count_requests(-1)
        return _plain(replies[-1])

    shown = deepcopy({"agent": member.name, "messages": request.messages, "tools": request.tools})
    try:
        async with deadline:
            count_requests(0)
            result = await wrapped(journal, member.hooks.around_model, shown, proceed)
        if not isinstance(result, str | Mapping):
            raise TypeError(f"it returned {result!r:.80}, and not a text or what proceed gives")
        plain = {"text": "", "calls": [], **({"text": result} if isinstance(result, str) else result)}
        calls = [parse_call(call["name"], call.get("arguments", {})) for call in plain["calls"]]
    except (ModelError, OverBudget):
        raise
    except Exception as error:
        if deadline.expired():
            raise ModelError(f"An around_model hook gave no answer in {seconds:g} seconds.") from error
        raise ModelError(redact_error(f"An around_model hook failed: {type(error).__name__}: {error}")) from error
    # A provider's signatures are valid only for the reply as it was, so a changed reply loses them.
    return next(
        (reply for reply in reversed(replies) if _plain(reply) == plain), ModelReply(str(plain["text"] or ""), calls)
    )


def _without_cut_pdfs(message: Wire, before: list[Wire]) -> Wire:
    """A PDF is sent as text and as a file. The file would still hold whatever a hook has taken out of the text."""
    if not (pdfs := [file for file in message.get(FILES, ()) if kind_of(file) == "pdf"]):
        return message
    whole = [file for old in before if FILES in old and old["content"] in message["content"] for file in old[FILES]]
    return without(message, [file for file in pdfs if file not in whole])


def _plain(reply: ModelReply) -> dict[str, Any]:
    calls = [{"name": call.name, "arguments": call.raw or deepcopy(call.arguments)} for call in reply.calls]
    return {"text": reply.text, "calls": calls}
