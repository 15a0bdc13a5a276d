"""Agents' names, which may be in any script, and the ASCII names of the tools that lead to them."""

import hashlib
import re
import unicodedata

from swarm.tools.tool import TRANSFER

# Providers allow 64 characters in a tool's name, and "transfer_to_" takes 12.
LONGEST = 52


def is_agent_name(name: object) -> bool:
    """Letters and digits with their marks, and after the first also _ and -."""
    if not isinstance(name, str) or not name[:1].isalnum() or len(name) > LONGEST:
        return False
    return all(sign.isalnum() or sign in "_-" or unicodedata.category(sign)[0] == "M" for sign in name)


def transfer_name(agent: str) -> str:
    if agent.isascii():
        return TRANSFER + agent
    latin = re.sub(r"[^a-zA-Z0-9_-]", "", unicodedata.normalize("NFKD", agent))[: LONGEST - 7]
    return f"{TRANSFER}{latin or 'agent'}_{hashlib.sha256(agent.encode()).hexdigest()[:6]}"
