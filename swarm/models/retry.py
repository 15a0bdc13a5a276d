"""Asking one model until its reply can be used, or it is time to give up."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial

from swarm import telemetry
from swarm.models.base import Listener, Model, ModelReply, Request, Tokens
from swarm.models.faults import Fault
from swarm.models.media import MOST_GUESSES, File, Showing
from swarm.models.reasoning import STAMP, stamp_of
from swarm.models.reply_text.draft import Draft, has_unread_call
from swarm.support.calls import Usage
from swarm.support.errors import ContextOverflow, ModelError
from swarm.support.text import estimate_tokens, to_json

SILENCE_SECONDS = 55
REPLY_SECONDS = 1800
RETRY_SECONDS = 55
ASKED_WAIT_SECONDS = 120  # Limits are mostly per minute, so providers ask for waits of up to about 60 seconds.
ATTEMPTS = 6
BAD_REPLIES = 3
FIRST_WAIT = 0.5
_CALL_AS_TEXT = "it was a tool call written as text"
_TURN_ON_PARSING = (
    "The server does not parse this model's tool calls. Start llama-server with --jinja, or vLLM with "
    "--enable-auto-tool-choice and --tool-call-parser, or use a model whose template supports tools."
)
# Takes the place of `Retrier.ask`, with the same arguments, while a comparison records or replays.
taped_ask: ContextVar[Callable[..., Awaitable[ModelReply]] | None] = ContextVar("taped_ask", default=None)


class Unusable(ModelError):
    """The provider works, but the model kept giving replies that cannot be used."""


class Rejected(ModelError):
    """The provider will not take this request, however often it is sent."""


class OverBudget(Exception):
    """The turn's tokens or cost are used up, so the next request was not sent."""


@dataclass
class Retrier:
    """Makes requests for one step, and adds up what they cost, the failed ones too."""

    on_text: Listener = lambda text: None
    on_retry: Callable[[str, float], None] = lambda reason, wait: None
    over_budget: Callable[[Usage], bool] = lambda used: False
    usage: Usage = field(default_factory=Usage)
    unseen: list[File] = field(default_factory=list)  # the files that the last reply was made without

    def take_usage(self) -> Usage:
        usage, self.usage = self.usage, Usage()
        return usage

    async def ask(
        self,
        model: Model,
        request: Request,
        validate: Callable[[ModelReply], str | None] | None = None,
        patient: bool = True,
    ) -> ModelReply:
        """`validate` may return an instruction, with which the model is then asked again."""
        if taped := taped_ask.get():
            return await taped(self, model, request, validate, patient)
        deadline = time.monotonic() + model.settings.get("retry_seconds", RETRY_SECONDS)
        # Waits that the provider asks for put the deadline off, unless the user set it or another model can answer.
        spare = 0.0 if {"retry_seconds", "fallback"} & model.settings.keys() else ASKED_WAIT_SECONDS
        asked, failures, bad, adapted = request, 0, 0, 0
        showing = Showing(model.sight, request.load) if request.load else None
        while True:
            if self.over_budget(self.usage):
                raise OverBudget
            try:
                attempt = partial(self._attempt, model, asked, showing, deadline if failures else None, bad > 0)
                reply = await _traced(model, asked, attempt)
            except Fault as fault:
                if fault.sort == "adapted" and (adapted := adapted + 1) < 10 + (2 * MOST_GUESSES if showing else 0):
                    self.on_retry(str(fault), 0)
                    continue
                wait = max(FIRST_WAIT * 2**failures * random.uniform(0.8, 1), fault.wait or 0)
                failures += 1
                if fault.wait and fault.wait <= spare:
                    spare, deadline = spare - fault.wait, deadline + fault.wait
                if (
                    fault.sort != "transient"
                    or not patient
                    or failures == ATTEMPTS
                    or time.monotonic() + wait > deadline
                ):
                    raise _explain(model, fault, failures) from None
                self.on_retry(str(fault), wait)
                await asyncio.sleep(wait)
                continue
            objection = _objection(reply, request, bad) or (validate and validate(reply))
            if not objection:
                return reply
            bad += 1
            reason, _, advice = objection.partition(". ")
            if bad == BAD_REPLIES or not patient:
                unparsed = reason == _CALL_AS_TEXT and request.tools and model.calls_come != "parsed"
                remedy = _TURN_ON_PARSING if unparsed else "Try again or reword it."
                raise Unusable(f"{model.name} gave no usable reply in {bad} tries: {reason}. {remedy}")
            self.on_retry(reason, 0)
            # The same request would be likely to get the same reply.
            system = request.messages[0]
            nudge = f"{system['content']}\n\nYour last reply was discarded: {reason}. {advice}"
            asked = replace(request, messages=[{**system, "content": nudge}, *request.messages[1:]])

    async def _attempt(
        self, model: Model, request: Request, showing: Showing | None, deadline: float | None, retried: bool
    ) -> ModelReply:
        patience = model.settings.get("timeout", SILENCE_SECONDS)
        first = patience if deadline is None else min(patience, max(deadline - time.monotonic(), 2))
        loop = asyncio.get_running_loop()
        self.usage.calls += 1
        draft = Draft(model, request, self.on_text, lambda reason: self.on_retry(reason, 0))
        sent = replace(request, messages=await showing.filled(request.messages)) if showing else request
        pieces: list[str] = []
        reply = None
        try:
            async with asyncio.timeout(max(REPLY_SECONDS, patience)), asyncio.timeout(first) as silence:

                def on_text(text: str) -> None:
                    pieces.append(text)
                    when = loop.time() + patience
                    if not silence.expired() and when - (silence.when() or 0) > patience / 20:
                        silence.reschedule(when)
                    if text:
                        draft.add(text)

                reply = await _send(model, sent, on_text)
        except Fault as fault:
            if showing and showing.blames(fault):
                raise Fault("adapted", f"the request is sent again without some of its files ({fault})") from None
            raise
        except TimeoutError:
            message = f"no reply came in {patience:g} seconds (for a slow model, raise SWARM_MODEL_TIMEOUT)"
            raise Fault("transient", message) from None
        finally:
            if reply or pieces:  # A broken stream is billed too, so estimate its usage.
                self.usage += _usage(model, request, reply or ModelReply("".join(pieces)))
        if showing:
            showing.worked()
            self.unseen = showing.unseen
        return draft.finish(reply, retried)


