"""Starting the lookups for a message while its rules are judged.

Only this process's own indexes are asked, and nothing is stored, since the message may yet be blocked.
"""

from functools import partial
from pathlib import Path

from swarm.graph.context import knowledge, prompt
from swarm.graph.journal import Journal
from swarm.graph.roster import Member, Roster
from swarm.support.background import after
from swarm.support.text import clean, clip


def look_ahead(roster: Roster, holder: Member, journal: Journal, text: str) -> None:
    """A result is used only by a lookup that asks the very same, once that has passed its own conditions."""
    text, earlier = clean(text), knowledge.said_in(journal.state.turns[-knowledge.EARLIER_MESSAGES :], holder)
    query = clip(text, knowledge.QUERY_CHARACTERS)
    readers = roster.members.values() if roster.fast_routing else [holder]
    for folder in {source for member in readers for source, _ in member.knowledge if isinstance(source, Path)}:
        journal.ahead[folder, query, *earlier] = after(
            None, partial(knowledge.in_folder, roster, folder, query, earlier)
        )
    if journal.memory and prompt.has_memory(holder):
        tokens = prompt.memory_tokens(min(holder.limits["context_tokens"], holder.models[0].window or 10**9))
        journal.ahead[prompt.MEMORY] = after(None, partial(journal.memory.recall, text, tokens))
