"""A person's part in a turn: being waited for, taking it over, answering, and handing it on."""

import time
from dataclasses import replace
from typing import Any

from swarm.graph.checks.guardrails import checked_entries
from swarm.graph.journal import Journal
from swarm.graph.requests import StaffReply
from swarm.graph.roster import Member, Roster
from swarm.graph.user_code.conditions import why_closed
from swarm.log import closing
from swarm.log.entries import MAIN, AssistantMessage, Entry, Failure, HandOn, Joined, PersonMessage, Stop, Wait
from swarm.log.turn_state import Branch, TurnState
from swarm.support.calls import new_id
from swarm.support.errors import Conflict, UsageError
from swarm.team.edges import Guard, guards_into
from swarm.team.resolved import require


def take_over(roster: Roster, journal: Journal, operator: str, paused: bool = False) -> None:
    """What the agents had not started is given up, unless the turn is `paused` for a decision or an answer.

    A person who has the thread to themselves keeps it.
    """
    turn = journal.state.turn
    if turn.joined:
        return
    if paused and turn.pauses and not turn.with_person:
        journal.add(Joined(agent=roster.person, since=time.time(), by=operator))
        return
    if (held := turn.with_person) and all(len(branch.open) <= 1 for branch in turn.branches.values()):
        if held.wait and give_up_waiting(roster, turn, held):  # Restart the wait, so that no fallback takes the thread.
            journal.add(replace(held.wait, id=new_id(), since=time.time(), by=operator))
        return
    _give_to_person(roster, journal, operator)


def _give_to_person(roster: Roster, journal: Journal, operator: str) -> None:
    turn = journal.state.turn
    journal.add(*closing.unknown_outcomes(turn), announce=False)
    for branch in reversed(turn.branches.values()):
        journal.add(*closing.abandon(turn, branch, closing.TAKEN_OVER))
    journal.add(*closing.dropped_queue(turn, "a member of staff took over."))
    journal.add(turn.main.transfer(roster.person, "takeover", by=operator))
    journal.add(Wait(agent=roster.person, since=time.time(), unasked=True, by=operator))


def wait_of(roster: Roster, turn: TurnState) -> dict[str, Any]:
    """What staff are waited for to do, since when, and when a fallback is due. Empty if nothing waits for them."""
    if not turn.waits_for_staff:
        return {}
    since, branch = turn.unanswered_since, turn.with_person
    # A decision on one call does not answer the others.
    undecided = [] if branch else [pause.since for pause in turn.pauses.values() if pause.answerer == "operator"]
    since = min(undecided, default=since)
    seconds = roster.members[branch.holder].agent.timeout if branch and branch.holder in roster.members else None
    due = since + seconds if since and seconds else None
    return {"kind": "approval" if undecided else "human", "since": since, "due": due} | (
        {"joined": True} if turn.joined else {}
    )


def give_up_waiting(roster: Roster, turn: TurnState, branch: Branch) -> Entry | None:
    """The fallback, once nobody has answered in time."""
    if not (due := wait_of(roster, turn).get("due")) or time.time() < due:
        return None
    cause, fallback = f"{branch.holder} did not answer in time", roster.member(branch.holder).fallback
    if fallback or branch.id == MAIN:
        return branch.transfer(fallback or roster.entry, "fallback", cause=cause)
    return Failure(text=f"{cause}.", agent=branch.holder, branch=branch.id)