async def _traced(model: Model, request: Request, attempt: Callable[[], Awaitable[ModelReply]]) -> ModelReply:
    if not (trace := telemetry.current()):
        return await attempt()
    with trace.model_call(model.name, model.provider, request.messages) as span:
        reply = await attempt()
        trace.model_replied(span, reply.text, reply.calls, reply.finish, reply.tokens or ())
    return reply


async def _send(model: Model, request: Request, on_text: Listener) -> ModelReply:
    """One request, with only the earlier reasoning that the provider will take."""
    enforced = model.binding.enforced
    kept: list[str] = []
    if enforced or any(STAMP in message for message in request.messages):
        messages, kept = model.binding.sendable(request.messages, request.tools)
        request = replace(request, messages=messages)
    try:
        reply = await model.attempt(request, on_text)
    except Fault as fault:
        if model.binding.learn(fault.said, enforced, kept):
            raise Fault("adapted", "the model refuses reasoning from before the prompt changed") from None
        raise
    if reply.extra:
        reply.extra[STAMP] = stamp_of(request.messages, request.tools)
    return reply


def _objection(reply: ModelReply, request: Request, tries: int) -> str | None:
    if reply.finish != "stop" and reply.calls:
        return "it was cut off in the middle of a tool call. Make fewer calls, with shorter arguments."
    if not reply.calls and not reply.text.strip():
        cause = {"stop": "empty", "length": "cut off before any text", "filter": "blocked by a content filter"}
        return f"it was {cause[reply.finish]}. Answer the user now."
    if reply.finish == "length" and not tries and request.agent:
        return "it was cut off at the length limit. Answer more briefly."
    if has_unread_call(reply, request):
        return f"{_CALL_AS_TEXT}. Make a real call to an offered tool, or answer in words."
    return None


def _usage(model: Model, request: Request, reply: ModelReply) -> Usage:
    if reply.tokens is None:
        written = reply.text + "".join(to_json(call.arguments) for call in reply.calls)
        guess = Tokens(estimate_tokens(to_json([request.messages, request.tools])), estimate_tokens(written))
        return Usage(0, None, None, None, guess.input + guess.output, model.prices(guess) if model.prices else 0, None)
    read, wrote = reply.tokens.input, reply.tokens.output
    # A gateway may report more cached tokens than there was input.
    cached = min(max(reply.tokens.cached, 0), read)
    tokens = Tokens(read, wrote, cached, min(max(reply.tokens.cache_written, 0), read - cached))
    cost = model.prices(tokens) if model.prices else None
    return Usage(0, read, wrote, cost, read + wrote, cost or 0, cached)


def _explain(model: Model, fault: Fault, attempts: int) -> ModelError:
    said = str(fault).rstrip(".")
    if fault.sort == "overflow":
        return ContextOverflow(f"The request does not fit the window of {model.name} ({said}). Shorten the prompt.")
    if fault.sort == "key":
        variable = model.settings.get("api_key_env", model.usual_key)
        return ModelError(f"The provider of {model.name} refused the key ({said}). Check {variable}.")
    if fault.sort == "credit":
        return ModelError(f"The credit or quota for {model.name} is used up ({said}). Add some, or use another model.")
    if fault.sort == "transient":
        asked = f" It asks for a wait of {fault.wait:.0f} seconds." if fault.wait else ""
        tries = f" {attempts} times" if attempts > 1 else ""
        return ModelError(f"{model.name} failed{tries}: {said}.{asked} Check the endpoint, or try again later.")
    advice = " Check the model's name and the base URL." if fault.status == 404 else ""
    return Rejected(f"{model.name} refused the request: {said}.{advice}")
