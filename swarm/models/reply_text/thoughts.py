"""Reasoning that a model writes into its text. `Draft` takes it out for every kind of model."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
# A tag that follows a colon, a quotation mark or a word and a space is being talked about.
_INTRODUCES = re.compile(r"""(:\s*|(^|\s)["']|[(\[*“‘]|[^.!?\s] +|\n(    |\t)\s*)\Z""")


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
