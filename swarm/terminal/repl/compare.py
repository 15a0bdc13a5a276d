"""/compare."""

from contextlib import closing

from rich.console import Group
from rich.table import Table
from rich.text import Text

from swarm.comparison.cases.schema import Case, Expected
from swarm.comparison.planning import Plan
from swarm.comparison.report.summary import SHARED_CHOOSER, share_a_chooser
from swarm.comparison.run.case_run import CaseRun, Result
from swarm.graph.requests import check_message
from swarm.log.views.audience import Audience
from swarm.runtime.runtime import Runtime
from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.display.listings import tokens_in
from swarm.terminal.display.markdown import Prose
from swarm.terminal.loop import run_until_interrupted
from swarm.terminal.output import safe
from swarm.terminal.session import Session


def compare_message(session: Session, text: str) -> None:
    """Run one message under each routing, on copies of the thread."""
    live = text.split()[:1] == ["--run"]
    if not (text := text.removeprefix("--run").strip() if live else text):
        raise UsageError("/compare takes a message.")
    check_message(text)
    thread, runtime, skipped = session.chat.thread_id, session.runtime, set[str]()
    runtime.prepare_models()

    async def run(variant: Runtime) -> Result:
        if session.store.get(thread):
            session.store.copy_to(variant.store, thread)
        case = Case(values=session.chat.values, turns=[Expected(user=text)])
        return (await CaseRun(variant, case, thread_id=thread, skipped=None if live else skipped).results())[0]

    async def run_all() -> list[Result]:
        return [await run(variant) for variant in variants.values()]  # one at a time, so that their times are their own

    with closing(Plan(models=[runtime.model], fast_routing=runtime.fast_routing)) as plan:
        variants = plan.variants(runtime.team)
        audiences = [variant.compile().roster.back_end for variant in variants.values()]
        with session.console.status("Comparing · Ctrl-C cancels"):
            results = run_until_interrupted(run_all())
    columns = Table(*variants, expand=True)
    for column in columns.columns:
        column.ratio, column.overflow = 1, "fold"
    columns.add_row(*(Prose(r["reply"]) if r["reply"] else Text(safe(r["error"] or ""), "red") for r in results))
    columns.add_section()
    columns.add_row(*map(_path_and_costs, results, audiences))
    session.console.print(columns)
    if share_a_chooser((variant.routing, variant.only_embedded) for variant in variants.values()):
        session.output.note(SHARED_CHOOSER)
    if skipped:
        session.output.note("The team's own code was not run. `/compare --run TEXT` runs it, once for each routing.")
    for note in plan.notes:
        session.output.note(note)


def _path_and_costs(result: Result, audience: Audience) -> Group:
    tokens = f"{tokens_in(result)} tokens"
    calls = f"{plural(result['model_calls'], 'model call')} · {result['seconds']:.1f} s"
    hidden = {tool for _, tool in audience.operators_tools}
    lines = [" → ".join(result["path"]), ", ".join(one for one in result["called"] if one not in hidden), calls, tokens]
    return Group(*(Text(safe(line), "dim") for line in lines if line))
