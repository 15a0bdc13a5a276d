"""Carrying on a turn that is paused or was interrupted."""

from swarm import events
from swarm.graph.checks.answers import answers_in, past_guardrails, require_one_meaning
from swarm.graph.requests import Finish, Send, digest_of
from swarm.log import closing
from swarm.log.entries import Resumed
from swarm.runtime.turn import Run
from swarm.storage.rows import CLOSED, PAUSED
from swarm.support.errors import UsageError


async def finish(run: Run, request: Finish, asked_as: Send | None = None) -> events.Turn:
    """`asked_as` is the message that answers a question, if that is what this is."""
    journal, roster, status = run.journal, run.roster, run.status
    if status in CLOSED:
        raise UsageError(f'The thread "{journal.thread_id}" has no interrupted or paused turn to finish.')
    if (request.approve or request.answer) and request.blind and status in PAUSED:
        rows = await run.writer.do(lambda: run.engine.store.entries(journal.thread_id, undone=True))
        require_one_meaning(request, journal.state, [row.entry for row in rows if row.stored["kind"] == "end"])
    answers = answers_in(request, roster, journal.state, status in PAUSED, status == "running")
    files = [file for one in (*asked_as.earlier, asked_as) for file in one.attach] if asked_as else []
    answers, rewritten = await past_guardrails(roster, journal, answers, files)
    if key := (asked_as or request).key:
        journal.add(Resumed(key=key, digest="" if rewritten else digest_of(asked_as or request)))
    run.set_values()
    journal.add(*closing.unknown_outcomes(journal.state.turn), *answers)
    if request.operator or request.detached:
        run.promise_to_finish(for_staff=bool(request.operator), retries=not request.waits)
    return await run.run_graph()
