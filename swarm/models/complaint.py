"""Taking an error body apart, so that the provider's own words are not confused with what it quotes."""

import ast
import json
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

_PAGE = re.compile(r"<(!doctype|html|head|body|title|h1)\b", re.IGNORECASE)
_EMBEDDED = re.compile(r"\[\s*\{.*\}\s*\]|\{.*\}", re.DOTALL)
_BOTO_CODE = re.compile(r"An error occurred \((\w+)\)")
_LONGEST = 200_000
_DEEPEST = 6


@dataclass
class Complaint:
    """`message` is for people. `words` is the provider's prose, without any request that it echoes.

    `codes` are its codes, types and statuses in lower case, and `param` is the part of the request that it blames.
    A web `page` comes from a proxy or a load balancer, and has none of these.
    """

    message: str = ""
    words: str = ""
    codes: list[str] = field(default_factory=list)
    param: str = ""
    page: bool = False

    @classmethod
    def of(cls, body: Any) -> "Complaint":
        """`body` is JSON data, or text that may hold some, as JSON or as Python prints it."""
        if isinstance(body, str) and (page := _PAGE.search(body)) and "{" not in body[: page.start()]:
            visible = re.sub(r"(?is)<(style|script)\b.*?</\1>|<!--.*?-->|<[^<>]*>", " ", body[:_LONGEST])
            return cls(visible, page=True)
        complaint = cls()
        complaint._read(body, 0)
        return complaint

    def mentions(self, pattern: str) -> bool:
        """Whether it has this as a whole word, so that "reasoning" is not found in a tool called `log_reasoning`."""
        return bool(re.search(rf"(?<![\w-])({pattern})(?![\w-])", f"{self.param} {self.words}", re.IGNORECASE))

    def _read(self, part: Any, depth: int) -> None:
        if depth > _DEEPEST:
            return
        if isinstance(part, str):
            self._read_text(part[:_LONGEST], depth)
        elif isinstance(part, list):  # Gemini's wrapping, or a validator's findings
            for item in part:
                self._read(item, depth + 1)
        elif isinstance(part, dict):
            self._read_object(part, depth)

    def _read_text(self, text: str, depth: int) -> None:
        self.codes += [code.lower() for code in _BOTO_CODE.findall(text)]
        embedded = _EMBEDDED.search(text)
        data = _parse(embedded[0]) if embedded else None
        if embedded and data is not None:
            if _is_error(data) or embedded[0] == text.strip():
                self._read(data, depth)
            text = text.replace(embedded[0], " ")
        if not _PAGE.search(text):  # a gateway may pass on the page that it was given
            self.words = f"{self.words} {text}".strip()

    def _read_object(self, error: dict[str, Any], depth: int) -> None:
        self.codes += [str(error[key]).lower() for key in ("code", "status_code", "status", "type") if error.get(key)]
        self.param = self.param or str(error.get("param") or "")
        if isinstance(error.get("loc"), list | tuple):
            self.words += " " + ".".join(map(str, error["loc"]))
        said = error.get("error") or error.get("message") or error.get("detail") or error.get("msg")
        if isinstance(error.get("error"), str) and error.get("message"):
            self.codes.append(error["error"].lower())
            said = error["message"]
        if not self.message and isinstance(said, str) and "loc" not in error:
            self.message = said
        self._read(said, depth + 1)
        if isinstance(metadata := error.get("metadata"), dict):  # where OpenRouter puts the provider's own error
            self._read(metadata.get("raw"), depth + 1)


def _parse(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns of escapes that it does not know
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _is_error(data: Any) -> bool:
    first = data[0] if isinstance(data, list) and data else data
    if not isinstance(first, dict):
        return False
    return bool({"error", "loc", "detail"} & set(first) or ("message" in first and {"code", "type"} & set(first)))
