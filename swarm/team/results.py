"""What a tool returned, as text for a model."""

from typing import Any

from pydantic_core import to_jsonable_python

from swarm.record import to_json


def as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    try:
        return "Done." if result is None else to_json(to_jsonable_python(result, fallback=str))
    except Exception:  # the tool has run, and must not look as if it had failed
        return repr(result)
