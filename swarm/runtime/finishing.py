"""Carrying on a turn that is paused or was interrupted."""

from dataclasses import replace

from swarm import events
from swarm.graph.checks.answers import answers_in, past_guardrails, require_one_meaning, require_undecided
from swarm.graph.plain_verdict import plain_verdict
from swarm.graph.requests import Finish, Send, digest_of
from swarm.log import closing
from swarm.log.entries import Resumed
from swarm.runtime.client_tools import awaited_results
from swarm.runtime.open_pauses import own_approvals
from swarm.runtime.turn import Run
from swarm.storage.rows import CLOSED, PAUSED
from swarm.support.errors import Conflict, UsageError


async def finish(run: Run, request: Finish, asked_as: Send | None = None) -> events.Turn:
    """`asked_as` is the message that answers a question, if that is what this is."""
    journal, roster, status = run.journal, run.roster, run.status
    results = awaited_results(request.client, journal.state.turn) if status not in CLOSED else {}
    if request.client and request.client.results and not (results or request.decisions):
        raise Conflict(f'No call "{[*request.client.results][-1]:.80}" waits for a result in this thread.')
    if request.decisions.keys() - (journal.state.turn.pauses.keys() if status not in CLOSED else set()):
        require_undecided(request, [row.entry for row in await run.writer.entries()], may_repeat=status == "running")
    if status in CLOSED:
        raise UsageError(f'The thread "{journal.thread_id}" has no interrupted or paused turn to finish.')
    if (request.approve or request.answer) and request.blind and status in PAUSED:
        rows = await run.writer.do(lambda: run.engine.store.entries(journal.thread_id, undone=True))
        require_one_meaning(request, journal.state, [row.entry for row in rows if row.stored["kind"] == "end"])
    given = replace(request, decisions={**results, **request.decisions})
    answers = answers_in(given, roster, journal.state, status in PAUSED, status == "running")
    files = [file for one in (*asked_as.earlier, asked_as) for file in one.attach] if asked_as else []
    answers, rewritten = await past_guardrails(roster, journal, answers, files)
    # A guardrail may have rewritten the earlier results that came again, and then no digest of them may be kept.
    rewritten |= bool(roster.input_guardrails and request.client and len(results) < len(request.client.results))
    if key := (asked_as or request).key:
        journal.add(Resumed(key=key, digest="" if rewritten else digest_of(asked_as or request)))
    run.set_values()
    journal.add(*closing.unknown_outcomes(journal.state.turn), *answers)
    if request.operator or request.detached:
        run.promise_to_finish(for_staff=bool(request.operator), retries=not request.waits)
    return await run.run_graph()


async def save_results(run: Run) -> None:
    """Keep the results that a client sends together with a new message."""
    if run.status not in CLOSED and (results := awaited_results(run.client, run.journal.state.turn)):
        answers = answers_in(Finish(decisions=results), run.roster, run.journal.state, True, False)
        run.journal.add(*(await past_guardrails(run.roster, run.journal, answers))[0])


async def decide_in_words(run: Run, text: str, key: str | None) -> events.Turn:
    """A plain yes or no decides all the user's approvals. It has too few words for a guardrail to judge."""
    said = Resumed(text=text, key=key or "", digest=digest_of(Send(text)))
    run.journal.add(said, *(closing.answer(pause, plain_verdict(text)) for pause in own_approvals(run)))
    run.set_values()
    return await run.run_graph()
