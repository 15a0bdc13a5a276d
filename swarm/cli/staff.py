"""The commands for staff: the inbox, claims, replies, takeover and closing."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from swarm.cli.options import Db, Fast, Id, Json, Limit, Model, Operator, Routing, Team, open_store, operator_name
from swarm.support.errors import UsageError
from swarm.terminal.output import output


def inbox(
    show: Annotated[
        Literal["all", "mine", "unclaimed", "failure", "feedback"],
        Option(metavar="WHICH", help="all, mine, unclaimed, failure, or feedback for the threads that were rated bad."),
    ] = "all",
    operator: Operator = None,
    limit: Limit = 100,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the threads that wait for staff, the oldest first."""
    from swarm.terminal.session import command_for
    from swarm.terminal.staff.inbox import inbox_table, with_commands

    with open_store(db) as store:
        found = store.inbox(limit and limit + 1, 0, show, operator_name(operator) if show == "mine" else "")
        options = ["--db", store.database.label] if db else []
        rows = [with_commands(row, options) for row in found[: limit or None]]
    if as_json:
        output().json(rows)
    elif rows:
        output().out.print(inbox_table(rows))
        for call in (call for row in rows for call in row["pending"]):
            output().note(f"Decide {call['tool']} with `{call['command']}`, or --deny.")
        for name in (row["thread_id"] for row in rows if row["waits_for"] == "failure"):
            again, take = (command_for(name, [verb], options) for verb in ("finish", "takeover"))
            output().note(f"Try the failed turn again with `{again}`, or answer it yourself after `{take}`.")
        if any(row["fallback_due"] for row in rows):
            output().note("`swarm finish ID` starts a fallback that is due.")
    else:
        output().note("Nothing waits for staff." if show == "all" else f"Nothing waits under --show {show}.")
    if len(found) > len(rows):
        output().note(f"These are the first {limit}. --limit 0 shows all.")


def reply(
    thread: Id,
    text: Annotated[str, Argument(metavar="[TEXT]", help='The answer, or "-" to read it from standard input.')] = "",
    hand_to: Annotated[str | None, Option(metavar="AGENT", help="Hand the thread on to this agent.")] = None,
    task: Annotated[str, Option(metavar="TEXT", help="With --hand-to, what the agent is to do now.")] = "",
    note: Annotated[bool, Option("--note", help="Leave the text for staff only.")] = False,
    for_agents: Annotated[bool, Option("--for-agents", help="With --note, send it to the agents too.")] = False,
    operator: Operator = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
    fast_routing: Fast = None,
    as_json: Json = False,
) -> None:
    """Answer as the person who has a thread, hand it on, or leave a note."""
    if text.startswith("--") and len(text.split()) == 1:  # a mistyped --note must not reach the customer
        raise UsageError(f"{text} is not an option of swarm reply. To send it as text, pipe it to `swarm reply ID -`.")
    if note and (hand_to or task):
        raise UsageError("--note hands nothing on. Leave the note first, or give the agent a --task.")
    if for_agents and not note:
        raise UsageError("--for-agents goes with --note.")
    if task and not hand_to:
        raise UsageError("--task goes with --hand-to.")
    if not (text or hand_to):
        raise UsageError("Give the note's text." if note else "Give the text of the reply, --hand-to AGENT, or both.")
    with open_store(db) as store:
        from swarm.storage.rows import PAUSED
        from swarm.terminal.input import read_message
        from swarm.terminal.mailbox import serve_the_rest
        from swarm.terminal.session import Flags
        from swarm.terminal.staff.session import StaffSession
        from swarm.terminal.turns import EXIT_CODES

        name, thread = operator_name(operator), store.find(thread).thread_id
        text = read_message() if text == "-" else text
        session = StaffSession(output(), Flags(team, model, db, routing, fast_routing, as_json=as_json), store, thread)
        if note:
            session.chat.note(text, operator=name, for_agents=for_agents)
            if as_json:
                output().json(store.find(thread).as_dict())
            output().note("Noted, for staff and agents." if for_agents else "Noted, for staff only.")
            return
        session.reply(text, name, hand_to, task)
        serve_the_rest(session)
    raise Exit(0 if session.turns[-1] in PAUSED else EXIT_CODES[session.turns[-1]])


def takeover(
    thread: Id,
    operator: Operator = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
) -> None:
    """Take a thread from its agents, also in mid-turn."""
    with open_store(db) as store:
        from swarm.terminal.session import Flags
        from swarm.terminal.staff.session import StaffSession

        name, row = operator_name(operator), store.find(thread)
        session = StaffSession(output(), Flags(team, model, db, routing), store, row.thread_id)
        if row.status == "needs_human":
            done = "A person has the thread already."
        elif session.chat.take_over(operator=name):
            done = "You have the thread."
            session.announce_waits()
        else:
            done = "A tool is still running, and you get the thread when it ends."
        output().note(f"{done} Answer with `{session.command('reply')} TEXT`.")


def claim(
    thread: Id,
    take: Annotated[bool, Option("--take", help="Claim it even if a colleague has.")] = False,
    release: Annotated[bool, Option("--release", help="Give your claim up.")] = False,
    operator: Operator = None,
    db: Db = None,
) -> None:
    """Tell colleagues that you have a thread of the inbox."""
    from swarm.storage import queue

    if take and release:
        raise UsageError("Give --take or --release, not both.")
    with open_store(db) as store:
        name, thread = operator_name(operator), store.find(thread).thread_id
        with store.database.transaction(write=True) as sql:
            if release:
                queue.release(sql, thread, name)
            else:
                queue.claim(sql, thread, name, take)
    output().note("Released." if release else "The thread is yours.")


def close(
    thread: Id,
    feedback: Annotated[bool, Option("--feedback", help="Only mark its bad feedback as dealt with.")] = False,
    operator: Operator = None,
    team: Team = None,
    model: Model = None,
    db: Db = None,
    routing: Routing = None,
) -> None:
    """Take an answered thread out of the inbox."""
    with open_store(db) as store:
        from swarm.terminal.session import Flags
        from swarm.terminal.staff.session import StaffSession

        name, thread = operator_name(operator), store.find(thread).thread_id
        chat = StaffSession(output(), Flags(team, model, db, routing), store, thread).chat
        if feedback:
            chat.deal_with_feedback(operator=name)
        else:
            chat.close_thread(operator=name)
    output().note("The feedback is dealt with." if feedback else "Closed. The agents answer the next message.")
