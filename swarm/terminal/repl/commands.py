"""The slash commands."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from swarm.documents.attachments import read_all
from swarm.log.closing import require_no_staff
from swarm.log.entries import Started, opening_messages, parts_in
from swarm.log.views.reading import messages_in, rows_for
from swarm.log.views.trace import traces_in
from swarm.runtime.mailbox.listing import waiting_in
from swarm.storage.exported_files import encoded_files
from swarm.storage.rows import ThreadRow
from swarm.support.errors import UsageError, nearest
from swarm.support.files import path_named, write_new
from swarm.support.text import plural
from swarm.team.spec import members
from swarm.terminal.display.export import as_markdown
from swarm.terminal.display.listings import (
    mailbox_table,
    print_messages,
    print_traces,
    table,
    thread_table,
    usage_table,
)
from swarm.terminal.output import exact_json, one_line, safe
from swarm.terminal.repl import attaching, facts
from swarm.terminal.session import Session

Action = Callable[[Session, str], None]
KEYS = "Enter sends · Alt-Enter, or \\ before Enter, adds a line · Tab completes · Ctrl-C cancels · Ctrl-D leaves"


@dataclass(frozen=True)
class Command:
    takes: str
    does: str
    action: Action


COMMANDS: dict[str, Command] = {}


def handle(session: Session, line: str) -> None:
    """Run a command, or send a message. "/etc/hosts is missing" is a message, and so is "//help", as "/help"."""
    found = re.fullmatch(r"/([\w-]+)(?:\s+(.*))?", line.strip(), re.DOTALL)
    if not found:
        session.say(line[1:] if re.match(r"//\w", line) else line)
        return
    name, rest = f"/{found[1].lower()}", found[2] or ""
    name = "/quit" if name == "/exit" else name
    if name not in COMMANDS:
        raise UsageError(f"{name} is not a command. {nearest(name, COMMANDS)} To send it as a message, start with //.")
    if rest and not COMMANDS[name].takes:
        raise UsageError(f"{name} takes nothing after it.")
    COMMANDS[name].action(session, rest)


def _command(name: str, takes: str = "") -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        COMMANDS[name] = Command(takes, action.__doc__ or "", action)
        return action

    return register


@_command("/help")
def _help(session: Session, _: str) -> None:
    """List the commands and keys."""
    session.console.print(table(["", ""], ((f"{name} {c.takes}", c.does) for name, c in COMMANDS.items())))
    session.console.print(f"\n{KEYS}", style="dim")


_command("/attach", "[FILE]")(attaching.attach)
_command("/detach")(attaching.detach)


@_command("/agents")
def _agents(session: Session, _: str) -> None:
    """List the agents, their tools and their edges."""
    holder = session.chat.agent
    rows = (
        (
            ("● " if name == holder else "  ") + name + m.kind.tag,
            m.agent.description,
            ", ".join([*m.tools, *m.agent.mcp]),
            ", ".join(m.edges),
        )
        for name, m in members(session.runtime.team).items()
    )
    session.console.print(table(["  agent", "does", "tools", "hands off to"], rows))


@_command("/agent", "NAME")
def _agent(session: Session, name: str) -> None:
    """Give the thread to an agent."""
    if name:
        _require_no_operators_call(session)
        for notice in session.chat.switch(name):
            session.output.note(notice, "yellow")
    session.output.note(f"{session.chat.agent} holds the thread.")


@_command("/new", "[ID]")
def _new(session: Session, name: str) -> None:
    """Start a new thread with the same team."""
    if name and session.store.get(name):
        raise UsageError(f'The thread "{name}" exists. /resume opens it.')
    session.enter(session.runtime.chat(name or None, values=session.flags.values, user=session.chat.user))
    session.output.note(f"New thread {session.chat.thread_id}.")


@_command("/threads", "[WORDS]")
def _threads(session: Session, words: str) -> None:
    """List the latest threads, or those that hold these words."""
    rows = session.threads(words)
    session.console.print(thread_table(rows) if rows else "No threads.")


@_command("/resume", "[ID]")
def _resume(session: Session, prefix: str) -> None:
    """Open a saved thread, by the start of its id or from a list."""
    row = session.store.find(prefix or session.pick_thread())
    session.resume(row.thread_id)


@_command("/history", "[N]")
def _history(session: Session, number: str) -> None:
    """Show the thread, or its last N turns."""
    rows = session.store.entries(_saved(session).thread_id, _number(number, 1))
    print_messages(session.console, messages_in(rows, session.audience()))


@_command("/trace", "[N]")
def _trace(session: Session, number: str) -> None:
    """Show the decisions, tokens and time of each turn, or of the last N."""
    row, last = _saved(session), _number(number, 1)
    first = max(row.turns - (last or row.turns), 0) + 1
    rows = rows_for(session.audience(), session.store.entries(row.thread_id, last))
    feedback = session.store.feedback_on(row.thread_id, rows, first)
    print_traces(session.console, traces_in(row.thread_id, rows, first, feedback, row.status, row.created))


@_command("/undo")
def _undo(session: Session, _: str) -> None:
    """Withdraw the last turn."""
    _require_no_operators_call(session)
    tools = _tools_run(session)
    text = session.chat.undo()
    session.output.note(f"Withdrew: {one_line(text)}" + (f"\nWhat {tools} did stays done." if tools else ""))


@_command("/retry", "[yes]")
def _retry(session: Session, answer: str) -> None:
    """Withdraw the last turn and send its message again. Asks first if it ran tools."""
    if answer not in ("", "yes"):
        raise UsageError('/retry takes only "yes", which skips its question.')
    _require_no_operators_call(session)
    require_no_staff([row.entry for row in session.store.entries(session.chat.thread_id, last_turns=1)])
    tools = _tools_run(session)
    if tools and not answer and not session.confirm(f"That turn ran {tools}, which may run again. Retry?"):
        session.output.note(f"Not retried, since that turn ran {tools}. `/retry yes` does it anyway.", "yellow")
        return
    turn = (row.entry for row in session.store.entries(session.chat.thread_id, last_turns=1))
    files = read_all([(part.name, session.chat.attachment(part.digest)) for part in parts_in(opening_messages(turn))])
    session.converse(session.chat.stream(session.chat.undo(), attach=files))


@_command("/finish")
def _finish(session: Session, _: str) -> None:
    """Carry on a turn that was interrupted, failed, or waits for approval."""
    session.converse(session.chat.stream_finish())


@_command("/mailbox", "[cancel ID]")
def _mailbox(session: Session, rest: str) -> None:
    """List the timers, events and background calls that wait, or cancel a timer."""
    word, _, timer = rest.partition(" ")
    if not rest:
        rows = waiting_in(session.store, session.chat.thread_id, session.audience())
        session.console.print(mailbox_table(rows) if rows else "The mailbox is empty.")
    elif word != "cancel" or not (timer := timer.strip()):
        raise UsageError('/mailbox takes only "cancel" and the id of a timer.')
    elif session.chat.cancel_timer(timer):
        session.output.note("The timer is cancelled.")
    else:
        raise UsageError(f'This thread has no timer "{one_line(timer)}". It may have fired. /mailbox lists them.')


@_command("/fork", "[N] [ID]")
def _fork(session: Session, rest: str) -> None:
    """Go on in a copy of the thread, or of its first N turns."""
    words = rest.split(maxsplit=1)
    at = _number(words.pop(0), 0) if words and words[0].lstrip("-").isdecimal() else None
    source = _saved(session).thread_id
    session.enter(session.chat.fork(at, " ".join(words) or None))
    session.output.note(f"Forked {source}. You are now in {session.chat.thread_id}.")


@_command("/export", "[FILE]")
def _export(session: Session, name: str) -> None:
    """Save the thread as Markdown, or as JSON if the name ends in .json."""
    row, values = _saved(session), session.chat.values
    rows = session.store.entries(row.thread_id)
    messages, rated = messages_in(rows, session.audience()), session.store.feedback_on(row.thread_id, rows)
    path = path_named(name or re.sub(r"[^\w-]", "_", row.thread_id) + ".md")
    if path.suffix.lower() == ".json":
        files = encoded_files(session.store, row.thread_id, messages)
        text = exact_json(row.as_dict() | {"values": values, "messages": messages, "feedback": rated} | files, 2)
    else:
        text = as_markdown(row, messages, values, rated)
    write_new(path, text + "\n")
    session.output.note(f"Saved {path}.")


@_command("/usage")
def _usage(session: Session, _: str) -> None:
    """Show the thread's model calls, tokens and cost."""
    session.console.print(usage_table(row.entry for row in session.store.entries(session.chat.thread_id, undone=True)))


