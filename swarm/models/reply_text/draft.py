"""A reply as it is being written: which of its text is the answer, and which is reasoning or a call."""

import re
from collections.abc import Callable

from swarm.models.base import Listener, Model, ModelReply, Request
from swarm.models.reply_text.text_calls import looks_like_call, may_open_call, read_calls

# Every reasoning tag, and every form of a call written as text, has one of these. Text without them needs no parsing.
_MARKUP_SIGN = re.compile(r"[<\[{`]")
_OPEN, _CLOSE = "<think>", "</think>"
# After a colon, a quotation mark or a word and a space, a tag is quoted in the answer and does not end reasoning.
_INTRODUCES = re.compile(r"""(:\s*|(^|\s)["']|[(\[*“‘]|[^.!?\s] +|\n(    |\t)\s*)\Z""")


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


class Thoughts:
    """Splits streamed text into reasoning and answer.

    Some chat templates open the reasoning in the prompt, so that only its closing tag arrives. `expected` says that
    the model is known to do this, and holds its text back until that tag. `unopened` says that this reply did it:
    whatever `add` returned before then was reasoning.
    """

    def __init__(self, expected: bool = False) -> None:
        self.unopened = False
        self._expected = expected
        self._text = ""
        self._shown = 0
        self._start: int | None = None  # where the answer begins, once the reasoning has ended

    def add(self, piece: str) -> str:
        """Take a piece of the text, and return what can be shown now."""
        searched = max(len(self._text) - len(_CLOSE) + 1, 0)
        self._text += piece
        if self._start is None and (end := self._find_end(searched)) is not None:
            self._start = self._shown = end
            self.unopened = not self._opened
        if self._start is None and (self._expected or self._opened or _OPEN.startswith(self._text.lstrip())):
            return ""
        new = self._text[self._shown :]
        if self._shown == self._start:  # the blank lines after reasoning are not part of the answer
            new = new.lstrip()
        if new:
            self._shown = len(self._text)
        return new

    def answer(self, cut: bool = False) -> str:
        """The text without its reasoning. A reply that was `cut` may have ended while the model was still thinking."""
        if self._start is not None:
            return self._text[self._start :].lstrip()
        return "" if self._opened or (cut and self._expected) else self._text

    @property
    def _opened(self) -> bool:
        return self._text.lstrip().startswith(_OPEN)

    def _find_end(self, searched: int) -> int | None:
        while (at := self._text.find(_CLOSE, searched)) >= 0:
            searched = at + len(_CLOSE)
            if self._opened or not _is_quoted(self._text[:at]):
                return searched
        return None


def _is_quoted(before: str) -> bool:
    """Whether a closing tag that follows `before` belongs to the answer."""
    line = before.rpartition("\n")[2].replace("```", "")
    in_code = before.count("```") % 2 or before.count("~~~") % 2 or line.count("`") % 2
    return bool(in_code or before.count(_OPEN) > before.count(_CLOSE) or _INTRODUCES.search(before[-80:]))
