"""Entries as the separate texts that a webhook or a channel takes to a customer."""

from typing import Any

from swarm.log.entries import (
    Apology,
    AssistantMessage,
    End,
    Entry,
    Notice,
    PersonMessage,
    ShownResult,
    Stop,
    Wait,
)
from swarm.log.views.audience import CUSTOMER
from swarm.log.views.reading import WAITING, attachments_of, sources_of

_KINDS: dict[type, str] = {
    AssistantMessage: "answer",
    PersonMessage: "answer",
    ShownResult: "shown",
    Apology: "apology",
    Stop: "notice",
    Notice: "notice",
}


def texts_of(entry: Entry) -> list[dict[str, Any]]:
    """What an entry tells the customer. For the end of a turn, see `texts_at_end`."""
    match CUSTOMER.entries([entry])[0]:
        case Wait(unasked=False) as wait:
            return [_text("waiting", WAITING["human"], wait.agent)]
        case Entry() as shown if type(shown) in _KINDS and (shown.text.strip() or attachments_of(shown)):
            kind = "refusal" if shown.blocked_by else "aside" if getattr(shown, "calls", ()) else _KINDS[type(shown)]
            text = _text(kind, shown.text, shown.speaker, isinstance(shown, PersonMessage)) | attachments_of(shown)
            return [text | {"sources": sources} if (sources := sources_of([shown])) else text]
    return []


def texts_at_end(end: End, before: End, has_paused: bool) -> list[dict[str, Any]]:
    """What a turn waits for, unless that is as it was when it last stopped and no call `has_paused` since.

    All that the customer is asked is one text, since one yes decides all their approvals.
    """
    texts, pauses = [], CUSTOMER.pauses(end.pending)
    if pauses.for_operator and not before.pending.for_operator:
        texts.append(_text("waiting", WAITING["approval"], None))
    if (own := pauses.for_customer) and (has_paused or own != before.pending.for_customer):
        asked = [*own.approvals, *filter(None, [own.question])]
        text = _text("question" if own.question else "approval", "\n\n".join(map(str, asked)), asked[-1].agent)
        texts.append(text | {"calls": [call.id for call in asked]})
    return texts


def _text(kind: str, text: str, agent: str | None, human: bool = False) -> dict[str, Any]:
    return {"kind": kind, "text": text, "agent": agent, "human": human}
