"""`swarm stats`."""

from typing import Annotated

from typer import Option

from swarm.cli.options import Db, Json, open_store
from swarm.support.periods import seconds_in
from swarm.terminal.output import output


def stats(
    since: Annotated[str, Option(metavar="PERIOD", help="How far back to look, such as 12h or 30d.")] = "7d",
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show a period's turns, handoffs, cost, latency and failures, and the share that went to people."""
    from swarm.storage.stats import stats_of
    from swarm.terminal.display.stats import print_stats

    seconds = seconds_in(since)
    with open_store(db) as store:
        found = stats_of(store.database, seconds)
    if as_json:
        output().json(found)
    elif found["turns"]:
        print_stats(output().out, found)
    else:
        output().note(f"No turn ran in the last {since}. --since sets a longer period.")
