"""`swarm threads`: the commands that need no team and no model."""

import sys
import time
from typing import Annotated, Literal

from typer import Argument, Option, Typer, confirm

from swarm.cli.options import ANY_TEXT, Db, Feedback, Id, Json, Limit, Yes, open_store
from swarm.support.errors import UsageError
from swarm.support.periods import seconds_in
from swarm.support.text import plural
from swarm.terminal.output import one_line, output

app = Typer(help="List, read, search, fork and delete saved threads.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_threads(
    limit: Limit = 100,
    user: Annotated[str | None, Option(metavar="ID", help="Only this user's threads.")] = None,
    feedback: Feedback = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List threads, the latest first."""
    from swarm.storage.rows import check_user
    from swarm.storage.search.threads import Filter

    with open_store(db) as store:
        only = Filter(user_id=None if user is None else check_user(user), feedback=feedback)
        rows = store.matching(only, limit and limit + 1)
    shown = rows[: limit or None]
    if as_json:
        output().json([row.as_dict(staff=True) for row in shown])
    elif rows:
        from swarm.terminal.display.listings import thread_table

        output().out.print(thread_table(shown))
    elif feedback:
        output().note(f"No such thread has {feedback} feedback.")
    else:
        output().note(f'The user "{user}" has no threads.' if user else "No threads yet. `swarm` starts one.")
    _say_more(len(rows), limit)


@app.command()
def show(thread: Id, db: Db = None, as_json: Json = False) -> None:
    """Show a thread's messages."""
    from swarm.log.views.reading import messages_in
    from swarm.terminal.display.listings import print_messages

    with open_store(db) as store:
        row = store.find(thread)
        messages = messages_in(store.entries(row.thread_id))
    if as_json:
        output().json([{"thread_id": row.thread_id, **message} for message in messages])
    else:
        output().out.print(one_line(f"{row.thread_id}: {row.title}", 800), style="bold")
        _say_source(row.forked_from)
        print_messages(output().out, messages)


@app.command(context_settings=ANY_TEXT)
def search(
    words: Annotated[list[str], Argument(metavar="TEXT")], limit: Limit = 100, db: Db = None, as_json: Json = False
) -> None:
    """Find the threads that hold all these words, whatever their case and accents, or have this id or user."""
    from swarm.storage.search.excerpt import excerpt
    from swarm.terminal.display.listings import ago, table

    text = " ".join(words)
    with open_store(db) as store:
        found = store.search(text, limit and limit + 1)
    hits = [(row, excerpt(" ".join(said.split()), text, 30, 100)[0]) for row, said in found[: limit or None]]
    if as_json:
        output().json([row.as_dict(staff=True) | {"match": match} for row, match in hits])
    elif hits:
        rows = ((row.thread_id, ago(row.updated), row.title, match) for row, match in hits)
        output().out.print(table(["thread", "updated", "title", "match"], rows))
    else:
        output().note("No thread holds those words.")
    _say_more(len(found), limit)


@app.command()
def trace(thread: Id, db: Db = None, as_json: Json = False) -> None:
    """Show, for each turn, who held it, why it was handed on, each tool call, tokens and time."""
    from swarm.terminal.display.listings import print_traces

    with open_store(db) as store:
        traces = store.traces((row := store.find(thread)).thread_id)
    if as_json:
        output().json(traces)
    else:
        _say_source(row.forked_from)
        print_traces(output().out, traces)


@app.command()
def mailbox(
    thread: Id,
    cancel: Annotated[str | None, Option(metavar="TIMER_ID", help="Cancel this timer.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List a thread's timers, and the messages, events and background calls that wait."""
    from swarm.runtime.mailbox.listing import cancel_timer, waiting_in
    from swarm.terminal.display.listings import mailbox_table

    with open_store(db) as store:
        thread = store.find(thread).thread_id
        if cancel is not None and not cancel_timer(store, thread, cancel):
            raise UsageError(f'The thread "{thread}" has no timer "{one_line(cancel)}". It may have fired.')
        waiting = waiting_in(store, thread)
    if as_json:
        output().json(waiting)
    elif cancel is not None:
        output().note("The timer is cancelled.")
    elif waiting:
        output().out.print(mailbox_table(waiting))
    else:
        output().note("The mailbox is empty.")


@app.command(context_settings=ANY_TEXT)
def rename(thread: Id, title: Annotated[str, Argument(metavar="TITLE")], db: Db = None, as_json: Json = False) -> None:
    """Give a thread a title."""
    with open_store(db) as store:
        thread = store.find(thread).thread_id
        store.rename(thread, title)
        if as_json:
            output().json([store.find(thread).as_dict()])


@app.command()
def export(
    thread: Annotated[str | None, Argument(metavar="ID", help="The id, or enough of its start.")] = None,
    form: Annotated[Literal["json", "md", "cases"], Option("--format")] = "json",
    attachments: Annotated[
        str | None,
        Option(metavar="DIR", help="Write the attached files here. JSON then names them and holds no bytes."),
    ] = None,
    feedback: Feedback = None,
    db: Db = None,
) -> None:
    """Print a whole thread as JSON, as Markdown, or as a case with its labels applied."""
    if (thread is None) == (feedback is None) or (feedback and form != "cases"):
        raise UsageError("Give a thread's id, or else --feedback good or bad with --format cases.")
    if form == "cases":
        from swarm.comparison.cases.saved_threads import as_line, export_case, rated_cases

        if attachments is not None:
            raise UsageError("--attachments goes with --format json or md, not with cases.")
        with open_store(db) as store:
            lines = map(as_line, rated_cases(store, feedback)) if feedback else [export_case(store, thread or "")]
            output().write("\n".join(lines))
        return
    from swarm.log.state import ThreadState
    from swarm.log.views.reading import messages_in
    from swarm.storage.exported_files import encoded_files, save_files
    from swarm.terminal.display.export import as_markdown

    with open_store(db) as store:
        row = store.find(thread or "")
        entries = store.entries(row.thread_id)
        rated = store.feedback_on(row.thread_id, entries)
        messages, values = messages_in(entries), ThreadState.replay(entry.stored for entry in entries).values
        if attachments is not None:
            saved = save_files(store, row.thread_id, messages, attachments)
            output().note(
                f"Saved {plural(saved, 'file')} in {attachments}." if saved else "The thread has no attachments."
            )
        files = encoded_files(store, row.thread_id, messages) if form == "json" and attachments is None else {}
    if form == "json":
        whole = row.as_dict(staff=True) | {"values": values, "messages": messages, "feedback": rated}
        output().json(whole | files, indent=2)
    else:
        output().write(as_markdown(row, messages, values, rated))


@app.command()
def fork(
    thread: Id,
    at: Annotated[int | None, Option(metavar="N", help="Keep the first N turns. All of them by default.")] = None,
    to: Annotated[str | None, Option(metavar="NEW", help="The new thread's id.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Copy the start of a thread to a new one, and print its id."""
    with open_store(db) as store:
        row = store.fork(store.find(thread).thread_id, at, to)
    if as_json:
        output().json([row.as_dict(staff=True)])
    else:
        output().write(row.thread_id)


@app.command()
def delete(
    thread: Annotated[str, Argument(metavar="ID", help="The whole id.")], yes: Yes = False, db: Db = None
) -> None:
    """Delete a thread for good, with the facts that only it told."""
    from swarm.storage.memory.facts import facts_lost_with

    with open_store(db) as store:
        row = store.find(thread)
        if row.thread_id != thread:
            raise UsageError(f'Deleting takes the whole id. Did you mean "{row.thread_id}"?')
        if not yes and not sys.stdin.isatty():
            raise UsageError("Add --yes to delete without being asked.")
        for fact in () if yes else facts_lost_with(store.database, row):
            output().note(f"This fact goes with it: {one_line(fact, 500)}")
        if yes or confirm(one_line(f'Delete {thread}, "{row.title}"?', 800), err=True):
            store.delete(thread)
            output().note(f"Deleted {thread}.")


@app.command()
def prune(
    older_than: Annotated[str, Option(metavar="PERIOD", help="The time since the last activity: 12h, 90d or 2w.")],
    dry_run: Annotated[bool, Option("--dry-run", help="List the threads, and delete nothing.")] = False,
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Delete idle threads for good, with their attachments.

    Threads that are running, or wait for staff, a timer or another try, are kept. So are the facts of a user who still
    has a thread.
    """
    from swarm.storage import retention
    from swarm.terminal.display.listings import ago

    moment = time.time() - seconds_in(older_than)
    if not (yes or dry_run or sys.stdin.isatty()):
        raise UsageError("Add --yes to delete without being asked, or --dry-run to see what would go.")
    with open_store(db) as store:
        rows, waiting = retention.idle_since(store, moment)
        what = f"{plural(len(rows), 'thread')} idle for over {older_than}"
        what += ", with their attachments, and the facts remembered of users who have no other thread"
        if dry_run:
            for row in rows:
                output().write(f"{row.thread_id}  {ago(row.updated)}  {one_line(row.title)}")
            output().note(f"Would delete {what}.")
        elif not rows or yes or confirm(f"Delete {what}?", err=True):
            pruned = retention.prune(store, [row.thread_id for row in rows], moment)
            output().note(f"Deleted {plural(len(pruned.deleted), 'thread')}.")
            _say_kept(pruned.in_use, "in use")
            waiting += pruned.waiting
    _say_kept(waiting, "waiting for staff, a timer or another try")


@app.command()
def copy(
    to: Annotated[str, Option(metavar="FILE|URL", help="The database to copy into.")],
    threads: Annotated[list[str] | None, Argument(metavar="[ID]...", help="All threads by default.")] = None,
    db: Db = None,
) -> None:
    """Copy threads, whole, to another database. Nothing there is overwritten, so it is safe to run again."""
    with open_store(db) as store, open_store(to) as target:
        rows = [store.find(thread) for thread in threads] if threads else store.recent(None)
        copied, clashes = 0, []
        for row in rows:
            try:
                copied += store.copy_to(target, row.thread_id)
            except UsageError as error:
                clashes.append(str(error))
        there = len(rows) - copied - len(clashes)
        output().note(f"Copied {copied} of {len(rows)} threads to {target.database.label}; {there} were there already.")
        items, total = (0, 0) if threads else store.copy_items_to(target)
        if total:
            output().note(f"Copied {items} of {total} items that tools stored; {total - items} were there already.")
    if clashes:
        raise UsageError("\n".join(dict.fromkeys(clashes)))


def _say_source(thread_id: str | None) -> None:
    if thread_id:
        output().out.print(one_line(f"Forked from {thread_id}", 800), style="dim")


def _say_kept(thread_ids: list[str], reason: str) -> None:
    if thread_ids:
        output().note(f"Kept {len(thread_ids)} {reason}: {', '.join(thread_ids[:10])}{', …' * (len(thread_ids) > 10)}")


def _say_more(found: int, limit: int) -> None:
    if limit and found > limit:
        output().note(f"These are the latest {limit}. --limit 0 shows all.")