@_command("/compare", "[--run] TEXT")
def _compare(session: Session, text: str) -> None:
    """Answer one message under each routing, side by side. Only with --run do the team's own tools run."""
    from swarm.terminal.repl.compare import compare_message

    compare_message(session, text)


@_command("/good")
def _good(session: Session, _: str) -> None:
    """Mark the last turn as good."""
    session.output.note(f"Turn {session.chat.label(good=True)} is marked good.")


@_command("/wrong", "[AGENT]")
def _wrong(session: Session, agent: str) -> None:
    """Mark the last turn as bad, and say who should have served it."""
    number = session.chat.label(good=False, agent=agent or None)
    session.output.note(f"Turn {number} is marked bad{f', and was for {agent}' if agent else ''}.")


@_command("/set", "NAME=TEXT")
def _set(session: Session, pair: str) -> None:
    """Save a value in the thread, for tools and conditions to read. No text removes it."""
    name, equals, text = (part.strip() for part in pair.partition("="))
    if not (name and equals):
        raise UsageError("/set takes NAME=TEXT, or NAME= to remove a value.")
    if not text and name not in (values := session.chat.values):
        raise UsageError(
            f'This thread has no value "{one_line(name)}". {nearest(name, values) if values else ""}'.strip()
        )
    session.chat.set_values({name: text or None})
    session.output.note(f"{'Set' if text else 'Removed'} {one_line(name)}.")


