"""Refusing what a caller gives, before any thread is touched."""

from swarm.support.errors import UsageError

MAX_MESSAGE_CHARACTERS = 1_000_000


def check_message(text: object, has_files: bool = False) -> None:
    if not isinstance(text, str):
        raise UsageError(f"A message is text, not {type(text).__name__}.")
    if not text.strip() and not has_files:
        raise UsageError("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise UsageError(f"The message is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters.")


def named(operator: object) -> str:
    if not isinstance(operator, str) or not 0 < len(operator.strip()) <= 100:
        raise UsageError("An operator's name is 1 to 100 characters.")
    return operator


def checked_key(key: object) -> str | None:
    if key is not None and not isinstance(key, str):
        raise UsageError(f"An idempotency key is text, not {type(key).__name__}.")
    return key or None
