"""A reply as it is being written: which of its text is the answer, and which is reasoning or a call."""

import re
from collections.abc import Callable

from swarm.models.base import Listener, Model, ModelReply, Request
from swarm.models.reply_text.text_calls import looks_like_call, may_open_call, read_calls
from swarm.models.reply_text.thoughts import Thoughts

# Every reasoning tag, and every form of a call written as text, has one of these. Text without them needs no parsing.
_MARKUP_SIGN = re.compile(r"[<\[{`]")


class Draft:
    """Passes the answer to `on_text` as it comes. `withdraw` takes back what has been passed, and gives the reason."""

    def __init__(self, model: Model, request: Request, on_text: Listener, withdraw: Callable[[str], None]) -> None:
        self._model, self._request, self._on_text, self._withdraw = model, request, on_text, withdraw
        self._thoughts = Thoughts(expected=True) if model.thinks_first else None
        self._plain = ""  # the text before the first sign of markup
        self._held = ""
        self._shown = 0

    def add(self, piece: str) -> None:
        if self._thoughts or _MARKUP_SIGN.search(piece):
            self._add_parsed(piece)
            return
        self._plain += piece
        if not self._plain.isspace():  # markup may yet follow blank lines
            self._show(self._plain[self._shown :])

    def finish(self, reply: ModelReply, retried: bool) -> ModelReply:
        """Leave only the answer in the reply's text. `retried` says that an earlier reply was discarded."""
        if reply.calls:
            self._model.calls_come = "parsed"
        if self._model.thinks_first or _MARKUP_SIGN.search(reply.text):
            self._drop_reasoning(reply)
            if not reply.calls and reply.finish == "stop":
                self._take_calls(reply, retried)
        if (rest := reply.text[self._shown :]) and not has_unread_call(reply, self._request):
            self._show(rest)
        return reply

    def _show(self, text: str) -> None:
        self._on_text(text)
        self._held, self._shown = "", self._shown + len(text)

    def _add_parsed(self, piece: str) -> None:
        if self._thoughts is None:
            self._thoughts = Thoughts()
            self._thoughts.add(self._plain)  # This text has already been shown.
        known = self._thoughts.unopened
        text = self._thoughts.add(piece)
        if self._thoughts.unopened and not known:
            if self._shown:
                self._withdraw("the text so far was the model's reasoning")
            self._held, self._shown = "", 0
        self._held += text
        if self._held and (self._shown or not (self._request.tools and may_open_call(self._held))):
            self._show(self._held)

    def _drop_reasoning(self, reply: ModelReply) -> None:
        model = self._model
        thoughts = Thoughts(model.thinks_first)
        thoughts.add(reply.text)
        reply.text = thoughts.answer(cut=reply.finish != "stop")
        model.thinks_first = model.thinks_first or thoughts.unopened

    def _take_calls(self, reply: ModelReply, retried: bool) -> None:
        model = self._model
        if not (calls := read_calls(reply.text, self._request)):
            return
        # From a server that parses calls, plain JSON is the model showing a call rather than making one.
        if model.calls_come == "parsed" and reply.text.lstrip("[ \n").startswith("{"):
            return
        # A call without arguments may be only an example of the form, so it counts only on a retry.
        if not (retried or model.calls_come == "as text" or any(call.arguments for call in calls)):
            return
        if self._shown:
            self._withdraw("the text so far was a tool call")
        reply.text, reply.calls = "", calls
        model.calls_come = model.calls_come or "as text"


def has_unread_call(reply: ModelReply, request: Request) -> bool:
    """Whether the reply made no call, but has text that looks like one."""
    return bool(not reply.calls and _MARKUP_SIGN.search(reply.text) and looks_like_call(reply.text, request))