@_command("/values")
def _values(session: Session, _: str) -> None:
    """Show the thread's values."""
    rows = [(name, exact_json(value)) for name, value in session.chat.values.items()]
    session.console.print(table(["name", "value"], rows) if rows else "No values.")


_command("/memories")(facts.show)
_command("/forget", "ID|all")(facts.forget)


@_command("/model", "[NAME]")
def _model(session: Session, name: str) -> None:
    """Show the model, or change it for this session."""
    if name:
        session.change_model(name)
    session.console.print(safe(f"Model: {session.model_names()}"), soft_wrap=True)
    if name and (own := [agent.name for agent in session.runtime.team.agents if _names_a_model(agent.model)]):
        session.output.note(f"These agents keep the model that the team file gives them: {', '.join(own)}.")


@_command("/reload")
def _reload(session: Session, _: str) -> None:
    """Read the team file and its Python files again."""
    try:
        session.reload()
    except UsageError as error:
        raise UsageError(f"{error}\nThe team stays as it was.") from error
    team, routing = session.runtime.team, session.runtime.routing
    session.output.note(f"Reloaded {team.name}: {plural(len(team.agents), 'agent')}, {routing} routing.")


@_command("/quit")
def _quit(session: Session, _: str) -> None:
    """Leave."""
    session.ended = True


def _names_a_model(model: object) -> bool:
    return "name" in model if isinstance(model, Mapping) else bool(model)


def _saved(session: Session) -> ThreadRow:
    row = session.store.get(session.chat.thread_id)
    if not row or not row.turns:
        raise UsageError("This thread has no turns yet.")
    return row


def _require_no_operators_call(session: Session) -> None:
    if session.chat.pauses.for_operator:
        raise UsageError("This thread waits for a decision by a member of staff. /new starts another.")


def _tools_run(session: Session) -> str:
    entries = [row.entry for row in session.store.entries(_saved(session).thread_id, last_turns=1)]
    audience, started = session.audience(), (entry for entry in entries if isinstance(entry, Started))
    names = ((one.tool or one.agent) if audience.sees_tool(one.agent, one.tool) else "a tool" for one in started)
    return ", ".join(dict.fromkeys(map(str, names)))


def _number(text: str, least: int) -> int | None:
    if text and not (text.isdecimal() and len(text) < 10 and int(text) >= least):
        raise UsageError(f'"{text}" is not a number of turns.')
    return int(text) if text else None
