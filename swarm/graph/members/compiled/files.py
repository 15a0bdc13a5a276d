"""The pictures and PDFs that a compiled agent is shown."""

from swarm.graph.context import attached, view
from swarm.graph.journal import Journal
from swarm.graph.roster import Member
from swarm.log.entries import Answer, Failure, Notice, parts_in
from swarm.log.state import ThreadState
from swarm.log.turn_state import Branch
from swarm.models.base import Wire
from swarm.models.media import Showing, Sight, out_of_results


async def with_files(conversation: list[Wire], member: Member, journal: Journal) -> tuple[list[Wire], set[str]]:
    """The conversation with the bytes of the files that fit, and their digests."""
    state, window = journal.state, member.limits["context_tokens"]
    if not state.has_parts:
        return conversation, set()
    sight = _sight_of(member, state)
    newest = attached.newest(state.entries, sight, window // 2)
    fitting = attached.within(conversation, sight, newest, window - view.size(conversation), window)
    await attached.tell_of_room(journal, conversation, fitting)
    showing = Showing(sight, journal.blob)
    filled = out_of_results(await showing.filled(fitting))
    await attached.tell_of_unseen(journal, member.name, showing.unseen)
    return filled, {file["digest"] for file in attached.files_in(fitting)}


def _sight_of(member: Member, state: ThreadState) -> Sight:
    """The graph's model may refuse files, so it is not shown again any file that it had when it failed."""
    seen, suspects = set[str](), set[str]()
    for turn in state.turns:
        own = {part.digest for part in parts_in(turn.entries)}
        seen, suspects = seen | own, suspects - own
        if any(isinstance(entry, Failure) and entry.agent == member.name for entry in turn.entries):
            suspects = set(seen)
    sight = Sight()
    sight.refused.extend(suspects)
    return sight


def notices_for_answers(member: Member, branch: Branch) -> list[Notice]:
    """An interrupt is resumed with text alone."""
    answers = (entry for entry in branch.entries if isinstance(entry, Answer) and entry.call in branch.open)
    return [
        Notice(
            text=f'{member.name} was given only the text of the answer. It gets "{part.name}" with your next message.'
        )
        for part in parts_in(answers)
    ]
