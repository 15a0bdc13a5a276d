"""The newsroom's rules, which hold whatever its models decide: research, then a draft, and only so many drafts."""

import zlib
from typing import Annotated, Literal

from swarm import Thread, ToolError

ROUNDS = 3


def file_draft(text: Annotated[str, "The whole article, with its headline and sources."], thread: Thread) -> str:
    """File the article for review, in place of any earlier draft."""
    if (verdict := may_write(thread)) is not True:
        raise ToolError(verdict)
    if not text.strip():
        raise ToolError("The draft is empty. Give the whole article.")
    number = _drafts(thread) + 1
    thread.notes["draft"] = text.strip()
    if thread.notes.get("review"):
        # It was about the draft before, and would mislead the next revision.
        thread.notes["review"] = ""
    thread.values["drafts"] = {"request": _request(thread), "count": number}
    return f"Draft {number} of at most {ROUNDS} is filed. It is ready for the reviewer."


def request_changes(changes: Annotated[str, "Each thing that the writer must change."], thread: Thread) -> str:
    """Fail the draft, and say what must change."""
    if (verdict := may_write(thread)) is not True:
        raise ToolError(verdict)
    if not changes.strip():
        raise ToolError("Say what must change.")
    thread.notes["review"] = changes.strip()
    return "The review is saved. It is ready for the writer."


def may_write(thread: Thread) -> Literal[True] | str:
    """The condition on both ways to the writer. Being one function, it means the same under every routing."""
    if not thread.notes.get("research", "").strip():
        return 'There is no research yet. Save the facts and their sources in the note "research" first.'
    if _drafts(thread) >= ROUNDS:
        return f'All {ROUNDS} rounds are used. Send the note "draft" as it stands.'
    return True


def may_review(thread: Thread) -> Literal[True] | str:
    """The condition on the way to the reviewer. The article of an earlier request does not count."""
    return True if _drafts(thread) else "There is no draft to review yet. File one with file_draft first."


def _drafts(thread: Thread) -> int:
    filed = thread.values.get("drafts", {})
    return int(filed["count"]) if filed.get("request") == _request(thread) else 0


def _request(thread: Thread) -> int:
    """A number that changes with each message from the user, so that each request gets its own rounds."""
    return zlib.crc32(ascii([message["content"] for message in thread.messages if message["role"] == "user"]).encode())