async def reply(roster: Roster, journal: Journal, request: StaffReply, unread_since: float) -> list[Entry]:
    """The entries for a person's answer and for where the thread goes next.

    `unread_since` is when the first message came that the person had not read, or 0. This does not answer that one.
    """
    turn = journal.state.turn
    if turn.joined:
        if not (request.hand_to or request.hands_back):
            return await _said(roster, journal, roster.person, request, unread_since)
        # Staff may have done by hand what the call would do, so it must not stay open to a later yes.
        _give_to_person(roster, journal, request.operator)
    if not (branch := turn.with_person):
        raise Conflict("No person has this thread. Somebody may have handed it on; to answer, take it over first.")
    member, entries = roster.member(branch.holder), await _said(roster, journal, branch.holder, request, unread_since)
    name, answered = request.hand_to, not unread_since and (bool(request.text) or _is_answered(turn, branch))
    answered, ways = answered or request.settles, ways_on(roster, branch)
    if request.hands_back:
        names = [one for one in (branch.came_from, roster.team.entry, *ways) if one in ways]
        agents = [one for one in names if not ways[one][0].kind.is_staff]
        open_ways = [one for one in agents if not await why_closed(ways[one][1], member, journal.thread())]
        if request.closes and not agents:
            raise UsageError(f"{branch.holder} can hand only to other staff, so the thread cannot be closed here.")
        name = (open_ways or agents or names)[0]
    if not name and member.kind.is_staff and member.agent.hand_back and branch.wait and not branch.wait.unasked:
        name = (branch.came_from if member.agent.hand_back == "sender" else None) or roster.entry
        return [*entries, *_hand_on(turn, branch, roster.member(name), name, request, answered)]
    if not name:
        return entries
    require(name, ways, "The hand-on", f"an agent that {branch.holder} can hand to")
    target, guard = ways[name]
    if reason := await why_closed(guard, member, journal.thread()):
        raise UsageError(f"The way to {name} is closed. {reason}")
    return [*entries, *_hand_on(turn, branch, target, name, request, answered)]


async def _said(roster: Roster, journal: Journal, person: str, request: StaffReply, unread_since: float) -> list[Entry]:
    if not request.text:
        return []
    *spent, said = await checked_entries(roster.member(person), journal, [Stop(text=request.text, agent=person)])
    if said.blocked_by:
        raise UsageError(f"The reply was not sent, since {said.blocked_by} blocked it: {said.text}")
    return [*spent, PersonMessage(text=said.text, agent=person, by=request.operator, unread_since=unread_since)]


def hand_on_choices(roster: Roster, turn: TurnState) -> list[str]:
    if turn.joined:
        return [agent.name for agent in roster.team.agents if agent.name != roster.person]
    return list(ways_on(roster, branch)) if (branch := turn.with_person) else []


def ways_on(roster: Roster, branch: Branch) -> dict[str, tuple[Member, Guard]]:
    """A person who took the thread unasked may give it to any agent. One with no edge gives it to the entry."""
    entry, team = roster.members[roster.entry], roster.team
    if branch.wait and branch.wait.unasked:
        members = {
            agent.name: roster.members.get(agent.name, entry) for agent in team.agents if agent.name != branch.holder
        }
        return {
            name: (member, guards_into(team, name)) if member.holds else (entry, Guard())
            for name, member in members.items()
        }
    edges = roster.member(branch.holder).edges.values()
    return {edge.name: (roster.members[edge.target], edge.guard) for edge in edges} or {team.entry: (entry, Guard())}


def _is_answered(turn: TurnState, branch: Branch) -> bool:
    """A thread may be taken over after an agent has answered."""
    if branch.wait and branch.wait.unasked and not branch.unread:
        said = [entry for entry in branch.entries if entry.answers or isinstance(entry, AssistantMessage)]
        if said and said[-1].answers:
            return True
    return not turn.unanswered_since


def _hand_on(
    turn: TurnState, branch: Branch, target: Member, name: str, request: StaffReply, answered: bool
) -> list[Entry]:
    """The next agent speaks at once only if it has a task, or if the user's last message has had no answer."""
    idle = answered and not (request.task or target.kind.is_staff)
    about: dict[str, Any] = {"agent": branch.holder, "by": request.operator}
    task = request.task if target.agent.name == name else f"For {name}: {request.task or 'carry on.'}"
    parent = next((other for other in turn.branches.values() if branch.id in other.open), None)
    if parent and (target.name == parent.holder or idle):
        text = f"{branch.holder} has talked with the user, as follows below, and hands the conversation back."
        text = f"{text} {task}".strip()
        done = parent.result(parent.open[branch.id], "report", text, worker=branch.holder, by=request.operator)
        ended = [HandOn(**about)] if idle and parent.id == MAIN and len(parent.open) == 1 else []
        return [HandOn(branch=branch.id, **about), done, *ended]
    moved = branch.transfer(target.name, "handoff", text="" if idle else task, by=request.operator)
    return [moved, HandOn(branch=branch.id, **about)] if idle else [moved]
